"""What every tokenizer that is read from files shares: its settings, and transformers' calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar, cast

from tokenizers import AddedToken

from beamstar.neural.hub.files import ModelFiles

Value = TypeVar("Value")

Frame: TypeAlias = Callable[[str], tuple[list[str], list[str]]]
"""Given a language, the special tokens that go before and after a text in it."""

_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


class TokenizerSettings:
    """tokenizer_config.json, with what older models keep in other files."""

    def __init__(self, files: ModelFiles) -> None:
        self.values = files.json("tokenizer_config.json")
        if "added_tokens_decoder" not in self.values:
            self.values |= files.json("special_tokens_map.json")
            if not files.find("tokenizer.json"):
                special = {token.content: token for token in self.special_tokens}
                self.values["added_tokens_decoder"] = {
                    token_id: special[token].__getstate__()
                    if token in special
                    else {"content": token}
                    for token, token_id in files.json("added_tokens.json").items()
                }
        template = files.text("chat_template.jinja") or self.values.get("chat_template")
        if isinstance(template, list):
            template = {each["name"]: each["template"] for each in template}
        self.chat_template = template.get("default") if isinstance(template, dict) else template

    def get(self, key: str, default: Value) -> Value:
        value = self.values.get(key)
        return default if value is None else cast(Value, value)

    def assume(self, **defaults: object) -> None:
        """A kind of tokenizer's own values for keys that are absent."""
        self.values = defaults | self.values

    @property
    def named_tokens(self) -> dict[str, AddedToken]:
        """By role, such as `eos_token`."""
        extra = self.values.get("extra_special_tokens")
        values = self.values | extra if isinstance(extra, dict) else self.values
        return {
            role: _special(token)
            for role, token in values.items()
            if role.endswith("_token") and token and isinstance(token, str | dict)
        }

    @property
    def special_tokens(self) -> list[AddedToken]:
        """The named ones, then the others."""
        extra = self.values.get("extra_special_tokens")
        if not (extra and isinstance(extra, list)):
            extra = self.get("additional_special_tokens", list[object]())
        return [*self.named_tokens.values(), *map(_special, extra)]

    @property
    def added_tokens(self) -> dict[int, AddedToken]:
        described = self.get("added_tokens_decoder", dict[str, dict[str, object]]())
        return {int(token_id): _token(token) for token_id, token in described.items()}


def _token(described: Mapping[str, object]) -> AddedToken:
    flags = {flag: described[flag] for flag in _FLAGS if flag in described}
    return AddedToken(str(described["content"]), **flags)


def _special(token: object) -> AddedToken:
    return _token({**(token if isinstance(token, dict) else {"content": token}), "special": True})


class Encoded(dict[str, list[int] | list[list[int]]]):
    """As transformers' `BatchEncoding`, it gives `input_ids` by key or as an attribute."""

    @property
    def input_ids(self) -> list[int] | list[list[int]]:
        return self["input_ids"]


