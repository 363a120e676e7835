"""Writes a grammar for llguidance so that its lexer loses no sentence.

llguidance reads on in a lexeme for as long as any lexeme can take the next byte, and never steps
back. With the lexemes " " and " near ", it loses "the dog naps": after " n" it expects "ear ".
A lexeme for each character is always right, but makes the masks of free text slow.

So every expression without recursion starts as one lexeme. Where, after some text, one byte could
both start a new lexeme and continue an old one, the expression that continues becomes a rule, with
its parts as lexemes. That repeats until no such conflict is left. Conflicts are looked for in a
position (Glushkov) automaton that forgets counts and nesting, and knows a character by its first
byte. It accepts more than the grammar does, so it may find a needless conflict but misses none.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from beamstar.errors import BeamstarError
from beamstar.steering.structured.cfg.expression import Expression, leading, nullable, postorder
from beamstar.steering.structured.matcher import ByteMatcher, Grammar, check_syntax

_MOST_STEPS = 2_000_000  # Past this much work, every character is a lexeme: as right, but slower.
_STEPS_A_COPY = 10


class _TooLarge(Exception):
    """Looking for conflicts would take too long."""


def rewritten(root: Expression) -> Grammar:
    """The grammar with long lexemes if possible, and otherwise with one for each character.

    llguidance fails on some valid lexemes, such as `"aé" | "a" "é"`, whose branches are equal.
    """
    nodes = postorder(root)
    try:
        grammar = Grammar.from_lark(_to_lark(nodes, _rules(nodes)))
        check_syntax(grammar)
    except (_TooLarge, RecursionError, BeamstarError):
        return Grammar.from_lark(_to_lark(nodes, {node for node in nodes if node.parts}))
    return grammar


def _to_lark(nodes: Sequence[Expression], rules: set[Expression]) -> str:
    """The grammar in llguidance's Lark. The nodes that are not in `rules` become terminals."""
    names: dict[Expression, str] = {}
    lines = []
    for number, node in enumerate(nodes):
        if node.kind == "class":
            names[node] = f"/{node.text}/"
        elif node.kind == "character" or (node not in rules and _is_literal(node)):
            text = node.text + "".join(part.text for part in node.parts)
            names[node] = json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
        else:
            names[node] = f"n{number}" if node in rules else f"N{number}"
            lines.append(node)
    definitions = (f"{names[node]}: {_body(node, names)}" for node in lines)
    return "\n".join([f"start: {names[nodes[-1]]}", *definitions])


def _is_literal(node: Expression) -> bool:
    return node.kind == "sequence" and all(part.kind == "character" for part in node.parts)


def _body(node: Expression, names: dict[Expression, str]) -> str:
    parts = [names[part] for part in node.parts]
    if node.kind == "repeat":
        return f"{parts[0]}{{{node.least},{node.most or ''}}}"
    return " ".join(parts) if node.kind == "sequence" else " | ".join(parts) or r"/[^\s\S]/"


def _rules(nodes: Sequence[Expression]) -> set[Expression]:
    """The nodes that cannot be, or be inside, a lexeme. `nodes` are in postorder."""
    rules, regular = set[Expression](), set[Expression]()
    parents: dict[Expression, list[Expression]] = defaultdict(list)
    for node in nodes:
        (regular if regular.issuperset(node.parts) else rules).add(node)
        for part in node.parts:
            parents[part].append(node)
    if not rules:
        return rules
    conflicts = set(_Automaton(nodes[-1], rules).conflicts())
    while waiting := [n for each in conflicts if not rules.isdisjoint(each) for n in each - rules]:
        while waiting:
            if (node := waiting.pop()) not in rules:
                rules.add(node)
                waiting += parents[node]
    return rules


class _Automaton:
    """Its positions are the grammar's characters and classes, copied for each place of use.

    A link leads from one position to the next. It belongs to the sequence or repetition that puts
    the two side by side, and crosses from one lexeme to another exactly if that node is a rule.
    """

    def __init__(self, root: Expression, recursive: set[Expression]) -> None:
        self._steps = 0
        self._original: dict[Expression, Expression] = {}
        self._shared = {node: self._blank_copy(node) for node in recursive}
        for node, copy in self._shared.items():
            copy.parts = [self._copy(part) for part in node.parts]
        nodes = postorder(self._shared[root])
        empty = nullable(nodes)
        self._first, last = self._ends(nodes, empty, 1), self._ends(nodes, empty, -1)
        self._start = (root, self._shared[root])
        # After each position: the owner of a link, and the node whose first positions it leads to.
        self._links: dict[Expression, list[tuple[Expression, Expression]]] = defaultdict(list)
        for node in nodes:
            for before, after in _neighbours(node, empty):
                self._spend(len(last[before]))
                for position in last[before]:
                    self._links[position].append((self._original[node], after))

    def conflicts(self) -> Iterator[frozenset[Expression]]:
        """For every text and next byte, the owners of the links that take that byte."""
        waiting = [frozenset([self._start])]
        seen = set(waiting)
        while waiting:
            owners: dict[int, set[Expression]] = defaultdict(set)
            reached: dict[int, list[Expression]] = defaultdict(list)
            for owner, node in waiting.pop():
                for position in self._first[node]:
                    first_bytes = _first_bytes(position.kind, position.text)
                    self._spend(1 + len(first_bytes) // 4)
                    for byte in first_bytes:
                        owners[byte].add(owner)
                        reached[byte].append(position)
            yield from (frozenset(each) for each in owners.values() if len(each) > 1)
            for positions in set(map(tuple, reached.values())):
                state = frozenset(link for each in positions for link in self._links[each])
                self._spend(len(state))
                if state not in seen:
                    seen.add(state)
                    waiting.append(state)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise _TooLarge

    def _blank_copy(self, node: Expression) -> Expression:
        self._spend(_STEPS_A_COPY)
        copy = Expression(node.kind, [], node.text, node.least, node.most)
        self._original[copy] = node
        return copy

    def _copy(self, node: Expression) -> Expression:
        if node in self._shared:
            return self._shared[node]
        copy = self._blank_copy(node)
        copy.parts = [self._copy(part) for part in node.parts]
        return copy

    def _ends(
        self, nodes: list[Expression], empty: set[Expression], step: int
    ) -> dict[Expression, set[Expression]]:
        """The positions with which each node may start, or with a step of -1, end."""
        ends = {node: {node} if node.text else set() for node in nodes}
        recursive = [node for node in nodes if self._original[node] in self._shared]
        while True:
            size = sum(len(ends[node]) for node in recursive)
            for node in nodes:
                parts = node.parts[::step]
                for part in leading(parts, empty) if node.kind == "sequence" else parts:
                    ends[node] |= ends[part]
            if size == sum(len(ends[node]) for node in recursive):
                return ends
            nodes = recursive


def _neighbours(
    node: Expression, empty: set[Expression]
) -> Iterator[tuple[Expression, Expression]]:
    """The pairs of a node's parts of which the second may come right after the first."""
    if node.kind == "repeat" and node.most != 1:
        yield node.parts[0], node.parts[0]
    elif node.kind == "sequence":
        before: list[Expression] = []
        for part in node.parts:
            yield from ((each, part) for each in before)
            before = [*before, part] if part in empty else [part]


@lru_cache(maxsize=4096)
def _first_bytes(kind: str, text: str) -> bytes:
    if kind == "character":
        return text.encode()[:1]
    try:
        return ByteMatcher(Grammar.from_lark(f"start: /{text}/")).next_bytes(b"")
    except BeamstarError:  # It is empty, or else the whole grammar will be refused.
        return b""
