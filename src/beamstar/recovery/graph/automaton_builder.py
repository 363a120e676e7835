"""Compile the n-grams that a bag's words can form into an automaton.

Of a model's millions of n-grams, the bag {thank, you, much} can form a few dozen. Each that another
extends, such as "thank you", becomes a state, with an arc for each extension and a backoff to its
suffix, "you". One that nothing extends is no state: arcs go straight to its suffix. The searches
then never touch the model, and prefixes that end alike share a state.
"""

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.errors import BeamstarError
from beamstar.ngram.trie import END, START, Trie, children, first_at_least
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Indexes,
    Integers,
    Records,
    arc_sources,
    first_arcs,
    record_type,
)

_ROOT, _START = 0, 1
_NGRAM = record_type(
    [
        ("node", np.int64),  # in the model's trie
        ("prefix", np.int32),  # the n-gram without its last word
        ("suffix", np.int32),  # the longest shorter n-gram that this one ends with
        ("symbol", np.int32),
        ("depth", np.int32),
        ("first_child", np.int32),
        ("stop_child", np.int32),
        ("state", np.int32),  # its own, or the one that stands in for it
        ("is_state", np.int32),
        ("end", np.float64),
        ("skipped_backoff", np.float64),  # the backoffs between it and that state
    ]
)


def compile_words(
    trie: Trie, ids: Integers, copies: Integers, *, sentence_length: int | None
) -> Automaton:
    """The automaton of sentences that hold word `ids[i]`, its symbol i, at most `copies[i]` times.

    `ids` is sorted, and may hold a word twice. Without `sentence_length`, each arc weighs its
    word's log-probability. With it, only whole sentences of that length score right, and the
    automaton is far smaller.
    """
    order = len(trie.level_start) - 1
    words = ids.astype(np.uint32)
    ngrams = np.empty(64 * len(ids) + 2, _NGRAM)
    while (found := _find_ngrams(trie, words, copies, ngrams)) == NONE:
        ngrams = np.empty(4 * len(ngrams), _NGRAM)
    ngrams = ngrams[:found]
    states = _choose_states(trie, ngrams, order if sentence_length is None else 1)
    arcs = found + states * order
    allocated = Automaton(
        first_arc=np.empty(states + 1, np.uint32),
        symbol=np.empty(arcs, np.uint32),
        target=np.empty(arcs, np.uint32),
        weight=np.empty(arcs),
        parent=np.empty(states, np.int64),
        backoff=np.empty(states),
        last=np.empty(states, np.uint32),
        end=np.empty(states),
        start=_START,
    )
    arcs = _write_states(trie, copies, ngrams, allocated)
    if arcs == NONE:
        raise BeamstarError("the model is damaged: it holds a score that is not a finite number")
    automaton = allocated._replace(
        symbol=allocated.symbol[:arcs],
        target=allocated.target[:arcs],
        weight=allocated.weight[:arcs],
    )
    if trie.log_factor == 0 or order < 3:
        return automaton
    # Arcs apply stupid backoff as if the history were full. Correct that for the first words.
    corrections = [-trie.log_factor * missing for missing in range(order - 2, 0, -1)]
    if sentence_length is not None:
        return automaton._replace(end=automaton.end + sum(corrections[: sentence_length + 1]))
    return _with_start_corrections(automaton, ngrams["depth"][ngrams["is_state"] == 1], corrections)


@lean
def _is_used_up(ngrams: Records, copies: Integers, ngram: int, symbol: int) -> bool:
    """Whether every copy of `symbol` stands in `ngram`."""
    used = 0
    while ngram > _START:
        used += ngrams[ngram].symbol == symbol
        ngram = ngrams[ngram].prefix
    return used >= copies[symbol]


