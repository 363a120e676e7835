"""What would help: the same texts, indexed in ways that give less away."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

from beamstar.auditing.examiner import AuditCase
from beamstar.auditing.measures.overlap import Tally
from beamstar.ngram.text import fold
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.options import MAX_WORDS
from beamstar.report.audit.records import AuditedDocument, DefenceRow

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
    originals = [case.original or [] for case in sample]
    for tokens in originals:
        for kind in ("counts", "stopwords", "indicator"):
            trials.append(AuditCase(kind, kind, index_of(tokens, kind, stops), tokens))
        common = Counter(token for token in tokens if frequencies[fold(token)] >= RARE)
        trials.append(AuditCase("rare", "counts", common, tokens))
    for start in range(0, max(len(originals) - MERGED + 1, len(originals) > 1), MERGED):
        tokens = list(chain.from_iterable(originals[start : start + MERGED]))
        trials.append(AuditCase("merged", "counts", Counter(tokens), tokens))
    return trials


def sum_up(records: Iterator[AuditedDocument], advance: Callable[[int], None]) -> list[DefenceRow]:
    tallies = {name: Tally() for name in _LABELS}
    for record in records:
        if measures := record.get("measures"):
            tallies[str(record["id"])].add(measures, measures["original_length"])
        advance(1)
    return [
        {"defence": name, "label": _LABELS[name], "documents": tally.documents, **tally.to_dict()}
        for name, tally in tallies.items()
        if tally.documents
    ]
