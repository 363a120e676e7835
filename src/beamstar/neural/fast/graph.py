"""A forward pass as a list of operations, built once and run with one call of a kernel.

    graph, rows = Graph(threads=2), Variable()
    x, out, index = Variable(), Variable(), Variable()
    graph.add(Gather(rows, x, 64, index, out), work=64)
    rows.set(3), x.set(table), index.set(np.array([7, 0, 7])), out.set(result)
    graph.run()

No Python runs between the operations, so a second thread need not sleep and wake for each one.
"""

import ctypes
import math
import os
import struct
import time
import weakref
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.kernels.executor import COUNTER_WORDS, KINDS, Operation, execute
from beamstar.neural.fast.kernels.microkernel import PANEL, TILE_ROWS

Element = TypeVar("Element", bound=np.generic)

_CANCELLED = 1 << 40
_NO_BYTES = ctypes.c_char * 0


def _address(array: NDArray[np.generic]) -> int:
    """Several times as quick as `array.ctypes.data`. Refuses a strided or read-only array."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array.data))


def aligned(shape: tuple[int, ...], dtype: type[Element]) -> NDArray[Element]:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -_address(raw) % 64)


class Recycler:
    """Reuses one buffer for new arrays, once the previous array and its views are gone.

    Otherwise the allocator would unmap each large array, and zero new pages for the next.
    """

    def __init__(self) -> None:
        self._memory = aligned((0,), np.float32)
        self._last: weakref.ref[NDArray[np.float32]] | None = None

    def empty(self, rows: int, width: int) -> NDArray[np.float32]:
        if rows * width > len(self._memory) or (self._last and self._last() is not None):
            self._memory = aligned((rows * width,), np.float32)
        array = np.frombuffer(self._memory.data, np.float32, rows * width)  # Its views refer to it.
        self._last = weakref.ref(array)
        return array.reshape(rows, width)


class Variable:
    """A field of operations that may change from run to run: a count, or an array's address."""

    __slots__ = ("array", "value")

    def __init__(self) -> None:
        self.value = 0
        self.array: NDArray[np.generic] | None = None  # held, so that the address stays valid

    def set(self, value: int | NDArray[np.generic]) -> None:
        if isinstance(value, np.ndarray):
            self.array = value if value.flags.writeable else value.copy()
            self.value = _address(self.array)
        else:
            self.array, self.value = None, value


class _Program(NamedTuple):
    schedule: NDArray[np.int64]
    words: NDArray[np.int64]
    variables: list[Variable]
    places: NDArray[np.int64]  # the words that are variables
    sources: NDArray[np.int64]  # which variable each of those is


class Graph:
    """Operations in the order in which they run. Nothing may be added after the first run."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._operations: list[tuple[Operation, int]] = []
        self._buffers: dict[str, tuple[Variable, int]] = {}
        self._capacity = 0
        self._scratch = aligned((threads, 0), np.float32)
        self._helpers: tuple[int, ThreadPoolExecutor] | None = None
        self.need_scratch(TILE_ROWS * PANEL)

    def add(self, operation: Operation, work: int) -> None:
        """`work` is the time that a row takes, roughly, in multiply-adds of a matrix product."""
        self._operations.append((operation, work))

    def buffer(self, name: str, width: int) -> Variable:
        """Memory for rows of floats. Every use of one name gets the same."""
        variable, widest = self._buffers.get(name, (Variable(), 0))
        self._buffers[name] = variable, max(width, widest)
        return variable

    def need_scratch(self, words: int) -> None:
        """Give each thread at least this much memory of its own."""
        if words > self._scratch.shape[1]:
            self._scratch = aligned((self._threads, (words // 16 + 1) * 32), np.float32)

    def need_rows(self, rows: int) -> None:
        """Make the buffers hold at least this many rows."""
        if rows > self._capacity:
            for variable, width in self._buffers.values():
                variable.set(aligned((rows * 3 // 2, width), np.float32))
            self._capacity = rows * 3 // 2

    def run(self) -> None:
        schedule, template, variables, places, sources = self._program
        # A helper that wakes late still reads these two, so each run has its own.
        words, counters = template.copy(), np.zeros(len(schedule) * COUNTER_WORDS, np.int64)
        words[places] = np.array([variable.value for variable in variables], np.int64)[sources]

        def work(scratch: int) -> None:
            at = 0
            while (at := execute(schedule, words, counters, threads, scratch, at)) < len(schedule):
                time.sleep(0)

        threads, helping = self._threads, list[Future[None]]()
        own, *others = map(_address, self._scratch)
        try:
            with suppress(RuntimeError):  # Python is shutting down, or has no threads to give.
                for scratch in others:
                    helping.append(self._pool().submit(work, scratch))
            work(own)
        except BaseException:  # The helpers must not go on writing to memory that is given back.
            counters[::COUNTER_WORDS] = _CANCELLED
            counters[1::COUNTER_WORDS] = _CANCELLED
            wait(helping)
            raise

    def _pool(self) -> ThreadPoolExecutor:
        if not self._helpers or self._helpers[0] != os.getpid():  # Threads do not survive a fork.
            self._helpers = os.getpid(), ThreadPoolExecutor(self._threads - 1, "beamstar-engine")
        return self._helpers[1]

    @cached_property
    def _program(self) -> _Program:
        schedule, words, places, sources = [], list[int](), [], []
        variables: dict[Variable, int] = {}
        for operation, work in self._operations:
            schedule.append((KINDS.index(type(operation)), len(words), work))
            for name, field in zip(operation._fields, operation, strict=True):
                if isinstance(field, Variable):
                    places.append(len(words))
                    sources.append(variables.setdefault(field, len(variables)))
                    words.append(0)
                elif isinstance(field, np.ndarray):
                    words.append(field.ctypes.data)
                elif type(operation).__annotations__[name] is float:
                    words += struct.unpack("q", struct.pack("d", field))
                else:
                    words.append(int(field))
        schedule_, words_, places_, sources_ = (
            np.array(numbers, np.int64) for numbers in (schedule, words, places, sources)
        )
        return _Program(schedule_, words_, list(variables), places_, sources_)
