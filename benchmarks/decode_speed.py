"""Time beamstar's engines beside CTranslate2, onnxruntime-genai and transformers, in one run.

python benchmarks/decode_speed.py --data DIR --threads 1 --out times.jsonl
python benchmarks/decode_speed.py --report times.jsonl --plot docs/images/engines.png
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import decode_tasks as tasks
from decode_tasks import ALPHA

import beamstar

INPUTS = 4
"""For a batch of one. A larger batch is filled once."""
# name: the task, the batch size, the width
SETTINGS = {
    f"{model} batch {batch} width {width}": (task, batch, width)
    for model, task, shapes in [
        ("t5-small", tasks.translation, [(1, 4), (1, 10), (16, 4), (16, 10)]),
        ("distilgpt2", tasks.long_prompts, [(1, 4), (1, 10)]),
        ("SmolLM2-135M", partial(tasks.openings, model=tasks.SMOL), [(1, 4), (16, 4)]),
    ]
    for batch, width in shapes
}
ENGINES = ["ct2", "fast", "ct2-int8", "fast-int8", "onnx", "generate", "torch"]
RATIOS = [("fast", "ct2"), ("fast-int8", "ct2-int8"), ("fast", "onnx"), ("fast", "generate")]
load = cache(tasks.load)


@cache
def tokenizer_of(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def runner(engine, name, threads, converted):
    """A function from a task, a width and a batch size to the best output's ids for each input."""
    folder = Path(converted) / engine.removesuffix("-int8") / name.replace("/", "--")
    if engine == "generate":
        return lambda *arguments: tasks.generate(*load(name), *arguments)
    if engine == "onnx":
        return onnx_runner(name, threads, folder)
    if engine.startswith("ct2"):
        return ctranslate2_runner(name, "int8" if "int8" in engine else "float32", threads, folder)
    options = {"engine": "torch"} if engine == "torch" else {"int8": "int8" in engine}
    # A run is repeated, so with a cache it would read its prompts only the first time.
    scorer = beamstar.load_model(f"hf:{name}", threads=threads, prompt_cache_mb=0, **options)
    return lambda task, width, batch: tasks.search(scorer, task, width, batch, stop="auto")


