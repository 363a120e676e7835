"""Models, estimators, results and decoders that a release stored still open, and mean the same."""

import dataclasses
import pickle

import pytest
from release import calls, stored, toy
from release.compare import differences, plain

import beamstar

FIRST, SECOND = toy.FIXTURES, toy.FIXTURES / "ec5b228"
CONTENTS = toy.stored("ec5b228/contents")
MODELS = {FIRST: toy.stored("results")["stupid backoff"], SECOND: CONTENTS["model"]}
OPENERS = {
    "load": lambda folder: beamstar.NgramModel.load(folder / "model.ngram.gz", verify=True),
    "load_model": lambda folder: beamstar.load_model(folder / "model.ngram.gz"),
    "pickle": lambda folder: pickle.loads((folder / "model.pickle").read_bytes()),
    "pickled again": lambda folder: pickle.loads(pickle.dumps(OPENERS["pickle"](folder))),
}
each_release = pytest.mark.parametrize("folder", MODELS, ids=["f236ebe", "ec5b228"])


@each_release
@pytest.mark.parametrize("how", OPENERS)
def test_a_model_scores_as_it_did(how, folder):
    model = OPENERS[how](folder)
    assert isinstance(model, beamstar.NgramModel)
    assert differences(MODELS[folder], plain(calls.describe(model))) == []


@each_release
def test_an_estimator_opens_and_saves(folder, tmp_path):
    estimator, saved = (
        beamstar.LengthEstimator.load(folder / "length.json"),
        toy.stored(folder / "length"),
    )
    assert (estimator.ratios, list(estimator.weights)) == (saved["ratios"], saved["weights"])
    estimator.save(tmp_path / "again.json")
    assert beamstar.LengthEstimator.load(tmp_path / "again.json") == estimator


@each_release
def test_an_estimator_gives_the_length_that_it_did(folder):
    options = {"kind": "stopwords", "stop_words": ["the", "on"]}
    found = beamstar.recover("cat ran home", toy.MODEL, estimator=folder / "length.json", **options)
    assert (found.text, found.hypotheses[0].inserted) == ("the the cat ran home", (0, 1))


@pytest.mark.parametrize("name", stored.PICKLED)
def test_a_pickled_result_keeps_every_field(name):
    result = pickle.loads((SECOND / f"{name}.pickle").read_bytes())
    assert isinstance(result, beamstar.Result)
    assert differences(CONTENTS[name], plain(dataclasses.asdict(result))) == []
    assert result.proved_ranks == result.to_dict()["proved_ranks"] == int(result.optimal)
    texts = [hypothesis["text"] for hypothesis in result.to_dict()["hypotheses"]]
    assert texts == [hypothesis["text"] for hypothesis in CONTENTS[name]["hypotheses"]]


@pytest.mark.filterwarnings("ignore:the labels can spell only")
def test_a_saved_ctc_decoder_scores_as_it_did():
    decoder = beamstar.ctc.BeamSearchDecoderCTC.load_from_dir(SECOND / "decoder")
    assert differences(CONTENTS["decoder"], plain(stored.decoded(decoder))) == []
