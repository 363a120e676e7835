"""The indexes that people back up, as the real tools wrote them, and hashed tokens."""

import base64
import hashlib
import hmac
import json
from collections import Counter
from pathlib import Path

import pytest
from audit_corpus import BAGS, TEXTS, quick_audit, vectorize

from beamstar import BeamstarError
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.readers.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
FIXTURES = Path(__file__).with_name("fixtures")
ORIGINALS = json.loads((FIXTURES / "texts.json").read_text())


def documents(path, **reading):
    return list(open_index(FIXTURES / path, ReadOptions(**reading)).documents())


@pytest.mark.parametrize(
    "end", ["-inserts.sql", ".csv", "-copy.txt", "-psql.txt", ".json", ".jsonl"]
)
def test_every_export_of_a_tsvector_gives_the_same_documents(end):
    dumped = documents("postgres.sql")
    assert (dumped[0].id, dumped[0].terms) == (1, ["pleas", "send", "report", "friday"])
    assert dumped[0].positions == [0, 1, 4, 6] and len(dumped) == 8
    assert documents(f"postgres{end}") == dumped
    assert [each[1:] for each in documents("postgres-bare.txt")] == [each[1:] for each in dumped]


@pytest.mark.parametrize("name", ["postgres-tables.sql", "postgres-tables-inserts.sql"])
def test_every_table_of_a_dump_is_read_or_searched(name):
    found = documents(name)
    assert len(found) == 26 and not any(each.problem for each in found)
    assert (found[0].id, found[0].terms) == ("other.odd/1", ["it's", "a\\b", "two words"])
    assert documents(name, table="notes") == documents("postgres.sql")
    (owners,) = quick_audit(FIXTURES / name).summary["elsewhere"]
    assert [detail["text"] for detail in owners["exposed"]] == ["Nora Quill"]


def test_a_last_column_is_no_position_and_a_bad_first_row_is_no_heading(tmp_path):
    (tmp_path / "index").write_text("search,id\nask lopez,1\n'call':1 'me':2,2\n'now':1,3\n")
    bad, first, _ = documents(tmp_path / "index")
    assert bad.problem and (first.id, first.terms) == (2, ["call", "me"])


def test_a_dump_that_is_cut_short_or_has_no_tsvector_is_refused(tmp_path):
    dump = (FIXTURES / "postgres.sql").read_text()
    for content, cause in [
        (dump[: dump.index("'bank'")], "cut short"),
        (dump.replace("'", ""), "no tsvector"),
        ("PGDMP\x01", "pg_restore"),
    ]:
        (tmp_path / "dump").write_text(content)
        with pytest.raises(BeamstarError, match=f"{cause}.*shows nothing about whether it is safe"):
            quick_audit(tmp_path / "dump")


@pytest.mark.parametrize("name", ["postgres-simple.csv", "opensearch-body.json"])
def test_positions_give_the_text_and_are_an_order_leak(name):
    found = quick_audit(FIXTURES / name)
    assert found.texts()[:5] == [text.lower().strip(".") for text in ORIGINALS[:5]]
    assert found.failures("order_leak>0") == ["order_leak>0: it is 1"]


@pytest.mark.parametrize("name", ["postgres.csv", "opensearch-stems.json"])
def test_the_gaps_between_positions_are_filled(name):
    found = quick_audit(FIXTURES / name, None, ORIGINALS)
    best = list(found.documents())[1]["hypotheses"][0]
    assert best["inserted"] == [0, 3, 4, 6] and best["tokens"][5::2] == ["test", "negative"]
    stripped = quick_audit(FIXTURES / "postgres-stripped.csv", None, ORIGINALS)
    assert found.summary["bleu"] > stripped.summary["bleu"] + 10
    assert stripped.summary["order_leak"] is None


def test_term_vectors_in_any_wrapping():
    assert documents("opensearch-pretty.json") == documents("opensearch-body.json")[:2]
    assert documents("opensearch-counts.json")[1].values == [1, 1, 1, 1, 1, 2, 1]
    chosen = documents("opensearch-fields.json", term_column="body")
    assert chosen[0] == documents("opensearch-body.json")[0]
    assert quick_audit(FIXTURES / "opensearch-fields.json").failures("order_leak>0")


