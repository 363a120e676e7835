"""`load_model`: one name for every kind of model."""

import os
from importlib.util import find_spec
from typing import Any

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Scorer


def load_model(name: Any, **options: Any) -> Scorer:
    """A Scorer from an n-gram file, `default`, a Hugging Face folder, `hf:NAME` or a loaded model.

    Only `hf:NAME` may use the network. The options are for Hugging Face models: the fields of
    `beamstar.neural.settings.Settings`.
    """
    if isinstance(name, Scorer) and not options:
        return name
    if isinstance(name, str | os.PathLike):
        name = os.fspath(name)
        if is_ngram(name):
            return _ngram(name, options)
    if missing := [package for package in ("torch", "transformers") if not find_spec(package)]:
        raise BeamstarError(
            f"Hugging Face models need {' and '.join(missing)}: in beamstar's folder, run "
            "pip install '.[neural]' (the extra beamstar[neural])"
        )
    from beamstar.neural.loading import load_neural
    from beamstar.neural.settings import Settings

    return load_neural(name, Settings.of(options))


def is_ngram(name: str) -> bool:
    """Whether a MODEL can only be an n-gram model."""
    return name == "default" or not (name.startswith("hf:") or os.path.isdir(name))


def _ngram(name: str, options: dict[str, Any]) -> Scorer:
    if name != "default" and not os.path.exists(name):
        raise BeamstarError(
            f"{name}: no such file or folder; for a model on the Hugging Face Hub, write hf:{name}"
        )
    if options:
        raise BeamstarError(f"{', '.join(options)}: only for Hugging Face models, not {name}")
    from beamstar.ngram.loading import load_ngram

    return load_ngram(name)
