"""The small models and inputs that the tests of compatibility share."""

import json
from functools import cache
from pathlib import Path

import numpy as np

import beamstar

FIXTURES = Path(__file__).parent / "fixtures"
MODEL, ESTIMATOR = FIXTURES / "model.ngram.gz", FIXTURES / "length.json"
INDEX, ORIGINALS = FIXTURES / "index.jsonl", FIXTURES / "originals.txt"

LINES = [
    "the cat sat on the mat",
    "the cat sat on the mat",
    "the dog ran to the park",
    "a dog sat on a log",
    "the cat ran home",
    "a bird sang",
]
WORDS = ["<end>", "the", "a", "cat", "dog", "sleeps"]
PROBABILITIES = np.array(  # of each word, after each word; the first row starts a sentence
    [
        [0.011, 0.520, 0.430, 0.012, 0.013, 0.014],
        [0.015, 0.007, 0.008, 0.490, 0.471, 0.009],
        [0.016, 0.005, 0.006, 0.050, 0.906, 0.017],
        [0.160, 0.018, 0.004, 0.003, 0.019, 0.796],
        [0.130, 0.021, 0.022, 0.023, 0.002, 0.802],
        [0.900, 0.024, 0.025, 0.026, 0.0235, 0.0015],
    ]
)


def next_log_probs(inputs, prefixes):
    return np.log(PROBABILITIES[[prefix[-1] if prefix else 0 for prefix in prefixes]])


def scorer():
    return beamstar.FunctionScorer(next_log_probs, end_ids=[0], vocabulary=WORDS)


@cache
def ngram():
    return beamstar.NgramModel.load(MODEL)


def stored(name):
    return json.loads((FIXTURES / f"{name}.json").read_text(encoding="utf-8"))


def audit(folder, **settings):
    """The audit that the stored folders hold."""
    return beamstar.audit(INDEX, None, ORIGINALS, output=folder, lm=MODEL, jobs=1, **settings)
