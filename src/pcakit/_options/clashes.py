"""Every pair of options that cannot go together, with the reason; and every option that needs another.

A *situation* maps the options in use to their values, and each `Fact` that is known to whether it holds. It may have
the command's own flags too.

To add a rule, give it a row in `CLASHES` or in `NEEDS`. Of an option's rules that are broken, the first is reported.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pcakit._base import InputError, Message, option, option_value
from pcakit._options.table import FIT, OPTIONS, SCALINGS, SCAN, owned_by


class Fact(NamedTuple):
    """Something that may be true of the data, the model or the function that the options are given to."""

    #: What a refusal calls it.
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
ROLLING = Fact("rolling")
TURNED_MODEL = Fact("a rotated or aligned model")


class Use:
    """The condition that an option is in use.

    `Use("clip")` holds for any value but the default, `Use("missing", "low", "drop")` for those values, and
    `Use("scale", test=...)` for any value that passes the test.
    """

    def __init__(self, name: str, *values: Any, test: Callable[[Any], bool] | None = None) -> None:
        self.name = name
        self.values = values
        self.test = test

    def holds(self, situation: Situation) -> bool:
        value = situation.get(self.name)
        if value is None:
            return False
        if self.test is not None:
            return self.test(value)
        is_scalar = isinstance(value, bool | int | float | str)  # an array could not be compared
        if self.values:
            return is_scalar and value in self.values
        if self.name not in OPTIONS:  # one of the command's own flags
            return value is not False
        if not is_scalar:
            return True
        row = OPTIONS[self.name]
        is_off = value is False and row.owner == FIT and row.default is None  # for `scan`, False overrides a guess
        return value != row.default and not is_off

    def words(self, situation: Situation) -> Message:
        """The option as a refusal names it: with its value, if that is what matters."""
        value = situation.get(self.name)
        if self.values or isinstance(value, bool):
            return option_value(**{self.name: value})
        return option(self.name)


Condition = Use | Fact


def _holds(condition: Condition, situation: Situation) -> bool:
    if isinstance(condition, Fact):
        return bool(situation.get(condition))
    return condition.holds(situation)


def _words(condition: Condition, situation: Situation) -> str:
    if isinstance(condition, Fact):
        return condition.words
    return condition.words(situation)


class Clash(NamedTuple):
    """A rule against two things at once. It reads "{first} cannot go with {second}, since {reason}. {remedy}"."""

    first: Use
    second: Condition
    reason: str
    remedy: str = "Leave one of them out."

    def is_broken(self, situation: Situation) -> bool:
        return self.first.holds(situation) and _holds(self.second, situation)

    def message(self, situation: Situation) -> Message:
        first = self.first.words(situation)
        second = _words(self.second, situation)
        return Message(first, " cannot go with ", second, f", since {self.reason}. ", self.remedy)


class Need(NamedTuple):
    """A rule that an option needs at least one of some conditions. It reads "{first} {purpose}. {remedy}"."""

    first: Use
    any_of: Sequence[Condition]
    purpose: str
    remedy: str

    def is_broken(self, situation: Situation) -> bool:
        if not self.first.holds(situation):
            return False
        # A fact that is not yet known may still turn out to hold.
        if any(isinstance(needed, Fact) and needed not in situation for needed in self.any_of):
            return False
        return not any(_holds(needed, situation) for needed in self.any_of)

    def message(self, situation: Situation) -> Message:
        return Message(self.first.words(situation), f" {self.purpose}. ", self.remedy)


def _each(names: list[str], *, against: Condition, reason: str, remedy: str = "Leave it out.") -> list[Clash]:
    """A clash between each of the named options and one condition."""
    return [Clash(Use(name), against, reason=reason, remedy=remedy) for name in names]


def _all_of(names: Iterable[str], *, but: str) -> list[str]:
    """The names, less those that `but` lists between spaces. So a new option is refused until it is known to work."""
    allowed = but.split()
    return [name for name in names if name not in allowed]


_CATEGORICAL = Use("categorical")
_PAIRWISE = Use("missing", "pairwise")
_MATRIX = Use("matrix")
_SCALED = Use("scale", test=lambda scale: scale is not False)
_VECTOR_OF_SCALES = Use("scale", test=lambda scale: not isinstance(scale, bool | str))
#: The device is a `Device` once it has been checked, and before that whatever the user gave.
_OFF_THE_HOST = Use("device", test=lambda device: not getattr(device, "is_host", device == "cpu"))

_NOT_WITH_CATEGORIES = (
    Use("preset"),
    Use("normalize"),
    Use("derivative"),
    Use("top_variable"),
    Use("clip"),
    Use("center", False),
    _PAIRWISE,
    Use("missing", "low"),
    Use("scale", "binomial"),
    _VECTOR_OF_SCALES,
)
_PREPARED_APART = "the categories' columns of 0 and 1 are prepared in a way of their own"
_SMALL_GROUPS_LOST = "it would set their small groups aside"
_NOT_SCANNED = "only files and frames in memory are scanned"
_NEEDS_ROWS = "it needs rows"

CLASHES = (
    # Preparing.
    Clash(Use("clip"), Use("missing", "iterative", "pairwise"), reason="the bounds would move with the estimates"),
    Clash(_PAIRWISE, Use("regress_out"), reason="each pair of variables would need covariates of its own"),
    Clash(_PAIRWISE, Use("center", False), reason="each covariance is about the means of its own rows"),
    Clash(_PAIRWISE, Use("solver", "gram", "krylov", "svd"), reason="it forms the covariance matrix itself"),
    Clash(Use("normalize", "clr", "vst"), Use("log1p"), reason="it takes the logarithm itself"),
    Clash(Use("normalize", "snv"), Use("log1p"), reason="it leaves negative values"),
    Clash(Use("derivative"), Use("missing", "low"), reason="a slope that is not known need not be low"),
    Clash(Use("derivative"), Use("rank_by", "dispersion", "vst"), reason="that ranks counts, and not their slopes"),
    Clash(Use("derivative"), Use("scale", "binomial"), reason="that is for counts of alleles"),
    *(Clash(_CATEGORICAL, use, reason=_PREPARED_APART) for use in _NOT_WITH_CATEGORIES),
    Clash(Use("robust"), _CATEGORICAL, reason=_SMALL_GROUPS_LOST),
    Clash(Use("robust"), Use("regress_out"), reason=_SMALL_GROUPS_LOST),
    # Reading.
    Clash(Use("pivot"), Use("transpose", True), reason="it says itself what the rows are"),
    Clash(Use("pivot"), Use("id_column"), reason="it names the rows itself"),
    # The data.
    Clash(Use("missing", "low"), GENOTYPES, reason="a missing call is no low count", remedy="Leave it out."),
    Clash(Use("derivative"), GENOTYPES, reason="neighbouring variants lie on no curve", remedy="Leave it out."),
    Clash(
        Use("robust"),
        GENOTYPES,
        reason="it would set small populations aside",
        remedy="Find the outliers, and remove those.",
    ),
    Clash(
        Use("preset", "genotypes"),
        OTHER_DATA,
        reason="its filters need the variants' sites",
        remedy="For allele counts in a table, use " + option_value(scale="binomial") + ".",
    ),
    Clash(_OFF_THE_HOST, DASK, reason="the workers fit it on their processors", remedy="Leave it out."),
    Clash(Use("hold_out"), DASK, reason="the rows are not at hand", remedy="Filter them first, as with index.isin."),
    *_each(
        ["hold_out", "preset"],
        against=COVARIATE_VALUES,
        reason="it leaves rows out",
        remedy="Give the covariates as columns of the data, or in a sample sheet.",
    ),
    *_each(owned_by(SCAN), against=ARRAY, reason=_NOT_SCANNED),
    *_each(owned_by(SCAN), against=BATCHES, reason=_NOT_SCANNED),
    *_each(owned_by(SCAN), against=DASK, reason=_NOT_SCANNED),
    *_each(
        _all_of(owned_by(SCAN), but="transpose pivot ratings labels id_column take n_rows totals na keep remove"),
        against=FRAME,
        reason="it is for reading a file",
    ),
    Clash(
        Use("totals", True),
        FRAME,
        reason="it is for the end of a file",
        remedy="Name the row with " + option("remove") + ".",
    ),
    # Functions that pass options on.
    Clash(_CATEGORICAL, ANNOTATE, reason="varm has room only for genes", remedy="Use pcakit.fit."),
    *_each(["columns", "top_variable"], against=MASKED, reason="both choose the genes", remedy="Give one of them."),
    Clash(
        Use("missing", "iterative", "pairwise", "low"),
        PARTIAL_FIT,
        reason="it needs all the rows at once",
        remedy="Use fit, or missing='mean'.",
    ),
    Clash(_CATEGORICAL, RECALL, reason="that is of distances between rows of numbers"),
    Clash(_CATEGORICAL, ROLLING, reason="a window may lack some of the categories", remedy="Leave it out."),
    Clash(_CATEGORICAL, PREDICTION, reason="the categories predict one another", remedy="Use 'parallel'."),
    *_each(_all_of(OPTIONS, but="n_components random_state"), against=FITTED, reason="it applies to data"),
    # New rows.
    Clash(
        Use("unbiased"), Use("partial"), reason="it needs every column", remedy="Add the absent columns, left blank."
    ),
    Clash(Use("training"), Use("reference"), reason="those limits are for rows like the reference's own"),
    Clash(Use("outliers"), Use("partial"), reason="it needs every column of the model"),
    Clash(Use("plink_out"), TURNED_MODEL, reason="its components are fixed"),
    # The command.
    Clash(Use("scaling"), Use("scale", False), reason="one scales and the other does not", remedy="Give one of them."),
    Clash(Use("scaling", *SCALINGS), Use("scale", True), reason="they scale differently", remedy="Give one of them."),
    Clash(Use("align_to"), Use("rotate"), reason="each would turn the components its own way"),
    Clash(Use("align_to"), Use("plink_out"), reason="PLINK's files hold the components as they were fitted"),
    *_each(
        _all_of(owned_by(FIT), but="n_components scale columns exclude random_state threads progress"),
        against=_MATRIX,
        reason=_NEEDS_ROWS,
    ),
    *_each(
        _all_of(owned_by(SCAN), but="sep decimal encoding skip_rows na sheet cell_range"),
        against=_MATRIX,
        reason=_NEEDS_ROWS,
    ),
    *_each(
        ["scores", "outliers", "plink_out", "supplementary", "align_to", "scheduler"],
        against=_MATRIX,
        reason=_NEEDS_ROWS,
    ),
    *_each(
        ["plot", "report"], against=_MATRIX, reason=_NEEDS_ROWS, remedy="Save a --model, and draw it with pcakit plot."
    ),
    Clash(_MATRIX, RECALL, reason="that is measured on rows"),
    *_each(
        _all_of(owned_by(SCAN), but="id_column sheet"),
        against=Use("scheduler"),
        reason="the workers read the files as they are",
    ),
)

_GIVE_A_COUNT = "Give their number, as in " + option_value(top_variable=2000) + "."
NEEDS = (
    # Preparing.
    Need(
        Use("clip"),
        any_of=[_SCALED, GENOTYPES],
        purpose="limits the scaled values",
        remedy="It needs " + option_value(scale=True) + ".",
    ),
    Need(
        Use("pseudocount"),
        any_of=[Use("normalize", "clr")],
        purpose="is added before centred log-ratios are taken",
        remedy="It needs " + option_value(normalize="clr") + ".",
    ),
    Need(
        Use("rank_by"),
        any_of=[Use("top_variable")],
        purpose="says how the most variable columns are chosen",
        remedy=_GIVE_A_COUNT,
    ),
    Need(
        Use("batch"),
        any_of=[Use("top_variable")],
        purpose="says how the most variable columns are chosen",
        remedy=_GIVE_A_COUNT + " To remove a batch's effect, use " + option("regress_out") + ".",
    ),
    Need(
        Use("protect"),
        any_of=[Use("regress_out")],
        purpose="keeps an effect while another is removed",
        remedy="Name that one with " + option("regress_out") + ".",
    ),
    Need(
        Use("weight_kind"),
        any_of=[Use("weights")],
        purpose="says what the weights mean",
        remedy="Give them with " + option("weights") + ".",
    ),
    # The command.
    Need(
        Use("rotate"),
        any_of=[Use("k"), FITTED],
        purpose="needs a count of components",
        remedy="Give one with -k, such as -k 3.",
    ),
    Need(
        Use("kaiser", True, False),
        any_of=[Use("rotate")],
        purpose="is for a rotation",
        remedy="Add one, such as --rotate varimax.",
    ),
    Need(
        Use("color"),
        any_of=[Use("plot"), Use("report")],
        purpose="is for a figure",
        remedy="Add --plot FILE or --report FILE.",
    ),
    Need(
        Use("vector_column"),
        any_of=[Use("scores"), Use("out")],
        purpose="is for the scores",
        remedy="Write them to a .parquet file.",
    ),
    Need(
        Use("fam"),
        any_of=[Use("plink_out")],
        purpose="gives the ids for an .eigenvec",
        remedy="Add --plink-out PREFIX.",
    ),
    Need(Use("reference"), any_of=[JUDGED], purpose="sets the limits for outliers", remedy="Add --outliers FILE."),
    Need(
        Use("n_samples"),
        any_of=[_MATRIX],
        purpose="is for a matrix",
        remedy="Add --matrix covariance or --matrix correlation.",
    ),
)


def first_broken(situation: Situation) -> Clash | Need | None:
    """The first rule that a situation breaks, if there is any."""
    # Only the rules of the options that are given are looked at, since a small fit would feel the others.
    for name, value in situation.items():
        if value is None:
            continue
        for rule in _RULES.get(name, ()):
            if rule.is_broken(situation):
                return rule
    return None


def refuse_clashes(situation: Situation) -> None:
    """Raises an `InputError` if a situation breaks any rule."""
    if rule := first_broken(situation):
        raise InputError(rule.message(situation))


def _by_first_option() -> dict[str, list[Clash | Need]]:
    """Every rule, under the name of the option that its refusal starts with."""
    rules: dict[str, list[Clash | Need]] = {}
    every_rule: list[Clash | Need] = [*CLASHES, *NEEDS]
    for rule in every_rule:
        rules.setdefault(rule.first.name, []).append(rule)
    return rules


_RULES = _by_first_option()
