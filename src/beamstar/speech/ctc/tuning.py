"""Finding the weights of a CTC decoder's language model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Generic, TypeVar

from numpy.typing import ArrayLike

from beamstar._support.options import check_many, checks_names
from beamstar._support.parallel import count_jobs, ordered_map
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.speech.ctc.decoder import CtcDecoder
from beamstar.speech.ctc.pyctcdecode import BeamSearchDecoderCTC
from beamstar.speech.error_rate import word_error_rate

Decoder = TypeVar("Decoder", CtcDecoder, BeamSearchDecoderCTC)

ALPHAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0)
BETAS = (-1.0, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0)


@dataclass(frozen=True)
class CtcTrial:
    """One pair of weights, and how well it did."""

    alpha: float
    """The weight of the language model."""
    beta: float
    """What each word adds."""
    word_error_rate: float
    """In percent, without case or punctuation."""


@dataclass(frozen=True)
class CtcTuning(Generic[Decoder]):
    """What `tune` found."""

    best: CtcTrial
    """The trial with the fewest errors; of equals, the nearest to the decoder's own weights."""
    trials: list[CtcTrial]
    """Every pair that was tried."""
    decoder: Decoder
    """The decoder with the best weights."""


@checks_names
def tune(
    decoder: Decoder,
    log_probs: Iterable[ArrayLike],
    references: Sequence[str],
    *,
    alphas: Iterable[float] = ALPHAS,
    betas: Iterable[float] = BETAS,
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> CtcTuning[Decoder]:
    """Try each `alpha` with each `beta`.

    Args:
        decoder: A `CtcDecoder`, or what `build_ctcdecoder` gives, with a language model.
        log_probs: A [frames, labels] matrix for each recording.
        references: What was said in each.
        alphas: The weights of the language model to try.
        betas: The bonuses for a word to try.
        jobs: The number of threads; None means all cores.
        progress: Opens a progress bar.
    """
    if not isinstance(decoder, CtcDecoder | BeamSearchDecoderCTC) or decoder.lm is None:
        raise BeamstarError(
            "tune needs a decoder with a language model, such as ctc.CtcDecoder(labels, lm)"
        )
    for name, given in [("references", references), ("alphas", alphas), ("betas", betas)]:
        check_many(name, given)
    matrices, references = list(log_probs), list(references)
    if len(matrices) != len(references):
        raise BeamstarError(f"there are {len(matrices)} matrices but {len(references)} references")
    word_error_rate(references, references)  # Any fault in them shows before the work.
    decoders = [decoder.with_weights(*weights) for weights in product(alphas, betas)]
    if not decoders:
        raise BeamstarError("give at least one alpha and one beta")

    def try_one(each: Decoder) -> CtcTrial:
        texts = map(each.text if isinstance(each, CtcDecoder) else each.decode, matrices)
        return CtcTrial(*each.weights, word_error_rate(references, list(texts)))

    def merit(trial: CtcTrial) -> tuple[float, float, float]:
        alpha, beta = decoder.weights
        return trial.word_error_rate, abs(trial.alpha - alpha), abs(trial.beta - beta)

    trials = []
    with progress("Tuning", len(decoders)) as advance:
        for trial in ordered_map(try_one, decoders, count_jobs(jobs)):
            trials.append(trial)
            advance(1)
    best = min(trials, key=merit)
    return CtcTuning(best, trials, decoder.with_weights(best.alpha, best.beta))
