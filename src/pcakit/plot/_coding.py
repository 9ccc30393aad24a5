"""A label as colours show it: a scale of numbers, or groups."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import Array, InputError, natural_order
from pcakit._sources.label_text import as_text
from pcakit.plot._canvas import GREY, MORE_COLORS, PALETTE

#: Whole numbers with up to this many values are taken for group codes.
_MAX_CODES = 10
MAX_GROUPS = len(PALETTE) + len(MORE_COLORS)
#: Up to this many groups are put in natural order, in which "s2" comes before "s10".
_MAX_SORTED = 5000
#: From here on, neighbouring whole numbers are the same float.
_INEXACT = 2**53
_MILLISECONDS_A_DAY = 86_400_000
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"


def from_pandas(values: "pd.Series[Any]") -> pl.Series:
    """A pandas Series as one of Polars. Categories stay groups, in their order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        names = values.cat.categories.astype(str).tolist()
        order = names if values.cat.ordered else sorted(names, key=natural_order)
        # A gap has the code −1, which picks the None at the end.
        categories = pl.Series([*names, None], dtype=pl.Enum(list(dict.fromkeys(order))))
        return categories.gather(values.cat.codes.to_numpy())
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(np.asarray(values))
    if values.dtype.kind not in "iufM":
        values = values.astype("string")
    return pl.from_pandas(values)


def date_texts(days: Array) -> list[str]:
    """Days since 1970 as dates, with the time of day only if some have one."""
    moments = np.rint(days * _MILLISECONDS_A_DAY).astype("datetime64[ms]")
    return list(pd.DatetimeIndex(moments).astype(str))


def has_long_codes(integers: pl.Series) -> bool:
    """Whether any of these whole numbers is too large for a float to tell it from its neighbours."""
    return (integers.cast(pl.Float64).abs() >= _INEXACT).any()


