"""Where the sentences of a bag of single words may end."""

from collections.abc import Sequence
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.lexicon import BagToken, has_end_mark
from beamstar.recovery.builders.known_runs import KnownRun, SplitBag
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.problem import is_document


class SentenceRules(NamedTuple):
    """Where breaks may go. A final word carries an end mark, and so always ends a sentence."""

    is_document: bool
    final_words: list[BagToken]  # among the words that are free to move
    closing_runs: list[KnownRun]  # the runs that end in a final word, and so may end the document
    any_word_breaks: bool
    counted: int  # how many breaks the search must draw from `BREAKS`; 0 if it counts none
    open_end: bool  # whether the document may end without a break


def sentence_rules(
    lm: NgramModel, bag: SplitBag, places: int, options: RecoveryOptions
) -> SentenceRules:
    """The rules for a bag whose document has `places` words."""
    runs = list(bag.runs.elements())
    final_words = [word for word in bag.words if word.is_final]
    carried = len(final_words) + sum(word.token.is_final for run in runs for word in run.words)
    loose = sum(mark.is_final for mark in bag.marks.free) + any(
        map(has_end_mark, bag.marks.closing)
    )
    closing_runs = [run for run in runs if run.words[-1].token.is_final and not run.starts]
    if any(run.ends for run in runs):
        may_end: Sequence[object] = []  # A known ending overrules the marks.
    else:
        may_end = [*final_words, *closing_runs]

    if not is_document(lm, options, places, carried + loose):
        closing_runs = [run for run in closing_runs if bag.runs[run] == 1]  # There is one break.
        # A model that knows end marks places one itself.
        if lm.knows_punctuation or not may_end or not (final_words or closing_runs):
            return SentenceRules(False, [], [], False, 0, open_end=True)
        return SentenceRules(
            False, final_words[:1], [] if final_words else closing_runs[:1], False, 1, False
        )

    # Marks give the number of sentences, unless the index hides it or they are of two sorts.
    marks, is_mixed, is_presence = (
        carried + loose,
        bool(carried and loose),
        options.kind == "indicator",
    )
    is_counted = marks > 1 and not is_presence and not is_mixed
    if carried and not is_mixed and (marks > 1 or is_presence):
        count = len(may_end) if is_counted else 0
        return SentenceRules(True, final_words, closing_runs, False, count, open_end=not count)
    return SentenceRules(
        True, final_words, closing_runs, True, min(marks, places) * is_counted, False
    )
