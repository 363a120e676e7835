"""Arrays that may be larger than memory, and the budget that they share."""

import io
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from beamstar._support.parallel import ordered_map
from beamstar.ngram.arrays import Span, spans

Number = TypeVar("Number", bound=np.number, covariant=True)
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass
class ColumnStore:
    """The block size and memory budget of some columns, and the folder that they spill to."""

    block: int  # Elements in one thread's piece of work.
    window: int  # Elements of an array that is read or written at random.
    free_bytes: int  # Bytes that columns may still take up in memory.
    jobs: int = 1
    folder: Path | None = None
    columns: list["Column[np.number]"] = field(default_factory=list)

    def column(
        self, dtype: type[Number], blocks: Iterable[NDArray[np.number]] = ()
    ) -> "Column[Number]":
        column = Column(self, np.dtype(dtype))
        self.columns.append(column)
        for block in blocks:
            column.append(block)
        return column

    def spans(self, length: int) -> list[Span]:
        return spans(length, self.block)

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        return ordered_map(function, items, self.jobs)

    def close(self) -> None:
        discard(*self.columns)


class Column(Generic[Number]):
    """An array that one thread appends to and any reads.

    Blocks stay in memory while the budget allows. The others go to an unnamed temporary file,
    so that nothing is left behind however the process ends.
    """

    def __init__(self, workspace: ColumnStore, dtype: np.dtype[Number]) -> None:
        self.dtype = dtype
        self._workspace = workspace
        self._starts = [0]
        self._blocks: list[NDArray[Number] | int] = []  # A block, or its place in the file.
        self._file: io.BufferedRandom | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._starts[-1]

    def append(self, values: NDArray[np.number]) -> None:
        block = np.ascontiguousarray(values, self.dtype)
        if block.nbytes <= self._workspace.free_bytes:
            self._workspace.free_bytes -= block.nbytes
            self._blocks.append(block)
        else:
            with self._lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile(dir=self._workspace.folder)  # noqa: SIM115
                self._blocks.append(self._file.seek(0, 2))
                self._file.write(block.data)
                self._file.flush()
        self._starts.append(len(self) + len(block))

    def read(self, start: int, stop: int) -> NDArray[Number]:
        """The elements from `start` up to `stop` or the end. Do not write to them."""
        return self.read_spans([(start, min(stop, len(self)))])

    def read_spans(self, wanted: Iterable[Span]) -> NDArray[Number]:
        """The elements of several spans, end to end."""
        parts = []  # Each is a block, and a span within it.
        for start, stop in wanted:
            while start < stop:
                index = bisect_right(self._starts, start) - 1
                base, end = self._starts[index], min(stop, self._starts[index + 1])
                parts.append((self._blocks[index], start - base, end - base))
                start = end
        if len(parts) == 1 and not isinstance(parts[0][0], int):
            return parts[0][0][parts[0][1] : parts[0][2]]
        whole = rest = np.empty(sum(stop - start for _, start, stop in parts), self.dtype)
        for block, start, stop in parts:
            part, rest = rest[: stop - start], rest[stop - start :]
            if isinstance(block, int):
                assert self._file is not None
                with self._lock:
                    self._file.seek(block + start * self.dtype.itemsize)
                    self._file.readinto(part.data)
            else:
                part[:] = block[start:stop]
        return whole

    def blocks(self) -> Iterator[NDArray[Number]]:
        return (self.read(*span) for span in self._workspace.spans(len(self)))

    def discard(self) -> None:
        """Give back the column's memory and disk space."""
        held = sum(block.nbytes for block in self._blocks if not isinstance(block, int))
        self._workspace.free_bytes += held
        self._starts, self._blocks = [0], []
        if self._file is not None:
            self._file.close()


IntColumn = Column[np.integer]
FloatColumn = Column[np.floating]


def discard(*columns: Column[np.number]) -> None:
    for column in columns:
        column.discard()


def take(workspace: ColumnStore, values: Column[Number], indexes: IntColumn) -> Column[Number]:
    """`values[indexes]`, in one pass over `indexes` for each window of `values`."""
    taken = workspace.column(values.dtype.type)
    for first, last in spans(len(values), workspace.window):
        window, earlier = values.read(first, last), taken

        def look_up(
            span: Span,
            first: int = first,
            window: NDArray[Number] = window,
            earlier: Column[Number] = earlier,
        ) -> NDArray[Number]:
            wanted = indexes.read(*span).astype(np.int64) - first
            found = window.take(wanted, mode="clip")
            return np.where(wanted < 0, earlier.read(*span), found) if first else found

        taken = workspace.column(
            values.dtype.type, workspace.map(look_up, workspace.spans(len(indexes)))
        )
        earlier.discard()
        del window, look_up
    return taken


def bincount(
    workspace: ColumnStore, indexes: IntColumn, length: int
) -> Iterator[NDArray[np.uint32]]:
    """How often each number below `length` occurs in `indexes`, a block at a time."""
    for first, last in spans(length, workspace.window):
        counts = np.zeros(last - first, np.uint32)
        for block in indexes.blocks():
            if last - first < length:
                block = block[(first <= block) & (block < last)] - np.uint32(first)
            np.add.at(counts, block, np.uint32(1))
        for start, stop in workspace.spans(last - first):
            yield counts[start:stop].copy()
        del counts


def scatter(
    workspace: ColumnStore, places: IntColumn, values: Column[Number], length: int
) -> Iterator[NDArray[Number]]:
    """The blocks of an array that holds `values` at the rising `places`, and 0 elsewhere."""
    done = 0
    for start, stop in workspace.spans(length):
        here = places.read(done, done + stop - start)
        here = here[: np.searchsorted(here, np.uint32(stop))]
        block = np.zeros(stop - start, values.dtype)
        block[here - np.uint32(start)] = values.read(done, done + len(here))
        done += len(here)
        yield block
