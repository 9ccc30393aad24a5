"""`make bench-report`: the size of a large report, and how soon Chromium shows its plot."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import sync_playwright

import pcakit
from benchmarks.results import Table

_DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
_SORT = """() => {
  const start = performance.now();
  document.querySelector("#rows thead button").click();
  return performance.now() - start;
}"""


def grouped_rows(n_rows: int, n_columns: int) -> pd.DataFrame:
    """Named rows in 25 groups, with two labels and 1% of the cells missing."""
    rng = np.random.default_rng(0)
    groups = rng.integers(25, size=n_rows)
    x = 1.5 * rng.standard_normal((25, n_columns))[groups] + rng.standard_normal((n_rows, n_columns))
    x[rng.random(x.shape) < 0.01] = np.nan
    frame = pd.DataFrame(x, [f"sample-{row:06}" for row in range(n_rows)]).add_prefix("measure")
    return frame.assign(site=[f"site {group}" for group in groups], kind=rng.choice(list("abc"), n_rows))


def browser_seconds() -> float:
    """Of processor time, over all its processes."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def opening(path: Path) -> tuple[float, float, float]:
    """In a new browser: the seconds and the processor's seconds until the plot is drawn, and those of a sort."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"])
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        time.sleep(2)  # for the browser's own start
        before = browser_seconds()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate(_DRAWN)
        spent = browser_seconds() - before
        plotted = page.evaluate("performance.getEntriesByName('plotted')[0].startTime")
        return plotted / 1000, spent, page.evaluate(_SORT) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    figures = ["writing", "file MB", "until the plot", "processor time", "sorting"]
    table = Table("The report", ["rows × variables"], figures)
    for n_rows, n_columns in (500, 40), (50_000, 40):
        data = grouped_rows(n_rows, n_columns)
        model = pcakit.fit(data, missing="mean")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            start = time.perf_counter()
            pcakit.report(model, data, path)
            writing = time.perf_counter() - start
            medians = np.median([opening(path) for _ in range(repeats)], axis=0)
            times = [f"{seconds:.2f} s" for seconds in medians]
            table.add(f"{n_rows:,} × {n_columns}", f"{writing:.1f} s", f"{path.stat().st_size / 1e6:.1f}", *times)


if __name__ == "__main__":
    main()
