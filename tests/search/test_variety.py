import math
from collections import Counter
from itertools import permutations

import pytest
import toys
from hypothesis import given
from scipy.stats import chisquare
from toys import LATTICE, M3, SEEDS, outcome, texts

from beamstar import beam_search
from beamstar.steering.constrain import constrain


def test_diverse_groups_do_not_collapse():
    model, options = {"": {"a": 0.9, "b": 0.1}}, {"beam_width": 2, "groups": 2, "n_best": 2}
    assert texts(beam_search(LATTICE, [model], diversity=100, **options)[0]) == ["a", "b"]
    assert texts(beam_search(LATTICE, [model], diversity=0, **options)[0]) == ["a"]


@given(SEEDS)
def test_each_group_starts_with_a_token_of_its_own(seed):
    options = {"beam_width": 8, "groups": 4, "n_best": 4, "diversity": 1e3, "max_length": 4}
    (result,) = beam_search(toys.random_model(12), [seed], min_length=1, **options)
    assert len({found.tokens[0] for found in result.hypotheses}) == 4


@pytest.mark.parametrize(
    ("scorer", "probabilities"),
    [
        (LATTICE, {"": 0.3, "a b": 0.28, "a c": 0.245, "a d": 0.175}),
        (constrain(LATTICE, ban="b"), {"": 0.3, "a c": 0.7 * 35 / 60, "a d": 0.7 * 25 / 60}),
    ],
)
@pytest.mark.slow
def test_samples_are_drawn_without_replacement(scorer, probabilities):
    options, draws = {"sample": True, "beam_width": 2, "n_best": 2}, 3000
    seen = Counter(
        tuple(texts(beam_search(scorer, [M3], seed=seed, **options)[0])) for seed in range(draws)
    )
    pairs = list(permutations(probabilities, 2))
    expected = [
        draws * probabilities[a] * probabilities[b] / (1 - probabilities[a]) for a, b in pairs
    ]
    assert set(seen) == set(pairs)
    assert chisquare([seen[pair] for pair in pairs], expected).pvalue > 0.01


def test_a_sample_follows_its_seed_and_not_its_batch():
    model, options = toys.random_model(6), {"sample": True, "n_best": 4, "max_length": 8}
    together = beam_search(model, [1, 2, 3], seed=5, **options)
    assert outcome(together[2]) == outcome(beam_search(model, [3], seed=5, **options)[0])
    assert texts(together[2]) != texts(beam_search(model, [3], seed=6, **options)[0])
    assert (together[0].optimal, together[0].bound) == (False, None)


def test_a_sample_larger_than_the_language_is_the_language():
    (result,) = beam_search(LATTICE, [M3], sample=True, n_best=9)
    assert sorted(texts(result)) == ["", "a b", "a c", "a d"]
    assert sum(math.exp(found.log_prob) for found in result.hypotheses) == pytest.approx(1)
