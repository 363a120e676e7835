"""An audit's findings in plain sentences."""

from beamstar.report.audit.records import AuditSummary


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def share(value: float) -> str:
    """A percentage that rounds nothing to none or to all."""
    return "under 1%" if 0 < value < 0.005 else "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def findings(found: AuditSummary) -> list[str]:
    """A summary in plain sentences."""
    documents, baseline = _count(found["recovered"], "document"), found["baseline"]
    if found["documents"] < found["index_documents"]:
        documents += f" (a sample of {found['index_documents']:,})"
    if not found["recovered"]:
        lines = ["No document could be audited."]
    elif found["measured"]:
        lines = [
            f"Of {documents}, {share(found['exact'])} came back word for word.",
            f"A random order of the same words gets {share(baseline['exact'])} right.",
            f"The longest run recovered verbatim has {_count(found['longest_run'], 'word')}. A "
            f"document's longest has {found['mean_longest_run']:.1f} on average, against "
            f"{baseline['mean_longest_run']:.1f} in a random order.",
            f"BLEU is {found['bleu']:.1f} out of 100, against {baseline['bleu']:.1f}.",
        ]
    else:
        lines = [
            f"In {documents}, an estimated {share(found['estimated_pairs_right'])} of adjacent "
            f"words are back side by side. A random order gets about "
            f"{share(baseline['estimated_pairs_right'])}.",
            "That is an estimate, calibrated on other English text. The originals would give a "
            "measure.",
        ]
    if found["order_leak"]:
        lines.append("The index also gives away word order with no search at all.")
    if found["skipped"]:
        lines.append(f"Skipped {_count(found['skipped'], 'document')}.")
    return lines
