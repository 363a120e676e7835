"""`regex`, `json_schema` and `grammar`, held against `re`, `jsonschema` and brute force."""

import json
import re

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import SEEDS, outcome, subword_model, texts

from beamstar import (
    BeamstarError,
    Rule,
    astar_search,
    beam_search,
    constrain,
    diagnose,
    fuse,
    rank,
    tune,
)
from beamstar.steering.structured.matcher import ByteMatcher

SMALL = [b"a", b"b", b"ab", b" a", b"bb"]
LARGE = [bytes([byte]) for byte in [10, *range(32, 127), 0xC3, 0xA9]]
LARGE += [b'{"', b'":', b' "', b'",', b'"}', b"name", b"age", b"na", b" yes", b"yes", b"12", b"},"]
PATTERNS = st.recursive(
    st.sampled_from(["a", "b", "ab", "[ab]", "bba", "a a"]),
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds("({}|{})".format, inner, inner)
        | st.builds("({}){}".format, inner, st.sampled_from(["*", "+", "?", "{1,2}"]))
    ),
    max_leaves=4,
)
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 18}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
SCHEMAS = [
    PERSON,
    {"type": "array", "items": PERSON, "minItems": 2},
    {"type": "object", "properties": {"a": {"type": "array", "items": PERSON}}, "required": ["a"]},
    {"type": "string", "minLength": 7, "maxLength": 30},
    {"type": "string", "pattern": "^[a-z,]+@[a-z]+[.]org$"},
    {"type": "string", "format": "date-time"},
    {"type": "number", "exclusiveMinimum": -3.5, "maximum": -1},
    {"enum": ["é", 12, None, [1, 2]]},
    {"anyOf": [{"type": "boolean"}, {"type": "array", "items": {"$ref": "#"}}]},
    {"type": "object", "additionalProperties": {"type": "number"}, "minProperties": 1},
    {},
]


def truth_of(model, seed, pattern, **options):
    """Every split into tokens of every match, with or without a space before it."""

    def text(tokens):
        return model.text(tokens).removeprefix(" ")

    found = toys.brute_force(model, seed, keep=lambda t: re.fullmatch(pattern, text(t)), **options)
    best_spellings = {text(tokens): tokens for _, tokens in reversed(found)}
    return found, [pair for pair in found if best_spellings[text(pair[1])] == pair[1]]


@given(SEEDS, PATTERNS, st.sampled_from([0, 0.7]), st.sampled_from([0, 2]))
def test_astar_equals_brute_force(seed, pattern, alpha, first_pass):
    model, options = subword_model(SMALL), {"alpha": alpha, "max_length": 4}
    every, truth = truth_of(model, seed, pattern, **options)
    scorer = constrain(model, regex=pattern)
    (result,) = astar_search(scorer, [seed], n_best=3, beam_width=first_pass, **options)
    toys.assert_exact(result, truth, 3)
    assert all(re.fullmatch(pattern, text) for text in texts(result))
    for width in (1, 3, 200):
        toys.assert_truthful(beam_search(scorer, [seed], beam_width=width, **options)[0], every)


@pytest.mark.parametrize("schema", SCHEMAS)
@pytest.mark.parametrize(
    "variety", [{}, {"beam_width": 1}, {"groups": 2, "stop": "transformers"}, {"sample": True}]
)
@pytest.mark.slow
def test_a_model_that_would_never_stop_still_gives_valid_json(schema, variety):
    validate = pytest.importorskip("jsonschema").validate
    scorer = constrain(subword_model(LARGE), json_schema=schema)
    for result in beam_search(scorer, [1, 2], n_best=2, max_length=40, **variety):
        assert result.hypotheses[0].finished
        for text in texts(result):
            validate(json.loads(text), schema)


@pytest.mark.parametrize(
    "pattern",
    [r"[a-z]+@[a-z]+\.com", r".*Answer: (yes|no)", r"\w{12}-é", r"\d+(,\d+)*;", r"[^}]*x"],
)
def test_a_pattern_is_closed_in_time(pattern):
    for result in beam_search(
        constrain(subword_model(LARGE), regex=pattern), [1, 2], max_length=18
    ):
        assert result.hypotheses[0].finished and re.fullmatch(pattern, result.text)


