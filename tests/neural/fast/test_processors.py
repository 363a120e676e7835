"""The kernels for processors other than this one: run where that can be, and else compiled."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from beamstar.neural.fast.kernels.simd import FEATURES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors"),
]

AVX2 = "+avx2,+fma,+f16c"
AVX512 = f"{AVX2},+avx512f,+avx512bw,+avx512vl,+avx512dq"
ASSEMBLY = """
import numba
from beamstar.neural.fast.kernels.microkernel import INT8, TILE_ROWS, tile
from beamstar.neural.fast.kernels.simd import floats_at

@numba.njit("void(int64)")
def product(address):
    at = floats_at(address)
    tile(INT8, TILE_ROWS, at, at, address, address, at, address, at)

print(product.inspect_asm(product.signatures[0]))
"""


def python(*arguments, cpu, features):
    chosen = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | chosen, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("haswell", AVX2)])
def test_the_kernels_for_older_processors(cpu, features):
    newer = {"+avx512bw", "+avxvnni"} if features else {"+avx2"}
    if not newer & FEATURES:
        pytest.skip("the other tests run that code, or this processor cannot")
    kernels = map(Path(__file__).with_name, ["test_kernels.py", "test_bfloat16.py"])
    python("-m", "pytest", "-q", *kernels, cpu=cpu, features=features)


@pytest.mark.parametrize(
    ("cpu", "features", "instruction", "register"),
    [
        ("alderlake", f"{AVX2},+avxvnni", "vpdpbusd", "ymm"),
        ("skylake-avx512", AVX512, "vpmaddubsw", "zmm"),
        ("cascadelake", f"{AVX512},+avx512vnni", "vpdpbusd", "zmm"),
    ],
)
def test_int8_compiles_to_the_instructions_of_newer_ones(cpu, features, instruction, register):
    assembly = python("-c", ASSEMBLY, cpu=cpu, features=features).splitlines()
    assert any(instruction in line and register in line for line in assembly)


ARM_ASSEMBLY = """
from llvmlite import binding, ir
from beamstar.neural.fast.kernels import int8, microkernel

binding.initialize_all_targets(), binding.initialize_all_asmprinters()
arm = "aarch64-unknown-linux-gnu"
assert [int8.has_sdot(arm, cpu, "") for cpu in ("cortex-a72", "apple-m1")] == [False, True]
int8.HAS_SDOT = True
floats, long = ir.FloatType().as_pointer(), ir.IntType(64)
kind = ir.FunctionType(ir.VoidType(), [floats, floats, long, long, floats, long, floats])
function = ir.Function(ir.Module(), kind, "tile")
builder = ir.IRBuilder(function.append_basic_block())
microkernel._emit_tile(builder, microkernel.INT8, 12, *function.args)
builder.ret_void()
machine = binding.Target.from_triple(arm).create_target_machine("neoverse-n1")
print(machine.emit_assembly(binding.parse_assembly(str(function.module))))
"""


def test_int8_compiles_to_arms_dot_products():
    """`scripts/test-arm` runs them."""
    assert python("-c", ARM_ASSEMBLY, cpu="x86-64", features="").count("sdot") == 8 * 12 * 2
