"""Stopping an output that has begun to repeat itself."""

from collections.abc import Sequence

import numpy as np

from beamstar.search.loops import repeating
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import Table
from beamstar.steering.wrapper import Wrapper

# People do say "no, no, no", so a loop is a tail of at least _LEAST_TOKENS in which each pair of
# tokens occurs _LEAST_REPEATS times on average. A test for exact copies would not do: beam search
# evades it by changing one token.
_LEAST_REPEATS, _LEAST_TOKENS = 3, 20
# A repetition is penalised from this length on. Beam search continues one until just before the
# penalty, so this must be above _LEAST_TOKENS for the loop to be found and cut afterwards.
_PENALISED_TOKENS = 24
_COST = 1.0  # For each token of a loop: above that of speech, so that a loop lowers the mean score.
_COPY_SIZE = 3  # A token that repeats an n-gram of this size is a copy.


def loop_start(tokens: Sequence[int], least: int = _LEAST_TOKENS) -> int | None:
    """Where the second round starts, if the tokens end in a loop."""
    pairs, start, most = set(), None, 0
    for place in reversed(range(len(tokens) - 1)):
        pairs.add((tokens[place], tokens[place + 1]))
        length = len(tokens) - place
        if length >= least and length - _LEAST_REPEATS * len(pairs) >= most:
            start, most = place, length - _LEAST_REPEATS * len(pairs)
    if start is None:
        return None
    looped = [(tokens[place], tokens[place + 1]) for place in range(start, len(tokens) - 1)]
    return start + next(place for place, pair in enumerate(looped) if pair in looped[:place])


class EndsLoops(Wrapper):
    """An output in a loop can only end, and is penalised for the loop.

    `banned` tokens are never written, and a token that copies an earlier run loses `copy_cost`. A
    state is the inner state and the tokens so far.
    """

    def __init__(self, inner: Scorer, banned: Sequence[int] = (), copy_cost: float = 0.0) -> None:
        super().__init__(inner)
        self._banned, self._copy_cost = np.array(banned, np.int64), copy_cost

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [(state, ()) for state in self.inner.start(inputs)]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        inner = self.inner.advance([state[0] for state in states], tokens)
        return [(i, (*s[1], token)) for i, s, token in zip(inner, states, tokens, strict=True)]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = self.inner.table([state[0] for state in states], room)
        for row, (_, tokens) in enumerate(states):
            table.ban(row, self._banned)
            if self._copy_cost:
                table.add(row, sorted({*repeating(tokens, _COPY_SIZE)}), -self._copy_cost)
            if (start := loop_start(tokens, _PENALISED_TOKENS)) is not None:
                table.allow(row, self.end_ids)
                table.add(row, self.end_ids, -_COST * (len(tokens) - start))
        return table
