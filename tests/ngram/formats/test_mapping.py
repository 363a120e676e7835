"""A model's file is overwritten while the model is in use."""

import os
import shutil
import sys

import pytest
from ngram_reference import zipf_lines

from beamstar import BeamstarError, NgramModel
from beamstar.ngram.formats import dispatch

TEXTS = zipf_lines(20)
not_on_windows = pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses the write")


@pytest.fixture
def path(tmp_path):
    NgramModel.train(zipf_lines(2000), 3).save(tmp_path / "model")
    NgramModel.train(["w1 w2"], 2).save(tmp_path / "other")
    os.utime(tmp_path / "model", (0, 0))
    return tmp_path / "model"


def overwrite(path):
    shutil.copyfile(path.with_name("other"), path)  # In place, as `cp` does.


def scores(model):
    return model.score_batch(TEXTS).tolist(), model.next_log_probs("w1").tolist()


def mapped(path):
    return NgramModel(*dispatch.read_model(path, None, None, copy_limit=path.stat().st_size - 1))


def test_a_copied_model_is_kept(path):
    before = scores(model := NgramModel.load(path))
    overwrite(path)
    assert scores(model) == before


@not_on_windows
def test_a_mapped_model_stops_with_the_cause(path):
    model = mapped(path)
    other_view = model.with_tokenizer("whitespace")
    scores(model)
    overwrite(path)
    for use in (model.score, model.next_log_probs, model.word_scores, other_view.score):
        with pytest.raises(BeamstarError, match="model: the model was overwritten"):
            use("w1")
    with pytest.raises(BeamstarError, match="overwritten"):
        model.score_batch(TEXTS)


@not_on_windows
def test_moving_a_new_file_over_a_mapped_model_changes_nothing(path):
    before = scores(NgramModel.load(path))
    model = mapped(path)
    os.replace(path.with_name("other"), path)
    assert scores(model) == before
