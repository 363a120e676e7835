"""Parakeet on the fast engine, against transformers."""

import json
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest

import beamstar
from beamstar.errors import BeamstarError
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS
from beamstar.neural.fast.weights.memory import free_bytes
from beamstar.speech.transducer.search import greedy

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Using the model-agnostic")]


@pytest.fixture(scope="module")
def parakeets(tmp_path_factory):
    from tiny_parakeets import KINDS, save_parakeet

    folders = {kind: tmp_path_factory.mktemp(kind) for kind in KINDS}
    dtypes = {"CTC": torch.bfloat16}  # as on the Hub
    return {
        kind: (folder, *save_parakeet(folder, kind, dtypes.get(kind, torch.float32)))
        for kind, folder in folders.items()
    }


def sound(length):
    rng = np.random.default_rng(length)
    loudness = np.repeat(rng.uniform(0.01, 0.3, length // 500 + 1), 500)[:length]
    return (rng.normal(size=length) * loudness).astype(np.float32)


LENGTHS = [1_700, 16_000, 60_001, 5_119, 21_280]  # The table of positions grows and is reused.


@pytest.mark.parametrize("kind", ["TDT", "RNNT"])
def test_a_transducer_gives_the_frames_and_the_greedy_tokens_of_transformers(parakeets, kind):
    folder, theirs, features = parakeets[kind]
    ours, written = beamstar.load_model(folder, bfloat16=False), []
    for samples in map(sound, LENGTHS):
        inputs, [frames] = features(samples, sampling_rate=16_000), ours.encoder([samples])
        with torch.inference_mode():
            encoded = theirs.get_audio_features(**inputs)
            steps = theirs.generate(**inputs, max_new_tokens=1_000).sequences[0].tolist()
        assert len(frames) == encoded.attention_mask.sum()
        np.testing.assert_allclose(frames, encoded.pooler_output[0, : len(frames)], atol=2e-3)
        tokens = [each.token for each in greedy(ours, frames).tokens]
        assert tokens == [token for token in steps if token != ours.network.blank]
        written += tokens
    assert len(set(written)) > 3


def test_a_text_has_the_probability_of_transformers_loss(parakeets):
    folder, theirs, features = parakeets["TDT"]
    ours, samples = beamstar.load_model(folder, bfloat16=False), sound(8_000)
    [result] = beamstar.beam_search(ours, [samples], beam_width=3, min_length=2)
    *text, blank = result.hypotheses[0].tokens
    with torch.inference_mode():
        inputs = features(samples, sampling_rate=16_000)
        logits = theirs(**inputs, decoder_input_ids=torch.tensor([[blank, *text]])).logits[0]
    tokens, durations = logits[..., :-5].softmax(-1).numpy(), logits[..., -5:].softmax(-1).numpy()
    end = len(ours.encoder([samples])[0])
    forward = np.zeros((end + 5, len(text) + 1))
    forward[0, 0] = 1
    for frame, place, duration in np.ndindex(end, len(text) + 1, 5):
        here = forward[frame, place] * durations[frame, place, duration]
        forward[frame + max(duration, 1), place] += here * tokens[frame, place, blank]
        if place < len(text):
            forward[frame + duration, place + 1] += here * tokens[frame, place, text[place]]
    assert result.hypotheses[0].log_prob == pytest.approx(np.log(forward[end:, -1].sum()), abs=1e-2)


def test_the_ctc_head_gives_the_frames_of_transformers(parakeets):
    folder, theirs, features = parakeets["CTC"]
    ours = beamstar.load_model(folder, bfloat16=False)
    assert ours.labels[:3] == ["<unk>", "▁", "a"] and ours.labels[-1] == "<pad>"
    for samples in map(sound, LENGTHS):
        found = ours.frame_log_probs(samples)
        with torch.inference_mode():
            logits = theirs(**features(samples, sampling_rate=16_000)).logits[0, : len(found), 1:]
        np.testing.assert_allclose(found[:, 1:], logits.log_softmax(-1), atol=2e-3)


@pytest.mark.parametrize("int8", [False, True])
def test_frames_are_the_same_in_any_batch_on_any_threads(parakeets, int8):
    recordings = [sound(length) for length in [*LENGTHS, 0, 100]]
    one, two = (beamstar.load_model(parakeets["TDT"][0], int8=int8, threads=n) for n in (1, 2))
    for samples, frames in zip(recordings, two.encoder(recordings), strict=True):
        assert np.isfinite(frames).all()
        np.testing.assert_array_equal(one.encoder([samples])[0], frames)


@pytest.mark.parametrize(("int8", "most"), [(False, 0.02), (True, 0.1)])
def test_bfloat16_and_int8_are_near_float32(parakeets, int8, most):
    models = (
        beamstar.load_model(parakeets["TDT"][0], **options)
        for options in ({"bfloat16": False}, {"int8": int8})
    )
    exact, rounded = (model.encoder([sound(30_000)])[0] for model in models)
    assert np.linalg.norm(exact - rounded) < most * np.linalg.norm(exact)
    assert (exact != rounded).any() == (int8 or HAS_PAIRS)


def test_no_kind_imports_torch(parakeets):
    code = "import sys, beamstar; [*map(beamstar.load_model, sys.argv[1:])]; print(*sys.modules)"
    folders = [folder for folder, *_ in parakeets.values()]
    modules = subprocess.check_output([sys.executable, "-c", code, *folders], text=True).split()
    assert not {"torch", "transformers"} & set(modules)


def test_a_model_that_is_too_large_is_refused_with_the_option_of_int8(parakeets, monkeypatch):
    monkeypatch.setattr("beamstar.neural.fast.weights.memory.free_bytes", lambda: 250_000)
    with pytest.raises(BeamstarError, match=r"needs .* of memory.*--int8"):
        beamstar.load_model(parakeets["TDT"][0], bfloat16=False)
    beamstar.load_model(parakeets["TDT"][0], int8=True)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no limit on address space")
def test_a_limit_on_address_space_counts_as_one_on_memory():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**9, before[1]))
    try:
        assert 0 < free_bytes() < 1.1e9
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"att_context_size": [70, 1]}, "att_context_size"),
        ("config.json", {"hidden_act": "tanh"}, "hidden_act"),
        ("config.json", {"durations": [0, -1, 2, 3, 4]}, "durations"),
        ("config.json", {"durations": [0, 1]}, "joint.head.weight has the shape"),
        ("config.json", {"blank_token_id": 9_000}, "blank token"),
        ("preprocessor_config.json", {"sampling_rate": 8_000}, "sampling_rate"),
    ],
)
def test_what_the_engine_would_get_wrong_is_named(parakeets, tmp_path, file, change, message):
    folder = shutil.copytree(parakeets["TDT"][0], tmp_path / "model")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | change))
    with pytest.raises(BeamstarError, match=message):
        beamstar.load_model(folder)


@pytest.mark.parametrize("options", [{"engine": "torch"}, {"device": "cuda"}, {"chat": True}])
def test_an_option_that_a_transducer_lacks_is_refused(parakeets, options):
    with pytest.raises(BeamstarError, match=next(iter(options))):
        beamstar.load_model(parakeets["TDT"][0], **options)
