"""Runs a tree of prefixes through the network: whatever is new, in one pass."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import psutil
from numpy.typing import NDArray

from beamstar._support.parallel import count_jobs
from beamstar._support.products import product
from beamstar.neural.fast.batching import Batcher, Scores
from beamstar.neural.fast.graph import Recycler
from beamstar.neural.fast.layers import Network
from beamstar.neural.fast.prompt_cache import PromptCache
from beamstar.neural.fast.stacks import Decoder, DecoderRows, Encoder, SourceCache
from beamstar.neural.fast.weights.store import Weights
from beamstar.neural.fast.weights.torch_model import read_torch_model
from beamstar.neural.prefix_tree import ForwardPlan, PrefixNode, SharedInput, Slots, planned
from beamstar.neural.settings import Settings
from beamstar.search.table import PeakedTable, Table
from beamstar.search.top_k import PEAK_BLOCK

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_ROWS_PER_PASS = 512
"""More rows make matrix products no faster, and their activations take memory."""
_MOST_THREADS = 16
"""The default's upper limit. A beam's matrix products are too small to split further."""


class FastEngine:
    """New prompts and the next tokens of old ones are rows of the same matrix products.

    Any number of threads may call `run`. `lock` is held during each pass.
    """

    name = "fast"
    continuous = True

    def __init__(
        self,
        network: Network,
        weights: Weights,
        threads: int | None = None,
        prompt_cache_mb: int = Settings.prompt_cache_mb,
    ) -> None:
        self.threads = threads or default_threads()
        self.lock, self._batcher = threading.Lock(), Batcher()
        self.slots, self.source_slots = Slots(), Slots()
        self._network, self._weights = network, weights
        self._logits = Recycler()
        self._encoder = self._sources = None
        if network.encoder:
            self._encoder = Encoder(network.encoder, weights, self.threads)
            self._sources = SourceCache(network.decoder, weights, self.threads)
        self._decoder = Decoder(network, weights, self.threads, self._sources)
        rotary = network.decoder.blocks[0].attention.rotary
        self._short_length = rotary.short_length if rotary else 0
        token_bytes = sum(cache.slot_bytes for cache in self._decoder.caches)
        self.prompts = PromptCache(prompt_cache_mb * 10**6 // token_bytes, self._short_length)
        weights.release()

    @classmethod
    def from_torch(
        cls,
        model: "PreTrainedModel",
        *,
        int8: bool = False,
        threads: int | None = None,
        prompt_cache_mb: int = Settings.prompt_cache_mb,
    ) -> Self:
        """Takes the weights as they are now. Raises `Unsupported` rather than differ from them."""
        return cls(*read_torch_model(model, int8), threads, prompt_cache_mb)

    def in_int8(self, tokens: NDArray[np.int64]) -> "FastEngine":
        """An engine for the same model in int8, whose logits are those of `tokens` only."""
        head, weights = self._weights.in_int8().with_outputs(self._network.head, tokens)
        return FastEngine(replace(self._network, head=head), weights, self.threads, 0)

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        """The logits after each prefix, in a new array, with their log-sum-exp as the shift."""
        return PeakedTable(*self._batcher.run(prefixes, self._forward))

    def _forward(self, prefixes: Sequence[PrefixNode]) -> Scores:
        length = self._encoder.length if self._encoder else len
        with self.lock:
            if not self._encoder:  # With one, a token's keys depend on the encoder's input too.
                self.prompts.share(prefixes)
            with planned(prefixes, self.slots, self.source_slots, length) as plan:
                if plan.sources:
                    self._encode(plan)
                return self._decode(prefixes, plan)

    def cross_attention(
        self, prefix: PrefixNode, heads: Sequence[tuple[int, int]]
    ) -> list[NDArray[np.float32]]:
        """As `Engine` says. It costs one pass over the tokens, with no logits."""
        assert self._sources and prefix.source.path is not None
        source, found = prefix.source.path, []
        with planned([prefix], self.slots, self.source_slots) as plan:
            ids, paths = [node.token for node in plan.paths], list(plan.paths.values())
            for cache in self._decoder.caches:
                cache.reserve(self.slots.size)
            rows = DecoderRows(ids, paths, [source] * len(ids), np.arange(len(ids)), None)
            queries = self._decoder.cross_queries(rows)
        for layer, head in heads:
            keys = self._sources.layers[layer].keys(head, source)
            size = keys.shape[1]
            scores = product(queries[layer, :, head * size : (head + 1) * size], keys.T)
            weights = np.exp((scores - scores.max(axis=1, keepdims=True)) * size**-0.5)
            found.append(weights / weights.sum(axis=1, keepdims=True))
        return found

    def _encode(self, plan: ForwardPlan) -> None:
        assert self._encoder and self._sources
        for cache in self._sources.layers:
            cache.reserve(self.source_slots.size)
        unread = {}
        for source, path in plan.sources.items():
            if source.encoder_output is None:
                unread[source] = path
            else:
                self._sources.fill(source.encoder_output, path)
        for sources in _batches(unread):
            bfloat16, paths = sources[0].bfloat16, [unread[source] for source in sources]
            encoder = self._bfloat16_encoder if bfloat16 else self._encoder
            encoded = encoder.run([s.content for s in sources if s.content is not None])
            self._sources.fill(encoded, np.concatenate(paths), bfloat16)

    @cached_property
    def _bfloat16_encoder(self) -> Encoder:
        """It shares the other's weights."""
        assert self._network.encoder
        return Encoder(self._network.encoder, self._weights, self.threads, bfloat16=True)

    def _decode(self, prefixes: Sequence[PrefixNode], plan: ForwardPlan) -> Scores:
        most = self.prompts.capacity + (self.slots.size - len(self.prompts)) * 3 // 2
        for cache in self._decoder.caches:
            cache.reserve(self.slots.size, max(most, self.slots.size))
        nodes, paths = list(plan.paths), list(plan.paths.values())
        wanted, order = _rows_of(prefixes, nodes)
        long = _long_rows(nodes, self._short_length) if self._short_length else None
        width = self._network.head.outputs
        logits, shift = self._logits.empty(len(wanted), width), np.empty(len(wanted))
        peaks = np.empty((len(wanted), -(-width // PEAK_BLOCK)), np.float32)
        passes, low = -(-len(nodes) // _ROWS_PER_PASS), 0
        for index in range(passes):  # Parents come first, so the rows can be cut anywhere.
            first, stop = index * len(nodes) // passes, (index + 1) * len(nodes) // passes
            high, some = int(wanted.searchsorted(stop)), nodes[first:stop]
            tokens = DecoderRows(
                ids=[node.token for node in some],
                paths=paths[first:stop],
                source_paths=[plan.source_path(n.source) for n in some] if self._encoder else [],
                wanted=wanted[low:high] - first,
                long=None if long is None else long[first:stop],
            )
            self._decoder.run(tokens, logits[low:high], shift[low:high], peaks[low:high])
            low = high
        if order is not None:
            logits, shift, peaks = logits[order], shift[order], peaks[order]
        return Scores(logits, shift, peaks)


def default_threads() -> int:
    """torch's number of threads if it is imported, else `OMP_NUM_THREADS`, else the cores.

    Never more than the process may use: torch counts the cores of a container's host.
    """
    if torch := sys.modules.get("torch"):
        return count_jobs(most=torch.get_num_threads())
    stated = os.environ.get("OMP_NUM_THREADS", "")
    if stated.isdecimal() and int(stated):
        return count_jobs(most=int(stated))
    return count_jobs(most=min(psutil.cpu_count(logical=False) or _MOST_THREADS, _MOST_THREADS))


def _batches(sources: dict[SharedInput, NDArray[np.int32]]) -> Iterator[list[SharedInput]]:
    """Whole inputs, as many at a time as fill a pass, and all of one precision."""
    batch, rows = list[SharedInput](), 0
    for source, path in sources.items():
        if batch and (rows + len(path) > _ROWS_PER_PASS or source.bfloat16 != batch[0].bfloat16):
            yield batch
            batch, rows = [], 0
        batch.append(source)
        rows += len(path)
    if batch:
        yield batch


def _rows_of(
    prefixes: Sequence[PrefixNode], nodes: list[PrefixNode]
) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
    """The prefixes' rows in rising order, and the permutation that restores their order, if any."""
    if nodes == list(prefixes):
        return np.arange(len(nodes)), None
    row_of = {node: row for row, node in enumerate(nodes)}
    rows = np.array([row_of[prefix] for prefix in prefixes], np.int64)
    return (rows, None) if (np.diff(rows) > 0).all() else np.unique(rows, return_inverse=True)


def _long_rows(nodes: list[PrefixNode], short_length: int) -> NDArray[np.bool_]:
    """Which tokens belong to a prefix that takes LongRoPE's long frequencies.

    The Scorer makes a new chain of tokens for a prefix that grows past `short_length`.
    """
    long = {node for node in nodes if node.length > short_length}
    for node in reversed(nodes):
        if node in long and node.parent and node.parent.path is None:
            long.add(node.parent)
    return np.array([node in long for node in nodes])
