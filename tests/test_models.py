import inspect
import subprocess
import sys
from dataclasses import fields

import pytest

from beamstar import BeamstarError, FunctionScorer, load_model, models
from beamstar.neural.settings import Settings


def test_the_overloads_the_signature_and_the_settings_have_the_same_options():
    keywords = list(inspect.signature(load_model).parameters)[1:]
    assert keywords == list(models._NeuralOptions.__annotations__)
    assert keywords == ["revision", "subfolder", *(field.name for field in fields(Settings))]


def test_a_scorer_is_returned_as_it_is():
    scorer = FunctionScorer(print, 0)
    assert load_model(scorer) is load_model(scorer, device=None, int8=False) is scorer
    with pytest.raises(BeamstarError, match=r"threads: only for .* loaded already"):
        load_model(scorer, threads=2)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("gpt2", {}, "write hf:gpt2"),
        ("default", {"int8": True}, "int8: only for Hugging Face"),
        ("hf:gpt2", {"treads": 2}, "did you mean threads"),
        ("hf:gpt2", {"int8": "no"}, "int8 must be True or False"),
        ("hf:gpt2", {"engine": "troch"}, "did you mean torch"),
    ],
)
def test_a_bad_call_is_refused_before_any_loading(name, options, cause):
    with pytest.raises(BeamstarError, match=cause):
        load_model(name, **options)


def test_the_neural_scorer_needs_neither_torch_nor_transformers():
    code = "import sys, beamstar.speech.loading; print({'torch', 'transformers'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
