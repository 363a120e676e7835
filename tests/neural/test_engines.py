import gc
import warnings

import numpy as np
import pytest
import torch
from precision import exact_and_tolerance
from tiny_models import FAST, INPUTS, TORCH_ONLY, V, generate, tiny

from beamstar import BeamstarError, BeamstarWarning, astar_search, beam_search, load_model
from beamstar.steering.constrain import constrain

pytestmark = pytest.mark.slow

ENGINES = ["torch", "fast"]
PAIRS = [(name, engine) for name in FAST for engine in ENGINES]
PAIRS += [(name, "torch") for name in TORCH_ONLY]


def load(model, engine, **settings):
    with warnings.catch_warnings(action="ignore", category=BeamstarWarning):
        scorer = load_model(model, engine=engine, **settings)
    assert scorer.engine.name == engine
    return scorer


def best(results):
    return [result.hypotheses[0].tokens for result in results]


def error_on_a_walk(scorer, model, inputs):
    """The scorer's largest error over a random walk, as a share of what float32 explains."""
    random = np.random.default_rng(0)
    held = [(state, index, ()) for index, state in enumerate(scorer.start(inputs))]
    asked, found = [], []
    for _ in range(8):
        for place in random.integers(len(held), size=4):
            state, index, output = held[place]
            for token in random.integers(3, V, size=random.integers(1, 3)).tolist():
                (state,), output = scorer.advance([state], [token]), (*output, token)
            held.append((state, index, output))
        rows = [held[place] for place in random.integers(len(held), size=random.choice([4, 30]))]
        asked += [row[1:] for row in rows]
        found += list(scorer.engine.run([state for state, _, _ in rows]).dense())
        del held[random.integers(len(held))], held[random.integers(len(held))]
    distinct = sorted(set(asked))
    exact, tolerance = exact_and_tolerance(model, [(inputs[i], output) for i, output in distinct])
    return np.abs(found - exact[[distinct.index(row) for row in asked]]).max() / tolerance


@pytest.mark.parametrize(("name", "engine"), PAIRS)
def test_any_walk_over_the_tree_gives_the_models_own_scores(name, engine):
    """Old and new states, repeats, skipped steps and freed slots, in the same calls."""
    model = tiny(name)
    inputs = list(torch.randn(3, 4, 12)) if name == "whisper" else INPUTS
    assert error_on_a_walk(load(model, engine), model, inputs) < 1


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("flan", {"layer_norm_epsilon": 1e-3}),
        ("flan", {"relative_attention_max_distance": 7}),
        ("gpt2", {"layer_norm_epsilon": 2e-5}),
        ("gpt2", {"activation_function": "gelu"}),  # in place of its tanh approximation
    ],
)
def test_the_walk_catches_a_slight_fault(name, fault):
    assert error_on_a_walk(load(tiny(name, **fault), "fast"), tiny(name), INPUTS) > 1


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["gpt2", "llama", "t5", "bart", "marian"])
def test_the_output_is_that_of_generate(name, engine):
    model = tiny(name)
    model.generation_config.eos_token_id = [1, *range(70, 83)][: 14 if name == "gpt2" else 1]
    scorer = load(model, engine)
    for width, stop in ((1, "safe"), (4, "transformers"), (3, "first")):
        results = beam_search(scorer, INPUTS, beam_width=width, stop=stop, max_length=8)
        early = {"early_stopping": True} if stop == "first" else {}
        assert best(results) == [generate(model, input, width, 8, **early) for input in INPUTS]


@pytest.mark.parametrize("name", ["gpt2", "bart"])
@pytest.mark.parametrize(
    "config",
    [
        {
            "no_repeat_ngram_size": 2,
            "forced_bos_token_id": 7,
            "begin_suppress_tokens": [*range(40)],
        },
        {"suppress_tokens": [*range(30, 80)], "renormalize_logits": True, "forced_eos_token_id": 1},
        {"bad_words_ids": [[a, b] for a in range(12, V) for b in range(a, V)] + [[4], [1]]},
        {"eos_token_id": [1, *range(20, V)], "min_new_tokens": 4},
        {"eos_token_id": [1, *range(20, V)], "min_length": 6},
    ],
)
def test_the_generation_config_is_honoured(name, config):
    model, options = tiny(name), {"beam_width": 2, "stop": "transformers", "max_length": 8}
    model.generation_config.eos_token_id = config.get("eos_token_id", 1)
    plain = best(beam_search(load(model, "fast"), INPUTS, **options))
    model.generation_config.update(**config)
    with warnings.catch_warnings(action="error"):
        found = best(beam_search(load_model(model), INPUTS, **options))
    assert found == [generate(model, input, 2, 8) for input in INPUTS] != plain


def test_the_configs_maximum_length_counts_the_prompt():
    model = tiny("gpt2")
    model.generation_config.update(max_length=7, eos_token_id=None)
    assert len(beam_search(load_model(model), [[5, 6, 7]])[0].hypotheses[0].tokens) == 4


