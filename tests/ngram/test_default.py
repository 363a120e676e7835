import logging
import math
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ngram_reference import entries_of, zipf_lines

from beamstar import BeamstarWarning, NgramModel
from beamstar.ngram.default import default_model
from beamstar.ngram.default_file import open_cached, source_path
from beamstar.ngram.loading import load_ngram

LOG_BASE = math.log(1.0001)


def write_sphinx(model, folder):
    pocketsphinx = pytest.importorskip("pocketsphinx")
    model.save(folder / "model.arpa")
    theirs = pocketsphinx.NGramModel.readfile(str(folder / "model.arpa"))
    theirs.write(str(folder / "model.lm.bin"), theirs.str_to_type("bin"))
    return folder / "model.lm.bin"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    model = NgramModel.train(zipf_lines(400), 3, "kneser-ney")
    return write_sphinx(model, tmp_path_factory.mktemp("sphinx"))


def test_the_default_model_scores_as_pocketsphinx_does():
    pocketsphinx = pytest.importorskip("pocketsphinx")
    model, theirs = default_model(), pocketsphinx.NGramModel.readfile(str(source_path()))
    assert load_ngram(None) is load_ngram("default") is model
    assert (model.tokenizer, model.casing, model.knows_punctuation) == ("words", "lower", False)
    text = "please send me the report by friday and i would like to know what you think of it"
    chance = random.Random(0)
    words = [*text.split(), *chance.choices(text.split(), k=300)]
    words += filter(str.isalpha, chance.choices(model.vocabulary, k=300))
    scores, words = model.word_scores(" ".join(words)), ["<s>", *words, "</s>"]
    assert {score.order for score in scores} == {1, 2, 3}
    for place, score in enumerate(scores, 1):
        expected = theirs.prob(words[max(0, place - 2) : place + 1][::-1]) * LOG_BASE
        assert score.log_prob == pytest.approx(expected, abs=3e-4)
    assert model.score("Please, send me the REPORT!") == model.score("please send me the report")
    assert -30 < model.word_scores("zzzz")[0].log_prob < model.trie.log_prob[3:72000].min()


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_sphinx_files_of_any_order(order, tmp_path):
    model = NgramModel.train(zipf_lines(400), order, "kneser-ney")
    ours, back = entries_of(model), entries_of(NgramModel.load(write_sphinx(model, tmp_path)))
    assert back.keys() == ours.keys()
    assert all(back[ngram] == pytest.approx(ours[ngram], abs=1e-3) for ngram in ours)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:30_000] + b"oops" + data[30_004:]],
)
def test_a_damaged_cache_is_made_again(source, tmp_path, caplog, damage):
    caplog.set_level(logging.INFO, "beamstar")
    logging.getLogger("beamstar").propagate = True
    open_cached(source, tmp_path)
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    open_cached(source, tmp_path)
    assert len(caplog.records) == 1 and "Preparing" in caplog.text
    path.write_bytes(damage(whole))
    open_cached(source, tmp_path)
    assert path.read_bytes() == whole and "damaged" in caplog.text


def test_a_cache_that_cannot_be_written_costs_only_a_note(source, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(BeamstarWarning, match="BEAMSTAR_CACHE"):
        assert NgramModel(open_cached(source, tmp_path / "file" / "cache")).order == 3


@pytest.mark.slow
def test_two_first_runs_at_once(cli, tmp_path):
    def run(_):
        return cli("lm", "info", "default", env={"BEAMSTAR_CACHE": str(tmp_path / "new")}).stdout

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, range(2))
    assert first == second and "72,548" in first
    (name,) = os.listdir(tmp_path / "new")
    assert NgramModel.load(Path(tmp_path, "new", name), verify=True).order == 3
