import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ngram_reference import corpora, sentences, zipf_lines

from beamstar import NgramModel, astar_search, beam_search, constrain
from beamstar.ngram import model as model_module
from beamstar.ngram.query.word_scorer import start_context, step
from beamstar.ngram.trie import END
from beamstar.search.table import Table

pytestmark = pytest.mark.filterwarnings("ignore:the text is too small")
smoothings = st.sampled_from(["stupid-backoff", "kneser-ney"])


def walk(model, words):
    context = start_context(model.trie)
    return [step(model.trie, context, word, context) for word in words], tuple(context)


@given(corpora, st.integers(1, 5), smoothings, sentences)
def test_word_by_word_equals_the_sentence_kernel(lines, order, smoothing, text):
    model = NgramModel.train(lines, order, smoothing, prune=[0, 1][:order])
    for sentence in (text, lines[0]):
        expected = [score.log_prob for score in model.word_scores(sentence)]
        assert walk(model, [*model.text_tokenizer.encode(sentence), END])[0] == pytest.approx(
            expected
        )


@pytest.mark.parametrize("smoothing", ["stupid-backoff", "kneser-ney"])
def test_histories_that_score_alike_share_a_context(smoothing):
    model = NgramModel.train(["a b c", "b c a", "c c"], 3, smoothing)
    rows = {}
    for history in itertools.product(["a", "b", "c", "zz"], repeat=3):
        context = walk(model, model.text_tokenizer.encode(" ".join(history)))[1]
        row = model.next_log_probs(" ".join(history))
        assert rows.setdefault(context, row) == pytest.approx(row)
    assert len(rows) == 8  # Of 64: none, a, b, c, and the four pairs that the text goes on from.


@pytest.fixture(
    scope="module", params=[(1, "kneser-ney"), (3, "stupid-backoff"), (4, "kneser-ney")]
)
def model(request):
    return NgramModel.train(zipf_lines(300, words=40), *request.param)


@given(st.data(), st.integers(1, 300))
def test_the_likely_words_are_the_dense_tables(model, data, count):
    texts = st.lists(st.sampled_from(["w1", "w2", "w3", "w9", "zz"]), max_size=4).map(" ".join)
    states = model.start(data.draw(st.lists(texts, min_size=2, max_size=6)))
    totals = np.array([data.draw(st.sampled_from([0.0, -1.0, -2.5])) for _ in states[1:]])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_module, "_FEW_WORDS", 0)
        lazy = model.table(states, [9] * len(states))
    dense = Table(model.log_probs(states), ceiling=model.max_log_prob)
    banned = data.draw(st.lists(st.integers(0, 20), max_size=10))
    for table in (lazy, dense):
        table.ban(1, banned)
    for ours, expected in zip(lazy.top(1, totals, count), dense.top(1, totals, count), strict=True):
        assert ours.tolist() == expected.tolist()
    assert lazy.pick(1, range(20)).tolist() == dense.pick(1, range(20)).tolist()
    assert lazy._is_dense == (len(banned) > 8)
    assert np.array_equal(lazy.dense(), dense.dense())


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_searches_give_the_same_either_way(model, search, monkeypatch):
    outputs = []
    for few in (0, 10**6):
        monkeypatch.setattr(model_module, "_FEW_WORDS", few)
        for scorer in (model, constrain(model, require=["w7"], no_repeat=1)):
            results = search(scorer, ["w1", ""], n_best=3, min_length=2, max_length=4)
            outputs.append([(result.hypotheses, result.bound) for result in results])
    assert outputs[:2] == outputs[2:]
