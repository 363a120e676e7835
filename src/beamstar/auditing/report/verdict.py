"""An audit's findings in plain sentences. None of them may read as "safe"."""

from beamstar.auditing.records import AuditSummary, DetailKind

DETAIL_NAMES: dict[DetailKind, tuple[str, str]] = {
    "watched": ("watched term", "watched terms"),
    "name": ("name", "names"),
    "number": ("number", "numbers"),
    "date": ("date", "dates"),
    "address": ("address", "addresses"),
}


def _count(number: int, thing: str, things: str = "") -> str:
    return f"{number:,} {thing if number == 1 else things or thing + 's'}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def share(value: float) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    return "under 1%" if 0 < value < 0.005 else "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def headline(found: AuditSummary) -> str:
    """The worst that is known, in one sentence."""
    documents = _count(found["documents"], "document")
    if found["documents"] < found["index_documents"]:
        documents += f" (a sample of {found['index_documents']:,})"
    if found.get("gives_text"):
        return (
            f"This index gives away the text of its {_count(found['index_documents'], 'document')}."
        )
    if "exposure" in found and (exposed := found["exposure"]["documents"]):
        kinds = [
            DETAIL_NAMES[kind][1] for kind, count in found["exposure"]["shown"].items() if count
        ]
        return f"This index shows {_listed(kinds)} in {exposed:,} of {documents}."
    if not found["recovered"]:
        return "No document could be audited, so nothing is known about what this index shows."
    return f"Anyone who has this index can read the words of {documents}."


def what_is_shown(found: AuditSummary) -> list[str]:
    if "exposure" not in found:
        return []
    shown, whole = found["exposure"]["shown"], sum(found["exposure"]["whole"].values())
    counts = [_count(count, *DETAIL_NAMES[kind]) for kind, count in shown.items() if count]
    if not counts:
        return ["No name, number, date or address was found in it, but the finder misses some."]
    lines = [f"A recipient can read all or part of {_listed(counts)}."]
    if found["measured"]:
        complete = sum(found["exposure"]["complete"].values())
        lines[0] += f" For {complete:,} of them, every word is there; for {whole:,}, in order too."
    else:
        lines[0] += " The originals would show more, and which of them belong together."
    return lines


def what_is_rebuilt(found: AuditSummary) -> list[str]:
    """How much of the word order comes back."""
    baseline = found["baseline"]
    if not found["recovered"]:
        return []
    if found["measured"]:
        return [
            f"The longest passage that comes back word for word has "
            f"{_count(found['longest_run'], 'word')}. A document's longest has "
            f"{found['mean_longest_run']:.1f} on average, against "
            f"{baseline['mean_longest_run']:.1f} in a random order.",
            f"BLEU is {found['bleu']:.1f} out of 100, against {baseline['bleu']:.1f}, and "
            f"{share(found['exact'])} of the documents come back without one mistake.",
        ]
    right, by_chance = found["estimated_pairs_right"], baseline["estimated_pairs_right"]
    if right is None or by_chance is None:
        return ["How much of the word order comes back cannot be estimated with this model."]
    return [
        f"An estimated {share(right)} of adjacent words are back side by side, against about "
        f"{share(by_chance)} in a random order. The originals would give a measure."
    ]


def findings(found: AuditSummary) -> list[str]:
    """A summary in plain sentences, the most serious first."""
    lines = [headline(found), *what_is_shown(found), *what_is_rebuilt(found)]
    if found["order_leak"]:
        lines.append("The index also gives away word order with no search at all.")
    if found["skipped"]:
        lines.append(f"Skipped {_count(found['skipped'], 'document')}.")
    reasons = [
        reason for reason in found.get("understated", []) if not reason.startswith("skipped")
    ]
    return lines + [f"These figures understate the leak: {reason}." for reason in reasons]
