"""A copy of the package's plumbing, with a kernel whose constant lives two imports away."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import beamstar
from beamstar._support.kernel_cache import sources_of

PACKAGE = Path(beamstar.__file__).parent
FILES = {
    "constant.py": "ANSWER = 1\n",
    "helper.py": (
        "from beamstar import (\n    constant,\n)\nfrom beamstar._support.jit import lean\n"
        "@lean\ndef helper():\n    return constant.ANSWER\n"
    ),
    "user.py": (
        "from beamstar._support.jit import lean_kernel\nfrom beamstar.helper import helper\n"
        "@lean_kernel\ndef answer():\n    return helper()\n"
    ),
}
PROGRAM = """
from beamstar.user import answer
print(answer(), "loaded" if hasattr(answer, "stats") and answer.stats.cache_hits else "made")
"""


@pytest.fixture
def copy(tmp_path):
    package = tmp_path / "beamstar"
    shutil.copytree(PACKAGE / "_support", package / "_support", ignore=lambda *_: ["__pycache__"])
    for name, text in {**FILES, "__init__.py": ""}.items():
        (package / name).write_text(text)
    return package


def run(package, before="", **settings):
    settings |= {"NUMBA_CACHE_DIR": "", "BEAMSTAR_CACHE": "", "PYTHONDONTWRITEBYTECODE": "1"}
    settings = os.environ | settings
    command = [sys.executable, "-c", before + PROGRAM]
    return subprocess.check_output(command, cwd=package.parent, env=settings, text=True).strip()


@pytest.mark.slow
def test_changed_sources_and_damaged_files_are_compiled_again(copy):
    assert [run(copy), run(copy)] == ["1 made", "1 loaded"]
    (copy / "constant.py").write_text("ANSWER = 2\n")
    [first] = copy.rglob("*.nbc")
    first.with_suffix(".stale").mkdir()  # Like another user's file, it cannot be unlinked.
    assert run(copy) == "2 made"
    [stored] = copy.rglob("*.nbc")  # The stale one is gone.
    code = stored.read_bytes()
    for damaged in (b"", code[:-2000] + bytes(1000) + code[-1000:]):
        stored.write_bytes(damaged)
        assert run(copy) == "2 made"
    assert run(copy) == "2 loaded"


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_cache_only_costs_time(copy):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(copy, limit) == "1 made"
    assert not list(copy.rglob("*.nbc*"))


@pytest.mark.slow
def test_kernels_run_as_python_for_a_debugger(copy):
    divide = (
        "import warnings, numpy; from beamstar._support.jit import kernel;"
        "warnings.simplefilter('error'); kernel(lambda zero: zero / zero)(numpy.float64(0))"
    )
    assert run(copy, divide, NUMBA_DISABLE_JIT="1") == "1 made"
    assert not list(copy.rglob("*.nbc"))


def imported_at_once(nodes):
    """The imports of beamstar that run when a module is imported, however they are written."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            yield from imported_at_once(node.orelse)
        elif isinstance(node, ast.stmt | ast.ExceptHandler) and not isinstance(
            node, ast.FunctionDef
        ):
            yield from imported_at_once(ast.iter_child_nodes(node))


def test_no_import_of_a_kernel_module_escapes_the_digest():
    users = [path for path in PACKAGE.rglob("*.py") if "_support.jit import" in path.read_text()]
    sources = set().union(*map(sources_of, users))
    assert len(users) > 10 and len(sources) > len(users)
    for source in sources:
        names = imported_at_once(ast.parse(source.read_text()).body)
        paths = {PACKAGE.parent.joinpath(*name.split(".")).with_suffix(".py") for name in names}
        assert {p for p in paths if PACKAGE in p.parents and p.is_file()} <= sources_of(source)
