"""Each model gives `generate`'s output, or is refused with the cause and the way round."""

import json
import warnings

import numpy as np
import pytest
import torch
import transformers as tf
from tiny_models import INPUTS, V, generate, tiny, true_log_probs
from unusual_models import unusual, with_adapter

import beamstar
from beamstar import BeamstarError, BeamstarWarning, astar_search, beam_search, load_model

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fan_in_fan_out")]

SEARCH = {"beam_width": 3, "max_length": 7, "stop": "transformers"}


def best(scorer, inputs=INPUTS, **options):
    return [r.hypotheses[0].tokens for r in beam_search(scorer, inputs, **SEARCH | options)]


def expected(model, inputs=INPUTS, **options):
    return [generate(model, input, 3, 7, **options) for input in inputs]


@pytest.mark.parametrize("name", ["longrope", "llama4", "switch", "nllb-moe"])
def test_a_batch_gives_what_generate_gives_for_each_input_alone(name):
    model = unusual(name)
    assert best(load_model(model, engine="torch")) == expected(model)


@pytest.mark.parametrize("engine", ["torch", "auto"])
def test_longrope_scores_are_the_models_own_on_both_sides_of_the_switch(engine):
    model = unusual("longrope")
    with warnings.catch_warnings(action="ignore"):
        scorer = load_model(model, engine=engine)
    states, output = scorer.start([INPUTS[4]]), [9, 8, 7, 6]
    for token in output:
        states += scorer.advance(states[-1:], [token])
    exact = [true_log_probs(model, INPUTS[4], output[:count])[-1] for count in range(5)]
    for _ in range(2):  # unread, and then from the cache
        np.testing.assert_allclose(scorer.log_probs(states), exact, atol=1e-3)


