"""A 64-byte vector for compiled loops: 16 float32 or 8 float64 lanes.

BLAS repacks a matrix before it multiplies, which costs more than a thin product itself, and
numba does not keep a short row in a register unaided. These few operations let a loop do so.
They are plain LLVM vector code, which is lowered to whatever the processor has.

Positions count elements from the start of a C-contiguous array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_BYTES = 64


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = LANE_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_type = signature.args[0]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The lanes that start at a position."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """Write lanes at a position."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def spread(_: Any, array: Any, position: Any) -> Any:
    """The element at a position, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = _address(context, builder, signature, arguments)
        value = builder.load(builder.bitcast(address, vector.element.as_pointer()))
        first = builder.insert_element(vector(ir.Undefined), value, cgutils.int32_t(0))
        return builder.shuffle_vector(
            first, first, ir.VectorType(cgutils.int32_t, vector.count)(None)
        )

    return _Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """``left * right + total``, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(arguments[0], arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return total(left, right, total), generate


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start fetching a position into the cache. A position outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = 0, 3, 1
        builder.call(function, [address, *map(cgutils.int32_t, (for_reading, keep_close, as_data))])

    return types.void(array, types.intp), generate
