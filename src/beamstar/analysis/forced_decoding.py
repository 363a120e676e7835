"""Scoring sequences that are given, as a search would have scored them."""

import math
from collections.abc import Iterable, Sequence, Sized
from typing import TypeVar

from beamstar.errors import BeamstarError
from beamstar.search.problem import SearchProblem
from beamstar.search.scorer import Input, Scorer
from beamstar.search.tokenizer import Phrase
from beamstar.steering.speller import Speller

_Reference = TypeVar("_Reference")


def paired(inputs: Sized, references: Iterable[_Reference]) -> list[_Reference]:
    """The references as a list, if there is one for each input."""
    if isinstance(references, str) or not isinstance(references, Iterable):
        raise BeamstarError("references must be a list, with one for each input")
    references = list(references)
    if len(inputs) != len(references):
        raise BeamstarError(
            f"there are {len(inputs):,} inputs and {len(references):,} references; "
            "each input needs one"
        )
    if not references:
        raise BeamstarError("there are no inputs")
    return references


def reference_tokens(scorer: Scorer, input: Input, reference: Phrase) -> list[int]:
    """A whole output for an input, with its end token."""
    return Speller(scorer).reference(reference, input)


def forced_log_probs(problem: SearchProblem, tokens: Sequence[int]) -> list[float]:
    """Each token's log-probability, up to `max_length` or the first that is impossible.

    An end token stands for the likeliest of them.
    """
    scorer, tokens = problem.scorer, tokens[: problem.max_length]
    rows = problem.options.max_rows if scorer.continuous else 1
    states = [problem.start]
    for token in tokens[:-1]:
        states += scorer.advance(states[-1:], [token])
    log_probs: list[float] = []
    for first in range(0, len(tokens), rows):
        places = range(first, min(first + rows, len(tokens)))
        room = [problem.max_length - place for place in places]
        table = scorer.table(states[first : first + rows], room)
        for row, place in enumerate(places):
            if place < problem.min_length and table.hints[row].gain_without_end is not None:
                table.ban_early_end(row, scorer.end_ids)
            choices = scorer.end_ids if tokens[place] in scorer.end_ids else [tokens[place]]
            log_probs.append(float(table.pick(row, choices).max()))
            if log_probs[-1] == -math.inf:
                return log_probs
    return log_probs
