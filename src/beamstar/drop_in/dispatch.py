"""Chooses who decodes a call: our search, transformers' loop on our engine, or transformers."""

from collections.abc import Mapping
from typing import cast

import torch
from transformers import (
    GenerationConfig,
    GenerationMixin,
    LogitsProcessorList,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    StoppingCriteriaList,
    StopStringCriteria,
)
from transformers.generation import BaseStreamer
from transformers.generation.utils import GENERATION_MODES_MAPPING
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from beamstar.drop_in.beams import (
    constrained_or_group_search,
    is_plain_beam_search,
    plain_beam_search,
)
from beamstar.drop_in.model_proxy import run_transformers_loop
from beamstar.drop_in.patching import original_generate
from beamstar.drop_in.prepared import check_arithmetic, prepare
from beamstar.drop_in.request import Request, UnsupportedCall
from beamstar.drop_in.start_states import start_states
from beamstar.errors import BeamstarError
from beamstar.neural.torch.engine import TorchEngine
from beamstar.neural.torch.wrappers import unwrap

_IGNORED_WITH_A_CUSTOM_LOOP = ("assistant_model", "custom_generate", "synced_gpus", "token_healing")


def decode(request: Request, *, begin_stream: bool = False) -> torch.Tensor | ModelOutput:
    """Decode on our engine. `UnsupportedCall` is raised before anything is sampled or streamed."""
    try:
        request.check_arguments()
        must_agree = not request.is_constrained_or_grouped  # transformers has dropped those.
        if must_agree:
            check_arithmetic(request.model)
        prepared = prepare(request.model)
        if must_agree and isinstance(prepared.engine, TorchEngine) and not request.is_float32:
            raise UnsupportedCall(
                "the fast engine does not run this model, and torch rounds 16-bit numbers "
                "differently in every batch: call model.float()"
            )
        starts = start_states(request, prepared.info)
    except UnsupportedCall as reason:
        if request.is_constrained_or_grouped:
            raise BeamstarError(
                f"force_words_ids and beam groups cannot be used in this call, because {reason}"
            ) from None
        raise
    try:
        if request.is_constrained_or_grouped:
            return constrained_or_group_search(request, prepared, starts)
        if isinstance(prepared.engine, TorchEngine) and not prepared.engine.caches:
            raise UnsupportedCall(
                f"the cache of {type(request.model).__name__} is not keys and values"
            )
        if request.streamer is not None and request.config.num_beams > 1:
            raise UnsupportedCall("it streams a beam search")
        is_plain = is_plain_beam_search(request)
        if is_plain and (result := plain_beam_search(request, prepared, starts)) is not None:
            return result
        if begin_stream and request.streamer is not None:
            request.streamer.put(request.input_ids.cpu())
        return run_transformers_loop(request, prepared, starts)
    finally:
        starts.clear()
        prepared.free_memory()


def decode_in_transformers(request: Request) -> torch.Tensor | ModelOutput:
    """The loop that `generate` would have called, had it not been given ours."""
    loop = getattr(request.model, GENERATION_MODES_MAPPING[request.mode], None)
    if loop is None:
        raise BeamstarError(
            f"neither beamstar nor transformers itself has {request.mode.value.replace('_', ' ')}"
        )
    extras: dict[str, object] = {} if request.streamer is None else {"streamer": request.streamer}
    if loop.__name__ == "_assisted_decoding":
        extras |= {"assistant_model": request.assistant, "inputs_tensor": request.main_input}
    return loop(
        request.input_ids,
        logits_processor=request.processors,
        stopping_criteria=request.criteria,
        generation_config=request.config,
        **extras,
        **request.model_kwargs,
    )


def generate_in_transformers(
    model: torch.nn.Module, arguments: Mapping[str, object]
) -> torch.Tensor | ModelOutput:
    return original_generate(model)(**arguments)


