"""A Hugging Face tokenizer as the `Tokenizer` that results and constraints use."""

from collections.abc import Sequence
from functools import cached_property

from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.text.token_bytes import token_bytes
from beamstar.search.tokenizer import AFTER_WORD, SubwordTokenizer


class HuggingFaceTokenizer(SubwordTokenizer):
    """Spells a model's outputs.

    Args:
        pretrained: The model's own tokenizer.
        vocab_size: The number of the model's logits, which may be more than the tokenizer has.
        continues_input: Whether an output follows a prompt, rather than starting a text.
        opening: The tokens that the model is made to put before every output.
    """

    def __init__(
        self,
        pretrained: PretrainedTokenizer,
        vocab_size: int,
        *,
        continues_input: bool,
        opening: Sequence[int] = (),
    ) -> None:
        self.pretrained, self.vocab_size = pretrained, vocab_size
        self.continues_input, self.opening = continues_input, opening

    def encode(self, text: str) -> list[int]:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        if self.continues_input:
            return self.pretrained(list(texts), add_special_tokens=False).input_ids
        return self.pretrained(text_target=list(texts), add_special_tokens=False).input_ids

    def decode(self, tokens: Sequence[int]) -> str:
        if not self.continues_input:
            return self._decode(list(tokens))
        # Decoded alone, a continuation would lose its first word's space.
        return self._decode([*self._anchor, *tokens]).removeprefix(self._decode(self._anchor))

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        return token_bytes(self.pretrained, self.vocab_size)

    @cached_property
    def _anchor(self) -> list[int]:
        return self.encode(AFTER_WORD)

    def _decode(self, tokens: list[int]) -> str:
        return self.pretrained.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
