import math

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, M1, M2, M3, MODELS, OBJECTIVES, SEEDS, chain, outcome, texts

from beamstar import BeamstarError, FunctionScorer, astar_search, beam_search
from beamstar.search.table import Table

STOPS = ["safe", "transformers", "first"]


def search(model, **options):
    return beam_search(LATTICE, [model], **{"alpha": 0} | options)[0]


@pytest.mark.parametrize("prompt", [0, 100])
def test_the_prompt_does_not_count_in_the_length(prompt):
    scorer = FunctionScorer(lambda xs, ps: LATTICE.next_log_probs([M1] * len(xs), ps), 0)
    (result,) = beam_search(scorer, [[1] * prompt], alpha=1, beam_width=2)
    assert result.hypotheses[0].tokens == (1, 2, 3, 0)
    assert result.hypotheses[0].score == pytest.approx(-0.229, abs=1e-3)


@pytest.mark.parametrize("n_best", [1, 2])
def test_it_goes_on_after_the_top_prefix_ends(n_best):
    assert texts(search(M1, alpha=1, beam_width=2, n_best=n_best)) == ["a b c", ""][:n_best]


def test_the_best_wins_and_not_the_first_to_finish():
    assert texts(search(M2, beam_width=2, n_best=2)) == ["a b", ""]


def test_the_empty_output_wins_only_where_it_should():
    assert texts(search(M3, beam_width=1)) == ["a b"]
    assert texts(search(M3, beam_width=4)) == [""]
    assert texts(search(M3, beam_width=4, min_length=1)) == ["a b"]


@pytest.mark.parametrize("stop", STOPS)
def test_batch_mates_change_nothing(stop):
    models, options = [M1, M2, chain(50)], {"stop": stop, "n_best": 2, "beam_width": 2}
    alone = [outcome(beam_search(LATTICE, [model], **options)[0]) for model in models]
    assert list(map(outcome, beam_search(LATTICE, models, **options))) == alone
    assert list(map(outcome, beam_search(LATTICE, models[::-1], **options))) == alone[::-1]
    assert list(map(outcome, beam_search(LATTICE, models, batch_size=2, **options))) == alone


def test_a_finished_inputs_rows_go_to_the_next_input():
    calls = []
    scorer = FunctionScorer(lambda xs, ps: calls.append(ps) or LATTICE.next_log_probs(xs, ps), 0)
    beam_search(scorer, [chain(5), chain(1), chain(1)], batch_size=2)
    assert [list(map(len, call)) for call in calls] == [[0, 0], [1, 1], [2, 0], [3, 1], [4], [5]]


@pytest.mark.parametrize("find", [beam_search, astar_search])
@pytest.mark.parametrize(("bad", "name"), [(math.nan, "NaN"), (math.inf, r"\+inf")])
def test_a_bad_score_names_the_step_and_the_prefix(find, bad, name):
    def model(_, prefixes):
        rows = np.full((len(prefixes), 1000), -9.0, np.float32)
        rows[:, 7] = -1
        rows[[prefix == (7,) for prefix in prefixes], 700] = bad
        return rows

    options = {"beam_width": 0} if find is astar_search else {}
    with pytest.raises(BeamstarError, match=rf"step 2, after the prefix \[7\].*{name}.* 700"):
        find(FunctionScorer(model, 0), [None], **options)


def test_a_row_with_no_chance_dies_and_leaves_no_filler():
    model = {"": {"a": 0.9, "b": 0.1}, "a": {}}
    assert texts(search(model, n_best=4)) == ["b"]
    nothing = search({"": {}})
    assert (nothing.hypotheses, nothing.stop_reason, nothing.bound) == ([], "infeasible", None)


def test_ended_sequences_are_not_extended():
    assert texts(search(M2, beam_width=3, n_best=5)) == ["a b", "", "a"]


@pytest.mark.parametrize("find", [beam_search, astar_search])
def test_nothing_ends_in_time(find):
    cut, just = find(LATTICE, [chain(9), chain(4)], max_length=5)
    assert (cut.text, cut.hypotheses[0].finished, cut.optimal) == ("a a a a a", False, False)
    assert (just.text, just.hypotheses[0].finished, just.optimal) == ("a a a a", True, True)


def test_only_the_rules_of_transformers_let_a_cut_prefix_beat_a_finished_one():
    model = chain(9) | {"": {"$": 0.1, "a": 0.9}}
    assert texts(search(model, max_length=2)) == [""]
    assert texts(search(model, max_length=2, stop="transformers")) == ["a a"]


def test_the_stop_rules_differ_in_how_long_they_look():
    early = {"": {"$": 0.5, "a": 0.3, "b": 0.2}, "a": {"$": 0.9, "a": 0.1}}
    model = chain(30) | early
    assert search(model, alpha=1, beam_width=2, stop="first").text == "a"
    assert search(model, alpha=1, beam_width=2, stop="transformers").text == "a"
    assert search(model, alpha=1, beam_width=2, stop="safe").text == " ".join("a" * 30)


