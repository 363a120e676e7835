"""Turns torch modules into parts, and refuses what the parts would not compute alike."""

from typing import Any

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from beamstar.neural.fast.kernels import matmul
from beamstar.neural.fast.kernels.matmul import Float32s
from beamstar.neural.fast.layers import Attention, FeedForward, Linear, Norm
from beamstar.neural.fast.weights import Packer

_MULTIPLE = 16
_ACTIVATIONS = {
    "relu": matmul.RELU,
    "gelu": matmul.GELU,
    "gelu_new": matmul.GELU_TANH,
    "gelu_pytorch_tanh": matmul.GELU_TANH,
    "silu": matmul.SILU,
    "swish": matmul.SILU,
}


class Unsupported(Exception):
    """The model has something that the fast engine lacks. The message names it."""


def array(tensor: torch.Tensor) -> Float32s:
    """A view where the tensor is float32, else a copy."""
    return tensor.detach().float().numpy()


class Reader:
    def __init__(self, int8: bool, threads: int) -> None:
        self.packer, self.threads = Packer(int8), threads

    def linear(self, *modules: Any, activation: str | None = None, bias: Any = None) -> Linear:
        """One layer whose outputs are those of the modules, side by side."""
        if activation is not None and activation not in _ACTIVATIONS:
            raise Unsupported(f"the activation {activation!r}")
        weights, biases = zip(*map(self._weight_and_bias, modules), strict=True)
        weight = weights[0] if len(weights) == 1 else np.concatenate(weights)
        if weight.shape[1] % _MULTIPLE:
            raise Unsupported(f"a layer of width {weight.shape[1]}, no multiple of {_MULTIPLE}")
        offsets = np.concatenate(biases) + (0 if bias is None else array(bias).ravel())
        code = _ACTIVATIONS.get(activation or "", matmul.IDENTITY)
        return Linear(self.packer.pack(weight, offsets), len(weight), self.threads, code)

    def norm(self, module: Any, scale: float = 1.0) -> Norm:
        gain = array(module.weight)
        if type(module) is torch.nn.LayerNorm:
            return Norm(np.stack([gain, array(module.bias)]) * scale, module.eps, centred=True)
        if not hasattr(module, "variance_epsilon"):
            raise Unsupported(f"the normalisation {type(module).__name__}")
        return Norm(np.stack([gain * scale, 0 * gain]), module.variance_epsilon, centred=False)

    def attention(
        self, norm: Any, inputs: list[Any], out: Any, size: int, scale: float, cross: bool = False
    ) -> Attention:
        """`inputs` are the layers that give queries, keys and values; `size` is a head's."""
        if size % _MULTIPLE:
            raise Unsupported(f"heads of size {size}, no multiple of {_MULTIPLE}")
        project = self.linear(*(inputs[:1] if cross else inputs))
        source = self.linear(*inputs[1:]) if cross else None
        heads = self._weight_and_bias(out)[0].shape[1] // size
        shared = (source.outputs if source else project.outputs - heads * size) // (2 * size)
        return Attention(
            self.norm(norm), project, self.linear(out), heads, shared, size, float(scale), source
        )

    def feed_forward(self, norm: Any, layers: list[Any], activation: str) -> FeedForward:
        """`layers` are the activated one, the one that it gates if any, and the last."""
        gated = self.linear(layers[1]) if len(layers) == 3 else None
        up = self.linear(layers[0], activation=activation)
        return FeedForward(self.norm(norm), up, self.linear(layers[-1]), gated)

    def _weight_and_bias(self, module: Any) -> tuple[Float32s, Float32s]:
        if type(module) not in (torch.nn.Linear, Conv1D):
            raise Unsupported(f"layers of type {type(module).__name__}")
        weight = array(module.weight).T if type(module) is Conv1D else array(module.weight)
        no_bias = module.bias is None
        return weight, np.zeros(len(weight), np.float32) if no_bias else array(module.bias)
