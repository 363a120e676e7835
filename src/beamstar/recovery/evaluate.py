"""Turn texts into their indexes, recover them, and measure how much comes back."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from beamstar._support.bleu import corpus_bleu
from beamstar._support.progress import Advance, no_advance
from beamstar.errors import BeamstarError
from beamstar.ngram.text import fold
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.cancellation import Halt, map_cancellable
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.result import Recovery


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


def documents_of(lines: Iterable[str], sentences: int, name: str = "text") -> Iterator[SourceText]:
    """Join each run of `sentences` lines that are not blank. The last run may be shorter."""
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    while run := list(islice(numbered, sentences)):
        yield SourceText(" ".join(line for _, line in run), f"{name}, line {run[0][0]}")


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


def evaluate(trials: Iterable[EvaluatedDocument], advance: Advance = no_advance) -> Evaluation:
    """Run `trials`, which must not be empty, and sum them up."""
    started = time.perf_counter()
    originals, outputs, proved, log_prob = [], [], 0, 0.0
    for original, result in trials:
        originals.append(fold(" ".join(original)))
        outputs.append(fold(result.text))
        proved += result.optimal
        log_prob += result.hypotheses[0].log_prob
        advance(1)
    seconds, count = time.perf_counter() - started, len(originals)
    exact = sum(map(str.__eq__, originals, outputs))
    return Evaluation(
        count,
        corpus_bleu(outputs, originals, tokenized=True),
        exact / count,
        proved / count,
        seconds,
        log_prob / count,
    )
