"""The clips joined into one recording: speed beside faster-whisper, cues, delay and memory.

    python benchmarks/speech_long.py --data DIR --work SCRATCH
    python benchmarks/speech_long.py --data DIR --work SCRATCH --file DIR/speech/hard/film.flac
    python benchmarks/speech_long.py --data DIR --live
    python benchmarks/speech_long.py --data DIR --minutes 10 60

The peer is its `BatchedInferencePipeline`. Both run at width 5, and detect the language.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import wave
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
from speech_data import faster_whisper, read_clips, samples_of

import beamstar
from beamstar.speech.audio import SAMPLE_RATE
from beamstar.speech.cues import CueMaker
from beamstar.speech.error_rate import word_error_rate
from beamstar.speech.function_words import is_function_word


def peak_memory(parts, minutes, model):
    """Of the whole command, in MB, on the clips repeated for so long."""
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        with wave.open(file.name, "wb") as sound:
            sound.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            for part in cycle(parts):
                if sound.tell() >= 60 * minutes * SAMPLE_RATE:
                    break
                sound.writeframes((32767 * part).astype("<i2").tobytes())
        options = ["--model", f"hf:{model}", "--int8", "--threads", "1", "--format", "srt"]
        command = [sys.executable, "-m", "beamstar", "transcribe", file.name, *options]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert not status
        return f"{usage.ru_maxrss / 1024:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} s"


def race(samples, text, arguments):
    from faster_whisper import BatchedInferencePipeline

    precision, threads = arguments.precision, arguments.threads
    model = beamstar.load_model(f"hf:{arguments.model}", int8=precision == "int8", threads=threads)
    peer = BatchedInferencePipeline(
        faster_whisper(arguments.model, arguments.work, precision, threads)
    )
    runs = {
        "faster-whisper": lambda audio: list(peer.transcribe(audio)[0]),
        "beamstar": lambda audio: beamstar.transcribe(audio, model).segments,
    }
    clock, seconds = time.process_time if threads == 1 else time.perf_counter, []
    for name, run in runs.items():
        run(samples[: 10 * SAMPLE_RATE])
        started = clock()
        segments = run(samples)
        seconds.append(clock() - started)
        rate = text and f", WER {word_error_rate([text], [' '.join(s.text for s in segments)]):.2f}"
        print(f"{name:15}{seconds[-1]:.1f} s{rate}", flush=True)
    print(f"{len(samples) / SAMPLE_RATE:.0f} s of audio; ratio {seconds[0] / seconds[1]:.2f}")
    maker = CueMaker()
    cues = [cue for segment in segments for cue in maker.add(segment)] + maker.flush(np.inf)
    print(
        f"{len(cues)} cues: {sum(a.end > b.start for a, b in pairwise(cues))} overlap, "
        f"{sum(is_function_word(cue.text.split()[-1], 'en') for cue in cues)} end on a function "
        f"word, {sum(cue.text[-1].isalnum() for cue in cues)} end without a mark, "
        f"{sum(cue.end - cue.start < 0.999 for cue in cues)} last under a second"
    )
    print("without a mark:", *(cue.text.split()[-1] for cue in cues if cue.text[-1].isalnum()))


def live_delays(samples, model):
    """For each segment, the seconds of audio that were read after its end."""
    read = 0

    def blocks():
        nonlocal read
        for read in range(1600, len(samples) + 1600, 1600):
            yield samples[read - 1600 : read]

    segments = beamstar.iter_transcribe(blocks(), beamstar.load_model(f"hf:{model}", threads=1))
    return [read / SAMPLE_RATE - segment.end for segment in segments]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--set", default="ljspeech")
    parser.add_argument("--every", type=int, default=1, help="use every nth clip")
    parser.add_argument("--file", help="a recording to time, in place of the clips")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds between clips")
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--minutes", type=float, nargs="*", default=[])
    arguments = parser.parse_args()
    clips = read_clips(arguments.data, arguments.set)[:: arguments.every]
    pause = np.zeros(int(arguments.pause * SAMPLE_RATE), np.float32)
    parts = [np.concatenate([samples_of(clip.path), pause]) for clip in clips]
    if arguments.minutes:
        for minutes in arguments.minutes:
            print(
                f"{minutes:g} minutes: {peak_memory(parts, minutes, arguments.model)}", flush=True
            )
    elif arguments.live:
        samples = samples_of(arguments.file) if arguments.file else np.concatenate(parts)
        started, delays = time.process_time(), np.array(live_delays(samples, arguments.model))
        print(
            f"{len(delays)} segments: median {np.median(delays):.1f} s, most {max(delays):.1f} s, "
            f"{sum(delays > 3)} over 3 s; {time.process_time() - started:.0f} s of work for "
            f"{len(samples) / SAMPLE_RATE:.0f} s"
        )
    elif arguments.file:
        race(samples_of(arguments.file), "", arguments)
    else:
        race(np.concatenate(parts), " ".join(clip.text for clip in clips), arguments)


if __name__ == "__main__":
    main()
