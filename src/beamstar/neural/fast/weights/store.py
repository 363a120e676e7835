"""A checkpoint's tensors: matched with a description, and packed one at a time."""

import copy
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS
from beamstar.neural.fast.kernels.microkernel import FLOAT16, FORMATS
from beamstar.neural.fast.layers import Description, Linear, Norm, Tensor, Weight, parts_of
from beamstar.neural.fast.positions import Float32s
from beamstar.neural.fast.weights.packed import Packed, Packer, as_float32

_SAMPLE = 1024


class Mismatch(Exception):
    """The tensors are not those that the config describes. The message says how."""


class Weights:
    """Reads each tensor when it is first needed, and keeps only what the kernels use."""

    def __init__(
        self,
        part: Description | Linear,
        tensors: Mapping[str, Tensor],
        int8: bool,
        bfloat16: Iterable[Linear] = (),
    ) -> None:
        """Raises `Mismatch` before any number is read.

        The layers in `bfloat16` are rounded to it, if this processor multiplies in it.
        """
        prefixes, unused = ([""], "") if isinstance(part, Linear) else (part.prefixes, part.unused)
        self.int8 = int8
        self._rounded = {weight for layer in bfloat16 for weight in layer.weights if HAS_PAIRS}
        self._tensors, self._packer = tensors, Packer()
        self._matrices: dict[object, Packed] = {}
        self._floats: dict[Weight, Float32s] = {}
        self._cut: dict[Linear, Packed] = {}
        self._lock = threading.Lock()
        weights = list(parts_of(part, Weight))
        tied = [(weight.name, *weight.tied_to) for weight in weights if weight.tied_to]
        self._names = {weight: self._find(weight, tied, prefixes) for weight in weights}
        known = {
            prefix + name
            for weight in self._names
            for name in (weight.name, *weight.tied_to)
            for prefix in prefixes
        }
        self.left_over = [
            name
            for name in tensors
            if name not in known and not (unused and re.search(unused, name))
        ]
        """The names of tensors for which the description has no place."""

    def linear(self, layer: Linear, int8: bool) -> Packed:
        if layer in self._cut:
            return self._cut[layer]
        bias, start = np.zeros(layer.outputs, np.float32), 0
        for weight, offsets in zip(layer.weights, layer.biases, strict=True):
            if offsets:
                values = self.floats(offsets).ravel()
                bias[start : start + len(values)] = values
            start += weight.shape[0]
        return self._matrix(layer.weights, int8).with_bias(bias)

    def embedding(self, weight: Weight) -> Packed:
        return self._matrix((weight,), int8=False)

    def norm(self, norm: Norm) -> Float32s:
        """The gain and the bias."""
        gain = self.floats(norm.gain) + np.float32(norm.gain_offset)
        bias = self.floats(norm.bias) if norm.bias else np.zeros_like(gain)
        return np.stack([gain, bias]) * np.float32(norm.scale)

    def floats(self, weight: Weight) -> Float32s:
        if weight not in self._floats:
            self._floats[weight] = as_float32(self._read(weight)).copy()
        return self._floats[weight]

    def name_of(self, weight: Weight) -> str:
        return self._names[weight]

    def exact_size(self, weight: Weight) -> int:
        """The bytes that each number of a matrix will take, going by a sample of them."""
        if weight in self._rounded:
            return 2
        if not self._names[weight]:
            return 4
        sample = self._tensors[self._names[weight]].reshape(-1)[-_SAMPLE:]
        if sample.itemsize == 2:
            return 2 if sample.dtype == np.uint16 or FLOAT16 in FORMATS else 4
        sample = as_float32(sample)
        with np.errstate(over="ignore"):
            is_half = FLOAT16 in FORMATS and (sample.astype(np.float16) == sample).all()
        return 2 if is_half or not (sample.view(np.uint32) & 0xFFFF).any() else 4

    def release(self) -> None:
        """Let go of the checkpoint, once every graph is built."""
        self._tensors = {}

    def in_int8(self) -> "Weights":
        """The same weights, rounded. Each matrix is rounded once, however often this is called."""
        copied = copy.copy(self)
        copied.int8 = True
        return copied

    def with_outputs(self, layer: Linear, outputs: NDArray[np.int64]) -> tuple[Linear, "Weights"]:
        """A layer with only some outputs of an int8 `layer`, and weights that include it."""
        cut, copied = replace(layer, outputs=len(outputs), weights=(), biases=()), copy.copy(self)
        copied._cut = {cut: self.linear(layer, int8=True).select(outputs)}
        return cut, copied

    def _matrix(self, weights: tuple[Weight, ...], int8: bool) -> Packed:
        key = tuple((self._names[weight], weight.view) for weight in weights)
        with self._lock:
            if (key, int8) not in self._matrices:
                exact = self._matrices.get((key, False))
                matrix = exact.unpacked() if exact and not self._tensors else self._joined(weights)
                rounds = weights[0] in self._rounded
                self._matrices[key, int8] = self._packer.pack(matrix, int8, rounds)
            return self._matrices[key, int8]

    def _joined(self, weights: tuple[Weight, ...]) -> Tensor:
        parts = [self._read(weight) for weight in weights]
        if len({part.dtype for part in parts}) > 1:
            parts = [as_float32(part) for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _read(self, weight: Weight) -> Tensor:
        name = self._names[weight]
        tensor = weight.default() if weight.default and not name else self._tensors[name]
        return weight.view(tensor) if weight.view else tensor

    def _find(self, weight: Weight, tied: list[tuple[str, ...]], prefixes: Sequence[str]) -> str:
        """The name under which the checkpoint holds a weight; empty if it need not and does not."""
        # Of the names of one tensor, a file may keep any: even only that of the output layer.
        others = (*weight.tied_to, *(n for group in tied if weight.name in group for n in group))
        names = [prefix + name for name in (weight.name, *others) for prefix in prefixes]
        name = next((name for name in names if name in self._tensors), "")
        if not name and not weight.default:
            raise Mismatch(f"the tensor {weight.name} is missing")
        if name and (shape := self._tensors[name].shape) != weight.shape:
            raise Mismatch(f"{name} has the shape {shape}, and the config implies {weight.shape}")
        return name
