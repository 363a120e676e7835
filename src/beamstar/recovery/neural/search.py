"""Recovery with a causal neural model: which searches run, and which documents they return.

A bag with few orderings has them all read, which proves the answer. Any other is searched with the
model's draft, by `refinement`, by `beam`, or by one after the other, and its outputs are rescored.
"""

from itertools import islice

import numpy as np

from beamstar._support.progress import Advance
from beamstar.recovery.bounds.lagrangian import FutureCost, per_word
from beamstar.recovery.cancellation import CANCELLED, Halt, new_halt
from beamstar.recovery.graph.automaton import Integers
from beamstar.recovery.graph.space import Space
from beamstar.recovery.graph.stepper import Stepper
from beamstar.recovery.neural.beam import NeuralBeam
from beamstar.recovery.neural.future_cost import SCALE, blended_future_cost
from beamstar.recovery.neural.output import ordering_of
from beamstar.recovery.neural.refinement import USUAL_ROWS_PER_WORD, Refinement
from beamstar.recovery.neural.task import NeuralTask, ScoredPath
from beamstar.recovery.options import LONGEST_SENTENCE, NEURAL_BEAM_WIDTH, RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import Ordering, Recovery
from beamstar.recovery.sampling.breaks import cut_run_ons
from beamstar.recovery.sampling.consensus import Agreement
from beamstar.recovery.solvers.beam import beam_pass
from beamstar.recovery.solvers.replay import last_step, replay_steps
from beamstar.search.scorer import Scorer

PROGRESS_STEPS = 100

# The work of each effort, in model rows relative to `normal`. `normal` takes a little longer than a
# beam of 32 in float32.
_EFFORT = {"low": 0.3, "normal": 1.0, "high": 4.0}
_ROWS_PER_WORD, _ROWS_PER_PAIR = 10, 2.8  # A short bag needs fewer than the usual rows a word.
_SHORT_EFFORT, _WORDS_PER_EFFORT = 2.5, 10  # The likely orderings of a short bag are soon all read.
_ROWS_PER_SLOT = 3  # With a beam width: the rows for each word and slot, the beam's own included.
_MOST_CELLS = 150_000_000  # Rows times words in the surrogate, at about 8 bytes each.
_OPENING_WIDTH, _ADAPTED_WIDTH = 16, 128
_LONGEST_OUTPUT_SENTENCE = 34
_LONGEST_AFTER_A_HALT = 100  # words; for more, the consensus would overrun a time limit too far


def beam_width(options: RecoveryOptions) -> int:
    """The neural beam's width, and the most orderings that are all read."""
    if options.search == "greedy":
        return 1
    return options.beam_width or round(NEURAL_BEAM_WIDTH * _EFFORT[options.effort] ** 1.2)


def all_paths(space: Space, most: int) -> list[Integers] | None:
    """Every path of `space`, or None if it has more than `most`."""
    free = per_word(
        space.automaton, space.counters, np.zeros(len(space.counters.counts)), 0.0, admissible=False
    )
    stepper = Stepper(space, free)
    prefixes: list[tuple[int, ...]] = [()]
    states = [stepper.start]
    for left in range(space.counters.length, 0, -1):
        moves = stepper.moves(states, left)
        cells = np.argwhere(moves.weight > -np.inf).tolist()
        if len(cells) > most:  # No prefix is a dead end, so the paths are no fewer.
            return None
        prefixes = [(*prefixes[row], symbol) for row, symbol in cells]
        states = [stepper.after(states[row], moves, (row, symbol)) for row, symbol in cells]
    return list(map(np.array, prefixes))


