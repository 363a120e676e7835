"""Validation of an output, whole or in part, for the keywords that its grammar leaves out.

An output is dropped as soon as it cannot become valid, and not only at its end. The start of a text
is read as a value whose open parts are marked:

    {"tags": ["a", "a", "b        Open{"tags": Open["a", "a", Pending]}

A closed part is validated in full. An open one is held only to the keywords that nothing further
can satisfy once they fail, here `uniqueItems`.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache, lru_cache
from typing import TypeAlias

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator

from beamstar.search.result import Json
from beamstar.steering.structured.matcher import ByteMatcher
from beamstar.steering.structured.schema import formats
from beamstar.steering.structured.schema.grammar import grammar_of
from beamstar.steering.structured.schema.normal_form import Keywords, refusal

_Keyword: TypeAlias = Callable[[Validator, Json, Json, Keywords], Iterable[ValidationError] | None]

_TOKEN = re.compile(rb'[][{},]|"(?:[^"\\]|\\.)*+"|(?P<open>".*|[^][{},:"\s]++\Z)|[^][{},:"\s]++')
_HOLD_WHILE_OPEN = {
    *("$ref", "additionalProperties", "allOf", "anyOf", "dependentSchemas", "items", "maxItems"),
    *("maxProperties", "patternProperties", "prefixItems", "properties", "propertyNames", "type"),
}
_CACHED = 4096


class _OpenArray(list[Json]):
    pass


class _OpenObject(dict[str, Json]):
    pass


_PENDING = object()
"""A value that is still to come, or a string or number that may go on."""
_OPEN = (_OpenArray, _OpenObject, object)


class SchemaCheck:
    """Judges texts that the schema's grammar allows. A name may not come twice in an object."""

    def __init__(self, schema: Keywords) -> None:
        self._validator = _Validator(schema)
        self._may_be_valid = lru_cache(_CACHED)(self._validate)

    def accepts(self, text: bytes) -> bool:
        """Whether a whole output is valid."""
        return self.may_accept(text + b" ")

    def may_accept(self, text: bytes) -> bool:
        """False only if no valid output starts with `text`."""
        tokens = (b"" if found["open"] else found[0] for found in _TOKEN.finditer(text))
        return self._may_be_valid(b"\n".join(filter(None, tokens)))

    def _validate(self, tokens: bytes) -> bool:
        try:
            value = _value_of(tokens.splitlines())
        except ValueError:
            return False
        try:
            return bool(self._validator.is_valid(value))
        except (AttributeError, RecursionError, TypeError, re.error) as error:
            raise refusal(f"an output could not be checked against it: {error}") from None


def _value_of(tokens: list[bytes]) -> Json:
    """The value that some whole tokens start. What `json.dumps` never writes is a `ValueError`."""
    stack: list[tuple[bytes, list[Json]]] = [(b"", [])]  # An object's names and values alternate.
    for token in tokens:
        if token in (b"[", b"{"):
            stack.append((token, []))
        elif token in (b"]", b"}"):
            items = stack.pop()[1]
            stack[-1][1].append(items if token == b"]" else _members(items))
        elif token != b",":
            if (value := json.loads(token)) in (math.inf, -math.inf):
                raise ValueError("no float is so large")
            stack[-1][1].append(value)
    if tokens[-1:] == [b","] and stack[-1][0] == b"[":
        stack[-1][1].append(_PENDING)
    while len(stack) > 1:
        bracket, items = stack.pop()
        stack[-1][1].append(_OpenArray(items) if bracket == b"[" else _OpenObject(_members(items)))
    return next(iter(stack[0][1]), _PENDING)


def _members(items: list[Json]) -> dict[str, Json]:
    members = dict(zip(items[::2], [*items[1::2], _PENDING], strict=False))
    if len(members) < len(items[::2]):
        raise ValueError("a name comes twice")
    return members


def _on_open_values(name: str, keyword: _Keyword) -> _Keyword:
    """A keyword that fails on an open value only if it will fail however that value is closed."""

    def check(
        validator: Validator, given: Json, value: Json, schema: Keywords
    ) -> Iterable[ValidationError] | None:
        if value is _PENDING:
            return None
        if type(value) not in _OPEN or name in _HOLD_WHILE_OPEN:
            return keyword(validator, given, value, schema)
        if name == "oneOf":
            return _KEYWORDS["anyOf"](validator, given, value, schema)
        if name == "uniqueItems" and isinstance(value, list):
            return keyword(validator, given, [v for v in value if type(v) not in _OPEN], schema)
        if name == "not" and isinstance(given, dict) and given.keys() <= {"required", "type"}:
            return keyword(
                Draft202012Validator({}), given, value, schema
            )  # A name that is there stays there.
        return None

    return check


def _keyword(kind: str, holds: Callable[[Json, Json], object]) -> _Keyword:
    """The keyword that asks of each value of one type that `holds(given, value)`."""
    return lambda validator, given, value, _: (
        [ValidationError("")] if validator.is_type(value, kind) and not holds(given, value) else []
    )


def _is_multiple(step: float, number: float) -> bool:
    """In decimal, as the grammar has it: 0.07 is a multiple of 0.01."""
    return Fraction(str(number)) % Fraction(str(step)) == 0


def _has_format(name: str, text: str) -> bool:
    if name in formats.BUILT_IN:
        return _format_matcher(name).accepts(json.dumps(text).encode())
    try:
        formats.PARSERS.get(name, str)(text)
    except (OverflowError, ValueError, re.error):
        return False
    return True


@cache
def _format_matcher(name: str) -> ByteMatcher:
    return ByteMatcher(grammar_of({"type": "string", "format": name}))


_KEYWORDS: dict[str, _Keyword] = {
    **Draft202012Validator.VALIDATORS,
    "format": _keyword("string", _has_format),
    "multipleOf": _keyword("number", _is_multiple),
    "pattern": _keyword("string", regex.search),
}
_Validator = validators.extend(
    Draft202012Validator,
    {name: _on_open_values(name, keyword) for name, keyword in _KEYWORDS.items()},
)
