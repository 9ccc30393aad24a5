import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import QuadMesh
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import pcakit
from pcakit import plot
from pcakit.plot._canvas import GREY, PALETTE
from tests.helpers import HOSTILE, REFERENCE, WINE, command

WINES = pd.read_csv(WINE)
MODEL = pcakit.fit(WINES, 3, scale=True)
FIGURES = {
    "scree": lambda **ax: plot.scree(MODEL, **ax),
    "scores": lambda **ax: plot.scores(MODEL, WINE, color="cultivar", **ax),
    "biplot": lambda **ax: plot.biplot(MODEL, WINES, color="alcohol", shape="cultivar", **ax),
    "circle": lambda **ax: plot.correlation_circle(MODEL, **ax),
    "loadings": lambda **ax: plot.loadings(MODEL, **ax),
    "outliers": lambda **ax: plot.outliers(MODEL, WINES, **ax),
    "choose_k": lambda **ax: plot.choose_k(WINES, scale=True, **ax),
}


def drawn(ax):
    ax.figure.draw_without_rendering()
    return ax


def words(ax):
    return " ".join(" ".join(text.get_text() for text in ax.texts if text.get_visible()).split())


def names(ax):
    return [text for text in ax.texts if text.get_bbox_patch() and text.get_visible()]


@pytest.mark.parametrize("name", FIGURES)
def test_draws_on_the_given_axes_and_changes_nothing_else(name):
    before, ax = dict(matplotlib.rcParams.items()), Figure().add_subplot()
    assert drawn(FIGURES[name](ax=ax)) is ax
    assert ax.has_data()
    assert not pyplot.get_fignums()
    assert dict(matplotlib.rcParams.items()) == before


@pytest.mark.parametrize("name", FIGURES)
def test_nothing_is_clipped(name):
    figure = drawn(FIGURES[name]()).figure
    box = figure.get_tightbbox()
    assert (box.min >= 0).all()
    assert (box.max <= figure.get_size_inches()).all()


def test_scores_are_the_models_at_equal_scales():
    ax = plot.scores(MODEL, WINES, components=("PC3", 1), color="cultivar")
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("PC3 (11.1%)", "PC1 (36.2%)", 1)
    assert_allclose(ax.collections[0].get_offsets(), MODEL.transform(WINES)[["PC3", "PC1"]])
    colors = [to_hex(color).upper() for color in ax.collections[0].get_facecolors()]
    assert colors == [PALETTE["ABC".index(group)] for group in WINES.cultivar]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list("ABC")


def test_an_ellipse_holds_95_percent_of_a_normal_group():
    x = np.random.default_rng(0).standard_normal((8000, 2)) @ [[2, 1], [0, 0.5]]
    x[4000:] = x[4000:, ::-1] + 9
    ax = plot.scores(model := pcakit.fit(x), x, color=np.arange(8000) // 4000)
    for ellipse, group in zip(ax.patches, np.split(model.transform(x), 2), strict=True):
        radii = np.hypot(*ellipse.get_patch_transform().inverted().transform(group).T)
        assert np.mean(radii < 1) == pytest.approx(0.95, abs=0.012)


def test_labels_stay_with_their_rows_when_some_are_dropped(tmp_path, streamed):
    table = WINES.copy()
    table.loc[::7, "ash"] = np.nan
    table.to_csv(path := tmp_path / "gaps.csv", sep=";", decimal=",", index=False)
    model = pcakit.fit(path, 2, scale=True, missing="drop", exclude="hue")
    for color, column in (("hue", "hue"), ("alcohol", "alcohol"), (table.hue.to_list(), "hue")):
        with pytest.warns(pcakit.DataWarning):
            ax = plot.scores(model, path, color=color)
        values = table.dropna()[column].to_numpy()
        expected = matplotlib.colormaps["viridis"]((values - values.min()) / np.ptp(values))
        assert_allclose(ax.collections[0].get_facecolors()[:, :3], expected[:, :3], atol=0.02)
        assert "Without 26 rows" in words(ax)


def test_many_groups_and_gaps_turn_grey():
    labels = [None] * 8 + ["big"] * 70 + [f"s{i // 2}" for i in range(100)]
    ax = plot.scores(MODEL, WINES, color=labels)
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend[:4] + legend[-2:] == ["big", "s0", "s1", "s2", "12 others", "(missing)"]
    assert sum(len(points.get_offsets()) for points in ax.collections) == 178
    assert to_hex(ax.get_legend().legend_handles[-2].get_color()).upper() == GREY


def test_names_do_not_overlap_at_any_size():
    path = REFERENCE / "usarrests.csv"
    ax = plot.biplot(pcakit.fit(path, scale=True), path)
    for size in ((7, 6), (2.5, 2.5)):
        ax.figure.set_size_inches(size)
        boxes = [Text.get_window_extent(text) for text in names(drawn(ax))]
        assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
        assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)
        assert len(boxes) == 54 if size == (7, 6) else f"No room for {54 - len(boxes)} names" in words(ax)


