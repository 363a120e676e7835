"""One bag as the neural searches see it: its words, its writer, and the scores of its paths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers, path_score
from beamstar.recovery.neural.writer import Sentence, Writer, WrittenSentence
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.sampling.objective import Objective, SymbolWords
from beamstar.search.scorer import Scorer


class ScoredPath(NamedTuple):
    """A document that the neural model has read."""

    path: Integers
    sentences: list[WrittenSentence]
    log_prob: float  # the neural one
    score: float


class NeuralTask:
    """A path scores its neural log-probability plus `ngram_weight` times its n-gram one."""

    def __init__(
        self,
        problem: RecoveryProblem,
        scorer: Scorer,
        ngram_weight: float,
        rows: int,
        *,
        rough: bool,
    ) -> None:
        self.problem, self.space, self.ngram_weight = problem, problem.space, float(ngram_weight)
        self.words = sorted(set(problem.texts) - {""})
        number = {text: word for word, text in enumerate(self.words)}
        word = np.array([number.get(text, NONE) for text in problem.texts])[problem.space.label]
        never = np.zeros(len(word), np.bool_)
        if problem.breaks_first:  # A symbol with no word ends a fragment.
            self.symbols = SymbolWords(word, problem.breaks | (word == NONE), never)
        else:
            self.symbols = SymbolWords(word, never, problem.breaks)
        self.writer = Writer(self.words, scorer, rows, rough=rough)
        self.scored: dict[bytes, ScoredPath] = {}
        """Every path that has been read."""
        self._unread: list[tuple[Integers, list[Sentence]]] = []

    def score(self, paths: Sequence[Integers], halt: Halt, least: int = 1) -> None:
        """Read `paths` together, into `scored`.

        `halt`, or `least` as for `Writer.write`, may leave some of them for the next call.
        """
        self._unread += [(path, self.symbols.sentences(path)) for path in paths]
        self.writer.write((s for _, document in self._unread for s in document), halt, least)
        waiting, self._unread, written = self._unread, [], self.writer.written
        for path, document in waiting:
            if not all(sentence in written for sentence in document):
                self._unread.append((path, document))
                continue
            own = [written[sentence] for sentence in document]
            log_prob = sum(sentence.log_prob for sentence in own)
            score = log_prob + self.ngram_weight * path_score(self.space.automaton, path)
            self.scored.setdefault(path.tobytes(), ScoredPath(path, own, log_prob, score))

    def drop_unread(self) -> None:
        """Give up the paths that `score` has left."""
        self._unread.clear()
        self.writer.unfinished.clear()

    def surrogate_objective(self, ngram_weight: float) -> Objective:
        """What the chains sample, as far as the surrogate has learnt."""
        return Objective(self.space, ngram_weight, self.writer.surrogate.model(), self.symbols)

    def ranked(self) -> list[ScoredPath]:
        """Every path that has been read, best first."""
        return sorted(self.scored.values(), key=lambda found: -found.score)

    def posterior(self, paths: Sequence[ScoredPath], temperature: float = 1.0) -> Float64s:
        """The probability of each among `paths`."""
        scores = np.array([found.score for found in paths]) / (1 + self.ngram_weight)
        weights = np.exp((scores - scores.max()) / temperature)
        return weights / weights.sum()

    def rescore(self, drafts: Sequence[ScoredPath]) -> list[ScoredPath]:
        """With the model's own scores in place of its draft's."""
        exact = iter(self.writer.exact_log_probs([s for draft in drafts for s in draft.sentences]))
        log_probs = [sum(next(exact) for _ in draft.sentences) for draft in drafts]
        return [
            draft._replace(log_prob=log_prob, score=draft.score - draft.log_prob + log_prob)
            for draft, log_prob in zip(drafts, log_probs, strict=True)
        ]
