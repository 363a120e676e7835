"""From a path that the neural model has read to the hypothesis that the user sees."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.neural.task import NeuralTask, ScoredPath
from beamstar.recovery.result import Ordering
from beamstar.recovery.sampling.consensus import Agreement


def ordering_of(task: NeuralTask, found: ScoredPath, agreement: Agreement) -> Ordering:
    """Its `confidence` is still raw: the share of the samples that have each adjacent pair."""
    words = task.symbols.word[found.path]
    sentences = [task.writer.pieces(sentence) for sentence in found.sentences]
    pieces = (piece for sentence in sentences for piece in sentence)
    piece_at = dict(zip(np.flatnonzero(words != NONE).tolist(), pieces, strict=True))
    pauses = {position - 1: before for position, (before, _) in piece_at.items() if before.strip()}
    document = next(task.problem.spell(found.path, pauses))
    tokens = [
        t._replace(written=piece_at[t.position][1]) if t.is_scored else t for t in document.tokens
    ]
    ordering = Ordering.of(document._replace(tokens=tokens), found.log_prob, found.score)
    if all(token.is_scored for token in tokens):  # Otherwise the bag has marks of its own.
        texts = [
            "".join(before + word for before, word in sentence) + written.end_mark
            for sentence, written in zip(sentences, found.sentences, strict=True)
        ]
        ordering = replace(ordering, written=" ".join(texts))

    # Both pairs with a loose mark take the share of the two words around it.
    scored = [index for index, token in enumerate(tokens) if token.is_scored]
    pairs = list(pairwise(int(words[tokens[index].position]) for index in scored))
    uses, shares = Counter(pairs), np.zeros(len(tokens) - 1)
    for pair, (start, stop) in zip(pairs, pairwise(scored), strict=True):
        shares[start:stop] = agreement.expected(pair, uses[pair]) / uses[pair]
    shares[scored[-1] :] = agreement.expected(
        (int(words[tokens[scored[-1]].position]), len(task.words)), 1
    )
    return replace(ordering, confidence=shares.tolist())
