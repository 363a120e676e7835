"""Recover single sentences: speed beside the usual baseline, quality, and every method.

python benchmarks/recover_sentences.py --data DIR [--models DIR] PART...

The parts are speed, cores, quality, methods, breaks and start.
"""

import argparse
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import kenlm
from recover_baseline import order_words

from beamstar import NgramModel, recover_all
from beamstar._support.bleu import corpus_bleu
from beamstar.io.files import read_lines
from beamstar.recovery.bounds.per_word import unigram
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.solvers.beam import beam_pass
from beamstar.recovery.solvers.replay import words_of

bleu = partial(corpus_bleu, tokenized=True)

COMMAND = [sys.executable, "-m", "beamstar"]
METHODS = [
    {"search": "greedy"},
    *({"search": "beam", "heuristic": name} for name in ("none", "unigram", "admissible")),
    {"search": "beam", "heuristic": "empirical", "max_states": 20_000},
    {"search": "beam", "heuristic": "lagrangian"},
    *(
        {"search": "astar", "heuristic": name, "prune": rule, "max_states": 5_000}
        for name in ("none", "admissible", "empirical", "unigram", "lagrangian")
        for rule in ("total", "normalized", "shortest")
    ),
    {"search": "auto"},
]


class Bench:
    def __init__(self, data, models):
        self.data, self.models = data, models
        self.lines = [" ".join(line.split()) for line in read_lines(data / "ptb/valid.txt")]

    def model(self, smoothing):
        path = self.models / f"ptb-{smoothing}.lm"
        if not path.exists():
            corpus = read_lines(self.data / "ptb/train.txt.xz")
            NgramModel.train(corpus, 5, smoothing, "whitespace").save(path)
        return path

    def peer(self):
        path = self.models / "ptb-kneser-ney.arpa"
        if not path.exists():
            subprocess.run([*COMMAND, "lm", "convert", self.model("kneser-ney"), path], check=True)
        return kenlm.Model(str(path))

    def recover(self, smoothing, lines, clock=time.perf_counter, **options):
        """The results, and the mean milliseconds that one took."""
        lm = NgramModel.load(self.model(smoothing))
        list(
            recover_all(sorted(lines, key=len)[-len(lines) // 10 :: 9][:2], lm, **options)
        )  # compile
        started = clock()
        results = list(recover_all(lines, lm, jobs=1, **options))
        return results, (clock() - started) * 1000 / len(lines)

    def report(self, name, results, milliseconds):
        short = [r for r in results if len(r.hypotheses[0].tokens) <= 20]
        print(
            f"{name}: {milliseconds:.1f} ms a sentence "
            f"(median {statistics.median(r.seconds for r in results) * 1000:.1f}), "
            f"proved {statistics.mean(r.optimal for r in results):.1%}, "
            f"{sum(r.optimal for r in short)} of {len(short)} up to 20 words, "
            f"BLEU {bleu([r.text for r in results], self.lines):.1f}",
            flush=True,
        )

    def speed(self):
        """One core. The baseline runs on every 40th sentence, and so does the default again."""
        for smoothing in ("stupid-backoff", "kneser-ney"):
            self.report(smoothing, *self.recover(smoothing, self.lines))
        sample, peer = self.lines[::40], self.peer()
        started = time.perf_counter()
        for line in sample:
            order_words(peer, line.split())
        theirs = (time.perf_counter() - started) * 1000 / len(sample)
        _, ours = self.recover("stupid-backoff", sample)
        print(f"{len(sample)} sentences: baseline {theirs:.0f} ms, ours {ours:.1f} ms")

    def cores(self):
        seconds = []
        for jobs in (1, 2):
            text, lm = self.data / "ptb/valid.txt", self.model("stupid-backoff")
            flags = ["--lm", lm, "--jobs", str(jobs), "--json"]
            seconds.append(
                json.loads(subprocess.check_output([*COMMAND, "evaluate", text, *flags]))["seconds"]
            )
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{seconds[0]:.1f} s on one core, {seconds[1]:.1f} s on two; peak {peak:.0f} MB")

    def quality(self):
        """The baseline's BLEU. A beam whose n-best is its width merges nothing, so it is the
        baseline, compiled; a sample checks that.
        """
        lm, peer = NgramModel.load(self.model("kneser-ney")), self.peer()
        recoverer, texts = Recoverer(lm, RecoveryOptions(search="beam", breaks="off")), []
        for line in self.lines:
            problem = recoverer.compile(line)
            found = beam_pass(problem.space, unigram(problem, lm), 512, 512, -math.inf, new_halt())
            texts.append(" ".join(words_of(problem, next(found.paths()))))
        sample = range(0, len(texts), 80)
        theirs = [" ".join(order_words(peer, self.lines[i].split())) for i in sample]
        same = sum(
            abs(lm.score(t) - lm.score(texts[i])) < 1e-3
            for i, t in zip(sample, theirs, strict=True)
        )
        print(
            f"baseline: BLEU {bleu(texts, self.lines):.1f}; as in Python on {same} of {len(sample)}"
        )

    def methods(self):
        lines = [line for line in self.lines if len(line.split()) <= 30][::28]
        runs = [
            self.recover("stupid-backoff", lines, time.process_time, **method) for method in METHODS
        ]
        best = [
            max(results[i].hypotheses[0].score for results, _ in runs) for i in range(len(lines))
        ]
        for method, (results, milliseconds) in zip(METHODS, runs, strict=True):
            missed = [r.hypotheses[0].score < b - 1e-6 for r, b in zip(results, best, strict=True)]
            names = [
                f"`{method[k]}`" if k in method else "" for k in ("search", "heuristic", "prune")
            ]
            print(
                f"| {' | '.join(names)} | {bleu([r.text for r in results], lines):.1f} "
                f"| {statistics.mean(missed):.0%} "
                f"| {statistics.mean(r.optimal for r in results):.0%} "
                f"| {milliseconds:.1f} |"
            )

    def breaks(self):
        """Bags of 40 to 59 words from held-out training text, with and without sentence breaks."""
        corpus = [" ".join(line.split()) for line in read_lines(self.data / "ptb/train.txt.xz")]
        held_out = [line for at, line in enumerate(corpus) if at // 400 % 12 == 5]
        rest = [line for at, line in enumerate(corpus) if at // 400 % 12 != 5]
        triples = (" ".join(held_out[at : at + 3]) for at in range(0, len(held_out), 3))
        bags = {
            name: [text for text in texts if 40 <= len(text.split()) < 60][:100]
            for name, texts in (("one sentence", held_out), ("three sentences", triples))
        }
        for smoothing in ("stupid-backoff", "kneser-ney"):
            lm = NgramModel.train(rest, 5, smoothing, "whitespace")
            for (name, texts), mode in product(bags.items(), ("off", "on")):
                results = list(recover_all(texts, lm, breaks=mode, effort="low"))
                sentences = statistics.mean(len(r.hypotheses[0].sentences) for r in results)
                print(
                    f"| {smoothing} | {name} | {mode} "
                    f"| {bleu([r.text for r in results], texts):.1f} | {sentences:.1f} "
                    f"| {statistics.mean(r.optimal for r in results):.0%} |"
                )

    def start(self):
        words = ["friday", "by", "report", "the", "me", "send", "please"]
        with tempfile.TemporaryDirectory() as cache:
            env, seconds = os.environ | {"BEAMSTAR_CACHE": cache, "NUMBA_CACHE_DIR": cache}, []
            for _ in range(8):
                started = time.perf_counter()
                subprocess.run([*COMMAND, "recover", *words], env=env, check=True)
                seconds.append(time.perf_counter() - started)
        print(f"first run {seconds[0]:.1f} s, then {statistics.median(seconds[1:]):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", type=Path, help="a folder that keeps the trained models")
    parser.add_argument(
        "parts", nargs="+", choices=["speed", "cores", "quality", "methods", "breaks", "start"]
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.data, arguments.models or Path(scratch))
        for part in arguments.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
