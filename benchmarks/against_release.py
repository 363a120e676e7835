"""Run the same work on this checkout and on another, and compare their outputs and their times.

    git worktree add ../release COMMIT
    python benchmarks/against_release.py --data DIR --release ../release [JOB ...]

Each side runs in a process of its own, and calls only public names. A job is cut into parts that
the sides take in turns, so that a machine whose speed drifts is fair to both. The first part is
also run once beforehand, untimed, to compile kernels and load models.
"""

import argparse
import hashlib
import json
import lzma
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np

import beamstar

PARTS = 10
T5 = "hf:google-t5/t5-small"


class Jobs:
    """Each public method does one tenth of a job, and returns its outputs."""

    def __init__(self, data, work):
        self._data, self._work = data, work
        self._lines, self._ptb = cache(self._read), cache(self._train_ptb)
        self._model = cache(beamstar.load_model)

    def _read(self, name):
        with (lzma.open if name.endswith(".xz") else open)(self._data / name, "rt") as lines:
            return [line.strip() for line in lines]

    def _train_ptb(self):
        return beamstar.NgramModel.train(self._lines("ptb/train.txt.xz"), tokenizer="whitespace")

    def _translate(self, part, lines, scorer, search=beamstar.beam_search, **options):
        news = self._lines("translation/news.en.txt")[part:lines:PARTS]
        inputs = [f"translate English to German: {line}" for line in news]
        return _outputs(search(scorer, inputs, **options))

    def start_up(self, part):
        command = [sys.executable, "-m", "beamstar", "recover", "friday by report the me send"]
        return subprocess.check_output(command, text=True)

    def sentences(self, part):
        bags = self._lines("ptb/valid.txt")[part::PARTS]
        return _outputs(beamstar.recover_all(bags, self._ptb()))

    def documents(self, part):
        bag = self._lines("documents/long.txt")[part % 6]
        return _outputs([beamstar.recover(bag, breaks="on")])

    def neural_recovery(self, part):
        bag, gpt2 = (
            self._lines("text/news-short.txt")[part],
            self._model("hf:openai-community/gpt2"),
        )
        return [beamstar.recover(bag, neural=gpt2).text]

    def training(self, part):
        model = beamstar.NgramModel.train(self._lines("text/speeches.txt.xz"), 5, "kneser-ney")
        return model.score("the state of the union is strong")

    def scoring(self, part):
        return float(self._ptb().perplexity(self._lines("ptb/train.txt.xz") * 3))

    def reading_arpa(self, part):
        if not (path := self._work / "ptb.arpa").exists():
            beamstar.NgramModel.train(self._lines("ptb/train.txt.xz"), 3, "kneser-ney").save(path)
        return beamstar.NgramModel.load(path).score("the company said")

    def search_overhead(self, part):
        logits = 3 * np.random.default_rng(part).standard_normal((10, 32_000))
        logits[:, 0] = -50
        table = (logits - np.log(np.exp(logits).sum(1, keepdims=True))).astype(np.float32)
        scorer = beamstar.FunctionScorer(lambda _, prefixes: table[: len(prefixes)], 0)
        return _outputs(beamstar.beam_search(scorer, [None], beam_width=10, max_length=1000))

    def translation(self, part):
        return self._translate(part, 50, self._model(T5), stop="safe")

    def translation_int8(self, part):
        return self._translate(part, 50, self._model(T5, int8=True), stop="transformers")

    def translation_torch(self, part):
        return self._translate(part, 20, self._model(T5, engine="torch"), stop="transformers")

    def required_words(self, part):
        scorer = beamstar.constrain(self._model(T5), require=["heute", "nicht"])
        return self._translate(part, 10, scorer, stop="safe")

    def astar(self, part):
        options = {"alpha": 0, "max_expanded": 200}
        return self._translate(part, 10, self._model(T5), beamstar.astar_search, **options)

    def transcription(self, part):
        clip = sorted((self._data / "speech/librispeech").iterdir())[part]
        return beamstar.transcribe(clip, self._model("hf:openai/whisper-tiny")).text

    def audit(self, part):
        from sklearn.feature_extraction.text import CountVectorizer

        lines = self._lines("text/speeches.txt.xz")[part:5000:PARTS]
        texts, vectorizer = [" ".join(line.split()[:6]) for line in lines], CountVectorizer()
        folder = Path(tempfile.mkdtemp(dir=self._work))
        beamstar.audit(vectorizer.fit_transform(texts), vectorizer, texts, output=folder)
        records = (folder / "documents.jsonl").read_text().splitlines()
        return [json.loads(record).get("text") for record in records]


def _outputs(results):
    return [
        (result.optimal, [(each.text, round(each.score, 3)) for each in result.hypotheses])
        for result in results
    ]


def serve(data):
    """One side: answer each line `JOB PART` with the seconds taken and a digest of the outputs."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as work:
        jobs = Jobs(data, Path(work))
        for job, part in map(str.split, sys.stdin):
            began = time.perf_counter()
            outputs = getattr(jobs, job)(int(part))
            seconds = time.perf_counter() - began
            print(seconds, hashlib.sha256(json.dumps(outputs).encode()).hexdigest(), flush=True)


def start_side(checkout, data):
    return subprocess.Popen(
        [sys.executable, __file__, "--data", data, "--serve"],
        env={**os.environ, "PYTHONPATH": str(checkout.resolve() / "src")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def ask(side, job, part):
    print(job, part, file=side.stdin, flush=True)
    seconds, digest = side.stdout.readline().split()
    return float(seconds), digest


def compare(theirs, ours, job, parts):
    seconds, same = {theirs: 0.0, ours: 0.0}, 0
    for side in seconds:
        ask(side, job, 0)
    for part in range(parts):
        digests = set()
        for side in (theirs, ours) if part % 2 else (ours, theirs):
            taken, digest = ask(side, job, part)
            seconds[side] += taken
            digests.add(digest)
        same += len(digests) == 1
    times = f"{seconds[theirs]:.2f} s | {seconds[ours]:.2f} s"
    ratio = seconds[ours] / seconds[theirs]
    print(f"| {job} | {times} | {ratio:.3f} | {same} of {parts} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--release", type=Path, help="the other checkout")
    parser.add_argument("--parts", type=int, default=PARTS, help="run only the first parts")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("jobs", nargs="*", default=[n for n in vars(Jobs) if n[0] != "_"])
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.data)
    if not arguments.release:
        parser.error("--release is required")
    print("| Job | Theirs | Ours | Ratio | Parts with the same outputs |\n|---|---|---|---|---|")
    with (
        start_side(arguments.release, arguments.data) as theirs,
        start_side(Path(__file__).parents[1], arguments.data) as ours,
    ):
        for job in arguments.jobs:
            compare(theirs, ours, job, arguments.parts)


if __name__ == "__main__":
    main()
