"""What an audit's recipients get from the texts of `domains`, and whether the rows look templated.

    python benchmarks/audit_recipients.py --data DIR

Each file is indexed by `CountVectorizer`. The audit recovers a sample of 100 documents.
"""

import argparse
import json
import warnings
from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer

import beamstar


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=["logs", "bank", "clinical"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    for name in args.only:
        texts = (args.data / f"domains/{name}.txt").read_text("utf-8").splitlines()
        vectorizer = CountVectorizer()
        matrix = vectorizer.fit_transform(texts).sorted_indices()
        rows = beamstar.audit(matrix, vectorizer, texts, sample=100, defence_sample=0).summary
        bleu = {0: rows["recipients"][0]["unaided"]["bleu"]}
        bleu |= {row["known"]: row["bleu"] for row in rows["recipients"]}
        figures = {
            "texts": name,
            "measured_on": rows["recipients"][0]["documents"],
            "bleu_by_known": {known: round(score, 1) for known, score in bleu.items()},
            "looks_templated": "templated" in str(beamstar.audit(matrix, vectorizer, sample=1)),
        }
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
