"""Each family, from a loaded model and from its files, beside transformers."""

import json

import numpy as np
import pytest
import torch
from precision import exact_and_tolerance
from tiny_models import FAST, INPUTS, MORE_FAMILIES, tiny
from transformers.models.t5.modeling_t5 import T5Attention

from beamstar import load_model
from beamstar.neural.fast.config import Unsupported
from beamstar.neural.fast.families import FAMILIES, describe
from beamstar.neural.fast.positions import relative_buckets

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::beamstar.BeamstarWarning")]

OUTPUT = [7, 30, 12, 9, 60, 21]  # longer than the windows
MODELS = FAST | MORE_FAMILIES
PLAIN = {f"{kind}_attention": {"rope_type": "default"} for kind in ("full", "sliding")}


def inputs_for(name):
    return list(torch.randn(2, 4, 12)) if name == "whisper" else INPUTS[:3]


def scores(scorer, inputs):
    """After each input, in one pass, and after each token of `OUTPUT`, a step at a time."""
    assert scorer.engine.name == "fast"
    states, rows = scorer.start(inputs), []
    for token in OUTPUT:
        rows.append(scorer.engine.run(states).dense())
        states = scorer.advance(states, [token] * len(states))
    return np.concatenate(rows)


def test_every_family_has_a_tiny_model():
    assert {kind for kind, _ in MODELS.values()} == {
        each.architecture for each in FAMILIES.values()
    }


@pytest.mark.parametrize("name", MODELS)
def test_scores_equal_transformers(name, tmp_path):
    model, inputs = tiny(name), inputs_for(name)
    model.set_attn_implementation("eager")  # The others leave out Gemma 2's soft cap.
    rows = [(input, OUTPUT[:step]) for step in range(len(OUTPUT)) for input in inputs]
    exact, tolerance = exact_and_tolerance(model, rows)
    found = scores(load_model(model), inputs)
    np.testing.assert_allclose(found, exact, atol=min(tolerance, 1e-3), rtol=0)
    if name.startswith("marian"):  # Its positions are not saved, and `tiny` has changed them.
        model.save_pretrained(tmp_path)
        model = type(model).from_pretrained(tmp_path)
        found = scores(load_model(model), inputs)
    model.save_pretrained(tmp_path, max_shard_size="30KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert (scores(load_model(tmp_path), inputs) == found).all()


@pytest.mark.parametrize(
    ("name", "older"),
    [
        ("llama-yarn", {"rope_theta": 100.0, "rope_scaling": {"type": "yarn", "factor": 2.0}}),
        ("neox", {"rotary_pct": 0.5, "rotary_emb_base": 50}),
        ("qwen2", {"rope_theta": 50, "rope_scaling": None, "use_sliding_window": False}),
        (
            "gemma3",
            {"rope_parameters": PLAIN, "rope_scaling": {"rope_type": "linear", "factor": 4}},
        ),
        ("gemma3", {"rope_theta": 500, "rope_local_base_freq": 20, "sliding_window_pattern": 2}),
        (
            "phi3-long",
            {"rope_scaling": {"type": "su", "short_factor": [2] * 8, "long_factor": [5] * 8}},
        ),
    ],
)
def test_the_keys_of_older_configs_mean_what_they_do_to_transformers(name, older, tmp_path):
    model = tiny(name)
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    newer = ("rope_parameters", "layer_types", "partial_rotary_factor", "_sliding_window_pattern")
    config = {key: value for key, value in config.items() if key not in newer} | older
    (tmp_path / "config.json").write_text(json.dumps(config))
    exact, tolerance = exact_and_tolerance(
        type(model).from_pretrained(tmp_path), [(input, []) for input in INPUTS]
    )
    scorer = load_model(tmp_path)
    assert scorer.engine.name == "fast"
    np.testing.assert_allclose(
        scorer.engine.run(scorer.start(INPUTS)).dense(), exact, atol=tolerance
    )


@pytest.mark.parametrize("name", MODELS)
def test_no_family_passes_over_a_key(name):
    config = tiny(name).config.to_dict()
    sections = [
        config,
        *(config[key] for key in ("rope_parameters", "text_config") if key in config),
    ]
    for section in sections:
        section["new_trick"] = False
        with pytest.raises(Unsupported, match="config key 'new_trick'"):
            describe(config)
        del section["new_trick"]


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize(("buckets", "reach"), [(32, 128), (64, 256), (8, 6), (32, 64)])
def test_t5s_buckets_equal_transformers(buckets, reach, bidirectional):
    distances = torch.arange(-reach - 1, reach + 2)
    expected = T5Attention._relative_position_bucket(distances, bidirectional, buckets, reach)
    assert list(relative_buckets(buckets, reach, bidirectional)) == expected.tolist()
