"""Writers of every format of index, each of which can put a word in a row or only in the file.

A writer takes a folder, the texts, and `erased`: a text that was indexed and then removed, as far
as the format allows. It returns the arguments of `audit`.
"""

import base64
import csv
import hashlib
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
import scipy.io
import scipy.sparse
import Stemmer
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.utils import murmurhash3_32

tokens = CountVectorizer().build_analyzer()


def stems(text):
    return Stemmer.Stemmer("english").stemWords(tokens(text))


def digests(text):
    return [hashlib.sha256(token.encode()).hexdigest() for token in tokens(text)]


def keyed(text):
    return [
        base64.b64encode(hashlib.md5(b"key" + t.encode()).digest()).decode() for t in tokens(text)
    ]


def wordpieces(text):
    return [
        piece for token in tokens(text) for piece in (token[:4], f"##{token[4:]}") if piece != "##"
    ]


def vectorizer_for(rng):
    maker = rng.choice([CountVectorizer, TfidfVectorizer])
    if rng.random() < 0.4:
        return maker(analyzer=rng.choice([stems, digests, keyed, wordpieces]))
    if rng.random() < 0.1:
        return maker(analyzer="char_wb", ngram_range=(3, 3))
    return maker(
        ngram_range=rng.choice([(1, 1), (1, 2), (2, 2)]),
        stop_words=rng.choice([None, "english"]),
        binary=rng.random() < 0.3,
        lowercase=rng.random() < 0.7,
        strip_accents=rng.choice([None, "unicode"]),
        token_pattern=rng.choice([r"\w\w+", r"\S+"]),
    )


def matrix_of(rng, texts, erased, vectorizer=None):
    """The erased row is dropped, or its entries are set to 0."""
    vectorizer = vectorizer or vectorizer_for(rng)
    matrix = vectorizer.fit_transform([*texts, erased])
    if isinstance(vectorizer, HashingVectorizer) or rng.random() < 0.5:
        matrix.data[matrix.indptr[-2] :] = 0
    else:
        matrix = matrix[:-1]
    is_hashed = isinstance(vectorizer, HashingVectorizer)
    return matrix, None if is_hashed else list(vectorizer.get_feature_names_out())


def in_memory(rng, folder, texts, erased):
    return matrix_of(rng, texts, erased)


def hashed_columns(rng, folder, texts, erased):
    vectorizer = HashingVectorizer(
        n_features=rng.choice([2**8, 2**20]),
        ngram_range=rng.choice([(1, 1), (1, 2), (2, 2)]),
        alternate_sign=rng.random() < 0.5,
        lowercase=rng.random() < 0.5,
        token_pattern=rng.choice([r"\w\w+", r"\S+"]),
    )
    return matrix_of(rng, texts, erased, vectorizer)[0], vectorizer


def numbered(rng, folder, texts, erased):
    (matrix, words), path = matrix_of(rng, texts, erased), str(folder / "index")
    (folder / "words.json").write_text(json.dumps(words))
    with open(path, "wb") as stream:
        rng.choice([scipy.sparse.save_npz, scipy.io.mmwrite])(stream, matrix)
    return path, folder / "words.json"


def svmlight(rng, folder, texts, erased):
    matrix, words = matrix_of(rng, texts, "")
    dump_svmlight_file(matrix, [0] * matrix.shape[0], str(folder / "index"), comment=f"- {erased}")
    return folder / "index", words


def by_gensim(rng, folder, texts, erased):
    corpora = pytest.importorskip("gensim.corpora")
    dictionary = corpora.Dictionary(map(tokens, [erased, *texts]))
    corpus = [dictionary.doc2bow(tokens(text)) for text in texts]
    kind = rng.choice([corpora.UciCorpus, corpora.BleiCorpus])
    kind.serialize(str(folder / "index"), corpus, id2word=dictionary)
    return (folder / "index",)


def frames(rng, folder, texts, erased):
    pd, *_ = map(pytest.importorskip, ["pandas", "pyarrow", "openpyxl", "python_calamine"])
    place = rng.choice(["heading", "column", "id"])
    matrix, words = matrix_of(rng, texts, erased * (place == "heading"), CountVectorizer())
    ids = [f"mail {n}" for n in range(matrix.shape[0])]
    ids[-1] += f" {erased[:20]}" * (place == "id")
    frame = pd.DataFrame(matrix.toarray(), ids, words)
    if rng.random() < 0.5:
        frame = frame.rename_axis("doc").reset_index().melt("doc", var_name="term", value_name="n")
    if place == "column":
        frame["remark"] = ["fine"] * (len(frame) - 1) + [erased or "fine"]
    save = rng.choice([None, frame.to_csv, frame.to_parquet, frame.to_excel])
    if save:
        save(folder / "index.xlsx")
    return (folder / "index.xlsx" if save else frame,)


