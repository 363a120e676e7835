"""`beamstar compile` lists every kernel, and what it builds is found after a move."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import beamstar
from beamstar import compiling

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")]

LISTED = [json.loads(line) for line in compiling.SIGNATURES.read_text().splitlines()]
AGAIN = "run scripts/write_signatures.py"


@pytest.fixture(scope="module")
def kernels():
    script = Path(__file__).parents[1] / "scripts/write_signatures.py"
    return dict(runpy.run_path(str(script))["kernels"]())


def test_every_kernel_is_listed(kernels):
    assert {name for name, *_ in LISTED} == kernels.keys(), AGAIN
    for name, *arguments in LISTED:
        assert len(arguments) == kernels[name].py_func.__code__.co_argcount, AGAIN
        assert [compiling.spelling_of(compiling.type_of(each)) for each in arguments] == arguments


def test_real_work_uses_only_the_listed_types(kernels):
    pytest.importorskip("transformers")
    beamstar.recover("we will send the full report to all of the members of the board by friday")
    beamstar.recover("united president states", kind="stopwords")
    beamstar.beam_search(beamstar.load_model("default"), ["i would like"])
    beamstar.NgramModel.train(["a b c", "b c d"], 3, "kneser-ney").score("a b")
    for int8 in (False, True):
        model = beamstar.load_model("hf:google-t5/t5-small", int8=int8)
        beamstar.beam_search(model, ["translate English to German: Hello."])
    used = [
        [name, *map(compiling.spelling_of, signature)]
        for name, kernel in kernels.items()
        for signature in kernel.signatures
    ]
    assert len(used) > 10 and [each[0] for each in used if each not in LISTED] == [], AGAIN


def test_a_compiled_cache_serves_a_package_at_another_path(tmp_path):
    def run(source, cache, *command):
        settings = {"PYTHONPATH": source, "BEAMSTAR_CACHE": cache, "NUMBA_CACHE_DIR": ""}
        done = subprocess.run(
            [sys.executable, *command], env=os.environ | settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    first, second = tmp_path / "first", tmp_path / "second"
    shutil.copytree(
        Path(beamstar.__file__).parent, first / "beamstar", ignore=shutil.ignore_patterns("*.nbc")
    )
    search = [json.dumps(each) for each in LISTED if each[0].startswith("beamstar.search.")]
    (first / "beamstar" / compiling.SIGNATURES.name).write_text("\n".join(search))
    build = "from beamstar.compiling import compile_kernels; compile_kernels(1)"
    run(first, first / "cache", "-c", build)
    first.rename(second)
    use = (
        "import logging, numpy, beamstar; logging.basicConfig(level='INFO');"
        "table = numpy.log(numpy.random.default_rng(0).dirichlet(numpy.ones(50_000), 4));"
        "model = beamstar.FunctionScorer(lambda _, prefixes: table[: len(prefixes)], 0);"
        "beamstar.beam_search(model, [None], max_length=3)"
    )
    assert "Compiling" not in run(second, second / "cache", "-c", use).stderr
    assert "Compiling" in run(second, second / "empty", "-c", use).stderr
