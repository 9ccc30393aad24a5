"""The files that describe a fit: the model, its loadings, and how the labels go with its components."""

from typing import TYPE_CHECKING, Any

import numpy as np

import pcakit
from pcakit._base import natural_order
from pcakit._cli.fit.arguments import FitFlags
from pcakit._cli.tables import claim_table_if_named
from pcakit._formats.writers.output import Outputs, Rows, writing
from pcakit._model import Model, Result, Turned
from pcakit._model.file import write_model
from pcakit._sources import Table

if TYPE_CHECKING:
    from pcakit._formats.writers.tables import TableOutput
    from pcakit._shapes.shape import Shape


class ModelFiles:
    """The files that need no rows: `--loadings` and `--model`. Making this claims them."""

    def __init__(self, flags: FitFlags, outputs: Outputs) -> None:
        self._flags = flags
        self._loadings = claim_table_if_named(outputs, flags.loadings)
        self._model = outputs.claim(flags.model) if flags.model else None

    def check_shape(self, shape: "Shape | None") -> None:
        """Refuses a NetCDF or GeoTIFF file of loadings that data of this shape cannot give."""
        if self._loadings and self._loadings.needs_shape:
            from pcakit._shapes.results import of_maps

            self._loadings.lay_out(None if shape is None else of_maps(shape.without_rows(), ["PC1"]))

    def write(self, result: Result, turned: Turned | None) -> None:
        """Writes those that are asked for. The model file keeps an alignment, but not a rotation."""
        if self._loadings:
            names = turned.names if turned else result.names
            rows = (
                _maps(self._loadings, result, turned) if self._loadings.needs_shape else _loading_rows(result, turned)
            )
            self._loadings.write([rows], names)
        if self._model:
            alignment = turned.turn if turned and self._flags.align_to else None
            with writing(str(self._flags.model)):
                write_model(self._model, result, alignment)


def _maps(output: "TableOutput", result: Result, turned: Turned | None) -> Rows:
    """Lays the output out for a map of each component's loadings, and returns those as rows."""
    from pcakit._model.in_shape import loading_maps

    if turned:
        shape, rows = loading_maps(result, turned.loadings.to_numpy(), turned.names, np.asarray(turned.variance, float))
    else:
        shape, rows = loading_maps(result, result.loading_matrix(), result.names, result.explained_variance)
    output.lay_out(shape, holds="loadings")
    return Rows(rows, row_names=None, labels=[])


def _loading_rows(result: Result, turned: Turned | None) -> Rows:
    """A row of loadings for each variable. Variants have their sites as labels."""
    import polars as pl

    loadings = turned.loadings.to_numpy() if turned else result.loading_matrix()
    sites = [pl.Series(name, values) for name, values in result.layout.variants().items()]
    return Rows(loadings, row_names=pl.Series("variable", result.feature_names), labels=sites)


def supplementary_rows(result: Result, training: Table) -> Rows:
    """The table of `--supplementary`: a row for each statistic of each label or category."""
    import polars as pl

    tables = pcakit.stats.supplementary(Model(result), training)
    statistics = [
        ("correlation", tables.correlations),
        ("eta2", tables.eta2),
        ("p_value", tables.p_values),
        ("centre", tables.centres),
        ("v_test", tables.v_tests),
        ("p_value", tables.category_p_values),
    ]
    keys = []
    for statistic, frame in statistics:
        for entry in frame.index:
            column, category = _column_and_category(entry)
            keys.append((column, category, statistic))
    numbers = np.vstack([frame.to_numpy() for _, frame in statistics])

    def by_column_and_category(row: int) -> Any:
        column, category, _ = keys[row]
        return column, natural_order(category or "")

    order = sorted(range(len(keys)), key=by_column_and_category)
    schema = dict.fromkeys(["column", "category", "statistic"], pl.String)
    ordered = pl.DataFrame(keys, schema, orient="row")[order]
    return Rows(numbers[order], row_names=ordered["column"], labels=[ordered["category"], ordered["statistic"]])


def _column_and_category(entry: Any) -> tuple[str, str | None]:
    """What an entry of a statistic's index stands for: a whole column, or one of its categories."""
    if isinstance(entry, tuple):
        return entry[0], str(entry[1])
    return entry, None
