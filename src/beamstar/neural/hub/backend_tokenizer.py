"""Tokenizers that the `tokenizers` library runs, from tokenizer.json.

For most classes of tokenizer, transformers takes only the vocabulary from that file, and the steps
around it from the class. Where the two differ the tokens do too, so each class has a recipe here.
"""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.hub.sentencepiece_model import converted
from beamstar.neural.hub.tokenizer import FileTokenizer, Frame, TokenizerSettings

_END_OF_TEXT = "<|endoftext|>"
_FAIRSEQ_TOKENS = {
    **dict.fromkeys(["bos_token", "cls_token"], "<s>"),
    **dict.fromkeys(["eos_token", "sep_token"], "</s>"),
    **{f"{role}_token": f"<{role}>" for role in ("unk", "pad", "mask")},
}
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(kw_only=True)
class Steps:
    """A tokenizer's steps before and after the vocabulary lookup."""

    normalizer: normalizers.Normalizer | None = None
    pre_tokenizer: pre_tokenizers.PreTokenizer | None
    decoder: decoders.Decoder | None
    frame: Frame | None = None
    """None leaves the special tokens around a text to the file."""
    language: str | None = None
    hidden: str | None = None
    """A regular expression for what is left out of decoded text."""


Recipe: TypeAlias = Callable[[TokenizerSettings, Tokenizer], Steps]


class BackendTokenizer(FileTokenizer):
    def __init__(self, settings: TokenizerSettings, stored: Tokenizer, recipe: Recipe) -> None:
        steps = recipe(settings, stored)
        super().__init__(settings, steps.frame, steps.language)
        self._hidden = steps.hidden
        self.backend_tokenizer = backend = Tokenizer(stored.model)
        backend.encode_special_tokens = self._splits_special
        if isinstance(backend.model, models.BPE):
            backend.model.dropout = None  # It is for training, and makes tokens random.
        for step in ("normalizer", "pre_tokenizer", "decoder"):
            if getattr(steps, step) is not None:
                setattr(backend, step, getattr(steps, step))
        if stored.post_processor is not None:
            backend.post_processor = stored.post_processor
        added = stored.get_added_tokens_decoder() | settings.added_tokens
        named = {token.content for token in settings.named_tokens.values()}
        for token in added.values():
            token.special = token.special or token.content in named
        backend.add_tokens([added[token_id] for token_id in sorted(added)])
        known = {token.content for token in added.values()}
        backend.add_tokens([each for each in settings.special_tokens if each.content not in known])

    def __len__(self) -> int:
        return self.backend_tokenizer.get_vocab_size()

    def get_vocab(self) -> dict[str, int]:
        return self.backend_tokenizer.get_vocab()

    @property
    def added_tokens_decoder(self) -> Mapping[int, AddedToken]:
        return self.backend_tokenizer.get_added_tokens_decoder()

    def _id_of(self, token: str) -> int | None:
        return self.backend_tokenizer.token_to_id(token)

    def _token_of(self, token_id: int) -> str | None:
        return self.backend_tokenizer.id_to_token(token_id)

    def _encode_all(self, texts: list[str], *, is_target: bool, framed: bool) -> list[list[int]]:
        backend = self.backend_tokenizer
        if len(texts) == 1:  # A batch would start the library's threads.
            return [backend.encode(texts[0], add_special_tokens=framed).ids]
        return [each.ids for each in backend.encode_batch_fast(texts, add_special_tokens=framed)]

    def _decode_all(self, sequences: list[list[int]], skip_special_tokens: bool) -> list[str]:
        texts = [self.backend_tokenizer.decode(ids, skip_special_tokens) for ids in sequences]
        return [re.sub(self._hidden, "", text) for text in texts] if self._hidden else texts


