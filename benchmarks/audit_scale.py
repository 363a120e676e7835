"""Time whole audits of more and more short documents, and how soon their reports open.

    python benchmarks/audit_scale.py --data DIR [--sizes 10000 100000]

A document is six words in a row from the books. The audit has the originals, and tries no defences,
whose fixed cost would flatter the ratio. Memory is that of all its processes, five times a second.
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

WORDS = 6


def write_index(data, size, folder):
    import scipy.sparse
    from sklearn.feature_extraction.text import CountVectorizer

    from beamstar.io.files import read_lines

    lines = islice(read_lines(data / "text/books-20m.txt.xz"), 100_000)
    words = re.findall(r"\w\w+", " ".join(lines).lower())
    starts = random.Random(0).sample(range(0, len(words) - WORDS, WORDS), size)
    texts = [" ".join(words[start : start + WORDS]) for start in starts]
    vectorizer = CountVectorizer()
    scipy.sparse.save_npz(folder / "index.npz", vectorizer.fit_transform(texts))
    (folder / "words.txt").write_text("\n".join(vectorizer.get_feature_names_out()), "utf-8")
    (folder / "texts.txt").write_text("\n".join(texts), "utf-8")


def time_audit(folder):
    command = [sys.executable, "-m", "beamstar", "audit", "index.npz", "-o", "out"]
    command += ["--vocabulary", "words.txt", "--originals", "texts.txt", "--defence-sample", "0"]
    started = time.perf_counter()
    process, peak = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children()]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.2)
    if process.returncode:
        sys.exit("the audit failed")
    return {"seconds": round(time.perf_counter() - started, 1), "peak_mb": round(peak / 1e6)}


def time_opening(report):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        seconds = round(time.perf_counter() - started, 2)
    return {"report_kb": round(report.stat().st_size / 1e3), "report_opens_in": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    args = parser.parse_args()
    for place, size in enumerate(args.sizes):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_index(args.data, size, folder)
            if not place:  # A first run may compile, which would flatter the ratio too.
                time_audit(folder)
                shutil.rmtree(folder / "out")
            figures = time_audit(folder) | time_opening(folder / "out" / "report.html")
        print(json.dumps({"documents": size, **figures}), flush=True)


if __name__ == "__main__":
    main()
