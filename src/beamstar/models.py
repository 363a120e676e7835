"""`load_model`: one name for every kind of model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, TypedDict, TypeVar, Unpack, overload

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.neural.names import check_name, is_ngram, qualified
from beamstar.neural.settings import Device, EngineName, Settings, TokenizerOrProcessor, WhisperTask
from beamstar.search.scorer import Scorer

if TYPE_CHECKING:
    import torch

    from beamstar.neural.scorer import NeuralScorer
    from beamstar.ngram.model import NgramModel

AnyScorer = TypeVar("AnyScorer", bound=Scorer)


class _NeuralOptions(TypedDict, total=False):
    """The keywords of `load_model`, for the one overload that has any."""

    revision: str | None
    subfolder: str | None
    engine: EngineName
    device: Device | None
    int8: bool
    bfloat16: bool
    threads: int | None
    prompt_cache_mb: int
    tokenizer: TokenizerOrProcessor | None
    attention: bool
    language: str | None
    task: WhisperTask | None
    chat: bool | None
    system: str | None
    chat_template_kwargs: Mapping[str, object] | None
    source_language: str | None
    target_language: str | None
    repetition_penalty: float | None
    keep_special_tokens: bool


@overload
def load_model(name: Literal["default"]) -> NgramModel: ...  # type: ignore[overload-overlap]
@overload
def load_model(name: AnyScorer) -> AnyScorer: ...
@overload
def load_model(name: str | os.PathLike[str]) -> NgramModel | NeuralScorer: ...  # type: ignore[overload-overlap]
@overload
def load_model(
    name: str | os.PathLike[str] | torch.nn.Module, **options: Unpack[_NeuralOptions]
) -> NeuralScorer: ...


@checks_names
def load_model(
    name: str | os.PathLike[str] | torch.nn.Module | Scorer,
    *,
    revision: str | None = None,
    subfolder: str | None = None,
    engine: EngineName = Settings.engine,
    device: Device | None = Settings.device,
    int8: bool = Settings.int8,
    bfloat16: bool = Settings.bfloat16,
    threads: int | None = Settings.threads,
    prompt_cache_mb: int = Settings.prompt_cache_mb,
    tokenizer: TokenizerOrProcessor | None = Settings.tokenizer,
    attention: bool = Settings.attention,
    language: str | None = Settings.language,
    task: WhisperTask | None = Settings.task,
    chat: bool | None = Settings.chat,
    system: str | None = Settings.system,
    chat_template_kwargs: Mapping[str, object] | None = Settings.chat_template_kwargs,
    source_language: str | None = Settings.source_language,
    target_language: str | None = Settings.target_language,
    repetition_penalty: float | None = Settings.repetition_penalty,
    keep_special_tokens: bool = Settings.keep_special_tokens,
) -> Scorer:
    """Load an n-gram model or a Hugging Face model, to search with.

    The options are for Hugging Face models.

    Args:
        name: "default", an n-gram file, the folder of a Hugging Face model or of a PEFT adapter,
            "hf:NAME" for either on the Hub, or a model that you have loaded. Only "hf:NAME" may
            use the network. A Scorer is returned as it is.
        revision: A branch, tag or commit of a model on the Hub. "hf:NAME@REVISION" says the same.
        subfolder: The folder within `name` that holds the model. "hf:OWNER/NAME/SUBFOLDER" says
            the same.
        engine: "fast" is beamstar's own engine for CPUs, and "torch" the model's forward pass.
            "auto" is the fast engine wherever it can run the model.
        device: A torch device. None is the CPU for a name, and wherever a loaded model is.
        int8: Round the weights to 8 bits. It needs the fast engine.
        bfloat16: Let `transcribe` run a speech model's encoder in bfloat16, on processors where
            that is faster. False keeps float32 everywhere.
        threads: The fast engine's threads. None is torch's number if torch is imported, and else
            `OMP_NUM_THREADS` or the number of cores, but never more than a container's CPU quota.
        prompt_cache_mb: The most memory, in megabytes, in which the fast engine keeps the keys and
            values of earlier prompts, for later ones that start alike. It changes no result.
        tokenizer: A tokenizer or a processor, for a loaded model. Without one, inputs are token
            ids.
        attention: Give each token, as its extra, the last layer's attention over the input,
            averaged over heads. It takes the torch engine.
        language: For Whisper, a code such as "en". None detects it for each input.
        task: For Whisper. None is the model's own setting, or else "transcribe".
        chat: True makes each text a user's message, in the model's chat template. False continues
            it as it is. So does None, with a note if the model has a template. A list of messages
            always gets the template.
        system: A system message for every conversation that has none. It implies `chat`.
        chat_template_kwargs: Variables for the chat template, such as `{"enable_thinking": False}`
            or `tools`. They imply `chat`, unless that is False.
        source_language: For NLLB, M2M100 and mBART, a code such as "eng_Latn" or "en". None is
            the tokenizer's own.
        target_language: The language that those models are to write.
        repetition_penalty: Multiplies the log-probability of each token that the prompt or the
            output holds already, as in transformers' beam search. Above 1, repeats are rarer.
        keep_special_tokens: Show special tokens, such as T5's `<extra_id_0>` and `<unk>`, in each
            result's text. The end token is never shown.

    Returns:
        An `NgramModel` or a `NeuralScorer`.
    """
    settings = Settings.among(locals())
    if isinstance(name, str | os.PathLike):
        check_name(name := os.fspath(name))
    if revision is not None or subfolder is not None:
        name = qualified(name, subfolder, revision)
    if isinstance(name, Scorer):
        _refuse_options(settings, "a Scorer that is loaded already")
        return name
    if isinstance(name, str) and is_ngram(name):
        _refuse_options(settings, name)
        from beamstar.ngram.loading import load_ngram

        return load_ngram(name)
    from beamstar.speech.loading import load_pretrained

    return load_pretrained(name, settings)


def _refuse_options(settings: Settings, model: str) -> None:
    if changed := settings.changed():
        raise BeamstarError(f"{', '.join(changed)}: only for Hugging Face models, not {model}")
