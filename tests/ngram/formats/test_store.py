import gzip
from pathlib import Path

import pytest
from ngram_reference import C1, entries_of

from beamstar import BeamstarError, NgramModel
from beamstar.ngram.formats import store
from beamstar.ngram.loading import load_ngram

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "version-1.ngram.gz"


def test_version_1_is_still_read():
    """The fixture is from `lm train --order 3` on these lines."""
    model = NgramModel.load(VERSION_1)
    trained = NgramModel.train([*C1, "Extraordinarily naïve."], 3)
    assert model.contents.traits == trained.contents.traits
    assert entries_of(model).keys() == entries_of(trained).keys()
    for text in ("a b", "Extraordinarily naïve zz"):
        assert model.score_batch([text])[0] == pytest.approx(trained.score(text))


def test_a_model_is_read_only(tmp_path):
    NgramModel.train(C1, 3).save(tmp_path / "model")
    model = load_ngram(tmp_path / "model")
    assert not any(array.flags.writeable for array in model.trie[:-1])
    model.save(tmp_path / "model")
    assert load_ngram(model).score("a b") == load_ngram(tmp_path / "model").score("a b")


def flip(data, place):
    return data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "the file is empty"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: flip(data, 16), "format version 5"),
        (lambda data: flip(data, 60), "its header is wrong"),
        (lambda data: flip(data, 4700), "its checksum is wrong"),
        (lambda data: b"\x89PNG\r\n" + data, "not an n-gram model"),
        (lambda data: b"Some prose.\n" * 200_000, "not an n-gram model"),
        (lambda data: b"\x11\0\0\0Darpa Trigram LM\0", "DMP"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, damage, message):
    (tmp_path / "model").write_bytes(damage(gzip.decompress(VERSION_1.read_bytes())))
    with pytest.raises(BeamstarError, match=f"model: .*{message}"):
        NgramModel.load(tmp_path / "model")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_no_more_is_read_than_the_header_promises(tmp_path, pack):
    endless = gzip.compress(bytes(2**20)) * 8000 if pack is gzip.compress else b"more"
    (tmp_path / "model").write_bytes(pack(gzip.decompress(VERSION_1.read_bytes())) + endless)
    with pytest.raises(BeamstarError, match="goes on past its 8,192 bytes"):
        NgramModel.load(tmp_path / "model")


def test_a_very_large_file_is_checked_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHECKED_SIZE", 0)
    (tmp_path / "model").write_bytes(flip(gzip.decompress(VERSION_1.read_bytes()), 4700))
    assert NgramModel.load(tmp_path / "model").order == 3
    with pytest.raises(BeamstarError, match="checksum"):
        NgramModel.load(tmp_path / "model", verify=True)


@pytest.mark.slow
def test_what_is_no_model(tmp_path, cli):
    assert "gone: No such file" in cli("lm", "info", tmp_path / "gone", status=2).stderr
    with pytest.raises(BeamstarError, match="a folder, but not one of Web 1T counts"):
        load_ngram(tmp_path)
    with pytest.raises(BeamstarError, match="not a int"):
        load_ngram(3)
