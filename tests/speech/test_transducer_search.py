"""The transducer's searches, against a sum over every path of small random transducers."""

import math
from collections import Counter
from functools import cache, lru_cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import beamstar
from beamstar.search.tokenizer import SubwordTokenizer
from beamstar.speech.options import TRANSDUCER_DEFAULTS, TranscribeOptions
from beamstar.speech.transducer.boost import TransducerBoosted
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.prefixes import Lattice
from beamstar.speech.transducer.search import beam, greedy
from beamstar.speech.whisper.steering import steered

PIECES = [b" a", b" b", b"c", b""]
BLANK, LONGEST = 3, 3


class Letters(SubwordTokenizer):
    pieces = PIECES

    def encode(self, text):
        return (
            ["abc".index(letter) for letter in text.replace(" ", "")]
            if set(text) <= set("abc ")
            else []
        )

    def encode_after(self, texts, after):
        return self.encode_all(texts)

    def decode(self, tokens):
        return b"".join(PIECES[token] for token in tokens).decode().strip()


class RandomNetwork:
    """Random logits for each frame and prefix. After `LONGEST` tokens it writes only blanks."""

    blank, vocab_size, max_symbols = BLANK, len(PIECES), 10
    no_prediction = np.zeros((1, 1), np.float32)  # A prediction is the prefix, in base 4.

    def __init__(self, seed, durations, sharpness):
        self.durations = durations
        shape = 8, 4 ** (LONGEST + 1), len(PIECES) + len(durations)
        self.logits = np.random.default_rng(seed).normal(0, sharpness, shape).astype(np.float32)
        self.logits[:, 4 ** (LONGEST - 1) :, :BLANK] = -1000

    def predict(self, before, tokens):
        digits = [(token + 1) % 4 for token in tokens]
        return np.minimum(4 * np.array(before) + np.reshape(digits, (-1, 1, 1)), 4**LONGEST)

    def joint(self, frames, outputs):
        return self.logits[frames[:, 0].astype(int), outputs[:, 0].astype(int)]


@lru_cache(256)
def paths(network, end, frame=0, code=0):
    """Every path from here on: its probability, and each token with its frame and duration."""
    if frame >= end:
        return [(1.0, ())]
    logits, found = network.logits[frame, code].astype(float), []
    moves = (
        zip(network.durations, softmax(logits[4:]), strict=True) if network.durations else [(0, 1)]
    )
    for (token, p), (duration, q) in product(enumerate(softmax(logits[:4])), moves):
        if token == BLANK:
            rests = paths(network, end, frame + max(duration, 1), code)
            found += [(p * q * rest, steps) for rest, steps in rests]
        elif p:
            rests = paths(network, end, frame + duration, 4 * code + token + 1)
            found += [(p * q * rest, ((token, frame, duration), *steps)) for rest, steps in rests]
    return found


@cache
def word_model():
    return beamstar.NgramModel.train(["a b", "bc a a", "ac b", "b"], order=2)


def steer(scorer, boosts, lm_weight):
    fused = beamstar.fuse([(scorer, 1), (word_model(), lm_weight)]) if lm_weight else scorer
    return TransducerBoosted(fused, boosts, {}) if boosts else fused


def true_scores(network, end, boosts=None, lm_weight=0):
    """Each text's score, where a token has its share of the paths of the prefix before it."""
    texts, starting = Counter(), Counter()
    for prob, steps in paths(network, end):
        texts[*(step[0] for step in steps), BLANK] += prob
    for text, prob in texts.items():
        starting.update({text[:length]: prob for length in range(len(text) + 1)})

    def next_log_probs(_, prefixes):
        with np.errstate(divide="ignore"):
            return np.log([[starting[*p, k] / starting[p] for k in range(4)] for p in prefixes])

    exact = beamstar.FunctionScorer(next_log_probs, BLANK)
    exact.text_tokenizer, exact.continues_input = Letters(), False
    scorer, scores = steer(exact, boosts, lm_weight), {}
    level = [((), scorer.start([None])[0], 0.0)]
    for prefix, state, total in level:
        [row] = scorer.log_probs([state])
        scores[*prefix, BLANK] = total + row[BLANK]
        for token in (token for token in range(BLANK) if starting[*prefix, token]):
            level.append(
                ((*prefix, token), scorer.advance([state], [token])[0], total + row[token])
            )
    return scores


def frames_of(count):
    return np.arange(count, dtype=np.float32)[:, None]


networks = st.builds(
    RandomNetwork,
    st.integers(0, 10**6),
    st.sampled_from([(), (0, 1, 2), (1, 2), (0, 3)]),
    st.sampled_from([1, 3, 6]),
)
boosts = st.dictionaries(st.sampled_from(["a", "bc", "a b", "acc"]), st.sampled_from([1, 8, 30]))
lm_weights = st.sampled_from([0, 0.3])


