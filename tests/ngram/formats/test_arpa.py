import gzip
import math
import re
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ngram_reference import C1, arpa_text, backoff_score, entries_of, sentences, zipf_lines

from beamstar import BeamstarError, BeamstarWarning, NgramModel
from beamstar.ngram.formats import chunks
from beamstar.ngram.formats.scanner import NgramRows, as_text, read_arpa_rows

LOG_TEN = math.log(10)
SMALL = """\\data\\
ngram 1=4
ngram 2=3

\\1-grams:
-99\t<s>\t-0.25
-0.5\t</s>
-0.75\ta\t-0.125
-1\tb\\\t0.5

\\2-grams:
-0.25\t<s> a
-0.5\ta b\\
-0.0625\tb\\ </s>

\\end\\
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Read some text in Python and again with the kernel, in short chunks."""
    path = tmp_path_factory.mktemp("arpa") / "model.arpa"

    def load(text):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        outcomes = []
        for size, worth in [(chunks.CHUNK_SIZE, math.inf), (60, 0)]:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(chunks, "CHUNK_SIZE", size)
                patch.setattr(chunks, "MIN_KERNEL_BYTES", worth)
                try:
                    outcomes.append(NgramModel.load(path))
                except BeamstarError as error:
                    outcomes.append(error)
        slow, fast = outcomes
        if isinstance(slow, BeamstarError):
            assert str(slow) == str(fast)
            raise slow
        assert entries_of(slow) == entries_of(fast)
        return fast

    return load


@st.composite
def backoff_models(draw):
    """Any n-grams, with or without their prefixes, and backoffs of either sign."""
    order, words = draw(st.integers(1, 4)), ["<s>", "</s>", "a", "b", "c"]
    words += ["<unk>"] * draw(st.booleans())
    longer = st.lists(st.sampled_from(words), min_size=1, max_size=order).map(tuple)
    ngrams = [(word,) for word in words] + draw(st.lists(longer, min_size=5, max_size=40))
    values = st.tuples(st.integers(-40, 0), st.integers(-20, 20)).map(
        lambda v: (v[0] / 16, v[1] / 16)
    )
    return {ngram: draw(values) for ngram in draw(st.permutations(ngrams))}, order


@given(backoff_models(), st.lists(sentences, min_size=3, max_size=3))
@pytest.mark.slow
def test_scores_follow_the_formats_definition(load, drawn, texts):
    entries, order = drawn
    model = load(arpa_text(entries, order))
    texts += [" ".join(w for w in ngram if "s>" not in w) for ngram in entries]
    expected = [backoff_score(entries, order, text) for text in texts]
    assert model.score_batch(texts) == pytest.approx(expected, abs=2e-4)
    histories = [ngram for ngram in entries_of(model) if len(ngram) < order]
    highest = model.log_probs([tuple(model.word_ids(h)) for h in [(), *histories]]).max()
    assert highest <= model.max_log_prob + 1e-9


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\t", "  ").replace("\n", " \n "),
        lambda text: (
            text.replace("-0.5", "-5E-01").replace("-0.25", "-.025e+1").replace("\t0.5", "\t+0.5")
        ),
        lambda text: text.replace("-0.0625", "-0.0625" + "0" * 25),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n\n", "\n").strip(),
        lambda text: f"Made by: \\data\\\n\\1-grams:\np w\n{text}more\n",
        lambda text: text.replace("ngram 2=3", "ngram  2 =     3"),
        lambda text: text.replace("s>", "S>").replace("\\data", "\\DATA"),
        lambda text: text.replace("<s> a\n", "<s> a\t0\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode("utf-16")),
    ],
)
def test_dialects(load, change):
    assert entries_of(load(change(SMALL))) == entries_of(load(SMALL))


