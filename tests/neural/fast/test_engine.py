import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tiny_models import INPUTS, tiny, true_log_probs

from beamstar import BeamstarError, BeamstarWarning, beam_search, load_model
from beamstar.neural.fast import engine
from beamstar.neural.fast.draft import Draft
from beamstar.neural.fast.graph import Graph
from beamstar.neural.prefix_tree import PrefixNode, SharedInput

pytestmark = pytest.mark.slow

WIDE = {"hidden_size": 256, "intermediate_size": 512}  # enough work for a second thread


def outputs(scorer, **options):
    results = beam_search(scorer, INPUTS, n_best=4, max_length=6, **options)
    return [result.hypotheses for result in results]


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(("name", "changes"), [("llama", WIDE), ("t5", {"d_model": 256})])
def test_batch_mates_threads_and_passes_change_no_bit(name, changes, int8, monkeypatch):
    one, three = (load_model(tiny(name, **changes), int8=int8, threads=n) for n in (1, 3))
    alone = outputs(one, batch_size=1)
    assert alone == outputs(one, batch_size=3, max_rows=5) == outputs(three)
    monkeypatch.setattr(engine, "_ROWS_PER_PASS", 7)
    assert alone == outputs(three)


def test_models_run_side_by_side_and_leave_torchs_threads_alone():
    torch.set_num_threads(3)
    scorers = [load_model(tiny("llama", **WIDE), threads=2) for _ in range(2)]
    expected = outputs(scorers[0])
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(outputs, scorers * 3)) == [expected] * 6
    assert torch.get_num_threads() == 3


def test_without_the_jit_the_engine_steps_aside():
    code = "import beamstar.neural.fast.engine, beamstar.neural.fast.families as f; f.describe({})"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stderr.strip().endswith(b"Unsupported: running under NUMBA_DISABLE_JIT")


def test_int8_stays_close():
    model = tiny("gpt2")
    scorer = load_model(model, int8=True)
    gap = np.abs(scorer.log_probs(scorer.start(INPUTS[:1])) - true_log_probs(model, INPUTS[0], []))
    assert 1e-3 < gap.mean() < 0.1


def test_whisper_in_int8_hears_through_exact_convolutions():
    model, features = tiny("whisper"), torch.randn(4, 12).numpy()
    engines = [load_model(model, int8=int8).engine for int8 in (False, True)]
    np.testing.assert_array_equal(*(e._encoder._embedding.of_input(features) for e in engines))
    exact, rough = (e.run([PrefixNode(SharedInput(features, 1), None, 2)]).dense() for e in engines)
    assert 1e-4 < np.abs(exact - rough).mean() < 0.1


