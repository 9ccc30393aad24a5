"""Findings on variables whose variance stands out: it is nothing, next to nothing, or most of the total."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from pcakit._base import Floats, Positions, counted, listed
from pcakit._findings import Finding, advise, note, warning
from pcakit._job.outcome import Outcome

#: Gives the name of the variable at a position.
Namer = Callable[[int], str]

_MAX_NAMED = 5
#: Among so many columns, one whose deviation is below this part of their median holds only rounding.
_MANY_COLUMNS = 30
_DEAD = 1e-12
#: A column swamps the others from this share of the variance, if its deviation is so many times their median.
_SWAMPING_SHARE = 0.4
_SWAMPING_RATIO = 5
#: The fewest columns that count as a series.
_SERIES = 8
_ADVICE_TO_SCALE: str = advise("If the columns are in different units, use", scale=True)


def on_constants(outcome: Outcome, name: Namer) -> list[Finding]:
    """A note on the variables that do not vary."""
    (constant,) = (outcome.training.deviation == 0).nonzero()
    if not len(constant):
        return []
    n_constant = len(constant) + outcome.job.n_empty
    if outcome.job.table.origin.field.holds_genotypes:
        count = counted(n_constant, "variant")
        return [note("constant", f"Monomorphic, or otherwise the same in every sample, so left at 0: {count}.")]
    if not outcome.training.variance[constant].any():
        return [note("constant", f"Constant, so its loadings are 0: {_first_names(constant, n_constant, name)}.")]
    if outcome.steps.scale_rule != "none":
        return [note("constant", f"Constant, and was not scaled: {_first_names(constant, n_constant, name)}.")]
    return []


def _first_names(variables: Positions, count: int, name: Namer) -> str:
    names = listed([name(int(variable)) for variable in variables[:_MAX_NAMED]])
    if count > _MAX_NAMED:
        names += f" and {count - _MAX_NAMED:,} more"
    return names


def on_magnified(deviation: Floats, name: Namer) -> list[Finding]:
    """A warning that scaling has magnified columns of mere rounding, such as the dead entries of an encoder."""
    if len(deviation) < _MANY_COLUMNS:
        return []
    is_dead = (deviation > 0) & (deviation < _DEAD * np.median(deviation))
    if not is_dead.any():
        return []
    names = listed(list(map(name, np.flatnonzero(is_dead).tolist())))
    message = (
        f"Scaling magnified columns that barely vary beside the others: {names}. "
        "If they are rounding noise, exclude them."
    )
    return [warning("magnified", message, advise("Or use", scale=False))]


def warns_of_units(outcome: Outcome) -> bool:
    """Whether the columns have names and nothing was said of scaling. Otherwise unequal units may well be meant."""
    return outcome.job.table.labelled and outcome.job.options["scale"] is None


def on_units(outcome: Outcome, name: Namer, n_numeric: int) -> list[Finding]:
    """Says that the units of unscaled columns may swamp the result. The first `n_numeric` variables are numbers."""
    if outcome.steps.scale_rule != "none":
        return []
    deviation, variance = outcome.training.deviation, outcome.training.variance
    at_level = warning if warns_of_units(outcome) else note
    if outcome.steps.codes_categories:
        return _on_numbers_beside_categories(variance, n_numeric, at_level)

    n_varying = np.count_nonzero(deviation)
    if n_varying < 2:
        return []
    largest = int(deviation.argmax())
    share = variance[largest] / variance.sum()
    if share < _SWAMPING_SHARE:
        return []
    others = np.sort(deviation)[-n_varying:-1]
    n_others = n_varying - 1
    median = (others[n_others // 2] + others[(n_others - 1) // 2]) / 2  # np.median would slow a small fit
    ratio = deviation[largest] / median
    if ratio < _SWAMPING_RATIO:
        return []
    message = (
        f"{name(largest)!r} holds {share:.1%} of the variance, and spreads {ratio:,.0f} times as far as a typical "
        "column, so its units may swamp the result."
    )
    job = outcome.job
    if job.whole is not None and job.table.names is None:
        advice = _ADVICE_TO_SCALE  # since columns that are mostly empty are no spectrum
    elif job.whole is not None:  # then the advice goes by the names of the empty columns too
        whole = job.whole
        deviation = job.with_empty_columns(deviation)
        advice = _advice_on_units(int(job.in_use[largest]), deviation, lambda at: whole.table.name(whole.columns[at]))
    else:
        advice = _advice_on_units(largest, deviation, name)
    return [at_level("units", message, advice)]


def _on_numbers_beside_categories(variance: Floats, n_numeric: int, at_level: Callable[..., Finding]) -> list[Finding]:
    if not n_numeric:
        return []
    message = "The numbers count by their units, unlike the categories"
    advice = advise("To balance them, use", scale=True)
    if variance[:n_numeric].sum() <= variance.sum() / 2:
        return [note("units", f"{message}.", advice)]
    return [at_level("units", f"{message}, and here they may swamp the result.", advice)]


def _advice_on_units(largest: int, deviation: Floats, name: Namer) -> str:
    """Advice to scale, or to exclude the `largest` variable if it stands beside a series of like columns.

    In a spectrum or another such series, scaling would only blow up the noise.
    """
    stems = [re.sub(r"[\d.,]+", "", name(column)) for column in range(len(deviation))]
    series_stem, n_in_series = Counter(stems).most_common(1)[0]
    outsiders = [column for column, stem in enumerate(stems) if stem != series_stem]
    is_one_long_series = not outsiders and len(stems) >= 2 * _SERIES
    if is_one_long_series and np.sort(deviation)[-2] < 4 * np.median(deviation):
        outsiders = [largest]
    is_mostly_series = n_in_series >= max(_SERIES, 2 * len(outsiders)) and len(outsiders) <= _SERIES
    if is_mostly_series and largest in outsiders:
        names = list(map(name, outsiders))
        return advise("If it is not one of the series beside it, use", exclude=names if len(names) > 1 else names[0])
    return _ADVICE_TO_SCALE
