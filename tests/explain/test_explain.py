"""`pcakit explain`: the text against hand calculations, and the page in a browser."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._explain import case, notation
from pcakit._explain.explanation import Explanation, as_document
from pcakit._job.options import Options
from pcakit._sources import as_table
from tests.helpers import WINE, command

TEXTBOOK = [[5, 2], [2, 2]]
#: Means (10, 20), and the covariance above.
ROWS = np.array([[13, 22], [11, 20], [10, 20], [9, 18], [7, 20]])
NOISE = np.random.default_rng(0).standard_normal((40, 60))


def flat(explanation):
    return " ".join(str(explanation).split())


def says(explanation, *phrases):
    text = flat(explanation)
    assert "FAILED" not in text
    assert not re.search(r"\b(nan|inf)\b|∞", text)
    for phrase in phrases:
        assert phrase in text


def of_matrix(matrix, *arguments, **options):
    return pcakit.explain(pcakit.from_covariance(matrix), *arguments, **options)


def test_the_textbook_matrix():
    says(
        of_matrix(TEXTBOOK, point=[3, 1]),
        "is positive (2; correlation 0.632)",
        "trace S = 5 + 2 = 7 det S = 5 × 2 − 2 × 2 = 6",
        "λ² − 7λ + 6 = 0 λ = (7 ± √25) / 2 λ₁ = 6, λ₂ = 1",
        "−a + 2b = 0 S (2, 1) = (12, 6) = 6 × (2, 1) v₁ = (2, 1) / √5 = (0.8944, 0.4472)",
        "(2, 1) · (−1, 2) = 2 × (−1) + 1 × 2 = 0",
        "PC1 6 85.7% 85.7% PC2 1 14.3% 100.0%",
        "V1 3 2.8 0.2 V2 1 1.4 −0.4 error = ‖x − x̂‖ = 0.4472",
        "PC1 4.899 6 6 PC2 2 1 1 Checked: an SVD",
        "centring makes no difference",
    )


def test_a_small_table():
    frame = pd.DataFrame(ROWS, list("abcde"), ["x", "y"]).assign(kind=list("uuvvv"))
    uncentred = np.linalg.svd(ROWS)
    says(
        pcakit.explain(frame),
        "mean of x = (13 + 11 + 10 + 9 + 7) / 5 = 10",
        "Z = x y a 3 2 b 1 0 c 0 0 d −1 −2 e −3 0",
        "S₁₂ = (3 × 2 + 1 × 0 + 0 × 0 + (−1) × (−2) + (−3) × 0) / 4 = 2",
        "λ² − 7λ + 6 = 0",
        "T = PC1 a 3.578 b 0.894 c 0.000 d −1.789 e −2.683",
        "x 13 13.2 −0.2 y 22 21.6 0.4",
        "not centred: ({:.4f}, {:.4f})".format(*np.abs(uncentred.Vh[0])),
        f"points at the cloud, not along it. Its “variance” is {uncentred.S[0] ** 2 / 4:.1f}",
    )
    says(pcakit.explain(ROWS, ddof=0), "divide by n = 5", "λ₁ = 4.8, λ₂ = 0.8")
    says(pcakit.explain(ROWS, 0.9), "we keep 2 components", "error = ‖x − x̂‖ = 0 With every component kept")


@pytest.mark.parametrize(
    ("matrix", "phrases"),
    [
        ([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], ["λ³ − 6λ² + 10λ − 4 = 0", "along (1, 0, −1)", "negative", "V3 is 0"]),
        ([[3, 0], [0, 3]], ["λ² − 6λ + 9 = 0", "PC1 and PC2 are tied"]),
        ([[1, 2], [2, 4]], ["λ² − 5λ = 0", "lie on a line"]),
        ([[0, 0], [0, 4]], ["V1 is constant", "along (0, 1)"]),
        ([[4]], ["λ − 4 = 0", "100.0%"]),
        (np.array(TEXTBOOK) * 1e-20, ["λ² − 7e−20 λ + 6e−40 = 0", "along (2, 1)"]),
        (np.array(TEXTBOOK) * 1e200, ["λ₁ = 6e200", "along (2, 1)"]),
    ],
)
def test_special_matrices(matrix, phrases):
    says(of_matrix(matrix), *phrases)


@pytest.mark.parametrize(
    ("data", "phrases"),
    [
        (ROWS - [10, 20], ["means are already 0", "The mean is 0, so here centring makes no difference"]),
        (ROWS - [10, 19.9], ["too near the origin"]),
        (ROWS + np.array([90, 30]), ["much the same as along it"]),
        (ROWS + 1e9, ["mean 1000000010 1000000020", "λ² − 7λ + 6 = 0"]),
        (ROWS[:, :1], ["λ − 5 = 0"]),
        (ROWS[:2], ["lie on a line"]),
        (ROWS.astype(np.float32), ["λ² − 7λ + 6 = 0"]),
        (sp.csc_array(ROWS), ["λ² − 7λ + 6 = 0"]),
        (np.column_stack([ROWS, ROWS.sum(axis=1)]), ["lie in a plane", "multiply to the determinant, 0."]),
        (np.column_stack([np.full(5, 0.1), ROWS]), ["V1 is constant"]),
        (NOISE, ["first 6 rows and 6 variables", "lie in 39 dimensions", "Checked: an SVD"]),
        (NOISE[:, :3] * [1e6, 1, 1e-6], ["Checked: an SVD"]),
    ],
)
def test_special_tables(data, phrases, tmp_path):
    says(pcakit.explain(data, report=tmp_path / "page.html"), *phrases)


def test_gaps_are_shown_and_allowed_for():
    data = np.where(ROWS == 10, np.nan, ROWS)
    with pytest.warns(pcakit.DataWarning, match="1 missing value"):
        explanation = pcakit.explain(data)
    # The variances are 20 / 3 and 2, and the squared correlation of the four whole rows is 0.4.
    says(explanation, "3 missing 20", "(13 + 11 + 9 + 7) / 4 = 10", "λ² − 8.667λ + 8 = 0", "S is estimated")


def test_a_streamed_file_agrees_with_the_model(streamed, tune):
    tune(explain_strip_cells=200)
    model, row = pcakit.fit(WINE, 3, scale=True), pd.read_csv(WINE).iloc[:1]
    explanation = pcakit.explain(WINE, 3, scale=True)
    scores, error = model.transform(row).to_numpy()[0], model.reconstruction_error(row)[0]
    says(
        explanation, "PC1 4.706 36.2% 36.2%", "PC3 line 2 {:.3f} {:.3f}".format(*scores), f"x̂‖ = {error:.4g}", "an SVD"
    )
    assert len(str(explanation).splitlines()) < 240


def test_the_svd_is_left_out_when_it_is_dear(tune):
    tune(explain_svd_work=0)
    says(pcakit.explain(NOISE), "too large to decompose", f"/ 39 = {NOISE[:, 0].var(ddof=1):.4g}")


@pytest.mark.parametrize("wrong", [{"explained_variance": np.array([6.5, 0.5])}, {"components": np.eye(2)}])
def test_the_checks_catch_a_wrong_fit(wrong):
    right = case.of_table(as_table(ROWS), Options())
    text = flat(Explanation(as_document(replace(right, result=replace(right.result, **wrong)), None, ())))
    assert "FAILED. It should hold that an SVD" in text
    assert "FAILED. It should hold that S v = λ v" in text


def test_models():
    says(pcakit.explain(pcakit.fit(ROWS), point=[13, 21]), "mean 10 20", "λ² − 7λ + 6 = 0", "13 12.8 0.2")
    says(pcakit.explain(pcakit.fit(ROWS, 1)), "too few to rebuild", "variance 5 2", "along (2, 1)", "left out: 1,")
    says(pcakit.explain(pcakit.fit(ROWS, center=False)), "fitted without centring")
    says(pcakit.explain(pcakit.fit(ROWS, log1p=True), point=[0, np.e - 1]), "ln(1 + x)", "V2 1 ")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (ROWS, {"point": [1, 2, 3]}, "2 finite numbers"),
        (ROWS, {"n_components": 3}, "at most 2"),
        (np.ones((3, 2)), {}, "No variable varies"),
        (pcakit.fit(ROWS, 1), {"n_components": 2}, "Fit more"),
        (pcakit.fit(ROWS), {"scale": True}, "applies to data"),
    ],
)
def test_bad_input_leaves_no_page(source, options, message, tmp_path):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.explain(source, report=tmp_path / "page.html", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("matrix", [TEXTBOOK, [[1, -2], [-2, 4]], [[0, 0], [0, 3]]])
def test_five_points_have_the_covariance(matrix):
    points = case.five_points(np.array(matrix, float))
    assert_allclose(points.T @ points / 4, matrix, atol=1e-14)
    assert_allclose(points.sum(axis=0), 0, atol=1e-14)


def test_notation():
    values = [6 - 1e-15, 143.25, -1 / 3, 1234567, 2.5e-7]
    assert list(map(notation.number, values)) == ["6", "143.25", "−0.3333", "1234567", "2.5e−7"]
    assert list(map(notation.percent, [0, 1e-5, 0.9999, 1])) == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


@pytest.mark.parametrize("typed", ["5 2; 2 2", "[[5, 2], [2, 2]]", "10/2,2;2,4 / 2;", "5 2\n2 2"])
def test_the_command_reads_a_typed_matrix(typed):
    result = command("explain", "--covariance", typed, "--point", "(−3, 1/2)")
    assert result.stdout == f"{of_matrix(TEXTBOOK, point=[-3, 0.5])}\n"


def test_the_command_reads_tables_and_models_and_keeps_them(tmp_path):
    table, model = tmp_path / "rows.csv", tmp_path / "rows.pca"
    pd.DataFrame(ROWS, columns=["x", "y"]).assign(z=[1, 5, 2, 2, 7]).to_csv(table, index=False)
    pcakit.fit(ROWS).save(model)
    says(command("explain", table, "--columns", "x,y").stdout, "from rows.csv", "λ² − 7λ + 6 = 0")
    says(command("explain", model, "-k", 2).stdout, "A model of 5 rows", "λ² − 7λ + 6 = 0")
    for path in table, model:
        assert "also an input" in command("explain", path, "--report", path).stderr
    with pytest.raises(pcakit.InputError, match="also an input"):
        pcakit.explain(table, report=table)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-k", "1"], 2, "either a file or a matrix"),
        ([WINE, "--covariance", "1"], 2, "either a file or a matrix"),
        (["--covariance", "5 2 2 2"], 2, "must be square"),
        (["--covariance", "5 1/0; 2 2"], 2, "'1/0' is not a finite number"),
        (["--covariance", "1", "--scale"], 2, "--scale cannot go with a model or a covariance matrix"),
        (["--covariance", "5 2; 3 2"], 1, "not symmetric"),
        (["--covariance", "1 2; 2 1"], 1, "no data have this covariance"),
        (["--covariance", "5 2; 2 2", "-k", "3"], 1, "-k 3 is too large"),
    ],
)
def test_the_command_refuses(arguments, status, message):
    result = command("explain", *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_an_ascii_terminal_and_standard_input():
    result = subprocess.run(
        [sys.executable, "-m", "pcakit", "explain", "-"],
        input="x,y\n" + "".join(f"{x},{y}\n" for x, y in ROWS),
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "lambda^2 - 7lambda + 6 = 0" in result.stdout
    assert "\\" not in result.stdout


def centres(page, selector):
    return np.array(
        page.eval_on_selector_all(selector, "all => all.map(c => [c.cx.baseVal.value, c.cy.baseVal.value])")
    )


@pytest.mark.slow
def test_the_line_turns(open_page, tmp_path):
    model = pcakit.from_covariance(TEXTBOOK)
    pcakit.explain(model, report=tmp_path / "page.html")
    page = open_page(tmp_path / "page.html")
    says(page.inner_text("main"), "λ² − 7λ + 6 = 0", "6 along (2, 1)", "1 along (−1, 2)")
    points = centres(page, "#marks .point")
    pixels = points[:, 0].var(ddof=1) / 5
    assert_allclose(np.cov((points * [1, -1]).T) / pixels, TEXTBOOK, rtol=1e-5)  # so the scales are equal
    for angle in 0, 70, 135:
        page.fill("#angle", str(angle))
        variance = model.variance_along([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
        assert page.inner_text("#variance") == f"{variance:.4g}"
        assert centres(page, "#marks .shadow").var(axis=0, ddof=1).sum() / pixels == pytest.approx(variance, rel=1e-5)
    for button, reading in ("#pc1", "(0.894, 0.447) uᵀSu = 6"), ("#pc2", "(−0.447, 0.894) uᵀSu = 1"):
        page.click(button)
        assert flat(page.inner_text(".reading")).endswith(reading)
    page.click("#play")
    page.wait_for_function("document.getElementById('angle').valueAsNumber > 120")
    page.click("#play")
    stopped = page.input_value("#angle")
    page.wait_for_timeout(100)
    assert (page.input_value("#angle"), page.inner_text("#play")) == (stopped, "Play")


def test_names_stay_text_and_fit_a_phone(open_page, tmp_path):
    names = ["</script><script>alert(1)</script>" * 3, "$x$ \"q\" 'r' {{7}}\x1b[2J"]
    frame = pd.DataFrame(NOISE.reshape(-1, 2) * [1e5, 3e4], columns=names).rename(index="<img src=x>{}".format)
    explanation = pcakit.explain(frame, report=tmp_path / "page.html")
    assert "\x1b" not in str(explanation)
    assert not re.search("<script|<img", explanation._repr_html_())
    page = open_page(tmp_path / "page.html", width=375)
    says(page.inner_text("main"), names[0], "$x$ \"q\" 'r' {{7}}\\x1b[2J", "<img src=x>0", "300 evenly spaced rows")
    assert_allclose(json.loads(page.text_content("#numbers"))["covariance"], frame.cov())
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    for panel in "#cloud", "#curve":
        boxes = page.eval_on_selector_all(f"{panel} text", "all => all.map(t => t.getBoundingClientRect().toJSON())")
        left, right, top, bottom = (
            np.array([box[side] for box in boxes]) for side in ("left", "right", "top", "bottom")
        )
        before = (left[:, None] < right) & (top[:, None] < bottom)
        assert (before & before.T).sum() == len(boxes)  # each label overlaps only itself
        assert 16 <= left.min() < right.max() <= 375 - 16


def test_a_narrow_variable_beside_a_wide_one():
    x = np.random.default_rng(0).normal(size=(300, 2)) * [1e7, 1]
    says(pcakit.explain(pcakit.fit(x, 1)), "too few to rebuild")
    s = np.cov(x.T)
    says(pcakit.explain(x), f"left out: {notation.number(s[1, 1] - s[0, 1] ** 2 / s[0, 0])}, or <0.1%")
    assert "constant" not in flat(of_matrix([[1e16, 0], [0, 1]]))


def test_near_ties_exact_ties_and_another_divisor():
    says(of_matrix([[1, 0.99999], [0.99999, 1]]), "(2 ± √3.99992) / 2")
    says(of_matrix(np.eye(2)), "90.0° from PC1: PC1 is only one of several tied")
    says(pcakit.explain(pcakit.fit(ROWS, ddof=0)), "λ = σ² / n ", "σ² / 5")


@pytest.mark.parametrize("width", [1100, 360])
def test_the_line_can_be_dragged(tmp_path, open_page, width):
    pcakit.explain(pcakit.from_covariance([[5, 2], [2, 2]]), report=tmp_path / "e.html")
    page = open_page(tmp_path / "e.html", width)
    box, start = page.locator("#cloud .frame").bounding_box(), np.radians(float(page.input_value("#angle")))
    centre, reach = np.array([box["x"], box["y"]]) + box["width"] / 2, box["width"] / 3
    path = [
        centre + reach * np.array([np.cos(angle), -np.sin(angle)]) for angle in np.linspace(start, np.radians(120), 6)
    ]
    if width < 500:
        send = page.context.new_cdp_session(page).send
        for kind, (x, y) in zip(["touchStart", *["touchMove"] * 5], path, strict=True):
            send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    else:
        page.mouse.move(*path[0])
        page.mouse.down()
        page.mouse.move(*path[-1])
    page.wait_for_function("Math.abs(document.getElementById('angle').valueAsNumber - 120) < 1", timeout=3000)


def test_larger_matrices_are_worked():
    def steps(matrix):
        return " ".join(str(pcakit.explain(pcakit.from_covariance(matrix))).split())

    three = steps([[2, 1, 0], [1, 2, 0], [0, 0, 5]])
    assert all(line in three for line in ("det S = 2 × 10 − 1 × 5 + 0 × 0 = 15", "λ³ − 9λ² + 23λ − 15 = 0"))
    assert "row 1 of S − λI: −a + b = 0 row 3 of S − λI: 2c = 0" in three
    four = steps(np.eye(4) + 1)
    assert all(line in four for line in ("det S = 2 × 1.5 × 1.333 × 1.25 = 5", "v₁ = (1, 1, 1, 1) / 2"))
    assert "step 1: u = " in steps(np.eye(9) + 1)
    rng = np.random.default_rng(0)
    for d in [3, 4, 5, 6, 7] * 6:
        root = rng.integers(-2, 3, (rng.integers(1, d + 2), d)) * rng.choice([1, 1, 1e3], d)
        assert not re.search("FAILED|∞|missing(?! value)", steps(root.T @ root + np.eye(d) * rng.integers(2)))


def test_a_truncated_model_with_gaps_is_worked_with_all_its_eigenvalues():
    x = np.random.default_rng(0).normal(size=(40, 4))
    x[::5, 1] = np.nan
    with pytest.warns(pcakit.DataWarning, match="missing"):
        truncated, whole = pcakit.fit(x, 1), pcakit.fit(x)
    text = str(pcakit.explain(truncated))
    assert "CHECK FAILED" not in text
    assert text == str(pcakit.explain(whole, 1))
