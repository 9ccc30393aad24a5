"""The data behind the report's interactive parts, which `scripts/data.js` unpacks."""

import base64
import io
import json
import zlib
from typing import Any

import numpy as np
from PIL import Image

from pcakit._base import Array, Floats, Positions, tuning
from pcakit._base.silence import silenced
from pcakit._model import Projection
from pcakit._pages import packed
from pcakit._report.study import Study
from pcakit.plot._canvas import PALETTE, short
from pcakit.plot._cloud import P_VALUE, T2, Cloud, Q
from pcakit.plot._coding import MOST_GROUPS, Coding, date_texts
from pcakit.plot._images import Pictures
from pcakit.stats._common import ratio
from pcakit.stats._describe import categories

#: Variables whose loadings the page holds; those whose every value it holds, and the fewest of those.
MOST_LISTED, MOST_HELD, _LEAST_HELD = 10_000, 60, 6
#: Of the rest, a row keeps those that add most to its scores, those furthest off the components, and the most extreme.
_N_ALONG, _N_OFF = 3, 2
_LONGEST_TEXT, _LEAST_ROWS = 200, 1000
_MOST_THUMBNAILS, _THUMBNAIL_SIDE = 2000, 80


def _typed(values: Any, kind: str) -> dict[str, str]:
    """As one of JavaScript's typed arrays."""
    if kind == "Float32" and (top := np.nanmax(np.abs(values), initial=0)) and not 1e-25 < top < 1e30:
        kind = "Float64"
    cells = np.ascontiguousarray(values, np.dtype(kind.lower()).newbyteorder("<"))
    return {"typed": kind, "bytes": base64.b64encode(cells.tobytes()).decode()}


def _texts(texts: Any) -> list[str]:
    return [short(own, _LONGEST_TEXT) for own in texts]


class _Variables:
    """Those that the page lists, the leading ones first, with the shown rows' prepared values."""

    def __init__(self, study: Study) -> None:
        model, cloud = study.model, study.shown
        loadings = study.basis.loadings[:, list(cloud.components)]
        # Each component gets its own leading variables.
        leading = np.abs(loadings[:, : max(2, study.n_leading)])
        order = np.argsort(-(leading / np.maximum(leading.max(axis=0), 1e-300)).max(axis=1), kind="stable")
        self.listed = np.sort(order[:MOST_LISTED])
        self.held = np.searchsorted(self.listed, order[:MOST_HELD])
        self._to_deviations = ratio(model.scale, model.training.deviation)[self.listed]
        self._components, projection = model.components[: study.n_leading], Projection(model, study.table)
        with silenced():  # the first pass has said it all
            runs = [
                own for part in projection.parts() for own in projection.chosen_rows(part, cloud.positions, self._of)
            ]
        found = np.concatenate(runs)
        self.n_missing, self.values = found[:, 0], found[:, 1 : 1 + len(self.held)]
        self.tops, self.top_values = np.split(found[:, 1 + len(self.held) :], 2, axis=1)

    def _of(self, z: Floats) -> Floats:
        filled = np.nan_to_num(z)
        along = (filled @ self._components.T) @ self._components[:, self.listed]
        filled, own = filled[:, self.listed], z[:, self.listed]
        # The first missing value, if there is one, takes the place of one of those.
        off = np.where(gaps := np.isnan(own), np.where(gaps.cumsum(axis=1) == 1, np.inf, 0), np.abs(filled - along))
        parts = (filled * along, _N_ALONG), (off, _N_OFF), (np.abs(filled) * self._to_deviations, 1)
        tops = np.hstack([np.argpartition(-sizes, min(count, own.shape[1]) - 1)[:, :count] for sizes, count in parts])
        return np.column_stack([np.isnan(z).sum(axis=1), own[:, self.held], tops, np.take_along_axis(own, tops, 1)])


def _of_variables(study: Study, found: _Variables, points: Positions, n_held: int) -> dict[str, Any]:
    model, listed, components = study.model, found.listed, list(study.shown.components)
    steps, is_whole = model.steps, n_held >= len(model.mean)
    held = np.argsort(found.held[:n_held])
    n_numbers = len(model.mean) - steps.n_indicators
    centres: Any = (
        categories(study.basis.public).to_numpy()[listed[listed >= n_numbers] - n_numbers]
        if steps.codes_categories
        else []
    )
    return {
        "names": _texts(model.layout.variable_name(int(own)) for own in listed),
        "nNumbers": int(np.searchsorted(listed, n_numbers)),
        "loadings": [_typed(own, "Float32") for own in study.basis.loadings[listed][:, components].T],
        "directions": [_typed(own, "Float32") for own in study.basis.scoring(components)[0][:, listed]],
        "centres": [_typed(own, "Float32") for own in np.transpose(centres)[: len(components)]],
        # A prepared value z stands for mean + scale · z, which lies (that − usual) / deviation out.
        "mean": _typed(model.mean[listed], "Float64"),
        "scale": _typed(model.scale[listed], "Float64"),
        "usual": _typed(steps.fill_values[listed], "Float64"),
        "deviation": _typed(model.training.deviation[listed], "Float64"),
        "prepared": ", ".join(own.describe() for own in steps if not own.is_affine),
        "isAdjusted": bool(steps.rank),
        "held": found.held[held].tolist(),
        "values": [_typed(own, "Float32") for own in found.values[points][:, held].T],
        "tops": [] if is_whole else [_typed(own, "Uint16") for own in found.tops[points].T],
        "topValues": [] if is_whole else [_typed(own, "Float32") for own in found.top_values[points].T],
    }


