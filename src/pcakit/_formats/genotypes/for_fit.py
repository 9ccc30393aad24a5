"""Genotypes as a fit takes them: through a preset's filters, and with any sample sheet still beside them."""

from collections.abc import Mapping
from typing import Any

from pcakit._formats.genotypes.table import GenotypeTable
from pcakit._options.presets import READING
from pcakit._sources import Table
from pcakit._wrappers.labelled import LabelledTable


def _without_sheet(table: Table) -> GenotypeTable:
    """The genotypes themselves, from under the wrapper that joins a sample sheet to them."""
    genotypes = table.inner if isinstance(table, LabelledTable) else table
    assert isinstance(genotypes, GenotypeTable)
    return genotypes


def preset_filters(table: Table, preset: str | None) -> dict[str, Any]:
    """The filters that a preset stands for on these genotypes, with those that the user gave in their place."""
    if preset not in READING:
        return {}
    return _without_sheet(table).suited(READING[preset])


def with_preset_filters(table: Table, preset: str | None) -> Table:
    """The table as if it had been scanned with a preset's filters, so that samples which fail get no scores either."""
    filters = preset_filters(table, preset)
    if not filters:
        return table
    request = table.origin.request.having(**filters)
    filtered = _without_sheet(table).filtered(filters)
    filtered.amend_origin(request=request)
    if request.sheet is None:
        return filtered
    sheet = request.sheet.read_sheet(request.na)
    return LabelledTable(filtered, sheet, request.sheet.first, {})


def for_training(table: Table, defaults: Mapping[str, Any], extra: Mapping[str, Any]) -> Table:
    """The samples and variants to fit: with the filters `defaults` where the user gave none, and `extra` beside any."""
    genotypes = _without_sheet(table)
    chosen = genotypes.for_training(defaults, extra)
    if chosen is genotypes:
        return table
    if isinstance(table, LabelledTable):
        return table.around(chosen, chosen.origin.training_rows)
    return chosen
