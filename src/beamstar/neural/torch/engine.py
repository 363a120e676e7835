"""Runs any Hugging Face model's own forward pass, on its own device."""

import inspect
import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationMixin, PreTrainedModel
from transformers.cache_utils import Cache, EncoderDecoderCache
from transformers.utils import ModelOutput

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.prefix_tree import ForwardPlan, PrefixNode, SharedInput, Slots, planned
from beamstar.neural.torch.device_table import DeviceTable
from beamstar.neural.torch.encoder import TorchEncoder
from beamstar.neural.torch.kv_cache import PAD, KVPool, pool_like
from beamstar.neural.torch.loading import describe
from beamstar.neural.torch.matmul import matmul_mode
from beamstar.neural.torch.self_check import GenerateSample
from beamstar.search.table import Table


class _Row(NamedTuple):
    number: int  # among the rows of the call
    prefix: PrefixNode
    tokens: list[int]  # those that this call reads


class TorchEngine:
    """Rows of one shape share a forward pass. Without a usable cache, it rereads each prefix."""

    name = "torch"
    continuous = False  # Most decoders take one position for the whole batch.

    @torch.inference_mode()
    def __init__(
        self, model: PreTrainedModel, attention: bool = False, *, warn: bool = True
    ) -> None:
        self.model, self.attention = model, False
        self.lock = threading.Lock()
        self.on_host = model.device.type == "cpu"
        parameters = inspect.signature(model.forward).parameters
        info = describe(model)
        self._rope_switch = info.rope_switch
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"
        self._constant_arguments = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._encoded = weakref.WeakKeyDictionary[SharedInput, torch.Tensor]()
        try:
            self._encoder = TorchEncoder(model) if model.config.is_encoder_decoder else None
        except Exception as error:  # An encoder may need inputs that we know nothing of.
            raise self._refusal(f"its encoder needs more than one input ({error})") from None
        self._use(*self._make_pools())
        self._left_pads = (
            self.caches
            and self._encoder is None
            and "position_ids" in parameters
            and not info.counts_padding
        )
        self._match_generate()
        if attention:
            self.attention, self._constant_arguments["output_attentions"] = True, True
        if warn and not self.caches:
            warnings.warn(
                f"the cache of {model.__class__.__name__} is not plain keys and values, so each "
                "step rereads the whole prefix: the results are right, but slow",
                BeamstarWarning,
                stacklevel=2,
            )

    @property
    def caches(self) -> bool:
        """Whether a token is read only once."""
        return self._self_kv is not None

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        with self.lock:
            logits, extras = self._forward_all(prefixes)
        values = logits.log_softmax(-1, dtype=torch.float32).contiguous()
        given = extras if self.attention else None
        if self.on_host:
            return Table(values.numpy(), extras=given)
        return DeviceTable(values, extras=given)

    def logits(self, prefixes: Sequence[PrefixNode]) -> torch.Tensor:
        """The scores before they are normalised, [prefixes, vocabulary]."""
        with self.lock:
            return self._forward_all(prefixes)[0]

    @torch.inference_mode()
    def cross_attention(
        self, prefix: PrefixNode, heads: Sequence[tuple[int, int]]
    ) -> list[NDArray[np.float32]]:
        """As `Engine` says. Only eager attention gives its weights."""
        usual, arguments = self.model.config._attn_implementation, self._constant_arguments
        self.model.set_attn_implementation("eager")
        self._constant_arguments = {**arguments, "output_attentions": True}
        try:
            with planned([prefix], self.slots, self._source_slots) as plan:
                layers = self._forward([_Row(0, prefix, prefix.tokens())], plan)["cross_attentions"]
        finally:
            self.model.set_attn_implementation(usual)
            self._constant_arguments = arguments
        return [layers[layer][0, head].float().cpu().numpy() for layer, head in heads]

    def hold_model_weakly(self) -> None:
        """From now on, this engine does not keep the model alive."""
        self.model = cast(PreTrainedModel, weakref.proxy(self.model))
        if self._encoder:
            self._encoder.model = self.model

    def free_memory(self) -> None:
        """Give back the memory of the keys and values, if no prefix needs them."""
        with self.lock:
            for pool in filter(None, (self._self_kv, self._cross_kv)):
                pool.free_if_unused()

    @torch.inference_mode()
    def _forward_all(self, prefixes: Sequence[PrefixNode]) -> tuple[torch.Tensor, list[object]]:
        parts, order = [], []
        extras: list[object] = [None] * len(prefixes)
        lengths = self._encode_new_inputs(prefixes)
        with planned(prefixes, self.slots, self._source_slots, lambda c: lengths[id(c)]) as plan:
            for rows in self._groups(prefixes, plan):
                output = self._forward(rows, plan)
                parts.append(output["logits"][:, -1])
                order += [row.number for row in rows]
                if self.attention:
                    for row, weights in zip(rows, self._attention(output, rows, plan), strict=True):
                        extras[row.number] = weights
        if self._cross_kv:  # It holds all that the decoder needs of them.
            self._encoded.clear()
        logits = parts[0] if len(parts) == 1 else torch.cat(parts)[np.argsort(order).tolist()]
        return logits, extras

    def _encode_new_inputs(self, prefixes: Sequence[PrefixNode]) -> dict[int, int]:
        """Returns the length of each one's encoding, by the identity of its content."""
        if self._encoder is None:
            return {}
        new = dict.fromkeys(prefix.source for prefix in prefixes if prefix.source.path is None)
        self._encoded.update(encoded := self._encoder.encode(list(new)))
        return {id(source.content): len(hidden) for source, hidden in encoded.items()}

    def _groups(self, prefixes: Sequence[PrefixNode], plan: ForwardPlan) -> list[list[_Row]]:
        """The rows that can share a pass, with no effect on each other's scores."""
        groups = defaultdict(list)
        for number, prefix in enumerate(prefixes):
            tokens, known = [prefix.token], prefix.parent
            while known and (known.path is None or not self.caches):
                tokens.append(known.token)
                known = known.parent
            key: list[object] = [prefix.source in plan.sources]
            # Padding goes on the left only, where no window or position of a real token sees it.
            key += (
                [len(tokens) if known else 0] if self._left_pads else [len(tokens), prefix.length]
            )
            if self._rope_switch:  # The longest row of a pass decides for all.
                key.append(prefix.length > self._rope_switch)
            if self._encoder and not self._encoder.reads_text:  # These take no mask.
                key.append(len(plan.source_path(prefix.source)))
            groups[tuple(key)].append(_Row(number, prefix, tokens[::-1]))
        return list(groups.values())

    def _forward(self, rows: list[_Row], plan: ForwardPlan) -> ModelOutput:
        tokens = _padded([row.tokens for row in rows], left=True)
        paths = _padded([plan.paths[row.prefix] for row in rows], left=True)
        known = paths.shape[1] - tokens.shape[1]
        input_ids = self._tensor(np.maximum(tokens, 0))
        cache: Cache | None = self._self_kv.open(paths, known) if self._self_kv else None
        sources = [row.prefix.source for row in rows]
        is_first = sources[0] in plan.sources
        if self._encoder is None:
            arguments = self._decoder_only_inputs(input_ids, paths)
        else:
            source_paths = _padded([plan.source_path(source) for source in sources], left=False)
            arguments = self._encoder_inputs(self._encoder, sources, source_paths, is_first)
            arguments["decoder_input_ids"] = input_ids
            if self._cross_kv and cache is not None:
                cross = self._cross_kv.open(source_paths, 0 if is_first else source_paths.shape[1])
                cache = EncoderDecoderCache(cache, cross)
        arguments |= {"use_cache": self.caches, "return_dict": True, **self._constant_arguments}
        if cache is not None:
            arguments[self._cache_name] = cache
        with matmul_mode(tokens.size, self.model):
            output = self.model(**arguments)
        if self._self_kv:
            self._self_kv.save(paths, known)
        if self._cross_kv and is_first:
            self._cross_kv.save(source_paths, 0)
        return output

    def _decoder_only_inputs(
        self, input_ids: torch.Tensor, paths: NDArray[np.int32]
    ) -> dict[str, object]:
        if self._left_pads:
            positions = np.maximum(np.cumsum(paths != PAD, axis=1) - 1, 0)
            return {
                "input_ids": input_ids,
                "attention_mask": self._tensor(paths != PAD),
                "position_ids": self._tensor(positions[:, -input_ids.shape[1] :]),
            }
        prepare = cast(GenerationMixin, self.model).prepare_inputs_for_generation
        if (
            self.caches
            or getattr(prepare, "__func__", None) is GenerationMixin.prepare_inputs_for_generation
        ):
            return {"input_ids": input_ids}
        # XLM predicts a masked token that it appends.
        return dict(prepare(cast(torch.LongTensor, input_ids), use_cache=False))

    def _encoder_inputs(
        self,
        encoder: TorchEncoder,
        sources: list[SharedInput],
        paths: NDArray[np.int32],
        is_first: bool,
    ) -> dict[str, object]:
        """The encoder's output or, once its keys and values are cached, an unread placeholder."""
        if is_first or not self._cross_kv:
            hidden = pad_sequence([self._encoded[source] for source in sources], batch_first=True)
        else:
            hidden = torch.full_like(encoder.example, torch.nan).expand(*paths.shape, -1)
        mask = {"attention_mask": self._tensor(paths != PAD)} if encoder.reads_text else {}
        return {"encoder_outputs": encoder.as_output(hidden), **mask}

    def _attention(
        self, output: ModelOutput, rows: list[_Row], plan: ForwardPlan
    ) -> list[NDArray[np.float32]]:
        layers = output.get("cross_attentions" if self._encoder else "attentions")
        if not layers or layers[-1] is None:
            raise BeamstarError('for attention, load the model with attn_implementation="eager"')
        weights = layers[-1][:, :, -1].float().mean(1).cpu().numpy()
        return [
            line[: len(plan.source_path(row.prefix.source))]
            if self._encoder
            else line[-row.prefix.length :]
            for line, row in zip(weights, rows, strict=True)
        ]

    def _make_pools(self) -> tuple[KVPool | None, KVPool | None]:
        """Run one token to see what cache the model makes, for self- and for cross-attention."""
        token = self._tensor(np.zeros((1, 1)))
        arguments: dict[str, object] = {"input_ids": token}
        if self._encoder:
            encoded = self._encoder.as_output(self._encoder.example)
            arguments = {"decoder_input_ids": token, "encoder_outputs": encoded}
        try:
            output = self.model(**arguments, use_cache=True, return_dict=True)
        except Exception:  # It may still run without a cache. If not, `_match_generate` says why.
            return None, None
        cache = output.get(self._cache_name)
        if self._encoder is None:
            return pool_like(cache), None
        if type(cache) is EncoderDecoderCache:
            pools = pool_like(cache.self_attention_cache), pool_like(cache.cross_attention_cache)
            if all(pools):
                return pools
        return None, None

    def _use(self, self_kv: KVPool | None, cross_kv: KVPool | None) -> None:
        self._self_kv, self._cross_kv = self_kv, cross_kv
        self.slots = self_kv.slots if self_kv else Slots()
        self._source_slots = cross_kv.slots if cross_kv else Slots()

    def _match_generate(self) -> None:
        """Turn off padding, then the cache, until scores match `generate`'s; else refuse."""
        sample = GenerateSample.of(self.model)
        while sample and (difference := sample.difference(self.logits)):
            if self._left_pads:
                self._left_pads = False
            elif self.caches:
                self._use(None, None)
            else:
                raise self._refusal(difference)

    def _refusal(self, cause: str) -> BeamstarError:
        return BeamstarError(
            f"cannot search with {self.model.__class__.__name__}: {cause}. For beam search, call "
            "beamstar.generate(model, ...), which hands such a model to transformers"
        )

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.int64, device=self.model.device)


def _padded(rows: Sequence[Sequence[int] | NDArray[np.int32]], *, left: bool) -> NDArray[np.int32]:
    array = np.full((len(rows), max(map(len, rows))), PAD, np.int32)
    for line, row in zip(array, rows, strict=True):
        line[slice(-len(row), None) if left else slice(len(row))] = row
    return array
