"""The schema of a Pydantic class, less the outputs that the class would refuse or throw away."""

import inspect
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TypeAlias

from beamstar.steering.structured.schema.normal_form import Keywords

_Method: TypeAlias = Callable[[object, object], Keywords]

_WITH_FIELDS = ("dataclass_schema", "model_schema", "typed_dict_schema")
_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


def schema_of(model_json_schema: Callable[..., Keywords]) -> Keywords:
    """Call a class's method. One that takes no generator has made its own choices."""
    generator = inspect.signature(model_json_schema).parameters.get("schema_generator")
    if generator is None or not hasattr(generator.default, "decimal_schema"):
        return model_json_schema()
    base = generator.default
    methods = {name: _closed(getattr(base, name)) for name in _WITH_FIELDS}
    own = type("Generator", (base,), {**methods, "decimal_schema": staticmethod(_decimal_schema)})
    return model_json_schema(schema_generator=own)


def _closed(method: _Method) -> _Method:
    """A class ignores other properties unless it says otherwise, so the model may write none."""

    def closed(generator: object, described: object) -> Keywords:
        schema = method(generator, described)
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
        return schema

    return closed


def _decimal_schema(field: Mapping[str, Decimal | int | None]) -> Keywords:
    """A number. Pydantic would also allow any string, and say nothing of the digits."""
    schema: Keywords = {"type": "number"}
    for name, keyword in _KEYWORDS.items():
        if (given := field.get(name)) is not None:
            schema[keyword] = float(given)
    digits, places = field.get("max_digits"), field.get("decimal_places")
    if digits is not None:
        counts = range(int(digits) + 1) if places is None else [int(min(places, digits))]
        schema["anyOf"] = [_with_digits(int(digits) - count, count) for count in counts]
    elif places is not None:
        schema["allOf"] = [{"multipleOf": 1 / 10 ** int(places)}]
    elif len(schema) == 1:  # Pydantic reads 1e999 as infinity, which is no `Decimal`.
        schema |= {"minimum": -sys.float_info.max, "maximum": sys.float_info.max}
    return schema


def _with_digits(whole: int, places: int) -> Keywords:
    step = 1 / 10**places
    return {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole, "multipleOf": step}
