"""The phrases that a user wants boosted: their weights, and the forms in which they are written."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from beamstar._support.options import check_many, check_number
from beamstar._support.stop_words import ENGLISH_STOP_WORDS
from beamstar.errors import BeamstarError, BeamstarWarning

BoostedPhrases: TypeAlias = Iterable[str] | Mapping[str, float | None]
"""A list of phrases, or the weight of each, where None is the usual weight."""

DEFAULT_WEIGHT = 15.0
"""Tuned with whisper-tiny on noisy LJ Speech, where 12 to 19 do about as well and 30 adds junk."""
MAX_WEIGHT = 1_000_000
_MOST_NAMED = 10


def weights_of(phrases: BoostedPhrases, weight: float) -> dict[str, float]:
    """Each phrase, with single spaces, and its weight. Blank ones and those worth 0 are dropped."""
    check_many("the phrases to boost", phrases)
    check_number("the weight of a boost", weight, 0, MAX_WEIGHT)
    weights: dict[str, float] = {}
    for phrase in phrases:
        if not isinstance(phrase, str):
            raise BeamstarError(f"a phrase to boost must be text, not {phrase!r:.60}")
        own = float(weight)
        if isinstance(phrases, Mapping) and phrases[phrase] is not None:
            own = check_number(f"the weight of {phrase!r:.60}", phrases[phrase], 0, MAX_WEIGHT)
        if (text := " ".join(phrase.split())) and own > weights.get(text, 0):
            weights[text] = own
    return weights


def has_own_capitals(phrase: str) -> bool:
    """Whether whoever wrote a phrase meant its case, as with "iPhone", "New York" and "NASA".

    A list in lower case, or with long words all in capitals, says nothing of how they are written.
    """
    is_shouted = phrase.isupper() and max(map(len, phrase.split())) > 4
    return phrase != phrase.lower() and not is_shouted


def casings_of(phrase: str) -> list[str]:
    """A phrase as given, and as it starts a sentence. One in a single case may be a name too."""
    forms = [phrase]
    if phrase.split()[0].islower():
        forms.append(phrase[0].upper() + phrase[1:])
    if not has_own_capitals(phrase):
        forms += [phrase.lower(), " ".join(map(str.capitalize, phrase.split()))]
    return list(dict.fromkeys(forms))


def plurals_of(forms: Iterable[str]) -> list[str]:
    """The regular English plural of each form that has one. A stop word, such as "has", is none."""
    plurals = []
    for form in forms:
        if re.search(r"(?i)(?:[sxz]|[cs]h)$", form):
            plurals.append(f"{form}es")
        elif re.search(r"(?i)[a-z]$", form):
            plurals.append(f"{form}s")
        if re.search(r"(?i)[b-df-hj-np-tv-z]y$", form):  # "Kennedys", but "breviaries".
            plurals.append(f"{form[:-1]}ies")
    return [plural for plural in plurals if plural.lower() not in ENGLISH_STOP_WORDS]


def warn_of_unspellable(phrases: Sequence[str]) -> None:
    """Name the boosts that are left out."""
    if phrases:
        named = ", ".join(f"{phrase!r:.60}" for phrase in phrases[:_MOST_NAMED])
        more = f" and {len(phrases) - _MOST_NAMED:,} more" if len(phrases) > _MOST_NAMED else ""
        message = f"not boosted, since the model cannot spell them: {named}{more}"
        warnings.warn(message, BeamstarWarning, stacklevel=4)
