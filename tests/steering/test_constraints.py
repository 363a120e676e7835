import math
import re

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, M3, SEEDS, WORDS, outcome, texts

from beamstar import (
    BeamstarError,
    FunctionScorer,
    Tokenizer,
    astar_search,
    beam_search,
    fuse,
    load_model,
    tune,
)
from beamstar.steering.constrain import constrain

SEARCHES = [beam_search, astar_search]
PHRASE = st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple)
CONSTRAINTS = st.fixed_dictionaries(
    {},
    optional={
        "require": st.lists(PHRASE, max_size=2),
        "one_of": st.lists(st.lists(PHRASE, min_size=1, max_size=3), max_size=1),
        "ban": st.lists(PHRASE.filter(lambda phrase: len(phrase) > 1), max_size=2),
        "prefix": PHRASE.map(lambda phrase: phrase[:2]),
        "no_repeat": st.integers(2, 3),
        "function": st.just(lambda _, prefix: [0, 1, 2] if len(prefix) == 2 else None),
    },
) | st.fixed_dictionaries({"allowed": st.lists(PHRASE), "require": st.lists(PHRASE, max_size=1)})


def meets(tokens, require=(), one_of=(), ban=(), prefix=(), allowed=None, no_repeat=0, function=0):
    def holds(phrase):
        return any(tokens[i : i + len(phrase)] == phrase for i in range(len(tokens)))

    grams = [tokens[i : i + no_repeat] for i in range(len(tokens) - no_repeat + 1)]
    return (
        all(map(holds, require))
        and all(any(map(holds, phrases)) for phrases in one_of)
        and not any(map(holds, ban))
        and tokens[: len(prefix)] == prefix
        and (allowed is None or tokens in allowed)
        and (not no_repeat or len(set(grams)) == len(grams))
        and not (function and tokens[2:3] == (3,))
    )


@pytest.mark.slow
@given(SEEDS, CONSTRAINTS, st.sampled_from([0, 0.7, 1]))
def test_constrained_searches_equal_brute_force(seed, rules, alpha):
    model, options = toys.random_model(4), {"alpha": alpha, "max_length": 6}
    truth = toys.brute_force(model, seed, keep=lambda tokens: meets(tokens, **rules), **options)
    scorer = constrain(model, **rules)
    toys.assert_exact(astar_search(scorer, [seed], n_best=3, **options)[0], truth, 3)
    (wide,) = beam_search(scorer, [seed], n_best=3, beam_width=1000, **options)
    toys.assert_exact(wide, truth, 3)


@given(
    SEEDS,
    CONSTRAINTS,
    st.integers(1, 3),
    st.sampled_from([{}, {"stop": "transformers"}, {"groups": 2}, {"sample": True}]),
)
def test_every_output_of_a_narrow_beam_meets_its_constraints(seed, rules, width, variety):
    model = scorer = toys.random_model(4)
    for name, value in rules.items():  # One at a time, since they compose.
        scorer = constrain(scorer, **{name: value})
    options = {"beam_width": width * variety.get("groups", 1), "n_best": 4, "max_length": 5}
    (result,) = beam_search(scorer, [seed], **options, **variety)
    for found in result.hypotheses:
        assert meets(found.tokens[: len(found.tokens) - found.finished], **rules)
    assert bool(result.reason) != bool(result.hypotheses)
    assert outcome(beam_search(scorer, [seed], max_rows=1, **options, **variety)[0]) == outcome(
        result
    )
    if "sample" not in variety:
        truth = toys.brute_force(model, seed, max_length=5, keep=lambda t: meets(t, **rules))
        toys.assert_truthful(result, truth)


@given(SEEDS, st.lists(PHRASE, min_size=1, max_size=6), st.integers(1, 3))
def test_required_phrases_are_always_met_and_cost_no_rows(seed, phrases, width):
    model, rows = toys.random_model(30), []
    counted = FunctionScorer(lambda xs, ps: rows.append(len(ps)) or model.next_log_probs(xs, ps), 0)
    scorer = constrain(counted, require=phrases)
    (result,) = beam_search(scorer, [seed], beam_width=width, max_length=20)
    assert meets(result.hypotheses[0].tokens, require=phrases)
    assert max(rows) <= width


