"""A ranking that divides a beam's slots among levels of progress on required phrases.

It follows dynamic beam allocation (Post and Vilar 2018), with changes for narrow beams. Say that
"Berlin" and "New York" are required, and the width is 4. A candidate's *bank* is the number of
phrases that it has not begun:

    candidate        cost   bank
    "He flew to"     1.0    2      leads bank 2                        slot 2: the likeliest leader
    "He went to"     1.6    2      0.6 behind its leader               slot 4
    "He flew New"    7.5    1      inside a phrase, so cannot lead     dropped
    "He flew Berlin" 6.0    1      leads bank 1                        slot 3
    "Berlin New"     14.0   0      has come furthest                   slot 1

The cost is minus the log-probability, plus the penalties below. They are in nats, and were chosen
on NTREX-128 lines 201 to 350 with t5-small.

A neural model whose end token is masked starts to loop, and the loop is always likelier than a
phrase that does not suit the text. So a prefix that passes its own *natural end*, where its best
token is the end token, must write its missing phrases at once. Other prefixes are not hurried, and
none is made to end. Under `safe`, natural ends play no such part.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.search.beam.candidate import Candidate
from beamstar.search.beam.ranking import Ranking
from beamstar.search.beam.state import BeamState
from beamstar.search.beam.stopping import StopRule
from beamstar.search.problem import SearchNode
from beamstar.search.table import Table

_TOKEN_COST = 1.5  # The expected cost of each token that is missing from a begun phrase.
# After a token that the model would not have chosen, the next ones are less likely too. So it is
# penalised by this share of its gap to the row's best token, which decays by this factor a step.
_GAP_SHARE, _GAP_DECAY = 0.3, 0.6
_LEADER_MARGIN = 2.0  # How much lower a candidate's cost must be to take a bank leader's slot.
_END_MARGIN = 4.0  # A prefix skips an end if it continues where the end token leads by this much.
_SKIPPED_END_COST = 100.0
_PHRASE_TOKENS_TRIED = 8  # For each row: so many that begin a phrase, and so many that continue.


class _History(NamedTuple):
    gap_penalty: float = 0.0
    skipped_ends: int = 0
    past_end: bool = False  # It has gone on past a natural end.
    strayed: bool = False  # Since then, it has had every phrase and passed over its best token.
    appended: bool = False  # Its last token came after such an end, while a phrase was missing.


_Histories = dict[tuple[SearchNode | None, int], _History]
"""By a prefix's parent and last token."""


class _Ranked(NamedTuple):
    """A candidate that does not end. Best sorts first."""

    cost: float
    candidate: Candidate
    bank: int  # the phrases that it has not begun
    in_phrase: bool
    tokens_left: int
    phrase_tokens_left: int


