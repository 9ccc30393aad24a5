import json
from contextlib import nullcontext
from dataclasses import replace

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.stats
from numpy.testing import assert_allclose

import pcakit
from pcakit._blocks import SparseBlock
from pcakit._formats.cells.quality import MEASURES
from pcakit._model import result_of
from tests.helpers import REAL, SOLVERS, assert_matches_r, assert_promises, command, counts, needs_real_data, prepared
from tests.samples.cells import CELLS, GENES, X, write_folder

pytestmark = pytest.mark.filterwarnings("ignore:These look like raw counts")

STEPS = {"normalize": 1e4, "log1p": True, "top_variable": 15, "scale": True}
LAYOUTS = {"csr": sp.csr_matrix, "csc": sp.csc_matrix, "dense": np.array}


def cells(layout="csr"):
    obs = pd.DataFrame({"type": pd.Categorical(["B", "T", None] * 30), "depth": X.sum(axis=1)}, CELLS)
    layers = {"roots": LAYOUTS[layout](np.sqrt(X))}
    return anndata.AnnData(LAYOUTS[layout](X), obs, pd.DataFrame(index=GENES), layers=layers)


@pytest.fixture
def on_disk(streamed, tune):
    tune(hdf5_bytes=0)
    tune(mapped_bytes=1000)
    tune(sparse_strip=300)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.sampled
