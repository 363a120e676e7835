import bz2
import gzip
import json
import lzma
import pickle
from collections import Counter

import joblib
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from audit_corpus import BAGS, TEXTS, vectorize, write_every_format
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

import beamstar
from beamstar import BeamstarError
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.readers.options import ReadOptions
from beamstar.auditing.readers.vocabulary import read_vocabulary

ABC = ["a", "b", "c"]
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return write_every_format(tmp_path_factory.mktemp("formats"))


def counts_of(document):
    counts = Counter()
    for term, value in zip(document.terms, document.values, strict=True):
        counts[term] += value
    return +counts


def bags(source, **reading):
    """Each document's counts, or why it could not be read."""
    return [
        document.problem or counts_of(document)
        for document in open_index(source, ReadOptions(**reading)).documents()
    ]


@pytest.fixture
def read(tmp_path):
    def read(content, **reading):
        (tmp_path / "index").write_bytes(content.encode() if isinstance(content, str) else content)
        return bags(tmp_path / "index", **reading)

    return read


@pytest.mark.slow
def test_every_format_gives_the_same_texts(saved):
    expected = beamstar.audit(*vectorize()).texts()
    assert expected[0] == TEXTS[0] and expected[2] == ""
    for name, (path, vocabulary) in saved.items():
        assert bags(path, vocabulary=vocabulary) == BAGS, name
        found = beamstar.audit(path, vocabulary)
        assert (found.texts(), found.summary["kind"]) == (expected, "counts"), name


def as_windows_saves_it(data):
    return data.decode("utf-8-sig").replace("\n", "\r\n").encode("utf-16") + "\r\n".encode(
        "utf-16-le"
    )


@pytest.mark.parametrize(
    "change", [gzip.compress, bz2.compress, lzma.compress, as_windows_saves_it]
)
def test_a_format_is_told_by_content_however_it_is_saved(saved, read, change):
    for name, (path, vocabulary) in saved.items():
        if not (name.endswith("npz") and change is as_windows_saves_it):
            beside = path.with_name(f"{name}.vocab")
            words = vocabulary or (beside if beside.exists() else None)
            assert read(change(path.read_bytes()), vocabulary=words) == BAGS, name


@given(st.data())
def test_damage_gives_documents_or_a_message(saved, data):
    path, vocabulary = saved[data.draw(st.sampled_from(sorted(saved)))]
    content = bytearray(path.read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, 120) | st.integers(0, len(content)))
        filling = data.draw(
            st.sampled_from([b"", b"\n", b"\xff", b"9" * 12, *(bytes([c]) for c in b'-0 :,"#{x')])
        )
        content[start : start + data.draw(st.sampled_from([0, 1, 5, 10**6]))] = filling
    damaged = path.with_name("damaged")
    damaged.write_bytes(content)
    beside = path.with_name(f"{path.name}.vocab")
    try:
        found = bags(damaged, vocabulary=vocabulary or (beside if beside.exists() else None))
    except BeamstarError as error:
        assert "damaged" in str(error)
    else:
        assert all(isinstance(bag, str | Counter) for bag in found)


def test_svmlight_never_guesses_its_first_id(read):
    with pytest.raises(BeamstarError, match="pass --first-id"):
        read("1 1:2\n-1 2:1\n", vocabulary=ABC, format="svmlight")
    assert read("0 1:2\n", vocabulary=ABC, first_id=0) == [{"b": 2}]
    assert read("0 1:2\n", vocabulary=ABC, first_id=1) == [{"a": 2}]
    assert read("# Column indices are zero-based\n#\n0 1:2 # one\n", vocabulary=ABC) == [{"b": 2}]
    with pytest.raises(BeamstarError, match="line 2: the id 3, counted from 0, is beyond"):
        read("0 0:1\n0 3:1\n", vocabulary=ABC)


def test_a_vocabulary_of_the_wrong_size_is_refused(saved):
    for name, (path, vocabulary) in saved.items():
        if vocabulary:
            with pytest.raises(BeamstarError, match="vocabulary"):
                bags(
                    path,
                    vocabulary=read_vocabulary(vocabulary)[1:],
                    first_id=1 if name == "gensim.svm" else None,
                )


