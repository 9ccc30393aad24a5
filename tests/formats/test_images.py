import json
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import pcakit
from tests.helpers import REAL, WINE, assert_matches_r, assert_promises, command, needs_real_data


def gallery(folder, shape=(7, 5), dtype="u1", ending="png"):
    """Twelve images in three folders, each folder's alike."""
    rng, top = np.random.default_rng(0), np.iinfo(dtype).max
    images = (top * (0.8 * rng.random((3, *shape)).repeat(4, axis=0) + 0.2 * rng.random((12, *shape)))).astype(dtype)
    for i, image in enumerate(images):
        (folder / f"s{i // 4 * 5}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"s{i // 4 * 5}" / f"{i % 4 + 8}.{ending}")
    return images


@pytest.mark.parametrize(
    ("shape", "dtype", "ending"), [((7, 5), "u1", "pgm"), ((7, 5, 3), "u1", "png"), ((4, 6), "u2", "TIF")]
)
def test_a_folder_is_its_pixels_and_comes_back_as_images(tmp_path, shape, dtype, ending):
    images = gallery(folder := tmp_path / "faces", shape, dtype, ending)
    (folder / "README").write_text("hello")
    (folder / "s0" / "._8.png").write_bytes(b"\0")
    result = command("fit", folder, "--model", tmp_path / "m", "--scores", tmp_path / "s.csv")
    assert "Skipped 2 files" in result.stderr
    assert_promises(pcakit.load(tmp_path / "m"), images.reshape(12, -1))
    table = pd.read_csv(tmp_path / "s.csv")
    assert table.iloc[6][["image", "folder"]].tolist() == [f"s5/10.{ending}", "s5"]
    assert command("reconstruct", tmp_path / "m", tmp_path / "s.csv", "-o", tmp_path / "out").exit_code == 0
    assert_array_equal(Image.open(tmp_path / "out" / "s5" / "10.png"), images[6])
    assert "already there" in command("reconstruct", tmp_path / "m", tmp_path / "s.csv", "-o", folder).stderr
    one = pcakit.load(tmp_path / "m").transform(folder / "s5" / f"10.{ending}")
    assert_allclose(one.iloc[0], table.filter(like="PC").iloc[6])


def test_pixels_stay_8_bit_also_on_disk(tmp_path, streamed, tune):
    tune(image_bytes=0)
    images, table = gallery(tmp_path), pcakit.scan(tmp_path)
    assert_promises(pcakit.fit(table, 3), images.reshape(12, -1))
    assert table.source(table.numeric()).nbytes == images.size


def test_another_size_is_named_unless_resized(tmp_path):
    images = gallery(tmp_path)
    Image.new("L", (10, 14), 77).save(tmp_path / "s0" / "8.png")
    with pytest.raises(pcakit.InputError, match=r"8.png' is 10x14 pixels, and 11 of the 12 images are 5x7"):
        pcakit.fit(tmp_path)
    images[0] = 77
    assert_promises(model := pcakit.fit(pcakit.scan(tmp_path, resize="5x7"), 3), images.reshape(12, -1))
    assert model.mean.shape == (35,)
    with pytest.raises(pcakit.InputError, match="resize='5x7'"):
        model.transform(tmp_path / "s0" / "8.png")
    assert command("fit", tmp_path, "--resize", "big").exit_code == 2


def test_images_are_read_as_they_are_shown(tmp_path):
    images = gallery(tmp_path / "a")
    model, image = pcakit.fit(tmp_path / "a", 3), Image.fromarray(images[0])
    (folder := tmp_path / "b").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    image.rotate(90, expand=True).save(folder / "1.png", exif=turned)
    image.rotate(90, expand=True).save(folder / "0.tif", exif=turned)
    image.convert("RGBA").save(folder / "2.png")
    image.save(folder / "3.gif")
    Image.new("LA", (5, 7), (0, 0)).save(folder / "4.png")
    expected = model.transform(np.vstack([images[0].ravel()] * 4 + [np.full(35, 255)]))
    assert_allclose(model.transform(folder), expected, atol=1e-9)


def test_bad_folders(tmp_path):
    gallery(tmp_path / "a")
    whole = (tmp_path / "a" / "s5" / "9.png").read_bytes()
    for content in (whole[:-40], b"text"):
        (tmp_path / "a" / "s5" / "9.png").write_bytes(content)
        with pytest.raises(pcakit.InputError, match=r"9.png' cannot be read"):
            pcakit.fit(tmp_path / "a")
    with pytest.raises(pcakit.InputError, match="would count twice"):
        pcakit.fit([tmp_path / "a", tmp_path / "a" / "s0"])
    (tmp_path / "deep.ppm").write_bytes(b"P6 1 1 65535 " + bytes(6))
    with pytest.raises(pcakit.InputError, match="16-bit colour"):
        pcakit.fit(tmp_path / "deep.ppm")
    with pytest.raises(pcakit.InputError, match="folder with no images"):
        pcakit.fit(WINE.parent)


def test_rebuilt_images_stay_in_their_folder(tmp_path):
    gallery(tmp_path / "a")
    pcakit.fit(tmp_path / "a", 1, top_variable=20).save(tmp_path / "m")
    (tmp_path / "s.csv").write_text("image,PC1\n../x.jpg,1\n/x.png,2\n..,3\n")
    assert command("reconstruct", tmp_path / "m", tmp_path / "s.csv", "-o", tmp_path / "out").exit_code == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["row-2.png", "x.png", "x_2.png"]


@pytest.mark.parametrize("shape", [(7, 5), (7, 5, 3)])
def test_eigenimages(tmp_path, shape):
    images = gallery(tmp_path / "a", shape)
    model = pcakit.fit(tmp_path / "a")
    ax = pcakit.plot.eigenimages(model, tmp_path / "a", row=6)
    tiles = {text.get_text(): image.get_array() for text, image in zip(ax.texts, ax.images, strict=False)}
    assert_allclose(tiles["mean"], images.mean(axis=0) / 255)
    assert_allclose(tiles["s5/10.png"], images[6] / 255)
    assert_allclose(tiles["11 components"], images[6] / 255, atol=1e-9)
    first = model.components[0].reshape(shape)
    assert_allclose(next(tile for name, tile in tiles.items() if "PC1 " in name), 0.5 + first / 2 / np.abs(first).max())
    plain = pcakit.fit(images.reshape(12, -1), 2)
    assert len(pcakit.plot.eigenimages(plain, image_shape=shape).images) == 3
    with pytest.raises(pcakit.InputError, match="shape="):
        pcakit.plot.eigenimages(plain)
    pcakit.report(model, tmp_path / "a", tmp_path / "report.html")
    assert "The eigenimages" in (tmp_path / "report.html").read_text()


def test_the_face_recognition_example(tmp_path, monkeypatch, capsys):
    gallery(tmp_path)
    monkeypatch.setattr(sys, "argv", ["faces.py", str(tmp_path), "-k", "3", "--folds", "2"])
    runpy.run_path(str(WINE.with_name("faces.py")), run_name="__main__")
    assert "12 images of 3 people: 100.0%" in capsys.readouterr().out


@needs_real_data
def test_orl_faces_match_r():
    answers, model = json.loads((REAL / "orl_faces.json").read_text()), pcakit.fit(REAL / "orl_faces", 10)
    scores = model.transform(REAL / "orl_faces")
    assert list(scores.index) == answers["rows"]
    assert_matches_r(model, scores, answers["pixels"], 1e-6)


def test_ten_bit_colour_is_not_cut_to_eight(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.ppm").write_bytes(b"P6 2 1 1023\n" + np.arange(900, 906, dtype=">u2").tobytes())
    with pytest.raises(pcakit.InputError, match="10-bit colour"):
        pcakit.fit(tmp_path)


def test_the_report_of_an_oblique_rotation_has_its_correlations(tmp_path):
    for at, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (12, 4, 4), "u1")):
        Image.fromarray(pixels).save(tmp_path / f"{at}.png")
    rotation = pcakit.stats.rotate(pcakit.fit(tmp_path, 3), "oblimin")
    pcakit.report(rotation, tmp_path, page := tmp_path / "r.html")
    assert "Correlations of the rotated components" in page.read_text("utf-8")
