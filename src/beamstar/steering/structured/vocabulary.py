"""A model's tokens as a grammar needs them: indexed for masks, and spelling exact bytes."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice

from beamstar.errors import BeamstarError
from beamstar.search.tokenizer import AFTER_WORD, Tokenizer
from beamstar.steering.structured.matcher import TokenSet


class GrammarVocabulary:
    """What all the grammars over one tokenizer share."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self.pieces = tokenizer, tokenizer.pieces
        self.tokens = TokenSet(self.pieces)
        self._ids = {piece: token for token, piece in reversed(list(enumerate(self.pieces)))}
        self._longest = max(map(len, self.pieces))

    @cached_property
    def unspaced_tokens(self) -> TokenSet:
        """The pieces without their leading space, for an output's first token."""
        return TokenSet([piece.removeprefix(b" ") for piece in self.pieces], reused=False)

    @cached_property
    def spaces(self) -> list[int]:
        """The tokens that are one space."""
        return [token for token, piece in enumerate(self.pieces) if piece == b" "]

    def joined(self, tokens: Sequence[int]) -> bytes:
        return b"".join([self.pieces[token] for token in tokens])

    def spell(self, data: bytes, first_after: str | None = None) -> list[int]:
        """The tokenizer's tokens for some bytes, if they give exactly those bytes back.

        Otherwise, the fewest tokens for the longest start of `data` that can be spelled. With
        `first_after`, the bytes start an output after that context, and may get a leading space.
        """
        try:
            if first_after is None:
                (tokens,) = self.tokenizer.encode_after([data.decode()], AFTER_WORD)
            else:
                tokens = self.tokenizer.spell(data.decode(), first_after)
        except (BeamstarError, UnicodeDecodeError):
            tokens = []
        spelled = self.joined(tokens)
        if first_after is not None:
            spelled = spelled.removeprefix(b" ")
        if spelled == data and all(self.pieces[token] for token in tokens):
            return tokens
        return self._fewest(data if first_after is None else b" " + data)

    def _fewest(self, data: bytes) -> list[int]:
        best: dict[int, list[int]] = {0: []}  # by the number of bytes spelled
        for start in range(len(data)):
            if start not in best:
                continue
            for stop in range(start + 1, min(start + self._longest, len(data)) + 1):
                token = self._ids.get(data[start:stop])
                if token is not None and (
                    stop not in best or len(best[start]) < len(best[stop]) - 1
                ):
                    best[stop] = [*best[start], token]
        return best[max(best)]

    def stable_prefix(self, tokens: list[int], rest: bytes, next_bytes: bytes) -> list[int]:
        """`tokens`, without the last few if a longer token could take their place.

        They are followed by `rest`, and then by one of `next_bytes`. Of `{"name": "`, only `{"`,
        `name` and `":` are kept, since the model may prefer ` "$` as one token.
        """
        kept = len(tokens)
        for count in reversed(range(len(tokens))):
            rest = self.pieces[tokens[count]] + rest
            if len(rest) >= self._longest:
                break
            if not self._bytes_after(rest).isdisjoint(next_bytes):
                kept = count
        return tokens[:kept]

    def _bytes_after(self, start: bytes) -> set[int]:
        """The bytes with which longer tokens go on from `start`."""
        longer = (self.pieces[token] for token in self.tokenizer.starting_with(start))
        found = {piece[len(start)] for piece in islice(longer, 256) if piece != start}
        return found if next(longer, None) is None else set(range(256))


vocabulary_of = lru_cache(maxsize=2)(GrammarVocabulary)
"""Indexing takes a moment, and a program may bring a new schema with every call."""
