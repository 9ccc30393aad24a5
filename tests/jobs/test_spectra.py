import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d

import pcakit
from pcakit import stats
from pcakit._model import result_of
from pcakit._report.sentences import on_count, on_labels
from pcakit._report.study import Study
from pcakit._sources import as_table
from tests.helpers import CONTAINERS, SOLVERS, WINE, assert_promises, command, counts, gappy
from tests.samples.spectra import meat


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


def test_a_derivative_finds_the_constituent_that_scatter_hides(tmp_path):
    table = meat()
    table.to_csv(tmp_path / "meat.csv", index=False)

    def correlation_with_fat(*flags):
        result = command("fit", tmp_path / "meat.csv", "-k", 2, "--scores", tmp_path / "scores.csv", *flags)
        assert "'fat' (beside the spectrum)" in " ".join(result.stdout.split())
        return abs(pd.read_csv(tmp_path / "scores.csv").PC1.corr(table.fat))

    assert correlation_with_fat() < 0.3
    assert correlation_with_fat("--normalize", "snv", "--derivative", "2,15", "--report", tmp_path / "r.html") > 0.95
    assert "second derivative" in (tmp_path / "r.html").read_text()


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


def mixtures(n, d, sizes, blur, seed=0):
    """Of constituents with a few peaks each, in amounts of these sizes, under noise that neighbours share."""
    rng, axis = np.random.default_rng(seed), np.linspace(0, 1, d)
    centres, widths = rng.uniform(size=(len(sizes), 4, 1)), rng.uniform(0.02, 0.08, (len(sizes), 4, 1))
    pure = np.exp(-0.5 * ((axis - centres) / widths) ** 2).sum(axis=1)
    noise = gaussian_filter1d(rng.normal(size=(n, d)), blur, mode="wrap")
    amounts = rng.normal(size=(n, len(sizes)))
    return amounts * sizes @ pure + 1e-3 * noise / noise.std(), amounts


@pytest.mark.parametrize(("n", "d", "blur"), [(70, 300, 0.1), (70, 300, 2), (70, 300, 5), (20, 200, 2), (300, 80, 2)])
def test_cv_counts_the_constituents_of_smooth_spectra(n, d, blur):
    x, _ = mixtures(n, d, [10, 1, 0.3, 0.1, 0.03], blur)
    assert stats.choose_k(x, "cv").k == 5


def test_cv_with_the_wavelengths_in_any_order():
    x, _ = mixtures(50, 400, [10, 1, 0.3, 0.1], 2)
    assert stats.choose_k(np.random.default_rng(0).permutation(x, axis=1), "cv").k == 4


def test_cv_keeps_components_that_lie_within_one_band():
    rng = np.random.default_rng(0)
    peaks = np.exp(-0.5 * ((np.arange(300) - np.array([[30], [150], [270]])) / 3) ** 2)
    noise = 0.01 * gaussian_filter1d(rng.normal(size=(60, 300)), 3)
    assert stats.choose_k(rng.normal(size=(60, 3)) @ peaks + noise, "cv").k == 3
    items = np.repeat(rng.normal(size=(300, 10)), 8, axis=1) + rng.normal(size=(300, 80))
    assert stats.choose_k(items, "cv").k == 10


def findings(table):
    study = Study.of(result_of(pcakit.fit(table)), as_table(table), None, 0.05)
    return study, " ".join(on_count(study) + on_labels(study))


def test_the_report_counts_the_components_that_a_dominant_one_hides():
    x, amounts = mixtures(70, 300, [30, 1, 0.3, 0.05], 0.1)
    study, said = findings(pd.DataFrame(x).add_prefix("w").assign(roast=np.where(amounts[:, 3] > 0, "dark", "light")))
    assert all(part in said for part in ("1 component leads", "PC2 to PC4 each", "PC4 also goes", "separate on PC4"))
    assert study.n_leading == 4
    assert "1 component matters" in findings(pd.DataFrame(mixtures(70, 300, [30], 0.1)[0]).add_prefix("w"))[1]


def test_the_report_counts_a_small_component_that_a_label_goes_with():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4)) * [30, 2, 1, 0.3] @ np.linalg.qr(rng.normal(size=(4, 4)))[0]
    kind = np.where(pcakit.fit(x).transform(x)[:, 3] > 0, "a", "b")
    said = findings(pd.DataFrame(x).add_prefix("v").assign(kind=kind))[1]
    assert "Yet PC4 matters, since it goes with kind" in said
    assert "1 component matters" not in said
