"""What a user should know about a fit, in sentences that say what to try."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from pcakit._base import ROWS, Floats, Positions, counted, listed, option_value
from pcakit._diagnosis.counts import on_counts
from pcakit._diagnosis.far_rows import on_far_rows
from pcakit._diagnosis.gaps import on_gaps
from pcakit._diagnosis.misreading import on_misreading
from pcakit._findings import Finding, advise, note, usable, warning
from pcakit._job.options import Options
from pcakit._job.outcome import Outcome
from pcakit._job.weighting import on_weights
from pcakit._model.sample import Sample
from pcakit._operator import Reader
from pcakit._options.presets import standard_of, stands_for
from pcakit._prepare import Pipeline
from pcakit._sources import ColumnFinder, Table

Namer = Callable[[int], str]

#: The least columns that count as a series, and the highest rating on a questionnaire.
_SERIES, _TOP_RATING = 8, 10


def _names(columns: Positions, name: Namer) -> str:
    shown = [name(int(column)) for column in columns[:5]]
    return listed(shown) + (f" and {len(columns) - 5:,} more" if len(columns) > 5 else "")


def on_fit(outcome: Outcome, sample: Sample | None) -> tuple[Finding, ...]:
    job, steps, moments, result = outcome.job, outcome.steps, outcome.moments, outcome.answer
    table, options, reader = job.table, job.options, moments.reader
    n_numbers = len(moments.columns) - steps.n_indicators
    has_rows = not outcome.job.is_factor

    def name(variable: int) -> str:
        return reader.name(int(moments.columns[variable]))

    said = [*result.findings, *_on_options(outcome), *table.findings(), *on_device(reader, options)]
    said += on_table(table, job.dtype, steps.fill_values, options) if table.origin.field.is_free_form else []
    said += [*job.findings, *on_weights(moments.found, options), *on_gaps(outcome, name), *moments.notes]
    said += _on_constants(outcome, name)
    said += on_magnified(outcome.training.deviation, name) if steps.scale_rule == "unit" else []

    # One cause shows in several ways, so only the first that is found is named.
    may_be_misread = has_rows and table.origin.field.is_free_form and result.shares[0] > 0 and n_numbers > 0
    may_be_counts = (
        has_rows
        and (table.origin.field.is_free_form or table.origin.field.holds_cell_counts)
        and not steps.codes_categories
    )
    of_counts = on_counts(job, steps, moments, result.components[0]) if may_be_counts else []
    are_raw = any(finding.code == "raw-counts" for finding in of_counts)
    cause = on_misreading(outcome) if may_be_misread else []
    said += [*cause, *of_counts]
    if not (cause or are_raw):
        cause = _on_units(outcome, name, n_numbers)
        cause = cause or (on_row_totals(reader, steps, result.components[0]) if may_be_counts else [])
        said += cause or (on_far_rows(outcome, sample) if may_be_misread else [])
    return tuple(usable(finding, options.given) for finding in said)


def _on_options(outcome: Outcome) -> list[Finding]:
    options, accuracy, findings = outcome.job.options, outcome.answer.accuracy, []
    if standard := standard_of(options["preset"], options.given):
        in_use = {name: options.given[name] for name in standard if options.given.get(name, False) is not False}
        findings.append(note("preset", stands_for(options["preset"], in_use), " here."))
    if outcome.answer.shares[0] > 0 and options.solver not in ("auto", accuracy.solver) and not outcome.around_gaps:
        failed, tol = f"The {options.solver} solver could not reach ", option_value(tol=accuracy.tol)
        findings.append(note("other-solver", failed, tol, f" here, so {accuracy.solver} took over."))
    return findings


def on_magnified(deviation: Floats, name: Callable[[int], str]) -> list[Finding]:
    """As the dead entries of an encoder are."""
    if len(deviation) < 30 or not (is_dead := (deviation > 0) & (deviation < 1e-12 * np.median(deviation))).any():
        return []
    names = listed(list(map(name, np.flatnonzero(is_dead).tolist())))
    found = f"Scaling magnified columns that barely vary beside the others: {names}."
    return [warning("magnified", f"{found} If they are rounding noise, exclude them.", advise("Or use", scale=False))]


def on_device(reader: Reader, options: Options) -> list[Finding]:
    asked = options.device or reader.source.device
    if not asked.has_float64:
        return [
            note(
                "device",
                f"The device {asked.place} has no float64, which the sums need, so the processor did the work.",
            )
        ]
    if reader.device.is_host and not asked.is_host:
        return [note("device", "Sparse data and genotypes are fitted on the processor, so device had no effect.")]
    return []


def on_table(table: Table, dtype: np.dtype[Any], mean: Floats, options: Options) -> list[Finding]:
    findings = []
    if options.columns is None and table.numbers_as_text:
        named = options.steps.side_columns(table)
        named += ColumnFinder(table).many(options.exclude or [], "exclude")
        if suspects := [table.name(column) for column in table.numbers_as_text if column not in named]:
            said = f"Mostly numbers, but stored as text and so left out: {listed(suspects)}."
            findings.append(
                warning("numbers-as-text", said, " Convert such a column to numbers to make it a variable.")
            )
    if options.columns is None and len(empty := table.empty()):
        findings.append(note("empty", f"Empty, so not analysed: {listed(list(map(table.name, empty)))}."))
    if dtype.kind in "iu" and np.abs(mean).max() > 2**53:
        said = "Integers beyond 2⁵³ were rounded to float64. Subtract a whole number first to keep every digit."
        findings.append(note("rounded-integers", said))
    return findings


def _on_constants(outcome: Outcome, name: Namer) -> list[Finding]:
    (constant,) = (outcome.training.deviation == 0).nonzero()
    if not len(constant):
        return []
    if outcome.job.table.origin.field.holds_calls:
        count = counted(len(constant), "variant")
        return [note("constant", f"Monomorphic, or otherwise the same in every sample, so left at 0: {count}.")]
    if not outcome.training.variance[constant].any():
        return [note("constant", f"Constant, so its loadings are 0: {_names(constant, name)}.")]
    is_scaled = outcome.steps.scale_rule != "none"
    return [note("constant", f"Constant, and was not scaled: {_names(constant, name)}.")] if is_scaled else []


def _on_units(outcome: Outcome, name: Namer, n_numbers: int) -> list[Finding]:
    """A warning where the columns have names and nothing was said of scaling. Otherwise it may well be meant."""
    deviation, variance, options = outcome.training.deviation, outcome.training.variance, outcome.job.options
    if outcome.steps.scale_rule != "none":
        return []
    is_unasked = outcome.job.table.labelled and options["scale"] is None
    if outcome.steps.codes_categories:
        if not n_numbers:
            return []
        said, advice = (
            "The numbers count by their units, unlike the categories",
            advise("To balance them, use", scale=True),
        )
        if variance[:n_numbers].sum() <= variance.sum() / 2:
            return [note("units", f"{said}.", advice)]
        return [(warning if is_unasked else note)("units", f"{said}, and here they may swamp the result.", advice)]
    top, n_constant = int(deviation.argmax()), len(deviation) - np.count_nonzero(deviation)
    if len(deviation) - n_constant < 2 or (share := variance[top] / variance.sum()) < 0.4:
        return []
    others = np.sort(deviation)[n_constant:-1]
    ratio = 2 * deviation[top] / (others[len(others) // 2] + others[(len(others) - 1) // 2])  # to their median
    if ratio < 5:
        return []
    said = (
        f"{name(top)!r} holds {share:.1%} of the variance, and spreads {ratio:,.0f} times as far as a typical column, "
        "so its units may swamp the result."
    )
    return [(warning if is_unasked else note)("units", said, _for_wide_column(top, deviation, name))]


def _for_wide_column(top: int, deviation: Floats, name: Namer) -> str:
    """Beside a spectrum or another series of like columns, scaling would only blow up the series' noise."""
    stems = [re.sub(r"[\d.,]+", "", name(column)) for column in range(len(deviation))]
    stem, count = Counter(stems).most_common(1)[0]
    odd = [column for column, own in enumerate(stems) if own != stem]
    if not odd and len(stems) >= 2 * _SERIES and np.sort(deviation)[-2] < 4 * np.median(deviation):
        odd = [top]
    if count >= max(_SERIES, 2 * len(odd)) and top in odd and len(odd) <= _SERIES:
        names = list(map(name, odd))
        return advise("If it is not one of the series beside it, use", exclude=names if names[1:] else names[0])
    return advise("If the columns are in different units, use", scale=True)


