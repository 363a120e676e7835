"""The graph of a bigram index, cut into segments: runs of pairs with no choice inside."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bag.index import WordPair
from beamstar.recovery.graph.automaton import NONE, Integers
from beamstar.recovery.graph.bridges import Junctions
from beamstar.recovery.graph.counters import FIRST_WORD


class PairEdge(NamedTuple):
    """A pair of the index, or a way into or out of a fragment."""

    tail: int
    head: int
    counter: int
    waits: bool = False  # a way out that is open only when no pair leaves its tail
    is_last: bool = False  # the way out that ends the document, where that is known


class PairGraph:
    """Words are vertices and pairs are edges. One more vertex, the hub, stands between fragments.

    The hub balances the graph, so a document is an Eulerian circuit from it, and has the fewest
    fragments possible. A part that is balanced already may start at any of its words: its ways in
    share one counter, and so do its ways out. If the document's `last` word is known, one way out
    of it leads nowhere, and so is a bridge that the search leaves for the end.
    """

    def __init__(self, pairs: Mapping[WordPair, int], last: str | None = None) -> None:
        self.words = sorted({word for pair in pairs for word in pair})
        self.hub = len(self.words)
        self.edges: list[PairEdge] = []
        self.counts: list[int] = []  # by counter, from FIRST_WORD on
        number = {word: vertex for vertex, word in enumerate(self.words)}
        surplus = [0] * self.hub
        for (first, second), count in sorted(pairs.items()):
            self.edges.append(PairEdge(number[first], number[second], self._counter(count)))
            surplus[number[first]] += count
            surplus[number[second]] -= count
        self.fragments = sum(extra for extra in surplus if extra > 0)
        ending = NONE if last is None else number.get(last, NONE)
        for part in self._parts():
            if any(surplus[vertex] for vertex in part):
                continue
            self.fragments += 1
            if ending in part:  # A cycle ends where it starts.
                self.edges.append(PairEdge(self.hub, ending, self._counter(1)))
                surplus[ending] = -1
            else:
                way_in, way_out = self._counter(1), self._counter(1)
                # A space marks a vertex inside known text (known_pairs.py), which must not be cut.
                part = [vertex for vertex in part if " " not in self.words[vertex]]
                self.edges += [PairEdge(self.hub, vertex, way_in) for vertex in part]
                self.edges += [PairEdge(vertex, self.hub, way_out, waits=True) for vertex in part]
        self.has_ending = ending != NONE and surplus[ending] < 0
        if self.has_ending:
            self.edges.append(PairEdge(ending, self.hub, self._counter(1), is_last=True))
            surplus[ending] += 1
        for vertex, extra in enumerate(surplus):
            if extra:
                ends = (self.hub, vertex) if extra > 0 else (vertex, self.hub)
                self.edges.append(PairEdge(*ends, self._counter(abs(extra))))
        self.edges.sort()
        self.leaving: list[list[PairEdge]] = [[] for _ in range(self.hub + 1)]
        for edge in self.edges:
            self.leaving[edge.tail].append(edge)
        arriving = np.bincount([edge.head for edge in self.edges], minlength=self.hub + 1)
        self.is_junction = (arriving != 1) | (np.array(list(map(len, self.leaving))) != 1)
        self.is_junction[self.hub] = True

    def junctions(self, vertex_of_state: Integers) -> Junctions:
        """The segments as a graph, for the search to stay out of dead ends."""
        segments = [edge for edge in self.edges if self.is_junction[edge.tail]]
        tail = np.array([edge.tail for edge in segments])
        cycles = {edge.tail for edge in self.edges if edge.waits}
        head = np.array([self._far_end(edge, cycles) for edge in segments])
        incoming = np.argsort(head, kind="stable")
        vertices = np.arange(self.hub + 2)
        has_choice = self.is_junction[vertex_of_state] & (
            self.has_ending | (vertex_of_state != self.hub)
        )
        return Junctions(
            at=np.where(has_choice, vertex_of_state, NONE),
            first_out=np.searchsorted(tail, vertices),
            tail=tail,
            head=head,
            counter=np.array([edge.counter for edge in segments]),
            first_in=np.searchsorted(head[incoming], vertices),
            incoming=incoming,
        )

    def may_start(self, word: str) -> bool:
        """Whether a fragment from `word` can come first, and leave a way to all the others."""
        reached = [e.head for e in self.leaving[self.hub] if self.words[e.head] == word]
        seen = set(reached)
        for vertex in reached:
            fresh = {edge.head for edge in self.leaving[vertex] if not edge.is_last} - seen
            seen |= fresh
            reached += fresh
        return bool(reached) and (self.fragments == 1 or self.hub in seen)

    def _counter(self, count: int) -> int:
        self.counts.append(count)
        return FIRST_WORD + len(self.counts) - 1

    def _far_end(self, edge: PairEdge, cycles: set[int]) -> int:
        if edge.waits:
            return NONE
        if edge.tail == self.hub and edge.head in cycles:  # It always leads back.
            return self.hub
        while not self.is_junction[edge.head]:
            edge = self.leaving[edge.head][0]
        return self.hub + 1 if edge.is_last else edge.head

    def _parts(self) -> list[list[int]]:
        """The connected parts of the graph."""
        neighbours = defaultdict(list)
        for edge in self.edges:
            neighbours[edge.tail].append(edge.head)
            neighbours[edge.head].append(edge.tail)
        parts = []
        while neighbours:
            part = [next(iter(neighbours))]
            seen = set(part)
            for vertex in part:
                fresh = sorted(set(neighbours.pop(vertex)) - seen)
                seen.update(fresh)
                part += fresh
            parts.append(part)
        return parts
