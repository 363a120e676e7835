"""`fuse`: a weighted sum of Scorers."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.problem import check_arguments
from beamstar.search.scorer import Limits, Scorer, State
from beamstar.search.table import Table
from beamstar.search.tokenizer import Speller
from beamstar.steering.wrapper import Wrapper, constrains

_CONSTRAIN_THE_WHOLE = "this member's constraints would be lost: constrain the fused scorer instead"


def fuse(weighted: Iterable[tuple[Scorer, float]], *, unknown: float = -15.0) -> Scorer:
    """A Scorer whose scores are the weighted sum of others'. They are not renormalised.

    The first gives the tokens and the text. Each other one has the same tokens, or has whole
    words: then it scores each word as the word ends, with `unknown` for those that it lacks.
    """
    pairs = list(weighted) if isinstance(weighted, Iterable) else []
    if not pairs or not all(isinstance(pair, Sequence) and len(pair) == 2 for pair in pairs):
        raise BeamstarError("fuse takes a list of pairs: [(scorer, weight), ...]")
    for scorer, weight in pairs:
        check_arguments(scorer, [])
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise BeamstarError(f"a weight must be a finite number from 0 up, not {weight!r}")
        if not weight and constrains(scorer):
            raise BeamstarError(_CONSTRAIN_THE_WHOLE)
    if not isinstance(unknown, Real) or math.isnan(unknown):
        raise BeamstarError(f"unknown must be a log-probability, not {unknown!r}")
    (main, weight), *others = pairs
    if not weight:
        raise BeamstarError("the first scorer's weight must be above 0")
    rest = [(_over_tokens_of(main, other, unknown), weight) for other, weight in others if weight]
    return Fusion([(main, weight), *rest])


def _over_tokens_of(main: Scorer, other: Scorer, unknown: float) -> Scorer:
    try:
        ours, theirs = list(main.pieces()), list(other.pieces())
    except BeamstarError:  # Without vocabularies, ids are taken to mean the same.
        return other
    if ours == theirs:
        return other
    if Speller(other).has_whole_words:
        if constrains(other):
            raise BeamstarError(_CONSTRAIN_THE_WHOLE)
        return WordScorer(other, main, unknown)
    raise BeamstarError("fused models need the same tokens, or all but the first need whole words")


class Fusion(Wrapper):
    """A state is the tuple of the members' states."""

    def __init__(self, weighted: list[tuple[Scorer, float]]) -> None:
        super().__init__(weighted[0][0])
        self.members, self.weights = zip(*weighted, strict=True)
        self.max_log_prob = sum(weight * scorer.max_log_prob for scorer, weight in weighted)
        self.continuous = all(member.continuous for member in self.members)
        self.has_rules = any(map(constrains, self.members))

    def start(self, inputs: Sequence[Any]) -> list[State]:
        def inputs_of(member: Scorer) -> Sequence[Any]:
            # A language model beside a translator must not take the source for its own past.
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
        fused.closers = {row: tokens for table in tables for row, tokens in table.closers.items()}
        return fused

    def limits(self, state: State) -> Limits:
        rooms = [member.limits(own).room for member, own in self._pairs(state)]
        return super().limits(state)._replace(room=min(filter(None, rooms), default=None))

    def complete(self, state: State) -> bool:
        return all(member.complete(own) for member, own in self._pairs(state))

    def conditions(self, state: State) -> list[str]:
        return [text for member, own in self._pairs(state) for text in member.conditions(own)]

    def owed(self, state: State) -> int:
        return sum(member.owed(own) for member, own in self._pairs(state))

    def missing(self, state: State) -> tuple[int, int]:
        phrases, left = zip(*(m.missing(own) for m, own in self._pairs(state)), strict=True)
        return sum(phrases), sum(left)

    def wanted(self, state: State) -> Sequence[int]:
        return [token for member, own in self._pairs(state) for token in member.wanted(own)]

    def _pairs(self, state: State) -> Iterable[tuple[Scorer, State]]:
        return zip(self.members, state, strict=True)


class WordScorer(Scorer):
    """A model of words, over another's subwords. The token after a word pays for that word."""

    def __init__(self, words: Scorer, subwords: Scorer, unknown: float) -> None:
        self.words, self.unknown = words, min(unknown, 0.0)
        self.end_ids, self._pieces = subwords.end_ids, subwords.pieces()
        self._opens_word = np.array([piece[:1].isspace() for piece in self._pieces], np.float32)

    def start(self, inputs: Sequence[Any]) -> list[State]:
        texts = [input if isinstance(input, str) else "" for input in inputs]
        return [_Pending(self, state, b"") for state in self.words.start(texts)]

    def advance(self, states: Sequence["_Pending"], tokens: Sequence[int]) -> list[State]:
        return [
            _Pending(self, state.closed[0], self._pieces[token])
            if self._opens_word[token]
            else _Pending(self, state.before, state.text + self._pieces[token])
            for state, token in zip(states, tokens, strict=True)
        ]

    def log_probs(self, states: Sequence["_Pending"]) -> NDArray[np.floating]:
        costs = np.array([state.closed[1] for state in states], np.float32)
        rows = costs[:, None] * self._opens_word
        for row, cost, state in zip(rows, costs, states, strict=True):
            row[list(self.end_ids)] = cost + self.score(state.closed[0], self.words.end_ids)
        return rows

    def score(self, state: State, words: Sequence[int]) -> float:
        """The best score of some words. Kept within (-inf, 0], so that proofs hold."""
        if not words:
            return 0.0
        best = float(self.words.log_probs([state])[0, list(words)].max())
        return self.unknown if best == -math.inf else min(best, 0.0)


@dataclass(frozen=True, eq=False)
class _Pending:
    """The word model's state, and the text since then that it has not scored."""

    owner: WordScorer
    before: State
    text: bytes

    @cached_property
    def closed(self) -> tuple[State, float]:
        """The state and the score if the last word ends here."""
        owner, state, total = self.owner, self.before, 0.0
        try:
            words = owner.words.encode(self.text.decode(errors="replace"))
        except BeamstarError:  # It has no token for unknown words.
            return state, owner.unknown
        for word in words:
            total += owner.score(state, [word])
            (state,) = owner.words.advance([state], [word])
        return state, total
