"""Rows as they are drawn: their scores, names and labels, from one pass and in bounded memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, Positions, tuning
from pcakit._base.fork import check_polars_can
from pcakit._formats.writers.tables import named_rows
from pcakit._model import Projection
from pcakit._sources import NO_COLUMNS, Table
from pcakit._sources.frame import FrameTable
from pcakit._sources.label_text import as_text
from pcakit._wrappers.indicators import uncoded
from pcakit.plot._basis import Basis
from pcakit.plot._coding import EXACT, from_pandas
from pcakit.stats._outliers import NUMBERS, Screen

#: A small memory budget lowers the number of rows drawn, as far as this.
_LEAST_ROWS = 50_000
#: Of the oddest rows, a sample keeps at least and at most this many.
_LEAST_ODD, _MOST_ODD = 300, 5000
T2, Q, T2_LIMIT, Q_LIMIT, P_VALUE = range(len(NUMBERS))


@dataclass(frozen=True)
class Cloud:
    components: Sequence[int]
    screen: Screen | None
    #: A row for each point: its `position` in the data, its `key` for sampling, whether it `is_new` to a model of
    #: genotypes, and perhaps its `name`.
    rows: pl.DataFrame
    scores: Array
    tests: Array  # from `Screen.measure`; no columns without a screen
    labels: dict[str, pl.Series]
    n_rows: int  # of the data
    n_unscored: int
    n_flagged: int
    n_gaps: int

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def positions(self) -> Positions:
        return self.rows["position"].to_numpy()

    @property
    def are_new(self) -> Array:
        return self.rows["is_new"].to_numpy()

    @property
    def named(self) -> bool:
        return "name" in self.rows.columns

    def names(self, points: Positions) -> list[str]:
        given = self.rows["name"].gather(points) if self.named else [None] * len(points)
        return [name or f"row {row}" for name, row in zip(given, self.positions[points], strict=True)]

    def with_names(self, names: Sequence[str | None]) -> "Cloud":
        return replace(self, rows=pl.DataFrame([*self.rows, pl.Series("name", names, pl.String)]))

    def plane(self, pair: Sequence[int]) -> Floats:
        return self.scores[:, [self.components.index(component) for component in pair]].astype(float)

    def oddest(self) -> tuple[Positions, int]:
        """The flagged points, the oddest first, and how many of them chance would hardly give even once."""
        if self.screen is None:
            return NO_COLUMNS, 0
        flagged = np.flatnonzero(self.tests[:, P_VALUE] < self.screen.alpha)
        tests = self.tests[flagged]
        excess = np.maximum(tests[:, T2] / tests[:, T2_LIMIT], tests[:, Q] / tests[:, Q_LIMIT])
        n_sure = int((tests[:, P_VALUE] < self.screen.alpha / self.n_rows).sum())  # Bonferroni
        return flagged[np.lexsort((-excess, tests[:, P_VALUE]))], n_sure

    def thinned(self, most: int) -> "Cloud":
        """A random sample that also holds the oddest rows."""
        if len(self) <= most:
            return self
        keys, (odd, n_sure) = self.rows["key"].to_numpy().copy(), self.oddest()
        keys[odd[: min(max(n_sure, _LEAST_ODD), _MOST_ODD, most // 2)]] = -1
        return self._only(np.sort(np.argpartition(keys, most)[:most]))

    def _only(self, points: Positions) -> "Cloud":
        labels = {name: series.gather(points) for name, series in self.labels.items()}
        rows = pl.DataFrame([series.gather(points) for series in self.rows])  # which needs none of Polars' threads
        return replace(self, rows=rows, scores=self.scores[points], tests=self.tests[points], labels=labels)


def _joined(clouds: Sequence[Cloud]) -> Cloud:
    first = clouds[0]
    return Cloud(
        first.components,
        first.screen,
        pl.concat(cloud.rows for cloud in clouds),
        np.concatenate([cloud.scores for cloud in clouds]),
        np.concatenate([cloud.tests for cloud in clouds]),
        {name: pl.concat(cloud.labels[name] for cloud in clouds) for name in first.labels},
        *(sum(getattr(cloud, count) for cloud in clouds) for count in ("n_rows", "n_unscored", "n_flagged", "n_gaps")),
    )


def with_reference(cloud: Cloud, reference: Cloud) -> Cloud:
    """One cloud without labels, in which the reference comes first and only the other rows count as new."""
    clouds = []
    for part, is_new in ((reference, False), (cloud, True)):
        rows = part.rows.select("position", "key", is_new=pl.lit(is_new))
        if cloud.named:
            rows = rows.with_columns(name=part.rows["name"] if is_new else pl.lit(None, pl.String))
        clouds.append(replace(part, rows=rows, labels={}))
    return _joined(clouds)


def _runs(
    basis: Basis, table: Table, components: Sequence[int], labels: Positions, screen: Screen | None
) -> Iterator[Cloud]:
    model, (directions, offsets), rng = basis.model, basis.scoring(components), np.random.default_rng(0)
    projection = Projection(model, table, unbiased=None)
    judging = Projection(screen.model if screen else model, table)

    for part in projection.parts(labels):
        earlier_gaps = projection._n_gaps
        numbers = projection.scores(part, directions)
        numbers += offsets
        if screen:
            numbers = np.hstack([numbers, judging.each_row(part, screen.measure, True, True)])
        scores, tests = numbers[:, : len(components)], numbers[:, len(components) :]
        n_rows, names = len(numbers), named_rows(part.row_names)
        rows: dict[str, Any] = {"position": part.first_row + np.arange(n_rows), "key": rng.random(n_rows)}
        rows["is_new"] = projection.is_new
        rows |= {} if names is None else {"name": as_text(names)}
        scored = np.flatnonzero(np.isfinite(numbers[:, 0]))
        n_flagged = int((tests[:, P_VALUE] < screen.alpha).sum()) if screen else 0
        by_name = {table.name(column): series for column, series in zip(labels, part.labels, strict=True)}
        counts = n_rows, n_rows - len(scored), n_flagged, projection._n_gaps - earlier_gaps
        run = Cloud(components, screen, pl.DataFrame(rows), scores, tests, by_name, *counts)
        yield run if len(scored) == n_rows else run._only(scored)


def collect(
    basis: Basis, table: Table, components: Sequence[int], columns: Sequence[int] = (), screen: Screen | None = None
) -> Cloud:
    """`columns` come along as labels, and may also be variables."""
    wanted, memory = np.unique(np.array(columns, np.intp)), (model := basis.model).training.memory
    numeric = np.intersect1d(wanted, table.numeric())
    words = np.setdiff1d(wanted, np.intersect1d(numeric, model.layout.find_in(table)))
    if len(words):
        check_polars_can("Rows cannot be drawn by their labels")
    row_bytes = 8 * (len(components) + 2) + 16 * (len(wanted) + 1) + (64 if screen else 0)
    most = min(
        tuning.PLOTTED_ROWS, max(_LEAST_ROWS, int(memory / (4 * row_bytes)))
    )  # 1.5 held, 1.5 joined, and 1 thinned
    held: list[Cloud] = []
    for run in _runs(basis, table, components, words, screen):
        held.append(run)
        if sum(map(len, held)) > 1.5 * most:
            held = [_joined(held).thinned(most)]
    cloud = _joined(held).thinned(most)
    if not len(cloud):
        raise InputError("There is no row to draw: the data are empty, or every row is dropped for missing values.")
    labels = dict(cloud.labels)
    # A text file's labels are as they were written, so its numbers are read again as numbers.
    unread = np.array([c for c in numeric if c not in words or labels[table.name(c)].dtype == pl.String], np.intp)
    exact = {name: own for name in map(table.name, wanted) if (own := _exact(uncoded(table), name, cloud)) is not None}
    with suppress(InputError):  # a column that was excluded for its stray words
        labels |= _numbers(table, unread, cloud.positions, memory) if len(unread) else {}
    labels |= exact
    return replace(cloud, labels={name: labels[name] for name in map(table.name, columns) if name in labels})


def _exact(table: Table, name: str, cloud: Cloud) -> pl.Series | None:
    """A column that floats or plain text would spoil: booleans, categories, and long codes."""
    if not isinstance(table, FrameTable) or name not in table.names:
        own = cloud.labels.get(name)
        if own is None or own.dtype != pl.String:
            return None
        codes = own.cast(pl.Int64, strict=False)
        return own if (codes.cast(pl.Float64).abs() >= EXACT).any() else None
    column = table.frame[name]
    if not table.frame.implementation.is_pandas():
        return column.to_polars().gather(cloud.positions) if column.dtype.is_boolean() else None
    native = column.to_native()
    wanted = native.dtype.kind in "biu" or native.dtype.name == "category"
    return from_pandas(native.iloc[cloud.positions]).alias(name) if wanted else None


def _numbers(table: Table, columns: Positions, positions: Positions, memory: float) -> dict[str, pl.Series]:
    picked = []
    for part in table.parts(columns, memory=memory):
        first, last = np.searchsorted(positions, [part.first_row, part.first_row + part.source.n_rows])
        picked.append(part.to_array()[positions[first:last] - part.first_row])
    names = map(table.name, columns)
    return {name: pl.Series(name, values) for name, values in zip(names, np.concatenate(picked).T, strict=True)}
