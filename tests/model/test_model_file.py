"""Models in files and in pickles."""

import json
import os
import pickle
import pickletools
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit._model import result_of
from tests.helpers import MODELS, REFERENCE, RELEASES, WINE, command, counts
from tests.samples.model_files import altered

COVARIATES = REFERENCE / "covariates.csv"
EVERY_STEP = {"normalize": 1000, "log1p": True, "top_variable": 6, "regress_out": ["cultivar", "hue"], "scale": True}


def assert_same_model(loaded, model):
    loaded, model = result_of(loaded), result_of(model)
    for part, original in [
        (loaded, model),
        *((getattr(loaded, p), getattr(model, p)) for p in ("accuracy", "training", "layout", "spectrum")),
        *zip(loaded.steps, model.steps, strict=True),
    ]:
        for name, value in vars(original).items():
            if name == "levels":
                assert part.levels == value
            elif not hasattr(value, "__dataclass_fields__") and name not in ("feature_names", "steps"):
                assert_array_equal(getattr(part, name), value, err_msg=name)
                assert type(getattr(part, name)) is type(value), name


@pytest.mark.parametrize(
    "make",
    [
        lambda: pcakit.fit(WINE, 3, normalize=100, log1p=True, top_variable=6, scale=True, missing="drop", ddof=0),
        lambda: pcakit.fit(counts(30, 5).astype("f4"), exclude=1, weights=np.arange(30)),
        lambda: pcakit.fit(COVARIATES, regress_out=["batch", "age"], protect="condition"),
        lambda: pcakit.from_covariance([[5, 2], [2, 2]], feature_names=["é", "本"]),
    ],
)
def test_a_model_is_saved_whole(tmp_path, make):
    model = make()
    model.save(tmp_path / "model.pca")
    assert os.listdir(tmp_path) == ["model.pca"]
    assert_same_model(pcakit.load(tmp_path / "model.pca"), model)
    with np.load(tmp_path / "model.pca", allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)


def test_format_1_still_opens():
    """Never regenerate this file: every later version must read it as it is."""
    model = pcakit.load(MODELS / "format-1.pca")
    options = {"normalize": 1000, "log1p": True, "top_variable": 6, "scale": True, "missing": "mean"}
    fresh = pcakit.fit(WINE, 3, exclude="ash", **options)
    assert model.feature_names == fresh.feature_names
    assert (model.n_samples, model.accuracy.solver) == (178, "covariance")
    assert_allclose(model.explained_variance_ratio, fresh.explained_variance_ratio)
    assert_allclose(model.transform(WINE), fresh.transform(WINE), atol=1e-10)


