"""Compiling one document's evidence into the arrays that the beam search reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.lexicon import BagToken, look_up
from beamstar.recovery.evidence.beam import ABSENT, Constraints
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.evidence.future_cost import assignment_duals
from beamstar.recovery.graph.automaton import NONE, Automaton
from beamstar.recovery.graph.automaton_builder import compile_words

# In nats. The penalty is above any one word's cost. The reward outweighs the model on one adjacent
# pair.
_PENALTY = 40.0
_REWARD = 10.0
_SPARE_SCORE = -3.5  # What a stop word or a repeat scores in a good place.

_HASHES = np.random.default_rng(0).integers(0, 2**64, 2**16, np.uint64) | np.uint64(1)


class Gaps(NamedTuple):
    """The places of a text that its index does not account for."""

    places: int = 0
    stop_words: Sequence[str] = ()
    """What may fill them."""
    repeats: bool = False
    """Whether the index's own words may fill them, as where it keeps presence only."""


class CompiledEvidence(NamedTuple):
    lm: Automaton
    constraints: Constraints
    choices: list[BagToken]


def compile_evidence(
    lm: NgramModel, evidence: Evidence, gaps: Gaps, may_break: bool
) -> CompiledEvidence:
    counts, pair_counts = evidence.counts(), evidence.pairs()
    number = {entry: place for place, entry in enumerate(sorted(counts))}
    spellings = [(w, number[e]) for e in number for w in evidence.alternatives.get(e) or (e,)]
    spellings += [(word, NONE) for word in gaps.stop_words if gaps.places]
    choices = look_up(lm, [word for word, _ in spellings])
    entry = np.array([place for _, place in spellings], np.int64)
    word = np.array([choice.word for choice in choices], np.int64)
    ids, length = np.unique(word[word != NONE]), counts.total() + gaps.places
    automaton = compile_words(lm.trie, ids, np.full(len(ids), length), sentence_length=None)

    pairs = sorted(pair_counts)
    place_of = {pair: place for place, pair in enumerate(pairs)}
    ends = np.array([(number[a], number[b]) for a, b in pairs], np.int64).reshape(-1, 2)
    table = np.full((len(number) + 1, len(number)), NONE, np.int32)
    for first, second in evidence.absent:
        table[number[first], number[second]] = ABSENT
    table[ends[:, 0], ends[:, 1]] = len(number) + 1 + np.arange(len(pairs))

    longer = sorted((place_of[ngram[-2:]], ngram) for ngram in evidence.ngrams if len(ngram) > 2)
    history = max((len(ngram) - 1 for _, ngram in longer), default=1)
    ngrams = np.full((len(longer), history), NONE, np.int64)
    for row, (_, ngram) in zip(ngrams, longer, strict=True):
        row[: len(ngram) - 1] = [number[each] for each in ngram[-2::-1]]

    order = [number[each] for each in evidence.order if each in number]
    predecessor = np.full(len(number), NONE, np.int64)
    predecessor[order[1:]] = order[:-1]

    counters = [*map(counts.get, number), gaps.places, *map(pair_counts.get, pairs)]
    counters += [evidence.ngrams[ngram] for _, ngram in longer]
    sizes = np.array(counters, np.int64)
    entries, uses, is_own = sizes[: len(number)], sizes[len(number) + 1 :][: len(pairs)], entry >= 0
    has_gaps = bool(gaps.places and gaps.stop_words)
    duals = assignment_duals(lm, entry[is_own], word[is_own], entries, ends, uses, has_gaps)
    constraints = Constraints(
        length=length,
        counts=sizes.astype(np.int16),
        entry=entry,
        symbol=np.where(word == NONE, NONE, np.searchsorted(ids, word)),
        is_final=np.array([choice.is_final for choice in choices], np.bool_),
        duals=duals,
        may_repeat=gaps.repeats,
        spare_score=_SPARE_SCORE,
        may_break=may_break,
        pair=table,
        pair_ends=ends,
        first_pair=np.searchsorted(ends[:, 0], np.arange(len(number) + 1)),
        ngrams=ngrams,
        first_ngram=np.searchsorted([place for place, _ in longer], np.arange(len(pairs) + 1)),
        predecessor=predecessor,
        reward=_REWARD,
        penalty=_PENALTY,
        hashes=_HASHES.take(np.arange(len(counters) + 2), mode="wrap"),
    )
    return CompiledEvidence(automaton, constraints, choices)
