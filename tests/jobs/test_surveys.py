"""Against psych and GPArotation, and matrices as journals print them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit import stats
from tests.helpers import CONTAINERS, REFERENCE, aligned, command

FILE = REFERENCE / "survey.csv"
ITEMS = pd.read_csv(FILE)
WHOLE = ITEMS.dropna()
R = json.loads((REFERENCE / "analyst.json").read_text())["survey"]


def as_json(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "given",
    [
        lambda: WHOLE * np.logspace(-6, 6, 12),
        lambda: pcakit.fit(WHOLE, 2),
        lambda: pcakit.fit(WHOLE, solver="svd"),
        lambda: stats.rotate(pcakit.fit(FILE, 3, missing="drop", scale=True)),
        lambda: pcakit.from_covariance(WHOLE.cov(), 1, n_samples=len(WHOLE)),
    ],
)
def test_adequacy_is_psychs(given):
    found = stats.adequacy(given())
    assert_allclose([found.kmo, *found.msa], [R["kmo"], *R["msa"]], rtol=1e-9)
    assert_allclose(found.bartlett, [R["bartlett"][own] for own in ("chisq", "df", "p.value")], rtol=1e-7, atol=1e-12)


def test_adequacy_says_why_not():
    with pytest.raises(pcakit.InputError, match=r"'total'.* determine one another"):
        stats.adequacy(WHOLE.assign(total=WHOLE.q1 + WHOLE.q2))
    with pytest.raises(pcakit.InputError, match="Pass the data"):
        stats.adequacy(pcakit.fit(WHOLE, 2, solver="krylov"))
    with pytest.raises(pcakit.InputError, match="more rows than variables"):
        stats.adequacy(WHOLE[:10])
    assert stats.adequacy(pcakit.from_covariance(WHOLE.corr())).bartlett is None
    assert_allclose(stats.adequacy(WHOLE.assign(same=1)).msa, [*R["msa"], np.nan])


@pytest.mark.parametrize("normalize", [True, False])
def test_oblimin_is_gparotations(normalize):
    rotation = stats.rotate(pcakit.fit(WHOLE, 3, scale=True), "oblimin", normalize=normalize)
    theirs = R["oblimin" if normalize else "oblimin_unnormalized"]
    turn = np.rint(np.linalg.lstsq(np.array(theirs["loadings"]), rotation.loadings)[0])  # order and signs
    assert_allclose(rotation.loadings, theirs["loadings"] @ turn, atol=1e-6)
    assert_allclose(rotation.correlations, turn.T @ theirs["phi"] @ turn, atol=1e-6)
    assert_allclose(rotation.transform(WHOLE).cov(), rotation.correlations, atol=1e-12)


@pytest.mark.parametrize("method", ["varimax", "oblimin"])
def test_noise_is_rotated_to_a_stationary_point_in_few_steps(method, tune):
    tune(max_rotation_sweeps=1500)
    model = pcakit.fit(np.random.default_rng(0).standard_normal((400, 300)), 20)
    rotation = stats.rotate(model, method, normalize=False)
    squares = (loadings := rotation.loadings.to_numpy()) ** 2
    if method == "varimax":
        products = loadings.T @ (loadings * (squares - squares.mean(axis=0)))
        assert_allclose(products, products.T, atol=1e-9)
    else:
        products = loadings.T @ (loadings * (squares.sum(axis=1, keepdims=True) - squares))
        assert_allclose(products, products.diagonal()[:, None] * rotation.correlations, atol=1e-9)


@pytest.mark.parametrize("container", ["c", "csr", "csc", "polars"])
def test_pairwise_is_rs(container, as_if_large):
    x, theirs = CONTAINERS[container](ITEMS.to_numpy()), R["pairwise"]
    model = pcakit.fit(x, 3, scale=True, missing="pairwise")
    assert_allclose(model.explained_variance, theirs["eigenvalues"][:3], rtol=1e-9)
    assert_allclose(aligned(model.loadings, theirs["loadings"]), theirs["loadings"], atol=1e-9)
    assert_allclose([model.mean, model.scale], [ITEMS.mean(), ITEMS.std()])
    assert stats.adequacy(model).kmo == pytest.approx(theirs["kmo"])
    assert_allclose(pcakit.fit(x, missing="pairwise").explained_variance, theirs["of_covariance"], rtol=1e-9)


def test_pairwise_scores_are_not_shrunk(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 2)) @ rng.standard_normal((2, 12)) + 0.3 * rng.standard_normal((3000, 12)) + 5
    holed = np.where(rng.random(x.shape) < 0.3, np.nan, x)
    pcakit.fit(holed, 2, scale=True, missing="pairwise").save(tmp_path / "m")
    model = pcakit.load(tmp_path / "m")
    exact = (x - model.mean) / model.scale @ model.components.T
    assert_allclose(model.transform(x), exact, atol=1e-12)
    assert np.linalg.norm(model.transform(holed) - exact) < 0.1 * np.linalg.norm(exact)
    assert np.abs(stats.impute(model, holed) - x).to_numpy()[np.isnan(holed)].mean() < 0.4
    assert 0.03 < stats.outliers(model, holed).outlier.mean() < 0.07


def test_pairwise_weights_count_as_rows_and_a_mended_matrix_is_noted():
    weights = np.arange(300) % 3
    fits = (
        pcakit.fit(ITEMS, missing="pairwise", weights=weights),
        pcakit.fit(ITEMS.loc[ITEMS.index.repeat(weights)], missing="pairwise"),
    )
    assert_allclose(*(own.explained_variance for own in fits))
    t, gap = np.arange(8.0), np.full(8, np.nan)
    clashing = pd.DataFrame({"a": np.r_[t, t, gap], "b": np.r_[t, gap, t], "c": np.r_[gap, t, -t]})
    model = pcakit.fit(clashing, scale=True, missing="pairwise")
    assert_allclose(model.explained_variance, [2, 2, 0], atol=1e-12)
    assert any("not positive semidefinite" in note for note in model.notes)
    with pytest.raises(pcakit.InputError, match="'b' and 'c' are observed together in 0 rows"):
        pcakit.fit(clashing[:16], missing="pairwise")


def test_details_hold_a_methods_section():
    flags = "fit", FILE, "--scale", "--missing", "drop", "-k", 3, "--rotate", "oblimin", "--details"
    found, model = as_json(*flags)["details"], pcakit.fit(WHOLE, scale=True)
    assert_allclose([found["kmo"], found["bartlett"]["statistic"]], [R["kmo"], R["bartlett"]["chisq"]])
    assert_allclose(found["eigenvalues"], model.explained_variance)
    assert_allclose(found["rule"]["threshold"], stats.choose_k(WHOLE, scale=True).evidence.threshold)
    assert_allclose(found["communalities"], R["communalities"])
    rotation = stats.rotate(model.truncate(3), "oblimin")
    assert_allclose(found["loadings"], rotation.loadings, atol=1e-9)
    assert_allclose(found["component_correlations"], rotation.correlations, atol=1e-9)
    text = command(*flags).stdout
    assert all(own in text for own in (f"{R['kmo']:.3f}", "χ²(66)", "PC12", "q12", "Correlations of the components"))
    assert_allclose(as_json(*flags[:5], "-k", 2, "--solver", "krylov", "--details")["details"]["msa"], R["msa"], 1e-6)


MATRICES = {
    "whole": ",a,b,c\na,1,.5,-.3\nb,.5,1,.2\nc,-.3,.2,1",
    "no names": "1,.5,-.3\n.5,1,.2\n-.3,.2,1",
    "names above": "a,b,c\n1,.5,-.3\n.5,1,.2\n-.3,.2,1",
    "ragged": "a,1\nb,.5,1\nc,-.3,.2,1",
    "spaces": "a 1.00\nb 0.50 1.00\nc -0.30 0.20 1.00",
    "upper": ",a,b,c\na,1,.5,-.3\nb,,1,.2\nc,,,1",
    "upper with NA": '"","a","b","c"\n"a",NA,0.5,-0.3\n"b",NA,NA,0.2\n"c",NA,NA,NA',
    "no diagonal": ",a,b\nb,.5\nc,-.3,.2",
    "upper, no diagonal": ",b,c\na,.5,-.3\nb,,.2",
    "dashes": "x,a,b,c\na,—,.5,-.3\nb,.5,—,.2\nc,-.3,.2,—",
    "decimal commas": ";a;b;c\na;1;;\nb;0,5;1;\nc;-0,3;0,2;1",
    "journal": "Table 1\nVariable\tM\tSD\t1\t2\t3\n1. a\t10\t2\t—\n2. b\t20\t3\t.50**\t—\n"
    "3. c\t30\t4\t−.30*\t.20\t—\nNote. N = 90.",
    "reliabilities": ",1,2,3\n1 a,(.81),,\n2 b,.5,(.77),\n3 c,-.3,.2,(.90)\nMean,10,20,30\nSD,2,3,4",
    "en dashes": "Variable,1,2,3\n1. a,—\n2. b,.50,—\n3. c,– .30,.20,—\n* p < .05, ** p < .01",
    "bare reliabilities": ",a,b,c\na,.55\nb,.5,.6\nc,-.3,.2,.5",
    "numbered reliabilities": "Variable,1,2,3\n1. a,.78\n2. b,.5,.80\n3. c,-.3,.2,.76",
    "mixed diagonal": "a,1\nb,.5,(.9)\nc,-.3,.2,(.8)",
    "alpha below": ",a,b,c\na,-\nb,.5,-\nc,-.3,.2,-\nalpha,.8,.7,.7",
    "from 2": "Variable 2 3\n1. a .5 -.3\n2. b .2\n3. c",
    "summaries last": ",a,b,c,Mean,SD\na,1,,,10,2\nb,.5,1,,20,3\nc,-.3,.2,1,30,4",
}


@pytest.mark.parametrize("name", [*MATRICES, "excel"])
def test_a_matrix_as_it_is_printed(name, tmp_path):
    file, text = tmp_path / ("r.xlsx" if name == "excel" else "r.txt"), MATRICES.get(name, MATRICES["journal"])
    if name == "excel":
        pd.Series(text.split("\n")).str.split("\t", expand=True).to_excel(file, header=False, index=False)
    else:
        file.write_text(text, "utf-8")
    found = as_json("fit", file, "--matrix", "correlation", "--model", tmp_path / "m")
    model = pcakit.load(tmp_path / "m")
    assert found["feature_names"] == (["V1", "V2", "V3"] if name == "no names" else list("abc"))
    assert_allclose(model.loadings @ model.loadings.T, [[1, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1]])
    has_summaries = "SD" in text
    assert_allclose([model.mean, model.scale], [[10, 20, 30], [2, 3, 4]] if has_summaries else [[0] * 3, [1] * 3])
    assert any("standardised already" in note for note in found["notes"]) != has_summaries


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        ("a,1\nb,.5,1\nc,.2,1\nd,.1,.2,.3,1", "correlation", "line 3 has 2 where 3 would fit"),
        ("Variable,1,2,3\n1. a,—\n2. b,.5,—\n3. c,.3,.2a,—", "correlation", "Line 4 has '.2a'"),
        ("a 1\nb - .5 1\nc .3 .2 1", "correlation", "a dash before '.5'"),
        (",a,b,c\na\nb,5\nc,1,7", "covariance", "no variances"),
        (",a,b,c,d\na,1\nb,.5,1\nc,.1,.2,1", "correlation", "header does not agree"),
        ("a,b\n4,1\n1,9", "correlation", "--matrix covariance"),
        (",a,b\na,1,.5\nb,.4,1", "correlation", "not symmetric"),
        (",a,b,c\nb,1,.5,0\na,.5,1,0\nc,0,0,1", "correlation", "Give one order"),
        ("a,b\n1,2\n3,4\n5,6\n7,9", "covariance", "leave out --matrix"),
        ("a,b\n4,1\n1,9", "covariance -k parallel", "--n-samples"),
        ("a,b\n4,1\n1,9", "covariance --scores s.csv", "--scores cannot go with --matrix"),
    ],
)
def test_what_is_no_matrix(text, flags, said, tmp_path):
    (tmp_path / "r.csv").write_text(text)
    result = command("fit", tmp_path / "r.csv", "--matrix", *flags.split())
    assert (result.exit_code > 0, said in result.stderr) == (True, True), result.stderr


def test_a_matrix_gives_what_its_rows_give(tmp_path):
    WHOLE.cov().to_csv(tmp_path / "s.csv")
    flags = "--scale", "-k", "parallel", "--details", "--exclude", "q3"
    WHOLE.to_csv(tmp_path / "rows.csv", index=False)
    of_rows = as_json("fit", tmp_path / "rows.csv", *flags)["details"]
    of_matrix = as_json("fit", tmp_path / "s.csv", "--matrix", "covariance", "--n-samples", len(WHOLE), *flags)[
        "details"
    ]
    for key in ("kmo", "eigenvalues", "loadings"):
        assert_allclose(of_matrix[key], of_rows[key], atol=1e-10)
    assert_allclose(of_matrix["rule"]["threshold"], of_rows["rule"]["threshold"])
    scores = pcakit.fit(WHOLE, 3, scale=True).transform(WHOLE)
    for matrix, scale in ((WHOLE.corr(), WHOLE.std()[::-1]), (WHOLE.cov(), True), (WHOLE.cov(), WHOLE.std())):
        model = pcakit.from_covariance(matrix.where(np.tri(12, dtype=bool)), 3, mean=WHOLE.mean(), scale=scale)
        assert_allclose(model.transform(WHOLE), scores, atol=1e-10)
    rounded = as_json("fit", REFERENCE.parent / "faults" / "rounded_correlations.csv", "--matrix", "correlation")
    assert_allclose(rounded["explained_variance"][:2], [4.0346, 1.9525], atol=1e-4)


def test_new_respondents_get_rotated_scores(tmp_path):
    fitted, again, model = (tmp_path / name for name in ("a.csv", "b.csv", "m"))
    command("fit", FILE, "--missing", "pairwise", "-k", 3, "--rotate", "oblimin", "--scores", fitted, "--model", model)
    assert as_json("transform", model, FILE, "--rotate", "oblimin", "-o", again)["n_samples"] == 300
    pd.testing.assert_frame_equal(pd.read_csv(fitted), pd.read_csv(again))
