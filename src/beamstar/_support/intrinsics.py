"""Machine operations that kernels need and Numba lacks. LLVM has them for every processor."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from beamstar._support.jit import intrinsic

WIDTH = 16
"""The most elements that `place_among` compares."""


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _load_eight(array: NDArray[np.uint8], index: int) -> np.uint64:
    return np.uint64(int.from_bytes(array[index : index + 8].tobytes(), "little"))


@intrinsic(_load_eight)
def load_eight(typing: Any, array: Any, index: Any) -> Any:
    """The eight bytes from `index` on, as one number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(array, types.int64), generate


def _trailing_zeros(number: np.uint64) -> np.uint64:
    lowest_bit = int(number) & -int(number)
    return np.uint64(lowest_bit.bit_length() - 1 if number else 64)


@intrinsic(_trailing_zeros)
def trailing_zeros(typing: Any, number: Any) -> Any:
    """How many of a uint64's lowest bits are 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.uint64(types.uint64), generate


def _prefetch(array: NDArray[np.generic], index: int | np.integer) -> None:
    """A hint to the processor, which Python has no use for."""


@intrinsic(_prefetch)
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Prefetch `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        word = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        to_read, all_caches, data = word(0), word(3), word(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, to_read, all_caches, data])

    return types.void(array, types.int64), generate


def _place_among(words: NDArray[np.uint32], start: int, size: int, word: int) -> int:
    places = np.flatnonzero(words[start : start + min(size, WIDTH)] == word)
    return int(places[0]) if len(places) else WIDTH


@intrinsic(_place_among)
def place_among(typing: Any, words: Any, start: Any, size: Any, word: Any) -> Any:
    """The index of `word` in the uint32 `words[start:start + size]`, or `WIDTH` if absent."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number, bits = ir.IntType(32), ir.IntType(WIDTH)
        vector, mask = ir.VectorType(number, WIDTH), ir.VectorType(ir.IntType(1), WIDTH)
        zeros = ir.Constant(vector, [0] * WIDTH)

        def repeated(value: Any) -> Any:
            first = builder.insert_element(zeros, builder.trunc(value, number), number(0))
            return builder.shuffle_vector(first, zeros, zeros)

        places = ir.Constant(vector, list(range(WIDTH)))
        inside = builder.icmp_signed("<", places, repeated(arguments[2]))
        shape = ir.FunctionType(vector, [vector.as_pointer(), number, mask, vector])
        load = cgutils.get_or_insert_function(builder.module, shape, "llvm.masked.load.v16i32.p0")
        address = _address(context, builder, signature, arguments)
        pointer = builder.bitcast(address, vector.as_pointer())
        loaded = builder.call(load, [pointer, number(4), inside, zeros])
        equal = builder.and_(inside, builder.icmp_unsigned("==", loaded, repeated(arguments[3])))
        place = builder.cttz(builder.bitcast(equal, bits), cgutils.false_bit)
        return builder.zext(place, ir.IntType(64))

    return types.int64(words, types.int64, types.int64, types.int64), generate
