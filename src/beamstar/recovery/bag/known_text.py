"""What the user knows of a document, in the tokens of its bag."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.bag.lexicon import look_up, split_line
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
    return [piece for piece in pieces if piece.tokens]


def chunk_pieces(
    lm: NgramModel, chunks: Sequence[tuple[str, ...]], *, find_start: bool
) -> list[KnownPiece]:
    """The chunks of several tokens, and with `find_start` the one whose capital marks the start.

    A capital marks the start if only one chunk has it on a common word. That of `Tom` or `I` says
    nothing.
    """
    marked = [n for n, chunk in enumerate(chunks) if find_start and _marks_start(lm, chunk[0])]
    pieces = (KnownPiece(c, starts=marked == [n], is_chunk=True) for n, c in enumerate(chunks))
    return sorted(piece for piece in pieces if len(piece.tokens) > 1 or piece.starts)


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

    def match(self, text: KnownWords) -> tuple[str, ...]:
        typed = text.split() if isinstance(text, str) else text
        found: list[str] = []
        used: Counter[str] = Counter()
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
        """The fewest cuts of `word` that give tokens of the bag, less marks that the bag lacks."""
        contraction = re.fullmatch(r"(\w+?)(n['’]t|['’]\w+)\W*", word)
        cuts = [
            [word],
            split_line(self._lm, word),
            self._lm.tokenize(word),
            re.findall(r"\w+(?:['’]\w+)*|\S", word),
            list(contraction.groups()) if contraction else [word],
            re.findall(r"[^\W_]+|\S", word),
        ]
        for parts in cuts:
            held = [part for part in parts if fold(part) in self._spellings]
            if all(part in held or not any(map(str.isalnum, part)) for part in parts):
                return held
        # The bag's token may carry a mark of its own, as `friday.` does.
        bare = _without_marks(word)
        marked = (texts[0] for key, texts in self._spellings.items() if _without_marks(key) == bare)
        return next(([text] for text in marked), None)


def _without_marks(token: str) -> str:
    return re.sub(r"^\W+|\W+$", "", fold(token))
