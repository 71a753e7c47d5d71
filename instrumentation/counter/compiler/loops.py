"""Find a function's loops: those of its source in Numba's statements, and those that Numba adds in its LLVM code."""

import ast
import functools
import linecache
from collections.abc import Mapping

from llvmlite import ir as llvm
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks


def bodies(blocks: Mapping[int, ir.Block]) -> dict[ir.Block, ir.Loc]:
    """The first block of each loop's body, with the place of its `for` or `while`."""
    found = {}
    for loop in compute_cfg_from_blocks(blocks).loops().values():
        header = blocks[loop.header]
        if any(header.find_exprs("iternext")):
            found[blocks[header.terminator.truebr]] = header.terminator.loc
            continue
        own = {label: blocks[label] for label in loop.body}
        places = [block.terminator.loc for block in own.values()]
        top = min(
            (place for place in places if place.filename == header.loc.filename),
            key=lambda place: place.line,
            default=header.loc,
        )
        found |= {own[label]: top for label in _after_the_test(own, loop.header, _lines_of_test(top)) or [loop.header]}
    return found


def _lines_of_test(place: ir.Loc) -> range:
    """The lines of the `while` test at a place. Where there is no source, that is its own line."""
    for node in ast.walk(_parsed("".join(linecache.getlines(place.filename)))):
        if isinstance(node, ast.While) and node.lineno <= place.line < node.body[0].lineno:
            return range(node.lineno, node.body[0].lineno)
    return range(place.line, place.line + 1)


@functools.lru_cache(8)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # the file has been edited since it was imported
        return ast.parse("")


def _after_the_test(own: dict[int, ir.Block], header: int, lines: range) -> set[int]:
    """The first blocks of a `while` loop that are not part of its test, which is on these lines.

    Python usually moves the test to the end, and the body then starts at the header. It does not for `continue`.
    """
    tests: set[int] = set()
    waiting, firsts = [header], set()
    while waiting:
        label = waiting.pop()
        if label not in own or label in tests:
            continue
        end = own[label].terminator
        is_all_test = all(each.loc.line in lines for each in own[label].find_exprs())
        if isinstance(end, ir.Branch) and end.loc.line in lines and is_all_test:
            tests.add(label)
            waiting += end.get_targets()
        else:
            firsts.add(label)
    return firsts


def jumping_back(function: llvm.Function) -> set[llvm.Block]:
    """The blocks that can jump to one that a depth-first search has entered, and not yet left."""

    def successors(block: llvm.Block) -> list[llvm.Block]:
        end = block.terminator
        targets = [end.default, *(case for _, case in end.cases)] if isinstance(end, llvm.SwitchInstr) else end.operands
        return [each for each in targets if isinstance(each, llvm.Block)]

    found = set()
    entry = function.entry_basic_block
    seen = {entry}
    path = {entry: successors(entry)}  # each block with the successors that are still to be tried
    while path:
        block = next(reversed(path))
        if not path[block]:
            del path[block]
        elif (target := path[block].pop()) in path:
            found.add(block)
        elif target not in seen:
            seen.add(target)
            path[target] = successors(target)
    return found
