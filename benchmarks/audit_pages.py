"""What --neural adds to an audit of book pages, whose bags keep capitals and punctuation.

python benchmarks/audit_pages.py --data DIR [--pages 4] [--model hf:openai-community/gpt2]

A page is 250 consecutive tokens of the books, cut much as HathiTrust cuts them.
"""

import argparse
import json
import lzma
import re
import tempfile
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path

import beamstar

TOKENS = re.compile(r"\w+(?:['’-]\w+)*|[^\w\s]").findall
PAGE, PARAGRAPHS_APART = 250, 5_000


def pages(data, count):
    with lzma.open(data / "text/books-20m.txt.xz", "rt") as paragraphs:
        for _ in range(count):
            later = islice(paragraphs, PARAGRAPHS_APART, None)
            yield list(islice((t for text in later for t in TOKENS(text.replace("_", ""))), PAGE))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--pages", type=int, default=4)
    parser.add_argument("--model", default="hf:openai-community/gpt2")
    args = parser.parse_args()
    warnings.simplefilter("ignore", beamstar.BeamstarWarning)
    texts = list(pages(args.data, args.pages))
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "pages.jsonl")
        index.write_text("".join(json.dumps(Counter(sorted(each))) + "\n" for each in texts))
        for neural in (None, args.model):
            found = beamstar.audit(
                index,
                originals=list(map(" ".join, texts)),
                neural=neural,
                neural_budget=PAGE * len(texts),
                defence_sample=0,
                recipient_sample=0,
            )
            each = " ".join(f"{record['measures']['bleu']:.1f}" for record in found.documents())
            print(f"{neural or 'n-grams'}: BLEU {found.summary['bleu']:.1f} ({each})", flush=True)


if __name__ == "__main__":
    main()
