import gzip
import math

import pytest
from ngram_reference import C1, count_ngrams, entries_of, zipf_lines

from beamstar import BeamstarError, BeamstarWarning, NgramModel
from beamstar.ngram.formats import chunks

LINES = [*zipf_lines(300), "w1 <unk> w2"]


@pytest.fixture(autouse=True, params=[0, math.inf], ids=["kernel", "python"])
def reader(request, monkeypatch):
    monkeypatch.setattr(chunks, "MIN_KERNEL_BYTES", request.param)


def write_counts(folder, counts, order, scale=1):
    """In Google's layout, with two files for each order above the first."""
    for length in range(1, order + 1):
        lines = sorted(
            f"{' '.join(word.upper() if word[0] == '<' else word for word in ngram)}\t{n * scale}\n"
            for ngram, n in counts.items()
            if len(ngram) == length
        )
        parts = {f"{length}gm-0000.gz": lines[:3], f"{length}gm-0001.gz": lines[3:]}
        (folder / f"{length}gms").mkdir()
        (folder / f"{length}gms" / f"{length}gm.idx").write_text("an index of the files\n")
        for name, part in (
            parts.items() if length > 1 else [("vocab.gz", lines), ("vocab_cs.gz", lines)]
        ):
            (folder / f"{length}gms" / name).write_bytes(gzip.compress("".join(part).encode()))
    return folder


def test_counts_above_32_bits_give_the_model_that_training_gives(tmp_path):
    model = NgramModel.load(write_counts(tmp_path, count_ngrams(LINES, 4), 4, scale=2**33))
    trained = NgramModel.train(LINES, 4)
    texts = [*LINES[-20:], *zipf_lines(20, seed=3)]
    assert model.ngram_counts == trained.ngram_counts
    assert model.total_count == trained.total_count * 2**33
    assert model.score_batch(texts) == pytest.approx(trained.score_batch(texts), abs=1e-4)


def test_keeping_some_words_changes_no_score(tmp_path):
    whole = NgramModel.from_web1t(write_counts(tmp_path, count_ngrams(LINES, 4), 4), factor=0.3)
    texts = [*LINES[:4], "w1 never-seen w2", "w2 w2 w1 w2"]
    part = NgramModel.from_web1t(tmp_path, " ".join(texts).split(), factor=0.3)
    assert sum(part.ngram_counts) < sum(whole.ngram_counts) / 2
    assert part.score_batch(texts).tolist() == whole.score_batch(texts).tolist()


def test_an_ngram_whose_history_has_no_count_is_left_out(tmp_path):
    counts = count_ngrams(C1, 4)
    del counts[("<s>", "a")]
    with pytest.warns(BeamstarWarning, match="left out 4 n-grams"):
        model = NgramModel.load(write_counts(tmp_path, counts, 4))
    full = entries_of(NgramModel.train(C1, 4))
    assert entries_of(model).keys() == {ngram for ngram in full if ngram[:2] != ("<s>", "a")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a b\t1\na c\tmany\n", "2gm-0000.gz, line 2: expected a count above 0, found 'many'"),
        (b"a b\t0\n", "line 1: expected a count above 0"),
        (b"a b c\t1\n", "line 1: expected a 2-gram and a count"),
        (b"a zz\t1\n", "line 1: 'zz' is not among the 1-grams"),
        (b"b c\t1\n", r"2gm-0001.gz, line \d: this 2-gram is listed twice"),
        (gzip.compress(b"a b\t1\n", mtime=0)[:-4], "2gm-0000.gz: damaged or cut short"),
        (None, "2gms/2gm-0000.gz is missing"),
    ],
)
def test_a_bad_folder_gives_the_file_and_the_cause(tmp_path, content, message):
    path = write_counts(tmp_path, count_ngrams(C1, 2), 2) / "2gms" / "2gm-0000.gz"
    path.unlink()
    if content:
        path.write_bytes(content)
    with pytest.raises(BeamstarError, match=message):
        NgramModel.load(tmp_path)


@pytest.mark.slow
def test_the_command_keeps_words(cli, tmp_path):
    write_counts(tmp_path, count_ngrams(C1, 2), 2)
    (tmp_path / "words").write_text("a b\n")
    cli("lm", "convert", tmp_path, tmp_path / "model", "--keep-words", tmp_path / "words")
    model = NgramModel.load(tmp_path / "model")
    assert "c" not in model.vocabulary
    assert model.score("a b") == pytest.approx(math.log(1 / 6))
