"""Arrays need four libraries, and any other that is absent is named."""

import re
import subprocess
import sys
import tomllib

import pandas as pd
import pytest

import pcakit
from pcakit._libraries import LIBRARIES, naming_absent_libraries
from tests.helpers import ROOT, WINE

LIGHT = {"numpy", "scipy", "threadpoolctl", "psutil"}
#: Hides the libraries that are named on the command line, as if they were not installed.
HIDING = """
import sys
from importlib.machinery import PathFinder
hidden, find = sys.argv[1:], PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in hidden else find(name, *rest)
"""
MODEL = "import pcakit; x = [[2, 2], [-2, -2], [1, -1], [-1, 1]]; model = pcakit.fit(x, 1); "
COMMAND = "from pcakit._cli import main; sys.argv[1:] = "
#: For each library, something that needs it.
JOBS = {
    **dict.fromkeys(sorted(LIGHT), MODEL + "import numpy; pcakit.fit(numpy.eye(700), 300, solver='covariance')"),
    "array_api_compat": MODEL + "import array_api_strict as xp; pcakit.fit(xp.asarray(x, dtype=xp.float64))",
    "charset_normalizer": COMMAND + "['fit', 'latin.csv']; main()",
    "fastexcel": "import pcakit; pcakit.scan('table.xlsx')",
    "fsspec": "import pcakit; pcakit.load('memory://model.pca')",
    "jinja2": MODEL + "pcakit.report(model, x, 'report.html')",
    "matplotlib": "import pcakit.plot",
    "narwhals": MODEL + "import pandas; model.transform(pandas.DataFrame(x))",
    "pandas": "from pcakit import stats",
    "PIL": "import pcakit; pcakit.fit('face.png')",
    "plotly": COMMAND + f"['fit', {str(WINE)!r}, '--scale', '--report', 'report.html']; main()",
    "polars": f"import pcakit; pcakit.fit({str(WINE)!r})",
    "pyarrow": "import pcakit; pcakit.fit('table.parquet')",
    "rich": MODEL + "pcakit.fit(x, progress=True)",
    "sklearn": "from pcakit import PCA",
    "typer": COMMAND + "['--help']; main()",
    "xlsxwriter": MODEL + "model.transform(x, out='scores.xlsx')",
    "xopen": f"import pcakit; pcakit.scan({str(WINE)!r})",
}


def run_without(libraries, code, folder):
    command = [sys.executable, "-c", HIDING + code, *libraries]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_every_library_of_the_default_install_has_its_message():
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {package for package, _ in LIBRARIES.values()} == {re.match(r"[\w-]+", line)[0] for line in requirements}
    assert JOBS.keys() == LIBRARIES.keys()


@pytest.mark.parametrize("module", [pcakit, pcakit.stats, pcakit.plot], ids=lambda module: module.__name__)
def test_every_public_function_names_absent_libraries(module):
    wrapper = naming_absent_libraries(print).__code__
    functions = [getattr(module, name) for name in module.__all__ if name[0].islower()]
    assert all(function.__code__ is wrapper for function in functions if callable(function))


@pytest.mark.starts_python
def test_arrays_need_only_four_libraries(tmp_path):
    job = (ROOT / ".ci" / "light_job.py").read_text()
    finished = run_without(LIBRARIES.keys() - LIGHT, job, tmp_path)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.slow
@pytest.mark.starts_python
@pytest.mark.parametrize("library", JOBS)
def test_an_absent_library_is_named(library, tmp_path):
    table = pd.DataFrame({"größe": [1.0, 2, 4], "höhe": [3.0, 1, 2]})
    table.to_csv(tmp_path / "latin.csv", encoding="cp1252", index=False)
    table.to_parquet(tmp_path / "table.parquet")
    table.to_excel(tmp_path / "table.xlsx", engine="xlsxwriter")
    (tmp_path / "face.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    finished = run_without([library], JOBS[library], tmp_path)
    assert finished.returncode == 1
    assert f"is not installed. Run: pip install {LIBRARIES[library][0]}. " in finished.stderr
    assert finished.stderr.count("is not installed") == 1
    assert ("Traceback" in finished.stderr) == (not JOBS[library].startswith(COMMAND))
