"""What a Scorer must know of a model, as plain data: from its files, or from a loaded model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    config: Mapping[str, object]
    """The contents of config.json."""
    generation_config: Mapping[str, object]
    """The contents of generation_config.json."""
    vocab_size: int
    """The number of logits."""
    input_vocab_size: int
    """The number of tokens that an input may hold."""
    context: int | None
    """The most tokens that the decoder has positions for, if it has a limit."""
    is_encoder_decoder: bool
    main_input_name: str = "input_ids"
    """What the model reads, by transformers' name for it, such as `pixel_values`."""

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type"))

    @cached_property
    def rope_switch(self) -> int | None:
        """With LongRoPE, the length past which every token of a text is rotated differently."""
        rope = self._decoder.get("rope_parameters") or self._decoder.get("rope_scaling")
        if not isinstance(rope, Mapping):
            return None
        kind = rope.get("rope_type", rope.get("type"))
        if kind != "longrope" and "long_factor" not in rope:  # Older files call it "su" or "yarn".
            return None
        key = "original_max_position_embeddings"
        return cast(int | None, self._decoder.get(key) or rope.get(key))

    @property
    def counts_padding(self) -> bool:
        """Whether attention goes by a token's column, not its position, as Llama 4's does.

        That shows only after thousands of tokens, so no quick test of the model would find it.
        """
        return any(map(self._decoder.get, ("attention_chunk_size", "attn_temperature_tuning")))

    @property
    def _decoder(self) -> Mapping[str, object]:
        nested = self.config.get("text_config")
        return nested if isinstance(nested, Mapping) else self.config

    def whole_number(self, key: str) -> int | None:
        """A value of the config, if it is a number above zero."""
        value = self.config.get(key)
        return value if isinstance(value, int) and value > 0 else None
