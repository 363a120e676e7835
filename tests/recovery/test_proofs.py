"""The search from both ends and what it prunes by, on bags too large for brute force.

The reference is a beam that has no heuristic and drops nothing.
"""

import random
from collections import defaultdict
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pytest
import recovery_reference as slow
from hypothesis import given
from hypothesis import strategies as st

from beamstar import NgramModel, recover
from beamstar.recovery.bounds import lagrangian, ng_route
from beamstar.recovery.bounds.forward_backward import relax
from beamstar.recovery.bounds.sinkhorn import smooth
from beamstar.recovery.cancellation import OUT_OF_TIME, new_halt
from beamstar.recovery.graph.automaton import path_score, step_each, walk
from beamstar.recovery.graph.explicit import with_arcs, without_backoff
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.solvers import auto, bidirectional, deepening
from beamstar.recovery.solvers.beam import beam_pass
from beamstar.recovery.solvers.bidirectional import meet
from beamstar.recovery.solvers.iterated_local_search import iterated_local_search
from beamstar.recovery.solvers.labels import LABEL, sweep
from beamstar.recovery.solvers.local_search import local_search

WORDS = list("abcdefghijklmn")
CLOSE = 1e-7

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")


@lru_cache
def model(seed, order, smoothing):
    rng = random.Random(seed)
    lines = [" ".join(rng.choices(WORDS, k=rng.randint(3, 9))) for _ in range(40)]
    return NgramModel.train(lines, order, smoothing, "whitespace")


@st.composite
def problems(draw):
    """A model, a bag of 8 to 11 words of which most are single, and its options."""
    smoothing = draw(st.sampled_from(["stupid-backoff", "kneser-ney"]))
    lm = model(draw(st.integers(0, 3)), draw(st.sampled_from([2, 3, 5])), smoothing)
    rng = random.Random(draw(st.integers(0, 9999)))
    words = rng.sample([*WORDS, "a", "a", "b", "c"], rng.randint(8, 11))
    known = [{}, {}, {"starts_with": words[:2]}, {"ends_with": words[-2:]}, {"keep": [words[2:5]]}]
    return lm, words, {"breaks": rng.choice(["on", "off"]), **rng.choice(known)}


def solved(lm, words, options):
    """The space, the best path and its score."""
    space = Recoverer(lm, RecoveryOptions(**options)).compile(words).space
    multipliers = np.zeros(len(space.counters.counts))
    nothing = lagrangian.per_word(
        space.automaton, space.counters, multipliers, 0.0, admissible=False
    )
    exhaustive = beam_pass(space, nothing, 60_000, 1, -np.inf, new_halt())
    assert exhaustive.dropped == -np.inf
    path = next(exhaustive.paths())
    return space, path, path_score(space.automaton, path)


@given(
    problem=problems(),
    seed=st.integers(0, 99),
    noise=st.sampled_from([0.0, 1.0]),
    memory=st.sampled_from([0.0, 0.05, 0.2]),
    below=st.sampled_from([1e-6, 0.5, 6.0]),
)
def test_meeting_finds_the_best_whatever_the_multipliers_and_memory(
    problem, seed, noise, memory, below
):
    space, _, best = solved(*problem)
    counters, rng, floor = space.counters, np.random.default_rng(seed), best - below
    multipliers = smooth(space.automaton, counters, new_halt()).multipliers
    multipliers += rng.normal(0, noise, len(multipliers))
    relaxation = relax(
        without_backoff(space.automaton, len(space.label)), counters, multipliers, floor
    )
    automaton = with_arcs(relaxation.automaton, relaxation.through > floor)
    bits = np.unique(ng_route.single_words(automaton, counters))
    carried = (rng.random((len(automaton.target), len(bits))) < memory) @ bits
    tighter = relax(
        ng_route.with_memory(automaton, counters, carried)[0], counters, multipliers, floor
    )
    assert best - CLOSE <= tighter.bound <= relaxation.bound + CLOSE
    for each in (relaxation, tighter):
        met = meet(each, counters, floor, np.empty(1_000_000, LABEL), new_halt())
        assert met.is_complete
        assert path_score(space.automaton, met.paths[0]) == pytest.approx(best, abs=CLOSE)
        used = np.bincount(counters.own_counter[met.paths[0]], minlength=len(counters.counts))
        assert used.tolist() == counters.counts.tolist()
        cut = meet(each, counters, floor, np.empty(met.labels - 1, LABEL), new_halt())
        assert not cut.is_complete


