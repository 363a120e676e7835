"""Whisper's encoder in each precision, on one thread: its time, and how far its output moves.

python benchmarks/whisper_encoder.py --data DIR --model openai/whisper-base
"""

import argparse
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from speech_data import samples_of

import beamstar
from beamstar.speech.whisper.features import log_mel


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    arguments = parser.parse_args()
    samples, exact = samples_of(arguments.data / "speech/hard/call.flac")[:480_000], None
    for precision in ("float32", "int8"):
        model = beamstar.load_model(f"hf:{arguments.model}", int8=precision == "int8", threads=1)
        features, engine = [log_mel(samples, *model.feature_shape)], model.engine
        for name, encoder in (("", engine._encoder), (" and bfloat16", engine._bfloat16_encoder)):
            run = partial(encoder.run, features)
            exact = run() if exact is None else exact
            error = np.linalg.norm(run() - exact) / np.linalg.norm(exact)
            seconds = min(timeit.repeat(run, timer=time.process_time, repeat=5, number=1))
            print(f"{precision + name:21}{seconds:.3f} s, relative error {error:.1%}")


if __name__ == "__main__":
    main()
