"""The indexes of SQLite and bm25s, as those write them."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from audit_corpus import BAGS, TEXTS

import beamstar
from beamstar import BeamstarError
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.readers.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
NAME = 'x"; DROP TABLE <b>y; --'
TABLE = '"' + NAME.replace('"', '""') + '"'
PLAIN = [text.replace("é", "e") for text in TEXTS]


def fill(database, settings):
    """Each text is split over two columns, whose names are not in alphabetical order."""
    database.execute(f"CREATE VIRTUAL TABLE {TABLE} USING fts5(subject, body{settings})")
    rows = [(10 + n, *[*text.split(" ", 1), ""][:2]) for n, text in enumerate(TEXTS)]
    database.executemany(f"INSERT INTO {TABLE}(rowid, subject, body) VALUES (?, ?, ?)", rows)
    database.commit()


def audit(folder, settings, **options):
    with closing(sqlite3.connect(folder / "a?b#.db")) as database:
        fill(database, settings)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    found = beamstar.audit(folder / "a?b#.db", None, TEXTS, defence_sample=0, **options)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    return found


@pytest.mark.parametrize("settings", ["", ", content=''", ", content='', columnsize=0"])
def test_positions_give_the_text_back(tmp_path, settings):
    found = audit(tmp_path, settings)
    assert list(filter(None, found.texts())) == list(filter(None, PLAIN))
    assert found.summary["exact"] == 1 and next(found.documents())["id"] == 10
    assert str(found).startswith("This index gives away the text")
    assert ("stores the texts" in str(found)) == (not settings)


def test_stems_with_positions_get_their_endings_back(tmp_path):
    assert audit(tmp_path, ", content='', tokenize='porter unicode61'").texts()[0] == TEXTS[0]


@pytest.mark.parametrize("detail", ["column", "none"])
def test_without_positions_the_words_and_the_length_are_used(tmp_path, detail):
    found = audit(tmp_path, f", content='', detail={detail}")
    assert found.summary["kind"] == "indicator"
    for text, original in zip(found.texts(), PLAIN, strict=True):
        assert set(text.split()) == set(original.split())
        assert len(text.split()) == len(original.split())


def test_two_texts_under_one_rowid_are_told_apart_and_not_called_certain(tmp_path):
    texts = ["please send me your report by friday", "we will meet at the bank"]
    with closing(sqlite3.connect(tmp_path / "db", isolation_level=None)) as database:
        database.execute("CREATE VIRTUAL TABLE m USING fts5(body, content='')")
        database.executemany("INSERT INTO m(rowid, body) VALUES (1, ?)", zip(texts))
    (record,) = beamstar.audit(tmp_path / "db").documents()
    assert all(text in record["hypotheses"][0]["text"] for text in texts)
    assert not record["optimal"] and max(record["estimated_confidence"]) < 1


def test_comments_and_an_applications_own_tokenizer_are_no_obstacle(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        fill(database, ", -- detail=full, it's\n det = none, /* ) */ tokenize='unicode61'")
        database.execute("PRAGMA writable_schema = ON")  # Python cannot register a tokenizer.
        database.execute("UPDATE sqlite_master SET sql = replace(sql, 'unicode61', 'app_words')")
        database.commit()
    texts = beamstar.audit(tmp_path / "db").texts()
    assert [set(text.split()) for text in texts] == [set(text.split()) for text in PLAIN]


def test_rows_that_are_still_in_the_log_are_read_and_nothing_is_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        fill(database, ", content=''")
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert beamstar.audit(tmp_path / "db").texts() == PLAIN
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("settings", ["", ", detail=none", ", tokenize=trigram"])
def test_a_damaged_database_is_read_or_refused_with_one_line(tmp_path, settings):
    with closing(sqlite3.connect(path := tmp_path / "db")) as database:
        database.execute("PRAGMA page_size = 512")
        fill(database, settings)
    whole, rng, messages = path.read_bytes(), random.Random(0), []
    for _ in range(100):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[rng.randrange(100, len(whole))] = rng.randrange(256)
        path.write_bytes(damaged)
        try:
            index = open_index(path, ReadOptions())
            [list(read()) for read in (index.documents, *index.passages)]
        except BeamstarError as error:
            messages.append(str(error))
    assert messages and all(each.startswith(str(path)) and "\n" not in each for each in messages)


def test_a_table_is_chosen_by_name_and_the_others_are_listed(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "db")) as database:
        database.execute("CREATE VIRTUAL TABLE letters USING fts5(body, tokenize='trigram')")
        database.execute("INSERT INTO letters VALUES ('call me at 555-0142')")
        database.execute("CREATE TABLE postings AS SELECT 4 AS doc, 'yes' AS term, 2 AS tf")
        fill(database, "")
    assert beamstar.audit(path).texts() == ["call me at 555-0142", *PLAIN]
    assert beamstar.audit(path, table="letters").texts() == ["call me at 555-0142"]
    found = beamstar.audit(path, table="postings")
    assert found.texts() == ["yes yes"] and len(found.summary["left_out"]) == 2
    assert "<b>" not in found.report.read_text("utf-8")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(BeamstarError, match="SQLite cannot read it"):
        beamstar.audit(path, table="letters")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["lucene", "robertson", "atire", "bm25l", "bm25+"])
def test_bm25s_scores_become_counts(tmp_path, method):
    bm25s = pytest.importorskip("bm25s")
    retriever = bm25s.BM25(method=method, k1=1.1)
    retriever.index(bm25s.tokenize(TEXTS, stopwords=None, show_progress=False), show_progress=False)
    retriever.save(tmp_path, corpus=TEXTS)
    found = beamstar.audit(tmp_path)
    expected = BAGS
    if method == "robertson":  # It gives a word of over half the documents an idf of 0.
        expected = [{w: 1 if w == "the" else n for w, n in bag.items()} for bag in BAGS]
    assert [Counter(text.split()) for text in found.texts()] == expected
    assert "corpus.jsonl" in str(found)
    assert "fit no counts" not in str(found)
    scores = np.load(tmp_path / "data.csc.index.npy")
    np.save(tmp_path / "data.csc.index.npy", scores * np.linspace(0.5, 1, len(scores), dtype="f"))
    assert "fit no counts" in str(beamstar.audit(tmp_path))
    (tmp_path / "params.index.json").write_text(json.dumps({}))
    with pytest.raises(BeamstarError, match="not a whole bm25s index"):
        beamstar.audit(tmp_path)