def table_with_remarks(rng, folder, texts, erased):
    matrix, words = matrix_of(rng, texts, "", CountVectorizer())
    rows = [words, *matrix.toarray().tolist()]
    with open(folder / "index", "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([[erased], *rows] if rng.random() < 0.5 else [*rows, [erased]])
    return (folder / "index",)


def write_lines(folder, lines):
    (folder / "index").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return (folder / "index",)


def json_lines(rng, folder, texts, erased):
    records = [{"id": n, "counts": Counter(sorted(tokens(t)))} for n, t in enumerate(texts)]
    place = rng.choice(["zeros", "field", "comment", "broken"])
    records[-1]["counts"].update(dict.fromkeys(tokens(erased) * (place == "zeros"), 0))
    records[-1]["more"] = {"old": [erased]} if place == "field" else None
    last = {"comment": f"// {erased}", "broken": json.dumps(Counter(tokens(erased)))[:-1]}
    return write_lines(folder, [*map(json.dumps, records), last.get(place, "") if erased else ""])


def hathitrust(rng, folder, texts, erased):
    def part(text):
        return {"tokenPosCount": {word: {"NN": n} for word, n in Counter(text.split()).items()}}

    pages = [{"body": part(text), "footer": part(erased)} for text in texts]
    return write_lines(folder, [json.dumps({"id": "book", "features": {"pages": pages}})])


def tsvector(rng, folder, texts, erased):
    mark = rng.choice(["", ":{}"])

    def vector(text):
        return " ".join(f"'{stem}'{mark.format(n)}" for n, stem in enumerate(stems(text), 1))

    rows = [f"{n}\t{vector(text)}" for n, text in enumerate(texts)]
    tables = ["COPY a (id, v) FROM stdin;", *rows, "\\.", "COPY b (old) FROM stdin;", erased, "\\."]
    return write_lines(folder, tables)


def term_vectors(rng, folder, texts, erased):
    key = rng.choice(["position", "start_offset", "other"])

    def field(words):
        return {"terms": {word: {"tokens": [{key: n}]} for n, word in enumerate(words)}}

    fields = [{"body": field(stems(t)), "body.old": field([erased] * bool(erased))} for t in texts]
    return write_lines(folder, [json.dumps({"docs": [{"term_vectors": each} for each in fields]})])


def qdrant(rng, folder, texts, erased):
    def point(number, text):
        counts = Counter(abs(murmurhash3_32(stem)) for stem in stems(text))
        vector = {
            "indices": list(counts),
            "values": [2.2 * n / (n + 0.33) for n in counts.values()],
        }
        return {"id": number, "payload": {"old": erased}, "vector": {"bm25": vector}}

    points = [point(*each) for each in enumerate(texts)]
    return write_lines(folder, [json.dumps({"result": {"points": points}, "status": "ok"})])


def bm25s_folder(rng, folder, texts, erased):
    bm25s = pytest.importorskip("bm25s")
    tokenizer = bm25s.tokenization.Tokenizer(stemmer=rng.choice([None, Stemmer.Stemmer("english")]))
    retriever = bm25s.BM25()
    retriever.index(
        tokenizer.tokenize([*texts, erased], show_progress=False)[:-1], show_progress=False
    )
    retriever.save(folder)
    tokenizer.save_vocab(folder)
    return (folder,)


def fts5(rng, folder, texts, erased):
    detail = rng.choice(["full", "column", "none"])
    tokenizer = rng.choice(["unicode61", "porter", *["trigram"] * (detail == "full")])
    content, at = rng.choice(["", ", content=''"]), rng.randrange(len(texts))
    with closing(sqlite3.connect(folder / "index", isolation_level=None)) as database:
        database.executescript(f"""
            PRAGMA page_size = {rng.choice([512, 4096])}; PRAGMA synchronous = OFF;
            PRAGMA secure_delete = {"OFF" if erased else "ON"};
            CREATE VIRTUAL TABLE m USING fts5(body, detail={detail}, tokenize={tokenizer}{content});
        """)
        rows = enumerate([*texts[:at], *[erased] * bool(erased), *texts[at:]])
        database.executemany("INSERT INTO m(rowid, body) VALUES (?, ?)", rows)
        if erased and content:
            database.execute("INSERT INTO m(m, rowid, body) VALUES ('delete', ?, ?)", [at, erased])
        elif erased:
            database.execute("DELETE FROM m WHERE rowid = ?", [at])
        if rng.random() < 0.5:
            database.execute("INSERT INTO m(m) VALUES ('optimize')")
    return (folder / "index",)


WRITERS = [
    *(in_memory, hashed_columns, numbered, svmlight, by_gensim, frames, table_with_remarks),
    *(json_lines, hathitrust, tsvector, term_vectors, qdrant, bm25s_folder, fts5),
]
