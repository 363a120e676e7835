"""The kind of index, its weights, and the order that it leaks."""

import json
import random
from collections import Counter

import hypothesis
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from audit_corpus import BAGS, TEXTS, vectorize
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, MaxAbsScaler

import beamstar
from beamstar import BeamstarError, BeamstarWarning
from beamstar.auditing.weights import Weighting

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
    assert "pairs are not used" in str(found)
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
    weighting = Weighting(idf, "sublinear" if is_sublinear else "linear")
    assert weighting.counts(list(idf), weights.astype(np.float32).tolist()) == counts.tolist()


def bags_of(found):
    return [Counter(text.split()) for text in found.texts()]


@pytest.mark.parametrize(
    "settings",
    [{}, {"sublinear_tf": True}, {"smooth_idf": False, "norm": None}, {"use_idf": False}],
)
def test_weights_give_their_own_idf(settings):
    texts = [*TEXTS, "no " * 20 + "way"]
    matrix, vectorizer = vectorize(texts, TfidfVectorizer, **settings)
    for given_ in (vectorizer, words_of(vectorizer)):
        assert bags_of(beamstar.audit(matrix, given_)) == [*BAGS, {"no": 20, "way": 1}]


def test_bm25_weights_in_a_matrix_become_counts():
    matrix, vectorizer = vectorize()
    tf = matrix.toarray()
    df, lengths = (tf > 0).sum(0), tf.sum(1, keepdims=True)
    idf = np.log(1 + (len(tf) - df + 0.5) / (df + 0.5))
    weights = idf * 2.2 * tf / (tf + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
    found = beamstar.audit(weights, words_of(vectorizer))
    assert bags_of(found) == BAGS and "BM25" in found.summary["notes"][0]


def test_part_of_a_matrix_needs_the_idf_or_says_that_it_understates(tmp_path):
    matrix, vectorizer = vectorize(TEXTS + MORE, TfidfVectorizer)
    matrix, words = matrix[: len(TEXTS)], words_of(vectorizer)
    with pytest.warns(BeamstarWarning, match="only the presence of words is used"):
        found = beamstar.audit(matrix, words)
    assert found.summary["kind"] == "indicator" and "understate the leak" in str(found)
    np.savetxt(tmp_path / "idf", vectorizer.idf_)
    assert bags_of(beamstar.audit(matrix, words, idf=tmp_path / "idf")) == BAGS
    with pytest.raises(BeamstarError, match="the idf does not fit"):
        beamstar.audit(matrix, words, idf=np.linspace(1, 9, matrix.shape[1]))


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfTransformer(), SelectKBest(chi2, k=50)],
        [SelectKBest(chi2, k=50), "passthrough", TfidfTransformer(), MaxAbsScaler()],
    ],
)
def test_each_fitted_step_is_read(steps):
    pipeline = make_pipeline(CountVectorizer(), *steps, MultinomialNB()).fit(TEXTS, [0, 1] * 7)
    found = beamstar.audit(
        pipeline[:-1].transform(TEXTS), pipeline, stop_words=["zz"], kind="counts"
    )
    kept = set(pipeline[:-1].get_feature_names_out())
    assert bags_of(found) == [{w: n for w, n in bag.items() if w in kept} for bag in BAGS]
    assert "feature selection dropped" in " ".join(found.summary["notes"])


def test_presence_is_not_taken_for_counts():
    pipeline = make_pipeline(CountVectorizer(), Binarizer())
    matrix, vectorizer = vectorize(TEXTS[:2], dtype=bool)
    for index in [(pipeline.fit_transform(TEXTS[:2]), pipeline), (matrix, words_of(vectorizer))]:
        assert beamstar.audit(*index).summary["kind"] == "indicator"


