"""`stop="auto"`, the limits on running on, and n-best lists that are longer than the beam."""

from dataclasses import dataclass

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import SEEDS, outcome, texts

from beamstar import (
    BeamstarError,
    BeamstarWarning,
    FunctionScorer,
    astar_search,
    beam_search,
    constrain,
    fuse,
    load_model,
)
from beamstar.search.beam import stopping


def padder(period=2):
    """It writes 1 2 3 and would end. If it goes on, it loops, and ends only after 60 tokens."""

    def row(prefix):
        probabilities = np.zeros(10)
        if len(prefix) < 3:
            probabilities[len(prefix) + 1] = 0.5
        elif len(prefix) == 3:
            probabilities[[0, 4]] = 0.98, 0.02
        else:
            probabilities[4 + (len(prefix) - 3) % period if len(prefix) < 60 else 0] = 1
        with np.errstate(divide="ignore"):
            return np.log(probabilities)

    model = FunctionScorer(lambda _, prefixes: np.array(list(map(row, prefixes))), 0)
    model.stops_early = True
    return model


@pytest.mark.parametrize("max_length", [30, 10_000])
@pytest.mark.parametrize("period", [1, 2, 5])
def test_auto_does_not_follow_a_loop_that_the_other_rules_return(max_length, period):
    model = fuse([(padder(period), 1)])
    (theirs,) = beam_search(model, [0], stop="transformers", max_length=max_length)
    (ours,) = beam_search(model, [0], max_length=max_length)
    assert len(theirs.hypotheses[0].tokens) >= 30
    assert (ours.text, ours.optimal) == ("1 2 3", False)
    assert ours.bound >= theirs.hypotheses[0].score and ours.expanded < 20


@given(SEEDS, toys.MODELS, toys.OBJECTIVES, st.integers(1, 4))
def test_auto_is_safe_or_else_transformers_for_no_more_work(seed, model, options, width):
    def run(stop):
        return beam_search(model, [seed], beam_width=width, stop=stop, **options)[0]

    assert outcome(run("auto")) == outcome(run("safe"))
    model.stops_early = True
    ours, theirs = run("auto"), run("transformers")
    assert ours.hypotheses == theirs.hypotheses and ours.expanded <= theirs.expanded
    toys.assert_truthful(ours, toys.brute_force(model, seed, **options))


def test_a_huge_max_length_ends():
    row = np.log([0.5, 0.3, 0.2])
    model = FunctionScorer(lambda _, prefixes: np.tile(row, (len(prefixes), 1)), 0)
    (result,) = beam_search(model, [0], max_length=10**9)
    assert (result.text, result.stop_reason, result.optimal) == ("", "patience", False)


def test_a_model_that_never_ends_meets_a_named_limit(monkeypatch):
    monkeypatch.setattr(stopping, "LONGEST", 50)
    model = FunctionScorer(lambda _, prefixes: np.tile([-np.inf, 0], (len(prefixes), 1)), 0)
    with pytest.warns(BeamstarWarning, match="stopped at 50 tokens"):
        (result,) = beam_search(model, [0], max_length=10**9)
    assert len(result.hypotheses[0].tokens) == 50


@pytest.mark.parametrize("options", [{}, {"stop": "safe"}, {"stop": "first"}, {"groups": 2}])
@pytest.mark.parametrize("continuous", [True, False])
def test_an_n_best_list_is_filled_whatever_the_width(options, continuous):
    model = toys.random_model(10, vocabulary=toys.WORDS)
    model.continuous, labels = continuous, toys.WORDS[1:9]
    for result in beam_search(constrain(model, allowed=labels), [1, 2, 3], n_best=8, **options):
        assert len(result.hypotheses) == 8 or ("groups" in options and len(result.hypotheses) > 4)
        assert set(texts(result)) <= set(labels)


@dataclass
class Clip:
    samples: np.ndarray


@pytest.mark.parametrize("wrap", [np.array, lambda a: [a], lambda a: {"x": a}, Clip])
def test_samples_follow_an_inputs_whole_content(wrap):
    row = np.log(np.full(20, 0.05))
    model = FunctionScorer(lambda _, prefixes: np.tile(row, (len(prefixes), 1)), [])
    inputs = [wrap(np.where(np.arange(5000) == 2500, i, 0.0)) for i in range(6)]
    drawn = [result.text for result in beam_search(model, inputs, sample=True, max_length=6)]
    assert len(set(drawn)) == 6
    assert beam_search(model, inputs[3:4], sample=True, max_length=6)[0].text == drawn[3]


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_a_keyword_of_generate_is_answered_with_ours(search):
    with pytest.raises(BeamstarError, match="beam_width for num_beams, and max_length for max_new"):
        search(toys.LATTICE, [toys.M1], num_beams=4, max_new_tokens=9)


@pytest.mark.parametrize("stop", ["auto", "transformers", "first"])
def test_a_required_phrase_that_does_not_belong_causes_no_loop(stop):
    model = padder()
    score = model.next_log_probs
    model.next_log_probs = lambda xs, prefixes: np.maximum(score(xs, prefixes), -25 - np.arange(10))
    (result,) = beam_search(constrain(model, require=[[8, 9]]), [0], stop=stop, max_length=50)
    assert result.hypotheses[0].finished and "8 9" in result.text
    assert len(result.hypotheses[0].tokens) <= 11 and result.expanded < 50


@pytest.mark.parametrize("prompt", ["i would like", "thank"])
def test_a_wide_beam_is_the_same_in_many_calls(prompt):
    model, options = load_model("default"), {"beam_width": 60, "n_best": 20, "max_length": 4}
    whole, parts = (beam_search(model, [prompt], max_rows=n, **options)[0] for n in (512, 7))
    assert outcome(whole) == outcome(parts)
