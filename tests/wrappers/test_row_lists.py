"""keep, remove and hold_out, on every kind of table whose rows have names."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._formats.name_lists import row_list
from tests.helpers import SOLVERS, assert_promises, command, counts

X = counts(90, 12).astype(float)
FRAME = pd.DataFrame(X, pd.Index([f"row {at}" for at in range(90)], name="id")).add_prefix("c")
OUT = np.r_[0, 7, 30:70, 89]
NAMES, REST = FRAME.index[OUT].tolist(), np.delete(X, OUT, axis=0)
WRITERS = {
    "a.csv": FRAME.to_csv,
    "a.parquet": FRAME.to_parquet,
    "turned.tsv": lambda path: FRAME.T.to_csv(path, sep="\t"),
    "a.h5ad": anndata.AnnData(sp.csr_matrix(X), FRAME[[]], FRAME.T[[]]).write_h5ad,
    "columns.h5ad": anndata.AnnData(sp.csc_matrix(X), FRAME[[]], FRAME.T[[]]).write_h5ad,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.sampled
def test_files(streamed, tmp_path, name, solver):
    WRITERS[name](path := tmp_path / name)
    turned = {"transpose": name.startswith("turned")}
    assert_promises(pcakit.fit(pcakit.scan(path, **turned), 3, solver=solver, hold_out=NAMES), REST)
    table = pcakit.scan(path, keep=FRAME.index[1:], remove=NAMES, **turned)
    assert_promises(model := pcakit.fit(table, 3, solver=solver, log1p=True), REST, log1p=True)
    pd.testing.assert_frame_equal(model.transform(table), model.transform(FRAME.drop(NAMES)), check_names=False)


def test_a_frame_with_weights_and_covariates():
    frame, weights = FRAME.assign(batch=list("abc") * 30), 1.0 + np.arange(90) % 4
    for options in ({"weights": "c0"}, {"regress_out": "batch"}):
        expected = pcakit.fit(frame.drop(NAMES), 2, **options)
        assert_allclose(pcakit.fit(frame, 2, hold_out=NAMES, **options).components, expected.components, atol=1e-10)
    assert_promises(pcakit.fit(frame, 2, hold_out=NAMES, weights=weights), REST, weights=np.delete(weights, OUT))
    assert pcakit.stats.choose_k(FRAME, "cv", hold_out=NAMES).k == pcakit.stats.choose_k(REST, "cv").k
    with pytest.raises(pcakit.InputError, match="cannot go with an array of covariates"):
        pcakit.fit(frame, 2, hold_out=NAMES, regress_out=weights)
    with pytest.raises(pcakit.InputError, match="needs rows with names"):
        pcakit.fit(X, hold_out=[1])


@pytest.mark.parametrize(
    "saved",
    [
        "\n".join(NAMES).encode(),
        "\r\n".join(["id", *NAMES, "", ""]).encode("utf-16"),
        "\n".join(["sample,why", *(f'"{name}",café' for name in NAMES)]).encode("cp1252"),
        "\n".join(f" {name} \t1" for name in NAMES).encode("utf-8-sig"),
    ],
    ids=range(4),
)
def test_a_list_as_it_is_saved_and_scores_for_every_row(streamed, tmp_path, saved):
    FRAME.to_csv(tmp_path / "a.csv")
    (held := tmp_path / "held.txt").write_bytes(saved)
    result = command("fit", tmp_path / "a.csv", "-k", 2, "--hold-out", held, "--scores", tmp_path / "s.csv")
    assert "Held out 43 of 90 rows, which --hold-out names.\n" in result.stderr
    assert_allclose(pd.read_csv(tmp_path / "s.csv", index_col=0), pcakit.fit(REST, 2).transform(X), atol=1e-9)
    assert "also an input" in command("fit", tmp_path / "a.csv", "--hold-out", held, "--model", held).stderr


@pytest.mark.parametrize(
    ("text", "families"),
    [
        (text, families)
        for text in (
            "sample,age\n7,41\n8,42",
            "IID\tbatch\n7\t1\n8\t2",
            "batch IID\n1 7\n2 8",
            '"","x"\n"1",7\n"2",8',
            "0 7\n0 8",
            "#FID IID\n7 7\n8 8",
        )
        for families in (None, "same")
    ]
    + [("7\t1\n8\t2", "same")],
)
def test_the_column_of_names_is_settled_for_the_whole_list(tmp_path, text, families):
    names = list(map(str, range(1, 61)))
    (path := tmp_path / "ids").write_text(text)
    found = row_list("remove", [str(path)], names, families and names, is_plink=True)
    assert (np.flatnonzero(found.rows).tolist(), found.unknown) == ([6, 7], [])


def test_a_name_is_never_taken_for_a_part_of_it(tmp_path):
    (path := tmp_path / "ids").write_text("Ohio\nWest Virginia\nVirginia Beach")
    for given in ([str(path)], ["Ohio", "West Virginia", "Virginia Beach"]):
        assert row_list("remove", given, ["Virginia", "Ohio"]).rows.tolist() == [False, True]
    path.write_text("a 1\nb 2")
    assert row_list("remove", [str(path)], ["a_1", "a_2", "b_2"], is_plink=True).rows.tolist() == [True, False, True]
    path.write_text("1 2\n3 4")
    with pytest.raises(pcakit.InputError, match="either of its first two columns"):
        row_list("remove", [str(path)], list("1234"), is_plink=True)


def test_holding_out_leaves_the_other_rows_scores(tmp_path):
    (frame := FRAME.mask(np.random.default_rng(0).random(X.shape) < 0.1)).to_csv(tmp_path / "a.csv")
    command("fit", tmp_path / "a.csv", "-k", 3, "--hold-out", "row 0", "--scores", tmp_path / "s.csv")
    with pytest.warns(pcakit.DataWarning, match="missing values"):
        expected = pcakit.fit(frame[1:], 3).transform(frame[1:])
    assert_allclose(pd.read_csv(tmp_path / "s.csv", index_col=0)[1:], expected, atol=1e-9)
