"""The words that a recipient would try, to undo stems, hashes and subwords."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS, fold

MOST_ALTERNATIVES = 8
"""The most candidate words for one stem or hash. Rarer candidates are hardly ever chosen."""

_MOST_WORDS = 500_000


def commonest_words(lm: NgramModel, count: int = _MOST_WORDS) -> list[str]:
    """The model's words, folded, the likeliest first."""
    first = len(MARKERS)
    ids = np.argsort(-lm.trie.log_prob[first : len(lm.vocabulary)], kind="stable")[:count] + first
    return [fold(lm.vocabulary[id]) for id in ids.tolist()]


def make_dictionary(
    lm: NgramModel, first: Iterable[str], extra: Iterable[str], is_token: Callable[[str], object]
) -> list[str]:
    """The model's words between the user's, cut where the index's tokenizer would cut them."""
    words = [*map(fold, first), *commonest_words(lm), *fold(" ".join(extra)).split()]
    cut = (
        [word] if word.isalnum() or is_token(word) else re.findall(r"\w+", word) for word in words
    )
    return list(dict.fromkeys(part for parts in cut for part in parts))
