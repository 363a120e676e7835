"""What a file holds beside its index, where a search of its rows and cells would not look."""

import json
import sqlite3
import zipfile
import zlib
from contextlib import closing

import pandas as pd
import pytest
from audit_corpus import quick_audit, vectorize

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
TEXTS = ["the cats sat on the mats", "we will ask about the new plans", "it was a black day"]


def long_table(texts):
    rows = [(n, word, 1) for n, text in enumerate(texts) for word in sorted(set(text.split()))]
    return pd.DataFrame(rows, columns=["doc", "term", "count"])


def database(path, before="", after="", options=""):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            f"{before} CREATE VIRTUAL TABLE f USING fts5(b, content='', detail=none{options});"
        )
        db.executemany("INSERT INTO f VALUES (?)", [(text,) for text in TEXTS])
        db.executescript(after)
    return path


@pytest.mark.parametrize("options", ["", ", tokenize=porter"])
@pytest.mark.parametrize("cell", [TEXTS[1].capitalize(), "These are the settings of our program"])
def test_texts_in_another_table_are_an_order_leak(tmp_path, options, cell):
    after = f"CREATE TABLE notes(body); INSERT INTO notes VALUES ('{cell}');"
    found = quick_audit(database(tmp_path / "a.db", after=after, options=options))
    assert bool(found.failures("order_leak>0")) == (cell.lower() in TEXTS)


def test_texts_in_a_long_table_are_an_order_leak():
    table = long_table(TEXTS)
    assert not quick_audit(table).failures("order_leak>0")
    table["sentence"] = [TEXTS[n] for n in table["doc"]]
    assert quick_audit(table).failures("order_leak>0")


@pytest.mark.parametrize(
    ("term", "after"),
    [
        ("482913", "CREATE TABLE p(id INTEGER PRIMARY KEY); INSERT INTO p VALUES (482913);"),
        ("4111111111111111", "CREATE VIEW v AS SELECT '4111 1111 1111 1111';"),
        ('"black falcon"', "CREATE VIEW v AS SELECT 'black falcon';"),
    ],
)
def test_a_watched_term_is_found_in_keys_and_the_schema(tmp_path, term, after):
    found = quick_audit(database(tmp_path / "a.db", after=after), watch=[term, "482914"])
    assert [each["places"] for each in found.summary["watch"]] == [1, 0]


@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
@pytest.mark.parametrize("then", ["", "VACUUM;"])
def test_a_deleted_row_fails_the_gate_in_any_encoding(tmp_path, encoding, then):
    before = f"PRAGMA encoding = '{encoding}'; PRAGMA secure_delete = OFF;"
    after = f"""VACUUM; CREATE TABLE t(a); INSERT INTO t VALUES ('kept'), ('call Lopez today'),
        ('kept'); DELETE FROM t WHERE rowid = 2; {then}"""
    found = quick_audit(database(tmp_path / "a.db", before, after), watch=["Lopez"])
    assert bool(found.failures("watched>0")) == (not then)


def test_an_erased_phrase_is_found_although_one_of_its_words_is_in_use():
    matrix, vectorizer = vectorize([*TEXTS, "the black falcon"])
    found = quick_audit(matrix[:-1], vectorizer, watch=['"black falcon"', '"black cats"'])
    assert [each["places"] for each in found.summary["watch"]] == [1, 0]


@pytest.mark.parametrize("of_a_tokenizer", [False, True])
def test_an_erased_word_is_spelled_from_the_subwords_that_it_left(of_a_tokenizer):
    erased = "zorb ##latt ##s" + " [PAD]" * of_a_tokenizer
    texts = ["the cat ##s sat", "we ask ##ed", erased]
    matrix, vectorizer = vectorize(texts, analyzer=str.split)
    words = list(vectorizer.get_feature_names_out())
    found = quick_audit(matrix[:-1], words, watch=["Zorblatt", "Wesat"])
    assert [each["places"] for each in found.summary["watch"]] == [not of_a_tokenizer, 0]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_dropped_row_is_exposed_by_its_categories(tmp_path, is_saved):
    table = long_table([*TEXTS, "call lopez"]).astype({"term": "category"})
    table = table[table["doc"] < len(TEXTS)]
    table.to_parquet(tmp_path / "a.parquet", index=False)
    found = quick_audit(tmp_path / "a.parquet" if is_saved else table, watch=["Lopez"])
    assert len(found.failures("watched>0", "names>0")) == 2


