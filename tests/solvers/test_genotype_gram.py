"""The samples' Gram matrix from tables of whole numbers, against the same calls as a float64 array."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from benchmarks.workloads import genotypes, write_trio
from pcakit import _kernels
from pcakit._operator import genotype_gram
from pcakit._solvers import Count, Problem, plan
from tests.helpers import assert_promises

N, D, K = 131, 2500, 25
RNG = np.random.default_rng(0)
OPTIONS = {
    "plain": {},
    "unscaled": {"scale": False},
    "standardised": {"scale": True},
    "any scales": {"scale": np.exp(RNG.normal(size=D) / 2)},
    "uncentred": {"center": False},
    "weighted": {"weights": np.arange(N) % 4},
    "covariates": {"regress_out": RNG.normal(size=(N, 2))},
    "selected": {"top_variable": 900},
}


def calls_with(missing):
    calls = genotypes(N, D).astype(float)
    calls[:, ::3] = 2 - calls[:, ::3]  # where the counted allele is the common one
    calls[np.random.default_rng(1).random(calls.shape) < missing] = np.nan
    return calls


def assert_agree(model, calls, **options):
    options = {"scale": "binomial", "missing": "mean"} | options
    exact = pcakit.fit(calls, min(len(calls), D) - 40, solver="svd", as_is=True, **options)
    values = exact.explained_variance
    assert model.accuracy.converged
    assert_allclose(model.explained_variance, values[:K], rtol=genotype_gram.SKEW)
    # Each component's residual, as far as it lies along the exact ones.
    along = model.components @ exact.components.T
    residuals = np.linalg.norm(along * (values - model.explained_variance[:, None]), axis=1)
    assert (residuals <= model.accuracy.residuals * np.maximum(values[:K], 0.01 * values[0])).all()


@pytest.fixture
def quartet_gram(tune):
    tune(small_cells=0, cheap_audit=0, genotype_strips=40, thread_work=50_000)
    with patch.object(_kernels.active, "quartet_gram", side_effect=_kernels.active.quartet_gram) as kernel:
        yield kernel


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("missing", [0, 0.05])
def test_it_agrees_with_an_svd(quartet_gram, tmp_path, name, missing):
    calls = calls_with(missing)
    bed = write_trio(tmp_path / "cohort", calls)
    model = pcakit.fit(bed, K, solver="gram", missing="mean", threads=3, **OPTIONS[name])
    assert quartet_gram.called
    assert_agree(model, calls, **OPTIONS[name])


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_some_samples_of_several_files(quartet_gram, tmp_path):
    calls = calls_with(0.02)
    parts = np.array_split(np.arange(D), 3)
    beds = [
        write_trio(tmp_path / f"part{number}", calls[:, part], ids=[f"rs{variant}" for variant in part])
        for number, part in enumerate(parts)
    ]
    held_out = np.arange(2, N, 7)
    model = pcakit.fit(beds, K, solver="gram", missing="mean", hold_out=[f"id{sample}" for sample in held_out])
    assert quartet_gram.called
    assert_agree(model, np.delete(calls, held_out, axis=0))


@pytest.mark.parametrize("weights", [np.exp(RNG.normal(size=5000) * 9), np.ones(70), np.r_[0, 2.0, 0], np.zeros(3)])
def test_no_weight_moves_by_more_than_the_skew(weights):
    strips = genotype_gram._strips_of(weights)
    is_used = strips.variants >= 0
    used = strips.variants[is_used]
    assert sorted(used) == list(np.flatnonzero(weights))
    assert_allclose((strips.multiples * strips.units[:, None])[is_used], weights[used], rtol=genotype_gram.SKEW)
    assert not strips.multiples[~is_used].any()


@pytest.mark.parametrize(
    ("n_samples", "gap_share", "makes_way"), [(3000, 0, True), (3000, 0.4, False), (20_000, 0, False)]
)
def test_krylov_makes_way_for_it_unless_there_are_many_samples_or_gaps(n_samples, gap_share, makes_way):
    problem = Problem(
        n_rows=n_samples,
        n_columns=300_000,
        wanted=Count(20),
        nbytes=n_samples * 75_000,
        density=None,
        axes=(1,),
        read_seconds=0,
        single=True,
        threads=4,
        memory=3e10,
        max_passes=2000,
        packed=True,
        gap_share=gap_share,
    )
    chosen = plan(problem, "auto")
    assert (chosen.solver, chosen.fallback, chosen.krylov.quits_if_flat) == ("krylov", "gram", makes_way)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(("shape", "heterozygous", "missing"), [((24, 40_000), 0.4, 0.8), ((60, 20_000), 0.9, 0.1)])
def test_many_like_terms_keep_the_promises(quartet_gram, tune, tmp_path, shape, heterozygous, missing):
    tune(genotype_strips=384)
    rng = np.random.default_rng(0)
    calls = rng.choice([0.0, 1, 2], shape, p=[(1 - heterozygous) / 2, heterozygous, (1 - heterozygous) / 2])
    calls[2:][rng.random(calls[2:].shape) < missing] = np.nan
    model = pcakit.fit(write_trio(tmp_path / "cohort", calls), 10, solver="gram", missing="mean")
    assert quartet_gram.called
    assert_promises(model, calls.astype("f4"), scale="binomial")


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_the_lists_of_gaps_keep_to_the_budget(quartet_gram, tune, tmp_path):
    tune(genotype_strips=384)
    pcakit.fit(write_trio(tmp_path / "cohort", calls_with(0.3)), 5, solver="gram", memory="8MB")
    assert max(len(call.args[5]) for call in quartet_gram.call_args_list) < 8e6 / 6 / 70
