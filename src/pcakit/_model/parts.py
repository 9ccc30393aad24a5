"""The immutable parts of a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from pcakit._errors import InputError, counted, listed
from pcakit._sources import Table
from pcakit._sources.columns import ColumnFinder, nearest
from pcakit._sources.table import Traits, default_name
from pcakit._types import Floats, Positions


@dataclass(frozen=True, eq=False)
class Frozen:
    """Makes its arrays read-only, also after a copy or a pickle."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, own.name) for own in fields(self))


@dataclass(frozen=True, eq=False)
class Accuracy(Frozen):
    """The evidence for a fit.

    Attributes
    ----------
    residuals : ndarray of shape (n_components,)
        ‖S v − λ v‖ / max(λ, c λ₁) for each component, with an allowance for rounding. c is 1e-2 for
        float32 and float16 data, and 1e-8 otherwise.
    tol : float
        The bound that the residuals, and the variances' relative errors, were to meet.
    converged : bool
        Whether they met it.
    solver : str
        The solver that gave the answer: "covariance", "gram", "krylov" or "svd".
    n_passes : int
        How often the data were read.
    """

    residuals: Floats
    tol: float
    converged: bool
    solver: str
    n_passes: int


@dataclass(frozen=True, eq=False)
class Preparation(Frozen):
    """What turns a row into the z that is projected, and what the training rows were like."""

    mean: Floats
    scale: Floats
    fill: Floats
    deviation: Floats  # of each variable before scaling
    variance: Floats  # of each z
    missing: str | None = None
    normalize: float | None = None
    log1p: bool = False
    ddof: float = 1.0
    weight: float = 0.0  # Σw
    weight_squares: float = 0.0  # Σw²
    n_rows: int = 0  # read, whether or not they took part
    n_gaps: int = 0
    narrow: bool = False  # whether the data were float32 or float16
    weighted: bool = False
    #: For missing="iterative", how far each component is trusted in estimating a gap.
    shrinkage: Floats = field(default_factory=lambda: np.zeros(0))


@dataclass(frozen=True, eq=False)
class Spectrum(Frozen):
    """What lies beyond the kept components. The outlier limits come from it."""

    tail_values: Floats  # descending; each stands for tail_variance / tail_values eigenvalues
    tail_variance: Floats
    #: For wide data, of up to a few hundred rows: the squared scores and then Q; and each row's share of the weight.
    row_squares: Floats
    row_shares: Floats
    count_given: bool

    def after(self, variances: Floats, count: int) -> "Spectrum":
        """Once only `count` of the components with these variances are kept."""
        dropped = variances[count:][variances[count:] > 0]
        squares = np.column_stack([self.row_squares[:, :count], self.row_squares[:, count:].sum(axis=1)])
        return Spectrum(
            np.r_[dropped, self.tail_values], np.r_[dropped, self.tail_variance], squares, self.row_shares, True
        )


@dataclass(frozen=True, eq=False)
class Layout(Frozen):
    """Which columns of a table the model reads."""

    width: int  # of the training table
    positions: Positions  # of the columns read, in the training table
    names: tuple[str, ...] | None  # of the columns read, if they had any
    labels: tuple[str, ...] = ()  # the columns that travelled along
    #: The variables among the columns read. The others only count towards each row's total and gaps.
    keep: Positions | None = None
    weights: str | None = None  # the name of the column that held them
    na: tuple[str, ...] = ()  # how the training file wrote gaps
    traits: Traits = field(default_factory=lambda: Traits())

    @property
    def selected(self) -> bool:
        """Whether `top_variable` left columns out. One more column may have named the rows."""
        return self.keep is not None or len(self.positions) < self.width - len(self.labels) - (self.names is not None)

    def name(self, column: int) -> str:
        return default_name(int(self.positions[column])) if self.names is None else self.names[column]

    def variable_name(self, variable: int) -> str:
        return self.name(variable if self.keep is None else int(self.keep[variable]))

    def variable_positions(self) -> Positions:
        """In the training table."""
        return self.positions if self.keep is None else self.positions[self.keep]

    def as_images(self, rows: Floats, shape: Sequence[int] | None = None) -> Floats:
        """Rows of variables in the shape of the training images, with 0 for any pixel that was left out."""
        shape = shape or self.traits["image_shape"]
        images = np.zeros((len(rows), math.prod(shape)))
        images[:, self.variable_positions()] = rows
        return images.reshape(-1, *shape)

    def adapted(self, table: Table) -> Table:
        """Read as the training data were. Positions in a table hold only after this."""
        if table.files and table.id_column is None and (name := self.traits.get("id_column")):
            table.id_column = ColumnFinder(table).positions.get(name)
        return table.like(self.traits, self.names)

    def variables_among(self, columns: Positions) -> Positions:
        """Where the variables lie among these columns of the training table."""
        return np.flatnonzero(np.isin(columns, self.variable_positions()))

    def labels_in(self, table: Table, read: Positions) -> Positions:
        """The columns that go beside the scores: all but numbers that were not labels in training."""
        is_label = np.ones(table.n_columns, bool)
        trained = set(self.labels)
        numeric = table.numeric()
        is_label[numeric] = [table.name(column) in trained for column in numeric] if trained else False
        is_label[read] = False
        return np.flatnonzero(is_label & (np.arange(table.n_columns) != table.id_column))

    def find_in(self, table: Table) -> Positions:
        """The positions in `table` of the columns read: by name if both sides have names, else by place."""
        n_read = len(self.positions)
        if table.names is not None and self.names is not None and tuple(table.names[:n_read]) == self.names:
            return np.arange(n_read)
        if table.names is not None:
            known = ColumnFinder(table).positions
            names = [self.name(column) for column in range(n_read)]
            absent = [name for name in names if name not in known]
            if not absent:
                return np.array([known[name] for name in names])
            if self.names is not None:
                spare = sorted(set(known) - set(names))
                hint = nearest(absent[0], spare)
                hint = hint if hint.startswith("Did") else "Add them, with gaps if need be."
                if table.kind == "cells":
                    why = ", since normalize needs every gene for a cell's total" * (self.keep is not None)
                    hint = f"Give the matrix from before genes were filtered out, or add them as zeros{why}."
                hint = (
                    "If they are in rows, use transpose=True."
                    if len(absent) == n_read > 1 and table.files and table.kind == "table"
                    else hint
                )
                raise InputError(
                    f"The data lack {counted(len(absent), 'column')} of the model: {listed(absent)}. {hint}"
                )
        if table.n_columns == self.width:
            return self.positions
        if len(numeric := np.setdiff1d(table.numeric(), [table.id_column] * (table.id_column is not None))) == n_read:
            return numeric
        also = "" if n_read == self.width else f", or all {self.width:,} of the table that it was fitted to"
        raise InputError(
            f"The data have {counted(len(numeric), 'numeric column')}, and the model needs its {n_read:,}{also}."
        )
