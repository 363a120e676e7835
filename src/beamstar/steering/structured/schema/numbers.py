"""The ranges in which llguidance would allow an invalid number, or lose a valid one."""

import math
from collections.abc import Iterator
from decimal import Decimal

from beamstar.search.result import Json
from beamstar.steering.structured.schema.normal_form import Keywords, refusal

_EXACT = 2**53  # llguidance holds numbers as floats.
_LEAST_STEP = 1e-20  # The float next to 0 would be written with over 300 digits.
_BOUNDS = {"minimum": -1, "exclusiveMinimum": -1, "maximum": 1, "exclusiveMaximum": 1}
_NUMBER_KEYWORDS = (*_BOUNDS, "multipleOf")


def distant_bounds(schema: Keywords) -> list[str]:
    """The bounds that are too far from 0 for llguidance, such as those of a 64-bit integer.

    Raises:
        BeamstarError: The schema asks for a whole number that large.
    """
    named = [n for n in _numbers([schema.get("const"), schema.get("enum")]) if isinstance(n, int)]
    bounds = [(key, n) for key in _BOUNDS for n in _numbers(schema.get(key)) if abs(n) > _EXACT]
    needed = [*named, *(n for key, n in bounds if n * _BOUNDS[key] < 0)]
    if large := [number for number in needed if abs(number) > _EXACT]:
        raise refusal(f"{large[0]} is too large to be enforced exactly; make it a string")
    return [key for key, _ in bounds]


def make_range_exact(schema: Keywords) -> None:
    """Rewrite one schema's bounds in place, into a form that llguidance enforces exactly."""
    _close_narrow_range(schema)
    _allow_fewer_decimals(schema)


def _numbers(value: Json) -> Iterator[float]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif isinstance(value, int | float):
        yield value


def _close_narrow_range(schema: Keywords) -> None:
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


def _allow_fewer_decimals(schema: Keywords) -> None:
    """llguidance loses 9.9 under a maximum of 9.95, and 1.5 as a multiple of 0.25.

    Such numbers have fewer decimals than the keyword. So each smaller number of decimals gets an
    alternative of its own, with the bounds rounded inward to that many.
    """
    given: Keywords = {key: schema[key] for key in _NUMBER_KEYWORDS if key in schema}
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
