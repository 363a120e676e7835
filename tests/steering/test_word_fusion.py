"""A model of words fused over subwords: each word pays, however it is joined, and as it grows."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import FunctionScorer, NgramModel, fuse
from beamstar.search.tokenizer import Tokenizer
from beamstar.speech.fusion import fused
from beamstar.steering.word_scorer import WordScorer

PIECES = [
    "",
    " the",
    " c",
    "at",
    "s",
    "-",
    " The",
    "the",
    ".",
    "_",
    "zz",
    " well",
    "known",
    "’s",
    "—",
    "\udc80",
    "北",
    "京",
    "京人",
    "去",
]
LINES = ["the cat", "the cats", "well-known cat's", "the the"]
WORDS = NgramModel.train(LINES, 3)
UNKNOWN = -20


class Subwords(Tokenizer):
    pieces = tuple(piece.encode(errors="surrogateescape") for piece in PIECES)


def payments(words, pieces, **options):
    """What the model of words charges for each piece, and for the end."""
    free = FunctionScorer(lambda _, prefixes: np.zeros((len(prefixes), len(PIECES))), 0)
    free.text_tokenizer = Subwords()
    scorer = fuse([(free, 1), (words, 1)], **{"unknown": UNKNOWN} | options)
    (state,), scores = scorer.start([""]), []
    for token in map(PIECES.index, [*pieces, ""]):
        row = scorer.log_probs([state])[0]
        assert row.max() <= scorer.max_log_prob
        scores.append(float(row[token]))
        (state,) = scorer.advance([state], [token])
    return scores


def score(model, text):
    return sum(
        UNKNOWN * max(1, len(word.word) / 6) if word.unknown else word.log_prob
        for word in model.word_scores(text)
    )


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        (" The| c|at|s|.", "the cats"),
        (" the|-|the|_|the|.|the|—|the", "the zz the zz the zz the the"),
        (" well|-|known| c|at|’s", "well-known cat's"),
        (" well|-|the", "well zz the"),
        (" c|zz|-|zz", "czz zz zz"),
        (" the|the|the|the", "thethethethe"),
    ],
)
def test_the_payments_add_up_to_the_words(pieces, words):
    assert sum(payments(WORDS, pieces.split("|"))) == pytest.approx(score(WORDS, words), abs=1e-4)


@pytest.mark.parametrize("lines", [["去 北 京 人"], ["去 北京 the", "北京人 去 北"]])
@given(pieces=st.lists(st.sampled_from(["北", "京", "京人", "去", "the", " the"])))
def test_a_script_without_spaces_pays_for_the_longest_known_words(lines, pieces):
    words = NgramModel.train(lines, 3)
    known = sorted((word for word in words.vocabulary[3:] if word != "the"), key=len, reverse=True)
    text = " ".join(re.findall("|".join([*known, r"[a-z]+|\S"]), "".join(pieces)))
    assert sum(payments(words, pieces)) == pytest.approx(score(words, text), rel=1e-5)


def test_a_kenlm_binary_serves_too():
    words = NgramModel.load(Path(__file__).parents[1] / "ngram/fixtures/kenlm/probing.bin")
    paid = sum(payments(words, [" c", ".", " c", "zz", " c"]))
    assert paid == pytest.approx(score(words, "c czz c"), rel=1e-5)


def test_a_bonus_lifts_each_word_up_to_0():
    terms = [word.log_prob for word in WORDS.word_scores("the cats")]
    expected = sum(min(term + 1, 0) for term in terms[:-1]) + terms[-1]
    assert sum(payments(WORDS, [" the", " c", "at", "s"], word_bonus=1)) == pytest.approx(expected)


@given(st.lists(st.sampled_from([" the", " c", "at", "s", " The", "the", "zz", " well"])))
def test_any_spaced_text_pays_its_score(pieces):
    expected = score(WORDS, "".join(pieces))
    assert sum(payments(WORDS, pieces)) == pytest.approx(expected, rel=1e-5)


def test_a_word_pays_as_it_grows():
    paid = np.cumsum(payments(WORDS, [" c", "zz", "zz", "zz", "zz"]))
    assert paid[0] > -3 and paid[1:5] == pytest.approx([-20, -20, -20 * 7 / 6, -30])
    glued = np.cumsum(payments(WORDS, [" c", "zz", "-", "zz", "-", "zz"]))
    assert glued[1:6] == pytest.approx([-20, -40, -60, -80, -100])


def test_a_word_that_overpaid_is_paid_back():
    words = NgramModel.train(["the the"] * 200 + ["well cat the the the the"], 3)
    free = FunctionScorer(lambda _, prefixes: np.zeros((len(prefixes), len(PIECES))), 0)
    free.text_tokenizer, paid = Subwords(), []
    for starts in (None, words.word_model.likely_word_starts):
        scorer, scores = WordScorer(words, free, UNKNOWN, 0, starts), []
        states = scorer.start([""])
        for token in map(PIECES.index, [" well", " c", "at", *[" the"] * 2, " well", ""]):
            scores.append(scorer.log_probs(states)[0, token])
            states = scorer.advance(states, [token])
        paid.append(np.cumsum(scores))
    assert paid[1][2] < paid[0][2] - 1 and paid[1][-1] == pytest.approx(paid[0][-1], abs=1e-4)


def test_stray_bytes_pay_as_they_come():
    paid = np.cumsum(payments(WORDS, [" the", *["\udc80"] * 5]))
    assert paid[-2] <= 4 * UNKNOWN


def test_an_impossible_unknown_word_gives_no_nan():
    assert payments(WORDS, [" c", "zz", " the"], unknown=-math.inf)[1] == -math.inf
    known = sum(payments(WORDS, [" the", " c", "at"], unknown=-math.inf))
    assert known == pytest.approx(WORDS.score("the cat"), abs=1e-5)


def test_a_full_stop_starts_another_sentence():
    prose = NgramModel.train(["The cat. The cats."], 3)
    paid = sum(payments(prose, [" The", " c", "at", ".", " The", " c", "at", "s", "."]))
    assert paid == pytest.approx(prose.score("The cat.") + prose.score("The cats."), abs=1e-5)


def test_a_model_in_capitals_and_any_scorer_of_words_serve_too():
    pieces = [" The", " c", "at", "-", "the", "."]
    shouting = NgramModel.train([line.upper() for line in LINES], 3, tokenizer="whitespace")
    assert payments(shouting, pieces) == pytest.approx(payments(WORDS, pieces))
    even = FunctionScorer(
        lambda _, ps: np.full((len(ps), 3), -2.0), 0, vocabulary=["$", "the", "cat"]
    )
    assert sum(payments(even, pieces)) == pytest.approx(-8 + UNKNOWN)


def gains(pieces, cost):
    """What a small model adds to each piece and to the end, if each costs the same."""
    even = FunctionScorer(lambda _, prefixes: np.full((len(prefixes), len(PIECES)), -cost), 0)
    even.text_tokenizer = Subwords()
    scorer = fused(even, WORDS, 1)
    states, scores = scorer.start([""]), []
    for token in map(PIECES.index, [*pieces, ""]):
        scores.append(scorer.log_probs(states)[0, token])
        states = scorer.advance(states, [token])
    return np.array(scores) + cost


def test_a_small_model_adds_to_what_it_has_seen_and_charges_nothing():
    unseen = gains([" c", "zz", " c", "at", " c", "zz", "zz", "zz", "zz", "-", "zz"], 3.0)
    assert sum(unseen) == pytest.approx(0, abs=0.01)
    seen = gains([" c", "zz", " well", "-", "known", " c", "at", "’s"], 3.0)
    assert sum(seen) > 1 and seen[6] > 0.5  # A word gains before it ends.
    assert gains([" the", " c", "at", "s", "."], 3.0)[-2] < 0.01  # A mark gains nothing.


@given(st.lists(st.sampled_from(PIECES[1:])), st.sampled_from([0.0, 0.1, 5.0]))
def test_a_small_model_gives_no_token_more_than_it_costs_and_no_text_less(pieces, cost):
    found = gains(pieces, cost)
    assert found.max() <= cost + 1e-6 and found.sum() > -0.01 * len(found)
