"""Schemas that a grammar alone cannot enforce, held against `jsonschema` and Pydantic."""

import enum
import json
import random
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pytest
import toys
from hypothesis import given, settings
from toys import SEEDS, subword_model, texts

from beamstar import BeamstarError, astar_search, beam_search, constrain, rank
from beamstar.steering.rules.json_schema import build
from beamstar.steering.speller import Speller

ASCII = [bytes([byte]) for byte in range(32, 127)]
SPELLER = Speller(subword_model(ASCII))
LEAVES = [0, 1, 2, "a", "ab", None]
SMALL = [*LEAVES, [], {}, [1], {"a": 1}]
VALUES = [
    *SMALL,
    *map(list, product(SMALL, repeat=2)),
    *map(list, product(LEAVES[:3], repeat=3)),
    *({name: value} for name in ("a", "b", "ab") for value in SMALL),
    *({"a": first, "b": second} for first, second in product(SMALL, repeat=2)),
]


def random_schema(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    simple = [
        {"type": rng.choice(["integer", "string", "array", "object"])},
        {"enum": rng.sample(LEAVES, 2)},
        {"minimum": 1},
        {"maximum": 2**63 - 1},
        {"pattern": rng.choice(["^a$", "^(?!ab)", r"a\b", "(a)\\1?$"])},
        {"uniqueItems": True},
        {"required": [rng.choice("ab")]},
        {rng.choice(["minItems", "maxItems", "minProperties", "maxProperties"]): rng.randint(1, 2)},
        {"dependentRequired": {"a": ["b"]}},
    ]
    nested = [
        lambda: {rng.choice(["oneOf", "anyOf", "allOf"]): [inner(), inner()]},
        lambda: {rng.choice(["not", "contains", "items", "propertyNames"]): inner()},
        lambda: {rng.choice(["additionalProperties", "unevaluatedProperties"]): inner()},
        lambda: {"if": inner(), "then": inner(), "else": inner()},
        lambda: {"properties": {"a": inner(), "b": inner()}},
        lambda: {"patternProperties": {"^a": inner(), "b$": inner()}},
        lambda: {"dependentSchemas": {"a": inner()}},
    ]
    parts = [rng.choice(nested)() if depth else rng.choice(simple), rng.choice([*simple, {}, {}])]
    return parts[0] | parts[1]


def spellings(value):
    """A value's text, in each order of its two names."""
    orders = [value, dict(reversed(value.items()))] if isinstance(value, dict) else [value]
    return {json.dumps(each).encode() for each in orders}


@pytest.mark.slow
@given(SEEDS)
def test_the_outputs_are_exactly_the_valid_values(seed):
    schema = random_schema(random.Random(seed), 2)
    judge = jsonschema.Draft202012Validator(schema)
    try:
        (rule,) = build(schema, SPELLER)
    except BeamstarError:
        assert not any(map(judge.is_valid, VALUES)), schema
        return
    for value in VALUES:
        accepted = list(filter(rule.accepts, spellings(value)))
        assert bool(accepted) == judge.is_valid(value), (schema, value)
        for text in accepted if rule.check else ():
            assert all(rule.check.may_accept(text[:n]) for n in range(len(text))), (schema, text)


def list_of(kind):
    """A generic list, with the type of its items filled in."""
    item = {"$dynamicAnchor": "item", "type": kind}
    return {"$id": f"{kind}s", "$ref": "list", "$defs": {"item": item}}


GENERIC = {"$id": "list", "type": "array", "items": {"$dynamicRef": "#item"}}
LISTS = {
    "$id": "https://example.com/root",
    "$defs": {"list": GENERIC | {"$defs": {"item": {"$dynamicAnchor": "item"}}}},
    "properties": {"a": list_of("integer"), "b": list_of("string"), "c": {"$ref": "list"}},
}
TREE = {"$id": "tree", "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}}
NARROW_TREE = {
    "$schema": "https://json-schema.org/draft/2019-09/schema",
    "$id": "https://example.com/narrow",
    "$recursiveAnchor": True,
    "$defs": {"tree": TREE},
    "$ref": "tree",
    "maxItems": 1,
}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (LISTS, {"a": [1], "b": ["x"], "c": [1, "x"]}, {"a": ["x"]}),
        (LISTS, {"b": []}, {"b": [1]}),
        (NARROW_TREE, [[[]]], [[1, 2]]),
        ({"items": [{}], "unevaluatedItems": False}, [1], [1, 2]),
        ({"properties": {"a": {"$ref": "#/$defs/no"}}, "$defs": {"no": False}}, {}, {"a": 1}),
    ],
)
def test_references_and_older_keywords_mean_what_the_standard_says(schema, valid, invalid):
    (rule,) = build(schema, SPELLER)
    assert rule.accepts(json.dumps(valid).encode())
    assert not rule.accepts(json.dumps(invalid).encode())


