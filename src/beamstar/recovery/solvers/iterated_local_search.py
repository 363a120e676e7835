"""Iterated local search: kick a document out of its local optimum, and let it settle again.

The kick is the double bridge, which cuts at four places and which no single swap undoes:

    A | B | C | D | E   ->   A | D | C | B | E

Only the cuts that changed are looked at again. A worse result is kept with the probability that
Metropolis's rule gives it. The random numbers are the same on every run.
"""

import numpy as np

from beamstar._support.jit import lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import FutureCost
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import Automaton, Float64s, Integers, Records
from beamstar.recovery.graph.space import MoveBuffer, Space, new_move_buffer
from beamstar.recovery.solvers.local_search import (
    CandidateLists,
    WorkingPath,
    look_at_cuts,
    prepare,
    rescore,
)

# In nats. Chosen on held-out sentences of the Penn Treebank's training set, for a given time.
_TEMPERATURE = 1.2
_SLACK = 1.0  # Tighter than the slack of a single local search.

_MOST_PASSES = 20  # Among huge scores, rounding can make swaps go round in a circle.


def iterated_local_search(
    space: Space, future: FutureCost, path: Integers, kicks: int, halt: Halt
) -> Integers:
    """The best document that so many kicks reach from `path`, which has the same index."""
    text, candidates = prepare(space, future, path)
    candidates = candidates._replace(slack=_SLACK)
    rng, best = np.random.default_rng(kicks), path.copy()
    cuts = np.sort(rng.integers(0, len(path) + 1, (kicks, 4)))
    allowances = rng.exponential(_TEMPERATURE, kicks)
    buffer, kept = new_move_buffer(space), np.empty_like(text.words)
    _iterate(space, text, candidates, buffer, cuts, allowances, kept, best, halt)
    return best


@lean
def _score(automaton: Automaton, text: WorkingPath) -> float:
    rescore(automaton, text)
    return text.sums[-1] + automaton.end[text.states[-1]]


@lean_kernel
def _iterate(
    space: Space,
    text: WorkingPath,
    candidates: CandidateLists,
    buffer: MoveBuffer,
    cuts: Integers,
    allowances: Float64s,
    kept: Records,
    best: Integers,
    halt: Halt,
) -> None:
    """Kick `kept` at each row of `cuts`. A result that loses under its allowance replaces it."""
    kept_score = best_score = _score(space.automaton, text)
    for place in range(len(kept)):
        text.words[place].needs_look = False
        kept[place] = text.words[place]
    for kick in range(len(cuts)):
        if halted(halt):
            return
        a, b, c, d = cuts[kick, 0], cuts[kick, 1], cuts[kick, 2], cuts[kick, 3]
        place = 0
        for start, stop in ((0, a), (c, d), (b, c), (a, b), (d, len(kept))):
            for source in range(start, stop):
                text.words[place] = kept[source]
                place += 1
        if _score(space.automaton, text) == -np.inf:  # It cut known text.
            continue
        for _ in range(_MOST_PASSES):
            if not look_at_cuts(space, text, candidates, buffer, halt):
                break
        score = _score(space.automaton, text)
        if score > kept_score - allowances[kick]:
            kept_score = score
            for place in range(len(kept)):
                kept[place] = text.words[place]
        if score > best_score:
            best_score = score
            for place in range(len(kept)):
                best[place] = text.path[place]
