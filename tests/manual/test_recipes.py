"""Each recipe of docs/architecture.md works on a copy of the source: one new file and one line."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual_pages import ARCHITECTURE, blocks

import beamstar
from beamstar.steering.speller import Speller

STEPS = blocks(ARCHITECTURE, "python", "diff")
RECIPES = list(zip(STEPS[::3], STEPS[1::3], STEPS[2::3], strict=True))


def path_in(block):
    """The file that a block's first line names."""
    return block.code.split()[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "diff", "usage"), RECIPES, ids=[path_in(module) for module, _, _ in RECIPES]
)
def test_one_new_file_and_one_line_are_enough(module, diff, usage, tmp_path):
    package = tmp_path / "beamstar"
    shutil.copytree(
        Path(beamstar.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    assert not (package / path_in(module)).exists()
    (package / path_in(module)).write_text(module.code, encoding="utf-8")

    _, context, added = (line[1:] for line in diff.code.splitlines(keepends=True))
    registry = package / path_in(diff)
    source = registry.read_text(encoding="utf-8")
    assert source.count(context) == 1
    registry.write_text(source.replace(context, context + added), encoding="utf-8")

    beamstar.load_model("default")  # Converted here, where kernels are compiled.
    done = subprocess.run(
        [sys.executable, "-c", usage.code],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path), "NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.stdout == usage.output, done.stderr


def test_the_speller_has_the_members_that_the_page_names():
    names = re.findall(r"[`( ]speller\.(\w+)", ARCHITECTURE.read_text(encoding="utf-8"))
    speller = Speller(beamstar.FunctionScorer(print, 0, vocabulary=["<end>"]))
    assert names and [name for name in names if not hasattr(speller, name)] == []
