"""Known text, chunks, and what an index lost of its words, as people give them."""

import pickle
from collections import Counter
from itertools import pairwise

import pytest
import recovery_reference as slow
from hypothesis import given
from hypothesis import strategies as st
from recovery_reference import STORY

from beamstar import BeamstarError, NgramModel, load_model, recover
from beamstar.recovery.bounds import lagrangian

BAG = "friday by report the me send please"


@pytest.mark.parametrize(
    ("bag", "known", "start", "end"),
    [
        (BAG, {"starts_with": "By Friday,"}, "by friday", ""),
        (BAG, {"ends_with": "Please!"}, "", "please"),
        ("the s u won", {"starts_with": "U.S."}, "u s", ""),
        ("know I do n't why", {"ends_with": "I don't"}, "", "I do n't"),
        ("yes , well , no .", {"starts_with": "no, well"}, "no , well", "."),
        ("you are how ? fine .", {"ends_with": "?"}, "", "?"),
        ("morning. good all", {"starts_with": "good morning"}, "good morning.", ""),
        (
            "end day",
            {"kind": "stopwords", "starts_with": "At the end of the"},
            "at the end of the",
            "",
        ),
    ],
)
def test_known_text_is_typed_as_it_was_written(bag, known, start, end):
    text = recover(bag, **known).text
    assert text.startswith(start) and text.endswith(end)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"keep": ["the memo"]}, "does not hold 'memo', which is in the known text 'the memo'"),
        ({"starts_with": "the the"}, "the start 'the the' needs 2 of 'the', and the bag holds 1"),
        ({"keep": ["send me", "send the"]}, "'send me' and the kept text 'send the' conflict"),
        (
            {"starts_with": "send me", "ends_with": "me the"},
            "the start .* and the ending .* conflict",
        ),
        ({"keep": ["send me", "me the", "the send"]}, "conflict"),
    ],
)
def test_what_cannot_be_is_named(known, message):
    with pytest.raises(BeamstarError, match=message):
        recover(BAG, **known)


def test_known_text_in_pairs_with_several_fragments():
    pairs = ["thank you", "you all", "good night"]
    for start in ("good", "thank you"):
        assert recover(pairs, kind="bigrams", starts_with=start).text.startswith(start)
    for end in ("night", "you all"):
        assert recover(pairs, kind="bigrams", ends_with=end).text.endswith(end)
    with pytest.raises(BeamstarError, match="conflict"):
        recover(pairs, kind="bigrams", starts_with="good", ends_with="night")
    with pytest.raises(BeamstarError, match="no document with this index has the start 'you'"):
        recover(pairs, kind="bigrams", starts_with="you")


@pytest.mark.parametrize(
    ("text", "kept"), [("the cat saw the", "saw the cat"), ("i think so and so do i", "do i think")]
)
def test_a_cycle_of_pairs_is_not_cut_inside_known_text(text, kept):
    pairs = list(pairwise(text.split()))
    found = recover(pairs, kind="bigrams", keep=kept).text
    assert kept in found and Counter(pairwise(found.split())) == Counter(pairs)


@pytest.mark.parametrize(
    ("bag", "known"),
    [
        ("no how are you come on . .", {"keep": "how are you come on"}),
        ("i love you . how are you thank you .", {"ends_with": "how are you thank you"}),
    ],
)
def test_a_known_run_draws_no_more_breaks_than_there_are_marks(bag, known):
    proved = recover(bag, **known)
    every = recover(bag, **known, search="beam", heuristic="none", beam_width=5000, n_best=50)
    assert {len(each.sentences) for each in proved.hypotheses + every.hypotheses} == {2}
    assert proved.optimal and proved.bound == pytest.approx(every.hypotheses[0].score)


def test_a_chunk_with_an_end_mark_may_come_twice():
    assert recover({"thank you.": 2, "well": 1}, breaks="off").text.count("thank you.") == 2


