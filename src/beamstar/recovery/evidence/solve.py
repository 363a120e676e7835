"""From evidence to a `Recovery`."""

import time
from collections import Counter
from itertools import groupby, pairwise

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.bag.index import check_size
from beamstar.recovery.bag.lexicon import has_end_mark
from beamstar.recovery.cancellation import Halt, time_limit
from beamstar.recovery.evidence.beam import BeamBuffers, Constraints, Prefixes, search
from beamstar.recovery.evidence.constraints import CompiledEvidence, Gaps, compile_evidence
from beamstar.recovery.evidence.facts import Evidence, Ngram
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.options import BEAM_WIDTH, WORK_FACTORS, RecoveryOptions
from beamstar.recovery.problem import is_document
from beamstar.recovery.result import Ordering, OutputToken, Recovery, SpelledDocument

_CANDIDATES = 20_000_000  # The default beam is narrowed so that it ranks no more than this in all.
_MOST_PER_STEP = 20_000_000  # Candidates that are held at once, at any width that a user asks for.


def recover_from_evidence(
    lm: NgramModel, evidence: Evidence, gaps: Gaps, options: RecoveryOptions, halt: Halt
) -> tuple[Recovery, Ngram]:
    """The likeliest texts, and the entry of each token of the first: "" for a stop word.

    Of `options`, this search obeys `effort`, `beam_width`, `n_best`, `breaks` and `time_limit`,
    and it is one prefix wide under `search="greedy"`.
    """
    started, counts = time.perf_counter(), evidence.counts()
    length = counts.total() + gaps.places
    check_size(length)
    end_marks = sum(count for entry, count in counts.items() if has_end_mark(entry))
    may_break = is_document(lm, options, length, end_marks)
    compiled = compile_evidence(lm, evidence, gaps, may_break)
    automaton, given, choices = compiled
    width = _width(options, length, len(choices) * (1 + may_break))
    beams = _empty_beam(given, width, automaton.start), _empty_beam(given, width, automaton.start)
    buffers = _buffers(given, width)
    with time_limit(halt, options.time_limit):
        size, expanded, is_exact = search(automaton, given, *beams, buffers, halt)
    last = beams[length % 2]
    has_ended = given.is_final[buffers.move[-1, :size] >> 1]
    ending = np.where(has_ended, 0.0, automaton.end[last.state[:size]])
    scores, names = last.score[:size] + ending, sorted(counts)
    found: dict[tuple[str, ...], tuple[Ordering, Ngram]] = {}
    for row in np.argsort(-scores, kind="stable").tolist():
        moves = _moves_to(buffers, row)
        tokens = _spell(compiled, moves)
        entries = [given.entry[move >> 1] for move in moves]
        path = tuple("" if entry == NONE else names[entry] for entry in entries)
        is_literal = not (gaps.stop_words or gaps.repeats or evidence.alternatives)
        certain = _certain_runs(evidence, path) if is_literal else ()
        log_prob = float(last.log_prob[row] + ending[row])
        ordering = Ordering.of(SpelledDocument(tokens, certain), log_prob, float(scores[row]))
        found.setdefault(ordering.tokens, (ordering, path))
        if len(found) == options.n_best:
            break
    best, path = next(iter(found.values()))
    unknown = {choice.text for choice in choices if choice.word == UNKNOWN}
    recovery = Recovery(
        hypotheses=[ordering for ordering, _ in found.values()],
        optimal=is_exact,
        bound=best.score if is_exact else None,
        expanded=expanded,
        seconds=time.perf_counter() - started,
        stop_reason="proved" if is_exact else "time_limit" if halt[0] else "finished",
        unknown=tuple(sorted(unknown.intersection(best.tokens))),
    )
    return recovery, path


def _width(options: RecoveryOptions, length: int, moves: int) -> int:
    if options.search == "greedy":
        return 1
    usual = min(BEAM_WIDTH, _CANDIDATES / (length * moves))
    width = options.beam_width or int(usual * WORK_FACTORS[options.effort])
    return max(1, min(width, _MOST_PER_STEP // max(2 * moves, length)))


def _empty_beam(given: Constraints, width: int, start: int) -> Prefixes:
    """Its first row is the empty prefix."""
    entries, pairs = len(given.predecessor), len(given.pair_ends)
    left = np.empty((width, len(given.counts)), np.int16)
    entering, leaving = np.empty((2, width, entries), np.int16)
    left[0], uses = given.counts, given.counts[entries + 1 : entries + 1 + pairs]
    leaving[0] = np.bincount(given.pair_ends[:, 0], uses, entries)
    entering[0] = np.bincount(given.pair_ends[:, 1], uses, entries)
    history = np.full((width, given.ngrams.shape[1]), entries, np.int64)
    log_prob, score, rank = np.zeros((3, width))
    state, key = np.full(width, start, np.int64), np.zeros(width, np.uint64)
    return Prefixes(left, entering, leaving, history, state, log_prob, score, rank, key)


def _buffers(given: Constraints, width: int) -> BeamBuffers:
    candidates, entries = 2 * width * len(given.entry), len(given.predecessor)
    return BeamBuffers(
        parent=np.empty((given.length, width), np.int32),
        move=np.empty((given.length, width), np.int32),
        ranks=np.empty(candidates),
        moves=np.empty(candidates, np.int64),
        seen=np.empty(1 << (2 * width).bit_length(), np.uint64),
        stack=np.empty(entries + 1, np.int64),
        reached=np.empty(entries, np.bool_),
    )


def _moves_to(buffers: BeamBuffers, row: int) -> list[int]:
    moves = []
    for position in reversed(range(len(buffers.move))):
        moves.append(int(buffers.move[position, row]))
        row = buffers.parent[position, row]
    return moves[::-1]


def _spell(compiled: CompiledEvidence, moves: list[int]) -> list[OutputToken]:
    tokens = []
    for move, following in pairwise([*moves, 1]):
        choice, entry = compiled.choices[move >> 1], compiled.constraints.entry[move >> 1]
        tokens.append(
            OutputToken(choice.text, choice.is_final or following % 2 == 1, entry == NONE)
        )
    return tokens


def indexed_pairs(evidence: Evidence, path: Ngram) -> list[bool]:
    """For each two adjacent entries of `path`, whether an n-gram of the index contains them."""
    pairs = evidence.pairs()
    return [pair in pairs for pair in pairwise(path)]


def _certain_runs(evidence: Evidence, path: Ngram) -> tuple[tuple[int, int], ...]:
    """Runs of three or more words. Two pairs surely meet only in a word that occurs once."""
    once, held, runs, start = Counter(path), indexed_pairs(evidence, path), [], 0
    links = (
        before and after and once[entry] == evidence.words.get(entry) == 1
        for entry, (before, after) in zip(path[1:], pairwise(held), strict=False)
    )
    for is_linked, group in groupby(links):
        count = len(list(group))
        if is_linked:
            runs.append((start, start + count + 2))
        start += count
    return tuple(runs)
