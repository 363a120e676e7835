"""Slow, obvious n-gram models in dictionaries, to hold the real ones against."""

import math
import random
from collections import Counter, defaultdict

from hypothesis import strategies as st

from beamstar.ngram.formats.arpa_writer import ngrams_of

C1 = ["a b", "a c", "b c"]
sentences = st.lists(st.sampled_from(["a", "b", "c", "d", "<unk>"]), min_size=1, max_size=9).map(
    " ".join
)
corpora = st.lists(sentences, min_size=1, max_size=12)


def zipf_lines(count, words=300, seed=0):
    """Made-up sentences in which a few words are common and each depends a little on the last."""
    chance, lines = random.Random(seed), []
    for _ in range(count):
        line = [0]
        for _ in range(1 + int(12 * chance.random())):
            rank = int(words ** chance.random())
            line.append((line[-1] + rank % 3) % words if chance.random() < 0.3 else rank)
        lines.append(" ".join(f"w{word}" for word in line[1:]))
    return lines


def count_ngrams(lines, order):
    counts = Counter()
    for line in lines:
        words = ("<s>", *line.split(), "</s>")
        for start in range(len(words)):
            for stop in range(start + 1, min(start + order, len(words)) + 1):
                counts[words[start:stop]] += 1
    return counts


def score_with(probability, known, order, text):
    """The log-probability of a sentence, from `probability(history, word)`."""
    words = ["<s>", *(word if word in known else "<unk>" for word in text.split()), "</s>"]
    return sum(
        math.log(probability(tuple(words[max(0, place - order + 1) : place]), words[place]))
        for place in range(1, len(words))
    )


def stupid_backoff(lines, order, text, factor=0.4, threshold=0):
    counts = count_ngrams(lines, order)
    total = sum(len(line.split()) + 1 for line in lines)

    def probability(history, word):
        if not history:
            return (counts[(word,)] or 0.5) / total
        if counts[(*history, word)] > threshold:
            return counts[(*history, word)] / counts[history]
        return factor * probability(history[1:], word)

    return score_with(probability, set(" ".join(lines).split()), order, text)


def kneser_ney(lines, order, text, discounts=(0, 0.5, 1, 1.5), threshold=0):
    counts = count_ngrams(lines, order)
    known = {*" ".join(lines).split(), "<unk>", "</s>"}
    preceded = Counter(ngram[1:] for ngram in counts)
    followers = defaultdict(dict)
    for ngram, count in counts.items():
        if ngram != ("<s>",):
            is_plain = len(ngram) == order or ngram[0] == "<s>"
            followers[ngram[:-1]][ngram[-1]] = count if is_plain else preceded[ngram]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / len(known)
        total = sum(followers[history].values())
        if not total:
            return lower
        kept = {
            other: weight - discounts[min(weight, 3)]
            for other, weight in followers[history].items()
            if not history or counts[(*history, other)] > threshold
        }
        return (kept.get(word, 0) + (total - sum(kept.values())) * lower) / total

    return score_with(probability, known, order, text)


def backoff_score(entries, order, text):
    """By the ARPA format's definition, from {n-gram: (log10 probability, log10 backoff)}."""

    def probability(history, word):
        if (*history, word) in entries:
            return 10 ** entries[(*history, word)][0]
        if not history:
            return 1e-100
        return 10 ** entries.get(history, (0, 0))[1] * probability(history[1:], word)

    return score_with(probability, {ngram[0] for ngram in entries}, order, text)


def arpa_text(entries, order):
    levels = [[ngram for ngram in entries if len(ngram) == n] for n in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {n}={len(level)}" for n, level in enumerate(levels, 1))]
    for n, level in enumerate(levels, 1):
        lines += ["", f"\\{n}-grams:"]
        for ngram in level:
            score, backoff = entries[ngram]
            lines.append(f"{score}\t{' '.join(ngram)}" + (f"\t{backoff}" if n < order else ""))
    return "\n".join([*lines, "", "\\end\\", ""])


def entries_of(model):
    """{n-gram: (log-probability, backoff)}"""
    entries, trie = {}, model.trie
    for length in range(1, model.order + 1):
        level = slice(*trie.level_start[length - 1 : length + 1])
        for node, ids in enumerate(ngrams_of(trie, level, length).T.tolist(), level.start):
            backoff = float(trie.backoff[node]) if length < model.order else 0.0
            entries[tuple(model.vocabulary[i] for i in ids)] = float(trie.log_prob[node]), backoff
    return entries
