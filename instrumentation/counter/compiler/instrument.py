"""Add the counting to a function's LLVM code, after it is lowered and before it is optimised.

Each basic block gains an increment by the prices of its instructions. The increments go to local variables, which
LLVM keeps in registers, and from there to the tally when the function returns. On a traced target, each access to
array elements is also queued for the simulated cache.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from gnn_numba.kernels.cpu.activation import LEAF

from .. import tally
from ..tally import Site
from . import linalg, loops, prices
from .elements import Elements
from .prices import FREE, WORD, Access, Amount, Price

MARK = "gnn_counted"
"""Part of the name of every function that counts for itself."""
_ROW = WORD.as_pointer()
_COPIES = ("llvm.memcpy", "llvm.memmove")
_ALLOCATORS = ("NRT_MemInfo_alloc_aligned", "NRT_MemInfo_alloc_safe_aligned")
_SIZE_ARGUMENT = {"NRT_MemInfo_alloc": 0, "NRT_MemInfo_new_varsize": 0, "NRT_MemInfo_varsize_alloc": 1}
_SIZE_ARGUMENT["NRT_MemInfo_varsize_realloc"] = 1
"""Which argument is the size in bytes, by how the names of Numba's allocating functions start."""
_SIMULATOR = "gnn.cache."


class Origin(NamedTuple):
    """What in the source an instruction was emitted for."""

    site: Site | None = None  # None in library code
    is_subtraction: bool = False
    muted: bool = False  # the operation as a whole has a price
    loops_count: bool = True  # each jump back is an iteration of a loop that Numba has emitted
    pointers_are_free: bool = False  # the C functions that it calls through pointers do no arithmetic


