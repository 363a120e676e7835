"""The models and options of a recovery, and the steps that each bag goes through."""

import time
from dataclasses import replace

from beamstar._support.files import FilePath
from beamstar._support.parallel import count_jobs
from beamstar.errors import BeamstarError
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.index import Bag, pair_counts, word_counts
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.lexicon import BagToken, look_up, split_line
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.builders.pair_problem import pair_problem
from beamstar.recovery.builders.word_problem import word_problem
from beamstar.recovery.cancellation import Halt, new_halt, time_limit
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.options import MAX_WORDS, RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import Recovery
from beamstar.recovery.solvers.auto import NgramSolver
from beamstar.search.observer import Observer, Step


class Recoverer:
    """A model and options, loaded once. Call it on a bag, from any thread."""

    def __init__(
        self, lm: NgramModel | FilePath | None, options: RecoveryOptions, jobs: int | None = None
    ) -> None:
        self.options, threads = options, count_jobs(jobs)
        self.jobs = threads if options.neural is None else 1
        """Bags to work on at once. A neural model spends the cores on one bag."""
        self.stop_words = StopWords((), built_in=False)
        if options.kind == "stopwords":
            self.stop_words = load_stop_words(options.stop_words)
        self._estimator = load_estimator(options.estimator)
        self.lm = load_ngram(lm)
        self._neural = None
        if options.neural is not None:
            from beamstar.recovery.neural.loading import load_causal

            self._neural = load_causal(options.neural, threads)
        self._fillers = [
            entry.text
            for entry in look_up(self.lm, self.stop_words.words)
            if entry.word > 0 or not self.stop_words.built_in or entry.text in self.stop_words.own
        ]
        self._ratio = self._estimator.ratio(self.lm, self.stop_words) if self._fillers else 1.0

    def __call__(
        self,
        bag: Bag,
        halt: Halt | None = None,
        length: int | None = None,
        observer: Observer | None = None,
        *,
        index: int = 0,
    ) -> Recovery:
        """Recover `bag`. Setting `halt` ends the search.

        `length` and `observer` override the options. `index` is the `input` of each `Step`.
        """
        started, options = time.perf_counter(), self.options
        halt = new_halt() if halt is None else halt
        if length:
            options = replace(options, length=length)
        if (observer := options.observer if observer is None else observer) is not None:
            options = replace(options, observer=_for_input(observer, index))
        with time_limit(halt, options.time_limit):
            problem = self.compile(bag, options)
            solver = NgramSolver(problem, self.lm, options, halt)
            if self._neural is None or problem.space.counters.length == 0:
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

    def _length(self, entries: list[BagToken], options: RecoveryOptions) -> int:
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


def _for_input(observer: Observer, index: int) -> Observer:
    """`observer`, told which input each step belongs to."""

    def observe(step: Step) -> object:
        step.input = index
        return observer(step)

    return observe
