"""`--details`: what a methods section needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pcakit import stats
from pcakit._base import InputError, counted
from pcakit._base.arithmetic import ratio
from pcakit._cli.display import for_terminal
from pcakit._cli.fit.arguments import FitFlags
from pcakit._cli.fit.solution import Solution
from pcakit._model import Model, Result, Turned, as_public
from pcakit._model.spectrum import with_all_components
from pcakit.stats._adequacy import MAX_VARIABLES, Adequacy
from pcakit.stats._choose_k import Choice, choose_from_result

#: What each method of choosing the count sets beside the eigenvalues.
_EVIDENCE = {
    "parallel": "the 95th percentile of noise (parallel analysis)",
    "kaiser": "their mean (Kaiser's rule)",
    "gavish-donoho": "the Gavish–Donoho threshold",
    "mle": "Minka's log evidence for as many components",
    "cv": "the held-out error with as many components",
}
#: What is said after a test's n, for each kind of weights.
_SOURCE_OF_N = {None: "", "counts": " (the weights are counts)", "relative": " (the weights are relative)"}

#: The names of a table's rows are padded to no more than this many characters.
_MAX_NAME_WIDTH = 40


def check_size(n_variables: int) -> None:
    if n_variables > MAX_VARIABLES:
        raise InputError(
            f"--details is for up to {MAX_VARIABLES:,} variables, and there are {n_variables:,}. Use --loadings FILE."
        )


@dataclass(frozen=True)
class Details:
    """The tests and the whole tables of a fit, which can be given as lines or as JSON."""

    adequacy: Adequacy | str  # or why there is none
    choice: Choice
    #: All the eigenvalues. The last column is the evidence of `choice`.
    eigenvalues: pd.DataFrame
    loadings: pd.DataFrame
    communalities: "pd.Series[float]"
    #: The correlations of the components, after an oblique rotation.
    correlations: pd.DataFrame | None
    categories: pd.DataFrame | None
    weight_kind: str | None
    #: The method of any rotation, and whether it had Kaiser's normalisation.
    rotate: str | None
    kaiser: bool

    @classmethod
    def of(cls, solution: Solution, rotation: Turned | None, flags: FitFlags, seed: int) -> "Details":
        result = solution.result
        whole = with_all_components(result)
        if whole is None:
            whole = solution.fit_all()
        adequacy = _adequacy_or_reason(whole)
        n_eigenvalues = max(result.n_components, int(np.count_nonzero(whole.explained_variance)))
        choice = _with_all_evidence(solution.choice, whole, n_eigenvalues, seed)
        shown_model = as_public(rotation or result)
        return cls(
            adequacy=adequacy,
            choice=choice,
            eigenvalues=_eigenvalue_table(whole, choice, n_eigenvalues),
            loadings=shown_model.loadings,
            communalities=_communalities(result),
            correlations=_oblique_correlations(rotation),
            categories=stats.categories(shown_model) if result.steps.codes_categories else None,
            weight_kind=_weight_kind(result),
            rotate=flags.rotate,
            kaiser=flags.kaiser is not False,
        )

    def lines(self) -> list[str]:
        return [
            *self._lines_on_adequacy(),
            *self._lines_on_eigenvalues(),
            *self._lines_on_rotation(),
            *self._lines_on_loadings(),
            *self._lines_on_correlations(),
            *self._lines_on_categories(),
        ]

    def _lines_on_adequacy(self) -> list[str]:
        if not isinstance(self.adequacy, Adequacy):
            return ["", self.adequacy] if self.categories is None else []
        test = self.adequacy.bartlett
        if test:
            p_value = f"= {test.p_value:.3f}" if test.p_value >= 0.001 else "< 0.001"
            outcome = f"χ²({test.df:,}) = {test.statistic:,.1f}, p {p_value}"
        else:
            outcome = "needs --n-samples"
        return [
            "",
            f"Sampling adequacy (Kaiser–Meyer–Olkin): {self.adequacy.kmo:.3f}",
            self._with_n(f"Bartlett's test of sphericity: {outcome}", self.adequacy.n),
        ]

    def _lines_on_eigenvalues(self) -> list[str]:
        verdict = self._with_n(f"which keeps {counted(self.choice.k, 'component')}", self.choice.n)
        title = f"All eigenvalues, and {_EVIDENCE[self.choice.method]}, {verdict}"
        frame = self.eigenvalues.rename(columns={"cumulative_share": "total"})
        return ["", title, *_as_lines(frame, ["#.5g", ".1%", ".1%", "#.5g"])]

    def _lines_on_rotation(self) -> list[str]:
        if not self.rotate:
            return []
        preposition = "with" if self.kaiser else "without"
        return ["", f"Rotation: {self.rotate}, {preposition} Kaiser's normalisation"]

    def _lines_on_loadings(self) -> list[str]:
        frame = self.loadings.assign(communality=self.communalities)
        if isinstance(self.adequacy, Adequacy):
            frame["KMO"] = self.adequacy.msa
        suits_three_decimals = 0.1 < np.abs(self.loadings.to_numpy()).max() < 1000
        loading_format = ".3f" if suits_three_decimals else "#.4g"
        formats = [loading_format] * self.loadings.shape[1] + [".3f", ".3f"]
        title = "Loadings" if self.correlations is None else "Loadings (the pattern)"
        return ["", title, *_as_lines(frame, formats)]

    def _lines_on_correlations(self) -> list[str]:
        if self.correlations is None:
            return []
        formats = [".3f"] * len(self.correlations)
        return ["", "Correlations of the components", *_as_lines(self.correlations, formats)]

    def _lines_on_categories(self) -> list[str]:
        if self.categories is None:
            return []
        frame = self.categories.set_axis([f"{name}={level}" for name, level in self.categories.index])
        return ["", "Categories: the mean score of their rows", *_as_lines(frame, [".3f"] * frame.shape[1])]

    def _with_n(self, text: str, n: float | None) -> str:
        """The text of a test, followed by the number of observations that it took, if that is known."""
        if n is None:
            return text
        size = f"{n:,.1f}".removesuffix(".0")
        return f"{text}, with n = {size}{_SOURCE_OF_N[self.weight_kind]}"

    def as_json(self) -> dict[str, Any]:
        evidence = self.eigenvalues.iloc[:, -1]
        rule = {"method": self.choice.method, "k": self.choice.k, "n": self.choice.n, evidence.name: _listed(evidence)}
        return {
            **self._adequacy_as_json(),
            "eigenvalues": _listed(self.eigenvalues["variance"]),
            "rule": rule,
            "weight_kind": self.weight_kind,
            "rotation": {"method": self.rotate, "kaiser": self.kaiser} if self.rotate else None,
            "communalities": _listed(self.communalities),
            "components": list(self.loadings.columns),
            "loadings": _listed(self.loadings),
            "component_correlations": None if self.correlations is None else _listed(self.correlations),
            "categories": self._categories_as_json(),
        }

    def _adequacy_as_json(self) -> dict[str, Any]:
        adequacy = self.adequacy
        if not isinstance(adequacy, Adequacy):
            return {"kmo": None, "msa": None, "bartlett": None}
        bartlett = None
        if adequacy.bartlett:
            bartlett = adequacy.bartlett._asdict() | {"n": adequacy.n}
        return {"kmo": adequacy.kmo, "msa": _listed(adequacy.msa), "bartlett": bartlett}

    def _categories_as_json(self) -> list[dict[str, Any]]:
        if self.categories is None:
            return []
        return [
            {"variable": variable, "category": category, "coordinates": coordinates}
            for (variable, category), coordinates in zip(self.categories.index, _listed(self.categories), strict=True)
        ]


def _adequacy_or_reason(whole: Result) -> Adequacy | str:
    try:
        return stats.adequacy(Model(whole))
    except InputError as error:
        return for_terminal(error)


def _with_all_evidence(choice: Choice | None, whole: Result, n_eigenvalues: int, seed: int) -> Choice:
    """A choice of the count with evidence on every eigenvalue, by the user's method or else by a usual one.

    Cross-validation needs the rows, so its evidence stays as it is.
    """
    if choice is None:
        return choose_from_result(whole, "parallel" if whole.n_samples else "kaiser", seed)
    if choice.method != "cv" and len(choice.evidence) < n_eigenvalues:
        return choose_from_result(whole, choice.method, seed)
    return choice


def _eigenvalue_table(whole: Result, choice: Choice, n_eigenvalues: int) -> pd.DataFrame:
    frame = Model(whole).summary().drop(columns="std").iloc[:n_eigenvalues]
    evidence = choice.evidence.iloc[:, -1].reindex(range(1, n_eigenvalues + 1))
    frame[choice.evidence.columns[-1]] = evidence.to_numpy()
    return frame


def _communalities(result: Result) -> "pd.Series[float]":
    """The share of each variable's variance that the components keep."""
    kept_variance = np.square(result.loading_matrix()).sum(axis=1)
    return pd.Series(ratio(kept_variance, result.training.variance), result.layout.variable_index("variable"))


