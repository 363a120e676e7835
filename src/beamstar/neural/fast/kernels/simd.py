"""Raw pointers, and a vector of float32 as wide as this processor's registers, for Numba kernels.

    sums = splat(0)
    for at in range(0, width, LANES):
        sums = fma(load(a, at), load(b, at), sums)
    dot = total(sums)

Numba vectorises a sum only if it may reorder it at will. Explicit vectors fix the order, so that a
row's result never depends on the rows beside it. Nothing here checks bounds.
"""

import operator
import platform
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from beamstar._support.jit import lean

_CHOSEN = getattr(config, "CPU_FEATURES", None)  # by NUMBA_CPU_FEATURES or NUMBA_CPU_NAME
FEATURES = frozenset((get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(","))
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
LANES = 16 if "+avx512bw" in FEATURES else 8 if "+avx2" in FEATURES else 4
HAS_FLOAT16 = "+f16c" in FEATURES or IS_ARM

# LLVM's types.
BYTE, INT, LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOATS, INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(INT, LANES)
HALVES = ir.VectorType(ir.HalfType(), LANES)

# Values that exist only inside kernels, each with its Numba type.
Vector: TypeAlias = Any
FloatPointer: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
IntPointer: TypeAlias = Annotated[Any, types.CPointer(types.int32)]
LongPointer: TypeAlias = Annotated[Any, types.CPointer(types.int64)]
DoublePointer: TypeAlias = Annotated[Any, types.CPointer(types.float64)]
Count: TypeAlias = Annotated[Any, types.int64]
"""A number of rows or slots, which is known only when the operation runs."""

Intrinsic: TypeAlias = Callable[..., Any]
Emitter: TypeAlias = Callable[..., ir.Value]
"""Takes an `IRBuilder` and LLVM values, and writes the code that computes a result from them."""


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: _VectorType) -> None:
        super().__init__(manager, kind, FLOATS)


VECTOR = _VectorType()
FLOAT_POINTER, INT_POINTER = types.CPointer(types.float32), types.CPointer(types.int32)


def _keep_loops_rolled(builder: ir.IRBuilder) -> None:
    """These loops are short or already unrolled. For Zen, LLVM would unroll them up to 32 times."""
    builder.function.attributes.add("optsize")


def llvm_function(result: types.Type, *parameters: types.Type) -> Callable[[Emitter], Intrinsic]:
    """Make an emitter callable from kernels. A number given for a vector fills every lane."""

    def decorate(emit: Emitter) -> Intrinsic:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            _keep_loops_rolled(builder)
            given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
            arguments = [
                broadcast(builder, context.cast(builder, value, kind, types.float32))
                if wanted == VECTOR and kind != VECTOR
                else context.cast(builder, value, kind, wanted)
                for (value, kind), wanted in zip(given, parameters, strict=True)
            ]
            return emit(builder, *arguments) or context.get_dummy_value()

        def signature_of(_: object, *kinds: types.Type) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(signature_of)

    return decorate