def test_scores_are_natural_logs_and_an_unknown_word_has_kenlms_floor(load):
    assert load(SMALL).score("a b\\") == pytest.approx(-0.8125 * LOG_TEN)
    assert load(SMALL).score("A") == pytest.approx((-0.25 - 100 - 0.5) * LOG_TEN)
    assert load(SMALL.replace("-0.25\t<s> a", "-inf\t<s> a")).score("a") > -300


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "ngram 2=3",
            "ngram 2=4",
            "line 16: the header promises 4 2-grams, but their section holds 3",
        ),
        ("ngram 1=4", "ngram 1=3", "line 11: the header promises 3 1-grams"),
        ("ngram 1=4", "ngram 1=3.0", "line 11: the header promises 3 1-grams"),
        ("ngram 1=4", "ngram 1=4.5", "line 2: expected 'ngram 1=COUNT'"),
        ("ngram 2=3", "ngram 3=3", "line 3: expected 'ngram 2=COUNT'"),
        ("ngram 2=3\n", "", "line 10: expected \\end\\, found \\2-grams:"),
        ("\\end\\\n", "", "line 15: the file is cut short: it ends before \\end\\"),
        (
            "-0.0625\tb\\ </s>\n\n\\end\\\n",
            "",
            "line 13: the file is cut short: it ends after 2 of",
        ),
        ("-0.5\ta b", "-0,5\ta b", "line 13: expected a log-probability, found '-0,5'"),
        ("-0.5\ta b", "nan\ta b", "line 13: expected a log-probability"),
        ("-0.5\ta b", "-1e99\ta b", "line 13: '-1e99' is out of range"),
        ("a b\\\n", "a\n", "line 13: a 2-gram's line has"),
        ("a b\\\n", "a b\\ a\n", "line 13: expected a backoff, found 'a'"),
        ("a b\\\n", "a c\n", "line 13: 'c' is not among the 1-grams"),
        ("\\data\\", "data", "not an n-gram model"),
    ],
)
def test_a_bad_file_gives_the_line_and_the_cause(load, old, new, message):
    with pytest.raises(BeamstarError, match=re.escape(message)):
        load(SMALL.replace(old, new))


@pytest.mark.parametrize("count", ["4.0", "4.", "4.000000", "4e0", "0.4E+01"])
def test_a_count_may_be_written_as_a_float(load, count):
    model = load(SMALL.replace("ngram 1=4", f"ngram 1={count}"))
    assert (model.ngram_counts, model.score("a")) == ([5, 3], load(SMALL).score("a"))


def test_a_huge_packed_line_is_refused(tmp_path):
    head = gzip.compress(SMALL[: SMALL.index("a b")].encode())
    (tmp_path / "model").write_bytes(head + gzip.compress(b"a " * 2**19) * 8000)
    with pytest.raises(BeamstarError, match=r"line 13: .* limit of 1,048,576 characters"):
        NgramModel.load(tmp_path / "model")


def test_a_huge_header_allocates_nothing(load):
    load(SMALL)
    tracemalloc.start()
    with pytest.raises(BeamstarError, match="promises 3,000,000,000"):
        load(SMALL.replace("2=3", "2=3000000000"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (SMALL.replace("-1\t", "0.01\t"), "above 0"),
        (SMALL.replace("b\\", "é").encode("latin-1"), "not UTF-8"),
        (SMALL.replace("</s>", "end"), "has no </s>"),
    ],
)
def test_oddities_get_a_note(load, text, note):
    with pytest.warns(BeamstarWarning, match=note):
        assert math.isfinite(load(text).score("a"))


@given(st.text("0123456789.-+eE", min_size=1, max_size=9) | st.floats(-100, 100).map(repr))
def test_the_kernel_reads_a_number_as_python_does_or_declines(load, number):
    found = NgramRows(np.zeros((1, 1), np.uint32), np.zeros((2, 1)), np.zeros(1, np.int64))
    table = NgramModel.train(["a"], 1).contents.table
    if read_arpa_rows(table, as_text(f"{number} a\n".encode()), found) == 1:
        assert found.values[0, 0] == pytest.approx(float(number), rel=1e-12)
    else:
        assert not re.fullmatch(r"-?\d{1,5}\.\d{1,20}", number)


def assert_scores_as_kenlm(model, path, texts):
    theirs = pytest.importorskip("kenlm").Model(str(path))
    for text in texts:
        scores = zip(model.word_scores(text), theirs.full_scores(text), strict=True)
        for ours, (log10, _, unknown) in scores:
            assert ours.log_prob / LOG_TEN == pytest.approx(log10, abs=1e-4)
            assert ours.unknown == unknown


def with_line(text, after, line, order=1):
    """The file with one more line, and a header that counts it."""
    text = re.sub(rf"(?<=ngram {order}=)\d+", lambda count: str(int(count[0]) + 1), text)
    return text.replace(f"{after}\n", f"{after}\n{line}\n", 1)


WITH_UNK = with_line(SMALL, "-0.5\t</s>", "-3\t<unk>")
RECIPE = with_line(SMALL, "<s>\t-0.25", "0\t</s>\t-0.25")  # Copies <s>'s line to make a </s>.


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (RECIPE, "twice among the 1-grams, and read as KenLM does: '</s>'"),
        (with_line(RECIPE, "<s>\t-0.25", "-2\t</s>\t-0.25"), "'</s>'"),
        (with_line(SMALL, "a\t-0.125", "-2\ta\t-1"), "'a'"),
        (with_line(SMALL, "a\t-0.125", "-2\t<s>\t-1"), "'<s>'"),
        (with_line(WITH_UNK, "a\t-0.125", "-2\t<unk>\t-1"), "'<unk>'"),
        (with_line(SMALL, "a b\\", "-2\t<s> a", 2), "line 14: this 2-gram is listed twice"),
    ],
)
def test_what_is_listed_twice_scores_as_in_kenlm(load, text, note, tmp_path):
    with pytest.warns(BeamstarWarning, match=note):
        model = load(text)
    (tmp_path / "model").write_text(text)
    assert_scores_as_kenlm(model, tmp_path / "model", ["a b\\", "a", "zz a a zz", ""])


