"""The data behind the report's interactive parts, which `scripts/data.js` unpacks."""

import base64
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pcakit._base import Array, Floats, Positions, tuning
from pcakit._base.arithmetic import ratio
from pcakit._base.silence import silenced
from pcakit._model import Projection
from pcakit._pages import packed
from pcakit._report.study import Study
from pcakit.plot._canvas import PALETTE
from pcakit.plot._cloud import P_VALUE, T2, Cloud, Q
from pcakit.plot._coding import MAX_GROUPS, Coding, date_texts
from pcakit.plot._curve import curve_of
from pcakit.plot._images import Pictures
from pcakit.plot._variables import relative_sizes
from pcakit.plot._wording import short
from pcakit.stats._describe import categories

#: The most variables that the page lists, with their loadings.
MAX_LISTED = 10_000
#: Of those, the fewest and the most whose every value it holds.
_MIN_HELD, _MAX_HELD = 6, 60
#: Of the rest, a row keeps those that add most to its scores, those furthest off the components, and the most extreme.
_N_ALONG, _N_OFF, _N_EXTREME = 3, 2, 1
_LONGEST_TEXT = 200
#: The page holds this many rows, if there are so many, however large that makes it.
_MIN_ROWS = 1000
_MAX_THUMBNAILS = 2000
_THUMBNAIL_SIDE = 80


class View(NamedTuple):
    packed: str
    #: The rows that it holds.
    cloud: Cloud
    #: The number of variables whose every value it holds.
    n_held: int


def view_of(study: Study) -> View:
    """Packs as much of a study as `tuning.REPORTED_BYTES` allows. Variables give way before rows do."""
    variables = _Variables(study)
    thumbnails = _thumbnails(study)
    offered = {relation.coding.name: relation.coding for relation in study.relations}
    codings = [offered[name] if name in offered else Coding.of(series) for name, series in study.cloud.labels.items()]
    coloring = study.coloring

    def contents(cloud: Cloud, n_held: int) -> dict[str, Any]:
        among_all: Array = np.searchsorted(study.cloud.positions, cloud.positions)
        among_shown = np.searchsorted(study.shown.positions, cloud.positions)
        return {
            "components": study.basis.names[: len(cloud.components)],
            "axes": [study.basis.title(component) for component in cloud.components],
            "scores": _typed_rows(cloud.scores.T, "Float32"),
            "names": _texts(cloud.names(np.arange(len(cloud)))),
            "positions": _typed(cloud.positions + 1, "Float64") if len(cloud.components) == 1 else None,
            "labels": [_pack_label(coding, among_all, is_offered=coding.name in offered) for coding in codings],
            "opening": next((i for i, coding in enumerate(codings) if coding is coloring), None),
            "nMissing": _typed(variables.n_missing[among_shown], "Uint32"),
            "setAside": np.flatnonzero(study.is_set_aside[among_all]).tolist(),
            "tests": _pack_tests(cloud),
            "variables": _pack_variables(study, variables, among_shown, n_held),
            "thumbnails": [thumbnails[point] for point in among_shown] if thumbnails else None,
            "palette": PALETTE,
        }

    # A packed value takes about 5 bytes.
    cloud = study.shown
    n_held = min(len(variables.held), max(_MIN_HELD, int(tuning.REPORTED_BYTES / 5 / len(cloud))))
    while True:
        text = packed(_stamped_json(contents(cloud, n_held)))
        excess = len(text) - tuning.REPORTED_BYTES
        if excess <= 0 or len(cloud) <= _MIN_ROWS:
            return View(text, cloud, n_held)
        if n_held > _MIN_HELD:
            n_held = max(_MIN_HELD, n_held - 1 - int(excess / 4.8 / len(cloud)))
        else:
            n_fitting = int(0.95 * len(cloud) * tuning.REPORTED_BYTES / len(text))
            cloud = study.shown.thinned(max(_MIN_ROWS, n_fitting))


def _stamped_json(contents: dict[str, Any]) -> str:
    """JSON that begins with a checksum, by which a browser's history tells this page from another of the same name."""
    text = json.dumps(contents)
    return f'{{"stamp": {zlib.crc32(text.encode())}, {text.removeprefix("{")}'


