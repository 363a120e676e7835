"""`tune`: which beam width and alpha to use."""

import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sacrebleu.metrics import CHRF
from scipy.optimize import nnls

from beamstar._support.bleu import ORDER, bleu_of, bleu_statistics
from beamstar._support.options import (
    check_callable,
    check_many,
    check_number,
    check_whole,
    checks_names,
)
from beamstar._support.progress import Advance, no_advance
from beamstar.analysis.forced_decoding import paired
from beamstar.analysis.memo import Memo
from beamstar.errors import BeamstarError
from beamstar.search.beam.input_search import SPELLINGS
from beamstar.search.beam.search import beam_results
from beamstar.search.defaults import Stop
from beamstar.search.observer import Observer
from beamstar.search.options import (
    MAX_WIDTH,
    TUNING_ALPHAS,
    TUNING_WIDTHS,
    BeamOptions,
    Normalization,
)
from beamstar.search.problem import check_arguments, defaults_of
from beamstar.search.result import Json
from beamstar.search.scorer import Input, Scorer

_RESAMPLES = 1000


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One setting on the whole development set."""

    beam_width: int
    alpha: float
    bleu: float
    chrf: float
    length_ratio: float
    """The outputs' words over the references'."""
    expanded: int
    """The prefixes that this setting alone would have the model score."""
    seconds: float
    """An estimate for this setting alone, one input at a time."""
    within_noise: bool
    """Whether the best setting fails to beat it in over 5% of paired resamples."""


@dataclass(frozen=True)
class Tuning:
    """What `tune` found."""

    trials: list[Trial]
    """One for each width and alpha."""
    inputs: int
    """Their number."""
    expanded: int
    """The prefixes that the model did score, for all settings together."""
    measure: Literal["bleu", "chrf"] = "bleu"
    """What the settings are compared by: chrF where the texts are too short for BLEU's 4-grams."""

    @property
    def best(self) -> Trial:
        """The setting that is best by `measure`."""
        return max(self.trials, key=lambda trial: (self._quality(trial), -trial.expanded))

    @property
    def recommended(self) -> Trial:
        """The narrowest beam within noise of the best, with its best alpha."""
        good = [trial for trial in self.trials if trial.within_noise]
        return min(good, key=lambda t: (t.beam_width, -self._quality(t), t.expanded))

    def _quality(self, trial: Trial) -> float:
        return trial.bleu if self.measure == "bleu" else trial.chrf

    def to_dict(self) -> dict[str, Json]:
        """The fields, as `--json` prints them."""
        return asdict(self) | {"best": asdict(self.best), "recommended": asdict(self.recommended)}


@dataclass
class _SweptSetting:
    options: BeamOptions
    outputs: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # of each call
    own_seconds: float = 0.0  # outside the model


