"""A Hugging Face model as a Scorer, whichever engine runs it."""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.neural.generation_config import Rules, ids
from beamstar.neural.prefix_tree import PrefixNode, SharedInput, Slots
from beamstar.neural.token_bytes import pieces_of
from beamstar.search.scorer import Limits, TableScorer
from beamstar.search.table import Table

_DEFAULT_LENGTH = 50


class Engine(Protocol):
    """Runs a model on a tree of prefixes."""

    name: str
    continuous: bool
    slots: Slots

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        """The model's own next-token scores, a row for each prefix."""
        ...


class NeuralScorer(TableScorer):
    """An input is text, or token ids: a causal model's prompt, or what an encoder reads."""

    honoured: Sequence[str] = ()
    """Settings of the generation config that a subclass applies."""

    def __init__(self, model: Any, tokenizer: Any, engine: Engine) -> None:
        self.tokenizer, self.engine, self.continuous = tokenizer, engine, engine.continuous
        self.config = config = model.config.get_text_config(decoder=True)
        self.continues_input = not model.config.is_encoder_decoder
        head = model.get_output_embeddings()
        self.width: int = getattr(head, "out_features", None) or config.vocab_size
        self._input_width = getattr(model.get_input_embeddings(), "num_embeddings", self.width)
        self.rules = Rules(model.generation_config, self.width, self.honoured)
        self.end_ids = self.rules.end_ids
        self.context: int | None = getattr(config, "max_target_positions", None) or getattr(
            config, "max_position_embeddings", None
        )
        self._lock = threading.Lock()

    def start(self, inputs: Sequence[Any]) -> list[PrefixNode]:
        return [self._start(input) for input in inputs]

    def advance(self, states: Sequence[PrefixNode], tokens: Sequence[int]) -> list[PrefixNode]:
        if len(tokens) and not 0 <= min(tokens) <= max(tokens) < self.width:
            raise BeamstarError(f"a token id is outside the model's vocabulary of {self.width}")
        return [
            PrefixNode(s.source, s, int(token)) for s, token in zip(states, tokens, strict=True)
        ]

    def table(self, states: Sequence[PrefixNode], room: Sequence[int]) -> Table:
        if not len(states):
            return Table(np.empty((0, self.width), np.float32))
        if self.context and (longest := max(state.length for state in states)) > self.context:
            raise BeamstarError(f"{longest} tokens are over the model's context of {self.context}")
        with self._lock:
            table = self.engine.run(states)
        self.rules.apply(table, states, room)
        return table

    def limits(self, state: PrefixNode) -> Limits:
        # Far past an answer's natural length, a loop of sure tokens can get the best mean score.
        default = max(_DEFAULT_LENGTH, 0 if self.continues_input else 2 * len(state.source.content))
        # The last token generated is never read, so it needs no position.
        room = self.context - state.length + 1 if self.context else None
        return self.rules.limits(state.length, default, room)

    def size(self, input: Any) -> int:
        return len(self._ids(input))

    def text(self, tokens: Sequence[int]) -> str:
        if self.tokenizer is None:
            return super().text(tokens)
        kept = [token for token in tokens if token not in self.end_ids]
        if self.continues_input:  # Decoding them alone would lose the first word's space.
            return self._decode(self._anchor + kept).removeprefix(self._decode(self._anchor))
        return self._decode(kept)

    def encode(self, text: str) -> list[int]:
        if self.tokenizer is None:
            return super().encode(text)
        side = "text" if self.continues_input else "text_target"
        return list(self.tokenizer(**{side: text}, add_special_tokens=False).input_ids)

    def opening(self) -> list[int]:
        return [] if self.continues_input else self.rules.forced_first[:1]

    def pieces(self) -> Sequence[bytes]:
        return super().pieces() if self.tokenizer is None else self._pieces

    @cached_property
    def _pieces(self) -> list[bytes]:
        return pieces_of(self.tokenizer, self.width)

    @cached_property
    def _anchor(self) -> list[int]:
        return self.encode("a")

    def _decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _start(self, input: Any) -> PrefixNode:
        tokens, config = self._ids(input), self.rules.config
        if self.continues_input:
            tokens = tokens or ids(config.bos_token_id) or list(self.end_ids[:1])
        if not tokens:
            raise BeamstarError("the input holds no tokens")
        # T5 has no table of positions, but names the length of input that it was trained on.
        limit = self.context or getattr(self.config, "n_positions", None)
        if limit and len(tokens) > limit:
            raise BeamstarError(
                f"the input has {len(tokens)} tokens, and the model's context holds {limit}"
            )
        if self.continues_input:
            return chain(SharedInput(None, len(tokens)), tokens)
        first = ids(config.decoder_start_token_id) or ids(config.bos_token_id)
        if not first:
            raise BeamstarError("the model's generation config has no decoder_start_token_id")
        return chain(SharedInput(tokens, 1), first[:1])

    def _ids(self, input: Any) -> list[int]:
        if isinstance(input, str):
            if self.tokenizer is None:
                raise BeamstarError("text needs a tokenizer: pass tokenizer= to load_model")
            input = self.tokenizer(input, verbose=False).input_ids
        array = np.asarray(input.tolist() if hasattr(input, "tolist") else input)
        if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
            raise BeamstarError(f"an input must be text or a list of token ids, not {input!r:.60}")
        if len(outside := array[(array < 0) | (array >= self._input_width)]):
            raise BeamstarError(
                f"token {outside[0]} is outside the model's vocabulary of {self._input_width}"
            )
        return array.tolist()


def chain(
    source: SharedInput, tokens: Sequence[int], prefix: PrefixNode | None = None
) -> PrefixNode:
    """The prefix that some tokens lead to."""
    for token in tokens:
        prefix = PrefixNode(source, prefix, token)
    assert prefix
    return prefix
