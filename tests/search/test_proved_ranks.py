"""`proved_ranks` is never too high, and is as high as an exact search allows."""

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, MODELS, OBJECTIVES, SEEDS

from beamstar import astar_search, beam_search, constrain

N_BEST = st.integers(2, 6)
BEAMS = st.builds(
    lambda width, groups, **rest: {"beam_width": width * groups, "groups": groups, **rest},
    width=st.sampled_from([1, 2, 3, 8]),
    groups=st.sampled_from([1, 1, 2, 3]),
    stop=st.sampled_from(["safe", "first", "transformers", "auto"]),
)
BUDGETS = st.fixed_dictionaries(
    {
        "beam_width": st.integers(0, 3),
        "max_states": st.sampled_from([2, 5, 100]),
        "max_expanded": st.integers(1, 20),
    }
)


@given(MODELS, SEEDS, OBJECTIVES, BEAMS, BUDGETS, N_BEST)
def test_the_proved_ranks_are_the_best_in_order(model, seed, options, beam, budget, n_best):
    truth = toys.brute_force(model, seed, **options)
    toys.assert_truthful(beam_search(model, [seed], n_best=n_best, **beam, **options)[0], truth)
    toys.assert_truthful(astar_search(model, [seed], n_best=n_best, **budget, **options)[0], truth)


@given(SEEDS, OBJECTIVES, BEAMS, N_BEST)
def test_they_hold_under_a_required_phrase(seed, options, beam, n_best):
    model = toys.random_model(4)
    truth = toys.brute_force(model, seed, keep=lambda tokens: 2 in tokens, **options)
    scorer = constrain(model, require=[[2]])
    toys.assert_truthful(beam_search(scorer, [seed], n_best=n_best, **beam, **options)[0], truth)


@given(SEEDS, BEAMS, BUDGETS, N_BEST)
def test_under_a_pattern_they_count_texts_and_not_spellings(seed, beam, budget, n_best):
    model, options = toys.subword_model([b"a", b"b", b"ab"], None, False), {"max_length": 4}
    best = {}
    for score, tokens in toys.brute_force(model, seed, **options):
        best.setdefault(model.text_tokenizer.decode(tokens), score)
    truth = [text for text in best if text.startswith("a")]
    scorer, options["n_best"] = constrain(model, regex="a[ab]*"), n_best
    found = beam_search(scorer, [seed], **beam, **options)
    for result in found + astar_search(scorer, [seed], **budget, **options):
        assert toys.texts(result)[: result.proved_ranks] == truth[: result.proved_ranks]


@given(MODELS, SEEDS, OBJECTIVES, N_BEST)
def test_an_exact_search_proves_its_whole_list(model, seed, options, n_best):
    wanted = min(n_best, len(toys.brute_force(model, seed, **options)))
    for search, width in ((astar_search, 2), (beam_search, 400)):
        (result,) = search(model, [seed], n_best=n_best, beam_width=width, **options)
        assert result.proved_ranks == result.to_dict()["proved_ranks"] == wanted


def test_a_list_with_a_proved_best_need_not_be_proved():
    model = {"": {"a": 0.5, "b": 0.3, "c": 0.2}, "b": {"x": 0.5, "y": 0.5}}
    (result,) = beam_search(LATTICE, [model], beam_width=2, n_best=2, alpha=0)
    assert (toys.texts(result), result.optimal, result.proved_ranks) == (["a", "b x"], True, 1)
    (result,) = astar_search(LATTICE, [model], n_best=2, alpha=0)
    assert (toys.texts(result), result.proved_ranks) == (["a", "c"], 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_proves_no_rank(seed):
    (result,) = beam_search(LATTICE, [toys.M3], n_best=4, sample=True, seed=seed)
    assert len(result.hypotheses) == 4 and result.proved_ranks == 0
