"""Stopping an output that has begun to repeat itself."""

from collections.abc import Sequence

from beamstar.search.scorer import Input, State
from beamstar.search.table import Table
from beamstar.steering.wrapper import Wrapper

# People do say "no, no, no". A loop is a unit that stands so often, over so many tokens.
_LEAST_REPEATS = 3
_LEAST_TOKENS = 24
_FEWEST_KINDS = 2


def loop_start(tokens: Sequence[int]) -> int | None:
    """Where the second copy starts, if the tokens end in a loop."""
    for period in range(1, len(tokens) // _LEAST_REPEATS + 1):
        start = len(tokens)
        while start > period and tokens[start - 1] == tokens[start - 1 - period]:
            start -= 1
        if len(tokens) - start + period >= max(_LEAST_REPEATS * period, _LEAST_TOKENS):
            return start
    if len(tokens) >= _LEAST_TOKENS and len(few := set(tokens[-_LEAST_TOKENS:])) <= _FEWEST_KINDS:
        start = len(tokens)  # A loop that stumbles now and then: "and, and and, and".
        while start and tokens[start - 1] in few:
            start -= 1
        return start + len(few)
    return None


class EndsLoops(Wrapper):
    """An output in a loop can only end. A state is the inner state and the tokens so far."""

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [(state, ()) for state in self.inner.start(inputs)]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        inner = self.inner.advance([state[0] for state in states], tokens)
        return [(i, (*s[1], token)) for i, s, token in zip(inner, states, tokens, strict=True)]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = self.inner.table([state[0] for state in states], room)
        for row, (_, tokens) in enumerate(states):
            if loop_start(tokens) is not None:
                table.allow(row, self.end_ids)
        return table
