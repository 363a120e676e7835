"""The one protocol between models and searches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar.errors import BeamstarError
from beamstar.search.table import Table

State: TypeAlias = Any
"""An immutable handle on an input and the tokens after it. Only its Scorer looks inside."""


class Limits(NamedTuple):
    """A model's own limits on the number of tokens generated for one input."""

    min_length: int = 0
    """The default of the search option."""
    max_length: int = 100
    """The default of the search option."""
    room: int | None = None
    """What the context can still hold. No option goes past it."""


class Scorer(ABC):
    """A next-token model: set `end_ids`, and write `start`, `log_probs` and `advance`.

    Every method leaves its states usable, so a search can return to any state that it still holds.
    A model frees what a state needs when the last reference to the state goes. The other members
    have defaults.
    """

    end_ids: tuple[int, ...] = ()
    """The tokens that end a sequence. No search advances a state by one of them."""
    max_log_prob: float = 0.0
    """No token scores higher. Proofs rest on this, so a higher score is an error."""
    continuous: bool = True
    """Whether a new input may join a call whose other rows are further along."""
    continues_input: bool = True
    """Whether the output continues the input's text, rather than answering it."""

    @abstractmethod
    def start(self, inputs: Sequence[Any]) -> list[State]:
        """The state of each input before any token is generated."""

    @abstractmethod
    def log_probs(self, states: Sequence[State]) -> NDArray[np.floating]:
        """Natural-log probabilities of the next token, [states, vocabulary]; -inf forbids one."""

    @abstractmethod
    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        """Each state after its token. A state may appear several times."""

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        """`log_probs` as searches ask for it. Override it to give extras or to stay on a device.

        `room` is the number of tokens that each row may still generate, this one included.
        """
        return Table.checked(self.log_probs(states), len(states), self.max_log_prob)

    def limits(self, state: State) -> Limits:
        """The limits on length that hold from a start state."""
        return Limits()

    def size(self, input: Any) -> int:
        """A measure of an input's length. Inputs of like size are batched together."""
        return 0

    def text(self, tokens: Sequence[int]) -> str:
        """Generated tokens as text, without the end token."""
        return " ".join(str(token) for token in tokens if token not in self.end_ids)

    def encode(self, text: str) -> list[int]:
        """The tokens that generate `text`, without an end token."""
        raise BeamstarError(f"{type(self).__name__} has no vocabulary: give token ids, not text")

    def opening(self) -> list[int]:
        """The tokens without text that the model puts before every output, such as BART's `<s>`."""
        return []

    def pieces(self) -> Sequence[bytes]:
        """The UTF-8 that each token adds to a text, with the space before a word."""
        raise BeamstarError(f"{type(self).__name__} has no vocabulary: give token ids, not text")

    def complete(self, state: State) -> bool:
        """Whether an output that stops here meets every constraint."""
        return True

    def conditions(self, state: State) -> list[str]:
        """The constraints on a start state, in words that follow "an output that"."""
        return []

    def owed(self, state: State) -> int:
        """About how many required tokens are still missing."""
        return 0

    def missing(self, state: State) -> tuple[int, int]:
        """The required phrases not yet begun, and the tokens left of one that is under way.

        Beam slots are shared out by it. By default, each token that is owed counts as a phrase.
        """
        return self.owed(state), 0

    def wanted(self, state: State) -> Sequence[int]:
        """The next tokens that would lower `owed`."""
        return ()


class TableScorer(Scorer):
    """A Scorer whose native answer is a `Table`."""

    @abstractmethod
    def table(self, states: Sequence[State], room: Sequence[int]) -> Table: ...

    def log_probs(self, states: Sequence[State]) -> NDArray[np.floating]:
        return self.table(states, [np.iinfo(np.int32).max] * len(states)).dense()


NextLogProbs: TypeAlias = Callable[
    [list[Any], list[tuple[int, ...]]], ArrayLike | tuple[ArrayLike, Sequence[Any]]
]


class FunctionScorer(TableScorer):
    """A Scorer made from `next_log_probs(inputs, prefixes) -> array [rows, vocabulary]`.

    The function gets two lists of equal length: each row's input, and the tuple of tokens
    generated so far. It may return a pair instead: the array, and one extra a row. `vocabulary`
    names each token with a word, which gives results a text and lets constraints be text.
    """

    def __init__(
        self,
        next_log_probs: NextLogProbs,
        end_ids: int | Iterable[int],
        *,
        vocabulary: Sequence[str] | None = None,
        max_log_prob: float = 0.0,
    ) -> None:
        self.next_log_probs = next_log_probs
        self.end_ids = tuple(map(int, end_ids if isinstance(end_ids, Iterable) else [end_ids]))
        self.vocabulary = vocabulary
        self.max_log_prob = max_log_prob

    def start(self, inputs: Sequence[Any]) -> list[State]:
        return [(input, ()) for input in inputs]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        return [(s[0], s[1] + (token,)) for s, token in zip(states, tokens, strict=True)]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        answer: Any = self.next_log_probs([s[0] for s in states], [s[1] for s in states])
        extras = None
        if isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[0]) == 2:
            answer, extras = answer
        return Table.checked(answer, len(states), self.max_log_prob, extras)

    def text(self, tokens: Sequence[int]) -> str:
        if self.vocabulary is None:
            return super().text(tokens)
        return " ".join(self.vocabulary[token] for token in tokens if token not in self.end_ids)

    def encode(self, text: str) -> list[int]:
        if self.vocabulary is None:
            return super().encode(text)
        ids = {word: token for token, word in enumerate(self.vocabulary)}
        try:
            return [ids[word] for word in text.split()]
        except KeyError as error:
            raise BeamstarError(f"{error} is not in the vocabulary") from None

    def pieces(self) -> Sequence[bytes]:
        if self.vocabulary is None:
            return super().pieces()
        return [f" {word}".encode() for word in self.vocabulary]
