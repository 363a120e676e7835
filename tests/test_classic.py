import math
import warnings

import numpy as np
import pytest
from toys import LATTICE, M2, chain

from beamstar import BeamstarError
from beamstar.classic import beam_search

START = 9


def callbacks(model):
    """The state is the prefix, as the digits of one number."""

    def initial(X):
        assert (X.dtype, X.shape) == (np.int32, (3, 1))
        return np.zeros((1, 2))

    def generate(X, previous, states):
        assert (X.dtype, previous.dtype, states.dtype) == (np.int32, np.int32, np.float32)
        assert (X.shape, states.shape) == ((3, 1), (len(previous), 2))
        new = states * 10 + np.where(previous == START, 0, previous)[:, None]
        prefixes = [tuple(map(int, str(int(state[0])).lstrip("0"))) for state in new]
        return new, np.exp(LATTICE.next_log_probs([model] * len(new), prefixes)), prefixes

    return initial, generate


@pytest.mark.parametrize("X", [[4, 5, 6], np.arange(3), np.arange(3)[:, None], np.ones(3)])
def test_nodes_are_as_in_the_usual_listing(X):
    with warnings.catch_warnings(action="error"):  # Most of the probabilities are zero.
        best, second = beam_search(*callbacks(M2), X, START, 0, beam_width=2, num_hypotheses=2)
    assert best.to_sequence_of_values() == [START, 1, 2, 0]
    assert best.to_sequence_of_extras() == [None, (), (1,), (1, 2)]
    assert [node.state[0] for node in best.to_sequence()] == [0, 0, 1, 12]
    assert (best.value, best.length, best.parent.value) == (0, 4, 2)
    assert best.cum_cost == pytest.approx(-math.log(0.64))
    assert second.to_sequence_of_values() == [START, 0]


def test_it_returns_the_best_prefix_at_max_length():
    (node,) = beam_search(*callbacks(chain(6)), [1, 2, 3], START, 0, max_length=3)
    assert node.to_sequence_of_values() == [START, 1, 1, 1]


def test_alpha_favours_longer_sequences():
    model = {"": {"$": 0.6, "a": 0.4}, "a": {"b": 1}}
    lengths = [
        beam_search(*callbacks(model), [1, 2, 3], START, 0, alpha=a)[0].length for a in (0, 1)
    ]
    assert lengths == [2, 4]


@pytest.mark.parametrize(
    ("X", "first", "answer", "cause"),
    [
        ([[1, 2]], (1, 2), None, "X must be a list"),
        ([0.5], (1, 2), None, "X must hold token ids"),
        ([1], (2,), None, r"not \(1, H\)"),
        ([1], (1, 2), (np.zeros((1, 2)), [[0.5, 0.5]]), "states, probabilities and extras"),
        ([1], (1, 2), (np.zeros((1, 3)), [[0.5, 0.5]], None), "states of shape"),
        ([1], (1, 2), (np.zeros((1, 2)), [[-0.7, -0.7]], None), "not logarithms"),
        ([1], (1, 2), (np.zeros((1, 2)), [[math.nan, 0.5]], None), "NaN"),
        ([1], (1, 2), (np.zeros((1, 2)), [[0.5, 0.5]], [1, 2]), "2 extras"),
    ],
)
def test_bad_callbacks_are_named(X, first, answer, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(lambda _: np.zeros(first), lambda *_: answer, X, 1, 0)
