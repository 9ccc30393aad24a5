"""A quick copy of a dataclass, for the paths that every small fit takes."""

from typing import Any, TypeVar

Record = TypeVar("Record")


def copy_with(record: Record, **changes: Any) -> Record:
    """A copy with other values of some fields, in a fifth of the time of `dataclasses.replace`.

    It runs no `__post_init__`, and keeps any cached property, so none of those may depend on the changed fields.
    """
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **changes)
    return copy
