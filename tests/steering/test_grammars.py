"""Random grammars, patterns and schemas against their enumerated languages."""

import itertools
import json
import random
import re
from decimal import Decimal
from typing import NamedTuple

import pytest
import toys
from hypothesis import given
from toys import SEEDS, subword_model

from beamstar import BeamstarError, NgramModel, astar_search, beam_search, constrain, rank
from beamstar.steering.rules.grammar import compile_grammar
from beamstar.steering.structured.cfg import lark, lexemes
from beamstar.steering.structured.matcher import ByteMatcher, Grammar

LETTERS, LONGEST = "abé", 5
LITERALS = ["a", "b", "ab", "aa", "aba", "abb", "ba", "bab", "é", "aé", ""]
CLASSES = {"[ab]": {"a", "b"}, "[a-b]": {"a", "b"}, "[bé]": {"b", "é"}}
COUNTS = {"*": (0, 5), "+": (1, 5), "?": (0, 1), "{2}": (2, 2), "{1,2}": (1, 2), "{2,}": (2, 5)}
PIECES = [b"a", b"b", b"ab", b"ba", "é".encode()]


class Expression(NamedTuple):
    """One expression in three notations, and its texts given those of the rules."""

    gbnf: str
    lark: str
    regex: str
    texts: object


def joined(firsts, seconds):
    return {a + b for a in firsts for b in seconds if len((a + b).replace("<", "")) <= LONGEST}


def expression(rng, depth, rules, mark=""):
    """`mark` is put before the text of each of Lark's terminals."""
    kind = rng.choice(["leaf", "join", "join", "or", "repeat", "regex"] if depth else ["leaf"])
    if kind == "leaf" and rules and rng.random() < 0.4:
        name = rng.choice(rules)
        return Expression(name, name, "", lambda known: known[name])
    if kind == "leaf" and rng.random() < 0.2:
        name = rng.choice(list(CLASSES))
        return Expression(name, f"/{name}/", name, lambda _: joined({mark}, CLASSES[name]))
    if kind == "leaf":
        text = rng.choice(LITERALS[: -1 if mark else None])
        return Expression(f'"{text}"', f'"{text}"', f"(?:{text})", lambda _: {mark + text})
    if kind == "regex":
        inner = expression(rng, depth - 1, [])
        texts = joined({mark}, joined({"a"}, inner.texts({})))
        regex = f"a{inner.regex}"
        return Expression(f'"a" {inner.gbnf}', f"/{regex}/", regex, lambda _: texts)
    one, two = (expression(rng, depth - 1, rules, mark) for _ in range(2))
    if kind == "join":
        forms = f"{one.gbnf} {two.gbnf}", f"{one.lark} {two.lark}", one.regex + two.regex
        return Expression(*forms, lambda known: joined(one.texts(known), two.texts(known)))
    if kind == "or":
        forms = (f"({a}|{b})" for a, b in zip(one[:3], two[:3], strict=True))
        return Expression(*forms, lambda known: one.texts(known) | two.texts(known))
    count = rng.choice(list(COUNTS))

    def repeated(known):
        (least, most), each, powers = COUNTS[count], one.texts(known), [{""}]
        for _ in range(most):
            powers.append(joined(powers[-1], each))
        return set().union(*powers[least:])

    return Expression(*(f"({form}){count}" for form in one[:3]), repeated)


def random_grammar(seed, notation):
    """The argument of `constrain`, and its sentences of up to `LONGEST` characters."""
    rng = random.Random(seed)
    if notation == "regex":
        pattern = expression(rng, 3, [])
        return {"regex": pattern.regex}, pattern.texts({})
    names, mark = ["root", "x", "y"], "<" * (notation == "ignore")
    rules = {n: [expression(rng, 2, names, mark), expression(rng, 1, [], mark)] for n in names}
    known, before = {name: set() for name in names}, None
    while known != before:
        before = known
        known = {name: a.texts(before) | b.texts(before) for name, (a, b) in rules.items()}
    if notation == "gbnf":
        source = "".join(f"{name} ::= {a.gbnf} | {b.gbnf}\n" for name, (a, b) in rules.items())
        return {"grammar": source}, known["root"]
    source = "start: root\n" + "".join(f"{n}: {a.lark} | {b.lark}\n" for n, (a, b) in rules.items())
    if not mark:
        return {"grammar": source}, known["root"]
    sentences = set()
    for marked in known["root"]:
        first, *others = marked.removeprefix(mark).split(mark)
        texts = {first}
        for terminal in others:
            texts = joined(texts, {"b" * count + terminal for count in range(LONGEST)})
        sentences |= texts
    return {"grammar": source + '%ignore "b"'}, sentences


