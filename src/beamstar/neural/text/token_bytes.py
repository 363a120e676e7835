"""The bytes that each subword adds to a text, so that constraints can work on text.

Decoding a token gives them, unless it is only a part of a character. Each kind of vocabulary names
such a part in its own way. Here is the last byte of "ā", 0x81:

    byte-level BPE (GPT-2)          ģ         a printable character for each byte
    SentencePiece (Llama 2)         <0x81>
    one token a byte (ByT5)         U+0081    the character with the byte's number
"""

import re
from collections.abc import Container

from beamstar.neural.text.pretrained import PretrainedTokenizer

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
# GPT-2's alphabet: a printable byte stands for itself, and the others are moved past U+00FF.
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(_OTHERS)
}
_END_OF_WORD = "</w>"
"""BioGPT and FSMT mark a word's last subword, so the space goes after a word and not before it."""


def token_bytes(
    tokenizer: PretrainedTokenizer, vocab_size: int, special: Container[int]
) -> list[bytes]:
    """One entry for each of the model's tokens; empty for the special and the unused."""
    count = min(vocab_size, len(tokenizer))
    names = [name or "" for name in tokenizer.convert_ids_to_tokens(list(range(count)))]
    if _has_a_token_a_byte(tokenizer):
        pieces = [name.encode("latin-1" if len(name) == 1 else "utf-8") for name in names]
    elif f"a{_END_OF_WORD}" in names:
        pieces = [name.replace(_END_OF_WORD, " ").encode() for name in names]
    else:
        pieces = list(map(_piece, names, _decoded(tokenizer, count)))
    pieces = [b"" if token in special else piece for token, piece in enumerate(pieces)]
    return pieces + [b""] * (vocab_size - count)


def _has_a_token_a_byte(tokenizer: PretrainedTokenizer) -> bool:
    names = tokenizer.convert_ids_to_tokens(tokenizer("ā", add_special_tokens=False).input_ids)
    return names == [chr(byte) for byte in "ā".encode()]


def _decoded(tokenizer: PretrainedTokenizer, count: int) -> list[str]:
    """What each token adds after a word. As a first token, it would lose its space."""
    anchor = tokenizer("a", add_special_tokens=False).input_ids
    alone, *texts = tokenizer.batch_decode(
        [anchor, *([*anchor, token] for token in range(count))],
        skip_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )
    return [text[len(alone) :] for text in texts]


def _piece(name: str, text: str) -> bytes:
    if name == "▁":  # Some decoders strip a final space.
        return b" "
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", name):
        return bytes.fromhex(byte[1])
    if "\ufffd" in text and all(letter in _BYTE_OF for letter in name):  # part of a character
        return bytes(_BYTE_OF[letter] for letter in name)
    return text.encode()
