"""From what a user calls a model to the model."""

import os

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.ngram.default import default_model
from beamstar.ngram.model import NgramModel


def load_ngram(name: FilePath | NgramModel | None = None) -> NgramModel:
    """The model that `name` stands for: None or `default`, a path, or a model itself."""
    if isinstance(name, NgramModel):
        return name
    if name is None or name == "default":
        return default_model()
    if not isinstance(name, str | os.PathLike):
        raise BeamstarError(
            f"an n-gram model is an NgramModel, a path or 'default', not a {type(name).__name__}"
        )
    return NgramModel.load(name)
