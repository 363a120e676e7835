"""What an editor, a type checker and a newcomer can rely on."""

import ast
import inspect
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import beamstar

PACKAGE = Path(beamstar.__file__).parent
PASS_ON_TO_TRANSFORMERS = {"generate", "custom_generate"}
FUNCTIONS = [
    name
    for name in beamstar.__all__
    if name not in PASS_ON_TO_TRANSFORMERS and inspect.isfunction(getattr(beamstar, name))
]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_parameter_is_named_typed_and_explained(name):
    function = getattr(beamstar, name)
    explained = function.__doc__
    if borrowed := re.search(r"arguments are those of `(\w+)`", explained):
        explained += getattr(beamstar, borrowed[1]).__doc__
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert parameter.annotation is not parameter.empty
        assert re.search(rf"^\s*{parameter.name}:", explained, re.MULTILINE), parameter.name


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_misspelt_option_names_the_nearest(name):
    function = getattr(beamstar, name)
    longest = max(inspect.signature(function).parameters, key=len)
    with pytest.raises(beamstar.BeamstarError, match=f"did you mean {longest}") as raised:
        function(**{longest[:-2] + longest[-1] + longest[-2] + "_": 1})
    assert isinstance(raised.value, TypeError)


PROGRAM = """
import beamstar

lm = beamstar.load_model("default")
text: str = beamstar.recover("you thank", beam_width=8, kind="counts").text
[result] = beamstar.beam_search(lm, ["thank you"], beam_width=2, stop="first")
proved: bool = result.optimal
beamstar.recover("you thank", beam_widht=8)  # wrong
beamstar.recover("you thank", beam_width="8")  # wrong
beamstar.recover_all(["you thank"], kind="count")  # wrong
beamstar.recovre("you thank")  # wrong
beamstar.beam_search(lm, ["thank you"], stop="never")  # wrong
beamstar.astar_search(lm, ["thank you"], groups=2)  # wrong
beamstar.constrain(lm, requires=["much"])  # wrong
beamstar.tune(lm, ["thank you"], ["very much"], widths=4)  # wrong
beamstar.diagnose(lm, ["thank you"], ["very much"], alpah=1)  # wrong
beamstar.load_model("hf:gpt2", engine="quick")  # wrong
beamstar.audit("index.csv", sampel=10)  # wrong
beamstar.NgramModel.train(["a b"], smoothing="kneser")  # wrong
count: int = result.text  # wrong
"""


@pytest.mark.slow
def test_mypy_rejects_each_wrong_call_and_no_other(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "src", tmp_path / "program.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    rejected = {int(line) for line in re.findall(r"program.py:(\d+): error", done.stdout)}
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert rejected == {number for number, line in lines if "# wrong" in line}, done.stdout


def test_one_type_name_has_one_meaning():
    homes = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.name)
            elif isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
                homes[node.target.id].append(path.name)
    assert "Scorer" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
