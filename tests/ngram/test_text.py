import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import NgramModel
from beamstar.ngram.text import fold, split_whitespace, split_words
from beamstar.ngram.vocabulary import Vocabulary, build_table


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("“Don’t,” he said.", "“ Don’t , ” he said ."),
        ("a well-known--or not...fact", "a well-known -- or not ... fact"),
        ("$1,000.50, 3.5% at 10:30 on 1/2.", "$ 1,000.50 , 3.5 % at 10:30 on 1/2 ."),
        ("Mr. J. Lee (U.S.), e.g., AT&T etc.", "Mr. J. Lee ( U.S. ) , e.g. , AT&T etc."),
        ("the U.S.-based U.S.'s, said I.", "the U.S.-based U.S.'s , said I ."),
        (
            "see https://example.org/a?b=1, me@example.org!",
            "see https://example.org/a?b=1 , me@example.org !",
        ),
        ("नमस्ते दुनिया। cafe\u0301? 你好，世界", "नमस्ते दुनिया । cafe\u0301 ? 你好 ， 世界"),
        ("<unk>, <s>\u00a0👍🏽👍", "<unk> , <s> 👍🏽 👍"),
    ],
)
def test_words_as_people_type_them(text, tokens):
    assert split_words(text) == tokens.split(" ")


@given(st.text(st.sampled_from("aI.U'-,1 <s>\u0301\u200d\u00a0!") | st.characters()))
def test_tokens_lose_nothing_and_do_not_split_again(text):
    tokens = split_words(text)
    assert "".join(tokens) == "".join(text.split())
    assert split_words(" ".join(tokens)) == tokens


def test_whitespace_is_kenlms():
    assert split_whitespace(" a\tb\u00a0c\r\n") == ["a", "b\u00a0c"]


def test_fold():
    assert fold("CAFE\u0301’S") == "caf\u00e9's"


@given(st.lists(st.text(min_size=1, max_size=20), min_size=2, unique=True))
def test_the_vocabulary_finds_its_words_and_no_other(words):
    absent, *words = words
    vocabulary = Vocabulary(build_table([word.encode() for word in words]))
    assert list(vocabulary) == words and vocabulary[-1] == words[-1]
    assert [vocabulary.index(word) for word in words] == list(range(len(words)))
    assert absent not in vocabulary and "" not in vocabulary


@pytest.mark.parametrize(
    ("line", "tokenizer", "tokens", "found"),
    [
        ("mr it's", "words", "Mr. IT’S , … <s> </s> $", "mr it's - - <unk> <unk> <unk>"),
        ("Bill bill .", "words", "Bill BILL . ,", "Bill bill . <unk>"),
        ("ONE TWO", "words", "one", "ONE"),
        ("it's", "whitespace", "IT’S , <s> <S>", "it's <unk> <s> <unk>"),
        ("Bill it", "whitespace", "Bill It", "Bill <unk>"),
    ],
)
def test_lookup_follows_the_model(line, tokenizer, tokens, found):
    model = NgramModel.train([line], 2, tokenizer=tokenizer)
    ids = model.word_ids(tokens.split())
    assert [model.vocabulary[word] if word >= 0 else "-" for word in ids] == found.split()