@pytest.mark.parametrize("variety", [{}, {"groups": 4}, {"sample": True}])
def test_a_cap_on_rows_changes_nothing(variety):
    model, rows = toys.random_model(12), []
    counted = FunctionScorer(lambda xs, ps: rows.append(len(ps)) or model.next_log_probs(xs, ps), 0)
    options = {"beam_width": 64, "n_best": 10, "max_length": 5} | variety
    capped = beam_search(counted, [1, 2], max_rows=8, **options)
    assert max(rows) == 8
    assert list(map(outcome, capped)) == list(map(outcome, beam_search(model, [1, 2], **options)))


@given(MODELS, SEEDS, OBJECTIVES, st.integers(1, 6))
def test_a_beam_that_holds_everything_equals_brute_force(model, seed, options, n_best):
    (result,) = beam_search(model, [seed], beam_width=1000, n_best=n_best, **options)
    toys.assert_exact(result, toys.brute_force(model, seed, **options), n_best)


@given(MODELS, SEEDS, OBJECTIVES, st.integers(1, 4), st.sampled_from(STOPS), st.integers(1, 2))
def test_a_narrow_beam_tells_the_truth(model, seed, options, width, stop, groups):
    beam = {"beam_width": width * groups, "groups": groups, "stop": stop, "n_best": 2}
    (result,) = beam_search(model, [seed], **beam, **options)
    toys.assert_truthful(result, toys.brute_force(model, seed, **options))


@given(SEEDS, st.sampled_from([0, 0.7, 3]), st.sampled_from(STOPS))
def test_width_one_is_greedy(seed, alpha, stop):
    model, tokens = toys.random_model(4), ()
    while 0 not in tokens and len(tokens) < 20:
        tokens += (int(model.next_log_probs([seed], [tokens]).argmax()),)
    (result,) = beam_search(model, [seed], beam_width=1, alpha=alpha, stop=stop, max_length=20)
    assert result.hypotheses[0].tokens == tokens


@given(SEEDS, st.sampled_from([3, 256, 700]), st.integers(1, 900), st.sampled_from(["f4", "f8"]))
def test_top_equals_a_stable_sort(seed, width, count, dtype):
    random = np.random.default_rng(seed)
    values = random.choice([-np.inf, *-random.random(50)], (4, width)).astype(dtype) + 5
    totals, shift = -random.integers(0, 2, 3) * 0.5, np.full(4, 5.0)
    found = Table(values, shift).top(1, totals, count)
    sums = (totals[:, None] + (values[1:] - shift[1:, None])).ravel()
    order = np.argsort(-sums, kind="stable")[: min(count, np.isfinite(sums).sum())]
    assert (found.rows * width + found.tokens).tolist() == order.tolist()


@pytest.mark.parametrize("find", [beam_search, astar_search])
def test_hypotheses_carry_token_scores_and_extras(find):
    scorer = FunctionScorer(lambda xs, ps: (LATTICE.next_log_probs(xs, ps), list(ps)), 0)
    options = {"beam_width": 0} if find is astar_search else {}
    best = find(scorer, [M2], alpha=0, **options)[0].hypotheses[0]
    assert best.token_log_probs == pytest.approx([math.log(0.8), math.log(0.8), 0])
    assert best.extras == ((), (1,), (1, 2))


def test_the_models_array_is_never_written_to():
    table = np.log(np.full((1, 2), 0.5))
    beam_search(FunctionScorer(lambda *_: table, 0), [0], beam_width=1, min_length=2, max_length=4)
    assert np.isfinite(table).all()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (np.full((1, 4), 0.25), "no log-probability: take the logarithm"),
        (np.zeros(4), r"shape \(4,\); expected \(1, vocabulary\)"),
        (np.zeros((2, 4)), r"shape \(2, 4\)"),
        (None, "not return an array of numbers"),
        ((np.zeros((1, 4)), [1, 2]), "2 extras for 1 rows"),
        (np.zeros((1, 2)), "end token 3 is outside"),
    ],
)
def test_a_wrong_answer_from_the_model_is_named(answer, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(FunctionScorer(lambda *_: answer, 3), [0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"beam_width": 0}, "beam_width must be"),
        ({"beam_width": 2.5}, "beam_width must be"),
        ({"beam_width": 10**9}, "from 1 to 100,000"),
        ({"alpha": math.nan}, "alpha must be"),
        ({"stop": "never"}, "stop must be one of"),
        ({"min_length": 5, "max_length": 4}, "over max_length"),
        ({"groups": 3}, "multiple of groups"),
        ({"temperature": 2}, "unknown option temperature"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(LATTICE, [M1], **options)


def test_common_slips_are_named():
    with pytest.raises(BeamstarError, match="inputs must be a list"):
        beam_search(LATTICE, "text")
    with pytest.raises(BeamstarError, match="wrap a function in FunctionScorer"):
        beam_search(print, [1])
    assert beam_search(LATTICE, []) == []
