"""Beam search with a causal neural model, a word at a time, with the index as its constraint.

The objective is the neural log-probability plus `ngram_weight` times the n-gram one. The neural
model cannot see ahead, so a future cost says what the unused words will score.
"""

from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bounds.lagrangian import FutureCost, lagrangian_bound
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import Float64s
from beamstar.recovery.graph.stepper import PrefixState, Stepper
from beamstar.recovery.neural.future_cost import blended, later_subwords, neural_bigrams
from beamstar.recovery.neural.subwords import OPENING, Form, Writer
from beamstar.recovery.options import NEURAL_BEAM_WIDTH, RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import Ordering, Recovery
from beamstar.recovery.solvers.replay import PRUNED_SHOWN, last_step, words_of
from beamstar.search.observer import Prefix, Step
from beamstar.search.scorer import Scorer, State, tokenizer_of

_TWINS = 3  # prefixes kept that differ only before their last two words
_NEUTRAL = "..."  # a context that favours no word

# The future cost stands in for the neural score with this mix of n-grams and neural bigrams. It is
# scaled down because a model with its whole context tells words apart less than either.
_NGRAM_SHARE, _BIGRAM_SHARE, _SCALE = 0.35, 0.6, 0.9


class _Prefix(NamedTuple):
    forms: tuple[Form, ...]
    place: PrefixState
    neural: float
    handle: State  # the neural model's state
    firsts: Float64s  # [forms] the neural log-probability of each form's first subword, from here


class _Choice(NamedTuple):
    row: int  # of the beam
    pick: int  # of the forms
    neural: float
    rank: float