@lean
def _longest_extension(ngrams: Records, ngram: int, symbol: int) -> int:
    """The longest n-gram that is a suffix of `ngram` followed by `symbol`."""
    while ngram != _ROOT:
        low, high = as_int(ngrams[ngram].first_child), as_int(ngrams[ngram].stop_child)
        while low < high:
            middle = (low + high) >> 1
            if ngrams[middle].symbol == symbol:
                return middle
            if ngrams[middle].symbol < symbol:
                low = middle + 1
            else:
                high = middle
        ngram = ngrams[ngram].suffix
    return _START + 1 + symbol


@lean
def _add(ngrams: Records, index: int, node: int, prefix: int, symbol: int) -> None:
    new = ngrams[index]
    new.node, new.prefix, new.symbol = node, prefix, symbol
    new.depth = ngrams[prefix].depth + 1
    new.suffix = _ROOT
    if prefix != _ROOT:
        new.suffix = _longest_extension(ngrams, ngrams[prefix].suffix, symbol)


@lean
def _backoff(trie: Trie, node: int) -> float:
    return np.float64(trie.backoff[node]) if node < len(trie.backoff) else 0.0


@lean
def _weight(trie: Trie, node: int, history: int) -> float:
    """What n-gram `node`, which matches `history` words, scores after a full history."""
    return trie.log_prob[node] + (len(trie.level_start) - 2 - history) * trie.log_factor


@lean_kernel
def _find_ngrams(trie: Trie, ids: Indexes, copies: Integers, ngrams: Records) -> int:
    """List the n-grams of the bag, shortest first. Returns how many, or NONE if they do not fit."""
    order, symbols = len(trie.level_start) - 1, len(ids)
    root = ngrams[_ROOT]
    root.depth, root.symbol, root.suffix, root.is_state = 0, symbols, NONE, 1
    root.first_child, root.stop_child = _START + 1, _START + 1 + symbols
    root.end = _weight(trie, as_int(END), as_int(0))
    for symbol in range(-1, symbols):  # `<s>`, then the words
        node = START if symbol < 0 else ids[symbol]
        _add(ngrams, _START + 1 + symbol, node, as_int(_ROOT), symbol)
    ngrams[_START].symbol = symbols
    found, index = _START + 1 + symbols, as_int(_START)
    while index < found:
        if found + symbols > len(ngrams):
            return NONE
        ngram = ngrams[index]
        child, stop = children(trie, ngram.node)
        if ngram.depth >= order:
            child = stop
        ending = first_at_least(trie.word, child, stop, END)
        ngram.is_state = ending < stop and trie.word[ending] == END
        if ngram.is_state:
            ngram.end = _weight(trie, ending, as_int(ngram.depth))
        else:
            ngram.end = _backoff(trie, ngram.node) + ngrams[ngram.suffix].end
        ngram.first_child, symbol = found, 0
        while child < stop and symbol < symbols:  # Intersect the two sorted lists.
            if trie.word[child] < ids[symbol]:
                child = first_at_least(trie.word, child + 1, stop, ids[symbol])
            elif trie.word[child] > ids[symbol]:
                symbol = first_at_least(ids, symbol + 1, symbols, trie.word[child])
            else:
                if not _is_used_up(ngrams, copies, index, symbol):
                    _add(ngrams, found, child, index, symbol)
                    found += 1
                symbol += 1
        ngram.stop_child = found
        index += 1
    return found


@lean_kernel
def _choose_states(trie: Trie, ngrams: Records, kept_depth: int) -> int:
    """Number the states, and return how many there are.

    An n-gram that nothing in the bag extends always backs off. Beyond `kept_depth` words it is no
    state: arcs add its backoff in advance and go to its suffix, so that more prefixes merge.
    """
    order, states = len(trie.level_start) - 1, 0
    for ngram in ngrams:
        if ngram.stop_child > ngram.first_child or ngram.depth <= max(
            1, min(kept_depth, order - 1)
        ):
            ngram.is_state = 1
        if ngram.is_state:
            ngram.state, ngram.skipped_backoff = states, 0.0
            states += 1
        else:
            suffix = ngrams[ngram.suffix]
            ngram.state, ngram.skipped_backoff = (
                suffix.state,
                _backoff(trie, ngram.node) + suffix.skipped_backoff,
            )
    return states


