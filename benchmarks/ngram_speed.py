"""Time training, opening, scoring and reading ARPA beside KenLM, and compare the models.

    python benchmarks/ngram_speed.py --data DIR --kenlm DIR --work DIR [PART ...]

`--kenlm` holds lmplz and build_binary. `--work` needs 8 GB, and keeps what one part leaves for the
next. The parts are agreement, kenlm, train, arpa and score.
"""

import argparse
import filecmp
import json
import lzma
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from beamstar import NgramModel
from beamstar.ngram.formats.arpa_writer import ngrams_of

BEAMSTAR = [sys.executable, "-m", "beamstar"]
KNESER_NEY = ["--smoothing", "kneser-ney", "--tokenizer", "whitespace"]


def report(name, **figures):
    print(json.dumps({"name": name, **figures}), flush=True)


def run(name, *command):
    """Run a whole process, and report its time and its peak memory."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    seconds = round(time.perf_counter() - started, 2)
    cpu = round(usage.ru_utime + usage.ru_stime, 2)
    report(name, seconds=seconds, cpu_seconds=cpu, peak_mb=round(usage.ru_maxrss * 1024 / 1e6))


def prepare(data):
    for source, target in (("text/books-20m.txt.xz", "books.txt"), ("ptb/train.txt.xz", "ptb.txt")):
        if not Path(target).exists():
            with lzma.open(data / source) as packed, open(target, "wb") as plain:
                shutil.copyfileobj(packed, plain)
    with open("books.txt", "rb") as books, open("books-2m.txt", "wb") as part:
        words = 0
        while words < 2_000_000:
            part.write(line := books.readline())
            words += len(line.split())


def lmplz(args, name, *options):
    files = ["--text", f"{name}.txt", "--arpa", f"{name}.arpa"]
    run(f"lmplz {name}", args.kenlm / "lmplz", "-o", 5, "-S", "4G", "-T", ".", *files, *options)


def largest_difference(ours, theirs):
    """In log10, over the scores and backoffs of two models that must hold the same n-grams."""
    assert ours.ngram_counts == theirs.ngram_counts
    same_ids = np.array([ours.vocabulary.index(word) for word in theirs.vocabulary])
    largest, starts = 0.0, ours.trie.level_start
    for length in range(1, ours.order + 1):
        level = slice(starts[length - 1], starts[length])
        ngrams = same_ids[ngrams_of(theirs.trie, level, length)]
        order = np.lexsort(ngrams[::-1])
        assert (ngrams[:, order] == ngrams_of(ours.trie, level, length)).all()
        for field in ("log_prob", "backoff")[: 1 + (length < ours.order)]:
            gaps = getattr(ours.trie, field)[level] - getattr(theirs.trie, field)[level][order]
            if (length, field) == (1, "log_prob"):
                gaps[1] = 0  # <s> is never predicted; lmplz writes 0 for it, and we -99.
            largest = max(largest, float(np.abs(gaps).max()))
    return largest / math.log(10)


def agreement(args):
    for prune in ([0, 1, 1, 2], [0]):
        lmplz(args, "ptb", "--prune", *prune)
        with open("ptb.txt") as lines:
            ours = NgramModel.train(lines, 5, "kneser-ney", "whitespace", prune=prune)
        difference = largest_difference(ours, NgramModel.load("ptb.arpa"))
        report("agreement with lmplz", prune=prune, largest_log10_difference=difference)
    ours.save("ptb.ngram")
    run("build_binary ptb", args.kenlm / "build_binary", "ptb.arpa", "ptb.klm")


def kenlm(args):
    lmplz(args, "books")
    run("build_binary books", args.kenlm / "build_binary", "books.arpa", "books.klm")
    report("KenLM's file", mb=round(os.path.getsize("books.klm") / 1e6))


def train(args):
    command = [*BEAMSTAR, "lm", "train", *KNESER_NEY]
    run("warm-up", *command, "books-2m.txt", "-o", "books-2m.ngram")
    run("train 2M words", *command, "books-2m.txt", "-o", "books-2m.ngram")
    run("train 20M words", *command, "books.txt", "-o", "books.ngram")
    run("train 20M words in 1G", *command, "books.txt", "-o", "capped.ngram", "--memory", "1G")
    identical = filecmp.cmp("books.ngram", "capped.ngram", shallow=False)
    report("our file", mb=round(os.path.getsize("books.ngram") / 1e6), identical=identical)
    os.remove("capped.ngram")


def arpa(args):
    run("convert books.arpa", *BEAMSTAR, "lm", "convert", "books.arpa", "converted.ngram")
    os.remove("converted.ngram")


def score(args):
    import kenlm

    def timed(work):
        started = time.perf_counter()
        return work(), time.perf_counter() - started

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with lzma.open(args.data / "text/speeches.txt.xz", "rt") as speeches:
        texts = {
            "ptb": (args.data / "ptb/valid.txt").read_text().splitlines(),
            "books": speeches.read().splitlines(),
        }
    for name, lines in texts.items():
        opening = np.median([timed(lambda: NgramModel.load(f"{name}.ngram"))[1] for _ in range(5)])  # noqa: B023
        ours, theirs = NgramModel.load(f"{name}.ngram"), kenlm.Model(f"{name}.klm")
        times = []
        for _ in range(7):
            mine, my_time = timed(lambda: ours.score_batch(lines))  # noqa: B023
            other, other_time = timed(lambda: [theirs.score(line) for line in lines])  # noqa: B023
            times.append((my_time, other_time))
        tokens = np.array([len(line.split()) + 1 for line in lines])
        my_time, other_time = np.median(times, axis=0) / tokens.sum() * 1e9
        report(
            f"score with {name}",
            open_seconds=round(opening, 3),
            ns_a_word=round(my_time),
            kenlm_ns_a_word=round(other_time),
            ratio=round(other_time / my_time, 2),
            largest_log10_difference_a_word=(abs(mine / math.log(10) - other) / tokens).max(),
        )


def main():
    parts = {part.__name__: part for part in (agreement, kenlm, train, arpa, score)}
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("--data", "--kenlm", "--work"):
        parser.add_argument(folder, type=lambda name: Path(name).resolve(), required=True)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    os.chdir(args.work)
    prepare(args.data)
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
