"""Corpus BLEU-4, by sacrebleu, from statistics that add up over sentences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

ORDER = 4


def bleu_statistics(
    outputs: Sequence[str], references: Sequence[str], *, tokenized: bool = False
) -> NDArray[np.int64]:
    """[outputs, 10]: the output's length, the reference's, and each order's matches and totals.

    `tokenized` text is cut at spaces only. Cutting it further would give free matches.
    """
    from sacrebleu.metrics import BLEU

    metric = BLEU(tokenize="none" if tokenized else "13a", force=True, effective_order=True)
    scores = (metric.sentence_score(o, [r]) for o, r in zip(outputs, references, strict=True))
    rows = [[score.sys_len, score.ref_len, *score.counts, *score.totals] for score in scores]
    return np.array(rows, np.int64).reshape(-1, 2 + 2 * ORDER)


def bleu_of(statistics: ArrayLike, *, effective_order: bool = False) -> float:
    """BLEU, 0 to 100, from summed statistics.

    With `effective_order`, the orders that the texts are too short for are left out.
    """
    from sacrebleu.metrics import BLEU

    length, reference_length, *counts = np.asarray(statistics).tolist()
    found = BLEU.compute_bleu(
        counts[:ORDER], counts[ORDER:], length, reference_length, "exp", None, effective_order
    )
    return min(100.0, found.score)


def corpus_bleu(
    outputs: Sequence[str], references: Sequence[str], *, tokenized: bool = False
) -> float:
    """BLEU of `outputs`, each against its one reference."""
    return bleu_of(bleu_statistics(outputs, references, tokenized=tokenized).sum(0))
