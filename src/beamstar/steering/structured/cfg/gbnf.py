"""Reads llama.cpp's GBNF."""

import re
from collections import defaultdict

from beamstar.errors import BeamstarError
from beamstar.steering.structured.cfg.expression import (
    COUNT,
    Expression,
    GrammarToken,
    count_of,
    literal,
    parse,
)

_CHARACTER = r"""\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|["\\\[\]nrt-])|[^\\]"""
_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\r\n]*)
    | (?P<rule>[\w-]+)\s*::=
    | (?P<name>[\w-]+)
    | "(?P<literal>(?:(?!")(?:{_CHARACTER}))*)"
    | \[(?P<set>(?:(?!\])(?:{_CHARACTER}))*)\]
    | (?P<count>{COUNT})
    | (?P<mark>[()|.])
    | (?P<unknown>.+)""",
    re.VERBOSE,
)
_RANGE = re.compile(rf"({_CHARACTER})(?:-({_CHARACTER}))?")
_ANY = "(?s:.)"


def read_gbnf(source: str) -> Expression:
    """The rule `root`. Of two rules with one name, the later counts."""
    rules: dict[str, Expression] = defaultdict(lambda: Expression("choice"))
    bodies: dict[str, list[GrammarToken]] = {}
    body: list[GrammarToken] | None = None
    for match in _TOKEN.finditer(source):
        kind = match.lastgroup or ""
        if kind == "rule":
            body = bodies[match[kind]] = []
        elif kind == "space":
            continue
        elif kind == "unknown" or body is None:
            line = source.count("\n", 0, match.start()) + 1
            raise BeamstarError(f"line {line}: cannot read {match[0]!r:.40}")
        else:
            body.append(rules[match[kind]] if kind == "name" else _token(kind, match[kind]))
    if missing := [name for name in ["root", *rules] if name not in bodies]:
        raise BeamstarError(f"it has no rule {missing[0]!r}")
    for name, tokens in bodies.items():
        try:
            rules[name].parts = [parse(tokens)]
        except BeamstarError as error:
            raise BeamstarError(f"in the rule {name!r}, {error}") from None
    return rules["root"]


def _token(kind: str, text: str) -> GrammarToken:
    if kind == "literal":
        return literal("".join(map(_unescaped, re.findall(_CHARACTER, text))))
    if kind == "set":
        ranges = "".join(
            "-".join(rf"\x{{{ord(_unescaped(end)):x}}}" for end in ends if end)
            for ends in _RANGE.findall(text.removeprefix("^"))
        )
        if not ranges:
            return Expression("class", text=_ANY) if text else Expression("choice")
        return Expression("class", text=f"[^{ranges}]" if text.startswith("^") else f"[{ranges}]")
    if kind == "count":
        return count_of(text)
    return Expression("class", text=_ANY) if text == "." else text


def _unescaped(text: str) -> str:
    if len(text) <= 2:
        return {r"\n": "\n", r"\r": "\r", r"\t": "\t"}.get(text, text[-1])
    code = int(text[2:], 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise BeamstarError(f"{text} is no character")
    return chr(code)
