"""Toy models, and the obvious slow searches that the real ones are held against."""

import math
import zlib
from itertools import product

import numpy as np
from hypothesis import strategies as st

from beamstar import BeamstarError, FunctionScorer, Tokenizer

WORDS = ["$", *"abcdpqxyz"]
M1 = {"": {"$": 0.6, "a": 0.4}, "a": {"b": 1}, "ab": {"c": 1}}
M2 = {"": {"$": 0.2, "a": 0.8}, "a": {"$": 0.2, "b": 0.8}}
M3 = {"": {"$": 0.3, "a": 0.7}, "a": {"b": 0.4, "c": 0.35, "d": 0.25}}


def chain(length):
    return {"a" * i: {"a": 1} for i in range(length)}


def _lattice(models, prefixes):
    rows = np.full((len(models), len(WORDS)), -np.inf)
    for row, model, prefix in zip(rows, models, prefixes, strict=True):
        assert 0 not in prefix, "an ended sequence was extended"
        for word, probability in model.get("".join(WORDS[t] for t in prefix), {"$": 1}).items():
            row[WORDS.index(word)] = math.log(probability)
    return rows


LATTICE = FunctionScorer(_lattice, [0], vocabulary=WORDS)
"""An input is a model: next-word probabilities by prefix, with `$` for any prefix not listed."""


def texts(result):
    return [hypothesis.text for hypothesis in result.hypotheses]


def random_model(size, end_ids=(0,), holes=0.0, ceiling=0.0, vocabulary=None):
    """An input is a seed. `holes` is the share of impossible tokens."""

    def row(seed, prefix):
        random = np.random.default_rng([seed, zlib.crc32(bytes(prefix)), len(prefix)])
        scores = np.log(random.dirichlet(np.full(size, 0.7)) + 1e-9) - 1e-8 + ceiling
        return np.where(random.random(size) < holes, -np.inf, scores)

    return FunctionScorer(
        lambda seeds, prefixes: np.array(list(map(row, seeds, prefixes))),
        end_ids,
        max_log_prob=ceiling,
        vocabulary=vocabulary,
    )


class LongestMatch(Tokenizer):
    """Spells a text with the longest piece that fits, again and again. Token 0 has no text."""

    def __init__(self, pieces):
        self.pieces = [b"", *pieces]

    def encode(self, text):
        data, tokens = text.encode(), []
        while data:
            piece = max(filter(data.startswith, self.pieces), key=len)
            if not piece:
                raise BeamstarError(f"no piece starts {data!r}")
            tokens.append(self.pieces.index(piece))
            data = data[len(piece) :]
        return tokens

    def decode(self, tokens):
        return b"".join(self.pieces[token] for token in tokens).decode(errors="replace")


def subword_model(pieces, favourite=None, continues_input=True):
    """A random model over some pieces, whose input is a seed or a text. 0 is its end token."""
    size = len(pieces) + 1
    seeded, bias = random_model(size).next_log_probs, np.zeros(size)
    if favourite:
        bias[np.arange(size) != pieces.index(favourite) + 1] = -20

    def next_log_probs(inputs, prefixes):
        return seeded([len(i) if isinstance(i, str) else i for i in inputs], prefixes) + bias

    model = FunctionScorer(next_log_probs, 0)
    model.text_tokenizer, model.continues_input = LongestMatch(pieces), continues_input
    return model


def objective(log_prob, length, alpha=0.7, normalization="power", reward=0.0, **_):
    base = length if normalization == "power" else (5 + length) / 6
    return log_prob / base**alpha + reward * length


def brute_force(scorer, input, *, max_length, min_length=0, keep=lambda _: True, **options):
    """Every finished sequence of a `FunctionScorer`, as (score, tokens), best first."""
    size = scorer.next_log_probs([input], [()]).shape[1]
    others = [token for token in range(size) if token not in scorer.end_ids]
    log_probs, found = {(): 0.0}, []
    for length in range(max_length):
        for prefix in product(others, repeat=length):
            row = scorer.next_log_probs([input], [prefix])[0]
            log_probs |= {(*prefix, t): log_probs[prefix] + row[t] for t in range(size)}
            for end in scorer.end_ids if length >= min_length and keep(prefix) else ():
                if (log_prob := log_probs[*prefix, end]) > -math.inf:
                    found.append((objective(log_prob, length + 1, **options), (*prefix, end)))
    return sorted(found, reverse=True)


def assert_truthful(result, truth):
    """No false `optimal`, no `bound` under the best, and no finished sequence that is not one."""
    scores = {tokens: score for score, tokens in truth}
    for hypothesis in result.hypotheses:
        if hypothesis.finished:
            assert math.isclose(hypothesis.score, scores[hypothesis.tokens], abs_tol=1e-9)
    assert len({hypothesis.tokens for hypothesis in result.hypotheses}) == len(result.hypotheses)
    if truth:
        assert result.stop_reason != "infeasible"
        assert result.bound is None or result.bound >= truth[0][0] - 1e-9
    assert result.optimal == bool(result.proved_ranks)
    proved = [hypothesis.tokens for hypothesis in result.hypotheses[: result.proved_ranks]]
    assert proved == [tokens for _, tokens in truth[: result.proved_ranks]]


def assert_exact(result, truth, n_best):
    assert_truthful(result, truth)
    finished = [hypothesis.tokens for hypothesis in result.hypotheses if hypothesis.finished]
    assert finished == [tokens for _, tokens in truth[:n_best]]
    assert result.optimal == bool(truth)


def outcome(result):
    """All of a result but its cost."""
    return result.hypotheses, result.optimal, result.bound, result.stop_reason


SEEDS = st.integers(0, 10_000)
MODELS = st.builds(
    random_model,
    size=st.integers(3, 4),
    end_ids=st.sampled_from([(0,), (2,), (0, 1)]),
    holes=st.sampled_from([0.0, 0.3]),
    ceiling=st.sampled_from([0.0, 0.0, 0.8]),
)
OBJECTIVES = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0.0, 0.7, 1.0, 2.0, -0.5]),
        "normalization": st.sampled_from(["power", "gnmt"]),
        "reward": st.sampled_from([0.0, 0.0, 0.6, -0.4]),
        "min_length": st.integers(0, 2),
        "max_length": st.integers(2, 5),
    }
)
