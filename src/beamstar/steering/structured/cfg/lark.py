"""Reads a Lark grammar that llguidance has already found well formed.

Its language is every text that the rules derive, where a terminal stands for any text that it
matches, and `%ignore`d text may stand between two terminals.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

import regex

from beamstar.steering.structured.cfg.expression import (
    COUNT,
    Expression,
    GrammarToken,
    Repetition,
    character,
    count_of,
    leading,
    literal,
    nullable,
    parse,
    postorder,
    repeat,
)

_NAME = r"[A-Za-z_][\w-]*"
_STRING = r'"(?:\\.|[^"\\])*"'
_TOKEN = re.compile(
    rf"""(?P<skip>\s+|(?:\#|//).*|->\s*{_NAME}|%llguidance\s*\{{\s*\}})
    | [?!]*(?P<rule>{_NAME})[ \t]*(?:\[\s*capture\s*(?:=\s*{_STRING}\s*)?\])?[ \t]*:(?!:)
    | (?P<ignore>%ignore)
    | %import\s+common\s*(?P<imports>\.\w+(?:\s*->\s*\w+)?|\([\w\s,]*\))
    | (?P<range>(?P<low>{_STRING})\s*\.\.\s*(?P<high>{_STRING}))
    | (?P<string>{_STRING}i?)
    | (?P<regex>/(?:\\.|[^/\\])+/[imsux]*)
    | (?P<name>{_NAME})
    | (?P<count>{COUNT})
    | ~\s*(?P<times>\d+(?:\s*\.\.\s*\d+)?)
    | (?P<mark>[()|\[\]])
    | (?P<unknown>.)""",
    re.VERBOSE,
)
_REGEX_TOKEN = regex.compile(
    rf"""\(\?(?P<flags>[imsU]*(?:-[imsU]+)?)(?P<scope>[:)])
    | (?P<mark>\((?:\?P?<\w+>|(?!\?))|[)|])
    | (?P<count>{COUNT})\??
    | (?P<set>\[\^?\]?(?:\\.|(?&set)|[^\[\]\\])*+\])
    | (?P<escape>\\(?:[pPxuU]\{{[^}}]*\}}|[pP].|x..|u.{{4}}|U.{{8}}|[^AzbB<>\d])|\.)
    | (?P<plain>[^\\^$(\[{{])
    | (?P<unknown>.)""",
    regex.VERBOSE | regex.DOTALL,
)
_DECIMAL, _EXPONENT = r"([0-9]+\.[0-9]*|\.[0-9]+)", "([eE][+-]?[0-9]+)"
_FLOAT = f"({_DECIMAL}{_EXPONENT}?|[0-9]+{_EXPONENT})"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": f"[0-9]+|{_FLOAT}",
    "SIGNED_NUMBER": f"[+-]?([0-9]+|{_FLOAT})",
    "ESCAPED_STRING": r'"([^"\\]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[_A-Za-z][_A-Za-z0-9]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": r"#[^\n]*",
    "CPP_COMMENT": r"\/\/[^\n]*",
    "SQL_COMMENT": r"--[^\n]*",
}


class LexerFeature(Exception):
    """The grammar uses something that only llguidance's lexer can run, such as `%json`."""


def read_lark(source: str) -> Expression:
    """The rule `start`, with the ignored text written into it."""
    rules: dict[str, Expression] = defaultdict(lambda: Expression("choice"))
    ignored, terminals = Expression("choice"), set[Expression]()
    bodies: list[tuple[Expression, list[GrammarToken]]] = []
    for match in _TOKEN.finditer(source):
        kind = match.lastgroup or ""
        if kind in ("rule", "ignore"):
            bodies.append((rules[match[kind]] if kind == "rule" else ignored, []))
        elif kind == "imports":
            for name, alias in re.findall(r"(\w+)(?:\s*->\s*(\w+))?", match[kind]):
                if name not in _COMMON:
                    raise LexerFeature
                rules[alias or name].parts = [parse(_regex_tokens(_COMMON[name], ""))]
        elif kind == "unknown":
            raise LexerFeature
        elif kind == "name":
            bodies[-1][1].append(rules[match[kind]])
        elif kind != "skip":
            tokens = _tokens(kind, match)
            terminals.update(token for token in tokens if isinstance(token, Expression))
            bodies[-1][1].extend(tokens)
    for rule, tokens in bodies:
        rule.parts.append(parse(tokens))
    terminals.update(rule for name, rule in rules.items() if name.lstrip("_")[:1].isupper())
    if not ignored.parts:
        return rules["start"]
    return _with_gaps(rules["start"], terminals, repeat(ignored, 0, None))


def _tokens(kind: str, match: re.Match[str]) -> list[GrammarToken]:
    text = match[kind]
    if kind == "range":
        low, high = (ord(_unquoted(match[end])) for end in ("low", "high"))
        return [Expression("class", text=rf"[\x{{{low:x}}}-\x{{{high:x}}}]")]
    if kind == "string" and text.endswith("i"):
        pattern = "".join(rf"\x{{{ord(each):x}}}" for each in _unquoted(text[:-1]))
        return [parse(_regex_tokens(pattern, "i"))]
    if kind == "string":
        return [literal(_unquoted(text))]
    if kind == "regex":
        pattern, _, flags = text[1:].rpartition("/")
        if "x" in flags:
            raise LexerFeature
        return [parse(_regex_tokens(pattern, flags))]
    if kind in ("count", "times"):
        return [count_of(text.replace("..", ","))]
    return ["("] if text == "[" else [")", Repetition(0, 1)] if text == "]" else [text]


def _unquoted(string: str) -> str:
    """Lark's strings are JSON's, with `\\x41` as well."""
    as_json = re.sub(r"\\.", lambda escape: r"\u00" if escape[0] == r"\x" else escape[0], string)
    return str(json.loads(as_json, strict=False))


def _regex_tokens(pattern: str, flags: str) -> Iterator[GrammarToken]:
    """Each class keeps its own text and flags, so that llguidance still says what is in it."""
    scopes = [set(flags)]
    for match in _REGEX_TOKEN.finditer(pattern):
        if match["unknown"]:
            raise LexerFeature
        if match["scope"]:
            on, _, off = match["flags"].partition("-")
            if match["scope"] == ":":
                scopes.append(scopes[-1])
                yield "("
            scopes[-1] = (scopes[-1] | set(on)) - set(off)
        elif match["mark"]:
            mark = match[0][0]
            scopes = [*scopes, scopes[-1]] if mark == "(" else scopes[: -1 if mark == ")" else None]
            yield mark
        elif match["count"]:
            yield count_of(match["count"])
        elif match["plain"] and "i" not in scopes[-1]:
            yield character(match[0])
        else:
            yield Expression("class", text=f"(?{''.join(sorted(scopes[-1]))}:{match[0]})")


def _with_gaps(start: Expression, terminals: set[Expression], gap: Expression) -> Expression:
    """The grammar with `gap` before every terminal but the first.

    Each node gets two forms: `later`, with a gap before every terminal, and `first`, which derives
    at least one terminal and has no gap before that one.
    """
    nodes = postorder(start)
    empty = nullable(nodes, never=terminals)
    later = {node: Expression(node.kind, least=node.least, most=node.most) for node in nodes}
    first = {node: Expression("choice") for node in nodes}
    for node in terminals.intersection(nodes):
        later[node], first[node] = Expression("sequence", [gap, node]), node
    for node in (node for node in nodes if node not in terminals):
        later[node].parts = rest = [later[part] for part in node.parts]
        if node.kind == "sequence":
            for place, part in enumerate(leading(node.parts, empty)):
                first[node].parts.append(Expression("sequence", [first[part], *rest[place + 1 :]]))
        elif node.kind == "repeat":
            others = repeat(rest[0], max(node.least - 1, 0), node.most and node.most - 1)
            first[node].parts = [Expression("sequence", [first[node.parts[0]], others])]
        else:
            first[node].parts = [first[part] for part in node.parts]
    return repeat(first[start], 0, 1) if start in empty else first[start]
