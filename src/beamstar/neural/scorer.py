"""A Hugging Face model as a Scorer, whichever engine runs it."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import length_hint
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.neural.generation_config import LogitsProcessors, search_defaults, token_list
from beamstar.neural.inputs import is_batch, split_batch, token_ids, without_padding
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.prefix_tree import PrefixNode, SharedInput, Slots
from beamstar.neural.settings import Settings
from beamstar.neural.text.chat import ChatTemplate, is_conversation
from beamstar.neural.text.languages import Languages
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.text.prompts import PromptEncoder
from beamstar.neural.text.tokenizer import HuggingFaceTokenizer
from beamstar.search.scorer import Limits, TableScorer
from beamstar.search.table import Table
from beamstar.search.tokenizer import START

# The default of `max_length`, where the model's generation config has none.
_DEFAULT_MAX_LENGTH = 50
_DEFAULT_REPLY_LENGTH = 256  # A chat model ends its reply itself, and seldom within 50 tokens.


class Engine(Protocol):
    """Runs a model on a tree of prefixes."""

    name: str
    continuous: bool
    slots: Slots
    lock: threading.Lock
    """Held during each forward pass. Whoever holds it must not call `run`."""

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        """The model's own next-token scores, a row for each prefix. Any thread may call it."""
        ...

    def cross_attention(
        self, prefix: PrefixNode, heads: Sequence[tuple[int, int]]
    ) -> list[NDArray[np.float32]]:
        """For each layer and head, the weights [tokens, positions of the encoder's output].

        The input must have been encoded, and none of the prefix's tokens run. Hold `lock`.
        """
        ...


class _Conversation(SharedInput):
    """An input that went through the chat template."""