@settings(max_examples=9)
@given(SEEDS)
def test_proofs_cover_the_schema_as_written(seed):
    model = subword_model([b"[1", b"[2", b", 1", b", 2", b"]"], continues_input=False)
    extra = [{"uniqueItems": True}, {"contains": {"const": 2}}, {"not": {"maxItems": 9}}][seed % 3]
    schema = {"type": "array", "items": {"enum": [1, 2]}} | extra

    def is_valid(tokens):
        try:
            return jsonschema.Draft202012Validator(schema).is_valid(json.loads(model.text(tokens)))
        except ValueError:
            return False

    truth = toys.brute_force(model, seed, keep=is_valid, max_length=4)
    scorer = constrain(model, json_schema=schema)
    (result,) = astar_search(scorer, [seed], n_best=3, max_length=4)
    toys.assert_exact(result, truth, 3)
    assert truth or result.stop_reason == "infeasible"
    toys.assert_truthful(beam_search(scorer, [seed], beam_width=2, max_length=4)[0], truth)


def pydantic_fields():
    pydantic = pytest.importorskip("pydantic")
    colour = enum.StrEnum("Colour", ["red", "green", "blue"])
    bus = pydantic.create_model("Bus", kind=(Literal["bus"], "bus"), line=(int, 0))
    walk = pydantic.create_model("Walk", kind=(Literal["walk"], "walk"), minutes=(int, 0))
    return pydantic, {
        "tagged union": Annotated[bus | walk, pydantic.Field(discriminator="kind")],
        "uuid": pydantic.UUID4,
        "path": Path,
        "set": Annotated[set[str], pydantic.Field(min_length=4)],
        "set of all colours": Annotated[set[colour], pydantic.Field(min_length=3)],
        "optional set": frozenset[int] | None,
        "int64": Annotated[int, pydantic.Field(ge=-(2**63), le=2**63 - 1)],
        "enum keys": Annotated[dict[colour, int], pydantic.Field(min_length=2)],
        "decimal": Annotated[Decimal, pydantic.Field(ge=0, le=100)],
        "any decimal": Decimal,
        "price": Annotated[Decimal, pydantic.Field(gt=0, max_digits=5, decimal_places=2)],
        "three digits": Annotated[Decimal, pydantic.Field(max_digits=3)],
        "tenths": Annotated[Decimal, pydantic.Field(gt=0, lt=1, decimal_places=1)],
        "address": pydantic.IPvAnyAddress,
        "network": pydantic.IPvAnyNetwork,
    }


@pytest.mark.parametrize("extra", [None, "ignore", "allow"])
def test_a_class_gets_other_properties_only_if_it_keeps_them(extra):
    pydantic = pytest.importorskip("pydantic")
    config = {"extra": extra} if extra else {}
    point = pydantic.dataclasses.dataclass(
        type("Point", (), {"__annotations__": {"x": int}}), config=config
    )
    counts = pydantic.RootModel[dict[str, int]]
    (rule,) = build(pydantic.create_model("A", p=point, n=counts, __config__=config), SPELLER)
    value = {"p": {"x": 1}, "n": {"any": 2}}
    assert rule.accepts(json.dumps(value).encode())
    for more in ({"y": 0}, {"p": {"x": 1, "y": 0}}):
        assert rule.accepts(json.dumps(value | more).encode()) == (extra == "allow")


