"""A grammar as a graph of expressions over single characters, and the syntax that notations share.

A reference to a rule is the rule's own node, so a recursive grammar is a graph with cycles.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from beamstar.errors import BeamstarError

_DEEPEST = 2000  # llguidance compiles by recursion, and a far deeper grammar crashes the process.


@dataclass(eq=False, repr=False, slots=True)
class Expression:
    """An expression. An empty sequence matches the empty text, and an empty choice nothing."""

    kind: Literal["character", "class", "sequence", "choice", "repeat"]
    parts: list["Expression"] = field(default_factory=list)
    text: str = ""  # The character, or a regex for one character of the class.
    least: int = 0
    most: int | None = None


class Repetition(NamedTuple):
    """A repetition operator."""

    least: int
    most: int | None


GrammarToken: TypeAlias = Expression | Repetition | str
"""An operand, a repetition, or one of `(`, `)` and `|`."""

COUNT = r"[*+?]|\{\s*\d+\s*\}|\{\s*\d*\s*,\s*\d*\s*\}"


def count_of(operator: str) -> Repetition:
    """What a match of `COUNT` means."""
    bounds = {"*": "0,", "+": "1,", "?": "0,1"}.get(operator) or re.sub(r"[{}\s]", "", operator)
    least, comma, most = bounds.partition(",")
    return Repetition(int(least or 0), int(most or least) if most or not comma else None)


def literal(text: str) -> Expression:
    """The expression that matches one text."""
    return Expression("sequence", [character(each) for each in text])


@lru_cache(maxsize=4096)
def character(text: str) -> Expression:
    """The expression that matches one character."""
    return Expression("character", text=text)


def repeat(node: Expression, least: int, most: int | None) -> Expression:
    """`node`, from `least` to `most` times."""
    if most is not None and most < least:
        raise BeamstarError(f"the repetition {{{least},{most}}} ends below its start")
    return (
        Expression("sequence")
        if most == 0
        else Expression("repeat", [node], least=least, most=most)
    )


def parse(tokens: Iterable[GrammarToken]) -> Expression:
    """Alternatives of sequences, with groups and repetition."""
    groups: list[list[list[Expression]]] = [[[]]]
    for token in tokens:
        sequence = groups[-1][-1]
        if isinstance(token, Expression):
            sequence.append(token)
        elif isinstance(token, Repetition):
            if not sequence:
                raise BeamstarError("a repetition follows nothing")
            sequence[-1] = repeat(sequence[-1], *token)
        elif token == "|":
            groups[-1].append([])
        elif token == "(":
            groups.append([[]])
        elif len(groups) == 1:
            raise BeamstarError("a ')' closes no group")
        else:
            group = _choice(groups.pop())
            groups[-1][-1].append(group)
    if len(groups) > 1:
        raise BeamstarError("a '(' is not closed")
    return _choice(groups[0])


def _choice(sequences: list[list[Expression]]) -> Expression:
    parts = [each[0] if len(each) == 1 else Expression("sequence", each) for each in sequences]
    return parts[0] if len(parts) == 1 else Expression("choice", parts)


def postorder(root: Expression) -> list[Expression]:
    """Every node once. Each comes after its parts, except where they form a cycle."""
    order, seen = [], {root}
    stack: list[tuple[Expression, Iterator[Expression]]] = [(root, iter(root.parts))]
    while stack:
        part = next((part for part in stack[-1][1] if part not in seen), None)
        if part is None:
            order.append(stack.pop()[0])
        elif len(stack) >= _DEEPEST:
            raise BeamstarError(f"its rules and groups are nested over {_DEEPEST:,} deep")
        else:
            seen.add(part)
            stack.append((part, iter(part.parts)))
    return order


def nullable(nodes: Sequence[Expression], never: Iterable[Expression] = ()) -> set[Expression]:
    """The nodes that match the empty text, supposing that those in `never` do not."""
    excluded, found, size = set(never), set[Expression](), -1
    while size < len(found):
        size = len(found)
        for node in nodes:
            test = all if node.kind == "sequence" else any
            is_optional = node.kind == "repeat" and not node.least
            if node not in excluded and (is_optional or test(p in found for p in node.parts)):
                found.add(node)
    return found


def leading(parts: Iterable[Expression], empty: set[Expression]) -> Iterator[Expression]:
    """The parts of a sequence in which its first character may lie."""
    for part in parts:
        yield part
        if part not in empty:
            return
