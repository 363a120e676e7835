"""The plot of a sweep over beam widths and alphas."""

import math
import os

from beamstar.analysis.tune import Trial, Tuning
from beamstar.io.files import FilePath
from beamstar.report.pages import write_page

_MEASURES = {"bleu": "BLEU", "chrf": "chrF", "length_ratio": "Length ratio", "seconds": "Seconds"}
_COLOURS = ("#1b63b7", "#d97a00", "#247a3d", "#8e44ad", "#c2281d", "#566173")
_WIDTH, _HEIGHT = 330, 170


def write_tuning(path: FilePath, tuning: Tuning) -> None:
    """A page with the plot and the table; for a name that ends in `.svg`, the plot alone."""
    alphas = sorted({trial.alpha for trial in tuning.trials})
    colours = {alpha: _COLOURS[i % len(_COLOURS)] for i, alpha in enumerate(alphas)}
    template = "tuning.svg" if os.fspath(path).lower().endswith(".svg") else "tuning.html"
    panels = [_panel(tuning.trials, measure) for measure in _MEASURES]
    write_page(path, template, private=False, tuning=tuning, panels=panels, colours=colours)


def _panel(trials: list[Trial], measure: str) -> dict[str, object]:
    """One measure against the width, which is on a logarithmic scale."""
    widths = sorted({trial.beam_width for trial in trials})
    span = math.log(widths[-1] / widths[0]) or 1
    x = {width: round(_WIDTH * math.log(width / widths[0]) / span, 1) for width in widths}
    values = [getattr(trial, measure) for trial in trials]
    ticks = _ticks(min(values), max(values))

    def y(value: float) -> float:
        return round(_HEIGHT * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 1)

    return {
        "title": _MEASURES[measure],
        "x": x,
        "ticks": [(f"{tick:g}", y(tick)) for tick in ticks],
        "points": [(t, x[t.beam_width], y(v)) for t, v in zip(trials, values, strict=True)],
    }


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that enclose a range."""
    rough = (high - low) / 4 or 1
    unit = 10 ** math.floor(math.log10(rough))
    step = next(size * unit for size in (1, 2, 5, 10) if size * unit >= rough)
    first = math.floor(low / step)
    return [round(i * step, 9) for i in range(first, max(math.ceil(high / step), first + 1) + 1)]
