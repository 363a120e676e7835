"""How many of the names that an audit lists are names, and how many of the people it lists.

    python benchmarks/audit_names.py --data DIR [--tune]

The sentences are the second half of names/english.jsonl; with --tune, the first. A listed name is
right, and a person is listed, if the two share a word in the same sentence.
"""

import argparse
import json
import re
import warnings
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer

import beamstar


def words(text):
    return set(re.findall(r"[^\W_]{2,}", text.lower()))


def figures(found, sentences):
    listed, people = [], []
    for record, sentence in zip(found.documents(), sentences, strict=True):
        names = [words(each["text"]) for each in record["exposed"] if each["kind"] == "name"]
        true = [(kind, words(text)) for kind, text in sentence["names"]]
        listed += [any(name & each for _, each in true) for name in names]
        people += [any(name & each for name in names) for kind, each in true if kind == "PER"]
    return {
        "listed": len(listed),
        "are_names": round(sum(listed) / len(listed), 3),
        "people": len(people),
        "are_listed": round(sum(people) / len(people), 3),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    lines = (args.data / "names/english.jsonl").read_text("utf-8").splitlines()
    half = len(lines) // 2
    sentences = list(map(json.loads, lines[:half] if args.tune else lines[half:]))
    texts, vectorizer = [sentence["text"] for sentence in sentences], CountVectorizer()
    matrix = vectorizer.fit_transform(texts).sorted_indices()
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    for originals in (texts, None):
        found = beamstar.audit(
            matrix, vectorizer, originals, defence_sample=0, recipient_sample=0, beam_width=16
        )
        print(json.dumps({"originals": bool(originals), **figures(found, sentences)}), flush=True)


if __name__ == "__main__":
    main()
