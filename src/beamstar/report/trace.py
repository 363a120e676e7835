"""An observer that records a search, and the page that draws it."""

import math
from collections.abc import Callable, Sequence
from html import escape
from itertools import accumulate
from typing import Literal

from beamstar._support.options import checks_names
from beamstar.analysis.forced_decoding import forced_log_probs, paired, reference_tokens
from beamstar.io.files import FilePath
from beamstar.report.pages import render, write_page
from beamstar.report.tree import Branch, Drawing, draw, first_dropped
from beamstar.search.observer import Step
from beamstar.search.options import SearchOptions
from beamstar.search.problem import SearchProblem
from beamstar.search.result import Result, Token
from beamstar.search.scorer import Input, Scorer
from beamstar.search.tokenizer import Phrase

MAX_INPUTS = 10
"""A page draws this many searches."""


class Trace:
    """Records the search for one input: pass it as `observer`, then set `result`.

    Args:
        title: Stands above the drawing.
        label: Gives a token's text, with any space before it.
        reference: The tokens of an output to follow through the search.
        ranked_by: What orders each column, and is shown in its boxes.
    """

    @checks_names
    def __init__(
        self,
        title: str = "",
        label: Callable[[Token], str] = " {}".format,
        reference: Sequence[Token] | None = None,
        ranked_by: Literal["log_prob", "score"] = "log_prob",
    ) -> None:
        self.title, self.label, self.ranked_by = title, label, ranked_by
        self.reference = None if reference is None else tuple(reference)
        self.reference_log_probs: Sequence[float] = ()
        """Of each of the reference's prefixes, where they are known."""
        self.result: Result | None = None
        self.root = Branch(None, None)
        self.steps = 0

    @classmethod
    @checks_names
    def of(cls, scorer: Scorer, input: Input, reference: Phrase | None = None) -> "Trace":
        """A trace that labels tokens with the scorer's own text."""
        tokens = None if reference is None else reference_tokens(scorer, input, reference)
        return cls(str(input), _labels(scorer), tokens)

    def __call__(self, step: Step) -> None:
        self.steps = max(self.steps, step.number)
        for fate in ("pruned", "kept", "finished"):
            for prefix in getattr(step, fate):
                self.root.find(prefix.tokens, step.number).note(fate, prefix, step.number)

    def save(self, path: FilePath) -> None:
        """Write the page."""
        write_trace(path, [self])

    def drawing(self) -> Drawing:
        outputs = [found.tokens for found in self.result.hypotheses] if self.result else []
        return draw(self.root, outputs, self.reference, self.label, self.ranked_by)

    def verdict(self) -> str:
        """What became of the reference."""
        if self.reference is None:
            return ""
        depth = first_dropped(self.root, self.reference)
        if depth is None:
            outputs = [found.tokens for found in self.result.hypotheses] if self.result else []
            won = outputs[:1] == [self.reference]
            return (
                f"The reference {'is the best output' if won else 'stayed to the end, and lost'}."
            )
        token = self.label(self.reference[depth - 1]).strip()
        text = f"The reference fell off at token {depth} of {len(self.reference)}, “{token}”"
        if depth <= len(self.reference_log_probs):
            text += f", with log-probability {self.reference_log_probs[depth - 1]:.2f}"
            if (lowest := self.root.lowest_kept(depth)) < math.inf:
                text += f"; the lowest kept there had {lowest:.2f}"
        return f"{text}."

    def _repr_html_(self) -> str:
        page = escape(render("trace.html", traces=[self], total=1))
        style = "width:100%;height:640px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def write_trace(path: FilePath, traces: Sequence[Trace], total: int | None = None) -> None:
    """One page for the first `MAX_INPUTS` traces, out of `total` searches."""
    write_page(path, "trace.html", traces=traces[:MAX_INPUTS], total=total or len(traces))


class Tracer:
    """An observer for a search of many inputs, which traces the first few."""

    def __init__(
        self, scorer: Scorer, inputs: Sequence[Input], references: Sequence[Phrase] | None
    ) -> None:
        given = [None] * len(inputs) if references is None else paired(inputs, references)
        self.scorer, self.inputs = scorer, inputs[:MAX_INPUTS]
        self.traces = [Trace.of(scorer, *pair) for pair in zip(self.inputs, given, strict=False)]

    def __call__(self, step: Step) -> None:
        if step.input < len(self.traces):
            self.traces[step.input](step)

    def finish(self, results: Sequence[Result], options: SearchOptions) -> list[Trace]:
        """The traces, with their results and the scores of their references."""
        for trace, input, result in zip(self.traces, self.inputs, results, strict=False):
            trace.result = result
            if trace.reference:
                problem = SearchProblem(
                    self.scorer, input, 0, self.scorer.start([input])[0], options
                )
                log_probs = forced_log_probs(problem, trace.reference)
                trace.reference_log_probs = list(accumulate(log_probs))
        return self.traces


def _labels(scorer: Scorer) -> Callable[[int], str]:
    def label(token: int) -> str:
        if token in scorer.end_ids:
            return " ⟨end⟩"
        # A token's leading space shows only when another stands before it.
        alone, twice = scorer.text([token]), scorer.text([token, token])
        return twice.removeprefix(alone) or "␣"

    return label
