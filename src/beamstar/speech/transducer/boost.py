"""Boosts for a transducer, which is often sure of a spelling that is wrong.

Under `beamstar.boost` a phrase stays less likely than a text that the model is sure of. Here its
first few tokens also get a fixed bonus each, so it can win. Later tokens get none, or a long phrase
would earn enough for its end to be written when only its start was said.
"""

from collections.abc import Mapping, Sequence

from beamstar.search.scorer import Scorer, State
from beamstar.search.table import Table
from beamstar.steering.boost import Boosted, Numbers

# As shares of the weight, so that one weight suits both Whisper and a transducer.
_SCALE, _FIRST_BONUS, _NEXT_BONUS, _NEXT_TOKENS = 4 / 15, 1.5 / 15, 1.5 / 15, 3


class TransducerBoosted(Boosted):
    def __init__(
        self, inner: Scorer, texts: Mapping[str, float], ids: Mapping[tuple[int, ...], float]
    ) -> None:
        super().__init__(inner, texts, ids)
        bonus = _FIRST_BONUS + _NEXT_TOKENS * _NEXT_BONUS
        self.max_log_prob = inner.max_log_prob + bonus * max([*texts.values(), *ids.values()])

    def gain(self, log_probs: Sequence[Numbers], weight: Numbers) -> Numbers:
        bonus = _FIRST_BONUS + min(len(log_probs) - 1, _NEXT_TOKENS) * _NEXT_BONUS
        return super().gain(log_probs, _SCALE * weight) + bonus * weight

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = super().table(states, room)
        table.ceiling = self.max_log_prob
        return table
