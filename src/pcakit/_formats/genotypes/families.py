"""Family ids: a table's own, and those that a VCF lacks, from the `.fam` or `.psam` of the same samples."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pcakit._base import InputError, counted, listed
from pcakit._base.url import located
from pcakit._formats.genotypes.contents import Fam
from pcakit._formats.genotypes.plink import read_fam
from pcakit._formats.remote import Copies
from pcakit._sources import NO_COLUMNS, Table

#: A sample's FID and IID.
SampleId = tuple[str, str]


def sample_ids(table: Table) -> tuple[list[str] | None, list[str]]:
    """The FIDs of a table of genotypes, if it has any, and the IIDs."""
    label_columns = range(len(table.numeric()), table.n_columns)
    fid_columns = [column for column in label_columns if table.name(column) == "FID"]
    (part,) = table.parts(NO_COLUMNS, np.array(fid_columns, np.intp))
    families = part.labels[0].to_list() if fid_columns else None
    return families, part.row_names.to_list()


def ids_from_fam(path: str, samples: Sequence[str]) -> list[SampleId]:
    """The FID and the IID that a .fam or a .psam gives each of these samples."""
    name = located(path)
    copies = Copies()  # a download lasts as long as this does
    file = copies.local(path)
    if not os.path.isfile(file):
        raise InputError(f"--fam: there is no file {name!r}. Check the path.")
    fam = read_fam(file)
    matches = _matching_ids(fam, samples)

    absent = [sample for sample, ids in zip(samples, matches, strict=True) if not ids]
    if absent:
        raise InputError(
            f"--fam: {name!r} lacks {counted(len(absent), 'sample')} of the data: {listed(absent, 3)}. It has "
            f"{listed(fam.ids[:2])}. Give the .fam or .psam of these samples."
        )
    repeated = [sample for sample, ids in zip(samples, matches, strict=True) if len(ids) > 1]
    if repeated:
        raise InputError(
            f"--fam: {name!r} has {listed(repeated, 3)} in more than one family. Name the VCF's samples FID_IID, as "
            "plink2 --export vcf does."
        )
    return [ids[0] for ids in matches]


def _matching_ids(fam: Fam, samples: Sequence[str]) -> list[list[SampleId]]:
    """For each sample, the ids that it may stand for. It is named by its IID or, as PLINK writes a VCF, by FID_IID."""
    families = fam.families or ["0"] * len(fam.ids)
    by_iid: dict[str, list[SampleId]] = defaultdict(list)
    by_both: dict[str, list[SampleId]] = defaultdict(list)
    for family, sample in zip(families, fam.ids, strict=True):
        by_iid[sample].append((family, sample))
        by_both[f"{family}_{sample}"].append((family, sample))
    return [by_iid[sample] if sample in by_iid else by_both.get(sample, []) for sample in samples]
