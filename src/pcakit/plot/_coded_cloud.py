"""A user's `color` and `shape`, matched to the points of a cloud."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import InputError, listed, option_name
from pcakit._base.devices import is_device_array
from pcakit._sources import ColumnFinder, is_lazy, real_array
from pcakit.plot._basis import Basis
from pcakit.plot._cloud import Cloud, with_reference
from pcakit.plot._coding import Coding, from_pandas
from pcakit.plot._collect import collect, table_to_draw
from pcakit.plot._points import MARKERS


class CodedCloud(NamedTuple):
    cloud: Cloud
    color: Coding | None
    shape: Coding | None


def coded_cloud(basis: Basis, data: Any, pair: Sequence[int], *, color: Any, shape: Any) -> CodedCloud:
    """The rows of `data` on two components. `color` and `shape` are each a column's name, a vector or None."""
    table = table_to_draw(basis.result, data)
    if totals := table.origin.totals:
        if isinstance(data, pd.DataFrame):
            data = totals.of(data)
        color = totals.of(color)
        shape = totals.of(shape)
    finder = ColumnFinder(table)
    options = {"color": color, "shape": shape}
    columns = [finder.position_of(value, option) for option, value in options.items() if isinstance(value, str)]
    cloud = collect(basis, table, pair, columns)
    by_color = None if color is None else Coding.of(_label("color", color, data, cloud))
    by_shape = None if shape is None else Coding.of(_label("shape", shape, data, cloud), always_groups=True)
    if by_shape is not None and by_shape.n_groups > len(MARKERS):
        raise InputError(
            f"shape has {by_shape.n_groups:,} groups, and only {len(MARKERS)} markers can be told apart. Use color."
        )
    return CodedCloud(cloud, by_color, by_shape)


def coded_cloud_with_reference(
    basis: Basis, data: Any, reference: Any, pair: Sequence[int], *, color: Any, shape: Any
) -> CodedCloud:
    """The rows of `reference` and then those of `data`, which may lack the columns that `color` and `shape` name."""
    for option, value in (("color", color), ("shape", shape)):
        if not isinstance(value, str | None):
            raise InputError(option_name(option), " must be a column's name when there is a reference.")
    old = coded_cloud(basis, reference, pair, color=color, shape=shape)
    table = table_to_draw(basis.result, data)
    columns = ColumnFinder(table).positions
    new = coded_cloud(
        basis, table, pair, color=color if color in columns else None, shape=shape if shape in columns else None
    )
    by_color = None if old.color is None else old.color.followed_by(new.color, len(new.cloud))
    by_shape = None if old.shape is None else old.shape.followed_by(new.shape, len(new.cloud))
    return CodedCloud(with_reference(new.cloud, old.cloud), by_color, by_shape)


def _label(option: str, value: Any, data: Any, cloud: Cloud) -> pl.Series:
    """A value for each point, from an option that names a column or holds a value for each row."""
    if isinstance(value, str):
        return cloud.labels[value]
    if isinstance(value, pl.Series) and len(value) == cloud.n_rows:
        return value.gather(cloud.positions)
    series = from_pandas(_matched(option, value, data, cloud).infer_objects())
    return series.alias(str(getattr(value, "name", None) or ""))


def _matched(option: str, vector: Any, data: Any, cloud: Cloud) -> "pd.Series[Any]":
    """A vector's value for each point. A pandas Series is matched by its index, where the rows have one to match."""
    if is_lazy(vector):
        vector = vector.compute()
    elif is_device_array(vector):
        vector = real_array(vector)
    if isinstance(vector, pd.Series) and isinstance(data, pd.DataFrame):
        if not vector.index.equals(data.index):
            return _by_index(option, vector, data.index[cloud.positions])
    elif isinstance(vector, pd.Series) and cloud.has_names and not vector.index.equals(pd.RangeIndex(len(vector))):
        vector = vector.set_axis(vector.index.map(str))
        names = pd.Index(cloud.rows["name"].to_list())
        if not vector.index.equals(names):
            return _by_index(option, vector, names)
    return _by_position(option, vector, cloud)


def _by_position(option: str, vector: Any, cloud: Cloud) -> "pd.Series[Any]":
    if np.shape(vector) != (cloud.n_rows,):
        raise InputError(
            option_name(option), f" must be a column's name, or one value for each of the {cloud.n_rows:,} rows."
        )
    is_pandas = isinstance(vector, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    values = vector if is_pandas else np.asarray(vector, None if hasattr(vector, "dtype") else object)
    return pd.Series(values).iloc[cloud.positions]


def _by_index(option: str, vector: "pd.Series[Any]", names: "pd.Index[Any]") -> "pd.Series[Any]":
    absent = names[~names.isin(vector.index)]
    if len(absent) or not vector.index.is_unique:
        fault = f"lacks {listed(list(map(str, absent)))}" if len(absent) else "has repeats"
        raise InputError(
            f"{option} is matched to the rows by its index, which {fault}. To match by position, pass its .to_numpy()."
        )
    return pd.Series(vector.iloc[vector.index.get_indexer(names)])
