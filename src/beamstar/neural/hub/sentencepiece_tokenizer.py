"""Tokenizers that come as a SentencePiece model and a numbering of its pieces.

Marian's and M2M100's always do, and so do mBART's where they have no tokenizer.json.
"""

import re
from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, cast

from tokenizers import AddedToken

from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.hub.tokenizer import FileTokenizer, Frame, TokenizerSettings

if TYPE_CHECKING:
    from sentencepiece import SentencePieceProcessor

_PIECES = "sentencepiece.bpe.model"


class Spelling(NamedTuple):
    """How one side, the source or the target, is tokenized."""

    pieces: "SentencePieceProcessor"
    ids: dict[str, int]


class SentencePieceTokenizer(FileTokenizer):
    """Ids are read back as the target side numbers them."""

    def __init__(
        self,
        settings: TokenizerSettings,
        source: Spelling,
        target: Spelling,
        frame: Frame,
        language: str | None = None,
    ) -> None:
        super().__init__(settings, frame, language)
        self._source, self._target = source, target
        self._added = settings.added_tokens
        self._added_ids = {token.content: token_id for token_id, token in self._added.items()}
        for token in settings.special_tokens:
            if token.content in source.ids and token.content not in self._added_ids:
                self._added[source.ids[token.content]] = token
                self._added_ids[token.content] = source.ids[token.content]
        numbered = (*target.ids.items(), *self._added_ids.items())
        self._tokens = {token_id: token for token, token_id in numbered}
        longest_first = sorted(self._added_ids, key=len, reverse=True)
        self._at_added = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def __len__(self) -> int:
        return len(self._tokens)

    def get_vocab(self) -> dict[str, int]:
        return self._source.ids | self._added_ids

    @property
    def added_tokens_decoder(self) -> Mapping[int, AddedToken]:
        return self._added

    def _id_of(self, token: str) -> int | None:
        return self._added_ids.get(token, self._source.ids.get(token))

    def _token_of(self, token_id: int) -> str | None:
        return self._tokens.get(token_id, self.unk_token)

    def _encode_all(self, texts: list[str], *, is_target: bool, framed: bool) -> list[list[int]]:
        return [self._encode(text, self._target if is_target else self._source) for text in texts]

    def _encode(self, text: str, side: Spelling) -> list[int]:
        ids, unknown = [], side.ids[str(self.unk_token)]
        for place, part in enumerate(
            [text] if self._splits_special else self._at_added.split(text)
        ):
            if place % 2:
                ids.append(self._added_ids[part])
            else:
                ids += [side.ids.get(piece, unknown) for piece in self._split(part, side)]
        return ids

    def _split(self, text: str, side: Spelling) -> list[str]:
        return side.pieces.encode(text, out_type=str)

    def _decode_all(self, sequences: list[list[int]], skip_special_tokens: bool) -> list[str]:
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        kept = ([str(self._token_of(i)) for i in ids if i not in skipped] for ids in sequences)
        return [self._join(tokens).replace("▁", " ").strip() for tokens in kept]

    def _join(self, tokens: list[str], after_special: str = "") -> str:
        return "".join(
            "".join(token + after_special for token in run)
            if is_special
            else self._target.pieces.decode_pieces(list(run))
            for is_special, run in groupby(tokens, self._special.__contains__)
        )


class MarianTokenizer(SentencePieceTokenizer):
    """A text may start with a code for the target language, such as `>>fra<<`."""

    def _split(self, text: str, side: Spelling) -> list[str]:
        code = re.match(">>.*?<<", text, re.DOTALL)
        if not code:
            return super()._split(text, side)
        return [code[0], *super()._split(text[code.end() :], side)]

    def _join(self, tokens: list[str], after_special: str = " ") -> str:
        return super()._join(tokens, after_special)


def read_marian(files: ModelFiles, settings: TokenizerSettings) -> FileTokenizer | None:
    if not files.find("source.spm"):
        return None
    settings.assume(unk_token="<unk>", eos_token="</s>", pad_token="<pad>")
    ids = _numbering(files, "vocab.json")
    separate = settings.get("separate_vocabs", False)
    source = Spelling(_pieces(files, "source.spm"), ids)
    target_ids = _numbering(files, "target_vocab.json") if separate else ids
    target = Spelling(_pieces(files, "target.spm"), target_ids)
    end = settings.named_tokens["eos_token"].content
    return MarianTokenizer(settings, source, target, lambda _: ([], [end]))


def read_m2m100(files: ModelFiles, settings: TokenizerSettings) -> FileTokenizer | None:
    """The languages' tokens follow the vocabulary, in the order in which they are listed."""
    settings.assume(bos_token="<s>", eos_token="</s>", pad_token="<pad>", unk_token="<unk>")
    codes = _listed(settings, r"__\w+__")
    if not codes or not files.find(_PIECES):
        return None
    ids = _numbering(files, "vocab.json")
    ids |= {code: len(ids) + place for place, code in enumerate(codes)}
    side = Spelling(_pieces(files, _PIECES), ids)
    return SentencePieceTokenizer(
        settings, side, side, lambda code: ([f"__{code}__"], ["</s>"]), "en"
    )


def read_mbart50(files: ModelFiles, settings: TokenizerSettings) -> FileTokenizer | None:
    """fairseq numbers four special tokens, the other pieces, the languages, and the mask."""
    first = ["<s>", "<pad>", "</s>", "<unk>"]
    settings.assume(bos_token="<s>", pad_token="<pad>", eos_token="</s>", unk_token="<unk>")
    settings.assume(mask_token="<mask>")
    codes = _listed(settings, "[a-z]{2}_[A-Z]{2}")
    if not codes or not files.find(_PIECES):
        return None
    pieces = _pieces(files, _PIECES)
    tokens = [*first, *pieces.id_to_piece(list(range(3, len(pieces)))), *codes, "<mask>"]
    side = Spelling(pieces, {token: token_id for token_id, token in enumerate(tokens)})
    return SentencePieceTokenizer(settings, side, side, lambda code: ([code], ["</s>"]), "en_XX")


READERS = {"Marian": read_marian, "M2M100": read_m2m100, "MBart50": read_mbart50}
"""By the name of the class in transformers, without `Tokenizer`."""


def _listed(settings: TokenizerSettings, pattern: str) -> list[str]:
    names = dict.fromkeys(token.content for token in settings.special_tokens)
    return [name for name in names if re.fullmatch(pattern, name)]


def _numbering(files: ModelFiles, file: str) -> dict[str, int]:
    files.require(file)
    return cast(dict[str, int], files.json(file))


def _pieces(files: ModelFiles, file: str) -> "SentencePieceProcessor":
    from sentencepiece import SentencePieceProcessor

    try:
        return SentencePieceProcessor(model_file=str(files.require(file)))
    except (OSError, RuntimeError):
        raise files.damaged(file, "is not a SentencePiece model") from None
