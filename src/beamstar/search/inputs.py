"""Where a search gets its inputs, and how its outcomes are put back in their order."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import closing, contextmanager
from contextvars import copy_context
from itertools import islice
from queue import Empty, Queue, SimpleQueue
from typing import NamedTuple, Protocol, TypeAlias, cast

from beamstar._support.parallel import THREAD_NAME
from beamstar.errors import BeamstarError
from beamstar.search.problem import check_arguments, check_inputs
from beamstar.search.result import Result
from beamstar.search.scorer import Input, Scorer

InputStream: TypeAlias = "Iterable[Input] | Queue[Input] | SimpleQueue[Input]"
Numbered: TypeAlias = tuple[int, Input]

_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait that has no time limit.
_GATHER_SECONDS = 0.005  # An idle search waits so long for the next input, to start with a batch.


class Done(NamedTuple):
    """One input, with its result or the reason why it cannot be searched."""

    number: int
    """Its index among the inputs."""
    input: Input
    outcome: Result | BeamstarError


class Feed(Protocol):
    """Hands out inputs with their indices.

    One that is already a `Result` or an error needs no search, and only keeps its place.
    """

    is_exhausted: bool

    def take(self, count: int, wait: bool) -> list[Numbered]:
        """About `count` inputs, or those that have come. With `wait`, none only at the end."""


class ListFeed:
    """Inputs that are all at hand. With `at_once`, the search may take them in any order."""

    def __init__(self, inputs: Iterable[Input], first: int = 0, *, at_once: bool) -> None:
        self._inputs, self._at_once, self.is_exhausted = enumerate(inputs, first), at_once, False

    def take(self, count: int, wait: bool) -> list[Numbered]:
        taken = list(self._inputs if self._at_once else islice(self._inputs, count))
        self.is_exhausted = self._at_once or len(taken) < count
        return taken


class _End(NamedTuple):
    error: BaseException | None = None


class _ThreadFeed:
    """Inputs that may be slow to come. A thread reads them, at most a batch ahead of the search.

    It is woken once a batch, since each waking takes a core from the model's threads.
    """

    def __init__(self, inputs: Iterable[Input], check: Callable[[Input], Input]) -> None:
        self.is_exhausted = False
        self.error: BaseException | None = None
        self._check, self._asked, self._batch = check, 0, 0
        self._requests: SimpleQueue[bool] = SimpleQueue()
        self._arrived: SimpleQueue[Numbered | _End] = SimpleQueue()
        reading = (self._read, enumerate(inputs))
        threading.Thread(None, copy_context().run, THREAD_NAME, reading, daemon=True).start()

    def _read(self, inputs: Iterator[Numbered]) -> None:
        try:
            while self._requests.get() and not self.is_exhausted:
                self._arrived.put(next(inputs))
        except StopIteration:
            self._arrived.put(_End())
        except BaseException as error:
            self._arrived.put(_End(error))

    def take(self, count: int, wait: bool) -> list[Numbered]:
        self._batch = max(self._batch, count)
        if self._asked < count:
            for _ in range(self._batch - self._asked):
                self._requests.put(True)
            self._asked = self._batch
        taken: list[Numbered] = []
        while len(taken) < count and not self.is_exhausted:
            try:
                item = self._arrived.get(wait, _GATHER_SECONDS if taken else _POLL_SECONDS)
            except Empty:
                if taken or not wait:
                    break
                continue
            if isinstance(item, _End):
                self.is_exhausted, self.error = True, item.error
            else:
                self._asked -= 1
                taken.append((item[0], self._check(item[1])))
        return taken

    def close(self) -> None:
        self.is_exhausted = True
        self._requests.put(False)


def check_stream(scorer: Scorer, inputs: InputStream) -> Iterable[Input]:
    """A list for inputs that are at hand, and else an iterator. None ends a queue."""
    if not isinstance(inputs, Iterable) and hasattr(inputs, "get_nowait"):
        if inspect.iscoroutinefunction(inputs.get):
            raise BeamstarError("a thread reads the inputs, so give a queue.Queue, not asyncio's")
        return _until_none(inputs.get)
    check_inputs(scorer, inputs)
    iterable = cast(Iterable[Input], inputs)
    return check_arguments(scorer, iterable) if isinstance(iterable, Sized) else iterable


def _until_none(get: Callable[[], Input]) -> Iterator[Input]:
    while (input := get()) is not None:  # `iter(get, None)` would compare an array with None.
        yield input


@contextmanager
def feed_of(scorer: Scorer, inputs: Iterable[Input]) -> Iterator[Feed]:
    """Feeds what `check_stream` gave. An iterator's own error is raised when the block is done."""

    def check(input: Input) -> Input:
        try:
            return input if isinstance(input, Result) else scorer.split_inputs([input])[0]
        except BeamstarError as error:
            return error

    if isinstance(inputs, list):
        yield ListFeed(inputs, at_once=False)
        return
    with closing(_ThreadFeed(inputs, check)) as feed:
        yield feed
    if feed.error:
        raise feed.error


def in_order(outcomes: Iterable[Done]) -> Iterator[Done]:
    """Each outcome as soon as it and those before it have come."""
    early, due = dict[int, Done](), 0
    for done in outcomes:
        early[done.number] = done
        while due in early:
            yield early.pop(due)
            due += 1


def named(index: int, error: BeamstarError) -> BeamstarError:
    """The error, with the input at fault."""
    return BeamstarError(f"input {index + 1} (index {index}): {error}")


def without_search(stop_reason: str, reason: str | None = None) -> Result:
    """The result of an input that was not searched."""
    return Result(
        hypotheses=[],
        optimal=False,
        bound=None,
        expanded=0,
        seconds=0.0,
        stop_reason=stop_reason,
        reason=reason,
    )
