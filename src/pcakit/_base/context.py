"""Settings that hold for one thread, within a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Value = TypeVar("Value")


@contextmanager
def setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Gives a context variable this value within a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