class BankedRanking(Ranking):
    """See "Required phrases and the beam" in docs/methods/search.md."""

    def __init__(self, beam: BeamState, stop_rule: StopRule) -> None:
        super().__init__(beam)
        problem, progress = beam.problem, beam.problem.start_progress
        self._stop_rule = stop_rule
        self._marks_ends = problem.scorer.stops_early and stop_rule.name != "safe"
        self._has_met_end = False  # Some prefix has come to its natural end.
        self._reserved: list[Candidate] = []
        # Slots for the prefixes that have every phrase.
        self._complete_slots = max(1, min(beam.options.n_best, beam.width // 2))
        self._histories = _Histories()
        self._masked_ends: dict[int, float] = {}  # by row
        self._fewest_skipped_ends = math.inf  # among the finished
        # From this length on, there is no time to abandon a begun phrase and start it again, so
        # progress is counted in tokens. Another constraint may forbid a second start at any length.
        self._count_tokens_from = problem.max_length - progress.tokens_left - 1
        if len(progress.descriptions) > 1:
            self._count_tokens_from = 0

    def collect(self, beam: BeamState, table: Table, at: int, rows: range) -> None:
        """Also reserves each row's best and required tokens, which the overall best may lack."""
        super().collect(beam, table, at, rows)
        may_end = beam.length >= beam.problem.min_length
        for place, row in enumerate(rows, at):
            total = beam.live[row].log_prob
            progress = beam.problem.progress(beam.states[row])
            ends = beam.problem.scorer.end_ids if self._of(beam.live[row]).appended else ()
            count = 1 if progress.tokens_left else self._complete_slots
            best = table.top(place, np.zeros(1), count)
            scores = dict(zip(best.tokens.tolist(), best.log_probs.tolist(), strict=True))
            begun = _likeliest(table, place, progress.next_tokens) + table.best_word_boundary(place)
            if wanted := [*_likeliest(table, place, progress.first_tokens), *begun, *ends]:
                scores.update(zip(wanted, table.pick(place, wanted).tolist(), strict=True))
            for token, log_prob in scores.items():
                if log_prob > -math.inf:
                    self._reserved.append((-(total + log_prob), row, token, log_prob))
            self._masked_ends[row] = table.hints[place].masked_end_score if may_end else -math.inf

    def rank(
        self, beam: BeamState, taken: Counter[int] | None
    ) -> tuple[list[Candidate], list[Candidate]]:
        candidates, self._reserved = sorted({*self._take_best(beam), *self._reserved}), []
        end_ids = beam.problem.end_ids
        histories = [self._of(node) for node in beam.live]
        continuing = [candidate for candidate in candidates if candidate[2] not in end_ids]
        natural_ends = self._natural_ends(beam, candidates)
        if natural_ends:
            self._stop_rule.cut_competes, self._has_met_end = False, True
        self._histories = self._extend(beam, histories, candidates, natural_ends)
        entries = self._entries(beam, continuing, taken or Counter())

        # An end competes with the candidates that have every phrase, as it would in a plain beam.
        incomplete = {entry.candidate for entry in entries if entry.tokens_left}
        complete = [candidate for candidate in candidates if candidate not in incomplete]
        if taken:
            complete.sort(key=lambda c: c[0] + beam.options.diversity * taken[c[2]])
        ending, barred = list[Candidate](), list[Candidate]()
        for rank, candidate in enumerate(complete):
            if candidate[2] in end_ids:
                history = histories[row := candidate[1]]
                # Past one natural end, a prefix ends after its last phrase, or at the next one.
                ends = rank < beam.width and (not history.past_end or row in natural_ends)
                (ending if ends or history.appended else barred).append(candidate)
        for _, row, _, _ in ending:
            self._fewest_skipped_ends = min(self._fewest_skipped_ends, histories[row].skipped_ends)

        dropped = self._straying(beam, entries)
        # Under length normalisation, padding after the natural end hides the cost of the phrases.
        # Drop padded prefixes, unless the beam might still prove its answer optimal.
        if (cutoff := beam.cutoff()) is not None and beam.pruned_bound > cutoff:
            dropped |= {c for c in continuing if self._is_padded(beam, c, cutoff)}
        entries = [entry for entry in entries if entry.candidate not in dropped]
        # Until something has ended, the prefix that appends its phrases is the one sure to end.
        appending = [e for e in entries if self._history(beam, e.candidate).appended]
        fallback = appending[:1] if cutoff is None else []
        by_tokens = beam.length >= self._count_tokens_from
        return ending + _allocate(
            entries, by_tokens, self._complete_slots, fallback
        ), barred + sorted(dropped)

    def _natural_ends(self, beam: BeamState, candidates: list[Candidate]) -> set[int]:
        """The rows whose best token is an end token, masked or not."""
        if not self._marks_ends:
            return set()
        bests = {candidate[1]: candidate for candidate in reversed(candidates)}
        return {
            row
            for _, row, token, log_prob in bests.values()
            if token in beam.problem.end_ids or self._masked_ends[row] > log_prob
        }

    def _straying(self, beam: BeamState, entries: list[_Ranked]) -> set[Candidate]:
        """Candidates that come no nearer to the phrases, though they could, and it is late.

        It is late past a natural end, and inside a phrase once any prefix has come to one.
        """
        if not self._has_met_end:
            return set()
        progress = [beam.problem.progress(state) for state in beam.states]
        left = [max(each.tokens_left, 1) for each in progress]
        late = [
            entry
            for entry in entries
            if self._history(beam, entry.candidate).past_end
            or progress[entry.candidate[1]].phrase_tokens_left
        ]
        nearer = {e.candidate for e in late if e.tokens_left < left[e.candidate[1]]}
        rows = {candidate[1] for candidate in nearer}
        return {entry.candidate for entry in late if entry.candidate[1] in rows} - nearer

    def _is_padded(self, beam: BeamState, candidate: Candidate, cutoff: float) -> bool:
        history = self._history(beam, candidate)
        if history.past_end:
            is_behind = beam.options.score(-candidate[0], beam.length + 1) <= cutoff
            if is_behind or history.strayed or beam.live[candidate[1]].ends_in_loop():
                return True
        return history.skipped_ends > self._fewest_skipped_ends

    def _extend(
        self,
        beam: BeamState,
        histories: list[_History],
        candidates: list[Candidate],
        natural_ends: set[int],
    ) -> _Histories:
        """The history of each candidate that continues. `candidates` come best first."""
        ends, bests, extended = dict(self._masked_ends), dict[int, float](), _Histories()
        for _, row, token, log_prob in candidates:
            if token in beam.problem.end_ids:
                ends[row] = max(ends[row], log_prob)
                continue
            best, history = bests.setdefault(row, log_prob), histories[row]
            past_end = history.past_end or row in natural_ends
            is_best = log_prob == best and row not in natural_ends
            is_missing = past_end and beam.problem.progress(beam.states[row]).tokens_left > 0
            extended[beam.live[row], token] = _History(
                _GAP_DECAY * history.gap_penalty + _GAP_SHARE * (best - log_prob),
                history.skipped_ends + (ends[row] > best + _END_MARGIN),
                past_end,
                history.strayed or (past_end and not (is_missing or is_best)),
                is_missing,
            )
        return extended

    def _of(self, node: SearchNode) -> _History:
        """The history of a live prefix."""
        return self._histories.get((node.parent, node.token), _History())

    def _history(self, beam: BeamState, candidate: Candidate) -> _History:
        return self._histories[beam.live[candidate[1]], candidate[2]]

    def _entries(
        self, beam: BeamState, continuing: list[Candidate], taken: Counter[int]
    ) -> list[_Ranked]:
        """The candidates with their costs and banks, best first."""
        problem, entries = beam.problem, []
        parents, tokens = [beam.states[c[1]] for c in continuing], [c[2] for c in continuing]
        states = problem.scorer.advance(parents, tokens) if tokens else []
        for candidate, state in zip(continuing, states, strict=True):
            history, progress = self._history(beam, candidate), problem.progress(state)
            bank, left = progress.phrases_left, progress.phrase_tokens_left
            cost = candidate[0] + history.gap_penalty + _SKIPPED_END_COST * history.skipped_ends
            cost += _TOKEN_COST * left
            if taken:
                cost += beam.options.diversity * taken[candidate[2]]
            if not bank and not left:  # A rule that knows no phrases: each token counts as one.
                bank = progress.tokens_left
            entries.append(_Ranked(cost, candidate, bank, left > 0, progress.tokens_left, left))
        return sorted(entries)


def _likeliest(table: Table, row: int, tokens: Sequence[int] | NDArray[np.int64]) -> list[int]:
    if len(tokens) > _PHRASE_TOKENS_TRIED:
        tokens = np.unique(tokens)
        tokens = tokens[np.argsort(-table.pick(row, tokens), kind="stable")[:_PHRASE_TOKENS_TRIED]]
    return tokens.tolist() if isinstance(tokens, np.ndarray) else list(tokens)


def _allocate(
    entries: list[_Ranked], by_tokens: bool, complete_slots: int, fallback: list[_Ranked]
) -> list[Candidate]:
    """The order in which `entries`, best first, get a slot.

    1. The entry with the fewest phrases left, or if `by_tokens`, the fewest tokens.
    2. `fallback`, and the best leader, so that a narrow beam keeps its likeliest prefix. A leader
       is not inside a phrase, and beats every other such entry that has no more phrases left.
    3. `complete_slots` entries that have every phrase, to fill an n-best list.
    4. The rest, by how far their cost is above that of their bank's leader.
    """
    if not entries:
        return []
    if by_tokens:  # Another rule may forbid a set's shortest phrase, so a begun one breaks a tie.
        furthest = min(entries, key=lambda e: (e.tokens_left, e.phrase_tokens_left or math.inf))
    else:
        furthest = min(entries, key=lambda e: (e.bank, e.in_phrase))
    leaders: list[_Ranked] = []  # Each is further than the one before.
    for entry in entries:
        if not entry.in_phrase and (not leaders or entry.bank < leaders[-1].bank):
            leaders.append(entry)

    def behind(entry: _Ranked) -> float:
        leader = next((each for each in leaders if each.bank <= entry.bank), furthest)
        return -_LEADER_MARGIN if entry is leader else entry.cost - leader.cost

    done = [entry for entry in entries if not entry.tokens_left]
    order = [
        furthest,
        *fallback,
        *leaders[:1],
        *done[:complete_slots],
        *sorted(entries, key=behind),
    ]
    return list(dict.fromkeys(entry.candidate for entry in order))
