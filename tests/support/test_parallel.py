import os
import sqlite3
import threading
from itertools import count, islice
from queue import SimpleQueue
from unittest import mock

import pytest

from beamstar import BeamstarError
from beamstar._support.parallel import batches_as_they_come, count_jobs, ordered_map

WAYS = pytest.mark.parametrize(
    "way", [{}, {"cancel": lambda: None}, {"cancel": lambda: None, "read_in_background": True}]
)
JOBS = pytest.mark.parametrize("jobs", [1, 3])


@WAYS
def test_outputs_keep_their_order_when_the_first_item_ends_last(way):
    second_is_done = threading.Event()

    def work(item):
        assert second_is_done.wait(10) if item == 0 else second_is_done.set() is None
        return -item

    assert list(ordered_map(work, range(20), 2, **way)) == [-item for item in range(20)]


@WAYS
@JOBS
def test_an_error_comes_in_its_turn(way, jobs):
    def failing_reader():
        yield from (4, 2)
        raise OSError("unreadable")

    for items, error in [((4, 2, 0, 1), ZeroDivisionError), (failing_reader(), OSError)]:
        outputs = ordered_map(lambda item: 8 // item, items, jobs, **way)
        assert list(islice(outputs, 2)) == [2, 4]
        with pytest.raises(error):
            next(outputs)


@JOBS
def test_the_calling_thread_reads(jobs):
    database = sqlite3.connect(":memory:")
    cursor = database.execute("VALUES (1), (2), (3)")
    assert list(ordered_map(sum, cursor, jobs, cancel=lambda: None)) == [1, 2, 3]
    database.close()


@WAYS
def test_reading_stays_a_bounded_way_ahead(way):
    items = count()
    outputs = ordered_map(str, items, 2, ahead=3, **way)
    assert list(islice(outputs, 5)) == list("01234")
    outputs.close()
    assert next(items) <= 5 + 2 * 3 + 1


@JOBS
def test_an_answer_does_not_wait_for_the_next_typed_line(jobs):
    typed = SimpleQueue()
    lines = iter(lambda: typed.get(timeout=10), None)
    outputs = ordered_map(str.upper, lines, jobs, cancel=lambda: None, read_in_background=True)
    for line in "ab":
        typed.put(line)
        assert next(outputs) == line.upper()
    typed.put(None)
    assert list(outputs) == []


def test_ending_early_cancels_instead_of_waiting():
    released = threading.Event()
    outputs = ordered_map(lambda item: item and released.wait(10), count(), 2, cancel=released.set)
    assert next(outputs) == 0 and not released.is_set()
    outputs.close()
    assert released.is_set()


def test_counting_jobs():
    assert (count_jobs(12, most=8), count_jobs(most=1)) == (12, 1)
    for jobs in (0, True, 1.5):
        with pytest.raises(BeamstarError, match="jobs must be a whole number"):
            count_jobs(jobs)


@pytest.mark.parametrize(("quota", "cores"), [("50000 100000", 1), ("250000 100000", 3)])
def test_jobs_follow_a_containers_cpu_quota(monkeypatch, quota, cores):
    import loky  # noqa: F401  Its import must not read the mock.

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    with (
        mock.patch("os.path.exists", lambda path: path == "/sys/fs/cgroup/cpu.max"),
        mock.patch("builtins.open", mock.mock_open(read_data=quota)),
    ):
        assert count_jobs() == cores


@pytest.mark.parametrize(("text", "most"), [("a", 7), ("a" * 2**19, 3)], ids=["short", "long"])
def test_batches_are_bounded_and_come_before_an_error(text, most):
    def texts():
        yield from (text + str(number) for number in range(20))
        raise BeamstarError("bad line")

    batches = []
    with pytest.raises(BeamstarError, match="bad line"):
        batches.extend(batches_as_they_come(texts(), 7))
    assert [int(each[len(text) :]) for batch in batches for each in batch] == list(range(20))
    assert max(map(len, batches)) <= most
