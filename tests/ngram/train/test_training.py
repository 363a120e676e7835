import bz2
import gzip
import json
import lzma
import math
import os
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path

import ngram_reference as reference
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ngram_reference import C1, corpora, entries_of, sentences, zipf_lines

from beamstar import BeamstarError, BeamstarWarning, NgramModel
from beamstar.ngram.train import corpus, keys, smoothing, training

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@given(corpora, st.integers(1, 5), sentences, st.sampled_from([0.4, 0.1, 1]), st.integers(0, 2))
def test_stupid_backoff_equals_its_definition(lines, order, text, factor, threshold):
    prune = [0, threshold][:order]
    model = NgramModel.train(lines, order, tokenizer="whitespace", factor=factor, prune=prune)
    for sentence in (text, lines[0], f"{text} zz {lines[-1]}"):
        expected = reference.stupid_backoff(lines, order, sentence, factor, threshold)
        assert model.score(sentence) == pytest.approx(expected, abs=1e-4)


@given(corpora, st.integers(1, 5), sentences, st.integers(0, 2))
def test_kneser_ney_equals_its_definition(lines, order, text, threshold):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(smoothing, "find_discounts", lambda *_: None)
        model = NgramModel.train(lines, order, "kneser-ney", prune=[0, threshold][:order])
    for sentence in (text, lines[0], f"{text} zz {lines[-1]}"):
        expected = reference.kneser_ney(lines, order, sentence, threshold=threshold)
        assert model.score(sentence) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("name", "prune"), [("lmplz", [0]), ("lmplz-pruned", [0, 1, 1, 2])])
def test_kneser_ney_equals_lmplz(name, prune):
    """The fixtures are from `lmplz -o 4 [--prune 0 1 1 2]` on these lines."""
    with warnings.catch_warnings(action="error"):
        ours = entries_of(NgramModel.train(zipf_lines(400), 4, "kneser-ney", prune=prune))
    theirs = entries_of(NgramModel.load(FIXTURES / f"{name}.arpa.xz"))
    theirs[("<s>",)] = ours[("<s>",)][0], theirs[("<s>",)][1]  # It is never predicted.
    assert ours.keys() == theirs.keys()
    assert np.array(list(ours.values())) == pytest.approx(
        np.array([theirs[ngram] for ngram in ours]), abs=1e-5
    )


@pytest.mark.parametrize("order", [3, 5])
@pytest.mark.parametrize("lines", [C1, C1 * 1000, ["word"]], ids=["C1", "C1x1000", "one word"])
def test_kneser_ney_trains_on_small_data(lines, order):
    with pytest.warns(BeamstarWarning, match="fallback discounts") as notes:
        model = NgramModel.train(lines, order, "kneser-ney")
    assert len(notes) == 1
    for ngram in entries_of(model):
        row = model.with_tokenizer("whitespace").next_log_probs(" ".join(ngram))
        assert np.exp(row).sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("smoothing", ["stupid-backoff", "kneser-ney"])
@pytest.mark.parametrize("order", [1, 7, 20])
def test_any_order_trains_saves_and_loads(order, smoothing, tmp_path):
    lines = [*C1, " ".join("abc" * 9)]
    model = NgramModel.train(lines, order, smoothing)
    model.save(tmp_path / "model")
    loaded = NgramModel.load(tmp_path / "model")
    assert loaded.order == order and loaded.ngram_counts[-1] > 0
    assert loaded.score(lines[-1]) == model.score(lines[-1])


def test_backoff_stops_at_the_order():
    model = NgramModel.train(C1, order=2)
    for text, expected in [("a b", 0.5), ("c " * 4999 + "a b", 0.5), ("c a", 0.4 * 2 / 9)]:
        assert math.exp(model.word_scores(text)[-2].log_prob) == pytest.approx(expected)


@pytest.mark.parametrize("smoothing", ["stupid-backoff", "kneser-ney"])
@pytest.mark.parametrize("lines", [C1, [*C1, "a <unk>"]])
def test_an_unknown_word_has_a_finite_score(lines, smoothing):
    model = NgramModel.train(lines, 3, smoothing)
    scores = model.word_scores("a zz")
    assert -20 < model.score("a zz") < 0
    assert [score.unknown for score in scores] == [False, True, False]
    assert scores[1].order == (1 if lines == C1 else 3)


