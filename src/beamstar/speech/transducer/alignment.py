"""When each token of a text was written: the likeliest of its alignments (Viterbi)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar.speech.transducer.network import TransducerNetwork
from beamstar.speech.transducer.prefixes import Lattice, PrefixHistory


class TimedToken(NamedTuple):
    token: int
    frame: int
    duration: int  # in frames
    log_prob: float  # the model's own, without boosts or fusion


class _Path(NamedTuple):
    prob: float  # as a share of its prefix's
    tokens: tuple[TimedToken, ...]


def align(network: TransducerNetwork, lattice: Lattice, tokens: Sequence[int]) -> list[TimedToken]:
    """For a text whose prefixes have been scored."""
    node, end, paths = lattice.root, len(lattice.frames), {0: _Path(1.0, ())}
    durations = network.durations or (0,)
    for token in tokens:
        _follow_blanks(node, paths, durations, end)
        if node.next_probs is None or token not in node.children:
            break  # The last token of a text that the length limit cut.
        child, total, arrivals = node.children[token], node.next_probs[token], dict[int, _Path]()
        steps = zip(node.frames, child.token_probs, node.duration_probs, strict=True)
        for frame, token_prob, probs in steps:
            for duration, prob in zip(durations, probs, strict=True) if frame in paths else ():
                target = min(frame + duration, end)
                share = paths[frame].prob * token_prob * prob / float(total)
                if target not in arrivals or share > arrivals[target].prob:
                    timed = TimedToken(token, frame, duration, float(np.log(total)))
                    arrivals[target] = _Path(share, (*paths[frame].tokens, timed))
        node, paths = child, arrivals
    _follow_blanks(node, paths, durations, end)
    return list((paths.get(end) or max(paths.values())).tokens)


def _follow_blanks(
    node: PrefixHistory, paths: dict[int, _Path], durations: Sequence[int], end: int
) -> None:
    for frame, blank, probs in zip(node.frames, node.blank_probs, node.duration_probs, strict=True):
        for duration, prob in zip(durations, probs, strict=True) if frame in paths else ():
            target, share = min(frame + (duration or 1), end), paths[frame].prob * blank * prob
            if target not in paths or share > paths[target].prob:
                paths[target] = _Path(share, paths[frame].tokens)
