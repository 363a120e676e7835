"""Running an audit's documents in worker processes.

A short document spends its time in Python, where threads wait for the GIL. loky starts its workers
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
from beamstar.auditing.runners.auditor import DocumentAuditor
from beamstar.auditing.tasks import DocumentTask, Runner, batches
from beamstar.errors import BeamstarError
from beamstar.recovery.cancellation import Halt, map_cancellable

# Chosen with benchmarks/audit_scale.py.
_FEWEST_DOCUMENTS = 2_000  # With fewer, starting the workers costs more than they save.
_MOST_WORDS = 20  # A mean. Longer documents spend their time in kernels, where threads scale.
_MOST_NGRAMS = 16_000_000  # Each worker holds a copy of the model.
_MOST_WORKERS = 16  # The main process can feed about this many.
_WARM_UP = 20  # Documents that the main process runs first, so that kernels compile only once.
_YOUNG_OBJECTS = 50_000  # Between collections. A batch makes many objects, and no cycles.

_auditor: DocumentAuditor  # In a worker.


def are_worthwhile(auditor: DocumentAuditor, jobs: int, documents: int, mean_words: float) -> bool:
    """Whether workers would be quicker than threads, and support the options."""
    return (
        jobs > 1
        and documents >= _FEWEST_DOCUMENTS
        and mean_words <= _MOST_WORDS
        and len(auditor.lm.trie.word) <= _MOST_NGRAMS
        and auditor.options.observer is None
        and bool(sys.executable)
        and not getattr(sys, "frozen", False)
    )


@contextmanager
def in_processes(auditor: DocumentAuditor, jobs: int) -> Iterator[Runner]:
    """Yield a function that runs tasks on up to `jobs` workers, and gives their records."""
    from loky import ProcessPoolExecutor

    count, (parent_pipe, write_end) = min(jobs, _MOST_WORKERS), Pipe(duplex=False)
    with parent_pipe, write_end:
        pool = ProcessPoolExecutor(
            count, initializer=_start_worker, initargs=(auditor, parent_pipe)
        )
        try:
            yield partial(_run, auditor, pool, count)
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise
        pool.shutdown()


def _run(
    auditor: DocumentAuditor, pool: Executor, count: int, tasks: Iterable[DocumentTask]
) -> Iterator[AuditedDocument]:
    def submit(batch: list[DocumentTask], _: Halt) -> list[AuditedDocument]:
        try:
            return pool.submit(_audit_batch, batch).result()
        except (BrokenExecutor, OSError) as error:
            raise BeamstarError(
                "a worker process ended, or could not start; the same command resumes the audit, "
                "and with --jobs 1 it needs no worker"
            ) from error

    tasks = iter(tasks)
    yield from map_cancellable(auditor, islice(tasks, _WARM_UP), 1)
    yield from chain.from_iterable(map_cancellable(submit, batches(tasks), 2 * count, ahead=4))


def _start_worker(auditor: DocumentAuditor, parent_pipe: Connection) -> None:
    global _auditor
    _auditor = auditor
    gc.freeze()  # The model and the lists of names would be walked at each full collection.
    gc.set_threshold(_YOUNG_OBJECTS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the main process's to handle.
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _exit_with_parent(parent_pipe: Connection) -> None:
    """Nothing is ever sent: the pipe closes when the main process ends, even if it is killed."""
    with suppress(EOFError, OSError):
        parent_pipe.recv_bytes()
    os._exit(0)


def _audit_batch(tasks: list[DocumentTask]) -> list[AuditedDocument]:
    return _auditor.audit_batch(tasks)