def test_a_pruned_index_keeps_its_words_and_uses_its_pairs():
    texts = ["please send the report to the office by friday"]
    texts += ["send the office friday please", "by report to", "the the"]
    found = beamstar.audit(*vectorize(texts, ngram_range=(1, 2), min_df=2))
    assert bags_of(found)[0] == Counter(texts[0].split())
    assert all(pair in found.texts()[0] for pair in ("send the", "the office", "report to"))


def test_pairs_across_stop_words_are_not_certain():
    found = beamstar.audit(*vectorize(ngram_range=(1, 2), stop_words="english"))
    record = list(found.documents())[4]
    best = record["hypotheses"][0]
    kept = [token for place, token in enumerate(best["tokens"]) if place not in best["inserted"]]
    assert kept == ["doctor", "said", "test", "negative"] and best["inserted"]
    assert not best["certain"] and max(record["estimated_confidence"]) < 1


SETTINGS = st.fixed_dictionaries(
    {
        "maker": st.sampled_from([CountVectorizer, TfidfVectorizer]),
        "ngram_range": st.sampled_from([(1, 1), (1, 2), (1, 3), (2, 2), (2, 3), (3, 3)]),
        "min_df": st.integers(1, 2),
        "max_df": st.sampled_from([1.0, 0.3]),
        "max_features": st.sampled_from([None, 20, 80]),
        "stop_words": st.sampled_from([None, "english", ["the", "to"]]),
        "binary": st.booleans(),
        "lowercase": st.booleans(),
        "token_pattern": st.sampled_from([r"\w\w+", r"\S+", r"\w+|[^\w\s]"]),
        "keeps_order": st.booleans(),
    }
)


@pytest.mark.slow
@hypothesis.settings(max_examples=30)
@given(SETTINGS, st.booleans())
def test_every_indexed_word_is_in_the_recovered_text(settings, is_told):
    texts = [f"{text.capitalize()}, no no no." for text in TEXTS[:8]] + TEXTS[:2] + MORE[:1]
    matrix, vectorizer = vectorize(texts, **settings)
    given_ = vectorizer if is_told else words_of(vectorizer)
    found = beamstar.audit(matrix, given_, search="beam", beam_width=2, jobs=1)
    for text, terms in zip(found.texts(), vectorizer.inverse_transform(matrix), strict=True):
        assert set(text.split()) >= set(" ".join(terms).split())


def test_a_leaked_order_is_used():
    texts = ["zork blarg the quux wug of snark", *TEXTS]
    assert beamstar.audit(*vectorize(texts, keeps_order=True)).texts()[0] == texts[0]
    assert beamstar.audit(*vectorize(texts)).texts()[0] != texts[0]


def test_another_language_gets_no_estimate_and_no_english():
    german = ["die regierung hat den bericht gestern veröffentlicht und so in berlin"] * 3
    chinese = ["我们 明天 在 银行 见面 ， 请 把 报告 发给 我 。 我 们"] * 3
    for texts in (german, chinese):
        matrix, vectorizer = vectorize(texts, token_pattern=r"\S+")
        found = beamstar.audit(matrix, words_of(vectorizer))
        assert bags_of(found)[0].keys() == set(texts[0].split())
        assert found.summary["estimated_pairs_right"] is None
        assert "cannot be estimated" in str(found) and "understate the leak" in str(found)
    unsegmented = [text.replace(" ", "") for text in chinese]
    found = beamstar.audit(
        matrix, words_of(vectorizer), unsegmented, watch=["银行"], defence_sample=0
    )
    assert next(found.documents())["original"].split()[:11] == chinese[0].split()[:11]
    assert found.summary["watch"][0]["places"] == 3


def leak_of(source, vocabulary=None):
    return beamstar.audit(source, vocabulary, sample=1).summary["order_leak"]


@pytest.mark.parametrize("settings", [{}, {"ngram_range": (1, 2)}, {"maker": TfidfVectorizer}])
def test_fit_transform_leaks_order_and_the_fix_works(tmp_path, settings):
    matrix, vectorizer = vectorize(keeps_order=True, **settings)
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
