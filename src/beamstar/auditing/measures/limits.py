"""Limits on an audit's measures, such as `exposed>0`, for use before a release."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from beamstar._support.options import check_choice
from beamstar.auditing.records import AuditSummary, DetailKind, ExposureTotals
from beamstar.errors import BeamstarError

_Reader = Callable[[AuditSummary], float | None]


def _of_exposure(read: Callable[[ExposureTotals], float]) -> _Reader:
    return lambda summary: read(summary["exposure"]) if "exposure" in summary else None


def _shown(kind: DetailKind) -> _Reader:
    return _of_exposure(lambda exposure: exposure["shown"][kind])


_WITH_ORIGINALS: dict[str, _Reader] = {
    "bleu": lambda summary: summary.get("bleu"),
    "exact": lambda summary: summary.get("exact"),
    "longest_run": lambda summary: summary.get("longest_run"),
    "mean_longest_run": lambda summary: summary.get("mean_longest_run"),
}
MEASURES: dict[str, _Reader] = {
    "exposed": _of_exposure(lambda exposure: exposure["documents"]),
    "whole": _of_exposure(lambda exposure: sum(exposure["whole"].values())),
    "names": _shown("name"),
    "numbers": _shown("number"),
    "dates": _shown("date"),
    "addresses": _shown("address"),
    "watched": _shown("watched"),
    **_WITH_ORIGINALS,
    "estimated_pairs_right": lambda summary: summary.get("estimated_pairs_right"),
    "order_leak": lambda summary: bool(summary["order_leak"]),
    "skipped": lambda summary: summary["skipped"],
    "understated": lambda summary: (
        len(summary["understated"]) if "understated" in summary else None
    ),
}
_SHARES = ("exact", "estimated_pairs_right")
_OF_DOCUMENTS = ("exposed", "skipped")


class MeasureLimit(NamedTuple):
    text: str
    measure: str
    value: float
    is_percent: bool
    is_inclusive: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*([\w-]+)\s*>(=?)\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", str(text))
        if not found:
            raise BeamstarError(
                f"a limit is a measure, > or >=, and a number, in quotes for the shell, such as "
                f"'exposed>0' or 'exact>5%', not {text!r}"
            )
        limit = cls(
            text, found[1].replace("-", "_"), float(found[3]), bool(found[4]), bool(found[2])
        )
        check_choice("a limit's measure", limit.measure, MEASURES)
        if limit.is_percent and limit.measure not in (*_SHARES, *_OF_DOCUMENTS):
            raise BeamstarError(f"{limit.measure} is not a share, so its limit takes no %")
        if limit.measure in _SHARES and not limit.is_percent and limit.value > 1:
            raise BeamstarError(f"{limit.measure} is at most 1; for a percentage, write {text}%")
        return limit

    def check_available(self, has_originals: bool, has_watch: bool) -> None:
        """Refuse, before the work, a limit on a measure that the audit will not have."""
        if self.measure in _WITH_ORIGINALS and not has_originals:
            raise BeamstarError(f"the limit {self.text} needs --originals")
        if self.measure == "estimated_pairs_right" and has_originals:
            raise BeamstarError("with --originals, there is no estimate; set a limit on bleu")
        if self.measure == "watched" and not has_watch:
            raise BeamstarError(f"the limit {self.text} needs --watch")

    def failure(self, summary: AuditSummary) -> str | None:
        """Why the audit fails this limit, if it does. A measure that it lacks fails."""
        found = MEASURES[self.measure](summary)
        if found is None:
            return f"{self.text}: this audit has no figure for {self.measure}"
        if self.is_percent:
            found = 100 * found / (summary["documents"] if self.measure in _OF_DOCUMENTS else 1)
        if found > self.value or (self.is_inclusive and found == self.value):
            return f"{self.text}: it is {found:,.6g}{'%' * self.is_percent}"
        return None
