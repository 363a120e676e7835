"""A random trigram model that stands in for a neural one."""

import numpy as np
import recovery_reference as slow

from beamstar import FunctionScorer

VOCABULARY = ["</s>", *slow.WORDS, "yy", "zz"]
TRIGRAMS = np.log(np.random.default_rng(0).dirichlet(np.ones(8) / 2, (8, 8)))


def trigram_rows(inputs, prefixes):
    return np.array([TRIGRAMS[(0, 0, *prefix)[-2:]] for prefix in prefixes])


SCORER = FunctionScorer(trigram_rows, 0, vocabulary=VOCABULARY)


def neural_score(words):
    ids = [0, 0, *map(VOCABULARY.index, words), 0]
    return sum(TRIGRAMS[tuple(ids[at : at + 3])] for at in range(len(ids) - 2))
