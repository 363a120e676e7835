"""Find multipliers for the words that make the Lagrangian bound tight.

Any multipliers give a valid bound, so nothing here needs to be exact. We solve a smoothed dual:
weigh each walk through the automaton by exp(score / temperature), close it into a loop, and scale
each word until the flow through it equals its count. For a bigram model this is Sinkhorn's
iteration on the assignment problem. A round costs two passes over the arcs, whatever the bag's
length, and the smoothing favours multipliers that are good for all prefixes, not only for the empty
one.

For {of, the, zebra}, the first round may send a flow of 1.5 through "of" and 0.001 through "zebra".
Their factors become 1 / 1.5 and 1,000, and their multipliers -temperature * log(factor).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Automaton, Float64s, Indexes, Integers, step
from beamstar.recovery.graph.counters import BREAKS, SPARE, Counters

_TINY, _HUGE = 1e-280, 1e280
_COOLING = ((1.0, 5), (0.5, 15), (0.25, 50))  # temperatures, and the rounds at each
_FREEZING = ((0.15, 50), (0.1, 70))  # Lower still: smoothing loosens the bound for every word.
_COSTLY = -40.0  # A word whose best arc weighs less, as `<unk>` may, is shifted to avoid underflow.
_WARM_ROUNDS = 40  # from an earlier solution
_LONG = range(60, 800)  # Lengths that get `_FREEZING` too. Longer bags converge too slowly.


class _Network(NamedTuple):
    """The automaton as a linear map. A negative edge cancels backoff where an arc overrides it."""

    source: Indexes  # [edges]
    target: Indexes  # [edges]
    gain: Float64s  # [edges]
    backoff: Float64s  # [states]
    end: Float64s  # [states]


class _Flows(NamedTuple):
    """The state of the iteration."""

    forward: Float64s  # [states] the weight of the walks that arrive, before the last word's factor
    backward: Float64s  # [states] the weight of the walks that go on
    factor: Float64s  # [counters] exp(-multiplier / temperature)
    flow: Float64s  # [symbols + 1] scratch; the last symbol closes the loop
    scale: Float64s  # [symbols + 1] scratch
    demand: Float64s  # [counters] scratch
    scaled: Float64s  # [states] scratch


class SmoothedDual(NamedTuple):
    """The multipliers, and the weights of the walks that they were found with."""

    multipliers: Float64s  # [counters]
    temperature: float
    forward: Float64s  # [states]
    backward: Float64s  # [states]
    scale: Float64s  # [states] the factor of each one's last word
    lift: Float64s  # [symbols] what was added to the weights of each

    def flow(self, automaton: Automaton) -> Float64s:
        """How often a walk takes each arc of an explicit automaton that has the same states."""
        with np.errstate(all="ignore"):
            leaving = np.repeat(self.forward * self.scale, np.diff(automaton.first_arc))
            entering = (self.backward * self.scale)[automaton.target]
            weight = automaton.weight + self.lift[automaton.symbol]
            flow = leaving * np.exp(weight / self.temperature) * entering
        return np.where(flow < _HUGE, flow, 0.0)


def smooth(
    automaton: Automaton, counters: Counters, halt: Halt, *, may_freeze: bool = True
) -> SmoothedDual:
    """Solve the smoothed dual, at falling temperatures."""
    schedule = _COOLING + (_FREEZING if may_freeze and counters.length in _LONG else ())
    forward, backward = np.ones((2, len(automaton.end)))
    best = np.full(len(counters.counts) + 1, -np.inf)  # The last is for symbols that have none.
    np.maximum.at(best, counters.own_counter[automaton.symbol], automaton.weight)
    lift = np.where((-np.inf < best) & (best < _COSTLY), -best, 0.0)[counters.own_counter]
    return _solve(automaton, counters, lift, forward, backward, schedule, halt)


def smooth_again(
    dual: SmoothedDual,
    automaton: Automaton,
    original: Integers,
    counters: Counters,
    temperature: float,
    halt: Halt,
) -> SmoothedDual:
    """Go on from `dual`, for an automaton whose states are copies of its `original` ones."""
    forward = dual.forward[original] / np.bincount(original)[original]
    schedule = [(dual.temperature, 0), (temperature, _WARM_ROUNDS)]
    return _solve(automaton, counters, dual.lift, forward, dual.backward[original], schedule, halt)


def _solve(
    automaton: Automaton,
    counters: Counters,
    lift: Float64s,
    forward: Float64s,
    backward: Float64s,
    schedule: Sequence[tuple[float, int]],
    halt: Halt,
) -> SmoothedDual:
    automaton = automaton._replace(weight=automaton.weight + lift[automaton.symbol])
    states, edges = len(automaton.end), 2 * len(automaton.weight)
    counter_count, symbols = len(counters.counts), len(counters.own_counter) + 1
    flows = _Flows(
        forward, backward, *map(np.ones, (counter_count, symbols, symbols, counter_count, states))
    )
    network = _Network(
        np.empty(edges, np.uint32),
        np.empty(edges, np.uint32),
        *map(np.empty, (edges, states, states)),
    )
    before = schedule[0][0]
    for temperature, rounds in schedule:
        _lower_temperature(flows, before / temperature)
        edges = _fill_network(automaton, temperature, network)
        _iterate(automaton, counters, network, edges, flows, rounds, halt)
        before = temperature
    multipliers = -temperature * np.log(flows.factor)
    owned = counters.own_counter != NONE
    multipliers[counters.own_counter[owned]] -= lift[owned]
    return SmoothedDual(
        multipliers, temperature, forward, backward, flows.scale[automaton.last], lift
    )


@lean
def _clamp(value: float) -> float:
    """A usable positive number, whatever rounding, overflow or 0 / 0 made of `value`."""
    return min(value, _HUGE) if value > _TINY else _TINY


@lean_kernel
def _lower_temperature(flows: _Flows, power: float) -> None:
    for state in range(len(flows.forward)):
        flows.forward[state] = _clamp(max(flows.forward[state], 0.0) ** power)
        flows.backward[state] = _clamp(flows.backward[state] ** power)
    flows.factor[BREAKS] = _clamp(flows.factor[BREAKS] ** power)


@lean_kernel
def _fill_network(automaton: Automaton, temperature: float, network: _Network) -> int:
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
def _match_counts(automaton: Automaton, counters: Counters, flows: _Flows) -> None:
    """Set the factors so that the flow through each counter is its count."""
    flow, scale, demand, factor = flows.flow, flows.scale, flows.demand, flows.factor
    flow[:] = 0.0
    demand[:] = 0.0
    for state in range(len(automaton.last)):
        flow[automaton.last[state]] += flows.forward[state] * flows.backward[state]
    for symbol in range(len(counters.own_counter)):
        amount = flow[symbol] * (factor[BREAKS] if counters.closes[symbol] else 1.0)
        if counters.own_counter[symbol] != NONE:
            demand[counters.own_counter[symbol]] += amount
        if counters.spare[symbol]:
            demand[SPARE] += amount
    for counter in range(SPARE, len(factor)):
        factor[counter] = _clamp(counters.counts[counter] / demand[counter])
    for symbol in range(len(counters.own_counter)):
        scale[symbol] = factor[SPARE] if counters.spare[symbol] else 0.0
        if counters.own_counter[symbol] != NONE:
            scale[symbol] += factor[counters.own_counter[symbol]]
        if counters.closes[symbol]:
            demand[BREAKS] += flow[symbol] * scale[symbol]
    if counters.counts[BREAKS]:
        factor[BREAKS] = _clamp(counters.counts[BREAKS] / demand[BREAKS])
        for symbol in range(len(counters.own_counter)):
            if counters.closes[symbol]:
                scale[symbol] *= factor[BREAKS]
    scale[-1] = _clamp(1.0 / flow[-1])


@lean
def _backward_pass(automaton: Automaton, network: _Network, edges: int, flows: _Flows) -> None:
    backward, scaled = flows.backward, flows.scaled
    for state in range(len(backward)):
        scaled[state] = backward[state] * flows.scale[automaton.last[state]]
        backward[state] = 0.0
    for edge in range(edges):
        backward[network.source[edge]] += network.gain[edge] * scaled[network.target[edge]]
    for state in range(len(backward)):
        if automaton.parent[state] != NONE:
            backward[state] += network.backoff[state] * backward[np.uint32(automaton.parent[state])]
    restart = scaled[automaton.start]
    for state in range(len(backward)):
        backward[state] = _clamp(max(backward[state], 0.0) + network.end[state] * restart)


@lean
def _forward_pass(automaton: Automaton, network: _Network, edges: int, flows: _Flows) -> None:
    forward, scaled = flows.forward, flows.scaled
    ended = 0.0
    for state in range(len(forward)):
        scaled[state] = min(forward[state] * flows.scale[automaton.last[state]], _HUGE)
        ended += scaled[state] * network.end[state]
        forward[state] = 0.0
    for state in range(len(forward) - 1, -1, -1):
        if automaton.parent[state] != NONE:
            scaled[np.uint32(automaton.parent[state])] += network.backoff[state] * scaled[state]
    for edge in range(edges):
        forward[network.target[edge]] += network.gain[edge] * scaled[network.source[edge]]
    forward[automaton.start] = ended
    for state in range(len(forward)):
        forward[state] = forward[state] if forward[state] > 0.0 else 0.0


@lean_kernel
def _iterate(
    automaton: Automaton,
    counters: Counters,
    network: _Network,
    edges: int,
    flows: _Flows,
    rounds: int,
    halt: Halt,
) -> None:
    for half in range(2 * rounds + 1):
        _match_counts(automaton, counters, flows)
        if half == 2 * rounds or halted(halt):
            break
        if half % 2:
            _backward_pass(automaton, network, edges, flows)
        else:
            _forward_pass(automaton, network, edges, flows)
