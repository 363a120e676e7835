"""The encoder and the decoder: what goes into their graphs, block by block, and what comes out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.neural.fast.forward import (
    ELEMENT_WORK,
    Activations,
    Context,
    KVCache,
    Pass,
    StackPass,
    lay_out,
)
from beamstar.neural.fast.graph import Variable
from beamstar.neural.fast.kernels import encoder_attention
from beamstar.neural.fast.kernels.matmul import GELU, IDENTITY, SOFTCAP
from beamstar.neural.fast.kernels.rowwise import Gather, LogSumExp
from beamstar.neural.fast.layers import Convolutions, Linear, Network, Stack, Weight
from beamstar.neural.fast.positions import Float32s, Sinusoids
from beamstar.neural.fast.weights.store import Weights
from beamstar.neural.prefix_tree import Content


class Embedding:
    """From token ids and their positions to a stack's input."""

    def __init__(self, stack: Stack, weights: Weights) -> None:
        assert isinstance(stack.embedding, Weight)
        self._table, self._scale = weights.embedding(stack.embedding), stack.embedding_scale
        self._positions: Float32s | Sinusoids | None = (
            weights.floats(stack.positions)
            if isinstance(stack.positions, Weight)
            else stack.positions
        )

    def __call__(self, ids: NDArray[np.int64], positions: NDArray[np.int64]) -> Float32s:
        x = self._table.rows(ids)
        if self._scale != 1:
            x *= np.float32(self._scale)
        if isinstance(self._positions, Sinusoids):
            x += self._positions.at(positions, ids)
        elif self._positions is not None:
            x += self._positions[positions]
        return x

    def of_input(self, content: Content) -> Float32s:
        ids, positions = np.asarray(content), np.arange(len(content))
        if isinstance(self._positions, Sinusoids):  # fairseq does not count padding.
            positions = np.cumsum(ids != self._positions.pad_id) - 1
        return self(ids, positions)


class Dense:
    """One linear layer by itself."""

    def __init__(
        self, layer: Linear, activation: int, weights: Weights, threads: int, *, exact: bool = False
    ) -> None:
        self._pass, rows = Pass(weights, threads), Variable()
        self._x = Activations(Variable(), rows, layer.inputs)
        self._out = Activations(Variable(), rows, layer.outputs)
        staged = self._pass.stage(self._x, exact=exact)
        self._pass.matmul(staged, layer, self._out, activation=activation)

    def __call__(self, x: Float32s) -> Float32s:
        assert x.shape[1] == self._x.width and x.dtype == np.float32
        out = np.empty((len(x), self._out.width), np.float32)
        self._x.rows.set(len(x))
        self._x.address.set(x)
        self._out.address.set(out)
        self._pass.graph.need_rows(len(x))
        self._pass.graph.run()
        return out


