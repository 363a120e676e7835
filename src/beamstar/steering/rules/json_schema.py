"""`json_schema`: the output is JSON that a schema accepts."""

import json
from collections.abc import Mapping
from typing import Protocol, TypeAlias, runtime_checkable

from beamstar.errors import BeamstarError
from beamstar.search.result import Json
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller
from beamstar.steering.structured.schema import make_enforceable, subschemas


@runtime_checkable
class HasJsonSchema(Protocol):
    """A class that describes itself, as a Pydantic model does."""

    def model_json_schema(self) -> dict[str, Json]: ...


JsonSchema: TypeAlias = Mapping[str, Json] | str | bool | HasJsonSchema

_DEEPEST = 124  # llguidance reads JSON up to 127 levels deep, and wraps a schema in three.
_TOO_DEEP = (
    f"cannot use the JSON schema: its JSON is nested over {_DEEPEST} levels deep; "
    "move inner parts into $defs, and refer to them with $ref"
)


def build(schema: JsonSchema, speller: Speller) -> list[Rule]:
    from llguidance import LLMatcher  # `constrain` imports this file for its types.

    from beamstar.steering.structured.completion import literals_of
    from beamstar.steering.structured.matcher import Grammar
    from beamstar.steering.structured.rule import GrammarRule

    own_copy = json.loads(_text_of(schema))
    _check_depth(own_copy)
    patterns = (each.get("pattern") for each in subschemas(own_copy))
    literals = [text for each in patterns if isinstance(each, str) for text in literals_of(each)]
    make_enforceable(own_copy)
    _check_depth(own_copy)  # Rewriting may have added levels.
    # The layout of `json.dumps`. Free whitespace would cost model calls, and invite endless runs.
    definition = LLMatcher.grammar_from_json_schema(
        json.dumps(own_copy),
        defaults={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
    )
    rule = GrammarRule(Grammar(definition, "the JSON schema"), speller, b'}]",', literals)
    for byte in rule.byte_matcher.forced_bytes(b"", 4096):
        if not any(byte in piece for piece in speller.tokenizer.pieces):
            raise BeamstarError(
                f"cannot use the JSON schema: the model's vocabulary cannot spell {chr(byte)!r}"
            )
    return [rule]


def _check_depth(schema: dict[str, Json]) -> None:
    level: list[dict[str, Json] | list[Json]] = [schema]
    for _ in range(_DEEPEST):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise BeamstarError(_TOO_DEEP)


def _text_of(schema: object) -> str:
    if isinstance(schema, HasJsonSchema):
        schema = schema.model_json_schema()
    try:
        if isinstance(schema, str):
            schema = json.loads(schema)
        if schema is False:
            raise BeamstarError("cannot use the JSON schema: no text matches it")
        if schema is not True and not isinstance(schema, Mapping):
            raise BeamstarError(f"a JSON schema is an object, not {schema!r:.60}")
        return json.dumps({} if schema is True else dict(schema), allow_nan=False)
    except BeamstarError:
        raise
    except RecursionError:
        raise BeamstarError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise BeamstarError(f"the JSON schema is not JSON: {error}") from None
