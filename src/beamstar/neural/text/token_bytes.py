"""The bytes that each subword adds to a text, so that constraints can work on text."""

import re

from beamstar.neural.text.pretrained import PretrainedTokenizer

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
# GPT-2's alphabet: a printable byte stands for itself, and the others are moved past U+00FF.
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(_OTHERS)
}


def token_bytes(tokenizer: PretrainedTokenizer, vocab_size: int) -> list[bytes]:
    """One entry for each of the model's tokens; empty for the special and the unused."""
    count = min(vocab_size, len(tokenizer))
    names = tokenizer.convert_ids_to_tokens(list(range(count)))
    anchor = tokenizer("a", add_special_tokens=False).input_ids
    options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    skip = len(tokenizer.decode(anchor, **options))  # A first token would lose its space.
    texts = tokenizer.batch_decode([[*anchor, token] for token in range(count)], **options)
    pieces = [_piece(name or "", text[skip:]) for name, text in zip(names, texts, strict=True)]
    if "▁" in names and not pieces[names.index("▁")]:  # Some decoders strip a final space.
        pieces[names.index("▁")] = b" "
    return pieces + [b""] * (vocab_size - count)


def _piece(name: str, text: str) -> bytes:
    if byte := re.fullmatch("<0x([0-9A-F]{2})>", name):
        return bytes.fromhex(byte[1])
    if "\ufffd" in text and all(letter in _BYTE_OF for letter in name):  # part of a character
        return bytes(_BYTE_OF[letter] for letter in name)
    return text.encode()
