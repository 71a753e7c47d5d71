"""How Python reaches a jitclass: through small jitted wrappers that Numba generates. This rests on its internals."""

import functools
from collections.abc import Callable
from typing import Any

from numba.experimental.jitclass import boxing

from .blocks import Entry

_CLASS = "__numba_cls_"  # a global of the wrapper that constructs an instance
_INSTANCE = "__numba_self_"  # the first argument of the other wrappers


def is_wrapper(function: Callable) -> bool:
    """Whether the source of a jitted function is one of those wrappers."""
    return _CLASS in function.__globals__ or function.__code__.co_varnames[:1] == (_INSTANCE,)


def entry_of(wrapper: Callable, args: tuple[Any, ...]) -> Entry | None:
    """The entry of the constructor, method or property that a wrapper calls. None if it only reaches a field."""
    if _CLASS in wrapper.__globals__:
        kind = wrapper.__globals__[_CLASS].class_type.instance_type
        name = "__init__"
    else:
        kind = args[0]._numba_type_
        name = wrapper.__code__.co_names[0]
    if name in kind.struct:
        return None
    if name in kind.jit_props:
        is_setter = wrapper.__name__ == "mutator"
        source = kind.jit_props[name]["set" if is_setter else "get"].py_func
        name += ".setter" if is_setter else ""
    else:
        source = (kind.jit_methods | kind.jit_static_methods)[name].py_func
    return Entry.of(source, f"{kind.classname}.{name}")


@functools.cache
def _property(kind: Any, box: type, name: str) -> property:
    ordinary = vars(box)[name]
    return property(boxing._generate_getter(name), ordinary.fset, doc=ordinary.__doc__)


def properties() -> dict[tuple[type, str], object]:
    """Replacements for the properties of all jitclasses, whose getters Numba calls in a way that cannot be caught."""
    return {
        (box, name): _property(kind, box, name)
        for kind, box in list(boxing._cache_specialized_box.items())
        for name, accessors in kind.jit_props.items()
        if "get" in accessors
    }
