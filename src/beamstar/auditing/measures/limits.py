"""Limits on an audit's measures, such as `exposed>0`, for use before a release."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from beamstar._support.options import check_choice
from beamstar.auditing.records import AuditSummary, DetailKind, ExposureTotals, Figures
from beamstar.errors import BeamstarError

_Reader = Callable[[AuditSummary], float | None]


def _of_exposure(read: Callable[[ExposureTotals], float]) -> _Reader:
    return lambda summary: read(summary["exposure"]) if "exposure" in summary else None


def _shown(kind: DetailKind) -> _Reader:
    return _of_exposure(lambda exposure: exposure["shown"][kind])


def _at_worst(read: Callable[[Figures], float | None]) -> _Reader:
    """The figure of the audit, or of a recipient who gets more by knowing some documents."""

    def worst(summary: AuditSummary) -> float | None:
        if (found := read(summary)) is None or not summary["recovered"]:
            return None
        rows = (
            (read(row) or 0, read(row["unaided"]) or 0) for row in summary.get("recipients", [])
        )
        return max([found, *(aided for aided, unaided in rows if aided > unaided)])

    return worst


def _understated(summary: AuditSummary) -> int | None:
    blind = (spot["reason"] for spot in summary.get("blind_spots", []))
    return len({*summary["understated"], *blind}) if "understated" in summary else None


_KINDS: dict[str, DetailKind] = {
    "names": "name",
    "numbers": "number",
    "dates": "date",
    "addresses": "address",
    "watched": "watched",
}
_WITH_ORIGINALS: dict[str, _Reader] = {
    "bleu": _at_worst(lambda figures: figures.get("bleu")),
    "exact": _at_worst(lambda figures: figures.get("exact")),
    "longest_run": _at_worst(lambda figures: figures.get("longest_run")),
    "mean_longest_run": _at_worst(lambda figures: figures.get("mean_longest_run")),
}
MEASURES: dict[str, _Reader] = {
    "exposed": _of_exposure(lambda exposure: exposure["documents"] + exposure.get("elsewhere", 0)),
    "whole": _of_exposure(lambda exposure: sum(exposure["whole"].values())),
    **{name: _shown(kind) for name, kind in _KINDS.items()},
    **_WITH_ORIGINALS,
    "estimated_pairs_right": _at_worst(lambda figures: figures.get("estimated_pairs_right")),
    "order_leak": lambda summary: bool(summary["order_leak"] or summary.get("gives_text")),
    "skipped": lambda summary: summary["skipped"],
    "understated": _understated,
}
_SHARES = ("exact", "estimated_pairs_right")
_OF_DOCUMENTS = ("exposed", "skipped")
_OF_EVERY_RECOVERY = ("whole", "longest_run", "skipped")  # A sample gives averages, and not these.


def _doubts(measure: str, summary: AuditSummary) -> list[str]:
    """Why the true figure may be higher than the audit's."""
    if "blind_spots" not in summary:
        return ["its release did not examine the whole file; audit it again, in another folder"]
    if measure == "watched" and not summary["watch"]:
        return ["it watched no term"]
    if measure in _OF_EVERY_RECOVERY and summary["documents"] < summary["index_documents"]:
        return ["it recovered only a sample"]
    spots = summary["blind_spots"]
    if measure in _KINDS:
        return [spot["reason"] for spot in spots if _KINDS[measure] in spot["kinds"]]
    if measure in ("exposed", "whole"):
        return [spot["reason"] for spot in spots]
    unread = [spot["reason"] for spot in spots if len(spot["kinds"]) == len(_KINDS)]
    if measure == "order_leak":
        return unread
    return [] if measure in ("skipped", "understated") else [*summary["understated"], *unread]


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
        """Why the audit fails this limit, if it does. What it could not judge fails too."""
        found = MEASURES[self.measure](summary)
        if found is None:
            return f"{self.text}: this audit has no figure for {self.measure}"
        if self.is_percent:
            of = {"exposed": summary["index_documents"], "skipped": summary["documents"]}
            found = 100 * found / of.get(self.measure, 1)
        if found > self.value or (self.is_inclusive and found == self.value):
            return f"{self.text}: it is {found:,.6g}{'%' * self.is_percent}"
        if doubts := _doubts(self.measure, summary):
            return f"{self.text}: the audit cannot tell, since {doubts[0]}"
        return None
