"""The one way in which functions become Numba kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the machine code between runs."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """A small helper of kernels, pasted into each caller. Python can call it too."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
