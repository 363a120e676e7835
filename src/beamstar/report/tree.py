"""The tree of a recorded search, and the part of it that fits on a page."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beamstar.search.observer import Prefix
from beamstar.search.result import Token

MAX_DEPTH = 200
_SHOWN = {"kept": 8, "finished": 3, "pruned": 3}
"""At each depth, besides the outputs and the reference."""
_MAX_OUTPUTS = 5


@dataclass(eq=False)
class Branch:
    """A prefix that a step showed, or the start of such a prefix."""

    parent: "Branch | None"
    token: Token
    step: int = 0
    fate: str = "kept"
    log_prob: float = math.nan
    score: float = math.nan
    children: dict[Token, "Branch"] = field(default_factory=dict)

    def find(self, tokens: Sequence[Token], step: int) -> "Branch":
        """The branch that some tokens lead to, grown if need be."""
        branch = self
        for token in tokens:
            if token not in branch.children:
                branch.children[token] = Branch(branch, token, step)
            branch = branch.children[token]
        return branch

    def note(self, fate: str, prefix: Prefix, step: int) -> None:
        # Diverse groups may prune what another keeps; `kept` is noted later, and so wins.
        self.fate, self.log_prob, self.score = fate, prefix.log_prob, prefix.score
        self.step = min(self.step, step)

    def path(self, tokens: Sequence[Token]) -> list["Branch"]:
        """The branches along some tokens, as far as there are any."""
        branches = [self]
        for token in tokens:
            if token not in branches[-1].children:
                break
            branches.append(branches[-1].children[token])
        return branches[1:]

    def lowest_kept(self, depth: int) -> float:
        level = [self]
        for _ in range(depth):
            level = [child for branch in level for child in branch.children.values()]
        return min((b.log_prob for b in level if b.fate == "kept"), default=math.inf)


def first_dropped(root: Branch, reference: Sequence[Token]) -> int | None:
    """The length of the reference's first prefix that the search did not keep."""
    kept = sum(branch.fate != "pruned" for branch in root.path(reference))
    return kept + 1 if kept < len(reference) else None


class Box(NamedTuple):
    column: int
    row: int
    parent_row: int
    label: str
    branch: Branch
    value: float
    marks: str  # CSS classes


class Drawing(NamedTuple):
    boxes: list[Box]
    hidden: list[tuple[int, int]]  # for each column, its number of boxes and of prefixes left out
    cut: bool  # whether the tree goes on past the last column


def draw(
    root: Branch,
    outputs: Sequence[Sequence[Token]],
    reference: Sequence[Token] | None,
    label: Callable[[Token], str],
    ranked_by: str,
) -> Drawing:
    """A column for each depth. Children stand in their parents' order, so that no edges cross."""
    marks = _marks(root, outputs, reference)
    boxes: list[Box] = []
    hidden: list[tuple[int, int]] = []
    level, rows = [root], {root: 0}

    def rank(branch: Branch) -> float:
        value = getattr(branch, ranked_by)
        return math.inf if math.isnan(value) else -value

    missing = None
    if reference is not None and (depth := first_dropped(root, reference)):
        path = [root, *root.path(reference)]
        if len(path) <= depth:  # It was not even among the best of the pruned.
            missing = Branch(path[-1], reference[depth - 1], path[-1].step + 1, "pruned")
        marks[missing or path[depth]] = "reference lost"
    while len(hidden) < MAX_DEPTH:
        level = [child for branch in level for child in branch.children.values()]
        shown = _choose(sorted((b for b in level if b.parent in rows), key=rank), marks)
        left_out = len(level) - len(shown)
        shown += [missing] if missing and missing.parent in rows else []
        if not shown and not level:
            return Drawing(boxes, hidden, False)
        above = {branch: rows[branch.parent or root] for branch in shown}
        shown.sort(key=above.__getitem__)
        rows = {branch: row for row, branch in enumerate(shown)}
        hidden.append((len(shown), left_out))
        boxes += [
            Box(len(hidden), row, above[b], label(b.token), b, -rank(b), marks.get(b, ""))
            for b, row in rows.items()
        ]
    return Drawing(boxes, hidden, any(branch.children for branch in level))


def _marks(
    root: Branch, outputs: Sequence[Sequence[Token]], reference: Sequence[Token] | None
) -> dict[Branch, str]:
    """The branches that are always drawn."""
    marks = {branch: "" for tokens in outputs[:_MAX_OUTPUTS] for branch in root.path(tokens)}
    marks |= dict.fromkeys(root.path(outputs[0]) if outputs else (), "best")
    for branch in root.path(reference or ()):
        marks[branch] = f"{marks.get(branch, '')} reference"
    return marks


def _choose(ranked: list[Branch], marks: dict[Branch, str]) -> list[Branch]:
    slots, shown = dict(_SHOWN), []
    for branch in ranked:
        slots[branch.fate] -= 1
        if slots[branch.fate] >= 0 or branch in marks:
            shown.append(branch)
    return shown
