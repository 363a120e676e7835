"""Structured output and `rank`, with SmolLM2-135M-Instruct.

python benchmarks/decode_structured.py --data DIR valid|step|rank
"""

import argparse
import json
import re
import time

import decode_tasks as tasks
import numpy as np

import beamstar

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT, WHOLE, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def array(items, **limits):
    return {"type": "array", "items": items, **limits}


SCHEMAS = [
    record(name=TEXT, age=WHOLE),
    record(topic=TEXT, summary=TEXT, urgent=FLAG),
    record(sentiment={"enum": ["positive", "negative", "neutral"]}),
    record(score={"type": "number", "minimum": 0, "maximum": 1}),
    record(keywords=array(TEXT, minItems=2, maxItems=4)),
    array(record(person=TEXT, role=TEXT), minItems=1),
    record(place=record(city=TEXT, country={"type": "string", "pattern": "^[A-Z]{2}$"})),
    record(date={"type": "string", "format": "date"}, time={"type": "string", "format": "time"}),
    record(contact={"type": "string", "format": "email"}),
    record(id={"type": "string", "format": "uuid"}),
    record(year={"type": "integer", "minimum": 1900, "exclusiveMaximum": 2030, "multipleOf": 5}),
    record(quote={"type": ["string", "null"]}, kind={"const": "news"}),
    record(title={"type": "string", "minLength": 10, "maxLength": 30}),
    {"anyOf": [record(error=TEXT), record(count=WHOLE)]},
    {"type": "array", "prefixItems": [TEXT, WHOLE, FLAG], "items": False, "minItems": 3},
    {"type": "object", "additionalProperties": WHOLE, "minProperties": 1},
    {"type": "object", "properties": {"who": TEXT, "where": TEXT}, "required": ["where"]},
    record(label=TEXT, children=array({"$ref": "#"}, maxItems=2)),
    {"$defs": {"p": record(x=WHOLE, y=WHOLE)}} | record(start={"$ref": "#/$defs/p"}),
    {"allOf": [{"type": "string", "minLength": 3}, {"maxLength": 40}]},
    record(größe={"enum": ["groß", "klein", "中"]}),
    array(array({"type": "number"}, minItems=2, maxItems=2), minItems=2),
    {"type": "object"},
    {"type": "integer", "minimum": -5, "maximum": 5},
    {"oneOf": [FLAG, array(FLAG)]},
]


def requests(data, count):
    """Short news lines as prompts, each with the next schema."""
    lines = [line for line in tasks.news(data) if 6 <= len(line.split()) <= 12][:count]
    return {f"Describe as JSON: {line}": SCHEMAS[i % len(SCHEMAS)] for i, line in enumerate(lines)}


def valid(data):
    """A tight limit, so that many outputs must be closed early."""
    import jsonschema

    schemas, model = requests(data, 100), beamstar.load_model(f"hf:{MODEL}", chat=True)
    scorer = beamstar.constrain(model, json_schema=schemas.get)
    results, passed = beamstar.beam_search(scorer, list(schemas), max_length=48), 0
    for result, schema in zip(results, schemas.values(), strict=True):
        errors = [result.reason]
        if result.hypotheses:
            kind = jsonschema.Draft202012Validator
            validator = kind(schema, format_checker=kind.FORMAT_CHECKER)
            errors = [error.message for error in validator.iter_errors(json.loads(result.text))]
        passed += not errors
        print(result.text, *errors)
    early = sum(found.shortened for result in results for found in result.hypotheses)
    print(f"{passed} of {len(results)} valid, over {len(SCHEMAS)} schemas; {early} closed early")


def step(data):
    """Each line is decoded with its schema, and then freely for as many steps."""
    schemas, model = requests(data, len(SCHEMAS)), beamstar.load_model(f"hf:{MODEL}", chat=True)
    beamstar.beam_search(beamstar.constrain(model, regex="a+"), ["Warm up"], max_length=3)
    table, seen = model.table, []
    model.table = lambda states, room: seen.append(len(states)) or table(states, room)
    for width in (1, 4):
        seconds, calls, steps = np.zeros(2), np.zeros(2), 0
        for prompt, schema in list(schemas.items())[::2]:
            began = time.perf_counter()
            model.log_probs(model.start([prompt]))
            reading = time.perf_counter() - began  # Reading the prompt is no step.
            shown, seen[:] = [], []
            began = time.perf_counter()
            scorer = beamstar.constrain(model, json_schema=schema)
            beamstar.beam_search(
                scorer, [prompt], beam_width=width, max_length=32, observer=shown.append
            )
            middle, count, first_calls = time.perf_counter(), len(shown), len(seen)
            limits = {"min_length": count, "max_length": count}
            beamstar.beam_search(model, [prompt], beam_width=width, observer=shown.append, **limits)
            seconds += middle - began - reading, time.perf_counter() - middle - reading
            calls += first_calls, len(seen) - first_calls
            steps += count
        held, free = 1e3 * seconds / steps
        print(
            f"width {width}: {held:.1f} ms a step with a schema, {free:.1f} ms free: "
            f"{held / free:.2f}; {calls[0]:.0f} model calls for {steps} steps",
            flush=True,
        )


def rank(data):
    """1,000 names after one prompt. transformers reads the prompt with each, in batches of 50."""
    import torch

    names = re.findall(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)*", " ".join(tasks.news(data)))
    choices = sorted(set(names), key=names.index)[:1000]
    prompt = "Question: Who or what is this line about? Welsh AMs are worried.\nAnswer:"
    model, tokenizer = tasks.load(MODEL)
    scorer = beamstar.load_model(f"hf:{MODEL}", chat=False)
    beamstar.rank(scorer, ["Warm up"], choices[:9])
    began = time.perf_counter()
    (ranked,) = beamstar.rank(scorer, [prompt], choices)
    middle, start, theirs = time.perf_counter(), tokenizer(prompt).input_ids, {}
    answers = [[*tokenizer(f" {each}").input_ids, tokenizer.eos_token_id] for each in choices]
    order = sorted(range(len(choices)), key=lambda i: len(answers[i]))
    for first in range(0, len(order), 50):
        batch = order[first : first + 50]
        longest = len(answers[batch[-1]])
        ids = [(start + answers[i] + [0] * longest)[: len(start) + longest - 1] for i in batch]
        with torch.inference_mode():
            rows = model(torch.tensor(ids), logits_to_keep=longest).logits.log_softmax(-1)
        for i, row in zip(batch, rows, strict=True):
            theirs[i] = float(row[range(len(answers[i])), answers[i]].sum())
    ours, peer = middle - began, time.perf_counter() - middle
    worst = max(abs(choice.log_prob - theirs[choice.index]) for choice in ranked)
    print(
        f"{len(choices)} choices, a prompt of {len(start)} tokens: {ours:.1f} s, and transformers "
        f"{peer:.1f} s: {peer / ours:.1f} times; log-probabilities differ by at most {worst:.1e}"
    )


if __name__ == "__main__":
    measures = {function.__name__: function for function in (valid, step, rank)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("measure", choices=measures)
    given = parser.parse_args()
    measures[given.measure](given.data)
