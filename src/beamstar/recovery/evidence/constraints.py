"""Compiling one document's evidence into the arrays that the beam search reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.lexicon import BagToken, look_up
from beamstar.recovery.evidence.beam import ABSENT, Constraints
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.evidence.pair_scores import pair_scores
from beamstar.recovery.graph.automaton import NONE, Automaton, Floats, Integers
from beamstar.recovery.graph.automaton_builder import compile_words

# In nats. The penalty is above any one word's cost. The rest were tuned for BLEU on paragraphs of
# web text, indexed as in benchmarks/audit_indexes.py.
_PENALTY = 40.0
_REWARD = 10.0
_SPARE_ESTIMATE = -3.5  # What a stop word or a repeat scores in a good place.
_REPEAT_SHARE, _REPEAT_FLOOR, _REPEAT_CEILING = 0.8, 4.0, 14.0
_SKIPPED_ESTIMATE = 2.0  # Punctuation costs nothing anywhere, so it waits until it is needed.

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
    estimate, likeliest = _estimates(lm, entry, word, len(number))
    surprise = np.clip(-estimate, _REPEAT_FLOOR, _REPEAT_CEILING) - _REPEAT_FLOOR
    constraints = Constraints(
        length=length,
        counts=np.array(counters, np.int16),
        entry=entry,
        symbol=np.where(word == NONE, NONE, np.searchsorted(ids, word)),
        is_final=np.array([choice.is_final for choice in choices], np.bool_),
        estimate=estimate,
        repeat_bonus=_REPEAT_SHARE * surprise,
        may_repeat=gaps.repeats,
        spare_estimate=_SPARE_ESTIMATE,
        may_break=may_break,
        pair=table,
        pair_ends=ends,
        first_pair=np.searchsorted(ends[:, 0], np.arange(len(number) + 1)),
        pair_bonus=_lifts(lm, likeliest[ends]),
        ngrams=ngrams,
        first_ngram=np.searchsorted([place for place, _ in longer], np.arange(len(pairs) + 1)),
        predecessor=predecessor,
        reward=_REWARD,
        penalty=_PENALTY,
        hashes=_HASHES.take(np.arange(len(counters) + 2), mode="wrap"),
    )
    return CompiledEvidence(automaton, constraints, choices)


def _estimates(
    lm: NgramModel, entry: Integers, word: Integers, entries: int
) -> tuple[Floats, Integers]:
    """For each choice, the unigram score of its entry's likeliest word; and each entry's word."""
    unigram = np.where(word == NONE, _SKIPPED_ESTIMATE, lm.trie.log_prob[word].astype(np.float64))
    rising = np.argsort(unigram, kind="stable")
    best = np.empty(entries + 1, np.int64)
    best[entry[rising]] = rising  # The last assignment stands.
    return unigram[best[entry]], word[best[:-1]]


def _lifts(lm: NgramModel, pairs: Integers) -> Floats:
    """How much better each pair's second word scores after its first than alone."""
    if not len(pairs):
        return np.zeros(0)
    ids = np.maximum(pairs, 0)
    lift = pair_scores(lm, ids[:, 0], ids[:, 1])[0] - lm.trie.log_prob[ids[:, 1]]
    return np.where((pairs == NONE).any(axis=1), 0.0, lift)
