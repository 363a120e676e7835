"""How a narrow beam places required phrases."""

import math

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import SEEDS, WORDS, outcome

from beamstar import (
    ConstraintProgress,
    FunctionScorer,
    Scorer,
    astar_search,
    beam_search,
    constrain,
    tune,
)


def scripted(choices):
    """`choices(text)` gives some next words' probabilities. The other words share the rest."""

    def row(prefix):
        named = choices("".join(WORDS[token] for token in prefix))
        rest = (1 - sum(named.values())) / (len(WORDS) - len(named))
        return [math.log(named.get(word, rest)) for word in WORDS]

    return FunctionScorer(lambda _, ps: np.array(list(map(row, ps))), 0, vocabulary=WORDS)


def pads(text):
    """Says `a b`, with `x` a poor choice for `b`, and ends. Made to go on, it repeats `p`."""
    if len(text) < 2:
        return {"": {"a": 0.99}, "a": {"b": 0.999, "x": 0.0005}}.get(text, {})
    if len(text) == 2:
        return {"$": 0.99, "p": 0.009}
    return {"$": 0.9} if text.endswith("x") else {"p": 0.99} if text.endswith("p") else {}


def test_a_beam_does_not_pad_an_output_to_dilute_the_cost_of_a_phrase():
    scorer = constrain(scripted(pads), require="x")
    (beam,) = beam_search(scorer, [0], max_length=30)
    (exact,) = astar_search(scorer, [0], max_length=30)
    assert beam.text == "a x"
    assert exact.text.count("p") > 20
    assert not beam.optimal
    assert beam.bound >= exact.hypotheses[0].score


def test_a_beam_with_room_for_everything_follows_padding_to_a_proof():
    model = scripted(pads)
    truth = toys.brute_force(model, 0, max_length=5, alpha=3, keep=lambda t: WORDS.index("x") in t)
    options = {"max_length": 5, "alpha": 3, "beam_width": 10_000}
    (result,) = beam_search(constrain(model, require="x"), [0], **options)
    assert result.optimal
    assert result.hypotheses[0].score == pytest.approx(truth[0][0])
    assert len(result.text.split()) == 4


def test_tune_knows_of_padding_too():
    scorer = constrain(scripted(pads), require="x")
    (trial,) = tune(scorer, [0], ["a x"], widths=[4], alphas=[0.7], max_length=30).trials
    assert trial.expanded == beam_search(scorer, [0], max_length=30)[0].expanded
    assert trial.length_ratio == 1


def test_a_cheap_start_on_a_phrase_does_not_push_out_one_that_is_placed():
    def choices(text):
        """Six `a`, with a place for `x y z` after the first and for `p q` after the fifth."""
        said = text.count("a")
        if text[-1:] in ("x", "y") and text in ("ax", "axy"):
            return {"y" if text == "ax" else "z": 0.9}
        if said == 5 and text.endswith("ap"):
            return {"q": 0.9}
        if text[-1:] in ("x", "y", "p"):
            return {"b": 0.999}
        return {"$": 0.99} if said == 6 else {"a": 0.8, "x": 0.02 * (1 + said), "p": 0.05}

    scorer = constrain(scripted(choices), require=["x y z", "p q"])
    (result,) = beam_search(scorer, [0], alpha=0, max_length=20)
    assert result.text == "a x y z a a a a p q a"


@given(SEEDS, st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(1, 4))
def test_phrases_are_met_with_no_token_to_spare(seed, lengths, width):
    tokens = iter(range(1, 20))
    phrases = [[next(tokens) for _ in range(length)] for length in lengths]
    scorer = constrain(toys.random_model(20), require=phrases)
    (result,) = beam_search(scorer, [seed], beam_width=width, max_length=sum(lengths) + 1)
    assert set(range(1, sum(lengths) + 1)) <= set(result.hypotheses[0].tokens)


@pytest.mark.parametrize("max_rows", [1, 3])
def test_padding_is_judged_alike_in_any_call(max_rows):
    scorer = constrain(scripted(pads), require=["x", "c d"])
    (whole,) = beam_search(scorer, [0], max_length=30)
    split = beam_search(scorer, [0, 1], max_length=30, max_rows=max_rows)
    assert [outcome(result) for result in split] == [outcome(whole)] * 2


def test_a_scorer_of_ones_own_needs_only_owed_and_wanted():
    class HoldsThree(Scorer):
        end_ids = (0,)

        def start(self, inputs):
            return [() for _ in inputs]

        def advance(self, states, tokens):
            return [(*state, token) for state, token in zip(states, tokens, strict=True)]

        def log_probs(self, states):
            end = [-0.7 if 3 in state else -np.inf for state in states]
            return np.array([[score, -1.4, -1.4, -9] for score in end])

        def constraint_progress(self, state):
            lacks = 3 not in state
            return ConstraintProgress(not lacks, int(lacks), next_tokens=[3] * lacks)

    (result,) = beam_search(HoldsThree(), [0], beam_width=1, max_length=5)
    assert result.hypotheses[0].tokens == (3, 0)


@pytest.mark.parametrize("stop", ["auto", "transformers"])
@pytest.mark.parametrize("detour", [1, 8, 14])
def test_a_phrase_that_lengthens_a_sentence_does_not_cut_it(stop, detour):
    def choices(text):
        """It says `a b c` and ends. After `a x`, it needs a detour before `b c`."""
        if "x" not in text:
            return {"": {"a": 0.99}, "a": {"b": 0.9, "x": 0.05}, "ab": {"c": 0.99}}.get(
                text, {"$": 0.999}
            )
        sentence = "ax" + "dpqyzdqpzydyqz"[:detour] + "bc$"
        return {sentence[len(text)]: 0.99} if sentence.startswith(text) else {}

    model = scripted(choices)
    model.stops_early = True
    (result,) = beam_search(constrain(model, require="x"), [0], stop=stop, max_length=40)
    assert result.text.startswith("a x d") and result.text.endswith("b c")


def test_a_whole_sentence_is_kept_when_every_prefix_with_the_phrase_runs_on():
    runs_on = {"p": 0.5, "q": 0.499999}

    def choices(text):
        """It says `a b c` and ends. After an early `x`, it writes `p` and `q` for ever."""
        if "x" in text:
            return {"y": 0.9} if text[-1] == "x" else {"$": 0.9} if text[:3] == "abc" else runs_on
        return {"a": 0.9, "x": 0.09} if not text else {"abc$"[min(len(text), 3)]: 0.9999}

    model = scripted(choices)
    model.stops_early = True
    (result,) = beam_search(constrain(model, require="x y"), [0], max_length=30)
    assert result.hypotheses[0].finished and result.text == "a b c x y"
