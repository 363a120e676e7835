"""Count the sentences that the default search proves, beside another checkout in the same run.

    git worktree add ../release COMMIT
    python benchmarks/recover_proofs.py --data DIR --release ../release [--tune]

Each side runs on one core in a process of its own, and they take the sentences in turns. The run
fails if either side's bound is below a score that the other found for the same problem.
"""

import argparse
import json
import lzma
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import beamstar

TURN = 50  # sentences
BREAKS_FROM = 60  # words. There the sides may solve different problems.


def serve():
    """One side: answer each line `[model, bags]` with the processor time and the results."""
    load = cache(beamstar.NgramModel.load)
    for model, bags in map(json.loads, sys.stdin):
        began = time.process_time()
        results = list(beamstar.recover_all(bags, load(model), jobs=1))
        seconds = time.process_time() - began
        found = [(result.optimal, result.hypotheses[0].score, result.bound) for result in results]
        print(json.dumps([seconds, found]), flush=True)


def start_side(checkout):
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve() / "src")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, **pipes)


def ask(side, model, bags):
    print(json.dumps([str(model), bags]), file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def compare(theirs, ours, model, lines):
    seconds, found = {theirs: 0.0, ours: 0.0}, {theirs: [], ours: []}
    for side in seconds:  # Compile the kernels and load the model.
        ask(side, model, sorted(lines, key=len)[-60::12])
    for turn, first in enumerate(range(0, len(lines), TURN)):
        for side in (theirs, ours) if turn % 2 else (ours, theirs):
            taken, results = ask(side, model, lines[first : first + TURN])
            seconds[side] += taken
            found[side] += results
    better = worse = 0
    for line, (_, old, old_bound), (_, new, new_bound) in zip(lines, *found.values(), strict=True):
        if len(line.split()) < BREAKS_FROM:
            assert max(old, new) <= min(old_bound, new_bound) + 1e-6, line
            better, worse = better + (new > old + 1e-6), worse + (new < old - 1e-6)
    for name, side in (("theirs", theirs), ("ours", ours)):
        proved = [optimal for optimal, _, _ in found[side]]
        print(
            f"{model.stem}, {name}: {statistics.mean(proved):.2%} proved "
            f"({proved.count(False)} not), {seconds[side] * 1000 / len(lines):.2f} ms a sentence"
        )
    ratio = seconds[ours] / seconds[theirs]
    print(f"time ratio {ratio:.3f}; ours scores higher on {better}, lower on {worse}", flush=True)


def main():
    if sys.argv[1:] == ["--serve"]:
        return serve()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--release", type=Path, required=True, help="the other checkout")
    parser.add_argument("--tune", action="store_true", help="hold out ptb/train, not ptb/valid")
    arguments = parser.parse_args()
    corpus = lzma.decompress((arguments.data / "ptb/train.txt.xz").read_bytes()).decode()
    corpus = corpus.splitlines()
    if arguments.tune:  # Every 12th block of 400 sentences.
        lines = [line for at, line in enumerate(corpus) if at // 400 % 12 == 5]
        corpus = [line for at, line in enumerate(corpus) if at // 400 % 12 != 5]
    else:
        lines = (arguments.data / "ptb/valid.txt").read_text().splitlines()
    with (
        tempfile.TemporaryDirectory() as folder,
        start_side(arguments.release) as theirs,
        start_side(Path(__file__).parents[1]) as ours,
    ):
        for smoothing in ("stupid-backoff", "kneser-ney"):
            model = Path(folder, f"{smoothing}.lm")
            beamstar.NgramModel.train(corpus, 5, smoothing, "whitespace").save(model)
            compare(theirs, ours, model, lines)


if __name__ == "__main__":
    main()
