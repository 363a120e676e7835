"""Ctrl-C arrives in code whose exceptions Python drops, as it does while a kernel loads."""

import subprocess
import sys

import pytest

PROGRAM = """
import ctypes, signal, sys, time, weakref
from beamstar._support.interrupts import redeliver_lost_interrupts

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

class Finalized:
    __del__ = interrupt

signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[1] == "on":
    redeliver_lost_interrupts()
try:
    {dropping}
    for _ in range({steps}):
        time.sleep(0.01)
    print("went on")
except KeyboardInterrupt:
    print("stopped")
"""


def run(dropping, switch):
    program = PROGRAM.format(dropping=dropping, steps=2000 if switch == "on" else 5)
    return subprocess.run([sys.executable, "-c", program, switch], capture_output=True, text=True)


@pytest.mark.parametrize(
    "dropping",
    ["Finalized()", "ctypes.CFUNCTYPE(None)(interrupt)()", "kept = weakref.ref(set(), interrupt)"],
    ids=["finalizer", "callback from C", "weak reference"],
)
def test_a_dropped_interrupt_comes_again(dropping):
    assert run(dropping, "off").stdout == "went on\n"
    done = run(dropping, "on")
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_other_dropped_errors_are_still_reported():
    done = run("ctypes.CFUNCTYPE(None)(lambda: 1 / 0)(); interrupt()", "on")
    assert "ZeroDivisionError" in done.stderr
