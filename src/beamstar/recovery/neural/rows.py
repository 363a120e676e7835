"""The neural model's next-token scores for the tokens of one bag, computed once and in batches.

A *row* is the model's log-probabilities of those tokens after one prefix. A *draft* is a cheaper,
approximate version of the model.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeAlias

import numpy as np

from beamstar.recovery.graph.automaton import Float64s
from beamstar.recovery.sampling.context_model import ScoreRows
from beamstar.search.scorer import Scorer, State

SubwordIds: TypeAlias = tuple[int, ...]

NEVER = -60.0
"""The least log-probability: even a word that the model forbids must be placed."""

# A draft's softmax covers only this many lowest ids, and those of the bag. With GPT-2, that takes a
# seventh of a row's time, and its error varies by 0.11 nats; with 4,096 ids, by 0.35.
_COMMON_TOKENS = 16_384
_ROWS_PER_CALL = 128
_MOST_STATES = 1_200  # With GPT-2, their keys and values take 90 MB.
_WINDOW = 192  # The most tokens of a sentence that the model reads at once.


def _reader(
    scorer: Scorer, tokens: Sequence[int], rough: bool
) -> Callable[[list[State]], ScoreRows]:
    """What scores `tokens` after some states: the model, or if `rough` any draft of it."""
    if rough and hasattr(scorer, "engine"):  # No neural package is imported for other Scorers.
        from beamstar.neural.fast.draft import Draft
        from beamstar.neural.fast.engine import FastEngine
        from beamstar.neural.scorer import NeuralScorer

        if isinstance(scorer, NeuralScorer) and isinstance(scorer.engine, FastEngine):
            common = min(_COMMON_TOKENS, scorer.vocab_size)
            return Draft(scorer.engine, tokens, common, 2 * _MOST_STATES).log_probs
    wanted = np.array(tokens, np.int64)

    def read(states: list[State]) -> ScoreRows:
        table = scorer.table(states, [1 << 20] * len(states))
        return np.array([table.pick(row, wanted) for row in range(len(states))], np.float32)

    return read


class RowCache:
    """Rows by the tokens before them. Prefixes that start alike share the model's states.

    A prefix longer than the window is read from a later start, half a window at a time. `rough`
    rows come from the model's draft, if it has one: int8 weights, and a cut output layer.
    """

    def __init__(self, scorer: Scorer, tokens: Sequence[int], *, rough: bool) -> None:
        self._scorer, self._read = scorer, _reader(scorer, tokens, rough)
        self.column = {token: column for column, token in enumerate(tokens)}
        [self._root] = scorer.start([""])
        self._window = min(_WINDOW, (scorer.limits(self._root).room or _WINDOW + 1) - 1)
        self._states: dict[SubwordIds, State] = {}
        self._rows: dict[SubwordIds, ScoreRows] = {}
        self.computed = 0
        """The number of rows that the model has given: the unit of work."""

    def rows(self, prefixes: Sequence[SubwordIds]) -> list[ScoreRows]:
        """For each prefix, the log-probability of each of `tokens` after it."""
        if len(self._states) > _MOST_STATES:
            for prefix in list(islice(self._states, len(self._states) - _MOST_STATES * 3 // 4)):
                del self._states[prefix]
                self._rows.pop(prefix, None)
        visible = [self._visible(prefix) for prefix in prefixes]
        missing = [prefix for prefix in dict.fromkeys(visible) if prefix not in self._rows]
        calls = -(-len(missing) // _ROWS_PER_CALL)
        for call in range(calls):
            batch = missing[call * len(missing) // calls : (call + 1) * len(missing) // calls]
            scores = np.maximum(self._read(list(map(self._state, batch))), np.float32(NEVER))
            self._rows.update(zip(batch, scores, strict=True))
        self.computed += len(missing)
        for prefix in visible:  # The least recently used are dropped first.
            self._states[prefix] = self._states.pop(prefix, self._root)
        return [self._rows[prefix] for prefix in visible]

    def read(
        self,
        prefixes: Sequence[SubwordIds],
        additions: Sequence[SubwordIds],
        *,
        onward: bool = True,
    ) -> tuple[Float64s, list[ScoreRows]]:
        """The log-probability of each addition less its first subword, and the row after it."""
        asked = [
            prefix + addition[:size]
            for prefix, addition in zip(prefixes, additions, strict=True)
            for size in range(1, len(addition) + onward)
        ]
        rows, later, last_rows = iter(self.rows(asked)), [], []
        for addition in additions:
            later.append(sum(float(next(rows)[self.column[token]]) for token in addition[1:]))
            if onward:
                last_rows.append(next(rows))
        return np.array(later, np.float64), last_rows

    def _visible(self, prefix: SubwordIds) -> SubwordIds:
        if len(prefix) <= self._window:
            return prefix
        stride = max(1, self._window // 2)
        return prefix[-(-(len(prefix) - self._window) // stride) * stride :]

    def _state(self, prefix: SubwordIds) -> State:
        known = len(prefix)
        while known and prefix[:known] not in self._states:
            known -= 1
        state = self._states[prefix[:known]] if known else self._root
        for length in range(known + 1, len(prefix) + 1):
            [state] = self._scorer.advance([state], [prefix[length - 1]])
            self._states[prefix[:length]] = state
        return state
