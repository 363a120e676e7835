"""Neural recovery of paragraphs, passages and sentences: BLEU, time, and the confidences.

python benchmarks/recover_neural.py --data DIR paragraphs|passages|sentences --results FILE

Each document's result is added to FILE, so a stopped run goes on where it was.
"""

import argparse
import json
import re
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

from sacrebleu import corpus_bleu

import beamstar

SETS = {
    "paragraphs": "documents/measure.txt",
    "passages": "documents/long.txt",
    "sentences": "text/news-short.txt",
}


def words_of(text):
    return re.findall(r"[a-z0-9]+(?:'[a-z]+)?", text.lower().replace("’", "'"))


def recover_each(bags, arguments):
    model = beamstar.load_model(arguments.model, threads=arguments.jobs)
    options = {"neural": model, "jobs": arguments.jobs, "effort": arguments.effort}
    beamstar.recover("this is only to load the kernels", **options)
    for words in bags:
        started, cpu = time.perf_counter(), time.process_time()
        best = beamstar.recover(words, **options).hypotheses[0]
        times = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}
        yield {"original": words, **best.to_dict(), **times}


def outscored(records, arguments):
    """How many originals score above their outputs, when given their best breaks."""
    model = beamstar.load_model(arguments.model, threads=arguments.jobs)
    options = {"neural": model, "jobs": arguments.jobs, "effort": "low"}
    return sum(
        beamstar.recover(words, starts_with=words, **options).hypotheses[0].score
        > r["score"] + 1e-3
        for r in records
        if (words := r["original"]) != r["tokens"]
    )


def adjacencies(record):
    """Each adjacency's confidence, and the share of its pair's uses that the original bears out."""
    used, true = Counter(pairwise(record["tokens"])), Counter(pairwise(record["original"]))
    right = [min(1, true[pair] / used[pair]) for pair in pairwise(record["tokens"])]
    return zip(record.get("confidence", [0] * len(right)), right, strict=True)


def report(records):
    originals = [" ".join(record["original"]) for record in records]
    bleu = corpus_bleu([r["text"] for r in records], [originals], tokenize="none", force=True)
    found = [adjacency for record in records for adjacency in adjacencies(record)]
    seconds, cpu = (sum(r[name] for r in records) / len(records) for name in ("seconds", "cpu"))
    print(
        f"{len(records)} documents: BLEU {bleu.score:.1f}, "
        f"{sum(right for _, right in found) / len(found):.1%} of pairs right, "
        f"{seconds:.2f} s and {cpu:.2f} processor seconds a document"
    )
    for fifth in range(5):
        if part := [right for prob, right in found if fifth < 5 * prob <= fifth + 1]:
            print(
                f"confidence over {fifth / 5:.0%}: {sum(part) / len(part):.1%} of {len(part)} right"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--model", default="hf:openai-community/gpt2")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--outscored", action="store_true")
    parser.add_argument("--documents", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    lines = (arguments.data / SETS[arguments.set]).read_text().splitlines()[: arguments.documents]
    arguments.results.touch()
    records = list(map(json.loads, arguments.results.read_text().splitlines()))[: len(lines)]
    if bags := list(map(words_of, lines[len(records) :])):
        with arguments.results.open("a") as stream:
            for record in recover_each(bags, arguments):
                records.append(record)
                print(json.dumps(record), file=stream, flush=True)
    report(records)
    if arguments.outscored:
        print(f"{outscored(records, arguments)} originals outscore their outputs")


if __name__ == "__main__":
    main()
