"""Workers that were forked after Polars had run, and so have none of its threads."""

import os
import pickle
import subprocess
import sys
from datetime import date
from decimal import Decimal
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pcakit
from pcakit import plot, stats
from pcakit._formats.writers import tables
from pcakit._formats.writers.output import Rows
from pcakit._sources.levels import as_levels
from tests.helpers import ROOT

N = 60
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 4)) @ RNG.normal(size=(4, 4))
FRAME = pd.DataFrame(X, [f"r{row}" for row in range(N)], list("abcd")).assign(
    text=RNG.choice(["x", "=y", 'z,"q'], N),
    kind=pd.Categorical(RNG.choice(["u", "v"], N)),
    day=pd.date_range("2020", periods=3).take(RNG.integers(3, size=N)),
)
HALVES = [FRAME[: N // 2], FRAME[N // 2 :]]


def scores(data=FRAME, **options):
    return np.asarray(pcakit.fit(data, 2, **options).transform(data)).tolist()


def written(name, data=FRAME, **options):
    pcakit.fit(data, 2).transform(data, out=name, **options)
    if name.endswith(".xlsx"):  # which holds the time of writing
        with ZipFile(name) as book:
            return book.read("xl/worksheets/sheet1.xml")
    with open(name, "rb") as file:
        return file.read()


WORK = {
    "categorical": lambda: scores(categorical=True),
    "codes": lambda: scores(FRAME.assign(code=np.arange(N) % 3 * 1.0), categorical="code"),
    "regress_out": lambda: scores(regress_out=["text", "day"], protect="kind"),
    "covariates beside": lambda: pcakit.fit(X, 2, regress_out=FRAME.text.to_numpy()).components.tolist(),
    "batch": lambda: scores(top_variable=3, batch="text"),
    "hold_out": lambda: scores(hold_out=["r1", "r7"], categorical="text"),
    "robust": lambda: pcakit.fit(FRAME.assign(a=FRAME.a + 99 * (np.arange(N) < 2)), 2, robust=True).notes,
    "batches": lambda: scores(HALVES, categorical="text"),
    "outliers": lambda: stats.outliers(pcakit.fit(FRAME, 2), FRAME).to_csv(),
    "supplementary": lambda: stats.supplementary(pcakit.fit(FRAME, 2), FRAME).eta2.to_csv(),
    "plot of an array": lambda: plot.scores(pcakit.fit(X, 2), X).get_xlabel(),
    "report of an array": lambda: pcakit.report(pcakit.fit(X, 2), X, "report.html"),
    "drift": lambda: stats.drift(pcakit.fit(FRAME, 2), FRAME).p_value,
    "impute": lambda: stats.impute(pcakit.fit(FRAME, 2), FRAME.assign(a=FRAME.a.shift())).to_csv(),
    "csv": lambda: written("scores.csv"),
    "csv of an array": lambda: written("scores.csv", X.astype(np.float32)),
    "tsv of batches": lambda: written("scores.tsv", HALVES),
    "parquet": lambda: written("scores.parquet"),
    "vectors": lambda: written("scores.parquet", vector_column="vector"),
    "npy": lambda: written("scores.npy"),
    "xlsx": lambda: written("scores.xlsx"),
}
WORK_OR_ARE_REFUSED = {
    "unlike batches": lambda: written("scores.csv", [HALVES[0], HALVES[1].astype({"text": "category"})]),
    "plot": lambda: plot.scores(pcakit.fit(FRAME, 2), FRAME, color="text").get_xlabel(),
    "report": lambda: pcakit.report(pcakit.fit(FRAME, 2), FRAME, "report.html"),
    "lazy frame": lambda: scores(pl.DataFrame(X).lazy()),
    "Polars frame": lambda: scores(pl.DataFrame(X.astype(int))),
}


def outcome(name):
    try:
        return (WORK | WORK_OR_ARE_REFUSED)[name]()
    except pcakit.InputError as error:
        return f"refused: {error}"


IN_BOTH = """
import multiprocessing, os, pickle, sys, warnings
import polars as pl, pcakit._base.fork
from tests.base.test_fork import WORK, WORK_OR_ARE_REFUSED, outcome
pcakit._base.fork._PATIENCE = 1
os.chdir(sys.argv[1])
warnings.simplefilter("ignore")
pl.read_csv(b"a\\n1\\n")["a"].cast(str).str.contains("1").to_frame().write_csv()
here = {name: outcome(name) for name in WORK | WORK_OR_ARE_REFUSED}
forked, waiting = {}, list(here)
while waiting:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            while waiting:
                name = waiting.pop()
                forked[name] = pool.apply_async(outcome, [name]).get(30)
        except multiprocessing.TimeoutError:
            forked[name] = "hung"
sys.stdout.buffer.write(pickle.dumps((here, forked)))
"""


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if not hasattr(os, "fork"):
        pytest.skip("This system has no fork")
    arguments = [sys.executable, "-c", IN_BOTH, tmp_path_factory.mktemp("forked")]
    root = str(ROOT)
    return pickle.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=True, cwd=root).stdout)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORK | WORK_OR_ARE_REFUSED)