def test_serving_imports_only_numpy():
    code = (
        f"import sys, numpy, pcakit; pcakit.load({str(MODELS / 'format-1.pca')!r}).transform(numpy.ones((9, 12)));"
        "print({'scipy', 'sklearn', 'pandas', 'polars', 'pyarrow', 'narwhals', 'threadpoolctl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_damaged_models(tmp_path):
    good, path = (MODELS / "format-1.pca").read_bytes(), tmp_path / "m"
    for content in (b"", good[: len(good) // 2], WINE.read_bytes()):
        path.write_bytes(content)
        result = command("transform", path, WINE, "-o", tmp_path / "s.csv")
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert "cut short or damaged" in result.stderr
    original = pcakit.load(MODELS / "format-1.pca")
    for at in range(0, len(good), 7):  # a flipped bit is refused, or lies in a part that does not matter
        path.write_bytes(good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :])
        try:
            loaded = pcakit.load(path)
        except pcakit.InputError:
            continue
        assert_same_model(loaded, original)


def test_a_newer_model(tmp_path):
    np.savez(tmp_path / "m.npz", pcakit=np.frombuffer(json.dumps({"format_version": 99}).encode(), "u1"))
    with pytest.raises(pcakit.InputError, match=r"format 99.*Upgrade"):
        pcakit.load(tmp_path / "m.npz")


def test_format_3_still_opens():
    """Never regenerate this file either."""
    model, fresh = pcakit.load(MODELS / "format-3.pca"), pcakit.fit(WINE, 3, **EVERY_STEP)
    assert model.feature_names == fresh.feature_names
    assert_allclose(model.transform(WINE), fresh.transform(WINE), atol=1e-10)


@pytest.mark.parametrize(
    ("version", "key", "change", "message"),
    [
        (3, "steps", lambda names: [*names, "wavelet"], "needs the step 'wavelet'.*Upgrade"),
        (3, "steps.scale.power", lambda _: 2, "needs 'steps.scale.power'.*Upgrade"),
        (3, "layout.reading", lambda _: {"mirror": True}, "needs the way of reading 'mirror'.*Upgrade"),
        (3, "steps", lambda names: names[::-1], "damaged"),
        (3, "steps.scale.divisors", lambda values: values * [1, 0, 1, 1, 1, 1], "a scale of 0"),
        (1, "preparation.scale", lambda values: values * [1, 0, 1, 1, 1, 1], "a scale of 0"),
        (3, "components", lambda values: values * np.nan, "components that are not finite"),
        (1, "components", lambda values: values * np.nan, "components that are not finite"),
        (3, "components", lambda values: values * 0, "not of unit length"),
        (3, "explained_variance", np.negative, "negative values in explained_variance"),
        (3, "steps.center.mean", lambda values: values[1:], "damaged"),
        (3, "steps.normalize.total", lambda _: 0, "damaged"),
        (3, "steps.select.keep", lambda values: values + 50, "damaged"),
        (3, "steps.regress_out.effects", lambda values: values[1:], "effects that do not fit"),
    ],
)
def test_unknown_steps_and_impossible_values_are_refused(tmp_path, version, key, change, message):
    path = altered(MODELS / f"format-{version}.pca", tmp_path / "m.npz", {key: change})
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.load(path)
    assert command("transform", path, WINE, "-o", tmp_path / "s.csv").exit_code == 1
    assert not (tmp_path / "s.csv").exists()


def test_pickles_name_no_private_class():
    x = pd.read_csv(WINE).drop(columns="cultivar")
    for thing in (pcakit.fit(WINE, **EVERY_STEP), pcakit.PCA(2).fit(x), pcakit.PCA(2).partial_fit(x).partial_fit(x)):
        words = [value for _, value, _ in pickletools.genops(pickle.dumps(thing)) if isinstance(value, str)]
        assert {word for word in words if word.startswith("pcakit")} == {"pcakit"}


RELEASED = RELEASES / "1a94ab1"
ABSURD = [0, -1, 10**400, 1e300, float("nan"), True, "x", None, [], [[]], [10**400], {}, {"x": None}]
ABSURD_ARRAYS = [np.zeros(0), np.zeros((0, 0)), np.array(1.0), np.ones((2, 2, 2)), np.array([2**62]), np.array(["x"])]


def ways_to_spoil(value):
    if isinstance(value, np.ndarray):
        return [*ABSURD_ARRAYS, None, value * 0, value[..., :1], value[:1], value.astype("f4")]
    inner = [value | {key: absurd} for key in value for absurd in ABSURD] if isinstance(value, dict) else []
    return [*ABSURD, *inner, np.ones(2)]


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize(
    "name", ["rows-heavy", "rows-wide", "robust", "genotypes", "images", "protect", "spelling", "promax"]
)
def test_any_absurd_value_is_refused_or_does_no_harm(tmp_path, monkeypatch, name, is_saved_again):
    monkeypatch.chdir(RELEASED)
    source, data = f"{name}.pca", json.loads(Path("answers.json").read_text())[name]["data"]
    if is_saved_again:
        pcakit.load(source).save(source := tmp_path / "again")
    with np.load(source) as archive:
        flat = json.loads(archive["pcakit"].tobytes()) | {key: archive[key] for key in archive if key != "pcakit"}
    table, failures = pcakit.scan(data), []
    cases = [(key, absurd) for key, value in flat.items() for absurd in ways_to_spoil(value)]
    for key, absurd in random.Random(0).sample(cases, 100):
        try:
            model = pcakit.load(altered(source, tmp_path / "m.npz", {key: lambda _, absurd=absurd: absurd}))
            repr(model), pickle.dumps(model), model.loadings, model.transform(table)
            pcakit.stats.outliers(model, table, training=True), pcakit.stats.drift(model, table)
        except pcakit.InputError:
            pass
        except Exception as error:
            failures.append((key, str(absurd)[:60], repr(error)[:80]))
    assert not failures, "\n".join(map(str, failures))


@pytest.mark.parametrize(
    ("key", "value"),
    [("training.weight", 0), ("training.weight_squares", 0.0), ("n_samples", 10**400), ("layout.width", 10**30)],
    ids=lambda value: str(value)[:24],
)
def test_impossible_counts_and_weights_are_refused(tmp_path, key, value):
    with pytest.raises(pcakit.InputError, match="damaged"):
        pcakit.load(altered(MODELS / "format-3.pca", tmp_path / "m.npz", {key: lambda _: value}))


@pytest.mark.parametrize("shape", [(10**7, 10**7), (2**70,), (-1, 6), (0, 2**62)])
def test_an_absurd_shape_is_refused(tmp_path, shape):
    with zipfile.ZipFile(MODELS / "format-3.pca") as whole, zipfile.ZipFile(tmp_path / "m", "w") as spoilt:
        for member in set(whole.namelist()) - {"components.npy"}:
            spoilt.writestr(member, whole.read(member))
        with spoilt.open("components.npy", "w") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with pytest.raises(pcakit.InputError, match="damaged"):
        pcakit.load(tmp_path / "m")
