"""New samples on a reference panel, and components that are not ancestry."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import pcakit
from benchmarks.cohorts import write_linked
from benchmarks.workloads import genotypes, write_trio
from pcakit._base.message import advice_in
from pcakit._model import result_of
from pcakit._model.projection import Projection
from pcakit._model.result import Members
from tests.helpers import aligned, command
from tests.samples.genotypes import ANSWERS, BED, calls_of


def advice_of(model, option):
    return [own[option] for note in model.notes for own in advice_in(note) if option in own]


def slope(new, old, groups):
    """Of the groups' centres among the new rows on those among the old."""
    centres = [pd.DataFrame(np.asarray(own)[:, :2]).groupby(groups[: len(own)]).mean().to_numpy() for own in (new, old)]
    return np.vdot(*centres) / np.vdot(centres[1], centres[1])


def test_a_samples_scores_are_its_own(tmp_path):
    calls, rng = genotypes(260, 3000).astype(float), np.random.default_rng(0)
    model, new = pcakit.fit(write_trio(tmp_path / "a", calls[:200]), 3), calls[200:]
    new[rng.random(new.shape) < np.r_[0.5, 0.9, np.full(58, 0.02)][:, None]] = np.nan
    z, called = (new - model.mean) / model.scale, ~np.isnan(new)
    exact = np.array(
        [np.linalg.lstsq(model.components.T[own], row[own])[0] for row, own in zip(z, called, strict=True)]
    )
    unbiased = model.transform(new)
    for rows in (slice(1), slice(1, 2), slice(2), slice(None)):
        bed = write_trio(tmp_path / "new", new[rows])
        assert_allclose(model.transform(bed, unbiased=False), exact[rows], atol=1e-9)
        assert_allclose(model.transform(bed), unbiased[rows], atol=1e-8)
    assert_allclose(model.transform(new[0], whiten=True, unbiased=False), exact[0] / model.explained_variance**0.5)
    new[5] = np.nan
    with pytest.warns(pcakit.DataWarning, match="NaN for 1 row"):
        assert model.transform(write_trio(tmp_path / "new", new)).isna().any(axis=1).tolist() == list(
            np.arange(60) == 5
        )


@pytest.mark.parametrize("options", [{"center": False}, {"regress_out": "sex"}, {"top_variable": 300}], ids=str)
def test_own_calls_with_other_steps(options):
    model = pcakit.fit(table := pcakit.scan(BED, autosomes=True), 3, **options)
    projection, exact = Projection(result_of(model), table), []

    def solve(_, z):
        exact.extend(np.linalg.lstsq(model.components.T[~np.isnan(row)], row[~np.isnan(row)])[0] for row in z)
        return 0

    projection.total(next(projection.parts()), solve)
    assert_allclose(model.transform(table), exact, atol=1e-9)


def with_gaps(calls, share):
    return np.where(np.random.default_rng(0).random(calls.shape) < share, np.nan, calls)


def test_many_components_and_samples_far_apart(tmp_path):
    calls = with_gaps(genotypes(200, 900), 0.03)
    model = pcakit.fit(bed := write_trio(tmp_path / "a", calls), 100)
    assert_allclose(model.transform(bed), model.transform(calls), atol=1e-8)
    few = model.truncate(3)
    assert_allclose(few.transform(pcakit.scan(bed, keep="id0,id1,id199")), few.transform(calls[[0, 1, 199]]))


def test_diagnostics_fill_as_the_fit_did(tmp_path):
    model = pcakit.fit(bed := write_trio(tmp_path / "a", with_gaps(genotypes(400, 100), 0.05)), 60)
    assert_allclose(pcakit.stats.observations(model, bed)["contributions"].sum(), 100)
    with pytest.warns(pcakit.DataWarning, match="filled with means"):
        assert pcakit.stats.outliers(model, bed, training=True).outlier.mean() < 0.08


