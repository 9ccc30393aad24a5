import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit import stats
from tests.helpers import CONTAINERS, SOLVERS, WINE, assert_promises, counts, gappy


def snv(x):
    deviation = np.nanstd(x, axis=1, ddof=1, keepdims=True)
    return (x - np.nanmean(x, axis=1, keepdims=True)) / np.where(deviation > 0, deviation, np.inf)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc"])
def test_snv(solver, container, as_if_large, tmp_path):
    x = gappy()
    x[5], x[6] = 2, -x[6]
    pcakit.fit(CONTAINERS[container](x), 3, normalize="snv", missing="mean", solver=solver).save(tmp_path / "m")
    assert_promises(model := pcakit.load(tmp_path / "m"), snv(x))
    assert_allclose(model.transform(CONTAINERS[container](x)), np.nan_to_num(snv(x) - model.mean) @ model.components.T)
    assert any("1 row with all values equal" in note for note in model.notes)


def test_snv_forgets_offset_and_gain():
    x = counts(50, 30).astype(float)
    model = pcakit.fit(x, 3, normalize="snv")
    assert_allclose(model.transform(1e9 + 8 * x), model.transform(x), atol=1e-6)


def test_contributions_add_up_and_have_signs():
    wine = pd.read_csv(WINE)
    model, new = pcakit.fit(wine, 3, scale=True), wine[:4].copy()
    new.loc[0, "hue"], new.loc[1, "hue"], new.loc[2, "ash"] = 4, -2, np.nan
    with pytest.warns(pcakit.DataWarning):
        parts, verdicts = stats.contributions(model, new), stats.outliers(model, new)
    assert_allclose(parts["t2"].sum(axis=1), verdicts.t2)
    assert_allclose(parts["q"].abs().sum(axis=1), verdicts.q)
    assert (parts["q"].loc[0].idxmax(), parts["q"].loc[1].idxmin()) == ("hue", "hue")
    ax = pcakit.plot.contributions(model, new[:2].set_axis(["high", "low"]), "low")
    assert ax.get_yticklabels()[0].get_text() == "hue"
    assert ax.containers[1][0].get_width() == pytest.approx(parts["q"].hue[1] / verdicts.q_limit[1])