def on_row_totals(reader: Reader, steps: Pipeline, component: Floats) -> list[Finding]:
    """Whether, in a sample of counts, the first component says little but how much each row holds."""
    source = reader.source
    if source.n_columns < 10 or source.n_rows < 5 or steps.normalises or steps.fills_low or steps.fill_values.min() < 0:
        return []
    if not source.is_local:
        return []
    (raw,) = source.sample(most := int(np.clip(3e5 / max(1, source.cells / source.n_rows), 8, 500))).cellwise()
    values = np.nan_to_num(raw.values)
    if values.min(initial=0) < 0 or (values != np.rint(values)).any():
        return []
    # The total of ratings is a finding, and no matter of depth.
    if values.max(initial=0) <= min(_TOP_RATING, 10 * np.median(steps.fill_values)):
        return []
    first_direction, scores = component / steps.divisors, np.zeros((raw.shape[0], 1))
    if term := steps.term():
        scores[:, 0] -= (term.columns @ first_direction) @ term.rows[:, :: -(-source.n_rows // most)]
    reader.clean(raw).multiply(first_direction[None], scores, np.ones(len(scores)), None, False)
    totals = raw.totals(values, ROWS)
    sizes = steps.recoded(totals[:, None])[:, 0]
    correlation = abs(np.corrcoef(scores[:, 0], sizes)[0, 1]) if np.ptp(sizes) > 0 else 0
    # Depth matters only where totals differ, and is not the cause where one column is most of every total.
    one_column = np.abs(first_direction).max() > 0.95 * np.linalg.norm(first_direction)
    if not correlation >= 0.9 or totals.std() < 0.1 * totals.mean() or one_column:
        return []
    return [
        note(
            "row-totals",
            f"PC1 mostly tracks the row totals (correlation {correlation:.2f}).",
            advise("If these are counts whose totals differ for technical reasons, try", normalize=10_000, log1p=True),
        )
    ]
