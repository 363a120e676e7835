"""The default stop rule beside that of transformers, on t5-small's translations of news.

python benchmarks/decode_stop_rule.py --data DIR [--lines 300] [--prefix] [--generate]
"""

import argparse
import re

import decode_tasks as tasks
import sacrebleu

import beamstar

LOOP = re.compile(r"(.{4,}?)\1{2,}")  # Some characters, three times in a row.
LONGEST = 256


def has_junk(text, source):
    """A loop that the source lacks, or an output over twice as long as the source."""
    return bool(LOOP.search(text) and not LOOP.search(source)) or len(text) > 2 * len(source) + 20


def translate(scorer, inputs, stop, limits):
    """The texts and the prefixes scored, by `max_length`."""
    runs = {}
    for limit in limits:
        results = beamstar.beam_search(scorer, inputs, stop=stop, max_length=limit or None)
        runs[limit] = [r.text for r in results], sum(r.expanded for r in results)
    return runs


def by_generate(inputs, prefixes, scorer):
    """`generate` is held to a prefix as beamstar is: the prefix's tokens count, and are scored."""
    model, tokenizer = tasks.load(tasks.T5)
    everything, texts = list(range(model.config.vocab_size)), {}
    ordered = sorted(inputs, key=len)
    for first in range(0, len(ordered), 16):
        batch = ordered[first : first + 16]
        forced = [scorer.text_tokenizer.encode(prefixes.get(input, "")) for input in batch]

        def allowed(row, ids, forced=forced):
            return forced[row][len(ids) - 1 : len(ids)] or everything

        rows = model.generate(
            **tokenizer(batch, return_tensors="pt", padding=True),
            num_beams=4,
            length_penalty=tasks.ALPHA,
            max_new_tokens=LONGEST,
            early_stopping=False,
            prefix_allowed_tokens_fn=allowed if prefixes else None,
        )
        texts |= {i: scorer.text(row[1:].tolist()) for i, row in zip(batch, rows, strict=True)}
    return {LONGEST: ([texts[input] for input in inputs], None)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--lines", type=int, default=300)
    parser.add_argument("--prefix", action="store_true", help="Force the reference's first words.")
    parser.add_argument("--generate", action="store_true", help="Also run transformers itself.")
    parser.add_argument("--rules", nargs="+", default=["auto", "transformers"])
    parser.add_argument(
        "--limits", nargs="+", type=int, default=[0, LONGEST], help="0: the default"
    )
    given = parser.parse_args()
    sources, references = (tasks.news(given.data, side)[: given.lines] for side in ("en", "de"))
    inputs, model = [tasks.TRANSLATE + s for s in sources], beamstar.load_model(f"hf:{tasks.T5}")
    prefixes = {}
    if given.prefix:
        starts = (" ".join(re.findall(r"[A-Za-zÄÖÜäöüß]+", each)[:2]) for each in references)
        prefixes = dict(zip(inputs, starts, strict=True))
    scorer = beamstar.constrain(model, prefix=prefixes.get) if prefixes else model
    first = None
    for rule in given.rules + ["generate"] * given.generate:
        if rule == "generate":
            runs = by_generate(inputs, prefixes, model)
        else:
            runs = translate(scorer, inputs, rule, given.limits)
        first = first or runs
        for limit, (texts, expanded) in runs.items():
            same = sum(map(str.__eq__, texts, first[limit][0]))
            print(
                f"{rule}, max_length {limit or 'default'}: "
                f"BLEU {sacrebleu.corpus_bleu(texts, [references]).score:.2f}, "
                f"{sum(map(has_junk, texts, sources))} with junk, {expanded} prefixes, "
                f"{same} as {given.rules[0]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
