"""What each part of the neural search adds, and how its time and memory grow with length.

python benchmarks/recover_neural_parts.py --data DIR parts [--only PART...]
python benchmarks/recover_neural_parts.py --data DIR scale [--words N...]
"""

import argparse
import resource
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from recover_neural import SETS, words_of
from sacrebleu import corpus_bleu

import beamstar
from beamstar.recovery.neural.forms import Orthography
from beamstar.recovery.neural.priming import Priming


def no_separators(self, patterns):
    return np.zeros((len(patterns), len(self.words)), bool)


AS_INDEXED = [
    patch.object(Orthography, "_casings", lambda self, text: [text]),
    patch.object(Orthography, "_matches", no_separators),
]
PARTS = {  # options, and patches
    "ngrams": ({"neural": None, "effort": "normal"}, []),
    "no-writing": ({}, AS_INDEXED),
    "no-discount": ({}, [patch.object(Priming, "discount", lambda self, rows: None)]),
    "no-consensus": ({"n_best": 2}, []),
    "whole": ({}, []),
}


def bleu(results, bags):
    originals = [" ".join(words) for words in bags]
    return corpus_bleu([r.text for r in results], [originals], tokenize="none", force=True).score


def parts(arguments, options):
    bags = list(map(words_of, (arguments.data / SETS["paragraphs"]).read_text().splitlines()))
    for name in arguments.only:
        changes, patches = PARTS[name]
        with ExitStack() as stack:
            for each in patches:
                stack.enter_context(each)
            results = [
                beamstar.recover(bag, **options | {"effort": "low"} | changes) for bag in bags
            ]
        rows = sum(result.expanded for result in results) / sum(map(len, bags))
        print(f"{name}: BLEU {bleu(results, bags):.1f}, {rows:.0f} expanded a word", flush=True)


def scale(arguments, options):
    news = words_of((arguments.data / "translation/news.en.txt").read_text())
    beamstar.recover("this is only to load the kernels", **options)
    for size in sorted(arguments.words):
        started = time.perf_counter()
        result = beamstar.recover(news[:size], **options)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(
            f"{size} words: {seconds:.1f} s, {result.expanded / size:.0f} rows a word, "
            f"{peak / 1e9:.2f} GB, BLEU {bleu([result], [news[:size]]):.1f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["parts", "scale"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="hf:openai-community/gpt2")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--words", nargs="+", type=int, default=[200, 2000])
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    model = beamstar.load_model(arguments.model, threads=arguments.jobs)
    measure = {"parts": parts, "scale": scale}[arguments.measure]
    measure(arguments, {"neural": model, "jobs": arguments.jobs})


if __name__ == "__main__":
    main()
