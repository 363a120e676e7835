"""The ways in which pieces of known text can overlap.

If "of the" and "the day" are known and the bag has one "the", they are one run, "of the day". With
two, they may be one run or two. Each way is a layout: a set of runs that share no token. A document
holds the known text exactly when it holds the runs of some layout, so each layout is searched.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from beamstar.errors import BeamstarError
from beamstar.recovery.bag.known_text import KnownPiece

FREE, CHUNK_START, IN_CHUNK = range(3)
_MOST_TRIES = 2_000


class Run(NamedTuple):
    """Items that stand together: tokens, or for a bigram index, pairs."""

    items: tuple[str, ...]
    roles: tuple[int, ...]  # whether each item starts or continues a chunk
    starts: bool
    ends: bool


Layout: TypeAlias = tuple[Run, ...]


class Supply(NamedTuple):
    """What the runs of a layout may use."""

    counts: Counter[str]
    spare: int = 0
    fillers: Collection[str] = ()  # the items that may fill spare places

    def extra(self, layout: Sequence[Run]) -> Counter[str]:
        """The items that `layout` uses beyond their counts."""
        return Counter(item for run in layout for item in run.items) - self.counts

    def spare_for(self, runs: Sequence[Run]) -> int:
        """Enough spare places for `runs`. Kept text that another run holds needs none."""
        return self.extra(_without_implied(runs)).total()

    def overused(self, layout: Sequence[Run]) -> set[str]:
        """The items that `layout` uses too often; empty if it fits the bag."""
        extra = self.extra(layout)
        if lacking := [item for item in extra if item not in self.fillers]:
            return {min(lacking)}
        return set(extra) if extra.total() > self.spare else set()


def run_of(piece: KnownPiece, *, pairs: bool = False) -> Run:
    """The piece as a run of tokens, or of `pairs` written with a space."""
    items = tuple(map(" ".join, pairwise(piece.tokens))) if pairs else piece.tokens
    roles = (
        (CHUNK_START, *[IN_CHUNK] * (len(items) - 1)) if piece.is_chunk else (FREE,) * len(items)
    )
    return Run(items, roles, piece.starts, piece.ends)


def find_layouts(
    pieces: Sequence[tuple[KnownPiece, Run]],
    supply: Supply,
    most: int,
    is_possible: Callable[[Layout], bool],
) -> tuple[list[Layout], bool]:
    """Up to `most` layouts that fit the bag, and whether those are all."""
    for piece, run in pieces:
        if overused := supply.overused([run]):
            item = min(overused)
            raise BeamstarError(
                f"{piece} needs {run.items.count(item)} of {item!r}, and the bag holds "
                f"{supply.counts[item]}"
                + (", with too few spare places" if item in supply.fillers else "")
            )
    first = _without_implied([run for _, run in pieces if run.items])
    waiting, seen, found = [first], {first}, list[Layout]()
    for _ in range(_MOST_TRIES):
        if not waiting or len(found) == most:
            break
        layout = waiting.pop()
        overused = supply.overused(layout)
        if not overused and is_possible(layout):
            found.append(layout)
        # Where an item is overused, two of its uses must be the same token.
        for _, merged in sorted(_merges(layout, overused)):
            if merged not in seen:
                seen.add(merged)
                waiting.append(merged)
    if not found:
        raise BeamstarError(_conflict(pieces, supply.overused(first), gave_up=bool(waiting)))
    return found, not waiting


def _conflict(pieces: Sequence[tuple[KnownPiece, Run]], overused: set[str], gave_up: bool) -> str:
    named = [str(piece) for piece, run in pieces if not overused or overused & set(run.items)]
    listed = " and ".join(named[:4]) + (" and others" if len(named) > 4 else "")
    if gave_up:
        return f"{listed} overlap in too many ways; give longer pieces, or fewer"
    if len(named) == 1:
        return f"no document with this index has {listed}"
    cause = f"the bag holds too few of {min(overused)!r}" if overused else "no document has both"
    return f"{listed} conflict: {cause}"


def _merges(layout: Layout, overused: set[str]) -> Iterator[tuple[int, Layout]]:
    """Each layout in which two runs overlap, with the length of their overlap."""
    positions = defaultdict(list)
    for number, run in enumerate(layout):
        for offset, item in enumerate(run.items):
            positions[item].append((number, offset))
    for second, run in enumerate(layout):
        for first, offset in positions[run.items[0]]:
            if first == second or not (merged := _overlay(layout[first], run, offset)):
                continue
            overlap = run.items[: len(layout[first].items) - offset]
            if not overused or not overused.isdisjoint(overlap):
                others = [r for number, r in enumerate(layout) if number not in (first, second)]
                yield len(overlap), _without_implied([*others, merged])


def _overlay(left: Run, right: Run, offset: int) -> Run | None:
    """The run that has `right` from `offset` of `left` on, if they agree."""
    stop, size = offset + len(right.items), len(left.items)
    if (right.starts and offset) or (left.ends and stop > size) or (right.ends and stop < size):
        return None
    if left.items[offset:stop] != right.items[: size - offset]:
        return None
    shared = list(zip(left.roles[offset:], right.roles, strict=False))
    if any(FREE not in roles for roles in shared):
        return None
    return Run(
        items=left.items + right.items[size - offset :],
        roles=(
            *left.roles[:offset],
            *map(max, shared),
            *left.roles[stop:],
            *right.roles[size - offset :],
        ),
        starts=left.starts or right.starts,
        ends=left.ends or right.ends,
    )


def _without_implied(runs: Sequence[Run]) -> Layout:
    """The runs in a fixed order, less any kept text that another run holds."""
    kept: list[Run] = []
    held = ""
    for run in sorted(runs, key=lambda run: (-len(run.items), _is_loose(run), run)):
        text = "\n" + "\n".join(run.items) + "\n"
        if not _is_loose(run) or text not in held:
            kept.append(run)
            held += text
    return tuple(kept)


def _is_loose(run: Run) -> bool:
    return not (run.starts or run.ends or any(run.roles))