def read_backend(files: ModelFiles, settings: TokenizerSettings, kind: str) -> FileTokenizer | None:
    """The tokenizer of one of `RECIPES`, if the model has the files for it."""
    if path := files.find("tokenizer.json"):
        try:
            stored = Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises no narrower kind.
            raise files.damaged("tokenizer.json", f"cannot be read ({error})") from None
        # Some models name a class for a tokenizer of another kind.
        if kind in _BYTE_LEVEL:
            misnamed = (
                stored.token_to_id("▁") is not None and stored.token_to_id("<0x00>") is not None
            )
        else:
            misnamed = kind == "Llama" and isinstance(stored.decoder, decoders.ByteLevel)
        return BackendTokenizer(settings, stored, _as_stored if misnamed else RECIPES[kind])
    if pieces := converted(files, settings, kind):
        return BackendTokenizer(settings, pieces, RECIPES[kind])
    if settings.get("add_bos_token", False) or settings.get("add_eos_token", False):
        return None
    if kind not in _BYTE_LEVEL or not (files.find("vocab.json") and files.find("merges.txt")):
        return None
    paths = str(files.require("vocab.json")), str(files.require("merges.txt"))
    stored = Tokenizer(models.BPE.from_file(*paths))
    return BackendTokenizer(settings, stored, RECIPES[kind])


