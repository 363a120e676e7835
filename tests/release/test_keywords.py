"""Documented keywords are still taken, be they in a signature or behind `**options`."""

from contextlib import nullcontext

import pytest
from release import toy

import beamstar
from beamstar.neural.settings import Settings

RELEASED = toy.stored("names")
SEARCH = {
    "alpha": 1.0, "normalization": "gnmt", "reward": 0.01, "n_best": 2, "min_length": 1,
    "max_length": 6, "beam_width": 6, "batch_size": 2, "max_rows": 3,
    "observer": lambda step: None, "stop": "transformers", "groups": 2, "diversity": 0.5,
    "sample": False, "seed": 1, "heuristic": lambda inputs, prefixes: [0.0] * len(inputs),
    "admissible": True, "max_states": 500, "max_expanded": 50, "prune": "shortest",
    "expand_batch": 2, "progress": lambda steps: None, "widths": [4], "alphas": [0.7],
}  # fmt: skip
RECOVER = {
    "jobs": 1, "kind": "counts", "length": None, "stop_words": "sklearn",
    "estimator": toy.ESTIMATOR, "breaks": "off", "search": "beam", "heuristic": "unigram",
    "prune": "total", "beam_width": 64, "max_states": 10_000, "n_best": 2, "time_limit": 600.0,
    "neural": None, "ngram_weight": 0.5, "observer": None,
}  # fmt: skip
AUDIT = RECOVER | {
    "output": None, "vocabulary": None, "idf": None, "format": "json", "first_id": None,
    "id_column": None, "ignore_columns": (), "transpose": False, "lm": toy.MODEL, "sample": 4,
    "seed": 1, "defence_sample": 0, "cluster": None,
    "progress": lambda label, total: nullcontext(lambda steps: None),
}  # fmt: skip
TRAIN = {
    "output": None, "progress": AUDIT["progress"], "lowercase": True, "factor": 0.5,
    "prune": [0, 0], "max_vocabulary": 100, "memory": "300M", "jobs": 1,
}  # fmt: skip
LOAD = {
    "engine": "torch", "device": "cpu", "int8": False, "threads": 1, "tokenizer": None,
    "attention": True, "language": None, "task": None,
}  # fmt: skip


def given(name, values):
    return {key: value for key, value in values.items() if key in RELEASED[name]["names"]}


@pytest.mark.parametrize("name", ["beam_search", "astar_search"])
def test_a_search(name):
    (result,) = getattr(beamstar, name)(scorer=toy.scorer(), inputs=[0], **given(name, SEARCH))
    assert result.text == "a dog sleeps"


def test_diagnose():
    found = beamstar.diagnose(toy.scorer(), [0], ["a dog sleeps"], **given("diagnose", SEARCH))
    assert found.cases[0].verdict == "correct"


def test_tune():
    found = beamstar.tune(toy.scorer(), [0], ["a dog sleeps"], **given("tune", SEARCH))
    assert (found.best.beam_width, found.best.chrf) == (4, 100)


def test_recover():
    found = beamstar.recover(bag="sang a bird", lm=toy.MODEL, **given("recover", RECOVER))
    assert (found.text, len(found.hypotheses)) == ("a bird sang", 2)


def test_recover_all():
    options = given("recover_all", RECOVER)
    (found,) = beamstar.recover_all(bags=["sang a bird"], lm=toy.MODEL, **options)
    assert (found.text, len(found.hypotheses)) == ("a bird sang", 2)


def test_audit():
    found = beamstar.audit(matrix=toy.INDEX, originals=toy.ORIGINALS, **given("audit", AUDIT))
    assert found.texts()[-1] == "a bird sang"


def test_train():
    model = beamstar.NgramModel.train(toy.LINES, order=2, **given("NgramModel.train", TRAIN))
    assert (model.order, model.factor) == (2, 0.5)


def test_settings():
    settings = Settings(**LOAD)
    assert {name: getattr(settings, name) for name in LOAD} == LOAD


@pytest.mark.slow
def test_load_model():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(
        vocab_size=8, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    scorer = beamstar.load_model(name=model.eval(), **given("load_model", LOAD))
    (result,) = beamstar.beam_search(scorer, [[1, 2]], min_length=2, max_length=3)
    assert len(result.hypotheses[0].extras) == 3
