"""A small corpus for the audit's tests, and its index as the real tools save it."""

import json
from collections import Counter

import pytest
import scipy.io
import scipy.sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer

import beamstar

TEXTS = [
    "please send me the report by friday",
    "we will meet at the bank in the morning",
    "",
    "thank you very much for your help",
    "the doctor said that the test was negative",
    "do not tell anyone about the money",
    "he has not been to work since monday",
    "my café id is on the table",
    "yes",
    "she wants to know if you can come to the party",
    "they are going to sell the house next year",
    "let me know what you think of the new plan",
    "it is one of the best things in the world",
    "",
]
BAGS = [Counter(text.split()) for text in TEXTS]


def quick_audit(*arguments, **options):
    quick = {"defence_sample": 0, "recipient_sample": 0, "beam_width": 8, "jobs": 1}
    return beamstar.audit(*arguments, **quick | options)


def vectorize(texts=TEXTS, maker=CountVectorizer, keeps_order=False, **settings):
    vectorizer = maker(**settings)
    matrix = vectorizer.fit_transform(texts)
    return matrix if keeps_order else matrix.sorted_indices(), vectorizer


def write_every_format(folder):
    """{name: (the index's file, its vocabulary's file or None)}"""
    pd, corpora = map(pytest.importorskip, ("pandas", "gensim.corpora"))
    matrix, vectorizer = vectorize()
    words = list(vectorizer.get_feature_names_out())
    dictionary = corpora.Dictionary(text.split() for text in TEXTS)
    corpus = [dictionary.doc2bow(text.split()) for text in TEXTS]
    table = pd.DataFrame(matrix.toarray(), columns=words)
    named = table.set_axis([f"mail {n}" for n in range(len(TEXTS))])
    (folder / "words.txt").write_text("\n".join(words) + "\n", "utf-8")
    (folder / "words.json").write_text(
        json.dumps({w: int(n) for w, n in sorted(vectorizer.vocabulary_.items())})
    )
    dictionary.save_as_text(str(folder / "dictionary.txt"))

    def by_gensim(kind, **settings):
        return lambda path: getattr(corpora, kind).serialize(path, corpus, **settings)

    def lines(records):
        return lambda path: (folder / path).write_text(
            "".join(f"{json.dumps(r)}\n" for r in records)
        )

    def as_r_writes_a_table(path):
        named.to_csv(path, sep=" ", index_label=False, quoting=2)

    writers = {
        "csr.npz": (lambda path: scipy.sparse.save_npz(path, matrix), "words.txt"),
        "csc.npz": (lambda path: scipy.sparse.save_npz(path, matrix.tocsc(), False), "words.json"),
        "rows.mtx": (lambda path: scipy.io.mmwrite(path, matrix), "words.json"),
        "columns.mtx": (lambda path: scipy.io.mmwrite(path, matrix.tocsc()), "words.txt"),
        "dense.mtx": (lambda path: scipy.io.mmwrite(path, matrix.toarray()), "words.txt"),
        "gensim.mm": (by_gensim("MmCorpus"), "dictionary.txt"),
        "gensim.uci": (by_gensim("UciCorpus", id2word=dictionary), None),
        "gensim.lda-c": (by_gensim("BleiCorpus", id2word=dictionary), None),
        "gensim.svm": (by_gensim("SvmLightCorpus"), "dictionary.txt"),
        "scikit.svm": (
            lambda path: dump_svmlight_file(matrix.copy(), range(14), path, query_id=[1] * 14),
            "words.txt",
        ),
        "pandas.csv": (table.to_csv, None),
        "bare.tsv": (lambda path: table.to_csv(path, sep="\t", index=False), None),
        "blanks.csv": (
            lambda path: pd.DataFrame(BAGS, columns=words).to_csv(path, index=False),
            None,
        ),
        "excel.csv": (
            lambda path: named.astype(float).to_csv(
                path, sep=";", decimal=",", encoding="utf-8-sig"
            ),
            None,
        ),
        "labelled.csv": (
            lambda path: table.assign(kind="ham").to_csv(path, index_label="doc_id"),
            None,
        ),
        "numbered.csv": (lambda path: pd.DataFrame(matrix.toarray()).to_csv(path), "words.txt"),
        "r.txt": (as_r_writes_a_table, None),
        "counts.jsonl": (lines(dict(sorted(bag.items())) for bag in BAGS), None),
        "nested.jsonl": (
            lines(
                {"id": n, "year": 1, "counts": dict(sorted(b.items()))} for n, b in enumerate(BAGS)
            ),
            None,
        ),
        "pandas.jsonl": (lambda path: table.to_json(path, orient="records", lines=True), None),
        **{
            f"{orient}.json": (lambda path, orient=orient: named.to_json(path, orient=orient), None)
            for orient in ("index", "columns", "split", "table")
        },
        "tokens.jsonl": (lines(sorted(text.split()) for text in TEXTS), None),
        "pandas.json": (lambda path: table.to_json(path, orient="records", indent=1), None),
    }
    for name, (write, _) in writers.items():
        write(str(folder / name))
    return {name: (folder / name, words and folder / words) for name, (_, words) in writers.items()}
