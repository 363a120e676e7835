"""`beamstar.generate` and `custom_generate` beside transformers' `generate`, on the same calls.

    python benchmarks/generate_drop_in.py --data DIR [--models t5 gpt2 smollm2] [--inputs 100]

The three take turns on each batch, on one thread. A time is the CPU time of whole calls, from the
padded tensors in to the tensors out, with the check for changed weights. A model's first call,
which prepares it, is timed apart.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import decode_tasks as tasks
import torch

import beamstar

MODELS = {"t5": tasks.T5, "gpt2": tasks.GPT2, "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def timed(call, **arguments):
    torch.manual_seed(0)
    began = time.process_time()
    output = call(**arguments)
    return getattr(output, "sequences", output), time.process_time() - began


def compare(name, arguments):
    model, tokenizer = tasks.load(name)
    if model.config.is_encoder_decoder:
        task = tasks.translation(arguments.data, arguments.inputs)
    else:
        task = replace(tasks.openings(arguments.data, arguments.inputs, name), max_length=20)
    calls = {
        "transformers": model.generate,
        "beamstar.generate": partial(beamstar.generate, model),
        "custom_generate": partial(model.generate, custom_generate=beamstar.custom_generate),
    }
    options = {"num_beams": arguments.beams, "do_sample": arguments.sample}
    options |= {"pad_token_id": tokenizer.pad_token_id, "max_new_tokens": task.max_length}
    if arguments.scores:
        options |= {"return_dict_in_generate": True, "output_scores": True}
    first = {**tokenizer(["A"], return_tensors="pt"), **options, "max_new_tokens": 2}
    warm_up = {kind: timed(call, **first)[1] for kind, call in calls.items()}

    seconds, same = dict.fromkeys(calls, 0.0), dict.fromkeys(calls, 0)
    for start in range(0, len(task.inputs), arguments.batch):
        texts = task.inputs[start : start + arguments.batch]
        batch = tokenizer(texts, return_tensors="pt", padding=True)
        rows = {}
        for kind, call in calls.items():
            rows[kind], spent = timed(call, **batch, **options)
            seconds[kind] += spent
            same[kind] += sum(map(torch.equal, rows[kind], rows["transformers"]))
    baseline = seconds.pop("transformers")
    print(f"{name}: generate {baseline:.1f} s; first call {warm_up['beamstar.generate']:.1f} s")
    for kind, spent in seconds.items():
        agreement = f"{same[kind]} of {len(task.inputs)} identical"
        print(
            f"  {kind}: {spent:.1f} s, {baseline / spent:.2f} times as fast, {agreement}",
            flush=True,
        )
    return {kind: baseline / spent for kind, spent in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", required=True)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--inputs", type=int, default=100)
    parser.add_argument("--batch", type=int, default=5)
    parser.add_argument("--beams", type=int, default=4)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--scores", action="store_true", help="ask for the scores of every step")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    ratios = [compare(MODELS[name], arguments) for name in arguments.models]
    for kind in ratios[0]:
        print(f"{kind}: {geometric_mean(each[kind] for each in ratios):.2f} by geometric mean")


if __name__ == "__main__":
    main()
