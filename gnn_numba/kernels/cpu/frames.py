"""Frames: a routine's arguments in memory, so that it can be called with one address.

A parallel loop can capture a frame, but not nested tuples. A frame that is kept in an array can be run again without
Numba's looking at each argument, which takes longer than many a small kernel. `memory.py` explains `@intrinsic`.
"""

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from gnn_numba.kernels._numba.lowering import Context, Signature, cgutils
from gnn_numba.kernels.cpu.memory import Definition

FRAME_WORDS = 512
"""The length of an int64 array that has room for any kernel's frame."""


class FrameType(types.Type):
    """Numba's type of a frame."""

    def __init__(self, content: types.Type) -> None:
        self.content = content
        super().__init__(f"Frame({content})")

    @property
    def mangling_args(self) -> tuple[str, tuple[types.Type]]:
        """How the type is spelled in the names of compiled functions."""
        return "Frame", (self.content,)


register_model(FrameType)(models.OpaqueModel)


def _borrowed(context: Context, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    """Emit the value with no reference count on its arrays. Whoever keeps the frame must keep those alive."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        for k, member in enumerate(kind):
            part = _borrowed(context, builder, member, builder.extract_value(value, k))
            value = builder.insert_value(value, part, k)
    return value


@intrinsic
def pack(_: object, value: types.Type) -> Definition:
    """Put a value on the stack, and return its frame."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        content = _borrowed(context, builder, value, args[0]) if context.enable_nrt else args[0]
        return builder.bitcast(cgutils.alloca_once_value(builder, content), cgutils.voidptr_t)

    return FrameType(value)(value), emit


def _content(context: Context, builder: ir.IRBuilder, frame: FrameType, address: ir.Value) -> ir.Value:
    """Emit a pointer to what a frame at this address holds."""
    return builder.bitcast(address, context.get_value_type(frame.content).as_pointer())


@intrinsic
def unpack(_: object, frame: types.Type) -> Definition:
    """The value that `pack` put in a frame."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> ir.Value:
        return builder.load(_content(context, builder, frame, args[0]))

    return frame.content(frame), emit


def _entry_type(context: Context) -> ir.FunctionType:
    """The type that all routines of a chunk's number and a frame have in common."""
    return context.call_conv.get_function_type(types.none, (types.intp, types.voidptr))


@intrinsic
def keep(typing: Context, kept: types.Type, routine: types.Type, frame: types.Type) -> Definition:
    """Store the call `routine(·, frame)` in an array of FRAME_WORDS: the routine's address, and then the frame."""
    call = typing.resolve_function_type(routine, (types.intp, frame), {})

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> None:
        assert context.get_abi_sizeof(context.get_value_type(frame.content)) <= 8 * (FRAME_WORDS - 1)
        entry = ir.Function(builder.module, _entry_type(context), builder.module.get_unique_name("chunk"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        context.get_function(routine, call)(inner, context.call_conv.get_arguments(entry))
        context.call_conv.return_native_none(inner)

        words = context.make_array(kept)(context, builder, args[0]).data
        builder.store(builder.ptrtoint(entry, words.type.pointee), words)
        copy = _content(context, builder, frame, builder.gep(words, [cgutils.intp_t(1)]))
        builder.store(builder.load(_content(context, builder, frame, args[2])), copy)

    return types.void(kept, routine, frame), emit


@intrinsic
def call_kept(_: object, kept: types.Type, chunk: types.Type) -> Definition:
    """Make the call that `keep` has stored, for one chunk."""

    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]) -> None:
        words = context.make_array(kept)(context, builder, args[0]).data
        entry = builder.inttoptr(builder.load(words), _entry_type(context).as_pointer())
        frame = builder.bitcast(builder.gep(words, [cgutils.intp_t(1)]), cgutils.voidptr_t)
        context.call_conv.call_function(builder, entry, types.none, (types.intp, types.voidptr), (args[1], frame))

    return types.void(kept, types.intp), emit
