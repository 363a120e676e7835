"""Stopping kernels from outside, for a time limit or Ctrl-C."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Halt: TypeAlias = NDArray[np.uint8]
"""One byte that another thread sets, and that every long kernel polls."""

RUNNING, OUT_OF_TIME, CANCELLED = 0, 1, 2


def new_halt() -> Halt:
    """A flag that is not set."""
    return np.zeros(1, np.uint8)


def _halted(_typing: Any, halt: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(halt)(context, builder, arguments[0]).data
        value = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(RUNNING))

    return types.boolean(halt), generate


halted = cast(Callable[[Halt], bool], intrinsic(_halted))
"""In a kernel, whether the flag is set. The load is atomic, so it stays inside its loop."""


@contextmanager
def time_limit(halt: Halt, seconds: float | None) -> Iterator[None]:
    """Set `halt` if the block runs for longer than `seconds`."""
    if seconds is None:
        yield
        return

    def expire() -> None:
        halt[0] = max(halt[0], OUT_OF_TIME)

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
