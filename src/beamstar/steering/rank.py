"""`rank`: the probability of each of some given outputs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from beamstar._support.options import check_flag, check_many, check_whole, checks_names
from beamstar.errors import BeamstarError
from beamstar.search.options import SearchOptions
from beamstar.search.problem import check_arguments
from beamstar.search.result import Json
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.speller import Speller
from beamstar.steering.token_trie import OutputList, TokenTrie

Choices: TypeAlias = Iterable[Phrase] | Callable[[Input], Iterable[Phrase]]
_NO_LIMIT = 2**30  # As the number of tokens left, it keeps a model from forcing its end token.


@dataclass(frozen=True, kw_only=True)
class Choice:
    """One of the choices given to `rank`, scored after one input."""

    index: int
    """Its place in your list, from 0."""
    text: str
    """The choice as you gave it."""
    log_prob: float
    """The model's log-probability of it. It is -inf if the model cannot write it."""
    probability: float
    """Its share of the probability of all the choices, which sums to 1 unless none has any."""

    def to_dict(self) -> dict[str, Json]:
        """The fields, as `--json` prints them: -inf is null."""
        return asdict(self) | {"log_prob": self.log_prob if self.log_prob > -math.inf else None}


@checks_names
def rank(
    scorer: Scorer,
    inputs: Iterable[Input],
    choices: Choices,
    *,
    end: bool = True,
    batch_size: int = SearchOptions.batch_size,
    max_rows: int = SearchOptions.max_rows,
) -> list[list[Choice]]:
    """Score every choice as the output for each input. Tokens that choices share are scored once.

    Nothing is pruned, and nothing is divided by length.

    Args:
        scorer: The model.
        inputs: Prompts or source sentences, as for `beam_search`.
        choices: Texts or lists of token ids, or a function that gives each input's own. A text is
            spelled as the model would write it after that input.
        end: Whether a choice is the whole output, so that the end token after it counts. Pass False
            to rank how a text goes on, as with a model that was not tuned to answer.
        batch_size: Inputs scored at once.
        max_rows: The most prefixes in one model call.

    Returns:
        For each input, every choice, best first. Ties keep your order.

    Raises:
        BeamstarError: An input and a choice together do not fit in the model's context.
    """
    check_flag("end", end)
    check_whole("batch_size", batch_size, 1)
    check_whole("max_rows", max_rows, 1)
    return list(rankings(scorer, inputs, choices, end, batch_size, max_rows))


def rankings(
    scorer: Scorer,
    inputs: Iterable[Input],
    choices: Choices,
    end: bool,
    batch_size: int,
    max_rows: int,
) -> Iterator[list[Choice]]:
    """`rank`, yielding each input's list as soon as its batch is done."""
    inputs, speller = check_arguments(scorer, inputs), Speller(scorer)
    fixed = None if callable(choices) else _choice_list(choices, speller)
    end_ids = scorer.end_ids if end else ()
    for first in range(0, len(inputs), batch_size):
        batch = inputs[first : first + batch_size]
        lists = [fixed or _choice_list(choices(input), speller) for input in batch]  # type: ignore[operator]
        scores = [[-math.inf] * len(each.phrases) for each in lists]
        roots = []
        for place, state in enumerate(scorer.start(batch)):
            trie = lists[place].trie(speller.context(batch[place]))
            if (room := scorer.limits(state).room) is not None:
                _check_fit(lists[place], trie, room - bool(end_ids), first + place)
            roots.append(_Visit(trie, state, None, 0.0, scores[place]))
        _score_tries(scorer, roots, end_ids, max_rows)
        for each, log_probs in zip(lists, scores, strict=True):
            yield _ranked(
                [p if isinstance(p, str) else scorer.text(p) for p in each.phrases], log_probs
            )


def _choice_list(choices: Iterable[Phrase], speller: Speller) -> OutputList:
    check_many("choices", choices)
    outputs = OutputList(choices, speller, "choices")
    if not outputs.phrases:
        raise BeamstarError("there are no choices")
    return outputs


def _check_fit(choices: OutputList, trie: TokenTrie[int], most: int, input_index: int) -> None:
    """Refuse a choice of over `most` tokens, before the model spends time on its start."""
    for tokens, index in trie.entries:
        if len(tokens) > most:
            raise BeamstarError(
                f"choice {index + 1}, {choices.phrases[index]!r:.40}..., has {len(tokens):,} "
                f"tokens, and the model's context holds {most:,} after input {input_index + 1}"
            )


class _Visit(NamedTuple):
    """A node that waits to be scored."""

    node: TokenTrie[int]
    state: State  # The parent's. It is advanced by `token` only when the node is scored.
    token: int | None
    log_prob: float
    scores: list[float]  # where its input's results go


def _score_tries(
    scorer: Scorer, roots: list[_Visit], end_ids: Sequence[int], max_rows: int
) -> None:
    """Score up to `max_rows` nodes in each model call. Going depth first keeps few states alive."""
    stack = roots[::-1]
    while stack:
        batch = [stack.pop()]
        depth = batch[0].node.depth
        while stack and len(batch) < max_rows and stack[-1].node.depth == depth:
            batch.append(stack.pop())
        states = [visit.state for visit in batch]
        if depth:
            states = scorer.advance(states, [visit.token or 0 for visit in batch])
        table = scorer.table(states, [_NO_LIMIT] * len(states))
        for row in reversed(range(len(batch))):
            stack += _read(table, row, batch[row], states[row], end_ids)


def _read(
    table: Table, row: int, visit: _Visit, state: State, end_ids: Sequence[int]
) -> Iterator[_Visit]:
    """Record the choices that end at a node, and yield the children that need a row."""
    node, scores = visit.node, visit.scores
    if node.ending:
        ending = float(np.logaddexp.reduce(table.pick(row, end_ids))) if end_ids else 0.0
        for index in node.ending:
            scores[index] = visit.log_prob + ending
    tokens = list(node.children)[::-1]
    for token, log_prob in zip(tokens, table.pick(row, tokens).tolist(), strict=True):
        child, total = node.children[token], visit.log_prob + log_prob
        if not end_ids and not child.children:
            for index in child.ending:
                scores[index] = total
        elif total > -math.inf:
            yield _Visit(child, state, token, total, scores)


def _ranked(texts: Sequence[str], log_probs: Sequence[float]) -> list[Choice]:
    total = float(np.logaddexp.reduce(log_probs))
    return [
        Choice(
            index=index,
            text=texts[index],
            log_prob=log_probs[index],
            probability=math.exp(log_probs[index] - total) if total > -math.inf else 0.0,
        )
        for index in sorted(range(len(texts)), key=lambda index: -log_probs[index])
    ]
