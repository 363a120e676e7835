"""What a Scorer must know of a model, as plain data: from its files, or from a loaded model."""

from collections.abc import Mapping
from dataclasses import dataclass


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

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type"))

    @property
    def max_input_length(self) -> int | None:
        """T5 has no table of positions, but names the length of input that it was trained on."""
        return self.context or self.whole_number("n_positions")

    def whole_number(self, key: str) -> int | None:
        """A value of the config, if it is a number above zero."""
        value = self.config.get(key)
        return value if isinstance(value, int) and value > 0 else None
