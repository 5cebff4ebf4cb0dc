"""The vector instructions that kernels use, which Numba has no words for. They honour NUMBA_BOUNDSCHECK."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.cpython.unsafe import numbers

CHUNK = 16  # items that are copied at once, so that arrays need this much room after them

leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros

_BYTE, _WORD, _LONG = map(ir.IntType, (8, 32, 64))


def _intrinsic(write: Callable[..., Any]) -> Any:
    """What kernels call, from a function that writes its LLVM code. Any argument but an array is an int64."""

    @wraps(write)
    def choose_types(_: Any, *given: Any) -> Any:
        kinds = [kind if isinstance(kind, types.Array) else types.int64 for kind in given]

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            pairs = zip(kinds, values, strict=True)
            args = (value if kind is types.int64 else (context, kind, value) for kind, value in pairs)
            return write(builder, *args) or _LONG(0)

        return types.int64(*kinds), generate

    return extending.intrinsic(choose_types)


def _vector_at(builder: Any, array: Any, index: Any, count: int) -> Any:
    """A pointer to `count` items from `array[index]` on."""
    context, kind, value = array
    fields = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for place in (index, builder.add(index, _LONG(count - 1))):
            cgutils.do_boundscheck(context, builder, place, fields.nitems)
    vector = ir.VectorType(ir.IntType(kind.dtype.bitwidth), count)
    return builder.bitcast(builder.gep(fields.data, [index]), vector.as_pointer())


def _repeat(builder: Any, value: Any, item: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(item, count)(None), builder.trunc(value, item), _WORD(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_WORD, count)(None))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@_intrinsic
def load8(builder: Any, data: Any, at: Any) -> Any:
    """The eight bytes at `data[at]`, little-endian."""
    return builder.bitcast(builder.load(_vector_at(builder, data, at, 8), align=1), _LONG)


@_intrinsic
def lowest64(builder: Any, array: Any, at: Any) -> Any:
    """The lowest of 64 int32 from `array[at]` on, where negative ones count as the highest."""
    items = builder.load(_vector_at(builder, array, at, 64), align=4)
    return builder.sext(_call(builder, "llvm.vector.reduce.umin.v64i32", _WORD, items), _LONG)


@_intrinsic
def copy_chunk(builder: Any, source: Any, start: Any, target: Any, at: Any) -> None:
    """Copy `CHUNK` items."""
    items = builder.load(_vector_at(builder, source, start, CHUNK), align=1)
    builder.store(items, _vector_at(builder, target, at, CHUNK), align=1)


@_intrinsic
def copy8_plus(builder: Any, source: Any, start: Any, base: Any, target: Any, at: Any) -> None:
    """Copy eight int32, each plus `base`."""
    items = builder.load(_vector_at(builder, source, start, 8), align=4)
    sums = builder.add(items, _repeat(builder, base, _WORD, 8))
    builder.store(sums, _vector_at(builder, target, at, 8), align=4)


@_intrinsic
def unpack20(builder: Any, value: Any, target: Any, at: Any) -> None:
    """Write as int32 the three fields of 20 bits above the two lowest bits, and one that means nothing."""
    words, shifts = ir.VectorType(_WORD, 4), ir.VectorType(_LONG, 4)([2, 22, 42, 62])
    fields = builder.trunc(builder.lshr(_repeat(builder, value, _LONG, 4), shifts), words)
    builder.store(builder.and_(fields, words([0xFFFFF] * 4)), _vector_at(builder, target, at, 4), align=4)


@_intrinsic
def prefetch(builder: Any, array: Any, byte_offset: Any) -> None:
    """Hint that this memory is needed soon. It never faults."""
    context, kind, value = array
    data = builder.bitcast(context.make_array(kind)(context, builder, value).data, _BYTE.as_pointer())
    address = builder.gep(data, [byte_offset])
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _WORD(0), _WORD(3), _WORD(1))
