"""How many real JSON Schemas compile, and whether their outputs are valid.

python benchmarks/decode_schemas.py FOLDER [--count 200]

FOLDER holds a schema in each `.json` file, as JSONSchemaBench's `data` does. The model is random,
over single characters, so it gives the search no help. The judge is the jsonschema-rs package,
which shares no code with beamstar's own check.
"""

import argparse
import json
import random
import time
import zlib
from collections import Counter
from pathlib import Path

import jsonschema_rs
import numpy as np

import beamstar

PIECES = [b"", *(bytes([byte]) for byte in range(32, 245))]


class Bytes(beamstar.Tokenizer):
    pieces = PIECES

    def encode(self, text):
        return [byte - 31 for byte in text.encode()]

    def decode(self, tokens):
        return bytes(token + 31 for token in tokens).decode(errors="replace")


def random_rows(inputs, prefixes):
    seeds = (zlib.crc32(bytes(prefix)) for prefix in prefixes)
    return np.log([np.random.default_rng(seed).dirichlet(np.ones(len(PIECES))) for seed in seeds])


def outcome(model, path):
    """A word for what came of one schema, and the details."""
    try:
        schema = json.loads(path.read_bytes())
        judge = jsonschema_rs.validator_for(schema, retriever=lambda uri: {}[uri])
    except ValueError as error:
        return "no schema", error  # It is malformed, or refers to another file.
    try:
        scorer = beamstar.constrain(model, json_schema=schema)
        (result,) = beamstar.beam_search(scorer, [""], beam_width=1)
    except beamstar.BeamstarError as error:
        return "refused", error
    if not result.hypotheses:
        return "no output", result.reason
    # JSON's numbers have no limit, but the judge takes no infinity.
    value = json.loads(result.text, parse_float=lambda text: float(np.nan_to_num(float(text))))
    return "valid" if judge.is_valid(value) else "invalid", result.text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    given = parser.parse_args()
    model = beamstar.FunctionScorer(random_rows, 0)
    model.text_tokenizer = Bytes()
    paths, counts = sorted(given.folder.rglob("*.json")), Counter()
    random.Random(0).shuffle(paths)
    for path in paths:
        began = time.process_time()
        word, details = outcome(model, path)
        if word == "no schema":
            continue
        print(
            f"{path.name}\t{word}\t{time.process_time() - began:.2f} s\t{details!s:.200}",
            flush=True,
        )
        counts[word] += 1
        if counts.total() == given.count:
            break
    print(dict(counts))
