"""One call of `generate`, as transformers has prepared it, and whether we can reproduce it."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    PreTrainedModel,
    StoppingCriteriaList,
)
from transformers.generation import BaseStreamer, GenerationMode

from beamstar.neural.inputs import to_numpy

_STANDARD_MODES = (
    *(GenerationMode.GREEDY_SEARCH, GenerationMode.SAMPLE),
    *(GenerationMode.BEAM_SEARCH, GenerationMode.BEAM_SAMPLE),
)
_DROPPED_MODES = (GenerationMode.CONSTRAINED_BEAM_SEARCH, GenerationMode.GROUP_BEAM_SEARCH)
_LOOPS = ("_sample", "_beam_search")
_CACHES = ("cache", "past_key_values", "cache_params")
_UNDERSTOOD = (
    *("attention_mask", "decoder_attention_mask", "position_ids", "encoder_outputs"),
    *("use_cache", "logits_to_keep", *_CACHES),
    "labels",  # `Seq2SeqTrainer` passes them, and `generate` never gives them to the model.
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


class UnsupportedCall(Exception):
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
    has_own_encoder_outputs: bool = False
    """Whether the caller gave `encoder_outputs`, as opposed to `generate` computing them."""

    @property
    def is_float32(self) -> bool:
        model = self.model
        return model.dtype == torch.float32 and not torch.is_autocast_enabled(model.device.type)

    @property
    def mode(self) -> GenerationMode:
        return self.config.get_generation_mode(self.assistant)

    @property
    def is_constrained_or_grouped(self) -> bool:
        """Whether it asks for forced words or beam groups, which transformers has dropped."""
        return self.mode in _DROPPED_MODES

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
        """Raise `UnsupportedCall` for what no engine of ours takes or gives."""
        config, kind = self.config, self.model.__class__
        if self.mode not in _STANDARD_MODES + _DROPPED_MODES or config.constraints:
            raise UnsupportedCall(f"it asks for {self.mode.value.replace('_', ' ')}")
        if config.return_dict_in_generate and (
            config.output_attentions or config.output_hidden_states
        ):
            raise UnsupportedCall("it asks for attentions or hidden states")
        if config.cache_implementation == "quantized":
            raise UnsupportedCall("it asks for a quantized cache")
        if config.prefill_chunk_size and self.model.config.is_encoder_decoder:
            raise UnsupportedCall("prefill_chunk_size changes what this decoder sees of its input")
        encoded = ("inputs_embeds",) if self.model.config.is_encoder_decoder else ()
        for name, value in self.model_kwargs.items():
            given = name not in _UNDERSTOOD + encoded or getattr(value, "_is_user_defined", False)
            if given and value is not None and not name.startswith("output_"):
                raise UnsupportedCall(f"it gives the model {name}")
        if not self.input_ids.shape[1]:
            raise UnsupportedCall("it has no prompt in token ids")
        if any(getattr(kind, loop) is not getattr(GenerationMixin, loop) for loop in _LOOPS):
            raise UnsupportedCall(f"{kind.__name__} has a decoding loop of its own")
        if getattr(self.model.prepare_inputs_for_generation, "__self__", None) is not self.model:
            raise UnsupportedCall(
                "an adapter or a patch changes what the model is given at each step"
            )
