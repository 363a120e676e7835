"""Index one corpus in many ways, audit each file with one command, and print what each gives away.

    python benchmarks/audit_indexes.py --data DIR [--documents 200] [--only NAME...] [--tune]

The documents are the first sentences of the news; with --tune, the paragraphs of web text.
"""

import argparse
import json
import re
import sqlite3
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path

import pandas as pd
import scipy.sparse
import Stemmer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer

import beamstar
from beamstar.auditing.measures.overlap import OverlapTotals

WORDS = re.compile(r"\w\w+").findall


def matrix(vectorizer, keeps_order=False):
    def write(texts, folder):
        found = vectorizer.fit_transform(texts)
        scipy.sparse.save_npz(
            folder / "index.npz", found if keeps_order else found.sorted_indices()
        )
        if isinstance(vectorizer, HashingVectorizer):
            return folder / "index.npz", None
        (folder / "words.txt").write_text("\n".join(vectorizer.get_feature_names_out()), "utf-8")
        return folder / "index.npz", folder / "words.txt"

    return write


def stems(text):
    return Stemmer.Stemmer("english").stemWords(WORDS(text.lower()))


def wordpiece(texts, folder):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
    vectorizer = CountVectorizer(
        analyzer=lambda text: tokenizer.encode(" ".join(WORDS(text))).tokens
    )
    return matrix(vectorizer)(texts, folder)


def fts5(settings):
    def write(texts, folder):
        with closing(sqlite3.connect(folder / "index.db")) as database, database:
            database.execute(f"CREATE VIRTUAL TABLE news USING fts5(body, content='', {settings})")
            database.executemany("INSERT INTO news(rowid, body) VALUES (?, ?)", enumerate(texts))
        return folder / "index.db", None

    return write


def bm25(texts, folder):
    import bm25s

    stemmer, retriever = Stemmer.Stemmer("english"), bm25s.BM25()
    retriever.index(
        bm25s.tokenize(texts, stemmer=stemmer, show_progress=False), show_progress=False
    )
    retriever.save(folder / "index")
    return folder / "index", None


def long_table(texts, folder):
    rows = [(place, word) for place, text in enumerate(texts) for word in WORDS(text.lower())]
    table = pd.DataFrame(rows, columns=["doc", "term"]).groupby(["doc", "term"]).size()
    table.reset_index(name="count").to_parquet(folder / "index.parquet")
    return folder / "index.parquet", None


INDEXES = {
    "counts": matrix(CountVectorizer()),
    "long-parquet": long_table,
    "tf-idf": matrix(TfidfVectorizer()),
    "presence": matrix(CountVectorizer(binary=True)),
    "stop-words": matrix(CountVectorizer(stop_words="english")),
    "stop-words-pairs": matrix(CountVectorizer(stop_words="english", ngram_range=(1, 2))),
    "stored-order": matrix(CountVectorizer(), keeps_order=True),
    "pairs": matrix(CountVectorizer(ngram_range=(1, 2))),
    "min-df-2": matrix(CountVectorizer(min_df=2)),
    "min-df-2-pairs": matrix(CountVectorizer(min_df=2, ngram_range=(1, 2))),
    "min-df-5": matrix(CountVectorizer(min_df=5)),
    "min-df-5-pairs": matrix(CountVectorizer(min_df=5, ngram_range=(1, 2))),
    "hashed": matrix(HashingVectorizer()),
    "hashed-pairs": matrix(HashingVectorizer(ngram_range=(1, 2))),
    "stemmed": matrix(CountVectorizer(analyzer=stems)),
    "wordpiece": wordpiece,
    "bm25s": bm25,
    "fts5-full": fts5("detail=full"),
    "fts5-porter": fts5("detail=full, tokenize=porter"),
    "fts5-column": fts5("detail=column"),
    "fts5-none": fts5("detail=none"),
}


def figures(found):
    first, details, shown, whole = OverlapTotals(), 0, 0, 0
    for place, record in enumerate(found.documents()):
        details += record["details"]
        shown += len(record["exposed"])
        whole += sum(detail["whole"] for detail in record["exposed"])
        if place < 20 and (measures := record.get("measures")):
            first.add(measures, measures["original_length"])
    summary = found.summary
    return {
        "kind": summary["kind"],
        "bleu": round(summary["bleu"], 1),
        "bleu_of_first_20": round(first.bleu(), 1),
        "exact": round(summary["exact"], 3),
        "details_shown": round(shown / details, 3),
        "details_whole": round(whole / details, 3),
        "skipped": summary["skipped"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=INDEXES, default=list(INDEXES))
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    source = args.data / ("documents/tune.txt" if args.tune else "translation/news.en.txt")
    texts = source.read_text("utf-8").splitlines()[: args.documents]
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            index, vocabulary = INDEXES[name](texts, Path(folder))
            started = time.process_time()
            found = beamstar.audit(
                index, vocabulary, texts, defence_sample=0, recipient_sample=0, jobs=1
            )
            seconds = round(time.process_time() - started, 1)
            print(json.dumps({"index": name, **figures(found), "cpu_seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()
