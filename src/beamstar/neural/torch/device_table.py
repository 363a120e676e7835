"""A table that stays on an accelerator: only what a search asks for crosses to the host."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from beamstar.search.table import ROUNDING, BadScore, Candidates, Table, Tokens


class DeviceTable(Table):
    """`values` is a tensor of log-probabilities; the shift stays zero."""

    def top(self, first: int, totals: NDArray[np.float64], count: int) -> Candidates:
        block = self.values[first : first + len(totals)]
        sums = block + torch.as_tensor(totals, dtype=block.dtype, device=block.device)[:, None]
        cells = sums.flatten().topk(min(count, block.numel())).indices  # NaN ranks first.
        log_probs = block.flatten()[cells].cpu().numpy().astype(np.float64)
        rows, tokens = np.divmod(cells.cpu().numpy(), self.width)
        for bad in np.flatnonzero(~(log_probs <= self.ceiling + ROUNDING)):
            raise BadScore(first + int(rows[bad]), int(tokens[bad]), float(log_probs[bad]))
        order = np.lexsort((tokens, rows, -(totals[rows] + log_probs)))
        order = order[log_probs[order] > -math.inf]
        return Candidates(rows[order], tokens[order], log_probs[order])

    def above(self, row: int, floor: float) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        passing = ~(self.values[row] <= min(floor, self.ceiling) - ROUNDING)
        tokens = passing.nonzero()[:, 0].cpu().numpy()
        return tokens, self.pick(row, tokens)

    def dense(self) -> NDArray[np.floating]:
        return self.values.cpu().numpy().copy()

    def ban_early_end(self, row: int, end_ids: Sequence[int]) -> None:
        self.ban(row, end_ids)
        if gain := self.hints[row].gain_without_end:
            self.values[row] += gain

    def add(self, row: int, tokens: Tokens, amounts: float | NDArray[np.floating]) -> None:
        if len(tokens):
            self.values[row, self._index(tokens)] += torch.as_tensor(amounts).to(self.values)

    def renormalize(self) -> None:
        mass = self.values.logsumexp(1, keepdim=True)
        self.values = self.values - mass.nan_to_num(neginf=0.0)

    def _read(self, row: int, index: torch.Tensor) -> NDArray[np.float64]:
        return self.values[row, index].cpu().numpy().astype(np.float64)

    def _index(self, tokens: Tokens) -> torch.Tensor:
        return torch.tensor(super()._index(tokens), device=self.values.device)
