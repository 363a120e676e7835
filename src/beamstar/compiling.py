"""Compiling every kernel ahead of its first use.

Numba compiles a kernel for the types of its arguments. `signatures.jsonl` lists each kernel with
the types that beamstar gives it. `scripts/write_signatures.py` writes that file.
"""

import json
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import as_completed
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal, TypeAlias, cast

import numpy as np
from numba import from_dtype, typeof, types

from beamstar._support.jit import JIT_IS_OFF
from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError

SIGNATURES = Path(__file__).with_name("signatures.jsonl")

TypeSpelling: TypeAlias = "str | list[TypeSpelling]"
"""A number (`int64`), a record (`key=uint64,value=float64`), an array (`float32 2C readonly`), or a
list: the name of a tuple's class, and then its members."""


def compile_kernels(jobs: int | None = None, progress: Progress = no_progress) -> int:
    """Fill the cache of kernels, and return their number."""
    from loky import ProcessPoolExecutor

    if JIT_IS_OFF:
        raise BeamstarError("nothing can be compiled while NUMBA_DISABLE_JIT is set")
    by_module = _signatures()  # A module's kernels share helpers, which are then compiled once.
    total = sum(map(len, by_module.values()))
    with (
        ProcessPoolExecutor(count_jobs(jobs, most=len(by_module))) as pool,
        progress("Compiling", total) as advance,
    ):
        for done in as_completed(pool.submit(_compile, each) for each in by_module.values()):
            advance(done.result())
    return total


def _signatures() -> dict[str, list[str]]:
    by_module = defaultdict(list)
    for line in SIGNATURES.read_text().splitlines():
        by_module[json.loads(line)[0].partition(":")[0]].append(line)
    return by_module


def _compile(lines: Sequence[str]) -> int:
    logging.getLogger("beamstar").setLevel(logging.WARNING)
    for name, *arguments in map(json.loads, lines):
        kernel, signature = resolve_name(name), tuple(map(type_of, arguments))
        kernel.compile(signature)
        if not kernel._cache.holds(signature, kernel.targetctx.codegen()):
            raise BeamstarError(
                "the compiled kernels cannot be stored; set BEAMSTAR_CACHE to a folder that you "
                "can write to"
            )
    return len(lines)


def spelling_of(kind: types.Type) -> TypeSpelling:
    if isinstance(kind, types.Tuple | types.UniTuple | types.NamedTuple | types.NamedUniTuple):
        named = getattr(kind, "instance_class", tuple)
        return [f"{named.__module__}:{named.__qualname__}", *map(spelling_of, kind.types)]
    if isinstance(kind, types.Array):
        access = "" if kind.mutable else " readonly"
        return f"{spelling_of(kind.dtype)} {kind.ndim}{kind.layout}{access}"
    if isinstance(kind, types.Record):
        fields = ",".join(f"{name}={spelling_of(member)}" for name, member in kind.members)
        return fields + (",aligned" if kind.aligned else "")
    return "bytes" if isinstance(kind, types.Bytes) else str(kind)


def type_of(spelling: TypeSpelling) -> types.Type:
    if isinstance(spelling, list):
        named = resolve_name(str(spelling[0]))
        members = [type_of(each) for each in spelling[1:]]
        return types.BaseTuple.from_types(members, None if named is tuple else named)
    name, *shape = spelling.split()
    if shape:
        layout = cast(Literal["C", "F", "A"], shape[0][-1])
        return types.Array(type_of(name), int(shape[0][:-1]), layout, "readonly" in shape)
    if "=" in name:
        fields = re.findall(r"(\w+)=(\w+)", name)
        return from_dtype(np.dtype(fields, align=name.endswith(",aligned")))
    return {"none": types.none, "bytes": typeof(b"")}.get(name) or from_dtype(np.dtype(name))


if __name__ == "__main__":  # As `_support/background_compiling.py` runs it.
    for module in sys.argv[1:]:
        print(_compile(_signatures()[module]), flush=True)
