"""Constrained text is spelled as the tokenizer itself spells it in that place."""

from functools import cache

import pytest
import tiny_tokenizers as kinds
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st
from tiny_tokenizers import CHATML, model_for

from beamstar import BeamstarWarning, beam_search, constrain, load_model

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This sequence already has")]

TOKENIZERS = {
    "byte-level": kinds.byte_level,
    "gpt2": lambda: tf.AutoTokenizer.from_pretrained("distilbert/distilgpt2"),
    "llama": kinds.llama,
    "llama-legacy": lambda: kinds.llama(legacy=True),
    "bytes": tf.ByT5Tokenizer,
}
WORDS = st.sampled_from(["Positive", "the", "café", "Łódź", "42", "review", "naïve", "x"])
TEXTS = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)
# A prompt's end, the start of what follows it, and the space that a writer puts between them.
JOINTS = [("", "", " "), (":", "", " "), (".", "", " "), ("\n", "", ""), (":\n", "", "")]
JOINTS += [("", ", ", ""), ("", "? ", ""), (" (", "", ""), ("SPECIAL", "", "")]


@cache
def scorer_for(kind):
    tokenizer = TOKENIZERS[kind]()
    return load_model(model_for(tokenizer, n_positions=128), tokenizer=tokenizer)


def forced(scorer, input, text):
    (result,) = beam_search(constrain(scorer, allowed=[text]), [input], beam_width=1)
    return result.hypotheses[0]


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(TEXTS, st.sampled_from(JOINTS), TEXTS, st.booleans())
def test_an_output_has_the_tokens_that_the_whole_text_has(kind, prompt, joint, text, as_ids):
    scorer = scorer_for(kind)
    tokenizer, (ending, start, space) = scorer.tokenizer, joint
    prompt, text = prompt + ending.replace("SPECIAL", tokenizer.eos_token), start + text
    before, whole = (
        tokenizer(each, add_special_tokens=False).input_ids
        for each in (prompt, prompt + space + text)
    )
    found = forced(scorer, before if as_ids else prompt, text)
    assert [*before, *found.tokens[:-1]] == whole
    legacy_space = kind == "llama-legacy" and ending == "SPECIAL"  # It puts one after those.
    assert scorer.text(found.tokens) == (" " if legacy_space else space) + text
    assert found.text == text


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(
    st.text(st.characters(categories=["L", "N", "P", "So"], max_codepoint=0x1F700) | st.just(" "))
)
def test_pieces_spell_any_text(kind, text):
    tokenizer = scorer_for(kind).text_tokenizer
    (tokens,) = tokenizer.encode_after([text], "a")
    assert b"".join(tokenizer.pieces[token] for token in tokens).decode() == text


def test_a_byte_tokenizer_obeys_a_ban_on_accented_text():
    tokenizer = tf.ByT5Tokenizer()
    scorer = constrain(load_model(model_for(tokenizer, "t5"), tokenizer=tokenizer), ban=["café"])
    (result,) = beam_search(constrain(scorer, allowed=["café", "cafè"]), ["x"], n_best=2)
    assert [found.text for found in result.hypotheses] == ["cafè"]


def test_a_ban_holds_where_the_vocabulary_marks_the_ends_of_words():
    names = ["<unk>", ".</w>", "a</w>", "c", "a", "t</w>", "b"]
    tokenizer = tf.OpenAIGPTTokenizer(
        {name: i for i, name in enumerate(names)}, [], eos_token=".</w>"
    )
    scorer = load_model(model_for(tokenizer, bos_token_id=1), tokenizer=tokenizer)
    scorer = constrain(scorer, allowed=["cat", "bat"], ban=["cat"])
    assert [found.text for found in beam_search(scorer, ["a"], n_best=2)[0].hypotheses] == ["bat"]


@pytest.mark.parametrize(
    ("template", "space"),
    [
        (CHATML, ""),
        ("{% for m in messages %}{{ m.content }}{{ ' [/INST] ' if loop.first and not loop.last }}"
         "{% endfor %}{{ ' [/INST]' if add_generation_prompt }}", " "),
        ("{% for m in messages %}{{ m.content }}{{ '<Bot>' if loop.first }}{% endfor %}", ""),
    ],
)  # fmt: skip
def test_a_reply_is_spelled_as_the_chat_template_would_write_it(template, space):
    tokenizer = kinds.byte_level(chat_template=template)
    scorer = load_model(model_for(tokenizer), tokenizer=tokenizer, chat=True)
    found = forced(scorer, "Is it good?", "Positive")
    assert list(found.tokens[:-1]) == tokenizer(space + "Positive").input_ids


@pytest.fixture(scope="module")
def t5_tokenizer():
    return tf.AutoTokenizer.from_pretrained("google-t5/t5-small")


def test_special_tokens_are_left_out_with_a_note_or_kept(t5_tokenizer):
    model, text = model_for(t5_tokenizer, "t5"), "<extra_id_0> cat"
    keeping = load_model(model, tokenizer=t5_tokenizer, keep_special_tokens=True)
    tokens = forced(keeping, "a", text).tokens
    assert (list(tokens), keeping.text(tokens)) == (t5_tokenizer(text).input_ids, text)
    with pytest.warns(BeamstarWarning, match="leaves out special tokens.*keep_special_tokens"):
        assert load_model(model, tokenizer=t5_tokenizer).text(tokens) == "cat"


def test_a_lost_character_gets_a_note(t5_tokenizer):
    scorer = load_model(model_for(t5_tokenizer, "t5"), tokenizer=t5_tokenizer)
    with pytest.warns(BeamstarWarning, match="lacks 'Ł', 'ź', which it reads as its unknown"):
        beam_search(scorer, ["Łódź <extra_id_0>"], max_length=1)
    with pytest.warns(BeamstarWarning, match="leaves out <unk>"):
        scorer.text(t5_tokenizer("Łódź").input_ids)


def test_a_start_or_end_token_that_is_typed_is_not_added_again(t5_tokenizer):
    t5 = load_model(model_for(t5_tokenizer, "t5"), tokenizer=t5_tokenizer)
    typed, plain, inside = t5.start(["a cat</s>", "a cat", "a</s> cat"])
    assert typed.source.content == plain.source.content
    assert inside.source.content == t5_tokenizer("a</s> cat").input_ids
    llama = scorer_for("llama")
    assert llama.start(["<s>the"])[0].tokens().count(llama.tokenizer.bos_token_id) == 1
