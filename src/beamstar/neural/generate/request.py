"""One call of `generate`, as transformers has prepared it, and whether we can compute it alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    PreTrainedModel,
    StoppingCriteriaList,
)
from transformers.generation import BaseStreamer, GenerationMode
from transformers.utils import ModelOutput

from beamstar.neural.inputs import to_numpy
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.scorer import chain

_STANDARD_MODES = (
    *(GenerationMode.GREEDY_SEARCH, GenerationMode.SAMPLE),
    *(GenerationMode.BEAM_SEARCH, GenerationMode.BEAM_SAMPLE),
)
_RESTORED_MODES = (GenerationMode.CONSTRAINED_BEAM_SEARCH, GenerationMode.GROUP_BEAM_SEARCH)
_LOOPS = ("_sample", "_beam_search")
_RELATIVE_POSITIONS = ("bloom", "mpt", "mt5", "t5", "umt5")
"""Models that take no position_ids, and yet are not moved by padding on the left."""
_CACHES = ("cache", "past_key_values", "cache_params")
_UNDERSTOOD = (
    *("attention_mask", "decoder_attention_mask", "position_ids", "encoder_outputs"),
    *("use_cache", "logits_to_keep", *_CACHES),
)
_STATELESS_PROCESSORS = """
    EncoderNoRepeatNGramLogitsProcessor
    EncoderRepetitionPenaltyLogitsProcessor EpsilonLogitsWarper EtaLogitsWarper
    ExponentialDecayLengthPenalty ForcedBOSTokenLogitsProcessor ForcedEOSTokenLogitsProcessor
    LogitNormalization MinLengthLogitsProcessor MinNewTokensLengthLogitsProcessor MinPLogitsWarper
    NoBadWordsLogitsProcessor NoRepeatNGramLogitsProcessor RepetitionPenaltyLogitsProcessor
    SequenceBiasLogitsProcessor SuppressTokensAtBeginLogitsProcessor SuppressTokensLogitsProcessor
    TemperatureLogitsWarper TopKLogitsWarper TopPLogitsWarper TypicalLogitsWarper
"""
"""Processors of transformers that edit each row by itself, and remember nothing."""


class NotAlike(Exception):
    """Our engine would not give `generate`'s result. The message follows "because"."""