def _label(coding: Coding, points: Positions, colors: bool) -> dict[str, Any]:
    """`colors` says whether it is offered as a colouring."""
    label, values = {"name": short(coding.name, _LONGEST_TEXT), "colors": colors}, coding.values[points]
    if coding.groups is None:
        dates = [None if text == "NaT" else text for text in date_texts(values)] if coding.is_date else None
        return label | {"values": _typed(values, "Float64"), "dates": dates}
    present, codes = np.unique(np.append(values, -1), return_inverse=True)
    label |= {"values": _typed(codes[:-1] - 1, "Int32"), "groups": _texts(coding.groups[own] for own in present[1:])}
    if not colors:
        return label
    reduced, of_group = coding.reduced(MOST_GROUPS), np.zeros(len(present), int)
    of_group[codes[:-1]] = reduced.values[points]
    return label | {
        "legend": {"groups": _texts(reduced.groups or ()), "colors": reduced.colors(), "of": of_group.tolist()}
    }


def _of_tests(cloud: Cloud) -> dict[str, Any] | None:
    if cloud.screen is None:
        return None
    odd, n_sure = cloud.oddest()
    return {
        "t2": _typed(cloud.tests[:, T2], "Float32"),
        "q": _typed(cloud.tests[:, Q], "Float32"),
        "p": _typed(cloud.tests[:, P_VALUE], "Float32"),
        "flagged": odd.tolist(),
        "drivers": [", ".join(_texts(cloud.screen.drivers(cloud.tests[own]))) for own in odd],
        "nSure": n_sure,
    }


def _thumbnails(study: Study) -> list[str]:
    """Of each shown row, as URLs."""
    if not study.of_images or len(study.shown) > _MOST_THUMBNAILS:
        return []
    pictures, projection = Pictures(study.basis), Projection(study.model, study.table)
    shape = pictures.small(np.zeros((1, len(study.model.mean))), _THUMBNAIL_SIDE).shape[1:]

    def flat(z: Floats) -> Array:
        return pictures.small(z, _THUMBNAIL_SIDE).reshape(len(z), np.prod(shape))

    def as_url(pixels: Array) -> str:
        Image.fromarray(pixels.astype("u1").reshape(shape)).save(
            file := io.BytesIO(), "jpeg", quality=60, optimize=True
        )
        return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"

    with silenced():
        runs = (own for part in projection.parts() for own in projection.chosen_rows(part, study.shown.positions, flat))
        return [as_url(row) for own in runs for row in own]


def view_of(study: Study) -> tuple[str, Cloud, int]:
    """Packed; and the rows and the count of variables that it holds. Variables give way before rows do."""
    whole, found, thumbnails = study.shown, _Variables(study), _thumbnails(study)
    offered = {own.coding.name: own.coding for own in study.relations}
    codings = [offered.get(name) or Coding.of(series) for name, series in study.cloud.labels.items()]
    cloud, n_held = whole, min(len(found.held), max(_LEAST_HELD, int(tuning.REPORTED_BYTES / 5 / len(whole))))
    while True:
        points: Array = np.searchsorted(study.cloud.positions, cloud.positions)
        among_shown = np.searchsorted(whole.positions, cloud.positions)
        view = {
            "components": study.basis.names[: len(cloud.components)],
            "axes": list(map(study.basis.title, cloud.components)),
            "scores": [_typed(own, "Float32") for own in cloud.scores.T],
            "names": _texts(cloud.names(np.arange(len(cloud)))),
            "positions": _typed(cloud.positions + 1, "Float64") if len(cloud.components) == 1 else None,
            "labels": [_label(own, points, own.name in offered) for own in codings],
            "opening": next((at for at, own in enumerate(codings) if own is study.coloring), None),
            "nMissing": _typed(found.n_missing[among_shown], "Uint32"),
            "setAside": np.flatnonzero(study.is_set_aside[points]).tolist(),
            "tests": _of_tests(cloud),
            "variables": _of_variables(study, found, among_shown, n_held),
            "thumbnails": [thumbnails[own] for own in among_shown] if thumbnails else None,
            "palette": PALETTE,
        }
        # By the stamp, a browser's history tells this page from an earlier one of the same name.
        text = packed(f'{{"stamp": {zlib.crc32((text := json.dumps(view)).encode())}, {text[1:]}')
        if (excess := len(text) - tuning.REPORTED_BYTES) <= 0 or len(cloud) <= _LEAST_ROWS:
            return text, cloud, n_held
        if n_held > _LEAST_HELD:
            n_held = max(_LEAST_HELD, n_held - 1 - int(excess / 4.8 / len(cloud)))
        else:
            cloud = whole.thinned(max(_LEAST_ROWS, int(0.95 * len(cloud) * tuning.REPORTED_BYTES / len(text))))
