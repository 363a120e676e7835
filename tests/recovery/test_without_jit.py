"""The kernels run as plain Python, so that a debugger can step through them."""

import json
import os
import subprocess
import sys

import pytest

from beamstar import NgramModel

SCRIPT = """
import json, sys
from beamstar import NgramModel, recover

lm = NgramModel.load(sys.argv[1])
cases = [
    ("mat the on sat cat the dog saw a", {"beam_width": 2}),
    ("mat the on sat cat the", {"search": "astar", "max_states": 20, "n_best": 2}),
    ("mat. the on sat. cat the", {"search": "beam", "beam_width": 4, "n_best": 2}),
    ("mat sat cat", {"kind": "stopwords", "stop_words": ["the", "on"], "length": 6}),
    ("the cat cat saw saw the the dog", {"kind": "bigrams"}),
]
results = [recover(bag, lm, **options) for bag, options in cases]
print(json.dumps([[r.text, r.optimal, round(r.hypotheses[0].score, 4)] for r in results]))
"""


@pytest.mark.slow
def test_python_gives_what_machine_code_gives(tmp_path):
    lines = ["the cat sat on the mat", "a dog saw the cat", "the dog sat"]
    NgramModel.train(lines, order=3).save(tmp_path / "model.lm")

    def run(disabled):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "model.lm"]
        environment = os.environ | {"NUMBA_DISABLE_JIT": disabled}
        return json.loads(subprocess.check_output(command, env=environment))

    assert run("1") == run("0")
