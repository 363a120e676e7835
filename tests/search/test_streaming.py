"""`iter_beam_search`: inputs as they come, results in their order, and bad inputs alone."""

import asyncio
import itertools
import queue
import threading

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, SEEDS, chain, outcome

from beamstar import (
    BeamstarError,
    FunctionScorer,
    astar_search,
    beam_search,
    constrain,
    iter_beam_search,
)
from beamstar.search.astar.search import astar_stream
from beamstar.search.options import AStarOptions

SECONDS = 20  # No test waits so long, unless it fails.


@given(st.lists(SEEDS, max_size=9), st.integers(1, 4), st.booleans(), st.sampled_from([list, iter]))
def test_a_stream_gives_what_a_list_gives(seeds, batch_size, continuous, kind):
    model, options = toys.random_model(4), {"max_length": 6, "beam_width": 2, "n_best": 3}
    model.continuous = continuous
    streamed = iter_beam_search(model, kind(seeds), batch_size=batch_size, **options)
    assert list(map(outcome, streamed)) == list(map(outcome, beam_search(model, seeds, **options)))


@pytest.mark.parametrize("beam_width", [0, 2])
def test_a_stream_of_astar_gives_what_a_list_gives(beam_width):
    model, options = toys.random_model(4), {"max_length": 4, "beam_width": beam_width}
    streamed = astar_stream(model, iter(range(7)), AStarOptions(batch_size=3, **options))
    expected = astar_search(model, range(7), **options)
    assert [outcome(done.outcome) for done in streamed] == list(map(outcome, expected))


def test_an_endless_stream_is_read_only_as_far_as_there_is_room():
    counter = itertools.count()
    results = iter_beam_search(LATTICE, (chain(3) for _ in counter), batch_size=4)
    assert [result.text for result in itertools.islice(results, 10)] == ["a a a"] * 10
    results.close()
    assert next(counter) <= 10 + 3 * 4


@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
def test_results_come_while_a_queue_is_empty(kind, continuous):
    model, requests = FunctionScorer(LATTICE.next_log_probs, 0, vocabulary=toys.WORDS), kind()
    model.continuous = continuous
    watchdog = threading.Timer(SECONDS, requests.put, [None])
    watchdog.start()
    results = iter_beam_search(model, requests)
    for length in (30, 1, 4):
        requests.put(chain(length))
        requests.put(chain(2))
        assert [len(next(results).text.split()) for _ in range(2)] == [length, 2]
    assert watchdog.is_alive()
    watchdog.cancel()
    requests.put(None)
    assert list(results) == []


def test_inputs_that_have_come_share_the_models_calls():
    rows = []

    def counted(inputs, prefixes):
        rows.append(len(inputs))
        return LATTICE.next_log_probs(inputs, prefixes)

    list(iter_beam_search(FunctionScorer(counted, 0), [chain(5)] * 16, batch_size=8))
    assert rows == [8] * 12


def test_an_error_of_the_iterator_comes_after_the_results_before_it():
    def inputs():
        yield from (chain(9), chain(1))
        raise OSError("the disk is gone")

    results = iter_beam_search(LATTICE, inputs())
    assert [len(next(results).text.split()) for _ in range(2)] == [9, 1]
    with pytest.raises(OSError, match="the disk is gone"):
        next(results)


class Fussy(FunctionScorer):
    """An input that is text names the place where it fails."""

    def __init__(self):
        super().__init__(self.scores, 0, vocabulary=toys.WORDS[:4])
        self.good = toys.random_model(4).next_log_probs

    def scores(self, inputs, prefixes):
        rows = self.good([0 if isinstance(each, str) else each for each in inputs], prefixes)
        for row, (input, prefix) in enumerate(zip(inputs, prefixes, strict=True)):
            self.refuse(prefix and input, "table")
            if prefix and input == "nan":
                rows[row] = np.nan
        return rows

    def refuse(self, input, place):
        if input == place:
            raise BeamstarError(f"bad in {place}")

    def split_inputs(self, inputs):
        return [self.refuse(input, "split") or input for input in inputs]

    def size(self, input):
        return self.refuse(input, "start") or 0

    def start(self, inputs):
        return super().start([self.refuse(input, "start") or input for input in inputs])

    def advance(self, states, tokens):
        return super().advance([self.refuse(s[0], "advance") or s for s in states], tokens)


@pytest.mark.parametrize("rules", [{}, {"regex": "[abc ]+"}])
@pytest.mark.parametrize("bad", ["split", "start", "table", "advance", "nan"])
def test_a_bad_input_fails_alone_and_is_named(bad, rules):
    model, options = constrain(Fussy(), **rules), {"min_length": 2, "max_length": 5, "max_rows": 6}
    first, second, failed, last = iter_beam_search(model, iter([1, 2, bad, 3]), **options)
    expected = beam_search(model, [1, 2, 3], **options)
    assert list(map(outcome, (first, second, last))) == list(map(outcome, expected))
    assert (failed.hypotheses, failed.stop_reason) == ([], "error")
    assert failed.reason.startswith("input 3 (index 2): ") and bad in failed.reason.lower()


@pytest.mark.parametrize("search", [beam_search, astar_search])
@pytest.mark.parametrize("bad", ["start", "table", "nan"])
def test_a_list_with_a_bad_input_is_refused_with_its_index(search, bad):
    with pytest.raises(BeamstarError, match=r"input 3 \(index 2\): "):
        search(Fussy(), [1, 2, bad, 3], min_length=2, max_length=5)


@pytest.mark.parametrize(
    ("inputs", "options"), [("text", {}), (asyncio.Queue(), {}), ([], {"beam_width": 0})]
)
def test_bad_arguments_are_refused_at_the_call(inputs, options):
    with pytest.raises(BeamstarError):
        iter_beam_search(LATTICE, inputs, **options)