def accepted(matcher, start=""):
    """The matches of up to `LONGEST` characters that begin with `start`."""
    found = {start} if matcher.accepts(start.encode()) else set()
    allowed = matcher.next_bytes(start.encode()) if len(start) < LONGEST else b""
    return found.union(*(accepted(matcher, start + c) for c in LETTERS if c.encode()[0] in allowed))


@pytest.mark.parametrize("notation", ["gbnf", "lark", "ignore", "regex"])
@given(seed=SEEDS)
def test_no_sentence_is_lost_and_no_proof_is_false(notation, seed):
    rule, sentences = random_grammar(seed, notation)
    model, options = subword_model(PIECES), {"alpha": 0, "max_length": 3}
    try:
        scorer = constrain(model, **rule)
    except BeamstarError as error:
        pytest.fail(f"{rule}: {error}")
    assert accepted(scorer.sources[0](0)[0].byte_matcher) == sentences, rule
    truth = toys.brute_force(model, seed, keep=lambda t: model.text(t) in sentences, **options)
    (result,) = astar_search(scorer, [seed], **options)
    toys.assert_exact(result, truth, 1)
    toys.assert_truthful(beam_search(scorer, [seed], beam_width=2, **options)[0], truth)


@pytest.mark.parametrize("seed", range(5))
def test_a_grammar_too_large_to_examine_keeps_its_sentences(seed, monkeypatch):
    monkeypatch.setattr(lexemes, "_MOST_STEPS", 0)
    rule, sentences = random_grammar(seed, "gbnf")
    assert accepted(ByteMatcher(compile_grammar(rule["grammar"]))) == sentences


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= np " " vp\nnp ::= "the dog" | np " near " np\nvp ::= "naps" | "sees " np',
        'start: np " " vp\nnp: "the dog" | np " near " np\nvp: "naps" | "sees " np',
    ],
)
def test_a_word_that_starts_like_another_literal_is_found(grammar):
    model = NgramModel.train(["the dog naps"] * 20 + ["the dog near the dog sees the dog"], order=3)
    (result,) = astar_search(constrain(model, grammar=grammar), [""], max_length=8, alpha=0)
    assert (result.text, result.optimal) == ("the dog naps", True)


@pytest.mark.parametrize(
    ("grammar", "inside", "outside"),
    [
        (r'root ::= "\u00e9a\x41\[\"\t" .', ['éaA["\t\n'], ['éaA["\t']),
        (r"root ::= [a&&~~/[\]-]+ [^^a-c]", ["&~/[]-ad"], ["a^", "ab", "bd"]),
        ('root ::= a-b a_b start # "\na-b ::= "1"\na_b ::= "2"\nstart ::= | "3"', ["12"], ["11"]),
        ('root ::= "aé" | "a" "é"', ["aé"], ["a"]),
        ('root ::= r\nr ::= "ж" | r "ж" | r "жз" | r "и"', ["жжи", "жжз"], ["жз"]),
        ('start: /[0-9]+/ "0" | WORD "s"\n%import common.WORD', ["100", "cats"], ["11"]),
        (
            'start: "ab"i ["c"] "x".."z"~2..3 -> alias\n | /(?i:q)r.\\//s',
            ["aBxz", "Qr\n/"],
            ["QR./"],
        ),
        (r"start: /[]a][[:digit:]&&[^1]]\p{Lu}a+?\x62/ // /", ["]2Éaab"], ["]1Éab", "a2éab"]),
        ('start: A ("," A)*\nA: "a" "b"\n%ignore " "', ["ab ,  ab"], ["a b", " ab", "ab "]),
    ],
)
def test_the_syntax_of_gbnf_and_lark(grammar, inside, outside):
    compiled = compile_grammar(grammar)
    matcher = ByteMatcher(compiled)
    assert compiled.exhaustive
    assert [text for text in inside + outside if matcher.accepts(text.encode())] == inside


@pytest.mark.parametrize("name", lark._COMMON)
def test_an_imported_terminal_is_that_of_llguidance(name):
    source, rng = f"start: {name}\n%import common.{name}", random.Random(0)
    ours, theirs = ByteMatcher(compile_grammar(source)), ByteMatcher(Grammar.from_lark(source))
    for _ in range(20):
        text = b""
        while len(text) < 6 and (allowed := theirs.next_bytes(text)):
            assert (ours.next_bytes(text), ours.accepts(text)) == (allowed, theirs.accepts(text))
            text += bytes([rng.choice([b for b in allowed if b in b'0.e-"\\\r'] or allowed)])


