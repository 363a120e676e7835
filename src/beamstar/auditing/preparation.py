"""Everything that an audit reads and infers before it recovers the first document."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import NamedTuple

from beamstar.auditing.analyzers.base import UNSPACED, pieces_of
from beamstar.auditing.analyzers.dictionary import commonest_words
from beamstar.auditing.exposure.detector import AllowList, ExposureDetector
from beamstar.auditing.exposure.names import name_lists
from beamstar.auditing.exposure.watchlist import Watchlist, split_terms
from beamstar.auditing.fingerprint import Fingerprint, checksum, fingerprint, sample_scores
from beamstar.auditing.index import IndexedDocument
from beamstar.auditing.inference.positions import TokenSequence, sequence_of
from beamstar.auditing.inference.profile import IndexProfile
from beamstar.auditing.options import AuditOptions
from beamstar.auditing.originals import Originals, OriginalTexts, words_of
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.readers.options import IndexSource, ReadOptions
from beamstar.auditing.runners.auditor import AuditorSettings, DocumentAuditor
from beamstar.auditing.statistics import collect_statistics
from beamstar.auditing.tasks import DocumentTask
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_list
from beamstar.io.texts import read_texts
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.options import RecoveryOptions

_TEMPLATED = (
    "its rows look templated, as logs and forms do, and a recipient who knows a few of them "
    "rebuilds the others far better; --originals or --examples measures that"
)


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
        reading, recovery, options = self.reading, self.recovery, self.options
        given: list[object] = [self.index, self.originals, self.lm, options.watch, options.allow]
        given += [reading.vocabulary, reading.idf, reading.dictionary]
        given += [recovery.estimator, recovery.stop_words, recovery.examples]
        given += recovery.stop_words.split("+") if isinstance(recovery.stop_words, str) else []
        return [each for each in given if isinstance(each, str | os.PathLike)]


class IndexRow(NamedTuple):
    position: int
    document: IndexedDocument
    terms: Sequence[str]  # As the analyzer names them.
    ordered: list[str]  # Those whose order of first occurrence is known.
    text: str | None  # Its original.


class PreparedAudit:
    """An opened index with its profile and originals. It makes a task of each document."""

    def __init__(self, request: AuditRequest) -> None:
        self.request, options, files = request, request.options, request.files
        self._lists = {
            "watch": _read_terms(options.watch, "watch", files),
            "allow": _read_terms(options.allow, "allow", files),
            "dictionary": _read_terms(request.reading.dictionary, "dictionary", files),
            "examples": _read_examples(request.recovery.examples, files),
        }
        texts = None
        if request.originals is not None:
            encoding = options.originals_encoding or files.encoding
            texts = OriginalTexts(request.originals, replace(files, encoding=encoding))
        with _proving_nothing(request.index):
            self.index = open_index(request.index, request.reading)
            with options.progress("Reading", None):
                self.stats = collect_statistics(self.index.documents())
        lm, documents = load_ngram(request.lm), self.stats.documents
        watch = Watchlist(self._lists["watch"], name_lists())
        with _proving_nothing(request.index):
            self.profile = profile = self._infer_profile(lm, watch.guesses(), texts)
        watch.is_english = profile.is_english
        self.detector = ExposureDetector(name_lists(), watch, AllowList(self._lists["allow"]))
        self.examples = self._usable_examples()
        """The texts that the recipient knows, as the user gave them."""
        self._known = {tuple(pieces_of(text)) for text in self.examples}
        self.originals = None
        if texts is not None and profile.is_readable:
            self.originals = Originals(
                texts, self.index, documents, profile.analyzer, profile.terms
            )
            profile.understated += self.originals.notes
        elif texts is not None:
            profile.notes.append("the originals were not used, since no term matches their words")
        elif request.lm not in (None, "default"):
            profile.notes.append(
                "the estimates are calibrated for the default model, not for this one"
            )
        if profile.is_templated and not (self.originals or self.examples):
            profile.understated.append(_TEMPLATED)
        self.rng, self.chosen = random.Random(int(options.seed)), None
        if options.sample is not None and options.sample < documents:
            self.chosen = set(self.rng.sample(range(documents), options.sample))
        self.total = documents if self.chosen is None else len(self.chosen)

        recovery = self._resolved_options()
        settings = AuditorSettings(
            lm, recovery, profile.analyzer, self.detector, profile.knows_language
        )
        self.neural = None if recovery.neural is None else DocumentAuditor(settings, options.jobs)
        """Recovers the most exposed documents again, with the neural model."""
        self.auditor = DocumentAuditor(settings._replace(options=replace(recovery, neural=None)))
        self.fingerprint = self._fingerprint(lm, recovery)

    def _infer_profile(
        self, lm: NgramModel, guesses: list[str], texts: OriginalTexts | None
    ) -> IndexProfile:
        request, known = self.request, words_of(self._lists["examples"])
        extra = [*guesses, *self._lists["dictionary"]]

        def every_word() -> Iterable[str]:
            own = words_of(chain(extra, texts or ()))
            return chain(commonest_words(lm), name_lists().words(), known, own)

        kind = request.recovery.kind if "kind" in request.given else None
        profile = IndexProfile(self.index, self.stats, lm, kind, known, extra, every_word)
        profile.analyzer.expect(guesses)
        return profile

    def _usable_examples(self) -> list[str]:
        if self.request.recovery.examples is None:
            return []
        examples = [text for text in self._lists["examples"] if text.strip()]
        words = set(pieces_of(" ".join(examples)))
        if not words:
            self.profile.notes.append("the examples have no words, so they were not used")
        elif words.isdisjoint(self._indexed_words()):
            self.profile.notes.append(
                "the examples share no word with the index, so they were not used"
            )
        else:
            return examples
        return []

    def _indexed_words(self) -> list[str]:
        terms = list(self.stats.frequencies)
        terms += [f"#-{term[1:]}" for term in terms] if self.index.hashing else []
        forms = self.profile.analyzer.alternatives(terms).values()
        return pieces_of(" ".join(chain(terms, *forms)))

    def _resolved_options(self) -> RecoveryOptions:
        """The options with their files read, so that a cluster's workers need none."""
        examples = [self.example_tokens(text) for text in self.examples] or None
        options = replace(self.request.recovery, kind=self.profile.kind, examples=examples)
        stop_words = load_stop_words(options.stop_words, self.request.files)
        if "stop_words" not in self.request.given and self.profile.stop_words:
            one_word = [word for word in self.profile.stop_words if len(word.split()) == 1]
            stop_words = StopWords(load_stop_words(one_word).words, built_in=True)
        estimator = options.estimator and load_estimator(options.estimator)
        return replace(options, stop_words=stop_words, estimator=estimator)

    def example_tokens(self, text: str) -> str:
        """An example, cut as the index's texts were, where that is known."""
        if self.originals and not UNSPACED.search(text):
            return " ".join(self.originals.tokens(text, ()))
        is_usable = self.index.hashing or not self.profile.analyzer.description
        return " ".join(self.index.tokenize(text)) if self.index.tokenize and is_usable else text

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
            **{name: checksum(ascii(each)) if each else None for name, each in self._lists.items()},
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

    def rows(self, positions: set[int] | None) -> Iterator[IndexRow]:
        """The rows at `positions`, or all."""
        tracker = self.profile.order.tracker() if self.profile.order else None
        rows = zip(self.index.documents(), self.originals or repeat(None), strict=False)
        for position, (document, text) in enumerate(rows):
            terms = self.profile.terms(document)
            ordered = tracker(terms) if tracker else []  # It must see every row.
            if positions is None or position in positions:
                yield IndexRow(position, document, terms, ordered, text)

    def tasks(self, positions: set[int] | None, done: int = 0) -> Iterator[DocumentTask]:
        """The documents at `positions`, or all, after the first `done` of them."""
        return (self.task(row, self.profile) for row in islice(self.rows(positions), done, None))

    def task(self, row: IndexRow, profile: IndexProfile) -> DocumentTask:
        _, document, terms, ordered, text = row
        problem = sequence = None
        # Tokens that are stored in reading order, repeats included, are the text itself.
        is_list = len(ordered) == len(terms) > len(set(terms)) and set(document.values) == {1}
        if document.is_sequence:
            lm, fills_gaps = (
                self.auditor.lm,
                bool(profile.stop_words) or "stop_words" in self.request.given,
            )
            sequence = sequence_of(document, list(terms), profile.analyzer, lm, fills_gaps)
        elif is_list and not profile.drops_stop_words:
            sequence = TokenSequence([*ordered])
        try:
            if sequence:
                evidence = Evidence(words={}, alternatives=profile.analyzer.alternatives(terms))
            else:
                evidence = profile.evidence(document, ordered)
        except BeamstarError as error:
            evidence, problem = Evidence(words={}), str(error)
        return DocumentTask(
            document.id,
            evidence,
            terms,
            text,
            self.originals.tokens(text, terms) if self.originals and text is not None else None,
            is_binary=bool(profile.is_binary),
            drops_stop_words=profile.drops_stop_words,
            length=document.length,
            sequence=sequence,
            is_example=bool(self._known and text and tuple(pieces_of(text)) in self._known),
            problem=problem,
        )


