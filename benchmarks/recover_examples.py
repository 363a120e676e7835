"""What known examples add to recovery, and what they cost.

python benchmarks/recover_examples.py --data DIR quality [--tune] [--kind KIND] [--only SET...]
python benchmarks/recover_examples.py --data DIR triples [--only SET...]
python benchmarks/recover_examples.py --data DIR unrelated [--tune]
python benchmarks/recover_examples.py --data DIR time
python benchmarks/recover_examples.py --data DIR base

The examples are given as they were written. A bag holds a text's tokens by scikit-learn's rule.
With --tune, only the first half of each file is read. A SET may also be a file of your own, such
as /var/log/dpkg.log, of which 300 different lines are drawn at random.
"""

import argparse
import lzma
import random
import re
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sacrebleu import corpus_bleu
from templated_texts import KINDS, templated

import beamstar
from beamstar.recovery.adaptation.tokens import is_scored
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.bag.stop_words import load_stop_words

DOMAINS = ("logs", "bank", "clinical")


def lines_of(data, name):
    with (lzma.open if name.endswith(".xz") else open)(data / name, "rt") as file:
        return [line.strip() for line in file]


def tokens_of(text):
    return re.findall(r"\w\w+", text.lower())


def split(arguments, name):
    """The first tenth of a set, and the texts to measure on."""
    if name in KINDS:
        texts = templated(name, 300, seed=2 * arguments.tune)
    elif name in DOMAINS:
        texts = lines_of(arguments.data, f"domains/{name}.txt")
    else:
        texts = sorted(set(filter(tokens_of, lines_of(Path(), name))))
        texts = random.Random(arguments.tune).sample(texts, min(300, len(texts)))
    tenth = len(texts) // 10
    return texts[:tenth], texts[tenth : len(texts) // (2 if arguments.tune else 1)]


def bleu(documents, kind="counts", **options):
    stop_words = load_stop_words("english").words
    bags = [index_of(tokens, kind, stop_words) for tokens in documents]
    outputs = [result.text for result in beamstar.recover_all(bags, kind=kind, **options)]
    return corpus_bleu(outputs, [list(map(" ".join, documents))], tokenize="none", force=True).score


def quality(arguments, options):
    print("| Set | No examples | Three | A tenth |")
    for name in arguments.only:
        examples, texts = split(arguments, name)
        documents = list(filter(None, map(tokens_of, texts[: arguments.documents])))
        scores = [
            bleu(documents, arguments.kind, examples=known, **options)
            for known in (None, examples[:3], examples)
        ]
        print(f"| {name} |", *(f"{score:.1f} |" for score in scores), flush=True)


def triples(arguments, options):
    """How much depends on which three texts are known."""
    for name in arguments.only:
        examples, texts = split(arguments, name)
        documents = list(filter(None, map(tokens_of, texts[: arguments.documents])))
        scores = [
            bleu(documents, arguments.kind, examples=examples[start : start + 3], **options)
            for start in range(0, 18, 3)
        ]
        print(name, *(f"{score:.1f}" for score in scores), flush=True)


def unrelated(arguments, options):
    if arguments.tune:
        speeches = lines_of(arguments.data, "text/speeches.txt.xz")
        texts = random.Random(2).sample([s for s in speeches if 3 < len(s.split()) < 26], 500)
    else:
        texts = lines_of(arguments.data, "text/news-short.txt")
    documents = [re.findall(r"[a-z0-9]+(?:'[a-z]+)?", text.lower()) for text in texts]
    print(f"no examples: BLEU {bleu(documents, **options):.1f}")
    for name in arguments.only:
        score = bleu(documents, examples=split(arguments, name)[0], **options)
        print(f"examples of {name}: BLEU {score:.1f}", flush=True)


def timing(arguments, options):
    speeches = lines_of(arguments.data, "text/speeches.txt.xz")
    speeches = [text for text in speeches if 3 < len(text.split()) < 26]
    sets = {
        "speeches": random.Random(0).sample(speeches, 10_300),
        "incidents": templated("incidents", 10_100),
        **{name: lines_of(arguments.data, f"domains/{name}.txt")[:500] for name in DOMAINS},
    }
    for name, texts in sets.items():
        sizes = [0, 100, 10_000] if len(texts) > 10_000 else [0, 100]
        bags = list(map(tokens_of, texts[sizes[-1] :][: arguments.documents]))
        for size in sizes:
            settings = options | {"examples": texts[:size] or None}
            beamstar.recover(bags[-1], **options, examples=texts[-3:])  # Loads the kernels.
            started = time.process_time()
            beamstar.recover(bags[0], **settings)
            fitted = time.process_time()
            list(beamstar.recover_all(bags, **settings))
            each = (time.process_time() - fitted) / len(bags)
            print(
                f"{name}, {size:,} examples: the first bag {fitted - started:.2f} s, "
                f"then {each * 1e3:.2f} ms a bag",
                flush=True,
            )


def kenlm_difference(model, texts):
    """The most that KenLM's score of a word, from the model's ARPA file, differs in log10."""
    import kenlm

    with tempfile.TemporaryDirectory() as folder:
        model.save(path := f"{folder}/mixed.arpa")
        theirs = kenlm.Model(path)

    def spelled(text):
        """KenLM looks a token up as it stands, and beamstar also without its full stop."""
        return " ".join(model.vocabulary[id] for id in model.word_ids(text.split()))

    return max(
        abs(word.log_prob / np.log(10) - score)
        for text in texts
        for word, (score, _, _) in zip(
            model.word_scores(text), theirs.full_scores(spelled(text)), strict=True
        )
    )


def base(arguments, options):
    """Each model shares its probability of `<unk>` among `<unk>` and the mixture's other words.

    So all three are distributions over one vocabulary.
    """
    warnings.filterwarnings("ignore", "the text is too small")
    default = beamstar.load_model("default")
    is_word = partial(is_scored, default)
    print("For own, default and mixed: perplexity of all words, and of known ones; then BLEU.")
    print("Last, the percentage of unknown words, and KenLM's largest difference.")
    for name in filter(DOMAINS.__contains__, arguments.only):
        examples, texts = (
            [" ".join(filter(is_word, default.tokenize(text.lower()))) for text in part]
            for part in split(arguments, name)
        )
        mixed = beamstar.NgramModel.train(examples, base=default)
        own = beamstar.NgramModel.train(examples, smoothing="kneser-ney")
        known = np.array([not word.unknown for text in texts for word in mixed.word_scores(text)])
        cells = []
        for model in (own, default, mixed):
            lacking = np.log(1 + len(mixed.vocabulary) - len(model.vocabulary))
            words = [word for text in texts for word in model.word_scores(text)]
            scores = np.array([word.log_prob - lacking * word.unknown for word in words])
            cells += [np.exp(-scores.mean()), np.exp(-scores[known].mean())]
        documents = list(filter(None, map(str.split, texts[: arguments.documents])))
        cells += [bleu(documents, lm=model, **options) for model in (own, default, mixed)]
        cells.append(100 * (1 - known.mean()))
        difference = f"{kenlm_difference(mixed, texts):.1e} |"
        print(f"| {name} |", *(f"{cell:.1f} |" for cell in cells), difference, flush=True)


def main():
    measures = {each.__name__: each for each in (quality, triples, unrelated, base)}
    measures["time"] = timing
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--kind", default="counts")
    parser.add_argument("--only", nargs="+", metavar="SET", default=DOMAINS + KINDS)
    parser.add_argument("--documents", type=int, help="the most of each set")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--neural", metavar="MODEL")
    arguments = parser.parse_args()
    neural = arguments.neural and beamstar.load_model(arguments.neural)
    measures[arguments.measure](
        arguments, {"jobs": 1, "effort": arguments.effort, "neural": neural}
    )


if __name__ == "__main__":
    main()
