"""The fast engine's memory, the quality of int8, and where its time goes.

python benchmarks/decode_engine.py --data DIR memory|growth|int8|share
"""

import argparse
import resource
import subprocess
import sys
import time
from collections import Counter

import decode_tasks as tasks
import psutil
import sacrebleu
import torch
from decode_speed import SETTINGS

import beamstar


def memory(data):
    """Each engine in a process of its own, loading included."""
    for engine in ("generate", "torch", "fast"):
        subprocess.run([sys.executable, __file__, "--data", data, f"peak-{engine}"], check=True)


def peak(data, engine):
    task = tasks.long_prompts(data, 1)
    if engine == "generate":
        tasks.generate(*tasks.load(task.model), task, 32, 1)
    else:
        tasks.search(beamstar.load_model(f"hf:{task.model}", engine=engine), task, 32, 1)
    print(f"{engine}: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB at most")


def growth(data):
    """1,000 prompts of 200 tokens at width 32. Two layers, int8 and two steps keep it short."""
    model, tokenizer = tasks.load(tasks.GPT2)
    del model.transformer.h[2:]
    model.config.n_layer = 2
    scorer = beamstar.load_model(model, tokenizer=tokenizer, int8=True)
    tokens = scorer.encode(" ".join(tasks.news(data)))
    for first in range(0, 1000, 100):
        prompts = [tokens[40 * i : 40 * i + 200] for i in range(first, first + 100)]
        beamstar.beam_search(scorer, prompts, beam_width=32, max_length=2, batch_size=1)
        used = psutil.Process().memory_info().rss / 2**20
        print(f"{first + 100} inputs: {used:.0f} MB, {scorer.engine.slots.size} slots", flush=True)


def int8(data):
    task, references, outputs = tasks.translation(data, 300), tasks.news(data, "de")[:300], []
    for name in ("float32", "int8"):
        scorer = beamstar.load_model(f"hf:{task.model}", int8=name == "int8")
        outputs.append([scorer.text(tokens) for tokens in tasks.search(scorer, task, 4, 16)])
        print(f"{name}: BLEU {sacrebleu.corpus_bleu(outputs[-1], [references]).score:.2f}")
    print(f"{sum(a == b for a, b in zip(*outputs, strict=True))} of 300 outputs are unchanged")


def share(data):
    from beamstar.neural.fast import graph
    from beamstar.neural.fast.kernels.executor import KINDS, execute

    spent = Counter()

    def one_at_a_time(schedule, *arguments):
        for index in range(len(schedule)):
            began = time.perf_counter()
            execute(schedule[: index + 1], *arguments[:-1], index)
            spent[KINDS[schedule[index, 0]].__name__] += time.perf_counter() - began
        return len(schedule)

    graph.execute = one_at_a_time
    for in_bytes in (False, True):
        scorers = {
            name: beamstar.load_model(f"hf:{name}", int8=in_bytes)
            for name in (tasks.T5, tasks.GPT2)
        }
        for setting, (make, count, batch, width) in SETTINGS.items():
            task = make(data, count // 2 if batch == 1 else count)
            beamstar.beam_search(scorers[task.model], ["Warm up."], max_length=2)
            spent.clear()
            began = time.perf_counter()
            tasks.search(scorers[task.model], task, width, batch)
            whole = time.perf_counter() - began
            print(
                f"{setting}, {'int8' if in_bytes else 'float32'}: "
                f"{1 - (spent['MatMul'] + spent['Stage']) / whole:.0%} outside products "
                f"(attention {spent['Attend'] / whole:.0%}, "
                f"softmax {spent['LogSumExp'] / whole:.0%})"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("measure", help="memory, growth, int8 or share")
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.measure.startswith("peak-"):
        peak(given.data, given.measure.removeprefix("peak-"))
    else:
        {f.__name__: f for f in (memory, growth, int8, share)}[given.measure](given.data)
