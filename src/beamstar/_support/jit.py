"""The ways in which functions become Numba kernels."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

as_int = cast(Callable[[Any], int], np.int64)
"""Widens an index or a literal in a kernel, so that the callee is compiled for one type only."""


class _CompileNotice(event.Listener):
    """Explains the wait the first time that a kernel is not found in the cache."""

    given = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("beamstar."):
            self.given = True
            logging.getLogger("beamstar").info(
                "Compiling for this machine (once, if a cache can be written; up to half a minute)."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


class _QuickCache(FunctionCache):
    """Loads machine code without first importing the rest of Numba's compiler, and SciPy with it.

    That would double the time that a short command takes. A lean kernel links to none of it.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)


def _cached(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first call, release the GIL, and keep the machine code between runs."""
    return _cached(function, **options)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates and returns no array, and so counts no references.

    Counting costs two atomic operations for each array of each tuple that a call passes on.
    """
    compiled: Any = _cached(function, _nrt=False)
    cache = getattr(compiled, "_cache", None)
    if isinstance(cache, FunctionCache) and hasattr(cache, "_load_overload"):
        cache.__class__ = _QuickCache
    return cast(Function, compiled)


def lean(function: Function) -> Function:
    """A helper that allocates no array, and that only kernels call."""
    options: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


def inline(function: Function) -> Function:
    """A small helper of kernels, pasted into each caller. Python can call it too."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
