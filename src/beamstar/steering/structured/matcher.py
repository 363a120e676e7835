"""llguidance's matcher, asked about any text in any order.

A search jumps between prefixes, but an llguidance matcher is at one text at a time. To move it, we
roll it back to the prefix that the two texts share, and feed it the rest. That is cheaper than a
copy, and keeps the automaton that it has built so far. Text is fed as 256 extra tokens of one byte
each, whose ids follow the model's own.
"""

import json
import re
import threading
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper
from numpy.typing import NDArray

from beamstar.errors import BeamstarError, BeamstarWarning

_NO_TEXT = b"\xff"  # llguidance's mark of a special token. No UTF-8 holds this byte.
_LIMITS = LLParserLimits(verbose_errors=False)
# A rewritten grammar may have a lexeme for each character, which exceeds the default limits.
_HIGH_LIMITS = LLParserLimits(
    max_items_in_row=10**6,
    step_max_items=10**8,
    initial_lexer_fuel=10**8,
    step_lexer_fuel=10**8,
    verbose_errors=False,
)


class Grammar(NamedTuple):
    """A grammar in llguidance's own format, and what messages call it."""

    definition: str
    name: str
    limits: LLParserLimits = _LIMITS
    exhaustive: bool = True
    """Whether llguidance is known to allow every text that the user described."""

    @classmethod
    def from_lark(cls, source: str) -> "Grammar":
        """A grammar in llguidance's dialect of Lark."""
        definition = json.dumps({"grammars": [{"lark_grammar": source}]})
        return cls(definition, "the grammar", _HIGH_LIMITS)


class TokenSet:
    """Pieces of text, indexed for llguidance. Building it takes a moment, so keep it."""

    bos_token_id = None

    def __init__(self, pieces: Sequence[bytes], *, reused: bool = True) -> None:
        self.size = len(pieces)
        every = [*pieces, *(bytes([byte]) for byte in range(256)), b""]
        self.tokens = [
            piece if piece and _NO_TEXT not in piece else b"%b<%d>" % (_NO_TEXT, token)
            for token, piece in enumerate(every)
        ]
        self.eos_token_id = len(every) - 1
        # Slices speed up the masks of free text, and cost more than one mask to prepare.
        self.indexed = LLTokenizer(TokenizerWrapper(self), slices=None if reused else [])

    def __call__(self, text: bytes) -> list[int]:
        return [self.size + byte for byte in text]


class Matcher:
    """One grammar over one `TokenSet`."""

    def __init__(self, grammar: Grammar, tokens: TokenSet) -> None:
        self.grammar, self._tokens = grammar, tokens
        # Left to itself, llguidance allows only one spelling of a text that the grammar forces.
        # A proof must cover them all.
        (inner,) = json.loads(grammar.definition)["grammars"]
        outer = {"lark_grammar": '%llguidance {"no_forcing": true}\nstart: @inner'}
        self._definition = json.dumps({"grammars": [outer, inner | {"name": "inner"}]})
        self._lock = threading.Lock()
        self._restart()

    def allowed(self, text: bytes) -> NDArray[np.bool_]:
        """A mask of the pieces that may follow a text."""
        return self._mask(text, self._tokens.size)

    def accepts(self, text: bytes) -> bool:
        """Whether a text is a whole match."""
        with self._lock:
            return self._move_to(text) and self._matcher.is_accepting()

    def _mask(self, text: bytes, count: int) -> NDArray[np.bool_]:
        with self._lock:
            bits = self._matcher.compute_bitmask() if self._move_to(text) else None
            if not self._check() or bits is None:
                return np.zeros(count, np.bool_)
        packed = np.frombuffer(bits, np.uint8)
        return np.unpackbits(packed, count=count, bitorder="little").view(np.bool_)

    def _restart(self) -> None:
        self._text = b""
        self._matcher = LLMatcher(
            self._tokens.indexed, self._definition, log_level=0, limits=self.grammar.limits
        )
        if self._matcher.is_error():
            raise self._refusal()

    def _move_to(self, text: bytes) -> bool:
        """False if the text starts no match."""
        if text == self._text:
            return True
        shared = _shared_length(text, self._text)
        if shared < len(self._text):
            self._matcher.rollback(len(self._text) - shared)
        if shared < len(text):
            shared += self._matcher.try_consume_tokens(self._tokens(text[shared:]))
        self._text = text[:shared]
        return self._check() and shared == len(text)

    def _check(self) -> bool:
        """False at a dead end, which a grammar's greedy lexer can run into. Raises other errors."""
        if not self._matcher.is_error():
            return True
        error = None if self._matcher.get_error().startswith("NoExtension") else self._refusal()
        self._restart()  # A matcher never leaves its error state.
        if error:
            raise error
        return False

    def _refusal(self) -> BeamstarError:
        return BeamstarError(f"cannot use {self.grammar.name}: {_cause(self._matcher.get_error())}")


class ByteMatcher(Matcher):
    """A grammar over single bytes, whose masks are nearly free. Making one checks the grammar."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar, TokenSet([], reused=False))
        for warning in self._matcher.get_grammar_warnings():
            warnings.warn(f"{grammar.name}: {_cause(warning)}", BeamstarWarning, stacklevel=2)
        first = self.next_bytes(b"")
        self.accepts(first[:1])  # Stepping back fails on lexemes with stop= or max_tokens=.
        if not self.accepts(b"") and not first:
            raise BeamstarError(f"cannot use {grammar.name}: no text matches it")

    def next_bytes(self, text: bytes) -> bytes:
        """The bytes that may follow a text, in order."""
        return self._mask(text, 255).nonzero()[0].astype(np.uint8).tobytes()

    def forced_bytes(self, text: bytes, most: int) -> bytes:
        """What every match that starts with a text goes on with, up to `most` bytes."""
        forced = b""
        while len(forced) < most and len(byte := self.next_bytes(text + forced)) == 1:
            if self.accepts(text + forced):
                break
            forced += byte
        return forced


def check_syntax(grammar: Grammar) -> None:
    """Raise a `BeamstarError`, with the line and the cause, if llguidance cannot compile it."""
    Matcher(grammar, TokenSet([], reused=False))


def _shared_length(first: bytes, second: bytes) -> int:
    """The length of the start that two texts share."""
    length = min(len(first), len(second))
    if first[: max(length - 1, 0)] == second[: max(length - 1, 0)]:  # As most moves are.
        return length - (first[length - 1 : length] != second[length - 1 : length])
    difference = int.from_bytes(first[:length]) ^ int.from_bytes(second[:length])
    return length - (difference.bit_length() + 7) // 8


def _cause(error: str) -> str:
    """llguidance's message on one line, without its drawings of the source."""
    error = error.partition("\n<")[0]
    error = re.sub(r"regex parse error:\n.*\n.*\nerror: ", "", error)
    error = re.sub(r'^at 1\(8\): invalid regex ".*" \(in regex\): ', "", error)
    lines = [line for line in error.splitlines() if not re.match(r"\s*(\d+ \||\^|$)", line)]
    return re.sub(r"^(?:at )?(\d+)\((\d+)\)", r"line \1, column \2", " ".join(lines))
