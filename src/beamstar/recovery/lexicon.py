"""Look up tokens as people type them."""

from collections.abc import Sequence
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold, split_words
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.automaton import NONE

_END_MARKS = ".?!。？！؟।"


class Entry(NamedTuple):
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


def look_up(lm: NgramModel, tokens: Sequence[str]) -> list[Entry]:
    """The entry of each token."""
    return [
        Entry(token, word, not token.strip(_END_MARKS)) if word > UNKNOWN else _search(lm, token)
        for token, word in zip(tokens, lm.word_ids(tokens).tolist(), strict=True)
    ]


def _search(lm: NgramModel, token: str) -> Entry:
    """The entry of a token that the model does not hold as it stands."""
    parts = split_words(token)
    marks = [part for part in parts if not any(map(str.isalnum, part))]
    is_final = any(not mark.strip(_END_MARKS) for mark in marks) and parts[-1] in marks
    if lm.tokenizer == "words":
        scored = [word for word in lm.word_ids(parts).tolist() if word != NONE]
        return Entry(
            token, scored[0] if len(scored) == 1 else UNKNOWN if scored else NONE, is_final
        )
    # A model of prepared text scores literally, but its users still type capitals and commas.
    spellings = [token]
    if not lm.knows_punctuation and len(parts) == len(marks) + 1:
        spellings += [part for part in parts if part not in marks]
    tries = [form for text in spellings for form in (text, fold(text), fold(text).upper())]
    known = (word for word in lm.word_ids(tries).tolist() if word > UNKNOWN)
    return Entry(token, next(known, UNKNOWN), is_final)
