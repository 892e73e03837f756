"""Short vectors that stay in registers, for compiled loops.

BLAS repacks a matrix before it multiplies, which costs more than a thin product itself, and
numba does not keep a short row in a register unaided. These few operations let a loop do so.
They are plain LLVM vector code, which is lowered to whatever the processor has.

Positions count elements from the start of a C-contiguous array, and are not checked. A number of
lanes is passed as a tuple of that length, because a tuple's length is known when compiling.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

from rmtdist.tiles.compiled import compiled

LANE_BYTES = 64
_REGISTER_BYTES = 64 if "+avx512f" in get_host_cpu_features() else 32

# Callers leave out the first argument of each operation below, which a type checker cannot follow.
intrinsic: Any = extending.intrinsic

Lanes = Any  # exists only inside compiled code
Four = tuple[Lanes, Lanes, Lanes, Lanes]
Width = tuple[int, ...]


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line. A load that straddles two lines costs double."""
    size = math.prod(shape) * dtype.itemsize
    buffer = np.empty(size + LANE_BYTES, np.uint8)
    start = -buffer.ctypes.data % LANE_BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)


def widest(dtype: np.dtype, dividing: int = 0) -> Width:
    """The most lanes of this type that fit a register and divide a given number."""
    return (0,) * math.gcd(_REGISTER_BYTES // dtype.itemsize, dividing)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(name=f"Lanes({dtype}, {count})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(
    context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any = None
) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    address = builder.gep(data, [arguments[1]])
    return address if pointee is None else builder.bitcast(address, pointee.as_pointer())


@intrinsic
def load(_: Any, array: Any, position: Any, width: Any) -> Any:
    """The lanes that start at a position."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return _Lanes(array.dtype, len(width))(array, types.intp, width), generate


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Write lanes at a position."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def spread(_: Any, array: Any, position: Any, width: Any) -> Any:
    """The element at a position, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        value = builder.load(_address(context, builder, signature, arguments))
        first = builder.insert_element(vector(ir.Undefined), value, cgutils.int32_t(0))
        from_first = ir.VectorType(cgutils.int32_t, vector.count)(None)
        return builder.shuffle_vector(first, first, from_first)

    return _Lanes(array.dtype, len(width))(array, types.intp, width), generate


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """``left * right + total``, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[0], arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return total(left, right, total), generate


@intrinsic
def zeros(_: Any, array: Any, width: Any) -> Any:
    """Lanes of zeros, of the array's type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return _Lanes(array.dtype, len(width))(array, width), generate


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, by folding them in half. Their number is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], lanes.count
        while count := count // 2:
            picks = ir.VectorType(cgutils.int32_t, count)
            halves = (picks(list(range(start, start + count))) for start in (0, count))
            vector = builder.fadd(
                *(builder.shuffle_vector(vector, vector, half) for half in halves)
            )
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.dtype(lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start fetching a position into the cache. A position outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, cgutils.int8_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = 0, 3, 1
        builder.call(function, [address, *map(cgutils.int32_t, (for_reading, keep_close, as_data))])

    return types.void(array, types.intp), generate


@compiled
def load_four(array: np.ndarray, position: int, stride: int, width: Width) -> Four:
    first, second = load(array, position, width), load(array, position + stride, width)
    position += 2 * stride
    return first, second, load(array, position, width), load(array, position + stride, width)


@compiled
def spread_four(array: np.ndarray, position: int, stride: int, width: Width) -> Four:
    first, second = spread(array, position, width), spread(array, position + stride, width)
    position += 2 * stride
    return first, second, spread(array, position, width), spread(array, position + stride, width)


@compiled
def add_to_four(factor: Lanes, four: Four, sums: Four) -> Four:
    """``factor * four + sums``, for each of the four."""
    return (
        multiply_add(factor, four[0], sums[0]),
        multiply_add(factor, four[1], sums[1]),
        multiply_add(factor, four[2], sums[2]),
        multiply_add(factor, four[3], sums[3]),
    )