@checks_names
def tune(
    scorer: Scorer,
    inputs: Iterable[Input],
    references: Iterable[str],
    *,
    widths: Iterable[int] = TUNING_WIDTHS,
    alphas: Iterable[float] = TUNING_ALPHAS,
    progress: Advance = no_advance,
    n_best: int = BeamOptions.n_best,
    normalization: Normalization = BeamOptions.normalization,
    reward: float = BeamOptions.reward,
    min_length: int | None = None,
    max_length: int | None = None,
    stop: Stop | None = None,
    max_rows: int = BeamOptions.max_rows,
    observer: Observer | None = None,
    batch_size: int = BeamOptions.batch_size,
    diversity: float = BeamOptions.diversity,
    seed: int = BeamOptions.seed,
) -> Tuning:
    """Run `beam_search` at each width and alpha, and score its outputs. No prefix is scored twice.

    Args:
        scorer: The model.
        inputs: One entry for each search, such as a prompt or a source sentence.
        references: The right output for each input.
        widths: The beam widths to try.
        alphas: The length normalisations to try with each width.
        progress: Called with 1 after each input.
        n_best: The most hypotheses in each result.
        normalization: What the log-probability of T tokens is divided by: `T ** alpha` (`power`),
            or `((5 + T) / 6) ** alpha` (`gnmt`).
        reward: Added to the score for each token.
        min_length: The fewest tokens before the end token. None is the model's own setting.
        max_length: The most tokens to generate, with the end token. None is the model's own
            setting.
        stop: When an input is closed. `safe`: when no prefix could enter the n-best list at any
            length. `transformers`: as `generate` does. `first`: once `beam_width` have finished.
            `auto`: for a Hugging Face model, as soon as either of the first two would, and without
            following loops; otherwise `safe`. `reply`: as `auto`, and soon after the answer, which
            streams. None is the model's own setting: `reply` for a chat model, and usually `auto`.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: Called with a `Step` after each step of each search.
        batch_size: Has no effect: inputs are searched one at a time.
        diversity: Has no effect.
        seed: Has no effect.
    """
    base = BeamOptions.with_defaults(defaults_of(scorer), locals())
    runs = [_SweptSetting(options) for options in _sweep(base, widths, alphas)]
    check_callable("progress", progress)
    inputs = check_arguments(scorer, inputs)
    references = paired(inputs, references)
    if not all(isinstance(reference, str) for reference in references):
        raise BeamstarError("BLEU needs references that are text")
    if not any(map(str.strip, references)):
        raise BeamstarError("every reference is blank")
    widest = max(runs[-1].options.beam_width, SPELLINGS * n_best if n_best > 1 else 1)
    memo, first_calls = Memo(scorer, widest), []
    for index, input in enumerate(inputs):
        memo.set_input(input)
        first_calls.append(len(memo.calls))
        for run in runs:
            _search(memo, input, index, run)
        progress(1)
    seconds = _model_seconds(memo.calls, first_calls)
    statistics = [bleu_statistics(run.outputs, references) for run in runs]
    chrfs = [CHRF().corpus_score(run.outputs, [references]).score for run in runs]
    draws = np.random.default_rng(0).multinomial(
        len(inputs), np.full(len(inputs), 1 / len(inputs)), _RESAMPLES
    )
    if by_bleu := _suits_bleu(statistics):
        resampled = [[bleu_of(sums) for sums in draws @ counts] for counts in statistics]
        close = _within_noise(resampled, [bleu_of(counts.sum(0)) for counts in statistics])
    else:
        close = _within_noise([draws @ _chrfs(run.outputs, references) for run in runs], chrfs)
    trials = [
        Trial(
            beam_width=run.options.beam_width,
            alpha=run.options.alpha,
            bleu=bleu_of(counts.sum(0), effective_order=not by_bleu),
            chrf=chrf,
            length_ratio=float(counts[:, 0].sum() / max(counts[:, 1].sum(), 1)),
            expanded=sum(run.rows),
            seconds=run.own_seconds + seconds(run.rows),
            within_noise=is_close,
        )
        for run, counts, chrf, is_close in zip(runs, statistics, chrfs, close, strict=True)
    ]
    expanded = sum(rows for rows, _ in memo.calls)
    return Tuning(trials, len(inputs), expanded, "bleu" if by_bleu else "chrf")


def _sweep(base: BeamOptions, widths: Iterable[int], alphas: Iterable[float]) -> list[BeamOptions]:
    """Each distinct pair, narrowest first."""
    check_many("widths", widths)
    check_many("alphas", alphas)
    widths = sorted({check_whole("each width", width, 1, MAX_WIDTH) for width in widths})
    alphas = sorted({check_number("each alpha", alpha) for alpha in alphas})
    if not widths or not alphas:
        raise BeamstarError("tune needs at least one width and one alpha")
    return [replace(base, beam_width=width, alpha=alpha) for width in widths for alpha in alphas]


def _search(memo: Memo, input: Input, index: int, run: _SweptSetting) -> None:
    memo.requested_rows, before, began = run.rows, memo.seconds, time.perf_counter()
    ((_, result),) = beam_results(memo, [input], run.options, index)
    run.own_seconds += time.perf_counter() - began - (memo.seconds - before)
    run.outputs.append(result.text.strip())


def _model_seconds(
    calls: list[tuple[int, float]], first_calls: list[int]
) -> Callable[[list[int]], float]:
    """The time of some calls: each input's first as measured, the rest by a line fitted to rows."""
    rows, seconds = np.array(calls).T
    later = np.delete(np.stack([np.ones_like(rows), rows, seconds], axis=1), first_calls, axis=0)
    line = nnls(later[:, :2], later[:, 2])[0] if len(later) else np.zeros(2)
    reading, inputs = seconds[first_calls].sum(), len(first_calls)
    return lambda asked: float(reading + line @ [len(asked) - inputs, sum(asked) - inputs])


def _suits_bleu(statistics: list[NDArray[np.int64]]) -> bool:
    """Whether most references have a 4-gram, and some setting's BLEU is not 0."""
    have_ngrams = np.median(statistics[0][:, 1]) >= ORDER
    return bool(have_ngrams) and any(bleu_of(counts.sum(0)) for counts in statistics)


def _chrfs(outputs: list[str], references: list[str]) -> list[float]:
    metric = CHRF()
    return [metric.sentence_score(o, [r]).score for o, r in zip(outputs, references, strict=True)]


def _within_noise(resampled: ArrayLike, scores: list[float]) -> list[bool]:
    """Paired bootstrap resampling (Koehn 2004), [settings, draws], against the best of `scores`."""
    rows = np.asarray(resampled)
    return ((rows >= rows[np.argmax(scores)]).mean(axis=1) > 0.05).tolist()
