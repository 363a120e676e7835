"""What a beam holds between steps, which its ranking and its stop rule read."""

import math

from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem


class BeamState:
    """The live prefixes of one beam, and the sequences that it has finished."""

    def __init__(self, problem: SearchProblem, options: BeamOptions, width: int) -> None:
        self.problem, self.options, self.width = problem, options, width
        self.live, self.states = [SearchNode()], [problem.start]
        self.length = 0
        self.finished: list[tuple[float, SearchNode]] = []
        """Each with its score, best first, and at most `capacity` of them."""
        self.capacity = max(width, options.n_best)
        self.pruned_bound = -math.inf
        """An upper bound on the score of everything that was dropped."""

    def cutoff(self) -> float | None:
        """The lowest score in the n-best list, or None until that list is full."""
        n_best = self.options.n_best
        return self.finished[n_best - 1][0] if len(self.finished) >= n_best else None

    def best_log_prob(self) -> float:
        """That of the likeliest live prefix."""
        return max(node.log_prob for node in self.live)

    def drop_finished(self) -> None:
        """Give up the finished sequences. The bound still covers them."""
        self.pruned_bound = max(self.pruned_bound, self.finished[0][0])
        self.finished = []

    def raise_bound(self, log_prob: float) -> None:
        """Account for a dropped prefix of the beam's present length."""
        self.pruned_bound = max(self.pruned_bound, self.problem.upper_bound(log_prob, self.length))
