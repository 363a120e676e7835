"""Time beamstar's engines beside transformers' generate and CTranslate2, in one run.

python benchmarks/decode_speed.py --data DIR --threads 1 --out times.jsonl
python benchmarks/decode_speed.py --report times.jsonl --plot docs/images/engines.png
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import decode_tasks as tasks
from decode_tasks import ALPHA

import beamstar

# name: the task, its number of inputs, the batch size, the width
SETTINGS = {
    f"{model} batch {batch} width {width}": (task, count, batch, width)
    for model, task, count, batch in [
        ("t5-small", tasks.translation, 4, 1),
        ("t5-small", tasks.translation, 16, 16),
        ("distilgpt2", tasks.long_prompts, 2, 1),
    ]
    for width in (4, 10)
}
ENGINES = {
    "generate": None,
    "torch": ({"engine": "torch"}, "transformers"),
    "ct2": "float32",
    "fast": ({"engine": "fast"}, "transformers"),
    "fast-safe": ({"engine": "fast"}, "safe"),
    "ct2-int8": "int8",
    "fast-int8": ({"engine": "fast", "int8": True}, "transformers"),
}
RATIOS = [("torch", "generate"), ("fast", "generate"), ("fast", "ct2"), ("fast-int8", "ct2-int8")]
load = cache(tasks.load)


@cache
def runner(engine, name, threads, converted):
    """A function from a task, a width and a batch size to the best output's ids for each input."""
    model, tokenizer = load(name)
    if engine == "generate":
        return lambda *arguments: tasks.generate(model, tokenizer, *arguments)
    if engine.startswith("ct2"):
        return ctranslate2_runner(name, ENGINES[engine], threads, converted)
    settings, stop = ENGINES[engine]
    scorer = beamstar.load_model(model, tokenizer=tokenizer, **settings)
    return lambda task, width, batch: tasks.search(scorer, task, width, batch, stop)


def ctranslate2_runner(name, precision, threads, converted):
    """It stops when `width` outputs have ended, which is never later than the others stop."""
    import ctranslate2

    model, tokenizer = load(name)
    folder = Path(converted) / name.replace("/", "--")
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(name).convert(str(folder))
    seq2seq = model.config.is_encoder_decoder
    kind = ctranslate2.Translator if seq2seq else ctranslate2.Generator
    peer = kind(str(folder), compute_type=precision, intra_threads=threads)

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

    torch.set_num_threads(arguments.threads)
    for setting, (make, count, batch, width) in SETTINGS.items():
        if arguments.only not in setting:
            continue
        task, first = make(arguments.data, arguments.inputs or count), None
        for engine in arguments.engines.split(","):
            run = runner(engine, task.model, arguments.threads, arguments.converted)
            run(replace(task, inputs=["Warm up."], max_length=3), width, batch)
            times = []
            while sum(times) < arguments.seconds:
                began = time.perf_counter()
                outputs = run(task, width, batch)
                times.append(time.perf_counter() - began)
            first = first or outputs
            record = {
                "setting": setting,
                "threads": arguments.threads,
                "engine": engine,
                "seconds": round(statistics.mean(times), 3),
                "inputs": len(outputs),
                "tokens": sum(map(len, outputs)),
                "same": sum(a == b for a, b in zip(outputs, first, strict=True)),
            }
            print(json.dumps(record), flush=True)
            if arguments.out:
                with open(arguments.out, "a") as file:
                    print(json.dumps(record), file=file)


def report(path, plot):
    times = defaultdict(dict)
    for record in map(json.loads, Path(path).read_text().splitlines()):
        times[record["threads"], record["setting"]][record["engine"]] = record["seconds"]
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
            speeds = [row["generate"] / row[engine] for row in rows]
            places = [i + 0.2 * place - 0.3 for i in range(len(rows))]
            drawn = axis.barh(places, speeds, 0.2, label=label, color=colour)
            axis.bar_label(drawn, fmt="%.1f", fontsize=7, padding=2)
        axis.set_yticks(range(len(SETTINGS)), SETTINGS)
        axis.set(title=f"{threads} thread{'s' * (threads > 1)}", xlabel="times as fast as generate")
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
    parser.add_argument("--engines", default=",".join(ENGINES))
    parser.add_argument("--only", default="", help="run the settings whose name holds this")
    parser.add_argument("--inputs", type=int, help="instead of each setting's own number")
    parser.add_argument("--seconds", type=float, default=3, help="repeat a run until this is spent")
    parser.add_argument("--converted", default=Path(tempfile.gettempdir()) / "ctranslate2-models")
    parser.add_argument("--out", help="append the times to this file")
    parser.add_argument("--report", help="summarise such a file instead of measuring")
    parser.add_argument("--plot")
    given = parser.parse_args()
    report(given.report, given.plot) if given.report else measure(given)
