"""The ways in which functions become Numba kernels.

With `NUMBA_DISABLE_JIT=1` each decorator returns plain Python, which a debugger can step through.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending
from numba.core import config, event

from beamstar._support.compiler import HelperCompiler, KernelCompiler
from beamstar._support.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_IS_OFF = bool(getattr(config, "DISABLE_JIT", False))

as_int = cast(Callable[[object], int], np.int64)
"""Widens an index or a literal in a kernel, so that the callee is compiled for one type only."""


class _CompileNotice(event.Listener):
    """Explains the wait the first time that a kernel is not found in the cache."""

    given = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("beamstar."):
            self.given = True
            logging.getLogger("beamstar").info(
                "Compiling for this machine (once, if a cache can be written; up to half a minute)."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Function, **options: object) -> Function:
    """Compile on first call, release the GIL, and keep the machine code between runs."""
    if JIT_IS_OFF:  # As in machine code, hashes wrap around and 0 / 0 is NaN, without a warning.
        return np.errstate(all="ignore")(function)
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    settings |= options
    compiler = KernelCompiler if options.get("_nrt") is False else None
    compiled = numba.njit(pipeline_class=compiler, **settings)(function)
    with suppress(OSError):  # A function without a source file is compiled in each process.
        compiled._cache = KernelCache(function, settings)
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel without Numba's reference counting. It must not allocate or return an array.

    Counting costs two atomic operations for each array of each tuple that a call passes on.
    """
    return kernel(function, _nrt=False)


def lean(function: Function) -> Function:
    """A helper without reference counting. It must not allocate, and only kernels may call it."""
    options: Any = {
        "_nrt": False,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "pipeline_class": HelperCompiler,
    }
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def inline(function: Function) -> Function:
    """A small helper of kernels, inlined into each caller. Python can call it too."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def intrinsic(fallback: Function) -> Callable[[Callable[..., Any]], Function]:
    """Numba's `intrinsic`, for code written in LLVM IR. `fallback` runs if the JIT is off."""

    def decorate(definition: Callable[..., Any]) -> Function:
        return fallback if JIT_IS_OFF else cast(Function, extending.intrinsic(definition))

    return decorate
