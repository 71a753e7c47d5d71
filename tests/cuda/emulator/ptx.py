"""Decode a kernel's PTX into the instructions that `interpreter.c` runs. What is not known is refused."""

import ctypes
import re
from pathlib import Path

_HEADER = Path(__file__).with_name("emulator.h")
OPERATIONS: list[str] = re.findall(r"\w+", re.findall(r"enum Operation \{(.*?)\}", _HEADER.read_text(), re.DOTALL)[0])
_SPECIAL = ("%tid.x", "%tid.y", "%ntid.x", "%ntid.y", "%ctaid.x", "%nctaid.x", "%dynamic_smem_size")
_SHARED_WINDOW = str(1 << 36)
_RELATIONS = {"lt": 1, "eq": 2, "le": 3, "gt": 4, "ne": 5, "ge": 6}
_COMPARISONS = _RELATIONS | {f"{name}u": 8 | bits for name, bits in _RELATIONS.items()} | {"num": 7, "nan": 8}
_ROUNDINGS = {"rn": 0, "rm": 1, "rp": 2, "rz": 3, "rni": 4, "rmi": 5, "rpi": 6, "rzi": 7, "sat": 8}
_HARMLESS = {"lo", "wide", "uni", "sync", "approx", "ftz", "full", "global", "nc", "to"}
_FLOPS = {"FADD": 1, "FSUB": 1, "FMUL": 1, "FDIV": 1, "FRCP": 1, "FSQRT": 1, "FFMA": 2}
_TYPE = re.compile(r"[bsuf](8|16|32|64)|pred")


class Instruction(ctypes.Structure):
    """d = operation(a, b, c, e), where each letter is the number of a register."""

    _fields_ = (
        *((name, ctypes.c_uint8) for name in ("operation", "bits", "is_signed", "to_bits", "to_signed", "mode")),
        *((name, ctypes.c_uint8) for name in ("skip_if", "reported")),
        *((name, ctypes.c_int32) for name in ("guard", "d", "a", "b", "c", "e", "line", "flops")),
        ("executions", ctypes.c_int64),
    )


