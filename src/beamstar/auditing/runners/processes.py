"""Running an audit's documents in helper processes.

A short document spends its time in Python, where threads only take turns. `multiprocessing` would
run a caller's script again, or fork its threads, and its workers outlive a kill. A helper here
reads from a pipe, and ends when the pipe does.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any

from beamstar.auditing.examiner import AuditCase, Examiner, Runner, batches
from beamstar.errors import BeamstarError
from beamstar.recovery.cancellation import Halt, map_cancellable

_FEWEST_DOCUMENTS = 2_000  # Fewer are done before a helper would repay its start.
_MOST_WORDS = 20  # Longer documents, on average, keep threads busy in kernels.
_MOST_NGRAMS = 16_000_000  # Each helper holds a copy of the model.
_MOST_HELPERS = 16  # The main process can feed about so many.
_AT_HOME = 20  # Documents that are run first and here, so that kernels are compiled only once.
_READY = b"beamstar: answers follow\n"


def are_worthwhile(examiner: Examiner, jobs: int, documents: int, mean_words: float) -> bool:
    """Whether helpers would be quicker than threads, and can do the same."""
    return (
        jobs > 1
        and documents >= _FEWEST_DOCUMENTS
        and mean_words <= _MOST_WORDS
        and len(examiner.lm.trie.word) <= _MOST_NGRAMS
        and examiner.options.observer is None
        and bool(sys.executable)
        and not getattr(sys, "frozen", False)
    )


class _Helper:
    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is the main process's to handle.
        )
        self._has_model = False

    def examine(self, examiner: Examiner, cases: list[AuditCase]) -> list[dict[str, Any]]:
        try:
            for message in [cases] if self._has_model else [examiner, cases]:
                pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            while not self._has_model and (line := self._process.stdout.readline()):
                self._has_model = line.endswith(_READY)  # A site's start-up code may print first.
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._process.kill()
            raise BeamstarError(
                f"a helper process ended with status {self._process.wait()}; the same command "
                "resumes the audit, and with --jobs 1 it needs no helper"
            ) from None

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._process.stdin, self._process.stdout):
            with suppress(OSError):
                pipe.close()


def _run(
    examiner: Examiner, idle: SimpleQueue[_Helper], count: int, cases: Iterable[AuditCase]
) -> Iterator[dict[str, Any]]:
    def examine(batch: list[AuditCase], _: Halt) -> list[dict[str, Any]]:
        helper = idle.get()
        try:
            return helper.examine(examiner, batch)
        finally:
            idle.put(helper)

    cases = iter(cases)
    yield from map_cancellable(examiner, islice(cases, _AT_HOME), 1)
    yield from chain.from_iterable(map_cancellable(examine, batches(cases), count, ahead=8))


@contextmanager
def in_processes(examiner: Examiner, jobs: int) -> Iterator[Runner]:
    """Yield a function from cases to their records, which up to `jobs` helpers work out."""
    idle, count = SimpleQueue[_Helper](), min(jobs, _MOST_HELPERS)
    with ExitStack() as stack:
        for _ in range(count):
            try:
                helper = _Helper()
            except OSError as error:
                raise BeamstarError(
                    f"cannot start a helper process: {error}; --jobs 1 needs none"
                ) from error
            stack.callback(helper.stop)
            idle.put(helper)
        yield partial(_run, examiner, idle, count)


def _serve() -> None:
    """Be a helper: read an examiner, then answer each batch of cases with its records."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that is printed may pass for an answer.
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        examiner = pickle.load(requests)
        answers.write(_READY)
        while True:
            pickle.dump(list(map(examiner, pickle.load(requests))), answers)
            answers.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve()
