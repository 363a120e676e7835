"""Running an audit's documents in worker processes.

A short document spends its time in Python, where threads only take turns. loky starts its workers
afresh on every system, without running the caller's script again as `multiprocessing` would.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from multiprocessing.connection import Connection, Pipe

from beamstar.auditing.records import AuditedDocument
from beamstar.auditing.runners.case import AuditCase, Runner, batches
from beamstar.auditing.runners.examiner import Examiner
from beamstar.errors import BeamstarError
from beamstar.recovery.cancellation import Halt, map_cancellable

# Chosen with benchmarks/audit_scale.py.
_FEWEST_DOCUMENTS = 2_000  # Fewer are done before a worker would repay its start.
_MOST_WORDS = 20  # Longer documents, on average, keep threads busy in kernels.
_MOST_NGRAMS = 16_000_000  # Each worker holds a copy of the model.
_MOST_WORKERS = 16  # The main process can feed about so many.
_WARM_UP = 20  # Documents that are run first and here, so that kernels are compiled only once.
_YOUNG_OBJECTS = 50_000  # Between collections. A batch makes many objects, and no cycles.

_examiner: Examiner  # In a worker.


def are_worthwhile(examiner: Examiner, jobs: int, documents: int, mean_words: float) -> bool:
    """Whether workers would be quicker than threads, and can do the same."""
    return (
        jobs > 1
        and documents >= _FEWEST_DOCUMENTS
        and mean_words <= _MOST_WORDS
        and len(examiner.lm.trie.word) <= _MOST_NGRAMS
        and examiner.options.observer is None
        and bool(sys.executable)
        and not getattr(sys, "frozen", False)
    )


@contextmanager
def in_processes(examiner: Examiner, jobs: int) -> Iterator[Runner]:
    """Yield a function from cases to their records, which up to `jobs` workers work out."""
    from loky import ProcessPoolExecutor

    count, (lifeline, held) = min(jobs, _MOST_WORKERS), Pipe(duplex=False)
    with lifeline, held:
        pool = ProcessPoolExecutor(count, initializer=_start_worker, initargs=(examiner, lifeline))
        try:
            yield partial(_run, examiner, pool, count)
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _run(
    examiner: Examiner, pool: Executor, count: int, cases: Iterable[AuditCase]
) -> Iterator[AuditedDocument]:
    def examine(batch: list[AuditCase], _: Halt) -> list[AuditedDocument]:
        try:
            return pool.submit(_examine, batch).result()
        except (BrokenExecutor, OSError) as error:
            raise BeamstarError(
                "a worker process ended, or could not start; the same command resumes the audit, "
                "and with --jobs 1 it needs no worker"
            ) from error

    cases = iter(cases)
    yield from map_cancellable(examiner, islice(cases, _WARM_UP), 1)
    yield from chain.from_iterable(map_cancellable(examine, batches(cases), 2 * count, ahead=4))


def _start_worker(examiner: Examiner, lifeline: Connection) -> None:
    global _examiner
    _examiner = examiner
    gc.freeze()  # The model and the lists of names would be walked at each full collection.
    gc.set_threshold(_YOUNG_OBJECTS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to handle.
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Connection) -> None:
    """Nothing is ever sent: the pipe closes when the main process ends, even if it is killed."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(0)


def _examine(cases: list[AuditCase]) -> list[AuditedDocument]:
    return _examiner.examine_all(cases)
