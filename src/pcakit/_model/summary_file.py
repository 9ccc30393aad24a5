"""What a model file holds of the sampled rows. Their summaries are an array for each field, with an entry for each."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pcakit._base import Floats
from pcakit._model.dependence import Dependence, Times
from pcakit._model.empirical import Empirical, Observed
from pcakit._model.row_summary import NewRows, Quantiles, RowSummary, StoredRows

_PREFIX = "rows."
_NESTED: dict[str, Any] = {
    "moments": NewRows,
    "quantiles": Quantiles,
    "training": Observed,
    "new": Observed,
    "t2": Empirical,
    "q": Empirical,
}
_KNOTS = "logs", "chances"
_SIGNED, _POSITIVE = ("logs", "bounds", "q_third"), ("chances", "slope", "joint_level", "t2_mean", "t2_dof")


def _fields(record: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record._asdict().items():
        if name not in _NESTED:
            yield prefix + name, value
        elif value is not None:
            yield from _fields(value, f"{prefix}{name}.")


def _stacked(entries: list[Any]) -> Floats:
    """A curve with fewer knots than another repeats its last."""
    if not np.ndim(entries[0]):
        return np.array(entries, float)
    width = max(map(len, entries))
    return np.array([knots.take(np.arange(width), mode="clip") for knots in entries])


def flattened(rows: StoredRows) -> dict[str, Any]:
    summaries = [dict(_fields(summary, _PREFIX)) for summary in rows.summaries]
    arrays = {key: _stacked([summary[key] for summary in summaries]) for key in summaries[0]} if summaries else {}
    arrays |= {"rows.components": np.array(rows.counts, np.int64), "rows.unevenness": rows.unevenness}
    return {"rows.count": rows.n_rows} | arrays


def _records(kind: Any, flat: Mapping[str, Any], prefix: str, count: int) -> list[Any]:
    if kind in (NewRows, Quantiles) and not any(key.startswith(prefix) for key in flat):
        return [None] * count
    columns = [
        _records(_NESTED[name], flat, f"{prefix}{name}.", count) if name in _NESTED else _checked(flat, prefix, name)
        for name in kind._fields
    ]
    return [kind(*values) for values in zip(*columns, strict=True)]


def _checked(flat: Mapping[str, Any], prefix: str, name: str) -> list[Any]:
    array = flat[prefix + name]
    is_sound = name in _SIGNED or array.min() >= 0
    if name in _POSITIVE:
        is_sound = array.min() > 0
    if name in ("chances", "joint_level"):
        is_sound &= array.max() <= 1
    if name in _KNOTS:
        is_sound &= array.size > 0 and array.shape == flat[prefix + "logs"].shape
    if name == "bounds":
        is_sound = array.shape[1] == 6
    if not is_sound:
        raise ValueError(f"impossible values in {prefix}{name}")
    return list(array if array.ndim == 2 else array.tolist())


def stored_rows(flat: Mapping[str, Any], n_components: int) -> StoredRows | None:
    if "rows.count" not in flat:
        return None
    counts, unevenness = flat["rows.components"].tolist(), flat["rows.unevenness"]
    if not (flat["rows.count"] and unevenness.shape == (n_components,) and (unevenness >= 0).all()):
        raise ValueError("an impossible sample of rows")
    summaries = _records(RowSummary, flat, _PREFIX, len(counts)) if counts else []
    if len(summaries) != len(counts) or counts != sorted(set(counts)) or counts[:1] not in ([], [1]):
        raise ValueError("summaries that do not fit their counts")
    return StoredRows(flat["rows.count"], unevenness, counts, summaries)


def flattened_dependence(dependence: Dependence, n_components: int) -> dict[str, Any]:
    times = np.zeros((0, 0)) if dependence.times is None else np.array(dependence.times.leading(n_components))
    return {f"dependence.{name}": value for name, value in (dependence._asdict() | {"times": times}).items()}


def stored_dependence(flat: Mapping[str, Any], n_components: int) -> Dependence | None:
    if "dependence.times" not in flat:
        return None
    values = {name: flat[f"dependence.{name}"] for name in Dependence._fields}
    times = values.pop("times")
    if times.size and (times.shape != (len(Times._fields), n_components) or times[:4].min() < 1):
        raise ValueError("correlation times that do not fit")
    return Dependence(times=Times(*times) if times.size else None, **values)
