import random
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pcakit._base import tuning

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """At random, since every fourth case of a grid could miss some value of a parameter altogether."""
    for _, cases in groupby((own for own in items if own.get_closest_marker("sampled")), lambda own: own.function):
        cases = list(cases)
        for case in random.Random(0).sample(cases, 3 * len(cases) // 4):
            case.add_marker("slow")


@pytest.fixture
def tune(monkeypatch):
    """Sets values of `tuning` for one test."""

    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setattr(tuning, name.upper(), value)

    return set_all


@pytest.fixture
def as_if_large(tune):
    """Send small data down the routes of large data: many blocks, float32 sums, early stops and probes."""
    tune(viewed_cells=700, copied_cells=500, small_cells=0, cheap_audit=0, whole_frame_cells=0, frame_block_cells=0)
    tune(tridiagonal_order=12, single_order=8, cheap_measure=0, thread_work=50_000, genotype_strips=3)


@pytest.fixture
def streamed(tune, as_if_large):
    """Small files take the routes of large ones: many chunks, and temporary files."""
    tune(chunk_bytes=(3000, 3000), parsed_share=0, sample_characters=500, tail_bytes=500)
    tune(mapped_bytes=2000, mapped_whole_bytes=0, transposed_bytes=0)


@pytest.fixture(params=["whole", "streamed"])
def save(request, tmp_path, tune):
    """Writes a file, which is then read whole, or as a large one is: a sample, and then chunks."""
    if request.param == "streamed":
        tune(sample_characters=450)
        tune(tail_bytes=90)
        tune(chunk_bytes=(1, 1))

    def write(rows, encoding="utf-8", newline="\n", name="table.csv"):
        (tmp_path / name).write_bytes((newline.join(rows) + newline).encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("No Chromium on PATH. On Debian: apt-get install chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def open_page(chromium):
    """Opens a file in the browser. The test fails on a script error, a dialog, or a request for anything else."""
    faults, pages = [], []

    def opened(path, width=1100):
        page = chromium.new_page(viewport={"width": width, "height": 900}, has_touch=width < 500, is_mobile=width < 500)
        pages.append(page)
        own = (path.as_uri(), "data:", "blob:")
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(path.as_uri())
        if page.locator("#view").count():
            page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


class _Files(SimpleHTTPRequestHandler):
    """With ranges of bytes, as an object store gives them."""

    def do_GET(self):
        self.server.before(self)
        path, wanted = (
            Path(self.translate_path(self.path)),
            re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or ""),
        )
        if not (wanted and path.is_file()):
            return super().do_GET()
        whole, (first, last) = path.read_bytes(), wanted.groups()
        part = whole[int(first) : int(last or len(whole)) + 1] if first else whole[-int(last) :]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=tmp_path)) as own:
        own.before, own.handle_error = lambda request: None, lambda *_: None
        threading.Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        yield own
        own.shutdown()


@pytest.fixture
def store(server):
    """The URL of `tmp_path`."""
    return f"http://127.0.0.1:{server.server_port}"
