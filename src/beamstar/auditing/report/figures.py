"""A summary that holds no word of any document."""

import re
from typing import cast

from beamstar.auditing.records import AuditSummary

_NUMBERS_AND_OUR_WORDS = [
    *("version", "format", "index_documents", "kind", "kind_reason"),
    *("gives_text", "is_readable", "neural_documents", "documents", "recovered"),
    *("empty", "known_documents", "skipped", "proved", "seconds"),
    *("measured", "exposure", "bleu", "exact", "longest_run"),
    *("mean_longest_run", "estimated_pairs_right", "baseline", "by_length", "defences"),
    *("examples", "recipients", "caution"),
]


def without_quotation(message: str) -> str:
    """The audit's messages quote a file only at their end, and only through `quote`."""
    return re.sub(r""" ['"].*""", " (not named here)", message, flags=re.DOTALL)


def figures_of(summary: AuditSummary) -> AuditSummary:
    """Only the fields that are known to be harmless are kept, so a new one is left out."""
    kept = {key: value for key, value in summary.items() if key in _NUMBERS_AND_OUR_WORDS}
    found, leak = cast(AuditSummary, kept), summary["order_leak"]
    found["figures_only"], found["index"], found["first_skipped"] = True, "an index", []
    found["model"] = "default" if summary["model"] == "default" else "your own"
    found["order_leak"] = leak | {"examples": []} if leak else None
    found["notes"] = list(map(without_quotation, summary["notes"]))
    found["understated"] = list(map(without_quotation, summary["understated"]))
    found["left_out"] = list(map(without_quotation, summary["left_out"]))
    found["blind_spots"] = [
        spot | {"reason": without_quotation(spot["reason"])} for spot in summary["blind_spots"]
    ]
    found["elsewhere"] = [
        {"where": without_quotation(part["where"]), "places": part["places"], "exposed": []}
        for part in summary["elsewhere"]
    ]
    found["watch"] = [
        {
            "term": f"term {number}",
            "read_as": "",
            "places": term["places"],
            "complete": term["complete"],
            "matched": [],
            "where": list(map(without_quotation, term["where"])),
        }
        for number, term in enumerate(summary["watch"], 1)
    ]
    return found
