"""Join tokens into text as people write it, where no neural model chose the marks."""

import re
from collections.abc import Sequence

_JOINS_LEFT = re.compile(r"[.,;:!?%)\]}…”。，？！]+|['’](?:s|m|d|re|ve|ll)|n['’]t", re.IGNORECASE)
_JOINS_RIGHT = frozenset("([{$“¿¡")
_HAS_END_MARK = re.compile(r"[.?!…。？！؟।]\W*$")
_PRONOUN_I = re.compile(r"i(?:['’]\w+)?")


def write_plainly(sentences: Sequence[Sequence[str]]) -> str:
    """Each sentence with a capital and an end mark, and with marks beside their words."""
    return " ".join(map(_sentence, sentences))


def _sentence(tokens: Sequence[str]) -> str:
    parts, space, is_quoted, has_word = [], "", False, False
    for token in tokens:
        if token.isalpha() and has_word and token != "i":  # The usual case, for speed.
            parts.append(space + token)
            space = " "
            continue
        is_quoted ^= token == '"'
        joins_left = _JOINS_LEFT.fullmatch(token) or (token == '"' and not is_quoted)
        if token.islower() and (not has_word or _PRONOUN_I.fullmatch(token)):
            token = token[0].upper() + token[1:]
        has_word = has_word or any(map(str.isalnum, token))
        parts.append(token if joins_left else space + token)
        space = "" if token in _JOINS_RIGHT or (token == '"' and is_quoted) else " "
    text = "".join(parts)
    text = re.sub(r"(?<=\w\.)\.$", "", text)  # An abbreviation's stop ends the sentence too.
    return text if not has_word or _HAS_END_MARK.search(text) else text + "."
