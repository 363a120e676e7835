"""Fit the confidence of a neural search's adjacencies, on documents/tune.txt.

    python scripts/fit_neural_confidence.py --data DIR

It replaces the neural entries of src/beamstar/recovery/confidence.json.
"""

import argparse
import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from fit_confidence import check, fit

from beamstar import load_model
from beamstar._support.parallel import count_jobs
from beamstar._support.progress import no_advance
from beamstar.ngram.train.sentences import break_sentences
from beamstar.recovery import confidence
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.neural.search import NeuralSearch
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.solvers.auto import NgramSolver

# The kinds of index, and how many paragraphs are used whole, and cut into sentences.
FITS = {"neural": (["counts"], 10, 8), "neural, hidden length": (["stopwords", "indicator"], 2, 6)}


def adjacencies(texts, recoverer, model, jobs):
    """Each recovered pair's features, and the share of its uses that the original bears out."""
    options, halt = recoverer.options, new_halt()
    for text in texts:
        words = re.findall(r"[a-z0-9]+(?:'[a-z]+)?", text.lower().replace("’", "'"))
        if len(words) < 4:
            continue
        problem = recoverer.compile(index_of(words, options.kind, set(recoverer.stop_words.words)))
        future = NgramSolver(problem, recoverer.lm, options, halt).future()
        [raw] = NeuralSearch(problem, model, options, halt, jobs, no_advance).run(future).hypotheses
        used, true = Counter(pairwise(raw.tokens)), Counter(pairwise(words))
        rows = confidence.neural_features(recoverer.lm, raw, options.kind, raw.confidence)
        for row, pair in zip(rows, pairwise(raw.tokens), strict=True):
            yield row, min(1, true[pair] / used[pair])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    lines = (args.data / "documents/tune.txt").read_text().splitlines()
    jobs, weights = count_jobs(args.jobs), json.loads(confidence.WEIGHTS.read_text())
    model = load_model("hf:openai-community/gpt2", threads=jobs)
    for name, (kinds, whole, cut) in FITS.items():
        texts = lines[:whole] + break_sentences("\n".join(lines[-cut:])).splitlines()
        recoverers = [Recoverer(None, RecoveryOptions(neural=model, kind=kind)) for kind in kinds]
        found = [
            adjacency for each in recoverers for adjacency in adjacencies(texts, each, model, jobs)
        ]
        rows, labels = map(np.array, zip(*found, strict=True))
        weights[name] = fit(rows, labels)
        check(name, weights[name], rows, labels)
    confidence.WEIGHTS.write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    main()
