"""Greedy search and beam search over a transducer's frames, with what each can prove."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beamstar.neural.fast.positions import Float32s
from beamstar.search.beam.search import beam_search
from beamstar.search.defaults import Stop
from beamstar.search.result import Hypothesis, Result
from beamstar.search.scorer import Scorer
from beamstar.speech.transducer.alignment import TimedToken, align
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.network import TransducerNetwork
from beamstar.speech.transducer.prefixes import Lattice, PrefixHistory, probabilities

FLOOR = 0.01
"""A frame is scored if it has this share of the probability of its prefix's likeliest."""
_ROUNDING = 1e-4
"""Sums in float32 are off by less. A proof needs this lead, and a bound is raised by it."""


class Decoding(NamedTuple):
    result: Result
    tokens: list[TimedToken]
    """Those of the best hypothesis, without the end token."""


def greedy(model: Transducer, frames: Float32s) -> Decoding:
    """The likeliest token and duration at each step. The score is that of this one alignment."""
    network, began = model.network, time.perf_counter()
    steps = list(_greedy_steps(network, frames))
    timed = [step for step, _ in steps if step.token != network.blank]
    log_prob = sum(step.log_prob + of_duration for step, of_duration in steps)
    tokens = (*(each.token for each in timed), network.blank)
    best = Hypothesis(tokens=tokens, text=model.text(tokens), log_prob=log_prob, score=log_prob)
    result = Result(
        hypotheses=[best],
        optimal=log_prob > math.log(0.5) + _ROUNDING,  # All other texts together have less.
        bound=0.0,
        expanded=len(tokens),
        seconds=time.perf_counter() - began,
        stop_reason="greedy",
    )
    return Decoding(result, timed)


def _greedy_steps(
    network: TransducerNetwork, frames: Float32s
) -> Iterator[tuple[TimedToken, float]]:
    """Each token or blank, and the log-probability of its duration."""
    [prediction] = network.predict([network.no_prediction], [network.blank])
    frame = at_frame = 0
    while frame < len(frames):
        logits = network.joint(frames[frame : frame + 1], prediction[:1])
        [token_probs], [duration_probs] = probabilities(network, logits)
        token = int(token_probs.argmax()) if at_frame < network.max_symbols else network.blank
        choice = int(np.argmax(duration_probs))
        duration = max(
            network.durations[choice] if network.durations else 0, int(token == network.blank)
        )
        step = TimedToken(token, frame, duration, math.log(token_probs[token]))
        yield step, math.log(duration_probs[choice])
        if token != network.blank:
            [prediction] = network.predict([prediction], [token])
        frame, at_frame = frame + duration, 0 if duration else at_frame + 1


def beam(
    model: Transducer,
    scorer: Scorer,
    recordings: Sequence[Float32s],
    beam_width: int,
    n_best: int = 1,
    floor: float = FLOOR,
) -> list[Decoding]:
    """Search each encoder output under `scorer`: the model, or that with boosts and fusion."""
    lattices = [Lattice(frames, floor) for frames in recordings]
    # Where a later token may add to a score, no prefix is ever safe to drop.
    stop: Stop = "transformers" if scorer.max_log_prob > 0 else "safe"
    results = beam_search(
        scorer, lattices, beam_width=beam_width, n_best=n_best, alpha=0, stop=stop
    )
    decodings = []
    for lattice, result in zip(lattices, results, strict=True):
        steps = _greedy_steps(model.network, lattice.frames)
        if all(step.token == model.network.blank for step, _ in steps):
            result = _with_empty_text(scorer, lattice.frames, result, n_best)
        tokens = result.hypotheses[0].tokens if result.hypotheses else ()
        optimal, bound = _prove(scorer, lattice.root, tokens, model.max_length(lattice))
        timed = align(model.network, lattice, [t for t in tokens if t != model.network.blank])
        decodings.append(
            Decoding(replace(result, optimal=optimal, proved_ranks=0, bound=bound), timed)
        )
    return decodings


def _with_empty_text(scorer: Scorer, frames: Float32s, result: Result, n_best: int) -> Result:
    """Over noise, the beam drops the run of blanks early, and invents a far less likely text."""
    [end] = scorer.end_ids
    score = float(scorer.log_probs(scorer.start([Lattice(frames)]))[0, end])
    empty = Hypothesis(
        tokens=(end,), text="", log_prob=score, score=score, token_log_probs=(score,)
    )
    found = [empty, *(each for each in result.hypotheses if each.tokens != empty.tokens)]
    return replace(result, hypotheses=sorted(found, key=lambda each: -each.score)[:n_best])


def _prove(
    scorer: Scorer, root: PrefixHistory, best: tuple[int, ...], max_length: int
) -> tuple[bool, float]:
    """`optimal` and `bound` under the whole model, with the frames that the search did not score.

    This goes over the searched prefixes again, with an upper bound in place of each probability.
    Any other text leaves them at some token, and each later one adds at most `max_log_prob`.
    """
    [end], [start] = scorer.end_ids, scorer.start([root])
    level = [(root, start, 0.0, tuple[int, ...]())]
    rival, highest, lowest = -math.inf, -math.inf, -math.inf
    headroom = scorer.max_log_prob * max_length
    while level:
        table = scorer.table([state for _, state, *_ in level], [sys.maxsize] * len(level))
        branches = []
        for (node, state, total, tokens), scores in zip(level, table.dense(), strict=True):
            if (*tokens, end) == best:
                highest, scores[end] = total + float(scores[end]), -math.inf
                assert node.next_probs is not None
                found = node.found_after(float(node.next_probs[end]))
                lowest = highest + math.log(found) if found else -math.inf
            for token, child in node.children.items():
                if child.next_probs is not None:
                    branches.append((child, state, total + float(scores[token]), (*tokens, token)))
                    scores[token] = -math.inf
            rival = max(rival, total + float(scores.max()) + headroom)
        branches = [branch for branch in branches if branch[2] + headroom > rival]
        states = [state for _, state, *_ in branches]
        after = scorer.advance(states, [tokens[-1] for *_, tokens in branches]) if states else []
        pairs = zip(branches, after, strict=True)
        level = [(node, new, total, tokens) for (node, _, total, tokens), new in pairs]
    return lowest > rival + _ROUNDING, max(rival, highest) + _ROUNDING
