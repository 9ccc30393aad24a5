"""One table, opened once and fitted any number of times."""

from dataclasses import replace

from pcakit._errors import InputError
from pcakit._fit.iterative import fit_iteratively
from pcakit._fit.run import Run
from pcakit._model import Model
from pcakit._operator.standardise import check_enough_rows
from pcakit._options import Options, by_name
from pcakit._sources import Source, Table
from pcakit._sources.base import SliceableSource
from pcakit._sources.columns import ColumnFinder, choose_variables
from pcakit._types import Floats, Positions


def _open(table: Table, options: Options) -> tuple[Positions, Source, Options]:
    if table.kind == "genotypes":
        scale = options.scale if options.scale_given else "binomial"
        options = replace(options, scale=scale, missing=options.missing or "mean")
    weights = options.weights
    weight_column = ColumnFinder(table).one(weights, "weights") if isinstance(weights, str) else None
    if weight_column is not None:
        table.check_weights_column(weight_column)
    columns = choose_variables(table, options.columns, options.exclude, weight_column)
    if options.named_scale is not None and table.names is not None:
        options = replace(options, scale=by_name("scale", options.named_scale, [table.name(c) for c in columns]))
    source = table.source(columns, weights if weight_column is None else weight_column, options.memory)
    if source.is_remote and options.device is not None and not options.device.is_host:
        raise InputError("device= cannot go with a Dask collection, whose workers fit it on their processors.")
    if source.is_remote and options.solver in ("gram", "svd"):  # their memory depends on the number of rows
        source = source.stored()
    check_enough_rows(source.n_rows)
    return columns, source, options


def _fit(table: Table, columns: Positions, source: Source, options: Options) -> Model:
    if options.missing == "iterative":
        return fit_iteratively(table, columns, source.stored(), options)
    with Run(table, columns, source, options) as run:
        return run.model(run.survey())


def fit_table(table: Table, options: Options) -> Model:
    return _fit(table, *_open(table, options))


class Refitter:
    """A stream is parsed once. `top_variable` keeps the choice of the first fit."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table = table
        self.columns, source, self.options = _open(table, options)
        self.source: SliceableSource = source.stored()

    def fit(self, n_components: int | float | None, multiples: Floats | None = None) -> Model:
        """Up to this many components, with each row's weight times its entry in `multiples`."""
        source, own = self.source, self.source.weights
        if multiples is not None and own is None:
            source = source.with_weights(multiples)
        elif multiples is not None and own is not None:
            # With the same sum, the divisor Σw − ddof stays what it was.
            source = source.with_weights(multiples * own * (own.sum() / (multiples @ own or 1)))
        options = replace(self.options, n_components=n_components, up_to_count=True)
        model = _fit(self.table, self.columns, source, options)
        if options.top_variable is not None and options.keep is None:
            self.options = replace(self.options, keep=model._layout.variables_among(self.columns))
        return model
