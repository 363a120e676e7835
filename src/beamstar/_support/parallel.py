"""Running work on threads, in order and in bounded memory. Kernels release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from beamstar._support.options import check_whole

Item = TypeVar("Item")
Output = TypeVar("Output")

MAX_JOBS = 1024
THREAD_NAME = "beamstar-worker"
_BATCH_CHARACTERS = 2**20  # So that many long lines take no more memory than one.
_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait that has no time limit.


def count_jobs(jobs: int | None = None, most: int = MAX_JOBS) -> int:
    """`jobs`, or else the cores that this process's affinity and CPU quota allow, up to `most`."""
    if jobs is not None:
        return check_whole("jobs", jobs, 1, MAX_JOBS)
    from loky import cpu_count

    return min(int(cpu_count()), most)


def ordered_map(
    function: Callable[[Item], Output],
    items: Iterable[Item],
    jobs: int,
    *,
    ahead: int = 1,
    cancel: Callable[[], None] | None = None,
    read_in_background: bool = False,
) -> Generator[Output, None, None]:
    """Like `map`, on `jobs` threads, with at most `jobs * ahead + 1` items under way.

    An error, in `function` or in `items`, is raised in its item's turn. The calling thread reads
    `items`, since a database cursor, for one, may not be read by another. A person who types
    lines wants each answer before the next line: `read_in_background` is for that.

    When the map ends early, items that were not begun are dropped and the rest are waited for.
    Where one item takes long, give `cancel`: it is called instead of waiting, and the calling
    thread then never runs `function` itself, so that Ctrl-C always reaches it at once.
    """
    if jobs == 1 and cancel is None:
        yield from map(function, items)
        return
    workers = _Workers(function, jobs)
    read = _read_in_background if read_in_background else _read_ahead
    try:
        for turn in read(workers.submit_each(items), jobs * ahead if jobs > 1 else 0):
            yield _result_of(turn)
            del turn  # An output may be a large array.
    finally:
        workers.stop()
        if cancel is None:
            workers.join()
        else:
            cancel()


class _Workers(Generic[Item, Output]):
    """Daemon threads. An executor's would hold up the exit until their whole queue was done."""

    def __init__(self, function: Callable[[Item], Output], jobs: int) -> None:
        self._function, self._jobs = function, jobs
        self._tasks: SimpleQueue[tuple[Item, Future[Output]] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stopped = False

    def submit_each(self, items: Iterable[Item]) -> Iterator[Future[Output]]:
        """Read one item and queue it, each time that the next future is asked for."""
        turn: Future[Output] = Future()
        try:
            for item in items:
                if self._stopped:
                    return
                self._tasks.put((item, turn))
                del item
                if len(self._threads) < self._jobs:
                    self._threads.append(_start(self._work))
                yield turn
                turn = Future()
        except Exception as error:
            turn.set_exception(error)
            yield turn

    def _work(self) -> None:
        while (task := self._tasks.get()) is not None and not self._stopped:
            try:
                task[1].set_result(self._function(task[0]))
            except BaseException as error:
                task[1].set_exception(error)
            del task

    def stop(self) -> None:
        self._stopped = True
        for _ in range(self._jobs):
            self._tasks.put(None)

    def join(self) -> None:
        for thread in self._threads:
            while thread.is_alive():
                thread.join(_POLL_SECONDS)


def _read_ahead(turns: Iterator[Future[Output]], ahead: int) -> Iterator[Future[Output]]:
    """Hand on each future once it is done, or once `ahead` more have been read."""
    pending: deque[Future[Output]] = deque()
    for turn in turns:
        pending.append(turn)
        while pending and (len(pending) > ahead or pending[0].done()):
            yield pending.popleft()
    while pending:
        yield pending.popleft()


def _read_in_background(turns: Iterator[Future[Output]], ahead: int) -> Iterator[Future[Output]]:
    """Hand on each future as soon as one other thread has read it."""
    pending: deque[Future[Future[Output] | None]] = deque()
    reader = _Workers[None, Future[Output] | None](lambda _: next(turns, None), 1)
    reads = reader.submit_each(repeat(None))
    try:
        pending.extend(next(reads) for _ in range(ahead + 1))
        while (turn := _result_of(pending.popleft())) is not None:
            yield turn
            pending.append(next(reads))
    finally:
        reader.stop()


def batches_as_they_come(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    """Lists of up to `size` texts, which hold none back while a pipe waits for the next.

    A thread reads one batch ahead. An error of `texts` is raised after the texts before it.
    """
    arrived: SimpleQueue[str | BaseException | None] = SimpleQueue()  # None ends a full batch.
    room = threading.Semaphore()

    def read() -> None:
        count = characters = 0
        try:
            for text in texts:
                arrived.put(text)
                count, characters = count + 1, characters + len(text)
                if count == size or characters > _BATCH_CHARACTERS:
                    arrived.put(None)
                    room.acquire()
                    count = characters = 0
            arrived.put(StopIteration())
        except BaseException as error:
            arrived.put(error)

    _start(read)
    while True:
        batch, end = list[str](), None
        with suppress(Empty):
            while (item := arrived.get(not batch, _POLL_SECONDS)) is not None:
                if isinstance(item, BaseException):
                    end = item
                    break
                batch.append(item)
            else:
                room.release()
        if batch:
            yield batch
        if isinstance(end, StopIteration):
            return
        if end:
            raise end


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name=THREAD_NAME, daemon=True)
    thread.start()
    return thread


def _result_of(future: Future[Output]) -> Output:
    while not future.done():
        wait([future], _POLL_SECONDS)
    return future.result()
