"""The models and options of a recovery, and the steps that each bag goes through."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Progress, no_advance, no_progress
from beamstar.io.files import FilePath
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.adaptation.adapted import BagModel
from beamstar.recovery.bag.index import Bag
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.builders.problems import ProblemBuilder, Problems
from beamstar.recovery.cancellation import Halt, new_halt, time_limit
from beamstar.recovery.confidence import LazyConfidence, estimate, estimate_neural
from beamstar.recovery.options import Kind, KnownWords, RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import Ordering, Recovery
from beamstar.recovery.solvers.auto import TIE, NgramSolver
from beamstar.recovery.solvers.labels import LabelPool
from beamstar.search.observer import Observer, Step
from beamstar.search.result import count_proved
from beamstar.search.scorer import Scorer

_WORDS_NAMED = 12
# A capitalised chunk goes first if that lowers the score by less than this, in nats. Moving
# "yesterday" to the front costs less, and moving a name costs more.
_CAPITAL_WORTH = 2.0


class Recoverer:
    """A model and options, loaded once. Call it on a bag, from any thread."""

    def __init__(
        self, lm: NgramModel | FilePath | None, options: RecoveryOptions, jobs: int | None = None
    ) -> None:
        self.options, self._threads = options, count_jobs(jobs)
        self.jobs = self._threads if options.neural is None else 1
        """Bags to work on at once. A neural model spends the cores on one bag."""
        self.stop_words = StopWords((), built_in=False)
        if options.kind == "stopwords":
            self.stop_words = load_stop_words(options.stop_words)
        self.lm = load_ngram(lm)
        self.examples = None
        if options.examples is not None:
            from beamstar.recovery.adaptation.examples import load_examples

            self.examples = load_examples(self.lm, options.examples)
        self.builder = ProblemBuilder(self.lm, self.stop_words, options, self.examples)
        self._pool = LabelPool()
        self._neural = None
        if options.neural is not None:
            from beamstar.recovery.neural.loading import load_causal

            self._neural = load_causal(options.neural, self._threads)

    def __call__(
        self,
        bag: Bag,
        halt: Halt | None = None,
        length: int | None = None,
        observer: Observer | None = None,
        *,
        index: int = 0,
        keep: Iterable[KnownWords] = (),
        progress: Progress | None = None,
    ) -> Recovery:
        """Recover `bag`. Setting `halt` ends the search.

        `length` and `observer` override the options, and `keep` adds to them. `index` is the
        `input` of each `Step`.
        """
        options = self.options
        if length:
            options = replace(options, length=length)
        if keep:
            options = replace(options, keep=(*options.kept_runs, *keep))
        if (observer := options.observer if observer is None else observer) is not None:
            options = replace(options, observer=_for_input(observer, index))
        return self.solve(bag, options, new_halt() if halt is None else halt, progress)

    def solve(
        self,
        bag: Bag,
        options: RecoveryOptions,
        halt: Halt,
        progress: Progress | None = None,
        lm: NgramModel | None = None,
    ) -> Recovery:
        """Recover `bag` under `options`, whose models, examples and stop words must be this one's.

        `lm` is a model that is already adapted, to use instead of adapting one to `bag`.
        """
        started = time.perf_counter()
        with time_limit(halt, options.time_limit):
            problems = self._choose_start(self.builder(bag, options, lm), halt)
            is_empty = problems.layouts[0].space.counters.length == 0
            if self._neural is None or is_empty:
                found = self._search_ngrams(problems, options, halt)
            else:
                found = self._search_neurally(self._neural, problems, options, halt, progress)
                judge = problems.lm
                if isinstance(judge, BagModel):  # Confidences need its bonuses at their own scale.
                    judge = self.builder(bag, replace(options, neural=None), lm).lm
                found = _with_neural_confidence(found, judge, options.kind, halt)
        self.lm.check_unchanged()
        return replace(
            found,
            seconds=time.perf_counter() - started,
            unknown=problems.layouts[0].unknown,
            notes=(*problems.notes, *found.notes, *_arbitrary_note(found.hypotheses[0])),
        )

    def compile(self, bag: Bag, options: RecoveryOptions | None = None) -> RecoveryProblem:
        """The problem that `bag` poses; with known text that can overlap, the first of them."""
        return self.builder(bag, options or self.options).layouts[0]

    def _choose_start(self, problems: Problems, halt: Halt) -> Problems:
        """Decide by score whether a capital marks the start: `May I go`, but `I left in May`."""
        if problems.unmarked is None:
            return problems
        marked, free = (
            max(self._quick_scores(each, halt)) for each in (problems, problems.unmarked)
        )
        return problems if marked > free - _CAPITAL_WORTH else problems.unmarked

    def _quick_scores(self, problems: Problems, halt: Halt) -> list[float]:
        quick = RecoveryOptions(effort="low")
        solvers = (NgramSolver(problem, problems.lm, quick, halt) for problem in problems.layouts)
        return [solver.run().hypotheses[0].score for solver in solvers]

    def _search_ngrams(self, problems: Problems, options: RecoveryOptions, halt: Halt) -> Recovery:
        lm = problems.lm
        results = [
            NgramSolver(problem, lm, _watching(options, number == 0), halt, self._pool).run()
            for number, problem in enumerate(problems.layouts)
        ]
        found = _best_of(results, problems.is_complete, options.n_best)
        hypotheses = [
            replace(
                ordering,
                confidence=LazyConfidence(partial(estimate, lm, ordering, options.kind)),
            )
            for ordering in found.hypotheses
        ]
        return replace(found, hypotheses=hypotheses)

    def _search_neurally(
        self,
        scorer: Scorer,
        problems: Problems,
        options: RecoveryOptions,
        halt: Halt,
        progress: Progress | None,
    ) -> Recovery:
        from beamstar.recovery.neural.search import (
            PROGRESS_STEPS,
            NeuralSearch,
            all_paths,
            beam_width,
        )

        lm, layouts, is_complete = problems.lm, problems.layouts, problems.is_complete
        if len(layouts) > 1 and not all(all_paths(p.space, beam_width(options)) for p in layouts):
            # No proof is in reach, so the n-grams choose one layout for all the work.
            scores = self._quick_scores(problems, halt)
            layouts, is_complete = [layouts[scores.index(max(scores))]], False
        results = []
        with (progress or no_progress)("Searching", PROGRESS_STEPS) as advance:
            for number, problem in enumerate(layouts):
                future = NgramSolver(problem, lm, options, halt).future()
                own, report = _watching(options, number == 0), no_advance if number else advance
                search = NeuralSearch(problem, scorer, own, halt, self._threads, report)
                results.append(search.run(future, is_adapted=isinstance(lm, BagModel)))
        return _best_of(results, is_complete, options.n_best)


def _with_neural_confidence(found: Recovery, lm: NgramModel, kind: Kind, halt: Halt) -> Recovery:
    """Turn the shares of the samples, which the search left in `confidence`, into probabilities."""

    def probs(ordering: Ordering) -> list[float]:
        if halt[0]:  # Chains that were stopped early agree only because they hardly moved.
            return estimate(lm, ordering, kind)
        return estimate_neural(lm, ordering, kind, ordering.confidence)

    hypotheses = [replace(h, confidence=tuple(probs(h))) for h in found.hypotheses]
    return replace(found, hypotheses=hypotheses)


def _best_of(results: list[Recovery], is_complete: bool, n_best: int) -> Recovery:
    """One result from those of the layouts. A bound holds only if every layout has one."""
    if len(results) == 1 and is_complete:
        return results[0]
    distinct: dict[tuple[str, ...], Ordering] = {}
    for ordering in sorted((h for r in results for h in r.hypotheses), key=lambda h: -h.score):
        distinct.setdefault(ordering.tokens, ordering)
    hypotheses = list(distinct.values())[:n_best]
    bounds = [result.bound for result in results if result.bound is not None]
    bound = max(bounds) if is_complete and len(bounds) == len(results) else None
    optimal = bound is not None and bound <= hypotheses[0].score + TIE
    reasons = [result.stop_reason for result in results if result.stop_reason != "proved"]
    is_proved = optimal and (n_best == 1 or not reasons)
    # What a layout does not list scores no more than its last proved rank.
    unlisted = [
        r.hypotheses[r.proved_ranks - 1].score if r.proved_ranks else r.bound or 0.0
        for r in results
        if r.stop_reason != "proved"
    ]
    return Recovery(
        hypotheses=hypotheses,
        optimal=optimal,
        proved_ranks=count_proved(hypotheses, max(unlisted, default=-math.inf) - TIE),
        bound=hypotheses[0].score if optimal else bound,
        expanded=sum(result.expanded for result in results),
        seconds=0.0,
        stop_reason="proved" if is_proved else reasons[-1] if reasons else "budget",
        notes=()
        if is_complete
        else ("the known pieces can overlap in more ways than were searched",),
    )


def _arbitrary_note(ordering: Ordering) -> list[str]:
    words = list(dict.fromkeys(ordering.tokens[position] for position in ordering.arbitrary))
    named = " ".join(words[:_WORDS_NAMED]) + (" ..." if len(words) > _WORDS_NAMED else "")
    return (
        [f"the order of these unknown words among themselves is arbitrary: {named}"]
        if words
        else []
    )


def _watching(options: RecoveryOptions, is_watched: bool) -> RecoveryOptions:
    """An observer follows one search: that of the first layout."""
    return options if is_watched else replace(options, observer=None)


def _for_input(observer: Observer, index: int) -> Observer:
    """Wrap `observer` so that each step's `input` is `index`."""

    def observe(step: Step) -> object:
        step.input = index
        return observer(step)

    return observe
