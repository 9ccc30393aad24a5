"""A small fit leaves its sample of rows and its notes until they are read, and that changes nothing."""

import gc
import pickle
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest

import pcakit
from pcakit._fit.stages import finish
from pcakit._model import result_of

RNG = np.random.default_rng(0)


def _with_far_rows():
    x = RNG.standard_normal((700, 6))
    x[::50] += 9
    return x


TABLES = {
    "units": RNG.standard_normal((700, 5)) * [100, 1, 1, 1, 1],
    "far-rows": _with_far_rows(),
    "row-totals": RNG.poisson(RNG.uniform(5, 50, (700, 1)), (700, 12)).astype(float),
}
FITS = {
    "array": lambda x: pcakit.fit(x, 2),
    "estimator": lambda x: pcakit.PCA(2).fit(x).model_,
    "frame": lambda x: pcakit.PCA(2).fit(pd.DataFrame(x, copy=False).add_prefix("x")).model_,
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("code", TABLES)
def test_what_waits_is_as_if_it_had_not_and_needs_no_data(code, fit, monkeypatch):
    x = TABLES[code].copy()
    late, unread = fit(x), fit(x)
    assert result_of(late).findings == ()
    with monkeypatch.context() as patch:
        patch.setattr(finish, "can_wait", lambda *_: False)
        eager = fit(x)
    x[:] = np.nan

    saved = pickle.dumps(unread)
    assert [finding.code for finding in late.notes] == [code]
    assert late.notes == eager.notes == pickle.loads(saved).notes
    assert np.array_equal(result_of(late).spectrum.rows.squares, result_of(eager).spectrum.rows.squares)
    assert len(saved) == len(pickle.dumps(eager))


def test_a_model_lets_the_array_go():
    x = TABLES["units"].copy()
    watched = weakref.ref(x)
    model = pcakit.fit(x, 2)
    del x
    gc.collect()
    assert watched() is None
    assert model.notes


def test_a_warning_does_not_wait():
    with pytest.warns(pcakit.DataWarning, match="units"):
        pcakit.fit(pd.DataFrame(TABLES["units"]).add_prefix("x"), 2)


def test_options_that_are_equal_but_of_another_type_are_checked_anew():
    x = TABLES["far-rows"]
    pcakit.PCA(1).fit(x)
    for count in (True, 1.0):
        with pytest.raises(pcakit.InputError, match="n_components"):
            pcakit.PCA(count).fit(x)


def test_a_subclass_keeps_its_own_fit():
    class Doubling(pcakit.PCA):
        def fit(self, X, y=None, sample_weight=None):
            return super().fit(2 * X)

    x = TABLES["far-rows"]
    assert np.allclose(Doubling(2).fit_transform(x), Doubling(2).fit(x).transform(x))


def _suspect_table(rng):
    """Numbers of some everyday kind, perhaps with codes for missing values or a far row."""
    shape = rng.choice([9, 40, 330]), rng.choice([1, 3, 12])
    x = [
        rng.normal(rng.choice([0, 50]), rng.choice([1, 8]), shape),
        rng.lognormal(0, 1.5, shape),
        rng.integers(rng.integers(2), rng.integers(3, 9), shape),
        rng.poisson(rng.choice([1, 20]), shape),
    ][rng.integers(4)].astype(float)
    for code in rng.choice([-999, -99, -9.99, -9, -1, -7, 8, 9, 9.9, 77, 98, 99, 9999, 1e20, 500], rng.integers(3)):
        x[rng.random(shape) < rng.choice([0.003, 0.05])] = code
    if rng.random() < 0.2:
        x[rng.integers(len(x))] *= rng.choice([8, 60, 1000])
    return np.asarray(x, rng.choice(["f4", "f8"]), order=rng.choice(["C", "F"]))


def _warnings_and_notes(fit, x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit(x)
    waited = len(result_of(model).all_findings) > len(result_of(model).findings)
    return [str(warning.message) for warning in caught], model.notes, waited


@pytest.mark.parametrize("name", FITS)
def test_the_quick_look_misses_no_warning(name, monkeypatch):
    rng = np.random.default_rng(0)
    tables = [x for x in (_suspect_table(rng) for _ in range(500)) if x.shape[1] > 1]
    quick = [_warnings_and_notes(FITS[name], x) for x in tables]
    monkeypatch.setattr(finish, "can_wait", lambda *_: False)
    for x, (warned, notes, _) in zip(tables, quick, strict=True):
        assert _warnings_and_notes(FITS[name], x) == (warned, notes, False)
    assert sum(bool(warned) for warned, _, _ in quick) > 30
    assert sum(waited for _, _, waited in quick) > 10