def test_a_setting_that_is_not_honoured_is_named():
    model = tiny("gpt2")
    model.generation_config.update(repetition_penalty=1.3, num_beams=5)
    with pytest.warns(BeamstarWarning, match=r"config: repetition_penalty=1.3 \(.*\)$"):
        load_model(model)


@pytest.mark.filterwarnings("error::beamstar.BeamstarWarning")
def test_the_configs_beam_settings_are_the_defaults():
    model = tiny("bart")
    model.generation_config.update(num_beams=3, length_penalty=2.0, early_stopping=True)
    scorer = constrain(load_model(model), no_repeat=0)

    def search(**options):
        results = beam_search(scorer, INPUTS, max_length=9, **options)
        return [(result.hypotheses, result.expanded, result.stop_reason) for result in results]

    assert search() == search(beam_width=3, alpha=2.0, stop="first")
    assert search(alpha=0) == search(beam_width=3, alpha=0, stop="first") != search()


def test_a_cache_that_cannot_be_reordered_is_recomputed_with_a_note():
    with pytest.warns(BeamstarWarning, match="rereads the whole prefix"):
        load_model(tiny("recurrent"))


@pytest.mark.parametrize("name", ["gpt2", "t5"])
def test_astar_and_constraints_agree_across_engines(name):
    model, found = tiny(name), []
    for engine in ENGINES:
        rules = {"require": [[7]], "function": lambda *_: [1, 5, 6, 7], "no_repeat": 2}
        scorer = constrain(load(model, engine), **rules)
        results = astar_search(scorer, INPUTS[:2], max_length=5, beam_width=1, expand_batch=3)
        assert all(result.optimal for result in results)
        found += [best(results), best(beam_search(scorer, INPUTS[:2], max_length=5, beam_width=99))]
    assert found[1:] == found[:-1]


@pytest.mark.parametrize("engine", ENGINES)
def test_slots_are_freed_and_reused(engine):
    scorer, options = load(tiny("t5"), engine), {"batch_size": 2, "max_length": 6}
    gc.disable()  # Reference counts alone must do it.
    try:
        beam_search(scorer, INPUTS * 8, **options)
        astar_search(scorer, INPUTS[:1], max_expanded=10, **options)
        assert scorer.engine.slots.used == 0
    finally:
        gc.enable()
    assert scorer.engine.slots.size <= 2 * 4 * 6


@pytest.mark.parametrize("engine", ENGINES)
def test_a_prompt_is_stored_once(engine):
    scorer = load(tiny("gpt2"), engine)
    beam_search(scorer, [[5] * 50], beam_width=8, max_length=3)
    assert scorer.engine.slots.size <= 50 + 2 * 8


@pytest.mark.parametrize("engine", ENGINES)
def test_the_context_limits_inputs_and_outputs(engine):
    scorer = load(tiny("gpt2"), engine)
    with pytest.raises(BeamstarError, match="65 tokens, and the model's context holds 64"):
        beam_search(scorer, [[5] * 65])
    (result,) = beam_search(scorer, [[5] * 62], min_length=9, max_length=20)
    assert (len(result.hypotheses[0].tokens), result.hypotheses[0].finished) == (3, False)


@pytest.mark.parametrize("engine", ENGINES)
def test_nan_weights_give_an_error(engine):
    model = tiny("t5")
    with torch.no_grad():
        model.decoder.block[0].layer[-1].DenseReluDense.wi.weight[3, 3] = torch.nan
    with pytest.raises(BeamstarError, match=r"step 1.*NaN"):
        beam_search(load(model, engine), INPUTS)


@pytest.mark.parametrize(("name", "widths"), [("t5", [3, 3]), ("gpt2", [3, 4])])
def test_attention_comes_as_extras(name, widths):
    scorer = load_model(tiny(name, attn_implementation="eager"), attention=True)
    extras = beam_search(scorer, INPUTS, min_length=2, max_length=2)[0].hypotheses[0].extras
    assert [len(weights) for weights in extras] == widths
    assert [weights.sum() for weights in extras] == pytest.approx([1, 1], abs=1e-5)


def test_scores_that_stay_on_the_device_give_the_same_results():
    model = tiny("bart")
    model.generation_config.update(no_repeat_ngram_size=2, renormalize_logits=True)
    host, device = (load(model, "torch", repetition_penalty=1.5) for _ in range(2))
    device.engine.on_host = False
    for find, options in ((beam_search, {"min_length": 2}), (astar_search, {"max_expanded": 20})):
        ours, theirs = (
            find(constrain(scorer, require=[[9]], prefix=[4]), INPUTS, max_length=6, **options)
            for scorer in (device, host)
        )
        assert best(ours) == best(theirs)


@pytest.mark.parametrize(
    ("input", "cause"),
    [("text", "needs a tokenizer"), ([V], "outside"), ([[1]], "list of token ids")],
)
def test_a_bad_input_is_named(input, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(load_model(tiny("gpt2")), [input])
