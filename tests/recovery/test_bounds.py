"""The parts that proofs rest on, each against its slow reference."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import recovery_reference as slow
from hypothesis import given
from hypothesis import strategies as st
from recovery_reference import models, texts

from beamstar import recover
from beamstar.recovery.bounds import lagrangian as future
from beamstar.recovery.bounds import per_word, sinkhorn
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.graph.automaton import path_score, walk
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.solvers.local_search import local_search


def compiled(lm, words, **options):
    """The problem, and the path of each ordering."""
    problem = Recoverer(lm, RecoveryOptions(**options)).compile(words)
    counters = problem.space.counters
    symbols = [
        s
        for s, own_counter in enumerate(counters.own_counter)
        for _ in range(counters.counts[own_counter])
    ]
    return problem, [np.array(path) for path in sorted(slow.permutations(symbols))]


def any_multipliers(counters, seed):
    return np.append(
        [0.0, 0.0], np.random.default_rng(seed).normal(-2, 3, len(counters.counts) - 2)
    )


@given(lm=models, words=texts(5), seed=st.integers(0, 99), name=st.sampled_from("ABC"))
def test_admissible_heuristics_never_underestimate_a_prefix(lm, words, seed, name):
    problem, paths = compiled(lm, words, heuristic="admissible" if name == "A" else "lagrangian")
    automaton, counters = problem.space[:2]
    estimate = {
        "A": lambda: per_word.admissible(problem, lm),
        "B": lambda: future.lagrangian_bound(automaton, counters, new_halt()),
        "C": lambda: future.lagrangian(
            automaton, counters, any_multipliers(counters, seed), new_halt()
        ),
    }[name]()
    assert estimate.admissible
    for path in paths:
        weights, states = np.empty(len(path)), np.empty_like(path)
        total = walk(automaton, path, weights, states)
        for done, state in enumerate([automaton.start, *states]):
            h = future.estimate(estimate, state, len(path) - done)
            h -= estimate.cost[2 * path[:done]].sum()
            assert weights[:done].sum() + h >= total - 1e-9


@given(lm=models, words=texts(16, least=8), kind=st.sampled_from(["counts", "bigrams"]))
def test_a_table_that_is_cut_short_still_bounds(lm, words, kind):
    bag = Counter(pairwise(words)) if kind == "bigrams" else words
    exact = recover(bag, lm, kind=kind)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(future, "_TABLE_WORK", 0)
        patch.setattr(future, "_LEAST_ROWS", 4)
        rough = recover(bag, lm, kind=kind, beam_width=2)
    assert rough.bound >= exact.hypotheses[0].score - 1e-7


def test_multipliers_that_diverge_at_low_temperature_are_replaced(monkeypatch):
    monkeypatch.setattr(sinkhorn, "_FREEZING", ((1000.0, 1),))  # Real cases need a large model.
    lm, halt = slow.stupid_backoff_model(3, 3), new_halt()
    problem = Recoverer(lm, RecoveryOptions()).compile(random.Random(0).choices(slow.WORDS, k=60))
    automaton, counters = problem.space[:2]
    multipliers = sinkhorn.smooth(automaton, counters, halt).multipliers
    wild = future.lagrangian(automaton, counters, multipliers, halt)
    sound = future.lagrangian_bound(automaton, counters, halt)
    assert (
        future.estimate(wild, automaton.start, 60) > 0 > future.estimate(sound, automaton.start, 60)
    )


def test_keys_of_several_slots_merge_only_equal_bags():
    """A chain of 70 distinct pairs with two detours has four orders, and needs two slots."""
    words = [f"w{number}" for number in range(70)]
    words[10:10], words[50:50] = [*"abacad"], [*"ececd"]
    lm = slow.arpa_model(1, 3)
    result = recover(Counter(pairwise(words)), lm, kind="bigrams", n_best=50, breaks="off")
    assert result.optimal and tuple(words) in [h.tokens for h in result.hypotheses]
    for found in result.hypotheses:
        assert Counter(pairwise(found.tokens)) == Counter(pairwise(words))
        assert found.log_prob == pytest.approx(lm.score(found.text))


def test_local_moves_raise_a_shuffled_document():
    lm, rng = slow.stupid_backoff_model(3, 3), random.Random(0)
    problem = Recoverer(lm, RecoveryOptions(breaks="off")).compile(rng.choices(slow.WORDS, k=60))
    automaton, counters = problem.space[:2]
    path = np.repeat(np.arange(len(counters.own_counter)), counters.counts[counters.own_counter])
    rng.shuffle(path)
    better = local_search(
        problem.space, future.lagrangian_bound(automaton, counters, new_halt()), path, new_halt()
    )
    assert sorted(better) == sorted(path)
    assert path_score(automaton, better) > path_score(automaton, path) + 10


@given(lm=models, words=texts(6))
def test_greedy_appends_the_likeliest_unused_word(lm, words):
    tokens = recover(words, lm, search="greedy").hypotheses[0].tokens
    for place in range(len(tokens)):
        scores = [
            lm.word_scores(" ".join([*tokens[:place], word]))[place].log_prob
            for word in tokens[place:]
        ]
        assert scores[0] == pytest.approx(max(scores))