@pytest.mark.parametrize("find", SEARCHES)
def test_a_constraint_does_not_leak(find):
    options = {"beam_width": 5, "n_best": 5, "alpha": 0}
    (one,) = find(constrain(LATTICE, allowed=["a d"]), [M3], **options)
    assert [(h.text, h.log_prob) for h in one.hypotheses] == [
        ("a d", pytest.approx(math.log(0.175)))
    ]
    (none,) = find(constrain(LATTICE, allowed=[]), [M3], **options)
    assert (none.hypotheses, none.stop_reason) == ([], "infeasible")
    assert "is among the 0 allowed" in none.to_dict()["reason"]


def test_constraints_that_clash_give_the_reason():
    scorer = constrain(toys.random_model(10, vocabulary=WORDS), require="a b", ban="b")
    (result,) = beam_search(scorer, [0], max_length=6)
    assert result.hypotheses == []
    assert "holds 'a b' and lacks 'b'" in result.reason


def test_required_phrases_land_where_they_belong():
    path = [WORDS.index(word) for word in "pxyzq$"]

    def model(_, prefixes):
        rows = np.full((len(prefixes), len(WORDS)), 1 / len(WORDS))
        for row, prefix in zip(rows, prefixes, strict=True):
            if list(prefix) == path[: len(prefix)]:
                row[:] = 0.1 / (len(WORDS) - 1)
                row[path[len(prefix)]] = 0.9
        return np.log(rows)

    scorer = constrain(FunctionScorer(model, 0, vocabulary=WORDS), require=["x y z"])
    (result,) = beam_search(scorer, [0], beam_width=8, n_best=8, alpha=0, max_length=12)
    assert result.text == "p x y z q"
    assert len(result.hypotheses) == 8
    assert all("x y z" in text for text in texts(result))


def test_each_input_can_have_its_own_constraints():
    scorer = constrain(toys.random_model(10, vocabulary=WORDS), prefix=lambda seed: WORDS[seed])
    assert [result.text[0] for result in beam_search(scorer, [1, 2, 3])] == ["a", "b", "c"]
    some = constrain(LATTICE, require=lambda model: ["d"] if model is M3 else None)
    assert [result.text for result in beam_search(some, [M3, toys.M2])] == ["a d", "a b"]


class CatTokenizer(Tokenizer):
    pieces = (b"", b" cat", b" c", b"at", b"s", b".", b" \xc3", b"\xa9", b"\xe2\x80\x9ccat")

    def decode(self, tokens):
        return b"".join(self.pieces[token] for token in tokens).decode(errors="replace")

    def encode(self, text):
        return {" cat": [1], " é": [6, 7], " cats": [1, 4], " cat é": [1, 6, 7]}.get(text, [0])


class Subwords(FunctionScorer):
    """A random model over pieces that can spell one word in several ways."""

    def __init__(self):
        super().__init__(toys.random_model(len(CatTokenizer.pieces)).next_log_probs, 0)
        self.text_tokenizer = CatTokenizer()


def every_text(scorer, max_length=4):
    options = {"beam_width": 5000, "n_best": 5000, "max_length": max_length}
    return set(texts(beam_search(scorer, [0], **options)[0]))


@pytest.mark.parametrize("word", ["cat", "é", "cats"])
def test_a_banned_word_is_banned_in_every_spelling(word):
    free, left = every_text(Subwords()), every_text(constrain(Subwords(), ban=word))
    assert any(re.search(rf"\b{word}\b", text) for text in free)
    assert not any(re.search(rf"\b{word}\b", text) for text in left)
    assert {text for text in free if word not in text} <= left


