"""Every option of `fit` and `scan`: its name, owner, check, flag and help.

An option needs a row here, and its place in the signature and the docstring of its owner.
"""

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

Owner = Literal["fit", "scan"]
FIT: Owner = "fit"
SCAN: Owner = "scan"

#: The panels of the help.
OUTPUT = "Writing files"
READ = "Reading the file (guessed if not given)"
GENOTYPES = "Filtering genotypes"
PREPARE = "Preparing the data"
SOLVE = "Solving"

MISSING = ("mean", "drop", "iterative", "pairwise", "low", "error")
NORMALISATIONS = ("median", "ratios", "vst", "clr", "l2", "snv")
PRESETS = ("single-cell", "bulk-rna", "proteomics", "genotypes")
RANKINGS = ("variance", "dispersion", "vst")
SCALINGS = ("pareto", "binomial")
SOLVERS = ("auto", "covariance", "gram", "krylov", "svd")
WEIGHT_KINDS = ("counts", "relative")

_WITH_ROWS = ("fit", "transform", "plot", "monitor")
_WITH_TABLE = (*_WITH_ROWS, "explain")


class Check:
    """A function of `checks.py`, with its limits. It is named, since that module needs NumPy and the help does not."""

    def __init__(self, function: str, *limits: Any) -> None:
        self.function, self.limits = function, limits

    def __call__(self, name: str, value: Any) -> Any:
        return _function(self.function)(name, value, *self.limits)


@cache
def _function(name: str) -> Callable[..., Any]:
    return pkgutil.resolve_name(f"pcakit._options.checks:{name}")  # type: ignore[no-any-return]


class Flag(NamedTuple):
    panel: str | None
    kind: Any  # to which the command converts its text
    metavar: str
    help: str
    #: Unless it is the option's name with hyphens.
    spellings: tuple[str, ...] = ()


class Option(NamedTuple):
    name: str
    owner: Owner
    #: It returns the value in its standard form, or refuses it.
    check: Check
    flag: Flag
    default: Any = None
    #: Those that have its flag.
    commands: tuple[str, ...] = ("fit",)


def _switch(panel: str | None, text: str, *spellings: str) -> Flag:
    return Flag(panel, bool, " ", text, spellings)


def _of_fit(name: str, check: Check, flag: Flag, default: Any = None, also: tuple[str, ...] = ()) -> Option:
    return Option(name, FIT, check, flag, default, ("fit", *also))


def _of_scan(name: str, check: Check, flag: Flag, commands: tuple[str, ...] = _WITH_TABLE) -> Option:
    return Option(name, SCAN, check, flag, None, commands)


def _of_variants(name: str, check: Check, flag: Flag) -> Option:
    """It chooses the variants of a fit, and a model has chosen its own."""
    return _of_scan(name, check, flag, ("fit",))


_FLAG, _COLUMNS, _COVARIATES, _ROWS = Check("flag"), Check("columns"), Check("covariates"), Check("texts")
_MISSING_CALLS = Check("share", "a share of missing calls from 0 to 1")
_NAMES = list[str]

