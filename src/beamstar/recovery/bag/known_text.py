"""What the user knows of a document, in the tokens of its bag."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.bag.lexicon import look_up, split_line
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.options import KnownWords, RecoveryOptions

_COMMON_WORD = -7.7  # In the default model, "where" has log-probability -6.6, and "john" -9.4.


class KnownPiece(NamedTuple):
    """Tokens that stand together in the document."""

    tokens: tuple[str, ...]
    starts: bool = False
    ends: bool = False
    is_chunk: bool = False  # Chunks are entries of the bag: no two of them share a token.

    def __str__(self) -> str:
        name = "start" if self.starts else "ending" if self.ends else "kept text"
        return f"the {'chunk' if self.is_chunk else name} {' '.join(self.tokens)!r:.80}"


def known_pieces(
    lm: NgramModel, options: RecoveryOptions, tokens: Counter[str], fillers: Iterable[str]
) -> list[KnownPiece]:
    """The known start, ending and runs of `options`, for a bag of `tokens`."""
    given = [
        (options.starts_with, True, False),
        (options.ends_with, False, True),
        *((run, False, False) for run in options.kept_runs),
    ]
    if not any(text for text, _, _ in given):
        return []
    matcher = _Matcher(lm, tokens, fillers)
    pieces = [KnownPiece(matcher.match(text), starts, ends) for text, starts, ends in given if text]
    if options.starts_with and options.ends_with:
        start, ending = (piece.tokens for piece in pieces[:2])
        if len(start) + len(ending) <= tokens.total():  # Then they share no token.
            pieces[0] = KnownPiece(matcher.match(options.starts_with, ending), starts=True)
    return [piece for piece in pieces if piece.tokens]


def chunk_pieces(chunks: Sequence[tuple[str, ...]], first: tuple[str, ...]) -> list[KnownPiece]:
    """The chunks of several tokens, and the one that is `first`, if any is."""
    pieces = (KnownPiece(chunk, starts=chunk == first, is_chunk=True) for chunk in chunks)
    return sorted(piece for piece in pieces if len(piece.tokens) > 1 or piece.starts)


def marked_start(lm: NgramModel, chunks: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    """The only chunk that starts with a capitalised common word (not `Tom` or `I`), if any."""
    marked = [chunk for chunk in chunks if _marks_start(lm, chunk[0])]
    return marked[0] if len(marked) == 1 else ()


def may_be_a_name(chunk: tuple[str, ...]) -> bool:
    """Whether the capital may belong to a name: true of `May` or `The Times`, false of `Have`."""
    word, has_capital = chunk[0].lower(), any(token[0].isupper() for token in chunk[1:2])
    return has_capital or word in ("may", "will") or word not in load_stop_words("english").words


def _marks_start(lm: NgramModel, token: str) -> bool:
    if not token[0].isupper() or token != token.capitalize() or re.match(r"I\b", token):
        return False
    [found] = look_up(lm, [token.lower()])
    return found.word > UNKNOWN and lm.trie.log_prob[found.word] > _COMMON_WORD


class _Matcher:
    """Finds the bag's tokens for text that has capitals and marks which the bag lost."""

    def __init__(self, lm: NgramModel, tokens: Counter[str], fillers: Iterable[str]) -> None:
        self._lm, self._counts = lm, tokens
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for text in dict.fromkeys([*sorted(tokens), *fillers]):
            self._spellings[fold(text)].append(text)

    def match(self, text: KnownWords, taken: Iterable[str] = ()) -> tuple[str, ...]:
        typed = text.split() if isinstance(text, str) else text
        found: list[str] = []
        used = Counter(taken)
        for word in typed:
            parts = self._parts(word)
            if parts is None:
                shown = text if isinstance(text, str) else " ".join(text)
                whose = "" if shown == word else f", which is in the known text {shown!r:.80}"
                raise BeamstarError(f"the bag does not hold {word!r}{whose}")
            for part in parts:
                # Of `The` and `the`, take one that is left; of those, the one that was typed.
                options = self._spellings[fold(part)]
                found.append(min(options, key=lambda t: (used[t] >= self._counts[t], t != part)))
                used[found[-1]] += 1
        return tuple(found)

    def _parts(self, word: str) -> list[str] | None:
        """The tokens of the bag that make up the most of `word`. Only marks may be left out."""
        contraction = re.fullmatch(r"(\w+?)(n['’]t|['’]\w+)\W*", word)
        cuts = [
            [word],
            split_line(self._lm, word),
            self._lm.tokenize(word),
            re.findall(r"\w+(?:['’]\w+)*|\S", word),
            list(contraction.groups()) if contraction else [word],
            re.findall(r"[^\W_]+|\S", word),
        ]
        fitting = []
        for parts in cuts:
            held = [part for part in parts if fold(part) in self._spellings]
            if all(part in held or not any(map(str.isalnum, part)) for part in parts):
                fitting.append(held)
        if fitting:
            return max(fitting, key=lambda held: len("".join(held)))
        # Only one side may have the marks or the accents, as with `friday.`, `dont` and `cafe`.
        # scikit-learn also drops the letter after an apostrophe.
        for bare in map(_letters, (word, re.sub(r"['’]\w\b", "", word))):
            for key, texts in self._spellings.items():
                if _letters(key) == bare:
                    return texts[:1]
        return None


def _letters(token: str) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFD", fold(token)))
