"""A vector of float32 for Numba kernels, as wide as this processor's registers.

Numba vectorises a sum only if it may reorder it at will. Explicit vectors fix the order, so that a
row's result never depends on the rows beside it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from beamstar._support.jit import lean

_CHOSEN = getattr(config, "CPU_FEATURES", None)  # by NUMBA_CPU_FEATURES or NUMBA_CPU_NAME
FEATURES = frozenset((get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))
LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4
INT = ir.IntType(32)
FLOATS, INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


_VECTOR = _VectorType()


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def broadcast(builder: Any, value: Any) -> Any:
    """Emit a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT(0)), empty, INTS(None))


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Emit `a * b + c`."""
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def _lanewise(emit: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """The signature and the code of an operation on vectors. A number fills every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == _VECTOR
            else broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*kinds), generate


def _unary(emit: Callable[..., Any], result: Any = _VECTOR) -> Any:
    return intrinsic(lambda _, a: _lanewise(emit, result, a))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(emit, _VECTOR, a, b))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)  # NaN in `b` comes through.


def _folded(emit: Callable[..., Any]) -> Callable[..., Any]:
    def fold(builder: Any, vector: Any) -> Any:
        half = LANES
        while half := half // 2:
            upper = builder.shuffle_vector(vector, vector, INTS([i ^ half for i in range(LANES)]))
            vector = emit(builder, vector, upper)
        return builder.extract_element(vector, INT(0))

    return fold


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, INTS), INTS([127] * LANES))
    return builder.bitcast(builder.shl(exponent, INTS([23] * LANES)), FLOATS)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: call(builder, f"llvm.{name}.v{LANES}f32", FLOATS, *vectors)


def _overload(symbol: Any, emit: Callable[..., Any]) -> None:
    operation = _binary(emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if _VECTOR in (a, b) else None


_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)
splat = _unary(lambda _, vector: vector)
absolute = _unary(_llvm("fabs"))
larger = _binary(_larger)
total = _unary(_folded(ir.IRBuilder.fadd), types.float32)
peak = _unary(_folded(_larger), types.float32)
fma: Any = intrinsic(lambda _, a, b, c: _lanewise(fused, _VECTOR, a, b, c))
_rounded = _unary(_llvm("rint"))
_two_to = _unary(_power_of_two)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), FLOATS.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=4)

    return _VECTOR(array, types.intp), generate


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, _VECTOR), generate


# Both index a C-contiguous float32 array as if it were flat, and check no bounds.
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)


@lean
def exp(x: Any) -> Any:
    """2**n × a Taylor polynomial on what is left, within 2 units of the last place."""
    x = 0 - larger(-87.0, 0 - larger(-87.0, x))
    n = _rounded(x * 1.4426950408889634)
    rest = fma(n, 2.12194440e-4, fma(n, -0.693359375, x))  # log 2 in two exact parts
    series = fma(fma(fma(rest, 1 / 5040, 1 / 720), rest, 1 / 120), rest, 1 / 24)
    return fma(fma(fma(fma(series, rest, 1 / 6), rest, 0.5), rest, 1), rest, 1) * _two_to(n)


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
