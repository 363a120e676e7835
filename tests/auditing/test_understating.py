"""Where a recipient gets more than a plain reading shows, the audit counts it or says so."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
import Stemmer
from audit_corpus import TEXTS, vectorize
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer

import beamstar

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
MESSAGE = "Call Maria J. Lopez on 555-0142 about the plan"


def audit(*arguments, **options):
    return beamstar.audit(*arguments, defence_sample=0, recipient_sample=0, **options)


def listed(found, kind):
    return [d for record in found.documents() for d in record["exposed"] if d["kind"] == kind]


def understated(found):
    return " ".join(found.summary["understated"])


@pytest.mark.parametrize("number", ["555-0142", "5550142"])
def test_a_number_that_is_one_term_comes_back_whole(tmp_path, number):
    (tmp_path / "index").write_text(json.dumps(Counter(["call", "on", number])))
    found = audit(tmp_path / "index", None, ["call on 555-0142"])
    assert [detail["whole"] for detail in listed(found, "number")] == [True]


@pytest.mark.parametrize("term", ["Lopez Maria", "Maria Lopez", "5550142", "555 0142"])
def test_originals_do_not_hide_a_watched_term_that_is_written_otherwise(term):
    found = audit(*vectorize([MESSAGE]), [MESSAGE], watch=[term, "Nora Baker", "Q"])
    assert [detail["complete"] for detail in listed(found, "watched")] == [True]


def test_names_without_capitals_are_listed_in_a_text_that_has_some():
    texts = ["I met tom baker at the station, and then I saw zdenek"]
    names = listed(audit(*vectorize(texts), texts), "name")
    assert [name["text"] for name in names] == ["tom baker", "zdenek"]


def test_an_address_or_a_date_that_came_apart_is_listed():
    found = audit(*vectorize(["Please email ann@example.org the report", "It is on 3 March 2021"]))
    assert len(found.failures("addresses>0", "dates>0")) == 2
    assert "The originals would show more" in str(found)


def test_ids_and_other_columns_are_searched(tmp_path):
    path = tmp_path / "index.csv"
    path.write_text("id,call,me\nm1,1,1\nm2,1,0\n")
    assert not audit(path).failures("exposed>0")
    path.write_text("id,ssn,call,me,now\nann@example.org,12-30,1,1,0\nm2,12-31,1,0,1\n")
    found = audit(path)
    assert "the column 'ssn'" in str(found) and len(found.failures("addresses>0", "numbers>1")) == 2


@pytest.mark.parametrize("analyzer", ["char", "char_wb"])
def test_runs_of_letters_do_not_pass_for_words(analyzer):
    vectorizer = CountVectorizer(analyzer=analyzer, ngram_range=(3, 3))
    matrix = vectorizer.fit_transform([MESSAGE])
    found = audit(matrix, list(vectorizer.get_feature_names_out()), beam_width=2)
    assert "runs of letters" in found.failures("dates>0")[0]


def test_originals_that_lack_part_of_a_stemmed_index_are_noted():
    stem = Stemmer.Stemmer("english").stemWords
    index = vectorize([" ".join(stem(text.split())) for text in TEXTS])
    assert not understated(audit(*index, TEXTS, stemmer="english"))
    cut = [text.partition(" ")[2] for text in TEXTS]
    assert "of their documents' stems" in understated(audit(*index, cut, stemmer="english"))


def test_texts_behind_a_view_are_given_away(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "db")) as database:
        database.executescript("""
            CREATE TABLE mail AS SELECT 1 AS id, 'call me now' AS body;
            CREATE VIEW Bodies AS SELECT * FROM mail;
            CREATE VIRTUAL TABLE m USING fts5(body, content=bodies, content_rowid=id, detail=none);
            INSERT INTO m(m) VALUES ('rebuild');
        """)
    assert str(audit(path)).startswith("This index gives away the text")


def test_rare_surnames_are_listed_without_originals():
    found = audit(*vectorize(["they told kowalczyk", "nakamura is back", "he was denouncing it"]))
    assert [name["text"] for name in listed(found, "name")] == ["kowalczyk", "nakamura"]


@pytest.mark.parametrize("places", [2, 3, 4])
@pytest.mark.parametrize(
    "settings", [{}, {"sublinear_tf": True}, {"norm": None}, {"use_idf": False}]
)
def test_rounded_weights_give_their_counts(places, settings):
    counter = CountVectorizer()
    counts = counter.fit_transform(TEXTS)
    weights = TfidfTransformer(**settings).fit_transform(counts).toarray().round(places)
    found = audit(weights, list(counter.get_feature_names_out()), beam_width=2)
    assert (counter.transform(found.texts()) != counts).nnz == 0
    assert ("rounded" in understated(found)) == (places == 2)


def test_a_table_with_a_row_for_each_word_names_the_flag(tmp_path):
    (path := tmp_path / "index.csv").write_text(",0,1,2\ncall,1,0,0\nme,1,1,0\nnow,0,1,1\n")
    with pytest.raises(beamstar.BeamstarError, match="--transpose"):
        audit(path)
    assert audit(path, transpose=True).texts()[0] == "call me"


def test_the_keys_of_a_vocabulary_leak_the_order_that_sorted_rows_lost(tmp_path):
    counter, path = CountVectorizer(), tmp_path / "words.json"
    counts = counter.fit_transform(TEXTS)
    unsorted = audit(counts, counter)
    counts.sort_indices()
    path.write_text(json.dumps(counter.vocabulary_, default=int))
    found = audit(counts, path)
    assert found.texts() == unsorted.texts() and "keys" in found.summary["order_leak"]["fix"]
    path.write_text(json.dumps(counter.vocabulary_, default=int, sort_keys=True))
    assert audit(counts, path).summary["order_leak"] is None
    by_length = dict(sorted(counter.vocabulary_.items(), key=lambda item: (len(item[0]), item)))
    assert audit(counts, by_length).summary["order_leak"] is None


def test_hashed_pairs_show_the_details_that_a_guess_confirms():
    vectorizer = HashingVectorizer(ngram_range=(2, 2))
    found = audit(vectorizer.transform([MESSAGE]), vectorizer, [MESSAGE])
    assert [detail["complete"] for detail in listed(found, "number")] == [True]
