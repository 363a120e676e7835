"""Take the known runs of a layout out of a bag of single words."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.layouts import IN_CHUNK, Layout, Run
from beamstar.recovery.bag.lexicon import BagToken, look_up
from beamstar.recovery.builders.spelling import LooseMarks
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.result import OutputToken


class RunWord(NamedTuple):
    """A word of a known run. It carries the run's marks that the model does not score."""

    token: BagToken  # `is_final` if it or one of those marks ends a sentence
    spelled: tuple[OutputToken, ...]
    in_chunk: bool  # whether its chunk goes on after it


class KnownRun(NamedTuple):
    """A run, as the words that the model scores."""

    words: tuple[RunWord, ...]
    starts: bool
    ends: bool


class SplitBag(NamedTuple):
    """A bag, as what is free to move and what is not."""

    words: list[BagToken]
    marks: LooseMarks
    runs: Counter[KnownRun]
    spare: int  # the places that neither the bag nor a run fills


def split_bag(
    lm: NgramModel, entries: Sequence[BagToken], layout: Layout, length: int, *, inserts: bool
) -> SplitBag:
    """Runs take their tokens from `entries` while those last, and then from the spare places."""
    left, runs = Counter(entries), Counter[KnownRun]()
    marks, spare = LooseMarks([], [], []), length - len(entries)
    for run in layout:
        tokens, is_extra = look_up(lm, run.items), []
        for token in tokens:
            is_extra.append(left[token] == 0)
            left[token] -= not is_extra[-1]
        spare -= sum(is_extra)
        if any(token.word != NONE for token in tokens):
            runs[_known_run(run, tokens, [inserts and extra for extra in is_extra])] += 1
        elif run.starts or run.ends:
            (marks.opening if run.starts else marks.closing).extend(run.items)
        else:
            marks.free.append(BagToken(" ".join(run.items), NONE, tokens[-1].is_final))
    marks.free.extend(token for token in left.elements() if token.word == NONE)
    return SplitBag([token for token in left.elements() if token.word != NONE], marks, runs, spare)


def _known_run(run: Run, tokens: Sequence[BagToken], inserted: Sequence[bool]) -> KnownRun:
    scored = [index for index, token in enumerate(tokens) if token.word != NONE]
    words = []
    for index, start, stop in zip(
        scored, [0, *scored[1:]], [*scored[1:], len(tokens)], strict=True
    ):
        spelled = tuple(
            OutputToken(
                tokens[at].text,
                inserted=inserted[at],
                joins_next=at + 1 < len(tokens),
                position=0 if at == index else NONE,
            )
            for at in range(start, stop)
        )
        is_final = any(token.is_final for token in tokens[index:stop])
        in_chunk = stop < len(tokens) and run.roles[stop] == IN_CHUNK
        words.append(RunWord(tokens[index]._replace(is_final=is_final), spelled, in_chunk))
    return KnownRun(tuple(words), run.starts, run.ends)