def _typed(values: Any, element_type: str) -> dict[str, str]:
    """Numbers as one of JavaScript's typed arrays. Float32 gives way to Float64 where they near its limits."""
    if element_type == "Float32":
        largest = np.nanmax(np.abs(values), initial=0)
        if largest and not 1e-25 < largest < 1e30:
            element_type = "Float64"
    cells = np.ascontiguousarray(values, np.dtype(element_type.lower()).newbyteorder("<"))
    return {"typed": element_type, "bytes": base64.b64encode(cells.tobytes()).decode()}


def _typed_rows(matrix: Array, element_type: str) -> list[dict[str, str]]:
    return [_typed(row, element_type) for row in matrix]


def _texts(texts: Iterable[object]) -> list[str]:
    return [short(text, _LONGEST_TEXT) for text in texts]


def _measure_shown_rows(study: Study, projection: Projection, measure: Callable[[Floats], Floats]) -> Iterator[Floats]:
    """Passes over the table, and yields what `measure` makes of the prepared rows that the page shows, run by run."""
    for part in projection.parts():
        yield from projection.chosen_rows(part, study.shown.positions, measure)


class _Variables:
    """The variables that the page lists, and the prepared values that it holds for each shown row."""

    def __init__(self, study: Study) -> None:
        result = study.result
        loadings = study.basis.loadings[:, list(study.shown.components)]
        sizes = relative_sizes(loadings[:, : max(2, study.n_leading)]).max(axis=1)
        ranked = np.argsort(-sizes, kind="stable")
        #: The listed variables, in their own order. Below, a variable is a position among these.
        self.listed = np.sort(ranked[:MAX_LISTED])
        #: The variables whose every value is held, the leading ones first.
        self.held = np.searchsorted(self.listed, ranked[:_MAX_HELD])
        self._to_deviations = ratio(result.scale, result.training.deviation)[self.listed]
        self._components = result.components[: study.n_leading]
        projection = Projection(result, study.table)
        with silenced():  # the first pass has said it all
            runs = list(_measure_shown_rows(study, projection, self._measure))
        measures = np.concatenate(runs)
        self.n_missing = measures[:, 0]
        self.values = measures[:, 1 : 1 + len(self.held)]
        #: The few variables that matter most to each row, and its values in those.
        self.tops, self.top_values = np.split(measures[:, 1 + len(self.held) :], 2, axis=1)

    def _measure(self, z: Floats) -> Floats:
        """Each prepared row's count of gaps, held values, top variables and their values, side by side."""
        filled = np.nan_to_num(z)
        along = (filled @ self._components.T) @ self._components[:, self.listed]
        listed = z[:, self.listed]
        filled = filled[:, self.listed]
        # The first gap, if there is one, takes the place of one of the variables furthest off the components.
        is_gap = np.isnan(listed)
        rank_of_gap = np.where(is_gap.cumsum(axis=1) == 1, np.inf, 0)
        off = np.where(is_gap, rank_of_gap, np.abs(filled - along))
        deviations = np.abs(filled) * self._to_deviations
        tops = np.hstack([_largest(filled * along, _N_ALONG), _largest(off, _N_OFF), _largest(deviations, _N_EXTREME)])
        n_gaps = np.isnan(z).sum(axis=1)
        return np.column_stack([n_gaps, listed[:, self.held], tops, np.take_along_axis(listed, tops, axis=1)])


def _largest(sizes: Floats, count: int) -> Positions:
    """The columns of each row's largest sizes, in no order."""
    return np.argpartition(-sizes, min(count, sizes.shape[1]) - 1)[:, :count]


