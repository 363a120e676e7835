"""A Hugging Face tokenizer as the `Tokenizer` that results and constraints use."""

import warnings
from collections.abc import Collection, Sequence
from functools import cached_property

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.text.token_bytes import token_bytes
from beamstar.search.tokenizer import AFTER_WORD, START, SubwordTokenizer

_TAIL = 8  # tokens: enough to hold the last two characters of a text, in any vocabulary
_HOW_TO_KEEP = "set keep_special_tokens (--keep-special-tokens) to see them"


class HuggingFaceTokenizer(SubwordTokenizer):
    """Converts between a model's output tokens and text.

    Args:
        pretrained: The model's own tokenizer.
        vocab_size: The number of the model's logits, which may be more than the tokenizer has.
        continues_input: Whether an output follows a prompt, rather than starting a text.
        opening: The tokens that the model is made to put before every output.
        framing: The other special tokens that carry no meaning, such as padding.
        keep_special_tokens: Whether a text shows special tokens by their names.
        multilingual: Whether the model takes its languages as special tokens.
    """

    def __init__(
        self,
        pretrained: PretrainedTokenizer,
        vocab_size: int,
        *,
        continues_input: bool,
        opening: Sequence[int] = (),
        framing: Collection[int] = (),
        keep_special_tokens: bool = False,
        multilingual: bool = False,
    ) -> None:
        self.pretrained, self.vocab_size = pretrained, vocab_size
        self.continues_input, self.opening = continues_input, opening
        self.special_tokens = _special_tokens(pretrained, vocab_size)
        self._names = {token: name for name, token in self.special_tokens.items()}
        self._keep_special_tokens = keep_special_tokens
        self._missed_if_left_out = self._names.keys() - {*opening, *framing}
        # Marian spells its two languages with different models. A multilingual tokenizer has one
        # for all, and fails on the target side unless a language has been set.
        self._has_target_side = not continues_input and not multilingual

    def encode(self, text: str) -> list[int]:
        return self.encode_all([text])[0]

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        check_unicode(*texts)
        sources, targets = (None, list(texts)) if self._has_target_side else (list(texts), None)
        return self.pretrained(
            sources, text_target=targets, add_special_tokens=False, verbose=False
        ).input_ids

    def decode(self, tokens: Sequence[int]) -> str:
        if not self._keep_special_tokens:
            self._note_left_out(tokens)
            tokens = [token for token in tokens if token not in self.opening]
        if not self.continues_input:
            return self._decode(list(tokens))
        # Decoded alone, a continuation would lose its first word's space.
        return self._decode([*self._anchor, *tokens]).removeprefix(self._decode(self._anchor))

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        return token_bytes(self.pretrained, self.vocab_size, self._names)

    def boundary(self, after: str) -> str:
        if after.endswith(self._markup):
            return max((name for name in self._markup if after.endswith(name)), key=len)
        return super().boundary(after)

    def end_of(self, tokens: Sequence[int]) -> str:
        """The end of a prompt's text, as a context for `spell`."""
        if len(tokens) <= 1 and all(token in self._names for token in tokens):
            return START  # nothing, or only the token that starts a text
        if tokens[-1] in self._names:
            return self._names[tokens[-1]]
        return self._decode([*self._anchor, *tokens[-_TAIL:]])

    def unspellable(self, texts: Sequence[str]) -> list[str]:
        """The characters of some texts that the tokenizer reads as its unknown token."""
        # A lone surrogate is left to `encode`, which refuses only the text that has it.
        text = " ".join(texts).encode(errors="ignore").decode()
        unknown = self.pretrained.unk_token_id
        for name in self.special_tokens:  # T5 has `<extra_id_0>`, but no "<".
            text = text.replace(name, " ")
        characters = sorted(set(text) - {" "})
        if unknown is None or not characters:
            return []
        spelled = self.pretrained(characters, add_special_tokens=False).input_ids
        return [each for each, tokens in zip(characters, spelled, strict=True) if unknown in tokens]

    @cached_property
    def _anchor(self) -> list[int]:
        return self.encode(AFTER_WORD)

    @cached_property
    def _markup(self) -> tuple[str, ...]:
        """Added tokens such as `</think>`, which act as special ones but are kept in a text."""
        added = self.pretrained.added_tokens_decoder.values()
        return tuple(t.content for t in added if not t.special and t.content.startswith("<"))

    def _decode(self, tokens: list[int]) -> str:
        return self.pretrained.decode(
            tokens,
            skip_special_tokens=not self._keep_special_tokens,
            clean_up_tokenization_spaces=False,
        )

    def _note_left_out(self, tokens: Sequence[int]) -> None:
        left_out = self._missed_if_left_out.intersection(tokens)
        if (unknown := self.pretrained.unk_token_id) in left_out:
            what = f"{self._names[unknown]}, which stands for characters that the model lacks"
        elif left_out:
            what = "special tokens that the model wrote"
        else:
            return
        warnings.warn(f"a text leaves out {what}: {_HOW_TO_KEEP}", BeamstarWarning, stacklevel=1)


def check_unicode(*texts: str) -> None:
    """Python reads a byte that is not UTF-8 as a lone surrogate, which no tokenizer takes."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            near = text[max(error.start - 20, 0) : error.end + 20]
            raise BeamstarError(
                f"the text {near!r} holds {text[error.start]!r}, which is no character: it may be "
                "cut short, or in an encoding other than UTF-8"
            ) from None


def _special_tokens(pretrained: PretrainedTokenizer, vocab_size: int) -> dict[str, int]:
    added = [token for token, entry in pretrained.added_tokens_decoder.items() if entry.special]
    tokens = sorted(t for t in {*added, *pretrained.all_special_ids} - {None} if t < vocab_size)
    names = pretrained.convert_ids_to_tokens(tokens)
    return {name: token for name, token in zip(names, tokens, strict=True) if name}
