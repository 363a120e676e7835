"""Counting details. One that many documents show counts once."""

from collections.abc import Sequence
from typing import get_args

from beamstar.auditing.analyzers.base import pieces_of
from beamstar.auditing.exposure.watchlist import Watchlist
from beamstar.auditing.records import (
    DetailKind,
    ExposedDetail,
    ExposureTotals,
    OtherFindings,
    WatchFindings,
)

DOCUMENTS, UNSAMPLED = "the documents", "the documents outside the sample"
_MOST_LISTED = 40  # Details of one part of the file, or words that matched one term.


class ExposureTally:
    def __init__(self, watch: Watchlist) -> None:
        self._documents = self._elsewhere = 0
        # How much of each detail is shown: 0 in part, 1 with every word, 2 in order too.
        self._degrees: dict[DetailKind, dict[str, int]] = {k: {} for k in get_args(DetailKind)}
        self._parts: dict[str, OtherFindings] = {}
        self.watched: dict[str, WatchFindings] = {
            term.text: {
                "term": term.text,
                "read_as": term.reading(),
                "places": 0,
                "complete": 0,
                "matched": [],
                "where": [],
            }
            for term in watch.terms
        }

    def add(self, details: Sequence[ExposedDetail], where: str = DOCUMENTS) -> None:
        """Count the details of one document, or of one other place in the file."""
        if not details:
            return
        self._documents += where in (DOCUMENTS, UNSAMPLED)
        self._elsewhere += where not in (DOCUMENTS, UNSAMPLED)
        for detail in details:
            kind, text = detail["kind"], detail["text"]
            degrees, key = self._degrees[kind], text if kind == "watched" else _key(text)
            degrees[key] = max(degrees.get(key, 0), detail["complete"] + detail["whole"])
            if kind == "watched":
                term = self.watched[text]
                term["places"] += 1
                term["complete"] += detail["complete"]
                term["matched"] = list(dict.fromkeys(term["matched"] + detail["words"]))[
                    :_MOST_LISTED
                ]
                term["where"] = list(dict.fromkeys([*term["where"], where]))
        if where != DOCUMENTS:
            part = self._parts.setdefault(where, {"where": where, "places": 0, "exposed": []})
            part["places"] += 1
            listed = part["exposed"]
            for detail in details:
                is_wanted = len(listed) < _MOST_LISTED * (2 if detail["kind"] == "watched" else 1)
                if is_wanted and detail not in listed:
                    listed.append(detail)

    def totals(self) -> ExposureTotals:
        shown, complete, whole = (
            {kind: sum(n >= least for n in found.values()) for kind, found in self._degrees.items()}
            for least in range(3)
        )
        return {
            "documents": self._documents,
            "elsewhere": self._elsewhere,
            "shown": shown,
            "complete": complete,
            "whole": whole,
        }

    def other_parts(self) -> list[OtherFindings]:
        return list(self._parts.values())


def _key(text: str) -> str:
    return "".join(pieces_of(text))
