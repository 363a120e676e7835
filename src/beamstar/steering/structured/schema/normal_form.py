"""A schema of any draft, as one of draft 2020-12 that holds only what restricts a value.

Every `$ref` points into the root's `$defs`, and one for `propertyNames` is written out. Keywords
keep their order, on which the order of an output's properties rests.
"""

from collections.abc import Callable, Hashable, Iterator
from copy import deepcopy
from typing import TypeAlias

from referencing.jsonschema import DRAFT4, DRAFT6, DRAFT7, DRAFT202012, specification_with

from beamstar.errors import BeamstarError
from beamstar.search.result import Json
from beamstar.steering.structured.schema.references import REFERENCES, Place, References

Keywords: TypeAlias = dict[str, Json]
"""A schema that is an object, and not `true` or `false`."""

_HOLD_ONE = (
    *("additionalProperties", "contains", "else", "if", "items", "not", "propertyNames", "then"),
    *("unevaluatedItems", "unevaluatedProperties"),
)
_HOLD_A_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
_HOLD_BY_NAME = ("$defs", "dependentSchemas", "patternProperties", "properties")
_COUNTS = (
    *("maxContains", "maxItems", "maxLength", "maxProperties"),
    *("minContains", "minItems", "minLength", "minProperties"),
)
_ASSERTIONS = {
    *(*_HOLD_ONE, *_HOLD_A_LIST, *_HOLD_BY_NAME[1:], *_COUNTS),
    *("const", "dependentRequired", "enum", "format", "pattern", "required", "type"),
    *("exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "multipleOf", "uniqueItems"),
}
_DEEPEST = 124  # llguidance reads JSON up to 127 levels deep, and wraps a schema in three.
TOO_DEEP = (
    f"cannot use the JSON schema: its JSON is nested over {_DEEPEST} levels deep; "
    "move inner parts into $defs, and refer to them with $ref"
)


def refusal(cause: str) -> BeamstarError:
    return BeamstarError(f"cannot use the JSON schema: {cause}")


def check_depth(schema: Keywords) -> None:
    """Refuse a schema that llguidance could not read."""
    level: list[dict[str, Json] | list[Json]] = [schema]
    for _ in range(_DEEPEST):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise BeamstarError(TOO_DEEP)


def subschemas(schema: Json) -> Iterator[Keywords]:
    """A schema in normal form, and then every one inside it. One may be edited when it is met."""
    if isinstance(schema, dict):
        yield schema
        inner: list[Json] = []
        for keyword, value in schema.items():
            _map_inner(keyword, value, inner.append)
        for each in inner:
            yield from subschemas(each)


def add_condition(schema: Keywords, condition: Keywords) -> None:
    """Make a schema ask for `condition` too."""
    if schema.keys().isdisjoint(condition):
        schema |= condition
    else:
        schema["allOf"] = [*schema.get("allOf", ()), condition]


def normal_form(schema: Keywords) -> Keywords:
    """A new schema that accepts the same values."""
    check_depth(schema)
    draft = specification_with(str(schema.get("$schema")), default=DRAFT202012)
    references, names = References(schema, draft), dict[Hashable, str]()
    waiting: list[tuple[str, Place]] = []

    def reference_to(target: Place) -> Keywords:
        if target.schema is False:  # llguidance would call the whole schema unsatisfiable.
            return {"allOf": [False]}
        if target.identity not in names:
            names[target.identity] = name = str(len(names))
            waiting.append((name, target))
        return {"$ref": f"#/$defs/{names[target.identity]}"}

    def normal(place: Place) -> Json:
        if isinstance(given := place.schema, bool):
            return given
        if not isinstance(given, dict):
            raise refusal(f"expected a schema, not {given!r:.60}")
        if "$ref" in given and draft in (DRAFT4, DRAFT6, DRAFT7):  # They ignore all beside it.
            given = {"$ref": given["$ref"]}
        found: Keywords = {}
        for keyword, value in _current_keywords(given).items():
            if keyword in _ASSERTIONS:
                inner = _map_inner(keyword, value, lambda v: normal(references.inside(place, v)))
                add_condition(found, {keyword: inner})
            elif keyword in REFERENCES:
                if (target := references.follow(place, keyword, value)) is None:
                    raise refusal(f"the {keyword} {value!r:.120} is to no part of it")
                add_condition(found, reference_to(target))
        return found

    root: Keywords = normal(references.root)
    definitions = {name: normal(place) for name, place in waiting}
    for each in [each for part in (root, *definitions.values()) for each in subschemas(part)]:
        if isinstance(names_rule := each.get("propertyNames"), dict) and [*names_rule] == ["$ref"]:
            each["propertyNames"] = deepcopy(definitions[names_rule["$ref"].rpartition("/")[2]])
    return root | ({"$defs": definitions} if definitions else {})


def _map_inner(keyword: str, value: Json, change: Callable[[Json], Json]) -> Json:
    """A keyword's value, with each schema in it changed."""
    if keyword in _HOLD_ONE:
        return change(value)
    if keyword in _HOLD_A_LIST:
        if not isinstance(value, list):
            raise refusal(f"{keyword} must be an array, not {value!r:.60}")
        return list(map(change, value))
    if keyword in _HOLD_BY_NAME:
        if not isinstance(value, dict):
            raise refusal(f"{keyword} must be an object, not {value!r:.60}")
        return {name: change(each) for name, each in value.items()}
    return value


def _current_keywords(given: Keywords) -> Keywords:
    """One schema's own keywords, with those of older drafts and of OpenAPI translated."""
    schema = dict(given)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:  # Even `true` would count for `unevaluatedItems`.
            schema["items"] = schema["additionalItems"]
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        is_exclusive = isinstance(schema.get(exclusive), bool) and schema.pop(exclusive)
        if is_exclusive and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    for keyword in _COUNTS:
        if isinstance(count := schema.get(keyword), float) and count.is_integer():
            schema[keyword] = int(count)
    if isinstance(dependencies := schema.get("dependencies"), dict):
        for name, needed in dependencies.items():
            keyword = "dependentRequired" if isinstance(needed, list) else "dependentSchemas"
            schema[keyword] = {name: needed, **schema.get(keyword, {})}
    if not schema.get("uniqueItems", True):
        del schema["uniqueItems"]
    # A union's tag must be there, even where it has a default: nothing else names the branch.
    tag = schema.get("discriminator")
    if isinstance(tag, dict) and "propertyName" in tag and schema.keys() & {"oneOf", "anyOf"}:
        schema["required"] = list(dict.fromkeys([*schema.get("required", ()), tag["propertyName"]]))
    return schema
