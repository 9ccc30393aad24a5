"""The overview and the report of rows in time, and of ordered variables."""

import base64
import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest

import pcakit
from tests.helpers import command
from tests.samples.series import CLEAN, DAYS, FAULTY, MODEL, TENORS, curves


def names_of_rows(path):
    packed = path.read_text().split('id="view">')[1].split("</script>")[0]
    return json.loads(gzip.decompress(base64.b64decode(packed)))["names"]


def sections(path):
    """The text in the picture of each wide section, by its id."""
    found = re.findall(r'<section class="wide" id="(.*?)">.*?base64,(.*?)"', path.read_text(), re.DOTALL)
    return {name: base64.b64decode(picture).decode() for name, picture in found}


@pytest.mark.parametrize("data", [FAULTY.set_axis(DAYS), FAULTY.assign(day=DAYS)[::-1].reset_index(drop=True)])
def test_the_report_of_a_series(data, tmp_path):
    pcakit.report(MODEL, data, path := tmp_path / "report.html")
    pictures = sections(path)
    assert list(pictures) == ["series", "control-chart"]
    assert ">PC3<" in pictures["series"]
    assert "First alarm: 2023-06-10 (a run in Q)" in pictures["control-chart"]
    assert "First alarm: 2023-06-10 (a run in Q). An alarm is a run of" in path.read_text()
    assert sorted(names_of_rows(path)) == list(DAYS.strftime("%Y-%m-%d"))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (CLEAN, []),
        (CLEAN.set_axis(np.arange(400) + 1000), []),
        (CLEAN.assign(born=np.random.default_rng(0).permutation(DAYS)), []),
        (CLEAN.assign(visit=DAYS[:20].repeat(20)), []),
        (CLEAN.set_axis(DAYS)[:50], ["series"]),
        (CLEAN.set_axis(pd.Index(range(1600, 2000), name="time")), ["series", "control-chart"]),
    ],
)
def test_only_a_series_gets_the_panels(data, expected, tmp_path):
    pcakit.report(MODEL, data, path := tmp_path / "report.html")
    assert list(sections(path)) == expected


def test_the_overview_gains_the_series_only_for_rows_in_time(tmp_path):
    for data, is_series in ((CLEAN.assign(day=DAYS), True), (CLEAN, False)):
        data.assign(shift=["early", "late"] * 200).to_parquet(rows := tmp_path / "rows.parquet")
        assert command("fit", rows, "-k", 3, "--color", "shift", "--plot", tmp_path / "all.svg").exit_code == 0
        picture = (tmp_path / "all.svg").read_text()
        assert ("The scores over time" in picture) is is_series
        assert "alarm" not in picture


@pytest.mark.slow
def test_the_page_keeps_tenors_in_order_and_fits_a_phone(tmp_path, open_page):
    data = curves(TENORS)[sorted(TENORS)].set_axis(DAYS[:200])
    pcakit.report(pcakit.fit(data, 3), data, path := tmp_path / "report.html")
    page = open_page(path, width=390)
    assert page.evaluate("document.getElementById('bars').layout.yaxis.ticktext") == TENORS
    assert page.locator("#series button").all_inner_texts() == ["SVG", "PNG"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
