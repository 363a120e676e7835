"""Runs a list of operations, a whole forward pass, on any number of threads.

An operation is a named tuple of numbers and pointers, stored as 64-bit words, and a function that
does one part of its work. Every thread walks the whole list. At each operation it claims parts
until none is left, then waits until all are done:

    operation     norm   stage   matmul    attend
    thread 0       0      0      0 2 3     0 1
    thread 1                     1         2 3

No thread waits for another that has claimed nothing, so one that starts late, or never, costs
nothing. The threads are Python's own: Numba's thread pool is shared by the whole process, resets
OpenMP's thread count, and in its `workqueue` form aborts when two threads use it.
"""

import platform
import typing
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beamstar._support.jit import lean_kernel
from beamstar.neural.fast.kernels.attention import (
    Attend,
    StoreKeysValues,
    attend,
    store_keys_values,
)
from beamstar.neural.fast.kernels.conformer import Depthwise, depthwise
from beamstar.neural.fast.kernels.encoder_attention import EncoderAttend, encoder_attend
from beamstar.neural.fast.kernels.matmul import MatMul, Stage, matmul, stage
from beamstar.neural.fast.kernels.rowwise import (
    Gather,
    LogSumExp,
    Normalize,
    Rope,
    gather,
    log_sum_exp,
    normalize,
    rope,
)
from beamstar.neural.fast.kernels.simd import (
    LONG,
    Intrinsic,
    call,
    emit_load,
    floats_at,
    llvm_function,
)

Operation = (
    Stage
    | MatMul
    | Normalize
    | Rope
    | StoreKeysValues
    | Attend
    | Gather
    | LogSumExp
    | EncoderAttend
    | Depthwise
)
KINDS: tuple[type, ...] = typing.get_args(Operation)
(
    _STAGE,
    _MATMUL,
    _NORMALIZE,
    _ROPE,
    _STORE,
    _ATTEND,
    _GATHER,
    _LOG_SUM_EXP,
    _ENCODER_ATTEND,
    _DEPTHWISE,
) = range(len(KINDS))

COUNTER_WORDS = 8
"""Each operation counts its claimed and its finished parts in a cache line of its own."""

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

# Work is counted in multiply-adds, of which a core does about 40,000 in a microsecond. The first
# two were chosen by timing t5-small and SmolLM2 on two threads.
_LEAST_WORK = 100_000
"""For a smaller part, moving its data between cores costs more than another thread saves."""
_PARTS_PER_THREAD = 8
"""With several parts each, a slow thread leaves some of its share to the others."""
_WORK_BETWEEN_RETURNS = 10_000_000_000
"""Python sees Ctrl-C only when the kernel returns."""
_MOST_SPINS = 10_000 if _IS_X86 else 300_000
"""After about 0.2 ms of waiting, a thread gives its core up: the one that it awaits may need it."""


def _reader(kind: Any) -> Intrinsic:
    """What reads an operation of this kind from an address."""
    plain = {int: types.int64, float: types.float64}
    hints = typing.get_type_hints(kind, include_extras=True).values()
    fields = [plain.get(hint) or hint.__metadata__[0] for hint in hints]
    result = types.BaseTuple.from_types(fields, kind)

    def generate(context: Any, builder: ir.IRBuilder, _: object, values: Any) -> ir.Value:
        words = builder.inttoptr(values[0], LONG.as_pointer())
        loaded = [
            emit_load(builder, words, place, context.get_value_type(field))
            for place, field in enumerate(fields)
        ]
        return context.make_tuple(builder, result, loaded)

    return intrinsic(lambda _, address: (result(types.int64), generate))


(
    _stage_at,
    _matmul_at,
    _normalize_at,
    _rope_at,
    _store_at,
    _attend_at,
    _gather_at,
    _log_sum_at,
    _encoder_attend_at,
    _depthwise_at,
) = map(_reader, KINDS)


@llvm_function(types.int64, types.int64)
def _increment(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Add 1 atomically, and return the count before."""
    counter = builder.inttoptr(address, LONG.as_pointer())
    return builder.atomic_rmw("add", counter, LONG(1), "acq_rel")


@llvm_function(types.int64, types.int64)
def _peek(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    return builder.load_atomic(builder.inttoptr(address, LONG.as_pointer()), "acquire", 8)


@llvm_function(types.int64, types.int64)
def _spin(builder: ir.IRBuilder, spins: ir.Value) -> ir.Value:
    """Tell the processor that this is a waiting loop, and count one more iteration."""
    if _IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.add(spins, LONG(1))


@lean_kernel
def execute(
    schedule: NDArray[np.int64],
    words: NDArray[np.int64],
    counters: NDArray[np.int64],
    threads: int,
    scratch_address: int,
    first: int,
) -> int:
    """Work from operation `first` on. Returns where to go on, or the number of operations.

    A row of `schedule` is an operation's kind, its start in `words`, and its work for each row.
    `counters` start as zeros. `scratch_address` is memory that only this thread uses.
    """
    scratch, worked = floats_at(scratch_address), 0
    for index in range(first, len(schedule)):
        kind, start = schedule[index, 0], schedule[index, 1]
        address, work = np.int64(words.ctypes.data) + 8 * start, words[start] * schedule[index, 2]
        parts = min(work, 1)
        if threads > 1 and work >= 2 * _LEAST_WORK:
            each = min(max(work // (64 * _LEAST_WORK * threads), 1), _PARTS_PER_THREAD)
            parts = min(threads * each, work // _LEAST_WORK)
        claimed = np.int64(counters.ctypes.data) + 8 * COUNTER_WORDS * index
        finished = claimed + 8
        while _peek(claimed) < parts:
            part = _increment(claimed)
            if part >= parts:
                break
            if kind == _MATMUL:
                matmul(_matmul_at(address), part, parts, scratch)
            elif kind == _STAGE:
                stage(_stage_at(address), part, parts, scratch)
            elif kind == _NORMALIZE:
                normalize(_normalize_at(address), part, parts, scratch)
            elif kind == _ROPE:
                rope(_rope_at(address), part, parts, scratch)
            elif kind == _STORE:
                store_keys_values(_store_at(address), part, parts, scratch)
            elif kind == _ATTEND:
                attend(_attend_at(address), part, parts, scratch)
            elif kind == _ENCODER_ATTEND:
                encoder_attend(_encoder_attend_at(address), part, parts, scratch)
            elif kind == _DEPTHWISE:
                depthwise(_depthwise_at(address), part, parts, scratch)
            elif kind == _GATHER:
                gather(_gather_at(address), part, parts, scratch)
            else:
                log_sum_exp(_log_sum_at(address), part, parts, scratch)
            _increment(finished)
            worked += work // parts
        spins = 0
        while _peek(finished) < parts:
            spins = _spin(spins)
            if spins > _MOST_SPINS:
                return index
        if worked > _WORK_BETWEEN_RETURNS:
            return index + 1
    return len(schedule)
