"""What a derivative says of the variables that it runs along."""

from collections.abc import Callable, Sequence

from pcakit._base import InputError, counted, listed, option, option_name, some
from pcakit._findings import Finding, advise, decision, note, warning
from pcakit._screening.spectral_ranges import Ranges

Namer = Callable[[int], str]

#: Wavelengths are uneven if their widest spacing is so many times their closest.
_UNEVEN = 1.15
#: The most columns that advice names.
_MAX_NAMED = 12


def refuse_short_runs(runs: Sequence[range], order: int, window: int, name: Namer) -> None:
    """Raises an error if the window does not fit into every run of neighbouring variables."""
    short = [run for run in runs if len(run) < window]
    if not short:
        return
    shortest = min(map(len, short))
    narrower = shortest - 1 + shortest % 2  # the widest odd window that fits
    to_narrow = advise("For a narrower window, use", derivative=(order, narrower)) if narrower > max(2, order) else ""
    subject = option_name("derivative") + f" has a window of {window:,}"
    if len(runs) == 1:
        remedy = to_narrow or " Leave it out."
        raise InputError(subject, f", and the data have only {counted(shortest, 'variable')}.", remedy)

    names = [name(column) for run in short for column in run]
    problem = f", and these variables do not lie among so many neighbours of one spectrum: {listed(names)}."
    if len(names) <= _MAX_NAMED and len(short) < len(runs):
        remedy = advise("To leave them out, use", exclude=names)
    else:
        remedy = " Name just the spectrum, in the order of its wavelengths, with " + option("columns") + "."
    raise InputError(subject, problem, remedy, to_narrow)


def on_ranges(runs: Sequence[range], name: Namer) -> list[Finding]:
    """Says so if the variables are several ranges, which are differentiated apart."""
    if len(runs) == 1:
        return []
    spans = some([f"{name(run[0])!r} to {name(run[-1])!r}" for run in runs], 4)
    return [decision("ranges", f"Took the derivative within each of {len(runs):,} separate ranges: {spans}.")]


def on_joined_ranges(ranges: Ranges, name: Namer) -> list[Finding]:
    """A warning if variables that are no neighbours share a window, since the table is taken as it stands."""
    if not len(ranges.breaks):
        return []
    first = int(ranges.breaks[0])
    message = f"The derivative runs from {name(first - 1)!r} on to {name(first)!r}, which seem to be no neighbours."
    return [warning("ranges", message, " To keep them apart, leave out ", option("as_is"), ".")]


def on_spacing(ranges: Ranges) -> list[Finding]:
    """A warning if the names show that the variables are not evenly spaced."""
    spacings = ranges.spacings()
    if spacings is None:
        return []
    closest, widest = spacings
    if widest < _UNEVEN * closest:
        return []
    message = (
        f"By their names, the variables lie from {closest:.3g} to {widest:.3g} apart. The derivative takes them as "
        "evenly spaced, so it gives more weight where they lie far apart. To avoid that, interpolate to an even grid."
    )
    return [warning("uneven-spacing", message)]


def on_spread_gaps(window: int) -> Finding:
    message = (
        f"The derivative is missing wherever its window of {window:,} holds a missing value. "
        "Counts of missing values are of the derivative."
    )
    return note("spread-gaps", message)