def test_arrows_and_bars_are_the_correlations_and_loadings():
    unscaled = pcakit.fit(WINES, 2)
    tips = {text.get_text(): text.xy for text in names(plot.correlation_circle(unscaled))}
    scores = unscaled.transform(WINES)
    assert_allclose(tips["hue"], [WINES.hue.corr(scores.PC1), WINES.hue.corr(scores.PC2)])
    ax = plot.loadings(MODEL, components=2, top=5)
    bars = {label.get_text(): bar.get_width() for label, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert bars == pytest.approx(MODEL.loadings.PC2[MODEL.loadings.PC2.abs().nlargest(5).index].to_dict())
    assert "leading 5 of 13 variables" in words(ax)
    ax = plot.biplot(MODEL, WINES)
    stretch = float(words(ax).split("× ")[1].split(". ")[0])
    assert_allclose({t.get_text(): t.xy for t in names(ax)}["ash"], stretch * MODEL.loadings.loc["ash"][:2])


def test_a_spectrum_is_drawn_as_lines_over_its_wavelengths():
    noise = np.random.default_rng(0).standard_normal((30, 40))
    model = pcakit.fit(pd.DataFrame(noise, columns=[f"{400 + 5 * i} nm" for i in range(40)]), 2)
    line = plot.loadings(model).lines[1]
    assert_allclose(line.get_xydata(), np.column_stack([400 + 5 * np.arange(40), model.loadings.PC1]))
    assert plot.loadings(pcakit.fit(pd.DataFrame(noise).add_prefix("gene"), 2)).patches
    assert not plot.loadings(pcakit.fit(noise.cumsum(axis=1), 2)).patches


def test_scree_outliers_and_choice_show_the_statistics():
    ax = plot.scree(MODEL)
    assert_allclose(
        [bar.get_height() for bar in ax.patches], pcakit.fit(WINES, 10, scale=True).explained_variance_ratio
    )
    assert_allclose(ax.lines[0].get_ydata(), MODEL.explained_variance_ratio.cumsum())
    verdicts, ax = pcakit.stats.outliers(MODEL, WINES), plot.outliers(MODEL, WINES)
    assert_allclose(ax.collections[1].get_offsets(), verdicts[verdicts.outlier][["t2", "q"]])
    assert names(ax)[0].get_text() == f"row {verdicts.p_value.idxmin()}"
    for method in ("kaiser", "mle", "cv"):
        found = pcakit.stats.choose_k(WINES, method, scale=True)
        assert plot.choose_k(found).get_legend().get_texts()[-1].get_text() == f"{method}: k = {found.k}"


@pytest.mark.parametrize("color", [None, "group", "x0"])
def test_many_rows_become_density(color, tune):
    tune(plotted_rows=35_000)
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((60_000, 3)) * [3, 2, 1]).add_prefix("x")
    table["group"] = np.where(table.x0 > 0, "right", "left")
    ax = drawn(plot.scores(pcakit.fit(table), table, color=color))
    assert isinstance(ax.collections[0], QuadMesh)
    assert "The density of 35,000 rows. A sample of 60,000 rows." in words(ax)


def test_names_stay_text():
    table = WINES.iloc[::10, : len(HOSTILE)].set_axis(HOSTILE, axis=1)
    table.index = [f"{name}{i}" for i, name in zip(range(18), itertools.cycle(HOSTILE))]
    table[r"$\bad{$"] = (HOSTILE * 18)[:18]
    model = pcakit.fit(table, 2, scale=True)
    for ax in (plot.biplot(model, table, color=r"$\bad{$"), plot.loadings(model), plot.correlation_circle(model)):
        shown = {text.get_text() for text in drawn(ax).findobj(Text) if not text.get_parse_math()}
        assert {"$x$", "_hidden", "</script>"} <= shown
    assert "<script>" not in pcakit.fit(table.assign(**{"<script>": "a"}))._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"components": (0, 1)}, "numbered from 1"),
        ({"components": (1, 1)}, "2 different"),
        ({"components": (1, 4)}, "cannot show PC4"),
        ({"color": "cultivr"}, "Did you mean 'cultivar'"),
        ({"color": [1, 2]}, "each of the 178 rows"),
        ({"shape": "alcohol"}, "8 markers"),
    ],
)
def test_bad_options_leave_no_figure(options, message):
    with pytest.raises(pcakit.InputError, match=message):
        plot.scores(MODEL, WINES, **options)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
