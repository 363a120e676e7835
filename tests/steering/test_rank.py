import math

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, M3, SEEDS

from beamstar import BeamstarError, BeamstarWarning, rank
from beamstar.search.scorer import Limits

CHOICES = st.lists(st.lists(st.integers(2, 4), max_size=4), min_size=1, max_size=8)


@given(st.lists(SEEDS, max_size=3), CHOICES, st.booleans(), st.sampled_from([1, 3, 512]))
def test_it_equals_scoring_each_choice_alone(seeds, choices, end, max_rows):
    model, asked = toys.random_model(5, end_ids=(0, 1), holes=0.1), []
    score = model.next_log_probs
    model.next_log_probs = lambda xs, ps: (
        asked.append(list(zip(xs, ps, strict=True))) or score(xs, ps)
    )
    seeds = list(set(seeds))
    rankings = rank(model, seeds, choices, end=end, max_rows=max_rows, batch_size=2)
    for seed, ranked in zip(seeds, rankings, strict=True):
        assert sorted(choice.index for choice in ranked) == list(range(len(choices)))
        assert ranked == sorted(ranked, key=lambda choice: (-choice.log_prob, choice.index))
        total = sum(math.exp(choice.log_prob) for choice in ranked)
        for choice in ranked:
            tokens = choices[choice.index]
            rows = [score([seed], [tuple(tokens[:n])])[0] for n in range(len(tokens) + 1)]
            alone = sum(row[token] for row, token in zip(rows, tokens, strict=False))
            alone += np.logaddexp(*rows[-1][:2]) if end else 0
            assert choice.log_prob == pytest.approx(alone)
            assert choice.probability == pytest.approx(math.exp(alone) / (total or 1))
    rows = [row for call in asked for row in call]
    assert len(rows) == len(set(rows)) and all(len(call) <= max_rows for call in asked)


def test_text_keeps_its_spelling_and_its_place():
    with pytest.warns(BeamstarWarning, match="cannot spell 'zebra'"):
        (ranked,) = rank(LATTICE, [M3], ["a d", "zebra", "a  b"])
    assert [(c.index, c.text) for c in ranked] == [(2, "a  b"), (0, "a d"), (1, "zebra")]
    assert [c.probability for c in ranked] == pytest.approx([0.4 / 0.65, 0.25 / 0.65, 0])
    assert ranked[2].to_dict()["log_prob"] is None


def test_each_input_can_have_its_own_choices():
    own = rank(LATTICE, [M3, toys.M2], lambda model: ["a c"] if model is M3 else ["a", "a b"])
    assert [[choice.text for choice in ranked] for ranked in own] == [["a c"], ["a b", "a"]]


@pytest.mark.parametrize(
    ("choices", "cause"), [("a b", "not one string"), ([], "no choices"), (["zebra"], "spell")]
)
def test_bad_choices_are_named(choices, cause):
    with pytest.raises(BeamstarError, match=cause):
        rank(LATTICE, [M3], choices)


@pytest.mark.parametrize(("end", "most"), [(True, 3), (False, 4)])
def test_a_choice_past_the_context_is_named_before_any_model_call(end, most):
    model = toys.random_model(5)
    model.limits = lambda state: Limits(room=4)
    assert rank(model, [0], [[2] * most], end=end)[0][0].probability == 1
    model.next_log_probs = lambda *_: pytest.fail("the model was called")
    with pytest.raises(BeamstarError, match=rf"choice 2, \[3, .* {most + 1} tokens.* holds {most}"):
        rank(model, [0], [[2], [3] * (most + 1)], end=end)
