"""`transcribe` beside faster-whisper at width 5, on one thread, from samples to timed text.

    python benchmarks/whisper_speed.py --data DIR --work SCRATCH --model openai/whisper-tiny

The two take turns, clip by clip. faster-whisper has its default settings, but is told the
language, as we are. With --generate, our tokens are compared with transformers' instead.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from speech_accuracy import run_once
from speech_data import errors, faster_whisper, read_clips

import beamstar
from beamstar.speech.audio import read_audio


def race(arguments, clips, sounds, precision):
    ours = beamstar.load_model(f"hf:{arguments.model}", int8=precision == "int8", threads=1)
    theirs = faster_whisper(arguments.model, arguments.work, precision)

    def run_theirs(samples, clip):
        hotwords = " ".join(clip.hotwords) if arguments.hotwords else None
        segments, _ = theirs.transcribe(samples, language="en", beam_size=5, hotwords=hotwords)
        return "".join(segment.text for segment in segments)

    def run_ours(samples, clip):
        boost = clip.hotwords if arguments.hotwords else None
        return beamstar.transcribe(samples, ours, language="en", boost=boost).text

    runs = {"faster-whisper": run_theirs, "beamstar": run_ours}
    texts, seconds = {name: [] for name in runs}, dict.fromkeys(runs, 0.0)
    for run in runs.values():
        run(sounds[0], clips[0])
    for samples, clip in zip(sounds, clips, strict=True):
        for name, run in runs.items():
            started = time.process_time()
            texts[name].append(run(samples, clip))
            seconds[name] += time.process_time() - started
    for name in runs:
        print(
            f"{arguments.model} {precision:8}{name:15}{errors(clips, texts[name])}  "
            f"{seconds[name]:.1f} s, {seconds[name] / seconds['beamstar']:.2f} times ours",
            flush=True,
        )


def agree(name, sounds):
    """Our own features and search, against transformers' processor and `generate`."""
    import transformers

    from beamstar.speech.whisper.features import log_mel

    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    ours = beamstar.load_model(f"hf:{name}", language="en", bfloat16=False, threads=1)
    forget, same_tokens = run_once(ours), 0
    for samples in sounds:
        features = processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
        tokens = model.generate(features, num_beams=5, language="en")[0].tolist()
        (source,) = ours.encode([log_mel(samples[:480_000], *ours.feature_shape)])
        inputs = [ours.prompt(source, "en", "transcribe")]
        (found,) = beamstar.beam_search(ours, inputs, beam_width=5, alpha=1, stop="transformers")
        ends = ours.end_ids
        same_tokens += [t for t in found.hypotheses[0].tokens if t not in ends] == [
            t for t in tokens if t not in ends
        ]
        forget()
    print(f"the same tokens: {same_tokens}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--every", type=int, default=1, help="use every nth clip")
    parser.add_argument("--precisions", nargs="*", default=["float32", "int8"])
    parser.add_argument("--hotwords", action="store_true", help="give each clip's 100 to both")
    parser.add_argument("--generate", action="store_true")
    arguments = parser.parse_args()
    clips = read_clips(arguments.data, arguments.set)[:: arguments.every]
    sounds = [np.concatenate(list(read_audio(clip.path))) for clip in clips]
    print(f"{len(clips)} clips, {sum(map(len, sounds)) / 16_000:.0f} s of audio")
    if arguments.generate:
        agree(arguments.model, sounds)
    for precision in () if arguments.generate else arguments.precisions:
        race(arguments, clips, sounds, precision)


if __name__ == "__main__":
    main()
