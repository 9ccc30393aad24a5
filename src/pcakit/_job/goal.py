"""How many components a fit is to find, and how accurately."""

from pcakit._base import InputError, counted, option_value
from pcakit._findings import advise
from pcakit._job.options import Options
from pcakit._operator import Survey
from pcakit._solvers import Count, Goal

DEFAULT_COMPONENTS = 50
DEFAULT_MAX_PASSES = 2000
#: The accuracy that a small fit aims at, since more digits cost it next to nothing.
_AIM_OF_SMALL_FITS = 1e-13


def wanted_count(options: Options, n_rows: int, n_columns: int, is_float32: bool, rank_lost: int = 0) -> Count:
    """The count or the share that `n_components` asks for, or else the default count for data of this size."""
    wanted = options.n_components
    if isinstance(wanted, float):
        return Count.of_share(wanted, min(n_rows, n_columns), exceed=options.exceed_share, is_float32=is_float32)
    if wanted and options.up_to_count:
        return Count(min(wanted, n_rows, n_columns))
    if wanted:
        return Count(wanted)
    n_tied = len(options.steps.levels)  # the indicators of each categorical column add up to 1
    return Count(max(1, min(n_rows - 1 - rank_lost, n_columns - n_tied, DEFAULT_COMPONENTS)))


def check_count(count: Count, n_rows: int | None, n_columns: int) -> None:
    """Refuses more components than data of this size have. `n_rows` is None where it is not known."""
    limit = n_columns if n_rows is None else min(n_rows, n_columns)
    if count.max_count > limit:
        rows = "" if n_rows is None else f"{counted(n_rows, 'row')} and "
        raise InputError(
            option_value(n_components=count.max_count),
            f" is too large: with {rows}{counted(n_columns, 'variable')}, at most {limit:,} can be kept.",
        )


def check_enough_rows(n_rows: int, survey: Survey | None = None, dropped: bool = False) -> None:
    """Refuses fewer than two rows. With a survey, rows of weight zero and any `dropped` for gaps do not count."""
    if n_rows < 2:
        raise InputError(
            f"The data have {'only one row (1 sample)' if n_rows else 'no rows'}, and PCA needs at least 2 rows. "
            "Each row is one observation."
        )
    if survey and survey.n_counted < 2:
        too_few = f"PCA needs at least 2 rows, and {survey.n_counted} of {survey.n_rows:,} are left without those"
        if dropped and survey.spread.gaps.any():
            raise InputError(
                f"{too_few} that have missing values. Leave out the emptiest columns.",
                advise("Or use", missing="pairwise"),
            )
        raise InputError(f"{too_few} of weight zero. Check the weights.")


def make_goal(options: Options, count: Count, is_float32: bool, small: bool) -> Goal:
    """The solver's goal, with the defaults that suit the precision of the data."""
    default_tol = 1e-4 if is_float32 else 1e-6
    tol = options.tol or default_tol
    return Goal(
        count=count,
        tol=tol,
        floor=1e-2 if is_float32 else 1e-8,
        max_passes=options.max_passes or DEFAULT_MAX_PASSES,
        seed=options.random_state,
        aim=_AIM_OF_SMALL_FITS if small and options.tol is None else tol,
    )
