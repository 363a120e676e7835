"""Where the sentences of raw prose end.

A sentence ends at a full stop, a question or exclamation mark, or another script's equivalent, but
not at the full stop of an abbreviation or an ordinal:

    Sie kam am 3. Mai, d. h. ca. eine Woche später.| Mr. Lee was 3.| "Why?" he asked.|
"""

from collections.abc import Iterable
from functools import lru_cache

import regex

from beamstar.ngram.abbreviations import OTHERS
from beamstar.ngram.text import ABBREVIATION, LETTER

_MONTHS = """
    Januar|Jänner|Februar|März|April|Mai|Juni|Juli|August|September|Oktober|November|Dezember
    |Jahrhunderts?
"""
_GERMAN_ARTICLE = (
    "(?i:am|im|vom|zum|zur|beim|ins|der|die|das|den|dem|des|bis|seit|(?:sein|ihr|jed)e[mnrs]?)"
)
_WORD_START = rf"(?<!{LETTER}|{LETTER}['’])"
_CLOSING = r"""["'\p{Pe}\p{Pf}]"""
_SENTENCE_END = rf"""(?x)
    \p{{Sentence_Terminal}}
    (?: (?=\s | {_CLOSING}+\s+[^\s\p{{Ll}}])
        (?<! \.\. | {_WORD_START}{ABBREVIATION} )
        (?! (?<={_WORD_START}{{abbreviations}}\.) )
        (?! (?<={_WORD_START}\p{{L}}\.)
            (?: (?<=\p{{Ll}}\.) [^\S\n]\p{{L}}\.                         # the z. of z. B.
              | (?<={_WORD_START}\p{{Ll}}\.[^\S\n]..) ) )                # the h. of d. h.
        (?! (?<=\d\.) (?<={_WORD_START}\d{{1,3}}\.)
            (?: (?<={_WORD_START}{_GERMAN_ARTICLE}[^\S\n]\d+\.)          # am 3.
              | [^\S\n](?:(?:{_MONTHS})\b|(?:und|bis)[^\S\n]\d) ) )      # 3. Mai
        {_CLOSING}*
      | (?<=[。？！]){_CLOSING}*+(?![。？！]) )
"""


def break_sentences(text: str, abbreviations: Iterable[str] = ()) -> str:
    """`text` with a line break after each sentence.

    `abbreviations` are more words whose full stop ends no sentence, with or without that stop.
    """
    return _sentence_end(tuple(abbreviations)).sub("\\g<0>\n", text)


@lru_cache(4)
def _sentence_end(abbreviations: tuple[str, ...]) -> "regex.Pattern[str]":
    words = {word.removesuffix(".") for word in " ".join([*OTHERS, *abbreviations]).split()} - {""}
    forms = {form for word in words for form in (word, word[0].upper() + word[1:])}
    return regex.compile(_SENTENCE_END.replace("{abbreviations}", _any_of(forms)))


def _any_of(words: set[str]) -> str:
    """A pattern for any of some words. It is read backwards, so they are grouped by their end."""
    endings = sorted({word[-1] for word in words if word})
    choices = [
        _any_of({word[:-1] for word in words if word.endswith(last)}) + regex.escape(last)
        for last in endings
    ]
    return f"(?:{'|'.join(choices + [''] * ('' in words))})"
