"""`tune`: which beam width and alpha to use."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import CHRF
from scipy.optimize import nnls

from beamstar._support.bleu import bleu_of, bleu_statistics
from beamstar._support.progress import Advance, no_advance
from beamstar.analysis.forced_decoding import paired
from beamstar.analysis.memo import Memo
from beamstar.errors import BeamstarError
from beamstar.search.beam.search import beam_results
from beamstar.search.options import BeamOptions
from beamstar.search.problem import check_arguments
from beamstar.search.scorer import Scorer

WIDTHS, ALPHAS = (1, 2, 4, 8, 16), (0.0, 0.7, 1.0)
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
    trials: list[Trial]
    inputs: int
    expanded: int
    """The prefixes that the model did score, for all settings together."""

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: (trial.bleu, -trial.expanded))

    @property
    def recommended(self) -> Trial:
        """The narrowest beam within noise of the best BLEU, with its best alpha."""
        good = [trial for trial in self.trials if trial.within_noise]
        return min(good, key=lambda trial: (trial.beam_width, -trial.bleu, trial.expanded))

    def to_dict(self) -> dict[str, Any]:
        """The fields, as `--json` prints them."""
        return asdict(self) | {"best": asdict(self.best), "recommended": asdict(self.recommended)}


@dataclass
class _Run:
    options: BeamOptions
    outputs: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # of each call
    own_seconds: float = 0.0  # outside the model


def tune(
    scorer: Scorer,
    inputs: Sequence[Any],
    references: Sequence[str],
    *,
    widths: Sequence[int] = WIDTHS,
    alphas: Sequence[float] = ALPHAS,
    progress: Advance = no_advance,
    **options: Any,
) -> Tuning:
    """Run `beam_search` with `options` at each width and alpha. No prefix is scored twice."""
    inputs = check_arguments(scorer, inputs)
    references, base = paired(inputs, references), BeamOptions.of(options)
    if clash := options.keys() & {"beam_width", "alpha", "groups", "sample"}:
        raise BeamstarError(f"tune sweeps widths and alphas of a plain beam: drop {min(clash)}")
    if not all(isinstance(reference, str) for reference in references):
        raise BeamstarError("BLEU needs references that are text")
    if not any(map(str.strip, references)):
        raise BeamstarError("every reference is blank")
    if not isinstance(widths, Iterable) or not isinstance(alphas, Iterable):
        raise BeamstarError("widths and alphas are lists, such as [1, 4] and [0.7]")
    settings = [(width, alpha) for width in sorted(set(widths)) for alpha in sorted(set(alphas))]
    runs = [_Run(replace(base, beam_width=width, alpha=alpha)) for width, alpha in settings]
    if not runs:
        raise BeamstarError("tune needs at least one width and one alpha")
    memo, first_calls = Memo(scorer, max(widths)), []
    for input in inputs:
        memo.turn_to(input)
        first_calls.append(len(memo.calls))
        for run in runs:
            _search(memo, input, run)
        progress(1)
    seconds = _model_seconds(memo.calls, first_calls)
    statistics = [bleu_statistics(run.outputs, references) for run in runs]
    trials = [
        Trial(
            beam_width=run.options.beam_width,
            alpha=run.options.alpha,
            bleu=bleu_of(counts.sum(0)),
            chrf=CHRF().corpus_score(run.outputs, [references]).score,
            length_ratio=float(counts[:, 0].sum() / max(counts[:, 1].sum(), 1)),
            expanded=sum(run.rows),
            seconds=run.own_seconds + seconds(run.rows),
            within_noise=close,
        )
        for run, counts, close in zip(runs, statistics, _within_noise(statistics), strict=True)
    ]
    return Tuning(trials, len(inputs), sum(rows for rows, _ in memo.calls))


def _search(memo: Memo, input: Any, run: _Run) -> None:
    memo.asked, before, began = run.rows, memo.seconds, time.perf_counter()
    ((_, result),) = beam_results(memo, [input], run.options)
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


def _within_noise(statistics: list[NDArray[np.int64]]) -> list[bool]:
    """Paired bootstrap resampling (Koehn 2004) against the setting of the best BLEU."""
    size = len(statistics[0])
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    scores = np.array([[bleu_of(sums) for sums in draws @ counts] for counts in statistics])
    best = np.argmax([bleu_of(counts.sum(0)) for counts in statistics])
    return ((scores >= scores[best]).mean(axis=1) > 0.05).tolist()
