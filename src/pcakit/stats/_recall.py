"""How well the scores keep each row's nearest neighbours."""

from typing import Any, Literal

import pandas as pd

from pcakit._base import choice, warn, whole_number
from pcakit._model import Model, Rotation, as_rows, scorer_of
from pcakit.stats._recall_trials import measure_recall


def recall(
    model: Model | Rotation, data: Any, *, neighbours: int = 10, metric: Literal["cosine", "euclidean"] = "cosine"
) -> pd.DataFrame:
    """For each number of components k, the share of a row's true nearest neighbours that its scores find.

    Up to 400 rows search a random sample of up to 5,000, whose size is `attrs["n_rows"]`. Among more rows the
    neighbours lie closer, and recall is somewhat lower. Give rows that took no part in the fit, since the components
    lean toward those that did. It warns if a fit with `center=False` would do better.
    """
    count, metric_name = whole_number("neighbours", neighbours, 1), choice("metric", metric, ("cosine", "euclidean"))
    scorer = scorer_of(model)
    found, n_rows, notes = measure_recall(scorer, as_rows(data)[0], count, metric_name)
    for note in notes:
        warn(note)
    table = pd.DataFrame({"recall": found}, pd.RangeIndex(1, len(found) + 1, name="k"))
    table.attrs["n_rows"] = n_rows
    return table
