"""SIMD vectors for numba kernels, which LLVM maps to the widest instructions that the processor has.

Rows are packed 64 to a word, and a word selects among 64 numbers in one step. Numba's own vectoriser does not find
that. A vector holds 8 words or 64 numbers, and takes the usual operators.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_jitable, register_model

from tlc.training.kernel import FAST_MATH

WORD = 64  # rows in a word, and numbers in a vector
BLOCK = 8  # words in a vector

intrinsic: Any = extending.intrinsic  # callers pass values, where the functions below take their types
# For functions that only kernels call. They get no Python wrapper, which is most of numba's compilation time.
subroutine: Any = register_jitable(error_model="numpy", fastmath=FAST_MATH)


class Vector(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        self.count = BLOCK if dtype == types.uint64 else WORD
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        super().__init__(
            manager, numba_type, ir.VectorType(manager.lookup(numba_type.dtype).get_value_type(), numba_type.count)
        )


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    numba_type = signature.args[0]
    array = context.make_array(numba_type)(context, builder, arguments[0])
    index = [
        context.cast(builder, value, source, types.intp)
        for value, source in zip(cgutils.unpack_tuple(builder, arguments[1]), signature.args[1], strict=True)
    ]
    item = cgutils.get_item_pointer(context, builder, numba_type, array, index)
    return builder.bitcast(item, context.get_value_type(Vector(numba_type.dtype)).as_pointer())


def _call_intrinsic(builder: Any, name: str, *values: Any) -> Any:
    numba_type = values[0].type
    function = ir.FunctionType(numba_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), values)


def _coerce_vector(context: Any, builder: Any, value: Any, source: Any, numba_type: Vector) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(numba_type), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, numba_type.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), numba_type.count), None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at a tuple of indices."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_vector_pointer(context, builder, signature, arguments), align=1)

    return Vector(array.dtype)(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_vector_pointer(context, builder, signature, arguments), align=1)

    return types.void(array, index, Vector(array.dtype)), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to load the cache line at a tuple of indices."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = _get_vector_pointer(context, builder, signature, arguments), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), flag(0), flag(2), flag(1)])

    return types.void(array, index), emit


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _coerce_vector(context, builder, arguments[0], number, signature.return_type)

    return Vector(number)(number), emit


@intrinsic
def where(_: Any, word: Any, ones: Any, zeros: Any) -> Any:
    """Lane by lane, `ones` where the word's bit is set and `zeros` elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), WORD)), *arguments[1:])

    return ones(types.uint64, ones, ones), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """From integers to floats, back with the fraction dropped, or between float32 and float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cast = builder.sitofp if isinstance(vector.dtype, types.Integer) else builder.fptosi
        if isinstance(vector.dtype, types.Float) and isinstance(dtype.instance_type, types.Float):
            cast = builder.fpext if dtype.instance_type == types.float64 else builder.fptrunc
        return cast(arguments[0], context.get_value_type(signature.return_type))

    return Vector(dtype.instance_type)(vector, dtype), emit


@intrinsic
def from_bfloat16(_: Any, vector: Any) -> Any:
    """Reads int16 lanes as the top halves of floats: `2 ** (lane / 128 - 127)`, linear between powers of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), WORD)
        shifted = builder.shl(builder.zext(arguments[0], integers), ir.Constant(integers, [16] * WORD))
        return builder.bitcast(shifted, context.get_value_type(signature.return_type))

    return Vector(types.float32)(vector), emit


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call_intrinsic(builder, f"llvm.sqrt.v{WORD}f32", arguments[0])

    return vector(vector), emit


@intrinsic
def count_trailing_zeros(_: Any, word: Any) -> Any:
    """The position of a word's lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit


def _make_binary_intrinsic(instruction: Any, returns_mask: bool = False) -> Any:
    """An operation on a vector and a second vector or a number."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            second = _coerce_vector(context, builder, arguments[1], right, left)
            result = instruction(builder, arguments[0], second, isinstance(left.dtype, types.Float))
            return builder.bitcast(result, ir.IntType(WORD)) if returns_mask else result

        return (types.uint64 if returns_mask else left)(left, right), emit

    return apply


def _overload_operator(symbol: Any, on_integers: str, on_floats: str = "") -> None:
    apply = _make_binary_intrinsic(
        lambda builder, a, b, floats: getattr(builder, on_floats if floats else on_integers)(a, b)
    )
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


_overload_operator(operator.add, "add", "fadd")
_overload_operator(operator.sub, "sub", "fsub")
_overload_operator(operator.mul, "mul", "fmul")
_overload_operator(operator.truediv, "sdiv", "fdiv")
_overload_operator(operator.and_, "and_")
_overload_operator(operator.or_, "or_")
_overload_operator(operator.xor, "xor")
_overload_operator(operator.lshift, "shl")
_overload_operator(operator.rshift, "lshr")

maximum = _make_binary_intrinsic(lambda builder, a, b, _: builder.select(builder.fcmp_ordered(">", a, b), a, b))
equal = _make_binary_intrinsic(lambda builder, a, b, _: builder.icmp_signed("==", a, b), returns_mask=True)
