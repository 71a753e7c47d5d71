"""Blocks: matrices as a bare address and a row stride, which cost nothing to slice or pass on.

Under NUMBA_BOUNDSCHECK=1 a block also carries the ends of its array, and an access outside them raises IndexError.

An `@intrinsic` runs while its caller compiles. It receives a typing context (`_`) and the types of the arguments, and
returns a function that emits LLVM code. Its docstring says what a kernel gets by calling it.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from gnn_numba.kernels._numba.lowering import Context, Signature, cgutils
from gnn_numba.kernels.jit import CHECKED

ELEMENT = "is_element"
"""The attribute by which the counter knows a pointer to an array element."""
Definition: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]] | None
"""What an intrinsic returns: its signature and the function that emits it, or None for other argument types."""


class BlockType(types.Type):
    """Numba's type of a block."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Block({dtype})")


@register_model(BlockType)
class _BlockModel(models.StructModel):
    """How a block is stored."""

    def __init__(self, manager: object, block: BlockType) -> None:
        pointer = types.CPointer(block.dtype)
        ends = [("first", pointer), ("end", pointer)] if CHECKED else []
        super().__init__(manager, block, [("data", pointer), ("stride", types.intp), *ends])


def _block(
    context: Context, builder: ir.IRBuilder, kind: BlockType, data: ir.Value, stride: ir.Value, size: ir.Value
) -> ir.Value:
    """Emit a block over an array of `size` elements."""
    ends = (data, builder.gep(data, [size])) if CHECKED else ()
    return cgutils.make_anonymous_struct(builder, (data, stride, *ends), context.get_value_type(kind))


def _address(builder: ir.IRBuilder, block: ir.Value, i: ir.Value, j: ir.Value) -> ir.Value:
    """Emit the address of block[i, j], without any check."""
    data = builder.extract_value(block, 0)
    stride = builder.extract_value(block, 1)
    return builder.gep(data, [builder.add(builder.mul(i, stride), j)], inbounds=not CHECKED)


def address(context: Context, builder: ir.IRBuilder, place: Sequence[ir.Value], lanes: int = 1) -> ir.Value:
    """Emit the address of block[i, j : j + lanes], where `place` is (block, i, j), to read or write it."""
    pointer = _address(builder, *place)
    if CHECKED:
        before = builder.icmp_unsigned("<", pointer, builder.extract_value(place[0], 2))
        end = builder.gep(pointer, [cgutils.intp_t(lanes)])
        beyond = builder.icmp_unsigned(">", end, builder.extract_value(place[0], 3))
        with cgutils.if_unlikely(builder, builder.or_(before, beyond)):
            context.call_conv.return_user_exc(builder, IndexError, ("a kernel reached outside an array",))
    vars(pointer)[ELEMENT] = True
    return pointer


@intrinsic
def view(_: object, array: types.Type) -> Definition:
    """An array as a block. Leading axes are merged, and a vector is a row that repeats."""
    kind = BlockType(array.dtype)

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        fields = context.make_array(array)(context, builder, args[0])
        stride = cgutils.intp_t(0) if array.ndim == 1 else builder.extract_value(fields.shape, array.ndim - 1)
        return _block(context, builder, kind, fields.data, stride, fields.nitems)

    return (kind(array), emit) if array.layout == "C" else None


@intrinsic
def at(_: object, block: types.Type, i: types.Type, j: types.Type) -> Definition:
    """The block that starts at row i and column j: block[i:, j:]."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        return builder.insert_value(args[0], _address(builder, *args), 0)

    return block(block, types.intp, types.intp), emit


@intrinsic
def strided(_: object, block: types.Type, stride: types.Type) -> Definition:
    """The same corner with another row stride. Stride 0 repeats the first row."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        return builder.insert_value(args[0], args[1], 1)

    return block(block, types.intp), emit


@intrinsic
def stride_of(_: object, block: types.Type) -> Definition:
    """The distance between the rows of a block, in elements."""
    return types.intp(block), lambda context, builder, signature, args: builder.extract_value(args[0], 1)


@intrinsic
def get(_: object, block: types.Type, i: types.Type, j: types.Type) -> Definition:
    """Read block[i, j]."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        return builder.load(address(context, builder, args))

    return block.dtype(block, types.intp, types.intp), emit


@intrinsic
def put(_: object, block: types.Type, i: types.Type, j: types.Type, value: types.Type) -> Definition:
    """Set block[i, j] to `value`."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> None:
        builder.store(args[3], address(context, builder, args[:3]))

    return types.void(block, types.intp, types.intp, block.dtype), emit


def emit_prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    """Emit the instruction that starts loading what a void pointer points to."""
    flag = cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # to read, into all levels, as data


@intrinsic
def prefetch(_: object, block: types.Type, i: types.Type, j: types.Type) -> Definition:
    """Start loading block[i, j] into the cache."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> None:
        emit_prefetch(builder, builder.bitcast(_address(builder, *args), cgutils.voidptr_t))

    return types.void(block, types.intp, types.intp), emit


@intrinsic(prefer_literal=True)
def stack_indices(_: object, rows: types.Type, columns: types.Type) -> Definition:
    """An int32 block of constant shape on the caller's stack."""
    kind = BlockType(types.int32)

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        size = rows.literal_value * columns.literal_value
        data = cgutils.alloca_once(builder, cgutils.int32_t, size=size)
        return _block(context, builder, kind, data, cgutils.intp_t(columns.literal_value), cgutils.intp_t(size))

    return kind(rows, columns), emit
