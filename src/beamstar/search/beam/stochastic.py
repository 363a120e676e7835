"""Stochastic beam search (Kool, van Hoof and Welling 2019): a sample without replacement."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from beamstar.search.beam.candidate import Candidate, Outcome
from beamstar.search.beam.guidance import Guidance
from beamstar.search.beam.noise import salt_of
from beamstar.search.beam.standard import Beam
from beamstar.search.beam.stopping import give_up_reason
from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.table import Table

# Under a grammar, a sample is steered to its end once the tokens that it may still generate are
# fewer than twice the sum of this and the length of its completion.
_SLACK = 8


class SamplingBeam(Beam):
    """A beam ranked by log-probability plus Gumbel noise. That sum is a hypothesis's `score`.

    Children's keys are drawn on condition that their maximum is the parent's key, so the best
    keys at any depth belong to the prefixes of the best keys among whole sequences. Each row is
    renormalised over the tokens that constraints leave.
    """

    def __init__(self, problem: SearchProblem, options: BeamOptions, width: int) -> None:
        super().__init__(problem, options, max(width, options.n_best))
        # The noise follows the input, not its place in the batch.
        self._random = np.random.default_rng([options.seed, salt_of(problem.input, problem.index)])
        self._candidates: list[Candidate] = []
        self._keys = [float(self._random.gumbel())]
        self._draw_log_probs = [0.0]  # each live prefix's log-probability of being drawn
        self._log_masses: dict[int, float] = {}  # each live row's log of the probability left in it

    def _collect(self, table: Table, at: int, rows: range) -> None:
        for offset, row in enumerate(rows):
            progress = self.problem.progress(self.states[row])
            if progress.tokens_left >= max(self.problem.max_length - self.length - 1, 1):
                table.allow(at + offset, progress.wanted)  # The last step at which they fit.
            tokens, log_probs = table.above(at + offset, -math.inf)
            if self.guidance and len(tokens):
                tokens, log_probs = self._fitting(self.guidance, row, tokens, log_probs)
            if not len(tokens):
                continue
            peak = log_probs.max()
            self._log_masses[row] = peak + math.log(np.exp(log_probs - peak).sum())
            perturbed = log_probs + (self._draw_log_probs[row] - self._log_masses[row])
            perturbed += self._random.gumbel(size=len(tokens))
            best = np.argpartition(-perturbed, min(self.width, len(perturbed) - 1))[
                : self.width + 1
            ]
            # -log(exp(-key) - exp(-max) + exp(-perturbed)), without overflow
            with np.errstate(divide="ignore"):
                gap = np.log(-np.expm1(perturbed[best] - perturbed.max())) - perturbed[best]
            keys = np.logaddexp(-self._keys[row], gap)
            self._candidates += zip(
                keys.tolist(),
                [row] * len(best),
                tokens[best].tolist(),
                log_probs[best].tolist(),
                strict=True,
            )

    def _fitting(
        self,
        guidance: Guidance,
        row: int,
        tokens: NDArray[np.int64],
        log_probs: NDArray[np.float64],
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Near `max_length`, only the likeliest tokens after which the output can be completed."""
        node, state = self.live[row], self.states[row]
        room = self.problem.max_length - self.length - 1
        closing = guidance.closing.get(row)
        if closing is None or self.problem.guide(state).completion(room // 2 - _SLACK) is not None:
            return tokens, log_probs
        likeliest = np.argsort(-log_probs, kind="stable")[: _SLACK + self.width].tolist()
        kept = [i for i in likeliest if guidance.fits(node, state, int(tokens[i]))]
        if likeliest[0] not in kept:
            self.problem.overruled[node] = int(tokens[likeliest[0]])
        if not kept:
            return np.array([closing[2]]), np.array([closing[3]])
        return tokens[kept], log_probs[kept]

    def step(self, taken: Counter[int] | None = None) -> Outcome:
        ranked, self._candidates = sorted(self._candidates), []
        # Finished sequences keep competing for the same slots.
        keys = sorted([-key for key, _ in self.finished] + [c[0] for c in ranked[: self.width]])
        worst = keys[: self.width][-1] if keys else math.inf
        self.finished = [pair for pair in self.finished if -pair[0] <= worst]
        chosen = [candidate for candidate in ranked if candidate[0] <= worst]
        parents, live, states, ended, draw_log_probs = self.live, [], [], [], []
        self._keys = []
        for key, row, token, log_prob in chosen:
            node = SearchNode(parents[row], token, log_prob, self._extras.get(row))
            if token in self.problem.end_ids:
                ended.append(node)
                self.finished.append((-key, node))
            else:
                live.append(node)
                states.append(self.states[row])
                draw_log_probs.append(self._draw_log_probs[row] + log_prob - self._log_masses[row])
                self._keys.append(-key)
        self.finished.sort(key=lambda pair: -pair[0])
        self._draw_log_probs = draw_log_probs
        self.length += 1
        self._advance(live, states)
        if not live or self.length == self.problem.max_length:
            self.stop_reason = "max_length" if live else "sampled"
        else:
            self.stop_reason = give_up_reason(self)
        return Outcome(ended, ranked[len(chosen) :], parents)

    def outputs(self) -> list[tuple[float, SearchNode]]:
        complete = [self.problem.progress(state).complete for state in self.states]
        cut = [(k, n) for k, n, ok in zip(self._keys, self.live, complete, strict=True) if ok]
        return sorted(self.finished + cut, key=lambda pair: -pair[0])

    def bound(self) -> float:
        return math.inf  # A sample proves nothing.
