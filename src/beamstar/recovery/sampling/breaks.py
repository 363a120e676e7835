"""Cut an ordering's run-on sentences, at the breaks that cost least.

A surrogate sees a few words, and not how long its sentence has run. And samples seldom agree on
where a sentence ends, so their consensus has too few breaks.
"""

from bisect import bisect

import numpy as np

from beamstar._support.jit import as_int, lean_kernel
from beamstar.recovery.graph.automaton import Float64s, Integers
from beamstar.recovery.graph.space import are_variants
from beamstar.recovery.sampling.chain import Chain, new_chain, refresh, replacement_gain
from beamstar.recovery.sampling.objective import Objective

_SHORTEST_PART = 5  # symbols


def cut_run_ons(objective: Objective, path: Integers, longest: int) -> Integers:
    """The same words, with a break in each sentence past `longest`, where one may stand."""
    if len(path) <= longest:
        return path
    symbols, cut = objective.symbols, path.copy()
    variants, gains = path.copy(), np.full(len(path), -np.inf)
    _best_breaks(
        objective, new_chain(path, int(objective.space.label.max()) + 1, 0), variants, gains
    )
    has_break = symbols.break_before[path][1:] | symbols.break_after[path][:-1]
    starts = [0, *(np.flatnonzero(has_break) + 1).tolist(), len(path)]
    for position in np.argsort(-gains, kind="stable")[: np.isfinite(gains).sum()].tolist():
        start = position + int(symbols.break_after[variants[position]])
        later = bisect(starts, position)
        parts = start - starts[later - 1], starts[later] - start
        if sum(parts) > longest and min(parts) >= _SHORTEST_PART:
            cut[position] = variants[position]
            starts.insert(later, start)
    return cut


@lean_kernel
def _best_breaks(objective: Objective, chain: Chain, variants: Integers, gains: Float64s) -> None:
    """At each position, the best variant that adds a break, and what it gains."""
    space, symbols, closes = objective.space, objective.symbols, objective.space.counters.closes
    refresh(objective, chain)
    for position in range(len(variants)):
        symbol = variant = as_int(chain.positions[position].symbol)
        while are_variants(space, symbol, variant - 1):
            variant -= 1
        while are_variants(space, symbol, variant):
            breaks = symbols.break_before[variant] or symbols.break_after[variant]
            if breaks and closes[variant] == closes[symbol]:  # Counted breaks are not added to.
                gain = replacement_gain(objective, chain, position, variant)
                if gain > gains[position]:
                    variants[position], gains[position] = variant, gain
            variant += 1
