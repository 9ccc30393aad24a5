"""Every pair of options that cannot go together, with the reason; and every option that needs another.

A *situation* maps the options in use to their values, and each `Fact` that is known to whether it holds. It may have
the command's own flags too.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pcakit._base import InputError, Message, option, option_value
from pcakit._options.table import FIT, OPTIONS, SCALINGS, SCAN, owned_by


class Fact(NamedTuple):
    """Of the data, the model or the function that the options are given to."""

    words: str


Situation = Mapping[Any, Any]

ANNOTATE = Fact("annotate")
ARRAY = Fact("an array")
BATCHES = Fact("batches of rows")
COVARIATE_VALUES = Fact("an array of covariates")
DASK = Fact("a Dask collection")
FITTED = Fact("a model or a covariance matrix")
FRAME = Fact("a frame")
GENOTYPES = Fact("genotypes")
JUDGED = Fact("a test for outliers")
MASKED = Fact("mask_var=")
OTHER_DATA = Fact("data that are not a .bed, .pgen, VCF or BCF file")
PARTIAL_FIT = Fact("partial_fit")
PREDICTION = Fact("the rules 'mle' and 'cv'")
RECALL = Fact("recall")
TURNED_MODEL = Fact("a rotated or aligned model")


class Use:
    """An option that is in use: with any value but its default, with one of these, or with one that passes a test."""

    def __init__(self, name: str, *values: Any, test: Callable[[Any], bool] | None = None) -> None:
        self.name, self.values, self.test = name, values, test

    def holds(self, situation: Situation) -> bool:
        value = situation.get(self.name)
        if value is None:
            return False
        if self.test is not None:
            return self.test(value)
        is_plain = isinstance(value, bool | int | float | str)
        if self.values:
            return is_plain and value in self.values
        if self.name not in OPTIONS:
            return value is not False
        row = OPTIONS[self.name]
        is_off = value is False and row.owner == FIT and row.default is None  # for `scan`, False overrides a guess
        return not is_plain or (value != row.default and not is_off)

    def words(self, situation: Situation) -> Message:
        value = situation.get(self.name)
        if self.values or isinstance(value, bool):
            return option_value(**{self.name: value})
        return option(self.name)


def _holds(condition: Use | Fact, situation: Situation) -> bool:
    return bool(situation.get(condition)) if isinstance(condition, Fact) else condition.holds(situation)


def _words(condition: Use | Fact, situation: Situation) -> str:
    return condition.words if isinstance(condition, Fact) else condition.words(situation)


class Clash(NamedTuple):
    first: Use
    second: Use | Fact
    reason: str
    remedy: str = "Leave one of them out."

    def is_broken(self, situation: Situation) -> bool:
        return self.first.holds(situation) and _holds(self.second, situation)

    def message(self, situation: Situation) -> Message:
        first, second = self.first.words(situation), _words(self.second, situation)
        return Message(first, " cannot go with ", second, f", since {self.reason}. ", self.remedy)


class Need(NamedTuple):
    first: Use
    any_of: tuple[Use | Fact, ...]
    purpose: str
    remedy: str

    def is_broken(self, situation: Situation) -> bool:
        """A fact that is not yet known may still turn out to hold."""
        may_hold = (isinstance(other, Fact) and other not in situation for other in self.any_of)
        holds = (_holds(other, situation) for other in self.any_of)
        return self.first.holds(situation) and not any(may_hold) and not any(holds)

    def message(self, situation: Situation) -> Message:
        return Message(self.first.words(situation), f" {self.purpose}. ", self.remedy)


def _each(names: list[str], second: Use | Fact, reason: str, remedy: str = "Leave it out.") -> list[Clash]:
    return [Clash(Use(name), second, reason, remedy) for name in names]


def _all_but(names: list[str], allowed: str) -> list[str]:
    """So that a new option is refused until it is known to work there."""
    return [name for name in names if name not in allowed.split()]


_CATEGORICAL, _PAIRWISE, _MATRIX = Use("categorical"), Use("missing", "pairwise"), Use("matrix")
_SCALED = Use("scale", test=lambda scale: scale is not False)
_OWN_SCALES = Use("scale", test=lambda scale: not isinstance(scale, bool | str))
_ESTIMATED = Use("missing", "iterative", "pairwise")
_OF_INDICATORS = "the categories' columns of 0 and 1 are prepared in a way of their own"
_OF_SMALL_GROUPS = "it would set their small groups aside"
_IN_PLINK = "PLINK's files hold the components as they were fitted"

CLASHES = (
    # Preparing.
    Clash(Use("clip"), _ESTIMATED, "the bounds would move with the estimates"),
    Clash(_PAIRWISE, Use("regress_out"), "each pair of variables would need covariates of its own"),
    Clash(_PAIRWISE, Use("center", False), "each covariance is about the means of its own rows"),
    Clash(_PAIRWISE, Use("solver", "gram", "krylov", "svd"), "it forms the covariance matrix itself"),
    Clash(Use("normalize", "clr", "vst"), Use("log1p"), "it takes the logarithm itself"),
    Clash(Use("normalize", "snv"), Use("log1p"), "it leaves negative values"),
    *(
        Clash(_CATEGORICAL, other, _OF_INDICATORS)
        for other in (
            Use("preset"),
            Use("normalize"),
            Use("top_variable"),
            Use("clip"),
            Use("center", False),
            _PAIRWISE,
            Use("missing", "low"),
            Use("scale", "binomial"),
            _OWN_SCALES,
        )
    ),
    Clash(Use("robust"), _CATEGORICAL, _OF_SMALL_GROUPS),
    Clash(Use("robust"), Use("regress_out"), _OF_SMALL_GROUPS),
    # Reading.
    Clash(Use("pivot"), Use("transpose", True), "it says itself what the rows are"),
    Clash(Use("pivot"), Use("id_column"), "it names the rows itself"),
    # The data.
    Clash(Use("missing", "low"), GENOTYPES, "a missing call is no low count", "Leave it out."),
    Clash(Use("robust"), GENOTYPES, "it would set small populations aside", "Find the outliers, and remove those."),
    Clash(
        Use("preset", "genotypes"),
        OTHER_DATA,
        "its filters need the variants' sites",
        "For allele counts in a table, use " + option_value(scale="binomial") + ".",
    ),
    Clash(
        Use("device", test=lambda device: not getattr(device, "is_host", device == "cpu")),
        DASK,
        "the workers fit it on their processors",
        "Leave it out.",
    ),
    Clash(Use("hold_out"), DASK, "the rows are not at hand", "Filter them first, as with index.isin."),
    *_each(
        ["hold_out", "preset"],
        COVARIATE_VALUES,
        "it leaves rows out",
        "Give the covariates as columns of the data, or in a sample sheet.",
    ),
    *(
        clash
        for holder in (ARRAY, BATCHES, DASK)
        for clash in _each(owned_by(SCAN), holder, "only files and frames in memory are scanned")
    ),
    *_each(
        _all_but(owned_by(SCAN), "transpose pivot ratings labels id_column take n_rows totals na keep remove"),
        FRAME,
        "it is for reading a file",
    ),
    Clash(Use("totals", True), FRAME, "it is for the end of a file", "Name the row with " + option("remove") + "."),
    # Functions that pass options on.
    Clash(_CATEGORICAL, ANNOTATE, "varm has room only for genes", "Use pcakit.fit."),
    *_each(["columns", "top_variable"], MASKED, "both choose the genes", "Give one of them."),
    Clash(
        Use("missing", "iterative", "pairwise", "low"),
        PARTIAL_FIT,
        "it needs all the rows at once",
        "Use fit, or missing='mean'.",
    ),
    Clash(_CATEGORICAL, RECALL, "that is of distances between rows of numbers"),
    Clash(_CATEGORICAL, PREDICTION, "the categories predict one another", "Use 'parallel'."),
    *_each(_all_but([*OPTIONS], "n_components random_state"), FITTED, "it applies to data"),
    # New rows.
    Clash(Use("unbiased"), Use("partial"), "it needs every column", "Add the absent columns, left blank."),
    Clash(Use("training"), Use("reference"), "those limits are for rows like the reference's own"),
    Clash(Use("outliers"), Use("partial"), "it needs every column of the model"),
    Clash(Use("plink_out"), TURNED_MODEL, "its components are fixed"),
    # The command.
    Clash(Use("scaling"), Use("scale", False), "one scales and the other does not", "Give one of them."),
    Clash(Use("scaling", *SCALINGS), Use("scale", True), "they scale differently", "Give one of them."),
    Clash(Use("align_to"), Use("rotate"), "each would turn the components its own way"),
    Clash(Use("align_to"), Use("plink_out"), _IN_PLINK),
    *_each(
        _all_but(owned_by(FIT), "n_components scale columns exclude random_state threads progress"),
        _MATRIX,
        "it needs rows",
    ),
    *_each(_all_but(owned_by(SCAN), "sep decimal encoding skip_rows na sheet cell_range"), _MATRIX, "it needs rows"),
    *_each(["scores", "outliers", "plink_out", "supplementary", "align_to", "scheduler"], _MATRIX, "it needs rows"),
    *_each(["plot", "report"], _MATRIX, "it needs rows", "Save a --model, and draw it with pcakit plot."),
    Clash(_MATRIX, RECALL, "that is measured on rows"),
    *_each(_all_but(owned_by(SCAN), "id_column sheet"), Use("scheduler"), "the workers read the files as they are"),
)

_GIVE_A_COUNT = "Give their number, as in " + option_value(top_variable=2000) + "."
NEEDS = (
    Need(Use("clip"), (_SCALED, GENOTYPES), "limits the scaled values", "It needs " + option_value(scale=True) + "."),
    Need(
        Use("pseudocount"),
        (Use("normalize", "clr"),),
        "is added before centred log-ratios are taken",
        "It needs " + option_value(normalize="clr") + ".",
    ),
    Need(Use("rank_by"), (Use("top_variable"),), "says how the most variable columns are chosen", _GIVE_A_COUNT),
    Need(
        Use("batch"),
        (Use("top_variable"),),
        "says how the most variable columns are chosen",
        _GIVE_A_COUNT + " To remove a batch's effect, use " + option("regress_out") + ".",
    ),
    Need(
        Use("protect"),
        (Use("regress_out"),),
        "keeps an effect while another is removed",
        "Name that one with " + option("regress_out") + ".",
    ),
    Need(
        Use("weight_kind"), (Use("weights"),), "says what the weights mean", "Give them with " + option("weights") + "."
    ),
    Need(Use("rotate"), (Use("k"), FITTED), "needs a count of components", "Give one with -k, such as -k 3."),
    Need(Use("kaiser", True, False), (Use("rotate"),), "is for a rotation", "Add one, such as --rotate varimax."),
    Need(Use("color"), (Use("plot"), Use("report")), "is for a figure", "Add --plot FILE or --report FILE."),
    Need(Use("vector_column"), (Use("scores"), Use("out")), "is for the scores", "Write them to a .parquet file."),
    Need(Use("fam"), (Use("plink_out"),), "gives the ids for an .eigenvec", "Add --plink-out PREFIX."),
    Need(Use("reference"), (JUDGED,), "sets the limits for outliers", "Add --outliers FILE."),
    Need(Use("n_samples"), (_MATRIX,), "is for a matrix", "Add --matrix covariance or --matrix correlation."),
)


def first_broken(situation: Situation) -> Clash | Need | None:
    """Only the rules of the options that are given are looked at, since a small fit would feel the others."""
    rules = (rule for name, value in situation.items() if value is not None for rule in _RULES.get(name, ()))
    return next((rule for rule in rules if rule.is_broken(situation)), None)


def refuse_clashes(situation: Situation) -> None:
    if rule := first_broken(situation):
        raise InputError(rule.message(situation))


def _by_first_option() -> dict[str, list[Clash | Need]]:
    rules: dict[str, list[Clash | Need]] = {}
    every_rule: list[Clash | Need] = [*CLASHES, *NEEDS]
    for rule in every_rule:
        rules.setdefault(rule.first.name, []).append(rule)
    return rules


_RULES = _by_first_option()