def test_text_that_is_known_twice_does_not_lengthen_an_estimate():
    once = {"kind": "indicator", "starts_with": "cat sat mat"}
    twice = recover("cat sat mat", **once, keep="cat sat mat")
    assert twice.text == recover("cat sat mat", **once).text


@given(lm=slow.models, words=slow.texts(16, least=12), size=st.integers(5, 9))
def test_a_table_shorter_than_a_known_run_still_bounds(lm, words, size):
    known = {"starts_with": words[:size], "ends_with": words[-2:]}
    exact = recover(words, lm, **known)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lagrangian, "_TABLE_WORK", 0)
        patch.setattr(lagrangian, "_LEAST_ROWS", 4)
        rough = recover(words, lm, beam_width=1, **known)
    assert rough.bound >= exact.hypotheses[0].score - 1e-7


def test_a_long_document_keeps_many_runs():
    words = STORY.split() * 3
    runs = [words[start : start + 3] for start in range(0, 33, 4)]
    result = recover(words, keep=runs, starts_with="we met", ends_with="late again", effort="low")
    tokens = result.hypotheses[0].tokens
    assert Counter(tokens) == Counter(words)
    assert slow.holds(tokens, ["we", "met"], ["late", "again"], runs)


def test_loose_marks_stay_out_of_a_run():
    text = recover("a big red dog , , . . ran sat", keep="a big red dog").text
    assert "a big red dog" in text and Counter(text.split())[","] == 2


@pytest.mark.parametrize(
    ("bag", "options", "expected"),
    [
        (
            {"in the morning": 1, "I": 1, "my teeth": 1, "brush": 1},
            {},
            "I brush my teeth in the morning",
        ),
        ("you|Where|do|live|?", {"chunks": "|"}, "Where do you live ?"),
        ("does / where / Tom / live / ?", {"chunks": "/"}, "where does Tom live ?"),
        ("every day / swims / She", {}, "She swims every day"),
        ("1. every day /swims/ She /", {}, "She swims every day"),
        ("a) every day | swims | She", {}, "She swims every day"),
        ("I / live / in / New York", {}, "I live in New York"),
        ("I / was born / in / May", {}, "I was born in May"),
        ("I / am / American", {}, "I am American"),
        ("I / Have / you / met", {}, "Have I met you"),
        ("I / May / in / come", {}, "May I come in"),
        ("I / Yesterday / Tom / met", {}, "Yesterday I met Tom"),
        ("we / love / New York", {"ends_with": "New York"}, "we love New York"),
    ],
)
def test_chunks_come_back_whole(bag, options, expected):
    assert recover(bag, **options).text == expected


def test_a_capital_on_a_common_word_marks_the_start():
    assert recover("you / Are / here", chunks="/").text == "Are you here"
    assert recover("You / are / here", chunks="/").text == "You are here"


def test_slashes_without_spaces_get_a_note():
    assert "--chunks '/'" in recover("swims/She/every day").notes[0]


@pytest.mark.parametrize(
    ("bag", "known", "expected"),
    [
        ("😀 so am happy i", {"ends_with": "happy 😀."}, "i am so happy 😀"),
        (
            "you are ? ! serious",
            {"keep": "you ?!", "starts_with": "serious"},
            "serious are you ? !",
        ),
        ("know don we", {"keep": "We don't"}, "we don know"),
        ("cafe us the", {"starts_with": "U.S. café"}, "us cafe the"),
        ("The cat saw the dog", {"starts_with": "the cat", "ends_with": "the dog"}, None),
    ],
)
def test_known_text_is_matched_to_what_the_index_kept(bag, known, expected):
    assert recover(bag, **known).text == (expected or bag)


@pytest.mark.parametrize(
    ("bag", "written"),
    [
        ("the island is a tax haven", "The island is a tax haven."),
        ("we haven seen it", "We haven't seen it."),
        ("it costs 50 % more", "It costs 50% more."),
        ("only $ 20 each", "Only $20 each."),
        ("we ( see below ) know", None),
    ],
)
def test_stems_and_loose_marks_are_written_sensibly(bag, written):
    words = [token for token in bag.split() if token.isalnum()]
    known = {} if "haven" in bag else {"starts_with": words[0], "ends_with": words[-1]}
    found = recover(bag.split(), **known).hypotheses[0]
    if written:
        assert found.written == written
    else:
        assert found.tokens.index("(") + 1 < found.tokens.index(")")


