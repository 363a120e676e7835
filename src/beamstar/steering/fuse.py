"""`fuse`: a weighted sum of Scorers."""

import math
from collections.abc import Iterable, Sequence
from numbers import Real

import numpy as np

from beamstar._support.options import check_number, checks_names
from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import ConstraintProgress, combined
from beamstar.search.problem import check_scorer
from beamstar.search.scorer import Input, Limits, Scorer, State
from beamstar.search.table import RowHints, Table
from beamstar.steering.wrapper import Wrapper, constrains

_CONSTRAIN_THE_WHOLE = "this member's constraints would be lost: constrain the fused scorer instead"


@checks_names
def fuse(
    weighted: Iterable[tuple[Scorer, float]], *, unknown: float = -15.0, word_bonus: float = 0.0
) -> Scorer:
    """A Scorer whose scores are the weighted sum of others'. They are not renormalised.

    Args:
        weighted: Pairs of a Scorer and its weight, from 0 up. The first gives the tokens and the
            text. Each other one has the same tokens, or has whole words, as an n-gram model does.
        unknown: The log-probability of a word that a model of whole words lacks. For a word of over
            six bytes, it is multiplied in proportion to the length.
        word_bonus: Added to each word's log-probability under a model of whole words, up to 0. It
            keeps fusion from favouring fewer words.
    """
    pairs = list(weighted) if isinstance(weighted, Iterable) else []
    if not pairs or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pairs):
        raise BeamstarError("fuse takes a list of pairs: [(scorer, weight), ...]")
    for scorer, weight in pairs:
        check_scorer(scorer)
        check_number("a weight", weight, 0)
        if not weight and constrains(scorer):
            raise BeamstarError(_CONSTRAIN_THE_WHOLE)
    if not isinstance(unknown, Real) or math.isnan(unknown):
        raise BeamstarError(f"unknown must be a log-probability, not {unknown!r}")
    check_number("word_bonus", word_bonus, 0, 1000)
    (main, weight), *others = pairs
    if not weight:
        raise BeamstarError("the first scorer's weight must be above 0")
    rest = [
        (_over_tokens_of(main, other, unknown, word_bonus), weight)
        for other, weight in others
        if weight
    ]
    return Fusion([(main, weight), *rest])


def _over_tokens_of(main: Scorer, other: Scorer, unknown: float, word_bonus: float) -> Scorer:
    ours, theirs = main.text_tokenizer, other.text_tokenizer
    if not (ours.has_vocabulary and theirs.has_vocabulary):  # Ids are taken to mean the same.
        return other
    if list(ours.pieces) == list(theirs.pieces):
        return other
    if theirs.has_whole_words:
        if constrains(other):
            raise BeamstarError(_CONSTRAIN_THE_WHOLE)
        from beamstar.steering.word_scorer import WordScorer  # It imports Numba.

        return WordScorer(other, main, unknown, word_bonus)
    raise BeamstarError("fused models need the same tokens, or all but the first need whole words")


class Fusion(Wrapper):
    """A state is the tuple of the members' states."""

    def __init__(self, weighted: list[tuple[Scorer, float]]) -> None:
        super().__init__(weighted[0][0])
        self.members, self.weights = zip(*weighted, strict=True)
        self.max_log_prob = sum(weight * scorer.max_log_prob for scorer, weight in weighted)
        self.continuous = all(member.continuous for member in self.members)
        self.stops_early = any(member.stops_early for member in self.members)
        self.has_rules = any(map(constrains, self.members))
        self._progresses = [member.constraint_progress for member in self.members]

    def start(self, inputs: Sequence[Input]) -> list[State]:
        def inputs_of(member: Scorer) -> Sequence[Input]:
            # A language model beside a translator must not read the source as its own context.
            afresh = member.continues_input and not self.continues_input
            return [""] * len(inputs) if afresh else inputs

        return list(zip(*(member.start(inputs_of(member)) for member in self.members), strict=True))

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        columns = zip(self.members, zip(*states, strict=True), strict=False)
        return list(zip(*(member.advance(own, tokens) for member, own in columns), strict=True))

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        columns = zip(self.members, zip(*states, strict=True), strict=True)
        tables = [member.table(own, room) for member, own in columns]
        if len(widths := {table.width for table in tables}) > 1:
            raise BeamstarError(f"fused models differ in their number of tokens: {sorted(widths)}")
        for table in tables:
            table.top(0, np.zeros(len(states)), 1)  # A sum could hide one member's bad score.
        total = sum(w * table.dense() for w, table in zip(self.weights, tables, strict=True))
        fused = Table(total, ceiling=self.max_log_prob, extras=tables[0].extras)
        for row in {row for table in tables for row in table.hints}:
            fused.hints[row] = self._fused_hints(tables, row)
        return fused

    def _fused_hints(self, tables: list[Table], row: int) -> RowHints:
        """They have no `gain_without_end`, since the sum is not renormalised."""
        fused, masked = RowHints(), [table.hints[row].masked_end_score for table in tables]
        if max(masked) > -math.inf:
            ends = [
                max([m, *t.pick(row, self.end_ids)]) for m, t in zip(masked, tables, strict=True)
            ]
            fused.masked_end_score = float(np.dot(self.weights, ends))
        for table in tables:
            if (tokens := table.hints[row].word_boundary_tokens) is not None:
                fused.word_boundary_tokens = tokens
        return fused

    def limits(self, state: State) -> Limits:
        rooms = [member.limits(own).room for member, own in self._pairs(state)]
        return super().limits(state)._replace(room=min(filter(None, rooms), default=None))

    def constraint_progress(self, state: State) -> ConstraintProgress:
        return combined(of(own) for of, own in zip(self._progresses, state, strict=True))

    def _pairs(self, state: State) -> Iterable[tuple[Scorer, State]]:
        return zip(self.members, state, strict=True)
