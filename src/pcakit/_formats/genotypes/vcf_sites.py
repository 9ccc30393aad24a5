"""What the readers of VCF and of BCF share: the sites that they keep, and the files that they refuse."""

from collections.abc import Sequence

from pcakit._base import InputError
from pcakit._formats.genotypes.records import Bim, Fam, Packer, Stored, on_dosages


class Sites:
    """Gathers the biallelic sites. Their calls go to `packer`."""

    def __init__(self, name: str, samples: list[str], has_dosages: bool) -> None:
        if not samples:
            raise InputError(f"{name!r} lists only sites, and no samples. Give the file with the genotypes.")
        self.samples, self.packer = samples, Packer(len(samples))
        self._bim, self._n_multiallelic = Bim([], [], [], [], []), 0
        self._notes = [on_dosages("in GT ")] if has_dosages else []

    def add(self, chromosome: str, position: int, identifier: str, reference: str, others: Sequence[str]) -> bool:
        """Returns whether the site is kept."""
        if len(others) > 1:
            self._n_multiallelic += 1
            return False
        self._bim.chromosomes.append(chromosome)
        self._bim.ids.append(identifier)
        self._bim.places.append(position)
        self._bim.counted.append(others[0] if others else ".")
        self._bim.other.append(reference)
        return True

    def stored(self) -> Stored:
        calls = self.packer.calls()
        return Stored(
            "VCF", self._bim, Fam(self.samples), calls, notes=self._notes, n_multiallelic=self._n_multiallelic
        )


def no_hard_calls(name: str, site: str) -> InputError:
    return InputError(
        f"{name!r} has no GT field at {site}. Make hard calls of dosages first, as with "
        "plink2 --vcf FILE dosage=DS --make-pgen."
    )


def polyploid(name: str, site: str) -> InputError:
    return InputError(
        f"{name!r} has calls of more than two alleles at {site}. For polyploids, pass a table of dosages."
    )
