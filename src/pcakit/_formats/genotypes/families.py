"""Family ids: a table's own, and those that a VCF lacks, from the `.fam` or `.psam` of the same samples."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pcakit._base import InputError, counted, listed
from pcakit._base.url import located
from pcakit._formats.genotypes.plink import read_fam
from pcakit._formats.remote import Copies
from pcakit._sources import NO_COLUMNS, Table

#: FID and IID.
SampleId = tuple[str, str]


def sample_ids(table: Table) -> tuple[list[str] | None, list[str]]:
    """The FIDs of a table of genotypes, if it has any, and the IIDs."""
    columns = [at for at in range(len(table.numeric()), table.n_columns) if table.name(at) == "FID"]
    (part,) = table.parts(NO_COLUMNS, np.array(columns, np.intp))
    return part.labels[0].to_list() if columns else None, part.row_names.to_list()


def ids_in(path: str, samples: Sequence[str]) -> list[SampleId]:
    """For each sample, which may be named by its IID or, as PLINK writes a VCF, by FID_IID."""
    name, file = located(path), (_kept := Copies()).local(path)
    if not os.path.isfile(file):
        raise InputError(f"--fam: there is no file {name!r}. Check the path.")
    fam = read_fam(file)
    by_iid, by_both = defaultdict[str, list[SampleId]](list), defaultdict[str, list[SampleId]](list)
    for family, sample in zip(fam.families or ["0"] * len(fam.ids), fam.ids, strict=True):
        by_iid[sample].append((family, sample))
        by_both[f"{family}_{sample}"].append((family, sample))
    found = [by_iid.get(sample) or by_both.get(sample, []) for sample in samples]
    if absent := [sample for sample, ids in zip(samples, found, strict=True) if not ids]:
        raise InputError(
            f"--fam: {name!r} lacks {counted(len(absent), 'sample')} of the data: {listed(absent, 3)}. It has "
            f"{listed(fam.ids[:2])}. Give the .fam or .psam of these samples."
        )
    if repeated := [sample for sample, ids in zip(samples, found, strict=True) if len(ids) > 1]:
        raise InputError(
            f"--fam: {name!r} has {listed(repeated, 3)} in more than one family. Name the VCF's samples FID_IID, as "
            "plink2 --export vcf does."
        )
    return [ids[0] for ids in found]
