import copy
import gc
import warnings
import weakref
from functools import partial
from types import MethodType

import pytest
import tiny_tokenizers as kinds
import torch
import transformers as tf
from tiny_models import V, tiny
from unusual_models import with_adapter

import beamstar
from beamstar import BeamstarError, BeamstarWarning
from beamstar.drop_in import dispatch
from beamstar.drop_in.prepared import prepare

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::beamstar.BeamstarWarning")]

IDS = torch.tensor([[0, 0, 5, 9], [11, 12, 13, 14]])
CALL = {"input_ids": IDS, "attention_mask": (IDS != 0).long(), "num_beams": 3, "max_new_tokens": 6}


def custom(model, **arguments):
    return model.generate(**arguments, custom_generate=beamstar.custom_generate)


both_ways = pytest.mark.parametrize("generate", [beamstar.generate, custom])


def agrees(model, generate=beamstar.generate, **changes):
    return generate(model, **CALL | changes).tolist() == model.generate(**CALL | changes).tolist()


@both_ways
def test_plain_beam_search_uses_our_search_and_never_the_torch_decoder(generate, monkeypatch):
    model = tiny("t5")
    expected = model.generate(**CALL, no_repeat_ngram_size=2)
    monkeypatch.setattr(dispatch, "run_transformers_loop", None)
    if generate is not custom:  # For a custom loop, transformers has run the encoder already.
        monkeypatch.setattr(model.encoder.__class__, "__call__", None)
    monkeypatch.setattr(type(model), "__call__", None)
    assert torch.equal(generate(model, **CALL, no_repeat_ngram_size=2), expected)


def test_other_ways_to_give_the_input():
    model = tiny("bart")
    ids = IDS.flip(1)
    for call in (
        {"inputs": ids},
        {"input_ids": ids, "decoder_input_ids": torch.tensor([[2, 7], [2, 8]])},
        {"inputs_embeds": model.get_input_embeddings()(ids)},
        {"input_ids": ids, "generation_config": tf.GenerationConfig(num_beams=2, max_length=5)},
    ):
        options = {} if "generation_config" in call else {"num_beams": 2, "max_new_tokens": 4}
        assert torch.equal(
            beamstar.generate(model, **call, **options), model.generate(**call, **options)
        )
    assert torch.equal(
        beamstar.generate(gpt2 := tiny("gpt2"), max_new_tokens=3), gpt2.generate(max_new_tokens=3)
    )


@both_ways
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["llama", "t5"])
@pytest.mark.parametrize("beams", [1, 3])
def test_a_16_bit_model_gives_the_result_of_float32(generate, dtype, family, beams):
    model = tiny(family).to(dtype)
    call = CALL | {"num_beams": beams, "return_dict_in_generate": True, "output_logits": True}
    expected, found = copy.deepcopy(model).float().generate(**call), generate(model, **call)
    assert torch.equal(found.sequences, expected.sequences) and model.dtype == dtype
    torch.testing.assert_close(found.logits, expected.logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "patch",
    [
        lambda model: partial(beamstar.generate, model),
        lambda model: MethodType(beamstar.generate, model),
        lambda model: lambda **call: beamstar.generate(model, **call),
        lambda model: torch.no_grad()(lambda **call: beamstar.generate(model, **call)),
    ],
)
def test_it_can_replace_the_models_own_generate(patch):
    model = tiny("gpt2")
    expected = model.generate(**CALL)
    model.generate = patch(model)
    assert torch.equal(model.generate(**CALL), expected)
    with pytest.warns(BeamstarWarning, match="token_type_ids"):
        model.generate(**CALL, token_type_ids=torch.ones_like(IDS))


def test_the_config_may_follow_the_inputs_without_its_name():
    model, config = tiny("gpt2"), tf.GenerationConfig(num_beams=2, max_new_tokens=3)
    assert torch.equal(beamstar.generate(model, IDS[1:], config), model.generate(IDS[1:], config))


def test_the_trainer_predicts_through_it(tmp_path):
    pytest.importorskip("accelerate")
    model = tiny("t5")
    examples = [{"input_ids": [5 + n, 9, 7], "labels": [11, 12 + n]} for n in range(5)]
    settings = tf.Seq2SeqTrainingArguments(
        tmp_path, predict_with_generate=True, generation_num_beams=3, use_cpu=True
    )
    expected = tf.Seq2SeqTrainer(copy.deepcopy(model), settings).predict(examples)
    model.generate = partial(beamstar.generate, model)
    found = tf.Seq2SeqTrainer(model, settings).predict(examples)
    assert found.predictions.tolist() == expected.predictions.tolist()
    assert found.metrics["test_loss"] == expected.metrics["test_loss"]