def test_an_interrupted_call_leaves_its_states_usable(monkeypatch):
    model = tiny("t5")
    scorer = load_model(model)
    states = scorer.start(INPUTS[:1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Graph, "run", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        scorer.log_probs(states)
    assert scorer.engine.slots.used == scorer.engine.source_slots.used == 0
    np.testing.assert_allclose(
        scorer.log_probs(states), true_log_probs(model, INPUTS[0], []), atol=1e-4
    )


DYNAMIC = {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}}


@pytest.mark.parametrize(
    ("name", "changes", "feature"),
    [
        ("gpt2", {"activation_function": "mish"}, "activation 'mish'"),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention"),
        ("gpt2", {"n_head": 4}, "heads of size 8"),
        ("llama", DYNAMIC, "rope_type 'dynamic'"),
    ],
)
def test_a_feature_that_it_lacks_falls_back_with_a_note(name, changes, feature):
    model = tiny(name, **changes)
    with pytest.warns(BeamstarWarning, match=f"{feature}.*using the torch engine"):
        scorer = load_model(model)
    found = scorer.log_probs(scorer.start(INPUTS[:1]))
    np.testing.assert_allclose(found, true_log_probs(model, INPUTS[0], []), atol=1e-4)
    with pytest.raises(BeamstarError, match=f"int8 needs the fast engine.*{feature}"):
        load_model(model, int8=True)


def test_an_unknown_key_is_named_on_either_engine():
    model = tiny("gpt2", new_trick=2)
    with pytest.warns(BeamstarWarning, match="config key 'new_trick'.*using the torch engine"):
        assert load_model(model).engine.name == "torch"
    with pytest.raises(BeamstarError, match=r"int8 needs the fast engine.*config key 'new_trick'"):
        load_model(model, int8=True)


def test_a_hook_is_not_passed_over():
    model = tiny("gpt2")
    model.lm_head.register_forward_hook(lambda *arguments: arguments[-1] / 2)
    with pytest.warns(BeamstarWarning, match="hook on Linear"):
        assert load_model(model).engine.name == "torch"


def test_another_family_gets_a_note_only_if_fast_was_asked_for(recwarn):
    assert load_model(tiny("alibi")).engine.name == "torch"
    assert not [caught for caught in recwarn if caught.category is BeamstarWarning]
    with pytest.warns(BeamstarWarning, match="BloomForCausalLM"):
        load_model(tiny("alibi"), engine="fast")


def test_a_model_that_was_cut_after_loading_is_not_misread():
    model = tiny("gpt2")
    del model.transformer.h[1:]
    with pytest.warns(BeamstarWarning, match="differs from its config.*h.1"):
        assert load_model(model).engine.name == "torch"


@pytest.mark.parametrize(
    ("name", "edit", "place"),
    [
        ("llama", lambda m: m.model.rotary_emb.inv_freq.div_(4), "inv_freq"),
        ("llama", lambda m: m.config.rope_parameters.update(rope_theta=50.0), "inv_freq"),
        ("llama", lambda m: setattr(m.model.norm, "variance_epsilon", 1.0), "variance_epsilon"),
        ("llama", lambda m: setattr(m.model.layers[0].mlp, "act_fn", torch.nn.ReLU()), "act_fn"),
        ("gpt2", lambda m: setattr(m.config, "activation_function", "relu"), "mlp.act"),
    ],
)
def test_an_edit_that_the_config_does_not_show_is_not_passed_over(name, edit, place):
    edit(model := tiny(name))
    with pytest.warns(BeamstarWarning, match=f"differs from its config.*{place}"):
        assert load_model(model).engine.name == "torch"


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: m.bfloat16().float(),
        lambda m: m.half(),
        lambda m: m.resize_token_embeddings(m.config.vocab_size + 3, mean_resizing=False),
        lambda m: m.gradient_checkpointing_enable(),
    ],
)
@pytest.mark.parametrize("name", ["llama", "bart"])
def test_a_harmless_edit_keeps_the_fast_engine(name, edit):
    edit(model := tiny(name))
    assert load_model(model).engine.name == "fast"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_precisions_are_computed_in_float32(dtype):
    model = tiny("bart").to(dtype)
    scorer = load_model(model)
    found = scorer.engine.run(scorer.start(INPUTS[:1])).dense()
    np.testing.assert_allclose(found, true_log_probs(model.float(), INPUTS[0], []), atol=1e-4)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", ["gpt2", "bart"])
def test_a_draft_is_the_int8_model_over_some_tokens(name, int8):
    tokens, whole = [*range(82, 39, -2), 4], load_model(tiny(name), int8=True)
    scorer = load_model(tiny(name), int8=int8)
    found = Draft(scorer.engine, tokens, common=6, states=8).log_probs(scorer.start(INPUTS))
    logits = whole.engine.run(whole.start(INPUTS)).values
    mass = np.exp(logits[:, np.union1d(range(6), tokens)].astype(float)).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(found, logits[:, tokens] - np.log(mass), atol=1e-5)


def test_an_encoders_output_may_be_given():
    model, features = tiny("whisper"), torch.randn(1, 4, 12)
    with torch.no_grad():
        encoded = model.get_encoder()(features)[0][0].numpy()
    given, read = SharedInput(encoded, 1), SharedInput(features[0].numpy(), 1)
    given.encoder_output = encoded
    scores = load_model(model).engine.run([PrefixNode(each, None, 2) for each in (given, read)])
    np.testing.assert_allclose(*scores.dense(), atol=1e-4)


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: None,
        lambda table: table.ban(1, table.top(1, np.zeros(1), 5).tokens),
        lambda table: table.values.put(1030 + 800, table.shift[1]),
        lambda table: table.add(2, [900], -table.pick(2, [900])),
        lambda table: table.force(2, [700, 1029]),
        lambda table: table.renormalize(),
    ],
)
def test_the_peaks_of_a_table_hide_no_candidate(edit):
    scorer = load_model(tiny("llama", vocab_size=1030))
    table, totals = scorer.engine.run(scorer.start(INPUTS[:3])), np.array([-0.1, 0, -0.2])
    edit(table)
    top = table.top(0, totals, 4)
    best = np.argsort(-(table.dense() + totals[:, None]).ravel(), kind="stable")[:4]
    assert (top.rows * 1030 + top.tokens).tolist() == best.tolist()