def _pack_variables(study: Study, variables: _Variables, points: Positions, n_held: int) -> dict[str, Any]:
    """What the page knows of the variables, with the values of the leading `n_held` at these shown points."""
    result = study.result
    steps = result.steps
    listed = variables.listed
    components = list(study.shown.components)
    held_in_order = np.argsort(variables.held[:n_held])
    holds_all = n_held >= len(result.mean)
    n_numbers = len(result.mean) - steps.n_indicators  # the categories come after them
    centres = []
    if steps.codes_categories:
        listed_categories = listed[listed >= n_numbers] - n_numbers
        mean_scores = categories(study.basis.public).to_numpy()[listed_categories]
        centres = _typed_rows(mean_scores.T[: len(components)], "Float32")
    directions, _ = study.basis.scoring(components)
    curve = curve_of(result)
    return {
        "names": _texts(result.layout.variable_name(int(variable)) for variable in listed),
        "places": None if curve is None else np.argsort(curve)[listed].tolist(),  # along their curve
        "nNumbers": int(np.searchsorted(listed, n_numbers)),
        "loadings": _typed_rows(study.basis.loadings[listed][:, components].T, "Float32"),
        "directions": _typed_rows(directions[:, listed], "Float32"),
        "centres": centres,
        # A prepared value z stands for mean + scale · z, which lies (that − usual) / deviation out.
        "mean": _typed(result.mean[listed], "Float64"),
        "scale": _typed(result.scale[listed], "Float64"),
        "usual": _typed(steps.fill_values[listed], "Float64"),
        "deviation": _typed(result.training.deviation[listed], "Float64"),
        "prepared": ", ".join(step.describe() for step in steps if not step.is_affine),
        "isAdjusted": bool(steps.rank),
        "held": variables.held[held_in_order].tolist(),
        "values": _typed_rows(variables.values[points][:, held_in_order].T, "Float32"),
        "tops": [] if holds_all else _typed_rows(variables.tops[points].T, "Uint16"),
        "topValues": [] if holds_all else _typed_rows(variables.top_values[points].T, "Float32"),
    }


def _pack_label(coding: Coding, points: Positions, is_offered: bool) -> dict[str, Any]:
    """A label at these points. If it is offered as a colouring, its groups get a legend."""
    label: dict[str, Any] = {"name": short(coding.name, _LONGEST_TEXT), "colors": is_offered}
    values = coding.values[points]
    if coding.groups is None:
        label["values"] = _typed(values, "Float64")
        label["dates"] = None
        if coding.is_date:
            label["dates"] = [None if text == "NaT" else text for text in date_texts(values)]
        return label
    # Only the groups that are present are listed. A gap is appended, so that gaps always come first among them.
    present, codes = np.unique(np.append(values, -1), return_inverse=True)
    codes = codes[:-1]
    label["values"] = _typed(codes - 1, "Int32")
    label["groups"] = _texts(coding.groups[group] for group in present[1:])
    if is_offered:
        reduced = coding.reduced(MAX_GROUPS)
        entry_of_code = np.zeros(len(present), int)
        entry_of_code[codes] = reduced.values[points]
        label["legend"] = {
            "groups": _texts(reduced.groups or ()),
            "colors": reduced.colors(),
            "of": entry_of_code.tolist(),
        }
    return label


def _pack_tests(cloud: Cloud) -> dict[str, Any] | None:
    if cloud.screen is None:
        return None
    flagged, n_sure = cloud.oddest()
    return {
        "t2": _typed(cloud.tests[:, T2], "Float32"),
        "q": _typed(cloud.tests[:, Q], "Float32"),
        "p": _typed(cloud.tests[:, P_VALUE], "Float32"),
        "flagged": flagged.tolist(),
        "drivers": [", ".join(_texts(cloud.screen.drivers(cloud.tests[point]))) for point in flagged],
        "nSure": n_sure,
    }


def _thumbnails(study: Study) -> list[str]:
    """The URL of a small picture of each shown row, if the rows are images and not too many."""
    if not study.is_of_images or len(study.shown) > _MAX_THUMBNAILS:
        return []
    pictures = Pictures(study.basis)
    projection = Projection(study.result, study.table)
    shape = pictures.thumbnails(np.zeros((1, len(study.result.mean))), _THUMBNAIL_SIDE).shape[1:]

    def flat_thumbnails(z: Floats) -> Array:
        return pictures.thumbnails(z, _THUMBNAIL_SIDE).reshape(len(z), np.prod(shape))

    with silenced():
        runs = _measure_shown_rows(study, projection, flat_thumbnails)
        return [_jpeg_url(pixels.astype("u1").reshape(shape)) for run in runs for pixels in run]


def _jpeg_url(image: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=60, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
