"""The number of directions in which a fit's prepared rows can vary."""

from pcakit._model import Result, free_variances


def free_dimensions(result: Result) -> int:
    """The number of variables that vary freely, less one if normalising has fixed their sum."""
    n_free = len(free_variances(result))
    keeps_all_columns = len(result.mean) == len(result.layout.positions)
    if result.steps.ties_sum and keeps_all_columns and not result.training.n_gaps:
        return n_free - 1
    return n_free
