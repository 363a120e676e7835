"""Turn texts into their indexes, recover them, and measure how much comes back."""

import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

from beamstar._support.bleu import corpus_bleu
from beamstar._support.progress import Advance, no_advance
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.text import fold
from beamstar.recovery.adaptation.adapted import NO_EXAMPLES, NO_SHARED_WORD
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.cancellation import Halt, map_cancellable
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.result import Recovery

_ROUNDING = 1e-6


class SourceText(NamedTuple):
    """A text, and what an error message calls it."""

    text: str
    where: str = "a document"


class EvaluatedDocument(NamedTuple):
    """One document, and what came back from its index."""

    original: list[str]
    result: Recovery


@dataclass(frozen=True)
class Evaluation:
    """How much came back. Tokens are compared without case."""

    documents: int
    bleu: float
    """From 0 to 100."""
    exact: float
    proved: float
    seconds: float
    log_prob: float
    """The mean over documents."""
    pairs: float
    """The share of the outputs' adjacent pairs that their originals have."""
    outscored: float
    """The share of documents whose original scores above the output. Where it is high, more search
    may help; where it is low, only a better model will."""


def documents_of(lines: Iterable[str], sentences: int, name: str = "text") -> Iterator[SourceText]:
    """Join each run of `sentences` lines that are not blank. The last run may be shorter."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    while run := list(islice(numbered, sentences)):
        yield SourceText(" ".join(line for _, line in run), f"{name}, line {run[0][0]}")


def without_examples(documents: Iterable[SourceText], examples: Iterable[str]) -> list[SourceText]:
    """The documents that are not among the examples, whatever their case and marks."""
    known = set(map(_letters, examples)) - {""}
    return [document for document in documents if _letters(document.text) not in known]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, fold(text)))


def options_for(options: RecoveryOptions, sentences: int) -> RecoveryOptions:
    """Search for breaks in documents of several sentences, unless the options say otherwise."""
    return replace(options, breaks="on") if sentences > 1 and options.breaks == "auto" else options


def run_trials(
    documents: Iterable[SourceText], recoverer: Recoverer, *, true_length: bool = False
) -> Iterator[EvaluatedDocument]:
    """Recover each document from its index. With `true_length`, nothing is estimated."""
    kind, stop_words = recoverer.options.kind, frozenset(recoverer.stop_words.words)
    hides_length = kind in ("stopwords", "indicator")

    def attempt(document: SourceText, halt: Halt) -> EvaluatedDocument:
        tokens = recoverer.lm.tokenize(document.text)
        length = len(tokens) if true_length and hides_length else None
        try:
            return EvaluatedDocument(
                tokens, recoverer(index_of(tokens, kind, stop_words), halt, length)
            )
        except BeamstarError as error:
            raise BeamstarError(f"{document.where}: {error}") from error

    return map_cancellable(attempt, documents, recoverer.jobs)


def evaluate(
    trials: Iterable[EvaluatedDocument], recoverer: Recoverer, advance: Advance = no_advance
) -> Evaluation:
    """Run `trials`, which must not be empty, and sum them up. `seconds` is their time alone."""
    started, done = time.perf_counter(), []
    for trial in trials:
        done.append(trial)
        advance(1)
    seconds, count = time.perf_counter() - started, len(done)
    notes = Counter(note for trial in done for note in trial.result.notes)
    if notes[NO_EXAMPLES]:
        warnings.warn(NO_EXAMPLES, BeamstarWarning, stacklevel=2)
    if notes[NO_SHARED_WORD]:
        unshared = f"{notes[NO_SHARED_WORD]:,} of the {count:,} documents"
        message = f"the examples share no word with {unshared}, and were not used for those"
        warnings.warn(message, BeamstarWarning, stacklevel=2)
    originals = [fold(" ".join(trial.original)) for trial in done]
    outputs = [fold(trial.result.text) for trial in done]
    pairs = [[Counter(pairwise(text.split())) for text in texts] for texts in (outputs, originals)]
    right = sum((output & original).total() for output, original in zip(*pairs, strict=True))
    outscored = map_cancellable(partial(_is_outscored, recoverer), done, recoverer.jobs)
    return Evaluation(
        documents=count,
        bleu=corpus_bleu(outputs, originals, tokenized=True),
        exact=sum(map(str.__eq__, originals, outputs)) / count,
        proved=sum(trial.result.optimal for trial in done) / count,
        seconds=seconds,
        log_prob=sum(trial.result.hypotheses[0].log_prob for trial in done) / count,
        pairs=right / max(1, sum(output.total() for output in pairs[0])),
        outscored=sum(outscored) / count,
    )


def _is_outscored(recoverer: Recoverer, trial: EvaluatedDocument, halt: Halt) -> bool:
    """Whether the original scores higher, under the same objective and with its best breaks."""
    original, found = trial.original, trial.result.hypotheses[0]
    if fold(" ".join(original)) == fold(found.text):
        return False
    options = recoverer.options
    whole = RecoveryOptions(
        breaks=options.breaks,
        neural=options.neural,
        ngram_weight=options.ngram_weight,
        length=len(original),
        effort="low",
        starts_with=original,
    )
    lm = None
    if recoverer.examples is not None:  # The model that was adapted to the index, not to the text.
        index = index_of(original, options.kind, frozenset(recoverer.stop_words.words))
        lm = recoverer.builder(index, options).lm
    score = recoverer.solve(original, whole, halt, lm=lm).hypotheses[0].score
    return score > found.score + _ROUNDING
