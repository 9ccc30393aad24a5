import base64
import gzip
import html
import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pcakit
from pcakit._findings import note
from pcakit._model import result_of
from pcakit._report.page import as_page
from pcakit._report.sentences import on_count, on_labels, on_rows
from pcakit._report.study import Study
from pcakit._sources import as_table
from tests.helpers import WINE, command

WINES = pd.read_csv(WINE)
MODEL = pcakit.fit(WINE, 4, scale=True)


def written(tmp_path, data, k=None, **options):
    pcakit.report(pcakit.fit(data, k, **options), data, path := tmp_path / "report.html")
    return path


def findings(path):
    section = path.read_text().split('<section id="findings">')[1].split("</section>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", section)).split())


def view(path):
    def typed(own):
        return np.frombuffer(base64.b64decode(own["bytes"]), own["typed"].lower()) if "typed" in own else own

    packed = path.read_text().split('id="view">')[1].split("</script>")[0]
    return json.loads(gzip.decompress(base64.b64decode(packed)), object_hook=typed)


def plotted(page, key):
    return page.evaluate(f"document.getElementById('scores').data.filter(own => !own.meta).flatMap(own => own.{key})")


@pytest.fixture(scope="module")
def wine_report(tmp_path_factory):
    pcakit.report(MODEL, WINE, path := tmp_path_factory.mktemp("report") / "wine.html")
    return path


def test_the_findings_on_wine(wine_report):
    text = findings(wine_report)
    assert all(
        own in text for own in ("keeps 4 components, as was asked", "Of those, 3 hold", "judged on 4 components.")
    )
    assert "PC1 (36.2%) rises with flavanoids, total_phenols" in text
    scores = MODEL.transform(WINES).PC1
    between = scores.groupby(WINES.cultivar).transform("mean").var() / scores.var()
    assert f"cultivar separate on PC1, from C (low) to A (high), with {between:.0%}" in text
    assert f"{pcakit.stats.outliers(MODEL, WINES).outlier.sum()} of 178 rows are flagged" in text
    assert all(note in text for note in MODEL.notes)
    assert "Read this first" not in text


def test_one_count_serves_the_page(tmp_path):
    text = findings(written(tmp_path, WINES, scale=True))
    assert all(own in text for own in ("3 components matter. Together they hold 66.5%", "judged on 3 components."))
    assert "on 1 component, the fewest that the test can use" in findings(written(tmp_path, noise(100, 1, 1, 1)))


@pytest.mark.parametrize("files", [1, 2])
@pytest.mark.sampled
def test_rows_without_names_are_called_by_their_line(save, tmp_path, files):
    rows = WINES.iloc[:60, :4].to_csv(index=False).splitlines()
    paths = [save(["A title", "", *rows[:31], "", *rows[31:]], name=name) for name in ("a.csv", "b.csv")[:files]]
    names = view(written(tmp_path, paths, 2))["names"]
    expected = [f"line {line}" for line in [*range(4, 34), *range(35, 65)]]
    assert names == (expected if files == 1 else [f"{own} of {name}.csv" for name in "ab" for own in expected])
    assert f"\n    {names[1]} " in str(pcakit.explain(paths))
    assert view(written(tmp_path, np.eye(4)))["names"][0] == "row 1"


def test_swamping_units_come_first_and_two_components_are_shown(tmp_path):
    path = tmp_path / "report.html"
    assert command("fit", WINE, "-k", 0.9, "--report", path).exit_code == 0
    text = findings(path)
    assert text.startswith("Findings Read this first. 'proline' holds 99.8%")
    assert "use --scale." in text
    assert "PC1 (99.8%) is little more than proline" in text
    assert_allclose(np.transpose(view(path)["scores"]), pcakit.fit(WINE, 2).transform(WINE), rtol=1e-5)


@pytest.mark.slow
def test_a_model_is_not_refitted_to_other_data(tmp_path, open_page):
    pcakit.report(MODEL.truncate(1), WINES[:50], path := tmp_path / "report.html")
    assert_allclose(plotted(open_page(path), "y"), MODEL.transform(WINES[:50]).PC1, rtol=1e-5)
    assert "At least 1 component matters" in findings(path)


@pytest.mark.slow
def test_noise_seldom_has_findings():
    said = []
    for rng in map(np.random.default_rng, range(60)):
        table = pd.DataFrame(rng.standard_normal((60, 6))).assign(batch=rng.choice(list("abcdefgh"), 60))
        study = Study.of(result_of(pcakit.fit(table, 6, scale=True)), as_table(table), None, 0.05)
        said.append(" ".join(on_count(study) + on_labels(study) + on_rows(study)))
    # Each bound is the 99.5% point of the binomial count at the stated rate: 5%, 1% and 5%.
    assert sum("No component stands out" not in text for text in said) <= 8
    assert sum("batch has no clear link" not in text for text in said) <= 3
    assert sum("Too far out" in text for text in said) <= 8


@pytest.mark.parametrize(
    "data", [[[1], [2], [4]], [[1, 2], [3, 5]], np.ones((5, 3)), np.eye(4), [[1, 2], [2, 4], [4, 8]]]
)
def test_degenerate_data(tmp_path, data):
    assert len(view(written(tmp_path, data))["names"]) == len(data)


