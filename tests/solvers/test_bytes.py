"""Tables of 8-bit integers reach the kernels for bytes, and keep float64's promises."""

from unittest.mock import patch

import numpy as np
import pytest

import pcakit
from pcakit import _kernels
from tests.helpers import assert_promises, with_spectrum


def pixels(n, d, dtype="u1"):
    x = with_spectrum(n, d, 1 / np.arange(1, 60))
    x = (x - x.mean(axis=0)) * (40 / x.std(axis=0).mean())
    levels = np.iinfo(dtype)
    x[:, 3] = 0  # a constant column
    return np.clip(x + levels.min + 150, levels.min, levels.max).astype(dtype)


@pytest.fixture
def byte_multiply(tune):
    tune(small_cells=0, cheap_audit=0, viewed_cells=9_000)
    with patch.object(_kernels.active, "byte_multiply", side_effect=_kernels.active.byte_multiply) as kernel:
        yield kernel


@pytest.mark.parametrize("shape", [(700, 900), (100, 6000), (6000, 100)], ids=str)
@pytest.mark.parametrize(("dtype", "order"), [("u1", "C"), ("i1", "F")])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}, {"weights": 3}], ids=str)
def test_krylov_iterates_on_the_bytes(byte_multiply, shape, dtype, order, options):
    x = np.asarray(pixels(*shape, dtype), order=order)
    if "weights" in options:
        options = {"weights": np.arange(len(x)) % 3}
    assert_promises(pcakit.fit(x, 5, solver="krylov", **options), x, **options)
    assert byte_multiply.called


@pytest.mark.parametrize("options", [{"tol": 1e-9}, {"log1p": True}, {"exclude": [7]}], ids=str)
def test_bytes_are_converted_where_they_cannot_be_used_as_they_lie(byte_multiply, options):
    assert pcakit.fit(pixels(700, 900), 5, solver="krylov", **options).accuracy.converged
    assert not byte_multiply.called


@pytest.mark.parametrize("options", [{}, {"center": False}, {"weights": np.arange(80) % 3}], ids=str)
def test_the_gram_solver_sums_wide_bytes_about_whole_numbers(tune, options):
    tune(small_cells=0)
    x = pixels(80, 3000)
    with patch.object(_kernels.active, "dense_gram", side_effect=_kernels.active.dense_gram) as kernel:
        model = pcakit.fit(x, 5, solver="gram", **options)
    assert_promises(model, x, **options)
    shifts = np.concatenate([call.args[1] for call in kernel.call_args_list])
    assert len(shifts) == 3000
    assert (shifts == np.rint(shifts)).all()