class Builder(ir.IRBuilder):
    """Notes the origin of each instruction."""

    origin = Origin()

    def _insert(self, instruction: ir.Instruction) -> None:
        instruction.origin = self.origin
        super()._insert(instruction)

    def charge(self, price: Price) -> None:
        """Count this whenever control passes here."""
        self.add(WORD(0), WORD(0)).price = price

    def lend_row(self) -> None:
        """Make this site's row the current one, for the call through Python or through a pointer that follows."""
        self.add(WORD(0), WORD(0)).lends_row = True

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Count nothing for what is emitted within, nor for what that calls."""
        before = self.origin
        self.origin = before._replace(muted=True)
        try:
            yield
        finally:
            self.origin = before


def symbol(module: ir.Module, name: str, kind: ir.Type) -> ir.GlobalVariable:
    """A variable that is defined outside the module."""
    return module.globals.get(name) or ir.GlobalVariable(module, kind, name)


def call_simulator(builder: ir.IRBuilder, name: str, *args: ir.Value) -> None:
    """Emit a call of one of the functions that `cache/tracking.py` gives a name to."""
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in args])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, _SIMULATOR + name), args)


def _enqueue(module: ir.Module) -> ir.Function:
    """The module's own function that puts an access in the tally's queue, and has a full queue worked off."""
    name = _SIMULATOR + "enqueue"
    if name in module.globals:
        return module.globals[name]
    length, width = tally.queue.shape
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [WORD] * width), name)
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    queued = symbol(module, tally.QUEUED, WORD)
    queue = symbol(module, tally.QUEUE, ir.ArrayType(ir.ArrayType(WORD, width), length))
    place = builder.load(queued)
    for column, value in enumerate(function.args):
        builder.store(value, builder.gep(queue, [WORD(0), place, WORD(column)]))
    builder.store(builder.add(place, WORD(1)), queued)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", place, WORD(length - 1))):
        call_simulator(builder, "catch_up")
    builder.ret_void()
    return function


def _callee_name(instruction: ir.Instruction) -> str:
    """The name of the function that an instruction calls. Empty if it is no call, or a call through a pointer."""
    callee = getattr(instruction, "callee", None)
    return callee.name if isinstance(callee, ir.Function) else ""


def _calls_counted_code(instruction: ir.Instruction) -> bool:
    name = _callee_name(instruction)
    if not name or name.startswith(LEAF):
        return False
    return MARK in name or not instruction.callee.is_declaration


class _Function:
    """Adds the counting to one function."""

    def __init__(self, function: ir.Function, context: Any) -> None:
        self.function = function
        self.context = context
        self.traced = context.owner.traced
        self.elements = Elements(function)
        self.ends_of_passes = loops.jumping_back(function)
        self.builder = ir.IRBuilder(function.entry_basic_block)
        self.variables: dict[tuple[Site | None, int], ir.Value] = {}
        """The local variable that adds up each column of each site's row."""
        self.changes_current = False
        self.site: Site | None = getattr(function, "site", None)
        """That of the function's first line, if it is a user's."""

        module = function.module
        self.current = symbol(module, tally.CURRENT, _ROW)
        self.nowhere = symbol(module, tally.NOWHERE, WORD)
        self.preamble = ir.IRBuilder(ir.Block(function, "counters"))
        self.callers_row = self.preamble.load(self.current)
        self.is_muted = self.preamble.icmp_unsigned("==", self.callers_row, self.nowhere)

    def add_counting(self) -> None:
        """Change the function in place."""
        for block, instructions in [(block, list(block.instructions)) for block in self.function.blocks]:
            self._count_block(block, instructions)
        self._flush_at_returns()
        # The entry block keeps its place, as LLVM needs for the variables in it.
        self.function.entry_basic_block.instructions[:0] = self.preamble.block.instructions

    def _count_block(self, block: ir.Block, instructions: list[ir.Instruction]) -> None:
        """Amounts that are known now are added once for the block. The others are added where they arise."""
        known: Counter[tuple[Site | None, int]] = Counter()
        last = getattr(block.terminator, "origin", Origin())
        if block in self.ends_of_passes and last.loops_count and not last.muted:
            known[last.site, tally.ITERATIONS] = 1
        for instruction in instructions:
            origin = getattr(instruction, "origin", Origin())
            if self.traced and _callee_name(instruction) in _ALLOCATORS:
                self.builder.position_after(instruction)
                call_simulator(self.builder, "allocated", self.builder.ptrtoint(instruction, WORD))
            if _calls_counted_code(instruction) or hasattr(instruction, "lends_row"):
                self._set_current_row(instruction, origin)
            elif not origin.muted:
                price = self._price(instruction, origin)
                for column, amount in price.amounts():
                    if isinstance(amount, ir.Value):
                        self.builder.position_before(instruction)
                        self._add((origin.site, column), amount)
                    elif amount:
                        known[origin.site, column] += amount
                if self.traced:
                    self._trace(instruction, origin, (*price.reads, *price.writes))
        self.builder.position_before(block.terminator)
        for key, amount in known.items():
            self._add(key, amount)

    def _unless_muted(self, row: ir.Value) -> ir.Value:
        """This row, or `nowhere` if the function was called as part of something that has a price as a whole."""
        return self.builder.select(self.is_muted, self.nowhere, row)

    def _row(self, site: Site | None) -> ir.Value:
        if site is None:
            return self.callers_row
        return self._unless_muted(WORD(tally.address_of(site)).inttoptr(_ROW))

    def _set_current_row(self, instruction: ir.Instruction, origin: Origin) -> None:
        self.changes_current = True
        self.builder.position_before(instruction)
        self.builder.store(self.nowhere if origin.muted else self._row(origin.site), self.current)

    def _add(self, key: tuple[Site | None, int], amount: Amount) -> None:
        if key not in self.variables:
            self.variables[key] = self.preamble.alloca(WORD)
            self.preamble.store(WORD(0), self.variables[key])
        self._increase(self.variables[key], prices.as_word(amount))

    def _increase(self, pointer: ir.Value, amount: ir.Value) -> None:
        self.builder.store(self.builder.add(self.builder.load(pointer), amount), pointer)

    def _price(self, instruction: ir.Instruction, origin: Origin) -> Price:
        if isinstance(instruction, ir.CallInstr):
            return self._price_of_call(instruction, origin)
        if isinstance(instruction, ir.LoadInstr):
            return Price(reads=self._accesses(instruction.operands[0], instruction.type))
        if isinstance(instruction, ir.StoreInstr):
            value, pointer = instruction.operands
            return Price(writes=self._accesses(pointer, value.type))
        return getattr(instruction, "price", None) or prices.of_instruction(instruction, origin.is_subtraction)

    def _accesses(self, pointer: ir.Value, size: ir.Type | ir.Value) -> tuple[Access, ...]:
        """The access to so many bytes, or to a value of this type, if the pointer leads to array elements."""
        if pointer not in self.elements:
            return ()
        return (Access(pointer, self.context.get_abi_sizeof(size) if isinstance(size, ir.Type) else size),)

    def _price_of_call(self, call: ir.CallInstr, origin: Origin) -> Price:
        name = _callee_name(call)
        if name.startswith(_SIMULATOR) or (not name and origin.pointers_are_free):
            return FREE
        if name in linalg.ROUTINES:
            self.builder.position_before(call)
            return linalg.price(self.builder, name, call.args)
        for start, argument in _SIZE_ARGUMENT.items():
            if name.startswith(start):
                return Price(allocations=1, bytes_allocated=call.args[argument])
        if name.startswith(_COPIES):
            destination, source, size = call.args[:3]
            return Price(reads=self._accesses(source, size), writes=self._accesses(destination, size))
        if name.startswith("llvm.memset"):
            destination, _, size = call.args[:3]
            return Price(writes=self._accesses(destination, size))
        return prices.of_function(name, call.type)

    def _trace(self, instruction: ir.Instruction, origin: Origin, accesses: tuple[Access, ...]) -> None:
        builder = self.builder
        for pointer, size in accesses:
            builder.position_before(instruction)
            row = builder.ptrtoint(self._row(origin.site), WORD)
            builder.call(_enqueue(self.function.module), [row, builder.ptrtoint(pointer, WORD), prices.as_word(size)])

    def _flush_at_returns(self) -> None:
        """Send every return through a last block, which adds the variables to the tally."""
        builder = self.builder
        returns = [block.terminator for block in self.function.blocks if isinstance(block.terminator, ir.Ret)]
        if not (returns and (self.variables or self.changes_current or self.site)):
            return
        last = self.function.append_basic_block("counted")
        builder.position_at_end(last)
        result = None if returns[0].return_value is None else builder.phi(returns[0].return_value.type)
        for each in returns:
            block = each.parent
            block.instructions[-1] = block.terminator = ir.Branch(block, "br", [last])
            if result is not None:
                result.add_incoming(each.return_value, block)
        self._flush()
        if self.site:
            self._note_own_total(self.site)
        if result is None:
            builder.ret_void()
        else:
            builder.ret(result)

    def _flush(self) -> None:
        builder = self.builder
        sums: dict[int, ir.Value] = {}
        for (site, column), variable in self.variables.items():
            amount = builder.load(variable)
            self._increase(builder.gep(self._row(site), [cgutils.int32_t(column)]), amount)
            sums[column] = builder.add(sums.get(column, WORD(0)), amount)
        totals = self._unless_muted(symbol(self.function.module, tally.TOTALS, WORD))
        for column, amount in sums.items():
            self._increase(builder.gep(totals, [cgutils.int32_t(column)]), amount)
        if self.changes_current:
            builder.store(self.callers_row, self.current)

    def _note_own_total(self, site: Site) -> None:
        """Add the rise of the followed total during this call to the function's row.

        The row's old value is read on entry. So in a recursion the outermost call, which includes the others, prevails.
        """
        module, preamble, builder = self.function.module, self.preamble, self.builder
        total = preamble.gep(symbol(module, tally.TOTALS, WORD), [preamble.load(symbol(module, tally.FOLLOWED, WORD))])
        row = WORD(tally.address_of(site)).inttoptr(_ROW)
        within = preamble.gep(row, [WORD(tally.WITHIN)])
        offset = preamble.sub(preamble.load(within), preamble.load(total))
        builder.store(builder.add(offset, builder.load(total)), within)
        builder.store(WORD(1), builder.gep(row, [WORD(tally.ENTERED)]))


def add_counting(module: ir.Module, context: Any) -> None:
    """Make all the functions of a module count. `context` is that of a counting target."""
    for function in list(module.functions):
        if not function.is_declaration and not function.name.startswith((LEAF, _SIMULATOR)):
            if MARK not in function.name:  # a helper, whose uncounted namesake must not take its place
                function.linkage = "internal"
            _Function(function, context).add_counting()
