"""A future cost for neural search: the Lagrangian bound over n-grams and the model's own bigrams.

The neural model reads each word of the bag alone, which says how well any other follows it. That
covers names and numbers, which an n-gram model often lacks.
"""

import numpy as np

from beamstar.recovery.graph.automaton import NONE, Automaton, Float64s, arc_sources, first_arcs
from beamstar.recovery.neural.subwords import INSIDE, OPENING, Writer
from beamstar.search.scorer import State


def later_subwords(writer: Writer, neutral: State) -> Float64s:
    """For each form, the log-probability of its later subwords after the state `neutral`."""
    long = list(dict.fromkeys(form.subwords for form in writer.forms if len(form.subwords) > 1))
    known = dict(
        zip(long, writer.read([neutral] * len(long), long, onward=False).later, strict=True)
    )
    return np.array([known.get(form.subwords, 0.0) for form in writer.forms])


def neural_bigrams(writer: Writer, root: State, neutral: State, later: Float64s) -> Float64s:
    """The log-probability of each symbol after each other; the last row is after the start."""
    symbols = writer.symbol.max() + 1
    opening, typical = writer.read([root, neutral], [(), ()]).firsts + later
    usual = {}
    for pick in np.argsort(typical, kind="stable"):
        if writer.place[pick] == INSIDE:
            usual[writer.symbol[pick]] = writer.forms[pick]
    forms = [usual[symbol] for symbol in range(symbols)]
    distinct = {form.subwords: None for form in forms}
    read = dict(
        zip(distinct, writer.read([neutral] * len(distinct), list(distinct)).firsts, strict=True)
    )
    scores = np.array([*(read[form.subwords] + later for form in forms), opening])
    places = np.array([*(form.next_place for form in forms), OPENING])
    scores[places[:, None] != writer.place] = -np.inf
    return np.maximum.reduceat(scores, np.searchsorted(writer.symbol, np.arange(symbols)), axis=1)


def blended(automaton: Automaton, ngram_share: float, bigrams: Float64s) -> Automaton:
    """The same states, with weights `ngram_share * weight + bigrams[last symbol, symbol]`."""
    states, symbols = len(automaton.end), bigrams.shape[1]
    source, symbol = arc_sources(automaton), automaton.symbol.astype(np.int64)
    target, weight = automaton.target, automaton.weight
    # A root knows no last symbol. So each state that backs off to one gets an arc for each symbol.
    parent = automaton.parent
    shallow = np.flatnonzero((parent != NONE) & (parent[parent] == NONE))
    if len(shallow):
        inherited = (automaton.first_arc[parent[shallow], None] + np.arange(symbols)).ravel()
        every = np.repeat(shallow, symbols)
        source, symbol = np.append(source, every), np.append(symbol, symbol[inherited])
        target = np.append(target, target[inherited])
        weight = np.append(weight, automaton.backoff[every] + weight[inherited])
    _, kept = np.unique(source * symbols + symbol, return_index=True)  # A state's own arc is first.
    source, symbol = source[kept], symbol[kept]
    parent = parent.copy()
    parent[shallow] = NONE
    return automaton._replace(
        first_arc=first_arcs(source, states),
        symbol=symbol.astype(np.uint32),
        target=target[kept],
        weight=ngram_share * weight[kept] + bigrams[automaton.last[source], symbol],
        parent=parent,
        backoff=ngram_share * automaton.backoff,
        end=ngram_share * automaton.end,
    )
