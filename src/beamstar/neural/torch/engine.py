"""Runs any Hugging Face model's own forward pass, on its own device."""

import inspect
import warnings
from collections import defaultdict
from collections.abc import Sequence, Sized
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel
from transformers.cache_utils import Cache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.prefix_tree import ForwardPlan, PrefixNode, SharedInput, Slots, planned
from beamstar.neural.torch.device_table import DeviceTable
from beamstar.neural.torch.kv_cache import PAD, KVPool, pool_like
from beamstar.neural.torch.matmul import matmul_mode
from beamstar.search.table import Table

_ENCODED_AT_ONCE = 4  # On a CPU, padding costs more than a larger batch saves.


class _Row(NamedTuple):
    number: int  # among the rows of the call
    prefix: PrefixNode
    tokens: list[int]  # those that this call reads


class TorchEngine:
    """Rows of like shape share a forward pass. Without a usable cache, it rereads each prefix."""

    name = "torch"
    continuous = False  # Most decoders take one position for the whole batch.

    def __init__(self, model: PreTrainedModel, attention: bool = False) -> None:
        self.model, self.attention = model, attention
        self.on_host = model.device.type == "cpu"
        self.is_encoder_decoder = model.config.is_encoder_decoder
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"
        self._left_pads = "position_ids" in parameters and not self.is_encoder_decoder
        self._constant_arguments = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._constant_arguments |= {"output_attentions": True} if attention else {}
        self._self_kv, self._cross_kv = self._make_pools()
        self.slots = self._self_kv.slots if self._self_kv else Slots()
        self._source_slots = self._cross_kv.slots if self._cross_kv else Slots()

    @torch.inference_mode()
    def _forward_all(self, prefixes: Sequence[PrefixNode]) -> tuple[torch.Tensor, list[object]]:
        parts, order = [], []
        extras: list[object] = [None] * len(prefixes)
        with planned(prefixes, self.slots, self._source_slots, self._source_length) as plan:
            for rows in self._groups(prefixes, plan):
                output = self._forward(rows, plan)
                parts.append(output["logits"][:, -1])
                order += [row.number for row in rows]
                if self.attention:
                    for row, weights in zip(rows, self._attention(output, rows, plan), strict=True):
                        extras[row.number] = weights
        logits = parts[0] if len(parts) == 1 else torch.cat(parts)[np.argsort(order).tolist()]
        return logits, extras

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        logits, extras = self._forward_all(prefixes)
        values = logits.log_softmax(-1, dtype=torch.float32).contiguous()
        given = extras if self.attention else None
        if self.on_host:
            return Table(values.numpy(), extras=given)
        return DeviceTable(values, extras=given)

    def _groups(self, prefixes: Sequence[PrefixNode], plan: ForwardPlan) -> list[list[_Row]]:
        groups = defaultdict(list)
        for index, prefix in enumerate(prefixes):
            tokens, known = [prefix.token], prefix.parent
            while known and (known.path is None or not self._self_kv):
                tokens.append(known.token)
                known = known.parent
            # Padding goes on the left only, where no window or position of a real token sees it.
            shape = (
                (len(tokens) if known else 0) if self._left_pads else (len(tokens), prefix.length)
            )
            groups[shape, prefix.source in plan.sources].append(_Row(index, prefix, tokens[::-1]))
        return list(groups.values())

    def _forward(self, rows: list[_Row], plan: ForwardPlan) -> ModelOutput:
        tokens = _padded([row.tokens for row in rows], left=True)
        paths = _padded([plan.paths[row.prefix] for row in rows], left=True)
        known = paths.shape[1] - tokens.shape[1]
        cache: Cache | None = self._self_kv.open(paths, known) if self._self_kv else None
        arguments: dict[str, object] = {"input_ids": self._tensor(np.maximum(tokens, 0))}
        if self._left_pads:
            positions = np.maximum(np.cumsum(paths != PAD, axis=1) - 1, 0)
            arguments["attention_mask"] = self._tensor(paths != PAD)
            arguments["position_ids"] = self._tensor(positions[:, known:])
        sources = [row.prefix.source for row in rows]
        needs_encoder = sources[0] in plan.sources or not self._cross_kv
        if self.is_encoder_decoder:
            source_paths = _padded([plan.source_path(source) for source in sources], left=False)
            arguments = self._encoded(sources, source_paths, needs_encoder) | {
                "decoder_input_ids": arguments["input_ids"]
            }
            if self._cross_kv and cache is not None:
                cross = self._cross_kv.open(
                    source_paths, 0 if needs_encoder else source_paths.shape[1]
                )
                cache = EncoderDecoderCache(cache, cross)
        caching = (
            {self._cache_name: cache, "use_cache": True} if self._self_kv else {"use_cache": False}
        )
        with matmul_mode(tokens.size, self.model):
            output = self.model(
                **arguments, **self._constant_arguments, **caching, return_dict=True
            )
        if self._self_kv:
            self._self_kv.save(paths, known)
        if self._cross_kv and needs_encoder:
            self._cross_kv.save(source_paths, 0)
        return output

    def _encoded(
        self, sources: list[SharedInput], paths: NDArray[np.int32], needs_encoder: bool
    ) -> dict[str, object]:
        """The encoder's output, or once the cache has it, a stand-in that no model may read."""
        audio = isinstance(sources[0].content, np.ndarray)
        mask = {} if audio else {"attention_mask": self._tensor(paths != PAD)}
        if not needs_encoder:
            hidden = self._placeholder.expand(*paths.shape, -1)
        else:
            distinct = list(dict.fromkeys(sources))
            contents = [source.content for source in distinct]
            if audio:
                features = torch.as_tensor(np.array(contents)).to(
                    self.model.device, self.model.dtype
                )
                hidden = self.model.get_encoder()(features)[0]
            else:
                hidden = self._encode_text(contents)
            hidden = hidden[[distinct.index(source) for source in sources]]
        return mask | {"encoder_outputs": BaseModelOutput(last_hidden_state=hidden)}

    def _encode_text(self, contents: list[list[int]]) -> torch.Tensor:
        """A few neighbours at a time: they come sorted by length, so little is padding."""
        outputs: list[torch.Tensor] = []
        step = _ENCODED_AT_ONCE if self.on_host else len(contents)
        for first in range(0, len(contents), step):
            tokens = _padded(contents[first : first + step], left=False)
            outputs += self.model.get_encoder()(
                input_ids=self._tensor(np.maximum(tokens, 0)),
                attention_mask=self._tensor(tokens != PAD),
            )[0]
        return torch.nn.utils.rnn.pad_sequence(outputs, batch_first=True)

    def _source_length(self, content: Sized) -> int:
        is_audio = isinstance(content, np.ndarray)
        return self.model.config.max_source_positions if is_audio else len(content)

    def _attention(
        self, output: ModelOutput, rows: list[_Row], plan: ForwardPlan
    ) -> list[NDArray[np.float32]]:
        layers = output.get("cross_attentions" if self.is_encoder_decoder else "attentions")
        if not layers or layers[-1] is None:
            raise BeamstarError('for attention, load the model with attn_implementation="eager"')
        weights = layers[-1][:, :, -1].float().mean(1).cpu().numpy()
        return [
            line[: len(plan.source_path(row.prefix.source))]
            if self.is_encoder_decoder
            else line[-row.prefix.length :]
            for line, row in zip(weights, rows, strict=True)
        ]

    @torch.inference_mode()
    def _make_pools(self) -> tuple[KVPool | None, KVPool | None]:
        """Run one token to see what cache the model makes."""
        token, config = self._tensor(np.zeros((1, 1))), self.model.config
        arguments: dict[str, object] = {"input_ids": token}
        if self.is_encoder_decoder:
            if self.model.main_input_name == "input_ids":
                hidden = self.model.get_encoder()(input_ids=token)[0]
            else:
                hidden = token.new_zeros((1, 1, config.d_model), dtype=self.model.dtype)
            self._placeholder = torch.full_like(hidden, torch.nan)
            arguments = {"decoder_input_ids": token, "encoder_outputs": BaseModelOutput(hidden)}
        cache = self.model(**arguments, use_cache=True, return_dict=True).get(self._cache_name)
        if type(cache) is EncoderDecoderCache and self.is_encoder_decoder:
            self_kv, cross = (
                pool_like(cache.self_attention_cache),
                pool_like(cache.cross_attention_cache),
            )
            if self_kv and cross:
                return self_kv, cross
        elif not self.is_encoder_decoder and (self_kv := pool_like(cache)):
            return self_kv, None
        warnings.warn(
            f"the cache of {type(self.model).__name__} is not plain keys and values, so each "
            "step rereads the whole prefix: the results are right, but slow",
            BeamstarWarning,
            stacklevel=2,
        )
        self._left_pads = False
        return None, None

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.int64, device=self.model.device)


def _padded(rows: Sequence[Sequence[int] | NDArray[np.int32]], *, left: bool) -> NDArray[np.int32]:
    array = np.full((len(rows), max(map(len, rows))), PAD, np.int32)
    for line, row in zip(array, rows, strict=True):
        line[slice(-len(row), None) if left else slice(len(row))] = row
    return array