def generate_on_engine(
    model: torch.nn.Module, given: Mapping[str, object]
) -> torch.Tensor | ModelOutput:
    """Call the model's `generate` with our loop, passing on what it withholds from custom loops."""
    plain = _plain_model(model)
    arguments = dict(given)
    for name in _IGNORED_WITH_A_CUSTOM_LOOP:
        if _setting(plain, arguments, name):
            raise UnsupportedCall(f"it sets {name}")
    if arguments.get("cache_implementation") == "paged":
        raise UnsupportedCall("it asks for continuous batching")
    streamer = cast(BaseStreamer | None, arguments.pop("streamer", None))
    _move_stop_strings(plain, arguments)
    _skip_torch_encoder(plain, arguments)

    def loop(
        model: PreTrainedModel,
        input_ids: torch.Tensor,
        logits_processor: LogitsProcessorList,
        stopping_criteria: StoppingCriteriaList,
        generation_config: GenerationConfig,
        inputs_tensor: torch.Tensor | None = None,
        **model_kwargs: object,
    ) -> torch.Tensor | ModelOutput:
        request = Request(
            model=model,
            input_ids=input_ids,
            processors=logits_processor,
            criteria=stopping_criteria,
            config=generation_config,
            main_input=inputs_tensor,
            model_kwargs=model_kwargs,
            streamer=streamer,
            has_own_encoder_outputs=given.get("encoder_outputs") is not None,
        )
        return decode(request, begin_stream=True)

    return generate_in_transformers(model, arguments | {"custom_generate": loop})


def _plain_model(model: torch.nn.Module) -> PreTrainedModel:
    if not hasattr(model, "generate"):
        raise BeamstarError(
            f"generate takes a transformers model, not {type(model).__name__}: with what "
            "load_model gives, call beam_search"
        )
    try:
        plain = unwrap(model)
    except BeamstarError:
        raise UnsupportedCall("the model's adapter adds virtual tokens") from None
    if not isinstance(plain, PreTrainedModel):
        raise UnsupportedCall(f"{type(plain).__name__} is not a torch model of transformers")
    standard = getattr(original_generate(plain), "__func__", None) is GenerationMixin.generate
    if not standard and plain.config.model_type != "whisper":  # Whisper's calls the standard one.
        raise UnsupportedCall(f"{type(plain).__name__} has a generate of its own")
    return plain


def _setting(model: PreTrainedModel, arguments: Mapping[str, object], name: str) -> object:
    """A setting as `generate` will see it: from the call, its config, or the model's config."""
    if name in arguments:
        return arguments[name]
    value = getattr(arguments.get("generation_config"), name, None)
    return getattr(model.generation_config, name, None) if value is None else value


def _move_stop_strings(model: PreTrainedModel, arguments: dict[str, object]) -> None:
    """With a custom loop, `generate` drops the tokenizer that it needs for them."""
    strings, tokenizer = _setting(model, arguments, "stop_strings"), arguments.get("tokenizer")
    if isinstance(strings, str | list | tuple) and isinstance(tokenizer, PreTrainedTokenizerBase):
        others = cast(list[object], arguments.get("stopping_criteria") or [])
        criterion = StopStringCriteria(
            tokenizer, [strings] if isinstance(strings, str) else [*strings]
        )
        arguments["stopping_criteria"] = StoppingCriteriaList([criterion, *others])
        arguments["stop_strings"] = None


def _skip_torch_encoder(model: PreTrainedModel, arguments: dict[str, object]) -> None:
    """`generate` runs the encoder in torch unless it has an output, so give it an empty one."""
    if not model.config.is_encoder_decoder or model.main_input_name != "input_ids":
        return
    ids = arguments.get("inputs", arguments.get("input_ids"))
    if isinstance(ids, torch.Tensor) and ids.ndim == 2 and arguments.get("encoder_outputs") is None:
        nothing = cast(torch.FloatTensor, torch.empty((len(ids), 0, 0)))
        arguments["encoder_outputs"] = BaseModelOutput(last_hidden_state=nothing)
