"""The clips that the speech benchmarks share, and the measures that they report."""

import json
from pathlib import Path
from typing import NamedTuple

import jiwer
import numpy as np

from beamstar.speech.audio import read_audio
from beamstar.speech.error_rate import word_error_rate, words_of


class Clip(NamedTuple):
    path: Path
    text: str
    rare: list[str]
    hotwords: list[str]  # The rare words, among 100 distractors.


def read_clips(data, name):
    folder = Path(data, "speech")
    records = map(json.loads, (folder / f"{name}.jsonl").read_text().splitlines())
    paths = {path.stem: path for path in (folder / name).iterdir()}
    return [Clip(paths[r["id"]], r["text"], r["rare"], r["hotwords"]) for r in records]


def samples_of(path):
    return np.concatenate(list(read_audio(path)))


def faster_whisper(name, work, precision="float32", threads=1):
    """The peer, with the same weights. They are converted to CTranslate2's format in `work`."""
    from faster_whisper import WhisperModel

    folder = work / name.replace("/", "-")
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter

        files = ["tokenizer.json", "preprocessor_config.json"]
        TransformersConverter(name, copy_files=files).convert(str(folder))
    return WhisperModel(str(folder), compute_type=precision, cpu_threads=threads)


def distractors(data):
    return Path(data, "speech", "rare-words.txt").read_text().split()


def with_noise(samples, snr):
    """With pink noise, `snr` decibels below it. Clean speech has too few errors to tune on."""
    spectrum = np.fft.rfft(np.random.default_rng(len(samples)).normal(size=len(samples)))
    hertz = np.fft.rfftfreq(len(samples), 1 / 16_000)
    noise = np.fft.irfft(spectrum / np.sqrt(np.maximum(hertz, 100)), len(samples))
    return samples + (noise * samples.std() / noise.std() / 10 ** (snr / 20)).astype(np.float32)


def errors(clips, texts):
    """The word error rate, the rare words that were missed, and the other words' error rate.

    An insertion counts against the other words, even that of a hotword.
    """
    missed = rare = other_errors = others = 0
    for clip, text in zip(clips, texts, strict=True):
        wanted = words_of(clip.text)
        is_rare = [word in clip.rare for word in wanted]
        rare, others = rare + sum(is_rare), others + len(wanted) - sum(is_rare)
        for run in jiwer.process_words(" ".join(wanted), " ".join(words_of(text))).alignments[0]:
            wrong = is_rare[run.ref_start_idx : run.ref_end_idx]
            if run.type == "insert":
                other_errors += run.hyp_end_idx - run.hyp_start_idx
            elif run.type != "equal":
                missed, other_errors = missed + sum(wrong), other_errors + len(wrong) - sum(wrong)
    rate = word_error_rate([clip.text for clip in clips], texts)
    return (
        f"WER {rate:5.2f}  missed {missed:3} of {rare}  others {100 * other_errors / others:5.2f}"
    )