def _as_stored(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    return Steps(
        normalizer=stored.normalizer, pre_tokenizer=stored.pre_tokenizer, decoder=stored.decoder
    )


def _name(settings: TokenizerSettings, role: str) -> str:
    return settings.named_tokens[f"{role}_token"].content


# Byte-level BPE.


def _byte_level(settings: TokenizerSettings) -> Steps:
    words = pre_tokenizers.ByteLevel(add_prefix_space=settings.get("add_prefix_space", False))
    return Steps(pre_tokenizer=words, decoder=decoders.ByteLevel())


def _gpt2(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    settings.assume(unk_token=_END_OF_TEXT, bos_token=_END_OF_TEXT, eos_token=_END_OF_TEXT)
    return _byte_level(settings)


def _gpt_neox(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    settings.assume(pad_token="<|padding|>")
    steps = _gpt2(settings, stored)
    steps.normalizer, steps.frame = normalizers.NFC(), lambda _: ([], [])
    return steps


def _roberta(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    settings.assume(**_FAIRSEQ_TOKENS)
    steps, frame = _byte_level(settings), ([_name(settings, "cls")], [_name(settings, "sep")])
    steps.frame = lambda _: frame
    return steps


def _whisper(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    """The Scorer makes the real prompt, with its language and task."""
    steps = _gpt2(settings, stored)
    frame = ["<|startoftranscript|>", "<|notimestamps|>"], [_name(settings, "eos")]
    steps.frame, steps.hidden = lambda _: frame, r"<\|\d+\.\d+\|>"
    return steps


def _qwen2(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    settings.assume(unk_token=_END_OF_TEXT, eos_token=_END_OF_TEXT, pad_token=_END_OF_TEXT)
    words = pre_tokenizers.Split(Regex(_QWEN_WORDS), "isolated")
    letters = pre_tokenizers.ByteLevel(settings.get("add_prefix_space", False), use_regex=False)
    return Steps(
        normalizer=normalizers.NFC(),
        pre_tokenizer=pre_tokenizers.Sequence([words, letters]),
        decoder=decoders.ByteLevel(),
    )


# SentencePiece's vocabularies, in which a space is "▁".


def _with_bytes(*more: decoders.Decoder) -> decoders.Decoder:
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    return decoders.Sequence([*steps, *more])


def _llama(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    settings.assume(unk_token="<unk>", bos_token="<s>", eos_token="</s>")
    if not settings.get("add_prefix_space", True):
        words = pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
        return Steps(pre_tokenizer=words, decoder=_with_bytes())
    scheme = "always" if settings.get("legacy", False) else "first"
    words = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    return Steps(pre_tokenizer=words, decoder=_with_bytes(decoders.Strip(" ", left=1)))


def _gemma(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    settings.assume(
        **{f"{role}_token": f"<{role}>" for role in ("unk", "bos", "eos", "pad", "mask")}
    )
    return Steps(
        normalizer=normalizers.Replace(" ", "▁"), pre_tokenizer=None, decoder=_with_bytes()
    )


def _character_map(stored: Tokenizer) -> list[normalizers.Precompiled]:
    """SentencePiece's normalisation, if the file has it."""
    described = json.loads(stored.normalizer.__getstate__()) if stored.normalizer else {}
    maps = (step.get("precompiled_charsmap") for step in described.get("normalizers", [described]))
    return [normalizers.Precompiled(b64decode(each)) for each in maps if each][:1]


def _metaspace(*normalizing: normalizers.Normalizer, split_at_spaces: bool = False) -> Steps:
    words = [pre_tokenizers.WhitespaceSplit()] if split_at_spaces else []
    return Steps(
        normalizer=normalizers.Sequence(list(normalizing)),
        pre_tokenizer=pre_tokenizers.Sequence([*words, pre_tokenizers.Metaspace()]),
        decoder=decoders.Metaspace(),
    )


def _t5(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    sentinels = [f"<extra_id_{number}>" for number in range(settings.get("extra_ids", 100))]
    settings.assume(eos_token="</s>", unk_token="<unk>", pad_token="<pad>")
    settings.assume(additional_special_tokens=sentinels)
    steps = _metaspace(*_character_map(stored), split_at_spaces=True)
    steps.frame = lambda _: ([], ["</s>"])
    return steps


def _multilingual(
    settings: TokenizerSettings, stored: Tokenizer, steps: Steps, default: str, *, first: bool
) -> Steps:
    """A token names the language, before the text if `first`, and otherwise after its end."""
    pattern = "[a-z]{3}_[A-Z][a-z]{3}" if len(default) == 8 else "[a-z]{2}_[A-Z]{2}"
    vocabulary = stored.get_vocab()
    codes = sorted(filter(re.compile(pattern).fullmatch, vocabulary), key=vocabulary.__getitem__)
    settings.assume(**_FAIRSEQ_TOKENS, additional_special_tokens=codes)
    end = _name(settings, "eos")
    steps.frame = lambda code: ([code], [end]) if first else ([], [end, code])
    steps.language = default
    return steps


def _nllb(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    mapping, one_space = _character_map(stored), normalizers.Replace(Regex(" {2,}"), " ")
    steps = _metaspace(*mapping, one_space) if mapping else _metaspace()
    first = not settings.get("legacy_behaviour", False)
    return _multilingual(settings, stored, steps, "eng_Latn", first=first)


def _mbart(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    spaces = normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")
    steps = _metaspace(*_character_map(stored), *spaces, split_at_spaces=True)
    return _multilingual(settings, stored, steps, "en_XX", first=False)


def _mbart50(settings: TokenizerSettings, stored: Tokenizer) -> Steps:
    steps = _metaspace(
        *_character_map(stored),
        normalizers.Strip(left=False),
        normalizers.Replace(Regex(" {2,}"), " "),
    )
    return _multilingual(settings, stored, steps, "en_XX", first=True)


_BYTE_LEVEL: dict[str, Recipe] = {
    "Bart": _roberta,
    "GPT2": _gpt2,
    "GPTNeoX": _gpt_neox,
    "Qwen2": _qwen2,
    "Roberta": _roberta,
    "Whisper": _whisper,
}
RECIPES: dict[str, Recipe] = _BYTE_LEVEL | {
    "Gemma": _gemma,
    "Llama": _llama,
    "MBart": _mbart,
    "MBart50": _mbart50,
    "Nllb": _nllb,
    "Parakeet": _as_stored,
    "PreTrained": _as_stored,
    "T5": _t5,
}
"""By the name of the class in transformers, without `Tokenizer`."""
