"""Random small models, and the obvious slow reference of each recovery search."""

import itertools
import random
import tempfile
from collections import Counter
from functools import lru_cache
from pathlib import Path

from hypothesis import strategies as st

from beamstar import NgramModel

WORDS = ["a", "b", "c", "d", "e"]
STORY = (
    "we met the new teacher at the station and she asked about the weather in the north "
    "then we walked to the school because the road was closed and the bus was late again"
)


@lru_cache(maxsize=512)
def stupid_backoff_model(seed, order):
    rng = random.Random(seed)
    lines = [" ".join(rng.choices(WORDS, k=rng.randint(1, 7))) for _ in range(12)]
    return NgramModel.train(lines, order=order, tokenizer="whitespace")


@lru_cache(maxsize=512)
def arpa_model(seed, order):
    """Any n-grams, with no suffix closure, and backoff weights of either sign."""
    rng = random.Random(seed)
    levels = [[(word,) for word in ["<unk>", "<s>", "</s>", *WORDS]]]
    for _ in range(order - 1):
        contexts = [gram for gram in levels[-1] if gram[-1] != "</s>"]
        grams = [(*gram, word) for gram in contexts for word in ["</s>", "<unk>", *WORDS]]
        levels.append([gram for gram in grams if rng.random() < 0.35] or grams[-1:])
    lines = ["\\data\\", *(f"ngram {n}={len(level)}" for n, level in enumerate(levels, 1))]
    for n, level in enumerate(levels, 1):
        lines += ["", f"\\{n}-grams:"]
        for gram in level:
            backoff = f"\t{rng.uniform(-1, 1):.3f}" if n < order else ""
            lines.append(f"{rng.uniform(-3, -0.05):.3f}\t{' '.join(gram)}{backoff}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.arpa")
        path.write_text("\n".join([*lines, "", "\\end\\", ""]))
        return NgramModel.load(path)


models = st.builds(
    lambda make, seed, order: make(seed, order),
    st.sampled_from([stupid_backoff_model, arpa_model]),
    st.integers(0, 30),
    st.integers(1, 6),
)


def texts(most, least=1):
    """Lists of words with repeats, and two words that no model knows."""
    return st.lists(st.sampled_from([*WORDS, "a", "b", "yy", "zz"]), min_size=least, max_size=most)


def permutations(words):
    return set(itertools.permutations(words))


def with_stop_words(words, stop_words, length):
    fillings = itertools.combinations_with_replacement(stop_words, length - len(words))
    return {order for extra in fillings for order in permutations([*words, *extra])}


def with_repeats(words, length):
    return with_stop_words(sorted(set(words)), sorted(set(words)), length)


def fragmentations(pairs):
    """Each way to chain all the pairs into the fewest fragments, as a tuple of fragments."""
    ways = set()
    for order in permutations(Counter(pairs).elements()):
        fragments = []
        for first, second in order:
            if not fragments or fragments[-1][-1] != first:
                fragments.append((first,))
            fragments[-1] += (second,)
        ways.add(tuple(fragments))
    fewest = min(map(len, ways))
    return {way for way in ways if len(way) == fewest}


def holds(order, starts_with=(), ends_with=(), keep=()):
    """Whether the tokens hold the known text."""
    text = f"^ {' '.join(order)} $"
    runs = [("^", *starts_with), (*ends_with, "$"), *keep]
    return all(f" {' '.join(run)} " in f" {text} " for run in runs)


def score(lm, words):
    return lm.score(" ".join(words))


def best_split(lm, words, sentences=None):
    """The best score of `words` cut into sentences, any number or exactly `sentences`."""
    counts = range(len(words)) if sentences is None else [sentences - 1]
    return max(
        sum(score(lm, words[a:b]) for a, b in itertools.pairwise([0, *cuts, len(words)]))
        for count in counts
        for cuts in itertools.combinations(range(1, len(words)), count)
    )
