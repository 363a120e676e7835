"""Steers torch past a slow path of its matrix library, without touching the model."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_SLOW_ROWS = range(7, 33)
"""MKL takes up to three times as long for `x @ W.T` as for `W @ x.T` when x has this many rows."""


class _WeightsFirst(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.nn.functional.linear or kwargs or not _plain(*args[:2]):
            return func(*args, **kwargs or {})
        x, weight, *bias = args
        y = (weight @ x.reshape(-1, x.shape[-1]).T).T.contiguous().view(*x.shape[:-1], -1)
        return y.add_(bias[0]) if bias and bias[0] is not None else y


def _plain(x: Any, weight: Any) -> bool:
    return type(weight) is torch.nn.Parameter and weight.dim() == 2 and type(x) is torch.Tensor


def products_for(rows: int, model: Any) -> AbstractContextManager[Any]:
    """The context in which to run a forward pass over `rows` tokens."""
    on_mkl = rows in _SLOW_ROWS and torch.backends.mkl.is_available()
    if on_mkl and model.device.type == "cpu" and model.dtype == torch.float32:
        return _WeightsFirst()
    return nullcontext()
