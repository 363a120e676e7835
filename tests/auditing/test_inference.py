"""The kind of index, its weights, and the order that it leaks."""

import json
import random
from collections import Counter

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from audit_corpus import BAGS, TEXTS, vectorize
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

import beamstar
from beamstar import BeamstarError, BeamstarWarning
from beamstar.auditing.inference.weights import to_counts

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")


def words_of(vectorizer):
    return list(vectorizer.get_feature_names_out())


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({}, "counts"),
        ({"binary": True}, "indicator"),
        ({"stop_words": "english"}, "stopwords"),
        ({"ngram_range": (1, 2)}, "bigrams"),
        ({"ngram_range": (2, 2)}, "bigrams"),
        ({"ngram_range": (3, 3)}, "bigrams"),
    ],
)
def test_the_kind_is_inferred_with_the_vectorizer_or_without(settings, kind):
    texts = [*TEXTS, "money money money"] * 2
    matrix, vectorizer = vectorize(texts, **settings)
    told, inferred = (
        beamstar.audit(matrix, given, search="beam", beam_width=4)
        for given in (vectorizer, words_of(vectorizer))
    )
    assert told.summary["kind"] == inferred.summary["kind"] == kind
    assert told.texts() == inferred.texts()
    if kind == "bigrams":
        assert told.texts()[:8] == TEXTS[:8]
        assert told.texts()[8] == ("yes" if settings["ngram_range"][0] == 1 else "")
        assert set(next(told.documents())["estimated_confidence"]) == {1}
    if kind == "stopwords":
        assert any(record["hypotheses"][0]["inserted"] for record in told.documents())


def test_the_kind_can_be_overridden():
    found = beamstar.audit(*vectorize(ngram_range=(1, 2)), kind="counts")
    assert found.texts() == beamstar.audit(*vectorize()).texts()
    assert "looks like bigrams" in found.summary["kind_reason"]
    with pytest.raises(BeamstarError, match="holds no pairs"):
        beamstar.audit(*vectorize(), kind="bigrams")


def test_casing_comes_from_the_vectorizer():
    texts = ["Please send me the Report by Friday"]
    assert beamstar.audit(*vectorize(texts, lowercase=False), texts).texts() == texts


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"norm": "l1"},
        {"norm": None},
        {"sublinear_tf": True},
        {"use_idf": False},
        {"dtype": np.float32},
    ],
)
def test_tf_idf_becomes_counts(settings):
    found = beamstar.audit(*vectorize(maker=TfidfVectorizer, **settings))
    assert [Counter(text.split()) for text in found.texts()] == BAGS


def test_a_pipeline():
    pipeline = make_pipeline(CountVectorizer(), TfidfTransformer())
    found = beamstar.audit(pipeline.fit_transform(TEXTS), pipeline)
    assert [Counter(text.split()) for text in found.texts()] == BAGS


@given(
    st.lists(st.integers(1, 60), max_size=8), st.integers(1, 3), st.booleans(), st.floats(0.01, 0.2)
)
def test_counts_come_back_from_any_scale(more, rarest, is_sublinear, scale):
    counts = np.array([rarest, rarest + 1, *(rarest + count for count in more)])
    idf = {str(term): 1 + term / 3 for term in range(len(counts))}
    weights = (1 + np.log(counts) if is_sublinear else counts) * scale * list(idf.values())
    assert to_counts(list(idf), weights.astype(np.float32).tolist(), idf) == counts.tolist()


def test_weights_on_disk_need_the_idf(tmp_path):
    matrix, vectorizer = vectorize(maker=TfidfVectorizer)
    with pytest.warns(BeamstarWarning, match="only the presence of words is used"):
        assert beamstar.audit(matrix, words_of(vectorizer)).summary["kind"] == "indicator"
    np.savetxt(tmp_path / "idf", vectorizer.idf_)
    found = beamstar.audit(matrix, words_of(vectorizer), idf=tmp_path / "idf")
    assert [Counter(text.split()) for text in found.texts()] == BAGS
    with pytest.raises(BeamstarError, match="the idf does not fit"):
        beamstar.audit(matrix, words_of(vectorizer), idf=np.linspace(1, 9, matrix.shape[1]))


def leak_of(source, vocabulary=None):
    return beamstar.audit(source, vocabulary, sample=1).summary["order_leak"]


@pytest.mark.parametrize("settings", [{}, {"ngram_range": (1, 2)}, {"maker": TfidfVectorizer}])
def test_fit_transform_leaks_order_and_the_fix_works(tmp_path, settings):
    matrix, vectorizer = vectorize(**settings)
    stored = matrix.indices.copy()
    scipy.sparse.save_npz(tmp_path / "index.npz", matrix)
    scipy.io.mmwrite(tmp_path / "index.mtx", matrix)
    for source in (matrix, tmp_path / "index.npz", tmp_path / "index.mtx"):
        leak = leak_of(source, words_of(vectorizer))
        assert [example["text"] for example in leak["examples"][:2]] == [
            TEXTS[0],
            "we will meet at bank in morning",
        ]
        assert "sort_indices()" in leak["fix"]
    assert (matrix.indices == stored).all()
    matrix.sort_indices()
    assert leak_of(matrix, vectorizer) is None


def write_bags(path, bags):
    path.write_text("".join(f"{json.dumps(dict(bag))}\n" for bag in bags))
    return path


def test_a_dictionary_of_counts_leaks_each_documents_order(tmp_path):
    leak = leak_of(write_bags(tmp_path / "index", BAGS * 2 + [Counter(t.split()) for t in MORE]))
    assert leak["order"] == "document" and leak["examples"][0]["text"] == TEXTS[0]


MORE = [
    "i would like to ask you a few questions about what happened last night",
    "there is no reason why they should have to pay for all of this",
    "she told him that her father had died two weeks ago in new york",
    "we need to find out how many people were killed during the war",
    "you must be very careful when you go back home after dark",
    "nobody knows exactly where he came from or how long he will stay here",
    "their children go to high school and play football every day",
    "this may be our last chance to get something done right now",
]


def test_no_leak_is_reported_where_there_is_none(tmp_path):
    texts, chance = [text.split() for text in TEXTS + MORE], random.Random(0)
    everything = Counter(word for words in texts for word in words)
    orders = [sorted, lambda words: sorted(words, key=lambda w: (-everything[w], w))]
    orders += [lambda words: chance.sample(words, len(words))] * 5
    for order in orders:
        assert leak_of(write_bags(tmp_path / "index", map(Counter, map(order, texts)))) is None
    corpora = pytest.importorskip("gensim.corpora")
    dictionary = corpora.Dictionary(texts)
    corpora.MmCorpus.serialize(str(tmp_path / "mm"), map(dictionary.doc2bow, texts))
    assert leak_of(tmp_path / "mm", dictionary.token2id) is None
