"""Finding private details in a text, by patterns, capitals and lists of names.

It errs toward listing too much. docs/methods/audit.md says what it misses.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from beamstar.auditing.analyzers.base import caseless
from beamstar.auditing.exposure.names import NameLists
from beamstar.auditing.records import DetailKind

_SURE_MONTH = "january|february|april|june|july|august|september|october|november|december"
_MONTH = rf"(?:{_SURE_MONTH}|march|may|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th)?\b", r"(?:,? \d{4}\b)"
_SURE_STREET = "street|road|avenue|boulevard|lane|terrace|crescent|highway|parkway"
_STREET = rf"{_SURE_STREET}|st|rd|ave|blvd|ln|dr|drive|way|close|court|ct|place|square|gardens|row"
STREET_WORDS = frozenset([*_SURE_STREET.split("|"), "rd", "ave", "blvd"])
MONTH_WORDS = frozenset(["march", "jan", "feb", "apr", "jul", "aug", "sept", "oct", "nov", "dec"])
"""Month names that count as a date only in a text that also has a number."""
INTERNET_WORDS = frozenset(["com", "org", "edu", "gmail", "hotmail", "http", "https", "www"])
_WORD = r"(?!(?:the|an?|of|to|in|on|at|by|for|and|this|that|my|our|your)\b)[^\W_][\w'’.-]{0,30}"

_WITH_DIGITS: list[tuple[DetailKind, str]] = [
    ("address", rf"\b\d{{1,5}}[a-z]?,? (?:{_WORD} ){{1,3}}(?:{_STREET})\b|\bp\.? ?o\.? box \d+"),
    ("address", r"\b[a-z]{1,2}\d[a-z\d]? \d[a-z]{2}\b|\b\d{1,3}(?:\.\d{1,3}){3}\b"),
    ("date", rf"\b{_DAY}(?: of)?[ -]{_MONTH}{_YEAR}?|\b{_MONTH}\.? {_DAY}{_YEAR}?"),
    ("date", rf"\b{_MONTH}{_YEAR}|\b\d{{4}}-\d\d-\d\d\b|\b\d\d?[/.-]\d\d?[/.-](?:\d\d){{1,2}}\b"),
    (
        "number",
        r"[+(]?(?<!\w)(?=\w\w|\d[ .,:/-]\d)[^\W\d]*+\d\w*+"
        r"(?:(?:[ .,:/-]|\) ?| \()[^\W\d]{0,4}\d\w*+)*",
    ),
]
_ADDRESSES = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+|\b(?:https?://|www\.)\S*\w")
_WITHOUT_DIGITS: list[tuple[DetailKind, str]] = [
    ("address", rf"\b{_WORD} (?:{_SURE_STREET})\b"),
    ("date", rf"\b(?:{_SURE_MONTH})\b"),
]
_DIGIT_PATTERNS, _WORD_PATTERNS = (
    [(kind, re.compile(pattern, re.IGNORECASE)) for kind, pattern in patterns]
    for patterns in (_WITH_DIGITS, _WITHOUT_DIGITS)
)
_STREET_OR_MONTH = re.compile(f"{_SURE_STREET}|{_SURE_MONTH}")
_LETTERS = re.compile(r"(?<!\w)[^\W\d_]+(?:['’-][^\W\d_]{2,})*")
_SENTENCE_BREAKS = frozenset('.!?:\n"“')  # After these, a capital is no sign of a name.
_TITLES = frozenset(["mr", "mrs", "ms", "miss", "dr", "prof", "sir"])
_WEEKDAYS = frozenset(
    f"{day}day" for day in ("mon", "tues", "wednes", "thurs", "fri", "satur", "sun")
)


class Detail(NamedTuple):
    start: int
    stop: int
    kind: DetailKind


def find_details(text: str, names: NameLists, is_unknown: Callable[[str], bool]) -> list[Detail]:
    """The details of `text`, in order and without overlap. An unknown word may be a name."""
    found = []
    patterns: list[tuple[DetailKind, re.Pattern[str]]] = []
    patterns += [("address", _ADDRESSES)] if re.search(r"@|://|www\.", text) else []
    patterns += _DIGIT_PATTERNS if re.search(r"\d", text) else []
    patterns += _WORD_PATTERNS if _STREET_OR_MONTH.search(text.lower()) else []
    for kind, pattern in patterns:
        spans = [Detail(*match.span(), kind) for match in pattern.finditer(text)]
        if spans:
            found += spans
            text = pattern.sub(lambda match: "\0" * len(match[0]), text)
    return sorted([*found, *_names(text, names, is_unknown)])


def _names(text: str, names: NameLists, is_unknown: Callable[[str], bool]) -> Iterator[Detail]:
    """Runs of words that may be names, of which at least one surely is."""
    has_case = not text.islower() and not text.isupper()
    start = stop = end = 0
    is_name, before = False, ""
    for match in _LETTERS.finditer(text):
        word, gap = caseless(match[0]), text[end : match.start()]
        has_capital = has_case and match[0][0].isupper()
        is_titled = before in _TITLES and gap in (" ", ". ")
        opens = not is_titled and (not end or not _SENTENCE_BREAKS.isdisjoint(gap))
        if word in _TITLES or word in _WEEKDAYS or len(word) < 2 or word in names.common:
            is_sure = is_possible = False
        else:
            is_possible = has_capital and not opens
            goes_on = is_name and text[start].islower()  # As in "I met tom baker".
            is_listed = word in names.possible and (has_capital or goes_on or not has_case)
            is_sure = is_possible or word in names.sure or (is_titled and is_listed)
            is_sure = is_sure or ((has_capital or not has_case) and word in names.likely)
            is_sure = is_sure or (len(word) > 2 and is_unknown(word))
            is_possible = is_sure or is_listed
        is_joined = stop == end and stop > 0 and gap == " "
        is_sure = is_sure or (is_possible and is_joined and before in names.first)
        if is_name and not (is_possible and is_joined):
            yield Detail(start, stop, "name")
            is_name = False
        if is_possible:
            start, stop, is_name = (
                start if is_joined else match.start(),
                match.end(),
                is_name or is_sure,
            )
        before, end = word, match.end()
    if is_name:
        yield Detail(start, stop, "name")