@pytest.mark.sampled
def test_the_overview(tmp_path, kind, start):
    path = tmp_path / f"wine.{kind}"
    assert command("fit", WINE, "--scale", "-k", 1, "--plot", path, "--color", "hue").exit_code == 0
    assert path.read_bytes().startswith(start)
    assert kind != "svg" or "PC2 (19.2%)" in path.read_text()


def test_a_bad_figure_flag_writes_nothing(tmp_path):
    scores = ("--scores", tmp_path / "scores.csv")
    assert ".png, .svg or .pdf" in command("fit", WINE, *scores, "--plot", tmp_path / "wine.bmp").stderr
    assert "--color: there is no" in command("fit", WINE, *scores, "--plot", tmp_path / "a.png", "--color", "x").stderr
    assert command("fit", WINE, *scores, "--color", "cultivar").exit_code == 2
    assert not list(tmp_path.iterdir())


def test_a_model_shows_its_variances_and_notes():
    for shown in (repr(MODEL), MODEL._repr_html_()):
        assert all(part in shown for part in ("3 components of 178 rows", "4.7059", "55.4%", "cultivar"))
    assert "3 more in summary()" in repr(pcakit.fit(WINES))


def entries(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_series_is_matched_by_its_index():
    expected = plot.scores(MODEL, WINES, color="cultivar").collections[0].get_facecolors()
    assert_allclose(plot.scores(MODEL, WINES, color=WINES.cultivar[::-1]).collections[0].get_facecolors(), expected)
    for wrong, message in ((WINES.cultivar[1:], "lacks '0'"), (pd.concat([WINES.cultivar] * 2), "has repeats")):
        with pytest.raises(pcakit.InputError, match=message):
            plot.scores(MODEL, WINES, color=wrong)
    path = REFERENCE / "usarrests.csv"
    model, values = pcakit.fit(path, scale=True), pd.read_csv(path, index_col=0).iloc[:, 0]
    by_name, by_position = (plot.scores(model, path, color=own) for own in (values[::-1], values.to_numpy()))
    assert_allclose(by_name.collections[0].get_facecolors(), by_position.collections[0].get_facecolors())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.to_datetime(["2024-03-01", "2024-01-01"]), ["2024-01-01", "2024-03-01"]),
        ([True, False], ["False", "True"]),
        (pd.Categorical(["high", "low", None], ["low", "mid", "high"], ordered=True), ["low", "high", "(missing)"]),
        (pd.Categorical(range(12)), list(map(str, range(12)))),
        ([2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)]),
        (
            [f"Patients treated with {dose} mg for twelve weeks" for dose in (10, 20, 50)],
            [f"Patients …{dose} mg for twelve weeks" for dose in (10, 20, 50)],
        ),
    ],
)
def test_groups_read_as_they_were_given(values, expected):
    table = WINES.assign(label=pd.Series(values).iloc[np.arange(178) % len(values)].array)
    for color in ("label", table.label):
        assert entries(plot.scores(MODEL, table, color=color)) == expected


def test_a_boolean_variable_and_many_dates():
    table = WINES.assign(strong=WINES.alcohol > 13, day=pd.date_range("2024-01-01", periods=178))
    assert entries(plot.scores(pcakit.fit(table, 2, scale=True), table, color="strong")) == ["False", "True"]
    for color in ("day", table.day.astype(str)):
        bar = drawn(plot.scores(MODEL, table, color=color)).figure.axes[1]
        assert "2024-03" in [label.get_text() for label in bar.get_yticklabels()]


@pytest.mark.parametrize("name", ["usarrests", "decathlon"])
def test_names_leave_the_points_clear(name):
    path = REFERENCE / f"{name}.csv"
    ax = drawn(plot.biplot(pcakit.fit(path, scale=True), path))
    points = ax.transData.transform(ax.collections[0].get_offsets())
    covering = [text for text in names(ax) if Text.get_window_extent(text).padded(3).count_contains(points)]
    assert len(covering) <= 2
    assert not any(text.get_bbox_patch().get_alpha() for text in covering)


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize("k", [1, 3, 13])
def test_the_scree_legend_is_clear_of_the_curve(layout, k):
    ax = drawn(plot.scree(pcakit.fit(WINES, k, scale=True), ax=Figure((4, 3), layout=layout).add_subplot()))
    assert not ax.get_legend().get_window_extent().overlaps(ax.lines[0].get_window_extent())


