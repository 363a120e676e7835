"""A model's safetensors files, as named arrays that are mapped only while they are in use.

A file is the length of a JSON header, the header, and the numbers. The `safetensors` package is not
used to read it, since it gives bfloat16 only as torch tensors.
"""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.fast.config import Unsupported
from beamstar.neural.fast.layers import Tensor
from beamstar.neural.hub.files import ModelFiles

_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PICKLES = ("pytorch_model.bin", "pytorch_model.bin.index.json")
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_MAX_HEADER = 100_000_000  # the format's own limit


class _Entry(NamedTuple):
    path: Path
    dtype: str
    shape: tuple[int, ...]
    start: int
    stop: int


class Checkpoint(Mapping[str, Tensor]):
    """Every header is read and checked at once. bfloat16 comes as uint16."""

    def __init__(self, files: ModelFiles) -> None:
        self._entries: dict[str, _Entry] = {}
        if not (files.find(_WHOLE) or files.find(_INDEX)):
            files = files.conversion() or files
        self.revision = files.revision
        """Where on the Hub the weights are."""
        for shard in _shards(files):
            try:
                self._entries |= _read_header(files.require(shard))
            except (_Damaged, OSError) as problem:
                cause = f"cannot be read ({problem})" if isinstance(problem, OSError) else problem
                raise files.damaged(shard, str(cause)) from None

    def __getitem__(self, name: str) -> Tensor:
        path, dtype, shape, start, stop = self._entries[name]
        if dtype not in _DTYPES:
            raise Unsupported(f"weights of type {dtype}")
        if start == stop:
            return np.empty(shape, _DTYPES[dtype])
        return np.asarray(np.memmap(str(path), _DTYPES[dtype], "r", start, shape))

    def count_numbers(self) -> int:
        return sum(math.prod(entry.shape) for entry in self._entries.values())

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


class _Damaged(Exception):
    """The message follows the file's name."""


def _shards(files: ModelFiles) -> list[str]:
    if files.find(_WHOLE):
        return [_WHOLE]
    if files.find(_INDEX):
        places = files.json(_INDEX).get("weight_map")
        shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
        if not shards or any(PurePath(shard).name != shard for shard in shards):
            raise files.damaged(_INDEX, "does not list files that stand beside it")
        return shards
    if any(map(files.lists, _PICKLES)):
        raise BeamstarError(
            f"{files.name}: cannot load the model: its weights are only in {_PICKLES[0]}, "
            "which is a pickle and can run code. If you trust it, load it with transformers and "
            "pass the model, or write it as safetensors with save_pretrained(FOLDER)"
        )
    raise files.missing(_WHOLE)


def _read_header(path: Path) -> dict[str, _Entry]:
    size = path.stat().st_size
    with path.open("rb") as file:
        opening = file.read(9)
        length = int.from_bytes(opening[:8], "little")
        if opening.startswith(b"version h"):
            raise _Damaged("is a Git LFS pointer, and not the weights: run git lfs pull")
        if len(opening) == 9 and (opening[8:] != b"{" or length > _MAX_HEADER):
            raise _Damaged("is not a safetensors file")
        if size < 8 + max(length, 1):
            raise _Damaged(f"is cut short: it has only {size:,} bytes")
        header = opening[8:] + file.read(max(length - 1, 0))
    try:
        described = json.loads(header)
        described.pop("__metadata__", None)
        entries = {name: _entry(path, 8 + length, each) for name, each in described.items()}
    except (ValueError, TypeError, KeyError, RecursionError):
        raise _Damaged("has a damaged header") from None
    if (needed := max((entry.stop for entry in entries.values()), default=0)) > size:
        raise _Damaged(f"is cut short: it has {size:,} of its {needed:,} bytes")
    return entries


def _entry(path: Path, base: int, described: Mapping[str, list[int]]) -> _Entry:
    dtype, shape = str(described["dtype"]), tuple(described["shape"])
    start, stop = described["data_offsets"]
    if not all(type(number) is int and number >= 0 for number in (*shape, start, stop)):
        raise ValueError
    if dtype in _DTYPES and stop - start != math.prod(shape) * np.dtype(_DTYPES[dtype]).itemsize:
        raise ValueError
    return _Entry(path, dtype, shape, base + start, base + stop)


def warn_of_left_over(name: str, tensors: list[str]) -> None:
    """Name the tensors of a model's files that its architecture does not read."""
    if tensors:
        more = f" and {len(tensors) - 1} more" if len(tensors) > 1 else ""
        message = f"{name}: its config.json has no place for the tensor {tensors[0]}{more}"
        warnings.warn(f"{message}, which the model runs without", BeamstarWarning, stacklevel=3)
