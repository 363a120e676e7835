"""A Hugging Face model as a Scorer, whichever engine runs it."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.neural.generation_config import LogitsProcessors, token_list
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.prefix_tree import PrefixNode, SharedInput, Slots
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.text.tokenizer import HuggingFaceTokenizer
from beamstar.search.scorer import Limits, TableScorer
from beamstar.search.table import Table

_DEFAULT_MAX_LENGTH = 50


class Engine(Protocol):
    """Runs a model on a tree of prefixes."""

    name: str
    continuous: bool
    slots: Slots

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        """The model's own next-token scores, a row for each prefix."""
        ...


class NeuralScorer(TableScorer):
    """A Hugging Face model, as `load_model` gives it.

    An input is text, or token ids: a causal model's prompt, or what an encoder reads.

    Attributes:
        tokenizer: The model's own tokenizer, if it has one.
        engine: What runs the model. Its `name` is "fast" or "torch".
        vocab_size: The number of tokens that the model scores.
        context: The most tokens that a prompt and its output may have, if there is a limit.
    """

    also_honoured: Sequence[str] = ()
    """Settings of the generation config that a subclass applies."""

    def __init__(
        self, info: ModelInfo, tokenizer: PretrainedTokenizer | None, engine: Engine
    ) -> None:
        self.info, self.tokenizer, self.engine = info, tokenizer, engine
        self.vocab_size, self.context = info.vocab_size, info.context
        self.continuous, self.continues_input = engine.continuous, not info.is_encoder_decoder
        self.processors = LogitsProcessors(info.generation_config, info.vocab_size)
        self.end_ids = self.processors.end_ids
        if tokenizer is not None:
            self.text_tokenizer = HuggingFaceTokenizer(
                tokenizer,
                info.vocab_size,
                continues_input=self.continues_input,
                opening=() if self.continues_input else self.processors.forced_bos[:1],
            )
        self._lock = threading.Lock()

    def start(self, inputs: Sequence[object]) -> list[PrefixNode]:
        return [self._start(input) for input in inputs]

    def advance(self, states: Sequence[PrefixNode], tokens: Sequence[int]) -> list[PrefixNode]:
        if len(tokens) and not 0 <= min(tokens) <= max(tokens) < self.vocab_size:
            raise BeamstarError(
                f"a token id is outside the model's vocabulary of {self.vocab_size}"
            )
        return [
            PrefixNode(s.source, s, int(token)) for s, token in zip(states, tokens, strict=True)
        ]

    def table(self, states: Sequence[PrefixNode], room: Sequence[int]) -> Table:
        if not len(states):
            return Table(np.empty((0, self.vocab_size), np.float32))
        if self.context and (longest := max(state.length for state in states)) > self.context:
            raise BeamstarError(f"{longest} tokens are over the model's context of {self.context}")
        with self._lock:
            table = self.engine.run(states)
        self.processors.apply(table, states, room)
        return table

    def limits(self, state: PrefixNode) -> Limits:
        # Far past an answer's natural length, a loop of sure tokens can get the best mean score.
        source = state.source.content
        default = max(_DEFAULT_MAX_LENGTH, 0 if source is None else 2 * len(source))
        # The last token generated is never read, so it needs no position.
        room = self.context - state.length + 1 if self.context else None
        return self.processors.limits(state.length, default, room)

    def size(self, input: object) -> int:
        return len(self._input_ids(input))

    def _start(self, input: object) -> PrefixNode:
        tokens = self._input_ids(input)
        if self.continues_input and not tokens:
            bos = token_list(self.processors.settings.get("bos_token_id"))
            tokens = bos or list(self.end_ids[:1])
        if not tokens:
            raise BeamstarError("the input holds no tokens")
        if (limit := self.info.max_input_length) and len(tokens) > limit:
            raise BeamstarError(
                f"the input has {len(tokens)} tokens, and the model's context holds {limit}"
            )
        if self.continues_input:
            return chain(SharedInput(None, len(tokens)), tokens)
        return chain(SharedInput(tokens, 1), [self._decoder_start()])

    def _decoder_start(self) -> int:
        settings = self.processors.settings
        first = token_list(settings.get("decoder_start_token_id", settings.get("bos_token_id")))
        if not first:
            raise BeamstarError("the model's generation config has no decoder_start_token_id")
        return first[0]

    def _input_ids(self, input: object) -> list[int]:
        if isinstance(input, str):
            if self.tokenizer is None:
                raise BeamstarError("text needs a tokenizer: pass tokenizer= to load_model")
            input = self.tokenizer(input, verbose=False).input_ids
        array = np.asarray(input.tolist() if hasattr(input, "tolist") else input)
        if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
            raise BeamstarError(f"an input must be text or a list of token ids, not {input!r:.60}")
        size = self.info.input_vocab_size
        if len(outside := array[(array < 0) | (array >= size)]):
            raise BeamstarError(f"token {outside[0]} is outside the model's vocabulary of {size}")
        return array.tolist()


def chain(
    source: SharedInput, tokens: Sequence[int], prefix: PrefixNode | None = None
) -> PrefixNode:
    """The prefix that some tokens lead to."""
    for token in tokens:
        prefix = PrefixNode(source, prefix, token)
    assert prefix
    return prefix