class Kernel(ctypes.Structure):
    """`preset` holds the first registers: the special ones, the parameters and the constants."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.POINTER(Instruction)),
        ("preset", ctypes.POINTER(ctypes.c_uint64)),
        ("parameter_bytes", ctypes.POINTER(ctypes.c_int32)),
        *((name, ctypes.c_int32) for name in ("presets", "registers", "parameters", "most_threads")),
    )


def _simplified(name: str, operands: list[str]) -> list[tuple[str, list[str]]]:
    """Spell an instruction in those that the interpreter has. Operands are in the order d, a, b, c, e."""
    kind = name.rpartition(".")[2]
    if name.startswith("ld.param"):
        return [(f"cvt.u64.{kind.replace('f', 'u')}", [operands[0], operands[1].strip("[]")])]
    if name.startswith("ld.") and (vector := re.search(r"\.v\d", name)):
        base, _, offset = operands[1].strip("[]").partition("+")
        size = int(kind[1:]) // 8
        entries = enumerate(operands[0].strip("{}").split(","))
        return [
            (name.replace(vector[0], ""), [each, base, "0", str(int(offset or 0) + k * size)]) for k, each in entries
        ]
    if name.startswith(("ld.", "st.")) and not re.search(r"\.v\d", name):
        value, address = operands if name[0] == "l" else reversed(operands)
        base, _, offset = address.strip("[]").partition("+")
        return [(name, [value, base, "0", offset or "0"] if name[0] == "l" else ["0", base, value, offset or "0"])]
    if name in ("cvta.shared.u64", "cvta.to.shared.u64"):
        return [("sub.u64" if ".to." in name else "add.u64", [*operands, _SHARED_WINDOW])]
    if name in ("cvta.global.u64", "cvta.to.global.u64"):
        return [("mov.u64", operands)]
    if name == "mov.b64" and operands[0].startswith("{"):
        low, high = operands[0].strip("{}").split(",")
        return [("mov.b32", [low, operands[1]]), ("shr.u64", [high, operands[1], "32"])]
    if name == "mov.b64" and operands[1].startswith("{"):
        low, high = operands[1].strip("{}").split(",")
        return [("bfi.b64", [operands[0], high, low, "32", "32"])]
    return [(name, operands)]


def _instruction(name: str) -> Instruction:
    """The operation, the types and the mode that a name such as `cvt.rn.f32.s64` stands for."""
    stem, *suffixes = name.split(".")
    types = [each.replace("pred", "u1") for each in suffixes if _TYPE.fullmatch(each)] or ["u64"]
    target, source = types[0], types[-1]
    modes = _COMPARISONS if stem == "setp" else {"shared": 1} if stem in ("ld", "st") else _ROUNDINGS
    operation = stem.upper()
    if stem == "cvt":
        operation = ("CVT", "ITOF", "FTOI", "FTOF")[(target[0] == "f") + 2 * (source[0] == "f")]
    elif stem == "mul" and "hi" in suffixes:
        operation = "MULHI"
        suffixes.remove("hi")
    elif source[0] == "f" and stem not in ("mov", "selp", "ld", "st"):
        operation = f"F{operation}"
    known = all(each in modes or each in _HARMLESS or _TYPE.fullmatch(each) for each in suffixes)
    if not known or operation not in OPERATIONS or "f16" in types or ("sat" in suffixes and target[0] != "f"):
        raise NotImplementedError(f"the instruction {name}")
    widths = int(source[1:]), source[0] == "s", int(target[1:]), target[0] == "s"
    mode = sum(modes.get(each, 0) for each in suffixes)
    return Instruction(OPERATIONS.index(operation), *widths, mode, flops=_FLOPS.get(operation, 0))


def _constant(word: str, shared: list[str]) -> int:
    if word in shared:
        return 0  # all dynamic shared arrays start at the same place
    if re.fullmatch(r"0[fd][0-9A-F]{8,16}", word):
        return int(word[2:], 16)
    if not re.fullmatch(r"-?\d+U?|0x[0-9A-Fa-f]+U?", word):
        raise NotImplementedError(f"the operand {word}")
    return int(word.rstrip("U"), 0) % 2**64


def decode(text: str, name: str) -> tuple[Kernel, ctypes.Array]:
    """The one kernel of a module, and its instructions."""
    if unknown := re.search(r"^\s*(\.visible )?\.(func|global|const|local|shared)\b.*", text, re.MULTILINE):
        raise NotImplementedError(f"the declaration {unknown[0]}")
    parameters = re.findall(r"\.param \.[bsuf](\d+) ([\w$]+)", text)
    shared = re.findall(r"\.extern \.shared .* ([\w$]+)\[\]", text)
    labels: dict[str, int] = {}
    rows: list[tuple[int, str, str, list[str]]] = []
    lines = text.splitlines()
    for number, line in list(enumerate(lines, 1))[lines.index("{") :]:
        for statement in re.sub(r"//.*|^\s*[{}]", "", line).split(";"):
            statement = statement.strip()
            if statement.endswith(":"):
                labels[statement[:-1]] = len(rows)
            elif statement and statement[0] not in ".}":
                guard, operation, rest = re.findall(r"^(?:@(\S+)\s+)?(\S+)\s*(.*)", statement)[0]
                operands = re.findall(r"\{.*?\}|[^,]+", rest.replace(" ", ""))
                rows += [(number, guard, *each) for each in _simplified(operation, operands)]

    given = [*_SPECIAL, *(parameter for _, parameter in parameters)]
    words = dict.fromkeys(word for *_, operands in rows for word in operands if word not in labels)
    variables = [word for word in words if re.fullmatch(r"%(p|rs|r|rd|f|fd)\d+|%?temp|_", word)]
    constants = sorted(words.keys() - {*given, *variables})
    preset = [0] * len(given) + [_constant(word, shared) for word in constants]
    registers = {word: number for number, word in enumerate(given + constants + variables)}
    code = (Instruction * len(rows))(*(_instruction(row[2]) for row in rows))
    for each, (each.line, guard, operation, operands) in zip(code, rows, strict=True):
        each.guard, each.skip_if = registers[guard.lstrip("!")] if guard else 0, guard.startswith("!")
        if operation.startswith("bra"):
            each.a = labels[operands[0]]
        else:
            each.d, each.a, each.b, each.c, each.e = ([registers[word] for word in operands] + [0] * 5)[:5]
    sizes = (ctypes.c_int32 * len(parameters))(*(int(bits) // 8 for bits, _ in parameters))
    most_threads = int((re.findall(r"\.maxntid (\d+)", text) or [1024])[0])
    counts = len(preset), len(registers), len(parameters), most_threads
    return Kernel(name.encode(), code, (ctypes.c_uint64 * len(preset))(*preset), sizes, *counts), code