@pytest.mark.parametrize(
    "grammar",
    [
        'start: sum\nsum: term ("+" term)*\nterm: /[1-9]/ | "(" sum ")"',
        'root ::= term ("+" term)*\nterm ::= [1-9] | "(" root ")"',
    ],
)
def test_a_grammar_in_lark_or_gbnf(grammar):
    scorer = constrain(subword_model(LARGE), grammar=grammar, prefix="(((")
    for result in beam_search(scorer, [1, 2, 3], max_length=14):
        assert result.text.startswith("(((") and eval(result.text) > 0


@pytest.mark.parametrize(
    ("bounds", "outside", "inside"),
    [
        ({"exclusiveMinimum": 0, "maximum": 0.5}, ["0", "0.0", "0.6"], ["0.001", "0.25", "0.5"]),
        ({"exclusiveMinimum": 1, "exclusiveMaximum": 1.5}, ["1", "1.0", "1.5"], ["1.001", "1.4"]),
        ({"minimum": -1.5, "exclusiveMaximum": -1}, ["-1", "-1.0"], ["-1.5", "-1.001"]),
        ({"minimum": -0.5, "exclusiveMaximum": 0}, ["-0", "0", "-0.0"], ["-0.5", "-0.001"]),
    ],
)
def test_an_exclusive_bound_holds_in_a_narrow_range(bounds, outside, inside):
    schema = {"type": "array", "items": {"type": "number", **bounds}}
    scorer = constrain(subword_model(LARGE), json_schema=schema)
    (ranked,) = rank(scorer, [0], [f"[{number}]" for number in outside + inside])
    assert {choice.text[1:-1] for choice in ranked if choice.probability} == set(inside)
    assert schema["items"] == {"type": "number", **bounds}


@pytest.mark.parametrize(
    ("name", "unreal", "real"),
    [
        (
            "date",
            ["0000-01-01", "2023-02-29", "1900-02-29", "2024-02-30", "2024-04-31"],
            ["0001-01-01", "2024-02-29", "2000-02-29", "2023-02-28", "1999-12-31"],
        ),
        ("time", ["00:00:60Z", "24:00:00Z"], ["23:59:59.5+01:00"]),
        ("date-time", ["0000-01-01T00:00:00Z", "2024-01-01T00:00:60Z"], ["2024-02-29T10:30:00Z"]),
    ],
)
def test_dates_and_times_are_real(name, unreal, real):
    scorer = constrain(subword_model(LARGE), json_schema={"type": "string", "format": name})
    (ranked,) = rank(scorer, [0], [f'"{text}"' for text in unreal + real])
    assert {json.loads(choice.text) for choice in ranked if choice.log_prob > -np.inf} == set(real)


def test_a_string_whose_pattern_has_no_anchors_is_closed():
    schema = {"type": "string", "pattern": "ab|^c"}
    scorer = constrain(subword_model(LARGE, favourite=b"J"), json_schema=schema, prefix='"J')
    (result,) = beam_search(scorer, [0], beam_width=1, max_length=8)
    assert "ab" in json.loads(result.text)


def test_a_pattern_that_cannot_be_closed_is_given_up_soon(monkeypatch):
    scorer, calls = constrain(subword_model(LARGE), regex="a|b.*[xy]{2}"), []
    next_bytes = ByteMatcher.next_bytes
    monkeypatch.setattr(
        ByteMatcher, "next_bytes", lambda self, text: calls.append(text) or next_bytes(self, text)
    )
    beam_search(constrain(scorer, prefix="b"), [0], beam_width=1, max_length=3)
    assert 20 < max(map(len, calls)) < 100


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_a_users_rule_never_sees_a_token_that_it_forbade(search):
    model = subword_model([b"a", b"b", b"c", b"d"])
    a, b, c = model.text_tokenizer.encode("abc")

    class Paths(Rule):
        def start(self, input):
            return {a: {b: {}}, b: {c: {}}}

        def advance(self, state, token):
            return state[token]

        def allowed(self, state):
            return list(state) or model.end_ids

    scorer = constrain(constrain(model, rules=Paths()), regex="ab|bdd")
    assert texts(search(scorer, [0], n_best=2)[0]) == ["ab"]


