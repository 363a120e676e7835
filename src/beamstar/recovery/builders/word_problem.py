"""Compile a bag of single words: counts, counts without stop words, or presence alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.bag.lexicon import BagToken, look_up
from beamstar.recovery.builders.spelling import PathSpeller, TokenGroup
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Booleans,
    Integers,
    arc_sources,
    first_arcs,
)
from beamstar.recovery.graph.automaton_builder import compile_words
from beamstar.recovery.graph.bridges import NO_JUNCTIONS
from beamstar.recovery.graph.counters import make_counters
from beamstar.recovery.graph.space import Space
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem, is_document


def word_problem(
    lm: NgramModel,
    entries: Sequence[BagToken],
    stop_words: Sequence[str],
    length: int,
    options: RecoveryOptions,
) -> RecoveryProblem:
    """The problem of putting `entries`, sorted, in a document of `length` tokens."""
    words = [entry for entry in entries if entry.word != NONE]
    skipped = [entry for entry in entries if entry.word == NONE]
    spare = length - len(entries)
    positions = len(words) + spare
    document = is_document(options.breaks, positions, sum(entry.is_final for entry in entries))
    closers = [entry for entry in words if entry.is_final]
    if not document:  # A model that knows end marks places one itself.
        closers = [] if lm.knows_punctuation else closers[:1]

    # Marks give the number of sentences, unless the index hides it or they are of two sorts.
    loose = sum(entry.is_final for entry in skipped) if document else 0
    marks, is_mixed = len(closers) + loose, bool(closers and loose)
    counted = not document or (marks > 1 and options.kind != "indicator" and not is_mixed)
    only_closers = closers and not is_mixed and (marks > 1 or options.kind == "indicator")
    any_word_breaks = document and not only_closers

    fillers = [entry for entry in look_up(lm, stop_words) if entry.word != NONE]
    groups = _group(words, closers, fillers, merge=options.neural is None)
    if options.kind == "indicator":
        for key, group in groups.items():
            group.extras.extend([] if key.closes and counted else group.required)
    if spare and not any(group.extras for group in groups.values()):
        raise BeamstarError(
            f"no document of {length} tokens has this index: "
            f"it holds {len(entries)}, and there is no word that may fill the other places"
        )
    keys = sorted(key for key, group in groups.items() if group.required or spare)
    ordered = [groups[key] for key in keys]

    symbols = [
        (label, breaks)
        for label, key in enumerate(keys)
        for breaks in ([True] if key.closes else [False, True] if any_word_breaks else [False])
    ]
    label = np.array([label for label, _ in symbols], np.int64)
    breaks = np.array([breaks for _, breaks in symbols], np.bool_)
    word = np.array([key.word for key in keys], np.int64)
    required = np.array([len(group.required) for group in ordered], np.int64)
    fills = np.array([bool(group.extras) for group in ordered], np.bool_)

    # The Lagrangian search needs only whole sentences to score right; the rest judge each step.
    is_whole = options.future_cost == "lagrangian" and options.neural is None and not document
    one_length = positions if is_whole else None
    automaton = compile_words(lm.trie, word, required + spare * fills, sentence_length=one_length)
    if breaks.any():
        open_end = not counted and not any_word_breaks
        automaton = _with_breaks(automaton, label, breaks, open_end=open_end)
    sentences = min(marks, positions) if counted else 0
    own_counter = np.where(required > 0, np.cumsum(required > 0) + 1, NONE)
    count = np.concatenate([[sentences, spare], required[required > 0]])
    counters = make_counters(count, own_counter[label], fills[label], breaks)
    space = Space(automaton, counters, NO_JUNCTIONS, label)
    inserts = options.kind == "stopwords"
    return RecoveryProblem(
        space=space,
        word=word[label],
        breaks=breaks,
        spell=partial(PathSpeller(ordered, skipped, inserts).documents, space, breaks),
        texts=[(group.required or group.extras)[0] for group in ordered],
        unknown=tuple(dict.fromkeys(entry.text for entry in words if entry.word == UNKNOWN)),
    )


class _GroupKey(NamedTuple):
    word: int
    closes: bool
    text: str


def _group(
    words: Sequence[BagToken],
    closers: Sequence[BagToken],
    fillers: Sequence[BagToken],
    *,
    merge: bool,
) -> dict[_GroupKey, TokenGroup]:
    """Merge the tokens that the model cannot tell apart, so that the search need not."""
    groups: dict[_GroupKey, TokenGroup] = defaultdict(lambda: TokenGroup([], []))
    closing = Counter(closers)
    for entry in words:
        closes = entry.is_final and closing[entry] > 0
        if closes:
            closing[entry] -= 1
        groups[_GroupKey(entry.word, closes, "" if merge else entry.text)].required.append(
            entry.text
        )
    for entry in fillers:
        groups[_GroupKey(entry.word, False, "" if merge else entry.text)].extras.append(entry.text)
    return groups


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
