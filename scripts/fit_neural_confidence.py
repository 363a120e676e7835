"""Fit the confidence of a neural search's joints, on the start of documents/tune.txt.

    python scripts/fit_neural_confidence.py --data DIR [--paragraphs N]

It replaces the entry "neural" of src/beamstar/recovery/confidence.json.
"""

import argparse
import json
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from fit_confidence import fit

from beamstar import load_model
from beamstar._support.parallel import count_jobs
from beamstar._support.progress import no_advance
from beamstar.ngram.train.sentences import break_sentences
from beamstar.recovery import confidence
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.neural.search import NeuralSearch
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.solvers.auto import NgramSolver


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--paragraphs", type=int, default=8)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    lines = (args.data / "documents/tune.txt").read_text().splitlines()
    whole, cut = lines[: args.paragraphs], lines[args.paragraphs : args.paragraphs * 7 // 4]
    texts = [*whole, *(sentence for text in cut for sentence in break_sentences(text).splitlines())]
    jobs = count_jobs(args.jobs)
    model = load_model("hf:openai-community/gpt2", threads=jobs)
    options, halt, rows, labels = RecoveryOptions(neural=model), new_halt(), [], []
    recoverer = Recoverer(None, options)
    for text in texts:
        words = re.findall(r"[a-z0-9]+(?:'[a-z]+)?", text.lower().replace("’", "'"))
        if len(words) < 3:
            continue
        problem = recoverer.compile(words)
        future = NgramSolver(problem, recoverer.lm, options, halt).future()
        [raw] = NeuralSearch(problem, model, options, halt, jobs, no_advance).run(future).hypotheses
        used, true = Counter(pairwise(raw.tokens)), Counter(pairwise(words))
        rows.append(confidence.neural_features(recoverer.lm, raw, "counts", raw.confidence))
        labels += [min(1, true[pair] / used[pair]) for pair in pairwise(raw.tokens)]
    weights = json.loads(confidence.WEIGHTS.read_text())
    weights["neural"] = fit(np.concatenate(rows), np.array(labels))
    confidence.WEIGHTS.write_text(json.dumps(weights) + "\n")
    print(f"{len(labels):,} joints, {np.mean(labels):.0%} right: {weights['neural']}")


if __name__ == "__main__":
    main()
