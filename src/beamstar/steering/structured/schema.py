"""The corners of JSON Schema in which llguidance would allow an invalid value, or lose a valid one.

Each is rewritten into a form that it enforces exactly, or refused.
"""

import math
from collections.abc import Iterator
from decimal import Decimal

from beamstar.errors import BeamstarError
from beamstar.search.result import Json

_EXACT = 2**53  # llguidance holds numbers as floats.
_LEAST_STEP = 1e-20  # The float next to 0 would be written with over 300 digits.
# llguidance's formats allow the year 0, any February 29, and a 60th second in any minute.
_YEAR = "([1-9]...|0[1-9]..|00[1-9].|000[1-9])"
_FOURS = "(0[48]|[2468][048]|[13579][26])"
_DATE = f"({_YEAR}-(0[13-9]-..|1.-..|02-[01].|02-2[0-8])|(..{_FOURS}|{_FOURS}00)-02-29)"
_TIME = "..:..:[0-5]"
_FORMAT_PATTERNS = {"date": f"^{_DATE}", "time": f"^{_TIME}", "date-time": f"^{_DATE}.{_TIME}"}
_NUMBER_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_NAMED_SUBSCHEMAS = ("$defs", "definitions", "patternProperties", "properties")
_SUBSCHEMAS = (
    *("additionalItems", "additionalProperties", "allOf", "anyOf"),
    *("items", "oneOf", "prefixItems"),
)


def subschemas(schema: Json) -> Iterator[dict[str, Json]]:
    """A schema, and every one inside it."""
    if isinstance(schema, list):
        for each in schema:
            yield from subschemas(each)
    elif isinstance(schema, dict):
        yield schema
        for keyword, value in schema.items():
            if keyword in _NAMED_SUBSCHEMAS and isinstance(value, dict):
                yield from subschemas(list(value.values()))
            elif keyword in _SUBSCHEMAS:
                yield from subschemas(value)


def make_enforceable(schema: Json) -> None:
    """Rewrite a schema in place, or raise a `BeamstarError` that names the keyword."""
    for each in list(subschemas(schema)):
        _check_size_of_numbers(each)
        _check_min_properties(each)
        _close_narrow_range(each)
        _allow_fewer_decimals(each)
        if pattern := _FORMAT_PATTERNS.get(str(each.get("format"))):
            each.setdefault("pattern", pattern)


def _numbers(value: Json) -> Iterator[float]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif isinstance(value, int | float):
        yield value


def _check_size_of_numbers(schema: dict[str, Json]) -> None:
    needed = [
        *(n for n in _numbers([schema.get("const"), schema.get("enum")]) if isinstance(n, int)),
        *(n for n in _numbers([schema.get("minimum"), schema.get("exclusiveMinimum")]) if n > 0),
        *(n for n in _numbers([schema.get("maximum"), schema.get("exclusiveMaximum")]) if n < 0),
    ]
    if large := [number for number in needed if abs(number) > _EXACT]:
        raise BeamstarError(
            f"cannot use the JSON schema: {large[0]} is too large to be enforced exactly; "
            "make it a string"
        )


def _check_min_properties(schema: dict[str, Json]) -> None:
    """A grammar cannot keep the names that a model chooses apart, and a repeat counts once."""
    least, required = schema.get("minProperties"), schema.get("required")
    named = len(required) if isinstance(required, list) else 0
    if isinstance(least, int | float) and least > named + 1:
        raise BeamstarError(
            f"cannot use the JSON schema: minProperties of {least} cannot be enforced, since a "
            "name may come twice; list the properties in required"
        )


def _close_narrow_range(schema: dict[str, Json]) -> None:
    """llguidance lets 0 through `0 < x <= 0.5`, and so for any whole bound with another so near."""
    for exclusive, inclusive, others, sign in (
        ("exclusiveMinimum", "minimum", ("maximum", "exclusiveMaximum"), 1),
        ("exclusiveMaximum", "maximum", ("minimum", "exclusiveMinimum"), -1),
    ):
        bound = schema.get(exclusive)
        if isinstance(bound, bool) or not isinstance(bound, int | float) or bound % 1:
            continue
        if any(0 < sign * (other - bound) < 1 for other in _numbers([*map(schema.get, others)])):
            closed = bound + sign * max(math.ulp(bound), _LEAST_STEP)
            tightest = max if sign > 0 else min
            schema[inclusive] = tightest(_numbers([closed, schema.get(inclusive)]))


def _allow_fewer_decimals(schema: dict[str, Json]) -> None:
    """llguidance loses 9.9 under a maximum of 9.95, and 1.5 as a multiple of 0.25.

    Such numbers have fewer decimals than the keyword. So each smaller number of decimals gets an
    alternative of its own, with the bounds rounded inward to that many.
    """
    given: dict[str, Json] = {key: schema[key] for key in _NUMBER_KEYWORDS if key in schema}
    exact = {key: Decimal(str(n)) for key, n in given.items() if type(n) in (int, float)}
    decimals = {key: -int(number.normalize().as_tuple().exponent) for key, number in exact.items()}
    alternatives: list[Json] = [given]
    for count in range(1, max(decimals.values(), default=0)):
        rounded = [_rounded(key, exact[key], count) for key in exact if decimals[key] > count]
        alternatives.append({"type": "number", "allOf": rounded})
    if len(alternatives) > 1 and isinstance(others := schema.get("allOf", []), list):
        schema["allOf"] = [*others, {"anyOf": alternatives}]


def _rounded(keyword: str, number: Decimal, decimals: int) -> Json:
    """A keyword with fewer decimals. The schema's own keyword still applies beside it."""
    scale = 10**decimals
    if keyword == "multipleOf":
        return {keyword: 1 / scale}
    if keyword in ("minimum", "exclusiveMinimum"):
        return {"minimum": math.ceil(number * scale) / scale}
    return {"maximum": math.floor(number * scale) / scale}
