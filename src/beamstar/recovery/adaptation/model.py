"""The n-gram model of one bag: the base model over the bag's words, with the examples' bonuses."""

from collections.abc import Mapping

import numpy as np

from beamstar.ngram.formats.store import Contents
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS, encode
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.ngram.vocabulary import build_table
from beamstar.recovery.adaptation.adapted import BagModel
from beamstar.recovery.adaptation.merging import Bonuses, merged_trie
from beamstar.recovery.adaptation.table import BITS, NO_WORD
from beamstar.recovery.bag.lexicon import look_up, scored_part
from beamstar.recovery.bag.readings import Readings
from beamstar.recovery.graph.automaton import NONE


def bag_model(
    lm: NgramModel, numbers: Mapping[str, int], readings: Readings, bonuses: Bonuses
) -> BagModel:
    """A model that reads these tokens as `lm` does. `numbers` are theirs in the bonuses' table.

    A token that `lm` lacks becomes a word if a bonus tells it from the other unknown ones.
    """
    is_used = bonuses.is_used.tolist()
    known, new = {UNKNOWN: NO_WORD, START: START, END: END}, dict[str, int]()
    for token in look_up(lm, list(numbers)):
        number = numbers[token.text]
        number = number if number != NONE and is_used[number] else NO_WORD
        for reading in readings.of(token):
            if reading.word > UNKNOWN:
                known.setdefault(reading.word, number)
            elif reading.word == UNKNOWN and number != NO_WORD:
                new.setdefault(scored_part(lm, token.text), number)
    ngrams = bonuses.table.ngrams[: len(bonuses.bonus)]
    for (host, clitic), whole in readings.joins.items():
        # As one word they would lose the bonuses of the longer n-grams that they stand in.
        if not bonuses.is_extended[ngrams == numbers[host] << BITS | numbers[clitic]].any():
            known.setdefault(whole, NO_WORD)
    for marker in MARKERS:
        new.pop(marker, None)
    ids = sorted(known)
    words = [*(bytes(lm.vocabulary.spelling(id)) for id in ids), *map(encode, new)]
    trie = merged_trie(
        lm.trie,
        np.array(ids + [UNKNOWN] * len(new)),
        np.array([*map(known.get, ids), *new.values()]),
        bonuses,
    )
    return BagModel(Contents(lm.contents.traits, build_table(words), trie))
