"""An explicit SIMD vector for Numba, with arithmetic operators.

A vector may span several registers; LLVM splits it, which unrolls the code for free. A scalar
operand is converted to the vector's own type, so a literal never promotes float32.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from partwise.kernels.host import PANEL_BYTES, REGISTER_BYTES

Value = Any  # an LLVM value
Lowering = tuple[Any, Callable[..., Value]]  # a signature, and the code that implements it

I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: types.Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def builtin(function: Callable[..., Any]) -> Any:
    """An intrinsic that sees its constant arguments, such as lane counts, as literals."""
    return intrinsic(prefer_literal=True)(function)


# Pieces of LLVM code.


def shuffle(builder: Any, first: Value, second: Value, lanes: Sequence[int]) -> Value:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(lanes))(list(lanes)))


def pick(builder: Any, vector: Value, lanes: Sequence[int]) -> Value:
    return shuffle(builder, vector, vector.type(ir.Undefined), lanes)


def splat(builder: Any, scalar: Value, lanes: int) -> Value:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return pick(builder, one, [0] * lanes)


def call(builder: Any, name: str, result: Any, *arguments: Value) -> Value:
    """Call an LLVM intrinsic; `{}` in its name stands for the vector type that it works on."""
    vector = result if isinstance(result, ir.VectorType) else arguments[0].type
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def convert(builder: Any, vector: Value, element: Any) -> Value:
    """Change a vector's floating-point precision."""
    if vector.type.element == element:
        return vector
    change = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return change(vector, ir.VectorType(element, vector.type.count))


def lanes_below(builder: Any, count: Value, lanes: int) -> Value:
    """The mask of lanes 0 to count - 1, for any 64-bit count."""
    for comparison, limit in ((">", lanes), ("<", 0)):
        beyond = builder.icmp_signed(comparison, count, count.type(limit))
        count = builder.select(beyond, count.type(limit), count)
    numbers = ir.VectorType(I32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, splat(builder, builder.trunc(count, I32), lanes))


def as_vector(context: Any, builder: Any, value: Value, kind: Any, vector: Vector) -> Value:
    if isinstance(kind, Vector):
        return value
    return splat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


# Operators.


def define(
    function: Callable[..., Any], emit: Callable[..., Value], *, compares: bool = False
) -> None:
    """Make a function of two operands work lane by lane, with a scalar on either side."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: Sequence[Any], keywords: Any) -> Any:
            vectors = {kind for kind in operands if isinstance(kind, Vector)}
            if len(vectors) != 1:
                return None
            vector = vectors.pop()
            result = Vector(types.boolean, vector.lanes) if compares else vector
            return result(*map(types.unliteral, operands))

    def lower(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(as_vector(context, builder, *pair, vector) for pair in pairs))

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


def _arithmetic(instruction: str) -> Callable[..., Value]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Value]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    define(getattr(operator, _name), _arithmetic(_instruction))
    define(getattr(operator, "i" + _name), _arithmetic(_instruction))
for _name, _symbol in {"gt": ">", "lt": "<", "eq": "=="}.items():
    define(getattr(operator, _name), _comparison(_symbol), compares=True)


# Widths, as compile-time constants.


def _width(size: int) -> Any:
    def lanes(typing: Any, array: Any) -> Lowering:
        count = size * 8 // array.dtype.bitwidth
        return types.literal(count)(array), lambda context, *_: cgutils.intp_t(count)

    return builtin(lanes)


register_lanes = _width(REGISTER_BYTES)
panel_lanes = _width(PANEL_BYTES)
wide_lanes = _width(8 * REGISTER_BYTES)  # enough independent sums to hide an FMA's latency


# Making vectors, and taking them apart.


@builtin
def zeros(typing: Any, array: Any, lanes: Any) -> Lowering:
    """A vector of zeros of the array's type."""
    vector = Vector(array.dtype, lanes.literal_value)
    return vector(array, lanes), lambda context, *_: context.get_value_type(vector)(None)


@builtin
def filled(typing: Any, number: Any, lanes: Any) -> Lowering:
    """A vector with `number` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        return splat(builder, arguments[0], lanes.literal_value)

    return Vector(number, lanes.literal_value)(number, lanes), emit


@builtin
def cast(typing: Any, vector: Vector, array: Any) -> Lowering:
    """The vector in the array's precision."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        return convert(builder, arguments[0], context.get_value_type(array.dtype))

    return Vector(array.dtype, vector.lanes)(vector, array), emit


@builtin
def between(typing: Any, start: Any, stop: Any, lanes: Any) -> Lowering:
    """The mask that is true from lane `start` up to lane `stop`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        before, upto = (lanes_below(builder, end, lanes.literal_value) for end in arguments[:2])
        return builder.and_(builder.not_(before), upto)

    return Vector(types.boolean, lanes.literal_value)(types.intp, types.intp, lanes), emit


@builtin
def repeat(typing: Any, vector: Vector, times: Any) -> Lowering:
    """Copies of a vector, end to end."""
    lanes = list(range(vector.lanes)) * times.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        return pick(builder, arguments[0], lanes)

    return Vector(vector.dtype, len(lanes))(vector, times), emit


def _fold(builder: Any, vector: Value, segments: int) -> Value:
    while (length := vector.type.count // segments) > 1:
        lower = [lane for lane in range(vector.type.count) if lane % length < length // 2]
        upper = [lane + length // 2 for lane in lower]
        vector = builder.fadd(pick(builder, vector, lower), pick(builder, vector, upper))
    return vector


@builtin
def segment_sums(typing: Any, vector: Vector, segments: Any) -> Lowering:
    """Cut a vector into equal segments, and sum each into one lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        return _fold(builder, arguments[0], segments.literal_value)

    return Vector(vector.dtype, segments.literal_value)(vector, segments), emit


@builtin
def total(typing: Any, vector: Vector) -> Lowering:
    """The sum of all lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        return builder.extract_element(_fold(builder, arguments[0], 1), I32(0))

    return vector.dtype(vector), emit


@builtin
def mix(typing: Any, amounts: Any, segments: Vector) -> Lowering:
    """The sum of a vector's equal segments, each times one of a tuple of `amounts`."""
    length = segments.lanes // len(amounts)
    times, plus = _arithmetic("fmul"), _arithmetic("fadd")

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        result = None
        for i, amount in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            segment = pick(builder, arguments[1], range(i * length, (i + 1) * length))
            term = times(builder, splat(builder, amount, length), segment)
            result = term if result is None else plus(builder, result, term)
        return result

    return Vector(segments.dtype, length)(amounts, segments), emit
