"""Models and estimators that release 0.1.0 wrote still open, and mean the same."""

import pickle

import pytest
from release import calls, toy
from release.compare import differences, plain

import beamstar

OPENERS = {
    "load": lambda: beamstar.NgramModel.load(toy.MODEL, verify=True),
    "load_model": lambda: beamstar.load_model(toy.MODEL),
    "pickle": lambda: pickle.loads((toy.FIXTURES / "model.pickle").read_bytes()),
    "pickled again": lambda: pickle.loads(pickle.dumps(toy.ngram())),
}


@pytest.mark.parametrize("how", OPENERS)
def test_a_model_scores_as_it_did(how):
    model = OPENERS[how]()
    assert isinstance(model, beamstar.NgramModel)
    assert differences(toy.stored("results")["stupid backoff"], plain(calls.describe(model))) == []


def test_an_estimator_opens_and_saves(tmp_path):
    estimator, stored = beamstar.LengthEstimator.load(toy.ESTIMATOR), toy.stored("length")
    assert (estimator.ratios, list(estimator.weights)) == (stored["ratios"], stored["weights"])
    estimator.save(tmp_path / "again.json")
    assert beamstar.LengthEstimator.load(tmp_path / "again.json") == estimator


def test_an_estimator_gives_the_length_that_it_did():
    options = {"kind": "stopwords", "stop_words": ["the", "on"], "estimator": toy.ESTIMATOR}
    found = beamstar.recover("cat ran home", toy.MODEL, **options)
    assert (found.text, found.hypotheses[0].inserted) == ("the the cat ran home", (0, 1))
