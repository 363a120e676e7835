"""Compile a bigram index. Its documents are the Eulerian paths of its graph."""

from collections.abc import Iterator, Mapping
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean_kernel
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import END, UNKNOWN
from beamstar.recovery.bag.index import WordPair, check_size
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.bag.readings import Reading, Readings
from beamstar.recovery.builders.known_pairs import NOTHING_KNOWN, KnownPairs, word_of
from beamstar.recovery.builders.pair_graph import PairGraph
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Booleans,
    Float64s,
    Integers,
    arc_sources,
    step,
)
from beamstar.recovery.graph.automaton_builder import compile_words
from beamstar.recovery.graph.counters import make_counters
from beamstar.recovery.graph.space import Space
from beamstar.recovery.options import MAX_WORDS, RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem, is_document
from beamstar.recovery.result import OutputToken, SpelledDocument


def pair_problem(
    lm: NgramModel,
    pairs: Mapping[WordPair, int],
    options: RecoveryOptions,
    known: KnownPairs = NOTHING_KNOWN,
) -> RecoveryProblem:
    """A symbol is an edge: it may end a sentence, and then adds the word at the edge's head."""
    whole = PairGraph(pairs)
    length = sum(pairs.values()) + whole.fragments
    check_size(length)
    if options.length not in (None, length):
        raise BeamstarError(
            f"these pairs make {length} words, so the length cannot be {options.length}"
        )
    entries = look_up(lm, whole.words)
    readings = Readings(lm, set(whole.words))
    ways = {entry.text: readings.of(entry) for entry in entries} | {"": (Reading(NONE),)}
    unknown = tuple(text for text in whole.words if ways[text][0].word == UNKNOWN)
    final = {entry.text for entry in entries if entry.is_final}
    inner_marks = sum(count for (first, _), count in pairs.items() if first in final)
    document = is_document(lm, options, length, inner_marks + bool(final))

    graph, first = known.graph(pairs) if known != NOTHING_KNOWN else (whole, None)
    texts = [*map(word_of, graph.words), ""]
    symbols, written = [], []
    for label, edge in enumerate(graph.edges):
        if graph.hub in (edge.tail, edge.head) or not document:
            choices = [edge.head == graph.hub]
        elif inner_marks:
            choices = [texts[edge.tail] in final and texts[edge.head] not in final]
        else:
            choices = [False, True]
        for reading, ends in product(ways[texts[edge.head]], choices):
            symbols.append((label, ends, edge.tail, edge.head, edge.counter, reading.word))
            written.append(reading.written)
    label, breaking, tail, head, own_counter, word = np.array(symbols, np.int64).T.copy()
    breaks = breaking.astype(np.bool_)

    ids = np.unique(word[word != NONE])
    words = compile_words(lm.trie, ids, np.full(len(ids), MAX_WORDS), sentence_length=None)
    base = np.where(word == NONE, NONE, np.searchsorted(ids, word))
    automaton = _product(words, base, breaks, np.searchsorted(tail, np.arange(graph.hub + 2)), head)
    if first is not None:
        opening = slice(*automaton.first_arc[:2])
        automaton.weight[opening][head[automaton.symbol[opening]] != first] = -np.inf
    if graph.has_ending:
        is_last = np.array([edge.is_last for edge in graph.edges])[label]
        ended = np.append(is_last, False)[automaton.last]
        automaton.end[~ended] = automaton.weight[ended[arc_sources(automaton)]] = -np.inf
    counters = make_counters(np.array([0, 0, *graph.counts]), own_counter)
    junctions = graph.junctions(np.append(head, graph.hub)[automaton.last])
    note = f"the pairs form no single path; they make {graph.fragments} fragments"
    return RecoveryProblem(
        space=Space(automaton, counters, junctions, label),
        word=np.where(head == graph.hub, END, word),
        breaks=breaks & (head != graph.hub),
        spell=_PairSpeller(whole, texts, written, head, breaks),
        texts=[texts[edge.head] for edge in graph.edges],
        breaks_first=True,
        unknown=unknown,
        notes=[note] if graph.fragments > 1 else [],
    )


def _product(
    words: Automaton, base: Integers, breaks: Booleans, first_out: Integers, head: Integers
) -> Automaton:
    """The automaton whose states pair a state of `words` with the symbol just taken."""
    symbols, hub = len(head), len(first_out) - 2
    vertex = [*head.tolist(), hub]
    states = [(words.start, symbols)]
    numbers = {states[0]: 0}
    first_arc, target, weights = [0], [], []
    symbol: list[int] = []
    for context, last in states:  # The list grows as states are found.
        first, stop = first_out[vertex[last] : vertex[last] + 2]
        weight, contexts = np.empty(stop - first), np.empty(stop - first, np.int64)
        _steps(words, context, base[first:stop], breaks[first:stop], weight, contexts)
        for state in zip(contexts.tolist(), range(first, stop), strict=True):
            if state not in numbers:
                numbers[state] = len(states)
                states.append(state)
            target.append(numbers[state])
        symbol += range(first, stop)
        weights.append(weight)
        first_arc.append(len(target))
    return Automaton(
        first_arc=np.array(first_arc, np.uint32),
        symbol=np.array(symbol, np.uint32),
        target=np.array(target, np.uint32),
        weight=np.concatenate(weights),
        parent=np.full(len(states), NONE),
        backoff=np.zeros(len(states)),
        last=np.array([last for _, last in states], np.uint32),
        end=np.array(
            [0.0 if last < symbols and vertex[last] == hub else -np.inf for _, last in states]
        ),
        start=0,
    )


@lean_kernel
def _steps(
    words: Automaton,
    context: int,
    base: Integers,
    breaks: Booleans,
    weights: Float64s,
    after: Integers,
) -> None:
    for index in range(len(base)):
        weights[index], after[index] = (
            (words.end[context], words.start) if breaks[index] else (0.0, context)
        )
        if base[index] != NONE:
            weight, after[index] = step(words, after[index], base[index])
            weights[index] += weight


class _PairSpeller(NamedTuple):
    """Spells a path, and finds the runs in it that the index leaves no choice about."""

    graph: PairGraph  # of the index itself, with no known text
    texts: list[str]  # by vertex; empty for the hub
    written: list[str]  # [symbols] how the model reads it, if not as it was typed
    head: Integers  # [symbols]
    breaks: Booleans  # [symbols]

    def __call__(
        self, path: Integers, pauses: Mapping[int, str] | None = None
    ) -> Iterator[SpelledDocument]:
        has_choice = dict(
            zip([*self.graph.words, ""], self.graph.is_junction.tolist(), strict=True)
        )
        tokens: list[OutputToken] = []
        certain: list[tuple[int, int]] = []
        start, texts = 0, [self.texts[vertex] for vertex in self.head[path].tolist()]
        for position, (before, text) in enumerate(pairwise(["", *texts])):
            if before:
                ends = bool(self.breaks[path[position]])
                tokens[-1] = tokens[-1]._replace(ends_sentence=ends, joins_next=bool(text))
            else:
                start = len(tokens)
            if text:
                written = self.written[path[position]]
                tokens.append(OutputToken(text, written=written, position=position))
            if has_choice[text]:
                if len(tokens) - start > 2:  # A single pair is already in the index.
                    certain.append((start, len(tokens)))
                start = len(tokens) - 1
        yield SpelledDocument(tokens, tuple(certain))
