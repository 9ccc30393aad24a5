"""All that is in use in a fit. It decides which options are refused, and which advice is given."""

from typing import Any

from pcakit._fit.options import Options
from pcakit._options import clashes
from pcakit._sources import Table


def situation_of(table: Table, options: Options) -> dict[Any, Any]:
    """The options of `fit`, those of `scan` that opened the table, and what holds the data."""
    is_genotypes = table.origin.field.fact is clashes.GENOTYPES
    situation = {**options.given, clashes.GENOTYPES: is_genotypes, clashes.OTHER_DATA: not is_genotypes}
    if (
        not table.origin.files
        or table.origin.holder is clashes.DASK
        or (table.origin.request and table.origin.request.files is None)
    ):
        situation[clashes.FRAME if table.origin.request else table.origin.holder] = True
    return situation if table.origin.request is None else {**table.origin.request.options, **situation}
