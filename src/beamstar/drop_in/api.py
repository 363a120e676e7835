"""`beamstar.generate` and `beamstar.custom_generate`. Torch is imported when one is called."""

from __future__ import annotations

import inspect
import warnings
from typing import TYPE_CHECKING

from beamstar.errors import BeamstarWarning

if TYPE_CHECKING:
    import torch
    from transformers import (
        GenerationConfig,
        LogitsProcessorList,
        PreTrainedModel,
        StoppingCriteriaList,
    )
    from transformers.utils import ModelOutput


def generate(
    model: torch.nn.Module,
    inputs: torch.Tensor | None = None,
    generation_config: GenerationConfig | None = None,
    **kwargs: object,
) -> torch.Tensor | ModelOutput:
    """Do what `model.generate(inputs, **kwargs)` does, faster.

    It also takes `force_words_ids`, and `num_beam_groups` with `diversity_penalty`. A call that
    beamstar cannot reproduce goes to `model.generate`, with a `BeamstarWarning` that says why.
    A 16-bit model gives the tokens that it would in float32. The model is prepared at the first
    call, and again whenever its weights have changed.

    Args:
        model: A transformers model, which may have PEFT adapters or be compiled.
        inputs: Token ids or features. They may be given by name instead, as in `**batch`.
        generation_config: Settings in place of the model's own.
        kwargs: Any other arguments of transformers' `generate`.

    Returns:
        What `model.generate` returns: the sequences, or with `return_dict_in_generate` its output
        class, in which only the cache of keys and values is None.
    """
    from beamstar.drop_in.dispatch import generate_in_transformers, generate_on_engine
    from beamstar.drop_in.request import UnsupportedCall

    first = {"inputs": inputs, "generation_config": generation_config}
    arguments = {**{name: value for name, value in first.items() if value is not None}, **kwargs}
    try:
        return generate_on_engine(model, arguments)
    except UnsupportedCall as reason:
        _note(reason)
    return generate_in_transformers(model, arguments)


def custom_generate(
    model: PreTrainedModel,
    input_ids: torch.Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    inputs_tensor: torch.Tensor | None = None,
    **model_kwargs: object,
) -> torch.Tensor | ModelOutput:
    """`beamstar.generate`, for scripts and pipelines that call the model themselves.

    Pass it as `model.generate(..., custom_generate=beamstar.custom_generate)`. transformers calls
    it with these arguments.

    Args:
        model: The model whose `generate` was called.
        input_ids: The prompts, with a copy for each beam.
        logits_processor: The logits processors.
        stopping_criteria: The stopping criteria.
        generation_config: The settings of this call.
        inputs_tensor: The model's main input.
        model_kwargs: The attention mask, and the model's other inputs.

    Returns:
        What transformers' own decoding loop returns.
    """
    from beamstar.drop_in.dispatch import decode, decode_in_transformers
    from beamstar.drop_in.request import Request, UnsupportedCall

    # transformers passes neither the streamer nor the assistant to a custom loop, so read them from
    # its frame. It has already begun the stream, whose reader would otherwise wait for ever.
    frame = inspect.currentframe()
    caller = frame.f_back.f_locals if frame and frame.f_back else {}
    request = Request(
        model=model,
        input_ids=input_ids,
        processors=logits_processor,
        criteria=stopping_criteria,
        config=generation_config,
        main_input=inputs_tensor,
        model_kwargs=model_kwargs,
        streamer=caller.get("streamer"),
        assistant=caller.get("assistant_model"),
        has_own_encoder_outputs=caller.get("kwargs", {}).get("encoder_outputs") is not None,
    )
    try:
        return decode(request)
    except UnsupportedCall as reason:
        _note(reason)
    return decode_in_transformers(request)


def _note(reason: Exception) -> None:
    message = f"transformers' own generate is running this call, because {reason}"
    warnings.warn(message, BeamstarWarning, stacklevel=3)
