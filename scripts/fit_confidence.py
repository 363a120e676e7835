"""Fit the confidence of word pairs on speeches and books; check it on news and medical text.

    python scripts/fit_confidence.py --data DIR [--write]

`--write` replaces src/beamstar/recovery/confidence.json.
"""

import argparse
import json
import random
import re
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from beamstar.io.files import read_lines
from beamstar.ngram.default import default_model
from beamstar.ngram.text import fold, split_words
from beamstar.ngram.train.sentences import break_sentences
from beamstar.recovery import confidence
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer

KINDS = ("counts", "stopwords", "indicator")
DOCUMENTS = {1: 220, 3: 20, 9: 4}  # From each text, by their number of sentences.
TOKENIZERS = [
    split_words,
    lambda text: re.findall(r"\w\w+", text.lower()),
    lambda text: [token for token in split_words(text.lower()) if any(map(str.isalnum, token))],
]


def draw_documents(sentences, rng):
    for size, count in DOCUMENTS.items():
        for _ in range(count):
            start = rng.randrange(len(sentences) - size)
            tokens = rng.choice(TOKENIZERS)(" ".join(sentences[start : start + size]))
            if 2 <= len(tokens) <= 35 * size:
                yield tokens


def examples(documents, recoverer):
    """Each recovered pair's features, and the share of its uses that the original bears out."""
    rows, labels = [], []
    kind, stop_words = recoverer.options.kind, frozenset(recoverer.stop_words.words)
    for tokens in documents:
        index = index_of(tokens, kind, stop_words)
        best = recoverer(index).hypotheses[0]
        if len(best.tokens) > 1:
            pairs = list(pairwise(map(fold, best.tokens)))
            used, true = Counter(pairs), Counter(pairwise(map(fold, tokens)))
            rows.append(confidence.features(recoverer.builder(index, recoverer.options).lm, best))
            labels += [min(1, true[pair] / used[pair]) for pair in pairs]
    return np.concatenate(rows), np.array(labels)


def fit(rows, labels):
    model = LogisticRegression(fit_intercept=False, max_iter=2000)
    model.fit(np.vstack([rows, rows]), np.repeat([1, 0], len(rows)), np.append(labels, 1 - labels))
    return model.coef_[0].round(4).tolist()


def check(kind, weights, rows, labels):
    probs = 1 / (1 + np.exp(-rows @ weights))
    fifths = np.minimum(5 * probs, 4).astype(int)
    cells = [
        f"{probs[at].mean():.0%} / {labels[at].mean():.0%} ({at.sum():,})" if at.any() else ""
        for at in [*(fifths == fifth for fifth in range(5)), fifths >= 0]
    ]
    print(f"| `{kind}` | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--write", action="store_true")
    args, rng = parser.parse_args(), random.Random(0)

    def documents(name, step=1):
        text = "\n".join(islice(read_lines(args.data / name), 0, None, step))
        return list(draw_documents(break_sentences(text).splitlines(), rng))

    fitting = documents("text/speeches.txt.xz") + documents("text/books-20m.txt.xz", step=50)
    checking = documents("translation/news.en.txt") + documents("text/medical.txt")
    weights = json.loads(confidence.WEIGHTS.read_text())
    print("Estimated / found (pairs), by fifths of the estimate and then in all")
    for kind in KINDS:
        recoverer = Recoverer(default_model(), RecoveryOptions(kind=kind))
        if args.write:
            weights[kind] = fit(*examples(fitting, recoverer))
            confidence.WEIGHTS.write_text(json.dumps(weights) + "\n")
        check(kind, weights[kind], *examples(checking, recoverer))


if __name__ == "__main__":
    main()