@pytest.mark.parametrize("favourite", [None, b"1"])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.slow
def test_pydantic_accepts_the_output(favourite, width):
    pydantic, fields = pydantic_fields()
    for name, kind in fields.items():
        answer = pydantic.create_model("Answer", x=kind, __config__={"extra": "forbid"})
        scorer = constrain(subword_model(ASCII, favourite), json_schema=answer)
        (result,) = beam_search(scorer, [1], beam_width=width, n_best=width, max_length=50)
        assert result.hypotheses, name
        for text in texts(result):
            answer.model_validate_json(text)


@pytest.mark.parametrize(
    ("schema", "invalid", "valid"),
    [
        ({"type": "integer", "maximum": 2**64 - 1}, [2**64], [2**64 - 1, -(2**70)]),
        ({"minimum": 0, "exclusiveMinimum": True}, [0], [1]),
        ({"items": [{"const": 1}], "additionalItems": False}, [[2], [1, 1]], [[1]]),
        ({"dependencies": {"a": ["b"]}}, [{"a": 1}], [{"a": 1, "b": 2}, {"b": 2}]),
        (
            {"$ref": "#/parts/n", "parts": {"n": {"multipleOf": 0.01, "not": {"const": 1}}}},
            [1],
            [0.07],
        ),
        ({"format": "colour"}, [], ["any text"]),
        ({"format": "regex"}, ["("], ["(a)"]),
        ({"format": "uri-reference"}, ["a b"], ["../a?b#c", "https://a.org/b"]),
        ({"format": "date", "pattern": "^2"}, ["2023-02-29", "1999-01-01"], ["2024-02-29"]),
        ({"oneOf": [{"format": "ipv4"}, {"format": "ipv6"}]}, ["a", 1], ["10.0.0.1", "::1"]),
        (
            {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/n"}
            | {"maximum": 1, "definitions": {"n": {"type": "integer"}}},
            ["a"],
            [2],
        ),
    ],
)
def test_older_drafts_formats_and_large_numbers(schema, invalid, valid):
    scorer = constrain(subword_model(ASCII), json_schema=schema)
    (ranked,) = rank(scorer, [0], [json.dumps(value) for value in valid + invalid])
    assert {choice.index for choice in ranked if choice.log_prob > -1e9} == set(range(len(valid)))


def test_a_name_that_comes_twice_does_not_count_twice():
    (rule,) = build({"type": "object", "minProperties": 2}, SPELLER)
    assert rule.accepts(b'{"a": 1, "b": 1}') and not rule.accepts(b'{"a": 1, "a": 1}')


def test_the_default_length_holds_400_required_properties():
    names = [f"property_{number}" for number in range(400)]
    schema = {
        "type": "object",
        "properties": {n: {"type": "null"} for n in names},
        "required": names,
    }
    scorer = constrain(subword_model(ASCII), json_schema=schema)
    assert scorer.limits(scorer.start([0])[0]).max_length > len(json.dumps(dict.fromkeys(names)))


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        ({"json_schema": {"$ref": "other.json"}}, "'other.json' is to no part of it"),
        ({"json_schema": {"not": 5}}, "expected a schema, not 5"),
        ({"json_schema": {"pattern": "("}}, "malformed"),
        ({"json_schema": {"$dynamicRef": "#a"}}, r"the \$dynamicRef '#a' is to no part"),
        ({"json_schema": {"const": "\ud800"}}, "surrogate"),
        ({"json_schema": r'{"const": "\ud800"}'}, "surrogate"),
        ({"regex": "a\ud800"}, "surrogate"),
        ({"grammar": 'root ::= "\ud800"'}, "surrogate"),
        ({"grammar": r'root ::= "\ud800"'}, "cannot use the grammar"),
        ({"grammar": r'start: "\ud800"'}, "cannot use the grammar"),
    ],
)
def test_a_refusal_names_its_cause(constraint, cause):
    with pytest.raises(BeamstarError, match=cause):
        constrain(subword_model(ASCII), **constraint)
