"""What a user should know about a fit, in sentences that say what to try."""

import math
import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from pcakit._base import ROWS, Floats, Positions, advise, counted, listed, use, warn
from pcakit._fit.counts import on_counts
from pcakit._fit.far_rows import on_far_rows
from pcakit._fit.misreading import SWAMP, on_misreading, on_orientation
from pcakit._fit.options import Options
from pcakit._fit.solved import Solved
from pcakit._operator import Reader, Survey
from pcakit._prepare import Log, Moments, NormalVariate, Pipeline, RowWise
from pcakit._sources import Table

Namer = Callable[[int], str]

_MOST_COLUMNS_WITH_CODES = 2000
#: The least columns that count as a series, and the highest rating on a questionnaire.
_SERIES, _TOP_RATING = 8, 10
_ID_WORDS = {"id", "uid", "key", "zip", "postcode", "serial", "barcode"}
_DATE_WORDS = {"date", "day", "timestamp"}
_CLASS_WORDS = {"class", "label", "target", "group", "type", "category", "cluster", "code", "species", "batch", "y"}


def _names(columns: Positions, name: Namer) -> str:
    shown = [name(int(column)) for column in columns[:5]]
    return listed(shown) + (f" and {len(columns) - 5:,} more" if len(columns) > 5 else "")


def on_fit(fit: Solved, row_squares: Floats) -> tuple[str, ...]:
    job, steps, moments, training, result = fit.job, fit.steps, fit.moments, fit.training, fit.result
    table, options, reader, said = job.table, job.options, moments.reader, list(result.notes)
    n_numbers = len(moments.columns) - (steps.categories.n_indicators if steps.categories else 0)
    has_rows, is_scaled = not fit.is_factor, steps.scale.rule != "none"

    def name(variable: int) -> str:
        return reader.name(int(moments.columns[variable]))

    said += [options.of_preset] * bool(options.of_preset)
    if result.shares[0] > 0 and options.solver not in ("auto", used := result.accuracy.solver):
        tol = result.accuracy.tol
        said.append(f"The {options.solver} solver could not reach tol={tol:g} here, so {used} took over.")
    said += [*table.notes, *on_device(reader, options)]
    misread = []
    if table.kind == "table":
        if has_rows and result.shares[0] > 0 and n_numbers:
            misread = on_orientation(job) if table.labelled else []
            said += (misread := misread or on_misreading(job, steps, moments, fit.matrix))
            said += [] if misread else on_far_rows(fit, row_squares)
        said += on_table(table, job.dtype, steps.fill.values, options)
        if table.labelled and has_rows and options.columns is None:
            said += on_codes(reader, n_numbers if steps.categories else None)
    said += on_rows(moments.found, options, len(job.set_aside))
    if training.n_gaps and steps.fill.missing not in ("drop", "pairwise") and moments.spread.gaps.any():
        said.append(on_filling(moments, name, table.kind, steps.rank > 0, fit.is_factor))
        if steps.fill.missing is None:
            warn(said[-1])
    said += [*job.notes, *moments.notes]
    may_be_counts = has_rows and table.kind in ("table", "cells") and not steps.categories
    said += on_counts(job, steps, moments, result.components[0]) if may_be_counts else []
    may_advise = not (misread or steps.categories)
    said += on_columns(training.deviation, training.variance, is_scaled, name, table.kind, may_advise)
    if steps.categories and n_numbers and not is_scaled:
        swamps = f", and here they {SWAMP}" * bool(training.variance[:n_numbers].sum() > training.variance.sum() / 2)
        said.append(
            advise(f"The numbers count by their units, unlike the categories{swamps}. To balance them, use", scale=True)
        )
    said += on_row_totals(reader, steps, result.components[0]) if may_be_counts and not misread else []
    said += on_magnified(training.deviation, name) if steps.scale.rule == "unit" else []
    said += on_null_components(result.shares)
    return *said, *on_close_components(result.shares, result.tail.values, moments.found.effective_rows)


def on_magnified(deviation: Floats, name: Callable[[int], str]) -> list[str]:
    """As the dead entries of an encoder are."""
    if len(deviation) < 30 or not (is_dead := (deviation > 0) & (deviation < 1e-12 * np.median(deviation))).any():
        return []
    names = listed(list(map(name, np.flatnonzero(is_dead).tolist())))
    found = f"Scaling magnified columns that barely vary beside the others: {names}."
    return [advise(f"{found} If they are rounding noise, exclude them, or use", scale=False)]


def on_device(reader: Reader, options: Options) -> list[str]:
    asked = options.device or reader.source.device
    if not asked.has_float64:
        return [f"The device {asked.place} has no float64, which the sums need, so the processor did the work."]
    if reader.device.is_host and not asked.is_host:
        return ["Sparse data and genotypes are fitted on the processor, so device had no effect."]
    return []


