"""A lower bound on the number of tokens in an output that contains some phrases.

Phrases may overlap, so their lengths do not add up. But different words cannot overlap, and a token
starts only so many words. "New York", "York City" and "cat" hold four different words: with at most
one word starting in a token, no output under four tokens has them all.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby

from beamstar.search.tokenizer import Tokenizer, is_letter


def fewest_tokens(
    sets_of_text: Mapping[str, int],
    sets_of_ids: Mapping[tuple[int, ...], int],
    tokenizer: Tokenizer,
) -> int:
    """Each phrase comes with a bit mask of the sets that it meets. Every set must be met."""
    texts, ids = sets_of_text.items(), sets_of_ids.items()
    # A phrase of the other kind counts as having no units, since it may meet the set instead.
    tokens = _fewest_units([*ids, *(((), sets) for _, sets in texts)])
    if not texts:
        return tokens
    words = _fewest_units([*((_words(t), sets) for t, sets in texts), *(((), s) for _, s in ids)])
    return max(tokens, -(-words // _most_words_in_a_token(tokenizer)))


def _fewest_units(phrases: Iterable[tuple[Iterable[Hashable], int]]) -> int:
    """A lower bound on the distinct words or tokens. A set counts those in no earlier set."""
    alternatives: dict[int, list[set[Hashable]]] = defaultdict(list)
    for units, sets in phrases:
        distinct = set(units)
        while sets:
            alternatives[sets.bit_length()].append(distinct)
            sets ^= 1 << sets.bit_length() - 1
    seen: set[Hashable] = set()
    total = 0
    for each in alternatives.values():
        total += min(len(units - seen) for units in each)
        seen.update(*each)
    return total


def _words(text: str) -> Iterator[str]:
    """The runs of letters, and each character of a script without spaces."""
    for is_word, characters in groupby(text, is_letter):
        run = "".join(characters)
        yield from [run] if is_word else filter(_stands_alone, run)


def _stands_alone(character: str) -> bool:
    return character.isalpha() or character == "\ufffd"  # the second, for part of a character


@lru_cache(maxsize=2)
def _most_words_in_a_token(tokenizer: Tokenizer) -> int:
    others = (piece for piece in tokenizer.pieces if not piece.lstrip().isalnum())
    return max([1, *(sum(1 for _ in _words(piece.decode(errors="replace"))) for piece in others)])