class NeuralSearch:
    """One search of one problem."""

    def __init__(
        self,
        problem: RecoveryProblem,
        scorer: Scorer,
        options: RecoveryOptions,
        halt: Halt,
        threads: int,
        advance: Advance,
    ) -> None:
        self._options, self._halt, self._threads, self._advance = options, halt, threads, advance
        self._width, length = beam_width(options), problem.space.counters.length
        if options.beam_width or options.search != "auto":
            rows_a_word = _ROWS_PER_SLOT * self._width
        else:
            usual = min(_ROWS_PER_WORD + _ROWS_PER_PAIR * length, USUAL_ROWS_PER_WORD)
            effort = min(_EFFORT[options.effort], max(_SHORT_EFFORT, length / _WORDS_PER_EFFORT))
            rows_a_word = round(max(usual * effort, 2 * options.n_best))
        self._rows = min(rows_a_word * length, _MOST_CELLS // len(set(problem.texts)))
        self._paths = all_paths(problem.space, self._width)
        self._task = NeuralTask(
            problem, scorer, options.ngram_weight, self._rows, rough=self._paths is None
        )
        self._reported, self._steps, self._is_cancelled = 0, 0, False

    def run(self, future: FutureCost, *, is_adapted: bool = False) -> Recovery:
        """Search. `future` is the n-gram future cost that the options name.

        N-grams that examples have adapted may know more than the neural model, so their own best
        ordering is then a start too.
        """
        task, options = self._task, self._options
        uses_beam = options.search != "auto" or options.beam_width or options.heuristic
        length = task.space.counters.length
        if uses_beam:
            starts = self._neural_beam(future, self._width)
        elif self._paths is None and length <= LONGEST_SENTENCE:
            # In one sentence a beam rarely leaves bad words for last, and it informs the surrogate
            # more.
            starts = self._neural_beam(future, max(1, self._rows // (_ROWS_PER_SLOT * length)))
        else:
            starts = self._ngram_beam(future)
        if is_adapted and not self._halt[0]:
            found = beam_pass(task.space, future, _ADAPTED_WIDTH, 1, -np.inf, new_halt())
            starts += islice(found.paths(), 1)
        task.score(starts[:1], new_halt())  # There is always an answer.
        task.score([*starts, *(self._paths or ())], self._halt)
        is_proved = self._paths is not None and all(p.tobytes() in task.scored for p in self._paths)
        if is_proved:
            ranked = task.ranked()
            paths = [found.path for found in ranked]
            agreement = Agreement(
                task.symbols, len(task.words), paths, task.posterior(ranked).tolist()
            )
        else:
            agreement, ranked = self._sample(
                refines=options.search == "auto" and not self._is_cancelled
            )
        hypotheses = self._hypotheses(ranked, agreement)
        self._report(1.0)
        if options.observer is not None:
            options.observer(last_step(self._steps + 1, hypotheses))
        unproved = "finished" if options.search != "auto" else "budget"
        unproved = (
            "cancelled" if self._is_cancelled else "time_limit" if self._halt[0] else unproved
        )
        return Recovery(
            hypotheses=hypotheses,
            optimal=is_proved,
            proved_ranks=len(hypotheses) if is_proved else 0,
            bound=hypotheses[0].score if is_proved else None,
            expanded=task.writer.cache.computed,
            seconds=0.0,
            stop_reason="proved" if is_proved else unproved,
        )

    def _neural_beam(self, future: FutureCost, width: int) -> list[Integers]:
        task, options, scale = self._task, self._options, 1 + self._task.ngram_weight
        if options.future_cost == "lagrangian":
            future, scale = blended_future_cost(task, self._halt), SCALE
        beam = NeuralBeam(task, future, scale, options.observer)
        paths = beam.run(
            width,
            options.n_best,
            self._halt,
            lambda: self._report(task.writer.cache.computed / self._rows),
        )
        self._steps, self._is_cancelled = len(paths[0]), beam.is_cancelled
        return paths

    def _ngram_beam(self, future: FutureCost) -> list[Integers]:
        """The best n-gram orderings, as a start. Short sentences are read in fewer calls."""
        options, space = self._options, self._task.space
        width = 1 if self._halt[0] else max(_OPENING_WIDTH, options.n_best)
        found = beam_pass(space, future, width, options.n_best, -np.inf, new_halt())
        if options.observer is not None:
            self._steps, self._is_cancelled = replay_steps(
                self._task.problem, future, found, options.observer
            )
        objective = self._task.surrogate_objective(self._task.ngram_weight)
        paths = islice(found.paths(), options.n_best)
        return [cut_run_ons(objective, path, _LONGEST_OUTPUT_SENTENCE) for path in paths]

    def _sample(self, *, refines: bool) -> tuple[Agreement, list[ScoredPath]]:
        """What the likely orderings agree on, and the documents to give, best first."""
        task = self._task
        refinement = Refinement(task, task.ranked()[0].path, self._rows, self._threads)
        if refines:
            refinement.run(self._halt, self._report)
        # The consensus costs little and gains much, so a time limit does not cut it out.
        is_long = task.space.counters.length > _LONGEST_AFTER_A_HALT
        halt = new_halt() if self._halt[0] not in (0, CANCELLED) and not is_long else self._halt
        agreement, ranked = refinement.agreement(halt), task.ranked()
        if not refines or self._options.n_best > 1:
            return agreement, ranked
        consensus = agreement.consensus(task.space, ranked[0].path, halt)
        consensus = cut_run_ons(
            task.surrogate_objective(task.ngram_weight), consensus, _LONGEST_OUTPUT_SENTENCE
        )
        task.score([consensus], halt)
        return agreement, [task.scored.get(consensus.tobytes(), ranked[0])]

    def _hypotheses(self, ranked: list[ScoredPath], agreement: Agreement) -> list[Ordering]:
        task, distinct = self._task, dict[tuple[int, ...], ScoredPath]()
        for found in ranked:  # Some differ in their breaks alone.
            distinct.setdefault(sum(task.symbols.sentences(found.path), ()), found)
            if len(distinct) == self._options.n_best:
                break
        best = list(distinct.values())
        if self._paths is None:
            best = sorted(task.rescore(best), key=lambda found: -found.score)
        return [ordering_of(task, found, agreement) for found in best]

    def _report(self, share: float) -> None:
        steps = min(int(share * PROGRESS_STEPS), PROGRESS_STEPS)
        if steps > self._reported:
            self._advance(steps - self._reported)
            self._reported = steps
