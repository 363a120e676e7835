"""What boosts and language models do to the error rate of `CtcDecoder`, on wav2vec2's outputs.

python benchmarks/ctc_accuracy.py --data DIR --work SCRATCH --lm books.ngram small.ngram
"""

import argparse
import random
import warnings
from pathlib import Path

from ctc_speed import emissions
from speech_data import distractors, errors, read_clips

import beamstar
from beamstar import ctc


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--lm", nargs="*", default=[])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    clips, others = read_clips(arguments.data, arguments.set), distractors(arguments.data)
    arguments.work.mkdir(exist_ok=True)
    labels, matrices = emissions(clips, arguments.work)

    def boosts(clip, size):
        more = random.Random(clip.path.name).sample(others, max(0, size - 100))
        return clip.hotwords + more if size else ()

    for name in (None, *arguments.lm):
        lm = name and beamstar.load_model(name)
        for size, tempers in [(0, False), (0, True), (100, True), (1000, True)]:
            texts = [
                ctc.CtcDecoder(labels, lm, boost=boosts(clip, size), temper_lm=tempers).text(matrix)
                for clip, matrix in zip(clips, matrices, strict=True)
            ]
            print(f"{name}, {size:4} boosts, temper_lm={tempers!s:5}  {errors(clips, texts)}")


if __name__ == "__main__":
    main()
