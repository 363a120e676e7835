"""Recover a document from whatever an index keeps of it. This is the search that audits run.

Words alone, or all the word pairs of a text, go to `recover`'s own searches, which can prove their
result. Any other evidence goes to the beam search of this package.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby, pairwise
from typing import NamedTuple

from beamstar._support.parallel import count_jobs
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.adaptation.adapted import Adapted
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.confidence import LazyConfidence, estimate
from beamstar.recovery.evidence.constraints import Gaps
from beamstar.recovery.evidence.facts import Evidence, Ngram
from beamstar.recovery.evidence.positions import choose_words
from beamstar.recovery.evidence.solve import indexed_pairs, recover_from_evidence
from beamstar.recovery.options import MAX_WORDS, Kind, RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.result import Ordering, Recovery
from beamstar.search.scorer import Scorer

_MOST_FILLERS = 100  # Only the most probable stop words may be inserted.
_CHUNK_WORDS = 200  # In a text of known order, so many words are chosen at once.
# The adjacency prior from an index that lists words in order of first occurrence: for two words
# that it lists side by side, and for any other two. Fitted, with the exponents in
# `_adjacency_prior`, to 150 sentences of web text.
_STORED_TOGETHER, _STORED_APART = 0.97, 0.45


class Recovered(NamedTuple):
    """A result, and what is needed to estimate its confidence."""

    result: Recovery
    kind: Kind
    """The kind of index whose confidence model applies."""
    adjacency_prior: list[float]
    """For each two neighbours in the best text, the probability that the index alone gives to
    their being neighbours in the original. Empty if the index says nothing about order."""


class EvidenceRecoverer:
    """A model and options, loaded once. Call it on a document's evidence, from any thread."""

    def __init__(self, lm: NgramModel, options: RecoveryOptions, jobs: int | None) -> None:
        self.lm, self.options, self._jobs = lm, options, jobs
        self._recoverers: dict[Kind, Recoverer] = {}
        self._lock = threading.Lock()

    @cached_property
    def neural(self) -> Scorer | None:
        if self.options.neural is None:
            return None
        from beamstar.recovery.neural.loading import load_causal

        return load_causal(self.options.neural, count_jobs(self._jobs))

    def _adapt(
        self,
        counts: Mapping[str, int],
        fillers: Sequence[str],
        alternatives: Mapping[str, tuple[str, ...]],
    ) -> Adapted:
        examples = None if self.options.examples is None else self._recoverer("counts").examples
        return examples.adapt(counts, fillers, alternatives) if examples else Adapted(self.lm)

    def _recoverer(self, kind: Kind) -> Recoverer:
        with self._lock:
            if kind not in self._recoverers:
                options = replace(self.options, kind=kind, length=None, neural=self.neural)
                self._recoverers[kind] = Recoverer(self.lm, options, self._jobs)
            return self._recoverers[kind]

    def __call__(
        self,
        evidence: Evidence,
        halt: Halt,
        *,
        is_binary: bool,
        drops_stop_words: bool,
        length: int | None,
    ) -> Recovered:
        """Recover a document. A binary index lost its counts. A `length` of None is estimated."""
        kind: Kind = "stopwords" if drops_stop_words else "indicator" if is_binary else "counts"
        is_bag = not (evidence.ngrams or evidence.order or evidence.alternatives)
        if is_bag and not (is_binary and drops_stop_words and evidence.words):
            length = None if kind == "counts" else length
            return Recovered(self._recoverer(kind)(evidence.words, halt, length), kind, [])
        if kind == "counts" and _is_whole_pairs(evidence):
            pairs = {" ".join(pair): count for pair, count in evidence.ngrams.items()}
            result = self._recoverer("bigrams")(pairs, halt)
            return Recovered(result, kind, [1.0] * sum(pairs.values()))
        fillers = self._fillers if drops_stop_words else []
        adapted = self._adapt(evidence.counts(), fillers, evidence.alternatives)
        gaps = self._gaps(evidence, is_binary, fillers, length, adapted)
        options = self.options if self.neural is None else replace(self.options, beam_width=None)
        result, path = recover_from_evidence(adapted.lm, evidence, gaps, options, halt)
        if self.neural is not None:
            return self._reorder(result, indexed_pairs(evidence, path), kind, halt)
        if self.options.examples is not None:
            best, *others = result.hypotheses
            confidence = LazyConfidence(partial(estimate, adapted.lm, best, kind))
            hypotheses = [replace(best, confidence=confidence), *others]
            result = replace(result, hypotheses=hypotheses, notes=adapted.notes)
        return Recovered(result, kind, [] if gaps.stop_words else _adjacency_prior(evidence, path))

    @cached_property
    def _fillers(self) -> list[str]:
        known = [
            t
            for t in look_up(self.lm, load_stop_words(self.options.stop_words).words)
            if t.word > 0
        ]
        known.sort(key=lambda token: -self.lm.trie.log_prob[token.word])
        return [token.text for token in known[:_MOST_FILLERS]]

    @cached_property
    def _stop_word_ratio(self) -> float:
        stop_words = load_stop_words(self.options.stop_words)
        return load_estimator(self.options.estimator).ratio(self.lm, stop_words)

    def _gaps(
        self,
        evidence: Evidence,
        is_binary: bool,
        fillers: list[str],
        length: int | None,
        adapted: Adapted,
    ) -> Gaps:
        counts = evidence.counts()
        if not (fillers or is_binary):
            return Gaps()
        if length is None:
            length = counts.total()
            # With n-grams, `counts` already includes the repeats that they imply.
            if is_binary and len(counts) > 1 and not evidence.ngrams:
                words = [evidence.alternatives.get(entry, (entry,))[0] for entry in counts]
                ids = [token.word for token in look_up(self.lm, words) if token.word >= 0]
                length += load_estimator(self.options.estimator).from_presence(self.lm, ids)
                length -= len(ids)
            length = round(length * (self._stop_word_ratio if fillers else 1))
            if self.options.estimator is None:
                lost_repeats = is_binary and not evidence.ngrams
                length = adapted.length(counts.total(), length, fillers, presence=lost_repeats)
        return Gaps(max(0, min(length, MAX_WORDS) - counts.total()), fillers, is_binary)

    def in_order(
        self, sequence: Sequence[str | None], choices: Mapping[str, tuple[str, ...]], halt: Halt
    ) -> Recovered:
        """The text of an index that keeps positions. `choices` are as `Evidence.alternatives`.

        None is a position whose word the index dropped. It gets the stop word that fits best.
        """
        started, tokens = time.perf_counter(), list[str]()
        inserted = tuple(place for place, term in enumerate(sequence) if term is None)
        is_proved = not (choices or inserted)
        for start in range(0, len(sequence), _CHUNK_WORDS):
            tokens += self._choose_words(sequence[start : start + _CHUNK_WORDS], choices, halt)
        text = " ".join(tokens)
        score = self.lm.score(text)
        is_literal = [term is not None and not choices for term in sequence]
        ordering = Ordering(
            tokens=tuple(tokens),
            text=text,
            log_prob=score,
            score=score,
            sentences=(text,) if tokens else (),
            inserted=inserted,
            certain=tuple(
                (start, stop)
                for start, stop in _runs(is_literal)
                if stop - start >= min(3, len(tokens))
            ),
        )
        result = Recovery(
            hypotheses=[ordering],
            optimal=is_proved,
            bound=score if is_proved else None,
            expanded=0,
            seconds=time.perf_counter() - started,
            stop_reason="proved" if is_proved else "finished",
        )
        held = [float(None not in pair) for pair in pairwise(sequence)]
        return Recovered(result, "stopwords" if inserted else "counts", held)

    def _choose_words(
        self, terms: Sequence[str | None], choices: Mapping[str, tuple[str, ...]], halt: Halt
    ) -> list[str]:
        fillers = tuple(self._fillers or [MARKERS[UNKNOWN]]) if None in terms else ()
        words = [fillers if term is None else choices.get(term) or (term,) for term in terms]
        if halt[0] or all(len(each) == 1 for each in words):
            return [each[0] for each in words]
        counts = Counter(term for term in terms if term is not None)
        return choose_words(self._adapt(counts, fillers, choices).lm, words)

    def _reorder(self, draft: Recovery, held: list[bool], kind: Kind, halt: Halt) -> Recovered:
        """Let the neural model order the chosen words, around the runs that n-grams hold."""
        best = draft.hypotheses[0]
        runs = [best.tokens[start : stop + 1] for start, stop in _runs(held)]
        words = Counter(t for place, t in enumerate(best.tokens) if place not in best.inserted)
        recoverer = self._recoverer("stopwords" if best.inserted else "counts")
        return Recovered(recoverer(words, halt, len(best.tokens), keep=runs), kind, [])


def _runs(flags: Sequence[bool]) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of true values."""
    start = 0
    for flag, run in groupby(flags):
        stop = start + len(list(run))
        if flag:
            yield start, stop
        start = stop


def _adjacency_prior(evidence: Evidence, path: Ngram) -> list[float]:
    share, together = len(evidence.order) / len(set(path)), set(pairwise(evidence.order))
    stored = (
        _STORED_TOGETHER * share**0.7 if pair in together else _STORED_APART * share**2
        for pair in pairwise(path)
    )
    return list(map(max, stored, map(float, indexed_pairs(evidence, path))))


def _is_whole_pairs(evidence: Evidence) -> bool:
    """Whether the evidence is every word and pair of a text, and nothing else."""
    return (
        not (evidence.order or evidence.alternatives)
        and all(len(ngram) == 2 for ngram in evidence.ngrams)
        and sum(evidence.ngrams.values()) + 1 == sum(evidence.words.values())
        and evidence.counts() == Counter(evidence.words)
    )