def onnx_runner(name, threads, folder):
    """onnxruntime-genai in float32. Of these models, its builder converts only SmolLM2."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    if not folder.exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", name]
        options = ["-o", folder, "-p", "fp32", "-e", "cpu", "-c", folder.with_name("cache")]
        subprocess.run([*builder, *options, "--extra_options", "hf_token=false"], check=True)
    config, tokenizer = genai.Config(str(folder)), tokenizer_of(name)
    config.overlay(
        json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}})
    )
    model, end = genai.Model(config), tokenizer.eos_token_id

    def run(task, width, batch):
        outputs = []
        for first in range(0, len(task.inputs), batch):
            texts = task.inputs[first : first + batch]
            prompts = tokenizer(texts, padding=True, padding_side="left", return_tensors="np")
            length, search = prompts.input_ids.shape[1], genai.GeneratorParams(model)
            search.set_search_options(
                num_beams=width,
                batch_size=len(texts),
                max_length=length + task.max_length,
                length_penalty=ALPHA,
                past_present_share_buffer=False,
            )
            generator = genai.Generator(model, search)
            generator.append_tokens(prompts.input_ids.astype("int32"))
            while not generator.is_done():
                generator.generate_next_token()
            rows = (generator.get_sequence(i)[length:].tolist() for i in range(len(texts)))
            outputs += [row[: row.index(end) + 1] if end in row else row for row in rows]
        return outputs

    return run


def ctranslate2_runner(name, precision, threads, folder):
    """It stops when `width` outputs have ended, which is never later than the others stop."""
    import ctranslate2

    tokenizer = tokenizer_of(name)
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(name).convert(str(folder))
    seq2seq = name == tasks.T5
    kind = ctranslate2.Translator if seq2seq else ctranslate2.Generator
    with ThreadPoolExecutor(1) as loader:  # The OpenMP threads that loading starts end with it.
        peer = loader.submit(kind, str(folder), compute_type=precision, intra_threads=threads)
    peer = peer.result()

    def run(task, width, batch):
        inputs = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(task.inputs).input_ids]
        options = {"beam_size": width, "length_penalty": ALPHA, "max_batch_size": batch}
        options["return_end_token"] = True
        if seq2seq:
            results = peer.translate_batch(inputs, max_decoding_length=task.max_length, **options)
            return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        options["include_prompt_in_result"] = False  # so that it reads the prompt in one pass
        results = peer.generate_batch(inputs, max_length=task.max_length, **options)
        return [result.sequences_ids[0] for result in results]

    return run


def measure(arguments):
    import torch

    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    torch.set_num_threads(arguments.threads)
    for setting, (make, batch, width) in SETTINGS.items():
        if not re.search(arguments.only, setting):
            continue
        task, first = make(arguments.data, max(arguments.inputs, batch)), None
        for engine in arguments.engines.split(","):
            if engine == "onnx" and task.model != tasks.SMOL:
                continue
            run = runner(engine, task.model, arguments.threads, arguments.converted)
            run(replace(task, inputs=["Warm up."], max_length=3), width, batch)
            times, cpu = [], time.process_time()
            while sum(times) < arguments.seconds:
                began = time.perf_counter()
                outputs = run(task, width, batch)
                times.append(time.perf_counter() - began)
            # Idle peers must go: with more threads than cores, OpenMP sleeps where it would spin.
            first, run = first or outputs, None
            record = {
                "setting": setting,
                "threads": arguments.threads,
                "engine": engine,
                "seconds": round(statistics.mean(times), 3),
                "cpu": round((time.process_time() - cpu) / len(times), 3),
                "inputs": len(outputs),
                "tokens": sum(map(len, outputs)),
                "same": sum(a == b for a, b in zip(outputs, first, strict=True)),
            }
            print(json.dumps(record), flush=True)
            if arguments.out:
                with open(arguments.out, "a") as file:
                    print(json.dumps(record), file=file)


def report(path, plot):
    """Where the file holds several runs, each time is their median."""
    runs, times = defaultdict(list), defaultdict(dict)
    for record in map(json.loads, Path(path).read_text().splitlines()):
        threads, setting, engine = key = record["threads"], record["setting"], record["engine"]
        runs[key].append(record["cpu" if threads == 1 else "seconds"])  # The less disturbed.
        times[threads, setting][engine] = statistics.median(runs[key])
    print("| Threads | Setting |", " | ".join(ENGINES), "|")
    for (threads, setting), row in sorted(times.items(), key=lambda item: item[0][0]):
        cells = (f"{row[engine]:.2f}" if engine in row else "" for engine in ENGINES)
        print(f"| {threads} | {setting} |", " | ".join(cells), "|")
    for ours, theirs in RATIOS:
        ratios = [row[theirs] / row[ours] for row in times.values() if {ours, theirs} <= set(row)]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"{ours} over {theirs}: {mean:.2f}; each:", *(f"{r:.2f}" for r in ratios))
    if plot:
        draw(times, plot)


def draw(times, path):
    import matplotlib.pyplot as plt

    bars = {
        "ct2": ("CTranslate2 float32", "#b8b8b8"),
        "fast": ("beamstar float32", "#5b9bd5"),
        "ct2-int8": ("CTranslate2 int8", "#707070"),
        "fast-int8": ("beamstar int8", "#1b4f8a"),
    }
    counts = sorted({threads for threads, _ in times})
    figure, axes = plt.subplots(1, len(counts), figsize=(10, 4.5), sharey=True, squeeze=False)
    for threads, axis in zip(counts, axes[0], strict=True):
        rows = [times[threads, setting] for setting in SETTINGS]
        for place, (engine, (label, colour)) in enumerate(bars.items()):
            speeds = [row["ct2"] / row[engine] for row in rows]
            places = [i + 0.2 * place - 0.3 for i in range(len(rows))]
            drawn = axis.barh(places, speeds, 0.2, label=label, color=colour)
            axis.bar_label(drawn, fmt="%.1f", fontsize=7, padding=2)
        axis.set_yticks(range(len(SETTINGS)), SETTINGS)
        axis.set(
            title=f"{threads} thread{'s' * (threads > 1)}",
            xlabel="times as fast as CTranslate2 float32",
        )
        axis.spines[["top", "right"]].set_visible(False)
    axes[0][0].invert_yaxis()
    figure.legend(
        *axes[0][0].get_legend_handles_labels(), loc="lower center", ncols=4, frameon=False
    )
    figure.tight_layout(rect=(0, 0.06, 1, 1))
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="the folder of benchmark data")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--engines", default=",".join(ENGINES[:4]), help=f"of {ENGINES}")
    parser.add_argument("--only", default="", help="run the settings whose name matches this")
    parser.add_argument("--inputs", type=int, default=INPUTS)
    parser.add_argument("--seconds", type=float, default=3, help="repeat a run until this is spent")
    parser.add_argument("--converted", default=Path(tempfile.gettempdir()) / "converted-models")
    parser.add_argument("--out", help="append the times to this file")
    parser.add_argument("--report", help="summarise such a file instead of measuring")
    parser.add_argument("--plot")
    given = parser.parse_args()
    report(given.report, given.plot) if given.report else measure(given)
