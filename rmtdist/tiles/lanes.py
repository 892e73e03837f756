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
QUICK_WHOLE_NUMBERS = "+avx2" in get_host_cpu_features()
"""Whether one instruction multiplies and adds pairs of int16, which outruns float32."""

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
    """``left * right + total``, lane by lane. Products of int16 go into int32, two to a lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if left.dtype == types.int16:
            wide = ir.VectorType(cgutils.int32_t, left.count)
            products = builder.mul(*(builder.sext(each, wide) for each in arguments[:2]))
            pairs = (_picked(builder, range(first, left.count, 2), products) for first in (0, 1))
            return builder.add(builder.add(*pairs), arguments[2])
        product = builder.fmul(arguments[0], arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return total(left, right, total), generate


@intrinsic
def zeros(_: Any, array: Any, width: Any) -> Any:
    """Lanes of zeros, for sums of products of this array's lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    whole = array.dtype == types.int16
    sums = _Lanes(types.int32, len(width) // 2) if whole else _Lanes(array.dtype, len(width))
    return sums(array, width), generate


def _picked(builder: Any, places: range, first: Any, second: Any = None) -> Any:
    picks = ir.VectorType(cgutils.int32_t, len(places))(list(places))
    return builder.shuffle_vector(first, second or first, picks)


def _add(builder: Any, left: Any, right: Any) -> Any:
    return (builder.add if left.type.element == cgutils.int32_t else builder.fadd)(left, right)


def _folded(builder: Any, vector: Any, count: int) -> Any:
    """Add the halves of a vector until ``count`` lanes are left."""
    while (half := vector.type.count // 2) >= count:
        halves = (_picked(builder, range(start, start + half), vector) for start in (0, half))
        vector = _add(builder, *halves)
    return vector


def _as_float(builder: Any, vector: Any) -> Any:
    if vector.type.element != cgutils.int32_t:
        return vector
    return builder.sitofp(vector, ir.VectorType(ir.FloatType(), vector.type.count))


def _float_type(lanes: _Lanes) -> Any:
    return types.float32 if lanes.dtype == types.int32 else lanes.dtype


@intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, as a float. Their number is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = _as_float(builder, _folded(builder, arguments[0], 1))
        return builder.extract_element(total, cgutils.int32_t(0))

    return _float_type(lanes)(lanes), generate


@intrinsic
def _four_sums(_: Any, four: Any) -> Any:
    """Four lanes that hold the `lane_sum` of each, in far fewer steps than one by one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def neighbours_added(*two: Any) -> Any:
            return _add(builder, *(_picked(builder, range(first, 8, 2), *two) for first in (0, 1)))

        a, b, c, d = (_folded(builder, v, 4) for v in cgutils.unpack_tuple(builder, arguments[0]))
        return _as_float(builder, neighbours_added(neighbours_added(a, b), neighbours_added(c, d)))

    return _Lanes(_float_type(four.dtype), 4)(four), generate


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


@compiled
def store_four(array: np.ndarray, position: int, stride: int, four: Four) -> None:
    store(array, position, four[0])
    store(array, position + stride, four[1])
    store(array, position + 2 * stride, four[2])
    store(array, position + 3 * stride, four[3])


@compiled
def two_by_four(
    left: np.ndarray,
    first: int,
    second: int,
    right: np.ndarray,
    start: int,
    coming: tuple[np.ndarray, int, int],
    width: Width,
) -> tuple[Lanes, Lanes]:
    """The products of two rows of ``left`` with four of ``right``, over the latter's length.

    Eight sums are the most that leave AVX2 registers for their factors. ``coming`` is an array,
    a position and a pace, which are fetched meanwhile.
    """
    (fetched, ahead, pace), length, nothing = coming, right.shape[1], zeros(left, width)
    a = b = (nothing, nothing, nothing, nothing)
    for f in range(0, length, len(width)):
        prefetch(fetched, ahead)
        ahead += pace
        four = load_four(right, start * length + f, length, width)
        a = add_to_four(load(left, first * left.shape[1] + f, width), four, a)
        b = add_to_four(load(left, second * left.shape[1] + f, width), four, b)
    return _four_sums(a), _four_sums(b)
