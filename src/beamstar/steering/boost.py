"""`boost`: making some phrases likelier.

A token of a phrase that costs `c`, which is minus its log-probability, gains `c·w / (c + w)` under
the weight `w`. That is less than the weight, and less than the cost. So no token scores above 0,
which keeps the searches' bounds tight, and a very unlikely phrase stays unlikely.

A partial match gets its bonus token by token, so that the phrase stays in the beam. The bonus is
subtracted again if the phrase is abandoned, or if its last word continues. With a weight of 12:

    token          " Gad"    "are"    "ne"    " swine"        or, after "are":   "s"
    the model's      -6       -4      -0.1      -1                               -3
    boosted          -2       -1        0       -1                              -10

Where phrases overlap, an output gets the best sum of phrases that do not. A start of a phrase
gains nothing if it has just been written: models repeat themselves even without a bonus.
"""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.options import check_many, check_number, checks_names
from beamstar.search.loops import repeating
from beamstar.search.problem import check_scorer
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import Table
from beamstar.search.tokenizer import AFTER_WORD, START, Phrase, is_letter
from beamstar.steering.phrases import (
    DEFAULT_WEIGHT,
    MAX_WEIGHT,
    casings_of,
    plurals_of,
    warn_of_unspellable,
    weights_of,
)
from beamstar.steering.speller import Speller, token_ids
from beamstar.steering.token_trie import TokenTrie
from beamstar.steering.wrapper import Wrapper

_NO_SPACE = "("  # Stands for every context after which a word takes no space.
_RECENT = 16  # Tokens. A start of a phrase that occurs among them has just been written.
_TINY = 1e-30  # Keeps a log-probability of 0 from being divided by.

Numbers: TypeAlias = NDArray[np.floating] | float


@checks_names
def boost(
    scorer: Scorer,
    phrases: Iterable[Phrase] | Mapping[str, float | None],
    weight: float = DEFAULT_WEIGHT,
) -> Scorer:
    """A Scorer that favours some phrases, such as names and terms, but does not insist on them.

    A phrase counts only whole, and as whole words. It also counts in the plural, and with
    capitals if it is in lower case. A phrase that the model cannot spell is named in a warning, and
    left out.

    Args:
        scorer: Any Scorer.
        phrases: Texts or lists of token ids; or the weight of each text, which may be None.
        weight: For a phrase that has none of its own. A token of it whose log-probability is
            minus the weight gains half of that, and none gains more than the weight.
    """
    check_scorer(scorer)
    check_many("the phrases to boost", phrases)
    check_number("the weight of a boost", weight, 0, MAX_WEIGHT)
    if isinstance(phrases, Mapping):
        return Boosted(scorer, weights_of(phrases, weight), {})
    listed = list(phrases)
    texts = weights_of([phrase for phrase in listed if isinstance(phrase, str)], weight)
    ids = {tuple(token_ids(p)): float(weight) for p in listed if not isinstance(p, str)}
    return Boosted(scorer, texts, ids)


class _PhraseNode(TokenTrie[tuple[float, bool]]):
    """A value is a phrase's weight, and whether a word must end where the phrase does."""

    @cached_property
    def weight(self) -> float:
        """The weight of the phrase that ends here, or 0."""
        return max((weight for weight, _ in self.ending), default=0.0)

    @cached_property
    def best_weight(self) -> float:
        """The highest weight of the phrases that end here or below."""
        return max(weight for _, (weight, _) in self.entries)

    @cached_property
    def needs_word_end(self) -> bool:
        return all(needed for _, needed in self.ending)

    def places(self, tokens: Iterable[int]) -> NDArray[np.intp]:
        """Where those of some tokens that lead on from here stand in `self.tokens`."""
        return self.tokens.searchsorted([token for token in tokens if token in self.children])

    @cached_property
    def tokens(self) -> NDArray[np.int64]:
        return np.array(sorted(self.children), np.int64)

    @cached_property
    def best_weights(self) -> NDArray[np.float64]:
        return np.array([self.children[token].best_weight for token in self.tokens.tolist()])

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        return np.array([self.children[token].weight for token in self.tokens.tolist()])


