import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, M3, SEEDS, chain, outcome

from beamstar import astar_search, beam_search

VARIETIES = st.sampled_from([{}, {"stop": "transformers"}, {"groups": 2}, {"sample": True}])


def tokens(prefixes):
    return [prefix.tokens for prefix in prefixes]


def test_an_observer_sees_what_was_kept_pruned_and_finished():
    steps = []
    beam_search(LATTICE, [M3], beam_width=2, n_best=2, alpha=0, observer=steps.append)
    assert [(s.number, tokens(s.kept), tokens(s.pruned), tokens(s.finished)) for s in steps] == [
        (1, [(1,)], [], [(0,)]),
        (2, [(1, 2), (1, 3)], [(1, 4)], []),
        (3, [], [], [(1, 2, 0), (1, 3, 0)]),
    ]


@given(SEEDS, VARIETIES, st.integers(1, 3))
def test_watching_changes_nothing_and_the_shared_prefix_only_grows(seed, variety, n_best):
    model, steps = toys.random_model(4), []
    options = {"beam_width": 2, "n_best": n_best, "min_length": 4, "max_length": 12} | variety
    (watched,) = beam_search(model, [seed], observer=steps.append, **options)
    assert outcome(watched) == outcome(beam_search(model, [seed], **options)[0])
    later = [step.shared for step in steps] + [watched.hypotheses[-1].tokens]
    assert all(after[: len(step.shared)] == step.shared for step, after in zip(steps, later[1:]))  # noqa: B905
    assert all(h.tokens[: len(steps[-1].shared)] == steps[-1].shared for h in watched.hypotheses)


def test_the_shared_prefix_streams_before_the_end():
    shared = []
    beam_search(LATTICE, [chain(3)], observer=lambda step: shared.append(step.shared))
    assert shared == [(1,), (1, 1), (1, 1, 1), (1, 1, 1, 0)]


def test_cancelling_ends_one_input_and_keeps_its_best_so_far():
    def impatient(step):
        if step.input == 0 and step.number == 3:
            step.cancel()

    first, second = beam_search(LATTICE, [chain(9), chain(5)], observer=impatient)
    assert (first.text, first.stop_reason, first.optimal) == ("a a a", "cancelled", False)
    assert (second.text, second.optimal) == ("a a a a a", True)


@pytest.mark.parametrize("seed", range(5))
def test_astar_can_be_watched_and_cancelled(seed):
    model, steps = toys.random_model(5), []
    options = {"max_length": 6, "min_length": 3, "max_states": 3, "expand_batch": 1}
    (watched,) = astar_search(model, [seed], observer=steps.append, **options)
    assert outcome(watched) == outcome(astar_search(model, [seed], **options)[0])
    assert any(step.pruned for step in steps)
    (cancelled,) = astar_search(model, [seed], observer=lambda step: step.cancel(), **options)
    assert cancelled.stop_reason == "cancelled"
    toys.assert_truthful(cancelled, toys.brute_force(model, seed, **options))
