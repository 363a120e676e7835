"""Compiling on a second core, while a first run compiles the kernels that it needs sooner."""

import atexit
import subprocess
import sys
from collections.abc import Sequence

_waiting: list[str] = []
_worker: "subprocess.Popen[str] | None" = None


def expect(modules: Sequence[str]) -> None:
    """Name the modules whose kernels this run will probably need, in that order.

    Nothing starts unless some kernel is missing from the cache. Only the command line calls this.
    """
    _waiting[:] = modules


def wait_for(module: str) -> None:
    """Called when one of a module's kernels is missing. It may be in the cache afterwards."""
    global _worker
    if _waiting and _worker is None:
        from beamstar._support.parallel import count_jobs  # Kept out of every kernel's digest.

        if count_jobs() == 1:
            return
        _worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "beamstar.compiling", *_waiting],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        atexit.register(_worker.wait)
        atexit.register(_worker.kill)
    while _worker and _worker.stdout and module in _waiting:
        _worker.stdout.readline()  # A line for each module, or nothing if the worker has failed.
        del _waiting[0]
