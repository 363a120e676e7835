"""Choosing the search for a document, by what its index tells.

Words alone, or a whole set of pairs, go to `recover`'s own searches, which can prove their result.
Anything more goes to the search under mixed evidence.
"""

import threading
import time
from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from beamstar._support.parallel import count_jobs
from beamstar.auditing.runners.case import AuditCase
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.evidence.constraints import Gaps
from beamstar.recovery.evidence.facts import Evidence, Ngram
from beamstar.recovery.evidence.solve import held_joints, recover_from_evidence
from beamstar.recovery.options import MAX_WORDS, Kind, RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.result import Ordering, Recovery
from beamstar.search.scorer import Scorer

_MOST_FILLERS = 100  # Of the stop words, the likeliest are guessed back.
_STRETCH = 200  # Words of a text in known order whose forms are chosen at once.
# How much of a joint's doubt a whole stored order removes: between two words that are stored side
# by side, and elsewhere. Fitted, with the powers in `_told`, to 150 sentences of web text.
_STORED_TOGETHER, _STORED_APART = 0.97, 0.45


class Recovered(NamedTuple):
    result: Recovery
    kind: Kind  # Whose calibration its confidence follows.
    told: list[float]  # For each joint, how surely the index itself tells it. Empty for none.


class Searches:
    """A model and options. Call it on a case, from any thread."""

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

    def _recoverer(self, kind: Kind) -> Recoverer:
        with self._lock:
            if kind not in self._recoverers:
                options = replace(self.options, kind=kind, length=None, neural=self.neural)
                self._recoverers[kind] = Recoverer(self.lm, options, self._jobs)
            return self._recoverers[kind]

    def __call__(self, case: AuditCase, halt: Halt) -> Recovered:
        evidence = case.evidence
        kind: Kind = "indicator" if case.is_binary else "counts"
        kind = "stopwords" if case.drops_stop_words else kind
        length = case.length or (self.options.length if case.is_analyzed else None)
        if case.is_sequence:
            result = self._in_order(case, halt)
            return Recovered(result, kind, [1.0] * (len(case.terms) - 1))
        is_bag = not (evidence.ngrams or evidence.order or evidence.alternatives)
        if is_bag and not (case.is_binary and case.drops_stop_words and evidence.words):
            length = None if kind == "counts" else length
            return Recovered(self._recoverer(kind)(evidence.words, halt, length), kind, [])
        if kind == "counts" and _is_whole_pairs(evidence):
            pairs = {" ".join(pair): count for pair, count in evidence.ngrams.items()}
            result = self._recoverer("bigrams")(pairs, halt)
            return Recovered(result, kind, [1.0] * sum(pairs.values()))
        gaps = self._gaps(case, length)
        options = self.options if self.neural is None else replace(self.options, beam_width=None)
        result, path = recover_from_evidence(self.lm, evidence, gaps, options, halt)
        if self.neural is not None:
            return self._reorder(result, held_joints(evidence, path), kind, halt)
        return Recovered(result, kind, [] if gaps.stop_words else _told(evidence, path))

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

    def _gaps(self, case: AuditCase, length: int | None) -> Gaps:
        evidence, counts = case.evidence, case.evidence.counts()
        fillers = self._fillers if case.drops_stop_words else []
        if not (fillers or case.is_binary):
            return Gaps()
        if length is None:
            length = counts.total()
            if (
                case.is_binary and len(counts) > 1 and not evidence.ngrams
            ):  # Pairs tell the repeats.
                words = [evidence.alternatives.get(entry, (entry,))[0] for entry in counts]
                ids = [token.word for token in look_up(self.lm, words) if token.word >= 0]
                estimate = load_estimator(self.options.estimator).from_presence(self.lm, ids)
                length += estimate - len(ids)
            length = round(length * (self._stop_word_ratio if fillers else 1))
        return Gaps(max(0, min(length, MAX_WORDS) - counts.total()), fillers, case.is_binary)

    def _in_order(self, case: AuditCase, halt: Halt) -> Recovery:
        """The text of an index that keeps positions. Only the forms of its words may be open."""
        started, tokens, choices = time.perf_counter(), list(case.terms), case.evidence.alternatives
        options, is_proved = RecoveryOptions(beam_width=32, breaks="on"), not choices
        for start in range(0, len(tokens) if choices else 0, _STRETCH):
            terms = {
                str(place): term for place, term in enumerate(tokens[start : start + _STRETCH])
            }
            evidence = Evidence(
                words=Counter(terms.keys()),
                ngrams=Counter(pairwise(terms)),
                alternatives={place: choices.get(term, (term,)) for place, term in terms.items()},
            )
            found = recover_from_evidence(self.lm, evidence, Gaps(), options, halt)[0]
            tokens[start : start + _STRETCH] = found.hypotheses[0].tokens
        text = " ".join(tokens)
        score = self.lm.score(text)
        ordering = Ordering(
            tokens=tuple(tokens),
            text=text,
            log_prob=score,
            score=score,
            sentences=(text,) if tokens else (),
            certain=((0, len(tokens)),) if is_proved and tokens else (),
        )
        return Recovery(
            hypotheses=[ordering],
            optimal=is_proved,
            bound=score if is_proved else None,
            expanded=0,
            seconds=time.perf_counter() - started,
            stop_reason="proved" if is_proved else "finished",
        )

    def _reorder(self, draft: Recovery, held: list[bool], kind: Kind, halt: Halt) -> Recovered:
        """Let the neural model order the chosen words, around the runs that n-grams hold."""
        best, runs, start = draft.hypotheses[0], [], 0
        for is_held, joints in groupby(held):
            count = len(list(joints))
            runs += [best.tokens[start : start + count + 1]] * is_held
            start += count
        words = Counter(t for place, t in enumerate(best.tokens) if place not in best.inserted)
        recoverer = self._recoverer("stopwords" if best.inserted else "counts")
        return Recovered(recoverer(words, halt, len(best.tokens), keep=runs), kind, [])


def _told(evidence: Evidence, path: Ngram) -> list[float]:
    share, together = len(evidence.order) / len(set(path)), set(pairwise(evidence.order))
    stored = (
        _STORED_TOGETHER * share**0.7 if joint in together else _STORED_APART * share**2
        for joint in pairwise(path)
    )
    return list(map(max, stored, map(float, held_joints(evidence, path))))


def _is_whole_pairs(evidence: Evidence) -> bool:
    """Whether the evidence is every word and pair of a text, and nothing else."""
    return (
        not (evidence.order or evidence.alternatives)
        and all(len(ngram) == 2 for ngram in evidence.ngrams)
        and sum(evidence.ngrams.values()) + 1 == sum(evidence.words.values())
        and evidence.counts() == Counter(evidence.words)
    )