def test_documents_in_columns(tmp_path):
    matrix, vectorizer = vectorize()
    words = list(vectorizer.get_feature_names_out())
    scipy.io.mmwrite(tmp_path / "terms.mtx", matrix.T)
    scipy.sparse.save_npz(tmp_path / "terms.npz", matrix.T.tocsr())
    for source in (tmp_path / "terms.mtx", tmp_path / "terms.npz", matrix.T):
        with pytest.raises(BeamstarError, match="pass --transpose"):
            bags(source, vocabulary=words)
        assert bags(source, vocabulary=words, transpose=True) == BAGS
    pd = pytest.importorskip("pandas")
    pd.DataFrame(matrix.T.toarray(), index=words).to_csv(tmp_path / "terms.csv")
    assert bags(tmp_path / "terms.csv", transpose=True) == BAGS


@pytest.mark.parametrize(
    "content",
    [
        'Counts of words,,,\n,,,\nname,a,b,c\n"x, y",2,,NA\n,,,\nz,0,1,1\n',
        "sep=;\na;b;c;\n2;0;0;\n\n0;1,0;1;\n",
        '"","a","b","c"\n"1",2,0,0\n"2",0,1,1\n',
        "a, b, c\n2, 0, 0\na, b, c\n0, True, 1e0\n",
        "id, a, b, c\n, -, -, -\nx y, 2, 0, 0\nz, 0, 1, 1\nSource: mail\n",
        '```json\n{"a": "2"}\n// next\n{"b": 1, "c": true}\n```',
        '[{"a": 2, "b": null},\n {"b": 1, "c": 1.0}]',
        "document,term,count\n1,a,2\n2,b,1\n2,c,1\n",
        "Counts\n\nword;n;file;total\na;1;x;2\nb;1;y;2\na;1;x;2\nc;1;y;2\n",
        "doc,term,n\n1,a,2\n2,b,1\n2,c,1\nTotal,,4\n",
        '{"a": 2, "b": NaN}\n{"a": NaN, "b": 1, "c": 1}',
        "7\ta\t2\n9\tb\t1\n9\tc\t1\n",
        "doc_id,token\nm1,a\nm1,a\nm2,b\nm2,c\n",
        "doc,term,position\n1,a,0\n1,a,1\n2,c,1\n2,b,0\n",
        '{"doc": 0, "term": "a", "count": 2}\n{"doc": 1, "term": "b", "count": 1}\n'
        '{"doc": 1, "term": "c", "count": 1}',
        '{"a": {"d1": 2}, "b": {"d2": 1}, "c": {"d2": 1}}',
        '[["a", "a"], ["b", "c"]]',
        '{"id": "x", "a": 2}\n\n{"id": "y", "b": 1, "c": 1}\n',
    ],
)
def test_tables_and_records_as_people_save_them(read, content):
    assert read(content) == [{"a": 2}, {"b": 1, "c": 1}]


def test_a_column_that_could_be_an_id_or_a_word_needs_a_flag(read):
    table = "number,a,b,year\n" + "".join(f"{100 + row},1,0,1999\n" for row in range(20))
    with pytest.raises(BeamstarError, match="pass --id-column number or --id-column none"):
        read(table)
    assert read(table, id_column="number", ignore_columns=["year"]) == [{"a": 1}] * 20
    assert read(table, id_column="none")[0] == {"number": 100, "a": 1, "year": 1999}


@pytest.mark.parametrize(
    "content",
    [
        "b\na\n\nc\n",
        '["b", "a", "c"]',
        '{"a": 1, "b": 0, "c": 2}',
        '{"a": "1", "b": "0", "c": "2"}',
        '{"2": "a", "1": "b", "3": "c"}',
        "9\n1\ta\t5\n0\tb\t7\n2\tc\t1\n",
        "word,id\na,1\nb,0\nc,2\n",
        "b 17\na 4\nc 4\n",
        ',0\n0,"b"\n1,"a"\n2,"c"\n',
    ],
)
def test_vocabularies(tmp_path, content):
    (tmp_path / "words").write_text(content)
    assert read_vocabulary(tmp_path / "words") == ["b", "a", "c"]


