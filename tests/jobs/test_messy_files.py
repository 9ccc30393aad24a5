"""The files in `faults/`: each gives its right value, and whatever is advised on the way works."""

import json
import pickle
import shlex
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.message import advice_in
from pcakit._cli.display import for_terminal
from pcakit._model import result_of
from pcakit._options.spelling import as_arguments, for_shell
from pcakit._options.table import SCAN, owned_by
from tests.helpers import FAULTS, REFERENCE, WINE, command, counts, with_spectrum

OF_SCAN = owned_by(SCAN)
AGREEMENT = "Strongly disagree,Disagree,Neutral,Agree,Strongly agree"
TRANSPOSED = [
    *("axis_column_after_index.csv", "numeric_sample_names.csv", "annotated_proteins.tsv", "group_row.csv"),
    *("transposed_label_row_last.csv", "long_preamble.soft", "gappy_proteins.csv"),
]


@pytest.mark.parametrize(
    ("arguments", "shape", "variances", "said"),
    [
        ("last_row_like_a_sum.csv", (5, 3), [], ""),
        ("row_named_sum.csv", (3, 2), [], ""),
        ("short_header_repeated_class.csv --exclude shine", (12, 3), [167.88, 0.88624, 0.16512], ""),
        ("two_axis_rows.csv", (12, 9), [0.022564, 0.0031297, 0.00031245], "Specimen/cm-1"),
        ("axis_column_after_index.csv --transpose", (8, 15), [5483.1, 1145.2, 158.75], ""),
        ("numeric_sample_names.csv --transpose", (6, 16), [1315.3, 734.36, 588.33], ""),
        ("sentinel_gaps.csv --na -200 --missing mean", (40, 4), [3.1465, 1.8769, 0.49137], ""),
        ("rounding_only_column.csv --scale", (20, 4), [2.5643, 0.33792, 0.097831], "Constant"),
        ("rounded_correlations.csv --as-is", (6, 6), [], ""),
        ("nominal_last.arff", (12, 4), [6.0488, 0.81117, 0.050796], ""),
        ("windows_1251.csv", (4, 2), [], "read as cp1251"),
        ("nearly_all_gaps.csv", (24, 12), [], "Wholly blank, and so left out"),
        ("nearly_all_gaps.csv --missing mean", (60, 12), [], "96.7% of the cells. 36 rows had no value"),
        ("annotated_proteins.tsv --transpose --take 'LFQ s1:LFQ s4'", (4, 14), [3.1977e9, 1.3227e9, 2.0061e8], ""),
        ("annotated_proteins.tsv --transpose --take 'LFQ *'", (4, 14), [3.1977e9], ""),
        ("transposed_label_row_last.csv --transpose", (9, 4), [9.5968, 2.5247, 0.072185], ""),
        ("group_row.csv --transpose", (6, 12), [7.2137e5, 3.1439e5, 1.0339e5], ""),
        ("two_stacked_tables.csv --n-rows 12", (12, 3), [4.4355, 3.0302, 0.059516], ""),
        ("long_preamble.soft --transpose", (5, 12), [76258, 40994, 1776], "75 lines above"),
        ("long_table.csv --pivot town,measure,amount", (10, 4), [178.519, 5.97683], ""),
        ("numbering_with_repeats.csv --scale", (90, 4), [None, 0.262481], "'#' (a row number)"),
        ("code_row_under_header.csv --scale", (120, 6), [5.79451, 0.0824276], "'Rule:'"),
        ("national_row_first.csv", (12, 4), [151.640], "'Nationwide'"),
        (f"answers_as_words.csv --ratings '{AGREEMENT}'", (40, 5), [5.23863, 0.519068], "'seconds'"),
        (f"answers_as_words.csv --ratings '{AGREEMENT}' --columns item1:item5", (40, 5), [5.23863, 0.519068], ""),
        ("numbered_probes.tsv", (6, 300), [105.826], "GEO"),
        ("numbered_probes.tsv --transpose --exclude ID_REF", (6, 300), [105.826], ""),
        ("numbered_probes.tsv --no-transpose", (300, 6), [], "'ID_REF' (an id)"),
        ("total_row_inside.csv", (12, 4), [151.640], "'Union - Total'"),
        ("total_row_inside.csv --remove 'Union - Total'", (12, 4), [151.640], "--remove"),
        ("total_row_inside.csv --as-is", (13, 4), [139.003], ""),
        ("no_final_newline.mtx", (3, 2), [], ""),
        ("release_9_0.sas7bdat", (30, 4), [26.6018], ""),
        ("release_9_0_whole.sas7bdat", (180, 4), [202.002, 19.1771], ""),
        ("far_stray_cell.xlsx", (3, 2), [], "XFD1048576"),
        ("far_stray_cell.xlsx --cell-range A1:B4", (3, 2), [], ""),
    ],
)
def test_right_values(arguments, shape, variances, said):
    file, *flags = shlex.split(arguments)
    result = command("fit", FAULTS / file, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    printed = json.loads(result.stdout)
    assert (printed["n_samples"], printed["n_features"]) == shape
    for found, right in zip(printed["explained_variance"], variances, strict=False):
        assert right is None or found == pytest.approx(right, rel=1e-4)
    assert said in result.stderr
    assert "was analysed" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("sentinel_gaps.csv", "--na -200"),
        ("rounded_correlations.csv", "--matrix correlation"),
        ("long_table.csv", "--pivot town,measure,amount"),
        ("answers_as_words.csv", f"--ratings '{AGREEMENT}'"),
        ("answers_as_words.csv --columns item1:item5", f"--ratings '{AGREEMENT}'"),
    ],
)
def test_open_evidence_stops(arguments, advice):
    file, *flags = shlex.split(arguments)
    result = command("fit", FAULTS / file, *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert advice in result.stderr


def test_names_and_means():
    turned = pcakit.scan(FAULTS / "group_row.csv", transpose=True)
    assert result_of(pcakit.fit(turned)).layout.labels == ("Label",)
    assert pcakit.fit(FAULTS / "short_header_repeated_class.csv").feature_names == ("width", "height", "mass", "shine")
    assert pcakit.fit(FAULTS / "nominal_last.arff").feature_names == ("length", "width", "depth", "mass")
    assert pcakit.fit(FAULTS / "thousands_as_text.xlsx").mean[1] == 2168
    assert pcakit.fit(FAULTS / "integer_with_exponent.mtx").mean[0] == pytest.approx(100_007 / 3)
    for file, n_rows in ("last_row_like_a_sum.csv", 5), ("row_named_sum.csv", 3):
        assert len(pcakit.fit(FAULTS / file).transform(FAULTS / file)) == n_rows


def test_a_rounded_correlation_matrix():
    model = pcakit.from_covariance(pd.read_csv(FAULTS / "rounded_correlations.csv", index_col=0))
    assert_allclose(model.explained_variance[:2], [4.0346, 1.9525], rtol=1e-4)
    assert "rounded to 2 decimals" in model.notes[0]
    with pytest.raises(pcakit.InputError, match="not positive semidefinite"):
        pcakit.from_covariance([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])


def test_dropping_every_row_blames_the_gaps():
    with pytest.raises(pcakit.InputError, match="that have missing values") as caught:
        pcakit.fit(FAULTS / "nearly_all_gaps.csv", missing="drop")
    assert "weight" not in str(caught.value)


def messages(path, options):
    """The error, if there is one, and else the notes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            table = pcakit.scan(path, **{name: value for name, value in options.items() if name in OF_SCAN})
            return None, pcakit.fit(table, **{name: own for name, own in options.items() if name not in OF_SCAN}).notes
    except pcakit.InputError as error:
        return error, [error]


MESSY = {
    "stray.csv": "a,b,c\n1,2,3\n4,n.d.,6\n7,8,1\n2,2,5\n",
    "ragged.csv": "a,b,c\n1,2,3\n4,5,6\n7,8,1\n2,2\n",
    "ambiguous.csv": "a;b\n1,234;2,345\n3,456;1,111\n2,222;9,999\n",
    "thousands.csv": 'a,b\n"1,234",2\n"3,456",1\n"2,222",9\n',
    "doubtful.csv": "a,7,c\n1,2,3\n4,5,1\n7,1,1\n",
    "headless.csv": "1,2,3\n4,5,1\n7,1,1\n2,2,9\n",
    "total.csv": "x,a,b\np,1,20\nq,4,50\nr,7,10\nTotal,12,80\n",
    "twice.csv": "a,b\n1,2\n4,5\n7,1\na,b\n3,3\n",
    "padded.csv": "x,a,b\np,1,2\nq,4,5\nr,7,1\n,,\nBy year,,\nyear,c,d\ny1,3,3\ny2,1,2\n",
    "limits.csv": "a,b,c\n1,<0.5,3\n4,<0.5,6\n7,8,1\n2,<0.5,5\n3,2,2\n",
    "stop.csv": "a,b\n1,2\n4,n.d.\n7,8\n2,3\n",
    "genes.csv": "gene,s1,s2,s3\n" + "".join(f"g{i},{i},{i * i % 7},{i % 5}\n" for i in range(30)),
    "ids.csv": "id,a,b\n" + "".join(f"{i},{i * i % 7},{i % 5 + 0.5}\n" for i in range(30)),
}


@pytest.mark.parametrize("name", [*sorted(path.name for path in FAULTS.iterdir()), *MESSY])
def test_every_piece_of_advice_works(tmp_path, name):
    """In Python and on the command, it ends the message that gave it, and following a note brings no error."""
    path = FAULTS / name
    if name in MESSY:
        (path := tmp_path / name).write_text(MESSY[name])
    waiting = [{"transpose": True} if name in TRANSPOSED else {}]
    for options in waiting:
        error, said = messages(path, options)
        for message in said:
            for advice in advice_in(message):
                followed = options | advice
                if "matrix" in advice:  # which is a function of its own in Python
                    assert command("fit", path, *as_arguments(followed)).exit_code == 0
                    continue
                after, then = messages(path, followed)
                assert str(message) not in map(str, then), advice
                assert after is None or error is not None or advice_in(after), advice
                assert for_shell(advice) in for_terminal(message)
                assert shlex.split(for_shell(advice)) == as_arguments(advice)
                assert command("fit", path, *as_arguments(followed)).exit_code == (after is not None)
                waiting += [followed] * (after is not None and len(followed) < 4 and followed not in waiting)
        is_all_excluded = len(options.get("exclude", "")) > 1 and name == "padded.csv"
        is_no_table_to_fit = name in ("decimal_comma_new.tsv", "web_table.xls", "one_sample.g.vcf")
        assert error is None or advice_in(error) or is_all_excluded or is_no_table_to_fit


def test_each_face_spells_advice():
    with pytest.raises(pcakit.InputError, match=r"scan\(\.\.\., n_rows=12\)") as caught:
        pcakit.fit(FAULTS / "two_stacked_tables.csv")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert "--take 'LFQ s1:LFQ s4'" in command("fit", FAULTS / "annotated_proteins.tsv", "--transpose").stderr


def saved(model, folder):
    model.save(folder / "model.pca")
    return pcakit.load(folder / "model.pca")


def test_the_decimal_mark_carries_over_unless_the_new_file_shows_another(tmp_path):
    model = saved(pcakit.fit(FAULTS / "decimal_comma_train.tsv"), tmp_path)
    for data in (new := FAULTS / "decimal_comma_new.tsv", pcakit.scan(new, decimal=",")):
        assert_allclose(model.transform(data), model.transform([[1250, 3]]))
    (tmp_path / "a.tsv").write_text("x\ty\n1.250\t3.5\n")
    (tmp_path / "b.csv").write_text("x,y\n1.250,3.500\n")
    for name in "a.tsv", "b.csv":
        assert_allclose(model.transform(tmp_path / name), model.transform([[1.25, 3.5]]))


def test_percentages_carry_over(tmp_path):
    for name, cell in {"signed": "{}%", "bare": "{}", "fraction": "0.{}"}.items():
        (tmp_path / name).write_text("a,b\n" + "".join(f"{cell.format(10 + i * i)},{i % 3}\n" for i in range(6)))
    model = saved(pcakit.fit(tmp_path / "signed"), tmp_path)
    expected = model.transform(tmp_path / "signed")
    for name, meaning in ("bare", "percentages"), ("fraction", "fractions"):
        with pytest.warns(pcakit.DataWarning, match=f"'a' had a % sign in training.*read as {meaning}"):
            assert_allclose(model.transform(tmp_path / name), expected)
    assert_allclose(model.transform(pd.read_csv(tmp_path / "fraction")), expected)
    with pytest.warns(pcakit.DataWarning, match="'a' had a % sign in training"):
        model.transform(pd.read_csv(tmp_path / "bare"))
    with pytest.warns(pcakit.DataWarning, match="'a' has a % sign"):
        pcakit.fit(tmp_path / "bare").transform(tmp_path / "signed")


def test_the_orientation_carries_over(tmp_path):
    path = FAULTS / "annotated_proteins.tsv"
    model = saved(pcakit.fit(table := pcakit.scan(path, transpose=True, take="LFQ *")), tmp_path)
    expected = model.transform(table)
    assert list(expected.index) == [f"LFQ s{i}" for i in range(1, 5)]
    pd.read_csv(path, sep="\t", index_col=0).iloc[:, 3:].T.to_csv(tmp_path / "upright.csv")
    for data in (path, pcakit.scan(path), tmp_path / "upright.csv"):
        assert_allclose(model.transform(data), expected)


def test_gap_codes_and_an_encoding_carry_over(tmp_path):
    frame = pd.read_csv(FAULTS / "sentinel_gaps.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.T.to_csv(tmp_path / "turned.csv", header=[f"r{i}" for i in range(40)])
    for path, turned in (
        (FAULTS / "sentinel_gaps.csv", False),
        (tmp_path / "t.parquet", False),
        (tmp_path / "turned.csv", True),
    ):
        model = saved(pcakit.fit(pcakit.scan(path, na=-200, transpose=turned), missing="mean"), tmp_path)
        for new in (path, tmp_path / "t.parquet"):
            assert_allclose(model.transform(new), model.transform(frame.replace(-200, np.nan)))
    path = FAULTS / "windows_1251.csv"
    assert "'доход'" in str(pcakit.fit(path).notes)
    model = pcakit.fit(pcakit.scan(path, encoding="cp1251"))
    assert model.feature_names == ("доход", "расход")
    assert len(model.transform(path)) == 4


def alarms(data, **options):
    try:
        with warnings.catch_warnings(action="ignore", category=pcakit.DataWarning):
            findings = pcakit.fit(data, 2, **{"missing": "mean"} | options).notes
    except pcakit.InputError as error:
        findings = error.args
    return [finding for finding in findings if finding.code in ("far-row", "code", "square", "genes-in-rows")]


X = 20 + with_spectrum(3000, 6, [3, 2, 1, 1, 1, 1])


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, pd.DataFrame, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("n_rows", [30, 3000])
def test_one_row_with_most_of_the_variance(container, n_rows):
    x = X[:n_rows].copy()
    x[17] = x.sum(axis=0)
    (note,) = alarms(container(x))
    assert note.startswith("Row 17 ")


@pytest.mark.parametrize("code", [-999, -200, 9999, -9, -99.9])
@pytest.mark.parametrize("share", [0.03, 0.4])
@pytest.mark.parametrize("scale", [False, True])
def test_a_code_for_gaps(code, share, scale):
    x = X.copy()
    x[np.random.default_rng(0).random(len(x)) < share, 2] = code
    (note,) = alarms(x.astype("f4"), scale=scale)
    assert note.startswith(f"{code} lies far")


def test_a_rare_code_late_in_a_stream(tmp_path, streamed):
    x = X.copy()
    x[[1500, 2222, 2900], [0, 3, 4]] = -9999
    pd.DataFrame(x, columns=list("abcdef")).to_csv(tmp_path / "t.csv", index=False)
    assert advice_in(*alarms(tmp_path / "t.csv")) == [{"na": -9999}, {"as_is": True}]


@pytest.mark.parametrize("scale", [False, True])
def test_clean_tables_raise_no_alarm(scale):
    rng = np.random.default_rng(0)
    drawn = [
        rng.normal(size=(6, 6)),
        rng.normal(size=(5, 2)),
        rng.poisson(rng.gamma(0.5, 9, (300, 40))),
        rng.random((80, 9)) < 0.05,
    ]
    drawn += [rng.lognormal(0, 1, (400, 12)), rng.standard_t(3, (400, 12)), rng.integers(-2, 3, (90, 12))]
    lit = rng.random((400, 60)) < np.linspace(0.5, 0.98, 60)  # pixels, with a few columns that are dark or bright
    drawn.append(lit * rng.integers(np.where(np.arange(60) < 57, 1, 160), 256, (400, 60)))
    tables = list(REFERENCE.glob("*.csv"))
    assert len(tables) > 3
    for data in (*drawn, WINE, *tables):
        assert not alarms(data, scale=scale)


def test_advice_suits_the_kind_of_table():
    rng = np.random.default_rng(0)
    spectra = pd.DataFrame(rng.normal(size=(50, 30)).cumsum(axis=1), columns=range(400, 460, 2))
    model = pcakit.fit(spectra.assign(fat=rng.normal(0, 90, 50)), as_is=True)
    assert [way for note in model.notes for way in advice_in(note)] == [{"exclude": "fat"}]
    ratings = np.clip(np.rint(3 + rng.normal(size=(200, 1)) + 0.7 * rng.normal(size=(200, 15))), 1, 5)
    assert "normalize" not in str(pcakit.fit(ratings).notes)
    genes = pd.DataFrame(counts(6, 300).T, [f"ENSG{i:011}" for i in range(300)])
    assert "transpose" in str(alarms(genes))


def test_a_square_file_is_turned_as_it_was_in_training(tmp_path):
    np.save(path := tmp_path / "t.npy", X[:6])
    model = pcakit.fit(pcakit.scan(path, transpose=True), 2)
    assert_allclose(model.transform(path), model.transform(X[:6].T))


def test_a_small_file_may_go_once_it_is_scanned(tmp_path):
    (path := tmp_path / "t.tsv").write_text("x\ty\n1250\t3\n")
    table, model = pcakit.scan(path), pcakit.fit(FAULTS / "decimal_comma_train.tsv")
    path.unlink()
    assert_allclose(model.transform(table), model.transform([[1250, 3]]))


def test_numbers_in_a_sample_sheet_are_not_categories(tmp_path):
    names, age = [f"s{i}" for i in range(60)], np.random.default_rng(0).integers(20, 90, 60)
    pd.DataFrame(X[:60], names, list("abcdef")).to_csv(tmp_path / "t.csv")
    pd.DataFrame({"sample": names, "age": age, "arm": ["u", "v"] * 30}).to_csv(tmp_path / "sheet.csv", index=False)
    model = pcakit.fit(table := pcakit.scan(tmp_path / "t.csv", labels=tmp_path / "sheet.csv"), 2)
    found = pcakit.stats.supplementary(model, table)
    assert list(found.eta2.index) == ["arm"]
    assert found.correlations.loc["age"].iloc[0] == pytest.approx(np.corrcoef(age, model.transform(X[:60])[:, 0])[0, 1])
