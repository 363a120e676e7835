import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ngram_reference import corpora, entries_of, zipf_lines

from beamstar import BeamstarError, NgramModel
from beamstar.ngram.train.mixing import MixtureWeights, mix

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")

other_corpora = st.lists(
    st.lists(st.sampled_from("cdef"), min_size=1, max_size=6).map(" ".join), min_size=1, max_size=6
)
orders = st.integers(1, 4)


def kneser_ney(lines, order=3, tokenizer="whitespace"):
    return NgramModel.train(lines, order, "kneser-ney", tokenizer)


def probability(model, ngram):
    """Of the last word after the others, by the definition of backoff."""
    entries = entries_of(model)
    ngram = tuple(word if (word,) in entries else "<unk>" for word in ngram[:-1]) + ngram[-1:]
    backoff = 0.0
    while ngram and ngram not in entries:
        backoff += entries.get(ngram[:-1], (0, 0))[1]
        ngram = ngram[1:]
    return math.exp(backoff + entries[ngram][0]) if ngram else 0.0


@given(corpora, other_corpora, orders, orders)
def test_every_context_sums_to_one(base_lines, lines, base_order, order):
    base = kneser_ney(base_lines, base_order)
    model = NgramModel.train(lines, order, tokenizer="whitespace", base=base)
    assert model.order == max(order, base_order)
    assert set(model.vocabulary) == {*base.vocabulary, *" ".join(lines).split()}
    for length in range(4):
        for context in itertools.product(["a", "c", "d", "e", "zz"], repeat=length):
            total = np.exp(model.next_log_probs(" ".join(context))).sum()
            assert total == pytest.approx(1, abs=1e-4)


@given(corpora, other_corpora, orders, orders)
def test_a_listed_ngram_has_the_weighted_sum_of_its_parts(base_lines, lines, base_order, order):
    own, base = kneser_ney(lines, order), kneser_ney(base_lines, base_order)
    mixed = NgramModel(mix(own.contents, base.contents, MixtureWeights(0.3, 0.6, 0.1)))
    entries = entries_of(mixed)
    assert entries.keys() == entries_of(own).keys() | entries_of(base).keys()
    for ngram in list(entries)[::5]:
        expected = 0.3 * probability(own, ngram) + 0.6 * probability(base, ngram)
        expected += 0.1 * (ngram[-1] == "<unk>")
        assert math.exp(entries[ngram][0]) == pytest.approx(expected, abs=2e-4)


def two_topics(count, seed):
    """Lines of which half are like the base's, and half have other words."""
    shared, own = zipf_lines(count, seed=seed), zipf_lines(count, 40, seed + 1)
    return [line for a, b in zip(shared, own, strict=True) for line in (a, b.replace("w", "v"))]


def test_held_out_perplexity_is_below_both_parts_and_kenlm_agrees(tmp_path):
    lines, held_out = two_topics(150, 1), two_topics(100, 3)
    base, own = kneser_ney(zipf_lines(3000)), kneser_ney(lines, 4)
    path = tmp_path / "mixed.arpa"
    mixed = NgramModel.train(lines, 4, tokenizer="whitespace", base=base, output=path)
    assert mixed.perplexity(held_out) < min(own.perplexity(held_out), base.perplexity(held_out))
    theirs = pytest.importorskip("kenlm").Model(str(path))
    for line in [*held_out, "never seen"]:
        assert theirs.score(line) * math.log(10) == pytest.approx(mixed.score(line), abs=1e-3)


def test_a_text_like_the_bases_changes_little():
    base, held_out = kneser_ney(zipf_lines(3000)), zipf_lines(200, seed=5)
    mixed = NgramModel.train(zipf_lines(30, seed=4), tokenizer="whitespace", base=base)
    assert mixed.perplexity(held_out) < 1.02 * base.perplexity(held_out)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_the_text_is_read_as_the_base_reads_it(case):
    base = kneser_ney([case("the cat sat"), case("the dog sat")])
    model = NgramModel.train(["The Zebra, alas, sat. The cat ran!"], base=base)
    assert set(model.vocabulary) - set(base.vocabulary) == set(case("zebra alas ran").split())
    assert ("<s>", *case("the cat ran").split(), "</s>") in entries_of(model)
    assert model.score("The zebra, alas!") == model.score(case("the zebra alas"))


def test_what_cannot_be_mixed_is_refused():
    base = kneser_ney(["a b"])
    for lines, options, message in [
        (["a"], {"base": NgramModel.train(["a b"])}, "not probabilities"),
        (["a"], {"base": base, "factor": 0.5}, "no backoff factor"),
        (["a"], {"base": 3}, "base is an NgramModel"),
        (["", "..."], {"base": base}, "no words"),
        (["a"], {"base": "default", "memory": "256M"}, "too little to mix"),
    ]:
        with pytest.raises(BeamstarError, match=message):
            NgramModel.train(lines, **options)


@pytest.mark.slow
def test_the_command_mixes_with_the_default_model(cli, tmp_path):
    text, target = tmp_path / "text.txt", tmp_path / "mixed.ngram"
    text.write_text("Restart the Kubelet.\nThe kubelet is down.\n")
    cli("lm", "train", text, "--base", "default", "-o", target)
    model = NgramModel.load(target)
    assert {"kubelet", "giraffe"} <= set(model.vocabulary)
    for context in ("", "the", "restart the", "one of the", "zzzz", "the kubelet is"):
        assert np.exp(model.next_log_probs(context)).sum() == pytest.approx(1, abs=1e-4)
