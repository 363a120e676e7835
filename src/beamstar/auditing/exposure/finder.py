"""Finding private details in a text, by patterns, capitals and lists of names.

docs/methods/audit.md says what it misses.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from beamstar.auditing.analyzers.base import caseless
from beamstar.auditing.exposure.names import NameLists, WordClass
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
_LETTERS = re.compile(r"(?<![^\W_])[^\W\d_]+(?:['’-][^\W\d_]{2,}|(?<=n)['’]t\b)*")
_SENTENCE_BREAKS = frozenset('.!?:\n"“')  # After these, a capital is no sign of a name.
TITLES = frozenset(["mr", "mrs", "ms", "miss", "dr", "prof", "sir", "capt", "sgt", "rev"])
_ROLES = frozenset(  # These are titles only before a capital.
    [
        *("president", "senator", "governor", "mayor", "minister", "secretary", "judge", "general"),
        *("officer", "captain", "sergeant", "doctor", "nurse", "professor", "coach", "chairman"),
    ]
)
_ARTICLES = frozenset(["the", "a", "an", "my", "your", "our", "this"])
_AFTER_PEOPLE = frozenset(["said", "says", "told", "asked", "wrote", "has", "had"])
_AFTER_VERBS = _ARTICLES.union(
    [
        *("i", "you", "we", "he", "she", "it", "they", "me"),
        *("us", "them", "that", "there", "to", "be", "for"),
    ]
)


class Detail(NamedTuple):
    start: int
    stop: int
    kind: DetailKind


def find_details(text: str, names: NameLists) -> list[Detail]:
    """The details of `text`, in order and without overlap."""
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
    return sorted([*found, *_names(text, names)])


class _Word(NamedTuple):
    start: int
    stop: int
    is_joined: bool  # Only a space parts it from the word before.
    is_sure: bool = False
    is_marked: bool = False  # Only its capital speaks for it.
    is_ordinary: bool = False


def _names(text: str, names: NameLists) -> Iterator[Detail]:
    """Runs of words that may be names, of which one surely is, or all have only names' capitals."""
    runs: list[list[_Word]] = []
    for word in _candidates(text, names):
        if word.is_joined and runs and runs[-1][-1].stop + 1 == word.start:
            runs[-1].append(word)
        else:
            runs.append([word])
    for run in runs:
        is_marked = any(word.is_marked for word in run)
        is_heading = len(run) > 1 and any(word.is_ordinary for word in run)  # As in "Best Price".
        if (is_marked and not is_heading) or any(word.is_sure for word in run):
            yield Detail(run[0].start, run[-1].stop, "name")


def _candidates(text: str, names: NameLists) -> Iterator[_Word]:
    words = list(_LETTERS.finditer(text))
    folded = [caseless(match[0]) for match in words]
    kinds = list(map(names.classify, folded))
    is_plain = text.islower() or text.isupper()
    if is_plain and max(kinds, default=0) < WordClass.POSSIBLE and TITLES.isdisjoint(folded):
        return
    # In a heading, or in a text without case, a capital is no sign of a name.
    has_case = not is_plain and any(match[0].islower() for match in words)
    end, before, follows_name, was_capitalised = 0, "", False, False
    for match, word, kind, after in zip_longest(words, folded, kinds, folded[1:]):
        written, gap = match[0], text[end : match.start()]
        is_titled = before in TITLES and gap in (" ", ". ")
        opens = not is_titled and (not end or not _SENTENCE_BREAKS.isdisjoint(gap))
        is_capitalised = written[0].isupper() and written[1:].islower()
        is_marked = is_capitalised and has_case and not opens
        follows_first = (
            gap == " " and before in names.first and names.classify(before) > WordClass.ORDINARY
        )
        may_be_lower = follows_name and not was_capitalised  # As in "I met tom baker".
        if not has_case:
            may_be_lower |= follows_first or word in names.first or kind == WordClass.UNLISTED
        may_be_lower = (may_be_lower and word not in names.everyday) or (is_titled and not has_case)
        is_sure, is_subject = False, after in _AFTER_PEOPLE or (after or "").endswith("ed")
        if word in TITLES or len(word) < 2 or kind == WordClass.NEVER:
            pass
        elif kind == WordClass.ORDINARY:
            is_sure = is_capitalised and is_titled
            if is_sure or is_marked or (is_capitalised and (follows_first or follows_name)):
                is_marked &= is_subject and before not in _ARTICLES
                yield _Word(
                    match.start(), match.end(), gap == " ", is_sure, is_marked, not follows_first
                )
        elif kind == WordClass.NAME or not written.islower() or may_be_lower:
            is_sure = kind == WordClass.NAME or is_titled
            is_sure |= follows_first and (is_capitalised or (follows_name and not has_case))
            is_sure |= is_capitalised and kind == WordClass.UNLISTED
            # "Mark called" has a name, and "Mark the date" has none.
            is_marked |= is_capitalised and word in names.first and after not in _AFTER_VERBS
            is_marked |= is_capitalised and is_subject
            is_sure |= is_capitalised and before in _ROLES and gap == " "
            is_sure |= is_capitalised and text.startswith(("'s", "’s", " 's"), match.end())
            is_marked &= before not in _ARTICLES
            if is_sure or is_marked or word in names.first or not (opens and has_case):
                yield _Word(match.start(), match.end(), gap == " ", is_sure, is_marked)
        before, end, follows_name, was_capitalised = word, match.end(), is_sure, is_capitalised
