"""How to load and run a Hugging Face model."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from beamstar._support.options import Checked, check_choice, check_whole
from beamstar.errors import BeamstarError

EngineName: TypeAlias = Literal["auto", "torch", "fast"]


@dataclass(frozen=True, kw_only=True)
class Settings(Checked):
    """The options of `load_model`."""

    engine: EngineName = "auto"
    device: str | None = None
    """A torch device. None is the CPU for a name, and wherever a loaded model is."""
    int8: bool = False
    threads: int | None = None
    """For the fast engine. None is torch's number of threads, which the torch engine uses."""
    tokenizer: Any = None
    """For a loaded model. Without one, inputs are token ids."""
    attention: bool = False
    """Give each token the last layer's attention, averaged over heads, as its extra."""
    language: str | None = None
    """For Whisper: a code such as `en`. None detects it for each input."""
    task: Literal["transcribe", "translate"] | None = None
    """For Whisper."""

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, get_args(EngineName))
        if self.threads is not None:
            check_whole("threads", self.threads, 1)
        if self.task is not None:
            check_choice("task", self.task, ("transcribe", "translate"))
        if self.int8 and self.engine == "torch":
            raise BeamstarError("int8 needs the fast engine")
