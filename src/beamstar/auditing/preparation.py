"""Everything that an audit reads and infers before it recovers the first document."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

from beamstar.auditing.exposure.detector import ExposureDetector
from beamstar.auditing.exposure.names import name_lists
from beamstar.auditing.fingerprint import Fingerprint, checksum, fingerprint, sample_scores
from beamstar.auditing.index import IndexedDocument, quote
from beamstar.auditing.inference.profile import IndexProfile
from beamstar.auditing.options import AuditOptions
from beamstar.auditing.originals import Originals
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.readers.options import IndexSource, ReadOptions
from beamstar.auditing.runners.auditor import AuditorSettings, DocumentAuditor
from beamstar.auditing.statistics import collect_statistics
from beamstar.auditing.tasks import DocumentTask
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_list
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.options import RecoveryOptions

_IDS_CHECKED = 200  # The first ids, which are searched for details.


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """What to audit, and how."""

    index: IndexSource
    originals: FilePath | Iterable[str] | None
    lm: FilePath | NgramModel | None
    files: FileOptions
    reading: ReadOptions
    options: AuditOptions
    recovery: RecoveryOptions
    given: frozenset[str]
    """The fields of `recovery` that the user set. The others may be inferred."""

    def inputs(self) -> list[FilePath]:
        """Each file that the audit may read."""
        reading, recovery = self.reading, self.recovery
        given = [self.index, self.originals, self.lm, self.options.watch, recovery.estimator]
        given += [reading.vocabulary, reading.idf, reading.dictionary, recovery.stop_words]
        given += recovery.stop_words.split("+") if isinstance(recovery.stop_words, str) else []
        return [each for each in given if isinstance(each, str | os.PathLike)]


class PreparedAudit:
    """An opened index with its profile and originals. It makes a task of each document."""

    def __init__(self, request: AuditRequest) -> None:
        self.request, options, files = request, request.options, request.files
        self._watch = _read_terms(options.watch, "watch", files)
        self._dictionary = _read_terms(request.reading.dictionary, "dictionary", files)
        self.index = open_index(request.index, request.reading)
        with options.progress("Reading", None):
            self.stats = collect_statistics(self.index.documents())
        lm, documents = load_ngram(request.lm), self.stats.documents
        kind = request.recovery.kind if "kind" in request.given else None
        self.profile = profile = IndexProfile(
            self.index, self.stats, lm, kind, self._watch + self._dictionary
        )
        self.originals = None
        if request.originals is not None:
            self.originals = Originals(
                request.originals,
                self.index,
                documents,
                profile.analyzer,
                profile.terms,
                replace(files, encoding=options.originals_encoding or files.encoding),
            )
            profile.understated += self.originals.notes
        elif request.lm not in (None, "default"):
            profile.notes.append(
                "the estimates are calibrated for the default model, not for this one"
            )
        self.rng, self.chosen = random.Random(int(options.seed)), None
        if options.sample is not None and options.sample < documents:
            self.chosen = set(self.rng.sample(range(documents), options.sample))
        self.total = documents if self.chosen is None else len(self.chosen)

        recovery = self._resolved_options()
        detector = ExposureDetector(name_lists(), self._watch, profile.knows_language)
        ids = (each.id for each in self.stats.first[:_IDS_CHECKED] if isinstance(each.id, str))
        if revealing := next(filter(detector.is_revealing, ids), None):
            profile.understated.append(
                f"the documents' ids, such as {quote(revealing)}, seem to be private too, and are "
                "not in the figures"
            )
        settings = AuditorSettings(lm, recovery, profile.analyzer, detector, profile.knows_language)
        self.neural = None if recovery.neural is None else DocumentAuditor(settings, options.jobs)
        """Recovers the most exposed documents again, with the neural model."""
        self.auditor = DocumentAuditor(settings._replace(options=replace(recovery, neural=None)))
        self.fingerprint = self._fingerprint(lm, recovery)

    def _resolved_options(self) -> RecoveryOptions:
        """The options with their files read, so that a cluster's workers need none."""
        options = replace(self.request.recovery, kind=self.profile.kind)
        stop_words = load_stop_words(options.stop_words, self.request.files)
        if "stop_words" not in self.request.given and self.profile.stop_words:
            one_word = [word for word in self.profile.stop_words if len(word.split()) == 1]
            stop_words = StopWords(load_stop_words(one_word).words, built_in=True)
        estimator = options.estimator and load_estimator(options.estimator)
        return replace(options, stop_words=stop_words, estimator=estimator)  # type: ignore[arg-type]

    def _fingerprint(self, lm: NgramModel, recovery: RecoveryOptions) -> Fingerprint:
        index, profile, options = self.index, self.profile, self.request.options
        scorer = self.neural and self.neural.recoverer.neural
        inferred: list[object] = [profile.has_pairs, index.idf and checksum(ascii(index.idf))]
        inferred += [
            bool(profile.is_binary),
            profile.drops_stop_words,
            profile.analyzer.description,
        ]
        inputs = {
            "index": [self.stats.digest, *inferred],
            "originals": self.originals and self.originals.digest,
            "sample": self.chosen and [self.total, int(options.seed)],
            "default_model": self.request.lm in (None, "default"),
            "watch": checksum(ascii(self._watch)) if self._watch else None,
            "dictionary": checksum(ascii(self._dictionary)) if self._dictionary else None,
            "stemmer": self.request.reading.stemmer,
            "neural_budget": int(options.neural_budget) if scorer else None,
            "neural_model": sample_scores(scorer) if scorer else None,
        }
        return fingerprint(inputs, lm, recovery, self.request.given)

    def positions(self) -> Sequence[int]:
        """The row numbers of the documents that are audited."""
        return range(self.total) if self.chosen is None else sorted(self.chosen)

    def ids(self, positions: set[int] | None) -> Iterator[int | str]:
        documents = enumerate(self.index.documents())
        return (
            each.id for position, each in documents if positions is None or position in positions
        )

    def tasks(self, positions: set[int] | None, done: int = 0) -> Iterator[DocumentTask]:
        """The documents at `positions`, or all, after the first `done` of them."""
        tracker = self.profile.order.tracker() if self.profile.order else None
        rows = zip(self.index.documents(), self.originals or repeat(None), strict=False)
        for position, (document, text) in enumerate(rows):
            terms = self.profile.terms(document)
            ordered = tracker(terms) if tracker else []  # It must see every row.
            if positions is None or position in positions:
                done -= 1
                if done < 0:
                    yield self._task(document, terms, ordered, text)

    def _task(
        self, document: IndexedDocument, terms: Sequence[str], ordered: list[str], text: str | None
    ) -> DocumentTask:
        profile, problem = self.profile, None
        # Tokens that are stored in reading order, repeats included, are the text itself.
        is_list = len(ordered) == len(terms) > len(set(terms)) and set(document.values) == {1}
        is_sequence = document.is_sequence or (is_list and not profile.drops_stop_words)
        try:
            if is_sequence:
                evidence = Evidence(words={}, alternatives=profile.analyzer.alternatives(terms))
            else:
                evidence = profile.evidence(document, ordered)
        except BeamstarError as error:
            evidence, problem = Evidence(words={}), str(error)
        return DocumentTask(
            document.id,
            evidence,
            ordered if is_list else terms,
            text,
            self.originals.tokens(text, terms) if self.originals and text is not None else None,
            is_binary=bool(profile.is_binary),
            drops_stop_words=profile.drops_stop_words,
            length=document.length,
            is_sequence=is_sequence,
            problem=problem,
        )


def _read_terms(
    source: FilePath | Iterable[str] | None, option: str, files: FileOptions
) -> list[str]:
    if isinstance(source, str | os.PathLike):
        if not os.path.exists(source):
            raise BeamstarError(f"{name_of(source)}: no such file; {option} is a file or a list")
        if not (terms := read_list(source, files)):
            raise BeamstarError(f"{name_of(source)}: the file lists nothing")
        return terms
    terms = list(source) if isinstance(source, Iterable) else [] if source is None else [source]
    if not all(isinstance(term, str) for term in terms):
        raise BeamstarError(f"{option} must be a file's name, or a list of strings")
    return terms
