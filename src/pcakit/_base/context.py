"""Settings that hold for one thread, within a `with` block."""

from contextvars import ContextVar
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Setting(Generic[Value]):
    """Gives a context variable this value within a `with` block. A small fit would feel `contextmanager`'s cost."""

    def __init__(self, variable: ContextVar[Value], value: Value) -> None:
        self._variable = variable
        self._value = value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)
