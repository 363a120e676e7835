"""`diagnose`: is a wrong output the search's fault or the model's?

The test is that of Germann et al. (2001): if the model prefers the reference to the output, the
search missed it. Otherwise no search could have returned the reference.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from beamstar._support.progress import Advance, no_advance
from beamstar.analysis.forced_decoding import forced_log_probs, paired, reference_tokens
from beamstar.errors import BeamstarError
from beamstar.search.astar.search import improve
from beamstar.search.beam.search import beam_results
from beamstar.search.options import MAX_WIDTH, AStarOptions, BeamOptions
from beamstar.search.problem import SearchProblem, check_arguments
from beamstar.search.result import Result
from beamstar.search.scorer import Scorer
from beamstar.search.tokenizer import Phrase

VERDICTS = ("correct", "search_error", "model_error", "out_of_reach")
OUTCOMES = ("better_found", "proved_best", "undecided")
_WIDER = 4
"""A*'s first pass is this many times as wide as the beam that is judged."""
_CUT = (
    "the output was cut at the maximum length, and so loses to anything that ends, whatever its "
    "score: raise that limit first"
)
_TIE = 1e-4
"""Scores this close are equal: a neural model's last digits vary with the shape of a call."""


@dataclass(frozen=True, kw_only=True)
class DiagnosedInput:
    """One input. A score is None where there is nothing with a probability."""

    verdict: Literal["correct", "search_error", "model_error", "out_of_reach"]
    """`out_of_reach`: a length limit, a constraint or a zero probability excludes it."""
    astar: Literal["better_found", "proved_best", "undecided"]
    output: str
    output_score: float | None
    reference: str
    reference_score: float | None
    better: str | None
    """What A* found above the output."""
    better_score: float | None
    cut: bool = False
    """Whether the output met the length limit. It then loses to anything that ends."""


@dataclass(frozen=True)
class Diagnosis:
    cases: list[DiagnosedInput]
    options: BeamOptions

    @property
    def shares(self) -> dict[str, float]:
        """Of all inputs, 0 to 1. The verdicts sum to 1, and so do the outcomes of A*."""
        names: list[str] = [name for case in self.cases for name in (case.verdict, case.astar)]
        return {name: names.count(name) / len(self.cases) for name in VERDICTS + OUTCOMES}

    @property
    def advice(self) -> list[str]:
        """What to do: about cut outputs, and then the largest cause first."""
        share, wider = self.shares, _WIDER * self.options.beam_width
        texts = {
            "search_error": "the model prefers the reference to the output, so the search is at "
            f"fault: try a beam width of {wider}"
            + ("" if self.options.stop == "safe" else " and the stop rule safe"),
            "model_error": "the model prefers its own output to the reference, so no wider search "
            "can return the reference: improve the model, or steer it with constraints or fusion",
            "out_of_reach": "the search could never return the reference: check the limits on "
            "length, the constraints and the vocabulary",
            "better_found": f"A* found an output that scores higher than the beam's{self._cure()}",
            "proved_best": "the output is proved to be the model's best: a wider beam is wasted",
            "undecided": f"neither a beam of {wider} nor A* found anything better, and there is no "
            "proof: a lower maximum length or a larger budget would settle more",
        }
        ranked = sorted(texts, key=lambda name: (name in OUTCOMES, -share[name]))
        parts = [(share[name], texts[name]) for name in ranked]
        cut = sum(case.cut for case in self.cases) / len(self.cases)
        parts.insert(0, (cut, _CUT))
        return [f"For {part:.0%} of inputs, {text}." for part, text in parts if part]

    def _cure(self) -> str:
        """What the lengths of A*'s better outputs suggest."""
        ratios = [
            len(case.better) / len(case.output)
            for case in self.cases
            if case.better is not None and case.output
        ]
        if 2 * sum(ratio < 0.8 for ratio in ratios) > len(ratios):
            return (
                ", mostly a much shorter one: raise alpha or the minimum length before you widen "
                "the beam"
            )
        if 2 * sum(ratio > 1.5 for ratio in ratios) > len(ratios):
            return (
                ", mostly a much longer one: if it loops, lower alpha or the maximum length before "
                "you widen the beam"
            )
        return ": a wider beam would raise scores, and `tune` shows whether quality follows"

    def to_dict(self) -> dict[str, Any]:
        """The fields, as `--json` prints them."""
        cases = [asdict(case) for case in self.cases]
        return {"inputs": len(cases), **self.shares, "advice": self.advice, "cases": cases}


def diagnose(
    scorer: Scorer,
    inputs: Sequence[Any],
    references: Sequence[Phrase],
    *,
    max_expanded: int = 200,
    progress: Advance = no_advance,
    **options: Any,
) -> Diagnosis:
    """Run `beam_search` with `options`, and judge each output against its reference.

    A* then tries to beat each output: first with a wider beam, then with `max_expanded` prefixes.
    """
    inputs, beam = check_arguments(scorer, inputs), BeamOptions.of(options)
    references = paired(inputs, references)
    if beam.sample:
        raise BeamstarError("a sample does not try to be the best, so it cannot be diagnosed")
    astar = AStarOptions.like(beam, n_best=1, observer=None, max_expanded=max_expanded)
    wide = BeamOptions.like(
        astar,
        beam_width=min(_WIDER * beam.beam_width, MAX_WIDTH),
        batch_size=max(1, beam.batch_size // _WIDER),
    )
    results, cases = dict(beam_results(scorer, inputs, beam)), {}
    for index, wider in beam_results(scorer, inputs, wide):
        result = results.pop(index)
        problem = SearchProblem(
            scorer, inputs[index], index, scorer.start([inputs[index]])[0], beam
        )
        first = max(result, wider, key=lambda each: (_finished_score(each), each.optimal))
        deeper = improve(scorer, inputs[index], index, astar, first)
        cases[index] = _judge(problem, references[index], result, deeper)
        progress(1)
    return Diagnosis([cases[index] for index in range(len(cases))], beam)


def _judge(
    problem: SearchProblem, reference: Phrase, result: Result, deeper: Result
) -> DiagnosedInput:
    scorer, tokens = problem.scorer, reference_tokens(problem.scorer, reference)
    wanted = -math.inf
    if problem.min_length < len(tokens) <= problem.max_length:
        log_prob = sum(forced_log_probs(problem, tokens))
        wanted = problem.options.score(log_prob, len(tokens))
    found, best = (_finished_score(each) for each in (result, deeper))
    text = reference if isinstance(reference, str) else scorer.text(tokens)
    same = bool(result.hypotheses) and result.text.split() in (
        text.split(),
        scorer.text(tokens).split() if wanted > -math.inf else None,
    )
    verdict: Any = "search_error" if wanted > found + _TIE else "model_error"
    improved = best > found + _TIE
    return DiagnosedInput(
        verdict="correct" if same else verdict if wanted > -math.inf else "out_of_reach",
        astar="better_found" if improved else "proved_best" if deeper.optimal else "undecided",
        output=result.text,
        output_score=result.hypotheses[0].score if result.hypotheses else None,
        reference=text,
        reference_score=wanted if wanted > -math.inf else None,
        better=deeper.text if improved else None,
        better_score=best if improved else None,
        cut=bool(result.hypotheses) and not result.hypotheses[0].finished,
    )


def _finished_score(result: Result) -> float:
    """An output that was cut short loses to any that ends."""
    best = result.hypotheses[0] if result.hypotheses else None
    return best.score if best and best.finished else -math.inf
