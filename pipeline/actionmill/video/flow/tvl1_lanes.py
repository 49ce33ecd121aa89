"""Sixteen float32 values as one number, for numba kernels.

The compiler vectorises only long, plain loops. Spelling the vectors out lets a kernel visit
scattered blocks of pixels at full speed. LLVM maps them to the vectors that the CPU has.

numba checks only a kernel's own file when it reuses compiled code. After editing this one, delete
the `.nbi` files in `__pycache__`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes = Any  # exists only inside compiled code, where it takes + - * and /

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32 = ir.IntType(32)
_FAST = ("nnan", "ninf", "nsz", "contract")
_Typed = tuple[Any, Callable[..., Any]]  # a signature, and the function that emits its code
_intrinsic: Callable[[Callable[..., _Typed | None]], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _shuffle(builder: Any, vector: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(list(order)))


def _call(builder: Any, name: str, vectors: Sequence[Any]) -> Any:
    """One of LLVM's own functions."""
    vector = vectors[0].type
    kind = ir.FunctionType(vector, [vector] * len(vectors))
    full_name = f"llvm.{name}.v{vector.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), vectors)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    return _shuffle(builder, builder.insert_element(_VECTOR(None), number, _INT32(0)), [0] * LANES)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True)
    ]
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, _VECTOR.as_pointer())


@_intrinsic
def zeros(_: Any) -> _Typed:
    return _lanes(), lambda *_: _VECTOR(None)


@_intrinsic
def load(_: Any, array: Any, index: Any) -> _Typed:
    """The values that start at `index` of a contiguous float32 array. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _lanes(array, index), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> _Typed:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, index, _lanes), emit


@_intrinsic
def sqrt(_: Any, values: Any) -> _Typed:
    return _lanes(_lanes), lambda context, builder, signature, args: _call(builder, "sqrt", args)


@_intrinsic
def weigh_quarters(_: Any, values: Any, weights: Any) -> _Typed:
    """The weighted sum of the four groups of four lanes, as a tuple of four numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low, high = (
            [_shuffle(builder, each, half) for each in args] for half in (range(8), range(8, 16))
        )
        # Spelled out, so that it rounds alike whatever the width of the CPU's vectors.
        pairs = _call(builder, "fmuladd", [*low, builder.fmul(*high)])
        total = builder.fadd(
            _shuffle(builder, pairs, range(4)), _shuffle(builder, pairs, range(4, 8))
        )
        numbers = [builder.extract_element(total, _INT32(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, numbers)

    return types.UniTuple(types.float32, 4)(_lanes, _lanes), emit


def _define(function: Callable[..., Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Teach numba a function of two vectors, or of a vector and a number."""

    def result_type(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            _as_vector(context, builder, value, kind)
            for value, kind in zip(args, signature.args, strict=True)
        )
        return instruction(builder, left, right)

    type_callable(function)(lambda _: result_type)
    for operands in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
        lower_builtin(function, *operands)(emit)


def _choose(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(comparison, a, b, flags=_FAST), a, b, flags=_FAST
    )


def minimum(left: Lanes, right: Lanes) -> Lanes:
    raise NotImplementedError("for compiled code only")


def maximum(left: Lanes, right: Lanes) -> Lanes:
    raise NotImplementedError("for compiled code only")


_define(minimum, _choose("<"))
_define(maximum, _choose(">"))
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=_FAST))
