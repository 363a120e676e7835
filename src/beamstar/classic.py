"""Beam search behind the widely copied interface of an initial-state and a generate function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.search.beam import search as beam
from beamstar.search.scorer import State, TableScorer
from beamstar.search.table import ROUNDING, Extra, Table

InitialState = Callable[[NDArray[np.int32]], ArrayLike]
Generate = Callable[[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]], tuple[Extra, ...]]


@dataclass(eq=False)
class Node:
    """One token of a hypothesis. `state` is what the model gave together with it."""

    parent: "Node | None" = field(repr=False)
    state: NDArray[np.float32] = field(repr=False)
    value: int
    cum_cost: float
    """Minus the log-probability of the sequence so far."""
    length: int
    """The number of nodes from the start token on."""
    extras: Extra = field(repr=False)

    def to_sequence(self) -> list["Node"]:
        """The nodes from the start token to this one."""
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]

    def to_sequence_of_values(self) -> list[int]:
        return [node.value for node in self.to_sequence()]

    def to_sequence_of_extras(self) -> list[Extra]:
        return [node.extras for node in self.to_sequence()]


@checks_names
def beam_search(
    initial_state_function: InitialState,
    generate_function: Generate,
    X: ArrayLike,
    start_id: int,
    end_id: int,
    beam_width: int = 4,
    num_hypotheses: int = 1,
    max_length: int = 50,
    *,
    alpha: float = 0.0,
) -> list[Node]:
    """The last nodes of up to `num_hypotheses` sequences, best first.

    Args:
        initial_state_function: Given `X` as an int32 column, returns a state of shape (1, H).
        generate_function: Given that column, the previous tokens (rows,) and their states
            (rows, H), returns the new states, probabilities (rows, V), and extras: one a row, or
            None.
        X: The input's token ids.
        start_id: The token that every sequence starts from.
        end_id: The token that ends a sequence.
        beam_width: Prefixes kept at each step.
        num_hypotheses: The most sequences to return.
        max_length: The most tokens to generate, with the end token.
        alpha: Length normalisation: 0 is none, and 1 is the mean.
    """
    column = _column(X)
    state = np.asarray(initial_state_function(column), np.float32)
    if state.ndim != 2 or len(state) != 1:
        raise BeamstarError(f"initial_state_function returned shape {state.shape}, not (1, H)")
    root = Node(None, state[0], start_id, 0.0, 1, None)
    (result,) = beam.beam_search(
        _Callbacks(generate_function, column, end_id),
        [root],
        beam_width=beam_width,
        n_best=num_hypotheses,
        max_length=max_length,
        alpha=alpha,
    )
    last_nodes = []
    for found in result.hypotheses:
        node = root
        steps = zip(found.tokens, found.token_log_probs or (), found.extras or (), strict=True)
        for token, log_prob, (state, extras) in steps:
            node = Node(node, state, token, node.cum_cost - log_prob, node.length + 1, extras)
        last_nodes.append(node)
    return last_nodes


def _column(X: ArrayLike) -> NDArray[np.int32]:
    array = np.asarray(X)
    if array.ndim not in (1, 2) or array.shape[1:] not in ((), (1,)):
        raise BeamstarError(f"X must be a list, a 1-D array or a column, not shape {array.shape}")
    if array.dtype.kind not in "iuf" or (array != array.astype(np.int32)).any():
        raise BeamstarError("X must hold token ids: whole numbers that fit in int32")
    return array.astype(np.int32).reshape(-1, 1)


@dataclass(eq=False)
class _RecurrentState:
    token: int
    before: NDArray[np.float32]
    after: State = None  # The state after `token`: known once the prefix is scored.


class _Callbacks(TableScorer):
    def __init__(self, generate: Generate, column: NDArray[np.int32], end_id: int) -> None:
        self.generate, self.column, self.end_ids = generate, column, (int(end_id),)

    def start(self, inputs: Sequence[Node]) -> list[_RecurrentState]:
        return [_RecurrentState(root.value, root.state) for root in inputs]

    def advance(
        self, states: Sequence[_RecurrentState], tokens: Sequence[int]
    ) -> list[_RecurrentState]:
        return [_RecurrentState(token, s.after) for s, token in zip(states, tokens, strict=True)]

    def table(self, states: Sequence[_RecurrentState], room: Sequence[int]) -> Table:
        tokens = np.array([state.token for state in states], np.int32)
        before = np.array([state.before for state in states])
        answer = self.generate(self.column, tokens, before)
        if not isinstance(answer, tuple | list) or len(answer) != 3:
            raise BeamstarError("generate_function must return states, probabilities and extras")
        after, extras = np.array(answer[0], np.float32), answer[2]
        if after.shape != before.shape:
            raise BeamstarError(
                f"generate_function returned states of shape {after.shape}, not {before.shape}"
            )
        if extras is None:
            extras = [None] * len(states)
        elif isinstance(extras, np.ndarray):
            extras = extras.copy()  # The model may write into it again.
        if len(extras) != len(states):
            raise BeamstarError(
                f"generate_function returned {len(extras)} extras for {len(states)} rows"
            )
        probabilities = Table.checked(answer[1], len(states), 0.0).values
        if probabilities.min() < 0 or probabilities.max() > 1 + ROUNDING:
            raise BeamstarError(
                "generate_function must return probabilities, from 0 to 1, not logarithms or logits"
            )
        for state, new in zip(states, after, strict=True):
            state.after = new
        with np.errstate(divide="ignore"):
            return Table(np.log(probabilities), extras=list(zip(after, extras, strict=True)))
