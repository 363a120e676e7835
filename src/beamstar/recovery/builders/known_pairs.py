"""Known text in a bigram index.

To keep "saw the dog", this one use of "the" becomes a vertex of its own, which only "saw" enters
and only "dog" leaves. Every path of the new graph then holds the run. Known text fits the index if
the new graph needs no more fragments than the old.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from beamstar.recovery.bag.index import WordPair
from beamstar.recovery.bag.known_text import KnownPiece
from beamstar.recovery.bag.layouts import Layout, Supply, find_layouts, run_of
from beamstar.recovery.builders.pair_graph import PairGraph


def word_of(vertex: str) -> str:
    """The word of a vertex. A vertex of known text has a space and a number after it."""
    return vertex.partition(" ")[0]


class KnownPairs(NamedTuple):
    """One layout, and the first and last word where no run of it gives them."""

    layout: Layout = ()
    first: str | None = None
    last: str | None = None

    def graph(self, pairs: Mapping[WordPair, int]) -> tuple[PairGraph, int | None]:
        """The graph with the runs in it, and the vertex that must come first, if any."""
        graph, first, _ = self._vertices(pairs)
        return graph, None if first is None else graph.words.index(first)

    def fits(self, pairs: Mapping[WordPair, int], fragments: int) -> bool:
        """Whether some document of so many `fragments` holds it."""
        graph, first, last = self._vertices(pairs)
        return (
            graph.fragments == fragments
            and (first is None or graph.may_start(first))
            and (last is None or graph.has_ending)
        )

    def _vertices(self, pairs: Mapping[WordPair, int]) -> tuple[PairGraph, str | None, str | None]:
        edges, numbers, first, last = Counter(pairs), count(), self.first, self.last
        for run in self.layout:
            words = [run.items[0].split()[0], *(item.split()[1] for item in run.items)]
            own = [f"{word} {next(numbers)}" for word in words]
            chain = [
                own[0] if run.starts else words[0],
                *own[1:-1],
                own[-1] if run.ends else words[-1],
            ]
            edges.subtract(pairwise(words))
            edges.update(pairwise(chain))
            first, last = chain[0] if run.starts else first, chain[-1] if run.ends else last
        return PairGraph(+edges, last), first, last


NOTHING_KNOWN = KnownPairs()


def pair_layouts(
    pairs: Mapping[WordPair, int], pieces: Sequence[KnownPiece], most: int
) -> tuple[list[KnownPairs], bool]:
    """Up to `most` ways in which the known `pieces` fit the pairs, and whether those are all."""
    if not pieces:
        return [NOTHING_KNOWN], True
    fragments = PairGraph(pairs).fragments
    lone = [piece for piece in pieces if len(piece.tokens) == 1]
    first = next((piece.tokens[0] for piece in lone if piece.starts), None)
    last = next((piece.tokens[0] for piece in lone if piece.ends), None)
    layouts, is_complete = find_layouts(
        [(piece, run_of(piece, pairs=True)) for piece in pieces],
        Supply(Counter({" ".join(pair): uses for pair, uses in pairs.items()})),
        most,
        lambda layout: KnownPairs(layout, first, last).fits(pairs, fragments),
    )
    return [KnownPairs(layout, first, last) for layout in layouts], is_complete