def test_h5ad(tmp_path, on_disk, layout, solver, compression):
    cells(layout).write_h5ad(path := tmp_path / "a.h5ad", compression=compression)
    model = pcakit.fit(path, 3, solver=solver, **STEPS)
    assert_promises(model, X, **STEPS)
    scores = model.transform(path)
    assert_allclose(scores, prepared(X, **STEPS)[0] @ model.components.T, atol=1e-9)
    assert list(scores.index) == CELLS
    for some in ([30, 2, 11, 5], list(range(39, 5, -1))):
        assert_promises(pcakit.fit(path, 3, solver=solver, columns=some), X[:, some])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_objects_backed_or_not(tmp_path, on_disk, layout):
    cells(layout).write_h5ad(path := tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(path, backed="r")
    for adata, rows in ((cells(layout), X), (backed, X), (backed[10:60], X[10:60]), (cells(layout)[::2], X[::2])):
        model = pcakit.fit(adata, 3)
        assert_promises(model, rows)
        assert_allclose(model.reconstruction_error(adata), model.reconstruction_error(rows))
    backed.file.close()


def test_nothing_turns_dense(tmp_path, monkeypatch):
    cells().write_h5ad(path := tmp_path / "a.h5ad")
    monkeypatch.delattr(SparseBlock, "toarray")
    assert pcakit.fit(path, 3, solver="krylov", **STEPS).transform(path).shape == (90, 3)


def test_labels_travel_and_the_layer_is_remembered(tmp_path):
    cells().write_h5ad(path := tmp_path / "a.h5ad")
    assert command("fit", path, "-k", 2, "--layer", "roots", "--model", tmp_path / "m").exit_code == 0
    assert command("transform", tmp_path / "m", path, "-o", tmp_path / "s.csv").exit_code == 0
    table = pd.read_csv(tmp_path / "s.csv")
    assert list(table) == ["cell", "PC1", "PC2", "type", "depth"]
    assert_allclose(table[["PC1", "PC2"]], pcakit.fit(np.sqrt(X), 2).transform(np.sqrt(X)), atol=1e-9)
    assert table.depth.tolist() == X.sum(axis=1).tolist()
    assert "Did you mean 'roots'" in command("fit", path, "--layer", "root").stderr
    assert_promises(pcakit.fit(path, 2, weights="depth"), X, weights=X.sum(axis=1))
    found = pcakit.stats.supplementary(pcakit.fit(path, 2), path)
    assert (list(found.correlations.index), list(found.eta2.index)) == (["depth", *MEASURES], ["type"])


@pytest.mark.parametrize("modern", [True, False])
def test_cell_ranger(tmp_path, on_disk, modern):
    matrix, names, types = write_folder(tmp_path / "counts", modern)
    stored = sp.csc_array(matrix.T.astype("i4"))
    with h5py.File(tmp_path / "counts.h5", "w") as file:
        group = file.create_group("matrix" if modern else "GRCh38")
        group.update({key: getattr(stored, key) for key in ("data", "indices", "indptr", "shape")})
        group["barcodes"], group["features/name" if modern else "gene_names"] = np.bytes_(CELLS), np.bytes_(names)
        group["features/id" if modern else "genes"] = np.bytes_([f"ENS{name}" for name in names])
        if modern:
            group["features/feature_type"] = np.bytes_([kind.strip() for kind in types])
    for path in (tmp_path / "counts", tmp_path / "counts.h5"):
        assert_promises(model := pcakit.fit(path, 3, **STEPS), X, **STEPS)
        assert list(model.transform(path).index) == CELLS
        assert pcakit.fit(path, 1).feature_names == tuple(GENES)
        assert any("antibody" in note for note in model.notes) == modern


def test_bad_files(tmp_path):
    write_folder(folder := tmp_path / "counts", modern=False)
    cells().write_h5ad(good := tmp_path / "a.h5ad")
    (tmp_path / "cut.h5ad").write_bytes(good.read_bytes()[:5000])
    h5py.File(tmp_path / "other.h5", "w").close()
    assert "give its folder" in command("fit", folder / "matrix.mtx").stderr
    (folder / "barcodes.tsv").write_text("AAC\n")
    for arguments, message in [
        ([folder], "names for 40 and 1"),
        ([tmp_path / "cut.h5ad"], "not a whole AnnData"),
        ([tmp_path / "other.h5"], "neither AnnData"),
        ([good, "--transpose"], "always read with a row for each observation"),
        ([good, "--columns", "depth"], "is a label"),
    ]:
        result = command("fit", *arguments)
        assert (result.exit_code, message in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize("options", [{}, {"normalize": 100, "log1p": True, "scale": True}])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_annotate_honours_the_mask(tmp_path, options, layout):
    adata, mask = cells(layout), np.arange(40) % 3 == 0
    adata.var["highly_variable"] = mask
    with pytest.warns(pcakit.DataWarning, match="sc.tl.ingest") if options else nullcontext():
        model = pcakit.annotate(adata, **options)
    assert ("scaled to unit" in adata.uns["pca"]["params"]["steps"]) == bool(options)
    z = prepared(X, **options)[0]
    variances = np.linalg.svd(z[:, mask], compute_uv=False) ** 2 / 89
    assert model.n_components == 14
    assert_allclose(adata.uns["pca"]["variance"], variances)
    assert_allclose(adata.uns["pca"]["variance_ratio"], variances / variances.sum())
    assert_allclose(adata.obsm["X_pca"], z @ adata.varm["PCs"], atol=1e-9)
    assert not adata.varm["PCs"][~mask].any()
    assert (sp.csr_array(adata.X).toarray() == X).all()
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert pcakit.annotate(adata, 2, layer="roots", top_variable=20).mean.shape == (20,)
    assert adata.uns["pca"]["params"]["layer"] == "roots"


@needs_real_data
@pytest.mark.parametrize("block", ["counts", "log1p"])
def test_dentate_gyrus_matches_r(block):
    path, answers = REAL / "dentategyrus_100obs.h5ad", json.loads((REAL / "dentategyrus_100obs.json").read_text())
    model = pcakit.fit(path, 10, log1p=block == "log1p", tol=1e-8)
    assert_matches_r(model, model.transform(path), answers[block], 1e-7)


def test_weights_from_obs_beside_a_sample_sheet(tmp_path):
    cells().write_h5ad(path := tmp_path / "a.h5ad")
    pd.DataFrame({"cell": CELLS, "batch": ["x", "y"] * 45}).to_csv(tmp_path / "sheet.csv", index=False)
    table = pcakit.scan(path, labels=tmp_path / "sheet.csv")
    model = pcakit.fit(table, 3, weights="depth")
    assert_promises(model, X, weights=X.sum(axis=1))
    assert_allclose(pcakit.stats.observations(model, table)["contributions"].sum(), 100)


def test_a_model_keeps_its_layer_beside_an_id_column(tmp_path):
    cells().write_h5ad(path := tmp_path / "a.h5ad")
    model = pcakit.fit(pcakit.scan(path, layer="roots", id_column="depth"), 3)
    assert_allclose(model.transform(path), (np.sqrt(X) - model.mean) @ model.components.T, atol=1e-9)


def test_the_outs_folder_is_read_as_its_filtered_matrix(tmp_path):
    (outs := tmp_path / "outs").mkdir()
    write_folder(outs / "filtered_feature_bc_matrix")
    (outs / "tissue.png").touch()
    for folder in (outs, tmp_path):
        assert pcakit.fit(folder, 1).feature_names == tuple(GENES)


def test_annotate_takes_a_key_and_a_mask():
    adata, mask = cells(), np.arange(40) % 3 == 0
    adata.var["chosen"], adata.var["highly_variable"] = mask, ~mask
    for given, used in (("chosen", mask), (mask, mask), (None, np.ones(40, bool))):
        assert_promises(pcakit.annotate(adata, 2, key_added="own", mask_var=given), X[:, used])
        assert (adata.varm["own"].any(axis=1) == used).all()
    assert (list(adata.obsm), list(adata.uns)) == (["own"], ["own"])
    assert any("marks 26 genes" in note for note in pcakit.fit(adata, 2).notes)
    with pytest.raises(pcakit.InputError, match="Did you mean 'chosen'"):
        pcakit.annotate(adata, mask_var="chose")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("layouts", [("csr", "csc"), ("dense", "csr"), ("dense", "dense")], ids="+".join)
@pytest.mark.sampled
def test_several_samples(tmp_path, on_disk, solver, layouts):
    first, second = cells(layouts[0])[:50, 2:].copy(), cells(layouts[1])[50:, ::-1].copy()
    second.obs_names, second.obs["extra"] = CELLS[:40], 1.5
    first.write_h5ad(tmp_path / "a.h5ad")
    second.write_h5ad(tmp_path / "b.h5ad")
    paths, sample = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"], np.repeat(["a", "b"], [50, 40])
    assert_promises(pcakit.fit(paths, 3, solver=solver, **STEPS), X[:, 2:], **STEPS)
    options = {"preset": "single-cell", "top_variable": 15, "solver": solver}
    model = pcakit.fit(paths, 3, batch="sample", regress_out="sample", **options)
    expected = pcakit.fit(X[:, 2:], 3, batch=sample, regress_out=sample, **options)
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-6)
    model.transform(paths, out=tmp_path / "s.csv")
    scores = pd.read_csv(tmp_path / "s.csv")
    assert scores.iloc[50][["cell", "sample", "type", "depth", "extra"]].tolist()[::3] == ["AAC0-1-b", X[50].sum()]
    assert_allclose(model.transform(paths[1]), scores.iloc[50:, 1:4], atol=1e-9)


def test_folders_and_a_file_together(tmp_path):
    for name in ("s1", "s2"):
        (tmp_path / name / "outs").mkdir(parents=True)
        write_folder(tmp_path / name / "outs" / "filtered_feature_bc_matrix")
    cells().write_h5ad(tmp_path / "s3.h5ad")
    paths = [tmp_path / "s1" / "outs", tmp_path / "s2" / "outs" / "filtered_feature_bc_matrix", tmp_path / "s3.h5ad"]
    assert command("fit", *paths, "-k", 2, "--scores", tmp_path / "s.csv").exit_code == 0
    scores = pd.read_csv(tmp_path / "s.csv")
    assert scores["sample"].tolist() == np.repeat(["s1", "s2", "s3"], 90).tolist()
    assert_allclose(scores[["PC1", "PC2"]][180:], pcakit.fit(X, 2).transform(X), atol=1e-9)


@pytest.mark.filterwarnings("ignore:(?i).*zarr")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_zarr_store(tmp_path, on_disk, layout):
    cells(layout).write_zarr(path := tmp_path / "a.zarr")
    assert_promises(model := pcakit.fit(path, 3, **STEPS), X, **STEPS)
    assert (list(model.transform(path).index), result_of(model).layout.labels) == (CELLS, ("type", "depth", *MEASURES))
    assert_promises(pcakit.fit(pcakit.scan(path, layer="roots"), 2), np.sqrt(X))


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_symbols_are_named_as_in_scanpy_and_older_names_still_work(tmp_path):
    write_folder(folder := tmp_path / "counts", modern=False)
    symbols, ids = ["TBCE", "CD4", "TBCE", *GENES[3:]], [f"E{j}" for j in range(40)]
    lines = [f"{own}\t{symbol}\tGene Expression\n" for own, symbol in zip(ids, symbols, strict=True)]
    (folder / "genes.tsv").write_text("".join(lines[:-1]) + "A1\tCD4\tAntibody Capture\n")
    model = pcakit.fit(folder, 2)
    assert model.feature_names[:3] == ("TBCE", "CD4", "TBCE-1")
    repeated = anndata.AnnData(X[:, :39], var=pd.DataFrame({"gene_ids": ids[:39]}, symbols[:39]))
    (unique := repeated.copy()).var_names_make_unique()
    for names, sources in (
        (model.feature_names[:3], (folder, repeated, unique)),
        (("TBCE_E0", "CD4_E1", "TBCE_E2"), (folder, unique)),
        (("TBCE", "CD4", "TBCE_2"), (repeated,)),
    ):
        older = pcakit.Model(
            replace(result_of(model), layout=replace(result_of(model).layout, names=(*names, *GENES[3:39])))
        )
        for data in sources:
            assert_allclose(older.transform(data), model.transform(X[:, :39]), atol=1e-9)
    assert_promises(pcakit.fit(folder, 1, columns=["TBCE_E2", "CD4_E1"]), X[:, [2, 1]])


def test_labels_of_mixed_types(tmp_path):
    adata = cells()
    adata.obs["mixed"], adata.obs["kind"] = [1, "a", None] * 30, pd.Categorical([1, "a", 2.5] * 30)
    pcakit.fit(adata, 2).transform(adata, out=tmp_path / "s.csv")
    assert pd.read_csv(tmp_path / "s.csv")["kind"][:3].tolist() == ["1", "a", "2.5"]


def test_the_supplementary_table_and_its_p_values(tmp_path):
    (adata := cells()).write_h5ad(path := tmp_path / "a.h5ad")
    assert command("fit", path, "-k", 2, "--supplementary", tmp_path / "s.csv").exit_code == 0
    table = pd.read_csv(tmp_path / "s.csv").fillna("").set_index(["column", "category", "statistic"])["PC2"]
    scores = pcakit.fit(X, 2).transform(X)[:, 1]
    assert table["depth", "", "p_value"] == pytest.approx(scipy.stats.pearsonr(adata.obs.depth, scores).pvalue)
    assert table["type", "", "p_value"] == pytest.approx(scipy.stats.f_oneway(scores[::3], scores[1::3]).pvalue)
    assert table["type", "B", "p_value"] == pytest.approx(2 * scipy.stats.norm.sf(abs(table["type", "B", "v_test"])))


def test_raw_counts_get_advice_that_settles_it():
    data = anndata.AnnData(counts(90, 300))
    assert any("look like raw counts" in note for note in pcakit.fit(data, 3).notes)
    assert not any("look like raw counts" in note for note in pcakit.fit(data, 3, preset="single-cell").notes)