# Pieces of LLVM code.


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit a vector with `value` in every lane."""
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, INT(0)), empty, INTS(None))


def emit_fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """Emit `a * b + c`."""
    return call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, c)


def emit_load(
    builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value | int, kind: ir.Type = FLOATS
) -> ir.Value:
    """Emit the `kind` of value that starts at `pointer[index]`."""
    return builder.load(_element(builder, pointer, index, kind), align=1)


def emit_store(
    builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value | int, value: ir.Value
) -> None:
    """Emit the writing of any kind of value from `pointer[index]` on."""
    builder.store(value, _element(builder, pointer, index, value.type), align=1)


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value | int) -> None:
    """Emit a hint to bring `pointer[index]` into the second-level cache. Any index is safe."""
    to_read, second_level, data = INT(0), INT(2), INT(1)
    target = _element(builder, pointer, index, BYTE)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), target, to_read, second_level, data)


def butterfly(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, gap: int
) -> tuple[ir.Value, ir.Value]:
    """Emit one step of a transposition: each odd run of `gap` lanes of `a` trades with `b`'s even.

    With a gap of 1, `a0 a1 a2 a3` and `b0 b1 b2 b3` become `a0 b0 a2 b2` and `a1 b1 a3 b3`.
    """
    even = [LANES + lane - gap if lane & gap else lane for lane in range(LANES)]
    odd = [LANES + lane if lane & gap else lane + gap for lane in range(LANES)]
    return builder.shuffle_vector(a, b, INTS(even)), builder.shuffle_vector(a, b, INTS(odd))


def swap_lanes(builder: ir.IRBuilder, vector: ir.Value, gap: int) -> ir.Value:
    """Emit the vector with lane `i` taken from lane `i ^ gap`."""
    return builder.shuffle_vector(vector, vector, INTS([lane ^ gap for lane in range(LANES)]))


def _element(
    builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value | int, kind: ir.Type
) -> ir.Value:
    offset = LONG(index) if isinstance(index, int) else index
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


def _maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)  # NaN in `b` comes through.


def _minimum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _reduction(emit: Emitter) -> Intrinsic:
    def reduce(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        gap = LANES
        while gap := gap // 2:
            vector = emit(builder, vector, swap_lanes(builder, vector, gap))
        return builder.extract_element(vector, INT(0))

    return llvm_function(types.float32, VECTOR)(reduce)


def _lanewise(name: str) -> Intrinsic:
    return _unary(lambda builder, x: call(builder, f"llvm.{name}.v{LANES}f32", FLOATS, x))


def _overload(symbol: Callable[..., object], emit: Emitter) -> None:
    operation = _binary(emit)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if VECTOR in (a, b) else None


# What kernels call.

_unary, _binary = llvm_function(VECTOR, VECTOR), llvm_function(VECTOR, VECTOR, VECTOR)
_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
_overload(operator.truediv, ir.IRBuilder.fdiv)
splat = _unary(lambda _, vector: vector)
absolute, rint = _lanewise("fabs"), _lanewise("rint")
maximum, minimum = _binary(_maximum), _binary(_minimum)
total, largest = _reduction(ir.IRBuilder.fadd), _reduction(_maximum)
fma = llvm_function(VECTOR, VECTOR, VECTOR, VECTOR)(emit_fma)
load = llvm_function(VECTOR, FLOAT_POINTER, types.int64)(emit_load)
store = llvm_function(types.void, FLOAT_POINTER, types.int64, VECTOR)(emit_store)
prefetch = llvm_function(types.void, FLOAT_POINTER, types.int64)(emit_prefetch)


@llvm_function(types.void, FLOAT_POINTER, types.int64)
def prefetch_to_write(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value) -> None:
    """Also takes the line from any other core that has read it, so that no store waits for that."""
    to_write, first_level, data = INT(1), INT(3), INT(1)
    target = _element(builder, pointer, index, BYTE)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), target, to_write, first_level, data)


@llvm_function(types.void, FLOAT_POINTER, types.int64, VECTOR)
def store_bytes(builder: ir.IRBuilder, words: ir.Value, index: ir.Value, x: ir.Value) -> None:
    """Write whole numbers as bytes, from byte `index` on."""
    levels = builder.trunc(builder.fptosi(x, INTS), ir.VectorType(BYTE, LANES))
    emit_store(builder, builder.bitcast(words, BYTE.as_pointer()), index, levels)


@llvm_function(FLOAT_POINTER, types.int64)
def floats_at(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """An address as a pointer."""
    return builder.inttoptr(address, ir.FloatType().as_pointer())


def _advance(_: object, pointer: types.Type, count: types.Type) -> Any:
    """`pointer + count`, in elements."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        _keep_loops_rolled(builder)
        return builder.gep(values[0], [values[1]])

    return pointer(pointer, types.int64), generate


advance: Intrinsic = intrinsic(_advance)


@llvm_function(VECTOR, VECTOR, types.int32, VECTOR)
def first_lanes(builder: ir.IRBuilder, x: ir.Value, count: ir.Value, rest: ir.Value) -> ir.Value:
    """The first `count` lanes of `x`, and the others of `rest`."""
    is_first = builder.icmp_signed("<", INTS(list(range(LANES))), broadcast(builder, count))
    return builder.select(is_first, x, rest)


_ROUNDER = 1.5 * 2**23 + 127
"""Adding it rounds a number to a whole one, and leaves that plus 127 in the lowest bits."""


@_unary
def _as_exponent(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return builder.bitcast(builder.shl(builder.bitcast(x, INTS), INTS([23] * LANES)), FLOATS)


@lean
def bounded_exp(x: Vector) -> Vector:
    """For -87 to 87: 2**n × a polynomial on what is left, within 2 units of the last place."""
    rounded = fma(x, 1.4426950408889634, _ROUNDER)
    n = rounded - _ROUNDER
    rest = fma(n, 2.12194440e-4, fma(n, -0.693359375, x))  # log 2 in two exact parts
    series = fma(fma(fma(rest, 0.001381456, 0.0083687357), rest, 0.04166839), rest, 0.1666652)
    return fma(fma(fma(series, rest, 0.49999993), rest, 1), rest, 1) * _as_exponent(rounded)


@lean
def rough_exp2(x: Vector) -> Vector:
    """`2 ** x` for -126 to 126, within 1 part in 10,000."""
    rounded = x + _ROUNDER
    rest = x - (rounded - _ROUNDER)
    series = fma(fma(fma(rest, 0.0551717, 0.2426111), rest, 0.693261), rest, 0.9999281)
    return series * _as_exponent(rounded)


@lean
def exp(x: Vector) -> Vector:
    """`e ** x`, kept within the range of float32."""
    return bounded_exp(minimum(87.0, maximum(-87.0, x)))


@lean
def softcap(x: Vector, cap: float) -> Vector:
    """`cap * tanh(x / cap)`."""
    return cap - 2 * cap / (1 + exp(x * (2 / cap)))


@lean
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """Where one of `parts` nearly equal runs of `count` items starts and stops."""
    return part * count // parts, (part + 1) * count // parts
