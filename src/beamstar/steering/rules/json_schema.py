"""`json_schema`: the output is JSON that a schema accepts."""

import json
from collections.abc import Mapping
from typing import Protocol, TypeAlias, runtime_checkable

from beamstar.errors import BeamstarError
from beamstar.search.result import Json
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller, checked_text


@runtime_checkable
class HasJsonSchema(Protocol):
    """A class that describes itself, as a Pydantic model does."""

    def model_json_schema(self) -> dict[str, Json]: ...


JsonSchema: TypeAlias = Mapping[str, Json] | str | bool | HasJsonSchema

# Bytes in which a short valid output is looked for. JSON parses in linear time, so it can be many.
_LONGEST = 65_536


def build(schema: JsonSchema, speller: Speller) -> list[Rule]:
    # `constrain` imports this file for its types.
    from beamstar.steering.structured.completion import literals_of
    from beamstar.steering.structured.rule import GrammarRule
    from beamstar.steering.structured.schema.formats import spell_out_formats
    from beamstar.steering.structured.schema.grammar import compile_schema
    from beamstar.steering.structured.schema.normal_form import TOO_DEEP, normal_form, subschemas

    try:
        given = json.loads(_text_of(schema))
    except RecursionError:
        raise BeamstarError(TOO_DEEP) from None
    normal = normal_form(given) | {key: given[key] for key in given.keys() & {"x-guidance"}}
    patterns = (each.get("pattern") for each in subschemas(normal))
    literals = [text for each in patterns if isinstance(each, str) for text in literals_of(each)]
    spell_out_formats(normal)
    grammar, is_exact = compile_schema(normal)
    check = None
    if not is_exact:
        from beamstar.steering.structured.schema.check import SchemaCheck  # Slow to import.

        check = SchemaCheck(normal)
    rule = GrammarRule(grammar, speller, b'}]",', literals, _LONGEST, check)
    for byte in rule.byte_matcher.forced_bytes(b"", 4096):
        if not any(byte in piece for piece in speller.tokenizer.pieces):
            raise BeamstarError(
                f"cannot use the JSON schema: the model's vocabulary cannot spell {chr(byte)!r}"
            )
    return [rule]


def _text_of(schema: object) -> str:
    if isinstance(schema, HasJsonSchema):
        from beamstar.steering.structured.schema.classes import schema_of

        schema = schema_of(schema.model_json_schema)
    try:
        if isinstance(schema, str):
            schema = json.loads(schema)
        if schema is False:
            raise BeamstarError("cannot use the JSON schema: no text matches it")
        if schema is not True and not isinstance(schema, Mapping):
            raise BeamstarError(f"a JSON schema is an object, not {schema!r:.60}")
        text = json.dumps(
            {} if schema is True else dict(schema), allow_nan=False, ensure_ascii=False
        )
        return checked_text(text, "the JSON schema")
    except BeamstarError:
        raise
    except (TypeError, ValueError) as error:
        raise BeamstarError(f"the JSON schema is not JSON: {error}") from None
