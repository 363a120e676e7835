"""What would help: the same texts, indexed in ways that give less away."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from beamstar._support.progress import Advance
from beamstar.auditing.measures.overlap import OverlapTotals
from beamstar.auditing.records import AuditedDocument, DefenceRow
from beamstar.auditing.tasks import DocumentTask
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


def limit_sample(tasks: Iterable[DocumentTask], size: int) -> list[DocumentTask]:
    """The first usable tasks, until they hold the words of `size` typical documents."""
    sample: list[DocumentTask] = []
    words = 0
    for task in tasks:
        is_usable = not (task.problem or task.is_example)
        if task.original and is_usable and len(task.original) <= MAX_WORDS:
            if len(sample) >= MERGED and words >= size * _WORDS_A_DOCUMENT:
                break
            sample.append(task)
            words += len(task.original)
    return sample


def make_trials(
    sample: list[DocumentTask], stop_words: Iterable[str], frequencies: Mapping[str, int]
) -> list[DocumentTask]:
    """The tasks to recover. Each one's id names its defence, which is applied to plain counts."""
    trials, stops = [task._replace(id="none") for task in sample], frozenset(stop_words)
    for task in sample:
        tokens = list(map(fold, task.original or []))
        common = [token for token in tokens if frequencies[token] >= RARE]
        trials += [
            _trial("counts", tokens, [task]),
            _trial("stopwords", (t for t in tokens if t not in stops), [task]),
            _trial("indicator", dict.fromkeys(tokens).keys(), [task]),
            _trial("rare", common, [task]),
        ]
    for start in range(0, max(len(sample) - MERGED + 1, len(sample) > 1), MERGED):
        tasks = sample[start : start + MERGED]
        trials.append(
            _trial("merged", (fold(t) for task in tasks for t in task.original or []), tasks)
        )
    return trials


def _trial(defence: str, words: Iterable[str], tasks: list[DocumentTask]) -> DocumentTask:
    counts = Counter(words)
    return DocumentTask(
        defence,
        Evidence(words=counts),
        list(counts),
        "\n".join(task.text or "" for task in tasks),
        [token for task in tasks for token in task.original or []],
        is_binary=defence == "indicator",
        drops_stop_words=defence == "stopwords",
        is_analyzed=False,
    )


def summarize_trials(records: Iterator[AuditedDocument], advance: Advance) -> list[DefenceRow]:
    tallies = {name: OverlapTotals() for name in _LABELS}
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
