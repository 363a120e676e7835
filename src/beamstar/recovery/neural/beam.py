"""Beam search with a neural model, a word at a time, with the index as its constraint.

The neural model cannot see ahead, so a future cost says what the unused words will score.
"""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bounds.lagrangian import FutureCost
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers
from beamstar.recovery.graph.stepper import PrefixState, Stepper
from beamstar.recovery.neural.task import NeuralTask
from beamstar.recovery.neural.writer import WrittenPrefix
from beamstar.recovery.solvers.replay import PRUNED_SHOWN, words_of
from beamstar.search.observer import Observer, Prefix, Step

_NEAR_DUPLICATES = 3  # the most prefixes kept that differ only before their last two words


class _BeamEntry(NamedTuple):
    symbols: tuple[int, ...]
    state: PrefixState
    log_prob: float  # the neural one, of all its sentences
    sentence: WrittenPrefix


class _Extension(NamedTuple):
    row: int  # of the beam
    symbol: int
    log_prob: float
    rank: float


class NeuralBeam:
    """One pass. Prefixes are ranked by their score plus `scale` times the `future` cost."""

    def __init__(
        self, task: NeuralTask, future: FutureCost, scale: float, observer: Observer | None
    ) -> None:
        self._task, self._scale, self._observer = task, scale, observer
        self._stepper = Stepper(task.space, future)
        self._ending = np.append(np.log(task.writer.probs.bigrams[:, -1]), 0.0)
        self.is_cancelled = False

    def run(
        self, width: int, n_best: int, halt: Halt, report: Callable[[], None]
    ) -> list[Integers]:
        """The paths of the last beam. After a halt it goes on with width 1."""
        beam = [_BeamEntry((), self._stepper.start, 0.0, self._task.writer.start)]
        for left in range(self._task.space.counters.length, 0, -1):
            beam = self._extend(beam, left, 1 if halt[0] or self.is_cancelled else width, n_best)
            report()
        return [np.array(entry.symbols) for entry in beam]

    def _extend(
        self, beam: list[_BeamEntry], left: int, width: int, n_best: int
    ) -> list[_BeamEntry]:
        """The next beam. A word's score is estimated to choose it, and then read."""
        task, (word, before, after) = self._task, self._task.symbols
        moves = self._stepper.moves([entry.state for entry in beam], left)
        log_prob = np.array([entry.log_prob + self._estimates(entry.sentence) for entry in beam])
        rows, symbols = np.nonzero(moves.weight > -np.inf)
        ngram = (
            np.array([entry.state.log_prob for entry in beam])[rows] + moves.weight[rows, symbols]
        )
        neural = log_prob[rows, symbols]
        rank = neural + task.ngram_weight * ngram + self._scale * moves.future[rows, symbols]
        order = np.argsort(-rank, kind="stable")
        columns = (column[order].tolist() for column in (rows, symbols, neural, rank))
        ranked = list(map(_Extension._make, zip(*columns, strict=True)))
        chosen = _choose(beam, ranked, width, max(_NEAR_DUPLICATES, n_best))
        self._show(beam, ranked, chosen)

        entries = [
            self._end_sentence(beam[e.row]) if before[e.symbol] else beam[e.row] for e in chosen
        ]
        adding = [number for number, e in enumerate(chosen) if word[e.symbol] != NONE]
        words = [int(word[chosen[number].symbol]) for number in adding]
        following = [
            len(task.words) if after[chosen[n].symbol] or left == 1 else NONE for n in adding
        ]
        written = task.writer.extend([entries[n].sentence for n in adding], words, following)
        for number, sentence in zip(adding, written, strict=True):
            entry = entries[number]
            gained = sentence.log_prob - entry.sentence.log_prob
            entries[number] = entry._replace(log_prob=entry.log_prob + gained, sentence=sentence)
        return [
            (self._end_sentence(entry) if after[symbol] else entry)._replace(
                symbols=(*entry.symbols, symbol),
                state=self._stepper.after(entry.state, moves, (row, symbol)),
            )
            for entry, (row, symbol, _, _) in zip(entries, chosen, strict=True)
        ]

    def _estimates(self, sentence: WrittenPrefix) -> Float64s:
        """[symbols] About what each would score after `sentence`."""
        writer, (word, before, after) = self._task.writer, self._task.symbols
        here, afresh = writer.next_words(sentence), writer.next_words(writer.start)
        scores = np.where(word == NONE, 0.0, np.where(before, afresh[word], here[word]))
        return (
            scores + before * (here[-1] if sentence.choices else 0.0) + after * self._ending[word]
        )

    def _end_sentence(self, entry: _BeamEntry) -> _BeamEntry:
        writer = self._task.writer
        end = float(writer.next_words(entry.sentence)[-1]) if entry.sentence.choices else 0.0
        return entry._replace(log_prob=entry.log_prob + end, sentence=writer.start)

    def _show(
        self, beam: list[_BeamEntry], ranked: list[_Extension], chosen: list[_Extension]
    ) -> None:
        if self._observer is None:
            return

        def shown(extension: _Extension) -> Prefix:
            words = words_of(self._task.problem, (*beam[extension.row].symbols, extension.symbol))
            return Prefix(words, extension.log_prob, extension.rank)

        kept = list(map(shown, chosen))
        alive = {prefix.tokens for prefix in kept}
        dropped = (prefix for prefix in map(shown, ranked) if prefix.tokens not in alive)
        pruned = list(islice(dropped, PRUNED_SHOWN))
        step = Step(input=0, number=len(beam[0].symbols) + 1, kept=kept, pruned=pruned, finished=[])
        self._observer(step)
        self.is_cancelled |= step.cancelled


def _choose(
    beam: list[_BeamEntry], ranked: list[_Extension], width: int, most_alike: int
) -> list[_Extension]:
    """The best extensions. In a full beam, near duplicates give way to different prefixes."""
    if len(ranked) <= width:
        return ranked
    chosen, alike = [], Counter[tuple[bytes, tuple[int, ...], int]]()
    for extension in ranked:
        parent = beam[extension.row]
        ending = parent.state.key.tobytes(), parent.symbols[-1:], extension.symbol
        alike[ending] += 1
        if alike[ending] <= most_alike:
            chosen.append(extension)
            if len(chosen) == width:
                break
    return chosen
