"""What an n-gram model says about two words side by side."""

import numpy as np

from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.scoring import score_ids


def pair_scores(lm: NgramModel, left: Ints, right: Ints) -> tuple[Floats, Ints]:
    """The score of each `right` id after only its `left` id, and the order that matched."""
    ids = np.stack([left, right], axis=1, dtype=np.int64).reshape(-1)
    scores = score_ids(lm.trie, ids, np.arange(0, len(ids) + 1, 2))
    return scores.log_probs[1::2], scores.orders[1::2]
