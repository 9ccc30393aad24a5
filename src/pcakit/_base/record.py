"""Dataclasses that only the type checker holds to be frozen."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Class = TypeVar("Class")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[Class]) -> type[Class]:
    """For the inner records that every fit makes. `frozen=True` would make them four times as slow to build."""
    return dataclass(eq=False)(cls)
