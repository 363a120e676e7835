"""What boosts and a language model do to the error rate of `transcribe`.

    beamstar lm train DIR/text/books-20m.txt.xz -o books.ngram --order 3 --smoothing kneser-ney
    python benchmarks/speech_accuracy.py --data DIR --lm books.ngram

Each clip is encoded once, and then decoded under every setting.
"""

import argparse
import random
import warnings
from functools import cache

import numpy as np
from speech_data import distractors, errors, read_clips

import beamstar
from beamstar.speech.audio import read_audio


def encode_once(model):
    """Make a model reuse what it made of the same audio. Returns the function that forgets it."""
    name = "listen" if hasattr(model, "listen") else "frame_log_probs"
    run, given = getattr(model, name), {}

    @cache
    def remembered(key, *rest):
        return run(given["array"], *rest)

    def call(array, *rest):
        given["array"] = array
        return remembered(array.tobytes(), *rest)

    setattr(model, name, call)
    return remembered.cache_clear


def settings_of(clip, others, lm, arguments):
    """Each setting's name, and its keywords for `transcribe`."""
    thousand = clip.hotwords + random.Random(clip.path.name).sample(others, 900)
    settings = {"plain": {}}
    for weight in arguments.boost_weights:
        settings[f"100 boosts at {weight}"] = {"boost": clip.hotwords, "boost_weight": weight}
        settings[f"1,000 boosts at {weight}"] = {"boost": thousand, "boost_weight": weight}
    for weight in arguments.lm_weights if lm else ():
        settings[f"language model at {weight}"] = {"lm": lm, "lm_weight": weight}
    if lm:
        settings["language model and 100 boosts"] = {"lm": lm, "boost": clip.hotwords}
    return settings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--set", default="librispeech")
    parser.add_argument("--model", default="hf:openai/whisper-tiny")
    parser.add_argument("--lm")
    parser.add_argument("--boost-weights", type=float, nargs="*", default=[None])
    parser.add_argument("--lm-weights", type=float, nargs="*", default=[None])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    clips, others = read_clips(arguments.data, arguments.set), distractors(arguments.data)
    model = beamstar.load_model(arguments.model)
    lm = arguments.lm and beamstar.load_model(arguments.lm)
    language, forget, texts = "en" if hasattr(model, "listen") else None, encode_once(model), {}
    for clip in clips:
        samples = np.concatenate(list(read_audio(clip.path)))
        for name, keywords in settings_of(clip, others, lm, arguments).items():
            found = beamstar.transcribe(samples, model, language=language, **keywords)
            texts.setdefault(name, []).append(found.text)
        forget()
    for name, found in texts.items():
        hyphens = sum(text.count("-") for text in found)
        print(f"{name.replace(' at None', ''):30} {errors(clips, found)}  hyphens {hyphens}")


if __name__ == "__main__":
    main()
