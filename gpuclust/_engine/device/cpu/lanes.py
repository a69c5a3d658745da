"""Lanes: a SIMD vector as a Numba type, the CPU's counterpart of a warp.

Arithmetic and comparisons work lane by lane, and a scalar operand is broadcast in the lanes' own precision. Nothing
is reordered or fused unless written so, and LLVM splits the vector into whatever registers the processor has.

Each function under ``@intrinsic`` is one operation for compiled code. Numba calls it with the *types* of the arguments.
It returns the operation's signature, written ``result(arguments)``, and a function that emits the LLVM instructions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = binding.get_host_cpu_features().flatten() if _CHOSEN is None else _CHOSEN
LANES = 32 if "+avx512f" in _FEATURES else 8
"""The rows in a vector. With four columns at a time these fill the arithmetic units, and float64 fits the registers."""

intrinsic: Any = extending.intrinsic  # Callers leave out the first parameter, which would puzzle a type checker.

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes of {dtype}")


MASK = Lanes(types.boolean)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Returns the value as a vector, in which a scalar is repeated."""
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, LANES), None))


def _shared(*kinds: Any) -> Lanes | None:
    """Returns the lane type of these operands, or None if they have none or several."""
    found = {kind for kind in kinds if isinstance(kind, Lanes)}
    return found.pop() if len(found) == 1 else None


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    lanes = _shared(*kinds)
    assert lanes is not None
    return [_spread(context, builder, value, kind, lanes) for value, kind in zip(values, kinds, strict=True)]


def _call(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    signature = ir.FunctionType(vector, [arg.type for arg in args])
    suffix = f"v{LANES}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), args)


def _is_float(value: Any) -> bool:
    return not isinstance(value.type.element, ir.IntType)


def _compare(builder: Any, symbol: str, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(symbol, a, b) if _is_float(a) else builder.icmp_signed(symbol, a, b)


def _binary(function: Any, emit: Callable[..., Any], result: Lanes | None = None) -> None:
    """Teaches Numba a function of two operands, of which one or both are lanes."""

    @type_callable(function)
    def _(_context: Any) -> Any:
        return lambda a, b: (result or lanes) if (lanes := _shared(a, b)) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, args))

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, "f" * _is_float(a) + name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: _compare(builder, symbol, a, b)


def minimum(a: Any, b: Any) -> Any:
    """The lesser value in each lane. It exists only in compiled code."""


def maximum(a: Any, b: Any) -> Any:
    """The greater value in each lane. It exists only in compiled code."""


for _function, _name in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
}.items():
    _binary(_function, _arithmetic(_name))
for _symbol, _name in {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}.items():
    _binary(getattr(operator, _name), _comparison(_symbol), MASK)
_binary(operator.and_, ir.IRBuilder.and_)
_binary(operator.or_, ir.IRBuilder.or_)
_binary(operator.lshift, ir.IRBuilder.shl)
_binary(operator.rshift, ir.IRBuilder.ashr)
_binary(minimum, lambda builder, a, b: builder.select(_compare(builder, "<", a, b), a, b))
_binary(maximum, lambda builder, a, b: builder.select(_compare(builder, ">", a, b), a, b))


@intrinsic
def absolute(_: Any, x: Any) -> Any:
    return x(x), lambda context, builder, signature, args: _call(builder, "fabs", *args)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return x(x), lambda context, builder, signature, args: _call(builder, "sqrt", *args)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "fma", *_operands(context, builder, signature.args, args))

    return (lanes := _shared(a, b, c)) and lanes(a, b, c), emit


@intrinsic
def scalar_fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, a, a), lambda context, builder, signature, args: builder.fma(*args)