@lean
def _forbid(automaton: Automaton, first: int, stop: int, symbol: int) -> int:
    """Insert a forbidding arc among the sorted arcs `first:stop`. Returns the new `stop`."""
    for arc in range(first, stop):
        if automaton.symbol[arc] == symbol:
            return stop
    arc = stop
    while arc > first and automaton.symbol[arc - 1] > symbol:
        automaton.symbol[arc] = automaton.symbol[arc - 1]
        automaton.target[arc] = automaton.target[arc - 1]
        automaton.weight[arc] = automaton.weight[arc - 1]
        arc -= 1
    automaton.symbol[arc], automaton.weight[arc] = symbol, -np.inf
    automaton.target[arc] = _START + 1 + symbol
    return stop + 1


@lean_kernel
def _write_states(trie: Trie, copies: Integers, ngrams: Records, automaton: Automaton) -> int:
    """Fill in `automaton`. Returns the number of arcs, or NONE if a score is not finite."""
    arcs, checksum = 0, 0.0
    for index in range(len(ngrams)):
        ngram = ngrams[index]
        if not ngram.is_state:
            continue
        state, first = ngram.state, arcs
        automaton.first_arc[state] = first
        automaton.last[state], automaton.end[state] = ngram.symbol, ngram.end
        automaton.parent[state], automaton.backoff[state] = NONE, 0.0
        if index != _ROOT:
            automaton.parent[state] = ngrams[ngram.suffix].state
            automaton.backoff[state] = (
                _backoff(trie, ngram.node) + ngrams[ngram.suffix].skipped_backoff
            )
        checksum += ngram.end + automaton.backoff[state]
        for child in ngrams[ngram.first_child : ngram.stop_child]:
            automaton.symbol[arcs], automaton.target[arcs] = child.symbol, child.state
            automaton.weight[arcs] = (
                _weight(trie, child.node, as_int(ngram.depth)) + child.skipped_backoff
            )
            checksum += automaton.weight[arcs]
            arcs += 1
        # Forbid a word whose copies are all in the history. That removes short relaxed loops.
        history = index
        while history > _START:
            symbol = as_int(ngrams[history].symbol)
            if _is_used_up(ngrams, copies, index, symbol):
                arcs = _forbid(automaton, first, arcs, symbol)
            history = ngrams[history].prefix
    automaton.first_arc[len(automaton.end)] = arcs
    return arcs if np.isfinite(checksum) else NONE


def _with_start_corrections(
    automaton: Automaton, depth: Integers, corrections: list[float]
) -> Automaton:
    """Copy the states for each early place in a sentence, and add `corrections[place]` there."""
    positions = len(corrections)
    # States are sorted by depth, so those that can follow `index` words come first.
    sizes = [*np.searchsorted(depth, np.arange(positions) + 1, side="right"), len(depth)]
    offsets = np.cumsum([0, *sizes])
    source = arc_sources(automaton)
    parts = []
    for index, (size, correction) in enumerate(zip(sizes, [*corrections, 0.0], strict=True)):
        arcs, parent = automaton.first_arc[size], automaton.parent[:size]
        parts.append(
            (
                source[:arcs] + offsets[index],
                automaton.symbol[:arcs],
                (automaton.target[:arcs] + offsets[min(index + 1, positions)]).astype(np.uint32),
                automaton.weight[:arcs] + correction,
                np.where(parent == NONE, NONE, parent + offsets[index]),
                automaton.backoff[:size],
                automaton.last[:size],
                automaton.end[:size] + correction,
            )
        )
    source, *arrays = map(np.concatenate, zip(*parts, strict=True))
    return Automaton._make([first_arcs(source, offsets[-1]), *arrays, automaton.start])