@contextmanager
def _proving_nothing(source: IndexSource) -> Iterator[None]:
    """A refusal must not be taken for a finding that the index holds nothing."""
    try:
        yield
    except BeamstarError as error:
        if isinstance(source, str | os.PathLike) and not os.path.exists(source):
            raise
        raise BeamstarError(
            f"{error}. The index was not audited, which shows nothing about whether it is safe"
        ) from error


def _read_examples(source: object, files: FileOptions) -> list[str]:
    if isinstance(source, str | os.PathLike):
        return list(read_texts(source, files))
    return list(source) if isinstance(source, Iterable) else []


def _read_terms(
    source: FilePath | Iterable[str] | None, option: str, files: FileOptions
) -> list[str]:
    if isinstance(source, str | os.PathLike):
        if not os.path.exists(source):
            raise BeamstarError(f"{name_of(source)}: no such file; {option} is a file or a list")
        terms = read_list(source, files)
        if option != "allow" and not any(map(split_terms, terms)):
            raise BeamstarError(f"{name_of(source)}: the file lists nothing")
        return terms
    terms = list(source) if isinstance(source, Iterable) else [] if source is None else [source]
    if not all(isinstance(term, str) for term in terms):
        raise BeamstarError(f"{option} must be a file's name, or a list of strings")
    return terms
