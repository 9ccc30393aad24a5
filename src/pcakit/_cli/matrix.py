"""`pcakit fit --matrix`: a published covariance or correlation matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pcakit._base import InputError, counted, some
from pcakit._base.url import located
from pcakit._cli.running import split_names
from pcakit._findings import note
from pcakit._fit import from_covariance
from pcakit._formats.published import read_matrix
from pcakit._model import Result, plain_result_of
from pcakit._sources import as_table, choose_variables, distinct


class Matrix(NamedTuple):
    fit: Callable[[Any], Result]  # for a count
    n_variables: int
    heading: list[str]
    description: str


def opened(
    files: list[str], kind: str, n_samples: int | None, given: dict[str, Any], reading: dict[str, Any]
) -> Matrix:
    if len(files) > 1:
        raise InputError(f"--matrix takes one file, not {len(files)}. Name one.")
    found = read_matrix(files[0], kind, **reading)
    names, notes = distinct(found.names or [f"V{at + 1}" for at in range(len(found.matrix))])
    table = as_table(pd.DataFrame(found.matrix, columns=names))
    kept = choose_variables(table, split_names(given.get("columns"), table), split_names(given.get("exclude"), table))
    names, scale = [names[at] for at in kept], given.get("scale")
    if kind == "correlation":
        if scale not in (None, True):
            raise InputError("A correlation matrix is of variables with unit variance, so leave out the scaling.")
        scale = None if found.deviation is None else found.deviation[kept]
    lacking = ["means"] * (found.mean is None) + ["standard deviations"] * (kind == "correlation" and scale is None)
    if lacking:
        state = "standardised" if kind == "correlation" and scale is None else "centred"
        notes.append(
            note(
                "no-means",
                f"The file has no {' or '.join(lacking)}, so the model takes rows that are {state} already. To score "
                "raw rows, add the columns Mean and SD.",
            )
        )
    how: Any = {"mean": None if found.mean is None else found.mean[kept], "scale": scale, "n_samples": n_samples}

    def fit(count: Any) -> Result:
        model = from_covariance(found.matrix[np.ix_(kept, kept)], count, feature_names=found.names and names, **how)
        return plain_result_of(model).with_findings(*notes)

    description = f"{kind} matrix, {found.shape}"
    size = counted(len(kept), "variable") + (f", of {counted(n_samples, 'row')}" if n_samples else "")
    return Matrix(
        fit, len(kept), [f"{located(files[0])} ({description}): {size}", f"  variables  {some(names, 16)}"], description
    )