def test_an_eigenvec_has_one_scale(tmp_path):
    groups = np.arange(300) % 2
    calls = np.random.default_rng(0).binomial(2, np.random.default_rng(1).uniform(0.2, 0.8, (2, 2000))[groups])
    bed, held = write_trio(tmp_path / "a", with_gaps(calls, 0.15)), ",".join(f"id{row}" for row in range(100))
    command("fit", bed, "-k", 1, "--hold-out", held, "--plink-out", tmp_path / "fit", "--model", tmp_path / "m.pca")
    command("transform", tmp_path / "m.pca", bed, "--plink-out", tmp_path / "new")
    fitted, new = (pd.read_csv(tmp_path / f"{own}.eigenvec", sep="\t").PC1.abs() for own in ("fit", "new"))
    assert_allclose([fitted[:100].mean(), new[100:].mean()], fitted[100:].mean(), rtol=0.015)


def test_columns_are_those_before_pruning_and_labels_go_with_the_preset(tmp_path):
    (tmp_path / "l.csv").write_text("IID,pop\n" + "".join(f"id{row},{'ab'[row % 2]}\n" for row in range(120)))
    table = pcakit.scan(BED, labels=tmp_path / "l.csv")
    kept = pcakit.fit(table, 2, preset="genotypes").feature_names
    some = pcakit.fit(table, 2, preset="genotypes", columns=range(100, 300), exclude=table.names[:150]).feature_names
    assert list(some) == [name for name in kept if name in table.names[150:300]]


def test_ids_that_mean_other_variants_and_indels(tmp_path):
    calls, ids = genotypes(50, 600), [f"snp{j}" for j in range(601)]
    snps = ([("A", "G"), ("G", "A"), ("A", "C")] * 200)[1:]
    model = pcakit.fit(write_trio(tmp_path / "a", calls, ids[:-1], [("AT", "A"), *snps]), 2)
    with pytest.warns(pcakit.DataWarning, match="599 of"):
        scores = model.transform(write_trio(tmp_path / "b", calls, ids[1:], [("A", "AT"), *snps]))
    assert_allclose(scores, model.transform(np.where(np.arange(600), calls, np.nan), unbiased=False))


def test_one_sample_as_a_caller_writes_it(tmp_path):
    calls = genotypes(50, 600)
    model = pcakit.fit(write_trio(tmp_path / "a", calls), 2)
    on_other_strand = [("T" if own else ".", "C") for own in calls[0]]
    assert_allclose(
        model.transform(write_trio(tmp_path / "b", calls[:1], None, on_other_strand)), model.transform(calls[:1])
    )
    (sites,) = calls[0].nonzero()
    with pytest.warns(pcakit.DataWarning) as warned:
        model.transform(write_trio(tmp_path / "c", calls[:1, sites], [f"rs{j}" for j in sites]))
    assert "only the sites where a sample has an ALT allele" in str(warned[-1].message)


def test_least_squares_as_in_smartpca(tmp_path):
    (tmp_path / "ids").write_text(ANSWERS["smartpca"]["variants"])
    model = pcakit.fit(pcakit.scan(BED, extract=tmp_path / "ids"), 3, hold_out=[f"id{row}" for row in range(100, 120)])
    ours, theirs = model.transform(BED, unbiased=False).to_numpy(), np.array(ANSWERS["smartpca"]["scores"])
    ours, theirs = (own / np.linalg.norm(own[:100], axis=0) for own in (ours, theirs))
    assert_allclose(aligned(ours, theirs), theirs, atol=1e-3)


@pytest.fixture(scope="module")
def panel(tmp_path_factory):
    """500 reference samples and 300 new ones, of three populations at an Fst of 0.004."""
    rng, groups, folder = np.random.default_rng(0), np.arange(801) % 3, tmp_path_factory.mktemp("panel")
    p = rng.uniform(0.05, 0.95, 30_000)
    chances = rng.beta(249 * p, 249 * (1 - p), (3, 30_000)).astype("f4")[groups]
    calls = sum(rng.random(chances.shape, "f4") < chances for _ in range(2)).astype("f4")
    write_trio(folder / "0", calls[501:])
    write_trio(folder / "0.5", np.where(rng.random((300, 30_000), "f4") < 0.5, np.nan, calls[501:]))
    return folder, write_trio(folder / "reference", calls[:500]), groups