class AudioEmbedding:
    """From Whisper's log-mel features, [bins, frames], to its encoder's input."""

    def __init__(self, stack: Stack, weights: Weights, threads: int) -> None:
        assert isinstance(stack.embedding, Convolutions) and isinstance(stack.positions, Weight)
        layers = stack.embedding.first, stack.embedding.second
        self._layers = [
            (Dense(layer, GELU, weights, threads, exact=True), layer.inputs) for layer in layers
        ]
        self._positions = weights.floats(stack.positions)

    def of_input(self, content: Content) -> Float32s:
        x = np.asarray(content, np.float32).T
        for stride, (dense, inputs) in enumerate(self._layers, 1):
            padded = np.zeros((len(x) + 2, inputs // 3), np.float32)
            padded[1:-1, : x.shape[1]] = x
            x = dense(np.hstack([padded[tap : tap + len(x) : stride] for tap in range(3)]))
        return x + self._positions


class Encoder:
    """Every position of an input attends to every other."""

    def __init__(
        self, stack: Stack, weights: Weights, threads: int, bfloat16: bool = False
    ) -> None:
        self._reads_audio = isinstance(stack.embedding, Convolutions)
        self._embedding = (
            AudioEmbedding(stack, weights, threads)
            if self._reads_audio
            else Embedding(stack, weights)
        )
        self._pass = forward = StackPass(stack, weights, threads, bfloat16)
        self._spans, x = Variable(), forward.x
        for layer, block in enumerate(stack.blocks):
            # Whisper's convolutions and first attention would cause up to half of int8's error.
            exact = self._reads_audio and layer == 0
            forward.attend_within_input(x, block.attention, self._spans, exact=exact)
            normed = forward.sublayer_input(x, block.feed_forward.norm)
            forward.feed_forward(x, normed, block.feed_forward)
        if stack.last_norm:
            forward.normalize(x, stack.last_norm, x)

    def length(self, content: Content) -> int:
        """The number of rows that an input gives."""
        return np.shape(content)[1] // 2 if self._reads_audio else len(content)

    def run(self, contents: Sequence[Content]) -> Float32s:
        """The last hidden state of every position of these inputs, one input after another."""
        embedded = [self._embedding.of_input(content) for content in contents]
        x, lengths = np.concatenate(embedded), np.array([len(each) for each in embedded])
        starts, rows = np.repeat(lengths.cumsum() - lengths, lengths), np.arange(len(x))
        self._spans.set(np.stack([starts, np.repeat(lengths, lengths), rows - starts], axis=1))
        head_dim = self._pass.stack.blocks[0].attention.head_dim
        self._pass.graph.need_scratch(encoder_attention.scratch_words(int(lengths.max()), head_dim))
        self._pass.set_input(x)
        self._pass.graph.run()
        return x


class SourceCache:
    """Each decoder layer's keys and values for the encoder's outputs."""

    def __init__(self, decoder: Stack, weights: Weights, threads: int) -> None:
        self._passes = [Pass(weights, threads, bfloat16) for bfloat16 in (False, True)]
        self._x, self._slots = Activations(Variable(), Variable(), decoder.width), Variable()
        self.layers: list[KVCache] = []
        stages = [forward.stage(self._x) for forward in self._passes]
        for cross in (block.cross_attention for block in decoder.blocks):
            assert cross and cross.source_projection
            self.layers.append(KVCache(cross))
            for forward, staged in zip(self._passes, stages, strict=True):
                keys_values = forward.matmul(staged, cross.source_projection, "keys and values")
                forward.store(keys_values, cross, self.layers[-1], self._slots)

    def fill(self, encoded: Float32s, slots: NDArray[np.int32], bfloat16: bool = False) -> None:
        if encoded.shape != (len(slots), self._x.width):
            raise BeamstarError(
                f"the encoder's output has the shape {encoded.shape}, and the model's width is "
                f"{self._x.width}"
            )
        self._x.rows.set(len(slots))
        self._x.address.set(np.ascontiguousarray(encoded, np.float32))
        self._slots.set(slots)
        self._passes[bfloat16].graph.need_rows(len(slots))
        self._passes[bfloat16].graph.run()


class DecoderRows(NamedTuple):
    """The rows of one pass through the decoder."""

    ids: list[int]
    paths: list[NDArray[np.int32]]  # the slots of each one's prefix, its own last
    source_paths: list[NDArray[np.int32]]  # the slots of the encoder's output for each, if any
    wanted: NDArray[np.int64]  # the rows whose logits are needed
    long: NDArray[np.bool_] | None  # the rows that take LongRoPE's long frequencies


class Decoder:
    """Stores the key and value of every token, and scores what follows the wanted ones."""

    def __init__(
        self, network: Network, weights: Weights, threads: int, sources: SourceCache | None
    ) -> None:
        stack = network.decoder
        self._embedding = Embedding(stack, weights)
        self._pass = forward = StackPass(stack, weights, threads)
        self.caches = [KVCache(block.attention) for block in stack.blocks]
        self._wanted, self._n_wanted = Variable(), Variable()
        self._n_scored, self._n_copied, self._queries = Variable(), Variable(), list[Variable]()
        self._source, self._wanted_own, self._wanted_source = Context(), Context(), Context()
        self._wanted_own.slots = forward.context.slots
        self._wanted_source.slots = self._source.slots
        x, own, source = forward.x, forward.context, self._source
        for layer, block in enumerate(stack.blocks):
            qkv = forward.project(x, block.attention, self.caches[layer])
            if layer == len(stack.blocks) - 1:
                # The other rows are done: later tokens need only their keys and values.
                x = forward.gather(x, self._wanted, self._n_wanted, "wanted")
                qkv = forward.gather(qkv, self._wanted, self._n_wanted, "wanted qkv")
                own, source = self._wanted_own, self._wanted_source
            if stack.parallel:
                normed = forward.sublayer_input(x, block.feed_forward.norm)
            forward.attend(x, qkv, block.attention, self.caches[layer], own)
            if sources and (cross := block.cross_attention):
                staged = forward.stage(forward.sublayer_input(x, cross.norm))
                queries = forward.matmul(staged, cross.projection, "qkv")
                self._queries.append(Variable())
                copy = Gather(
                    self._n_copied, queries.address, queries.width, self._wanted, self._queries[-1]
                )
                forward.graph.add(copy, queries.width * ELEMENT_WORK)
                forward.attend(x, queries, cross, sources.layers[layer], source)
            if not stack.parallel:
                normed = forward.sublayer_input(x, block.feed_forward.norm)
            forward.feed_forward(x, normed, block.feed_forward)
        x = x._replace(rows=self._n_scored)
        self._logits, self._shift, self._peaks = Variable(), Variable(), Variable()
        logits, cap = Activations(self._logits, x.rows, network.head.outputs), network.logit_softcap
        activation = SOFTCAP if cap else IDENTITY
        forward.matmul(forward.output(x), network.head, logits, activation=activation, cap=cap or 0)
        operation = LogSumExp(x.rows, self._logits, logits.width, self._shift, self._peaks)
        forward.graph.add(operation, logits.width * 2 * ELEMENT_WORK)

    def run(
        self, tokens: DecoderRows, logits: Float32s, shift: NDArray[np.float64], peaks: Float32s
    ) -> None:
        """Write the logits of the wanted rows, with the log-sum-exp and the peaks of each."""
        self._bind(tokens, scored=len(tokens.wanted), copied=0)
        self._logits.set(logits)
        self._shift.set(shift)
        self._peaks.set(peaks)
        self._pass.graph.run()
        self._logits.set(0)  # They are the caller's now.

    def cross_queries(self, tokens: DecoderRows) -> Float32s:
        """The queries of cross-attention, [layers, rows, width]. Every row must be wanted."""
        queries = np.empty((len(self._queries), len(tokens.ids), self._pass.x.width), np.float32)
        self._bind(tokens, scored=0, copied=len(tokens.ids))
        for variable, layer in zip(self._queries, queries, strict=True):
            variable.set(layer)
        self._pass.graph.run()
        return queries

    def _bind(self, tokens: DecoderRows, scored: int, copied: int) -> None:
        self._n_scored.set(scored)
        self._n_copied.set(copied)
        seen, spans = lay_out(tokens.paths)
        self._pass.bind(
            self._embedding(np.array(tokens.ids), spans[:, 2]), seen, spans, tokens.long
        )
        self._wanted.set(tokens.wanted)
        self._n_wanted.set(len(tokens.wanted))
        picked = slice(None) if len(tokens.wanted) == len(spans) else tokens.wanted
        self._wanted_own.spans.set(spans[picked])
        if tokens.source_paths:
            seen, spans = lay_out(tokens.source_paths)
            self._source.slots.set(seen)
            self._source.spans.set(spans)
            self._wanted_source.spans.set(spans[picked])
            self._pass.need_keys(int(spans[:, 1].max()))
