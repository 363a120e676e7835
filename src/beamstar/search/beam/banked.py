"""A beam that shares its slots out among levels of progress on required phrases.

It follows dynamic beam allocation (Post and Vilar 2018), with changes for narrow beams. Say that
"Berlin" and "New York" are required, and the width is 4. A candidate's *bank* is the number of
phrases that it has not begun:

    candidate        cost   bank
    "He flew to"     1.0    2      leads bank 2                        slot 2: the likeliest leader
    "He went to"     1.6    2      0.6 behind its leader               slot 4
    "He flew New"    7.5    1      under way, so it cannot lead        dropped
    "He flew Berlin" 6.0    1      leads bank 1                        slot 3
    "Berlin New"     14.0   0      has come furthest                   slot 1

The cost is minus the log-probability, plus the charges below. They are in nats, and were chosen on
NTREX-128 lines 201 to 350 with t5-small.

A neural model that may not end yet fills the time with a loop, which is always likelier than a
phrase that does not belong. So once its likeliest prefix would have ended, the others must write
their phrases at once, and the search ends soon after. The rule `safe` does without this.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.search.beam.candidate import Candidate
from beamstar.search.beam.standard import Beam
from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.table import Table

_TOKEN_COST = 1.5  # What each token left of a begun phrase is expected to cost.
# A token that the model would not have chosen makes the next ones dearer too. This share of the
# gap to its row's best token is held against it, and fades by this factor with each step.
_DOUBT, _FADING = 0.3, 0.6
_LEAD = 2.0  # How much better a challenger must look to take a leader's slot.
_SURE = 4.0  # A prefix overruns by going on where the end token beats every other by this much.
_OVERRUN_COST = 100.0
_GRACE = 4  # Tokens past the natural end, besides those of the phrases, for the others to finish.
_MOST_WANTED = (
    8  # A row tries so many of its likeliest ways to begin a phrase, and to go on with one.
)


class _History(NamedTuple):
    doubt: float = 0.0
    overruns: int = 0


_Histories = dict[tuple[SearchNode | None, int], _History]
"""By a prefix's parent and last token."""


class _Ranked(NamedTuple):
    """A candidate that does not end. Best sorts first."""

    cost: float
    candidate: Candidate
    bank: int  # the phrases that it has not begun
    under_way: bool
    tokens_left: int
    phrase_tokens_left: int