def hooked(model):
    model.lm_head.register_forward_hook(lambda *arguments: arguments[-1] / 2)
    return model


@both_ways
@pytest.mark.parametrize(
    ("model", "changes", "reason"),
    [
        (lambda: tiny("gpt2"), {"attention_mask": CALL["attention_mask"].flip(1)}, "padding_side"),
        (lambda: tiny("gpt2"), {"token_type_ids": torch.ones_like(IDS)}, "token_type_ids"),
        (lambda: tiny("gpt2"), {"position_ids": torch.ones_like(IDS)}, "position_ids"),
        (lambda: tiny("alibi").bfloat16(), {}, r"model\.float\(\)"),
        (lambda: hooked(tiny("gpt2")), {}, "hook"),
        (lambda: tiny("t5"), {"prefill_chunk_size": 2, "num_beams": 1}, "prefill_chunk_size"),
        (lambda: tiny("recurrent"), {"attention_mask": torch.ones_like(IDS)}, "cache"),
        (lambda: tiny("llama"), {"max_new_tokens": 63, "num_beams": 1}, "context"),
        (
            lambda: tiny("gpt2"),
            {
                "input_ids": IDS[1:],
                "attention_mask": None,
                "num_beams": 1,
                "prompt_lookup_num_tokens": 2,
            },
            "assisted",
        ),
    ],
)
def test_what_we_cannot_do_alike_goes_to_generate_with_one_note(generate, model, changes, reason):
    with pytest.warns(BeamstarWarning, match=reason) as notes:
        assert agrees(model(), generate, **changes)
    assert sum(note.category is BeamstarWarning for note in notes) == 1


@both_ways
def test_hidden_states_and_dropout_are_left_to_generate(generate):
    model = tiny("t5")
    with pytest.warns(BeamstarWarning, match="hidden states"):
        output = generate(model, **CALL, return_dict_in_generate=True, output_hidden_states=True)
    assert output.encoder_hidden_states[0].shape[1] == 4
    with pytest.warns(BeamstarWarning, match=r"model\.eval"):
        generate(model.train(), **CALL)
    assert model.training


def test_a_model_is_prepared_once_and_again_after_any_change():
    model = tiny("gpt2")
    assert agrees(model)
    last = prepare(model)
    assert agrees(model) and prepare(model) is last
    block = model.transformer.h[0]
    for change in (
        lambda: block.mlp.c_fc.weight.data.neg_(),  # Torch does not count this as a change.
        lambda: model.load_state_dict(tiny("gpt2").state_dict()),
        lambda: model.resize_token_embeddings(V + 5, mean_resizing=False),
        lambda: setattr(block.mlp.c_proj, "weight", torch.nn.Parameter(torch.randn(128, 32))),
    ):
        change()
        assert agrees(model) and prepare(model) is not last
        last = prepare(model)


@both_ways
def test_switching_an_adapter_is_noticed(generate):
    model = with_adapter(tiny("llama"), task_type="CAUSAL_LM")
    adapted = generate(model, **CALL)
    assert torch.equal(adapted, model.generate(**CALL))
    assert prepare(model.get_base_model()).engine.name == "fast"
    with model.disable_adapter():
        assert agrees(model, generate) and not torch.equal(generate(model, **CALL), adapted)
    assert torch.equal(generate(model, **CALL), adapted)


@pytest.mark.parametrize("name", ["gpt2", "alibi"])
def test_a_model_that_is_dropped_is_freed(name):
    model = tiny(name)
    beamstar.generate(model, **CALL)
    references = weakref.ref(model), weakref.ref(prepare(model))
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_a_compiled_model_is_not_compiled_to_run():
    found = beamstar.generate(torch.compile(tiny("gpt2")), **CALL)
    assert torch.equal(found, tiny("gpt2").generate(**CALL))


class Recorder(list):
    def put(self, tokens):
        self.append(tokens.tolist())

    def end(self):
        self.append("end")


@both_ways
def test_a_stream_is_generates(generate):
    model, ours, theirs = tiny("gpt2"), Recorder(), Recorder()
    generate(model, **CALL | {"num_beams": 1}, streamer=ours)
    model.generate(**CALL | {"num_beams": 1}, streamer=theirs)
    assert ours == theirs and ours[-1] == "end"


