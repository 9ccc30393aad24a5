"""What a model records of its fit, so that it can find and prepare the same variables in new rows."""

from pcakit._model import Layout, Preparation
from pcakit._operator import Standardisation, Survey
from pcakit._options import Options
from pcakit._sources import Table
from pcakit._types import Positions


def layout_of(table: Table, columns: Positions, keep: Positions | None, options: Options) -> Layout:
    names, labels = table.names, table.labels_beside(columns)
    if keep is not None and not options.normalize and options.missing != "drop":
        columns, keep = columns[keep], None  # new rows need only the kept columns
    traits = table.traits(columns)
    if table.id_column is not None:
        traits["id_column"] = table.name(table.id_column)
    return Layout(
        table.n_columns,
        columns,
        None if names is None else tuple(map(names.__getitem__, columns.tolist())),
        labels,
        keep,
        options.weights if isinstance(options.weights, str) else None,
        table.na,
        traits,
    )


def preparation_of(found: Survey, standard: Standardisation, options: Options, narrow: bool) -> Preparation:
    return Preparation(
        standard.mean,
        standard.scale,
        standard.fill,
        standard.deviation,
        standard.variance,
        options.missing,
        options.normalize,
        options.log1p,
        options.ddof,
        found.weight,
        found.weight_squares,
        found.n_rows,
        int(found.spread.gaps.sum()),
        narrow,
        options.weights is not None,
    )
