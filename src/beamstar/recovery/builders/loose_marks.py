"""Where the marks go that stand alone in a bag, and that no model scores.

For `it costs 50 % more , he said`, the `%` goes after the number. The comma goes where a neural
model or an example has one, or else where a sentence could best have ended. A gap has the number
of the word before it.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.scoring import score_ids
from beamstar.ngram.trie import END, START

_BESIDE_A_NUMBER = {"%": 0, "$": -1, "£": -1, "€": -1, "¥": -1}  # The gap, from the number's own.
_PAIRS = ("()", "[]", "“”", '""')


def pause_odds(lm: NgramModel, words: Ints) -> Floats:
    """For each gap between the `words`, the log-odds of a sentence break there against none.

    A model that skips commas still knows where a phrase can end and another begin.
    """
    if len(words) < 2:
        return np.empty(0)
    ids = np.concatenate([[START], words, [END]])
    joined = score_ids(lm.trie, ids, np.array([0, len(ids)])).log_probs[2:-1]
    markers = np.full((2, len(words) - 1), [[END], [START]])
    broken = np.column_stack([ids[:-3], ids[1:-2], *markers, ids[2:-1]]).reshape(-1)
    scores = score_ids(lm.trie, broken, np.arange(0, len(broken) + 1, 5)).log_probs
    return scores[2::5] + scores[4::5] - joined


def place_marks(
    marks: Sequence[str],
    words: Sequence[str],
    ranked: Sequence[int],
    free: Collection[int],
    written: Mapping[int, str],
) -> list[tuple[int, str]]:
    """Each mark, with its gap.

    `ranked` are the gaps for any mark, best first, and `free` those that split no known text.
    `written` is what a neural model or the examples put in each gap.
    """
    open_gaps = dict.fromkeys([*ranked, *sorted(free)])
    unclaimed = Counter((gap, mark) for gap in open_gaps for mark in written.get(gap, ""))
    for mark in filter(marks.__contains__, _BESIDE_A_NUMBER):
        numbers = (at + _BESIDE_A_NUMBER[mark] for at, w in enumerate(words) if w[0].isdigit())
        unclaimed |= Counter((gap, mark) for gap in numbers if gap in free)
    placed, rest = [], []
    for mark in marks:
        if place := next((place for place in unclaimed.elements() if place[1] == mark), None):
            unclaimed[place] -= 1
            placed.append(place)
        else:
            rest.append(mark)
    taken = {gap for gap, _ in placed}
    gaps = sorted(ranked, key=taken.__contains__)
    placed += [(gaps[number % len(gaps)], mark) for number, mark in enumerate(rest)]
    for pair in _PAIRS:
        placed = _paired(placed, pair, free)
    return sorted(placed, key=lambda place: written.get(place[0], "").find(place[1]))


def _paired(
    placed: list[tuple[int, str]], pair: str, free: Collection[int]
) -> list[tuple[int, str]]:
    """With as many of each mark of `pair`, they take turns, and no two enclose nothing."""
    own = sorted(place for place in placed if place[1] in (pair[0], pair[1]))
    if sorted(mark for _, mark in own) != sorted(pair * (len(own) // 2)):
        return placed
    others = [place for place in placed if place[1] not in (pair[0], pair[1])]
    for (start, _), (stop, _) in zip(own[::2], own[1::2], strict=True):
        if stop == start:
            stop = min((gap for gap in free if gap > start), default=start)
        others += [(start, pair[0]), (stop, pair[1])]
    return others