def test_stop_strings_and_a_pipeline():
    tokenizer = kinds.byte_level(pad_token="<|endoftext|>", padding_side="left")
    model = kinds.model_for(tokenizer)
    stop = tokenizer.decode(model.generate(**CALL)[0, 6])
    assert agrees(model, stop_strings=[stop, "e"], tokenizer=tokenizer)
    pipe, texts = tf.pipeline("text-generation", model, tokenizer=tokenizer), ["the user", "a"]
    options = {"num_beams": 3, "do_sample": False, "max_new_tokens": 5, "batch_size": 2}
    assert pipe(texts, **options, custom_generate=beamstar.custom_generate) == pipe(
        texts, **options
    )


def holds(row, phrase):
    return any(row[start : start + len(phrase)] == phrase for start in range(len(row)))


@both_ways
@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_forced_words_are_in_every_output(generate, name):
    words = [[20, 21], [[30, 33], [31, 32]]]
    options = {"force_words_ids": words, "num_return_sequences": 2, "bad_words_ids": [[30]]}
    rows = generate(tiny(name), **CALL | options).tolist()
    assert len(rows) == 4 and all(holds(row, [20, 21]) and holds(row, [31, 32]) for row in rows)


@both_ways
def test_groups_are_those_of_beam_search(generate):
    model = tiny("gpt2")
    options = {"num_beams": 4, "num_beam_groups": 2, "num_return_sequences": 2}
    found = generate(model, **CALL | options, diversity_penalty=5.0)
    results = beamstar.beam_search(
        beamstar.load_model(model),
        {name: CALL[name] for name in ("input_ids", "attention_mask")},
        **{"beam_width": 4, "groups": 2, "diversity": 5.0, "n_best": 2, "alpha": 1.0},
        **{"max_length": 6, "stop": "transformers"},
    )
    assert found[:, 4:].tolist() == [list(h.tokens) for r in results for h in r.hypotheses]
    assert found[0, 4] != found[1, 4]


@pytest.mark.parametrize(
    "search", [{"force_words_ids": [[20]]}, {"num_beam_groups": 3, "diversity_penalty": 1.0}]
)
def test_restored_searches_give_scores_and_obey_criteria(search):
    class AfterFour(tf.StoppingCriteria):
        def __call__(self, input_ids, scores, **kwargs):
            return torch.full((len(input_ids),), input_ids.shape[1] >= 8)

    model = tiny("gpt2")
    call = CALL | search | {"return_dict_in_generate": True, "output_scores": True}
    output = beamstar.generate(model, **call, repetition_penalty=1.3, length_penalty=0.0)
    steps = model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    torch.testing.assert_close(steps.sum(1), output.sequences_scores)
    stopped = beamstar.generate(
        model, **call, stopping_criteria=tf.StoppingCriteriaList([AfterFour()])
    )
    assert stopped.sequences.shape == (2, 8)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"force_words_ids": [20, 21]}, "each entry of force_words_ids"),
        ({"force_words_ids": [[V]]}, "each entry of force_words_ids"),
        ({"force_words_ids": [[*range(20, 30)]]}, "input 1: no output of up to 6 tokens"),
        ({"force_words_ids": [[20]], "do_sample": True}, "do not sample"),
        ({"force_words_ids": [[20]], "token_type_ids": IDS}, "gives the model token_type_ids"),
        ({"num_beam_groups": 2, "diversity_penalty": 1.0}, "multiple of num_beam_groups"),
    ],
)
def test_a_bad_restored_search_is_refused(changes, cause):
    with pytest.raises(BeamstarError, match=cause):
        beamstar.generate(tiny("gpt2"), **CALL | changes)


def test_a_mistake_gets_generates_own_error():
    with pytest.raises(ValueError, match="num_baems"):
        beamstar.generate(tiny("gpt2"), **CALL, num_baems=2)
    with pytest.raises(BeamstarError, match="call beam_search"):
        beamstar.generate(beamstar.load_model(tiny("gpt2")), **CALL)


@both_ways
def test_whisper_keeps_its_own_preparation(generate):
    model = tiny("whisper", begin_suppress_tokens=None)
    call = {"input_features": torch.randn(2, 4, 12), "num_beams": 2, "max_new_tokens": 5}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        assert torch.equal(generate(model, **call), model.generate(**call))
