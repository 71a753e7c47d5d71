"""How a message names an option: as a keyword for a Python caller, and as a flag on the command line.

A message asks for `option("max_iter", 100)`, and the front end that is running decides how that reads. The rest of
the message, with its paths and the user's own names, is never rewritten.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ANY = object()
"""In place of a value, where a message names only the option."""
Speller = Callable[[str, object], str]


def as_keyword(name: str, value: object) -> str:
    return name if value is ANY else f"{name}={value!r}"


_speller: ContextVar[Speller] = ContextVar("speller", default=as_keyword)


def option(name: str, value: object = ANY) -> str:
    """An option, perhaps with a value, as the user would type it: `max_iter=100`, or `--max-iter 100`."""
    return _speller.get()(name, value)


def either(name: str) -> str:
    """The sentence that asks for an option which is true or false."""
    return f"Say which, with {option(name, True)} or {option(name, False)}"


@contextmanager
def spelt_by(speller: Speller) -> Iterator[None]:
    """Let a front end spell the options in the messages that are made within."""
    token = _speller.set(speller)
    try:
        yield
    finally:
        _speller.reset(token)