@pytest.mark.parametrize("name", ["xlnet", "cpm-ant"])
def test_a_model_that_only_generate_can_feed_is_refused_and_handed_over(name):
    model = unusual(name)
    with pytest.raises(BeamstarError, match=r"cannot search with.*beamstar\.generate"):
        load_model(model)
    ids, options = torch.tensor([INPUTS[0]]), {"num_beams": 2, "max_new_tokens": 3}
    with pytest.warns(beamstar.BeamstarWarning, match="only generate knows"):
        assert torch.equal(beamstar.generate(model, ids, **options), model.generate(ids, **options))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt2", {"task_type": "CAUSAL_LM"}),
        ("gpt2", {"target_modules": ["lm_head", "c_attn"]}),  # It shares the embeddings' weights.
        ("llama", {"use_dora": True, "modules_to_save": ["lm_head"]}),
        ("t5", {"task_type": "SEQ_2_SEQ_LM"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Model (has|with) `tie_word")
def test_an_adapter_runs_on_the_fast_engine_and_is_left_as_it_was(name, options):
    plain, model = expected(tiny(name)), with_adapter(tiny(name), **options)
    adapted = expected(model.get_base_model())
    scorer = load_model(model)
    assert scorer.engine.name == "fast"
    assert best(scorer) == best(load_model(model, engine="torch")) == adapted != plain
    with model.disable_adapter():
        assert best(load_model(model)) == plain


def test_an_adapter_with_virtual_tokens_is_refused_and_handed_over():
    config = pytest.importorskip("peft").PromptTuningConfig(
        task_type="CAUSAL_LM", num_virtual_tokens=3
    )
    model = with_adapter(tiny("gpt2"), config=config)
    with pytest.raises(BeamstarError, match="virtual tokens"):
        load_model(model)
    call = {"input_ids": torch.tensor([INPUTS[0]]), "num_beams": 2, "max_new_tokens": 4}
    with pytest.warns(beamstar.BeamstarWarning, match="adapter"):
        ours = beamstar.generate(model, **call)
    with pytest.warns(beamstar.BeamstarWarning):
        custom = model.generate(**call, custom_generate=beamstar.custom_generate)
    assert ours.tolist() == custom.tolist() == model.generate(**call).tolist()


def test_an_adapters_folder_loads_with_its_base(tmp_path):
    tiny("gpt2").save_pretrained(tmp_path / "base")
    model = with_adapter(tf.AutoModelForCausalLM.from_pretrained(tmp_path / "base"))
    model.save_pretrained(folder := tmp_path / "adapter")
    assert best(load_model(folder)) == expected(model.get_base_model())
    (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(BeamstarError, match=r"its base model, .*base, is neither"):
        load_model(folder)
    (folder / "adapter_model.safetensors").rename(folder / "adapter_model.bin")
    with pytest.raises(BeamstarError, match="is a pickle"):
        load_model(folder)


def test_a_compiled_model_runs_on_the_fast_engine():
    whole, part = torch.compile(tiny("gpt2")), tiny("gpt2")
    part.forward = torch.compile(part.forward)
    for model in (whole, part):
        scorer = load_model(model)
        assert (scorer.engine.name, best(scorer)) == ("fast", expected(tiny("gpt2")))


def test_a_hub_model_with_only_a_pickle_is_refused_before_transformers_sees_it(
    tmp_path, monkeypatch
):
    from beamstar.neural.settings import Settings
    from beamstar.neural.torch import loading

    tiny("gpt2").config.save_pretrained(tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"never opened")
    monkeypatch.setattr(
        tf.PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("asked")
    )
    with pytest.raises(BeamstarError, match=r"is a pickle.*load it with transformers"):
        loading.torch_model(f"hf:{tmp_path}", Settings())


def test_on_torch_too_a_layer_that_is_missing_or_left_over_is_named(tmp_path):
    model = tiny("gpt2")
    model.save_pretrained(tmp_path)
    model.config.n_layer += 1
    model.config.save_pretrained(tmp_path)
    with pytest.raises(BeamstarError, match=r"its weights lack transformer\.h\.\d"):
        load_model(tmp_path, engine="torch")
    model.config.n_layer -= 2
    model.config.save_pretrained(tmp_path)
    with pytest.warns(BeamstarWarning, match=r"no place for the tensor transformer\.h\.\d"):
        load_model(tmp_path, engine="torch")


def test_on_torch_too_a_model_that_is_too_large_or_damaged_is_refused(tmp_path, monkeypatch):
    from beamstar.neural.fast.weights import memory

    model = tiny("alibi")
    model.save_pretrained(tmp_path)
    model.config.vocab_size += 1
    model.config.save_pretrained(tmp_path)
    with pytest.raises(BeamstarError, match=r"do not fit its config\.json: .* has another shape"):
        load_model(tmp_path)
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000)
    with pytest.raises(BeamstarError, match=r"torch needs [\d.]+ MB"):
        load_model(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"")
    with pytest.raises(BeamstarError, match="is cut short"):
        load_model(tmp_path)


def test_images_are_read_as_generate_reads_them(tmp_path):
    Image = pytest.importorskip("PIL.Image")
    model, random = unusual("trocr"), np.random.default_rng(0)
    model.save_pretrained(tmp_path)
    tf.ByT5Tokenizer().save_pretrained(tmp_path)
    config = {"image_processor_type": "ViTImageProcessor", "size": 8}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    scorer = load_model(tmp_path)
    images = [Image.fromarray(random.integers(256, size=(9, 20, 3), dtype=np.uint8)) for _ in "abc"]
    batch = scorer.image_processor(images, return_tensors="pt")
    rows = model.generate(**batch, num_beams=3, max_new_tokens=7, length_penalty=0.7).tolist()
    theirs = [tuple(row[1 : row.index(1) + 1 if 1 in row else None]) for row in rows]
    sideways = Image.Exif()
    sideways[274] = 6  # "turn it clockwise to show it"
    images[2].rotate(90, expand=True).save(tmp_path / "photo.png", exif=sideways)
    for inputs in (
        batch,
        batch.pixel_values,
        [images[0], batch.pixel_values[1], tmp_path / "photo.png"],
    ):
        assert best(scorer, inputs) == theirs
    assert torch.equal(
        beamstar.generate(model, **batch, num_beams=3), model.generate(**batch, num_beams=3)
    )
    for input, cause in (
        ("none.png", "cannot read the image"),
        (np.zeros((3, 4, 4)), "size"),
        ([5], "reads pixel_values"),
    ):
        with pytest.raises(BeamstarError, match=cause):
            beam_search(scorer, [input])


@pytest.mark.parametrize("where", ["generation_config", "config"])
def test_whispers_forced_prompt_is_generates(where):
    model, features = tiny("whisper", begin_suppress_tokens=None), torch.randn(1, 4, 12)
    getattr(model, where).forced_decoder_ids = [[1, 7], [2, 9]]
    model.generation_config.no_timestamps_token_id = V - 1
    (state,) = load_model(model).start([features])
    theirs = model.generate(features, max_new_tokens=2, return_dict_in_generate=True).sequences
    assert state.tokens() == theirs[0, :4].tolist() == [2, 7, 9, V - 1]


@pytest.mark.parametrize("name", ["gpt2", "t5"])
@pytest.mark.parametrize("engine", ["fast", "torch"])
def test_the_repetition_penalty_is_that_of_generates_beam_search(name, engine):
    model = tiny(name)
    scorer = load_model(model, engine=engine, repetition_penalty=2.5)
    assert best(scorer) == expected(model, repetition_penalty=2.5) != expected(model)


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_the_minimum_length_comes_before_renormalising(search):
    model = tiny("gpt2")
    model.generation_config.update(eos_token_id=[1, *range(30, V)], renormalize_logits=True)
    (result,) = search(load_model(model), INPUTS[:1], min_length=2, max_length=3)
    tokens = result.hypotheses[0].tokens
    rows = torch.tensor(true_log_probs(model, INPUTS[0], tokens[:-1]))
    rows[:2, model.generation_config.eos_token_id] = -torch.inf
    exact = rows.log_softmax(-1)[range(3), tokens]
    assert result.hypotheses[0].token_log_probs == pytest.approx(exact.tolist(), abs=1e-4)
