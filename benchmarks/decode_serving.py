"""What a service asks of one model: a shared prompt, requests from threads, one input at a time.

python benchmarks/decode_serving.py --data DIR prompt|threads|int8
"""

import argparse
import copy
import statistics
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import decode_tasks as tasks

import beamstar

TOPICS = [" politics", " sport", " business", " crime", " culture"]


def timed(*runs, repeats):
    """The median seconds and the last output of each function. They take turns."""
    times, outputs = [[] for _ in runs], [None] * len(runs)
    for _ in range(repeats):
        for place, run in enumerate(runs):
            began = time.perf_counter()
            outputs[place] = run()
            times[place].append(time.perf_counter() - began)
    return [statistics.median(each) for each in times], outputs


def prompt(data, threads, repeats):
    """Five topics for 30 news lines, after a prompt of examples, with no cache at first."""
    import torch

    torch.set_num_threads(threads or torch.get_num_threads())
    (model, tokenizer), lines = tasks.load(tasks.SMOL), tasks.news(data)
    examples = "Give the topic of each text.\n"
    for number, line in enumerate(lines[1000::9]):
        if len(tokenizer(examples).input_ids) < 480:
            examples += f"Text: {line}\nTopic:{TOPICS[number % len(TOPICS)]}\n"
    inputs = [f"{examples}Text: {line}\nTopic:" for line in lines[::31][:30]]
    start, topics = tokenizer(examples).input_ids, tokenizer(TOPICS).input_ids
    scorer = beamstar.load_model(f"hf:{tasks.SMOL}", chat=False, threads=threads)
    beamstar.rank(scorer, ["Warm up"], TOPICS)

    def ours(end):
        scorer.engine.prompts.clear()
        ranked = beamstar.rank(scorer, inputs, topics, end=end)
        return [[each.log_prob for each in sorted(row, key=lambda c: c.index)] for row in ranked]

    @torch.inference_mode()
    def theirs(end):
        """Each topic is one token. The cache is cut back to the prompt after each text."""
        cache, rows = model(torch.tensor([start]), logits_to_keep=1).past_key_values, []

        def after(ids, cache):
            output = model(torch.tensor(ids), cache=cache, logits_to_keep=1)
            return output.logits[:, -1].log_softmax(-1)

        for ids in tokenizer(inputs).input_ids:
            row = after([ids[len(start) :]], cache)[0, [token for (token,) in topics]]
            if end:  # The topics are one batch.
                repeated = copy.deepcopy(cache)
                repeated.batch_repeat_interleave(len(topics))
                row += after(topics, repeated)[:, tokenizer.eos_token_id]
            cache.crop(len(start) - len(ids))
            rows.append(row.tolist())
        return rows

    for end in (False, True):
        runs = (lambda run=run, end=end: run(end) for run in (ours, theirs))
        (own, peer), outputs = timed(*runs, repeats=repeats)
        worst = (torch.tensor(outputs[0]) - torch.tensor(outputs[1])).abs().max()
        print(
            f"a prompt of {len(start)} tokens, end={end}: {own:.2f} s, and transformers {peer:.2f} "
            f"s: {peer / own:.2f} times; log-probabilities differ by at most {worst:.1e}",
            flush=True,
        )


def threads(data, threads, repeats):
    """32 calls of one input each from eight threads, beside one call with them all."""
    for task in tasks.translation(data, 32), tasks.openings(data, 32, tasks.SMOL):
        options = {"chat": False, "threads": threads, "prompt_cache_mb": 0}
        scorer = beamstar.load_model(f"hf:{task.model}", **options)

        def search(inputs, scorer=scorer, task=task):
            return beamstar.beam_search(scorer, inputs, max_length=task.max_length, batch_size=32)

        def apart(search=search, task=task):
            with ThreadPoolExecutor(8) as pool:
                return list(pool.map(lambda input: search([input])[0], task.inputs))

        search(["Warm up."])
        (one, many), outputs = timed(lambda s=search, t=task: s(t.inputs), apart, repeats=repeats)
        same = sum(a.hypotheses == b.hypotheses for a, b in zip(*outputs, strict=True))
        print(
            f"{task.model}: one batch {one:.2f} s, and eight threads {many:.2f} s: "
            f"{many / one:.2f} times; {same} of 32 results are the same",
            flush=True,
        )


def int8(data, threads, repeats):
    """SmolLM2 adds exactly 32 tokens to each of four openings, one at a time."""
    task, options = tasks.openings(data, 4, tasks.SMOL), {"threads": threads, "prompt_cache_mb": 0}
    name = f"hf:{task.model}"
    scorers = [beamstar.load_model(name, int8=each, chat=False, **options) for each in (0, 1)]
    for width in (1, 4):
        search = {"beam_width": width, "batch_size": 1, "min_length": 32, "max_length": 32}
        runs = [lambda s=s, o=search: beamstar.beam_search(s, task.inputs, **o) for s in scorers]
        timed(*runs, repeats=1)
        (exact, rounded), _ = timed(*runs, repeats=repeats)
        print(
            f"width {width}: 16 bits {exact:.2f} s, and int8 {rounded:.2f} s: "
            f"{exact / rounded:.2f} times",
            flush=True,
        )


if __name__ == "__main__":
    measures = {function.__name__: function for function in (prompt, threads, int8)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--threads", type=int, help="of each engine")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("measure", choices=measures)
    given = parser.parse_args()
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    measures[given.measure](given.data, given.threads, given.repeats)
