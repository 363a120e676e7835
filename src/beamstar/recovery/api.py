"""`recover`: from a bag to its most probable documents."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from beamstar._support.parallel import count_jobs
from beamstar.errors import BeamstarError
from beamstar.ngram.loading import load_ngram
from beamstar.recovery.bag.index import Bag, pair_counts, word_counts
from beamstar.recovery.bag.length import LengthEstimator, default_estimator
from beamstar.recovery.bag.lexicon import Entry, look_up, split_line
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.cancellation import Halt, map_cancellable, new_halt, time_limit
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.graph.pair_problem import pair_problem
from beamstar.recovery.graph.word_problem import word_problem
from beamstar.recovery.options import MAX_WORDS, RecoveryOptions
from beamstar.recovery.problem import Recovery, RecoveryProblem
from beamstar.recovery.solvers.auto import Solver


def recover(bag: Bag, lm: Any = None, *, jobs: int | None = None, **options: Any) -> Recovery:
    """Find the most probable document that has the index `bag`.

    `bag` is a line of words, the words, or `{word: count}`. `lm` is an `NgramModel`, a model's
    file, or None for the default English model. `options` are the fields of `RecoveryOptions`.
    One bag uses several threads, `jobs`, only with a neural model.
    """
    [result] = map_cancellable(Recoverer(lm, RecoveryOptions(**options), jobs), [bag], 1)
    return result


def recover_all(
    bags: Iterable[Bag], lm: Any = None, *, jobs: int | None = None, **options: Any
) -> Iterator[Recovery]:
    """Recover each bag on `jobs` threads, by default one a core, and yield the results in order."""
    recoverer = Recoverer(lm, RecoveryOptions(**options), jobs)
    return map_cancellable(recoverer, bags, recoverer.jobs)


class Recoverer:
    """A model and options, loaded once. Call it on a bag, from any thread."""

    def __init__(self, lm: Any, options: RecoveryOptions, jobs: int | None = None) -> None:
        self.options, threads = options, count_jobs(jobs)
        self.jobs = threads if options.neural is None else 1
        """Bags to work on at once. A neural model spends the cores on one bag."""
        self.stop_words = StopWords((), built_in=False)
        self._estimator: Any = options.estimator
        if options.kind == "stopwords":
            self.stop_words = load_stop_words(options.stop_words)
        if options.kind in ("stopwords", "indicator") and self._estimator is None:
            self._estimator = default_estimator()
        if self._estimator is not None and not isinstance(self._estimator, LengthEstimator):
            self._estimator = LengthEstimator.load(self._estimator)
        self.lm = load_ngram(lm)
        self._neural = None
        if options.neural is not None:
            from beamstar.recovery.neural.search import load_causal

            self._neural = load_causal(options.neural, threads)
        self._fillers = [
            entry.text
            for entry in look_up(self.lm, self.stop_words.words)
            if entry.word > 0 or not self.stop_words.built_in or entry.text in self.stop_words.own
        ]
        self._ratio = self._estimator.ratio(self.lm, self.stop_words) if self._fillers else 1.0

    def __call__(
        self, bag: Bag, halt: Halt | None = None, length: int | None = None, observer: Any = None
    ) -> Recovery:
        """Recover `bag`. Setting `halt` ends the search; the other two override the options."""
        started, options = time.perf_counter(), self.options
        halt = new_halt() if halt is None else halt
        if length:
            options = replace(options, length=length)
        if observer is not None:
            options = replace(options, observer=observer)
        with time_limit(halt, options.time_limit):
            problem = self.compile(bag, options)
            solver = Solver(problem, self.lm, options, halt)
            if self._neural is None or problem.space.quota.length == 0:
                outcome = solver.run()
            else:
                from beamstar.recovery.neural.search import NeuralSearch

                guide = None if options.future_cost == "lagrangian" else solver.future()
                outcome = NeuralSearch(problem, self._neural, options, halt).run(guide)
        seconds = time.perf_counter() - started
        return replace(
            outcome, seconds=seconds, unknown=problem.unknown, notes=tuple(problem.notes)
        )

    def compile(self, bag: Bag, options: RecoveryOptions | None = None) -> RecoveryProblem:
        """The problem that `bag` poses."""
        options = options or self.options
        if options.kind == "bigrams":
            if pairs := pair_counts(bag):
                return pair_problem(self.lm, pairs, options)
            bag = ""
        counts = word_counts(
            bag, lambda line: split_line(self.lm, line), presence=options.kind == "indicator"
        )
        distinct = look_up(self.lm, sorted(counts))
        entries = [entry for entry in distinct for _ in range(counts[entry.text])]
        length = self._length(entries, options)
        return word_problem(self.lm, entries, self._fillers, length, options)

    def _length(self, entries: list[Entry], options: RecoveryOptions) -> int:
        """The document's number of tokens: known, given or estimated."""
        size = len(entries)
        if not size:
            return 0
        if options.length is not None:
            if options.length < size:
                raise BeamstarError(
                    f"a length of {options.length} cannot hold the bag's {size} tokens"
                )
            return options.length
        words = [entry.word for entry in entries if entry.word != NONE]
        estimate = round(len(words) * self._ratio)
        if options.kind == "indicator" and len(words) > 1:
            estimate = self._estimator.from_presence(self.lm, words)
        return min(size + max(0, estimate - len(words)), MAX_WORDS)