@pytest.mark.parametrize(
    ("content", "vocabulary", "cause"),
    [
        (f"{BANNER}3 3 3\n1 1 1\n2 2 x\n3 3 1\n", ABC, "line 4 is not two ids and a number"),
        ("3\n3\n3\n1 1 1\n2 4 1\n3 3 1\n", ABC, "outside the vocabulary"),
        ("1 0:1\n2 1:1\n1 2:1\n", ABC, "line 2 has 1 entries, not 2"),
        ("0 0:1\n0 1:\n0 2:1\n", ABC, "line 2: '1:' is not id:value"),
        ("a,b,c\n1,0,0\n0,many,0\n0,0,1\n", None, "line 3: the count of 'b' is 'many'"),
        ("a,b,c\n1,0,0\n0,1\n0,0,1\n", None, "line 3 has 2 cells, not 3"),
        ('{"a": 1}\n{"b": \n{"c": 1}\n', None, "line 2 is not a JSON object"),
        ('{"a": 1}\n{"b": [1]}\n{"c": 1}\n', None, "line 2: the count of 'b'"),
    ],
)
def test_a_bad_document_spoils_no_other(read, content, vocabulary, cause):
    first, bad, last = read(content, vocabulary=vocabulary)
    assert (first, last) == ({"a": 1}, {"c": 1}) and cause in bad


@pytest.mark.parametrize(
    ("content", "reading", "cause"),
    [
        ("", {}, "empty"),
        ("Some prose, and no more.\nIt goes on.\n", {}, "not an index"),
        (b"GIF89a\x00", {}, "binary data"),
        (f"{BANNER}2 3 2\n1 1 1\n", {"vocabulary": ABC}, "line 3: the file is cut short"),
        (f"{BANNER}2 3 1\n7 1 1\n", {"vocabulary": ABC}, "line 3: expected a document from 1 to 2"),
        (f"{BANNER}999999999999 3 1\n1 1 1\n", {"vocabulary": ABC}, "documents with 1 entries"),
        (f"{BANNER}1 3 1\n1 1 1\n", {}, "give its vocabulary"),
        (f"{BANNER}1 3 1\n1 1 1\n", {"vocabulary": ABC, "first_id": 0}, "no setting for"),
        (f"{BANNER}1 3 1\n1 1 1\n", {"vocabulary": {"a": 0, "b": 1, "c": 5}}, "no gap"),
        (b"PK\x03\x04 and no more", {"vocabulary": ABC}, "damaged or cut short"),
        ("a,b,c\nx,p,2\nx,q,1\ny,p,1\n", {}, "--term-column"),
        ("doc,term_id,count\n1,7,2\n1,8,1\n2,7,1\n", {}, "holds numbers"),
        ("doc,word,x,y\n1,a,2,3\n1,b,1,3\n", {}, "--count-column"),
        ('{"x": {"a": 1}, "y": {"b": 1}}', {}, "--no-transpose"),
        ("id,is,it\n0,1,1\n2,0,1\n1,1,1\n", {}, "pass --id-column id"),
    ],
)
def test_what_is_no_index_is_refused(read, content, reading, cause):
    with pytest.raises(BeamstarError, match=cause):
        read(content, **reading)


def test_a_pickle_is_never_opened(tmp_path, saved):
    matrix, vectorizer = vectorize()
    (tmp_path / "plain").write_bytes(pickle.dumps(matrix))
    (tmp_path / "old").write_bytes(pickle.dumps(vectorizer.vocabulary_, protocol=0))
    joblib.dump(vectorizer, tmp_path / "joblib", compress=3)
    np.save(tmp_path / "words.npy", vectorizer.get_feature_names_out())
    np.savez(tmp_path / "objects.npz", matrix=matrix)
    for path in tmp_path.iterdir():
        with pytest.raises(BeamstarError, match="this is a pickle"):
            bags(path, vocabulary=ABC)
        if path.suffix != ".npz":
            with pytest.raises(BeamstarError, match="this is a pickle"):
                bags(saved["csr.npz"][0], vocabulary=path)


@pytest.mark.parametrize(
    ("matrix", "vectorizer", "cause"),
    [
        (*vectorize(analyzer="char"), "counts letters"),
        (vectorize()[0], CountVectorizer(), "not fitted"),
        (vectorize()[0], None, "needs its vectorizer"),
        (TEXTS, vectorize()[1], "not a file's name or a matrix"),
    ],
)
def test_what_python_cannot_audit(matrix, vectorizer, cause):
    with pytest.raises(BeamstarError, match=cause):
        beamstar.audit(matrix, vectorizer)


