"""Labels of any type as text."""

import polars as pl


def lacks_text_cast(series: pl.Series) -> bool:
    """Whether the series has a type that Polars cannot cast to text."""
    return series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration, pl.Object)


def as_text(series: pl.Series) -> pl.Series:
    """The series with each value as text. Nulls stay null."""
    if lacks_text_cast(series):
        texts = [None if value is None else str(value) for value in series.to_list()]
        return pl.Series(series.name, texts, pl.String)
    return series.cast(pl.String)
