import os
import threading

import numpy as np
import pytest

from beamstar.neural.fast import graph as graph_module
from beamstar.neural.fast.graph import Graph, Recycler, Variable
from beamstar.neural.fast.kernels.rowwise import Gather

ROWS, STEPS = 1001, 200


def rotations(threads):
    """Each operation moves every row by one, so each part reads what another part wrote."""
    graph, rows = Graph(threads), Variable()
    x, y = (np.zeros((ROWS, 16), np.float32) for _ in range(2))
    picks = np.roll(np.arange(ROWS), 1)
    for step in range(STEPS):
        source, target = (y, x) if step % 2 else (x, y)
        graph.add(Gather(rows, source, 16, picks, target), work=10**6)
    rows.set(ROWS)

    def run():
        x[:] = np.arange(ROWS)[:, None]
        graph.run()
        return (x == np.roll(np.arange(ROWS), STEPS)[:, None]).all()

    return run


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_no_operation_starts_before_the_last_has_ended(threads):
    run = rotations(threads)
    assert all(run() for _ in range(5))


def test_an_interrupt_stops_the_helpers_before_it_is_raised(monkeypatch):
    run, execute, inside = rotations(2), graph_module.execute, set()

    def interrupted(*arguments):
        if threading.current_thread() is threading.main_thread():
            started.wait()
            raise KeyboardInterrupt
        inside.add(1)
        started.set()
        try:
            return execute(*arguments)
        finally:
            inside.clear()

    started = threading.Event()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(graph_module, "execute", interrupted)
        run()
    assert not inside
    assert run()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_runs_its_parents_graph():
    run = rotations(2)
    assert run()
    if not (child := os.fork()):
        os._exit(0 if run() else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_memory_is_recycled_only_once_nothing_sees_it():
    recycler = Recycler()
    row = recycler.empty(3, 16)[1]
    second = recycler.empty(3, 16)
    assert not np.shares_memory(row, second)
    address = second.ctypes.data
    del second
    assert recycler.empty(2, 16).ctypes.data == address