def test_free_text_stays_one_lexeme_beside_a_conflict():
    source = 'root ::= root " " "n" | root " no" | "<" [^>]* ">"'
    lines = json.loads(compile_grammar(source).definition)["grammars"][0]["lark_grammar"]
    assert re.search(r"(?m)^N\d+: /\[\^.*\{0,\}$", lines) and '" " "n" "o"' in lines


@pytest.mark.parametrize(
    "grammar", ['start: %json {"enum": [1, 12]} "2"', 'start: x "2"\nx[lazy]: /1+/']
)
@pytest.mark.parametrize("search", [astar_search, beam_search])
def test_nothing_is_proved_under_a_feature_of_the_lexer(grammar, search):
    scorer = constrain(subword_model([b"1", b"2"]), grammar=grammar)
    (found,), (short,) = (search(scorer, [0], max_length=length) for length in (6, 1))
    assert found.hypotheses and not found.optimal and found.bound is None
    assert short.stop_reason != "infeasible"


def random_schema(rng, depth):
    """A schema whose values and names share their starts, and all its values."""
    kind = rng.choice(["enum", "range", "array", "object", "anyOf"][: 5 if depth else 2])
    if kind == "enum":
        values = rng.sample([1, 12, 1.5, -1, "a", "ab", "", "a, ", None, [1], [1, 12]], 2)
        return {"enum": values}, values
    if kind == "range":
        return {"type": "integer", "minimum": 9, "maximum": 10}, [9, 10]
    (one, ones), (two, twos) = random_schema(rng, depth - 1), random_schema(rng, depth - 1)
    if kind == "anyOf":
        return {"anyOf": [one, two]}, ones + twos
    if kind == "array":
        values = [[], *([a] for a in ones), *([a, b] for a in ones for b in ones)]
        return {"type": "array", "items": one, "maxItems": 2}, values
    values = [{"ab": b} for b in twos] + [{"a": a, "ab": b} for a in ones for b in twos]
    schema = {"type": "object", "properties": {"a": one, "ab": two}, "required": ["ab"]}
    return schema | {"additionalProperties": rng.random() < 0.5}, values


@given(SEEDS)
def test_no_value_of_a_schema_is_lost(seed):
    schema, values = random_schema(random.Random(seed), 2)
    scorer = constrain(subword_model([bytes([b]) for b in range(32, 127)]), json_schema=schema)
    (ranked,) = rank(scorer, [0], [json.dumps(value) for value in values[:20]])
    assert not [choice.text for choice in ranked if choice.log_prob == -float("inf")]


@given(SEEDS)
def test_a_range_holds_exactly_its_numbers(seed):
    rng = random.Random(seed)
    low, inside, high = sorted(rng.sample(range(-2000, 2000), 3))
    inside, step = Decimal(inside) / 1000, rng.choice([None, None, Decimal("0.125")])
    low, high = (Decimal(n // 10**k * 10**k) / 1000 for n, k in [(low, seed % 4), (high + 100, 1)])
    schema = {"type": "number", rng.choice(["minimum", "exclusiveMinimum"]): float(low)}
    schema |= {"maximum": float(high)} | ({"multipleOf": float(step)} if step else {})
    scorer = constrain(subword_model([b"1"]), json_schema={"anyOf": [schema, {"type": "null"}]})
    matcher = scorer.sources[0](0)[0].byte_matcher
    for near, decimals, offset in itertools.product([low, inside, high], range(5), [-1, 0, 1]):
        number = round(near, decimals) + Decimal(offset).scaleb(-decimals) + 0
        valid = low <= number <= high and (number > low or "minimum" in schema)
        valid &= not step or number % step == 0
        assert matcher.accepts(f"{number.normalize():f}".encode()) == valid, (schema, number)


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        ('root ::= "a" other', "no rule 'other'"),
        pytest.param("root ::= " + '("a" ' * 9000 + ")?" * 9000, "2,000 deep", id="deep"),
        ('top ::= "a"', "no rule 'root'"),
        ('root ::= "a"\nx ::= "b', "line 2: cannot read"),
        ('root ::= ("a"', "in the rule 'root', a '\\(' is not closed"),
        ('hello\nroot ::= "a"', "line 1: cannot read 'hello'"),
    ],
)
def test_bad_gbnf_is_refused_with_its_cause(grammar, cause):
    with pytest.raises(BeamstarError, match=cause):
        constrain(subword_model(PIECES), grammar=grammar)
