import math
import weakref

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, M3, MODELS, OBJECTIVES, SEEDS

from beamstar import BeamstarError, Scorer, astar_search, beam_search

PRUNES = st.sampled_from(["total", "normalized", "shortest"])
SHAPES = st.fixed_dictionaries(
    {"beam_width": st.integers(0, 2), "expand_batch": st.integers(1, 5), "max_rows": st.just(2)}
)


def best_to_come(model, seed, max_length):
    """The exact heuristic: the highest log-probability that each prefix can still add."""

    def rest(prefix):
        if len(prefix) == max_length:
            return -math.inf
        row = model.next_log_probs([seed], [prefix])[0]
        return max(p + (0 if t in model.end_ids else rest((*prefix, t))) for t, p in enumerate(row))

    return lambda _, prefixes: [rest(prefix) + 1e-9 for prefix in prefixes]


@given(MODELS, SEEDS, OBJECTIVES, SHAPES, st.integers(1, 5))
def test_it_equals_brute_force(model, seed, options, shape, n_best):
    (result,) = astar_search(model, [seed], n_best=n_best, **shape, **options)
    toys.assert_exact(result, toys.brute_force(model, seed, **options), n_best)


@given(MODELS, SEEDS, OBJECTIVES, SHAPES)
def test_an_admissible_heuristic_keeps_it_exact(model, seed, options, shape):
    guide = {"heuristic": best_to_come(model, seed, options["max_length"]), "admissible": True}
    (result,) = astar_search(model, [seed], n_best=2, **guide, **shape, **options)
    toys.assert_exact(result, toys.brute_force(model, seed, **options), 2)


@given(MODELS, SEEDS, OBJECTIVES, SHAPES, PRUNES, st.integers(1, 4), st.integers(1, 12))
def test_it_tells_the_truth_on_a_budget(model, seed, options, shape, prune, states, expanded):
    budget = {"prune": prune, "max_states": states, "max_expanded": expanded}
    (result,) = astar_search(model, [seed], **budget, **shape, **options)
    truth = toys.brute_force(model, seed, **options)
    toys.assert_truthful(result, truth)
    assert result.bound is not None or not truth


@given(MODELS, SEEDS, OBJECTIVES, SHAPES)
def test_an_undeclared_heuristic_gives_no_false_proof(model, seed, options, shape):
    def wild(_, prefixes):
        return [-3.0 * (sum(prefix) % 4) for prefix in prefixes]

    (result,) = astar_search(model, [seed], heuristic=wild, **shape, **options)
    toys.assert_truthful(result, toys.brute_force(model, seed, **options))


def test_a_heuristic_saves_work_and_counts_only_when_declared():
    model, options = toys.random_model(5), {"min_length": 4, "max_length": 5, "alpha": 0}
    options |= {"beam_width": 0, "expand_batch": 1}
    (blind,) = astar_search(model, [3], **options)
    options["heuristic"] = best_to_come(model, 3, 5)
    (guess,), (proof,) = (astar_search(model, [3], admissible=a, **options) for a in (False, True))
    assert blind.hypotheses == guess.hypotheses == proof.hypotheses
    assert (guess.optimal, proof.optimal) == (False, True)
    assert proof.expanded < blind.expanded


def test_it_beats_the_beam_that_it_starts_from():
    assert beam_search(LATTICE, [M3], beam_width=1, alpha=0)[0].text == "a b"
    (result,) = astar_search(LATTICE, [M3], beam_width=1, alpha=0)
    assert (result.text, result.optimal, result.stop_reason) == ("", True, "proved")
    assert result.bound == pytest.approx(math.log(0.3))


@pytest.mark.parametrize(
    ("prune", "survivor"), [("total", "b"), ("normalized", "a a a"), ("shortest", "a a a")]
)
def test_what_each_pruning_rule_keeps(prune, survivor):
    model = {"": {"a": 0.4, "b": 0.3, "c": 0.3}, "a": {"a": 0.5, "b": 0.5}, "aa": {"a": 1}}
    model |= {"c": {}, "ab": {}}
    options = {"max_states": 2, "beam_width": 0, "expand_batch": 1, "alpha": 0}
    (result,) = astar_search(LATTICE, [model], prune=prune, **options)
    assert result.text == survivor


def test_max_states_bounds_the_states_that_stay_alive():
    alive, most = weakref.WeakSet(), []

    class State:
        def __init__(self):
            alive.add(self)

    class Flat(Scorer):
        end_ids = (0,)

        def start(self, inputs):
            return [State() for _ in inputs]

        def advance(self, states, tokens):
            return [State() for _ in states]

        def log_probs(self, states):
            most.append(len(alive))
            return np.tile([-90.0, -0.5, -0.9], (len(states), 1))

    (result,) = astar_search(Flat(), [0], max_states=20, max_expanded=500, expand_batch=4, alpha=0)
    assert result.expanded > 500
    assert max(most) <= 20 + 3 * 4


@pytest.mark.parametrize(("answer", "cause"), [([0, 0, 0], "shape"), ([math.nan], "NaN")])
def test_a_bad_heuristic_is_named(answer, cause):
    with pytest.raises(BeamstarError, match=f"heuristic.*{cause}"):
        astar_search(LATTICE, [M3], heuristic=lambda *_: answer, beam_width=0)
