"""The errors of `transcribe` with no model named: by itself, with boosts, and on hard recordings.

    python benchmarks/speech_default.py --data DIR [--int8 | --float32] [--lm FILE]

To compare, name a model with --model.
"""

import argparse
import json
import random
import time
from pathlib import Path

from speech_data import distractors, errors, read_clips, samples_of

from beamstar import load_model
from beamstar.neural.settings import Settings
from beamstar.speech.choice import recognizer_for
from beamstar.speech.error_rate import word_error_rate, words_of
from beamstar.speech.loading import load_pretrained
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.pipeline import Transcription

PARTS = ["plain", "greedy", "boosts", "unrelated", "lm", "hard"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--model")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--float32", action="store_true", help="never multiply in bfloat16")
    parser.add_argument("--lm", default="default")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--every", type=int, default=1, help="use every nth clip")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    settings = Settings(
        int8=arguments.int8, bfloat16=not arguments.float32, threads=arguments.threads
    )
    model = arguments.model and load_pretrained(arguments.model, settings)

    def transcribe(path, lm=None, **keywords):
        options = TranscribeOptions(**keywords)
        recognizer = recognizer_for(model, lm, options, settings)
        return Transcription(samples_of(path), recognizer, options).run()

    clips = read_clips(arguments.data, "librispeech")
    spoken = {word for clip in clips for word in clip.text.split()}
    unrelated = random.Random(0).sample(
        [w for w in distractors(arguments.data) if w not in spoken], 1000
    )
    lm = load_model(arguments.lm)
    keywords = {
        "plain": lambda clip: {},
        "greedy": lambda clip: {"beam_width": 1},
        "boosts": lambda clip: {"boost": clip.hotwords},
        "unrelated": lambda clip: {"boost": unrelated},
        "lm": lambda clip: {"lm": lm},
    }
    clips = clips[:: arguments.every]
    transcribe(clips[-1].path)  # It loads the models.
    for part in (part for part in keywords if part in arguments.only):
        began = time.perf_counter()
        found = [transcribe(clip.path, **keywords[part](clip)) for clip in clips]
        seconds, texts = time.perf_counter() - began, [each.text for each in found]
        proved = sum(all(search.result.optimal for search in each.searches) for each in found)
        print(f"{part:10} {errors(clips, texts)}  proved {proved:2}  {seconds:.1f} s", flush=True)
    if "hard" not in arguments.only:
        return
    folder = arguments.data / "speech"
    for record in map(json.loads, (folder / "hard.jsonl").read_text().splitlines()):
        if "text" in record:
            text = transcribe(folder / "hard" / f"{record['id']}.flac").text
            count = len(words_of(record["text"]))
            wrong = round(word_error_rate([record["text"]], [text]) * count / 100)
            print(f"{record['id']:14} {wrong:3} errors in {count} words", flush=True)
    for piece in sorted((folder / "music").iterdir()):
        print(f"{piece.name}: {transcribe(piece).text!r}")


if __name__ == "__main__":
    main()
