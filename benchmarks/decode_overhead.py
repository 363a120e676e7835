"""Time the search itself, with a model that costs nothing, beside a plain NumPy beam search.

python benchmarks/decode_overhead.py
"""

import statistics
import time

import numpy as np

import beamstar

VOCABULARY, WIDTH, END = 32_000, 10, 0
logits = 3 * np.random.default_rng(0).standard_normal((WIDTH, VOCABULARY))
logits[:, END] = -50  # Nothing ends, so every search takes every step.
TABLE = (logits - np.log(np.exp(logits).sum(1, keepdims=True))).astype(np.float32)


def model(inputs, prefixes):
    return TABLE[: len(prefixes)]


def plain(steps):
    beam = [(0.0, ())]
    for _ in range(steps):
        rows = model([None] * len(beam), [prefix for _, prefix in beam])
        best = np.argsort(rows, axis=1)[:, -WIDTH:]
        extended = [
            (total + float(row[token]), (*prefix, token))
            for (total, prefix), row, tokens in zip(beam, rows, best.tolist(), strict=True)
            for token in tokens
        ]
        beam = sorted(extended, reverse=True)[:WIDTH]
    return beam[0][1]


def ours(steps):
    scorer = beamstar.FunctionScorer(model, END)
    (result,) = beamstar.beam_search(scorer, [None], beam_width=WIDTH, max_length=steps)
    return result.hypotheses[0].tokens


def seconds(search, steps):
    began = time.perf_counter()
    search(steps)
    return time.perf_counter() - began


if __name__ == "__main__":
    assert ours(50) == plain(50)
    rounds = [(seconds(plain, 50), seconds(ours, 50)) for _ in range(11)]
    slow, fast = map(statistics.median, zip(*rounds, strict=True))
    print(f"50 steps: plain {slow * 1e3:.0f} ms, ours {fast * 1e3:.1f} ms: {slow / fast:.1f} times")
    lengths = (50, 100, 250, 500, 1000)
    rounds = [[seconds(ours, steps) / steps for steps in lengths] for _ in range(7)]
    for steps, times in zip(lengths, zip(*rounds, strict=True), strict=True):
        print(f"{steps:>5} steps: {statistics.median(times) * 1e6:.0f} µs a step")
