"""A small fit leaves its sample of rows and its notes until they are read, and that changes nothing."""

import gc
import pickle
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
