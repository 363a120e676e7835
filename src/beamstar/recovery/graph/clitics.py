"""Score two tokens as the one word that they were: `do` and `n't` as `don't`.

After a host such as `do`, the automaton remembers the state that it came from. If the clitic
follows, it takes back what `do` scored there, and scores `don't` instead. Nothing is forbidden:
either token may also stand apart.
"""

import numpy as np

from beamstar.recovery.graph.automaton import (
    Automaton,
    Float64s,
    Integers,
    arc_sources,
    first_arcs,
    step_each,
)
from beamstar.recovery.graph.runs import matching_pairs


def with_clitics(
    words: Automaton, host: Integers, clitic: Integers, whole: Integers
) -> tuple[Automaton, Float64s]:
    """Let the symbol `clitic[i]` after `host[i]` score as `whole[i]` in the place of both.

    Also returns the highest weight of each such clitic. The result keeps no `last` symbols: it is
    only for `with_runs`.
    """
    states, sources, symbols = len(words.end), arc_sources(words), words.symbol.astype(np.int64)
    width = int(symbols.max()) + 1
    # A state that has an arc for neither the host nor a whole word of it can keep backing off.
    arc, index = matching_pairs(symbols, np.append(host, whole))
    cells = np.unique(sources[arc] * width + np.tile(host, 2)[index])
    before, taken = np.divmod(cells, width)
    host_weight, after = step_each(words, before, taken)
    row, join = matching_pairs(np.where(host_weight > -np.inf, taken, -1), host)
    whole_weight, whole_target = step_each(words, before[row], whole[join])
    clitic_weight = whole_weight - host_weight[row]

    kept = ~np.isin(sources * width + symbols, cells)
    source = np.concatenate([sources[kept], before, states + row])
    symbol = np.concatenate([symbols[kept], taken, clitic[join]])
    target = np.concatenate([words.target[kept], states + np.arange(len(cells)), whole_target])
    weight = np.concatenate([words.weight[kept], host_weight, clitic_weight])
    order, best = np.lexsort((symbol, source)), np.full(width, -np.inf)
    np.maximum.at(best, clitic[join], clitic_weight)
    joined = words._replace(
        first_arc=first_arcs(source[order], states + len(cells)),
        symbol=symbol[order].astype(np.uint32),
        target=target[order].astype(np.uint32),
        weight=weight[order],
        parent=np.append(words.parent, after),
        backoff=np.append(words.backoff, np.zeros(len(cells))),
        end=np.append(words.end, words.end[after]),
    )
    return joined, best
