"""`boost` against its definition: the best sum of gains of whole phrases that do not overlap."""

import itertools
import math
import re
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import (
    BeamstarError,
    BeamstarWarning,
    FunctionScorer,
    NgramModel,
    astar_search,
    beam_search,
    boost,
    constrain,
)
from beamstar.search.tokenizer import SubwordTokenizer

PIECES = ["", " ab", "c", " d", ",", " Ab", "ab", "("]


class Subwords(SubwordTokenizer):
    pieces = tuple(piece.encode() for piece in PIECES)

    def encode(self, text):
        tokens = []
        while text:
            token = max(
                range(len(PIECES)), key=lambda t: len(PIECES[t]) * text.startswith(PIECES[t])
            )
            tokens, text = [*tokens, token], text[max(1, len(PIECES[token])) :]
        return tokens

    def encode_after(self, texts, after):
        return self.encode_all(texts)

    def decode(self, tokens):
        return "".join(PIECES[token] for token in tokens)


def row_of(seed, prefix):
    logits = 2 * np.random.default_rng(zlib.crc32(repr((seed, prefix)).encode())).normal(size=8)
    return logits - np.logaddexp.reduce(logits)


def model():
    scorer = FunctionScorer(lambda xs, ps: np.array(list(map(row_of, xs, ps))), 0)
    scorer.text_tokenizer = Subwords()
    return scorer


def is_new(tokens, start, last):
    """Whether a run of tokens is not among the 16 before its last."""
    run = tokens[start : last + 1]
    return all(tokens[at : at + len(run)] != run for at in range(max(0, last - 16), start))


def expected_score(seed, tokens, weights):
    log_probs = [row_of(seed, tokens[:place])[token] for place, token in enumerate(tokens)]
    best = [0.0]
    for stop in range(1, len(tokens) + 1):
        best.append(best[-1])
        ends_word = stop < len(tokens) and not PIECES[tokens[stop]][:1].isalpha()
        for start in range(stop):
            text = "".join(PIECES[token] for token in tokens[start:stop])
            starts_word = text.startswith(" ") or (
                start and PIECES[tokens[start - 1]] in ("(", ",")
            )
            if ends_word and starts_word and tokens[stop - 1] and text.lstrip() in weights:
                costs = [-log_probs[at] for at in range(start, stop) if is_new(tokens, start, at)]
                weight = weights[text.lstrip()]
                gained = sum(cost * weight / (cost + weight) for cost in costs)
                best[-1] = max(best[-1], best[start] + gained)
    return sum(log_probs) + best[-1]


def forced(scorer, input, tokens):
    (state,), scores = scorer.start([input]), []
    for token in tokens:
        scores.append(scorer.log_probs([state])[0, token])
        (state,) = scorer.advance([state], [token])
    return scores


phrase_weights = st.dictionaries(
    st.sampled_from(["ab", "abc", "ab d", "d", "d ab", "ab d ab", "d, d", "Abc"]),
    st.sampled_from([0.5, 3.0, 20.0]),
    min_size=1,
)


def with_capitals(weights):
    forms = dict(weights)
    for phrase, weight in weights.items():
        for form in (phrase[0].upper() + phrase[1:], phrase.title()):
            forms[form] = max(weight, forms.get(form, 0))
    return forms


@given(st.integers(0, 999), phrase_weights, st.lists(st.sampled_from([1, 1, 3, 3, 2, 4, 5, 6, 7])))
def test_an_output_gains_by_its_whole_phrases_alone(seed, weights, tokens):
    scores = forced(boost(model(), weights), seed, (*tokens, 0))
    assert sum(scores) == pytest.approx(
        expected_score(seed, (*tokens, 0), with_capitals(weights)), abs=1e-4
    )
    assert max(scores) <= 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_proofs_hold(seed):
    weights = {"abc": 6.0, "ab d": 9.0, "d": 1.0}
    outputs = [(*p, 0) for n in range(4) for p in itertools.product(range(1, 8), repeat=n)]
    best = max(expected_score(seed, tokens, with_capitals(weights)) for tokens in outputs)
    scorer, options = boost(model(), weights), {"alpha": 0, "max_length": 4}
    (exact,) = astar_search(scorer, [seed], **options)
    assert exact.optimal and exact.hypotheses[0].score == pytest.approx(best, abs=1e-4)
    (narrow,) = beam_search(scorer, [seed], beam_width=2, **options)
    assert narrow.bound >= best - 1e-4


