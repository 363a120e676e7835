"""Runs a tree of prefixes through the parts: whatever is new, in one pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.families import network_of
from beamstar.neural.fast.kernels import ops
from beamstar.neural.fast.layers import Seen, Stack, TokenBatch
from beamstar.neural.prefix_tree import ForwardPlan, PrefixNode, Slots, planned
from beamstar.search.table import Table


class FastEngine:
    """New prompts and the next tokens of old ones are rows of the same matrix products."""

    name = "fast"
    continuous = True

    def __init__(self, model: Any, int8: bool, threads: int) -> None:
        self.network, self.threads = network_of(model, int8, threads), threads
        self.slots, self.source_slots = Slots(), Slots()
        if encoder := self.network.encoder:
            # An encoder's keys are needed within their layer only, so the layers share one pool.
            self._scratch = encoder.blocks[0].own

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        decoder, head, encoder = self.network
        with planned(prefixes, self.slots, self.source_slots) as plan:
            if encoder and plan.sources:
                self._encode(encoder, plan)
            for block in decoder.blocks:
                block.own.reserve(self.slots.size)
            logits = head(decoder(self._tokens(prefixes, plan)))
        shift = np.empty(len(logits))
        if self.threads == 1:
            ops.log_sums(logits, shift, 0, 1)
        else:
            ops.shared_log_sums(logits, shift, self.threads)
        return Table(logits, shift)

    def _tokens(self, prefixes: Sequence[PrefixNode], plan: ForwardPlan) -> TokenBatch:
        own = _seen(list(plan.paths.values()))
        source = wanted = None
        if self.network.encoder:
            source = _seen([plan.source_path(prefix.source) for prefix in plan.paths])
        if list(plan.paths) != list(prefixes):
            row_of = {prefix: row for row, prefix in enumerate(plan.paths)}
            wanted = np.array([row_of[prefix] for prefix in prefixes])
        ids = np.array([prefix.token for prefix in plan.paths])
        return TokenBatch(ids, own.slots[own.spans[:, 0] + own.spans[:, 2]], own, source, wanted)

    def _encode(self, encoder: Stack, plan: ForwardPlan) -> None:
        """Read the new inputs, and store each decoder layer's keys and values for them."""
        ids = np.concatenate([source.content for source in plan.sources])
        lengths = np.array([len(path) for path in plan.sources.values()])
        starts = np.repeat(lengths.cumsum() - lengths, lengths)
        slots = np.arange(len(ids), dtype=np.int32)
        spans = np.stack([starts, np.repeat(lengths, lengths), slots - starts], axis=1)
        self._scratch.reserve(len(ids))
        for block in encoder.blocks:
            block.own.pool = self._scratch.pool
        hidden = encoder(TokenBatch(ids, slots, Seen(slots, spans)))
        slots = np.concatenate(list(plan.sources.values()))
        for _, _, cross in self.network.decoder.blocks:
            assert cross and cross.project_source
            cross.reserve(self.source_slots.size)
            ops.remember(cross.project_source(hidden), cross.pool, slots)


def _seen(paths: list[NDArray[np.int32]]) -> Seen:
    """Each token sees its path, and stands at the end of it."""
    spans = np.empty((len(paths), 3), np.int64)
    spans[:, 1] = [len(path) for path in paths]
    spans[:, 0] = spans[:, 1].cumsum() - spans[:, 1]
    spans[:, 2] = spans[:, 1] - 1
    return Seen(np.concatenate(paths), spans)
