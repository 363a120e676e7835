"""What would help: the same texts, indexed in ways that give less away."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from beamstar._support.progress import Advance
from beamstar.auditing.measures.overlap import Tally
from beamstar.auditing.records import AuditedDocument, DefenceRow
from beamstar.auditing.runners.case import AuditCase
from beamstar.ngram.text import fold
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.options import MAX_WORDS

RARE = 5
"""A word is rare if fewer documents have it."""
MERGED = 5

_WORDS_A_DOCUMENT = 30  # Long documents use up the sample sooner.
_LABELS = {
    "none": "This index",
    "counts": "Plain word counts",
    "stopwords": "Drop stop words",
    "indicator": "Keep presence only",
    "rare": f"Drop words that are in fewer than {RARE} documents",
    "merged": f"Merge documents, {MERGED} at a time",
}


def limit_sample(cases: Iterable[AuditCase], size: int) -> list[AuditCase]:
    """The first usable cases, for as long as the sample's words last."""
    sample: list[AuditCase] = []
    words = 0
    for case in cases:
        if case.original and not case.problem and len(case.original) <= MAX_WORDS:
            if len(sample) >= MERGED and words >= size * _WORDS_A_DOCUMENT:
                break
            sample.append(case)
            words += len(case.original)
    return sample


def make_trials(
    sample: list[AuditCase], stop_words: Iterable[str], frequencies: Mapping[str, int]
) -> list[AuditCase]:
    """The cases to recover. Each one's id names its defence, which is applied to plain counts."""
    trials, stops = [case._replace(id="none") for case in sample], frozenset(stop_words)
    for case in sample:
        tokens = list(map(fold, case.original or []))
        common = [token for token in tokens if frequencies[token] >= RARE]
        trials += [
            _trial("counts", tokens, [case]),
            _trial("stopwords", (t for t in tokens if t not in stops), [case]),
            _trial("indicator", dict.fromkeys(tokens).keys(), [case]),
            _trial("rare", common, [case]),
        ]
    for start in range(0, max(len(sample) - MERGED + 1, len(sample) > 1), MERGED):
        cases = sample[start : start + MERGED]
        trials.append(
            _trial("merged", (fold(t) for case in cases for t in case.original or []), cases)
        )
    return trials


def _trial(defence: str, words: Iterable[str], cases: list[AuditCase]) -> AuditCase:
    counts = Counter(words)
    return AuditCase(
        defence,
        Evidence(words=counts),
        list(counts),
        "\n".join(case.text or "" for case in cases),
        [token for case in cases for token in case.original or []],
        is_binary=defence == "indicator",
        drops_stop_words=defence == "stopwords",
        is_analyzed=False,
    )


def sum_up(records: Iterator[AuditedDocument], advance: Advance) -> list[DefenceRow]:
    tallies = {name: Tally() for name in _LABELS}
    details, shown, whole = Counter[str](), Counter[str](), Counter[str]()
    for record in records:
        if measures := record.get("measures"):
            name = str(record["id"])
            tallies[name].add(measures, measures["original_length"])
            details[name] += record["details"]
            shown[name] += len(record["exposed"])
            whole[name] += sum(detail["whole"] for detail in record["exposed"])
        advance(1)
    return [
        {
            "defence": name,
            "label": _LABELS[name],
            "documents": tally.documents,
            "details_shown": shown[name] / details[name] if details[name] else None,
            "details_whole": whole[name] / details[name] if details[name] else None,
            **tally.to_dict(),
        }
        for name, tally in tallies.items()
        if tally.documents
    ]