@pytest.mark.slow
def test_a_sample_is_small_and_keeps_the_outliers(tmp_path, tune):
    tune(reported_bytes=1e6)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((45_000, 12)) * np.r_[5, 4, np.ones(10)]
    x[(odd := rng.choice(45_000, 20, replace=False)), 7] += 12
    table = pd.DataFrame(x, [f"{'行' * 50}{i}" for i in range(45_000)]).assign(size=x[:, 0])
    path = written(tmp_path, table, 2, exclude="size")
    assert path.stat().st_size < 3.4e6
    assert set(odd) <= {int(name.lstrip("行")) for name in view(path)["names"]}
    assert "size rises with PC1 (correlation 1.00)" in findings(path)
    assert "of the 45,000 rows" in path.read_text()


def test_it_never_overwrites_its_input(tmp_path):
    WINES.to_csv(path := tmp_path / "wine.csv", index=False)
    with pytest.raises(pcakit.InputError, match="also an input"):
        pcakit.report(MODEL, path, path)
    assert pd.read_csv(path).equals(WINES)


def studied(table, model=None, color=None):
    return Study.of(result_of(model or pcakit.fit(table)), as_table(table), color, 0.05)


def noise(n, *deviations):
    return pd.DataFrame(np.random.default_rng(0).standard_normal((n, len(deviations))) * deviations).add_prefix("x")


def test_a_later_component_that_passes_is_named():
    table = noise(500, 3, *[0.1] * 5)
    factor, wide = np.random.default_rng(1).standard_normal(500), table.x0.to_numpy()
    table.iloc[:, 1:] += (factor - wide * (wide @ factor) / (wide @ wide))[:, None]  # no chance link to lift PC1
    (text,) = on_count(studied(table))
    assert "No component" not in text
    assert all(part in text for part in ("PC2 stands out", "same column variances", "scale=True"))


def test_groups_on_a_minor_component_rare_groups_and_lacking_labels():
    table = noise(1000, 9, 5, 0.1).assign(side=["a", "b"] * 500, kind=["rare"] * 5 + ["common"] * 995)
    table["x2"] += table.side == "b"
    table.loc[:4, "x1"] += 30
    table.loc[990:, "side"] = None
    text = " ".join(on_labels(studied(table.assign(tag=[f"t{i}" for i in range(1000)]), color="tag")))
    assert "side separate on PC3, from a (low) to b (high)" in text
    assert re.search(r"kind separate on PC2, from common \(low\) to rare \(high\), with centres [56]\.\d within", text)
    assert "side is missing for 10 rows" in text
    assert "tag" not in text


@pytest.mark.slow
def test_dates_get_a_trend_and_a_scale(tmp_path, open_page):
    table = noise(50, 1, 1).assign(x0=np.arange(50.0), day=pd.date_range("2024-01-01", periods=50))
    page = open_page(path := written(tmp_path, table))
    assert "By day, PC1 rises over time (correlation 1.00)" in findings(path)
    assert "2024-01-02" in page.inner_text("#rows tbody tr:nth-child(2)")
    assert "2024-02-19" in page.text_content(".colorbar")


def test_other_rows_are_told_from_the_training_rows(tmp_path):
    table = noise(200, 3, 2, 1).set_axis(range(10, 210))
    other = 1.1 * table
    other.loc[15, "x0"], other.loc[20:22, "x1"] = 50, np.nan
    with pytest.warns(pcakit.DataWarning):
        pcakit.report(pcakit.fit(table, 2), other, path := tmp_path / "other.html")
    assert all(
        part in findings(path) for part in ("not the rows that", "3 missing values. They were estimated", "row 15 (by")
    )
    assert all(part in path.read_text() for part in ("200 read, 3 missing values", "no missing values (other data)"))
    for options in ({}, {"center": False}, {"ddof": 0}, {"missing": "drop"}, {"missing": "iterative"}):
        with warnings.catch_warnings(action="ignore"):
            assert studied(other, pcakit.fit(other, 2, **options)).is_training


def test_it_says_why_only_one_component_is_shown():
    weighted = pcakit.fit(WINES, 1, scale=True, weights=np.arange(1, 179))
    assert "does not hold the weights" in on_count(studied(WINES, weighted))[0]
    table = WINES.assign(ash=WINES.ash.mask(WINES.index % 5 == 0))
    assert (
        "estimates of the missing values"
        in on_count(studied(table, pcakit.fit(table, 1, scale=True, missing="iterative")))[0]
    )
    assert on_count(studied(WINES, MODEL.truncate(1)))[0].endswith("So does the next one, PC2.")


def test_long_names_many_flags_and_more_notes():
    question = "How satisfied are you, all things considered, with the way that your manager gives feedback?"
    table = noise(200, 9, 1, 1).rename(columns={"x0": question})
    page = as_page(studied(table), more_notes=[note("rotated", "It was rotated.")]).decode()
    assert all(part in page for part in (f"more than “{question}” itself", f"3: “{question}”, x1", "It was rotated."))
    assert "roughly normal" not in page
    assert "roughly normal" in " ".join(on_rows(studied(3 * table, pcakit.fit(table, 2))))


def test_blank_cells_make_no_row_too_far_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 2)) @ rng.normal(size=(2, 12)) * 5 + rng.normal(size=(10_000, 12))
    x[rng.random(x.shape) < 0.02] = np.nan
    assert Study.of(result_of(pcakit.fit(x, missing="mean")), as_table(x), None, 0.05).cloud.oddest()[1] <= 1


def test_a_small_budget_holds_a_smaller_sample():
    x = np.random.default_rng(0).standard_normal((80_000, 3)) * [3, 2, 1]
    sizes = [
        len(Study.of(result_of(pcakit.fit(x, 2, memory=memory)), as_table(x), None, 0.05).cloud)
        for memory in (2e7, 1e9)
    ]
    assert sizes == [50_000, 80_000]
