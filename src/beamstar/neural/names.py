"""Telling the name of a Hugging Face model from that of an n-gram model."""

import os

from beamstar.errors import BeamstarError


def is_ngram(name: str) -> bool:
    """Whether a MODEL can only be an n-gram model."""
    return name == "default" or not (name.startswith("hf:") or os.path.isdir(name))


def check_name(name: str) -> None:
    """Refuse a missing file, and the usual mistakes in naming a Hugging Face model."""
    if name == "default" or not is_ngram(name):
        return
    if not os.path.exists(name):
        raise BeamstarError(
            f"{name}: no such file or folder; for a model on the Hugging Face Hub, write hf:{name}"
        )
    if name.endswith((".safetensors", "config.json")):
        raise BeamstarError(
            f"{name}: for a Hugging Face model, give the folder that holds this file"
        )
