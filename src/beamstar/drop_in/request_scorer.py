"""A call of `generate` as a Scorer, so that our searches obey its processors and criteria.

Those expect the layout of transformers' loop: `num_beams` rows for each input, all of one length.
Our search scores only its live prefixes. So each step lays those out in their inputs' rows, and
fills the rest. With two beams, where input 0 has ended and input 1 has one prefix left:

    row 0, 1    input 0's last prefix, padded      filler
    row 2       input 1's prefix                   the one row that the engine computes
    row 3       the same again                     filler
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch

from beamstar.drop_in.prepared import PreparedModel
from beamstar.drop_in.request import Request
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.neural.torch.device_table import DeviceTable
from beamstar.search.constraint_progress import UNCONSTRAINED, ConstraintProgress
from beamstar.search.scorer import TableScorer
from beamstar.search.table import Table

_PROCESSED = ConstraintProgress(descriptions=["the logits processors allow"])


class RowState(NamedTuple):
    input: int
    prefix: PrefixNode
    output: tuple[int, ...]


class TokenOrigin(NamedTuple):
    """Each token's extra."""

    row: int
    """Its prefix's row in transformers' layout, which is what `beam_indices` holds."""
    is_stop: bool
    """Whether it is an end that we added, after a stopping criterion ended the output."""


class RequestScorer(TableScorer):
    """An input is its number in the batch. All inputs must advance together, in one call."""

    max_log_prob = 1e9  # A processor may raise a score by any amount.
    continuous = False

    def __init__(
        self, request: Request, prepared: PreparedModel, starts: Sequence[PrefixNode]
    ) -> None:
        self._request, self._prepared, self._starts = request, prepared, starts
        self._criteria = request.extra_criteria()
        self.end_ids = request.end_ids
        pad = request.config.pad_token_id
        self.pad_id = int(pad) if pad is not None else next(iter(self.end_ids), 0)
        self._outputs: list[tuple[int, ...]] = [()] * len(request.input_ids)  # by row
        self.scores: list[torch.Tensor] = []
        self.logits: list[torch.Tensor] = []
        self.ran_short = False
        """Whether a beam had fewer prefixes than its width, other than after a forced token."""

    def start(self, inputs: Sequence[int]) -> list[RowState]:
        return [RowState(input, self._starts[input], ()) for input in inputs]

    def advance(self, states: Sequence[RowState], tokens: Sequence[int]) -> list[RowState]:
        return [
            RowState(input, PrefixNode(prefix.source, prefix, token), (*output, token))
            for (input, prefix, output), token in zip(states, tokens, strict=True)
        ]

    def constraint_progress(self, state: RowState) -> ConstraintProgress:
        """A search for forced words takes more care where something else may forbid tokens."""
        return _PROCESSED if self._request.processors else UNCONSTRAINED

    def table(self, states: Sequence[RowState], room: Sequence[int]) -> Table:
        request, prefixes = self._request, [state.prefix for state in states]
        rows = self._rows(states)
        if not (request.processors or self._criteria or request.returns_every_row):
            table, stops = self._prepared.table(prefixes), [False] * len(rows)
        else:
            input_ids = self._lay_out(states, rows)
            stops = self._stops(input_ids, rows)
            table = self._processed(self._prepared.logits(prefixes), input_ids, rows)
        table.extras = list(map(TokenOrigin, rows, stops))
        for place, stop in enumerate(stops):
            if stop:
                table.force(place, self.end_ids[:1])
        return table

    def _rows(self, states: Sequence[RowState]) -> list[int]:
        width, rows = self._request.copies, []
        counts: dict[int, int] = {}
        for state in states:
            rows.append(state.input * width + counts.setdefault(state.input, 0))
            counts[state.input] += 1
        forced = self._request.config.forced_bos_token_id is not None
        if len(states[0].output) > forced and min(counts.values()) < width:
            self.ran_short = True
        return rows

    def _lay_out(self, states: Sequence[RowState], rows: list[int]) -> torch.Tensor:
        """The prompt and the output of every row."""
        width, length = self._request.copies, len(states[0].output)
        for state, row in zip(states, rows, strict=True):  # It also fills its input's later rows.
            self._outputs[row : (state.input + 1) * width] = [state.output] * (width - row % width)
        padded = [output + (self.pad_id,) * (length - len(output)) for output in self._outputs]
        prompts = self._request.input_ids
        return torch.cat([prompts, prompts.new_tensor(padded)], dim=1)

    def _stops(self, input_ids: torch.Tensor, rows: list[int]) -> list[bool]:
        if not self._criteria or input_ids.shape == self._request.input_ids.shape:
            return [False] * len(rows)
        return self._criteria(input_ids, tuple(self.scores) or None)[rows].tolist()

    def _processed(self, logits: torch.Tensor, input_ids: torch.Tensor, rows: list[int]) -> Table:
        request, logits = self._request, logits.to(input_ids.device)
        in_order = rows == list(range(len(input_ids)))
        taken_from = torch.zeros(len(input_ids), dtype=torch.int64, device=logits.device)
        taken_from[rows] = torch.arange(len(rows), device=logits.device)
        scores = logits.log_softmax(-1)
        scores = request.processors(
            cast(torch.LongTensor, input_ids), scores if in_order else scores[taken_from]
        )
        if request.returns_every_row and request.config.output_scores:
            self.scores.append(scores.clone())
        if request.returns_every_row and request.config.output_logits:
            self.logits.append(logits[taken_from])
        scores = (scores if in_order else scores[rows]).float().contiguous()
        if scores.device.type == "cpu":
            return Table(scores.numpy(), ceiling=self.max_log_prob)
        return DeviceTable(scores, ceiling=self.max_log_prob)
