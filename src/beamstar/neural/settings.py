"""How to load and run a Hugging Face model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from beamstar._support.options import Checked, check_choice, check_flag, check_positive, check_whole
from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedTokenizerBase, ProcessorMixin

    from beamstar.neural.text.pretrained import PretrainedTokenizer

EngineName: TypeAlias = Literal["auto", "torch", "fast"]
WhisperTask: TypeAlias = Literal["transcribe", "translate"]
Device: TypeAlias = "str | int | torch.device"
TokenizerOrProcessor: TypeAlias = "PreTrainedTokenizerBase | ProcessorMixin | PretrainedTokenizer"

_SET_BY_BEAMSTAR = frozenset(
    {"add_generation_prompt", "chat_template", "continue_final_message", "conversation"}
    | {"messages", "tokenize"}
)


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """The options of `load_model`, which explains each."""

    engine: EngineName = "auto"
    device: "Device | None" = None
    int8: bool = False
    bfloat16: bool = True
    threads: int | None = None
    prompt_cache_mb: int = 256
    tokenizer: "TokenizerOrProcessor | None" = None
    attention: bool = False
    language: str | None = None
    task: WhisperTask | None = None
    chat: bool | None = None
    system: str | None = None
    chat_template_kwargs: Mapping[str, object] | None = None
    source_language: str | None = None
    target_language: str | None = None
    repetition_penalty: float | None = None
    keep_special_tokens: bool = False

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, get_args(EngineName))
        check_flag("int8", self.int8)
        check_flag("bfloat16", self.bfloat16)
        check_flag("attention", self.attention)
        if self.threads is not None:
            check_whole("threads", self.threads, 1)
        check_whole("prompt_cache_mb", self.prompt_cache_mb, 0)
        if self.task is not None:
            check_choice("task", self.task, get_args(WhisperTask))
        check_flag("chat", self.chat)
        check_flag("keep_special_tokens", self.keep_special_tokens)
        for name in ("language", "system", "source_language", "target_language"):
            if not isinstance(value := getattr(self, name), str | None):
                raise BeamstarError(f"{name} must be text, not {value!r:.60}")
        if self.repetition_penalty is not None:
            check_positive("repetition_penalty", self.repetition_penalty, 1000)
        if self.system is not None and self.chat is not None and not self.chat:
            raise BeamstarError("a system message needs chat")
        if (arguments := self.chat_template_kwargs) is not None:
            if not isinstance(arguments, Mapping) or not all(isinstance(k, str) for k in arguments):
                raise BeamstarError(
                    'chat_template_kwargs must give values by name, as {"enable_thinking": False} '
                    f"does, not {arguments!r:.60}"
                )
            if taken := sorted(_SET_BY_BEAMSTAR.intersection(arguments)):
                raise BeamstarError(f"chat_template_kwargs cannot set {taken[0]}: beamstar does")
        if self.int8 and self.engine == "torch":
            raise BeamstarError("int8 needs the fast engine")

    @property
    def wants_chat(self) -> bool:
        """Whether each text is a user's message."""
        if self.chat is None:
            return self.system is not None or bool(self.chat_template_kwargs)
        return bool(self.chat)

    def changed(self) -> list[str]:
        """The names of the options that are not at their defaults."""
        defaults = vars(Settings())
        return [name for name, value in vars(self).items() if value not in (defaults[name], None)]
