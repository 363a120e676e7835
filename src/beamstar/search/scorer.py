"""The one protocol between models and searches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import UNCONSTRAINED, ConstraintProgress
from beamstar.search.defaults import USUAL_DEFAULTS, SearchDefaults
from beamstar.search.table import Extra, Table
from beamstar.search.tokenizer import AFTER_WORD, START, PieceTokenizer, Tokenizer, WordTokenizer

State: TypeAlias = Any
"""An immutable handle on an input and the tokens after it. Only its Scorer looks inside."""


Input: TypeAlias = Any
"""Whatever a Scorer starts from: a prompt, a source sentence, audio. Only it looks inside."""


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
    have defaults. Text belongs to `text_tokenizer`, and constraints to `constraint_progress`.
    """

    end_ids: tuple[int, ...] = ()
    """The tokens that end a sequence. No search advances a state by one of them."""
    text_tokenizer: Tokenizer = Tokenizer()
    """Gives results a text, and lets constraints be text. The default has no vocabulary."""
    max_log_prob: float = 0.0
    """No token scores higher. Proofs rest on this, so a higher score is an error."""
    continuous: bool = True
    """Whether a new input may join a call whose other rows are further along."""
    continues_input: bool = True
    """Whether the output continues the input's text, rather than answering it."""
    stops_early: bool = False
    """Whether the model loops when a search goes on past an output's natural end, as neural models
    do. `stop="auto"` then stops early; otherwise it is `safe`."""
    search_defaults: SearchDefaults = USUAL_DEFAULTS
    """The `beam_width`, `alpha` and `stop` of a search that is not given them."""

    @abstractmethod
    def start(self, inputs: Sequence[Input]) -> list[State]:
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

    def split_inputs(self, inputs: Iterable[Input]) -> list[Input]:
        """What a search was given, as one entry for each search. Override it to take batches."""
        if isinstance(inputs, Mapping) and "input_ids" in inputs:
            raise BeamstarError("this Scorer takes a list of inputs, not a tokenizer's batch")
        return list(inputs)

    def size(self, input: Input) -> int:
        """A measure of an input's length. Inputs of like size are batched together."""
        return 0

    def preceding_text(self, input: Input) -> str:
        """The text that the output follows, or its end. It decides how a first word is spelled."""
        if not self.continues_input:
            return START
        return input if isinstance(input, str) and input else AFTER_WORD

    def text(self, tokens: Sequence[int]) -> str:
        """Generated tokens as text, without the end token."""
        return self.text_tokenizer.decode([token for token in tokens if token not in self.end_ids])

    def output_text(self, start: State, tokens: Sequence[int]) -> str:
        """`text` for a whole output from a start state. A constraint may know it better."""
        return self.text(tokens)

    def constraint_progress(self, state: State) -> ConstraintProgress:
        """How far a state is from meeting the Scorer's constraints, if it has any."""
        return UNCONSTRAINED


class TableScorer(Scorer):
    """A Scorer whose native answer is a `Table`."""

    @abstractmethod
    def table(self, states: Sequence[State], room: Sequence[int]) -> Table: ...

    def log_probs(self, states: Sequence[State]) -> NDArray[np.floating]:
        return self.table(states, [np.iinfo(np.int32).max] * len(states)).dense()


NextLogProbs: TypeAlias = Callable[
    [list[Input], list[tuple[int, ...]]], ArrayLike | tuple[ArrayLike, Sequence[Extra]]
]


class FunctionScorer(TableScorer):
    """A Scorer made from `next_log_probs(inputs, prefixes) -> array [rows, vocabulary]`.

    Args:
        next_log_probs: Gets two lists of equal length: each row's input, and the tuple of tokens
            generated so far. It may return a pair instead: the array, and one extra a row.
        end_ids: The token, or tokens, that end a sequence.
        vocabulary: A word for each token, which gives results a text and lets constraints be text.
        separator: What stands between tokens: a space for words, or `""` for characters and other
            pieces of words.
        max_log_prob: The highest score that any token can get.
    """

    vocabulary: Sequence[str] | None = None
    """A word for each token, if it was given one."""
    _separator = " "
    _assigned_tokenizer = Tokenizer()
    _word_tokenizer: WordTokenizer | PieceTokenizer | None = None

    @checks_names
    def __init__(
        self,
        next_log_probs: NextLogProbs,
        end_ids: int | Iterable[int],
        *,
        vocabulary: Sequence[str] | None = None,
        separator: str = " ",
        max_log_prob: float = 0.0,
    ) -> None:
        if separator not in (" ", ""):
            raise BeamstarError(f"separator must be a space or empty, not {separator!r:.60}")
        self.next_log_probs = next_log_probs
        self.end_ids = tuple(map(int, end_ids if isinstance(end_ids, Iterable) else [end_ids]))
        self.vocabulary, self._separator = vocabulary, separator
        self.max_log_prob = max_log_prob

    @property
    def text_tokenizer(self) -> Tokenizer:
        """That of `vocabulary`, if there is one, however it was set."""
        if self.vocabulary is None:
            return self._assigned_tokenizer
        if self._word_tokenizer is None or self._word_tokenizer.words is not self.vocabulary:
            words, ends = self.vocabulary, self.end_ids
            is_spaced = bool(self._separator)
            self._word_tokenizer = (
                WordTokenizer(words) if is_spaced else PieceTokenizer(words, ends)
            )
        return self._word_tokenizer

    @text_tokenizer.setter
    def text_tokenizer(self, tokenizer: Tokenizer) -> None:
        self._assigned_tokenizer, self.vocabulary = tokenizer, None

    def preceding_text(self, input: Input) -> str:
        if self._separator or (isinstance(input, str) and input):
            return super().preceding_text(input)
        return START

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [(input, ()) for input in inputs]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        return [(s[0], s[1] + (token,)) for s, token in zip(states, tokens, strict=True)]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        answer = self.next_log_probs([s[0] for s in states], [s[1] for s in states])
        extras = None
        if isinstance(answer, tuple) and len(answer) == 2 and np.ndim(answer[0]) == 2:
            answer, extras = cast(tuple[ArrayLike, Sequence[Extra]], answer)
        return Table.checked(cast(ArrayLike, answer), len(states), self.max_log_prob, extras)