@intrinsic
def select(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """The lanes of a where the mask is true, and those of b elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], *_operands(context, builder, signature.args[1:], args[1:]))

    return (lanes := _shared(a, b)) and lanes(mask, a, b), emit


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """The value in every lane, in the element type of a pointer or of other lanes."""
    lanes = Lanes(like.dtype)
    return lanes(like, value), lambda context, builder, _, args: _spread(context, builder, args[1], value, lanes)


@intrinsic
def lane_numbers(_: Any) -> Any:
    """The integers 0, 1, 2 and so on, one to a lane."""
    numbers = ir.Constant(ir.VectorType(_I32, LANES), list(range(LANES)))
    return Lanes(types.int32)(), lambda *_: numbers


def _address(context: Any, builder: Any, pointer: Any, offset: Any, lanes: Lanes) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), context.get_value_type(lanes).as_pointer())


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    lanes = Lanes(pointer.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, args[0], args[1], lanes), align=1)

    return lanes(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    lanes = Lanes(pointer.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vector = _spread(context, builder, args[2], value, lanes)
        builder.store(vector, _address(context, builder, args[0], args[1], lanes), align=1)

    return types.none(pointer, types.intp, lanes if isinstance(value, Lanes) else value), emit


@intrinsic
def prefetch(_: Any, pointer: Any, offset: Any) -> Any:
    """Asks the processor to fetch this element into every level of its data cache, to be read soon."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.none(pointer, types.intp), emit


@intrinsic
def widen(_: Any, x: Any) -> Any:
    """The lanes in float64."""
    wide = Lanes(types.float64)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return args[0] if x == wide else builder.fpext(args[0], context.get_value_type(wide))

    return wide(x), emit


@intrinsic
def narrow(_: Any, like: Any, x: Any) -> Any:
    """Float64 lanes in the element type of a pointer or of other lanes."""
    lanes = Lanes(like.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return args[1] if x == lanes else builder.fptrunc(args[1], context.get_value_type(lanes))

    return lanes(like, x), emit


@intrinsic
def reinterpret(_: Any, x: Any) -> Any:
    """Float lanes as integer lanes with the same bits, and back."""
    other = Lanes(getattr(types, f"{'int' if x.dtype in types.real_domain else 'float'}{x.dtype.bitwidth}"))
    return other(x), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(other))


@intrinsic
def ones_in(_: Any, words: Any, like: Any) -> Any:
    """The count of set bits in each lane, as float lanes like those given."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.sitofp(_call(builder, "ctpop", args[0]), context.get_value_type(like))

    return like(words, like), emit


@intrinsic
def is_single(_: Any, x: Any) -> Any:
    """Whether lanes or a pointer hold 32-bit values. This is a constant, so only one branch on it is compiled."""
    return types.boolean(x), lambda *_: ir.IntType(1)(x.dtype.bitwidth == 32)


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum over the lanes, in a fixed order."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, count = args[0], LANES
        while count := count // 2:
            picks = (ir.Constant(ir.VectorType(_I32, count), list(range(at, at + count))) for at in (0, count))
            vector = _arithmetic("add")(builder, *(builder.shuffle_vector(vector, vector, pick) for pick in picks))
        return builder.extract_element(vector, _I32(0))

    return x.dtype(x), emit


@intrinsic
def lowest(_: Any, x: Any) -> Any:
    """The minimum over the lanes, none of them NaN."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, (kind, flags) = args[0].type, ("fmin", ("nnan",)) if _is_float(args[0]) else ("smin", ())
        name = f"llvm.vector.reduce.{kind}.v{LANES}{vector.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector.element, [vector]), name)
        return builder.call(function, args, fastmath=flags)

    return x.dtype(x), emit


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """The mask as an integer whose lowest bit is lane 0. It is therefore true if any lane is."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), _I64)

    return types.int64(MASK), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """The bit pattern of a non-negative float."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(value.bitwidth)), _I64)

    return types.int64(value), emit


@intrinsic
def add_atomically(_: Any, pointer: Any, offset: Any, amount: Any) -> Any:
    """Adds to an int64 that threads share, and returns what it held."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "monotonic")

    return types.int64(pointer, types.intp, types.int64), emit


@intrinsic
def add_pair_products(_: Any, sums: Any, a: Any, b: Any) -> Any:
    """Int32 sums plus the dot products of words that hold two int16 each. On x86 that is one or two instructions."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, *words = _operands(context, builder, signature.args, args)
        halves, wide = (ir.VectorType(ir.IntType(width), 2 * LANES) for width in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(word, halves), wide) for word in words))
        picks = (ir.Constant(total.type, list(range(half, 2 * LANES, 2))) for half in (0, 1))
        return builder.add(total, builder.add(*(builder.shuffle_vector(products, products, pick) for pick in picks)))

    return sums(sums, a, b), emit


@intrinsic
def to_real(_: Any, like: Any, x: Any) -> Any:
    """Integer lanes in the element type of a pointer or of other lanes."""
    lanes = Lanes(like.dtype)
    return lanes(like, x), lambda context, builder, _, args: builder.sitofp(args[1], context.get_value_type(lanes))
