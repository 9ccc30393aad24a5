"""`ShapedTable`: a cube as a table. Its columns are the cells, and then the coordinates of the rows as labels."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from pcakit._base import DEFAULT_MEMORY, ROWS, Array, Floats, Positions, tuning
from pcakit._base.copying import copy_with
from pcakit._base.devices import Device, is_device_array
from pcakit._base.memory import using_budget
from pcakit._findings import Finding, advise, warning
from pcakit._options import clashes
from pcakit._shapes.axes import naming_coordinate, picture_dims
from pcakit._shapes.copies import compacted, unpacked
from pcakit._shapes.cube import Cube
from pcakit._shapes.fill import undeclared_fill
from pcakit._shapes.panel import Panel
from pcakit._shapes.rows import main_dims, pixel_dims, usual_dims, with_rows
from pcakit._shapes.shape import Coordinate, Shape
from pcakit._shapes.source import Chosen, PanelSource, as_index
from pcakit._sources import (
    NO_COLUMNS,
    ArraySource,
    ArrayTable,
    Field,
    MemoryTable,
    Origin,
    Part,
    SliceableSource,
    as_table,
    is_lazy,
)
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.disk import DiskArray, source_of
from pcakit._sources.row_values import runs_of
from pcakit._sources.stream import rows_per_chunk

if TYPE_CHECKING:
    import polars as pl

SHAPED = Field(name="data of any rank", is_free_form=False, takes_id_column=False)
#: A pixel that is no-data in any band is left out.
_RASTER = Field(name="a raster", is_free_form=False, takes_id_column=False, default_missing="drop", has_no_data=True)
NO_CODES = np.zeros(0)
#: With more columns than this, a fit takes several passes.
_FEW_COLUMNS = 512
#: A row's labels and scores are reckoned to take as much memory as so many cells.
_LABEL_CELLS = 8
#: The most rows to a run. Longer ones take more memory, and save no time.
_MAX_RUN = 1 << 16
#: The share of the budget that a working copy may take in memory.
_COPY_SHARE = 1 / 3


class ColumnNames(Sequence[str]):
    """The names of the cells and then of the labels. A grid has very many, so they are made as they are read."""

    def __init__(self, shape: Shape, labels: Sequence[str]) -> None:
        self._shape = shape
        self._labels = labels

    def without_rows(self) -> "ColumnNames":
        return ColumnNames(self._shape.without_rows(), self._labels)

    def __len__(self) -> int:
        return self._shape.n_cells + len(self._labels)

    @overload
    def __getitem__(self, column: int) -> str: ...
    @overload
    def __getitem__(self, column: slice) -> list[str]: ...
    def __getitem__(self, column: int | slice) -> str | list[str]:
        if isinstance(column, slice):
            return [self[each] for each in range(len(self))[column]]
        column = range(len(self))[column]
        n_cells = self._shape.n_cells
        return self._shape.cell_name(column) if column < n_cells else self._labels[column - n_cells]


class ShapedTable(AnnotatedTable):
    """The cube `whole` with these dimensions as its rows, and with a gap for each of the `gap_codes`.

    Without `row_dims` it takes the usual ones. If the data leave those open, it takes the first until it is told.
    """

    slices_labels = True
    names: ColumnNames

    def __init__(self, whole: Cube, row_dims: tuple[str, ...] | None = None, gap_codes: Floats = NO_CODES) -> None:
        if row_dims is None:
            row_dims = usual_dims(whole)
        cube = with_rows(whole, main_dims(whole.shape)[:1] if row_dims is None else row_dims)
        self._shape = shape = cube.shape
        layers = zip(shape.layers, cube.stores, strict=True)
        self._panels = [Panel.of(shape, layer, store, gap_codes) for layer, store in layers]
        self._labels = _row_coordinates(shape)
        #: Decoded copies of the layers at some positions.
        self._unpacked: dict[tuple[int, ...], Array | DiskArray] = {}

        self.n_rows = shape.n_rows
        self.n_variables = shape.n_cells
        self.names = ColumnNames(shape, list(self._labels))
        self.n_columns = len(self.names)
        self.labelled = shape.kind != "array"
        self.description = whole.description
        named_layers = {layer.name: number for number, layer in enumerate(shape.layers) if layer.name}
        self.groups = {name: range(*shape.starts[number : number + 2]) for name, number in named_layers.items()}
        naming = naming_coordinate(shape, shape.row_dims[0]) if len(shape.row_dims) == 1 else None
        if naming is not None:
            import pandas as pd

            self.index = pd.Index(shape.coords[naming].values, name=naming)

        holder = clashes.DASK if self._is_on_dask else clashes.ARRAY
        has_bands = whole.is_raster or pixel_dims(whole) is not None
        field = _RASTER if has_bands and picture_dims(shape, shape.row_dims) else SHAPED
        self.origin = Origin(holder=holder, field=field, shape=shape, whole=whole, rows_are_open=row_dims is None)

    def __copy__(self) -> "ShapedTable":
        return copy_with(self)

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers get only the names."""
        return {"names": self.names.without_rows(), "n_columns": self.n_columns}

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        return [*super().transform_warnings(known), *self._on_fill]

    @cached_property
    def _on_fill(self) -> list[Finding]:
        if not self.origin.field.has_no_data:
            return []
        fill = undeclared_fill(self.select(self.numeric(), None), self._shape)
        if fill is None:
            return []
        message = f"Many pixels have {fill:g} in every band. It is not declared as no-data, so they were scored."
        remedy = advise("If it stands for no value, use", na=float(f"{fill:.9g}")) if self.origin.files else ""
        return [warning("fill-value", message, remedy)]

    # Labels

    def label(self, column: int, rows: slice) -> "pl.Series":
        if column < self.n_variables:
            return super().label(column, rows)
        import polars as pl

        name = self.name(column)
        coordinate = self._labels[name]
        row_dims = self._shape.row_dims
        places = np.unravel_index(np.arange(*rows.indices(self.n_rows)), self._shape.lengths(row_dims))
        values = coordinate.values[tuple(places[row_dims.index(dim)] for dim in coordinate.dims)]
        if values.dtype.kind in "OSU":
            return pl.Series(name, [_as_text(value) for value in values.tolist()], pl.String)
        if values.dtype.kind in "Mm":
            values = values.astype(f"{values.dtype.kind}8[us]")
        return pl.Series(name, values.astype(values.dtype.newbyteorder("=")), nan_to_null=True)

    def row_locations(self, rows: Positions) -> list[str] | None:
        row_dims = self._shape.row_dims
        if len(row_dims) < 2:
            return None
        places = np.transpose(np.unravel_index(rows, self._shape.lengths(row_dims))).tolist()
        if self._shape.kind == "array":
            return [str(place) for place in places]
        return [" ".join(f"{dim}[{index}]" for dim, index in zip(row_dims, place, strict=True)) for place in places]

    # Numbers

    @property
    def _is_on_dask(self) -> bool:
        """Whether Dask is to do the passes. Without a cluster, xarray's chunks are quicker to read as a file's are."""
        if not all(is_lazy(panel.store.array) and panel.is_plain for panel in self._panels):
            return False
        return self._shape.kind == "array" or sys.modules["dask"].config.get("scheduler", None) == "dask.distributed"

    def lazy_matrix(self) -> Any:
        """All the cells as one Dask array, or None unless Dask holds them."""
        if not all(is_lazy(panel.store.array) for panel in self._panels):
            return None
        dask_array = sys.modules["dask.array"]
        matrices = []
        for panel in self._panels:
            matrix = panel.as_matrix(panel.store.array, dask_array)
            if not panel.is_plain:
                decoder = panel.holding(np.zeros((0, 0), panel.store.dtype))  # which takes no data to a worker
                matrix = matrix.map_blocks(decoder.decoded, meta=decoder.decoded(decoder.store.array))
            matrices.append(matrix)
        return dask_array.concatenate(matrices, 1)

    @cached_property
    def _matrix(self) -> MemoryTable | None:
        """All the cells as an ordinary table, if they are one array that its own library can flatten."""
        panel = self._panels[0]
        array = panel.store.array
        if self._is_on_dask:
            matrix = self.lazy_matrix()
        elif len(self._panels) > 1 or not panel.is_plain:
            return None
        elif is_device_array(array) and not Device.of(array).is_host:
            matrix = panel.as_matrix(array, Device.of(array).xp)
        elif panel.view is not None:
            matrix = panel.view
        else:
            return None
        table = as_table(matrix)
        assert isinstance(table, MemoryTable)
        return table

    def _panel_source(self, columns: Positions, weights: Floats | None) -> PanelSource:
        numbers = self._shape.layer_numbers(columns)
        chosen = []
        for number in self._shape.layers_with(columns):
            places = np.flatnonzero(numbers == number)
            chosen.append(Chosen(self._panels[number], columns[places] - self._shape.starts[number], places))
        return PanelSource(chosen, self.n_rows, weights)

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self._panel_source(columns, None).dtype

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        if self._matrix is not None and len(columns):
            return self._matrix.select(columns, weights)
        numbers = tuple(self._shape.layers_with(columns))
        if numbers not in self._unpacked:
            return self._panel_source(columns, weights)
        cells = np.concatenate([np.arange(*self._shape.starts[number : number + 2]) for number in numbers])
        return self._source_of_copy(self._unpacked[numbers], np.searchsorted(cells, columns), columns, weights)

    def _source_of_copy(
        self, copy: Array | DiskArray, places: Positions, columns: Positions, weights: Floats | None
    ) -> SliceableSource:
        source = source_of(copy, places, weights)
        source.dtype = self.dtype(columns)  # which settles the tolerance, though a copy holds small integers as float32
        return source

    def _unpack(self, columns: Positions, memory: float) -> None:
        numbers = tuple(self._shape.layers_with(columns))
        with using_budget(memory):
            self._unpacked[numbers] = unpacked([self._panels[number] for number in numbers], _COPY_SHARE * memory)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        """A file is unpacked once, unless it is long and one pass will do. Scattered cells are brought together."""
        source = self.select(columns, weights)
        is_wide = len(columns) > _FEW_COLUMNS
        if isinstance(source, PanelSource) and source.on_disk and (is_wide or source.nbytes <= tuning.HDF5_BYTES):
            self._unpack(columns, memory)
            source = self.select(columns, weights)
        if not is_wide or not source.is_local:
            return source
        is_joined = isinstance(source, PanelSource) and len(self._shape.layers_with(columns)) > 1
        is_scattered = is_joined or not isinstance(as_index(columns), slice)
        has_room = source.on_disk or source.nbytes <= _COPY_SHARE * memory
        if not (is_scattered and has_room):
            return source
        return self._source_of_copy(compacted(source, _COPY_SHARE * memory), np.arange(len(columns)), columns, weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        for first_row, source in self._runs(columns, memory):
            row_names, series = self.annotations(labels, slice(first_row, first_row + source.n_rows))
            yield Part(source=source, first_row=first_row, row_names=row_names, labels=series)

    def _runs(self, columns: Positions, memory: float) -> Iterator[tuple[int, SliceableSource]]:
        """The rows in runs that are in memory, each with its first row."""
        source = self.select(columns, None)
        has_few_labels = not self.labelled or self.n_rows <= rows_per_chunk(_LABEL_CELLS, memory)
        if not source.is_local or not self.n_rows or (has_few_labels and not source.on_disk):
            yield 0, source
            return
        with using_budget(memory):
            if isinstance(source, PanelSource) and not source.suits_strips and len(columns) > _FEW_COLUMNS:
                self._unpack(columns, memory)
                source = self.select(columns, None)
        strips = source.strips() if isinstance(source, PanelSource) else [(0, source)]
        height = min(_MAX_RUN, rows_per_chunk(max(len(columns), _LABEL_CELLS), memory))
        for first_row, strip in strips:
            for rows in runs_of(strip.n_rows, height):
                values = strip.load(ROWS, rows).values
                run = ArraySource(values if source.dtype.kind == "f" else values.astype(float), None, None)
                yield first_row + rows.start, run


class FlatRows(ArrayTable):
    """Rows of just the columns that a model reads, which are not to be taken for data in its shape."""

    def __init__(self, cells: Array, field: Field) -> None:
        super().__init__(cells)
        self.origin = Origin(field=field)

    def bare_array(self) -> None:
        return None


def _row_coordinates(shape: Shape) -> dict[str, Coordinate]:
    """The coordinates that describe the rows, but for one that names them."""
    coords = {name: coordinate for name, coordinate in shape.coords_within(shape.row_dims).items() if coordinate.dims}
    if len(shape.row_dims) == 1:
        coords.pop(naming_coordinate(shape, shape.row_dims[0]) or "", None)
    return coords


def _as_text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)
