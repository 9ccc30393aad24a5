"""LIBSVM's and SVMlight's lines of `target index:value …`, through scikit-learn. The matrix stays sparse."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import scipy.sparse as sp

from pcakit._base import DEFAULT_MEMORY, Floats, InputError, NoRowsError, Positions
from pcakit._base.files import reporting_damage
from pcakit._formats.unpacking import unpacked_whole
from pcakit._sources import NO_COLUMNS, Part, SliceableSource, Table, Traits
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.sparse import SparseTable

_LARGEST_INDEX = 5_000_000
#: The bytes of memory for each byte of text.
_GROWTH = 4
_VARIABLE_NAME = re.compile(r"V([0-9]{1,7})")
#: The targets of each row, which may have several.
Targets = list[tuple[float, ...]]


def _target_label(targets: Targets) -> pl.Series:
    """The targets as a label: numbers, or text with commas as in the file unless each row has just one."""
    if any(len(row) != 1 for row in targets):
        texts = [",".join(f"{target:g}" for target in row) for row in targets]
        return pl.Series("target", texts)
    label = pl.Series("target", [row[0] for row in targets], pl.Float64)
    is_whole = ((label == label.round()) & (label.abs() < 2**53)).all()
    return label.cast(pl.Int64) if is_whole else label


def _widened(by_index: Any, width: int) -> Any:
    return sp.csr_array((by_index.data, by_index.indices, by_index.indptr), (by_index.shape[0], width))


class PairsTable(AnnotatedTable):
    """The table of a LIBSVM file. Index i is the variable Vi, whether the file counts from 0 or from 1.

    `by_index` is the sparse matrix with a column for each index, from 0.
    """

    description = "LIBSVM"

    def __init__(self, by_index: Any, targets: Targets, from_zero: bool = False) -> None:
        self._hold(by_index, targets, from_zero)

    def _hold(self, by_index: Any, targets: Targets, from_zero: bool) -> None:
        self._by_index = by_index
        self._targets = targets
        first = 0 if from_zero or (by_index.indices == 0).any() else 1
        self._variables = SparseTable(by_index[:, 1:] if first else by_index)
        label = _target_label(targets)
        self.annotate([f"V{index}" for index in range(first, by_index.shape[1])], label, [label])
        self.index = None

    @classmethod
    def stacked(cls, tables: Sequence["PairsTable"]) -> "PairsTable":
        width = max(table._by_index.shape[1] for table in tables)
        by_index = sp.vstack([_widened(table._by_index, width) for table in tables], format="csr")
        return cls(by_index, [row for table in tables for row in table._targets])

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return self._variables.select(columns, weights)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        return self._variables.for_fit(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        """Parts that would each fit in memory as a dense array, which the tables that wrap this one make of them."""
        step = max(1, int(memory / (16 * max(1, len(columns)))))
        for first in range(0, self.n_rows, step):
            rows = slice(first, first + step)
            variables = self._variables if step >= self.n_rows else SparseTable(self._variables.matrix[rows])
            row_names, label_values = self.annotations(labels, rows)
            yield Part(variables.select(columns, None), first, row_names=row_names, labels=label_values)

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        """The table with zeros for a model's variables that it never mentions, as a file does not state its width."""
        absent = set(names or ()).difference(self.names)
        indices = [int(match[1]) for match in map(_VARIABLE_NAME.fullmatch, absent) if match]
        if not indices:
            return self
        width = max(self._by_index.shape[1], max(indices) + 1)
        table = self.copied()
        table._hold(_widened(self._by_index, width), self._targets, from_zero=0 in indices)
        return table


def read_libsvm(path: Path, name: str) -> Table:
    from sklearn.datasets import load_svmlight_file

    too_wide = InputError(f"{name!r} has an index over {_LARGEST_INDEX:,}. Number the features in use 1, 2, 3, …")
    with reporting_damage(name, "LIBSVM"):
        file = io.BytesIO(unpacked_whole(path, name, _GROWTH).removeprefix(codecs.BOM_UTF8))
        try:
            by_index, targets = load_svmlight_file(file, zero_based=True, multilabel=True)
        except OverflowError:
            raise too_wide from None
        except ValueError as error:
            raise InputError(
                f"{name!r} is cut short, or has a line that is not a target and then index:value in rising order "
                f"({str(error)[:100]}). Mend it."
            ) from None
    if by_index.shape[1] > _LARGEST_INDEX + 1:
        raise too_wide
    if not targets:
        raise NoRowsError(f"{name!r} has no rows of data. Check that it was saved whole.")
    return PairsTable(sp.csr_array(by_index), targets)
