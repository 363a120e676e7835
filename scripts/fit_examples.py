"""Fit the prior of the weights with which recovery adapts to examples.

    python scripts/fit_examples.py --data DIR

It is fitted on sets of 4 and of many texts: from the first half of each file in `domains`, from the
speeches, and from made-up templated texts. Each set's texts are left out in turn.
"""

import argparse
import json
import lzma
import random
import sys
from pathlib import Path

import numpy as np

from beamstar.ngram.default import default_model
from beamstar.recovery.adaptation import fitting
from beamstar.recovery.adaptation.features import FEATURES, HIDDEN_BREAK, HIDDEN_WORD
from beamstar.recovery.adaptation.index import ExampleIndex
from beamstar.recovery.adaptation.tokens import Tokenizations

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from templated_texts import KINDS, templated

SEED, PRECISION, ROUNDS = 1, 10.0, 3  # The benchmark's templated texts have another seed.
# Whether an index hides words and sentence breaks differs most between kinds of text, so their
# weights start from only this share of what suits these.
HIDDEN_SHARE = 0.5


def example_sets(data):
    def first_half(name):
        lines = (data / "domains" / name).read_text().splitlines()
        return lines[: len(lines) // 2]

    with lzma.open(data / "text/speeches.txt.xz", "rt") as file:
        speeches = [line for line in file if 4 < len(line.split()) < 25]
    sources = [  # The texts, the size of a large set, and the numbers of large and small sets.
        (first_half("logs.txt"), 30, 3, 12),
        (first_half("bank.txt"), 100, 4, 24),
        (first_half("clinical.txt"), 20, 5, 24),
        (random.Random(SEED).sample(speeches, 200), 50, 2, 24),
        *((templated(kind, 60, SEED), 30, 2, 6) for kind in KINDS),
    ]
    for texts, large, large_sets, small_sets in sources:
        for size, sets in ((large, large_sets), (4, small_sets)):
            yield from (texts[start : start + size] for start in range(0, size * sets, size))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    lm, sets = default_model(), example_sets(parser.parse_args().data)
    indexes = [ExampleIndex(lm, Tokenizations(lm, texts).cut(0)) for texts in sets]
    weights, margins = np.append(0.5, np.full(FEATURES, 0.1)), []
    for _ in range(ROUNDS):  # Each round adds the rivals that are hard for the last one's weights.
        margins.append(np.vstack([fitting.leave_out(index, weights).margins for index in indexes]))
        weights = fitting.most_probable(np.hstack(margins[-2:]), 0 * weights, PRECISION)
    weights[[1 + HIDDEN_WORD, 1 + HIDDEN_BREAK]] *= HIDDEN_SHARE
    fitting.PRIOR.write_text(json.dumps(weights.round(3).tolist()) + "\n")
    print(fitting.PRIOR.read_text())


if __name__ == "__main__":
    main()
