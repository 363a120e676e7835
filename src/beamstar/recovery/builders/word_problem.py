"""Compile a bag of single words: counts, counts without stop words, or presence alone.

A label is a token of the text. It has a symbol for each way in which the model may score it: with
and without a sentence end after it, and in each casing. For "thank you. good morning." the labels
are thank, you., good and morning., and the two with a full stop have only a breaking symbol.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.bag.layouts import Layout
from beamstar.recovery.bag.lexicon import BagToken, look_up
from beamstar.recovery.bag.readings import Reading, Readings
from beamstar.recovery.builders.known_runs import KnownRun, SplitBag, split_bag
from beamstar.recovery.builders.sentences import SentenceRules, sentence_rules
from beamstar.recovery.builders.spelling import PathSpeller, TokenGroup
from beamstar.recovery.builders.word_automaton import Symbol, symbol_automaton
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.graph.bridges import NO_JUNCTIONS
from beamstar.recovery.graph.counters import FIRST_WORD, make_counters
from beamstar.recovery.graph.runs import FIRST, HUB, LAST
from beamstar.recovery.graph.space import Space
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import OutputToken


class _GroupKey(NamedTuple):
    readings: tuple[Reading, ...]
    closes: bool
    text: str  # empty where the search need not tell the group's tokens apart


def word_problem(
    lm: NgramModel,
    entries: Sequence[BagToken],
    stop_words: Sequence[str],
    length: int,
    options: RecoveryOptions,
    layout: Layout = (),
) -> RecoveryProblem:
    """The problem of putting `entries`, sorted, in a document of `length` tokens."""
    inserts = options.kind == "stopwords"
    bag = split_bag(lm, entries, layout, length, inserts=inserts)
    places = len(bag.words) + bag.spare + sum(len(run.words) for run in bag.runs.elements())
    rules = sentence_rules(lm, bag, places, options)
    fillers = (
        list(dict.fromkeys(entries)) if options.kind == "indicator" else look_up(lm, stop_words)
    )
    readings = Readings(lm, {token.text for token in entries})

    table = _SymbolTable(readings, rules, merge=options.neural is None)
    table.add_groups(bag, [token for token in fillers if token.word != NONE], repeats=not inserts)
    if bag.spare and not any(group.extras for group in table.groups):
        raise BeamstarError(
            f"no document of {length} tokens has this index: "
            f"it holds {len(entries)}, and there is no word that may fill the other places"
        )
    for run, copies in bag.runs.items():
        table.add_run(run, copies)

    # The Lagrangian search needs only whole sentences to score right; the rest judge each step.
    is_whole = (
        options.future_cost == "lagrangian" and options.neural is None and not rules.is_document
    )
    symbols = table.symbols
    automaton, best_as_clitic = symbol_automaton(
        lm, symbols, readings, places if is_whole else None, open_end=rules.open_end
    )
    counters = make_counters(
        np.array([rules.counted, bag.spare, *table.counts]),
        np.array([symbol.counter for symbol in symbols], np.int64),
        np.array([symbol.fills for symbol in symbols], np.bool_),
        np.array([symbol.closes for symbol in symbols], np.bool_),
    )._replace(span=np.array([symbol.span for symbol in symbols], np.int64), final=table.final)
    if not rules.any_word_breaks:  # A run then draws its break at its start.
        counters = counters._replace(break_span=counters.span)
    label = np.array([symbol.label for symbol in symbols], np.int64)
    breaks = np.array([symbol.breaks for symbol in symbols], np.bool_)
    space = Space(automaton, counters, NO_JUNCTIONS, label)
    word = np.array([symbol.reading.word for symbol in symbols], np.int64)
    written = [symbol.reading.written for symbol in symbols]
    unknown = (
        token.text
        for token in dict.fromkeys(entries)
        if token.word == UNKNOWN
        and readings.of(token)[0].word == UNKNOWN
        and token.text not in readings.joining
    )
    return RecoveryProblem(
        space=space,
        word=word,
        breaks=breaks,
        spell=PathSpeller(
            lm, space, word, breaks, written, table.groups, table.known, bag.marks, inserts
        ),
        texts=[(group.required or group.extras)[0] for group in table.groups],
        best_as_clitic=best_as_clitic,
        unknown=tuple(unknown),
    )


class _SymbolTable:
    """Numbers the labels, counters and symbols. The symbols of one counter stand together."""

    def __init__(self, readings: Readings, rules: SentenceRules, *, merge: bool) -> None:
        self._readings, self._rules, self._merge = readings, rules, merge
        self.groups: list[TokenGroup] = []  # by label
        self.counts: list[int] = []  # by counter, from FIRST_WORD on
        self.symbols: list[Symbol] = []
        self.known: dict[int, tuple[OutputToken, ...]] = {}
        self.final = NONE
        self._label_of: dict[tuple[str, ...], int] = {}  # where a label has one spelling
        self._vertices = count(LAST + 1)

    def add_groups(self, bag: SplitBag, fillers: Sequence[BagToken], *, repeats: bool) -> None:
        """Add the words that are free to move. Merge those that the model cannot tell apart."""
        groups: dict[_GroupKey, TokenGroup] = defaultdict(lambda: TokenGroup([], []))
        closing = Counter(self._rules.final_words)
        for token in bag.words:
            closing[token] -= 1
            groups[self._key(token, closes=closing[token] >= 0)].required.append(token.text)
        for token in fillers if bag.spare else ():
            closes = (
                repeats
                and token.is_final
                and (self._rules.is_document or token in self._rules.final_words)
            )
            if not (closes and self._rules.counted):
                groups[self._key(token, closes=closes)].extras.append(token.text)
        for key, group in sorted(groups.items()):
            is_unknown = key.readings[0].word == UNKNOWN
            label = self._label(
                group._replace(is_arbitrary=is_unknown and len(set(map(fold, group.required))) > 1)
            )
            counter = self._counter(len(group.required)) if group.required else NONE
            copies = len(group.required) + bag.spare * bool(group.extras)
            self.symbols += [
                Symbol(
                    label, counter, key.text, reading, copies, breaks, breaks, bool(group.extras)
                )
                for reading in key.readings
                for breaks in self._breaks(key.closes)
            ]

    def add_run(self, run: KnownRun, copies: int) -> None:
        """Add a chain of symbols for each word of `run`."""
        rules, size = self._rules, len(run.words)
        inner = [next(self._vertices) for _ in range(size - 1)]
        vertices = [FIRST if run.starts else HUB, *inner, LAST if run.ends else HUB]
        is_closing = run in rules.closing_runs
        for index, word in enumerate(run.words):
            counter, text = self._counter(copies), word.token.text
            if index == 0 and run.ends:
                self.final = counter
            label = self._label_of.get((text,))
            label = self._label(TokenGroup([text], [])) if label is None else label
            is_closer = word.token.is_final and (
                rules.is_document or (is_closing and index == size - 1)
            )
            choices = (
                [False]
                if word.in_chunk and not is_closer and not rules.counted
                else self._breaks(is_closer)
            )
            key = self._key(word.token, closes=False)
            for reading in key.readings:
                for breaks in choices:
                    # A run that ends in a final word draws its break at its start. Otherwise the
                    # last such run could be begun too early, with no way to finish.
                    closes = breaks if rules.any_word_breaks else is_closing and index == 0
                    self.known[len(self.symbols)] = word.spelled
                    symbol = Symbol(label, counter, key.text, reading, copies, breaks, closes)
                    self.symbols.append(
                        symbol._replace(
                            tail=vertices[index], head=vertices[index + 1], span=size - index
                        )
                    )

    def _key(self, token: BagToken, *, closes: bool) -> _GroupKey:
        stands_apart = not self._merge or token.text in self._readings.joining
        return _GroupKey(self._readings.of(token), closes, token.text if stands_apart else "")

    def _breaks(self, is_closer: bool) -> list[bool]:
        return [True] if is_closer else [False, True] if self._rules.any_word_breaks else [False]

    def _label(self, group: TokenGroup) -> int:
        self._label_of.setdefault(tuple({*group.required, *group.extras}), len(self.groups))
        self.groups.append(group)
        return len(self.groups) - 1

    def _counter(self, copies: int) -> int:
        self.counts.append(copies)
        return FIRST_WORD + len(self.counts) - 1
