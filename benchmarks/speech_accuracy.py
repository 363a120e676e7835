"""What boosts and a language model do to the error rate of `transcribe`.

    beamstar lm train DIR/text/books-20m.txt.xz -o books.ngram --order 3 --smoothing kneser-ney
    python benchmarks/speech_accuracy.py --data DIR --lm books.ngram

Each clip is decoded under every setting, but the model scores no prefix twice.
"""

import argparse
import json
import random
import re
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from speech_data import distractors, errors, read_clips, with_noise

import beamstar
from beamstar.search.table import Table
from beamstar.speech.audio import read_audio


def run_once(model):
    """Make a model reuse its work on the same audio. Returns the function that forgets it."""
    name = "encode" if hasattr(model, "encode") else "frame_log_probs"
    encode, encoded, rows = getattr(model, name), {}, {}

    def encode_once(audio):
        if (key := np.asarray(audio).tobytes()) not in encoded:
            encoded[key] = encode(audio)
        return encoded[key]

    def score_once(prefixes):
        keys = [(prefix.source, *prefix.tokens()) for prefix in prefixes]
        if new := {k: prefix for k, prefix in zip(keys, prefixes, strict=True) if k not in rows}:
            table = score(list(new.values()))
            rows.update(zip(new, zip(table.values, table.shift, strict=True), strict=True))
        return Table(*map(np.array, zip(*map(rows.get, keys), strict=True)))

    setattr(model, name, encode_once)
    if name == "encode":
        score, model.engine.run = model.engine.run, score_once
    return lambda: (encoded.clear(), rows.clear())


def settings_of(clip, others, lm, small, arguments):
    """Each setting's name, and its keywords for `transcribe`."""
    settings = {"plain": {}}
    for size, weight in product(arguments.sizes, arguments.boost_weights):
        boost = clip.hotwords + random.Random(clip.path.name).sample(others, size - 100)
        settings[f"{size:,} boosts at {weight}"] = {"boost": boost, "boost_weight": weight}
    for weight in arguments.lm_weights if lm else ():
        settings[f"language model at {weight}"] = {"lm": lm, "lm_weight": weight}
    if lm:
        settings["language model and 100 boosts"] = {"lm": lm, "boost": clip.hotwords}
    if small:
        settings["small language model"] = {"lm": small}
    return settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--model", default="hf:openai/whisper-tiny")
    parser.add_argument("--every", type=int, default=1, help="use every nth clip")
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100, 1000], help="of boost lists")
    parser.add_argument("--snr", type=float, help="add pink noise, this many decibels below a clip")
    parser.add_argument("--lm")
    parser.add_argument("--small-lm", help="one more, such as a model of a few unrelated sentences")
    parser.add_argument("--boost-weights", type=float, nargs="*", default=[None])
    parser.add_argument("--lm-weights", type=float, nargs="*", default=[None])
    parser.add_argument("--out", type=Path, help="a JSON file for each setting's transcripts")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    clips = read_clips(arguments.data, arguments.set)[:: arguments.every]
    others = distractors(arguments.data)
    model = beamstar.load_model(arguments.model, int8=arguments.int8)
    lm, small = (name and beamstar.load_model(name) for name in (arguments.lm, arguments.small_lm))
    language, forget, texts = "en" if hasattr(model, "encode") else None, run_once(model), {}
    for clip in clips:
        samples = np.concatenate(list(read_audio(clip.path)))
        if arguments.snr is not None:
            samples = with_noise(samples, arguments.snr)
        for name, keywords in settings_of(clip, others, lm, small, arguments).items():
            found = beamstar.transcribe(samples, model, language=language, **keywords)
            texts.setdefault(name, []).append(found.text)
        forget()
    if arguments.out:
        arguments.out.write_text(json.dumps(texts))
    for name, found in texts.items():
        joined = re.findall(r"\w+(?:[-_.]\w+)+", " ".join(found))
        print(f"{name.replace(' at None', ''):30} {errors(clips, found)}  joined:", *joined)


if __name__ == "__main__":
    main()
