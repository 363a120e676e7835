"""What every loader on torch needs: a model's files, its device, and one message for a failure."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import torch
import transformers
from transformers import PreTrainedModel
from transformers.utils import cached_file

from beamstar.errors import BeamstarError
from beamstar.neural.fast.weights.memory import check_fits_on_torch
from beamstar.neural.hub.checkpoint import Checkpoint, warn_of_left_over
from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.names import Location, locate
from beamstar.neural.settings import Device

_TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model")
# Tensors that a file may lack: they start at zero, or only training and classifiers read them.
_NEVER_READ = ("final_logits_bias", "masked_spec_embed", "pooler.dense.weight", "pooler.dense.bias")


class Repository(NamedTuple):
    """A folder, or a name on the Hub."""

    place: str
    offline: bool
    subfolder: str = ""
    revision: str | None = None

    @staticmethod
    def named(name: str) -> "Repository":
        """`name` is as for `locate`. Only `hf:NAME` may use the network."""
        place, subfolder, revision = locate(name)
        return Repository(place, not name.startswith("hf:"), subfolder, revision)

    def file(self, name: str) -> str | None:
        """A file's path, once it is downloaded, or None if there is no such file."""
        if Path(self.place).is_absolute() and not Path(self.place).is_dir():
            return None  # It cannot be a name on the Hub either.
        return cached_file(
            self.place,
            name,
            subfolder=self.subfolder,
            revision=self.revision,
            local_files_only=self.offline,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )

    def load(self, auto_class: str, **options: object) -> object:
        """Code that a repository ships is never run."""
        options = {"subfolder": self.subfolder, "revision": self.revision or "main", **options}
        return getattr(transformers, auto_class).from_pretrained(
            self.place, local_files_only=self.offline, trust_remote_code=False, **options
        )

    def has_weights(self) -> bool:
        return any(map(self.file, ("model.safetensors", "model.safetensors.index.json")))

    def load_weights(self, auto_class: str, **options: object) -> PreTrainedModel:
        """In float32, once the files are known to be whole safetensors that fit in memory.

        transformers fills what a file lacks with random numbers, so such a file is refused.
        """
        location = Location(self.place, self.subfolder, self.revision)
        name = self.place if Path(self.place).is_dir() else location.hub_name
        # Left to find none, transformers would ask a web service to convert the model.
        checkpoint = Checkpoint(ModelFiles(name, self.offline))
        check_fits_on_torch(name, checkpoint.count_numbers())
        with quietly():
            loaded = self.load(
                auto_class,
                revision=checkpoint.revision or "main",
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # They are refused below, in plainer words.
                **options,
            )
        model, report = cast(tuple[PreTrainedModel, dict[str, set[str]]], loaded)
        if mismatched := report["mismatched_keys"]:
            tensor = min(mismatched)[0]  # Each is a name and two shapes.
            raise ValueError(f"its weights do not fit its config.json: {tensor} has another shape")
        if missing := [key for key in report["missing_keys"] if not key.endswith(_NEVER_READ)]:
            raise ValueError(f"its weights lack {min(missing)}, which {type(model).__name__} needs")
        warn_of_left_over(name, sorted(report["unexpected_keys"]))
        return model

    def has_tokenizer(self) -> bool:
        folder = Path(self.place)
        return not folder.is_dir() or any(any(folder.glob(files)) for files in _TOKENIZER_FILES)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns any failure into one message, and keeps progress bars out of logs."""
    had_bars = transformers.logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except BeamstarError:
        raise
    except Exception as error:  # Each library under transformers has its own kinds.
        raise BeamstarError(f"{name}: cannot load the model: {_first_line(error)}") from error
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()


@contextmanager
def quietly() -> Iterator[None]:
    """Keeps transformers from advising the user on a call that they never made."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def checked_device(device: Device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise BeamstarError(f"cannot use the device {device!r}: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
