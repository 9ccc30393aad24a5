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
_MOST_CODES = 10
MOST_GROUPS = len(PALETTE) + len(MORE_COLORS)
_MOST_SORTED = 5000
#: Beyond this, neighbouring whole numbers are the same float.
EXACT = 2**53
_ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?$"


def from_pandas(values: "pd.Series[Any]") -> pl.Series:
    """Categories stay groups, in their order."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        names = values.cat.categories.astype(str).tolist()
        order = names if values.cat.ordered else sorted(names, key=natural_order)
        return pl.Series([*names, None], dtype=pl.Enum(list(dict.fromkeys(order)))).gather(values.cat.codes.to_numpy())
    plain = pd.Series(np.asarray(values)) if isinstance(values.dtype, pd.SparseDtype) else values
    return pl.from_pandas(plain if plain.dtype.kind in "iufM" else plain.astype("string"))


def date_texts(days: Array) -> list[str]:
    """With the time of day only if some have one."""
    return list(pd.DatetimeIndex(np.rint(days * 86_400_000).astype("datetime64[ms]")).astype(str))


def _parsed(text: pl.Series) -> pl.Series:
    """Dates or numbers, where there are many and all the text is of one kind."""
    count, tries = text.n_unique(), []
    if count > _MOST_CODES and text.str.contains(_ISO_DATE).all():
        with suppress(pl.exceptions.PolarsError):
            tries.append(text.str.to_datetime(strict=False))
    if count > MOST_GROUPS:
        tries += [text.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64)]
    return next((own for own in tries if own.null_count() == text.null_count()), text)


@dataclass(frozen=True)
class Coding:
    name: str
    values: Array  # numbers, with NaN for gaps; or positions in `groups`, with −1
    groups: list[str] | None
    #: How many of the last groups are only remainders, and so are grey.
    n_grey: int = 0
    #: Whether the numbers are days since 1970.
    is_date: bool = False

    @classmethod
    def of(cls, series: pl.Series, always_groups: bool = False) -> "Coding":
        series = _parsed(series) if series.dtype == pl.String else series
        if series.dtype in (pl.Date, pl.Datetime):
            local = series.cast(pl.Datetime) if series.dtype == pl.Date else series.dt.replace_time_zone(None)
            days = local.dt.epoch("ms").to_numpy() / 86_400_000
            codes, levels = pd.factorize(days, sort=True)
            if not always_groups and len(levels) > _MOST_CODES:
                return cls(series.name, days, None, is_date=True)
            return cls(series.name, codes, date_texts(levels))
        is_long_code = series.dtype.is_integer() and (series.cast(pl.Float64).abs() >= EXACT).any()
        if series.dtype.is_numeric() and not is_long_code:
            values = series.cast(pl.Float64).to_numpy()
            values = np.where(np.isfinite(values), values, np.nan)
            codes, levels = pd.factorize(values, sort=True)
            if not always_groups and (len(levels) > _MOST_CODES or (levels != np.rint(levels)).any()):
                return cls(series.name, values, None)
            return cls(series.name, codes, [f"{level:.15g}" for level in levels])
        text = as_text(series).str.to_titlecase() if series.dtype == pl.Boolean else as_text(series)
        groups = (series if series.dtype == pl.Enum else text).drop_nulls().unique().sort().to_list()
        if series.dtype != pl.Enum and len(groups) <= _MOST_SORTED:
            groups.sort(key=natural_order)
        codes = text.cast(pl.Enum(groups)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return cls(series.name, codes, groups)

    def after(self, groups: Sequence[str]) -> "Coding":
        """With these groups first and in this order, so that they keep the colours that they have elsewhere."""
        assert self.groups is not None
        places = {group: at for at, group in enumerate(dict.fromkeys([*groups, *self.groups]))}
        moved = np.array([*(places[group] for group in self.groups), -1])
        return replace(self, values=moved[self.values], groups=list(places))

    def followed_by(self, other: "Coding | None", n_rows: int) -> "Coding":
        """For so many more rows, which have the other's values, or none."""
        if other is None or np.all(np.isnan(other.values) if other.groups is None else other.values < 0):
            return replace(self, values=np.r_[self.values, np.full(n_rows, np.nan if self.groups is None else -1)])
        if self.groups is not None and other.groups is not None:
            other = other.after(self.groups)
            return replace(other, name=self.name, values=np.r_[self.values, other.values])
        return replace(self, values=np.r_[self._numbers(), other._numbers()], groups=None)

    def _numbers(self) -> Array:
        """A few rows of a column of numbers may have passed for groups."""
        if self.groups is None:
            return self.values
        try:
            return np.array([*map(float, self.groups), np.nan])[self.values]
        except ValueError:
            raise InputError(
                f"{self.name or 'color'!r} makes groups in one table and a scale in the other. Give it one type."
            ) from None

    def reduced(self, most: int) -> "Coding":
        """The largest groups, and then one for the others and one for the gaps, where there are any."""
        assert self.groups is not None
        sizes = np.bincount(self.values[self.values >= 0], minlength=len(self.groups))
        kept = np.sort(np.argsort(-sizes, kind="stable")[: most if len(sizes) <= most else most - 1])
        groups = [self.groups[group] for group in kept]
        new = np.full(len(sizes) + 1, len(kept))
        new[kept] = np.arange(len(kept))
        if len(kept) < len(sizes):
            groups.append(f"{len(sizes) - len(kept):,} others")
        if (self.values < 0).any():
            new[-1] = len(groups)
            groups.append("(missing)")
        return replace(self, values=new[self.values], groups=groups, n_grey=len(groups) - len(kept))

    def colors(self) -> list[str]:
        """Of each group. After the eighth they are harder to tell apart, so the markers differ too."""
        n_own = len(self.groups or ()) - self.n_grey
        return [*PALETTE, *MORE_COLORS][:n_own] + [GREY, "#777777"][: self.n_grey]