def on_table(table: Table, dtype: np.dtype[Any], mean: Floats, options: Options) -> list[str]:
    notes = []
    covariates = [column for step in options.steps for column in step.side_columns(table)]
    if suspects := [table.name(column) for column in table.numbers_as_text if column not in covariates]:
        notes.append(
            f"Mostly numbers, but stored as text and so left out: {listed(suspects)}. "
            "Convert such a column to a numeric type to make it a variable."
        )
    used = np.append(table.numeric(), covariates) if covariates else table.numeric()
    if options.columns is None and (labels := table.labels_beside(used)):
        empty = set(map(table.name, table.empty()))
        for reason, are_empty in (
            ("Kept as labels, and" if table.joins_sheet else "Not numeric, so kept as labels and", False),
            ("Empty, so", True),
        ):
            if own := [name for name in labels if (name in empty) == are_empty]:
                notes.append(f"{reason} not analysed: {listed(own)}.")
                if not (are_empty or table.joins_sheet or options.steps.categories):
                    notes[-1] += " categorical= analyses such columns as categories."
    if dtype.kind in "iu" and np.abs(mean).max() > 2**53:
        notes.append("Integers beyond 2⁵³ were rounded to float64. Subtract a whole number first to keep every digit.")
    return notes


def on_filling(moments: Moments, name: Namer, kind: str, has_covariates: bool, is_factor: bool) -> str:
    gaps, source, n_rows = moments.spread.gaps, moments.reader.source, moments.found.n_rows
    columns, n_gaps = np.flatnonzero(gaps), int(gaps.sum())
    if kind == "genotypes":
        return f"Filled {counted(n_gaps, 'missing call')} with the mean, in {counted(len(columns), 'variant')}."
    said = f"Filled {counted(n_gaps, 'missing value')} with the column's mean, in {_names(columns, name)}. "
    n_whole = n_rows - n_gaps  # at least
    if (share := n_gaps / n_rows / len(gaps)) >= 0.2:
        said += f"That is {share:.1%} of the cells. "
    if n_whole < n_rows / 2 and not is_factor and source.is_local:
        by_row = source.sample(int(np.clip(3e5 / source.n_columns, 8, 500))).gaps_by_row()
        n_whole, n_blank = (round(n_rows * np.mean(by_row == count)) for count in (0, source.n_columns))
        said += f"{'About ' * (len(by_row) < n_rows)}{counted(n_blank, 'row')} had no value at all. " * bool(n_blank)
    if has_covariates:
        return advise(
            said + "That mean ignores the covariates, so filled cells can make false components. Use",
            missing="iterative",
        )
    if n_whole < max(2, n_rows / 20):
        return (
            said + "Filling shrinks those variances, and hardly any row is complete. Try without the emptiest columns."
        )
    return said + "Filling shrinks those variances; " + use(missing="drop") + " leaves the rows out instead."


def on_rows(found: Survey, options: Options, n_set_aside: int) -> list[str]:
    notes = []
    if (left_out := found.n_rows - found.n_counted - n_set_aside) > 0:
        dropped = options.steps.fill.missing == "drop" and found.spread.gaps.any()
        causes = ["missing values"] * bool(dropped) + ["a weight of zero"] * (options.weights is not None)
        verb = "Dropped" if dropped else "Left out"
        notes.append(f"{verb} {left_out:,} of {counted(found.n_rows, 'row')} for {' or '.join(causes)}.")
    if options.weights is not None and found.weight < min(0.9 * found.n_counted, 10 * options.ddof):
        notes.append(
            advise(
                f"The weights add up to only {found.weight:.4g}, so ddof={options.ddof:g} makes every variance "
                f"{found.weight / (found.weight - options.ddof or 1):.3g} times as large. If they are shares, use",
                ddof=0,
            )
        )
    if n_empty := found.n_empty_rows:
        kind = "all values equal" if options.steps.get(NormalVariate) else "a total of 0"
        notes.append(f"{counted(n_empty, 'row')} with {kind} could not be normalised, and stayed at 0.")
    return notes


