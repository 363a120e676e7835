import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch
from tiny_models import INPUTS, tiny, true_log_probs

from beamstar import BeamstarError, BeamstarWarning, beam_search, load_model
from beamstar.neural.fast.kernels import matmul
from beamstar.neural.fast.kernels.microkernel import BFLOAT16, FLOAT32, INT8
from beamstar.neural.fast.layers import Linear
from beamstar.neural.fast.weights import Packer


def check_products(form):
    random = np.random.default_rng(0)
    for inputs, outputs, counts in ((48, 83, range(1, 27)), (3072, 40, [130])):
        weight = random.standard_normal((outputs, inputs), np.float32) / np.float32(inputs**0.5)
        if form == BFLOAT16:
            weight = (weight.view(np.uint32) & 0xFFFF0000).view(np.float32)
        bias = random.standard_normal(outputs, np.float32)
        layer = Linear(Packer(form == INT8).pack(weight, bias), outputs, 1)
        assert layer.packed.form == form
        for rows in counts:
            x = random.standard_normal((rows, inputs), np.float32)
            tolerance = 0.1 if form == INT8 else 2e-5
            np.testing.assert_allclose(layer(x), x @ weight.T + bias, atol=tolerance)
            assert (layer(x)[-1] == layer(x[-1:])[0]).all()


@pytest.mark.parametrize("form", [FLOAT32, BFLOAT16, INT8])
def test_products_equal_numpys(form):
    check_products(form)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma")])
def test_products_on_other_processors(cpu, features, tmp_path):
    from beamstar.neural.fast.kernels.simd import FEATURES

    if not set(filter(None, features.split(","))) <= FEATURES:
        pytest.skip("this processor cannot run that code")
    code = f"import runpy; [*map(runpy.run_path({__file__!r})['check_products'], range(3))]"
    chosen = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | chosen | paths, check=True)


def test_int8_cannot_overflow_at_its_extremes():
    weight, x = np.ones((32, 48), np.float32), np.ones((2, 48), np.float32)  # 48 is not turned.
    x[:, 0] = 0
    np.testing.assert_allclose(Linear(Packer(True).pack(weight, None), 32, 1)(x), 47, rtol=0.01)


def test_one_huge_activation_does_not_drown_the_rest_in_int8():
    random = np.random.default_rng(0)
    weight, x = (random.standard_normal((rows, 512), np.float32) for rows in (64, 8))
    x[:, 5], weight[:, 5] = 300, 0
    error = Linear(Packer(True).pack(weight, None), 64, 1)(x) - x @ weight.T
    assert error.std() < 0.25 * (x @ weight.T).std()  # Plain rounding would lose a third.


@pytest.mark.parametrize(
    ("code", "function"),
    [
        (matmul.RELU, torch.relu),
        (matmul.GELU, torch.nn.GELU()),
        (matmul.GELU_TANH, torch.nn.GELU("tanh")),
        (matmul.SILU, torch.nn.SiLU()),
    ],
)
def test_activations_equal_torchs(code, function):
    x = np.concatenate([np.linspace(-12, 12, 1592), [-1e4, -200, -88, 0, 1e-9, 88, 200, 1e4]])
    x = x.astype(np.float32).reshape(-1, 16)
    layer = Linear(Packer(False).pack(np.eye(16, dtype=np.float32), None), 16, 1, code)
    np.testing.assert_allclose(layer(x), function(torch.tensor(x).double()), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", ["llama", "t5"])
def test_batch_mates_and_threads_change_no_bit(name, int8):
    def outputs(threads, **options):
        scorer = load_model(tiny(name), int8=int8, threads=threads)
        results = beam_search(scorer, INPUTS, n_best=4, max_length=6, **options)
        return [result.hypotheses for result in results]

    assert outputs(1, batch_size=1) == outputs(1, batch_size=3, max_rows=5) == outputs(2)


def test_int8_stays_close():
    model = tiny("gpt2")
    scorer = load_model(model, int8=True)
    gap = np.abs(scorer.log_probs(scorer.start(INPUTS[:1])) - true_log_probs(model, INPUTS[0], []))
    assert 1e-3 < gap.mean() < 0.1


def test_an_interrupted_call_leaves_its_states_usable(monkeypatch):
    model = tiny("t5")
    scorer = load_model(model)
    states = scorer.start(INPUTS[:1])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Linear, "__call__", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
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
