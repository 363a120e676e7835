"""ByT5's tokenizer, which has no files: three special tokens, a token for each byte, sentinels."""

import re
from collections.abc import Mapping

from tokenizers import AddedToken

from beamstar.neural.hub.tokenizer import FileTokenizer, TokenizerSettings

_FIRST_BYTE, _END = 3, 1


class ByteTokenizer(FileTokenizer):
    """A byte's token is the character with its number."""

    def __init__(self, settings: TokenizerSettings) -> None:
        sentinels = [f"<extra_id_{number}>" for number in range(settings.get("extra_ids", 125))]
        settings.assume(pad_token="<pad>", eos_token="</s>", unk_token="<unk>")
        settings.assume(additional_special_tokens=sentinels)
        super().__init__(settings, None, None)
        self._added = {
            token_id: AddedToken(str(token), lstrip=True, rstrip=True)
            for token_id, token in enumerate([self.pad_token, self.eos_token, self.unk_token])
        } | settings.added_tokens
        self._ids = {chr(byte): _FIRST_BYTE + byte for byte in range(256)}
        self._ids |= {token.content: token_id for token_id, token in self._added.items()}
        for token in settings.special_tokens:
            if token.content not in self._ids:
                self._added[len(self._ids)], self._ids[token.content] = token, len(self._ids)
        self._tokens = {token_id: token for token, token_id in self._ids.items()}
        patterns = (
            r"\s*" * token.lstrip + re.escape(token.content) + r"\s*" * token.rstrip
            for token in sorted(self._added.values(), key=lambda token: -len(token.content))
        )
        self._at_added = re.compile(f"({'|'.join(patterns)})")

    def __len__(self) -> int:
        return len(self._ids)

    def get_vocab(self) -> dict[str, int]:
        return dict(self._ids)

    @property
    def added_tokens_decoder(self) -> Mapping[int, AddedToken]:
        return self._added

    def _id_of(self, token: str) -> int | None:
        return self._ids.get(token)

    def _token_of(self, token_id: int) -> str | None:
        return self._tokens.get(token_id)

    def _encode_all(self, texts: list[str], *, is_target: bool, framed: bool) -> list[list[int]]:
        rows = map(self._encode, texts)
        return [[*row, _END] if framed and row[-1:] != [_END] else row for row in rows]

    def _encode(self, text: str) -> list[int]:
        ids = []
        for place, part in enumerate(
            [text] if self._splits_special else self._at_added.split(text)
        ):
            if place % 2:
                ids.append(self._ids[part if part in self._ids else part.strip()])
            else:
                ids += [_FIRST_BYTE + byte for byte in part.encode()]
        return ids

    def _decode_all(self, sequences: list[list[int]], skip_special_tokens: bool) -> list[str]:
        skipped = set(self.all_special_ids) if skip_special_tokens else ()
        spelled = ([self._bytes_of(i) for i in ids if i not in skipped] for ids in sequences)
        return [b"".join(parts).decode(errors="ignore") for parts in spelled]

    def _bytes_of(self, token_id: int) -> bytes:
        return self._tokens.get(token_id, "").encode(
            "utf-8" if token_id in self._added else "latin-1"
        )
