"""The default English model."""

from beamstar.ngram.default_file import default_contents
from beamstar.ngram.model import NgramModel

_opened: dict[str, NgramModel] = {}


def default_model() -> NgramModel:
    """The default model: one object in each process, even if threads ask at once."""
    return _opened.get("default") or _opened.setdefault("default", NgramModel(default_contents()))