@pytest.mark.parametrize("k", [2, 10])
@pytest.mark.sampled
def test_new_samples_land_where_they_belong(panel, k):
    folder, bed, groups = panel
    pcakit.fit(bed, k).save(folder / "model")
    old = (model := pcakit.load(folder / "model")).transform(bed)
    shrunk = slope(model.transform(folder / "0.bed", unbiased=False), old, groups)
    assert shrunk < 0.65
    for missing in (0, 0.5):  # these are other people, under the ids of the reference
        assert 0.95 < slope(model.transform(folder / f"{missing}.bed"), old, groups) < 1.05
    said = command("transform", folder / "model", folder / "0.bed", "--plink-out", folder / "new").stderr
    assert "--unbiased" not in said
    on_scale = model.transform(folder / "0.bed") / np.linalg.norm(old, axis=0)
    assert_allclose(pd.read_csv(folder / "new.eigenvec", sep="\t").iloc[:, 2:], on_scale, rtol=1e-4)

    # A model from before the hashes cannot tell, and says so.
    pcakit.Model(replace(result_of(model), members=Members())).save(folder / "earlier")
    said = command("transform", folder / "earlier", folder / "0.bed", "--plink-out", folder / "new").stderr
    assert float(re.search(r"about (\S+) on PC1", said)[1]) == pytest.approx(shrunk, abs=0.03)
    assert "rows with --unbiased" in said


NOISES = {
    "normal": lambda means, rng: means + rng.normal(size=means.shape),
    "heavy tails": lambda means, rng: means + 0.8 * rng.standard_t(5, means.shape),
    "counts": lambda means, rng: rng.poisson(np.exp(means)).astype(float),
    "uneven columns": lambda means, rng: (means + rng.normal(size=means.shape)) * rng.lognormal(0, 0.3, means.shape[1]),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("n", "d", "k"), [(150, 4000, 2), (300, 900, 20), (60, 2000, 59)])
@pytest.mark.sampled
def test_any_wide_model(noise, n, d, k):
    def slopes(rng):
        means = rng.normal(size=(3, d))[groups] * (15 / (n * d) ** 0.5) ** 0.5
        x = NOISES[noise](means, rng)
        old = (model := pcakit.fit(x[:n], k)).transform(x[:n])
        return [slope(model.transform(x[n:], unbiased=own), old, groups) for own in (False, True)]

    groups = np.arange(n + 150) % 3
    plain, unbiased = np.mean([slopes(np.random.default_rng(seed)) for seed in range(4)], axis=0)
    assert (plain < 0.9, 0.95 < unbiased < 1.05) == (True, True), (plain, unbiased)


def test_held_out_samples_take_no_part_and_get_unbiased_scores(tmp_path):
    held, flags = ["id5", "id6", "id77"], ["-k", 3, "--autosomes", "--maf", 0.1, "--prune", 0.3]
    (tmp_path / "held").write_text("#FID\tIID\nf1\tid5\nf1\tid6\nf19\tid77\n")
    outputs = "--scores", tmp_path / "s.csv", "--plink-out", tmp_path / "a", "--model", tmp_path / "model"
    assert command("fit", BED, *flags, "--hold-out", tmp_path / "held", *outputs).exit_code == 0
    command("fit", BED, *flags, "--remove", tmp_path / "held", "--plink-out", tmp_path / "b")
    with_them, without = (pd.read_csv(tmp_path / f"{own}.eigenvec", sep="\t", index_col="IID") for own in "ab")
    pd.testing.assert_frame_equal(with_them.drop(held), without)
    model, scores = pcakit.load(tmp_path / "model"), pd.read_csv(tmp_path / "s.csv", index_col="IID").iloc[:, :3]
    assert_allclose(scores.loc[held], model.transform(BED, unbiased=True).loc[held])
    assert_allclose(scores.drop(held), model.transform(BED).drop(held))
    table = pcakit.scan(BED, remove=held)
    call_rate = np.isfinite(calls_of(table)[:, list(map(table.names.index, model.feature_names))]).mean()
    expected = call_rate * scores.loc[held] / (116 * model.explained_variance) ** 0.5
    assert_allclose(with_them.loc[held, "PC1":], expected, rtol=1e-5)


