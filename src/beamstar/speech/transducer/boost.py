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
_SCALE, _BONUSES = 4 / 15, (0.1, 0.1, 0.1, 0.1)


class TransducerBoosted(Boosted):
    def __init__(
        self, inner: Scorer, texts: Mapping[str, float], ids: Mapping[tuple[int, ...], float]
    ) -> None:
        super().__init__(inner, texts, ids)
        self.max_log_prob = inner.max_log_prob + sum(_BONUSES) * max(
            [*texts.values(), *ids.values()]
        )

    def gain(self, log_probs: Sequence[Numbers], weight: Numbers) -> Numbers:
        # A token that repeats a run comes with 0 and gets nothing, or a loop would pay.
        bonus = sum(share * (each < 0) for share, each in zip(_BONUSES, log_probs, strict=False))
        return super().gain(log_probs, _SCALE * weight) + bonus * weight

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = super().table(states, room)
        table.ceiling = self.max_log_prob
        return table
