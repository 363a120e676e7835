"""The part of a transformers tokenizer that beamstar uses. Any object that has it will do."""

from collections.abc import Mapping
from typing import Protocol, overload


class Encoding(Protocol):
    @property
    def input_ids(self) -> list[int]: ...


class Encodings(Protocol):
    @property
    def input_ids(self) -> list[list[int]]: ...


class AddedToken(Protocol):
    @property
    def content(self) -> str: ...

    @property
    def special(self) -> bool: ...


class PretrainedTokenizer(Protocol):
    """Each member is that of `transformers.PreTrainedTokenizerBase`."""

    @property
    def added_tokens_decoder(self) -> Mapping[int, AddedToken]: ...

    @property
    def all_special_ids(self) -> list[int]: ...

    @property
    def unk_token_id(self) -> int | None: ...

    @property
    def chat_template(self) -> object: ...

    @overload
    def __call__(
        self,
        text: str | None = None,
        *,
        text_target: str | None = None,
        add_special_tokens: bool = True,
        verbose: bool = True,
    ) -> Encoding: ...

    @overload
    def __call__(
        self,
        text: list[str] | None = None,
        *,
        text_target: list[str] | None = None,
        add_special_tokens: bool = True,
        verbose: bool = True,
    ) -> Encodings: ...

    def __len__(self) -> int: ...

    def convert_ids_to_tokens(self, ids: list[int]) -> list[str | None]: ...

    def decode(
        self, ids: list[int], /, *, skip_special_tokens: bool, clean_up_tokenization_spaces: bool
    ) -> str: ...

    def batch_decode(
        self,
        sequences: list[list[int]],
        /,
        *,
        skip_special_tokens: bool,
        clean_up_tokenization_spaces: bool,
    ) -> list[str]: ...

    def apply_chat_template(
        self,
        messages: list[dict[str, object]],
        /,
        *,
        tokenize: bool,
        add_generation_prompt: bool,
        continue_final_message: bool,
        **arguments: object,
    ) -> str: ...
