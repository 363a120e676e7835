"""A model's file is overwritten while the model is in use."""

import gc
import os
import shutil
import subprocess
import sys
import threading

import pytest
from ngram_reference import zipf_lines

from beamstar import BeamstarError, NgramModel
from beamstar.ngram.formats import dispatch, mapping

TEXTS = zipf_lines(20)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")


@pytest.fixture
def path(tmp_path):
    NgramModel.train(zipf_lines(2000), 3).save(tmp_path / "model")
    NgramModel.train(["w1 w2"], 2).save(tmp_path / "other")
    os.utime(tmp_path / "model", (0, 0))
    return tmp_path / "model"


@pytest.fixture
def leased(path, monkeypatch):
    monkeypatch.setattr(mapping, "SMALL_FILE", 0)
    if mapping.mapping_of(NgramModel.load(path).trie.word) is None:
        pytest.skip("this file system has no leases")
    return path


def overwrite(path):
    shutil.copyfile(path.with_name("other"), path)  # In place, as `cp` does.


def scores(model):
    return model.score_batch(TEXTS).tolist(), model.next_log_probs("w1").tolist()


@pytest.mark.parametrize("small", [mapping.SMALL_FILE, 0], ids=["small", "no lease"])
def test_a_copied_model_is_kept(path, monkeypatch, small):
    monkeypatch.setattr(mapping, "SMALL_FILE", small)
    monkeypatch.setattr(mapping.MappedFile, "take_lease", lambda _: False)
    before = scores(model := NgramModel.load(path))
    overwrite(path)
    assert scores(model) == before


@on_linux
def test_a_mapped_model_is_kept_while_it_scores(leased):
    before = scores(model := NgramModel.load(leased))
    (writer := threading.Thread(target=overwrite, args=[leased])).start()
    while writer.is_alive():
        assert scores(model) == before
    assert scores(model) == before
    assert NgramModel.load(leased).order == 2


@on_linux
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_keeps_it_too(leased):
    before = scores(model := NgramModel.load(leased))
    if not (child := os.fork()):
        try:
            overwrite(leased)
            os._exit(scores(model) != before)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert scores(model) == before


@on_linux
def test_a_dropped_model_holds_no_writer_back(leased):
    model = NgramModel.load(leased)
    with pytest.raises(BlockingIOError):
        os.open(leased, os.O_WRONLY | os.O_NONBLOCK)
    del model
    gc.collect()
    overwrite(leased)
    assert not [
        link for link in os.scandir("/proc/self/fd") if os.path.realpath(link) == str(leased)
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses the write")
def test_a_model_that_cannot_be_kept_stops_with_the_cause(path, monkeypatch):
    monkeypatch.setattr(mapping, "SMALL_FILE", 0)
    monkeypatch.setattr(mapping.MappedFile, "take_lease", lambda _: False)
    model = NgramModel(dispatch.read_model(path, None, None, copy_limit=0))
    other_view = model.with_tokenizer("whitespace")
    scores(model)
    overwrite(path)
    for use in (model.score, model.next_log_probs, model.word_scores, other_view.score):
        with pytest.raises(BeamstarError, match="model: the model was overwritten"):
            use("w1")
    with pytest.raises(BeamstarError, match="overwritten"):
        model.score_batch(TEXTS)


@on_linux
def test_moving_a_new_file_over_it_changes_nothing(leased):
    before = scores(model := NgramModel.load(leased))
    os.replace(leased.with_name("other"), leased)
    assert scores(model) == before


@on_linux
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_child_keeps_it_when_its_parent_overwrites_it_at_once(leased):
    before = scores(model := NgramModel.load(leased))
    wait, done = os.pipe()
    if not (child := os.fork()):
        try:
            os.read(wait, 1)
            os._exit(scores(model) != before)
        finally:
            os._exit(2)
    overwrite(leased)
    os.write(done, b".")
    assert os.waitpid(child, 0)[1] == 0


@on_linux
@pytest.mark.slow
def test_a_slow_exit_prints_nothing(leased):
    program = (
        "import atexit, sys, time; atexit.register(time.sleep, 0.3);"
        "from beamstar.ngram.formats import mapping; mapping.SMALL_FILE = 0;"
        "kept = mapping.file_bytes(open(sys.argv[1], 'rb'), 'model')"
    )
    done = subprocess.run([sys.executable, "-c", program, leased], capture_output=True, check=True)
    assert done.stderr == b""
