"""The arguments of `pcakit fit`, sorted by what they are for, and checked before any data are read."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from pcakit._base import InputError, choice, probability, whole_number
from pcakit._cli.turning import check_rotation
from pcakit._cli.values import parsed_count
from pcakit._job import K_METHODS, Options
from pcakit._options.clashes import FITTED, PREDICTION, RECALL, Situation, refuse_clashes
from pcakit._options.table import SCALINGS


@dataclass(frozen=True)
class FitFlags:
    """The flags that the command acts on itself. The others are options of `pcakit.fit` or of `pcakit.scan`."""

    files: list[str]
    k: str | None
    as_json: bool
    details: bool
    matrix: str | None
    n_samples: int | None
    scores: str | None
    vector_column: str | None
    loadings: str | None
    model: str | None
    plot: str | None
    report: str | None
    color: str | None
    plink_out: str | None
    fam: str | None
    unbiased: bool
    supplementary: str | None
    outliers: str | None
    alpha: float
    rotate: str | None
    kaiser: bool | None
    align_to: str | None
    scheduler: str | None
    scaling: str | None
    progress: bool | None

    def __post_init__(self) -> None:
        probability("alpha", self.alpha)
        check_rotation(self.rotate)
        if self.scaling is not None:
            choice("scaling", self.scaling, ("unit", *SCALINGS))
        if any(name in ("-", "") for name in self.output_names):
            raise InputError("Each output of fit needs a file's name. Its summary goes to standard output.")
        if self.matrix is not None:
            choice("--matrix", self.matrix, ("covariance", "correlation"))
        if self.scheduler == "":
            raise InputError("--scheduler takes an address. Give one, or leave it out.")
        if self.n_samples is not None:
            whole_number("n_samples", self.n_samples, 2)

    @property
    def output_names(self) -> list[str | None]:
        return [
            self.loadings,
            self.model,
            self.scores,
            self.outliers,
            self.plot,
            self.report,
            self.plink_out,
            self.supplementary,
        ]

    @property
    def has_figures(self) -> bool:
        return bool(self.plot or self.report)

    @property
    def recall(self) -> float | None:
        """The share in `-k recall:0.95`, or None for any other `-k`."""
        if self.k is None or not self.k.startswith("recall"):
            return None
        if match := re.fullmatch(r"recall:(0?\.\d*[1-9]\d*)", self.k):
            return float(match[1])
        raise InputError(f"-k {self.k} needs a share between 0 and 1, as in -k recall:0.95.")

    @property
    def count_method(self) -> str | None:
        """The method that is to choose the number of components, if `-k` names one."""
        return self.k if self.k in K_METHODS or self.recall else None

    @property
    def situation(self) -> Situation:
        """These flags, and the facts that follow from them, for the table of clashes."""
        facts = {FITTED: False, PREDICTION: self.k in ("mle", "cv"), RECALL: bool(self.recall)}
        return {**asdict(self), **facts}


class Arguments(NamedTuple):
    flags: FitFlags
    #: The options of `pcakit.scan`.
    reading: dict[str, Any]
    #: The options of `pcakit.fit`. Lists of names are split only once the table's columns are known.
    keywords: dict[str, Any]
    #: Those keywords, checked.
    options: Options


def checked_arguments(reading: dict[str, Any], values: dict[str, Any]) -> Arguments:
    """Sorts the flags' values into the command's and those for `pcakit.fit`, and refuses any that are wrong."""
    flag_names = [field.name for field in fields(FitFlags)]
    flag_values: dict[str, Any] = {name: values.get(name) for name in flag_names}
    flags = FitFlags(**flag_values)
    fit_options = {name: value for name, value in values.items() if name not in flag_names}

    situation = {**flags.situation, **reading}
    refuse_clashes({**situation, "scale": fit_options.get("scale")})
    keywords = _as_keywords(fit_options, flags)
    options = Options.of(situation, **keywords)
    return Arguments(flags=flags, reading=reading, keywords=keywords, options=options)


def _as_keywords(fit_options: dict[str, Any], flags: FitFlags) -> dict[str, Any]:
    """The options as `pcakit.fit` takes them, where the command spells their values in another way."""
    keywords = dict(fit_options)
    keywords["n_components"] = None if flags.count_method else parsed_count(flags.k)

    if flags.scaling == "unit":
        keywords["scale"] = True
    elif flags.scaling is not None:
        keywords["scale"] = flags.scaling

    if "" in keywords.get("categorical", ()):  # the flag alone
        if len(keywords["categorical"]) > 1:
            raise InputError("--categorical takes either columns, or none for all the text ones. Give it one way.")
        keywords["categorical"] = True

    if "dim" in keywords:
        names = [name.strip() for text in keywords["dim"] for name in text.split(",")]
        keywords["dim"] = tuple(int(name) if re.fullmatch(r"-?\d+", name) else name for name in names)

    if keywords.get("column_weights") == "none":
        keywords["column_weights"] = False
    elif "column_weights" in keywords:
        with suppress(ValueError):  # then it is a word
            keywords["column_weights"] = tuple(float(weight) for weight in keywords["column_weights"].split(","))

    if keywords.get("normalize") == "none":
        keywords["normalize"] = None
    elif "normalize" in keywords:
        with suppress(ValueError):  # then it names a method, and not a total
            keywords["normalize"] = float(keywords["normalize"])
    return keywords