def test_the_vocabulary_cap_and_pruning_turn_rare_words_into_unk():
    lines = ["a a a b b c", "a d"]
    expected = entries_of(NgramModel.train(["a a a b b <unk>", "a <unk>"], 1))
    assert entries_of(NgramModel.train(lines, 1, max_vocabulary=2)) == expected
    assert entries_of(NgramModel.train(lines, 1, prune=[1])) == expected


def test_blank_lines_and_typed_markers_are_left_out():
    with pytest.warns(BeamstarWarning, match="left out 4 <s> and </s>"):
        marked = NgramModel.train(["", "<s> a b </s>\r\n", " \t", "<s> </s>", "a c\nb c\n"], 3)
    assert entries_of(marked) == entries_of(NgramModel.train(C1, 3))


def test_the_words_tokenizer_splits_sentences_and_records_its_casing():
    raw = ["Mr. Day isn’t here. Is he?"]
    for lowercase, prepared in [
        (False, "Mr. Day isn't here .\nIs he ?"),
        (True, "mr. day isn't here .\nis he ?"),
    ]:
        model = NgramModel.train(raw, 3, lowercase=lowercase)
        assert entries_of(model) == entries_of(
            NgramModel.train([prepared], 3, tokenizer="whitespace")
        )
        assert (model.casing, model.knows_punctuation) == ("lower" if lowercase else "mixed", True)
        assert model.total_count == 10


@pytest.mark.parametrize(
    "options",
    [
        {"smoothing": "stupid-backoff", "tokenizer": "whitespace"},
        {"smoothing": "kneser-ney", "tokenizer": "words", "lowercase": True},
        {"smoothing": "kneser-ney", "tokenizer": "whitespace", "prune": [1, 1, 2]},
    ],
)
@pytest.mark.filterwarnings("ignore:left out")
def test_the_model_is_the_same_however_little_is_held(options, tmp_path, monkeypatch):
    lines = [*zipf_lines(300), "W1, w2’s <unk> </s> w1. <s> averyveryverylongword " * 40] * 2
    lines.append(" ".join(zipf_lines(100, seed=1)))
    NgramModel.train(lines, 4, **options, output=tmp_path / "roomy")
    spilled = []

    def cramp(workspace, *_):
        workspace.block, workspace.window, workspace.free_bytes, workspace.jobs = 257, 500, 5000, 3
        spilled.append(workspace)

    monkeypatch.setattr(training, "share_memory", cramp)
    monkeypatch.setattr(keys, "_KEY_BITS", 0)
    for name, value in [("_BATCH", 200), ("_MIN_KERNEL_TOKENS", 100), ("_COMMON_WORDS", 50)]:
        monkeypatch.setattr(corpus, name, value)
    NgramModel.train(iter(lines), 4, **options).save(tmp_path / "cramped")
    assert any(column._file for column in spilled[0].columns)
    assert (tmp_path / "cramped").read_bytes() == (tmp_path / "roomy").read_bytes()


@pytest.mark.parametrize("size", [1, 2, 5, 11])
def test_a_long_line_gives_the_same_model_wherever_it_is_cut(size, tmp_path, monkeypatch):
    text = 'He said "Go." She went. "Why?" he asked Mr. Lee.\nUnbreakable words' * 3
    whole = entries_of(NgramModel.train([text], 3))
    (tmp_path / "text").write_text(text)
    monkeypatch.setattr(corpus, "_BATCH", size)
    assert entries_of(NgramModel.train([text], 3)) == whole
    with open(tmp_path / "text") as file:
        assert entries_of(NgramModel.train(file, 3)) == whole


