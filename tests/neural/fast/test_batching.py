"""Threads that call one engine at once share its passes, and not each other's failures."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tiny_models import INPUTS, tiny

from beamstar import beam_search, load_model
from beamstar.neural.fast.batching import Batcher, Scores


class Model:
    """Gives each number back as its row. A pass waits for `go`, and fails on a negative number."""

    def __init__(self, seconds=0.0):
        self.batcher, self.passes, self.go = Batcher(), [], threading.Event()
        self.seconds = seconds

    def __call__(self, *numbers):
        return self.batcher.run(numbers, self.forward).shift.tolist()

    def forward(self, numbers):
        self.passes.append(sorted(numbers))
        assert self.go.wait(30)
        time.sleep(self.seconds)
        if min(numbers) < 0:
            raise ValueError(min(numbers))
        rows = np.array(numbers)
        return Scores(rows[:, None], rows, rows[:, None])

    def queue_up(self, pool, *calls):
        """Start some calls in turn, and return once the first runs and the others wait."""
        futures = []
        for numbers in calls:
            futures.append(pool.submit(self, *numbers))
            until(lambda: self.passes and len(self.batcher._waiting) == len(futures))
        return futures


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_calls_that_wait_go_into_one_pass_and_get_their_own_rows():
    model, calls = Model(), [[1], [5, 4], [2], [3, 6, 7]]
    with ThreadPoolExecutor(4) as pool:
        futures = model.queue_up(pool, *calls)
        model.go.set()
    assert [future.result() for future in futures] == calls
    assert model.passes == [[1], [2, 3, 4, 5, 6, 7]]


def test_threads_that_step_at_once_stay_together():
    model = Model(seconds=0.2)
    model.go.set()
    with ThreadPoolExecutor(4) as pool:
        steps = list(pool.map(lambda number: [model(number) for _ in range(4)], range(4)))
    assert steps == [[[number]] * 4 for number in range(4)]
    assert model.passes.count([0, 1, 2, 3]) >= 2  # Taking turns, they would never all meet.


def test_a_bad_call_fails_alone():
    model = Model()
    with ThreadPoolExecutor(4) as pool:
        futures = model.queue_up(pool, [1], [2], [3, -1], [4])
        model.go.set()
    assert futures.pop(2).exception().args == (-1,)
    assert [future.result() for future in futures] == [[1], [2], [4]]
    assert model(5) == [5]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="sends a signal to a thread")
@pytest.mark.parametrize("others_first", [False, True])
def test_ctrl_c_ends_only_the_main_threads_call(others_first):
    model, main = Model(), threading.get_ident()

    def interrupt():
        until(lambda: len(model.batcher._waiting) == 2)
        signal.pthread_kill(main, signal.SIGINT)

    def other():
        until(lambda: others_first or model.passes)
        return model(2)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(2) as pool:
            future = pool.submit(other)
            until(lambda: not others_first or model.passes)
            pool.submit(interrupt)
            with pytest.raises(KeyboardInterrupt):
                model(1)
            model.go.set()
    finally:
        signal.signal(signal.SIGINT, before)
    assert (future.result(), model(3)) == ([2], [3])
    assert model.passes[-2:] == [[2], [3]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_searches_on_threads_give_the_bits_of_searches_alone(name):
    scorer, inputs = load_model(tiny(name)), [[5, 6, *input] for input in INPUTS] * 4

    def search(input):
        return beam_search(scorer, [input], n_best=3, max_length=len(input))[0].hypotheses

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(search, inputs))
        mixed = [pool.submit(search, input) for input in inputs]
        assert together == list(map(search, inputs)) == [future.result() for future in mixed]
