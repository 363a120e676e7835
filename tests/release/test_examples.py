"""The examples of release 0.1.0, unchanged, print what they did."""

import runpy
from pathlib import Path

import pytest


def printed(name, capsys):
    runpy.run_path(str(Path(__file__).parent / "examples" / name), run_name="__main__")
    return capsys.readouterr().out.splitlines()


def test_own_function(capsys):
    assert printed("own_function.py", capsys) == [
        "greedy: the cat sleeps",
        "beam:   a dog sleeps",
        "A*:     a dog sleeps - proved: True",
    ]


def test_numpy_rnn(capsys):
    lines = printed("numpy_rnn.py", capsys)
    assert [line.split()[:2] for line in lines] == [["3", "three"], ["7", "seven"]]


@pytest.mark.slow
def test_translate(capsys):
    pytest.importorskip("transformers")
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("google-t5/t5-small", "config.json")
    except OSError:
        pytest.skip("t5-small is not cached, and cannot be downloaded")
    best, _, _, steered, exact = printed("translate.py", capsys)
    assert best.endswith("  Das Haus ist klein.")
    assert "Gebäude" in steered
    assert exact == "Das Haus ist klein. - proved: True"
