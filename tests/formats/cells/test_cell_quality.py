"""The labels that are worked out from cells' counts, and scores as an `.h5ad`."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._formats.cells.quality import MEASURES
from tests.helpers import command, counts

X = counts(60, 40).astype(float) + np.eye(60, 40)
X[:, 5] += 1
GENES = ["MT-CO1", "mt-Nd1", "GRCh38_MT-ND2", "MT1A", "Mtor", *(f"G{gene}" for gene in range(35))]
QUALITY = np.c_[X.sum(axis=1), (X > 0).sum(axis=1), 100 * X[:, :3].sum(axis=1) / X.sum(axis=1)]


def cells(x=X, **obs):
    return anndata.AnnData(x, pd.DataFrame(obs, [f"c{row}" for row in range(x.shape[0])]), pd.DataFrame(index=GENES))


def scores_of(tmp_path, *arguments):
    result = command("fit", *arguments, "-k", 2, "--scores", tmp_path / "s.csv")
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(tmp_path / "s.csv")


@pytest.mark.parametrize("layout", [np.array, sp.csr_matrix, sp.csc_matrix])
def test_counts_have_measures_of_all_their_genes(tmp_path, layout):
    cells(layout(X)).write_h5ad(tmp_path / "a.h5ad")
    assert_allclose(scores_of(tmp_path, tmp_path / "a.h5ad", "--columns", "G0:G9")[list(MEASURES)], QUALITY)


def test_they_are_covariates_of_several_samples_and_of_a_query(tmp_path):
    cells()[:30].copy().write_h5ad(tmp_path / "a.h5ad")
    cells()[30:].copy().write_h5ad(tmp_path / "b.h5ad")
    model = pcakit.fit(str(tmp_path / "*.h5ad"), 2, preset="single-cell", regress_out="pct_mito")
    expected = pcakit.fit(X, 2, preset="single-cell", regress_out=QUALITY[:, 2]).transform(X, covariates=QUALITY[:, 2])
    assert_allclose(model.transform(cells()[:5]), expected[:5], atol=1e-8)
    adata = cells()
    with pytest.warns(pcakit.DataWarning, match="ingest"):
        pcakit.annotate(adata, 2, preset="single-cell", regress_out="pct_mito")
    assert_allclose(adata.obsm["X_pca"], expected, atol=1e-8)


def test_a_label_of_the_data_wins_and_is_not_made_up_for_a_query(tmp_path):
    cells(pct_mito=QUALITY[:, 2] / 100).write_h5ad(tmp_path / "a.h5ad")
    assert_allclose(scores_of(tmp_path, tmp_path / "a.h5ad", "--log1p").pct_mito, QUALITY[:, 2] / 100)
    with pytest.raises(pcakit.InputError, match="pct_mito"):
        pcakit.fit(tmp_path / "a.h5ad", 2, log1p=True, regress_out="pct_mito").transform(cells())


def test_they_follow_the_layer_and_the_symbols(tmp_path):
    adata = cells(np.log1p(X))
    adata.layers["counts"], adata.var["feature_name"] = X, GENES
    adata.var_names = [f"ENSG{gene:011}" for gene in range(40)]
    adata.write_h5ad(path := tmp_path / "a.h5ad")
    assert list(scores_of(tmp_path, path)) == ["cell", "PC1", "PC2"]
    scores_of(tmp_path, path, "--layer", "counts", "--model", tmp_path / "m")
    command("transform", tmp_path / "m", path, "-o", tmp_path / "t.csv")
    assert_allclose(pd.read_csv(tmp_path / "t.csv")[list(MEASURES)], QUALITY)


def test_a_plain_fit_does_not_work_them_out(monkeypatch):
    monkeypatch.delattr("pcakit._formats.cells.quality.measured")
    assert pcakit.fit(cells(), 2, log1p=True).transform(cells()).shape == (60, 2)


def test_scores_as_anndata(tmp_path):
    cells(kind=pd.Categorical(list("ab") * 30)).write_h5ad(path := tmp_path / "a.h5ad")
    command("fit", path, "-k", 3, "--log1p", "--scores", tmp_path / "s.h5ad", "--model", tmp_path / "m")
    command("transform", tmp_path / "m", path, "-o", tmp_path / "t.h5ad")
    model = pcakit.load(tmp_path / "m")
    for name in "s.h5ad", "t.h5ad":
        found = anndata.read_h5ad(tmp_path / name)
        assert (list(found.obs_names), list(found.var_names)) == (list(cells().obs_names), GENES)
        assert list(found.obs) == ["kind", *MEASURES]
        assert found.obs.kind.dtype == "category"
        assert_allclose(found.obsm["X_pca"], model.transform(path))
        assert_allclose(found.varm["PCs"], model.components.T)
        assert_allclose(found.uns["pca"]["variance_ratio"], model.explained_variance_ratio)


def test_scores_as_anndata_from_python(tmp_path):
    model = pcakit.fit(X, 2)
    model.transform(X, out=tmp_path / "s.h5ad")
    assert_allclose(anndata.read_h5ad(tmp_path / "s.h5ad").obsm["X_pca"], model.transform(X))


def test_any_table_as_anndata(tmp_path):
    labels = {"mg/l": ["x", None] * 30, "day": pd.Timestamp(2020, 1, 1), "blank": None, "_index": [True, None] * 30}
    pd.DataFrame(X[:, :4]).add_prefix("v").assign(**labels).astype({"_index": str}).to_parquet(tmp_path / "a.parquet")
    outputs = "--scores", tmp_path / "s.h5ad", "--loadings", tmp_path / "l.h5ad"
    assert command("fit", tmp_path / "a.parquet", "-k", 2, "--rotate", "varimax", *outputs).exit_code == 0
    scores, loadings = (anndata.read_h5ad(tmp_path / name) for name in ("s.h5ad", "l.h5ad"))
    assert (scores.obsm["X_pca"].shape, list(scores.varm), scores.obs.mg_l.isna().sum()) == ((60, 2), [], 30)
    assert (loadings.X.shape, list(loadings.var_names)) == ((4, 2), ["RC1", "RC2"])


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_a_query_with_fewer_genes_has_them_too():
    model = pcakit.fit(cells(), 2, preset="single-cell", regress_out="pct_mito")
    found = model.transform(cells()[:, :-3].copy(), partial=True)
    assert np.corrcoef(np.ravel(found), np.ravel(model.transform(cells())))[0, 1] > 0.9
