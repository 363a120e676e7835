"""Chat templates and languages."""

import warnings

import pytest
import tiny_tokenizers as kinds
import transformers as tf
from tiny_models import generate
from tiny_tokenizers import CHATML, model_for

from beamstar import BeamstarError, BeamstarWarning, beam_search, constrain, load_model

pytestmark = pytest.mark.slow

USER, SYSTEM = {"role": "user", "content": "Good?"}, {"role": "system", "content": "the"}


def chat_model(template=CHATML, **options):
    tokenizer = kinds.llama(chat_template=template)
    return load_model(model_for(tokenizer, n_positions=512), tokenizer=tokenizer, **options)


@pytest.mark.parametrize(
    ("options", "input", "messages"),
    [
        ({}, [USER], [USER]),
        ({"chat": True}, "Good?", [USER]),
        ({"system": "the"}, "Good?", [SYSTEM, USER]),
        ({"system": "other"}, [SYSTEM, USER], [SYSTEM, USER]),
    ],
)
def test_a_conversation_gets_transformers_prompt(options, input, messages):
    scorer = chat_model(**options)
    expected = scorer.tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids
    (state,) = scorer.start([input])
    assert state.tokens() == expected
    assert scorer.limits(state).max_length == 256


THINKING = CHATML + "{% if enable_thinking is false %}the{% endif %}"


def test_the_template_gets_the_users_variables_with_either_tokenizer(tmp_path):
    tokenizer, arguments = kinds.llama(chat_template=THINKING), {"enable_thinking": False}
    for part in (tokenizer, model_for(tokenizer, n_positions=512)):
        part.save_pretrained(tmp_path)
    plain, expected = (
        tokenizer.apply_chat_template([USER], add_generation_prompt=True, **each).input_ids
        for each in ({}, arguments)
    )
    for given in (None, tokenizer):
        scorer = load_model(tmp_path, tokenizer=given, chat_template_kwargs=arguments)
        assert scorer.start(["Good?"])[0].tokens() == expected != plain


def test_a_variable_that_can_have_no_effect_is_named():
    with pytest.warns(BeamstarWarning, match="template does not read enable_thinkng"):
        chat_model(THINKING, chat_template_kwargs={"enable_thinkng": False})
    for arguments, cause in ({"messages": []}, "cannot set messages"), ([1], "values by name"):
        with pytest.raises(BeamstarError, match=cause):
            chat_model(chat_template_kwargs=arguments)


def test_a_reply_that_is_begun_goes_on():
    scorer = chat_model()
    (state,) = scorer.start([[USER, {"role": "assistant", "content": "It is"}]])
    assert scorer.tokenizer.decode(state.tokens()).endswith("assistant\nIt is")


def test_raw_text_for_a_chat_model_gets_one_note():
    scorer = chat_model()
    templated = scorer.tokenizer.apply_chat_template(
        [USER], tokenize=False, add_generation_prompt=True
    )
    with warnings.catch_warnings(action="error"):
        scorer.split_inputs([templated, [USER], [5, 6]])
        chat_model(chat=False).split_inputs(["Good?"])
    with pytest.warns(BeamstarWarning, match="--chat") as notes:
        scorer.split_inputs(["Good?", "Bad?"])
        scorer.split_inputs(["Again?"])
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("template", "options", "inputs", "cause"),
    [
        (None, {"chat": True}, [], "no chat template"),
        (None, {}, [[USER]], "no chat template"),
        (CHATML, {}, [USER], r"write \[messages\]"),
        (CHATML, {}, [[{"role": "user", "text": "x"}]], "a message looks like"),
        (CHATML, {"chat": False, "system": "x"}, [], "system message needs chat"),
        ("{{ raise_exception('No system role') }}", {"system": "x"}, [], "No system role"),
    ],
)
def test_a_bad_conversation_is_refused(template, options, inputs, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(chat_model(template, **options), inputs)


def translator(tokenizer, kind=tf.M2M100ForConditionalGeneration):
    config = model_for(tokenizer, "bart", forced_eos_token_id=None).config.to_dict()
    del config["model_type"]
    return kind(kind.config_class(**config | {"init_std": 0.5})).eval()


@pytest.mark.parametrize(
    ("kind", "source", "target", "token"),
    [
        (tf.NllbTokenizer, "fra_Latn", "deu", "deu_Latn"),
        (tf.MBart50Tokenizer, "fr_XX", "de", "de_DE"),
        (tf.M2M100Tokenizer, "fr", "de", "__de__"),
    ],
)
@pytest.mark.filterwarnings("ignore:a text leaves out")  # Random models write anything.
def test_languages_are_chosen_as_for_generate(kind, source, target, token, tmp_path):
    is_m2m = kind is tf.M2M100Tokenizer
    tokenizer = kinds.m2m100(tmp_path) if is_m2m else kinds.multilingual(kind)
    model, before = translator(tokenizer), tokenizer.src_lang
    scorer = load_model(model, tokenizer=tokenizer, source_language=source, target_language=target)
    (result,) = beam_search(scorer, ["the review"], max_length=6, stop="transformers")
    (constrained,) = beam_search(constrain(scorer, allowed=["the user"]), ["the review"])
    assert tokenizer.src_lang == before
    model.save_pretrained(folder := tmp_path / "saved")
    tokenizer.save_pretrained(folder)
    from_files = load_model(folder, source_language=source, target_language=target)
    assert from_files.start(["the"])[0].source.content == scorer.start(["the"])[0].source.content
    assert from_files.text_tokenizer.opening == scorer.text_tokenizer.opening
    assert type(from_files.tokenizer) is kind  # transformers' own, for the user
    tokenizer.src_lang, first = source, tokenizer.convert_tokens_to_ids(token)
    ids = tokenizer("the review").input_ids
    assert result.hypotheses[0].tokens == generate(model, ids, 4, 6, forced_bos_token_id=first)
    assert (constrained.hypotheses[0].tokens[0], constrained.text) == (first, "the user")


def test_the_first_mbart_starts_its_decoder_with_the_language():
    tokenizer = kinds.multilingual(tf.MBartTokenizer)
    model = translator(tokenizer, tf.MBartForConditionalGeneration)
    scorer = load_model(model, tokenizer=tokenizer, source_language="fr", target_language="de")
    (state,) = scorer.start(["the"])
    ends = [state.source.content[-1], *state.tokens()]
    assert tokenizer.convert_ids_to_tokens(ends) == ["fr_XX", "de_DE"]


def test_a_missing_or_unknown_language_is_named(tmp_path):
    tokenizer = kinds.m2m100(tmp_path)
    model = translator(tokenizer)
    with pytest.warns(BeamstarWarning, match="--target-language"):
        scorer = load_model(model, tokenizer=tokenizer)
    assert beam_search(constrain(scorer, prefix="the"), ["is"], max_length=6)[0].text[:3] == "the"
    with pytest.raises(BeamstarError, match="no language 'deu'; did you mean de"):
        load_model(model, tokenizer=tokenizer, target_language="deu")
    with pytest.raises(BeamstarError, match="target_language is for models"):
        chat_model(target_language="de")
