"""Variables that have an order keep it, and others do not gain one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit import plot
from tests.samples.series import TENORS, curves, noise


def blocks(names, spread):
    """Two groups of variables, each of which follows its own factor."""
    factors = np.random.default_rng(1).standard_normal((200, 2)) * [1.3, 1]
    return spread * noise(names) + factors[:, (np.arange(len(names)) >= len(names) / 2).astype(int)]


def fitted(table, k=3):
    return pcakit.fit(table, k, as_is=True)


@pytest.mark.parametrize(
    "names",
    [
        TENORS,
        TENORS[::-1],
        ["ON", "1W", "3M", "18M", "2Y", "10Y"],
        ["1 Mo", "1.5 Month", "2 Mo", "1 Yr"],
        ["DGS1MO", "DGS3MO", "DGS1", "DGS2", "DGS10"],
        ["EUR_2Y_swap", "EUR_5Y_swap", "EUR_10Y_swap"],
        ["0.25", "0.5", "1", "2", "10"],
        ["temp_0.5m", "temp_2m", "temp_10m", "temp_50m"],
        ["0-5cm", "5-15cm", "15-30cm", "30-60cm"],
        ["50 cm", "1 m", "5 m"],
        ["5m", "30m", "1h", "1d"],
        ["443 nm", "490 nm", "560 nm", "1610 nm"],
        ["1700 cm-1", "1650 cm-1", "1200 cm-1"],
        ["850 hPa", "500 hPa", "200 hPa"],
        [f"hour_{hour}" for hour in range(24)],
        ["22:00", "23:00", "00:00", "01:00"],
        ["Oct", "Nov", "Dec", "Jan", "Feb"],
        ["rain_january", "rain_february", "rain_march"],
        ["Mon", "Tues", "Wed", "Thu"],
        ["lag1", "lag2", "lag3", "lag12"],
        ["x(t-3)", "x(t-2)", "x(t-1)"],
    ],
    ids=lambda names: names[0],
)
def test_ordered_names_are_drawn_in_the_tables_order(names):
    model = fitted(noise(names), 2)
    ax = plot.loadings(model)
    assert not ax.patches
    assert_allclose(ax.lines[1].get_ydata(), model.loadings.PC1)
    assert [ax.xaxis.get_major_formatter()(x, 0) for x in ax.lines[1].get_xdata()] == names
    bars = plot.loadings(model, kind="bars", top=30)
    assert [label.get_text() for label in bars.get_yticklabels()] == names


def test_tenors_are_equally_far_apart_and_in_order_even_if_the_table_is_alphabetical():
    model = fitted(curves(TENORS)[sorted(TENORS)])
    line = plot.loadings(model).lines[2]
    assert_allclose(line.get_xydata(), np.column_stack([np.arange(1, 11), model.loadings.PC2[TENORS]]))


@pytest.mark.parametrize("stem", ["DGS", "y", ""])
@pytest.mark.parametrize("k", [2, 3])
def test_numbers_without_a_unit_are_a_curve_only_if_the_data_are(stem, k):
    names = [f"{stem}{number}" for number in (1, 2, 3, 5, 7, 10, 20, 30)]
    assert not plot.loadings(fitted(curves(names), k)).patches
    for table in (noise(names), blocks(names, spread=0.7), blocks(names, spread=0.1)):
        assert plot.loadings(fitted(table, k)).patches


@pytest.mark.parametrize(
    "names",
    [
        [f"item{number}" for number in range(1, 24)],
        [f"Q{number}" for number in range(1, 41)],
        [f"M{number}" for number in range(1, 9)],
        ["KRT1", "KRT5", "KRT10", "KRT14", "KRT18"],
        ["CD3D", "CD3E", "CD4", "CD8A", "CD14"],
        ["MARCH1", "MARCH2", "SEPT2", "DEC1"],
        ["100m", "400m", "long jump", "1500m"],
        ["1a", "1b", "2a", "2b"],
        ["Jan", "May", "April", "June"],
    ],
    ids=lambda names: names[0],
)
def test_items_and_genes_keep_their_sorted_bars(names):
    ax = plot.loadings(fitted(blocks(names, spread=0.7), 2), components=1)
    widths = [bar.get_width() for bar in ax.patches]
    assert len(widths) == min(20, len(names))
    assert widths == sorted(widths, reverse=True)