def test_hathitrust_pages(read):
    body = {"tokenPosCount": {"saw": {"NN": 1, "VBD": 2}, "-LRB-": {"-LRB-": 1}}}
    pages = [
        {"seq": "01", "body": None},
        {"seq": "02", "body": body, "header": body},
        {"seq": "03"},
    ]
    volume = {"id": "x.1", "features": {"pages": pages}}
    for indent in (None, 1):
        empty, page, bad = read(json.dumps(volume, indent=indent))
        assert (empty, page) == ({}, {"saw": 3, "(": 1}) and "no body" in bad


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pages", "tokens"), [("hvd.hwrqs8", 278, 51_536), ("nyp.33433070251792", 116, 20_362)]
)
def test_hathitrust_books(data, name, pages, tokens):
    path = data / "hathitrust" / f"{name}.json.bz2"
    found = bags(path)
    assert (len(found), sum(bag.total() for bag in found)) == (pages, tokens)
    audit = beamstar.audit(path, sample=2, search="greedy")
    assert (audit.summary["kind"], audit.summary["order_leak"]) == ("counts", None)
    assert all(record["id"].startswith(f"{name}/0000") for record in audit.documents())


def test_a_word_is_not_taken_for_the_id(tmp_path):
    (tmp_path / "index").write_text("is,name,the\n1,1,0\n2,2,0\n0,3,2\n0,0,1\n")
    assert [bag["name"] for bag in bags(tmp_path / "index")] == [1, 2, 3, 0]
    (tmp_path / "index").write_text("mail,is,name,the,label\nx,1,1,0,ham\ny,2,2,0,ham\n")
    summary = beamstar.audit(tmp_path / "index").summary
    assert (summary["id_column"], summary["left_out"]) == ("mail", ["the column 'label'"])


def test_words_that_look_like_blanks_or_numbers_stay_words(read):
    table = "doc,term,count\n1,null,1\n1,NA,2\n1,007,1\n1,the,1\n1,cat,1\n1,true,1\n"
    assert read(table) == [{"null": 1, "NA": 2, "007": 1, "the": 1, "cat": 1, "true": 1}]


def test_a_huge_cell(read):
    assert read(f"id,text,a,b,c\nx,{'w ' * 70_000},1,0,0\n") == [{"a": 1}]


def test_vocabularies_with_marks_and_blank_words(read, tmp_path):
    matrix = f"{BANNER}1 3 2\n1 1 1\n1 3 2\n"
    for content in ("3\n1\t\t1\n0\t;\t5\n2\t,\t7\n", ";\n\n,\n", ";\n \n,", 'word\n;\nx\n","\n'):
        (tmp_path / "words").write_text(content)
        assert read(matrix, vocabulary=tmp_path / "words") == [{";": 1, ",": 2}], content


@pytest.mark.slow
def test_frames_parquet_and_workbooks(tmp_path):
    pd, *_ = map(pytest.importorskip, ["pandas", "pyarrow", "openpyxl", "python_calamine"])
    matrix, vectorizer = vectorize()
    words, ids = vectorizer.get_feature_names_out(), [f"mail {n}" for n in range(len(TEXTS))]
    wide = pd.DataFrame(matrix.toarray(), ids, words)
    long = wide.rename_axis("doc").reset_index().melt("doc", var_name="term", value_name="n")
    assert bags(pd.DataFrame.sparse.from_spmatrix(matrix, columns=words)) == BAGS
    assert (
        bags(pd.DataFrame(matrix.toarray()), vocabulary=words)
        == bags(wide.T, transpose=True)
        == BAGS
    )
    for frame in (wide, long):
        frame.to_parquet(tmp_path / "parquet")
        frame.to_excel(tmp_path / "a.xlsx")
        frame.to_csv(tmp_path / "a.csv.zip")
        for source in (frame, tmp_path / "parquet", tmp_path / "a.xlsx", tmp_path / "a.csv.zip"):
            assert bags(source) == BAGS
            assert [each.id for each in open_index(source, ReadOptions()).documents()] == ids
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        long[:1].to_excel(book, sheet_name="notes")
        wide.to_excel(book, sheet_name="counts")
    with pytest.raises(BeamstarError, match="--table: 'notes', 'counts'"):
        bags(tmp_path / "a.xlsx")
    assert bags(tmp_path / "a.xlsx", table="counts") == BAGS