def test_several_axes_are_refused_and_cosines_are_captioned():
    with pytest.raises(pcakit.InputError, match="one Matplotlib Axes"):
        plot.scree(MODEL, ax=Figure().subplots(2))
    model = pcakit.fit(WINES, 2, center=False)
    ax, scores = plot.correlation_circle(model), model.transform(WINES).PC1
    assert "cosines, not correlations" in words(ax)
    cosine = WINES.hue @ scores / np.linalg.norm(WINES.hue) / np.linalg.norm(scores)
    assert {text.get_text(): text.xy for text in names(ax)}["hue"][0] == pytest.approx(cosine)


@pytest.mark.parametrize("inches", [2.5, 3.5, 7])
def test_a_name_stays_by_its_arrow_or_is_counted(inches):
    ax = Figure((inches, inches * 0.8), layout="constrained").add_subplot()
    shown = names(drawn(plot.biplot(MODEL, WINES, color="cultivar", ax=ax)))
    for name in shown:
        box, tip = name.get_window_extent(), ax.transData.transform(name.xy)
        assert np.hypot(*(np.clip(tip, box.min, box.max) - tip)) <= 20 * ax.figure.dpi / 72
    assert len(shown) == 13 or f"No room for {13 - len(shown)} name" in words(ax)
    assert len(shown) >= (6 if inches < 3 else 10)


def test_line_loadings_keep_their_names():
    terms = ["1M", "3M", "$6M$", "1Y", "2Y", "5Y", "10Y", "30Y"]
    model = pcakit.fit(WINES.iloc[:, :8].set_axis(terms, axis=1), 2, scale=True)
    labels = drawn(plot.loadings(model, kind="lines")).get_xticklabels()
    assert [own.get_text().replace("\\", "") for own in labels] == terms


def test_figures_of_a_rotation():
    rotation = pcakit.stats.rotate(MODEL, "oblimin")
    scores, ax = rotation.transform(WINES), plot.biplot(rotation, WINES, components=("RC3", 1))
    assert_allclose(ax.collections[0].get_offsets(), scores[["RC3", "RC1"]])
    assert ax.get_xlabel().startswith("RC3 (")
    tips = {own.get_text(): own.xy for own in names(plot.correlation_circle(rotation))}
    assert_allclose(tips["hue"], scores[["RC1", "RC2"]].corrwith(WINES.hue))


@pytest.mark.parametrize(
    "kind",
    [
        "scree",
        "biplot ROWS --color cultivar --components 1,3",
        "loadings --rotate varimax",
        "choose-k",
        "contributions ROWS --row 9",
    ],
)
@pytest.mark.sampled
def test_the_command_writes_one_figure_with_real_fonts(kind, tmp_path):
    MODEL.save(tmp_path / "m")
    kind, *rest = kind.replace("ROWS", str(WINE)).split()
    result = command("plot", kind, tmp_path / "m", *rest, "-o", tmp_path / "f.pdf", "--size", "3.5x3")
    pdf = (tmp_path / "f.pdf").read_bytes()
    assert (result.stderr, b"/MediaBox [ 0 0 252 216 ]" in pdf, b"Type3" in pdf) == ("", True, False)


def test_our_own_figures_embed_real_fonts_and_the_command_checks_its_flags(tmp_path):
    plot.scree(MODEL).figure.savefig(tmp_path / "f.pdf")
    assert b"Type3" not in (tmp_path / "f.pdf").read_bytes()
    for flags, said in (
        ("scores", "needs a file"),
        ("scree --color x", "does not apply"),
        ("scree --size 0x9", "inches"),
    ):
        kind, *rest = flags.split()
        result = command("plot", kind, "m", "-o", tmp_path / "f.png", *rest)
        assert (result.exit_code, said in result.stderr) == (2, True)


@pytest.mark.filterwarnings("always::pcakit.DataWarning")
def test_the_advice_on_training_rows_works_on_the_command(tmp_path):
    np.save(rows := tmp_path / "x.npy", x := np.random.default_rng(0).standard_normal((40, 300)))
    pcakit.fit(x, 3).save(model := tmp_path / "m.pca")
    assert "Use --training." in command("plot", "outliers", model, rows, "-o", tmp_path / "a.svg").stderr
    followed = command("plot", "outliers", model, rows, "-o", tmp_path / "a.svg", "--training")
    assert (followed.exit_code, followed.stderr) == (0, "")
