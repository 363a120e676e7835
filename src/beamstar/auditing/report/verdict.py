"""An audit's findings in plain sentences. None of them may read as "safe"."""

from beamstar.auditing.records import AuditSummary, DetailKind, RecipientRow

_GRAVE_GAIN = 5  # Of BLEU. A recipient who gains so much by knowing documents heads the verdict.
_MOST_NAMED = 5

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


def worst_recipient(found: AuditSummary) -> RecipientRow | None:
    """The recipient who gets the most, if knowing some documents helps one."""
    helped = (row for row in found.get("recipients", []) if row["bleu"] > row["unaided"]["bleu"])
    return max(helped, key=lambda row: row["bleu"], default=None)


def _with_knowledge(found: AuditSummary, row: RecipientRow) -> str:
    also, least = (
        (" and the examples", "only the examples") if found.get("examples") else ("", "none")
    )
    return (
        f"A recipient who knows {row['known']:,} of the documents{also} rebuilds the others at "
        f"BLEU {row['bleu']:.1f} out of 100, against {row['unaided']['bleu']:.1f} for one who "
        f"knows {least}, and {share(row['exact'])} of them without one mistake."
    )


def _leads_with_knowledge(found: AuditSummary) -> RecipientRow | None:
    row = worst_recipient(found)
    is_grave = row and row["bleu"] - row["unaided"]["bleu"] >= _GRAVE_GAIN
    return row if is_grave and not found.get("gives_text") else None


def headline(found: AuditSummary) -> str:
    """The worst that is known, in one sentence."""
    row = _leads_with_knowledge(found)
    return _with_knowledge(found, row) if row else _what_it_shows(found)


def _what_it_shows(found: AuditSummary) -> str:
    documents = _count(found["index_documents"], "document")
    if "blind_spots" not in found and found["documents"] < found["index_documents"]:
        documents = f"{found['documents']:,} documents (a sample of {found['index_documents']:,})"
    if not found.get("is_readable", True):
        return "The audit cannot read this index's words, which shows nothing about its safety."
    if found.get("gives_text"):
        return (
            f"This index gives away the text of its {_count(found['index_documents'], 'document')}."
        )
    if "exposure" in found and any((exposure := found["exposure"])["shown"].values()):
        kinds = _listed([DETAIL_NAMES[kind][1] for kind, n in exposure["shown"].items() if n])
        places = [f"in {exposure['documents']:,} of {documents}"] * bool(exposure["documents"])
        places += ["outside its documents"] * bool(exposure.get("elsewhere"))
        return f"This index shows {kinds} {', and '.join(places)}."
    if not found["recovered"] and not found.get("known_documents"):
        return "No document could be audited, so nothing is known about what this index shows."
    return f"Anyone who has this index can read the words of {documents}."


def what_is_shown(found: AuditSummary) -> list[str]:
    lines = [_what_it_shows(found)] if _leads_with_knowledge(found) else []
    if "exposure" not in found or not found.get("is_readable", True):
        return lines
    shown, whole = found["exposure"]["shown"], sum(found["exposure"]["whole"].values())
    counts = [_count(count, *DETAIL_NAMES[kind]) for kind, count in shown.items() if count]
    if not counts:
        return [*lines, "No name, number, date or address was found, but the finder misses some."]
    more = " The originals would show more, and which of them belong together."
    if found["measured"]:
        complete = sum(found["exposure"]["complete"].values())
        more = f" For {complete:,} of them, every word is there; for {whole:,}, in order too."
    lines.append(f"A recipient can read all or part of {_listed(counts)}.{more}")
    if parts := [part["where"] for part in found.get("elsewhere", [])]:
        others = [_count(len(parts) - _MOST_NAMED, "more part")] * (len(parts) > _MOST_NAMED)
        lines.append(f"Some of them are in {_listed([*parts[:_MOST_NAMED], *others])}.")
    return lines


def what_is_watched(found: AuditSummary) -> list[str]:
    terms = found.get("watch", [])
    seen = [term for term in terms if term["places"]]
    lines = [
        f"Watched: {term['term']} is found {'in whole' if term['complete'] else 'in part'}, in "
        f"{_count(term['places'], 'place')}{', as ' * bool(term['matched'])}"
        f"{', '.join(term['matched'][:_MOST_NAMED])}."
        for term in seen[:_MOST_NAMED]
    ]
    if len(terms) > len(lines):
        lines.append(f"Of {_count(len(terms), 'watched term')}, the audit found {len(seen):,}.")
    return lines


def what_is_unknown(found: AuditSummary) -> list[str]:
    """What the audit could not examine or judge."""
    lines = []
    for spot in found.get("blind_spots", []):
        kinds = [DETAIL_NAMES[kind][1] for kind in spot["kinds"]]
        what = "all that it shows" if len(kinds) == len(DETAIL_NAMES) else f"its {_listed(kinds)}"
        lines.append(f"The audit cannot list {what}: {spot['reason']}.")
    return lines


def what_is_rebuilt(found: AuditSummary) -> list[str]:
    """How much of the word order comes back."""
    baseline = found["baseline"]
    if not found["recovered"] or not found.get("is_readable", True):
        return []
    if found["measured"]:
        lines = [
            f"The longest passage that comes back word for word has "
            f"{_count(found['longest_run'], 'word')}. A document's longest has "
            f"{found['mean_longest_run']:.1f} on average, against "
            f"{baseline['mean_longest_run']:.1f} in a random order.",
            f"BLEU is {found['bleu']:.1f} out of 100, against {baseline['bleu']:.1f}, and "
            f"{share(found['exact'])} of the documents come back without one mistake.",
        ]
        if _leads_with_knowledge(found):
            least = "only the examples" if found.get("examples") else "no document"
            return [f"For a recipient who knows {least}, t{lines[0][1:]}", lines[1]]
        if row := worst_recipient(found):
            return [_with_knowledge(found, row), *lines]
        if rows := found.get("recipients"):
            lines[1] += f" Knowing {rows[-1]['known']:,} of them does not raise that."
        return lines
    right, by_chance = found["estimated_pairs_right"], baseline["estimated_pairs_right"]
    if right is None or by_chance is None:
        return ["How much of the word order comes back cannot be estimated with this model."]
    return [
        f"An estimated {share(right)} of adjacent words are back side by side, against about "
        f"{share(by_chance)} in a random order. The originals would give a measure."
    ]


def findings(found: AuditSummary) -> list[str]:
    """A summary in plain sentences, the most serious first."""
    lines = [headline(found), *what_is_shown(found), *what_is_watched(found)]
    lines += [*what_is_unknown(found), *what_is_rebuilt(found)]
    if found["order_leak"]:
        lines.append("The index also gives away word order with no search at all.")
    if known := found.get("known_documents"):
        lines.append(f"The figures leave out {_count(known, 'document')} that the examples hold.")
    if found["skipped"]:
        lines.append(f"Skipped {_count(found['skipped'], 'document')}.")
    reasons = [
        reason for reason in found.get("understated", []) if not reason.startswith("skipped")
    ]
    return lines + [f"These figures understate the leak: {reason}." for reason in reasons]
