"""How many components a fit is to find, and how accurately."""

from pcakit._base import (
    InputError,
    counted,
    option_value,
)
from pcakit._findings import advise
from pcakit._job.options import Options
from pcakit._operator import Survey
from pcakit._solvers import Count, Goal

DEFAULT_COMPONENTS = 50
DEFAULT_MAX_PASSES = 2000


def wanted_count(options: Options, n_rows: int, n_columns: int, is_float32: bool, rank_lost: int = 0) -> Count:
    wanted = options.n_components
    if isinstance(wanted, float):
        return Count.of_share(wanted, min(n_rows, n_columns), exceed=options.exceed_share, is_float32=is_float32)
    if wanted and options.up_to_count:
        return Count(min(wanted, n_rows, n_columns))
    n_tied = len(options.steps.levels)  # by sums of indicators
    return Count(wanted or max(1, min(n_rows - 1 - rank_lost, n_columns - n_tied, DEFAULT_COMPONENTS)))


def check_count(count: Count, n_rows: int | None, n_columns: int) -> None:
    most = n_columns if n_rows is None else min(n_rows, n_columns)
    if count.most > most:
        rows = "" if n_rows is None else f"{counted(n_rows, 'row')} and "
        raise InputError(
            option_value(n_components=count.most),
            f" is too large: with {rows}{counted(n_columns, 'variable')}, at most {most:,} can be kept.",
        )


def check_enough_rows(n_rows: int, found: Survey | None = None, dropped: bool = False) -> None:
    if n_rows < 2:
        raise InputError(
            f"The data have {'only one row (1 sample)' if n_rows else 'no rows'}, and PCA needs at least 2 rows. "
            "Each row is one observation."
        )
    if found and found.n_counted < 2:
        left = f"PCA needs at least 2 rows, and {found.n_counted} of {found.n_rows:,} are left without those"
        if dropped and found.spread.gaps.any():
            raise InputError(
                f"{left} that have missing values. Leave out the emptiest columns.",
                advise("Or use", missing="pairwise"),
            )
        raise InputError(f"{left} of weight zero. Check the weights.")


def make_goal(options: Options, count: Count, is_float32: bool, small: bool) -> Goal:
    tol = options.tol or (1e-4 if is_float32 else 1e-6)
    aim = 1e-13 if small and options.tol is None else tol
    max_passes = options.max_passes or DEFAULT_MAX_PASSES
    return Goal(count, tol, 1e-2 if is_float32 else 1e-8, max_passes, options.random_state, aim)
