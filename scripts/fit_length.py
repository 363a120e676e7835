"""Fit the length estimators that ship with the default model.

    python scripts/fit_length.py --data DIR

DIR holds the speeches and books that docs/measurements.md describes.
"""

import argparse
import random
from itertools import islice
from pathlib import Path

from beamstar.io.files import read_lines
from beamstar.ngram.default import default_model
from beamstar.ngram.text import fold
from beamstar.ngram.train.sentences import break_sentences
from beamstar.recovery.bag.length import LengthEstimator

TARGET = Path(__file__).parents[1] / "src/beamstar/recovery/length.json"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data / "text"
    paragraphs = islice(read_lines(folder / "books-20m.txt.xz"), 0, None, 20)
    sources = [
        list(read_lines(folder / "speeches.txt.xz")),
        [line for paragraph in paragraphs for line in break_sentences(paragraph).splitlines()],
    ]
    rng, documents = random.Random(0), []
    for sentences in sources:
        for size in (1, 2, 5, 10, 20):
            for start in rng.sample(range(len(sentences) - size), 2_000):
                documents.append(fold(" ".join(sentences[start : start + size])))
    stop_lists = ["english", "sklearn", "one-letter"]
    LengthEstimator.fit(documents, default_model(), stop_lists).save(TARGET)


if __name__ == "__main__":
    main()
