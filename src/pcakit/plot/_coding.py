"""A label as colours show it: a scale of numbers, or groups."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from pcakit._errors import InputError, natural_order
from pcakit._formats.writers import as_text
from pcakit._types import Array
from pcakit.plot._canvas import GREY, PALETTE

#: Whole numbers with up to this many values are taken for group codes.
_MOST_CODES = 10
#: Groups that colours and markers together can tell apart.
MOST_GROUPS = 5 * len(PALETTE)
_MOST_SORTED = 5000


@dataclass(frozen=True)
class Coding:
    name: str
    values: Array  # numbers, with NaN for gaps; or positions in `groups`, with −1
    groups: list[str] | None
    #: How many of the last groups are only remainders, and so are grey.
    n_grey: int = 0

    @classmethod
    def of(cls, series: pl.Series, always_groups: bool = False) -> "Coding":
        if series.dtype == pl.String and series.n_unique() > MOST_GROUPS:
            numbers = series.cast(pl.Float64, strict=False)
            series = numbers if numbers.null_count() == series.null_count() else series
        if series.dtype.is_numeric():
            values = series.cast(pl.Float64).to_numpy()
            values = np.where(np.isfinite(values), values, np.nan)
            codes, levels = pd.factorize(values, sort=True)
            if not always_groups and (len(levels) > _MOST_CODES or (levels != np.rint(levels)).any()):
                return cls(series.name, values, None)
            return cls(series.name, codes, [f"{level:.15g}" for level in levels])
        text = as_text(series)
        groups = text.drop_nulls().unique().sort().to_list()
        groups.sort(key=natural_order if len(groups) <= _MOST_SORTED else None)
        codes = text.cast(pl.Enum(groups)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return cls(series.name, codes, groups)

    @classmethod
    def of_vector(cls, option: str, vector: Any, n_rows: int, positions: Array, always_groups: bool) -> "Coding":
        if np.shape(vector) != (n_rows,):
            raise InputError(f"{option} must be a column's name, or one value for each of the {n_rows:,} rows.")
        values = pd.Series(np.asarray(vector, None if hasattr(vector, "dtype") else object)[positions]).infer_objects()
        name = str(getattr(vector, "name", None) or "")
        own = values if values.dtype.kind in "iuf" else values.astype("string")
        return cls.of(pl.from_pandas(own).alias(name), always_groups)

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
        """Of each group. They repeat after eight, from where the markers must differ."""
        n_own = len(self.groups or ()) - self.n_grey
        return [PALETTE[group % len(PALETTE)] for group in range(n_own)] + [GREY, "#777777"][: self.n_grey]
