"""Ignoring the warnings of one thread.

`warnings.catch_warnings` swaps the filters of the whole process. Two threads that overlap in it restore each other's,
and leave every warning off.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from pcakit._base.context import Setting

#: This thread ignores any warning whose message starts with one of these.
_ignored_starts: ContextVar[tuple[str, ...]] = ContextVar("ignored_starts", default=())


class _IgnoredHere:
    """Stands in a filter for the regular expression that messages are matched with."""

    pattern = "(?!)"  # matches nothing, for libraries that copy the filters to their workers

    def match(self, message: str) -> bool:
        return message.startswith(_ignored_starts.get())


#: An entry of `warnings.filters`: the action, message, category, module and line.
_FILTER = ("ignore", _IgnoredHere(), Warning, None, 0)


@contextmanager
def silenced(starting_with: str = "") -> Iterator[None]:
    """Ignores the calling thread's warnings, or those that start with this text."""
    filters: Any = warnings.filters
    filters.insert(0, _FILTER)
    try:
        with Setting(_ignored_starts, (*_ignored_starts.get(), starting_with)):
            yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(_FILTER)
