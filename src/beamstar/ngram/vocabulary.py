"""A model's words in flat arrays, with a hash table that Python and kernels both read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from beamstar.ngram.text import encode

MULTIPLIER = 0x9E3779B97F4A7C15
_MASK = 2**64 - 1


class WordTable(NamedTuple):
    """Word `i` is `text[offsets[i]:offsets[i + 1]]`, in UTF-8.

    A slot is two numbers: a word's hash, and `its length << 32 | its id`, which is 0 in an empty
    slot. Probing runs forward from slot `hash >> shift`, and never wraps around.
    """

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]  # [words + 1]
    slots: NDArray[np.uint64]  # [2 * slots]
    shift: int


def hash_word(word: bytes) -> int:
    """A 64-bit hash. Words of one length, up to eight bytes, never share it."""
    if len(word) <= 8:
        return int.from_bytes(word, "little") * MULTIPLIER & _MASK
    value = 0
    for start in range(0, len(word), 8):
        limb = int.from_bytes(word[start : start + 8], "little")
        value = (value ^ value >> 32 ^ limb) * MULTIPLIER & _MASK
    return value


def _hash_words(text: bytes, offsets: NDArray[np.int64]) -> NDArray[np.uint64]:
    """`hash_word` of each word, eight bytes of all of them at a time."""
    limbs: NDArray[np.uint64] = np.ndarray(len(text), "<u8", text + bytes(8), strides=(1,))
    hashes = np.zeros(len(offsets) - 1, np.uint64)
    words, places = np.arange(len(hashes)), offsets[:-1]
    while len(words):
        left = offsets[words + 1] - places
        limb = limbs[places] & np.uint64(_MASK) >> (64 - 8 * np.minimum(left, 8)).astype(np.uint8)
        hashes[words] = (hashes[words] ^ hashes[words] >> 32 ^ limb) * MULTIPLIER
        words, places = words[left > 8], places[left > 8] + 8
    return hashes


def shift_for(size: int) -> int:
    """The `shift` of a table of `size` words, which leaves it at most half full."""
    return 64 - (2 * size - 1).bit_length()


def build_table(words: Sequence[bytes]) -> WordTable:
    """The table of some distinct, non-empty words."""
    size, shift = len(words), shift_for(len(words))
    lengths = np.fromiter(map(len, words), np.int64, size)
    text, offsets = b"".join(words), np.concatenate([[0], np.cumsum(lengths)])
    hashes = _hash_words(text, offsets)
    first_slots = (hashes >> np.uint64(shift)).astype(np.int64)
    ids = np.argsort(first_slots, kind="stable")
    # Linear probing: in hash order, each word takes its own slot or the next free one.
    ranks = np.arange(size)
    places = np.maximum.accumulate(first_slots[ids] - ranks) + ranks
    slots = np.zeros((max(1 << 64 - shift, places[-1] + 1), 2), np.uint64)
    slots[places, 0] = hashes[ids]
    slots[places, 1] = lengths[ids] << 32 | ids
    offsets.flags.writeable = slots.flags.writeable = False
    return WordTable(np.frombuffer(text, np.uint8), offsets, slots.reshape(-1), shift)


class Vocabulary(Sequence[str]):
    """A model's words by id. `in` and `index` take constant time."""

    def __init__(self, table: WordTable) -> None:
        self.table = table
        self._text = table.text.data
        self._offsets = table.offsets.data
        self._slots = table.slots.data

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[WordTable]]:
        return Vocabulary, (self.table,)  # A memoryview can be neither pickled nor copied.

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[word] for word in chosen]
        return str(self.spelling(chosen), "utf-8", "replace")

    def __iter__(self) -> Iterator[str]:
        return (str(self.spelling(word), "utf-8", "replace") for word in range(len(self)))

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.find(word) is not None

    def index(self, word: str, start: int = 0, stop: int | None = None) -> int:
        found = self.find(word)
        if found is None or found not in range(len(self))[start:stop]:
            raise ValueError(f"{word!r} is not in the vocabulary")
        return found

    def find(self, word: str) -> int | None:
        """The id of exactly this spelling, or None."""
        return self.find_bytes(encode(word))

    def find_bytes(self, spelling: bytes) -> int | None:
        wanted, slots = hash_word(spelling), self._slots
        for place in range(2 * (wanted >> self.table.shift), len(slots), 2):
            if not (entry := slots[place + 1]):
                break
            found = entry & 0xFFFFFFFF
            if slots[place] == wanted and found < len(self) and self.spelling(found) == spelling:
                return found
        return None

    def spelling(self, word: int) -> memoryview:
        return self._text[self._offsets[word] : self._offsets[word + 1]]