def test_variants_are_matched_by_site_on_either_strand(tmp_path):
    calls, alleles = genotypes(50, 600), [("A", "G"), ("C", "A"), ("A", "T")] * 200

    def written(name, calls, codes, ids, alleles):
        bed, rows = write_trio(tmp_path / name, calls), zip(np.repeat(codes, 300), ids, alleles, strict=True)
        (tmp_path / f"{name}.bim").write_text(
            "".join(f"{c} {i} 0 {j % 300 + 1} {a} {b}\n" for j, (c, i, (a, b)) in enumerate(rows))
        )
        return bed

    bed = written("a", calls, ["1", "23"], [f"rs{j}" for j in range(600)], alleles)
    model = pcakit.fit(pcakit.scan(bed, autosomes=False), 2)
    expected = model.transform(calls)
    for codes, ids in ((["chr1", "chrX"], ["."] * 600), (["01", "X"], [f"v{j}" for j in range(600)])):
        assert_allclose(model.transform(written("b", 2 - calls, codes, ids, [own[::-1] for own in alleles])), expected)
    flipped = written("c", calls, ["1", "X"], ["."] * 600, [("T", "C"), ("G", "T"), ("T", "A")] * 200)
    with pytest.warns(pcakit.DataWarning, match="400 of .* 200 more are A/T or C/G"):
        scores = model.transform(flipped)
    assert_allclose(scores, model.transform(np.where(np.arange(600) % 3 == 2, np.nan, calls), unbiased=False))


@pytest.fixture(scope="module")
def inverted(tmp_path_factory):
    """Its inversion is 2:1505000-2500000."""
    return write_linked(tmp_path_factory.mktemp("inverted") / "a", 400, 13_200, inversion=range(900, 1100))


@pytest.mark.slow
def test_a_region_that_holds_a_component_is_named_and_can_be_left_out(inverted, tmp_path):
    model = pcakit.fit(inverted, 5)
    ((region,),) = advice_of(model, "exclude_regions")
    assert_allclose(list(map(int, re.split("[:-]", region))), [2, 1_505_000, 2_500_000], rtol=0.04)
    assert not advice_of(pcakit.fit(pcakit.scan(inverted, exclude_regions=region), 5), "exclude_regions")
    pcakit.report(model, inverted, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (f"% in {region}. It shows linkage" in page, "not the rows" in page) == (True, False)
    ax = pcakit.plot.genome(model, components=range(1, 6), ax=Figure().add_subplot())
    assert 180 < sum(len(line.get_xdata()) for line in ax.lines[2::3]) <= 200 * 2
    assert sum(len(line.get_xdata()) for line in ax.lines) == 5 * 13_200


def test_the_preset(inverted):
    model = pcakit.fit(pcakit.scan(inverted, prune=0.9), 5, preset="genotypes")
    assert "stands for autosomes=True, mind=0.1, geno=0.05, maf=0.01, prune=0.9" in model.notes[0]
    (region,) = re.findall(r"2:\d+-\d+", model.notes[0])
    spelt_out = pcakit.scan(inverted, autosomes=True, mind=0.1, geno=0.05, maf=0.01, prune=0.9, exclude_regions=region)
    assert_allclose(model.components, pcakit.fit(spelt_out, 5).components)
    result = command("fit", inverted, "--preset", "genotypes", "--prune", 0.9, "-k", 5, "--json")
    assert tuple(json.loads(result.stdout)["feature_names"]) == model.feature_names
    assert "--preset genotypes stands for --autosomes, --mind 0.1" in result.stderr
    with pytest.raises(pcakit.InputError, match="VCF or BCF"):
        pcakit.fit(np.eye(3), preset="genotypes")


@pytest.mark.parametrize("solver", ["gram", "covariance"])
def test_a_family_that_holds_a_component_is_named_and_can_be_held_out(tmp_path, solver):
    calls, rng = calls_of(pcakit.scan(write_linked(tmp_path / "a", 200, 900, 0))), np.random.default_rng(0)
    calls[2:7] = sum(rng.random((5, 900)) < calls[parent] / 2 for parent in (0, 1))
    calls[7:12] = calls[2:7]
    model = pcakit.fit(bed := write_trio(tmp_path / "b", calls), 4, solver=solver)
    (names,) = advice_of(model, "hold_out")
    assert len(names) >= 9
    assert set(names) < {f"id{row}" for row in range(12)}
    assert not advice_of(pcakit.fit(bed, 4, hold_out=names), "hold_out")


def test_ancestry_and_noise_have_no_owner(tmp_path):
    model = pcakit.fit(write_trio(tmp_path / "a", genotypes(300, 2000)), 30)
    assert not advice_of(model, "hold_out") + advice_of(model, "exclude_regions")
