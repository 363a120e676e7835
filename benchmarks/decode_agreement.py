"""Check that both engines return the tokens of transformers' generate.

    python benchmarks/decode_agreement.py --data DIR [--only t5-small] [--audio SPEECH.wav ...]

For an output that differs, it prints the closest call that the beam made: a margin near the
rounding of float32 shows a tie.
"""

import argparse
import json
import math
import warnings
from pathlib import Path

import decode_tasks as tasks
import numpy as np
import torch
import transformers
from decode_tasks import ALPHA, Task

import beamstar


def runs(data):
    """Each task, and its widths."""
    yield tasks.translation(data, 100), (4, 10)
    yield tasks.openings(data, 50), (4, 10)
    yield tasks.openings(data, 6, "HuggingFaceTB/SmolLM2-135M"), (4,)
    yield tasks.translation(data, 10, "google/flan-t5-small"), (4,)
    yield Task("facebook/bart-base", tasks.news(data)[:10], 24), (4,)
    yield Task("facebook/bart-large-cnn", [" ".join(tasks.news(data)[:8])], 70), (4,)


def expected(model, tokenizer, task, width, cache):
    path = cache and Path(cache) / f"{task.model.split('/')[1]}-{len(task.inputs)}-{width}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    outputs = tasks.generate(model, tokenizer, task, width, 5, sort=True)
    if path:
        path.write_text(json.dumps(outputs))
    return outputs


def closest_call(scorer, input, width, max_length):
    margins = [math.inf]

    def watch(step):
        if step.kept and step.pruned:
            margins.append(abs(step.kept[-1].log_prob - step.pruned[0].log_prob))

    options = {"beam_width": width, "n_best": 2, "max_length": max_length, "stop": "transformers"}
    (result,) = beamstar.beam_search(scorer, [input], observer=watch, **options)
    return min(*margins, result.hypotheses[0].score - result.hypotheses[1].score)


def compare(label, scorer, task, width, theirs):
    ours = tasks.search(scorer, task, width, 16)
    differing = [i for i, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b]
    print(f"{label}, width {width}: {len(ours) - len(differing)} of {len(ours)}", flush=True)
    for i in differing:
        margin = closest_call(scorer, task.inputs[i], width, task.max_length)
        print(f"  input {i + 1}: the closest call had a margin of {margin:.1e}")


def largest_gap(scorer, model, tokenizer, input, output):
    """Between the model's log-probabilities and the engine's, over every token of each step."""
    states = scorer.start([input])
    for token in output[:-1]:
        states += scorer.advance(states[-1:], [token])
    arguments = {"input_ids": torch.tensor([states[-1].tokens()])}
    if model.config.is_encoder_decoder:
        source = tokenizer(input, return_tensors="pt").input_ids
        arguments = {"input_ids": source, "decoder_input_ids": arguments["input_ids"]}
    with torch.no_grad():
        theirs = model(**arguments).logits[0, -len(output) :].double().log_softmax(-1).numpy()
    return np.abs(scorer.engine.run(states).dense() - theirs).max()


def whisper(paths, name="openai/whisper-tiny"):
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    sounds = [resample_poly(wave / 32768, 16000, rate) for rate, wave in map(wavfile.read, paths)]
    features = processor(sounds, sampling_rate=16000, return_tensors="pt").input_features
    options = {"num_beams": 4, "length_penalty": ALPHA, "max_new_tokens": 60}
    end = model.generation_config.eos_token_id
    theirs = [
        [token for token in model.generate(one[None], **options)[0].tolist() if token != end]
        for one in features
    ]
    scorer = beamstar.load_model(model, tokenizer=processor)
    theirs = [[*tokens, end][:60] for tokens in theirs]
    compare(f"{name}, torch", scorer, Task(name, list(features), 60), 4, theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--only", default="", help="run the models whose name holds one of these")
    parser.add_argument("--engines", default="torch,fast")
    parser.add_argument("--cache", help="a folder that keeps generate's outputs between runs")
    parser.add_argument("--audio", nargs="*", help="16-bit mono WAV files of speech, for Whisper")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    if arguments.audio:
        whisper(arguments.audio)
    for task, widths in runs(arguments.data):
        if not any(part in task.model for part in arguments.only.split(",")):
            continue
        model, tokenizer = tasks.load(task.model)
        outputs = {w: expected(model, tokenizer, task, w, arguments.cache) for w in widths}
        for engine in arguments.engines.split(","):
            scorer = beamstar.load_model(model, tokenizer=tokenizer, engine=engine)
            assert scorer.engine.name == engine
            for width, theirs in outputs.items():
                compare(f"{task.model}, {engine}", scorer, task, width, theirs)
            if engine == "fast":
                pairs = list(zip(task.inputs, outputs[4], strict=True))[:5]
                gap = max(largest_gap(scorer, model, tokenizer, *pair) for pair in pairs)
                print(f"{task.model}: log-probabilities differ by at most {gap:.1e}", flush=True)


if __name__ == "__main__":
    main()
