"""Bags as people give them, with the default model."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from recovery_reference import STORY

from beamstar import BeamstarError, LengthEstimator, NgramModel, load_model, recover, recover_all
from beamstar._support.bleu import corpus_bleu

SENTENCE = "please send me the report by friday"


@pytest.fixture(scope="module")
def lm():
    return load_model("default")


@pytest.mark.parametrize(
    ("bag", "expected"),
    [
        ("friday by report the me send please", SENTENCE),
        ("Friday by report the me send Please", "Please send me the report by Friday"),
        (". friday by report the me send please", f"{SENTENCE} ."),
        ("you ? are how", "how are you ?"),
        ("know don’t I", "I don’t know"),
    ],
)
def test_typed_tokens_are_put_in_order(bag, expected):
    assert recover(bag).text == expected


@pytest.mark.parametrize(
    "bag",
    [
        "report! Friday by the me send please",
        "know don’t I ?",
        "东京 costs 3.50 or/and Ünï नमस्ते 😀 -5",
        "well , , yes ; ( no ) … !",
        "? , .",
        "<s> </s> <unk> it",
    ],
)
def test_each_token_comes_out_once_as_it_was_typed(lm, bag):
    result = recover(bag)
    assert sorted(result.text.replace(" ", "")) == sorted(bag.replace(" ", ""))
    assert Counter(bag.split()) - Counter(result.text.split()) in ({}, {"or/and": 1})
    sentences = result.hypotheses[0].sentences
    assert result.hypotheses[0].log_prob == pytest.approx(sum(map(lm.score, sentences)))


def test_a_word_typed_with_an_end_mark_goes_last_but_an_abbreviation_need_not():
    assert recover("report! friday by the me send please").text.endswith("report!")
    assert recover("smith Mr. here is").hypotheses[0].tokens[-1] != "Mr."


def test_full_stops_typed_on_words_end_sentences():
    assert recover("friday by report. the me send please").text.endswith("report.")
    best = recover("thank you. good morning.").hypotheses[0]
    assert sorted(best.sentences) == ["good morning.", "thank you."]
    best = recover("(see above) . (see below) . yes .").hypotheses[0]
    assert [sentence.count(".") for sentence in best.sentences] == [1, 1, 1]
    assert "how are you ?" in recover("hello! goodbye! how are you ?").hypotheses[0].sentences


def test_only_a_whole_proved_list_is_called_proved():
    assert recover(SENTENCE, n_best=50).stop_reason == "proved"
    assert recover(SENTENCE, n_best=50, beam_width=2).stop_reason == "budget"


def test_a_built_in_list_inserts_only_known_words(tmp_path):
    lm = NgramModel.train(["<unk> <unk> cat <unk>", "the dog"], order=2, tokenizer="whitespace")
    (tmp_path / "mine.txt").write_text("the")
    found = recover(
        "cat", lm, kind="stopwords", stop_words=f"{tmp_path}/mine.txt+english", length=3
    )
    assert set(found.text.split()) == {"the", "cat"}


def test_a_capital_goes_to_the_start():
    assert recover("the of end The day").text == "The end of the day"


def test_a_model_of_prepared_text_folds_what_it_does_not_hold():
    lm = NgramModel.train(["the N cats sat down"] * 3, order=3, tokenizer="whitespace")
    result = recover("Cats down. N sat, The", lm)
    assert (result.text, result.unknown) == ("The N Cats sat, down.", ())


def test_a_model_that_knows_punctuation_places_it():
    lm = NgramModel.train(["Well, she left.", "He stayed, too."], order=3)
    assert recover("she Well, left.", lm).text == "Well , she left ."
    result = recover("stayed. he , left. she too Well ,", lm)
    assert [sentence[-1] for sentence in result.hypotheses[0].sentences] == [".", "."]


def test_end_marks_give_the_number_of_sentences():
    result = recover("thank you very much . how are you ? i am fine .")
    assert sorted(text[-1] for text in result.hypotheses[0].sentences) == [".", ".", "?"]
    assert result.optimal


def test_unknown_words_are_named():
    assert recover("the zxqv of qqq zxqv").unknown == ("qqq", "zxqv")


def test_an_empty_bag_gives_an_empty_text():
    for kind in ("counts", "stopwords", "indicator", "bigrams"):
        assert [h.tokens for h in recover("", kind=kind).hypotheses] == [()]


def test_stop_words_are_put_back_and_marked():
    best = recover("united president states", kind="stopwords", length=6).hypotheses[0]
    assert (best.text, best.inserted) == ("the president of the united states", (0, 2, 3))
    estimated = recover("united president states", kind="stopwords")
    assert estimated.text == best.text and estimated.optimal


def test_stop_lists_by_name_and_from_a_file(tmp_path):
    bag = {"have": 1, "dream": 1}
    assert (
        recover(bag, kind="stopwords", stop_words="one-letter", length=4).text == "i have a dream"
    )
    path = tmp_path / "stop.txt"
    path.write_text("# mine\r\nA\r\n\r\nI | the pronoun\r\n", "utf-16")
    assert recover(bag, kind="stopwords", stop_words=path, length=4).text == "i have a dream"
    joined = recover("end day", kind="stopwords", stop_words=f"sklearn+{path}", length=6)
    assert joined.text == "at the end of the day"


def test_presence_repeats_words_to_the_estimated_length():
    assert recover("at day end of the", kind="indicator", length=6).text == "at the end of the day"
    tokens = recover(set(STORY.split()), kind="indicator", beam_width=16).hypotheses[0].tokens
    assert set(tokens) == set(STORY.split()) and len(set(tokens)) < len(tokens) < 45


@pytest.mark.slow
def test_fitted_estimators_learn_and_are_stored(lm, tmp_path):
    words = ["red", "green", "blue", "house", "river", "stone"]
    documents = [" ".join(f"the {word} {word}" for word in words[:n]) for n in range(1, 7)]
    LengthEstimator.fit(documents, lm, [["the"]]).save(tmp_path / "length.json")
    options = {"estimator": tmp_path / "length.json", "stop_words": ["the"]}
    assert len(recover("red red blue blue", kind="stopwords", **options).text.split()) == 6
    assert len(recover("the red green blue", kind="indicator", **options).text.split()) == 9


def test_a_stored_estimator_of_version_1_opens(request):
    estimator = LengthEstimator.load(request.path.with_name("length-v1.json"))
    assert (estimator.ratios, estimator.weights[0], estimator.corpus_size) == (
        {"the": 1.5},
        2,
        1000,
    )


def test_pairs_come_back_with_their_certain_runs():
    words = ["the", "cat", "saw", "the", "big", "dog"]
    best = recover(list(pairwise(words)), kind="bigrams").hypotheses[0]
    assert (list(best.tokens), best.certain) == (words, ((0, 4), (3, 6)))


def test_pairs_with_no_single_path_give_the_fewest_fragments():
    result = recover({"thank you": 1, "you all": 1, "good night": 1}, kind="bigrams")
    assert sorted(result.hypotheses[0].sentences) == ["good night", "thank you all"]
    assert "2 fragments" in result.notes[0]


@pytest.mark.parametrize("search", ["greedy", "beam", "astar", "auto"])
def test_a_tangle_of_pairs_has_no_dead_end(search):
    words = random.Random(0).choices(STORY.split(), k=300)
    pairs = Counter(pairwise(words))
    result = recover(pairs, kind="bigrams", search=search, beam_width=2, max_states=600)
    assert Counter(pairwise(result.hypotheses[0].tokens)) == pairs


def test_a_long_bag_is_a_document_of_sentences(lm):
    words = STORY.split() * 4
    result = recover(words, beam_width=32)
    best = result.hypotheses[0]
    assert Counter(best.tokens) == Counter(words) and result.bound >= best.score
    assert best.log_prob == pytest.approx(sum(map(lm.score, best.sentences)))
    assert best.score > recover(words, search="beam", beam_width=32).hypotheses[0].score


@pytest.mark.parametrize("search", ["auto", "beam", "astar"])
def test_a_time_limit_still_gives_an_ordering(search):
    words = STORY.split() * 20
    result = recover(words, search=search, beam_width=100_000, max_states=10**8, time_limit=1e-3)
    assert Counter(result.hypotheses[0].tokens) == Counter(words)
    assert (result.stop_reason, result.optimal) == ("time_limit", False)


def test_threads_change_nothing():
    bags = [STORY.split()[start : start + 14] for start in range(20)]
    one, three = ([(r.hypotheses, r.bound) for r in recover_all(bags, jobs=n)] for n in (1, 3))
    assert one == three


@pytest.mark.parametrize(
    ("bag", "options", "message"),
    [
        ({"a": -1}, {}, "count of 'a' is -1"),
        ({"a": 1.5}, {}, "count of 'a' is 1.5"),
        ({"a": float("nan")}, {}, "count of 'a' is nan"),
        ({"a": 10**30}, {}, "limit is 5,000"),
        ("a " * 5001, {}, "5,001 words"),
        ({("a", "b"): 1}, {}, "the kind is bigrams"),
        ("a b", {"effort": "hihg"}, "did you mean high"),
        ("a b", {"estimator": 1}, "estimator must be"),
        ("a b", {"keep": [3]}, "keep takes text"),
        ("a b", {"chunks": ""}, "must be a separator"),
        ([1, 2], {}, "1 is not text"),
        (b"a b", {}, "not bytes"),
        ({"a b c": 1}, {"kind": "bigrams"}, "'a b c' is not a pair"),
        ("a b c", {"kind": "bigrams"}, "'c' is not a pair"),
        ("a b", {"kind": "bigrams", "length": 5}, "make 2 words"),
        ("a b c", {"kind": "indicator", "length": 2}, "cannot hold the bag's 3"),
        ("a b", {"length": 3}, "no document of 3 tokens"),
        ("a b", {"kind": "stopwords", "stop_words": "nope"}, "built-in stop lists"),
        ("a b", {"kind": "indicator", "estimator": __file__}, "not a length estimator"),
        ("a b", {"beam_width": 0}, "beam width must be"),
        ("a b", {"time_limit": 0}, "time limit"),
        ("a b", {"search": "best"}, "search must be one of"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named(bag, options, message):
    with pytest.raises(BeamstarError, match=message):
        recover(bag, **options)


@pytest.mark.slow
def test_news_comes_back(data):
    lines = (data / "text/news-short.txt").read_text().splitlines()
    assert corpus_bleu([result.text for result in recover_all(lines)], lines, tokenized=True) >= 38
    results = recover_all([list(pairwise(line.split())) for line in lines], kind="bigrams")
    assert sum(result.text == line for result, line in zip(results, lines, strict=True)) >= 475


def test_a_loose_comma_goes_between_phrases_and_not_before_a_rare_word():
    result = recover("a but home idea it ludicrous was we went ,")
    assert ", but" in result.text and "a ludicrous idea" in result.text
