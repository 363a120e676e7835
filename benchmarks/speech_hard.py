"""Word errors on recordings that are hard to cut into windows, beside faster-whisper.

    python benchmarks/speech_hard.py --data DIR --work SCRATCH --model openai/whisper-base

Both detect the language, and faster-whisper has `vad_filter=True`. Its transcripts are kept in
SCRATCH, with ours beside them.
"""

import argparse
import json
from functools import cache
from pathlib import Path

from speech_data import faster_whisper, samples_of

import beamstar
from beamstar.speech.error_rate import word_error_rate, words_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--only", nargs="*", help="the names of some recordings")
    arguments = parser.parse_args()
    ours = beamstar.load_model(f"hf:{arguments.model}", threads=1)
    peer = cache(lambda: faster_whisper(arguments.model, arguments.work))
    folder, totals = arguments.data / "speech", [0, 0]
    print(f"{'':16}words  faster-whisper  beamstar")
    for record in map(json.loads, (folder / "hard.jsonl").read_text().splitlines()):
        name = record["id"]
        if arguments.only and name not in arguments.only:
            continue
        samples = samples_of(folder / "hard" / f"{name}.flac")
        found = beamstar.transcribe(samples, ours)
        kept = arguments.work / f"{Path(arguments.model).name}-{name}.txt"
        kept.with_suffix(".srt").write_text(found.to_srt())
        if "text" not in record:
            languages = " ".join(dict.fromkeys(segment.language for segment in found.segments))
            print(f"{name:16}{languages}: {found.text}", flush=True)
            continue
        if not kept.exists():
            segments, _ = peer().transcribe(samples, vad_filter=True)
            kept.write_text("".join(segment.text for segment in segments))
        count = len(words_of(record["text"]))
        errors = [
            round(word_error_rate([record["text"]], [text]) * count / 100)
            for text in (kept.read_text(), found.text)
        ]
        totals = [total + each for total, each in zip(totals, errors, strict=True)]
        print(f"{name:16}{count:5}{errors[0]:16}{errors[1]:10}", flush=True)
        if name == "film":
            starts = [segment.start for segment in found.segments]
            worst = max(min(abs(start - at) for start in starts) for at, _ in record["turns"])
            print(f"  each line has a segment that starts within {worst:.2f} s of it")
    print(f"{'all':21}{totals[0]:16}{totals[1]:10}")
    for piece in () if arguments.only else sorted((folder / "music").iterdir()):
        print(f"{piece.name}: {beamstar.transcribe(piece, ours).text!r}")


if __name__ == "__main__":
    main()