class BankedBeam(Beam):
    """See "Required phrases and the beam" in docs/methods/search.md."""

    def __init__(self, problem: SearchProblem, options: BeamOptions, width: int) -> None:
        super().__init__(problem, options, width)
        self._reserved: list[Candidate] = []
        self._kept = max(1, min(options.n_best, width // 2))  # slots for those that lack no phrase
        self._histories = _Histories()
        self._withheld: dict[int, float] = {}  # a row's end token, where a phrase forbids it
        self._fewest_overruns = math.inf  # among the finished
        # From this length on, no token of a phrase may be given up for a fresh start on it. Beside
        # another constraint, a fresh start may be a dead end.
        progress = problem.start_progress
        self._hurry = problem.max_length - progress.tokens_left - 1
        if len(progress.descriptions) > 1:
            self._hurry = 0
        self._watches_end = problem.scorer.stops_early and self.stop != "safe"
        self._deadline: int | None = None  # set once the likeliest prefix would have ended

    def _propose(self, table: Table, at: int, rows: range) -> list[Candidate]:
        """Also reserves each row's best and required tokens, which the overall best may lack."""
        found, may_end = super()._propose(table, at, rows), self.length >= self.problem.min_length
        for place, row in enumerate(rows, at):
            total = self.live[row].log_prob
            progress = self.problem.progress(self.states[row])
            count = 1 if progress.tokens_left else self._kept
            best = table.top(place, np.zeros(1), count)
            scores = dict(zip(best.tokens.tolist(), best.log_probs.tolist(), strict=True))
            begun = [*_likeliest(table, place, progress.next_tokens), *table.best_closer(place)]
            ends = self.problem.scorer.end_ids if self._deadline is not None else ()
            if wanted := [*_likeliest(table, place, progress.first_tokens), *begun, *ends]:
                scores.update(zip(wanted, table.pick(place, wanted).tolist(), strict=True))
            for token, log_prob in scores.items():
                if log_prob > -math.inf:
                    self._reserved.append((-(total + log_prob), row, token, log_prob))
            self._withheld[row] = table.withheld.get(place, -math.inf) if may_end else -math.inf
        return found

    def _rank(self, taken: Counter[int] | None) -> tuple[list[Candidate], list[Candidate]]:
        candidates = sorted({*self._take_best(sorted(self._candidates)), *self._reserved})
        self._reserved, end_ids = [], self.problem.end_ids
        histories = [
            self._histories.get((node.parent, node.token), _History()) for node in self.live
        ]
        going_on = [candidate for candidate in candidates if candidate[2] not in end_ids]
        self._histories = self._extend(histories, candidates)
        entries = self._weigh(going_on, taken or Counter())
        if self._watches_end and self._deadline is None and self._would_end(candidates):
            self._deadline = self.length + self.problem.start_progress.tokens_left + _GRACE
            self.cut_competes = False

        # An end competes with the candidates that lack no phrase, as it would in a plain beam.
        lacking = {entry.candidate for entry in entries if entry.tokens_left}
        free = [candidate for candidate in candidates if candidate not in lacking]
        if self._deadline is not None and self.length >= self._deadline:
            free.sort(key=lambda c: c[2] not in end_ids)
        elif taken:
            free.sort(key=lambda c: c[0] + self.options.diversity * taken[c[2]])
        ending = [c for c in free[: self.width] if c[2] in end_ids]
        barred = [c for c in free[self.width :] if c[2] in end_ids]
        for _, row, _, _ in ending:
            self._fewest_overruns = min(self._fewest_overruns, histories[row].overruns)

        # Dividing by length lets padding after the natural end dilute what the phrases cost. Only
        # a beam that might still prove its answer has a reason to follow that.
        n_best = self.options.n_best
        if len(self.finished) >= n_best and self.pruned_bound > self.finished[n_best - 1][0]:
            padded = {c for c in going_on if self._history(c).overruns > self._fewest_overruns}
            entries = [entry for entry in entries if entry.candidate not in padded]
            barred += sorted(padded)
        if self._deadline is not None:
            left = [max(self.problem.progress(state).tokens_left, 1) for state in self.states]
            if nearer := [e for e in entries if e.tokens_left < left[e.candidate[1]]]:
                barred += [e.candidate for e in entries if e.tokens_left >= left[e.candidate[1]]]
                entries = nearer
        hurried = self.length >= self._hurry or self._deadline is not None
        return ending + _allocate(entries, hurried, self._kept), barred

    def _would_end(self, candidates: list[Candidate]) -> bool:
        """Whether the likeliest prefix's best token is an end, forbidden or not."""
        row = max(range(len(self.live)), key=lambda row: self.live[row].log_prob)
        best = next((candidate for candidate in candidates if candidate[1] == row), None)
        return best is not None and (
            best[2] in self.problem.end_ids or self._withheld[row] > best[3]
        )

    def _reason_to_stop(self) -> str:
        is_late = self._deadline is not None and self.length > self._deadline
        if is_late and len(self.finished) >= self.options.n_best:
            return super()._reason_to_stop() or self.stop
        return super()._reason_to_stop()

    def _extend(self, histories: list[_History], candidates: list[Candidate]) -> _Histories:
        """The history of each candidate that goes on. `candidates` come best first."""
        ends, bests, extended = dict(self._withheld), dict[int, float](), _Histories()
        for _, row, token, log_prob in candidates:
            if token in self.problem.end_ids:
                ends[row] = max(ends[row], log_prob)
                continue
            best = bests.setdefault(row, log_prob)
            extended[self.live[row], token] = _History(
                _FADING * histories[row].doubt + _DOUBT * (best - log_prob),
                histories[row].overruns + (ends[row] > best + _SURE),
            )
        return extended

    def _history(self, candidate: Candidate) -> _History:
        return self._histories[self.live[candidate[1]], candidate[2]]

    def _weigh(self, going_on: list[Candidate], taken: Counter[int]) -> list[_Ranked]:
        """The candidates' entries, best first."""
        scorer, entries = self.problem.scorer, []
        parents, tokens = [self.states[c[1]] for c in going_on], [c[2] for c in going_on]
        states = scorer.advance(parents, tokens) if tokens else []
        for candidate, state in zip(going_on, states, strict=True):
            history, progress = self._history(candidate), self.problem.progress(state)
            bank, left = progress.phrases_left, progress.phrase_tokens_left
            cost = (
                candidate[0] + history.doubt + _OVERRUN_COST * history.overruns + _TOKEN_COST * left
            )
            if taken:
                cost += self.options.diversity * taken[candidate[2]]
            if not bank and not left:  # A rule that knows no phrases: each token counts as one.
                bank = progress.tokens_left
            entries.append(_Ranked(cost, candidate, bank, left > 0, progress.tokens_left, left))
        return sorted(entries)


def _likeliest(table: Table, row: int, tokens: Sequence[int] | NDArray[np.int64]) -> list[int]:
    if len(tokens) > _MOST_WANTED:
        tokens = np.unique(tokens)
        tokens = tokens[np.argsort(-table.pick(row, tokens), kind="stable")[:_MOST_WANTED]]
    return tokens.tolist() if isinstance(tokens, np.ndarray) else list(tokens)


def _allocate(entries: list[_Ranked], hurried: bool, kept: int) -> list[Candidate]:
    """The order in which `entries`, best first, get a slot.

    The furthest goes first: by phrases, or if `hurried` by tokens. A leader is between phrases,
    and beats all such that are as far along. The best leader goes second, so that a narrow beam
    keeps its likeliest prefix. Then come `kept` that lack no phrase, to fill an n-best list. The
    rest go by how they compare with their bank's leader.
    """
    if not entries:
        return []
    if hurried:  # Another rule may forbid a set's shortest phrase, so a begun one breaks a tie.
        furthest = min(entries, key=lambda e: (e.tokens_left, e.phrase_tokens_left or math.inf))
    else:
        furthest = min(entries, key=lambda e: (e.bank, e.under_way))
    leaders: list[_Ranked] = []  # Each is further than the one before.
    for entry in entries:
        if not entry.under_way and (not leaders or entry.bank < leaders[-1].bank):
            leaders.append(entry)

    def behind(entry: _Ranked) -> float:
        leader = next((each for each in leaders if each.bank <= entry.bank), furthest)
        return -_LEAD if entry is leader else entry.cost - leader.cost

    done = [entry for entry in entries if not entry.tokens_left]
    order = [furthest, *leaders[:1], *done[:kept], *sorted(entries, key=behind)]
    return list(dict.fromkeys(entry.candidate for entry in order))
