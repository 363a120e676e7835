"""Parakeet's beam search beside the greedy searches of transformers and ONNX Runtime.

    python benchmarks/transducer_speed.py --data DIR --work SCRATCH

Each decoder goes from a clip's samples to its tokens, and they take turns on each clip. The first
run exports the model to ONNX, which takes 2.5 GB in SCRATCH. On one thread, the times are
processor seconds.
"""

import argparse
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from speech_data import errors, read_clips, samples_of
from transformers import AutoProcessor, ParakeetForTDT

import beamstar
from beamstar.speech.options import TRANSDUCER_DEFAULTS
from beamstar.speech.transducer.search import beam, greedy

NAME = "nvidia/parakeet-tdt-0.6b-v3"


class Part(torch.nn.Module):
    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


def encode(model, features):
    return model.get_audio_features(features).pooler_output[0]


def predict(model, token, hidden, cell):
    output, (hidden, cell) = model.decoder.lstm(model.decoder.embedding(token), (hidden, cell))
    return model.decoder.decoder_projector(output[0]), hidden, cell


def join(model, frame, prediction):
    return model.joint(prediction, frame)[0]


def export(model, work):
    config = model.config
    state = torch.zeros(config.num_decoder_layers, 1, config.decoder_hidden_size)
    examples = {
        encode: (torch.zeros(1, 100, config.encoder_config.num_mel_bins),),
        predict: (torch.zeros(1, 1, dtype=torch.long), state, state.clone()),
        join: (state[0], state[0].clone()),
    }
    for function, inputs in examples.items():
        if not (path := work / function.__name__ / "model.onnx").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            names = [f"input{place}" for place in range(len(inputs))]
            axes = {"input0": {1: "frames"}} if function is encode else None
            part = Part(model, function).eval()
            torch.onnx.export(
                part, inputs, str(path), input_names=names, dynamic_axes=axes, dynamo=False
            )
        yield path


def with_onnx_runtime(model, processor, work, threads):
    options, config = onnxruntime.SessionOptions(), model.config
    options.intra_op_num_threads = threads
    # Its three sessions would otherwise spin on each other's cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    sessions = [onnxruntime.InferenceSession(path, options) for path in export(model, work)]

    def run(part, *inputs):
        return sessions[part].run(None, {f"input{i}": each for i, each in enumerate(inputs)})

    def decode(samples):
        features = processor(samples, sampling_rate=16_000).input_features[:, :-1].numpy()
        [frames], frame, tokens = run(0, features), 0, []
        zeros = np.zeros((config.num_decoder_layers, 1, config.decoder_hidden_size), np.float32)
        prediction, *state = run(1, np.array([[config.blank_token_id]]), zeros, zeros)
        while frame < len(frames):
            [logits] = run(2, frames[frame : frame + 1], prediction)
            token = int(logits[: config.vocab_size].argmax())
            duration = config.durations[logits[config.vocab_size :].argmax()]
            if token != config.blank_token_id:
                tokens.append(token)
                prediction, *state = run(1, np.array([[token]]), *state)
            frame += duration or int(token == config.blank_token_id)
        return tokens

    return decode


def with_transformers(model, processor):
    def decode(samples):
        steps = model.generate(**processor(samples, sampling_rate=16_000)).sequences[0].tolist()
        return [token for token in steps if token != model.config.blank_token_id]

    return decode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="use every nth clip")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    clock = time.process_time if arguments.threads == 1 else time.perf_counter
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    theirs, processor = ParakeetForTDT.from_pretrained(NAME), AutoProcessor.from_pretrained(NAME)
    decoders = {
        "transformers": with_transformers(theirs, processor),
        "ONNX Runtime": with_onnx_runtime(theirs, processor, arguments.work, arguments.threads),
    }
    seconds, found, last_frames = Counter(), {}, {}

    def with_beamstar(name, **options):
        model = beamstar.load_model(f"hf:{NAME}", threads=arguments.threads, **options)

        def decode(samples):
            frames, began = model.encoder([samples]), clock()
            [(_, tokens)] = beam(model, model, frames, TRANSDUCER_DEFAULTS.beam_width)
            seconds[name, "search"] += clock() - began
            last_frames[name] = model, frames[0]
            return [each.token for each in tokens]

        decoders[name] = decode

    with_beamstar("float32", bfloat16=False)
    with_beamstar("default")
    with_beamstar("int8", int8=True)
    clips, same = (
        read_clips(arguments.data, "librispeech")[:: arguments.every],
        Counter(),
    )
    recordings = [samples_of(clip.path) for clip in clips]
    for decode in decoders.values():
        decode(max(recordings, key=len))
    seconds.clear()
    for samples in recordings:
        for name, decode in decoders.items():
            began = clock()
            found.setdefault(name, []).append(decode(samples))
            seconds[name] += clock() - began
        for name, (model, frames) in last_frames.items():
            tokens = [each.token for each in greedy(model, frames).tokens]
            same[name] += tokens == found["transformers"][-1]
    print(f"{len(clips)} clips, {sum(map(len, recordings)) / 16_000:.0f} s")
    print("Clips that have the tokens of transformers at width 1:", dict(same))
    fastest = min(seconds["transformers"], seconds["ONNX Runtime"])
    for name, tokens in found.items():
        print(
            f"{name:15} {errors(clips, processor.batch_decode(tokens))}  {seconds[name]:6.2f} s  "
            f"{fastest / seconds[name]:4.2f} times the faster peer",
            f"search {share:.1%}" if (share := seconds[name, "search"] / seconds[name]) else "",
        )


if __name__ == "__main__":
    main()