def on_columns(
    deviation: Floats, variance: Floats, scaled: bool, name: Namer, kind: str, may_advise: bool
) -> list[str]:
    notes = []
    (constant,) = (deviation == 0).nonzero()
    if len(constant) and kind == "genotypes":
        notes.append(
            f"Monomorphic, or otherwise the same in every sample, so left at 0: {counted(len(constant), 'variant')}."
        )
    elif len(constant):
        effect = "so its loadings are 0" if not variance[constant].any() else "and was not scaled"
        if not variance[constant].any() or scaled:
            notes.append(f"Constant, {effect}: {_names(constant, name)}.")
    if scaled or not may_advise or len(deviation) - len(constant) < 2:
        return notes
    top = int(deviation.argmax())
    share = variance[top] / variance.sum()
    if share >= 0.4:
        others = np.sort(deviation)[len(constant) : -1]
        ratio = 2 * deviation[top] / (others[len(others) // 2] + others[(len(others) - 1) // 2])  # to their median
        if ratio >= 5:
            notes.append(
                f"{name(top)!r} holds {share:.1%} of the variance, and spreads {ratio:,.0f} times as far as a typical "
                f"column, so its units {SWAMP}. " + _for_wide_column(top, deviation, name)
            )
    return notes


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


def on_codes(reader: Reader, n_numbers: int | None) -> list[str]:
    """Variables that look, in a sample, like row numbers, ids or class codes rather than measurements."""
    source = reader.source
    if not 2 <= source.n_columns <= _MOST_COLUMNS_WITH_CODES or source.n_rows < 5 or source.is_remote:
        return []
    sample = source.sample(200).toarray()[:, :n_numbers]
    whole = (np.isnan(sample) | (sample == np.rint(sample))).all(axis=0)
    # Few values mark a code only where they are the exception, unlike in a questionnaire.
    few_values = whole & ((np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0) < min(10, len(sample) / 5))
    found: dict[str, list[str]] = {}
    for column in np.flatnonzero(whole):
        values, words = sample[:, column][np.isfinite(sample[:, column])], _words(reader.name(int(column)))
        n_distinct, steps = len(np.unique(values)), np.diff(values)
        if n_distinct >= 5 and (steps == steps[0]).all() and steps[0] > 0:
            kind = "a row number"
        elif len(values) and words & _DATE_WORDS and values.min() > 20_000:
            kind = "a date"
        elif n_distinct >= 2 and (words & _ID_WORDS or (len(values) >= 20 and (steps > 0).all())):
            kind = "an id"
        elif 2 <= n_distinct <= 20 and (words & _CLASS_WORDS or (few_values[column] and few_values.mean() <= 1 / 3)):
            kind = "a class code"
        else:
            continue
        found.setdefault(kind, []).append(reader.name(int(column)))
    or_category = "" if n_numbers is None else "For categories, name it in categorical=. "
    return [
        advise(
            f"{listed(names)} {'looks' if len(names) == 1 else 'each look'} like {kind}, and "
            f"{'was' if len(names) == 1 else 'were'} still analysed. "
            f"{or_category * (kind == 'a class code')}To keep it as a label, use",
            exclude=names[0],
        )
        for kind, names in found.items()
    ]


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def on_null_components(shares: Floats) -> list[str]:
    rank = int(np.count_nonzero(shares))
    if rank == len(shares):
        return []
    which = f"PC{rank + 1} has" if rank + 1 == len(shares) else f"PC{rank + 1} to PC{len(shares)} have"
    return [
        f"To working precision the data have rank {rank}, so {which} no variance. Such null components point in "
        "arbitrary directions, and their whitened scores are 0."
    ]


def on_close_components(shares: Floats, tail: Floats, n_rows: float) -> list[str]:
    """North, Bell, Cahalan and Moeng (Monthly Weather Review 110, 1982): a variance is uncertain by λ √(2/n)."""
    values, error = shares.tolist() + tail[:1].tolist(), math.sqrt(2 / n_rows)
    close = [first - second < first * error and second > 0 for first, second in pairwise(values)]
    if not any(close):
        return []
    edges = [at for at, (before, own) in enumerate(pairwise([False, *close, False]), 1) if before != own]
    runs = [f"PC{first}–PC{last}" for first, last in zip(edges[::2], edges[1::2], strict=True)]
    shown = ", ".join(runs[:3]) + (f" and others up to PC{edges[-1]}" if runs[3:] else "")
    return [
        f"Too close in variance to tell apart with {n_rows:,.0f} rows, so their directions mean little alone: {shown}."
    ]


def on_row_totals(reader: Reader, steps: Pipeline, component: Floats) -> list[str]:
    """Whether, in a sample of counts, the first component says little but how much each row holds."""
    source = reader.source
    if (
        source.n_columns < 10
        or source.n_rows < 5
        or any(isinstance(step, RowWise) for step in steps)
        or steps.fill.values.min() < 0
    ):
        return []
    if not source.is_local:
        return []
    (raw,) = source.sample(most := int(np.clip(3e5 / max(1, source.cells / source.n_rows), 8, 500))).cellwise()
    values = np.nan_to_num(raw.values)
    if values.min(initial=0) < 0 or (values != np.rint(values)).any():
        return []
    # The total of ratings is a finding, and no matter of depth.
    if values.max(initial=0) <= min(_TOP_RATING, 10 * np.median(steps.fill.values)):
        return []
    first_direction, scores = component / steps.scale.divisors, np.zeros((raw.shape[0], 1))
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
        advise(
            f"PC1 mostly tracks the row totals (correlation {correlation:.2f}). If these are counts whose totals "
            f"differ for technical reasons, try",
            normalize=10_000,
            **{Log.name: True},
        )
    ]
