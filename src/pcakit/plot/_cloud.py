"""Rows as they are drawn: their scores, names and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, Positions
from pcakit._sources import NO_COLUMNS
from pcakit.stats._outliers import NUMBERS, Screen

#: Of the oddest rows, a sample keeps at least and at most this many.
_MIN_ODD, _MAX_ODD = 300, 5000
#: The columns of `Cloud.tests`.
T2, Q, T2_LIMIT, Q_LIMIT, P_VALUE = range(len(NUMBERS))


@dataclass(frozen=True, kw_only=True)
class Cloud:
    """A point for each row that has scores, or for a sample of those rows."""

    #: The component of each column of `scores`.
    components: Sequence[int]
    screen: Screen | None
    #: A row for each point: its `position` in the data, its `key` for sampling, whether it `is_new` to a model of
    #: genotypes, and perhaps its `name`.
    rows: pl.DataFrame
    scores: Array
    #: What `Screen.measure` gave for each point. Without a screen it has no columns.
    tests: Array
    labels: dict[str, pl.Series]
    # These count in all of the data, even where the points are a sample.
    n_rows: int
    n_unscored: int
    n_flagged: int
    n_gaps: int
    #: Whether the rows are a series in time. A label shows that only if they were collected `with_times`.
    is_series: bool = False

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def n_scored(self) -> int:
        return self.n_rows - self.n_unscored

    @property
    def is_sample(self) -> bool:
        return len(self) < self.n_scored

    @property
    def positions(self) -> Positions:
        return self.rows["position"].to_numpy()

    @property
    def are_new(self) -> Array:
        return self.rows["is_new"].to_numpy()

    @property
    def has_names(self) -> bool:
        return "name" in self.rows.columns

    def names(self, points: Positions) -> list[str]:
        """The names of these points. One that has none is called by its row's position."""
        names = self.rows["name"].gather(points) if self.has_names else [None] * len(points)
        return [name or f"row {row}" for name, row in zip(names, self.positions[points], strict=True)]

    def with_names(self, names: Sequence[str | None]) -> "Cloud":
        return replace(self, rows=pl.DataFrame([*self.rows, pl.Series("name", names, pl.String)]))

    def scores_on(self, components: Sequence[int]) -> Floats:
        columns = [self.components.index(component) for component in components]
        return self.scores[:, columns].astype(float)

    def oddest(self) -> tuple[Positions, int]:
        """The flagged points, the oddest first, and how many of them chance would hardly give even once."""
        if self.screen is None:
            return NO_COLUMNS, 0
        flagged = np.flatnonzero(self.tests[:, P_VALUE] < self.screen.alpha)
        tests = self.tests[flagged]
        excess = np.maximum(tests[:, T2] / tests[:, T2_LIMIT], tests[:, Q] / tests[:, Q_LIMIT])
        n_sure = int((tests[:, P_VALUE] < self.screen.alpha / self.n_rows).sum())  # Bonferroni
        return flagged[np.lexsort((-excess, tests[:, P_VALUE]))], n_sure

    def thinned(self, max_points: int) -> "Cloud":
        """A random sample of the points that also holds the oddest ones."""
        if len(self) <= max_points:
            return self
        oddest, n_sure = self.oddest()
        n_odd = min(max(n_sure, _MIN_ODD), _MAX_ODD, max_points // 2)
        keys = self.rows["key"].to_numpy().copy()
        keys[oddest[:n_odd]] = -1  # the points with the lowest keys stay
        return self.only(np.sort(np.argpartition(keys, max_points)[:max_points]))

    def only(self, points: Positions) -> "Cloud":
        """The cloud with only these points."""
        labels = {name: series.gather(points) for name, series in self.labels.items()}
        rows = pl.DataFrame([series.gather(points) for series in self.rows])  # which needs none of Polars' threads
        return replace(self, rows=rows, scores=self.scores[points], tests=self.tests[points], labels=labels)


def joined(clouds: Sequence[Cloud]) -> Cloud:
    """One cloud with the points of all these, in their order."""
    first = clouds[0]
    return Cloud(
        components=first.components,
        screen=first.screen,
        rows=pl.concat(cloud.rows for cloud in clouds),
        scores=np.concatenate([cloud.scores for cloud in clouds]),
        tests=np.concatenate([cloud.tests for cloud in clouds]),
        labels={name: pl.concat(cloud.labels[name] for cloud in clouds) for name in first.labels},
        n_rows=sum(cloud.n_rows for cloud in clouds),
        n_unscored=sum(cloud.n_unscored for cloud in clouds),
        n_flagged=sum(cloud.n_flagged for cloud in clouds),
        n_gaps=sum(cloud.n_gaps for cloud in clouds),
        is_series=first.is_series,
    )


def with_reference(cloud: Cloud, reference: Cloud) -> Cloud:
    """One cloud without labels, in which the reference comes first and only the other rows count as new."""
    old_rows = reference.rows.select("position", "key", is_new=pl.lit(False))
    new_rows = cloud.rows.select("position", "key", is_new=pl.lit(True))
    if cloud.has_names:
        old_rows = old_rows.with_columns(name=pl.lit(None, pl.String))
        new_rows = new_rows.with_columns(name=cloud.rows["name"])
    return joined([replace(reference, rows=old_rows, labels={}), replace(cloud, rows=new_rows, labels={})])