_ROWS_OF_TABLE = (
    _of_fit(
        "n_components",
        Check("count"),
        Flag(
            None,
            str,
            "K",
            "A count, a share such as 0.9, or parallel, gavish-donoho, mle, cv or kaiser.",
            ("-k", "--n-components"),
        ),
    ),
    _of_fit("scale", Check("scale"), _switch(None, "Unit variances: use it when units differ."), also=("explain",)),
    _of_fit("columns", _COLUMNS, Flag(None, _NAMES, "NAMES", "The variables: a,b,Jan:Dec."), also=("explain",)),
    _of_fit("exclude", _COLUMNS, Flag(None, _NAMES, "NAMES", "Columns to keep as labels only."), also=("explain",)),
    _of_fit(
        "as_is",
        _FLAG,
        _switch(None, "Set no column or row aside, and never stop on a doubt.", "--as-is"),
        default=False,
        also=("explain",),
    ),
    _of_fit(
        "preset", Check("choice", PRESETS), Flag(None, str, "NAME", "single-cell, bulk-rna, proteomics or genotypes.")
    ),
    _of_fit(
        "categorical",
        Check("categories"),
        Flag(PREPARE, _NAMES, "[NAMES]", "Analyse these, or all text columns, as categories."),
    ),
    _of_fit("robust", _FLAG, _switch(PREPARE, "Set aside rows that lie far from the rest.", "--robust"), default=False),
    _of_fit("center", _FLAG, _switch(PREPARE, "Subtract each variable's mean (the default)."), default=True),
    _of_fit("weights", Check("weights"), Flag(PREPARE, str, "COLUMN", "A weight for each row.")),
    _of_fit(
        "weight_kind",
        Check("choice", WEIGHT_KINDS),
        Flag(PREPARE, str, "KIND", "counts (the default for whole numbers) or relative."),
    ),
    _of_fit(
        "ddof",
        Check("number", "of at least 0", -1e-300),
        Flag(PREPARE, float, "N", "Divide by the rows less this (default 1)."),
        default=1,
        also=("explain",),
    ),
    _of_fit(
        "missing", Check("choice", MISSING), Flag(PREPARE, str, "HOW", "pairwise, iterative, drop, mean, low or error.")
    ),
    _of_fit(
        "normalize",
        Check("normalisation"),
        Flag(PREPARE, str, "HOW", "A total for each row, median, ratios, vst, clr, l2, snv or none."),
    ),
    _of_fit(
        "pseudocount",
        Check("number", "of at least 0", -1e-300),
        Flag(PREPARE, float, "X", "What clr adds. By default it follows the units."),
    ),
    _of_fit("log1p", _FLAG, _switch(PREPARE, "Replace x by ln(1 + x)."), default=False),
    _of_fit("top_variable", Check("whole_number", 1), Flag(PREPARE, int, "N", "Keep the N most variable columns.")),
    _of_fit(
        "rank_by", Check("choice", RANKINGS), Flag(PREPARE, str, "HOW", "variance (the default), dispersion or vst.")
    ),
    _of_fit("batch", _COVARIATES, Flag(PREPARE, _NAMES, "COLUMN", "Rank within each level of this label.")),
    _of_fit("clip", Check("clip"), Flag(PREPARE, float, "X", "Limit the scaled values to ± this.")),
    _of_fit(
        "min_observed",
        Check("share", "a number from 0 to 1"),
        Flag(PREPARE, float, "SHARE", "Leave out emptier variables."),
    ),
    _of_fit("regress_out", _COVARIATES, Flag(PREPARE, _NAMES, "NAMES", "Remove these columns' effect.")),
    _of_fit("protect", _COVARIATES, Flag(PREPARE, _NAMES, "NAMES", "Keep the effect of these.")),
    _of_fit("hold_out", _ROWS, Flag(PREPARE, _NAMES, "NAMES|FILE", "Score these rows, but do not fit them.")),
    _of_fit(
        "solver",
        Check("choice", SOLVERS),
        Flag(SOLVE, str, "NAME", "auto, covariance, gram, krylov or svd."),
        default="auto",
    ),
    _of_fit("tol", Check("probability"), Flag(SOLVE, float, "TOL", "Accuracy (default 1e-6; 1e-4 for float32).")),
    _of_fit("max_passes", Check("whole_number", 1), Flag(SOLVE, int, "N", "Read the data at most this often.")),
    _of_fit("memory", Check("memory"), Flag(SOLVE, str, "SIZE", "Working memory, such as 500MB."), also=("transform",)),
    _of_fit("threads", Check("whole_number", 1), Flag(SOLVE, int, "N", "By default every core.")),
    _of_fit("device", Check("device"), Flag(SOLVE, str, "NAME", "cuda, or cuda:N, to work on a GPU.")),
    _of_fit("random_state", Check("seed"), Flag(SOLVE, int, "N", "The Krylov solver's seed (default 0)."), default=0),
    _of_fit(
        "progress",
        _FLAG,
        _switch(SOLVE, "A progress bar (the default on a terminal)."),
        default=False,
        also=("transform",),
    ),
    _of_scan("transpose", _FLAG, _switch(READ, "Whether the observations are in columns.")),
    _of_scan("pivot", Check("pivot"), Flag(READ, _NAMES, "ROW,COLUMN,VALUE", "Turn a long table into a wide one.")),
    _of_scan("ratings", Check("ratings"), Flag(READ, _NAMES, "ANSWERS", "Ordered answers, to be coded 1, 2, ...")),
    _of_scan("labels", Check("path"), Flag(READ, str, "FILE", "A sample sheet to join by row name."), _WITH_ROWS),
    _of_scan("id_column", Check("column"), Flag(READ, str, "NAME", "The column of row names.")),
    _of_scan("take", _COLUMNS, Flag(READ, _NAMES, "NAMES", "The file's own columns to read: a,b, a:f or 'LFQ *'.")),
    _of_scan("sep", Check("separator"), Flag(READ, str, "SEP", "The separator: a character, tab or space.")),
    _of_scan("decimal", Check("choice", (".", ",")), Flag(READ, str, "MARK", "The decimal mark: . or ,")),
    _of_scan("encoding", Check("encoding"), Flag(READ, str, "NAME", "Such as utf-8 or cp1252.")),
    _of_scan("header", _FLAG, _switch(READ, "Whether the first row holds names.")),
    _of_scan("skip_rows", Check("whole_number", 0), Flag(READ, int, "N", "Lines above the table.")),
    _of_scan("n_rows", Check("whole_number", 1), Flag(READ, int, "N", "End the table after this many rows.")),
    _of_scan("totals", _FLAG, _switch(READ, "Drop the last row; or keep every row that sums up others.")),
    _of_scan("na", Check("gaps"), Flag(READ, _NAMES, "TEXT", "A code for missing values: -999, or q1:q5=9.")),
    _of_scan("sheet", Check("sheet"), Flag(READ, str, "NAME", "A sheet's name, or its number from 1.")),
    _of_scan("cell_range", Check("text", "a range"), Flag(READ, str, "RANGE", "A part of the sheet, such as B3:F40.")),
    _of_scan(
        "layer",
        Check("text", "a layer's name"),
        Flag(READ, str, "NAME", "A layer of an .h5ad, in place of X."),
        _WITH_ROWS,
    ),
    _of_scan("keep", _ROWS, Flag(READ, _NAMES, "NAMES|FILE", "Only these rows: names, or a file of them.")),
    _of_scan("remove", _ROWS, Flag(READ, _NAMES, "NAMES|FILE", "All rows but these.")),
    _of_scan(
        "resize",
        Check("image_size"),
        Flag(READ, str, "WxH", "Stretch images to this size, such as 92x112."),
        _WITH_ROWS,
    ),
    _of_variants(
        "autosomes",
        Check("autosomes"),
        Flag(GENOTYPES, int, "[N]", "Only chromosomes 1 to N (default 22). Or --no-autosomes."),
    ),
    _of_variants(
        "exclude_regions", _ROWS, Flag(GENOTYPES, _NAMES, "REGIONS|FILE", "6:25000000-34000000, or a file of such.")
    ),
    _of_scan(
        "mind",
        _MISSING_CALLS,
        Flag(GENOTYPES, float, "SHARE", "Leave out samples that miss more of their calls."),
        _WITH_ROWS,
    ),
    _of_variants(
        "geno", _MISSING_CALLS, Flag(GENOTYPES, float, "SHARE", "Leave out variants that miss more of their calls.")
    ),
    _of_variants("founders", _FLAG, _switch(GENOTYPES, "Judge --maf and --prune on founders.")),
    _of_variants("prune", Check("linkage"), Flag(GENOTYPES, float, "R2", "The largest r² to leave within a window.")),
    _of_variants(
        "prune_window", Check("window"), Flag(GENOTYPES, str, "SIZE", "In variants (default 200), or as 500kb.")
    ),
    _of_variants(
        "maf",
        Check("share", "a frequency from 0 to 0.5", 0.5),
        Flag(GENOTYPES, float, "FREQUENCY", "Leave out rarer variants."),
    ),
    _of_variants("extract", Check("path"), Flag(GENOTYPES, str, "FILE", "Keep only the variants that it lists.")),
)
#: Advice for one of these adds to the values that are in use.
CUMULATIVE = "na", "exclude", "remove"
OPTIONS = {option.name: option for option in _ROWS_OF_TABLE}


def owned_by(owner: Owner) -> list[str]:
    return [name for name, option in OPTIONS.items() if option.owner == owner]


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """In their standard form."""
    found = {}
    for name, value in given.items():
        option = OPTIONS[name]
        is_default = value is option.default
        found[name] = option.default if is_default else option.check(name, value)
    return found
