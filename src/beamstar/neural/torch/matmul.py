"""Avoids a slow path of torch's matrix library, without changing the model."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch.overrides import TorchFunctionMode
from transformers import PreTrainedModel

_SLOW_ROWS = range(7, 33)
"""MKL takes up to three times as long for `x @ W.T` as for `W @ x.T` when x has this many rows."""


class _WeightsFirst(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple[torch.Tensor, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        if func is not torch.nn.functional.linear or kwargs or not _is_plain(*args[:2]):
            return func(*args, **kwargs or {})
        x, weight, *bias = args
        y = (weight @ x.reshape(-1, x.shape[-1]).T).T.contiguous().view(*x.shape[:-1], -1)
        return y.add_(bias[0]) if bias and bias[0] is not None else y


def _is_plain(x: object, weight: object) -> bool:
    return type(weight) is torch.nn.Parameter and weight.dim() == 2 and type(x) is torch.Tensor


def matmul_mode(rows: int, model: PreTrainedModel) -> AbstractContextManager[object]:
    """The context in which to run a forward pass over `rows` tokens."""
    on_mkl = rows in _SLOW_ROWS and torch.backends.mkl.is_available()
    if on_mkl and model.device.type == "cpu" and model.dtype == torch.float32:
        return _WeightsFirst()
    return nullcontext()
