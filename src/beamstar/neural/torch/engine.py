"""Runs any Hugging Face model's own forward pass, on its own device."""

import inspect
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import cache_utils
from transformers.modeling_outputs import BaseModelOutput

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.prefix_tree import ForwardPlan, PrefixNode, SharedInput, Slots, planned
from beamstar.neural.torch.device_table import DeviceTable
from beamstar.neural.torch.kv_cache import PAD, Store
from beamstar.neural.torch.matmul import products_for
from beamstar.search.table import Table

_ENCODED_AT_ONCE = 4


class _Row(NamedTuple):
    place: int
    prefix: PrefixNode
    tokens: list[int]  # those that this call reads


class TorchEngine:
    """Rows of like shape share a forward pass. Without a usable cache, it rereads each prefix."""

    name = "torch"
    continuous = False  # Most decoders take one position for the whole batch.

    def __init__(self, model: Any, attention: bool = False) -> None:
        self.model, self.attention = model, attention
        self.on_host = model.device.type == "cpu"
        self.seq2seq = model.config.is_encoder_decoder
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in parameters else "past_key_values"
        self._pads = "position_ids" in parameters and not self.seq2seq
        self._fixed = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._fixed |= {"output_attentions": True} if attention else {}
        self._own, self._cross = self._stores()
        self.slots = self._own.slots if self._own else Slots()
        self._source_slots = self._cross.slots if self._cross else Slots()

    @torch.inference_mode()
    def _forward_all(self, prefixes: Sequence[PrefixNode]) -> tuple[torch.Tensor, list[Any]]:
        parts, order = [], []
        extras: list[Any] = [None] * len(prefixes)
        with planned(prefixes, self.slots, self._source_slots, self._source_length) as plan:
            for rows in self._groups(prefixes, plan):
                output = self._forward(rows, plan)
                parts.append(output.logits[:, -1])
                order += [row.place for row in rows]
                if self.attention:
                    for row, weights in zip(rows, self._attention(output, rows, plan), strict=True):
                        extras[row.place] = weights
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
            while known and (known.path is None or not self._own):
                tokens.append(known.token)
                known = known.parent
            # Padding goes on the left only, where no window or position of a real token sees it.
            shape = (len(tokens) if known else 0) if self._pads else (len(tokens), prefix.length)
            groups[shape, prefix.source in plan.sources].append(_Row(index, prefix, tokens[::-1]))
        return list(groups.values())

    def _forward(self, rows: list[_Row], plan: ForwardPlan) -> Any:
        tokens = _padded([row.tokens for row in rows], left=True)
        paths = _padded([plan.paths[row.prefix] for row in rows], left=True)
        known = paths.shape[1] - tokens.shape[1]
        cache: Any = self._own.open(paths, known) if self._own else None
        arguments = {"input_ids": self._tensor(np.maximum(tokens, 0))}
        if self._pads:
            positions = np.maximum(np.cumsum(paths != PAD, axis=1) - 1, 0)
            arguments["attention_mask"] = self._tensor(paths != PAD)
            arguments["position_ids"] = self._tensor(positions[:, known:])
        sources = [row.prefix.source for row in rows]
        fresh = sources[0] in plan.sources or not self._cross
        if self.seq2seq:
            source_paths = _padded([plan.source_path(source) for source in sources], left=False)
            arguments = self._encoded(sources, source_paths, fresh) | {
                "decoder_input_ids": arguments["input_ids"]
            }
            if self._cross:
                cross = self._cross.open(source_paths, 0 if fresh else source_paths.shape[1])
                cache = cache_utils.EncoderDecoderCache(cache, cross)
        caching = (
            {self._cache_name: cache, "use_cache": True} if self._own else {"use_cache": False}
        )
        with products_for(tokens.size, self.model):
            output = self.model(**arguments, **self._fixed, **caching, return_dict=True)
        if self._own:
            self._own.save(paths, known)
        if self._cross and fresh:
            self._cross.save(source_paths, 0)
        return output

    def _encoded(
        self, sources: list[SharedInput], paths: NDArray[np.int32], fresh: bool
    ) -> dict[str, Any]:
        """The encoder's output, or once the cache has it, a stand-in that no model may read."""
        audio = torch.is_tensor(sources[0].content)
        mask = {} if audio else {"attention_mask": self._tensor(paths != PAD)}
        if not fresh:
            hidden = self._unread.expand(*paths.shape, -1)
        else:
            distinct = list(dict.fromkeys(sources))
            contents = [source.content for source in distinct]
            if audio:
                features = torch.stack(contents).to(self.model.device, self.model.dtype)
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

    def _source_length(self, content: Any) -> int:
        return self.model.config.max_source_positions if torch.is_tensor(content) else len(content)

    def _attention(
        self, output: Any, rows: list[_Row], plan: ForwardPlan
    ) -> list[NDArray[np.float32]]:
        layers = output.get("cross_attentions" if self.seq2seq else "attentions")
        if not layers or layers[-1] is None:
            raise BeamstarError('for attention, load the model with attn_implementation="eager"')
        weights = layers[-1][:, :, -1].float().mean(1).cpu().numpy()
        return [
            line[: len(plan.source_path(row.prefix.source))]
            if self.seq2seq
            else line[-row.prefix.length :]
            for line, row in zip(weights, rows, strict=True)
        ]

    @torch.inference_mode()
    def _stores(self) -> tuple[Store | None, Store | None]:
        """Run one token to see what cache the model makes."""
        token, config = self._tensor(np.zeros((1, 1))), self.model.config
        arguments: dict[str, Any] = {"input_ids": token}
        if self.seq2seq:
            if self.model.main_input_name == "input_ids":
                hidden = self.model.get_encoder()(input_ids=token)[0]
            else:
                hidden = token.new_zeros((1, 1, config.d_model), dtype=self.model.dtype)
            self._unread = torch.full_like(hidden, torch.nan)
            arguments = {"decoder_input_ids": token, "encoder_outputs": BaseModelOutput(hidden)}
        cache = self.model(**arguments, use_cache=True, return_dict=True).get(self._cache_name)
        if type(cache) is cache_utils.EncoderDecoderCache and self.seq2seq:
            own, cross = _store(cache.self_attention_cache), _store(cache.cross_attention_cache)
            if own and cross:
                return own, cross
        elif not self.seq2seq and (own := _store(cache)):
            return own, None
        warnings.warn(
            f"the cache of {type(self.model).__name__} is not plain keys and values, so each "
            "step rereads the whole prefix: the results are right, but slow",
            BeamstarWarning,
            stacklevel=2,
        )
        self._pads = False
        return None, None

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.int64, device=self.model.device)


def _store(cache: Any) -> Store | None:
    """A store for a cache of one key and one value a token, shaped alike in every layer."""
    plain = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)
    if type(cache) is not cache_utils.DynamicCache or any(
        type(layer) not in plain for layer in cache.layers
    ):
        return None
    layers: list[Any] = list(cache.layers)
    while layers and layers[-1].keys is None:  # A decoder may have fewer layers than its encoder.
        layers.pop()
    tensors = [tensor for layer in layers for tensor in (layer.keys, layer.values)]
    if not tensors or any(tensor is None for tensor in tensors):
        return None
    alike = len({(tensor.shape, tensor.device, tensor.dtype) for tensor in tensors}) == 1
    return Store(tensors[0], len(layers)) if alike and tensors[0].shape[2] == 1 else None


def _padded(rows: Sequence[Any], *, left: bool) -> NDArray[np.int32]:
    array = np.full((len(rows), max(map(len, rows))), PAD, np.int32)
    for line, row in zip(array, rows, strict=True):
        line[slice(-len(row), None) if left else slice(len(row))] = row
    return array
