"""Writing boosted phrases with the capitals that the user gave them.

A search cannot be relied on for that: a model that is sure of "real reaction" gives no weight to
the same sounds with capitals.
"""

from collections.abc import Iterable, Sequence

from beamstar._support.stop_words import ENGLISH_STOP_WORDS
from beamstar.steering.phrases import has_own_capitals, plurals_of
from beamstar.steering.word_ends import is_mark, units_of


class Capitals:
    """The spelling of each phrase that has capitals of its own, and of its plural.

    A phrase of stop words alone, such as "Will" or "US", is left to the model, and so is one that
    is listed in two ways.
    """

    def __init__(self, phrases: Iterable[str]) -> None:
        ways: dict[tuple[str, ...], set[tuple[str, ...] | None]] = {}
        for phrase in phrases:
            is_own = has_own_capitals(phrase)
            for form in (phrase, *plurals_of([phrase])):
                units = tuple(units_of(form))
                ways.setdefault(_folded(units), set()).add(units if is_own else None)
        self._spellings = {
            folded: spelling
            for folded, (spelling, *others) in ways.items()
            if spelling and not others and not ENGLISH_STOP_WORDS.issuperset(folded)
        }
        self._lengths = sorted({len(folded) for folded in self._spellings}, reverse=True)

    def apply(self, words: Sequence[str]) -> list[str]:
        """The words of a text, with their marks and spaces as they were. Those of a model that
        writes only capitals stay so."""
        if not self._spellings or "".join(words).isupper():
            return list(words)
        by_word = [units_of(word) for word in words]
        units = [unit for each in by_word for unit in each]
        folded, start = _folded(units), 0
        while start < len(units):
            found = (self._spellings.get(folded[start : start + n]) for n in self._lengths)
            spelling = next(filter(None, found), ())
            for place, unit in enumerate(spelling, start):
                starts_sentence = place == start and unit.islower() and units[place].istitle()
                if not starts_sentence and not is_mark(unit[0]):
                    units[place] = unit
            start += len(spelling) or 1
        respelled = iter(units)
        return [
            _replaced(word, [(old, next(respelled)) for old in each])
            for word, each in zip(words, by_word, strict=True)
        ]


def _folded(units: Iterable[str]) -> tuple[str, ...]:
    return tuple(unit.lower().replace("’", "'") for unit in units)


def _replaced(word: str, changes: Iterable[tuple[str, str]]) -> str:
    done = ""
    for old, new in changes:
        space, _, word = word.partition(old)
        done += space + new
    return done + word
