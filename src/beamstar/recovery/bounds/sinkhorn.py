"""Find prices for the words that make the Lagrangian bound tight.

Any prices give a valid bound, so nothing here needs to be exact. We solve a smoothed dual: weigh
each walk through the automaton by exp(score / temperature), close it into a loop, and scale each
word until the flow through it equals its count. For a bigram model this is Sinkhorn's iteration
on the assignment problem. A round costs two passes over the arcs, whatever the bag's length, and
the smoothing favours prices that are good for all prefixes, not only for the empty one.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Automaton, Floats, Indexes, step
from beamstar.recovery.graph.counters import BREAKS, SPARE, Quota

_TINY, _HUGE = 1e-280, 1e280
_COOLING = ((1.0, 5), (0.5, 15), (0.25, 50))  # temperatures, and the rounds at each
_FREEZING = ((0.15, 50), (0.1, 70))
_LONG = range(60, 800)  # Smoothing costs each word a little. Longer bags settle too slowly.


class _Network(NamedTuple):
    """The automaton as a linear map. A negative edge cancels backoff where an arc overrides it."""

    source: Indexes  # [edges]
    target: Indexes  # [edges]
    gain: Floats  # [edges]
    backoff: Floats  # [states]
    end: Floats  # [states]


class _Flows(NamedTuple):
    """The state of the iteration."""

    inward: Floats  # [states] the weight of the walks that arrive, before the last word's factor
    onward: Floats  # [states] the weight of the walks that go on
    factor: Floats  # [counters] exp(-price / temperature)
    flow: Floats  # [symbols + 1] scratch; the last symbol closes the loop
    scale: Floats  # [symbols + 1] scratch
    demand: Floats  # [counters] scratch
    scaled: Floats  # [states] scratch


def find_prices(automaton: Automaton, quota: Quota, halt: Halt) -> Floats:
    """The price of each counter."""
    states, edges = len(automaton.end), 2 * len(automaton.weight)
    counters, symbols = len(quota.counts), len(quota.own) + 1
    flows = _Flows(*map(np.ones, (states, states, counters, symbols, symbols, counters, states)))
    network = _Network(
        np.empty(edges, np.uint32),
        np.empty(edges, np.uint32),
        *map(np.empty, (edges, states, states)),
    )
    before = 1.0
    for temperature, rounds in _COOLING + (_FREEZING if quota.length in _LONG else ()):
        _sharpen(flows, before / temperature)
        edges = _weigh(automaton, temperature, network)
        _balance(automaton, quota, network, edges, flows, rounds, halt)
        before = temperature
    return -temperature * np.log(flows.factor)


@lean
def _clamp(value: float) -> float:
    """A usable positive number, whatever rounding, overflow or 0 / 0 made of `value`."""
    return min(value, _HUGE) if value > _TINY else _TINY


@lean_kernel
def _sharpen(flows: _Flows, power: float) -> None:
    for state in range(len(flows.inward)):
        flows.inward[state] = _clamp(max(flows.inward[state], 0.0) ** power)
        flows.onward[state] = _clamp(flows.onward[state] ** power)
    flows.factor[BREAKS] = _clamp(flows.factor[BREAKS] ** power)


@lean_kernel
def _weigh(automaton: Automaton, temperature: float, network: _Network) -> int:
    """Fill in `network`, and return its number of edges."""
    edges = 0
    for state in range(len(automaton.end)):
        parent, backoff = automaton.parent[state], automaton.backoff[state]
        network.backoff[state] = np.exp(backoff / temperature)
        network.end[state] = np.exp(automaton.end[state] / temperature)
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            weight, target = step(automaton, parent, as_int(automaton.symbol[arc]))
            gain = np.exp(automaton.weight[arc] / temperature)
            hidden = np.exp((backoff + weight) / temperature)
            if target == automaton.target[arc]:
                gain, hidden = gain - hidden, 0.0
            for to, amount in ((as_int(automaton.target[arc]), gain), (target, -hidden)):
                if amount != 0:
                    network.source[edges], network.target[edges] = state, to
                    network.gain[edges] = amount
                    edges += 1
    return edges


@lean
def _match_counts(automaton: Automaton, quota: Quota, flows: _Flows) -> None:
    """Set the factors so that the flow through each counter is its count."""
    flow, scale, demand, factor = flows.flow, flows.scale, flows.demand, flows.factor
    flow[:] = 0.0
    demand[:] = 0.0
    for state in range(len(automaton.last)):
        flow[automaton.last[state]] += flows.inward[state] * flows.onward[state]
    for symbol in range(len(quota.own)):
        amount = flow[symbol] * (factor[BREAKS] if quota.closes[symbol] else 1.0)
        if quota.own[symbol] != NONE:
            demand[quota.own[symbol]] += amount
        if quota.spare[symbol]:
            demand[SPARE] += amount
    for counter in range(SPARE, len(factor)):
        factor[counter] = _clamp(quota.counts[counter] / demand[counter])
    for symbol in range(len(quota.own)):
        scale[symbol] = factor[SPARE] if quota.spare[symbol] else 0.0
        if quota.own[symbol] != NONE:
            scale[symbol] += factor[quota.own[symbol]]
        if quota.closes[symbol]:
            demand[BREAKS] += flow[symbol] * scale[symbol]
    if quota.counts[BREAKS]:
        factor[BREAKS] = _clamp(quota.counts[BREAKS] / demand[BREAKS])
        for symbol in range(len(quota.own)):
            if quota.closes[symbol]:
                scale[symbol] *= factor[BREAKS]
    scale[-1] = _clamp(1.0 / flow[-1])


@lean
def _pull_onward(automaton: Automaton, network: _Network, edges: int, flows: _Flows) -> None:
    onward, scaled = flows.onward, flows.scaled
    for state in range(len(onward)):
        scaled[state] = onward[state] * flows.scale[automaton.last[state]]
        onward[state] = 0.0
    for edge in range(edges):
        onward[network.source[edge]] += network.gain[edge] * scaled[network.target[edge]]
    for state in range(len(onward)):
        if automaton.parent[state] != NONE:
            onward[state] += network.backoff[state] * onward[np.uint32(automaton.parent[state])]
    restart = scaled[automaton.start]
    for state in range(len(onward)):
        onward[state] = _clamp(max(onward[state], 0.0) + network.end[state] * restart)


@lean
def _push_inward(automaton: Automaton, network: _Network, edges: int, flows: _Flows) -> None:
    inward, scaled = flows.inward, flows.scaled
    ended = 0.0
    for state in range(len(inward)):
        scaled[state] = min(inward[state] * flows.scale[automaton.last[state]], _HUGE)
        ended += scaled[state] * network.end[state]
        inward[state] = 0.0
    for state in range(len(inward) - 1, -1, -1):
        if automaton.parent[state] != NONE:
            scaled[np.uint32(automaton.parent[state])] += network.backoff[state] * scaled[state]
    for edge in range(edges):
        inward[network.target[edge]] += network.gain[edge] * scaled[network.source[edge]]
    inward[automaton.start] = ended
    for state in range(len(inward)):
        inward[state] = inward[state] if inward[state] > 0.0 else 0.0


@lean_kernel
def _balance(
    automaton: Automaton,
    quota: Quota,
    network: _Network,
    edges: int,
    flows: _Flows,
    rounds: int,
    halt: Halt,
) -> None:
    for half in range(2 * rounds + 1):
        _match_counts(automaton, quota, flows)
        if half == 2 * rounds or halted(halt):
            break
        if half % 2:
            _pull_onward(automaton, network, edges, flows)
        else:
            _push_inward(automaton, network, edges, flows)
