"""`diagnose`: is a wrong output the search's fault or the model's?

The test is that of Germann et al. (2001): if the model prefers the reference to the output, the
search missed it. Otherwise no search could have returned the reference.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Literal, TypeAlias, get_args

from beamstar._support.options import check_callable, checks_names
from beamstar._support.progress import Advance, no_advance
from beamstar.analysis.forced_decoding import forced_log_probs, paired, reference_tokens
from beamstar.errors import BeamstarError
from beamstar.search.astar.search import improve
from beamstar.search.beam.search import beam_results
from beamstar.search.defaults import Stop
from beamstar.search.observer import Observer
from beamstar.search.options import (
    DIAGNOSIS_BUDGET,
    MAX_WIDTH,
    AStarOptions,
    BeamOptions,
    Normalization,
)
from beamstar.search.problem import SearchProblem, check_arguments, defaults_of
from beamstar.search.result import Json, Result
from beamstar.search.scorer import Input, Scorer
from beamstar.search.tokenizer import Phrase

Verdict: TypeAlias = Literal["correct", "search_error", "model_error", "out_of_reach"]
AStarVerdict: TypeAlias = Literal["better_found", "proved_best", "undecided"]
VERDICTS, OUTCOMES = get_args(Verdict), get_args(AStarVerdict)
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

    verdict: Verdict
    """`out_of_reach`: a length limit, a constraint or a zero probability excludes it."""
    astar: AStarVerdict
    """Whether A* beat the output, proved it best, or did neither."""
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
    """What `diagnose` found."""

    cases: list[DiagnosedInput]
    """One for each input, in their order."""
    options: BeamOptions
    """Those of the beam that was judged."""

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
            + ("" if self.options.stop in ("safe", "auto", "reply") else " and the stop rule safe"),
            "model_error": "the model prefers its own output to the reference, so no wider search "
            "can return the reference: improve the model, or steer it with constraints or fusion",
            "out_of_reach": "the search could never return the reference: check the limits on "
            "length, the constraints and the vocabulary",
            "better_found": f"A* found an output that scores higher than the beam's{self._hint()}",
            "proved_best": "the output is proved to be the model's best: a wider beam is wasted",
            "undecided": f"neither a beam of {wider} nor A* found anything better, and there is no "
            "proof: a lower maximum length or a larger budget would settle more",
        }
        ranked = sorted(texts, key=lambda name: (name in OUTCOMES, -share[name]))
        parts = [(share[name], texts[name]) for name in ranked]
        cut = sum(case.cut for case in self.cases) / len(self.cases)
        parts.insert(0, (cut, _CUT))
        return [f"For {part:.0%} of inputs, {text}." for part, text in parts if part]

    def _hint(self) -> str:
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

    def to_dict(self) -> dict[str, Json]:
        """The fields, as `--json` prints them."""
        cases = [asdict(case) for case in self.cases]
        return {"inputs": len(cases), **self.shares, "advice": self.advice, "cases": cases}


@checks_names
def diagnose(
    scorer: Scorer,
    inputs: Iterable[Input],
    references: Iterable[Phrase],
    *,
    max_expanded: int = DIAGNOSIS_BUDGET,
    progress: Advance = no_advance,
    beam_width: int | None = None,
    n_best: int = BeamOptions.n_best,
    alpha: float | None = None,
    normalization: Normalization = BeamOptions.normalization,
    reward: float = BeamOptions.reward,
    min_length: int | None = None,
    max_length: int | None = None,
    stop: Stop | None = None,
    groups: int = BeamOptions.groups,
    diversity: float = BeamOptions.diversity,
    sample: bool = BeamOptions.sample,
    seed: int = BeamOptions.seed,
    batch_size: int = BeamOptions.batch_size,
    max_rows: int = BeamOptions.max_rows,
    observer: Observer | None = None,
) -> Diagnosis:
    """Run `beam_search`, and find out whether it or the model is at fault for each wrong output.

    A* then tries to beat each output: first with a wider beam, then with `max_expanded` prefixes.

    Args:
        scorer: The model.
        inputs: One entry for each search, such as a prompt or a source sentence.
        references: The right output for each input, as text or token ids.
        max_expanded: A*'s budget: prefixes that the model scores for each input.
        progress: Called with 1 after each input.
        beam_width: Prefixes kept at each step, from 1 to 100,000. 1 is greedy search. None is the
            model's own setting, or else 4.
        n_best: The most hypotheses in each result.
        alpha: Length normalisation, from -10 to 10: 0 is none, and 1 is the mean. None is the
            model's own setting, or else 0.7.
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
        groups: Split the beam into this many groups, which avoid each other's tokens.
        diversity: What a token costs a group, for each earlier group's prefix that took it at this
            step.
        sample: Must be False: a sample does not try to be the best.
        seed: Has no effect.
        batch_size: Inputs searched at once. It changes no result.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: Called with a `Step` after each step of each search.
    """
    beam = BeamOptions.with_defaults(defaults_of(scorer), locals())
    check_callable("progress", progress)
    inputs = check_arguments(scorer, inputs)
    references = paired(inputs, references)
    beam = replace(beam, stop=beam.stop_rule(scorer.stops_early))
    if beam.sample:
        raise BeamstarError("a sample does not try to be the best, so it cannot be diagnosed")
    astar = AStarOptions.like(beam, n_best=1, observer=None, max_expanded=max_expanded)
    wide = BeamOptions.like(
        astar,
        stop="safe",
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
    scorer, tokens = problem.scorer, reference_tokens(problem.scorer, problem.input, reference)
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
    verdict: Verdict = "search_error" if wanted > found + _TIE else "model_error"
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
