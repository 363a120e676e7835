"""Finds a short text that completes a match, so that an output can end within `max_length`.

llguidance does not expose its automaton, so the shortest completion cannot be searched for. This
adds bytes greedily instead, and takes two states to be the same if they allow the same next bytes.
After `{"name": "Jo`:

    allowed          takes
    nearly all       "      the first byte, in order of preference, that leads somewhere new
    ,                , "age":    forced
    - 0 ... 9        0
    . e }            }      a closing bracket is always taken, outside free text

A completion is valid, but may not be the shortest. No proof rests on it.
"""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product

from beamstar.steering.structured.matcher import ByteMatcher

_PREFERRED = ('"0' + string.ascii_letters + "123456789,.;:!?@-_/')]}>\n =+*#$%&|~^`\t<([{").encode()
_LONGEST = 4096  # bytes
_FREE_TEXT = 64  # Where more bytes than this are allowed, a bracket is only a character.
_MOST_LITERALS, _MOST_JOINED = 8, 3  # 8 + 8² + 8³ = 584 trials
_MOST_UNCHANGED = 64  # bytes in a row that leave the state as it is, beyond counts such as {50}
_COUNTS = re.compile(r'(?:minLength": ?|[{~])(\d{1,9})')
_SYNTAX = re.compile(r"\[(?:\\.|[^]])*\]|\{[\d,]*\}|\(\?[a-z]*:?|\\[dwsDWS]|(?<!\\)[()|*+?.^$]")


def literals_of(pattern: str) -> list[bytes]:
    """Roughly, the plain runs of text in a pattern. They are only hints."""
    runs = (run.replace("\\n", "\n").replace("\\", "") for run in _SYNTAX.split(pattern))
    return [run.encode() for run in runs if run]


class Completer:
    """Completes the matches of one grammar.

    Args:
        matcher: The grammar.
        closing_bytes: Bytes such as `}`, which are taken wherever allowed. Best first.
        literals: Texts that the grammar names. They end patterns such as `.*END`, in which no
            single byte shows progress.
    """

    def __init__(
        self, matcher: ByteMatcher, closing_bytes: bytes, literals: Sequence[bytes]
    ) -> None:
        self._matcher = matcher
        self._literals = list(dict.fromkeys(literals))[-_MOST_LITERALS:]
        counts = _COUNTS.findall(matcher.grammar.definition)
        self._most_unchanged = _MOST_UNCHANGED + 2 * sum(map(int, counts))
        self._methods: list[Callable[[bytes], bytes | None]] = [
            lambda text: self._walk(text, closing_bytes),
            lambda text: self._walk(text, b""),
            self._join_literals,
        ]
        # A method that fails from the start is slow to fail, and would fail at every step.
        while self._methods and self._methods[0](b"") is None:
            del self._methods[0]

    def complete(self, text: bytes) -> bytes | None:
        """The bytes that turn `text` into a whole match, or None if none were found."""
        completions = (method(text) for method in self._methods)
        return next((found for found in completions if found is not None), None)

    def _walk(self, start: bytes, closing_bytes: bytes) -> bytes | None:
        text, visits, unchanged = start, Counter[bytes](), 0
        while not self._matcher.accepts(text):
            allowed = self._matcher.next_bytes(text)
            if not allowed or len(text) - len(start) > _LONGEST or unchanged > self._most_unchanged:
                return None
            visits[allowed] += 1
            if len(allowed) == 1:
                text += allowed
            elif len(allowed) <= _FREE_TEXT and (
                closing := [c for c in closing_bytes if c in allowed]
            ):
                text += bytes(closing[:1])
            else:
                choices = [byte for byte in _PREFERRED if byte in allowed] or list(allowed[:1])
                # Inside a counted run, such as \w{50}, looking at every choice at every byte is
                # slow. After 1, 2, 4, ... bytes of it is enough.
                if unchanged & (unchanged - 1) == 0 or visits[allowed] == 1:
                    text += self._least_visited(text, choices, visits)
                else:
                    text += bytes(choices[:1])
                unchanged = unchanged + 1 if self._matcher.next_bytes(text) == allowed else 0
        return text[len(start) :]

    def _least_visited(self, text: bytes, choices: list[int], visits: Counter[bytes]) -> bytes:
        """A byte that leads somewhere new, or else a literal that does."""
        counts = []
        for byte in choices:
            after = text + bytes([byte])
            counts.append(visits[self._matcher.next_bytes(after)])
            if not counts[-1] or self._matcher.accepts(after):
                return bytes([byte])
        for literal in self._literals:
            allowed = self._matcher.next_bytes(text + literal)
            if (allowed and not visits[allowed]) or self._matcher.accepts(text + literal):
                return literal
        return bytes([choices[counts.index(min(counts))]])

    def _join_literals(self, text: bytes) -> bytes | None:
        for count in range(_MOST_JOINED + 1):
            for literals in product(self._literals, repeat=count):
                if self._matcher.accepts(text + b"".join(literals)):
                    return b"".join(literals)
        return None