def test_an_output_that_was_closed_early_says_so():
    model = subword_model(LARGE, favourite=b"a")
    (result,) = beam_search(constrain(model, json_schema=PERSON), [0], beam_width=1, max_length=30)
    assert result.hypotheses[0].shortened and result.to_dict()["hypotheses"][0]["shortened"]
    assert json.loads(result.text)["name"].startswith("aaaaaaaaaa")
    (roomy,) = beam_search(constrain(model, regex="a{3}"), [0])
    assert not roomy.hypotheses[0].shortened


def test_too_little_room_gives_no_output_and_the_reason():
    (result,) = beam_search(constrain(subword_model(LARGE), json_schema=PERSON), [0], max_length=5)
    assert not result.hypotheses and "higher max_length" in result.reason


def test_the_default_length_holds_a_long_schema():
    schema = {"type": "array", "items": {"const": "xyzw"}, "minItems": 30, "maxItems": 30}
    (result,) = beam_search(constrain(subword_model(LARGE), json_schema=schema), [0], beam_width=1)
    assert json.loads(result.text) == ["xyzw"] * 30


@pytest.mark.parametrize(
    ("search", "options"),
    [(beam_search, {"beam_width": 1}), (astar_search, {"beam_width": 0, "alpha": 0})],
)
def test_forced_tokens_share_a_call_and_keep_their_scores(search, options):
    model, calls = subword_model([b"a", b"b", b"c", b"d"]), []
    score = model.next_log_probs
    model.next_log_probs = lambda inputs, prefixes: (
        calls.append(prefixes) or score(inputs, prefixes)
    )
    best = search(constrain(model, regex="abcd[ab]dcba"), [0], **options)[0].hypotheses[0]
    assert len(calls) == 2
    alone = [score([0], [best.tokens[:n]])[0, token] for n, token in enumerate(best.tokens)]
    assert best.token_log_probs == pytest.approx(alone)


def test_a_beam_spells_forced_text_as_the_tokenizer_does():
    model = subword_model(LARGE, continues_input=False)
    for result in beam_search(constrain(model, json_schema=PERSON), range(5), max_length=16):
        assert list(result.hypotheses[0].tokens[:3]) == model.text_tokenizer.encode('{"name":')


@pytest.mark.parametrize("variety", [{}, {"sample": True}])
@pytest.mark.slow
def test_the_batch_changes_nothing(variety):
    scorer, options = constrain(subword_model(LARGE), json_schema=PERSON), {"max_length": 20}
    together = beam_search(scorer, [1, 2, 3], **options, **variety)
    alone = [beam_search(scorer, [i], max_rows=1, **options, **variety)[0] for i in (3, 2, 1)]
    assert list(map(outcome, together)) == list(map(outcome, alone[::-1]))


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_each_text_is_listed_once(search):
    scorer = constrain(subword_model(LARGE), regex="yes|name|age|12|no")
    (result,) = search(scorer, ["Say:"], n_best=8)
    assert sorted(texts(result)) == ["12", "age", "name", "no", "yes"]


def test_the_space_before_the_first_word_is_no_part_of_the_text():
    model = subword_model(LARGE, favourite=b" yes")
    spaced, bare = beam_search(constrain(model, regex="yes"), ["Say:", "Say:\n"])
    assert (spaced.text, model.text(spaced.hypotheses[0].tokens)) == ("yes", " yes")
    assert (bare.text, model.text(bare.hypotheses[0].tokens)) == ("yes", "yes")
    assert beam_search(constrain(model, regex=" yes"), ["Say:"])[0].text == " yes"


def test_whole_words():
    scorer = constrain(toys.random_model(10, vocabulary=toys.WORDS), regex="a (b|c) d( x)+")
    for search in (beam_search, astar_search):
        assert re.fullmatch("a (b|c) d( x)+", search(scorer, [0], max_length=6)[0].text)


