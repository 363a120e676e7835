"""Run many documents on threads, and hand the results back in order."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TypeVar

from beamstar.recovery.halting import CANCELLED, Halt, new_halt

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def all_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_in_order(
    function: Callable[[Item, Halt], Outcome], items: Iterable[Item], jobs: int, ahead: int = 256
) -> Iterator[Outcome]:
    """Yield `function(item, halt)` for each item. An error is raised in its item's turn.

    For each thread, `ahead` results may wait for a slow one.

    The calling thread only waits, so Ctrl-C reaches it at once, and it then sets every `halt`.
    The workers read `items`, so a result is never held up by input that has not come yet. They
    are daemons, which an executor's threads cannot be: one that waits for input must not keep the
    process alive.
    """
    source, reading = iter(items), threading.Lock()
    room, stopped = threading.Semaphore(ahead * jobs), threading.Event()
    turns: SimpleQueue[Future[Outcome] | None] = SimpleQueue()
    halts = [new_halt() for _ in range(jobs)]

    def work(slot: int) -> None:
        while room.acquire():
            turn: Future[Outcome] = Future()
            halt = halts[slot] = new_halt()
            with reading:
                if stopped.is_set():
                    return
                try:
                    item = next(source)
                except StopIteration:
                    return turns.put(None)
                except BaseException as error:
                    turn.set_exception(error)
                    return turns.put(turn)
                turns.put(turn)
            try:
                turn.set_result(function(item, halt))
            except BaseException as error:
                turn.set_exception(error)

    for slot in range(jobs):
        threading.Thread(target=work, args=(slot,), name="beamstar-worker", daemon=True).start()
    try:
        while (turn := turns.get()) is not None:
            yield turn.result()
            room.release()
    finally:
        stopped.set()
        room.release(jobs)
        for halt in halts:
            halt[0] = CANCELLED
