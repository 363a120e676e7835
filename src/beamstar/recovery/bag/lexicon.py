"""Look up tokens as people type them."""

from collections.abc import Sequence
from itertools import compress, takewhile
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold, split_words
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.graph.automaton import NONE

_END_MARKS = ".?!。？！؟।"


class BagToken(NamedTuple):
    """A token of a bag."""

    text: str
    word: int  # the model's id, or NONE for punctuation that it skips
    is_final: bool  # an end mark, or a word that was typed with one


def split_line(lm: NgramModel, line: str) -> list[str]:
    """The tokens of a line. Punctuation that the model could not place stays on its word."""
    if lm.tokenizer != "words" or lm.knows_punctuation:
        return lm.tokenize(line)
    tokens = []
    for piece in line.split():
        parts = [piece] if piece.isalpha() else lm.tokenize(piece)
        tokens += parts if len(parts) > 1 and (lm.word_ids(parts) != NONE).sum() > 1 else [piece]
    return tokens


def look_up(lm: NgramModel, tokens: Sequence[str]) -> list[BagToken]:
    """The entry of each token."""
    entries = []
    for token, word in zip(tokens, lm.word_ids(tokens).tolist() if tokens else (), strict=True):
        if word > UNKNOWN and (lm.tokenizer != "words" or token[-1] not in _END_MARKS):
            entries.append(BagToken(token, word, not token.strip(_END_MARKS)))
        else:
            entries.append(_search(lm, token))
    return entries


def has_end_mark(token: str) -> bool:
    """Whether `token` ends in an end mark, quotes and brackets aside. `Mr.` does not."""
    closing = takewhile(_is_mark, reversed(split_words(token)))
    return any(not mark.strip(_END_MARKS) for mark in closing)


def scored_part(lm: NgramModel, token: str) -> str:
    """The spelling under which `look_up` seeks `token`: without marks that the model skips."""
    if lm.tokenizer != "words" or token.isalnum():
        return token
    parts = split_words(token)
    scored = list(compress(parts, lm.word_ids(parts) != NONE))
    return scored[0] if len(scored) == 1 else token


def _is_mark(part: str) -> bool:
    return not any(map(str.isalnum, part))


def _search(lm: NgramModel, token: str) -> BagToken:
    """The entry of a token that the model may not hold as it stands."""
    parts, is_final = split_words(token), has_end_mark(token)
    if lm.tokenizer == "words":
        scored = [word for word in lm.word_ids(parts).tolist() if word != NONE]
        if len(scored) > 1:
            scored = lm.word_ids([token]).tolist()
        return BagToken(token, scored[0] if scored else NONE, is_final)
    # A model of prepared text scores literally, but its users still type capitals and commas.
    spellings = [token]
    bare = [part for part in parts if not _is_mark(part)]
    if not lm.knows_punctuation and len(bare) == 1:
        spellings += bare
    tries = [form for text in spellings for form in (text, fold(text), fold(text).upper())]
    known = (word for word in lm.word_ids(tries).tolist() if word > UNKNOWN)
    return BagToken(token, next(known, UNKNOWN), is_final)
