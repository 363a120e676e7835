"""How `recover` and `recover_all` take their arguments."""

import pickle
import sqlite3

import numpy as np
import pytest
import recovery_reference as slow

from beamstar import BeamstarError, FunctionScorer, recover, recover_all
from beamstar.recovery.options import RecoveryKeywords, RecoveryOptions


@pytest.fixture(scope="module")
def lm():
    return slow.stupid_backoff_model(0, 2)


@pytest.mark.parametrize("function", [recover, recover_all])
def test_options_are_checked_before_any_work(function):
    with pytest.raises(BeamstarError, match="did you mean beam_width"):
        function(["a"], "missing.lm", beam_widht=2)
    with pytest.raises(BeamstarError, match="beam width must be a whole number"):
        function(["a"], "missing.lm", beam_width=True)
    with pytest.raises(BeamstarError, match="observer must be a function"):
        function(["a"], "missing.lm", observer="page.html")


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_database_cursor_is_read_by_the_caller(lm, jobs):
    database = sqlite3.connect(":memory:")
    cursor = database.execute("VALUES ('a', 'b'), ('c', 'd')")
    found = [sorted(r.hypotheses[0].tokens) for r in recover_all(cursor, lm, jobs=jobs)]
    database.close()
    assert found == [["a", "b"], ["c", "d"]]


@pytest.mark.parametrize("one_bag", ["a b", {"a": 1, "b": 1}])
def test_one_bag_is_not_many(lm, one_bag):
    with pytest.raises(BeamstarError, match="bags must be a list"):
        recover_all(one_bag, lm)


def test_a_step_names_its_input(lm):
    steps = []
    list(recover_all(["a", "b", "c"], lm, observer=steps.append, jobs=2))
    finished = {step.input: step.finished[0].tokens for step in steps if step.finished}
    assert finished == {0: ("a",), 1: ("b",), 2: ("c",)}


def test_a_result_pickled_by_the_first_release_opens(request):
    result = pickle.loads(request.path.with_name("recovery-0.1.0.pickle").read_bytes())
    assert result.to_dict()["hypotheses"][0]["text"] == "the cat"


def likes_the_next_id(inputs, prefixes):
    rows = np.full((len(prefixes), 4), np.log(0.1))
    rows[np.arange(len(rows)), [(p[-1] + 1) % 4 if p else 1 for p in prefixes]] = np.log(0.7)
    return rows


def test_any_scorer_with_text_is_a_neural_model(lm):
    scorer = FunctionScorer(likes_the_next_id, 0, vocabulary=["</s>", "c", "a", "b"])
    assert recover("a b c", lm, neural=scorer, ngram_weight=0).text == "c a b"
    with pytest.raises(BeamstarError, match="cannot spell 'd'"):
        recover("a d", lm, neural=scorer)
    with pytest.raises(BeamstarError, match="tokens have text"):
        recover("a b", lm, neural=FunctionScorer(likes_the_next_id, 0))


def test_the_typed_keywords_are_the_options():
    assert RecoveryKeywords.__annotations__.keys() == RecoveryOptions.__annotations__.keys()
