"""How well the scores keep each row's nearest neighbours."""

from typing import Any, Literal

import pandas as pd

from pcakit._base import choice, warn, whole_number
from pcakit._base.memory import using_budget
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation, as_rows, scorer_of, unturned
from pcakit._recall.sample import sample_rows
from pcakit._recall.trials import Trial, notes_on_centring


@naming_absent_libraries
def recall(
    model: Model | Rotation, data: Any, *, neighbours: int = 10, metric: Literal["cosine", "euclidean"] = "cosine"
) -> pd.DataFrame:
    """Measure how well a nearest-neighbour search works on the scores, for each number of components.

    Up to 400 rows search a random sample of up to 5,000. Among more rows the neighbours lie closer, and recall is
    somewhat lower. Pass rows that took no part in the fit, since the components lean toward those that did.
    There is a warning if a fit with `center=False` would do better.

    Returns
    -------
    DataFrame
        A row for each number of components k. Its `recall` is the share of a row's true nearest neighbours that the
        first k scores find. `attrs["n_rows"]` is the size of the sample that was searched.
    """
    neighbours = whole_number("neighbours", neighbours, 1)
    metric_name = choice("metric", metric, ("cosine", "euclidean"))
    scorer = scorer_of(model)
    result = unturned(scorer)
    table, _ = as_rows(data, result.layout)
    with using_budget(result.training.memory):
        sample = sample_rows(result, table)
        trial = Trial(scorer, sample, sample.distinct, neighbours, metric_name)
        notes = notes_on_centring(result, [trial], trial.recalls[-1]) if metric_name == "cosine" else []
    for note in notes:
        warn(note)
    frame = pd.DataFrame({"recall": trial.recalls}, pd.RangeIndex(1, len(trial.recalls) + 1, name="k"))
    frame.attrs["n_rows"] = trial.n_rows
    return frame
