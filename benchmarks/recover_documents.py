"""Recover whole documents from each kind of index, with the default model.

python benchmarks/recover_documents.py --data DIR experiment|long [--plot FILE]
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
from collections import defaultdict
from functools import partial
from itertools import islice, product
from pathlib import Path

from beamstar import recover, recover_all
from beamstar._support.bleu import corpus_bleu
from beamstar.io.files import read_lines
from beamstar.ngram.text import fold, split_words
from beamstar.ngram.train.sentences import break_sentences
from beamstar.recovery.evaluate import SourceText, options_for, run_trials
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer

bleu = partial(corpus_bleu, tokenized=True)

DOCUMENTS = {1: 24, 2: 12, 5: 5, 10: 3, 20: 2}  # from each domain, by number of sentences
INDEXES = {
    "counts": ("counts", False),
    "stopwords, estimated length": ("stopwords", False),
    "stopwords, true length": ("stopwords", True),
    "indicator, estimated length": ("indicator", False),
    "indicator, true length": ("indicator", True),
    "bigrams": ("bigrams", False),
}
METHODS = {
    "greedy": {"search": "greedy"},
    "2008": {"search": "astar", "heuristic": "empirical", "max_states": 10_000},
    "default": {},
}


def domains(data):
    """The sentences of each domain, in order, as indexes keep them: no case, no punctuation."""
    paragraphs = islice(read_lines(data / "text/books-20m.txt.xz"), 20_000)
    sources = {
        "news": read_lines(data / "translation/news.en.txt"),
        "medical": read_lines(data / "text/medical.txt"),
        "speeches": read_lines(data / "text/speeches.txt.xz"),
        "books": (line for text in paragraphs for line in break_sentences(text).splitlines()),
    }
    for name, lines in sources.items():
        words = ([w for w in split_words(fold(line)) if w[0].isalnum()] for line in lines)
        yield name, [" ".join(sentence) for sentence in words if len(sentence) > 1]


def experiment(arguments):
    """The experiment of Fillmore, Goldberg and Zhu (2008)."""
    corpora, trials = dict(domains(arguments.data)), defaultdict(list)
    for index, method, size in product(INDEXES, METHODS, DOCUMENTS):
        kind, true_length = INDEXES[index]
        options = options_for(RecoveryOptions(kind=kind, **METHODS[method]), size)
        recoverer = Recoverer(None, options, arguments.jobs)
        for domain, sentences in corpora.items():
            stride = (len(sentences) - size) // (DOCUMENTS[size] + 1)
            starts = range(stride, stride * DOCUMENTS[size] + 1, stride)
            documents = [SourceText(" ".join(sentences[start : start + size])) for start in starts]
            for trial in run_trials(documents, recoverer, true_length=true_length):
                for part in (size, domain, "all"):
                    trials[index, method, part].append(trial)

    def measure(*key):
        return bleu(
            [t.result.text for t in trials[key]],
            [" ".join(t.original) for t in trials[key]],
        )

    for index, method in product(INDEXES, METHODS):
        scores = [measure(index, method, size) for size in DOCUMENTS]
        log_prob = statistics.mean(
            t.result.hypotheses[0].score for t in trials[index, method, "all"]
        )
        cells = [f"{value:.1f}" for value in (*scores, statistics.mean(scores), log_prob)]
        print(f"| {index} | {method} | {' | '.join(cells)} |")
    print(f"\n| | {' | '.join(corpora)} |")
    for index in INDEXES:
        cells = [f"{measure(index, 'default', domain):.1f}" for domain in corpora]
        print(f"| {index} | {' | '.join(cells)} |")
    if arguments.plot:
        plot(measure, arguments.plot)


def plot(measure, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True).T.flat
    order = ["counts", "bigrams", *list(INDEXES)[1:5]]
    for panel, index in zip(panels, order, strict=True):
        for method, colour in zip(METHODS, ("#999999", "#d95f02", "#1b6ca8"), strict=True):
            scores = [measure(index, method, size) for size in DOCUMENTS]
            panel.plot(list(DOCUMENTS), scores, "o-", color=colour, label=method)
        panel.set(title=index, xscale="log", ylim=(0, 103 if index == "bigrams" else 45))
        panel.set_xticks(list(DOCUMENTS), list(map(str, DOCUMENTS)))
        panel.minorticks_off()
    figure.axes[0].legend()
    figure.supxlabel("Sentences in a document")
    figure.supylabel("BLEU")
    figure.savefig(path, dpi=90)


def long(arguments):
    """Count bags of 250, 2,500 and 5,000 words of news, on one core."""
    words = " ".join(next(domains(arguments.data))[1]).split()
    bags = [words[start : start + 250] for start in range(0, 40_000, 1_000)]
    recover(bags[0])
    ours = list(recover_all(bags, jobs=1))
    beam = list(recover_all(bags, jobs=1, search="beam", heuristic="unigram", beam_width=512))
    gains = [a.hypotheses[0].score - b.hypotheses[0].score for a, b in zip(ours, beam, strict=True)]
    usual = statistics.mean(result.seconds for result in ours)
    print(
        f"250 words: {usual:.2f} s (most {max(result.seconds for result in ours):.2f}); above "
        f"unigram on {sum(gain > 0 for gain in gains)} of {len(bags)}, "
        f"by {statistics.mean(gains):.0f}"
    )
    seconds = [recover(words[start : start + 2_500]).seconds for start in (0, 15_000, 30_000)]
    print(f"2,500 words: {statistics.mean(seconds):.1f} s, {statistics.mean(seconds) / usual:.1f}x")
    command = [sys.executable, "-m", "beamstar", "recover", "--json"]
    done = subprocess.run(command, input=" ".join(words[:5_000]), text=True, capture_output=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"5,000 words: {json.loads(done.stdout)['seconds']:.1f} s, peak {peak:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--plot", type=Path, help="where the experiment draws its plot")
    parser.add_argument("part", choices=["experiment", "long"])
    arguments = parser.parse_args()
    {"experiment": experiment, "long": long}[arguments.part](arguments)


if __name__ == "__main__":
    main()