class NeuralScorer(TableScorer):
    """A Hugging Face model, as `load_model` gives it.

    An input is text, a list of chat messages, or token ids: a causal model's prompt, or what an
    encoder reads. What a tokenizer makes of several texts, padded or not, can stand for the list.

    Attributes:
        engine: What runs the model. Its `name` is "fast" or "torch".
        vocab_size: The number of tokens that the model scores.
        context: The most tokens that a prompt and its output may have, if there is a limit.
    """

    also_honoured: Sequence[str] = ()
    """Settings of the generation config that a subclass applies."""

    stops_early = True

    def __init__(
        self,
        info: ModelInfo,
        tokenizer: PretrainedTokenizer | None,
        engine: Engine,
        settings: Settings,
    ) -> None:
        self.info, self.engine = info, engine
        self.find_tokenizer: Callable[[], PretrainedTokenizer | None] = lambda: tokenizer
        self.vocab_size, self.context = info.vocab_size, info.context
        self.continuous, self.continues_input = engine.continuous, not info.is_encoder_decoder
        if settings.wants_chat or settings.chat_template_kwargs:
            ChatTemplate(tokenizer, settings).check()
        self.languages = languages = Languages(info, tokenizer, settings)
        config = {**info.generation_config, **languages.generation_config}
        self.processors = LogitsProcessors(config, info.vocab_size, settings.repetition_penalty)
        self.end_ids = self.processors.end_ids
        is_chat_model = self.continues_input and bool(getattr(tokenizer, "chat_template", None))
        self.search_defaults = search_defaults(config, is_chat_model)
        pad = getattr(tokenizer, "pad_token_id", None)
        self._pad = config.get("pad_token_id") if pad is None else pad
        self._framing = {*self.end_ids, *token_list(self.processors.settings.get("bos_token_id"))}
        self._prompts: PromptEncoder | None = None
        if tokenizer is not None:
            self.text_tokenizer = self._speller = HuggingFaceTokenizer(
                tokenizer,
                info.vocab_size,
                continues_input=self.continues_input,
                opening=() if self.continues_input else self.processors.forced_bos[:1],
                framing=self._framing | ({self._pad} if isinstance(self._pad, int) else set()),
                keep_special_tokens=settings.keep_special_tokens,
                multilingual=languages.are_tokens,
            )
            self._prompts = PromptEncoder(self._speller, languages, settings)

    @cached_property
    def tokenizer(self) -> PretrainedTokenizer | None:
        """The model's tokenizer, if it has one. It is transformers' own, where that is installed.

        A search does not need it, so transformers is imported only when you ask for it.
        """
        return self.find_tokenizer()

    def split_inputs(self, inputs: Iterable[object]) -> list[object]:
        if is_batch(inputs):
            return [row.tolist() for row in split_batch(inputs, "input_ids", 1)]
        listed = list(inputs)
        if is_conversation(listed) and any(isinstance(e, Mapping) and "role" in e for e in listed):
            raise BeamstarError("a list of messages is one input: write [messages]")
        if self._prompts:
            self._prompts.note_problems([each for each in listed if isinstance(each, str)])
        if isinstance(self._pad, int) and _is_rectangle(inputs, listed):
            rows: dict[int, list[int]] = {}
            for index, row in enumerate(listed):
                with suppress(BeamstarError):  # A bad row fails alone, when it starts.
                    rows[index] = token_ids(row, self.info.input_vocab_size)
            padded = list(rows.values())
            if rows and (unpadded := without_padding(padded, self._pad, self._framing)) != padded:
                for index, tokens in zip(rows, unpadded, strict=True):
                    listed[index] = tokens
        return listed

    def start(self, inputs: Sequence[object]) -> list[PrefixNode]:
        return [self._start(input) for input in inputs]

    def advance(self, states: Sequence[PrefixNode], tokens: Sequence[int]) -> list[PrefixNode]:
        if len(tokens) and not 0 <= min(tokens) <= max(tokens) < self.vocab_size:
            raise BeamstarError(
                f"a token id is outside the model's vocabulary of {self.vocab_size}"
            )
        switch = self.info.rope_switch
        return [
            # Past this length LongRoPE changes frequencies, so cached keys are stale.
            chain(state.source, [*state.tokens(), int(token)])
            if state.length == switch
            else PrefixNode(state.source, state, int(token))
            for state, token in zip(states, tokens, strict=True)
        ]

    def table(self, states: Sequence[PrefixNode], room: Sequence[int]) -> Table:
        if not len(states):
            return Table(np.empty((0, self.vocab_size), np.float32))
        if self.context and (longest := max(state.length for state in states)) > self.context:
            raise BeamstarError(f"{longest} tokens are over the model's context of {self.context}")
        table = self.engine.run(states)
        self.processors.apply(table, states, room)
        return table

    def limits(self, state: PrefixNode) -> Limits:
        # With too high a limit, repeating likely tokens can get the best mean score.
        source = state.source.content
        default = max(_DEFAULT_MAX_LENGTH, 0 if source is None else 2 * len(source))
        if isinstance(state.source, _Conversation):
            default = _DEFAULT_REPLY_LENGTH
        # The last token generated is never read, so it needs no position.
        tokens_left = self.context - state.length + 1 if self.context else None
        return self.processors.limits(state.length, default, tokens_left)

    def size(self, input: object) -> int:
        return len(self._input_ids(input))

    def preceding_text(self, input: object) -> str:
        if not self.continues_input:
            return START
        if self._prompts is None:
            return super().preceding_text(input)
        if isinstance(input, str) or is_conversation(input):
            return self._prompts.preceding_text(input)
        return self._speller.end_of(self._input_ids(input))

    def _start(self, input: object) -> PrefixNode:
        tokens = self._input_ids(input)
        if self.continues_input and not tokens:
            bos = token_list(self.processors.settings.get("bos_token_id"))
            tokens = self._known(bos or list(self.end_ids[:1]), "bos_token_id")
        if not tokens:
            raise BeamstarError("the input holds no tokens")
        if (limit := self.context) and len(tokens) > limit:
            raise BeamstarError(
                f"the input has {len(tokens)} tokens, and the model's context holds {limit}"
            )
        if self.continues_input:
            is_text = isinstance(input, str) or is_conversation(input)
            is_chat = is_text and self._prompts and self._prompts.is_chat(input)
            return chain((_Conversation if is_chat else SharedInput)(None, len(tokens)), tokens)
        return chain(SharedInput(tokens, 1), [self._decoder_start()])

    def _decoder_start(self) -> int:
        settings = self.processors.settings
        first = token_list(settings.get("decoder_start_token_id", settings.get("bos_token_id")))
        if not first:
            raise BeamstarError("the model's generation config has no decoder_start_token_id")
        return self._known(first[:1], "decoder_start_token_id")[0]

    def _known(self, tokens: list[int], setting: str) -> list[int]:
        if not all(0 <= token < self.vocab_size for token in tokens):
            raise BeamstarError(
                f"the model's {setting} {tokens[0]} is outside its vocabulary of {self.vocab_size}"
            )
        return tokens

    def _input_ids(self, input: object) -> list[int]:
        if isinstance(input, str) or is_conversation(input):
            if self._prompts is None:
                raise BeamstarError(
                    "text needs a tokenizer: add the tokenizer's files to the model's, or pass "
                    "tokenizer= to load_model"
                )
            input = self._prompts.encode(input)
        return token_ids(input, self.info.input_vocab_size)


def _is_rectangle(inputs: object, rows: list[object]) -> bool:
    """Whether the inputs are token ids that may have been padded to one length."""
    if len(rows) < 2 and not (rows and hasattr(inputs, "shape")):
        return False
    if any(isinstance(row, str | Mapping) or is_conversation(row) for row in rows):
        return False
    return len({length_hint(row, -1) for row in rows}) == 1


def chain(
    source: SharedInput, tokens: Sequence[int], prefix: PrefixNode | None = None
) -> PrefixNode:
    """The prefix that some tokens lead to."""
    for token in tokens:
        prefix = PrefixNode(source, prefix, token)
    assert prefix
    return prefix
