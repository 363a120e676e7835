"""`require`: the output holds every one of some phrases."""

from beamstar.steering.rules import one_of
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Phrases, Speller, phrase_list


def build(phrases: Phrases, speller: Speller) -> list[Rule]:
    """A required phrase is a set of one alternative."""
    return one_of.build([[phrase] for phrase in phrase_list(phrases)], speller)