def slow_sweep(side, start, key):
    """The best value of each (layer, state, key)."""
    found = {(0, start, key): 0.0}
    for number in range(1, len(side.limit)):
        by_state, layer = defaultdict(list), {}
        for (length, state, key), value in found.items():
            by_state[length, state].append((key, value))
        for state in np.flatnonzero(side.limit[number] < np.inf).tolist():
            unit, mask, limit = (
                int(side.unit[state]),
                int(side.mask[state]),
                side.limit[number, state],
            )
            for gain, source in side.arcs[
                side.first_arc[state] : side.first_arc[state + 1]
            ].tolist():
                for key, value in by_state[number - 1, source]:
                    label = number, state, key - unit
                    if key & mask and value + gain > layer.get(label, limit):
                        layer[label] = value + gain
        found = found | layer
    return found


@pytest.mark.parametrize("smoothing", ["stupid-backoff", "kneser-ney"])
def test_tiers_and_merging_lose_no_label(smoothing):
    space, _, best = solved(model(0, 2, smoothing), [*WORDS[:11], "a"], {})
    counters, halt, floor = space.counters, new_halt(), best - 5
    multipliers = smooth(space.automaton, counters, halt).multipliers
    dense = without_backoff(space.automaton, len(space.label))
    side, _ = bidirectional._sides(relax(dense, counters, multipliers, floor), counters, floor)
    labels, states = np.empty(100_000, LABEL), np.arange(len(dense.end))
    start = np.where(states == dense.start, 0.0, -np.inf)
    sweep(side, labels, start, np.full(len(states), counters.full[0]), halt)
    found = {}
    for layer, state in np.ndindex(side.limit.shape):
        for key, value in labels[side.first[layer, state] : side.first[layer, state + 1]].tolist():
            found[layer, state, key] = max(value, found.get((layer, state, key), value))
    assert np.diff(side.first).max() > 50  # Large enough to be sorted.
    assert found == slow_sweep(side, dense.start, int(counters.full[0]))


@given(problem=problems())
def test_each_arc_of_a_document_bounds_its_score(problem):
    space, path, best = solved(*problem)
    dense = without_backoff(space.automaton, len(space.label))
    multipliers = smooth(space.automaton, space.counters, new_halt()).multipliers
    weights, states = np.empty(len(path)), np.empty_like(path)
    walk(space.automaton, path, weights, states)
    sources = np.append(dense.start, states[:-1])
    assert step_each(dense, sources, path)[0] == pytest.approx(weights)
    through = relax(dense, space.counters, multipliers, best - 1e-6).through
    assert through[dense.first_arc[sources] + path].min() >= best - CLOSE


def test_memory_removes_a_loop_that_no_multipliers_can():
    lines = ["x y x y x y x y x y"] * 20 + ["a b c d"] * 20
    lm, halt = NgramModel.train(lines, 2, tokenizer="whitespace"), new_halt()
    words = list("abcdxy")
    space, _, best = solved(lm, words, {})
    dense, counters = without_backoff(space.automaton, len(space.label)), space.counters
    dual = smooth(space.automaton, counters, halt)
    carried = ng_route.looping_words(dense, counters, dual.flow(dense))
    automaton, _ = ng_route.with_memory(dense, counters, carried)
    loop = np.array([*map(Recoverer(lm, RecoveryOptions()).compile(words).texts.index, "xyx")])
    assert path_score(dense, loop) > path_score(automaton, loop) == -np.inf
    assert relax(automaton, counters, dual.multipliers, -np.inf).bound >= best - CLOSE


def test_every_stage_leaves_the_proof_true(monkeypatch):
    tightened, with_memory = [], ng_route.with_memory

    def spy(automaton, counters, carried):
        tightened.append(carried.any())
        return with_memory(automaton, counters, carried)

    monkeypatch.setattr(deepening, "with_memory", spy)
    monkeypatch.setattr(auto, "_FIRST_WIDTH", 1)
    monkeypatch.setattr(deepening, "_FIRST_DEPTH", 3.0)
    monkeypatch.setattr(deepening, "_SMALL_BUFFER", 30)
    monkeypatch.setattr(deepening, "_STAGES", [deepening._Stage(1, 1, np.inf)] * 2)

    @given(problem=problems(), width=st.sampled_from([None, None, 2, 8]))
    def check(problem, width):
        lm, words, options = problem
        exact = recover(words, lm, search="beam", heuristic="none", beam_width=60_000, **options)
        result = recover(words, lm, beam_width=width, **options)
        assert exact.optimal and (result.optimal or width)
        assert result.bound >= exact.bound - CLOSE
        assert not result.optimal or result.bound == pytest.approx(exact.bound, abs=CLOSE)

    check()
    assert sum(tightened) >= 10