@pytest.mark.parametrize("name", ["fastembed.jsonl", "qdrant.json"])
def test_bm25_vectors_become_words(name):
    found = quick_audit(FIXTURES / name, watch=["Maria O'Neill", "555-0142"])
    assert {"doctor", "said", "negative"} <= set(found.texts()[1].split())
    assert "fastembed" in " ".join(found.summary["notes"])
    assert [term["complete"] for term in found.summary["watch"]] == [1, 1]
    assert quick_audit(FIXTURES / name, None, ORIGINALS).summary["blind_spots"] == []


def test_points_in_memory_with_a_payload_and_a_dense_vector():
    points = json.loads((FIXTURES / "qdrant.json").read_text())["points"]
    points[0]["payload"]["from"] = "Nora Quill"
    points[1]["vector"]["dense"] = [0.5, 0.25]
    found = quick_audit(points)
    assert found.summary["elsewhere"][0]["exposed"][0]["text"] == "Nora Quill"
    assert "dense vectors" in found.failures("dates>99")[0]


def hashed(function):
    matrix, vectorizer = vectorize()
    return matrix, [function(word.encode()) for word in vectorizer.get_feature_names_out()]


@pytest.mark.parametrize(
    "function",
    [
        lambda word: hashlib.md5(word).hexdigest(),
        lambda word: hashlib.sha1(word).hexdigest().upper(),
        lambda word: hashlib.sha256(word).hexdigest()[:16],
        lambda word: base64.b64encode(hashlib.sha256(word).digest()).decode(),
    ],
)
def test_hashes_without_a_key_become_words(function):
    found = quick_audit(*hashed(function), TEXTS)
    assert [Counter(text.split()) for text in found.texts()] == BAGS
    assert found.failures("numbers>0") == []


def test_hashes_with_a_key_are_said_to_be_keyed_and_fail_every_gate():
    index = hashed(lambda word: hmac.new(b"key", word, "sha256").hexdigest())
    for originals in (None, TEXTS):
        found = quick_audit(*index, originals, watch=["bank"])
        assert str(found).startswith("The audit cannot read") and "keyed" in str(found)
        assert found.summary["exposure"]["shown"]["number"] == 0
        assert len(found.failures("watched>0", "names>0", "exposed>0", "order_leak>0")) == 4


@pytest.mark.slow
@pytest.mark.parametrize("is_stemmed", [False, True])
def test_bm25s_with_its_tokenizer(tmp_path, is_stemmed):
    bm25s, stemmers = map(pytest.importorskip, ("bm25s", "Stemmer"))
    stemmer = stemmers.Stemmer("english") if is_stemmed else None
    tokenizer = bm25s.tokenization.Tokenizer(stemmer=stemmer, stopwords=None)
    retriever = bm25s.BM25()
    retriever.index(tokenizer.tokenize(TEXTS, show_progress=False), show_progress=False)
    retriever.save(tmp_path)
    tokenizer.save_vocab(tmp_path)
    found = quick_audit(tmp_path)
    assert Counter(found.texts()[0].split()) == BAGS[0] and found.texts()[2] == ""
    assert found.summary["blind_spots"] == []


@pytest.mark.slow
def test_a_column_of_lists_is_a_column_of_documents(tmp_path):
    pd, _ = map(pytest.importorskip, ("pandas", "pyarrow"))
    tokens = pd.DataFrame({"id": range(len(TEXTS)), "tokens": [sorted(t.split()) for t in TEXTS]})
    pairs = tokens.assign(tokens=[[{"n": n, "term": w} for w, n in bag.items()] for bag in BAGS])
    for frame in (tokens, pairs):
        frame.to_parquet(tmp_path / "parquet")
        frame.to_csv(tmp_path / "csv", index=False)
        for source in (frame, tmp_path / "parquet", tmp_path / "csv"):
            assert [Counter(text.split()) for text in quick_audit(source).texts()] == BAGS
