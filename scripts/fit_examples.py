"""Fit the prior of the weights with which recovery adapts to examples, and then its confidences.

    python scripts/fit_examples.py --data DIR prior
    python scripts/fit_examples.py --data DIR confidence

Both are fitted with few examples and with many: from the first half of each file in `domains`, from
the speeches, and from made-up templated texts.
"""

import argparse
import json
import lzma
import random
import re
import sys
from pathlib import Path

import fit_confidence
import numpy as np

from beamstar.ngram.default import default_model
from beamstar.recovery import confidence
from beamstar.recovery.adaptation import fitting
from beamstar.recovery.adaptation.features import FEATURES, HIDDEN_BREAK, HIDDEN_WORD
from beamstar.recovery.adaptation.index import ExampleIndex
from beamstar.recovery.adaptation.tokens import Tokenizations
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from templated_texts import KINDS, templated

SEED, PRECISION, ROUNDS = 1, 10.0, 3  # The benchmark's templated texts have another seed.
# Whether an index hides words and sentence breaks differs most between kinds of text, so their
# weights start from only this share of what suits these.
HIDDEN_SHARE = 0.5
CONFIDENCE_DOCUMENTS = {"counts": 30, "stopwords": 10, "indicator": 20}  # For each set of examples.


def sources(data):
    """Each kind's texts, the size of a large set, and the numbers of large and small sets."""

    def first_half(name):
        lines = (data / "domains" / name).read_text().splitlines()
        return lines[: len(lines) // 2]

    with lzma.open(data / "text/speeches.txt.xz", "rt") as file:
        speeches = [line for line in file if 4 < len(line.split()) < 25]
    return [
        (first_half("logs.txt"), 30, 3, 12),
        (first_half("bank.txt"), 100, 4, 24),
        (first_half("clinical.txt"), 20, 5, 24),
        (random.Random(SEED).sample(speeches, 200), 50, 2, 24),
        *((templated(kind, 90, SEED), 30, 2, 6) for kind in KINDS),
    ]


def fit_prior(data):
    lm = default_model()
    indexes = [
        ExampleIndex(lm, Tokenizations(lm, texts[start : start + size]).cut(0))
        for texts, large, large_sets, small_sets in sources(data)
        for size, sets in ((large, large_sets), (4, small_sets))
        for start in range(0, size * sets, size)
    ]
    weights, margins = np.append(0.5, np.full(FEATURES, 0.1)), []
    for _ in range(ROUNDS):  # Each round adds the rivals that are hard for the last one's weights.
        margins.append(np.vstack([fitting.leave_out(index, weights).margins for index in indexes]))
        weights = fitting.most_probable(np.hstack(margins[-2:]), 0 * weights, PRECISION)
    weights[[1 + HIDDEN_WORD, 1 + HIDDEN_BREAK]] *= HIDDEN_SHARE
    fitting.PRIOR.write_text(json.dumps(weights.round(3).tolist()) + "\n")
    print(fitting.PRIOR.read_text())


def fit_confidences(data):
    weights = json.loads(confidence.WEIGHTS.read_text())
    for kind, count in CONFIDENCE_DOCUMENTS.items():
        parts = []
        for texts, large, _, _ in sources(data):
            documents = [re.findall(r"\w\w+", text.lower()) for text in texts[large:]]
            for size, some in ((3, documents[:count]), (large, documents[count : 2 * count])):
                options = RecoveryOptions(kind=kind, examples=texts[:size], effort="low")
                parts.append(fit_confidence.examples(some, Recoverer(None, options)))
        rows, labels = map(np.concatenate, zip(*parts, strict=True))
        weights[f"{kind}, with examples"] = fit_confidence.fit(rows, labels)
        fit_confidence.check(kind, weights[f"{kind}, with examples"], rows, labels)
    confidence.WEIGHTS.write_text(json.dumps(weights) + "\n")


def main():
    parts = {"prior": fit_prior, "confidence": fit_confidences}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.data)


if __name__ == "__main__":
    main()
