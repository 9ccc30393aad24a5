import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pcakit
from tests.helpers import REFERENCE, WINE, command


def test_the_demo():
    arguments = [sys.executable, "-X", "utf8", "-m", "pcakit", "fit", "--scale", WINE]
    result = subprocess.run(arguments, capture_output=True, encoding="utf-8")
    assert result.returncode == 0
    for expected in (
        "178 rows, 13 variables, no missing values",
        "labels     cultivar",
        "36.2%  ███",
        "+0.42 flavanoids",
        "within",
    ):
        assert expected in result.stdout


@pytest.mark.filterwarnings("default::pcakit.DataWarning")
@pytest.mark.parametrize("flags", [[], ["--whiten"]])
@pytest.mark.parametrize("sign", ["%", ""])
def test_transform_notes_rows_that_seem_to_be_in_other_units(tmp_path, sign, flags):
    fitted, new, model = tmp_path / "fitted.csv", tmp_path / "new.csv", tmp_path / "model.pca"
    fitted.write_text("staff,margin\n" + "".join(f"{i},{10 + i * i % 7}%\n" for i in range(20)))
    new.write_text(f"staff,margin\n5,12{sign}\n9,14{sign}\n")
    command("fit", fitted, "--scale", "--model", model)
    result = command("transform", model, new, "-o", "-", *flags)
    assert result.exit_code == 0
    assert ("Check that the units are the same" in " ".join(result.stderr.split())) == (not sign)


def test_notes_go_to_stderr_and_name_flags():
    result = command("fit", WINE)
    assert "different units, use --scale." in result.stderr
    assert "note" not in result.stdout
    assert "--missing drop" in command("fit", REFERENCE / "airquality.csv").stderr


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-k 0.9 --scale", {"n_components": 0.9, "scale": True}),
        ("-k 2 --scaling pareto --no-center", {"n_components": 2, "scale": "pareto", "center": False}),
        ("--columns Ozone:Wind,Day --exclude Solar.R", {"columns": ["Ozone", "Wind", "Day"]}),
        ("--weights Day --ddof 0 --solver krylov --tol 1e-9", {"weights": "Day", "ddof": 0}),
        ("--normalize 1e4 --log1p --top-variable 3", {"normalize": 1e4, "log1p": True, "top_variable": 3}),
        ("--missing drop --threads 1 --memory 50MB", {"missing": "drop"}),
    ],
)
@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_flags_mean_what_the_options_do(flags, options):
    path = REFERENCE / "airquality.csv"
    printed = json.loads(command("fit", path, "--json", *flags.split()).stdout)
    with warnings.catch_warnings(action="ignore", category=pcakit.DataWarning):
        model = pcakit.fit(path, **options)
    assert_allclose(printed["explained_variance"], model.explained_variance)
    assert_allclose(printed["explained_variance_ratio"], model.explained_variance_ratio)
    assert (printed["n_samples"], printed["n_features"]) == (model.n_samples, len(model.feature_names))
    assert printed["accuracy"]["converged"]


def test_npy(tmp_path):
    np.save(tmp_path / "points.npy", [(2, 2), (-2, -2), (1, -1), (-1, 1)])
    assert "80.0%" in command("fit", tmp_path / "points.npy").stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent.csv"], 1, "no file"),
        ([WINE, "-k", "14"], 1, "-k 14 is too large"),
        ([WINE, "--exclude", "prolin"], 1, "Did you mean 'proline'"),
        ([WINE, "-k", "many"], 2, "neither"),
        ([WINE, "-k", "0"], 2, "-k must"),
        ([WINE, "--solver", "magic"], 2, "krylov"),
        ([WINE, "--no-scale", "--scaling", "pareto"], 2, "cannot go"),
    ],
)
def test_exit_status(arguments, status, message):
    result = command("fit", *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_names_stay_text(tmp_path):
    (tmp_path / "t.csv").write_text("[red]a,\x1b[2Jb,max_passes=1\n1,2,5\n2,1,5\n4,4,5\n")
    result = command("fit", tmp_path / "t.csv")
    assert "[red]a, \\x1b[2Jb" in result.stdout
    assert "'max_passes=1'" in result.stderr
    assert "\x1b" not in result.output


def test_version_names_the_kernels():
    assert (
        command("--version").stdout.lower().startswith(f"pcakit {pcakit.__version__} ({pcakit._kernels.name} kernels")
    )
