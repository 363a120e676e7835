"""`beamstar.generate` beside transformers' `generate`, on the same calls.

    python benchmarks/generate_drop_in.py --data DIR [--models t5 gpt2 smollm2] [--inputs 100]

The two take turns on each batch, on one thread. A time is the CPU time of whole calls, from the
padded tensors in to the tensors out, with the check for changed weights. A model's first call,
which prepares it, is timed apart.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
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


def predict(model, generate, batch, **options):
    """`Seq2SeqTrainer.predict` on one batch, with `generate` as the model's method."""
    from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

    examples = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        settings = Seq2SeqTrainingArguments(
            folder,
            predict_with_generate=True,
            per_device_eval_batch_size=len(examples),
            disable_tqdm=True,
            use_cpu=True,
        )
        model.generate = generate
        found = Seq2SeqTrainer(model, settings).predict(examples, **options).predictions
        del model.generate
    return torch.from_numpy(found)


def measure(name, arguments, done):
    """Yield a record for each batch from input number `done` on."""
    model, tokenizer = tasks.load(name)
    in_float32 = model
    if arguments.as_loaded:
        model = type(model).from_pretrained(name)
    if model.config.is_encoder_decoder:
        task = replace(tasks.translation(arguments.data, arguments.inputs), max_length=64)
    else:
        task = replace(tasks.openings(arguments.data, arguments.inputs, name), max_length=20)
    drop_in = partial(beamstar.generate, model)
    if arguments.custom:
        drop_in = partial(model.generate, custom_generate=beamstar.custom_generate)
    options = {"num_beams": arguments.beams, "do_sample": arguments.sample}
    options |= {"pad_token_id": tokenizer.pad_token_id, "max_new_tokens": task.max_length}
    if arguments.scores:
        options |= {"return_dict_in_generate": True, "output_scores": True}
    first = {**tokenizer(["A"], return_tensors="pt"), **options, "max_new_tokens": 2}
    model.generate(**first)
    first_call = timed(drop_in, **first)[1]
    for start in range(done, len(task.inputs), arguments.batch):
        texts = task.inputs[start : start + arguments.batch]
        batch = tokenizer(texts, return_tensors="pt", padding=True)
        if arguments.trainer:
            batch["labels"] = tokenizer(texts, return_tensors="pt", padding=True).input_ids
            expected, theirs = timed(partial(predict, model, model.generate, batch), **options)
            found, ours = timed(partial(predict, model, drop_in, batch), **options)
        else:
            expected, theirs = timed(model.generate, **batch, **options)
            found, ours = timed(drop_in, **batch, **options)
        if model.dtype != torch.float32:
            expected = timed(in_float32.generate, **batch, **options)[0]
        counts = {"inputs": len(texts), "same": sum(map(torch.equal, found, expected))}
        yield counts | {"theirs": theirs, "ours": ours, "first_call": first_call}


def report(name, records):
    inputs, same, theirs, ours = (
        sum(record[key] for record in records) for key in ("inputs", "same", "theirs", "ours")
    )
    print(
        f"{name}: {same} of {inputs} identical; generate {theirs:.1f} s, beamstar {ours:.1f} s, "
        f"{theirs / ours:.2f} times as fast; first call {records[0]['first_call']:.1f} s",
        flush=True,
    )
    return theirs / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", required=True)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--inputs", type=int, default=100)
    parser.add_argument("--batch", type=int, default=5)
    parser.add_argument("--beams", type=int, default=4)
    parser.add_argument("--sample", action="store_true")
    parser.add_argument("--scores", action="store_true", help="ask for the scores of every step")
    parser.add_argument("--custom", action="store_true", help="time custom_generate instead")
    parser.add_argument("--trainer", action="store_true", help="time Seq2SeqTrainer.predict")
    parser.add_argument(
        "--as-loaded",
        action="store_true",
        help="keep the checkpoint's precision; outputs are still compared with float32's",
    )
    parser.add_argument("--resume", type=Path, help="a file that keeps each batch's figures")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    file, ratios = arguments.resume, []
    saved = json.loads(file.read_text()) if file and file.exists() else {}
    for name in map(MODELS.get, arguments.models):
        records = saved.setdefault(name, [])
        done = sum(record["inputs"] for record in records)
        for record in measure(name, arguments, done) if done < arguments.inputs else ():
            records.append(record)
            if file:
                file.write_text(json.dumps(saved))
        ratios.append(report(name, records))
    print(f"geometric mean: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
