"""Finds a model's own `generate`, where the user has put `beamstar.generate` in its place."""

import inspect
import traceback
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import cast

import torch
from transformers.utils import ModelOutput

Generate = Callable[..., torch.Tensor | ModelOutput]


def original_generate(model: torch.nn.Module) -> Generate:
    """`model.generate`, or the method of the model's class if that would call us again."""
    method = cast(Generate, model.generate)
    # A compiled model keeps its attributes in the module that it wraps.
    patched = next((each for each in model.modules() if vars(each).get("generate") is method), None)
    if patched is None or not _is_running(method):
        return method
    return MethodType(inspect.getattr_static(type(patched), "generate"), patched)


def _is_running(function: object) -> bool:
    """Whether we were called from `function`, or from a function that it wraps."""
    if isinstance(function, partial):
        return _is_running(function.func)
    if isinstance(function, MethodType):
        return _is_running(function.__func__)
    if not isinstance(function, FunctionType):
        call = inspect.getattr_static(type(function), "__call__", None)
        return isinstance(call, FunctionType) and _is_running(call)
    is_specific = not function.__globals__["__name__"].startswith(
        "torch."
    )  # Not `torch.no_grad`'s.
    if is_specific and any(
        frame.f_code is function.__code__ for frame, _ in traceback.walk_stack(None)
    ):
        return True
    return _is_running(getattr(function, "__wrapped__", None))
