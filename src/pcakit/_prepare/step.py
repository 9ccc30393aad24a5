"""What every step is. `roles.py` has what only some of them do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._base.stored import Rule
from pcakit._prepare.moments import Moments
from pcakit._sources import Source, Table

_NOTHING = np.zeros(0)


class Phase(IntEnum):
    """The order in which steps act. Steps of the same phase act in the order of their names."""

    CODE = auto()
    NORMALISE = auto()
    TRANSFORM = auto()
    FILTER = auto()
    FILL_LOW = auto()
    SELECT = auto()
    FILL = auto()
    REGRESS = auto()
    CENTRE = auto()
    SCALE = auto()
    CLIP = auto()


def learned() -> Any:
    """Declares a field whose array is empty until the step is fitted."""
    return field(default_factory=lambda: _NOTHING)


@dataclass(frozen=True, eq=False)
class Step:
    """One preparation of the data. It is immutable, and each method's default does nothing.

    A step is made by `asked`, shown the table by `for_fit` and fitted by `learn`. The *rows at hand* are those that
    it is being applied to: the training rows in a fit, and new ones in `transform`. To write a step, copy
    `steps/log.py` if it changes cells, or `steps/low.py` if it must first see them.
    """

    #: What a model file calls the step.
    name: ClassVar[str]
    #: When the step acts, among the others.
    phase: ClassVar[Phase]
    #: The options of `fit` that `asked` takes.
    options: ClassVar[tuple[str, ...]]
    #: The fields that a model file holds, each with a rule for its values. The others only serve the rows at hand.
    saved: ClassVar[Mapping[str, Rule]] = {}
    #: Whether every fit has this step.
    is_standard: ClassVar[bool] = False
    #: Whether it is an affine map of a complete row alone.
    is_affine: ClassVar[bool] = True
    #: Whether it can be undone from a prepared row alone.
    is_reversible: ClassVar[bool] = True
    #: Whether it takes any finite row as it stands, with nothing to check or to look up.
    takes_any_row: ClassVar[bool] = False

    @classmethod
    def asked(cls, *options: Any, **named: Any) -> Self | None:
        """The unfitted step that these checked options ask for, or None if they do not."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """What the step tells other code, as values for attributes of `Facts`."""
        return {}

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        """The step with what it needs of the training table, of which `source` holds these `columns`."""
        return self

    def learn(self, moments: Moments) -> tuple[Self | None, Moments]:
        """The fitted step, or None if it has nothing to do; and the moments of what it passes on."""
        return self, moments

    def for_columns(self, read: Array, variables: Array) -> Self:
        """The step for fewer columns. The masks pick them among the columns read, and among the variables."""
        return self

    @property
    def skips_empty_columns(self) -> bool:
        """Whether it is still to be fitted, and learns the same of other columns with or without those of zeros."""
        return False

    @property
    def keeps_zeros(self) -> bool:
        """Whether it acts only on stored cells, and on every column alike. A standard step need not say so."""
        return False

    def with_empty_columns(self, asked: Self, columns: Positions, width: int) -> Self:
        """The step that was fitted to just these columns of so many, as `asked` would have been fitted to them all."""
        return self

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        """Rows as they were before this step. It may overwrite `rows`.

        A step that is not reversible can be undone only if it is given the rows as they were `read`.
        """
        return rows

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        """The difference undo(rows) − undo(rows − change), without the cancellation."""
        return change

    def describe(self) -> str:
        """What the step does, in a few words for a summary."""
        return ""

    def as_saved(self) -> Self:
        """The step without the fields that only served the rows at hand."""
        return type(self)(**{name: getattr(self, name) for name in self.saved})

    def fault(self, n_read: int, n_variables: int) -> str | None:
        """What is impossible about a loaded step, beyond single values that break their rules, or None if it is sound.

        The model reads `n_read` columns, and analyses `n_variables` of them.
        """
        return None