def _parsed(text: pl.Series) -> pl.Series:
    """The text as dates or as numbers, if it has many values and they are all of one kind. Otherwise it stays text."""
    n_values = text.n_unique()
    readings = []
    if n_values > _MAX_CODES and text.str.contains(_ISO_DATE).all():
        with suppress(pl.exceptions.PolarsError):
            readings.append(text.str.to_datetime(strict=False))
    if n_values > MAX_GROUPS:
        readings += [text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
    return next((reading for reading in readings if reading.null_count() == text.null_count()), text)


@dataclass(frozen=True)
class Coding:
    """A label's value for each point: a number on a scale, or one of some groups."""

    name: str
    #: Numbers, with NaN for a gap; or positions in `groups`, with −1 for a gap.
    values: Array
    #: The names of the groups, or None for a scale.
    groups: list[str] | None
    #: How many of the last groups are only remainders, and so are grey.
    n_grey: int = 0
    #: Whether the numbers are days since 1970.
    is_date: bool = False

    @classmethod
    def of(cls, series: pl.Series, *, always_groups: bool = False) -> "Coding":
        """Text and a few whole numbers or dates make groups. Others make a scale, unless `always_groups`."""
        if series.dtype == pl.String:
            series = _parsed(series)
        if series.dtype in (pl.Date, pl.Datetime):
            return cls._of_dates(series, always_groups)
        is_long_code = series.dtype.is_integer() and has_long_codes(series)
        if series.dtype.is_numeric() and not is_long_code:
            return cls._of_numbers(series, always_groups)
        return cls._of_text(series)

    @classmethod
    def _of_dates(cls, series: pl.Series, always_groups: bool) -> "Coding":
        local = series.cast(pl.Datetime) if series.dtype == pl.Date else series.dt.replace_time_zone(None)
        days = local.dt.epoch("ms").to_numpy() / _MILLISECONDS_A_DAY
        codes, levels = pd.factorize(days, sort=True)
        if always_groups or len(levels) <= _MAX_CODES:
            return cls(series.name, codes, groups=date_texts(levels))
        return cls(series.name, days, groups=None, is_date=True)

    @classmethod
    def _of_numbers(cls, series: pl.Series, always_groups: bool) -> "Coding":
        numbers = series.cast(pl.Float64).to_numpy()
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        codes, levels = pd.factorize(numbers, sort=True)
        are_codes = len(levels) <= _MAX_CODES and (levels == np.rint(levels)).all()
        if always_groups or are_codes:
            return cls(series.name, codes, groups=[f"{level:.15g}" for level in levels])
        return cls(series.name, numbers, groups=None)

    @classmethod
    def _of_text(cls, series: pl.Series) -> "Coding":
        text = as_text(series)
        if series.dtype == pl.Boolean:
            text = text.str.to_titlecase()
        has_order = series.dtype == pl.Enum
        sortable = series if has_order else text
        groups = sortable.drop_nulls().unique().sort().to_list()
        if not has_order and len(groups) <= _MAX_SORTED:
            groups.sort(key=natural_order)
        codes = text.cast(pl.Enum(groups)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return cls(series.name, codes, groups)

    @property
    def is_scale(self) -> bool:
        return self.groups is None

    @property
    def n_groups(self) -> int:
        return len(self.groups or ())

    @property
    def n_colored(self) -> int:
        """The number of groups that are not grey."""
        return self.n_groups - self.n_grey

    @property
    def is_known(self) -> Array:
        """Whether each point has a value."""
        return np.isfinite(self.values) if self.is_scale else self.values >= 0

    def after(self, groups: Sequence[str]) -> "Coding":
        """The coding with these groups first and in this order, so that they keep the colours they have elsewhere."""
        assert self.groups is not None
        ordered = list(dict.fromkeys([*groups, *self.groups]))
        code_of = {group: code for code, group in enumerate(ordered)}
        new_codes = np.array([*(code_of[group] for group in self.groups), -1])
        return replace(self, values=new_codes[self.values], groups=ordered)

    def followed_by(self, other: "Coding | None", n_rows: int) -> "Coding":
        """The coding with `n_rows` more rows, which have the other's values, or gaps if there is no other."""
        if other is None or not other.is_known.any():
            gaps = np.full(n_rows, np.nan if self.is_scale else -1)
            return replace(self, values=np.r_[self.values, gaps])
        if self.groups is not None and other.groups is not None:
            other = other.after(self.groups)
            return replace(other, name=self.name, values=np.r_[self.values, other.values])
        return replace(self, values=np.r_[self._numbers(), other._numbers()], groups=None)

    def _numbers(self) -> Array:
        """Each point's number, even where a few rows of a column of numbers have passed for groups."""
        if self.groups is None:
            return self.values
        try:
            return np.array([*map(float, self.groups), np.nan])[self.values]
        except ValueError:
            raise InputError(
                f"{self.name or 'color'!r} makes groups in one table and a scale in the other. Give it one type."
            ) from None

    def reduced(self, max_groups: int) -> "Coding":
        """The coding with only its largest groups, and then one for the others and one for the gaps, if any."""
        assert self.groups is not None
        sizes = np.bincount(self.values[self.is_known], minlength=self.n_groups)
        n_kept = len(sizes) if len(sizes) <= max_groups else max_groups - 1
        kept = np.sort(np.argsort(-sizes, kind="stable")[:n_kept])
        groups = [self.groups[group] for group in kept]
        new_codes = np.full(len(sizes) + 1, n_kept)  # the last is for the gaps
        new_codes[kept] = np.arange(n_kept)
        if n_kept < len(sizes):
            groups.append(f"{len(sizes) - n_kept:,} others")
        if not self.is_known.all():
            new_codes[-1] = len(groups)
            groups.append("(missing)")
        return replace(self, values=new_codes[self.values], groups=groups, n_grey=len(groups) - n_kept)

    def colors(self) -> list[str]:
        """The colour of each group. After the eighth they are harder to tell apart, so the markers differ too."""
        return [*PALETTE, *MORE_COLORS][: self.n_colored] + [GREY, "#777777"][: self.n_grey]
