"""The probability that a transducer's text starts with some tokens, summed over their alignments.

At each step a transducer writes a token or the blank, and moves on by a duration. The blank moves
at least one frame, and a path ends when it passes the last. RNN-T has only the duration 0.

So a prefix has a distribution over the frame at which its last token leaves it. Blanks carry that
on to later frames, and each frame that is reached adds to the next token's distribution:

    frame                7     8     9     10
    arrivals            0.6   0.4
    blank               0.5   0.1   0.0   ...      with a duration of 2
    visits              0.6   0.4   0.3   0.04     P(next token) = Σ visits × P(token | frame)

A frame with under `floor` times the visits of the likeliest arrival is not scored, and what it
would have added is counted, so that bounds stay true.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.positions import Float32s
from beamstar.speech.transducer.network import TransducerNetwork
from beamstar.speech.transducer.softmax import softmax_columns


@dataclass(eq=False)
class PrefixHistory:
    """What is kept of a prefix after the search has left it, for proofs and for times."""

    found: float = 1.0
    """The least share of the prefix's probability that lies in the alignments that were scored."""
    token_probs: list[float] = field(default_factory=list)
    """Of its last token, at each of its parent's `frames`."""
    frames: list[int] = field(default_factory=list)
    """Those that were scored."""
    blank_probs: list[float] = field(default_factory=list)
    duration_probs: list[list[float]] = field(default_factory=list)
    next_probs: Float32s | None = None
    """Of each next token, once the prefix is scored. The blank stands for the end of the text."""
    dropped: float = 0.0
    """What `next_probs` lacks of 1."""
    children: dict[int, "PrefixHistory"] = field(default_factory=dict)

    def highest_probs(self) -> Float32s:
        """The most that each of `next_probs` could be, if all that was not scored went to it."""
        assert self.next_probs is not None
        return np.minimum((self.next_probs + self.dropped) * self.found + (1 - self.found), 1)

    def found_after(self, prob: float) -> float:
        """`found` after a token that has this much of `next_probs`."""
        kept = prob * self.found
        return kept and kept / (kept + self.dropped * self.found + (1 - self.found))


class Lattice:
    """One recording's encoder output, and the tree of its prefixes."""

    def __init__(self, frames: Float32s, floor: float = 0.0) -> None:
        self.frames, self.floor, self.root = frames, floor, PrefixHistory()


class TransducerPrefix:
    """A state of the search. `prediction` is its parent's until it is scored."""

    def __init__(
        self,
        lattice: Lattice,
        node: PrefixHistory,
        token: int,
        prediction: Float32s,
        arrivals: dict[int, float],
    ) -> None:
        self.lattice, self.node, self.token = lattice, node, token
        self.prediction, self.arrivals = prediction, arrivals
        self.visits = arrivals
        self.rows: dict[int, tuple[Float32s, list[float]]] = {}
        """By frame, the probabilities of the tokens and of the durations."""
        self.is_scored = False


def score(network: TransducerNetwork, prefixes: Sequence[TransducerPrefix]) -> None:
    """Find the next token's distribution. The prefixes share the calls, and nothing else."""
    prefixes = [prefix for prefix in dict.fromkeys(prefixes) if not prefix.is_scored]
    if not prefixes:
        return
    predictions = network.predict([p.prediction for p in prefixes], [p.token for p in prefixes])
    outputs = dict(zip(prefixes, predictions[:, 0], strict=True))
    while wanted := [(prefix, frame) for prefix in prefixes for frame in _wanted(prefix)]:
        frames = np.array([prefix.lattice.frames[frame] for prefix, frame in wanted])
        logits = network.joint(frames, np.array([outputs[prefix] for prefix, _ in wanted]))
        rows = zip(*probabilities(network, logits), strict=True)
        for (prefix, frame), row in zip(wanted, rows, strict=True):
            prefix.rows[frame] = row
        for prefix in dict(wanted):
            _follow_blanks(network, prefix)
    for prefix, prediction in zip(prefixes, predictions, strict=True):
        _sum_up(network, prefix)
        prefix.prediction, prefix.is_scored = prediction, True


def extend(network: TransducerNetwork, prefix: TransducerPrefix, token: int) -> TransducerPrefix:
    """A scored prefix with one more token."""
    node, end, arrivals = prefix.node, len(prefix.lattice.frames), dict[int, float]()
    assert node.next_probs is not None
    token_probs = [float(prefix.rows[frame][0][token]) for frame in node.frames]
    for frame, token_prob, probs in zip(node.frames, token_probs, node.duration_probs, strict=True):
        for duration, prob in zip(network.durations or (0,), probs, strict=True):
            target = min(frame + duration, end)
            arrivals[target] = arrivals.get(target, 0) + prefix.visits[frame] * token_prob * prob
    total = sum(arrivals.values()) or 1.0
    child = node.children.setdefault(token, PrefixHistory(node.found_after(total), token_probs))
    arrivals = {frame: mass / total for frame, mass in arrivals.items()}
    return TransducerPrefix(prefix.lattice, child, token, prefix.prediction, arrivals)


def probabilities(
    network: TransducerNetwork, logits: Float32s
) -> tuple[Float32s, list[list[float]]]:
    """Of the tokens and of the durations, for each row of `logits`, which is overwritten."""
    size = network.vocab_size
    softmax_columns(logits, 0, size)
    if not network.durations:
        return logits, [[1.0]] * len(logits)
    softmax_columns(logits, size, logits.shape[1])
    return logits[:, :size], logits[:, size:].tolist()


def _wanted(prefix: TransducerPrefix) -> list[int]:
    """The frames to score next. With no floor, those are all that a path might reach."""
    end = len(prefix.lattice.frames)
    if floor := prefix.lattice.floor * max(prefix.arrivals.values(), default=0):
        frames = [frame for frame, share in prefix.visits.items() if share >= floor]
    else:
        frames = list(range(min(prefix.visits, default=end), end))
    return [frame for frame in frames if frame < end and frame not in prefix.rows]


def _follow_blanks(network: TransducerNetwork, prefix: TransducerPrefix) -> None:
    visits, end = dict(prefix.arrivals), len(prefix.lattice.frames)
    for frame, (token_probs, duration_probs) in sorted(prefix.rows.items()):
        leaving = visits.setdefault(frame, 0.0) * float(token_probs[network.blank])
        for duration, prob in zip(network.durations or (0,), duration_probs, strict=True):
            target = min(frame + (duration or 1), end)
            visits[target] = visits.get(target, 0) + leaving * prob
    prefix.visits = visits


def _sum_up(network: TransducerNetwork, prefix: TransducerPrefix) -> None:
    node, end = prefix.node, len(prefix.lattice.frames)
    next_probs: NDArray[np.float32] = np.zeros(network.vocab_size, np.float32)
    node.frames = sorted(prefix.rows)
    rows = [prefix.rows[frame] for frame in node.frames]
    for frame, (token_probs, _) in zip(node.frames, rows, strict=True):
        next_probs += np.float32(prefix.visits[frame]) * token_probs
    next_probs[network.blank] = prefix.visits.get(end, 0.0)
    node.blank_probs = [float(token_probs[network.blank]) for token_probs, _ in rows]
    node.duration_probs = [duration_probs for _, duration_probs in rows]
    unscored = prefix.visits.keys() - prefix.rows.keys() - {end}
    node.next_probs, node.dropped = next_probs, sum(prefix.visits[f] for f in sorted(unscored))
