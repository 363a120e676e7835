"""What is audited: an index that has been surveyed, its originals, and its documents as cases."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

from beamstar.auditing.exposure.detector import ExposureDetector
from beamstar.auditing.exposure.names import name_lists
from beamstar.auditing.fingerprint import Fingerprint, checksum, fingerprint, probe
from beamstar.auditing.index import IndexedDocument, quote
from beamstar.auditing.inference.plan import AuditPlan
from beamstar.auditing.inference.survey import survey
from beamstar.auditing.options import AuditOptions, IndexSource, ReadOptions
from beamstar.auditing.originals import Originals
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.runners.case import AuditCase
from beamstar.auditing.runners.examiner import Examiner, ExaminerSettings
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of
from beamstar.io.inputs.lists import read_list
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.options import RecoveryOptions

_IDS = 200  # The first ids, which are searched for details.


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """What to audit, and how."""

    index: IndexSource
    originals: FilePath | Iterable[str] | None
    lm: FilePath | NgramModel | None
    reading: ReadOptions
    options: AuditOptions
    recovery: RecoveryOptions
    given: frozenset[str]
    """The fields of `recovery` that the user set. The others may be inferred."""


class AuditSubject:
    def __init__(self, request: AuditRequest) -> None:
        self.request, options = request, request.options
        self._watch = _read_terms(options.watch, "watch")
        self._dictionary = _read_terms(request.reading.dictionary, "dictionary")
        self.index = open_index(request.index, request.reading)
        with options.progress("Reading", None):
            self.survey = survey(self.index.documents())
        lm, documents = load_ngram(request.lm), self.survey.documents
        kind = request.recovery.kind if "kind" in request.given else None
        self.plan = plan = AuditPlan(
            self.index, self.survey, lm, kind, self._watch + self._dictionary
        )
        self.originals = None
        if request.originals is not None:
            self.originals = Originals(
                request.originals,
                self.index,
                documents,
                plan.analyzer,
                plan.terms,
                options.originals_encoding,
            )
            plan.understated += self.originals.notes
        elif request.lm not in (None, "default"):
            plan.notes.append(
                "the estimates are calibrated for the default model, not for this one"
            )
        self.chance, self.chosen = random.Random(int(options.seed)), None
        if options.sample is not None and options.sample < documents:
            self.chosen = set(self.chance.sample(range(documents), options.sample))
        self.total = documents if self.chosen is None else len(self.chosen)

        recovery = self._resolved_options()
        detector = ExposureDetector(name_lists(), self._watch, plan.knows_language)
        ids = (each.id for each in self.survey.first[:_IDS] if isinstance(each.id, str))
        if revealing := next(filter(detector.is_revealing, ids), None):
            plan.understated.append(
                f"the documents' ids, such as {quote(revealing)}, seem to be private too, and are "
                "not in the figures"
            )
        settings = ExaminerSettings(lm, recovery, plan.analyzer, detector, plan.knows_language)
        self.neural = None if recovery.neural is None else Examiner(settings, options.jobs)
        """Examines the most exposed documents again."""
        self.examiner = Examiner(settings._replace(options=replace(recovery, neural=None)))
        self.fingerprint = self._fingerprint(lm, recovery)

    def _resolved_options(self) -> RecoveryOptions:
        """The options with their files read, so that a cluster's workers need none."""
        options = replace(self.request.recovery, kind=self.plan.kind)
        stop_words = load_stop_words(options.stop_words)
        if "stop_words" not in self.request.given and self.plan.stop_words:
            one_word = [word for word in self.plan.stop_words if len(word.split()) == 1]
            stop_words = StopWords(load_stop_words(one_word).words, built_in=True)
        estimator = options.estimator and load_estimator(options.estimator)
        return replace(options, stop_words=stop_words, estimator=estimator)  # type: ignore[arg-type]

    def _fingerprint(self, lm: NgramModel, recovery: RecoveryOptions) -> Fingerprint:
        index, plan, options = self.index, self.plan, self.request.options
        scorer = self.neural and self.neural.searches.neural
        inferred: list[object] = [plan.has_pairs, index.idf and checksum(ascii(index.idf))]
        inferred += [bool(plan.is_binary), plan.drops_stop_words, plan.analyzer.description]
        inputs = {
            "index": [self.survey.digest, *inferred],
            "originals": self.originals and self.originals.digest,
            "sample": self.chosen and [self.total, int(options.seed)],
            "default_model": self.request.lm in (None, "default"),
            "watch": checksum(ascii(self._watch)) if self._watch else None,
            "dictionary": checksum(ascii(self._dictionary)) if self._dictionary else None,
            "stemmer": self.request.reading.stemmer,
            "neural_budget": int(options.neural_budget) if scorer else None,
            "neural_model": probe(scorer) if scorer else None,
        }
        return fingerprint(inputs, lm, recovery, self.request.given)

    def places(self) -> Sequence[int]:
        """Those of the documents that are audited."""
        return range(self.total) if self.chosen is None else sorted(self.chosen)

    def ids(self, places: set[int] | None) -> Iterator[int | str]:
        documents = enumerate(self.index.documents())
        return (each.id for place, each in documents if places is None or place in places)

    def cases(self, places: set[int] | None, done: int = 0) -> Iterator[AuditCase]:
        """The documents at `places`, or all, after the first `done` of them."""
        follow = self.plan.order.follow() if self.plan.order else None
        rows = zip(self.index.documents(), self.originals or repeat(None), strict=False)
        for place, (document, text) in enumerate(rows):
            terms = self.plan.terms(document)
            ordered = follow(terms) if follow else []  # It must see every row.
            if places is None or place in places:
                done -= 1
                if done < 0:
                    yield self._case(document, terms, ordered, text)

    def _case(
        self, document: IndexedDocument, terms: Sequence[str], ordered: list[str], text: str | None
    ) -> AuditCase:
        plan, problem = self.plan, None
        # A list in the order of the text that names a word twice is the text itself.
        is_list = len(ordered) == len(terms) > len(set(terms)) and set(document.values) == {1}
        is_sequence = document.is_sequence or (is_list and not plan.drops_stop_words)
        try:
            if is_sequence:
                evidence = Evidence(words={}, alternatives=plan.analyzer.alternatives(terms))
            else:
                evidence = plan.evidence(document, ordered)
        except BeamstarError as error:
            evidence, problem = Evidence(words={}), str(error)
        return AuditCase(
            document.id,
            evidence,
            ordered if is_list else terms,
            text,
            self.originals.tokens(text, terms) if self.originals and text is not None else None,
            is_binary=bool(plan.is_binary),
            drops_stop_words=plan.drops_stop_words,
            length=document.length,
            is_sequence=is_sequence,
            problem=problem,
        )


def _read_terms(source: FilePath | Iterable[str] | None, option: str) -> list[str]:
    if isinstance(source, str | os.PathLike):
        if not os.path.exists(source):
            raise BeamstarError(f"{name_of(source)}: no such file; {option} is a file or a list")
        if not (terms := read_list(source)):
            raise BeamstarError(f"{name_of(source)}: the file lists nothing")
        return terms
    terms = list(source) if isinstance(source, Iterable) else [] if source is None else [source]
    if not all(isinstance(term, str) for term in terms):
        raise BeamstarError(f"{option} must be a file's name, or a list of strings")
    return terms