@given(networks, st.integers(1, 3), boosts, lm_weights)
def test_a_search_that_drops_nothing_equals_brute_force(network, end, boosts, lm_weight):
    model, truth = (
        Transducer(None, network, Letters()),
        true_scores(network, end, boosts, lm_weight),
    )
    [(result, _)] = beam(model, steer(model, boosts, lm_weight), [frames_of(end)], 40, 3, floor=0)
    best = sorted(truth.values(), reverse=True)[:3]
    assert [each.score for each in result.hypotheses] == pytest.approx(best, abs=1e-3)
    assert [truth[each.tokens] for each in result.hypotheses] == pytest.approx(best, abs=1e-3)
    if not boosts:  # A text that is all but impossible might still be full of boosted words.
        assert result.bound == pytest.approx(best[0], abs=1e-3)
        assert result.optimal or best[0] - best[1] < 1e-3


def test_optimal_and_bound_are_true_however_much_is_dropped():
    outcomes = Counter()

    @given(networks, st.integers(1, 4), boosts, lm_weights)
    def check(network, end, boosts, lm_weight):
        model = Transducer(None, network, Letters())
        truth, scorer = (
            true_scores(network, end, boosts, lm_weight),
            steer(model, boosts, lm_weight),
        )
        for width, floor in product([1, 2, 40], [0.001, 0.1, 0.3]):
            [(result, _)] = beam(model, scorer, [frames_of(end)], width, floor=floor)
            found = truth[result.hypotheses[0].tokens]
            assert result.bound >= max(truth.values())
            assert found == max(truth.values()) or not result.optimal
            assert boosts or result.hypotheses[0].score <= found + 1e-4
            outcomes[result.optimal, found == max(truth.values())] += 1

    check()
    assert outcomes[True, True] and outcomes[False, False]


@given(networks, st.integers(1, 6), st.integers(2, 4))
def test_boosts_and_a_model_that_add_nothing_change_no_text(network, end, width):
    model = Transducer(None, network, Letters())
    options = TranscribeOptions(boost=["a", "bc"], boost_weight=1e-9, lm_weight=1e-9)
    scorer = steered(model, word_model(), options, TRANSDUCER_DEFAULTS, TransducerBoosted)
    plain, other = (beam(model, each, [frames_of(end)], width)[0] for each in (model, scorer))
    assert plain.tokens == other.tokens


@given(networks, st.integers(1, 4))
def test_greedy_search_claims_no_more_than_is_true(network, end):
    result, _ = greedy(Transducer(None, network, Letters()), frames_of(end))
    truth, [found] = true_scores(network, end), result.hypotheses
    assert found.score <= truth[found.tokens] + 1e-4 and max(truth.values()) <= result.bound + 1e-9
    assert truth[found.tokens] == max(truth.values()) or not result.optimal


@given(networks, st.integers(1, 4))
def test_the_times_are_those_of_the_likeliest_path_of_the_text(network, end):
    model = Transducer(None, network, Letters())
    [(result, timed)] = beam(model, model, [frames_of(end)], 4, floor=0)
    text = result.hypotheses[0].tokens[:-1]
    own = [path for path in paths(network, end) if tuple(step[0] for step in path[1]) == text]
    found = max(prob for prob, steps in own if steps == tuple(each[:3] for each in timed))
    assert found == pytest.approx(max(own)[0], rel=1e-4)
    starts = sum(
        p for p, steps in paths(network, end) if tuple(s[0] for s in steps)[: len(text)] == text
    )
    assert sum(each.log_prob for each in timed) == pytest.approx(math.log(starts), abs=1e-4)


def test_noise_in_which_greedy_search_finds_nothing_gives_no_less_likely_text():
    network = RandomNetwork(0, (1,), 0)
    network.logits[:, 0, BLANK] = 0.5  # A third at each frame, so the run of blanks is dropped.
    network.logits[:, 1:, BLANK] = -3
    model, truth = Transducer(None, network, Letters()), true_scores(network, 3)
    [(result, timed)] = beam(model, model, [frames_of(3)], 2, floor=0.5)
    assert (result.text, timed) == ("", []) and truth[BLANK,] == max(truth.values())


@given(networks)
def test_recordings_that_are_searched_together_get_their_own_results(network):
    model, recordings = Transducer(None, network, Letters()), [frames_of(n) for n in (5, 2, 8)]
    alone = [beam(model, model, [each], 2, floor=0.05)[0] for each in recordings]
    for one, other in zip(alone, beam(model, model, recordings, 2, floor=0.05), strict=True):
        assert (one.result.hypotheses, one.tokens) == (other.result.hypotheses, other.tokens)


@given(networks, st.integers(1, 3))
def test_a_star_proves_the_best_text(network, end):
    model, truth = Transducer(None, network, Letters()), true_scores(network, end)
    [result] = beamstar.astar_search(model, [Lattice(frames_of(end))], alpha=0)
    assert result.optimal
    assert truth[result.hypotheses[0].tokens] == pytest.approx(max(truth.values()), abs=1e-4)
