"""The fast engine's start-up, memory and accuracy, and where its time goes.

python benchmarks/decode_engine.py --data DIR start|memory|growth|agreement|int8|share
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections import Counter

import decode_tasks as tasks
import numpy as np
import psutil
import sacrebleu
from decode_speed import SETTINGS

import beamstar
from beamstar.neural.hub.files import ModelFiles

LARGE, PYTHIA = "HuggingFaceTB/SmolLM2-360M", "EleutherAI/pythia-160m"
SENTENCE = tasks.TRANSLATE + "The house is small."
SCRIPTS = {
    "beamstar": f"""
import beamstar
print(beamstar.beam_search(beamstar.load_model("hf:{tasks.T5}"), [{SENTENCE!r}])[0].text)
""",
    "transformers": f"""
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("{tasks.T5}")
model = AutoModelForSeq2SeqLM.from_pretrained("{tasks.T5}")
ids = model.generate(**tokenizer({SENTENCE!r}, return_tensors="pt"), num_beams=4, max_new_tokens=50)
print(tokenizer.decode(ids[0], skip_special_tokens=True))
""",
}


def whole_process(code):
    """What a script prints, its seconds, and its peak memory in bytes."""
    began, pipes = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    assert status == 0, code
    return output.strip(), time.perf_counter() - began, usage.ru_maxrss * 1024


def start(data):
    """One translation as a whole process, with the model and the kernels in their caches."""
    whole_process(SCRIPTS["beamstar"])
    runs = [{name: whole_process(code) for name, code in SCRIPTS.items()} for _ in range(3)]
    for name in SCRIPTS:
        seconds = statistics.median(run[name][1] for run in runs)
        print(f"{name}: {seconds:.2f} s, {runs[0][name][2] / 1e6:.0f} MB, {runs[0][name][0]!r}")


def memory(data):
    """A whole process that loads SmolLM2-360M, and adds 32 tokens to 150 words at width 4."""
    size = ModelFiles(f"hf:{LARGE}").require("model.safetensors").stat().st_size
    prompt = " ".join(" ".join(tasks.news(data)[:20]).split()[:150])
    for int8 in (False, True):
        scorer = f"beamstar.load_model('hf:{LARGE}', int8={int8})"
        code = f"import beamstar; beamstar.beam_search({scorer}, [{prompt!r}], max_length=32)"
        print(f"int8={int8}: {whole_process(code)[2] / 1e6:.0f} MB; the file has {size / 1e6:.0f}")


def growth(data):
    """1,000 prompts of 200 tokens at width 32. Two layers, int8 and two steps keep it short."""
    model, tokenizer = tasks.load(tasks.GPT2)
    del model.transformer.h[2:]
    model.config.n_layer = 2
    scorer = beamstar.load_model(model, tokenizer=tokenizer, int8=True, threads=1)
    tokens = scorer.text_tokenizer.encode(" ".join(tasks.news(data)))
    for first in range(0, 1000, 100):
        prompts = [tokens[40 * i : 40 * i + 200] for i in range(first, first + 100)]
        beamstar.beam_search(scorer, prompts, beam_width=32, max_length=2, batch_size=1)
        used = psutil.Process().memory_info().rss / 2**20
        print(f"{first + 100} inputs: {used:.0f} MB, {scorer.engine.slots.size} slots", flush=True)


def agreement(data):
    """Every token's log-probability at each position of 60 words of news, beside transformers'."""
    import torch

    text = " ".join(" ".join(tasks.news(data)[:9]).split()[:60])
    for name in (tasks.GPT2, PYTHIA, LARGE, tasks.T5, "google/flan-t5-small"):
        model, tokenizer = tasks.load(name)
        ids = tokenizer(text).input_ids
        input, output = (ids, ids[:-1]) if model.config.is_encoder_decoder else (ids[:1], ids[1:])
        arguments = {"input_ids": torch.tensor([ids])}
        if model.config.is_encoder_decoder:
            arguments["decoder_input_ids"] = torch.tensor([[0, *output]])
        with torch.no_grad():
            theirs = model(**arguments).logits[0].double().log_softmax(-1).numpy()
            eager = tasks.load(name, attn_implementation="eager")[0](**arguments).logits[0]
            apart = np.abs(eager.double().log_softmax(-1).numpy() - theirs).max()
            exact = model.double()(**arguments).logits[0].log_softmax(-1).numpy()
        ours, rounded = (every_position(name, input, output, int8) for int8 in (False, True))
        print(
            f"{name}: at most {np.abs(ours - theirs).max():.1e} from transformers "
            f"(its own eager attention: {apart:.1e}); "
            f"from its float64, {np.abs(ours - exact).max():.1e} "
            f"(transformers itself: {np.abs(theirs - exact).max():.1e}); "
            f"int8's mean KL divergence {(np.exp(exact) * (exact - rounded)).sum(1).mean():.4f}",
            flush=True,
        )


def every_position(name, input, output, int8):
    scorer = beamstar.load_model(f"hf:{name}", int8=int8, threads=1)
    states = scorer.start([input])
    for token in output:
        states += scorer.advance(states[-1:], [token])
    table = scorer.engine.run(states)
    return table.values - table.shift[:, None]


def int8(data):
    task, references, outputs = tasks.translation(data, 300), tasks.news(data, "de")[:300], []
    for name in ("float32", "int8"):
        scorer = beamstar.load_model(f"hf:{task.model}", int8=name == "int8", threads=1)
        outputs.append([scorer.text(tokens) for tokens in tasks.search(scorer, task, 4, 16)])
        print(f"{name}: BLEU {sacrebleu.corpus_bleu(outputs[-1], [references]).score:.2f}")
    print(f"{sum(a == b for a, b in zip(*outputs, strict=True))} of 300 outputs are unchanged")


def share(data):
    from beamstar.neural.fast import graph
    from beamstar.neural.fast.kernels.executor import KINDS, execute

    spent = Counter()

    def one_at_a_time(schedule, *arguments):
        for index in range(len(schedule)):
            began = time.thread_time()
            execute(schedule[: index + 1], *arguments[:-1], index)
            spent[KINDS[schedule[index, 0]].__name__] += time.thread_time() - began
        return len(schedule)

    graph.execute = one_at_a_time
    for in_bytes in (False, True):
        for setting, (make, batch, width) in SETTINGS.items():
            task = make(data, batch)
            scorer = beamstar.load_model(f"hf:{task.model}", int8=in_bytes, threads=1)
            beamstar.beam_search(scorer, ["Warm up."], max_length=2)
            spent.clear()
            began = time.thread_time()
            tasks.search(scorer, task, width, batch, stop="auto")
            whole = time.thread_time() - began
            parts = [*spent.most_common(), ("Python", whole - spent.total())]
            shares = ", ".join(f"{name} {seconds / whole:.0%}" for name, seconds in parts)
            print(f"{setting}, {'int8' if in_bytes else 'float32'}: {shares}")


if __name__ == "__main__":
    measures = {each.__name__: each for each in (start, memory, growth, agreement, int8, share)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("measure", choices=measures)
    given = parser.parse_args()
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    measures[given.measure](given.data)