def _oblique_correlations(rotation: Turned | None) -> pd.DataFrame | None:
    """The correlations of the rotated components, or None if they are uncorrelated."""
    if rotation is None:
        return None
    correlations = rotation.correlations
    is_orthogonal = np.allclose(correlations, np.eye(len(correlations)), rtol=0, atol=1e-9)
    return None if is_orthogonal else correlations


def _weight_kind(result: Result) -> str | None:
    if not result.training.weighted:
        return None
    return "relative" if result.training.is_relative else "counts"


def _listed(values: Any) -> Any:
    """The numbers as nested lists, with None for NaN, which JSON lacks."""
    numbers = np.asarray(values)
    return np.where(np.isnan(numbers), np.array(None), numbers).tolist()


def _as_lines(frame: pd.DataFrame, formats: list[str]) -> list[str]:
    """A table as text, with each column in its number format and aligned on the right. NaN is left blank."""
    columns = []
    for name, number_format in zip(frame.columns, formats, strict=False):
        numbers = ["" if np.isnan(value) else format(value, f"z{number_format}") for value in frame[name]]
        cells = [str(name), *numbers]
        width = max(map(len, cells)) + 2
        columns.append([cell.rjust(width) for cell in cells])

    row_names = ["", *map(str, frame.index)]
    name_width = min(_MAX_NAME_WIDTH, max(map(len, row_names)))
    return [name.ljust(name_width) + "".join(row).rstrip() for name, *row in zip(row_names, *columns, strict=True)]