@dataclass(kw_only=True)
class Request:
    model: PreTrainedModel
    input_ids: torch.Tensor
    """The decoder's padded prompts, each repeated `copies` times."""
    processors: LogitsProcessorList
    criteria: StoppingCriteriaList
    config: GenerationConfig
    main_input: torch.Tensor | None
    """What an encoder reads, with one row for each input."""
    model_kwargs: Mapping[str, object]
    streamer: BaseStreamer | None = None
    assistant: PreTrainedModel | None = None

    @property
    def mode(self) -> GenerationMode:
        return self.config.get_generation_mode(self.assistant)

    @property
    def is_restored(self) -> bool:
        """Whether it asks for a search that transformers has dropped."""
        return self.mode in _RESTORED_MODES

    @property
    def copies(self) -> int:
        """The rows of each input."""
        return max(self.config.num_beams, self.config.num_return_sequences)

    @property
    def end_ids(self) -> tuple[int, ...]:
        given = self.config.eos_token_id  # It may be a tensor.
        return () if given is None else tuple(dict.fromkeys(to_numpy(given).ravel().tolist()))

    @property
    def returns_every_row(self) -> bool:
        """Whether the result holds the scores of each row at each step."""
        config = self.config
        return bool(
            config.return_dict_in_generate and (config.output_scores or config.output_logits)
        )

    @property
    def has_only_stateless_processors(self) -> bool:
        return all(
            type(processor).__module__.startswith("transformers.")
            and type(processor).__name__ in _STATELESS_PROCESSORS.split()
            for processor in self.processors
        )

    def extra_criteria(self) -> StoppingCriteriaList:
        """The stopping criteria, less those that only restate the length and the end tokens."""

        def restates(criterion: object) -> bool:
            if type(criterion).__name__ == "MaxLengthCriteria":
                return vars(criterion)["max_length"] == self.config.max_length
            is_end = type(criterion).__name__ == "EosTokenCriteria"
            return is_end and set(vars(criterion)["eos_token_id"].tolist()) == set(self.end_ids)

        return StoppingCriteriaList(each for each in self.criteria if not restates(each))

    def check_arguments(self) -> None:
        """Raise `NotAlike` for what no engine of ours takes or gives."""
        config, kind = self.config, self.model.__class__
        if self.mode not in _STANDARD_MODES + _RESTORED_MODES or config.constraints:
            raise NotAlike(f"it asks for {self.mode.value.replace('_', ' ')}")
        if config.return_dict_in_generate and (
            config.output_attentions or config.output_hidden_states
        ):
            raise NotAlike("it asks for attentions or hidden states")
        if config.cache_implementation == "quantized":
            raise NotAlike("it asks for a quantized cache")
        encoded = ("inputs_embeds",) if self.model.config.is_encoder_decoder else ()
        for name, value in self.model_kwargs.items():
            given = name not in _UNDERSTOOD + encoded or getattr(value, "_is_user_defined", False)
            if given and value is not None and not name.startswith("output_"):
                raise NotAlike(f"it gives the model {name}")
        if not self.input_ids.shape[1]:
            raise NotAlike("it has no prompt in token ids")
        if any(getattr(kind, loop) is not getattr(GenerationMixin, loop) for loop in _LOOPS):
            raise NotAlike(f"{kind.__name__} has a decoding loop of its own")
        if getattr(self.model.prepare_inputs_for_generation, "__self__", None) is not self.model:
            raise NotAlike("an adapter or a patch changes what the model is given at each step")

    def start_states(self, info: ModelInfo) -> list[PrefixNode]:
        """Each input's prefix, with no padding. Raises `NotAlike` where padding has an effect."""
        longest = self.criteria.max_length or self.config.max_length
        if info.context and longest - 1 > info.context:
            raise NotAlike(f"{longest} tokens would be over the model's context of {info.context}")
        if not self.is_restored and info.rope_switch and longest - 1 > info.rope_switch:
            raise NotAlike(f"past {info.rope_switch} tokens, this model's rows affect each other")
        ids = self.input_ids[:: self.copies]
        if info.is_encoder_decoder:
            if not self._mask("decoder_attention_mask", ids).all():
                raise NotAlike("the decoder's prompts are padded")
            prompts = _within(ids.tolist(), info.vocab_size)
            sources = self._sources(info, ids.shape[1])
        else:
            prompts = _within(self._unpadded_prompts(ids, info), info.input_vocab_size)
            sources = [SharedInput(None, len(prompt)) for prompt in prompts]
        return [chain(source, prompt) for source, prompt in zip(sources, prompts, strict=True)]

    def _tensor(self, name: str) -> torch.Tensor | None:
        """One of the model's inputs, with one row for each input."""
        tensor = self.model_kwargs.get(name)
        return tensor[:: self.copies] if isinstance(tensor, torch.Tensor) else None

    def _mask(self, name: str, like: torch.Tensor) -> torch.Tensor:
        mask = self._tensor(name)
        if mask is None:
            return torch.ones(like.shape[:2], dtype=torch.bool, device=like.device)
        if mask.shape != like.shape[:2]:
            raise NotAlike(f"the {name} does not have the shape of the tokens")
        return mask.to(like.device) != 0

    def _unpadded_prompts(self, ids: torch.Tensor, info: ModelInfo) -> list[list[int]]:
        mask, positions = self._mask("attention_mask", ids), self._tensor("position_ids")
        if not mask[:, -1].all() or (mask[:, :-1] > mask[:, 1:]).any():
            raise NotAlike("the prompts are not padded on the left: set padding_side='left'")
        if positions is None:
            if not mask.all() and info.model_type not in _RELATIVE_POSITIONS:
                raise NotAlike("padding moves this model's positions")
        elif positions.ndim != 2 or ((positions.to(ids.device) != mask.cumsum(1) - 1) & mask).any():
            raise NotAlike("it gives the model position_ids")
        if not mask.all() and info.counts_padding:
            raise NotAlike("padding changes this model's attention")
        return [row[kept].tolist() for row, kept in zip(ids, mask, strict=True)]

    def _sources(self, info: ModelInfo, prompt_length: int) -> list[SharedInput]:
        hidden = cast(ModelOutput, self.model_kwargs["encoder_outputs"])[0][:: self.copies]
        if not hidden.numel():  # `generate` was told to leave the encoder to us.
            return [SharedInput(text, prompt_length) for text in self._unpadded_texts(info)]
        if info.main_input_name == "input_ids":
            mask = self._mask("attention_mask", hidden)
        else:
            given = self._tensor("attention_mask")
            if given is not None and not given.all() and info.model_type != "whisper":
                raise NotAlike("the features are padded")  # Whisper reads its padding.
            mask = self._mask("", hidden)
        if not mask.any(1).all():
            raise NotAlike("an input is empty")
        sources = []
        for states, kept in zip(hidden, mask, strict=True):
            output = to_numpy(states[kept]).astype(np.float32, copy=False)
            sources.append(SharedInput(output, prompt_length))
            sources[-1].encoder_output = output
        return sources

    def _unpadded_texts(self, info: ModelInfo) -> list[list[int]]:
        assert self.main_input is not None
        mask = self._mask("attention_mask", self.main_input)
        texts = [row[kept].tolist() for row, kept in zip(self.main_input, mask, strict=True)]
        runs = mask[:, :1].sum(1) + (mask[:, 1:] > mask[:, :-1]).sum(1)
        if (runs != 1).any() or not (mask[:, 0].all() or info.model_type in _RELATIVE_POSITIONS):
            raise NotAlike("the inputs are not padded on the right")
        if info.context and max(map(len, texts)) > info.context:
            raise NotAlike(f"an input is over the model's context of {info.context}")
        return _within(texts, info.input_vocab_size)


def _within(rows: list[list[int]], vocab_size: int) -> list[list[int]]:
    if not all(0 <= min(row) <= max(row) < vocab_size for row in rows):
        raise NotAlike(f"a token is outside the model's vocabulary of {vocab_size}")
    return rows
