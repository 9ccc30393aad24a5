"""`--details`: what a methods section needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pcakit import stats
from pcakit._base import InputError, counted
from pcakit._cli.display import for_terminal
from pcakit._model import Model, Result, Turned, as_public
from pcakit.stats._adequacy import MOST_VARIABLES, Adequacy
from pcakit.stats._choose_k import Choice, choose_from
from pcakit.stats._common import ratio, with_all_components

_EVIDENCE = {
    "parallel": "the 95th percentile of noise (parallel analysis)",
    "kaiser": "their mean (Kaiser's rule)",
    "gavish-donoho": "the Gavish–Donoho threshold",
    "mle": "Minka's log evidence for as many components",
    "cv": "the held-out error with as many components",
}
_SOURCE_OF_N = {None: "", "counts": " (the weights are counts)", "relative": " (the weights are relative)"}


def _weight_kind(model: Result) -> str | None:
    if not model.training.weighted:
        return None
    return "relative" if model.training.is_relative else "counts"


def check_size(n_variables: int) -> None:
    if n_variables > MOST_VARIABLES:
        raise InputError(
            f"--details is for up to {MOST_VARIABLES:,} variables, and there are {n_variables:,}. Use --loadings FILE."
        )


@dataclass(frozen=True)
class Details:
    adequacy: Adequacy | str  # or why there is none
    choice: Choice
    eigenvalues: pd.DataFrame
    loadings: pd.DataFrame
    communalities: "pd.Series[float]"
    correlations: pd.DataFrame | None
    categories: pd.DataFrame | None
    weight_kind: str | None
    #: The method of any rotation, and whether it had Kaiser's normalisation.
    rotate: str | None = None
    kaiser: bool = True

    @classmethod
    def of(
        cls, model: Result, rotation: Turned | None, choice: Choice | None, fit_all: Callable[[], Result], seed: int
    ) -> "Details":
        whole = with_all_components(model) or fit_all()
        try:
            adequacy: Adequacy | str = stats.adequacy(Model(whole))
        except InputError as error:
            adequacy = for_terminal(error)
        count = max(model.n_components, int(np.count_nonzero(whole.explained_variance)))
        if choice is None or (choice.method != "cv" and len(choice.evidence) < count):
            choice = choose_from(whole, choice.method if choice else "parallel" if whole.n_samples else "kaiser", seed)
        eigenvalues = Model(whole).summary().drop(columns="std").iloc[:count]
        eigenvalues[choice.evidence.columns[-1]] = choice.evidence.iloc[:, -1].reindex(range(1, count + 1)).to_numpy()
        shared = ratio(np.square(model.loading_matrix()).sum(axis=1), model.training.variance)
        correlations = rotation.correlations if rotation else None
        is_oblique = correlations is not None and not np.allclose(correlations, np.eye(len(correlations)), 0, 1e-9)
        return cls(
            adequacy,
            choice,
            eigenvalues,
            as_public(rotation or model).loadings,
            pd.Series(shared, model.layout.variable_index("variable")),
            correlations if is_oblique else None,
            stats.categories(as_public(rotation or model)) if model.steps.codes_categories else None,
            _weight_kind(model),
        )

    def _with_n(self, said: str, n: float | None) -> str:
        if n is None:
            return said
        size = f"{n:,.1f}".removesuffix(".0")
        return f"{said}, with n = {size}{_SOURCE_OF_N[self.weight_kind]}"

    def lines(self) -> list[str]:
        variables, lines = self.loadings.assign(communality=self.communalities), []
        if isinstance(self.adequacy, Adequacy):
            variables["KMO"], test = self.adequacy.msa, self.adequacy.bartlett
            lines = ["", f"Sampling adequacy (Kaiser–Meyer–Olkin): {self.adequacy.kmo:.3f}"]
            p_value = test and (f"= {test.p_value:.3f}" if test.p_value >= 0.001 else "< 0.001")
            found = f"χ²({test.df:,}) = {test.statistic:,.1f}, p {p_value}" if test else "needs --n-samples"
            lines.append(self._with_n(f"Bartlett's test of sphericity: {found}", self.adequacy.n))
        elif self.categories is None:
            lines = ["", self.adequacy]
        kept = self._with_n(f"which keeps {counted(self.choice.k, 'component')}", self.choice.n)
        lines += ["", f"All eigenvalues, and {_EVIDENCE[self.choice.method]}, {kept}"]
        table = self.eigenvalues.rename(columns={"cumulative_share": "total"})
        lines += _table(table, ["#.5g", ".1%", ".1%", "#.5g"])
        style = ".3f" if 0.1 < np.abs(self.loadings.to_numpy()).max() < 1000 else "#.4g"
        if self.rotate:
            lines += ["", f"Rotation: {self.rotate}, {'with' if self.kaiser else 'without'} Kaiser's normalisation"]
        lines += ["", "Loadings" + " (the pattern)" * (self.correlations is not None)]
        lines += _table(variables, [style] * self.loadings.shape[1] + [".3f"] * 2)
        if self.correlations is not None:
            lines += [
                "",
                "Correlations of the components",
                *_table(self.correlations, [".3f"] * len(self.correlations)),
            ]
        if self.categories is not None:
            table = self.categories.set_axis([f"{name}={level}" for name, level in self.categories.index])
            lines += ["", "Categories: the mean score of their rows", *_table(table, [".3f"] * table.shape[1])]
        return lines

    def as_json(self) -> dict[str, Any]:
        def plain(values: Any) -> Any:
            return np.where(np.isnan(numbers := np.asarray(values)), np.array(None), numbers).tolist()

        adequacy = self.adequacy if isinstance(self.adequacy, Adequacy) else None
        categories = [] if self.categories is None else zip(self.categories.index, plain(self.categories), strict=True)
        return {
            "kmo": adequacy and adequacy.kmo,
            "msa": adequacy and plain(adequacy.msa),
            "bartlett": adequacy and adequacy.bartlett and adequacy.bartlett._asdict() | {"n": adequacy.n},
            "eigenvalues": plain(self.eigenvalues["variance"]),
            "rule": {"method": self.choice.method, "k": self.choice.k, "n": self.choice.n}
            | {self.eigenvalues.columns[-1]: plain(self.eigenvalues.iloc[:, -1])},
            "weight_kind": self.weight_kind,
            "rotation": self.rotate and {"method": self.rotate, "kaiser": self.kaiser},
            "communalities": plain(self.communalities),
            "components": list(self.loadings.columns),
            "loadings": plain(self.loadings),
            "component_correlations": None if self.correlations is None else plain(self.correlations),
            "categories": [{"variable": name, "category": own, "coordinates": row} for (name, own), row in categories],
        }


def _table(frame: pd.DataFrame, styles: list[str]) -> list[str]:
    columns = [
        [str(name), *("" if np.isnan(value) else format(value, f"z{style}") for value in frame[name])]
        for name, style in zip(frame.columns, styles, strict=False)
    ]
    names, widths = ["", *map(str, frame.index)], [max(map(len, own)) + 2 for own in columns]
    width = min(40, max(map(len, names)))
    rows = zip(names, *columns, strict=True)
    return [f"{name:<{width}}" + "".join(map(str.rjust, cells, widths)).rstrip() for name, *cells in rows]
