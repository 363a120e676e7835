"""How much likelier the model finds a word for having read it earlier in the sentence.

After "Kavanaugh told the", the model gives "Kavanaugh" a thousand times its usual probability. A
context of a few words does not show why, so the surrogate would learn that "the Kavanaugh" is a
good pair. Where the bag has the name twice, the search would pull both into one sentence, and write
loops.
"""

from collections.abc import Sequence

import numpy as np

from beamstar.recovery.sampling.context_model import ScoreRows

# Tuned on documents/tune.txt. Over the measured gain, a text repeats itself less than GPT-2 thinks.
_GAIN_FACTOR, _REPEAT_COST = 1.3, 0.3

_PRIMED = np.dtype(
    [("row", np.int32), ("word", np.int32), ("score", np.float32), ("lift", np.float32)]
)


class Priming:
    """Measures the gain of each word, against what the last word alone predicts, and undoes it."""

    def __init__(self, bigrams: ScoreRows) -> None:
        self._bigrams = bigrams
        self._lift, self._count = np.zeros(bigrams.shape[1]), 0
        self._primed = [np.empty(0, _PRIMED)]

    def note(self, first: int, rows: ScoreRows, prefixes: Sequence[tuple[int, ...]]) -> None:
        """Take in the rows numbered from `first`, which follow the words of `prefixes`."""
        lifts = rows - self._bigrams[[words[-1] for words in prefixes]]
        self._lift += lifts.sum(axis=0)
        self._count += len(rows)
        cells = [(row, word) for row, words in enumerate(prefixes) for word in set(words[:-1])]
        row, word = np.array(cells, np.int64).reshape(-1, 2).T
        primed = np.empty(len(cells), _PRIMED)
        primed["row"], primed["word"] = first + row, word
        primed["score"], primed["lift"] = rows[row, word], lifts[row, word]
        self._primed.append(primed)

    def discount(self, rows: ScoreRows) -> None:
        """Set each primed score in `rows` to what it would have been."""
        self._primed = [primed := np.concatenate(self._primed)]
        row, word, scores, lifts = (primed[name] for name in ("row", "word", "score", "lift"))
        count = np.bincount(word, minlength=len(self._lift))
        lift = np.bincount(word, lifts, len(self._lift))
        gain = lift / (count + 1) - (self._lift - lift) / (self._count - count + 1)
        rows[row, word] = scores - (_GAIN_FACTOR * np.maximum(gain, 0) + _REPEAT_COST)[word]
