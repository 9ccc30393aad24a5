"""What a model file holds of the sampled rows: their summaries, and how they depend on one another.

There is a summary for each of several numbers of components. The file has an array for each field of a summary, with an
entry for each of those numbers.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pcakit._base import Floats
from pcakit._model.summaries.dependence import Dependence, Times
from pcakit._model.summaries.empirical import N_BOUNDS, Empirical, Observed
from pcakit._model.summaries.row_summary import NewRowMoments, Quantiles, RowSummary, StoredRows

_PREFIX = "rows."
#: The fields, at any depth of a summary, that hold another record; and its class.
_NESTED: dict[str, Any] = {
    "moments": NewRowMoments,
    "quantiles": Quantiles,
    "training": Observed,
    "new": Observed,
    "t2": Empirical,
    "q": Empirical,
}
#: The records that a summary may lack.
_OPTIONAL = NewRowMoments, Quantiles
#: The fields with an entry for each knot of a curve.
_KNOTS = "logs", "chances"
#: The fields that may be negative, those that must be above 0, and those that may not pass 1.
_SIGNED = "logs", "bounds", "q_third"
_POSITIVE = "chances", "slope", "joint_level", "t2_mean", "t2_dof"
_PROBABILITIES = "chances", "joint_level"
#: So many of the first fields of `Times` are always measured, and so are at least 1.
_N_MEASURED_TIMES = 4


# Writing


def flattened_rows(rows: StoredRows) -> dict[str, Any]:
    """The summaries' values, by their keys in the file."""
    flat: dict[str, Any] = {"rows.count": rows.n_rows}
    summaries = [dict(_leaves(summary, _PREFIX)) for summary in rows.summaries]
    if summaries:
        flat |= {key: _stacked([summary[key] for summary in summaries]) for key in summaries[0]}
    flat["rows.components"] = np.array(rows.counts, np.int64)
    flat["rows.unevenness"] = rows.unevenness
    return flat


def _leaves(record: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """The key and the value of each field of a record, and of the records within it."""
    for name, value in record._asdict().items():
        if name not in _NESTED:
            yield prefix + name, value
        elif value is not None:
            yield from _leaves(value, f"{prefix}{name}.")


def _stacked(entries: list[Any]) -> Floats:
    """One array of several numbers or curves. A curve with fewer knots than another repeats its last."""
    if not np.ndim(entries[0]):
        return np.array(entries, float)
    width = max(map(len, entries))
    return np.array([knots.take(np.arange(width), mode="clip") for knots in entries])


def flattened_dependence(dependence: Dependence, n_components: int) -> dict[str, Any]:
    """The values of the rows' dependence, by their keys in the file."""
    times = np.zeros((0, 0)) if dependence.times is None else np.array(dependence.times.leading(n_components))
    values = dependence._asdict() | {"times": times}
    return {f"dependence.{name}": value for name, value in values.items()}


# Reading


def stored_rows(flat: Mapping[str, Any], n_components: int) -> StoredRows | None:
    """The summaries in a file, if it has any. Impossible ones raise a ValueError."""
    if "rows.count" not in flat:
        return None
    n_rows = flat["rows.count"]
    counts = flat["rows.components"].tolist()
    unevenness = flat["rows.unevenness"]
    if not (n_rows and unevenness.shape == (n_components,) and (unevenness >= 0).all()):
        raise ValueError("an impossible sample of rows")

    summaries = _records(RowSummary, flat, _PREFIX, len(counts)) if counts else []
    counts_rise_from_1 = counts == sorted(set(counts)) and counts[:1] in ([], [1])
    if len(summaries) != len(counts) or not counts_rise_from_1:
        raise ValueError("summaries that do not fit their counts")
    return StoredRows(n_rows=n_rows, unevenness=unevenness, counts=counts, summaries=summaries)


def _records(record_class: Any, flat: Mapping[str, Any], prefix: str, n_records: int) -> list[Any]:
    """A record for each entry of the arrays whose keys have this prefix."""
    if record_class in _OPTIONAL and not any(key.startswith(prefix) for key in flat):
        return [None] * n_records
    columns = []
    for name in record_class._fields:
        if name in _NESTED:
            columns.append(_records(_NESTED[name], flat, f"{prefix}{name}.", n_records))
        else:
            columns.append(_checked_entries(flat, prefix, name))
    return [record_class._make(values) for values in zip(*columns, strict=True)]


def _checked_entries(flat: Mapping[str, Any], prefix: str, name: str) -> list[Any]:
    """The entries of one field's array: numbers, or the knots of curves."""
    array = flat[prefix + name]
    if name == "bounds":
        is_sound = array.shape[1] == N_BOUNDS
    elif name in _POSITIVE:
        is_sound = array.min() > 0
    else:
        is_sound = name in _SIGNED or array.min() >= 0
    if name in _PROBABILITIES:
        is_sound &= array.max() <= 1
    if name in _KNOTS:
        is_sound &= array.size > 0 and array.shape == flat[prefix + "logs"].shape
    if not is_sound:
        raise ValueError(f"impossible values in {prefix}{name}")
    return list(array if array.ndim == 2 else array.tolist())


def stored_dependence(flat: Mapping[str, Any], n_components: int) -> Dependence | None:
    """The rows' dependence in a file, if it has that. Impossible times raise a ValueError."""
    if "dependence.times" not in flat:
        return None
    values = {name: flat[f"dependence.{name}"] for name in Dependence._fields}
    times = values.pop("times")
    if not times.size:
        return Dependence(times=None, **values)
    if times.shape != (len(Times._fields), n_components) or times[:_N_MEASURED_TIMES].min() < 1:
        raise ValueError("correlation times that do not fit")
    return Dependence(times=Times._make(times), **values)
