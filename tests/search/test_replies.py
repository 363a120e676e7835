"""`stop="reply"`: it ends soon after its answer, streams, and follows no runaway loop."""

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import SEEDS

from beamstar import FunctionScorer, beam_search, constrain
from beamstar.search import loops
from beamstar.search.beam import stopping
from beamstar.search.loops import ends_in_loop


def rambler(size=6):
    """A random model that seldom ends."""
    scores, bias = toys.random_model(size).next_log_probs, np.eye(size)[0] * -1.5
    return FunctionScorer(lambda seeds, prefixes: scores(seeds, prefixes) + bias, 0)


@given(SEEDS, st.integers(2, 5), st.sampled_from([0.0, 0.7, 1.0, 1.5]))
def test_a_search_streams_and_takes_at_most_twice_its_answer_and_eight_steps(seed, width, alpha):
    steps, options = [], {"beam_width": width, "alpha": alpha, "max_length": 60}
    (result,) = beam_search(rambler(), [seed], stop="reply", observer=steps.append, **options)
    best = result.hypotheses[0]
    assert len(steps) <= 2 * (len(best.tokens) - best.finished) + 8
    for step in steps:
        assert best.tokens[: len(step.shared)] == step.shared
        assert len(step.shared) >= min((step.number - stopping.DELAY) // 2, len(best.tokens))


@given(SEEDS, toys.MODELS, toys.OBJECTIVES, st.integers(1, 4), st.integers(-4, 1), st.booleans())
def test_the_bound_covers_what_is_settled(seed, model, options, width, delay, longer_list):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stopping, "DELAY", delay)  # Brute force reaches only short outputs.
        patch.setattr(loops, "_LEAST_REPEATED", 1)
        more = {"beam_width": width, "n_best": 1 + longer_list, "stop": "reply"}
        (result,) = beam_search(model, [seed], **more, **options)
    toys.assert_truthful(result, toys.brute_force(model, seed, **options))


def repeater(period, length):
    """It repeats `period` tokens, and ends after `length`. Token 9 leads out, to an end."""

    def row(prefix):
        probabilities = np.full(10, 1e-9)
        if 9 in prefix or len(prefix) == length:
            probabilities[0] = 0.99
        else:
            probabilities[[1 + len(prefix) % period, 9]] = 0.99, 0.005 * (len(prefix) > 3)
        with np.errstate(divide="ignore"):
            return np.log(probabilities)

    vocabulary = list("$abcdefghi")
    return FunctionScorer(lambda _, ps: np.array(list(map(row, ps))), 0, vocabulary=vocabulary)


@pytest.mark.parametrize("rules", [{}, {"regex": "[a-i ]+"}, {"ban": "h"}])
@pytest.mark.parametrize("n_best", [1, 2])
@pytest.mark.parametrize("period", [1, 3, 7])
def test_a_runaway_loop_is_dropped(period, n_best, rules):
    model, options = constrain(repeater(period, 199), **rules), {"max_length": 200}
    assert len(beam_search(model, [0], stop="auto", **options)[0].hypotheses[0].tokens) == 200
    (result,) = beam_search(model, [0], stop="reply", n_best=n_best, **options)
    assert result.hypotheses[0].finished and len(result.hypotheses[0].tokens) < 20
    assert not ends_in_loop(result.hypotheses[0].tokens[:-1]) and not result.optimal
    assert result.expanded <= 4 * (2 * len(result.hypotheses[0].tokens) + 8)


def test_a_repetition_that_the_model_leaves_by_itself_is_kept():
    (result,) = beam_search(repeater(4, 17), [0], stop="reply")
    assert result.text == "a b c d " * 4 + "a"


def scripted(steps):
    """`steps` maps a text to the probabilities of its next characters. Any other text ends."""

    def row(prefix):
        known = steps.get("".join("$01."[token] for token in prefix), {"$": 1})
        with np.errstate(divide="ignore"):
            return np.log([known.get(character, 0) for character in "$01."])

    options = {"vocabulary": list("$01."), "separator": ""}
    return FunctionScorer(lambda _, prefixes: np.array(list(map(row, prefixes))), 0, **options)


NINE_ZEROS = {"0" * count: {"0": 1} for count in range(9)}


def test_a_repetition_is_left_where_the_model_is_readiest_though_it_would_go_on():
    exits = dict.fromkeys(range(9, 99), 0.1) | {12: 0.4}
    steps = {"0" * count: {"0": 1 - exit, ".": exit} for count, exit in exits.items()}
    (result,) = beam_search(scripted(NINE_ZEROS | steps), [0], stop="reply", max_length=99)
    assert result.text == "0" * 12 + "." and result.expanded < 60


def test_the_bound_covers_an_end_that_a_loop_may_not_take():
    steps = {"0" * 9: {"1": 0.6, "$": 0.4}, "0" * 9 + "1": {"$": 0.5, ".": 0.5}}
    (result,) = beam_search(scripted(NINE_ZEROS | steps), [0], stop="reply", alpha=0)
    assert not result.optimal and result.bound == pytest.approx(np.log(0.4))


@given(SEEDS, st.integers(2, 4))
def test_an_output_that_a_grammar_closes_at_the_limit_is_flagged(seed, width):
    def next_log_probs(_, prefixes):
        rows = toys.random_model(6).next_log_probs([seed] * len(prefixes), prefixes)
        rows[:, 5] -= 30  # It never wants the bracket.
        return rows

    model = toys.subword_model([b"0", b"1", b"2", b"3", b"]"])
    model.next_log_probs = next_log_probs
    scorer = constrain(model, regex=r"[0-3]{6,}\]")
    (result,) = beam_search(scorer, [0], beam_width=width, alpha=1, max_length=12, stop="reply")
    best = result.hypotheses[0]
    assert best.shortened or len(best.tokens) < 12
