"""The names of models: Hugging Face's or an n-gram model's, and the parts of one on the Hub."""

import os
import re
from typing import NamedTuple

from beamstar.errors import BeamstarError

_ON_THE_HUB = re.compile(r"hf:([^/@]+(?:/[^/@]+)?)/*([^@]*)(?:@(.+))?")


class Location(NamedTuple):
    """Where a Hugging Face model's files are."""

    place: str
    """A folder, or a repository on the Hub."""
    subfolder: str = ""
    revision: str | None = None
    """A branch, a tag or a commit."""

    @property
    def hub_name(self) -> str:
        """What `locate` reads. After a repository with no owner, a subfolder takes two slashes."""
        slash = "/" if "/" in self.place else "//"
        folder = slash + self.subfolder if self.subfolder else ""
        return f"hf:{self.place}{folder}" + (f"@{self.revision}" if self.revision else "")


def locate(name: str) -> Location:
    """`name` is a folder, or `hf:OWNER/NAME`, which `/SUBFOLDER` and `@REVISION` may follow."""
    place, parts = name.removeprefix("hf:"), _ON_THE_HUB.fullmatch(name)
    if not parts or os.path.isdir(place):
        return Location(place)
    return Location(parts[1], _checked_subfolder(parts[2]), parts[3])


def qualified(name: object, subfolder: str | None, revision: str | None) -> str:
    """The name of a model's subfolder or revision, where those were given beside its name."""
    for option, value in (("subfolder", subfolder), ("revision", revision)):
        if not isinstance(value, str | None):
            raise BeamstarError(f"{option} must be text, not {value!r:.60}")
    if not isinstance(name, str) or is_ngram(name):
        raise BeamstarError("revision and subfolder are for hf:NAME or a Hugging Face folder")
    place, own_subfolder, own_revision = locate(name)
    if not name.startswith("hf:") or os.path.isdir(place):
        if revision:
            raise BeamstarError(f"{name}: a folder has no revisions; only hf:NAME has")
        if not os.path.isdir(folder := os.path.join(place, subfolder or "")):
            raise BeamstarError(f"{name}: it has no subfolder {subfolder}")
        return folder
    if revision and own_revision not in (None, revision):
        raise BeamstarError(f"{name}: it names a revision already, and revision is {revision!r}")
    inner = _checked_subfolder(f"{own_subfolder}/{subfolder or ''}")
    return Location(place, inner, revision or own_revision).hub_name


def _checked_subfolder(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or "@" in path:
        raise BeamstarError(f"a subfolder on the Hub cannot hold .. or @, as {path!r} does")
    return "/".join(parts)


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
