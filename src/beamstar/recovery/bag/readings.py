"""The words of a model that a token may stand for, where the index has lost something of it."""

from collections.abc import Collection
from itertools import compress
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import UNKNOWN
from beamstar.recovery.bag.contractions import ALSO_WORDS, contractions, whole_negation
from beamstar.recovery.bag.lexicon import BagToken, look_up
from beamstar.recovery.graph.automaton import NONE


class Reading(NamedTuple):
    """A word of the model, and how the token is then written; empty if as it was typed."""

    word: int
    written: str = ""


class Readings:
    """The readings of the tokens of one bag.

    A lower-cased index meets a cased model: `us` may be `us`, `Us` or `US`, and the search chooses.
    """

    def __init__(self, lm: NgramModel, bag: Collection[str]) -> None:
        self._lm, self._bag = lm, bag
        self.tries_casings = lm.casing == "mixed" and all(text == text.lower() for text in bag)
        candidates = list(contractions(bag))
        wholes = look_up(lm, [whole for _, _, whole in candidates])
        self.joins = {
            (host, clitic): found.word
            for (host, clitic, _), found in zip(candidates, wholes, strict=True)
            if found.word > UNKNOWN
        }
        """The model's word for each host and clitic that it knows together."""
        self.joining = {text for pair in self.joins for text in pair}

    def of(self, token: BagToken) -> tuple[Reading, ...]:
        """The readings of a token."""
        spellings = [whole_negation(token.text, self._bag), token.text]
        if token.word == NONE or (spellings[0] is None and not self.tries_casings):
            return (Reading(token.word),)
        known: dict[int, str] = {}
        for text in filter(None, spellings):
            casings = [text, text.capitalize(), text.upper()] if self.tries_casings else [text]
            if text.isascii() and text.isalpha():  # An unknown casing would only fold back, slowly.
                ids = self._lm.word_ids(casings[1:]).tolist()
                casings[1:] = compress(casings[1:], (word > UNKNOWN for word in ids))
            for found in look_up(self._lm, casings):
                if found.word > UNKNOWN:
                    known.setdefault(found.word, "" if found.text == token.text else found.text)
            if known and token.text.lower() not in ALSO_WORDS:
                break
        return tuple(sorted(map(Reading._make, known.items()))) or (Reading(token.word),)
