"""Stems, hashes and subwords come back as words."""

import re
from collections import Counter
from itertools import islice

import pytest
import scipy.sparse
import Stemmer
from audit_corpus import BAGS, TEXTS, quick_audit, vectorize
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline

import beamstar
from beamstar import BeamstarError
from beamstar.io.files import read_lines

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
KNOWN = [text for text in TEXTS if "café" not in text]


@pytest.mark.parametrize("algorithm", ["english", "porter"])
@pytest.mark.slow
def test_the_model_chooses_among_the_words_of_a_stem(algorithm):
    stem = Stemmer.Stemmer(algorithm).stemWords
    matrix, vectorizer = vectorize(tokenizer=lambda text: stem(text.split()), token_pattern=None)
    for given in (vectorizer, vectorizer.get_feature_names_out()):
        found = beamstar.audit(
            matrix, given, TEXTS, watch=["negatives", "anyone"], defence_sample=0
        )
        assert [found.texts()[n] for n in (0, 3, 5)] == [TEXTS[n] for n in (0, 3, 5)]
        assert found.summary["bleu"] > 60 and found.summary["exposure"]["shown"]["watched"] == 2
    assert "pleas" in beamstar.audit(matrix, given, stemmer="none").texts()[0].split()


@pytest.mark.parametrize(
    "settings", [{}, {"alternate_sign": False, "norm": None, "n_features": 2**18}]
)
def test_hashes_become_words_with_the_vectorizer_or_from_a_file(tmp_path, settings):
    matrix, vectorizer = vectorize(KNOWN, HashingVectorizer, **settings)
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    dump_svmlight_file(matrix, [0] * len(KNOWN), str(tmp_path / "a.svm"))
    for index in [(matrix, vectorizer), (tmp_path / "a.npz",), (tmp_path / "a.svm",)]:
        texts = beamstar.audit(*index).texts()
        assert [Counter(text.split()) for text in texts] == [b for b in BAGS if "café" not in b]


def test_the_model_settles_collisions():
    found = beamstar.audit(*vectorize(KNOWN, HashingVectorizer, n_features=2**11))
    assert found.texts()[0] == TEXTS[0] and found.texts()[3] == TEXTS[3]


def test_hashed_pairs_and_weights_are_used_and_a_guess_is_confirmed():
    texts = ["friday by report the me send please", "ask zorkmid about the money"]
    pipeline = make_pipeline(HashingVectorizer(ngram_range=(1, 2)), TfidfTransformer())
    matrix = pipeline.fit_transform(texts)
    found = beamstar.audit(matrix, pipeline)
    assert found.texts()[0] == texts[0] and re.search(r"#-?\d+", found.texts()[1])
    assert "understate the leak" in str(found)
    assert beamstar.audit(matrix, pipeline, dictionary=["Zorkmid"]).texts() == texts
    assert beamstar.audit(matrix, pipeline, watch=["zorkmid", "quux"]).failures("watched>0")


def test_ids_that_are_not_hashes_need_their_vocabulary():
    matrix = scipy.sparse.random_array((50, 5000), density=0.01, random_state=0).ceil()
    with pytest.raises(BeamstarError, match="give its vocabulary"):
        beamstar.audit(matrix)


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2)])
@pytest.mark.parametrize(
    "cut",
    [
        "[CLS] thank you mr john ##son for your kind ##ness [SEP]",
        "thank Ġyou Ġmr Ġjohn son Ġfor Ġyour Ġkind ness",
        "▁thank ▁you ▁mr ▁john son ▁for ▁your ▁kind ness </s>",
        "thank you mr john@@ son for your kind@@ ness",
    ],
)
def test_subwords_are_joined(cut, ngram_range):
    original = "Thank you Mr Johnson for your kindness"
    index = vectorize([cut], token_pattern=r"\S+", lowercase=False, ngram_range=ngram_range)
    found = beamstar.audit(*index, [original], defence_sample=0)
    assert sorted(found.texts()[0].split()) == sorted(original.lower().split())
    assert [(d["text"], d["whole"]) for d in next(found.documents())["exposed"]] == [
        ("Johnson", True)
    ]


@pytest.mark.slow
def test_english_is_not_stemmed_under_a_model_of_books(data):
    lines = islice(read_lines(data / "text/books-20m.txt.xz"), 8_000)
    texts = (data / "text/news-short.txt").read_text("utf-8").splitlines()
    found = quick_audit(*vectorize(texts), lm=beamstar.NgramModel.train(lines, order=2), sample=1)
    assert "stems" not in " ".join(found.summary["notes"]) and found.summary["kind"] == "counts"