def test_it_composes():
    model = subword_model(LARGE)
    scorer = constrain(fuse([(model, 1), (model, 0.5)]), require="yes", ban="name")
    scorer = constrain(scorer, regex=lambda seed: f"{seed}[a-z ]+!")
    for seed, result in enumerate(beam_search(scorer, [0, 1], max_length=12)):
        assert re.fullmatch(rf"{seed}.*\byes\b.*!", result.text)


def test_tune_and_diagnose_see_what_the_search_gives():
    scorer, options = constrain(subword_model(LARGE), json_schema=PERSON), {"max_length": 20}
    outputs = [result.text for result in beam_search(scorer, [1, 2], beam_width=2, **options)]
    assert tune(scorer, [1, 2], outputs, widths=[2], alphas=[0.7], **options).best.chrf == 100
    found = diagnose(scorer, [1, 2], outputs, beam_width=2, max_expanded=5, **options)
    assert found.shares["correct"] == 1


def test_other_forms_of_a_schema_and_a_pattern():
    class Described:
        @classmethod
        def model_json_schema(cls):
            return {"const": 12}

    model = subword_model(LARGE)
    for schema in (Described, '{"const": 12}'):
        assert beam_search(constrain(model, json_schema=schema), [0])[0].text == "12"
    scorer = constrain(model, regex=re.compile("a", re.IGNORECASE))
    assert sorted(texts(beam_search(scorer, [0], n_best=3)[0])) == ["A", "a"]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"regex": "(a"}, r"the regex '\(a': unclosed group$"),
        ({"regex": "a(?=b)"}, "look-ahead"),
        ({"regex": r"(a)\1"}, "backreferences"),
        ({"regex": r"[^\s\S]"}, "no text matches"),
        ({"regex": ["a", "b"]}, "one pattern"),
        ({"json_schema": "{"}, "not JSON"),
        ({"json_schema": [1]}, "is an object"),
        ({"json_schema": {"const": np.nan}}, "not JSON"),
        ({"json_schema": False}, "no text matches"),
        ({"json_schema": {"type": "text"}}, "Invalid type: text"),
        ({"json_schema": {"enum": [1, 2**53 + 1]}}, "9007199254740993 is too large"),
        ({"json_schema": {"type": "integer", "minimum": 10**19}}, "too large"),
        ({"json_schema": {"$ref": "#/missing"}}, "missing"),
        ({"json_schema": {"type": "integer", "minimum": 3, "maximum": 2}}, "Unsatisfiable"),
        ({"json_schema": PERSON}, "cannot spell '{'"),
        ({"grammar": 'start: "a" other'}, 'line 1, column 8: unknown name: "other"'),
        ({"grammar": 'start: x "b"\nx[stop="c"]: /.*/'}, "stop="),
    ],
)
def test_a_bad_grammar_is_refused_before_the_search(rules, cause):
    with pytest.raises(BeamstarError, match=cause):
        constrain(subword_model(SMALL), **rules)


@pytest.mark.parametrize("depth", [124, 125, 128, 600, 5000])
def test_a_deep_schema_works_or_is_refused_with_the_limit(depth):
    schema = {"const": 1}
    for _ in range(depth - 1):
        schema = {"type": "array", "items": schema}
    if depth == 124:
        assert rank(constrain(subword_model(LARGE), json_schema=schema), [0], ["[]"])[0][
            0
        ].probability
        return
    with pytest.raises(BeamstarError, match="over 124 levels deep"):
        constrain(subword_model(LARGE), json_schema=schema)


def test_a_loop_does_not_win_by_diluting_what_the_grammar_forces():
    def next_log_probs(_, prefixes):
        chances = {3: [0.6, 0.39, 0.01]}
        return np.log([chances.get(len(p), [1e-6, 0.999, 1e-5]) for p in prefixes])

    model = subword_model([b"0", b"1"])
    model.next_log_probs, model.stops_early = next_log_probs, True
    scorer = constrain(model, regex="110+")
    assert len(beam_search(scorer, [0], stop="transformers", max_length=60)[0].text) > 50
    assert len(beam_search(scorer, [0], max_length=60)[0].text) < 12
