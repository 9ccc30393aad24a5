"""What a figure calls the rows: by their names, or else by their dates."""

from dataclasses import replace

import polars as pl

from pcakit._base import Positions
from pcakit._formats.writers.output import Rows
from pcakit._formats.writers.tables import named_rows
from pcakit._sources.date_text import as_days_if_distinct, for_reading
from pcakit._sources.label_text import as_text
from pcakit.plot._cloud import Cloud
from pcakit.stats._clocks import Dated
from pcakit.stats._find_clock import Timing, timing_of


class RowNamer:
    """Names the rows of a table, part by part. `labels` are the columns that may hold their times."""

    def __init__(self, labels: Positions) -> None:
        self.labels = labels
        self._timing: Timing | None = None
        self._are_dates = False

    def names(self, rows: Rows) -> pl.Series | None:
        self._timing = self._timing or timing_of(rows)
        clock, is_series = self._timing
        names = named_rows(rows.row_names)
        if names is None and is_series and isinstance(clock, Dated):
            names = clock.stamps(rows)
        self._are_dates = isinstance(clock, Dated) and (clock.label is None or named_rows(rows.row_names) is None)
        return None if names is None else as_text(names)

    def finished(self, cloud: Cloud) -> Cloud:
        """The cloud with any dates spelt for a reader, which takes all of them to settle."""
        assert self._timing is not None
        cloud = replace(cloud, is_series=self._timing.is_series)
        if not (cloud.has_names and self._are_dates):
            return cloud
        names = as_days_if_distinct(for_reading(cloud.rows["name"]))
        columns = [names if column.name == "name" else column for column in cloud.rows]
        return replace(cloud, rows=pl.DataFrame(columns))