class NeuralSearch:
    """One search. It proves its answer only if it drops no prefix."""

    def __init__(
        self, problem: RecoveryProblem, scorer: Scorer, options: RecoveryOptions, halt: Halt
    ) -> None:
        self._problem, self._options, self._halt = problem, options, halt
        self._width = 1 if options.search == "greedy" else options.beam_width or NEURAL_BEAM_WIDTH
        self._writer = Writer(problem, scorer)
        is_subwords = not tokenizer_of(scorer).has_whole_words
        self._root, self._neutral = scorer.start(["", _NEUTRAL if is_subwords else ""])
        self._later = later_subwords(self._writer, self._neutral)
        self._is_exhaustive, self._is_cancelled = True, False

    def run(self, future: FutureCost | None) -> Recovery:
        """Search, guided by `future`, or without one by the Lagrangian future cost."""
        space, weight = self._problem.space, self._options.ngram_weight
        scale = _SCALE if future is None else 1 + weight
        if future is None:
            bigrams = neural_bigrams(self._writer, self._root, self._neutral, self._later)
            guide = blended(space.automaton, _NGRAM_SHARE + weight, _BIGRAM_SHARE * bigrams)
            future = lagrangian_bound(guide, space.counters, self._halt)
        stepper, expanded = Stepper(space, future), 0
        [firsts] = self._writer.read([self._root], [()]).firsts
        beam = [_Prefix((), stepper.start, 0.0, self._root, firsts)]
        for left in range(space.counters.length, 0, -1):
            expanded += len(beam)
            beam = self._extend(beam, stepper, scale, left)
        hypotheses = self._finish(beam)
        unproved = (
            "cancelled" if self._is_cancelled else "time_limit" if self._halt[0] else "finished"
        )
        return Recovery(
            hypotheses=hypotheses,
            optimal=self._is_exhaustive,
            bound=hypotheses[0].score if self._is_exhaustive else None,
            expanded=expanded,
            seconds=0.0,
            stop_reason="proved" if self._is_exhaustive else unproved,
        )

    def _finish(self, beam: list[_Prefix]) -> list[Ordering]:
        found: dict[tuple[str, ...], Ordering] = {}
        for prefix in beam:
            ngram = prefix.place.log_prob + self._problem.space.automaton.end[prefix.place.state]
            score = float(prefix.neural + self._options.ngram_weight * ngram)
            draft = next(self._problem.spell(np.array([form.symbol for form in prefix.forms])))
            new = Ordering.of(draft, prefix.neural, score)
            if new.tokens not in found or new.score > found[new.tokens].score:
                found[new.tokens] = new
        best = sorted(found.values(), key=lambda ordering: -ordering.score)[: self._options.n_best]
        if self._options.observer is not None:
            self._options.observer(last_step(len(beam[0].forms) + 1, best))
        return best

    def _extend(
        self, beam: list[_Prefix], stepper: Stepper, scale: float, left: int
    ) -> list[_Prefix]:
        """The next beam. A form's later subwords are estimated to choose it, and then read."""
        writer, moves = self._writer, stepper.moves([prefix.place for prefix in beam], left)
        places = np.array([p.forms[-1].next_place if p.forms else OPENING for p in beam])
        is_open = (moves.weight > -np.inf)[:, writer.symbol] & (writer.place == places[:, None])
        rows, picks = np.nonzero(is_open)
        cells = rows, writer.symbol[picks]
        neural = np.array([p.neural + p.firsts for p in beam])[rows, picks] + self._later[picks]
        ngram = np.array([p.place.log_prob for p in beam])[rows] + moves.weight[cells]
        rank = neural + self._options.ngram_weight * ngram + scale * moves.future[cells]
        order = np.argsort(-rank, kind="stable")
        ranked = list(
            map(
                _Choice._make,
                zip(*(a[order].tolist() for a in (rows, picks, neural, rank)), strict=True),
            )
        )
        chosen = self._choose(beam, ranked)
        if self._options.observer is not None:
            self._show(beam, ranked, chosen)
        forms = [writer.forms[choice.pick] for choice in chosen]
        reading = writer.read(
            [beam[choice.row].handle for choice in chosen],
            [writer.closing(form) if left == 1 else form.subwords for form in forms],
            onward=left > 1,
        )
        return [
            _Prefix(
                forms=(*beam[row].forms, form),
                place=stepper.after(beam[row].place, moves, (row, form.symbol)),
                neural=float(beam[row].neural + beam[row].firsts[pick] + later),
                handle=handle,
                firsts=firsts,
            )
            for (row, pick, *_), form, handle, later, firsts in zip(
                chosen, forms, *reading, strict=True
            )
        ]

    def _choose(self, beam: list[_Prefix], ranked: list[_Choice]) -> list[_Choice]:
        """The best extensions. Where room is short, near twins give way to different prefixes."""
        width = 1 if self._halt[0] or self._is_cancelled else self._width
        if len(ranked) <= width:
            return ranked
        self._is_exhaustive = False
        chosen, taken = [], set()
        twins: Counter[object] = Counter()
        for choice in ranked:
            parent, symbol = beam[choice.row], self._writer.forms[choice.pick].symbol
            if (choice.row, symbol) in taken:  # in a likelier casing
                continue
            taken.add((choice.row, symbol))
            ending = parent.place.key.tobytes(), parent.forms and parent.forms[-1].symbol, symbol
            twins[ending] += 1
            if twins[ending] <= max(_TWINS, self._options.n_best):
                chosen.append(choice)
                if len(chosen) == width:
                    break
        return chosen

    def _show(self, beam: list[_Prefix], ranked: list[_Choice], chosen: list[_Choice]) -> None:
        def shown(choice: _Choice) -> Prefix:
            forms = (*beam[choice.row].forms, self._writer.forms[choice.pick])
            words = words_of(self._problem, [form.symbol for form in forms])
            return Prefix(words, choice.neural, choice.rank)

        kept = list(map(shown, chosen))
        alive = {prefix.tokens for prefix in kept}
        dropped = (prefix for prefix in map(shown, ranked) if prefix.tokens not in alive)
        pruned = list(islice(dropped, PRUNED_SHOWN))
        step = Step(input=0, number=len(beam[0].forms) + 1, kept=kept, pruned=pruned, finished=[])
        if self._options.observer is not None:
            self._options.observer(step)
        self._is_cancelled |= step.cancelled
