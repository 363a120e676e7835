"""KenLM's binaries, scored beside KenLM itself.

`build_binary` of KenLM 0.3.0 wrote the fixtures. To write them again, run this file as a script
from the folder `tests`, with that program's path.
"""

import gzip
import math
import pickle
import random
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import beamstar
from beamstar import BeamstarError, NgramModel

FOLDER = Path(__file__).parents[1] / "fixtures" / "kenlm"
WORDS = ["a", "b", "c", "ab", "ba", "cab", "c'a", "abcabcabcabcabcab", "né"]
BUILDS = {  # The ARPA file, and the arguments before it.
    "probing": ("plain", "probing"),
    "trie": ("plain", "trie"),
    "quantised": ("plain", "-q 5 -b 3 trie"),
    "compressed": ("plain", "-a 22 trie"),
    "quantised-compressed": ("plain", "-q 8 -a 1 trie"),
    "odd-probing": ("odd", "-p 2.3 probing"),
    "odd-trie": ("odd", "trie"),
    "bigram-compressed": ("bigram", "-q 4 -a 22 trie"),
    "rest-costs": ("bigram", "-r {unigram} probing"),
    "no-words": ("bigram", "-v probing"),
}
READ = [name for name in BUILDS if name != "no-words"]
MODELS = {}


def ours(name):
    if name not in MODELS:
        MODELS[name] = NgramModel.load(FOLDER / f"{name}.bin")
    return MODELS[name]


def sentences(seed, count):
    rng = random.Random(seed)
    return [
        " ".join(rng.choices(WORDS, range(9, 0, -1), k=rng.randint(0, 7))) for _ in range(count)
    ]


@pytest.mark.parametrize("name", READ)
def test_scores_are_kenlms(name):
    theirs, model = pytest.importorskip("kenlm").Model(str(FOLDER / f"{name}.bin")), ours(name)
    texts = [*sentences(0, 30), *sentences(1, 100), "a zz b a", "a <s> b </s> <unk> a"]
    assert model.order == theirs.order
    for text in texts:
        for found, (log10, order, unknown) in zip(
            model.word_scores(text), theirs.full_scores(text), strict=True
        ):
            assert found[1:] == (pytest.approx(log10 * math.log(10), abs=1e-4), order, unknown)
    expected = [theirs.score(text) * math.log(10) for text in texts]
    assert model.score_batch(texts) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["probing", "odd-trie"])
def test_a_binary_is_a_scorer_whose_bound_holds(name):
    model = ours(name)
    for text in sentences(2, 40):
        row = model.next_log_probs(text)
        assert row[model.vocabulary.index("ab")] == model.word_scores(f"{text} ab")[-2].log_prob
        assert row.max() <= model.max_log_prob
    (result,) = beamstar.beam_search(model, [""], min_length=3, max_length=9)
    assert result.hypotheses[0].log_prob == pytest.approx(model.score(result.text))


def test_it_may_be_compressed_or_pickled(tmp_path):
    (tmp_path / "lm.bin.gz").write_bytes(gzip.compress((FOLDER / "trie.bin").read_bytes()))
    model = ours("trie").with_tokenizer("words")
    for again in (
        beamstar.load_model(tmp_path / "lm.bin.gz").with_tokenizer("words"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert again.score("A cab!") == model.score("a cab") > -20


def test_what_needs_a_list_of_the_ngrams_asks_for_the_arpa_file(tmp_path):
    for use in (
        lambda: ours("probing").save(tmp_path / "lm.arpa"),
        lambda: beamstar.recover("a b", ours("trie")),
    ):
        with pytest.raises(BeamstarError, match=r"\.bin: a KenLM binary can score.*ARPA"):
            use()
    assert not list(tmp_path.iterdir())


def changed(name, place, new):
    data = (FOLDER / f"{name}.bin").read_bytes()
    return data[:place] + new + data[place:][len(new) :]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: changed("no-words", 0, b""), "does not read: it was built with -v"),
        (lambda: changed("trie", 49, b"4"), "does not read: its format's version"),
        (lambda: changed("trie", 60, b"\x3f\x80\0\0"), "does not read: it is big-endian"),
        (lambda: changed("trie", 96, b"\x09"), "does not read: its kind is 9"),
        (lambda: changed("probing", 34, b"incomplete\n"), "damaged: build_binary did not finish"),
        (lambda: changed("probing", -3, b"x"), "damaged: its words do not match"),
        (lambda: changed("probing", 2000, bytes(500)), "damaged: its .-grams"),
        (lambda: changed("trie", 1000, bytes(200)), "damaged: its .-grams"),
    ],
)
def test_another_layout_and_damage_are_named(data, cause, tmp_path):
    (tmp_path / "lm.bin").write_bytes(data())
    with pytest.raises(BeamstarError, match=f"lm.bin: .*KenLM binary .*{cause}"):
        NgramModel.load(tmp_path / "lm.bin")


@given(st.sampled_from(READ), st.floats(0, 1, exclude_max=True), st.binary(max_size=9))
def test_a_cut_file_is_refused_and_a_changed_one_raises_nothing_else(name, share, new):
    data = changed(name, 0, b"")
    place = 34 + int(share**3 * (len(data) - 34))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "lm.bin")).write_bytes(data[:place])
        with pytest.raises(BeamstarError, match="KenLM binary is damaged"):
            NgramModel.load(path)
        path.write_bytes(changed(name, place, new))
        try:
            scores = NgramModel.load(path).score_batch(sentences(3, 20))
        except BeamstarError as error:
            assert "KenLM binary" in str(error)
        else:
            assert not np.isnan(scores).any()


def write_fixtures(program, scratch):
    for name, order in [("plain", 4), ("bigram", 2), ("unigram", 1)]:
        with warnings.catch_warnings(action="ignore"):
            model = NgramModel.train(sentences(0, 30), order, "kneser-ney", "whitespace")
        model.save(scratch / f"{name}.arpa")
    # No <unk>, a second </s>, positive backoffs, and n-grams whose ends are not listed.
    lines = (scratch / "plain.arpa").read_text().splitlines()
    end = next(line for line in lines if line.split("\t")[1:2] == ["</s>"])
    lines = [end if "<unk>" in line else re.sub(r"( b\t)-", r"\1", line) for line in lines]
    kept = [line for line in lines if not re.search(r"\ta \S+ </s>", line)]
    count = next(line for line in kept if line.startswith("ngram 3="))
    kept[kept.index(count)] = f"ngram 3={int(count[8:]) - len(lines) + len(kept)}"
    (scratch / "odd.arpa").write_text("\n".join([*kept, ""]))
    for name, (arpa, arguments) in BUILDS.items():
        arguments = arguments.format(unigram=scratch / "unigram.arpa").split()
        subprocess.check_call(
            [program, *arguments, scratch / f"{arpa}.arpa", FOLDER / f"{name}.bin"]
        )


if __name__ == "__main__":
    write_fixtures(sys.argv[1], Path(tempfile.mkdtemp()))
