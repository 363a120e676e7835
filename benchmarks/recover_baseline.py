"""The usual way to order words (Schmaltz, Rush and Shieber 2016), in tight Python over KenLM."""

import heapq
from collections import Counter
from operator import itemgetter

import kenlm


def order_words(model, words, width=512):
    """Beam search with the unigram future cost. It merges no states and proves nothing."""
    counts = Counter(words)
    distinct = sorted(counts)
    base_score, new_state = model.BaseScore, kenlm.State
    start, empty = new_state(), new_state()
    model.BeginSentenceWrite(start)
    model.NullContextWrite(empty)
    unigrams = [base_score(empty, word, new_state()) for word in distinct]
    choices = list(zip(range(len(distinct)), distinct, unigrams, strict=True))
    # A prefix: its score less its words' unigrams, its state, what is left, and its words.
    beam = [(0.0, start, tuple(counts[word] for word in distinct), ())]
    for _ in words:
        children = []
        for prefix in beam:
            score, state, left, _ = prefix
            for index, word, unigram in choices:
                if left[index]:
                    after = new_state()
                    gain = base_score(state, word, after) - unigram
                    children.append((score + gain, after, index, prefix))
        beam = [
            (score, state, (*left[:i], left[i] - 1, *left[i + 1 :]), (*placed, distinct[i]))
            for score, state, i, (_, _, left, placed) in heapq.nlargest(
                width, children, key=itemgetter(0)
            )
        ]
    return max(beam, key=lambda prefix: prefix[0] + base_score(prefix[1], "</s>", empty))[3]