@pytest.mark.parametrize("word", ["x\fy", "\vx", "x\f", "\f", "x\x1cy", "x\x85y", "x\u2028y"])
def test_a_word_may_hold_an_odd_space(load, word, tmp_path):
    text = with_line(SMALL, "a\t-0.125", f"-2\t{word}\t-1")
    model = load(text := with_line(text, "a b\\", f"-1\ta {word}", 2))
    assert entries_of(model)["a", word][0] == pytest.approx(-LOG_TEN)
    (tmp_path / "model").write_bytes(text.encode())
    assert_scores_as_kenlm(model, tmp_path / "model", ["a b\\", f"a {word} a"])


@pytest.mark.parametrize("name", ["model.arpa", "model.ARPA.gz", "model.arpa.bz2", "model.arpa.xz"])
def test_a_model_comes_back_from_arpa(name, tmp_path):
    model = NgramModel.train(zipf_lines(400), 4, "kneser-ney", output=tmp_path / name)
    ours, back = entries_of(model), entries_of(NgramModel.load(tmp_path / name))
    assert list(back) == list(ours)
    assert np.array([*back.values()]) == pytest.approx(np.array([*ours.values()]), abs=1e-6)


@pytest.mark.filterwarnings("ignore:the text is too small")
@pytest.mark.parametrize(
    ("lines", "prune"), [(zipf_lines(400), [0, 1]), (zipf_lines(400), []), (C1, [])]
)
def test_kenlm_loads_our_files(lines, prune, tmp_path):
    model = NgramModel.train(lines, 5, "kneser-ney", "whitespace", prune=prune)
    model.save(tmp_path / "model.arpa")
    texts = [*lines[:30], *zipf_lines(30, seed=9), "w1 <s> w2 </s> <unk> zz"]
    assert_scores_as_kenlm(model, tmp_path / "model.arpa", texts)


def test_stupid_backoff_says_what_arpa_loses(tmp_path):
    model = NgramModel.train(C1, 3)
    with pytest.warns(BeamstarWarning, match="cannot express"):
        model.save(tmp_path / "model", format="arpa")
    back = NgramModel.load(tmp_path / "model")
    assert back.score("a b c") == pytest.approx(model.score("a b c"))
    assert back.score("c") == pytest.approx(model.score("c") - math.log(0.4))  # No "<s> c".


@pytest.mark.slow
def test_other_tools_files(data):
    compared, paths = [], sorted(p for p in data.glob("arpa/*/*") if p.name != "LICENSE")
    for path in paths:
        if path.name[:3] in ("105", "106", "107"):
            with pytest.raises(BeamstarError, match=r"line (18|29): "):
                NgramModel.load(path)
            continue
        with warnings.catch_warnings(action="error"):
            model = NgramModel.load(path)
        texts = [" ".join(ngram) for ngram in entries_of(model)][::3]
        texts += [" zz ".join(texts[-5:]), " ".join(texts[::-7]), "to look a little more"]
        try:
            assert_scores_as_kenlm(model, path, texts)
            compared.append(path.name)
        except OSError:  # KenLM does not read this dialect.
            assert np.isfinite(model.score_batch(texts)).all()
    assert {"test.arpa", "test_nounk.arpa", "witten-bell-3.arpa"} <= set(compared)


@pytest.mark.slow
def test_the_convert_command(cli, tmp_path):
    (tmp_path / "small.lm").write_text(SMALL)
    (tmp_path / "words").write_text("A\n")
    options = ["--keep-words", tmp_path / "words", "--tokenizer", "words"]
    cli("lm", "convert", tmp_path / "small.lm", tmp_path / "ours", *options)
    model = NgramModel.load(tmp_path / "ours")
    assert (model.ngram_counts, model.score("A!")) == ([4, 1], pytest.approx(-0.875 * LOG_TEN))
    theirs = Path(__file__).parents[1] / "fixtures" / "kenlm" / "trie.bin"
    refusal = cli("lm", "convert", theirs, tmp_path / "ours", status=2).stderr
    assert "KenLM binary" in refusal and "ARPA file" in refusal
    assert NgramModel.load(tmp_path / "ours").ngram_counts == [4, 1]
