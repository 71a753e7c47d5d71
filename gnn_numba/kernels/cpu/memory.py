"""Blocks: matrices as a bare address and a row stride, which cost nothing to slice or pass on."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model


class BlockType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Block({dtype})")


@register_model(BlockType)
class _BlockModel(models.StructModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        super().__init__(manager, block, [("data", types.CPointer(block.dtype)), ("stride", types.intp)])


class FrameType(types.Type):
    """The address of a value on the stack."""

    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"Frame({content})")

    @property
    def mangling_args(self) -> Any:
        return "Frame", (self.content,)


register_model(FrameType)(models.OpaqueModel)


def _block(context: Any, builder: Any, kind: BlockType, data: Any, stride: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, (data, stride), context.get_value_type(kind))


def address(builder: Any, block: Any, i: Any, j: Any) -> Any:
    """Emit the address of block[i, j]."""
    data, stride = cgutils.unpack_tuple(builder, block, 2)
    return builder.gep(data, [builder.add(builder.mul(i, stride), j)], inbounds=True)


@intrinsic
def view(_: Any, array: Any) -> Any:
    """An array as a block. Leading axes are merged, and a vector is a row that repeats."""
    kind = BlockType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        fields = context.make_array(array)(context, builder, args[0])
        stride = cgutils.intp_t(0) if array.ndim == 1 else builder.extract_value(fields.shape, array.ndim - 1)
        return _block(context, builder, kind, fields.data, stride)

    return (kind(array), emit) if array.layout == "C" else None


@intrinsic
def at(_: Any, block: Any, i: Any, j: Any) -> Any:
    """block[i:, j:]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _block(context, builder, block, address(builder, *args), builder.extract_value(args[0], 1))

    return block(block, types.intp, types.intp), emit


@intrinsic
def strided(_: Any, block: Any, stride: Any) -> Any:
    """The same corner with another row stride. Stride 0 repeats the first row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_value(args[0], args[1], 1)

    return block(block, types.intp), emit


@intrinsic
def stride_of(_: Any, block: Any) -> Any:
    return types.intp(block), lambda context, builder, signature, args: builder.extract_value(args[0], 1)


@intrinsic
def get(_: Any, block: Any, i: Any, j: Any) -> Any:
    """block[i, j]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(builder, *args))

    return block.dtype(block, types.intp, types.intp), emit


@intrinsic
def put(_: Any, block: Any, i: Any, j: Any, value: Any) -> Any:
    """block[i, j] = value"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], address(builder, *args[:3]))

    return types.void(block, types.intp, types.intp, block.dtype), emit


@intrinsic
def prefetch(_: Any, block: Any, i: Any, j: Any) -> Any:
    """Start loading block[i, j] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address(builder, *args), cgutils.voidptr_t), flag(0), flag(3), flag(1)])

    return types.void(block, types.intp, types.intp), emit


@intrinsic(prefer_literal=True)
def stack_indices(_: Any, rows: Any, columns: Any) -> Any:
    """An int32 block of constant shape on the caller's stack."""
    kind = BlockType(types.int32)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, cgutils.int32_t, size=rows.literal_value * columns.literal_value)
        return _block(context, builder, kind, data, cgutils.intp_t(columns.literal_value))

    return kind(rows, columns), emit


@intrinsic
def pack(_: Any, value: Any) -> Any:
    """Put a value on the stack. A parallel loop cannot capture nested tuples, but it can capture this."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, args[0]), cgutils.voidptr_t)

    return FrameType(value)(value), emit


@intrinsic
def unpack(_: Any, frame: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(args[0], context.get_value_type(frame.content).as_pointer()))

    return frame.content(frame), emit
