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

import heapq
import re
import string
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Protocol

from beamstar.steering.structured.matcher import ByteMatcher

_PREFERRED = ('"0' + string.ascii_letters + "123456789,.;:!?@-_/')]}>\n =+*#$%&|~^`\t<([{").encode()
LONGEST = 4096  # bytes of a completion, beyond twice those that complete the empty text
_MOST_CHOICES = 8192  # Its bytes that are not forced. They are the ones that take time.
_FREE_TEXT = 64  # Where more bytes than this are allowed, a bracket is only a character.
_MOST_LITERALS, _MOST_JOINED = 8, 3  # 8 + 8² + 8³ = 584 trials
_MOST_UNCHANGED = 64  # bytes in a row that leave the state as it is, beyond counts such as {50}
_FIRST_REPAIRS, _REPAIRS = 400, 16  # completions that are tried for the empty text, and for another
_REPAIR_REACH, _ALTERNATIVES = 12, 3  # the last choices before a fault, and other bytes for each
_COUNTS = re.compile(r'(?:minLength": ?|[{~])(\d{1,9})')
_SYNTAX = re.compile(r"\[(?:\\.|[^]])*\]|\{[\d,]*\}|\(\?[a-z]*:?|\\[dwsDWS]|(?<!\\)[()|*+?.^$]")


class Check(Protocol):
    """A further test of the texts that a grammar allows."""

    def accepts(self, text: bytes) -> bool:
        """Whether a whole match passes."""

    def may_accept(self, text: bytes) -> bool:
        """False only if no match that starts with `text` passes."""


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
        longest: The most bytes in which to complete the empty text.
    """

    def __init__(
        self, matcher: ByteMatcher, closing_bytes: bytes, literals: Sequence[bytes], longest: int
    ) -> None:
        self._matcher = matcher
        self._literals = list(dict.fromkeys(literals))[-_MOST_LITERALS:]
        counts = _COUNTS.findall(matcher.grammar.definition)
        self._most_unchanged = _MOST_UNCHANGED + 2 * sum(map(int, counts))
        self._longest = longest
        self._methods: list[Callable[[bytes], bytes | None]] = [
            lambda text: self._walk(text, closing_bytes),
            lambda text: self._walk(text, b""),
            self._join_literals,
        ]
        # A method that fails from the start is slow to fail, and would fail at every step.
        first = None
        while self._methods and (first := self._methods[0](b"")) is None:
            del self._methods[0]
        self._longest = 2 * len(first or b"") + LONGEST

    def complete(self, text: bytes) -> bytes | None:
        """The bytes that turn `text` into a whole match, or None if none were found."""
        completions = (method(text) for method in self._methods)
        return next((found for found in completions if found is not None), None)

    def _walk(self, start: bytes, closing_bytes: bytes) -> bytes | None:
        text, visits, unchanged, chosen = start, Counter[bytes](), 0, 0
        while not self._matcher.accepts(text):
            allowed = self._matcher.next_bytes(text)
            if (
                not allowed
                or len(text) - len(start) > self._longest
                or unchanged > self._most_unchanged
            ):
                return None
            if (chosen := chosen + (len(allowed) > 1)) > _MOST_CHOICES:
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


class CheckedCompleter:
    """Completes a match so that it passes a check too, by repairing the grammar's own completion.

    Under `uniqueItems`, `["", ""]` fails at its last quotation mark. Other bytes are tried there
    and shortly before, and each is completed anew: `["", "0"]`. The trial with the least text left
    after its fault is repaired first.
    """

    def __init__(self, completer: Completer, matcher: ByteMatcher, check: Check) -> None:
        self._completer, self._matcher, self._check = completer, matcher, check
        found, trials = self._repair(b"", _FIRST_REPAIRS)
        # Repairs that fail from the start are slow to fail, and would fail at most steps.
        self._trials = 1 if found is None else _REPAIRS + 2 * trials

    def complete(self, text: bytes) -> bytes | None:
        """The bytes that turn `text` into a match that passes, or None if none were found."""
        return self._repair(text, self._trials)[0] if self._check.may_accept(text) else None

    def _repair(self, text: bytes, most: int) -> tuple[bytes | None, int]:
        """A completion, and the number of trials that it took."""
        waiting, tried = [((0, 0, 0, 0), text)], set[bytes]()
        for trial in range(most):
            if not waiting:
                break
            (_, edits, _, _), start = heapq.heappop(waiting)
            if (rest := self._completer.complete(start)) is None or (
                whole := start + rest
            ) in tried:
                continue
            if self._check.accepts(whole):
                return whole[len(text) :], trial
            tried.add(whole)
            places = range(len(start), len(whole))
            fault = bisect_left(
                places, True, key=lambda n: not self._check.may_accept(whole[: n + 1])
            )
            for order, changed in enumerate(self._changes(whole, places[: fault + 1])):
                heapq.heappush(waiting, ((len(places) - fault, edits + 1, order, trial), changed))
        return None, most

    def _changes(self, whole: bytes, places: range) -> Iterator[bytes]:
        """Starts of `whole` whose last byte, at one of the last `places` with a choice, differs."""
        options = ((at, self._matcher.next_bytes(whole[:at])) for at in reversed(places))
        choices = ((at, allowed) for at, allowed in options if len(allowed) > 1)
        for at, allowed in islice(choices, _REPAIR_REACH):
            others = [byte for byte in _PREFERRED if byte in allowed and byte != whole[at]]
            # Bytes that are rare so far come first, so that each repair writes something new.
            for byte in sorted(others, key=whole.count)[:_ALTERNATIVES]:
                yield whole[:at] + bytes([byte])
