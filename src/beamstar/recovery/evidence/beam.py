"""A beam search for the text that uses up a bag's words and its known pairs.

Take the words `the`×2, `cat`, `saw`, `dog`, and the one pair `the dog` that survived pruning. After
`the`, the search may use the pair, or make a *free* move to any word. After the second `the`, if
the pair is still unused, it has no choice: no other copy is left to start it. In the same way,
`dog` is never entered by a free move, since the pair needs its only copy. Those two counts
and a check that no unused pairs are cut off are the conditions for an Eulerian path, so every
prefix on the beam can be finished, and every output holds every word and pair.

The other evidence is weighed instead, since it can be wrong or contradict itself: a longer n-gram
earns `Constraints.reward`, and an absent pair or a word ahead of its stored order costs `penalty`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.evidence.future_cost import AssignmentDuals
from beamstar.recovery.graph.automaton import NONE, Automaton, Booleans, Float64s, Integers, step

Counts = NDArray[np.int16]
ABSENT = -2
"""In `Constraints.pair`."""


class Constraints(NamedTuple):
    """One document's evidence. A *choice* is a word that may come next: an entry's, or a filler.

    The counters are the entries, then one for the spare places, the pairs, and the longer n-grams.
    A table by entry has one more row, for the start of the text.
    """

    length: int
    counts: Counts  # [counters]
    entry: Integers  # [choices] or NONE, for a stop word that the index dropped
    symbol: Integers  # [choices] in the automaton, or NONE for punctuation that the model skips
    is_final: Booleans  # [choices] ends a sentence
    duals: AssignmentDuals
    may_repeat: bool  # whether an entry may fill a spare place
    spare_score: float
    may_break: bool
    pair: NDArray[np.int32]  # [entries + 1, entries] a counter, NONE or ABSENT
    pair_ends: Integers  # [pairs, 2] sorted by first entry
    first_pair: Integers  # [entries + 1]
    ngrams: Integers  # [longer n-grams, history] their entries before the last, latest first
    first_ngram: Integers  # [pairs + 1] the longer n-grams that end with each pair
    predecessor: Integers  # [entries] the entry that first occurs before it, or NONE
    reward: float
    penalty: float
    hashes: NDArray[np.uint64]  # [counters + 2] random


class Prefixes(NamedTuple):
    """The beam at one length."""

    left: Counts  # [width, counters]
    entering: Counts  # [width, entries] the unused pairs that end in each entry,
    leaving: Counts  # [width, entries] and that start with it
    history: Integers  # [width, history] the last entries, latest first
    state: Integers  # [width]
    log_prob: Float64s  # [width]
    score: Float64s  # [width] with the evidence's rewards and penalties
    rank: Float64s  # [width] with the future cost too
    key: NDArray[np.uint64]  # [width] a hash of `left`


class BeamBuffers(NamedTuple):
    parent: NDArray[np.int32]  # [length, width]
    move: NDArray[np.int32]  # [length, width] 2 × the choice, + 1 if a sentence ends before it
    ranks: Float64s  # [candidates] a heap,
    moves: Integers  # [candidates] of (prefix × moves + move)
    seen: NDArray[np.uint64]  # [a power of two] the keys of this step's prefixes
    stack: Integers  # [entries]
    reached: Booleans  # [entries]


@lean_kernel
def search(
    lm: Automaton,
    given: Constraints,
    beam: Prefixes,
    after: Prefixes,
    buffers: BeamBuffers,
    halt: Halt,
) -> tuple[int, int, bool]:
    """Run from the one prefix in `beam`. After an odd number of steps, the result is in `after`.

    Returns the number of finished texts, the prefixes expanded, and whether none was pruned.
    """
    size, expanded, is_exact = 1, 0, True
    for position in range(given.length):
        candidates = _expand(lm, given, beam, size, buffers)
        expanded += size
        width = 1 if halted(halt) else len(beam.state)
        size, unread = _select(lm, given, beam, after, buffers, candidates, position, width)
        is_exact = is_exact and unread == 0
        beam, after = after, beam
    return size, expanded, is_exact


@lean
def _expand(
    lm: Automaton, given: Constraints, beam: Prefixes, size: int, buffers: BeamBuffers
) -> int:
    """List each legal move of each prefix, with its rank."""
    listed, choices = 0, len(given.entry)
    for row in range(size):
        for choice in range(choices):
            counter, pair = _counters_of(given, beam, row, choice)
            if counter == NONE:
                continue
            rank = beam.rank[row] + _evidence_score(given, beam, row, choice, pair)
            rank -= _future_share(given, beam.history[row, 0], given.entry[choice], counter, pair)
            state = beam.state[row]
            may_break = given.may_break and state != lm.start and given.symbol[choice] != NONE
            for move in range(2 * choice, 2 * choice + 1 + may_break):
                buffers.ranks[listed] = rank + _lm_step(lm, given, state, move)[0]
                buffers.moves[listed] = 2 * row * choices + move
                listed += 1
    return listed


@lean
def _counters_of(given: Constraints, beam: Prefixes, row: int, choice: int) -> tuple[int, int]:
    """The counter that `choice` draws on, or NONE if it is illegal; and the pair that it uses."""
    entry, last, spare = given.entry[choice], beam.history[row, 0], len(given.predecessor)
    has_spare = beam.left[row, spare] > 0
    if entry == NONE:
        return (spare if has_spare else NONE), NONE
    pair = as_int(given.pair[last, entry])
    if pair >= 0 and beam.left[row, pair] > 0:
        return entry, pair
    if last != spare and beam.left[row, last] < beam.leaving[row, last]:
        return NONE, NONE
    if beam.left[row, entry] > beam.entering[row, entry]:
        return entry, NONE
    return (spare if has_spare and given.may_repeat and beam.left[row, entry] == 0 else NONE), NONE


@lean
def _evidence_score(given: Constraints, beam: Prefixes, row: int, choice: int, pair: int) -> float:
    entry, score = given.entry[choice], 0.0
    if entry == NONE:
        return score
    before = given.predecessor[entry]
    if before != NONE and _is_unused(given, beam, row, entry):
        score -= given.penalty * _is_unused(given, beam, row, before)
    if pair == NONE:  # A pair that is used up is as absent as any, unless counts are hidden.
        listed = given.pair[beam.history[row, 0], entry]
        return score - given.penalty * (listed == ABSENT or (listed >= 0 and not given.may_repeat))
    place = pair - len(given.predecessor) - 1
    for ngram in range(given.first_ngram[place], given.first_ngram[place + 1]):
        score += given.reward * _completes(given, beam, row, ngram)
    return score


@lean
def _is_unused(given: Constraints, beam: Prefixes, row: int, entry: int) -> bool:
    return beam.left[row, entry] == given.counts[entry]


@lean
def _completes(given: Constraints, beam: Prefixes, row: int, ngram: int) -> bool:
    """Whether a longer n-gram is still unused, and the prefix ends with all but its last entry."""
    found = beam.left[row, len(given.counts) - len(given.ngrams) + ngram] > 0
    for back in range(given.ngrams.shape[1]):
        wanted = given.ngrams[ngram, back]
        found = found and (wanted == NONE or wanted == beam.history[row, back])
    return found


@lean
def _future_share(given: Constraints, last: int, entry: int, counter: int, pair: int) -> float:
    """The part of the future cost that a move removes.

    The sum over a prefix must depend only on its key, or merging by rank could keep the worse one.
    """
    spare = len(given.predecessor)
    if pair != NONE:
        return given.duals.pairs[pair - spare - 1]
    if entry == NONE:
        return given.spare_score
    if counter == spare:  # A repeat. Cancel the dual that the next move subtracts for leaving it.
        return given.spare_score + given.duals.leaving[last] - given.duals.leaving[entry]
    return given.duals.leaving[last] + given.duals.entering[counter]


@lean
def _lm_step(lm: Automaton, given: Constraints, state: int, move: int) -> tuple[float, int]:
    choice, weight = move >> 1, 0.0
    if move & 1:
        weight, state = lm.end[state], lm.start
    if given.symbol[choice] != NONE:
        gained, state = step(lm, state, given.symbol[choice])
        weight += gained
    if given.is_final[choice] and state != lm.start:
        weight, state = weight + lm.end[state], lm.start
    return weight, state


@lean
def _select(
    lm: Automaton,
    given: Constraints,
    beam: Prefixes,
    after: Prefixes,
    buffers: BeamBuffers,
    candidates: int,
    position: int,
    width: int,
) -> tuple[int, int]:
    """Fill `after` with the best distinct prefixes. Returns their number, and the rest's."""
    for root in range(candidates // 2 - 1, -1, -1):
        _sift_down(buffers, root, candidates)
    for slot in range(len(buffers.seen)):
        buffers.seen[slot] = 0
    size = 0
    while candidates and size < width:
        after.rank[size] = buffers.ranks[0]
        row, move = divmod(buffers.moves[0], 2 * len(given.entry))
        candidates -= 1
        buffers.ranks[0], buffers.moves[0] = buffers.ranks[candidates], buffers.moves[candidates]
        _sift_down(buffers, as_int(0), candidates)
        _make_move(lm, given, beam, row, move, after, size)
        key = _key_of(given, after, size)
        slot = _slot_for(buffers, key)
        if buffers.seen[slot] == 0 and _can_finish(given, after, size, buffers):
            buffers.seen[slot], buffers.parent[position, size], buffers.move[position, size] = (
                key,
                row,
                move,
            )
            size += 1
    return size, candidates


@lean
def _sift_down(buffers: BeamBuffers, root: int, size: int) -> None:
    rank, move = buffers.ranks[root], buffers.moves[root]
    while 2 * root + 1 < size:
        child = 2 * root + 1
        child += child + 1 < size and buffers.ranks[child + 1] > buffers.ranks[child]
        if buffers.ranks[child] <= rank:
            break
        buffers.ranks[root], buffers.moves[root] = buffers.ranks[child], buffers.moves[child]
        root = child
    buffers.ranks[root], buffers.moves[root] = rank, move


@lean
def _make_move(
    lm: Automaton, given: Constraints, beam: Prefixes, row: int, move: int, after: Prefixes, to: int
) -> None:
    choice, entries = move >> 1, len(given.predecessor)
    entry = given.entry[choice]
    counter, pair = _counters_of(given, beam, row, choice)
    weight, after.state[to] = _lm_step(lm, given, beam.state[row], move)
    after.log_prob[to] = beam.log_prob[row] + weight
    after.score[to] = beam.score[row] + weight + _evidence_score(given, beam, row, choice, pair)
    after.key[to] = beam.key[row]
    for each in range(len(given.counts)):
        after.left[to, each] = beam.left[row, each]
    for each in range(entries):
        after.entering[to, each] = beam.entering[row, each]
        after.leaving[to, each] = beam.leaving[row, each]
    shift = as_int(entry != NONE)  # N-grams reach across a stop word.
    after.history[to, 0] = entry
    for back in range(shift, beam.history.shape[1]):
        after.history[to, back] = beam.history[row, back - shift]
    _draw(given, after, to, counter)
    if pair != NONE:
        _draw(given, after, to, pair)
        after.leaving[to, beam.history[row, 0]] -= 1
        after.entering[to, entry] -= 1
        place = pair - entries - 1
        for ngram in range(given.first_ngram[place], given.first_ngram[place + 1]):
            if _completes(given, beam, row, ngram):
                _draw(given, after, to, len(given.counts) - len(given.ngrams) + ngram)


@lean
def _draw(given: Constraints, beam: Prefixes, row: int, counter: int) -> None:
    beam.left[row, counter] -= 1
    beam.key[row] += given.hashes[counter]


@lean
def _key_of(given: Constraints, beam: Prefixes, row: int) -> np.uint64:
    """Equal for prefixes that have the same futures, and never 0."""
    context = np.uint64(beam.state[row])
    for back in range(beam.history.shape[1]):
        context = context * given.hashes[-1] + np.uint64(beam.history[row, back])
    return (beam.key[row] + context * given.hashes[-2]) * np.uint64(2) + np.uint64(1)


@lean
def _slot_for(buffers: BeamBuffers, key: np.uint64) -> int:
    """Where `key` stands in the hash table, or else the empty slot for it."""
    slot = as_int(key >> np.uint64(32)) & (len(buffers.seen) - 1)
    while buffers.seen[slot] != 0 and buffers.seen[slot] != key:
        slot = (slot + 1) & (len(buffers.seen) - 1)
    return slot


@lean
def _can_finish(given: Constraints, beam: Prefixes, row: int, buffers: BeamBuffers) -> bool:
    """Whether unused pairs lead to each word that is left, from the last word or a free move."""
    if len(given.pair_ends) == 0:
        return True
    entries, waiting = len(given.predecessor), 0
    for entry in range(entries):
        is_start = (
            entry == beam.history[row, 0] or beam.left[row, entry] > beam.entering[row, entry]
        )
        buffers.reached[entry], buffers.stack[waiting] = is_start, entry
        waiting += is_start
    while waiting:
        waiting -= 1
        first = buffers.stack[waiting]
        for pair in range(given.first_pair[first], given.first_pair[first + 1]):
            second = given.pair_ends[pair, 1]
            if beam.left[row, entries + 1 + pair] > 0 and not buffers.reached[second]:
                buffers.reached[second], buffers.stack[waiting] = True, second
                waiting += 1
    stranded = 0
    for entry in range(entries):
        stranded += beam.left[row, entry] > 0 and not buffers.reached[entry]
    return stranded == 0