def test_a_phrase_that_the_length_cuts_off_earns_nothing():
    (result,) = beam_search(boost(model(), ["abc"], 30), [0], min_length=1, max_length=1)
    (found,) = result.hypotheses
    assert found.log_prob == pytest.approx(row_of(0, ())[1:].max())


def test_states_advance_without_being_scored():
    scorer = boost(model(), ["abc"])
    (state,) = scorer.advance(scorer.advance(scorer.start([0]), [1]), [2])
    assert scorer.log_probs([state])[0, 2] == pytest.approx(forced(scorer, 0, [1, 2, 2])[-1])


def written(pieces, rows, phrases, weight, **options):
    """The text that a beam finds, if `rows` gives the likely tokens after each text."""

    def row_after(prefix):
        shares = rows.get("".join(pieces[token] for token in prefix), {"": 1})
        return np.log([shares.get(piece, 1e-30) for piece in pieces])

    class Vocabulary(Subwords):
        def encode(self, text):
            return [pieces.index(p) if p in pieces else 0 for p in re.findall(pattern, text)]

        def decode(self, tokens):
            return "".join(pieces[token] for token in tokens)

    pattern = "|".join([*map(re.escape, sorted(pieces[1:], key=len, reverse=True)), "."])
    scorer = FunctionScorer(lambda _, prefixes: np.array(list(map(row_after, prefixes))), 0)
    scorer.text_tokenizer = Vocabulary()
    scorer.text_tokenizer.pieces = [piece.encode() for piece in pieces]
    return beam_search(boost(scorer, phrases, weight), [0], alpha=0, **options)[0].text.strip()


def test_phrases_that_are_never_finished_write_no_third_word():
    pieces = ["", " mist", " mis", " ma", " mo", "d"]
    rows = {"": {" mist": 0.7, " mis": 0.1, " ma": 0.1, " mo": 0.1}}
    assert written(pieces, rows, ["misd", "mad", "mod"], 30, beam_width=2) == "mist"


def test_a_phrase_counts_in_the_plural():
    pieces = ["", " miss", "al", "als", "iles"]
    rows = {"": {" miss": 1}, " miss": {"iles": 0.8, "als": 0.2}}
    assert written(pieces, rows, ["missal"], 15) == "missals"


def test_a_phrase_of_a_script_without_spaces_starts_after_anything():
    pieces = ["", " 5", " 北", "北", "背", "京"]
    rows = {"": {" 5": 1}, " 5": {"背": 0.8, "北": 0.2}, " 5北": {"京": 1}, " 5背": {"京": 1}}
    assert written(pieces, rows, ["北京"], 15) == "5北京"


def test_words_token_ids_and_constraints():
    words = NgramModel.train(["we go home"] * 9 + ["we go to paris"], 3)
    assert beam_search(words, ["we go"])[0].text == "home"
    for phrases in (["To Paris"], [words.text_tokenizer.encode("to paris")]):
        assert beam_search(boost(words, phrases, 60), ["we go"], alpha=1)[0].text == "to paris"
    banned = constrain(boost(words, ["paris"]), ban=["paris"])
    assert beam_search(banned, ["we go"])[0].text == "home"


def test_what_cannot_be_spelled_is_named_and_left_out():
    with pytest.warns(BeamstarWarning, match="cannot spell them: 'Łódź', 'ab x'$"):
        scorer = boost(model(), ["Łódź", "abc", "ab x", " "])
    assert forced(scorer, 0, [1, 2, 0]) == forced(boost(model(), ["abc"]), 0, [1, 2, 0])


@pytest.mark.parametrize(
    ("phrases", "weight", "cause"),
    [
        ("abc", 1, "not one string"),
        ([3], 1, "text or a list of token ids"),
        ({"ab": math.nan}, 1, "the weight of 'ab'"),
        (["ab"], -1, "the weight of a boost"),
    ],
)
def test_bad_phrases_are_refused(phrases, weight, cause):
    with pytest.raises(BeamstarError, match=cause):
        boost(model(), phrases, weight)