def test_a_ban_spares_longer_words():
    assert " catat" in every_text(constrain(Subwords(), ban="at"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "sets", [[["cat"]], [["é"]], [["cat", "cats"]], [["cat"], ["cats"]], [["cat é"], ["cat"]]]
)
def test_a_required_text_is_met_by_whole_words_in_any_spelling(sets):
    def holds(text):
        return all(any(re.search(rf"\b{word}\b", text) for word in each) for each in sets)

    model, scorer = Subwords(), constrain(Subwords(), one_of=sets)
    truth = toys.brute_force(model, 0, max_length=5, keep=lambda tokens: holds(model.text(tokens)))
    assert len(truth) > 10
    (wide,) = beam_search(scorer, [0], beam_width=40_000, n_best=5000, max_length=5)
    assert {found.tokens for found in wide.hypotheses} == {tokens for _, tokens in truth}
    toys.assert_exact(astar_search(scorer, [0], n_best=3, max_length=5)[0], truth, 3)


@pytest.mark.parametrize("wrap", [lambda scorer: scorer, lambda scorer: fuse([(scorer, 1)])])
def test_a_narrow_beam_closes_a_word_that_the_model_would_lengthen(wrap):
    model = Subwords()
    row = np.log([0.001, 0.001, 0.001, 0.3, 0.4, 0.002, 0.001, 0.2, 0.001])
    model.next_log_probs = lambda _, prefixes: np.tile(row, (len(prefixes), 1))
    scorer, options = wrap(constrain(model, require="cat")), {"max_length": 4}
    assert beam_search(scorer, [0], beam_width=1, **options)[0].text == " cat.ss"
    assert tune(scorer, [0], ["cat.ss"], widths=[1], **options).best.chrf == 100


def test_with_whole_words_a_phrase_is_not_met_by_part_of_one():
    scorer = constrain(toys.random_model(3, vocabulary=["$", "can", "can't"]), require="can")
    assert every_text(scorer, 3) == {"can", "can can", "can can't", "can't can"}


def test_another_constraint_does_not_strand_a_required_phrase():
    scorer = constrain(load_model("default"), require="go to bed", no_repeat=1)
    assert "go to bed" in beam_search(scorer, ["i would like"])[0].text


@given(SEEDS)
def test_a_sample_takes_its_phrases_before_room_runs_out(seed):
    scorer = constrain(toys.random_model(50), require=[[1, 2], [3]])
    (result,) = beam_search(scorer, [seed], sample=True, max_length=8)
    assert meets(result.hypotheses[0].tokens, require=[(1, 2), (3,)])


def test_a_stop_string_ends_an_output_once_whatever_the_end_tokens():
    scorer = constrain(toys.random_model(10, (0, 9), vocabulary=WORDS), prefix="a", stop_at="a")
    assert texts(beam_search(scorer, [0], n_best=2)[0]) == ["a"]


@pytest.mark.parametrize("find", SEARCHES)
def test_a_stop_string_may_be_split_across_tokens(find):
    model = {"": {"a": 1}, "a": {"b": 1}, "ab": {"c": 1}, "abc": {"d": 1}}
    best = find(constrain(LATTICE, stop_at="b c"), [model])[0].hypotheses[0]
    assert (best.text, best.finished, best.log_prob) == ("a b c", True, 0)
    assert find(constrain(LATTICE, stop_at="b c", require="d"), [model])[0].hypotheses == []


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"require": [""]}, "cannot be empty"),
        ({"ban": [" "]}, "cannot be empty"),
        ({"require": "dog"}, "cannot spell 'dog'"),
        ({"require": [1, 2]}, "text or a list of token ids"),
        ({"require": [[99]]}, "token 99 is outside"),
        ({"one_of": ["cat", "é"]}, "list of sets"),
        ({"no_repeat": -1}, "no_repeat must be"),
        ({"stop_at": ""}, "not empty"),
        ({"function": 3}, "must be a function"),
        ({"function": lambda *_: ["cat"]}, "expected token ids"),
    ],
)
def test_a_bad_constraint_is_named(rules, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(constrain(Subwords(), **rules), [0])


def test_text_needs_a_vocabulary():
    with pytest.raises(BeamstarError, match="no vocabulary"):
        constrain(toys.random_model(3), require="cat")


@pytest.mark.parametrize(
    ("letters", "pattern"), [("$ab ", r"\bab\b"), ("$abc", "ab"), (["<end>", "a", "b", "ba"], "ab")]
)
@pytest.mark.parametrize("seed", range(4))
def test_a_model_of_characters_is_not_spaced_and_spells_a_required_word(letters, pattern, seed):
    scores = toys.random_model(4).next_log_probs
    model = FunctionScorer(scores, 0, vocabulary=list(letters), separator="")
    assert model.text([1, 2, 0]) == "ab"
    scorer = constrain(model, require="ab")
    truth = toys.brute_force(
        model, seed, max_length=5, keep=lambda tokens: re.search(pattern, model.text(tokens))
    )
    toys.assert_exact(astar_search(scorer, [seed], max_length=5, n_best=3)[0], truth, 3)
    assert re.search(pattern, beam_search(scorer, [seed], beam_width=1, max_length=9)[0].text)
    assert beam_search(constrain(model, prefix="ba"), [seed])[0].text.startswith("ba")