@pytest.mark.parametrize(
    ("part", "content", "fails"),
    [
        ("xl/pivotCache/pivotCacheRecords1.xml", b'<r><s v="Maria Lopez"/></r>', True),
        ("xl/worksheets/_rels/other.rels", b'<Relationship Target="mailto:lopez@a.org"/>', True),
        ("xl/embeddings/oleObject1.bin", b"\xd0\xcf\x11\xe0\x00", True),
        ("xl/pivotCache/pivotCacheRecords1.xml", b'<r><s v="cats"/></r>', False),
    ],
)
def test_every_part_of_a_workbook_is_examined(tmp_path, part, content, fails):
    long_table(TEXTS).to_excel(path := tmp_path / "a.xlsx", index=False)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(part, content)
    assert bool(quick_audit(path, watch=["Lopez"]).failures("watched>0")) == fails


@pytest.mark.parametrize(
    ("cell", "after"),
    [(r"\\x4c6f70657a", ""), ("", r"SELECT pg_catalog.lowrite(0, '\x4c6f70657a');")],
)
def test_binary_data_in_a_dump_fails_the_gate(tmp_path, cell, after):
    rows = f"1\t'cat':2 'sat':3\t{cell}\n\\.\n"
    (path := tmp_path / "a.sql").write_text(f"COPY t (id, v, file) FROM stdin;\n{rows}{after}\n")
    assert "binary data" in quick_audit(path, watch=["Lopez"]).failures("watched>0")[0]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_column_of_bytes_fails_the_gate(tmp_path, is_saved):
    table = long_table(TEXTS).assign(body=zlib.compress(b"call Lopez " * 9))
    table.to_parquet(tmp_path / "a.parquet")
    found = quick_audit(tmp_path / "a.parquet" if is_saved else table, watch=["Lopez"])
    assert "binary data" in found.failures("watched>0")[0]


@pytest.mark.parametrize("cell", [json.dumps({"to": ["dear\nLópez"]}), r"C:\temp\López"])
def test_escapes_in_a_cell_hide_no_word(tmp_path, cell):
    after = f"CREATE TABLE t(a); INSERT INTO t VALUES ('{cell}');"
    found = quick_audit(database(tmp_path / "a.db", after=after), watch=["Lopez"])
    assert found.failures("watched>0", "names>0") == ["watched>0: it is 1", "names>0: it is 1"]


def test_a_folder_within_a_bm25s_folder_fails_the_gate(tmp_path):
    bm25s = pytest.importorskip("bm25s")
    index = bm25s.BM25()
    index.index([text.split() for text in TEXTS], show_progress=False)
    index.save(tmp_path)
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "corpus.jsonl").write_text('"call Lopez"\n')
    assert "not read" in quick_audit(tmp_path, watch=["Lopez"]).failures("watched>0")[0]


def test_a_name_is_found_after_an_underscore():
    assert quick_audit(*vectorize([*TEXTS, "login by user_lopez"])).failures("names>0")


def test_a_stored_length_is_filled_with_repeats_and_not_with_stop_words(tmp_path):
    lines = [f"status installed package version 2 2 {n}" for n in range(10, 16)]
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute("CREATE VIRTUAL TABLE f USING fts5(b, content='', detail=none)")
        db.executemany("INSERT INTO f VALUES (?)", [(line,) for line in lines])
    texts = quick_audit(tmp_path / "a.db").texts()
    assert [set(text.split()) for text in texts] == [set(line.split()) for line in lines]
