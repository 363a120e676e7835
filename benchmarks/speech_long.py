"""The clips joined into one recording: its error rate, and the memory that long audio takes.

    python benchmarks/speech_long.py --data DIR --pause 1
    python benchmarks/speech_long.py --data DIR --minutes 10 60

speech_accuracy.py gives the error rate of the clips one by one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import wave
from itertools import cycle

import numpy as np
from speech_data import Clip, errors, read_clips

import beamstar
from beamstar.speech.audio import SAMPLE_RATE, read_audio


def peak_memory(parts, minutes, model):
    """Of the whole command, in MB, on the clips repeated for so long."""
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        with wave.open(file.name, "wb") as sound:
            sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            for part in cycle(parts):
                if sound.tell() >= 60 * minutes * SAMPLE_RATE:
                    break
                sound.writeframes((32767 * part).astype("<i2").tobytes())
        options = ["--model", model, "--int8", "--threads", "1", "--format", "srt"]
        command = [sys.executable, "-m", "beamstar", "transcribe", file.name, *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert not status
        return f"{usage.ru_maxrss / 1024:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--model", default="hf:openai/whisper-tiny")
    parser.add_argument("--pause", type=float, default=1, help="seconds of silence between clips")
    parser.add_argument("--noise", type=float, default=0, help="the amplitude of added hiss")
    parser.add_argument("--minutes", type=float, nargs="*", default=[])
    arguments = parser.parse_args()
    clips = read_clips(arguments.data, arguments.set)
    pause = np.zeros(int(arguments.pause * SAMPLE_RATE), np.float32)
    parts = [np.concatenate([*read_audio(clip.path), pause]) for clip in clips]
    for minutes in arguments.minutes:
        print(f"{minutes:g} minutes: {peak_memory(parts, minutes, arguments.model)}", flush=True)
    if not arguments.minutes:
        samples = np.concatenate(parts)
        samples += arguments.noise * np.random.default_rng(0).normal(size=len(samples))
        found = beamstar.transcribe(samples, arguments.model)
        rare = [word for clip in clips for word in clip.rare]
        whole = Clip(None, " ".join(clip.text for clip in clips), rare, [])
        starts = np.cumsum([0, *map(len, parts[:-1])]) / SAMPLE_RATE
        ours = np.array([segment.start for segment in found.segments])
        near = sum(((start - 0.3 < ours) & (ours < start + 1)).any() for start in starts)
        print(
            f"{errors([whole], [found.text])}; a segment starts with {near} of {len(clips)} clips"
        )


if __name__ == "__main__":
    main()
