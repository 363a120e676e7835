"""The ways in which a neural model may write the tokens of a bag, and what it makes of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.recovery.graph.automaton import NONE, Float64s
from beamstar.recovery.problem import RecoveryProblem
from beamstar.search.scorer import Scorer, State, tokenizer_of
from beamstar.search.tokenizer import AFTER_WORD, START

OPENING, AFTER_BREAK, INSIDE = range(3)
"""Where a token stands: first in the document, first in a later sentence, or inside one."""

_CLITICS = ("%", "'", "’", "n't")  # These join the word before them.
_END_MARKS = (".", "?", "!")
_ROWS_A_CALL = 256
_NEVER = -1e4  # Even a token that the model suppresses must be placed.


class Form(NamedTuple):
    """One way to write one symbol."""

    symbol: int
    place: int
    next_place: int
    subwords: tuple[int, ...]


class ContinuationScores(NamedTuple):
    """What the model says of some continuations."""

    handles: list[State]  # its states after them
    later: Float64s  # [rows] the log-probability of all their subwords but the first
    firsts: Float64s  # [rows, forms] that of each form's first subword, after them


class Writer:
    """Every form of every symbol of a problem, and the model that scores them.

    An index with no capitals has lost its case, so the model may write each word in lower case,
    with a capital, or in capitals. Where a sentence ends with no mark, the model writes a full
    stop, which stands for any end mark.
    """

    def __init__(self, problem: RecoveryProblem, scorer: Scorer) -> None:
        self._scorer, self._problem = scorer, problem
        self._tokenizer = tokenizer_of(scorer)
        self._encoded: dict[tuple[str, str], tuple[int, ...]] = {}
        self._end_marks = [t for mark in _END_MARKS for t in self._spell(mark, AFTER_WORD)[-1:]]
        self._stop = tuple(self._end_marks[:1])
        self._lost_case = all(text == text.lower() for text in problem.texts)
        self.forms = [form for symbol in range(len(problem.word)) for form in self._forms(symbol)]
        self.symbol, self.place, self._first = np.array(
            [(form.symbol, form.place, (*form.subwords, 0)[0]) for form in self.forms]
        ).T
        self._sizes = np.array([len(form.subwords) for form in self.forms])
        self._check_context()

    def closing(self, form: Form) -> tuple[int, ...]:
        """The form's subwords when it is the document's last."""
        text = self._problem.texts[self._problem.space.label[form.symbol]]
        if form.next_place != INSIDE or text.endswith(_END_MARKS):
            return form.subwords
        return form.subwords + self._stop

    def read(
        self, handles: Sequence[State], subwords: Sequence[tuple[int, ...]], *, onward: bool = True
    ) -> ContinuationScores:
        """Advance each state over its subwords. `firsts` is filled in only if `onward`."""
        ends, asked = [], []  # Each question: a state, the row that it serves, the next subword.
        for row, (handle, ids) in enumerate(zip(handles, subwords, strict=True)):
            for place, subword in enumerate(ids):
                if place:
                    asked.append((handle, row, subword))
                [handle] = self._scorer.advance([handle], [subword])
            ends.append(handle)
            if onward:
                asked.append((handle, row, NONE))
        found = ContinuationScores(
            ends, np.zeros(len(ends)), np.zeros((len(ends), len(self.forms)))
        )
        for start in range(0, len(asked), _ROWS_A_CALL):
            batch = asked[start : start + _ROWS_A_CALL]
            table = self._scorer.table([handle for handle, _, _ in batch], [1 << 20] * len(batch))
            for answer, (_, row, subword) in enumerate(batch):
                wanted = self._first if subword == NONE else np.array([subword])
                log_probs = table.pick(answer, wanted)
                if self._stop:
                    any_end = np.logaddexp.reduce(table.pick(answer, self._end_marks))
                    log_probs[wanted == self._stop[0]] = any_end
                if subword == NONE:
                    found.firsts[row] = np.where(self._sizes, np.maximum(log_probs, _NEVER), 0.0)
                else:
                    found.later[row] += max(log_probs[0], _NEVER)
        return found

    def _check_context(self) -> None:
        counters = self._problem.space.counters
        context = self._scorer.limits(self._scorer.start([""])[0]).room
        fewest = np.zeros(len(counters.counts), np.int64)
        owned = counters.own_counter[self.symbol] != NONE
        fewest[counters.own_counter[self.symbol][owned]] = self._sizes.max()
        np.minimum.at(fewest, counters.own_counter[self.symbol][owned], self._sizes[owned])
        needed = max(int(fewest @ counters.counts), counters.length)
        if context and needed >= context:
            raise BeamstarError(
                f"the bag needs at least {needed:,} subwords, and the neural model's context "
                f"holds {context:,}"
            )

    def _forms(self, symbol: int) -> Iterator[Form]:
        problem, stop = self._problem, self._stop
        text, breaks = problem.texts[problem.space.label[symbol]], problem.breaks[symbol]
        if not text:  # the end of a fragment
            yield Form(symbol, INSIDE, AFTER_BREAK, stop)
            yield Form(symbol, AFTER_BREAK, AFTER_BREAK, ())
            return
        is_marked = text.endswith(_END_MARKS)
        ends = is_marked if problem.breaks_first else breaks
        after = stop if ends and not is_marked else ()
        for place in (OPENING, AFTER_BREAK, INSIDE):
            before = stop if breaks and problem.breaks_first and place == INSIDE else ()
            for subwords in self._written(text, AFTER_BREAK if before else place):
                yield Form(
                    symbol, place, AFTER_BREAK if ends else INSIDE, before + subwords + after
                )

    def _written(self, text: str, place: int) -> list[tuple[int, ...]]:
        casings = [text]
        if self._lost_case or text == "i":
            capitals = [text[:1].upper() + text[1:], text.upper()]
            casings = [text, *capitals] if place == INSIDE else capitals
        after = START if place == OPENING else AFTER_WORD
        written = [s for s in dict.fromkeys(self._spell(c, after) for c in casings) if s]
        if not (written := written or list(filter(None, [self._spell(text, after)]))):
            raise BeamstarError(f"the neural model's vocabulary cannot spell {text!r}")
        # The vocabulary spells out a casing that it never saw. That one is not worth a row.
        fewest = min(map(len, written))
        return [subwords for subwords in written if len(subwords) <= fewest + 1]

    def _spell(self, text: str, after: str) -> tuple[int, ...]:
        """The subwords of `text`, or none if the vocabulary lacks it."""
        if (text, after) not in self._encoded:
            try:
                if text.startswith(_CLITICS):
                    [subwords] = self._tokenizer.encode_after([text], after)
                else:
                    subwords = self._tokenizer.spell(text, after)
            except BeamstarError:
                subwords = []
            self._encoded[text, after] = tuple(subwords)
        return self._encoded[text, after]