def test_a_forked_worker_gives_the_same_result(outcomes, name):
    here, forked = (found[name] for found in outcomes)
    assert not str(here).startswith("refused")
    assert forked == here or (name in WORK_OR_ARE_REFUSED and "get_context('spawn')" in str(forked))


def both_ways(extension, rows, names):
    """What is written with Polars' threads, and without them."""
    found = []
    for runs in (True, False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tables, "polars_runs", lambda runs=runs: runs)
            patch.setattr(tables, "_PYTHON_CELLS", 50)
            tables._WRITERS[extension](file := BytesIO(), [rows], names)
            found.append(file.getvalue())
    return found


@given(st.lists(st.none() | st.text("=+-@'\",.\t\r\n\x1c\x85 1eNAé", max_size=4), min_size=1))
@example(["-1\n", "\x1c=", "\x85=", "", "-1e5", "''+a"])
def test_text_is_written_alike_without_threads(texts):
    rows = Rows(np.ones((len(texts), 1)), None, [pl.Series("=label", texts, pl.String)])
    for extension in (".csv", ".tsv"):
        with_threads, without = both_ways(extension, rows, ["PC1"])
        assert with_threads == without


@pytest.mark.parametrize("extension", [".csv", ".parquet"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_and_typed_labels_are_written_alike_without_threads(extension, dtype):
    numbers = np.frombuffer(np.random.default_rng(0).bytes(2400 * np.dtype(dtype).itemsize), dtype).reshape(-1, 4)
    numbers = np.vstack([numbers, np.array([[np.nan, np.inf, -0.0, 1e16], [1e-5, 1e-7, 1, 1e15]], dtype)])
    kinds = {"int": -3, "bool": True, "date": date(2020, 1, 2), "decimal": Decimal("-1.50"), "list": [1, 2]}
    labels = [pl.Series(name, [value, None] * 301) for name, value in kinds.items()]
    labels.append(pl.Series("enum", ["b", None] * 301, pl.Enum(["b", "a"])))
    for beside in ([], labels):
        with_threads, without = both_ways(extension, Rows(numbers, None, beside), list("abcd"))
        assert with_threads == without


@pytest.mark.parametrize(
    ("stored", "spelled"),
    [
        ([" a ", "NA", "", None, "TRUE", "-7.00", "7.10"], ["a", None, None, None, "true", "-7", "7.10"]),
        (["2020-01-02T00:00:00.000", "2020-01-02 00:00:01"], ["2020-01-02", "2020-01-02 00:00:01"]),
        ([1.0, float("nan"), None, 1.0, 2.5], ["1", None, None, "1", "2.5"]),
        ([], []),
    ],
)
def test_the_spelling_of_levels(stored, spelled):
    spellings, codes = as_levels(pl.Series(stored), ["NA"])
    assert [spellings[code] for code in codes] == spelled