def test_kicks_keep_the_index_and_reach_what_one_descent_misses():
    gains = []

    @given(problem=problems())
    def check(problem):
        space, _, best = solved(*problem)
        automaton, counters, halt = space.automaton, space.counters, new_halt()
        future = lagrangian.lagrangian_bound(automaton, counters, halt)
        first = next(beam_pass(space, future, 1, 1, -np.inf, halt).paths())
        first = local_search(space, future, first, halt)
        kicked = iterated_local_search(space, future, first, 50, halt)
        assert sorted(counters.own_counter[kicked]) == sorted(counters.own_counter[first])
        assert path_score(automaton, kicked) <= best + CLOSE
        gains.append(path_score(automaton, kicked) - path_score(automaton, first))

    check()
    assert min(gains) >= 0 and max(gains) > 0.1


def bigram_model(folder, words, unknown, bigrams):
    lines = ["\\data\\", f"ngram 1={len(words) + 3}", f"ngram 2={len(bigrams)}", "", "\\1-grams:"]
    lines += [f"{unknown}\t<unk>\t0", *(f"-2\t{word}\t-0.3" for word in ["<s>", "</s>", *words])]
    lines += ["", "\\2-grams:", *(f"{score}\t{a} {b}" for (a, b), score in bigrams.items())]
    (folder / "model.arpa").write_text("\n".join([*lines, "", "\\end\\", ""]))
    return NgramModel.load(folder / "model.arpa")


@pytest.mark.parametrize("unknown", [-99, -9999, -1e10])
def test_a_costly_unknown_word_changes_only_the_score(tmp_path, unknown):
    rng, words = random.Random(0), [f"w{number}" for number in range(22)]
    bigrams = {tuple(rng.sample(words, 2)): -rng.random() for _ in range(120)}
    usual = recover([*words, "zz"], bigram_model(tmp_path, words, -5, bigrams))
    (tmp_path / "costly").mkdir()
    lm = bigram_model(tmp_path / "costly", words, unknown, bigrams)
    costly = recover([*words, "zz"], lm)
    assert usual.optimal and costly.optimal
    assert costly.bound == pytest.approx(lm.score(usual.text), rel=1e-6)


def test_a_key_may_fill_all_its_bits(tmp_path):
    words = [f"w{number:02}" for number in range(64)]
    lm = bigram_model(tmp_path, words, -5, dict.fromkeys(pairwise(["<s>", *words]), -0.1))
    space = Recoverer(lm, RecoveryOptions(breaks="off")).compile(words).space
    counters, halt, floor = space.counters, new_halt(), lm.score(" ".join(words)) - 0.5
    assert deepening.can_meet(space) and counters.full[0] == 2**64 - 1
    multipliers = smooth(space.automaton, counters, halt).multipliers
    relaxation = relax(without_backoff(space.automaton, 64), counters, multipliers, floor)
    [path] = meet(relaxation, counters, floor, np.empty(100_000, LABEL), halt).paths
    assert path_score(space.automaton, path) == pytest.approx(floor + 0.5)


def test_a_long_bag_of_few_words_is_not_spelled_out():
    lm = slow.stupid_backoff_model(0, 6)
    space = Recoverer(lm, RecoveryOptions(breaks="on")).compile(slow.WORDS * 1000).space
    assert len(space.counters.full) == 1 and not deepening.can_meet(space)


def test_a_halt_during_a_round_leaves_a_true_bound(monkeypatch):
    words = slow.STORY.split()
    best = recover(words).bound

    def halting(side, labels, start, keys, halt):
        halt[0] = OUT_OF_TIME
        return sweep(side, labels, start, keys, halt)

    monkeypatch.setattr(bidirectional, "sweep", halting)
    result = recover(words)
    assert result.stop_reason == "time_limit" and not result.optimal
    assert result.bound >= best and result.expanded < 1_000


def test_a_long_sentence_is_proved_in_any_order_of_its_bag():
    words = slow.STORY.split()
    first, second = recover(words), recover(sorted(words))
    assert first.optimal and first.expanded > 20_000  # The first beams hold fewer.
    assert (first.hypotheses, first.expanded) == (second.hypotheses, second.expanded)