@pytest.mark.slow
def test_an_open_file_is_not_read_a_line_at_a_time(tmp_path):
    (tmp_path / "text").write_bytes(gzip.compress((b"word" + b" " * 1020) * 2**10) * 40)
    tracemalloc.start()
    with gzip.open(tmp_path / "text", "rt") as file:
        model = NgramModel.train(file, 1, tokenizer="whitespace")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.total_count == 40 * 2**10 + 1 and peak < 10 * 2**20


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ([" ", ""], {}, "no words"),
        ("a b", {}, "not one string"),
        ([b"a b"], {}, "must be a str, not bytes"),
        (C1, {"order": 0}, "from 1 to 64"),
        (C1, {"order": 2.5}, "whole number"),
        (C1, {"smoothing": "katz"}, "stupid-backoff, kneser-ney"),
        (C1, {"tokenizer": "bpe"}, "words, whitespace"),
        (C1, {"factor": 0}, "above 0"),
        (C1, {"factor": 0.5, "smoothing": "kneser-ney"}, "no backoff factor"),
        (C1, {"prune": [1, 0]}, "must not fall"),
        (C1, {"prune": [0] * 6}, "at most 5"),
        (C1, {"memory": "lots"}, "such as 500M"),
        (C1, {"memory": "10M"}, "at least 256M"),
        (C1, {"jobs": 0}, "from 1 up"),
        (C1, {"ordr": 2}, "did you mean order"),
        (C1, {"lowercase": "no"}, "True or False"),
        (["a" * (2**24 + 1)], {}, "with no space"),
        (map(str, range(10**9)), {"memory": "256M", "tokenizer": "whitespace"}, "distinct words"),
    ],
)
def test_bad_settings_are_refused(lines, options, cause):
    with pytest.raises(BeamstarError, match=cause):
        NgramModel.train(lines, **options)


@pytest.mark.slow
def test_the_command_reads_many_files_and_standard_input(cli, tmp_path):
    lines = zipf_lines(4)
    for module, line in zip((gzip, bz2, lzma), lines, strict=False):
        (tmp_path / module.__name__).write_bytes(module.compress(line.encode("utf-16")))
    files = [tmp_path / name for name in ("gzip", "bz2", "lzma")]
    cli("lm", "train", *files, "-", "-o", tmp_path / "model", "--order", 3, stdin=lines[3])
    assert entries_of(NgramModel.load(tmp_path / "model")) == entries_of(NgramModel.train(lines, 3))
    facts = json.loads(cli("lm", "info", tmp_path / "model", "--json").stdout)
    assert (facts["order"], facts["factor"], facts["tokenizer"]) == (3, 0.4, "words")


@pytest.mark.slow
def test_the_command_refuses_what_would_lose_work(cli, tmp_path):
    text = tmp_path / "text"
    text.write_text("a b\n")
    for arguments, stdin, cause in [
        ([text, "-o", text], "", "is an input"),
        ([text, tmp_path / "gone", "-o", tmp_path / "model"], "", "gone: No such file"),
        (["-o", tmp_path / "model"], b"a\n\x00\x01", "line 2: this is binary"),
    ]:
        assert cause in cli("lm", "train", *arguments, stdin=stdin, status=2).stderr
    assert os.listdir(tmp_path) == ["text"] and text.read_text() == "a b\n"


def train_over(model, **settings):
    model.write_bytes(b"the previous model")
    command = [sys.executable, "-m", "beamstar", "lm", "train", "-o", model, "--memory", "256M"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **settings)


@pytest.mark.slow
def test_a_full_disk_leaves_the_previous_model(tmp_path):
    resource = pytest.importorskip("resource")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    process = train_over(tmp_path / "model", preexec_fn=limit)
    _, errors = process.communicate("\n".join(zipf_lines(3000)).encode())
    assert process.returncode == 2 and errors.startswith(b"error: cannot write")
    assert os.listdir(tmp_path) == ["model"]
    assert (tmp_path / "model").read_bytes() == b"the previous model"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems leave a hidden draft")
@pytest.mark.slow
def test_a_kill_leaves_the_previous_model_and_no_runs(tmp_path):
    with train_over(tmp_path / "model") as process:
        files = Path(f"/proc/{process.pid}/fd")
        while sum(str(tmp_path) in os.path.realpath(file) for file in files.iterdir()) < 2:
            process.stdin.write(b"a b c d e f g h\n" * 100_000)  # Until it has a draft and a run.
        process.kill()
    assert os.listdir(tmp_path) == ["model"]
    assert (tmp_path / "model").read_bytes() == b"the previous model"