class FileTokenizer(ABC):
    """A `PretrainedTokenizer` that needs no transformers. Its members are named as there.

    Args:
        settings: The tokenizer's settings.
        frame: The special tokens around each text, unless `encode_all` adds them itself.
        language: The default source language of a multilingual tokenizer, and None for any other.
    """

    def __init__(
        self, settings: TokenizerSettings, frame: Frame | None, language: str | None
    ) -> None:
        self._named = {role: token.content for role, token in settings.named_tokens.items()}
        self._special = list(dict.fromkeys(token.content for token in settings.special_tokens))
        self._splits_special = settings.get("split_special_tokens", False)
        self._frame, self.chat_template = frame, settings.chat_template
        self.bos_token, self.eos_token, self.unk_token, self.pad_token = (
            self._named.get(f"{role}_token") for role in ("bos", "eos", "unk", "pad")
        )
        self.source_lang = settings.values.get("source_lang")  # Marian's
        if language:
            self.src_lang = settings.get("src_lang", language)
            self.tgt_lang = settings.values.get("tgt_lang")

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def get_vocab(self) -> dict[str, int]: ...

    @property
    @abstractmethod
    def added_tokens_decoder(self) -> Mapping[int, AddedToken]: ...

    @abstractmethod
    def _id_of(self, token: str) -> int | None: ...

    @abstractmethod
    def _token_of(self, token_id: int) -> str | None: ...

    @abstractmethod
    def _encode_all(self, texts: list[str], *, is_target: bool, framed: bool) -> list[list[int]]:
        """`framed` asks for the special tokens that the tokenizer's own files put around a text."""

    @abstractmethod
    def _decode_all(self, sequences: list[list[int]], skip_special_tokens: bool) -> list[str]: ...

    def __call__(
        self,
        text: str | list[str] | None = None,
        *,
        text_target: str | list[str] | None = None,
        add_special_tokens: bool = True,
        verbose: bool = True,
    ) -> Encoded:
        given, is_target = (text_target, True) if text is None else (text, False)
        if given is None:
            raise TypeError("give text or text_target")
        texts = [given] if isinstance(given, str) else list(given)
        framed = add_special_tokens and not self._frame
        rows = self._encode_all(texts, is_target=is_target, framed=framed)
        if add_special_tokens and self._frame:
            language = (is_target and vars(self).get("tgt_lang")) or vars(self).get("src_lang", "")
            before, after = (list(map(self._known_id, each)) for each in self._frame(language))
            rows = [before + row + after for row in rows]
        return Encoded(input_ids=rows[0] if isinstance(given, str) else rows)

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        return cast(list[int], self(text, add_special_tokens=add_special_tokens).input_ids)

    def decode(
        self,
        ids: Sequence[int],
        /,
        *,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool = False,
    ) -> str:
        """Spaces are never cleaned up."""
        return self._decode_all([list(ids)], skip_special_tokens)[0]

    def batch_decode(
        self,
        sequences: Sequence[Sequence[int]],
        /,
        *,
        skip_special_tokens: bool = False,
        clean_up_tokenization_spaces: bool = False,
    ) -> list[str]:
        return self._decode_all([list(ids) for ids in sequences], skip_special_tokens)

    def convert_ids_to_tokens(self, ids: int | Sequence[int]) -> str | list[str | None] | None:
        return self._token_of(ids) if isinstance(ids, int) else list(map(self._token_of, ids))

    def convert_tokens_to_ids(self, tokens: str | Sequence[str]) -> int | list[int]:
        if isinstance(tokens, str):
            return self._known_id(tokens)
        return list(map(self._known_id, tokens))

    @cached_property
    def all_special_ids(self) -> list[int]:
        return list(map(self._known_id, self._special))

    @property
    def bos_token_id(self) -> int | None:
        return self._id_of(self.bos_token) if self.bos_token else None

    @property
    def eos_token_id(self) -> int | None:
        return self._id_of(self.eos_token) if self.eos_token else None

    @property
    def pad_token_id(self) -> int | None:
        return self._id_of(self.pad_token) if self.pad_token else None

    @property
    def unk_token_id(self) -> int | None:
        return self._id_of(self.unk_token) if self.unk_token else None

    def apply_chat_template(
        self,
        messages: Sequence[Mapping[str, object]],
        /,
        *,
        tokenize: bool = True,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        **arguments: object,
    ) -> str | Encoded:
        from beamstar.neural.hub.chat_template import render

        if not isinstance(self.chat_template, str):
            raise ValueError("the model has no chat template")
        prompt = render(
            self.chat_template,
            messages,
            {**self._named, **arguments},
            add_generation_prompt=add_generation_prompt,
            continue_final_message=continue_final_message,
        )
        return self(prompt, add_special_tokens=False) if tokenize else prompt

    def _known_id(self, token: str) -> int:
        """A token's id, or else the unknown token's."""
        for found in (self._id_of(token), self.unk_token_id):
            if found is not None:
                return found
        raise ValueError(f"the vocabulary has no token {token!r}")
