"""The report as its reader meets it: in Chromium, opened as a file."""

import base64
import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import pcakit
from tests.helpers import HOSTILE, REFERENCE, WINE, command

WINES = pd.read_csv(WINE).rename(lambda row: f"wine {row}")
WINES.loc["wine 7", "ash"] = np.nan
MODEL = pcakit.fit(WINES, 4, scale=True, missing="mean")
SCORES = MODEL.transform(WINES)
PLOT = "document.getElementById('scores')"


@pytest.fixture(scope="module")
def wines(tmp_path_factory):
    pcakit.report(MODEL, WINES, path := tmp_path_factory.mktemp("report") / "wine.html")
    return path


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """25 groups, and one row that lies within the cloud but far off it."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20_000, 70)) * np.r_[9, 7, np.ones(68)]
    x[123], x[123, 69] = 0.1, 40
    table = pd.DataFrame(x, [f"s{i}" for i in range(20_000)]).assign(
        site=[f"site number {i % 25}" for i in range(20_000)]
    )
    pcakit.report(pcakit.fit(table, 3), table, path := tmp_path_factory.mktemp("report") / "many.html", color="site")
    return path


def trace(page, meta=None):
    """The rows of the plain traces, or of a mark, with their places."""
    found = page.evaluate(
        f"{PLOT}.data.filter(own => own.customdata && (own.meta ?? null) === {meta!r})".replace("None", "null")
    )
    return {row: (own["x"][at], own["y"][at]) for own in found for at, row in enumerate(own["customdata"])}


def pixel(page, x, y):
    page.locator("#scores").scroll_into_view_if_needed()
    box = page.locator("#scores .nsewdrag").bounding_box()
    (left, right), (low, high) = page.evaluate(f"[{PLOT}.layout.xaxis.range, {PLOT}.layout.yaxis.range]")
    return box["x"] + box["width"] * (x - left) / (right - left), box["y"] + box["height"] * (high - y) / (high - low)


def listed(page, table="#rows"):
    return page.locator(f"{table} tbody th").all_inner_texts()


def saved(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path().read_bytes()


@pytest.mark.slow
def test_the_plot_follows_the_menus_and_keeps_its_view(wines, open_page):
    page, view = open_page(wines), f"{PLOT}.layout.xaxis.range"
    page.select_option("#y", label="PC4 (7.1%)")
    assert_allclose(pd.DataFrame(trace(page)).T.sort_index(), SCORES[["PC1", "PC4"]], rtol=1e-6)
    assert page.locator("#bars .legendtext").all_text_contents() == ["PC1", "PC4"]
    whole = page.evaluate(view)
    page.click("#closer")
    zoomed = page.evaluate(view)
    page.select_option("#color", label="proline")
    assert page.evaluate(view) == pytest.approx(zoomed, rel=0.2) != whole
    assert page.evaluate(f"{PLOT}.data[0].marker.color") == WINES.proline.tolist()
    page.check("#arrows")
    arrows = [own for own in page.evaluate(f"{PLOT}.layout.annotations") if "ax" in own]
    stretch = float(re.search(r"× ([\d.]+\d|\d)", page.inner_text("#caption"))[1])
    tips = stretch * MODEL.loadings[["PC1", "PC4"]].to_numpy()
    assert arrows and all(np.abs(tips - [own["x"], own["y"]]).sum(axis=1).min() < 1e-5 for own in arrows)  # noqa: PT018
    page.select_option("#z", label="PC3 (11.1%)")
    page.click("#closer")
    eye = page.evaluate(f"{PLOT}.layout.scene.camera.eye")
    page.select_option("#color", label="cultivar")
    assert page.evaluate(f"{PLOT}.layout.scene.camera.eye") == eye
    assert "turn the cloud" in page.inner_text("#help")
    page.goto("data:text/plain,elsewhere")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    assert (page.input_value("#z"), page.evaluate(f"{PLOT}.layout.scene.yaxis.title.text")) == ("2", "PC4 (7.1%)")


def test_finding_a_row_by_keyboard_says_why_it_lies_there(wines, open_page):
    page = open_page(wines)
    page.focus("#search")
    page.keyboard.type("WINE 7\n")
    assert list(trace(page, "found")) == [7, *range(70, 80)]
    assert list(trace(page, "chosen")) == [7]
    lines = {own.split("\t")[0]: own.split("\t")[1:] for own in page.locator("#why tbody tr").all_inner_texts()}
    z = (WINES.proline.iloc[7] - WINES.proline.mean()) / WINES.proline.std()
    assert lines["proline"][:3] == ["1295", f"{z:.1f} high", f"{z * MODEL.components[0, -1]:+.2f}"]
    assert lines["ash"] == ["missing, so filled in"]
    page.focus("#rows tbody button")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.inner_text("#why h3") == "wine 70"
    page.fill("#search", "")
    page.wait_for_function("document.querySelector('#rows [role=status]').textContent.includes('178')")
    for _ in range(2):
        page.press("#rows thead button:text-is('PC2')", "Enter")
    assert listed(page) == list(SCORES.PC2.nlargest(12).index)


@pytest.mark.slow
def test_selecting_filters_the_table_and_the_files(wines, open_page):
    page = open_page(wines)
    page.select_option("#drag", "lasso")
    page.mouse.move(*pixel(page, 2, -4))
    page.mouse.down()
    for corner in ((5, -4), (5, 3.7), (2, 3.7), (2, -3.9)):
        page.mouse.move(*pixel(page, *corner), steps=4)
    page.mouse.up()
    page.wait_for_selector("#clear:enabled")
    selection = pd.read_csv(io.BytesIO(saved(page, "#get-selection")), index_col=0)
    assert set(SCORES.index[SCORES.PC1 > 2.05]) <= set(selection.index) <= set(SCORES.index[SCORES.PC1 > 1.95])
    page.click("#legend button:text-is('C')")
    assert (len(trace(page)), len(trace(page, "others"))) == (48, 130)
    assert_allclose(pd.read_csv(io.BytesIO(saved(page, "#get-scores")), index_col=0)[SCORES.columns], SCORES, 1e-6)
    assert_allclose(pd.read_csv(io.BytesIO(saved(page, "#get-loadings")), index_col=0), MODEL.loadings, 1e-6)
    verdicts, flagged = pcakit.stats.outliers(MODEL, WINES), listed(page, "#outliers")
    if page.is_visible("#outliers button:text-is('Next')"):
        page.click("#outliers button:text-is('Next')")
        flagged += listed(page, "#outliers")
    assert flagged == list(verdicts[verdicts.outlier].p_value.sort_values().index)
    assert Image.open(io.BytesIO(saved(page, "[data-name=scree] button:text-is('PNG')"))).width == 2100


@pytest.mark.slow
def test_among_many_rows(many, open_page):
    page = open_page(many)
    assert "leading 60 of the 70" in page.inner_text("#held")
    x, y = pixel(page, *trace(page, "sure")[123])
    page.mouse.move(x + 2, y + 2)
    assert page.inner_text("#tip b") == "s123"
    page.mouse.click(x + 2, y + 2)
    assert "69\t40\t" in page.locator("#why table").inner_text()
    colors = page.evaluate(f"{PLOT}.data.filter(own => own.showlegend).map(own => own.marker.color)")
    assert len(set(colors)) == 25
    page.fill("#search", "s19999")
    page.wait_for_selector("#rows tbody button:text-is('s19999')")


@pytest.mark.slow
def test_a_saved_figure_has_its_whole_legend(tmp_path, open_page):
    table = WINES.assign(site=[f"a rather long name of site {i % 40}" for i in range(178)])
    pcakit.report(MODEL, table, path := tmp_path / "r.html", color="site")
    page = open_page(path)
    assert Image.open(io.BytesIO(saved(page, "#main button:text-is('PNG')"))).width == 2100
    (tmp_path / "f.svg").write_bytes(saved(page, "#main button:text-is('SVG')"))
    figure = open_page(tmp_path / "f.svg")
    boxes = figure.evaluate(
        "[...document.querySelectorAll('.legendtext')].map(own => own.getBoundingClientRect().toJSON())"
    )
    legend = figure.locator(".legend .bg").bounding_box()
    assert len(boxes) == 40
    assert (
        max(own["bottom"] for own in boxes)
        <= legend["y"] + legend["height"]
        <= figure.locator("svg").first.bounding_box()["height"]
    )


@pytest.mark.slow
def test_on_a_phone(many, open_page):
    page = open_page(many, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("(own => own.scrollWidth <= own.clientWidth)(document.querySelector('#outliers .scroll'))")
    assert min(page.locator("#scores .nsewdrag").bounding_box()[side] for side in ("width", "height")) > 260
    x, y = pixel(page, *trace(page, "sure")[123])
    page.touchscreen.tap(x, y)
    assert page.inner_text("#why h3") == "s123"
    before, browser = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, rise in (("touchStart", 0), *(("touchMove", own) for own in range(10, 110, 10))):
        browser.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]})
    page.wait_for_function(f"scrollY > {before + 50}")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="On Debian: apt-get install poppler-utils")
@pytest.mark.parametrize("paper", ["A4", "Letter"])
@pytest.mark.slow
def test_printing_keeps_the_plot_on_one_page(wines, open_page, tmp_path, paper):
    open_page(wines).pdf(path=tmp_path / "r.pdf", format=paper, margin=dict.fromkeys(["top", "bottom"], "1cm"))
    pages = subprocess.run(["pdftotext", tmp_path / "r.pdf", "-"], capture_output=True, text=True, check=True).stdout
    (own,) = [own for own in pages.split("\f") if "An orange ring" in own]
    assert all(title in own for title in ("PC1 (36.", "PC2 (19."))


def test_names_stay_text(tmp_path, open_page):
    table = WINES.iloc[::6, : len(HOSTILE)].set_axis(HOSTILE, axis=1)
    table.insert(0, "id", ["=1+1", *(f"<b>{i}</script>" for i in range(29))])
    table["<i>kind</i>"] = (HOSTILE * 30)[:30]
    table.to_csv(file := tmp_path / "<script>'\"$x$.csv", index=False)
    command("fit", file, "--scale", "--report", path := tmp_path / "report.html")
    page = open_page(path)
    assert page.inner_text("h1") == f"PCA of {file.name}"
    assert sorted(page.locator("#legend button").all_text_contents()) == sorted(HOSTILE)
    assert set(page.locator("#bars .ytick").all_text_contents()) == set(HOSTILE)
    assert len(on_points := set(page.locator("#scores .annotation-text").all_text_contents())) > 20
    assert on_points <= set(table.id)
    assert page.inner_text("#command").endswith(f"--scale --report {path}")
    assert pd.read_csv(io.BytesIO(saved(page, "#get-scores"))).name.tolist() == ["'=1+1", *table.id[1:]]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.slow
def test_what_the_other_options_find(tmp_path, open_page):
    flags = "--scale", "-k", 3, "--report", (path := tmp_path / "r.html")
    command("fit", REFERENCE / "mixed.csv", "--categorical", "diet,owner", "--rotate", "oblimin", *flags)
    page = open_page(path)
    page.check("#arrows")
    assert "diet=meat" in page.locator("#scores .annotation-text").all_text_contents()
    assert all(own in page.inner_text("main") for own in ("RC3", "Correlations of the rotated", "diet (analysed)"))
    assert page.locator("#steps li").first.inner_text() == "2 variables coded as 5 categories"
    command("fit", REFERENCE / "dirty.csv", "--robust", *flags)
    (page := open_page(path)).select_option("#filter", "rows set aside")
    assert listed(page)[0] == "line 182"


@pytest.mark.parametrize("covariate", [None, "proline"])
@pytest.mark.slow
def test_a_rows_parts_add_up_to_its_score(tmp_path, open_page, covariate):
    """With estimated cells; and aligned with a smaller model, or with a category that was adjusted."""
    table = WINES.iloc[:, :6].assign(p=np.where(WINES.proline > 700, "high", "low"), proline=WINES.proline)
    options = {"scale": True, "categorical": "p", "regress_out": covariate, "missing": "iterative"}
    model, other = (pcakit.fit(own, k, **options) for own, k in ((table, 3), (table.iloc[:90], 2)))
    pcakit.report(
        aligned := model if covariate else pcakit.stats.align(model, other), table, path := tmp_path / "r.html"
    )
    (page := open_page(path)).fill("#search", "wine 7")
    page.press("#search", "Enter")
    lines = [own.replace("−", "-").split("\t") for own in page.locator("#why tbody tr").all_inner_texts()]
    *parts, score = [float(own[-2]) for own in lines if "missing" not in own[-1]]
    assert sum(parts) == pytest.approx(score, abs=0.04)
    assert score == pytest.approx(aligned.transform(table).iloc[7, 0], abs=0.006)
    assert not (covariate and {"yes", "no"} & {own[1] for own in lines})
    assert len(set(heads := saved(page, "#get-scores").decode().splitlines()[0].split(","))) == len(heads)


@pytest.mark.slow
def test_a_chosen_image_is_shown(tmp_path, open_page):
    (folder := tmp_path / "images").mkdir()
    for level in range(8):
        Image.new("RGB", (100, 170), (30 * level, 200 - level**2, 9)).save(folder / f"{level}.png")
    pcakit.report(pcakit.fit(folder, 2), folder, path := tmp_path / "r.html")
    (page := open_page(path)).click("#rows tbody button:has-text('5.png')")
    image = Image.open(io.BytesIO(base64.b64decode(page.get_attribute("#why img", "src").partition(",")[2])))
    assert_allclose(np.mean(image, axis=(0, 1)), (150, 175, 9), atol=4)