class _PhraseMatch(NamedTuple):
    """A partial match of a phrase."""

    node: _PhraseNode
    log_probs: tuple[float, ...]  # The model's, of its tokens so far.
    confirmed_before: float


@dataclass(eq=False)
class _Gains:
    """What an output has gained."""

    starts: _PhraseNode  # The phrases as they are spelled at this place.
    matches: list[_PhraseMatch]
    confirmed: float  # By whole phrases.
    at_word_end: float  # The same, if the next token ends the word.
    applied: float  # With partial matches: all that the output's score includes.
    recent: tuple[int, ...] = ()
    next_log_probs: list[NDArray[np.float32]] | None = None  # Of `starts`, then of each match.


class Boosted(Wrapper):
    """A state is the inner state and its `_Gains`."""

    def __init__(
        self, inner: Scorer, texts: Mapping[str, float], ids: Mapping[tuple[int, ...], float]
    ) -> None:
        super().__init__(inner)
        self._speller, self._ids = Speller(inner), ids
        self._forms: dict[str, float] = {}
        for text, weight in texts.items():
            for form in (*(casings := casings_of(text)), *plurals_of(casings)):
                self._forms[form] = max(weight, self._forms.get(form, 0))
        self._spaced = spelled = self._spell(list(self._forms), AFTER_WORD)
        warn_of_unspellable([t for t in texts if spelled.keys().isdisjoint(casings_of(t))])
        self._tries: dict[str, _PhraseNode] = {}
        self._starts_after: dict[int, _PhraseNode] = {}

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [
            (state, _Gains(self._trie(self._speller.context(input)), [], 0.0, 0.0, 0.0))
            for input, state in zip(inputs, self.inner.start(inputs), strict=True)
        ]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        if unscored := [state for state in states if state[1].next_log_probs is None]:
            self.table(unscored, [sys.maxsize] * len(unscored))
        inner = self.inner.advance([state[0] for state in states], tokens)
        gains = (self._after(s[1], int(token)) for s, token in zip(states, tokens, strict=True))
        return list(zip(inner, gains, strict=True))

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = _on_host(self.inner.table([state[0] for state in states], room))
        table.shift = table.shift.copy()
        unboosted = [table.top(row, np.zeros(1), 1) for row in range(len(states))]
        for row, ((_, gains), best) in enumerate(zip(states, unboosted, strict=True)):
            self._boost_row(table, row, gains, is_last=room[row] == 1)
            for token, log_prob in zip(best.tokens.tolist(), best.log_probs.tolist(), strict=True):
                confirmed = self._confirmed_after(gains, token) - gains.applied
                table.hints[row].unboosted_best = token, log_prob + confirmed
        return table

    def _boost_row(self, table: Table, row: int, gains: _Gains, is_last: bool) -> None:
        """Each token gets what the output would then have gained, less what it has now."""
        matches = [_PhraseMatch(gains.starts, (), math.nan), *gains.matches]
        gains.next_log_probs = []
        for match in matches:
            log_probs = np.minimum(table.pick(row, match.node.tokens), 0).astype(np.float32)
            repeats = repeating(gains.recent, len(match.log_probs) + 1)
            log_probs[match.node.places(repeats)] = 0  # What costs nothing gains nothing.
            gains.next_log_probs.append(log_probs)
        bonuses = np.zeros(table.width)  # For partial matches, on top of whole phrases.
        for match, log_probs in zip(matches, gains.next_log_probs, strict=True):
            tokens = match.node.tokens
            weights = match.node.weights if is_last else match.node.best_weights
            bonus = self.gain([*match.log_probs, log_probs.astype(float)], weights)
            if match.node is not gains.starts:
                confirmed = [self._confirmed_after(gains, token) for token in tokens.tolist()]
                bonus += match.confirmed_before - np.array(confirmed)
            bonuses[tokens] = np.maximum(bonuses[tokens], bonus)
        for match in matches:
            table.add(row, match.node.tokens, bonuses[match.node.tokens])
            bonuses[match.node.tokens] = 0
        table.shift[row] += gains.applied - gains.at_word_end
        if gains.at_word_end > gains.confirmed:
            table.add(row, self._word_continuations, gains.confirmed - gains.at_word_end)
        if row in table.hints:
            table.hints[row].masked_end_score += gains.at_word_end - gains.applied

    def gain(self, log_probs: Sequence[Numbers], weight: Numbers) -> Numbers:
        """What the first tokens of a phrase gain in all."""
        return sum(weight / (1 - weight / (each - _TINY)) for each in log_probs)

    def _after(self, gains: _Gains, token: int) -> _Gains:
        confirmed = at_word_end = applied = self._confirmed_after(gains, token)
        open_matches = []
        matches = [_PhraseMatch(gains.starts, (), confirmed), *gains.matches]
        for match, log_probs in zip(matches, gains.next_log_probs or (), strict=True):
            if node := match.node.children.get(token):
                so_far = *match.log_probs, float(log_probs[match.node.tokens.searchsorted(token)])
                applied = max(
                    applied, match.confirmed_before + float(self.gain(so_far, node.best_weight))
                )
                if node.weight:
                    whole = match.confirmed_before + float(self.gain(so_far, node.weight))
                    at_word_end = max(at_word_end, whole)
                    confirmed = confirmed if node.needs_word_end else max(confirmed, whole)
                if node.children:
                    open_matches.append(_PhraseMatch(node, so_far, match.confirmed_before))
        recent = (*gains.recent, token)[-_RECENT:]
        return _Gains(
            self._starts(gains, token), open_matches, confirmed, at_word_end, applied, recent
        )

    def _confirmed_after(self, gains: _Gains, token: int) -> float:
        if gains.at_word_end > gains.confirmed and self._continues_word[token]:
            return gains.confirmed
        return gains.at_word_end

    @cached_property
    def _continues_word(self) -> NDArray[np.bool_]:
        continues = np.array([bool(piece) for piece in self.text_tokenizer.pieces])
        continues[self._speller.word_boundary_tokens] = False
        return continues

    @cached_property
    def _word_continuations(self) -> NDArray[np.int64]:
        return np.flatnonzero(self._continues_word)

    def _starts(self, gains: _Gains, token: int) -> _PhraseNode:
        """The phrases as they are spelled after a token."""
        if not self._forms or not (piece := self.text_tokenizer.pieces[token]):
            return gains.starts
        if token not in self._starts_after:
            after = AFTER_WORD if is_letter(piece.decode(errors="replace")[-1]) else _NO_SPACE
            self._starts_after[token] = self._trie(after)
        return self._starts_after[token]

    def _trie(self, context: str) -> _PhraseNode:
        """A phrase starts where a unit does (see `word_ends.py`), with or without a space."""
        context = context if context in (START, AFTER_WORD) else _NO_SPACE
        if context not in self._tries:
            if context == AFTER_WORD:
                apart = [form for form in self._forms if not is_letter(form[0])]
                unspaced = self._spell(apart, _NO_SPACE)
            else:
                unspaced = self._spell(list(self._forms), context)
            entries: list[tuple[Sequence[int], tuple[float, bool]]] = [
                (tokens, (self._forms[form], is_letter(form[-1])))
                for form, tokens in (*self._spaced.items(), *unspaced.items())
            ]
            entries += [(ids, (weight, False)) for ids, weight in self._ids.items()]
            self._tries[context] = _PhraseNode(entries)
        return self._tries[context]

    def _spell(self, forms: list[str], after: str) -> dict[str, list[int]]:
        opening = len(self.text_tokenizer.opening)
        spelled = zip(forms, self._speller.outputs(forms, after), strict=True)
        return {form: tokens[opening:] for form, tokens in spelled if tokens}


def _on_host(table: Table) -> Table:
    """A table whose `shift` can be used."""
    if isinstance(table.values, np.ndarray):
        return table
    return Table(table.dense(), ceiling=table.ceiling, extras=table.extras, hints=table.hints)
