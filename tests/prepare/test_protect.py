"""Protecting a label that is spread unevenly over the batches makes no groups from noise, and hides no real ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import f as f_distribution

import pcakit
from pcakit import stats
from pcakit._model import result_of
from pcakit._report.sentences import on_count, on_labels
from pcakit._report.study import Study
from pcakit._sources import as_table
from tests.helpers import FAULTS, command

pytestmark = pytest.mark.filterwarnings("ignore:.*spread unevenly")
NOISE = FAULTS / "noise_in_uneven_batches.csv"
PROTECTED = {"regress_out": "run", "protect": "arm"}


def trial(seed, effect=0.0, n_crossed=1, n=20, d=120):
    """Two runs, each of one arm but for a few rows. `dose` is the arm again, as a number."""
    rng, run = np.random.default_rng(seed), np.arange(n) >= n // 2
    arm = run ^ (np.arange(n) % (n // 2) < n_crossed)
    x = rng.normal(size=(n, d)) + np.outer(run, 3 * rng.normal(size=d)) + np.outer(arm, effect * rng.normal(size=d))
    labels = {"run": np.where(run, "b", "a"), "arm": np.where(arm, "drug", "sham"), "dose": arm * 2.5}
    return pd.DataFrame(x).add_prefix("m").assign(**labels)


def fitted(table, k=2, **options):
    return pcakit.fit(table, k, exclude="dose", **PROTECTED | options)


def findings(table):
    study = Study.of(result_of(fitted(table, None)), as_table(table), None, 0.05)
    return " ".join(on_count(study) + on_labels(study))


def test_noise_gives_small_p_values_no_more_often_than_chance():
    found = [stats.supplementary(fitted(table), table) for table in map(trial, range(40))]
    assert np.median([one.eta2.PC1["arm"] for one in found]) > 0.5
    p_values = pd.concat([pd.concat([one.p_values.PC1, one.category_p_values.PC1]) for one in found], axis=1)
    assert (p_values < 0.05).sum(axis=1).max() <= 6  # the 99.5% point of the binomial count
    assert p_values.min(axis=None) > 1e-4


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"top_variable": 60}, {"weights": np.arange(20) % 3 + 0.5}])
def test_a_real_effect_is_found(options):
    table = trial(0, effect=1.5)
    found = stats.supplementary(fitted(table, **options), table, weights=options.get("weights"))
    assert found.p_values.PC1[["arm", "dose"]].max() < 1e-4 < found.p_values.PC2[["arm", "dose"]].min()
    assert (found.p_values.loc["run"] == 1).all()
    assert found.v_tests.PC1["arm", "drug"] * np.sign(found.centres.PC1["arm", "drug"]) > 4


def test_an_even_design_has_the_partial_f_test():
    table = trial(1, n_crossed=5)
    table["site"], table["age"] = [*"abc" * 6, None, "a"], np.r_[np.nan, np.arange(19.0) % 7]
    model = pcakit.fit(table, 2, columns="m0:m119", **PROTECTED)
    assert not any("unevenly" in note for note in model.notes)
    p_values, scores = stats.supplementary(model, table).p_values, model.transform(table)

    def partial_f(label):
        known = table.dropna(subset=label)
        designs = [pd.get_dummies(known[names]).to_numpy(float) for names in (["run"], ["run", label])]
        y, (few, many) = scores.loc[known.index].to_numpy(), map(np.linalg.matrix_rank, designs)
        before, after = (np.square(y - x @ np.linalg.lstsq(x, y)[0]).sum(axis=0) for x in designs)
        return f_distribution.sf((before / after - 1) * (len(y) - many) / (many - few), many - few, len(y) - many)

    for label in ("arm", "dose"):
        assert_allclose(p_values.loc[label], partial_f(label), rtol=1e-7)
    for label in ("site", "age"):  # whose gaps leave the rest uneven
        assert (p_values.loc[label] >= partial_f(label) - 1e-9).all()


def test_a_label_that_was_protected_as_an_array():
    table = trial(0)
    model = fitted(table, protect=table.dose.to_numpy())
    assert stats.supplementary(model, table).p_values.min(axis=None) > 0.01


def test_the_report():
    said = findings(trial(0))
    assert all(part in said for part in ("Without the protection, no component", "have no clear link"))
    assert "separate" not in said
    said = findings(trial(0, effect=1.5))
    assert all(part in said for part in ("1 component matters", "The groups of arm separate on PC1"))


def test_the_command_warns_and_gives_no_small_p_value(tmp_path):
    flags = "--regress-out", "run", "--protect", "arm", "--supplementary", tmp_path / "s.csv"
    said = " ".join(command("fit", NOISE, "-k", 2, *flags).stderr.split())
    assert "warning: 'run' and the protected 'arm' are spread unevenly" in said
    assert pd.read_csv(tmp_path / "s.csv").query("statistic == 'p_value'").PC1.min() > 0.5
