"""Lists and objects as JSON, Python and R write them."""

import ast
import json
import re
import warnings
from contextlib import suppress

_ASSIGNMENT = re.compile(r"[\w.]+\s*(?:=|<-)\s*")
_CONSTRUCTOR = re.compile(r"(?s)(?:c|set|frozenset|list|Counter|array)\((.*?)(?:, dtype=\S+)?\)")
_OPENING = re.compile(
    r"""\s*(?:[\w.]+\s*(?:=|<-)\s*)?(?:\w+\()?[\[{(\s]*[\[{(]\s*(?:["']|$)|\s*c\("""
)


def opens_literal(line: str) -> bool:
    """Whether a list or an object of quoted text may start on this line."""
    return bool(_OPENING.match(line) or re.match(r"\s*[\w.]+\s*(=|<-)\s*c\(", line))


def parse_literal(text: str) -> list[object] | dict[object, object] | None:
    """The list or object that `text` spells, if it is one. Nothing in it is run."""
    text = text.strip().removesuffix(";")
    if named := _ASSIGNMENT.match(text):
        text = text[named.end() :]
    if built := _CONSTRUCTOR.fullmatch(text):
        text = built[1] if built[1].lstrip().startswith(("[", "{", "(")) else f"[{built[1]}]"
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                value = parse(text)
            if isinstance(value, dict):
                return value
            if isinstance(value, list | tuple | set):
                return sorted(value, key=str) if isinstance(value, set) else list(value)
    return None
