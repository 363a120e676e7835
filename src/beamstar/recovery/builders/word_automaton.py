"""The automaton over the symbols of a bag of single words."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.readings import Reading, Readings
from beamstar.recovery.graph.automaton import (
    Automaton,
    Booleans,
    Float64s,
    Integers,
    arc_sources,
    first_arcs,
)
from beamstar.recovery.graph.automaton_builder import compile_words
from beamstar.recovery.graph.clitics import with_clitics
from beamstar.recovery.graph.runs import HUB, SymbolGraph, with_runs
from beamstar.recovery.options import MAX_WORDS


class Symbol(NamedTuple):
    """One way to add one token to a document."""

    label: int
    counter: int  # or NONE, if it only fills spare places
    text: str  # the token, if it may be a host or a clitic
    reading: Reading
    copies: int  # the most uses of all the symbols with this label and counter
    breaks: bool  # whether a sentence ends after it
    closes: bool  # whether it draws on BREAKS
    fills: bool = False  # whether it may fill a spare place
    tail: int = HUB
    head: int = HUB
    span: int = 1


def symbol_automaton(
    lm: NgramModel,
    symbols: Sequence[Symbol],
    readings: Readings,
    sentence_length: int | None,
    *,
    open_end: bool,
) -> tuple[Automaton, Float64s]:
    """The automaton, and the highest weight of each symbol as a clitic.

    `sentence_length` is as for `compile_words`.
    """
    breaks = np.array([symbol.breaks for symbol in symbols], np.bool_)
    no_clitics = np.full(len(symbols), -np.inf)
    plain = {symbol.label: (symbol.reading.word, symbol.copies) for symbol in symbols}
    is_sorted = all(
        a.reading.word <= b.reading.word and a.label <= b.label for a, b in pairwise(symbols)
    )
    is_plain = is_sorted and len({(s.label, s.counter, s.reading) for s in symbols}) == len(plain)
    if not is_plain or readings.joins or any((s.tail, s.head) != (HUB, HUB) for s in symbols):
        return _general_automaton(lm, symbols, readings, sentence_length, open_end=open_end)
    # The usual case: a label is a word, and labels are sorted by their words.
    words, copies = np.array(list(plain.values()), np.int64).reshape(-1, 2).T.copy()
    automaton = compile_words(lm.trie, words, copies, sentence_length=sentence_length)
    if breaks.any():
        label = np.array([symbol.label for symbol in symbols])
        automaton = _with_breaks(automaton, label, breaks, open_end=open_end)
    return automaton, no_clitics


def _general_automaton(
    lm: NgramModel,
    symbols: Sequence[Symbol],
    readings: Readings,
    sentence_length: int | None,
    *,
    open_end: bool,
) -> tuple[Automaton, Float64s]:
    """With known runs, several casings of a word, or contractions."""

    def base_of(symbol: Symbol) -> tuple[int, str]:
        return symbol.reading.word, symbol.text if symbol.text in readings.joining else ""

    uses: dict[tuple[int, str], dict[tuple[int, int], int]] = defaultdict(dict)
    for symbol in symbols:
        uses[base_of(symbol)][symbol.label, symbol.counter] = symbol.copies
    copies = {base: sum(by_counter.values()) for base, by_counter in uses.items()}
    joining = [base for base in copies if base[1]]
    joins = [
        (host, clitic, (readings.joins[host[1], clitic[1]], " "))
        for host in joining
        for clitic in joining
        if (host[1], clitic[1]) in readings.joins
    ]
    copies |= {whole: MAX_WORDS for _, _, whole in joins}
    number = {base: index for index, base in enumerate(sorted(copies))}
    words = compile_words(
        lm.trie,
        np.array([word for word, _ in number], np.int64),
        np.array([copies[base] for base in number], np.int64),
        sentence_length=None if joins else sentence_length,
    )
    best = np.full(len(number), -np.inf)
    if joins:
        words, best = with_clitics(
            words, *np.array([[number[b] for b in j] for j in joins]).T.copy()
        )
    base = np.array([number[base_of(symbol)] for symbol in symbols], np.int64)
    graph = SymbolGraph(
        base,
        np.array([symbol.breaks for symbol in symbols], np.bool_),
        np.array([symbol.tail for symbol in symbols], np.int64),
        np.array([symbol.head for symbol in symbols], np.int64),
    )
    return with_runs(words, graph, open_end=open_end), best[base]


def _with_breaks(
    words: Automaton, base: Integers, breaks: Booleans, *, open_end: bool
) -> Automaton:
    """Let symbol i stand for the word `base[i]`, followed by a sentence end where `breaks[i]`.

    Each breaking symbol leads to a new state that backs off to the start. A document ends in one
    of those, or with `open_end` anywhere.
    """
    states, symbols, added = len(words.end), len(base), int(breaks.sum())
    first = np.searchsorted(base, np.arange(base[-1] + 2))
    variants = np.diff(first)[words.symbol]
    arc = np.repeat(np.arange(len(variants)), variants)
    symbol = first[words.symbol[arc]] + np.arange(len(arc)) - (np.cumsum(variants) - variants)[arc]
    target, breaking = words.target[arc], breaks[symbol]
    plain = np.full(len(first), symbols)
    plain[base[~breaks]] = np.flatnonzero(~breaks)
    return Automaton(
        first_arc=first_arcs(arc_sources(words)[arc], states + added),
        symbol=symbol.astype(np.uint32),
        target=np.where(breaking, states + np.cumsum(breaks)[symbol] - 1, target).astype(np.uint32),
        weight=words.weight[arc] + np.where(breaking, words.end[target], 0.0),
        parent=np.append(words.parent, np.full(added, words.start)),
        backoff=np.append(words.backoff, np.zeros(added)),
        last=np.append(plain[words.last], np.flatnonzero(breaks)).astype(np.uint32),
        end=np.append(words.end if open_end else np.full(states, -np.inf), np.zeros(added)),
        start=words.start,
    )