def test_split_contractions_are_scored_whole():
    lm = load_model("default")
    for bag, text, whole in [
        ("I do n't know", "I do n't know", "I don't know"),
        ("we ca n't say it 's true", "we ca n't say it 's true", "we can't say it's true"),
        ("we didn know", "we didn know", "we didn't know"),
        ("we ve been there", "we ve been there", "we've been there"),
    ]:
        result = recover(bag.split()[::-1], starts_with=bag.split()[0], keep=[bag.split()[-2:]])
        assert (result.text, result.unknown) == (text, ())
        assert result.hypotheses[0].log_prob == pytest.approx(lm.score(whole))
    assert recover({"I": 1, "do": 1, "n't": 1, "know": 1}).hypotheses[0].written == "I don't know."


@pytest.mark.parametrize("heuristic", ["lagrangian", "admissible", "none"])
def test_a_proof_with_contractions_equals_brute_force(heuristic):
    lm, words = load_model("default"), ["wo", "n't", "it", "'s", "do", "he"]

    def score(order):
        text = " ".join(order)
        for split in ("wo n't", "do n't", "it 's", "he 's", "do 's"):
            if lm.word_ids([split.replace(" ", "")])[0] > 0:
                text = text.replace(split, split.replace(" ", ""))
        return lm.score(text)

    result = recover(words, search="astar", heuristic=heuristic)
    best = max(map(score, slow.permutations(words)))
    assert result.hypotheses[0].score == pytest.approx(score(result.hypotheses[0].tokens))
    assert not result.optimal or result.bound == pytest.approx(best)
    assert result.optimal or heuristic == "none"


@pytest.mark.parametrize("kind", ["counts", "bigrams"])
def test_a_cased_model_tries_its_casings_on_a_lower_cased_index(kind):
    lines = ["The US told us about Paris", "Paris told the US"] * 2
    lm = NgramModel.train(lines, order=3, lowercase=False, tokenizer="whitespace")
    words = lines[0].lower().split()
    result = recover(list(pairwise(words)) if kind == "bigrams" else words, lm, kind=kind)
    assert (result.text.split(), result.unknown, result.optimal) == (words, (), True)
    assert result.hypotheses[0].log_prob == pytest.approx(lm.score(lines[0]))
    assert result.hypotheses[0].written == f"{lines[0]}."


def test_an_arbitrary_order_is_said_to_be():
    result = recover("1234 4111 5678 9012 is my card number")
    best = result.hypotheses[0]
    assert sorted(best.tokens[at] for at in best.arbitrary) == ["1234", "4111", "5678", "9012"]
    assert "arbitrary: 1234 4111 5678 9012" in result.notes[0]
    assert recover("1234 is my number").notes == ()


def test_a_paragraph_with_no_marks_is_cut_into_sentences():
    words = ("thank you what do you think i don't know oh my god are you okay " * 3).split()
    found = {mode: recover(words, breaks=mode).hypotheses for mode in ("auto", "on")}
    assert found["auto"] == found["on"] and len(found["auto"][0].sentences) > 1


def test_each_adjacency_has_a_confidence_and_a_known_one_is_certain():
    best = recover(f"{BAG} zxqv", keep="report the").hypotheses[0]
    prob = dict(zip(pairwise(best.tokens), best.confidence, strict=True))
    assert prob.pop(("report", "the")) == 1 and all(0 < value < 1 for value in prob.values())
    sure = recover("much very you thank").hypotheses[0]
    assert min(sure.confidence) > max(recover("zxqv qqq blorp 17").hypotheses[0].confidence)
    assert pickle.loads(pickle.dumps(sure)).confidence == tuple(sure.confidence)
