"""Stopping kernels from outside, for a time limit or Ctrl-C."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from beamstar._support.jit import intrinsic
from beamstar._support.parallel import ordered_map

Item = TypeVar("Item")
Output = TypeVar("Output")

Halt: TypeAlias = NDArray[np.uint8]
"""One byte that another thread sets, and that every long kernel polls."""

RUNNING, OUT_OF_TIME, CANCELLED = 0, 1, 2


def new_halt() -> Halt:
    """A flag that is not set."""
    return np.zeros(1, np.uint8)


def _halted(halt: Halt) -> bool:
    return bool(halt[0] != RUNNING)


@intrinsic(_halted)
def halted(_typing: Any, halt: Any) -> Any:
    """In a kernel, whether the flag is set. The load is atomic, so it stays inside its loop."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(halt)(context, builder, arguments[0]).data
        value = builder.load_atomic(data, "monotonic", 1)
        return builder.icmp_unsigned("!=", value, value.type(RUNNING))

    return types.boolean(halt), generate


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


def map_cancellable(
    function: Callable[[Item, Halt], Output],
    items: Iterable[Item],
    jobs: int,
    ahead: int = 256,
    *,
    read_in_background: bool = False,
) -> Iterator[Output]:
    """`ordered_map` of `function(item, halt)`. When the map ends early, each `halt` is set.

    For each thread, `ahead` results may wait for a slow one.
    """
    running: dict[int, Halt] = {}
    cancelled = threading.Event()

    def run(item: Item) -> Output:
        halt = running[threading.get_ident()] = new_halt()
        if cancelled.is_set():
            halt[0] = CANCELLED
        return function(item, halt)

    def cancel() -> None:
        cancelled.set()
        for halt in list(running.values()):
            halt[0] = CANCELLED

    return ordered_map(
        run, items, jobs, ahead=ahead, cancel=cancel, read_in_background=read_in_background
    )
