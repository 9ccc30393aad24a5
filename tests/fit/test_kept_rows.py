"""A fit of many components copies its sampled rows, and measures them when they are read. That changes nothing."""

import gc
import pickle
import tracemalloc
import weakref
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit._fit.stages import sample
from pcakit._fit.stages.kept_rows import KeptRows
from pcakit._model import result_of


def with_far_rows(n, d):
    x = np.random.default_rng(0).normal(50, 1, (n, d))
    x[::47] += 3
    x[:, 5] = 7
    return x


@pytest.fixture
def measured_counts():
    """The numbers of components for which kept rows have been measured."""
    counts = []
    measured = KeptRows._measured

    def recording(self, block, k):
        counts.append(k)
        return measured(self, block, k)

    with patch.object(KeptRows, "_measured", recording):
        yield counts


@pytest.mark.parametrize("shape", [(2500, 150), (400, 150), (220, 150)], ids=str)
@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F"), ("u1", "C")])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}, {"exclude": [9]}], ids=str)
def test_the_limits_and_notes_are_those_of_rows_measured_at_once(measured_counts, shape, dtype, order, options):
    x = np.asarray(with_far_rows(*shape), dtype, order=order)
    new_rows = x[1:40].astype(float) + 0.25
    with patch.object(sample, "_copying_pays", return_value=False):
        at_once = pcakit.fit(x, 20, **options)
    assert measured_counts == []
    later = pcakit.fit(x, 20, **options)
    x[:] = 0

    assert later.notes == at_once.notes
    later.transform(np.tile(new_rows, (100, 1)))
    assert measured_counts == [5]
    samples = [result_of(model).spectrum.patterns.sample() for model in (later, at_once)]
    assert measured_counts == [5, 20]
    assert samples[0].sets_limits == samples[1].sets_limits
    assert_allclose(samples[0].scores, samples[1].scores, atol=1e-9)
    assert_allclose(samples[0].q, samples[1].q, rtol=1e-9)
    assert_allclose(samples[0].shares, samples[1].shares)


def test_far_rows_are_still_noted(measured_counts):
    assert "far-rows" in [note.code for note in pcakit.fit(with_far_rows(2500, 150), 20).notes]
    assert measured_counts == [5]


def test_the_model_lets_the_array_go_and_pickles_no_row(measured_counts):
    x = with_far_rows(2500, 150)
    cells = x[0, :3].tobytes()
    watched = weakref.ref(x)
    estimator = pcakit.PCA(20).fit(x)
    del x
    gc.collect()
    assert watched() is None
    assert measured_counts == [5]
    for kept in (estimator, estimator.model_, pcakit.stats.rotate(estimator.model_)):
        saved = pickle.dumps(kept)
        assert cells not in saved
        assert len(saved) < 400_000  # the sampled rows alone take a megabyte


def test_rows_that_would_take_much_memory_are_measured_at_once(measured_counts):
    pcakit.fit(with_far_rows(2000, 400), 20)
    pcakit.fit(with_far_rows(2500, 150), 20, memory="10MB")
    assert measured_counts == []


def test_the_rows_are_let_go_once_they_are_measured():
    x = with_far_rows(1000, 240)
    tracemalloc.start()
    try:
        patterns = result_of(pcakit.fit(x, 16)).spectrum.patterns
        with_rows, _ = tracemalloc.get_traced_memory()
        patterns.sample()
        without_rows, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert with_rows - without_rows > 0.8 * x.nbytes
