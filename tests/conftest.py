import shutil

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from pcakit._fit import run
from pcakit._formats import arrays, text, transposed
from pcakit._operator import reader
from pcakit._solvers import evidence
from pcakit._sources import frame

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def as_if_large(monkeypatch):
    """Send small data down the routes of large data: many blocks, float32 sums, early stops and probes."""
    monkeypatch.setattr(reader, "VIEWED_CELLS", 700)
    monkeypatch.setattr(reader, "COPIED_CELLS", 500)
    monkeypatch.setattr(run, "_SMALL_CELLS", 0)
    monkeypatch.setattr(evidence, "_CHEAP", 0)
    monkeypatch.setattr(frame, "_CONVERTED_WHOLE", 0)
    monkeypatch.setattr(frame, "_LEAST_BLOCK_CELLS", 0)


@pytest.fixture
def streamed(monkeypatch, as_if_large):
    """Small files take the routes of large ones: many chunks, and temporary files."""
    for module in ("_sources.stream", "_formats.arrays"):
        monkeypatch.setattr(f"pcakit.{module}.chunk_bytes", lambda memory: 3000)
    monkeypatch.setattr("pcakit._sources.stream._IN_MEMORY_SHARE", 0)
    monkeypatch.setattr("pcakit._sources.disk._MAPPED_BYTES", 2000)
    monkeypatch.setattr(text, "_SAMPLE_CHARACTERS", 500)
    monkeypatch.setattr(text, "_TAIL_BYTES", 500)
    monkeypatch.setattr(arrays, "_MAPPED_WHOLE", 0)
    monkeypatch.setattr(transposed, "_IN_MEMORY", 0)


@pytest.fixture(scope="module")
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("No Chromium on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def open_page(chromium):
    """Opens a file in the browser. The test fails on a script error, a dialog, or a request for anything else."""
    faults, pages = [], []

    def opened(path, width=1100):
        page = chromium.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        own = (path.as_uri(), "data:", "blob:")
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults
