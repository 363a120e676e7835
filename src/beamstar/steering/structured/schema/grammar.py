"""The grammar of a schema. It may allow invalid values, but it never loses a valid one.

A keyword that llguidance cannot enforce is left out of the grammar, and checked on the output. That
only ever widens the grammar, since every keyword under which a wider schema means fewer values
(`not`, `if`, `contains`, and `oneOf` with branches that overlap) is left out itself.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache

import regex
from llguidance import LLMatcher

from beamstar.errors import BeamstarError
from beamstar.search.result import Json
from beamstar.steering.structured.matcher import Grammar, check_syntax
from beamstar.steering.structured.schema import formats
from beamstar.steering.structured.schema.normal_form import (
    Keywords,
    add_condition,
    check_depth,
    refusal,
    subschemas,
)
from beamstar.steering.structured.schema.numbers import distant_bounds, make_range_exact

_NEVER_ENFORCED = (
    *("contains", "dependentRequired", "dependentSchemas", "else", "if", "maxContains"),
    *("minContains", "not", "propertyNames", "then", "uniqueItems"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_COMBINERS = ("$ref", "allOf", "anyOf")
# Escapes and classes are matched, so that a bracket in one is not taken for a group's.
_LOOKAROUND = regex.compile(
    r"(?P<look>\(\?<?[=!](?P<body>(?:(?&atom)|\((?&body)\)|[^()])*+)\)|\\[bB])"
    r"|(?P<atom>\\.|\[(?:\\.|[^]])*+\])",
    regex.DOTALL,
)
# The layout of `json.dumps`. Free whitespace would cost model calls, and invite endless runs.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def grammar_of(schema: Keywords) -> Grammar:
    """A schema as llguidance reads it, with nothing rewritten."""
    definition = LLMatcher.grammar_from_json_schema(json.dumps(schema), defaults=_LAYOUT)  # type: ignore[arg-type]
    return Grammar(definition, "the JSON schema")


def compile_schema(schema: Keywords) -> tuple[Grammar, bool]:
    """The narrowest grammar that compiles for a schema in normal form, and whether it is exact."""
    schema, is_exact = deepcopy(schema), True
    for each in subschemas(schema):
        is_exact &= _keep_enforceable(each)
    try:
        return _compiled(schema), is_exact
    except BeamstarError as error:
        for widen in _WIDENINGS if "Unsatisfiable" not in str(error) else ():
            before = json.dumps(schema)
            for each in subschemas(schema):
                widen(each)
            if json.dumps(schema) != before:
                with suppress(BeamstarError):
                    return _compiled(schema), False
        raise


def _compiled(schema: Keywords) -> Grammar:
    schema = deepcopy(schema)
    for each in list(subschemas(schema)):
        make_range_exact(each)
    check_depth(schema)  # Rewriting may have added levels.
    check_syntax(grammar := grammar_of(schema))
    return grammar


def _keep_enforceable(schema: Keywords) -> bool:
    """Take out of one schema what no grammar of llguidance's enforces. False if that widens it."""
    _narrow_names(schema)
    dropped = [key for key in (*_NEVER_ENFORCED, *distant_bounds(schema)) if key in schema]
    _drop(schema, *dropped)
    # The model may write a name twice, and it then counts once.
    is_exact = not dropped and not _leaves_names_to_count(schema)
    if isinstance(pattern := schema.get("pattern"), str) and not _is_enforceable(pattern):
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise refusal(f"the pattern {pattern!r:.80} is malformed: {error}") from None
        wider = _LOOKAROUND.sub(lambda found: "" if found["look"] else found[0], pattern)
        schema["pattern"], is_exact = wider if _is_enforceable(wider) else "", False
    if isinstance(name := schema.get("format"), str) and name not in formats.BUILT_IN:
        del schema["format"]
        is_exact &= name not in formats.PARSERS
    return is_exact


def _leaves_names_to_count(schema: Keywords) -> bool:
    least, required = schema.get("minProperties"), schema.get("required")
    return isinstance(least, int) and least > 1 + (
        len(required) if isinstance(required, list) else 0
    )


def _narrow_names(schema: Keywords) -> None:
    """Say what `propertyNames` does in keywords that a grammar has, where they can say it."""
    names, others = schema.get("propertyNames"), schema.get("additionalProperties", True)
    if not isinstance(names, dict) or "patternProperties" in schema:
        return
    if isinstance(listed := [names["const"]] if "const" in names else names.get("enum"), list):
        own = schema.get("properties", {})
        more = {name: deepcopy(others) for name in listed if isinstance(name, str)}
        schema |= {"properties": {**own, **more, **own}, "additionalProperties": False}
    elif _is_enforceable(pattern := names.get("pattern")) and "properties" not in schema:
        schema |= {"patternProperties": {pattern: others}, "additionalProperties": False}


def _is_enforceable(pattern: Json) -> bool:
    return isinstance(pattern, str) and _compiles(pattern)


@lru_cache(1024)
def _compiles(pattern: str) -> bool:
    return not LLMatcher.validate_grammar(grammar_of({"pattern": pattern}).definition)


def _drop(schema: Keywords, *keywords: str) -> None:
    for keyword in keywords:
        schema.pop(keyword, None)


def _any_for_one(schema: Keywords) -> None:
    if "oneOf" in schema and "anyOf" not in schema:  # It keeps its place, and so the order.
        renamed = {"anyOf" if key == "oneOf" else key: value for key, value in schema.items()}
        schema.clear()
        schema |= renamed
    elif "oneOf" in schema:
        add_condition(schema, {"anyOf": schema.pop("oneOf")})


def _any_names(schema: Keywords) -> None:
    if schema.pop("patternProperties", None):
        _drop(schema, "additionalProperties")


def _no_intersections(schema: Keywords) -> None:
    """Keep a schema's own keywords if it names properties, and else the first that it combines."""
    combiners = [key for key in schema if key in _COMBINERS]
    if "properties" in schema:
        _drop(schema, *combiners)
    elif combiners:
        _drop(schema, *schema.keys() - {combiners[0], "$defs", "x-guidance"})
        del schema.get("allOf", [])[1:]


_WIDENINGS: tuple[Callable[[Keywords], None], ...] = (
    _any_for_one,
    lambda schema: _drop(schema, "minProperties", "maxProperties"),
    _any_names,
    lambda schema: _drop(schema, "maxLength", "maxItems", "multipleOf"),
    _no_intersections,
)
"""What llguidance enforces in some schemas and not in others. Each is given up in turn."""
