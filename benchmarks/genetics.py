"""`make bench-genetics`: pruning and the preset beside plink2, which must be on the PATH, and a large cohort."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pcakit
from benchmarks.cohorts import write_linked
from benchmarks.files import COMMAND, WITH_PEAK, timed_command
from benchmarks.measure import interleaved, require_kernels, residual
from benchmarks.results import Table
from pcakit._base.threads import default_threads


def plink2(bed: str, *flags: object) -> None:
    words = "--bfile", bed[:-4], "--out", bed[:-4], "--threads", default_threads(), *flags
    subprocess.run(["plink2", *map(str, words)], check=True, capture_output=True)


def pcakit_fit(bed: str, *flags: object) -> tuple[float, float, dict]:
    """The whole command's seconds, peak bytes and result."""
    seconds, (printed, peak) = timed_command(sys.executable, "-c", WITH_PEAK, COMMAND, "fit", bed, "--json", *flags)
    return seconds, 1024 * int(peak), json.loads(printed)


def on_pruning(folder: Path, repeats: int) -> None:
    figures = ["pcakit", "plink2", "ours over plink2's", "kept: pcakit / plink2"]
    table = Table("Pruning beside plink2", ["missing calls"], figures)
    for missing in (0, 0.01):
        bed = write_linked(folder / "pruned", 4000, 50_000, missing)
        contenders = {
            "ours": lambda bed=bed: pcakit.scan(bed, prune=0.2).for_training({}, {}),
            "theirs": lambda bed=bed: plink2(bed, "--indep-pairwise", 200, 50, 0.2),
        }
        we_keep = len(contenders["ours"]().numeric())
        seconds = interleaved(contenders, repeats)
        they_keep = len(Path(bed).with_suffix(".prune.in").read_text().split())
        table.add(
            f"{missing:.0%}",
            f"{seconds['ours']:.2f} s",
            f"{seconds['theirs']:.2f} s",
            f"{seconds['ours'] / seconds['theirs']:.2f}",
            f"{we_keep:,} / {they_keep:,}",
        )


def eigenvec_residual(bed: str, prefix: str) -> float:
    """Of the files that either program wrote, on the variants that it kept."""
    from bed_reader import open_bed

    with open_bed(bed) as file:
        z = file.read(np.s_[:, np.isin(file.sid, Path(f"{prefix}.prune.in").read_text().split())], dtype="f4")
    mean = np.nanmean(z, axis=0, dtype=float)
    z = np.nan_to_num((z - mean) / np.sqrt(mean * (1 - mean / 2))).astype("f4")
    vectors = np.loadtxt(f"{prefix}.eigenvec", usecols=range(2, 22)).T @ z
    variances = np.loadtxt(f"{prefix}.eigenval") * z.shape[1] / (len(z) - 1)
    return residual(z, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), variances)


def on_preset(folder: Path, repeats: int) -> None:
    figures = ["preset", "plain fit", "plink2", "plink2's over ours", "residual: pcakit / plink2"]
    table = Table("The genotype preset beside plink2", ["cohort"], figures)
    for name, inversion in (("plain", range(0)), ("with an inversion", range(30_000, 31_000))):
        bed, out = write_linked(folder / "cohort", 5000, 100_000, inversion=inversion), str(folder / "ours")

        def theirs(bed: str = bed) -> None:
            plink2(bed, "--autosome", "--mind", 0.1, "--geno", 0.05, "--maf", 0.01, "--indep-pairwise", 200, 50, 0.2)
            plink2(bed, "--extract", bed[:-4] + ".prune.in", "--pca", 20, "approx")

        contenders = {
            "preset": lambda bed=bed, out=out: pcakit_fit(bed, "-k", 20, "--preset", "genotypes", "--plink-out", out),
            "plain": lambda bed=bed: pcakit_fit(bed, "-k", 20),
            "plink2": theirs,
        }
        seconds = interleaved(contenders, repeats)
        table.add(
            name,
            f"{seconds['preset']:.1f} s",
            f"{seconds['plain']:.1f} s",
            f"{seconds['plink2']:.1f} s",
            f"**{seconds['plink2'] / seconds['preset']:.1f}×**",
            f"{eigenvec_residual(bed, out):.0e} / {eigenvec_residual(bed, bed[:-4]):.0e}",
        )


def on_scale(folder: Path) -> None:
    bed = write_linked(folder / "large", 50_000, 100_000)
    seconds, peak, result = pcakit_fit(bed, "-k", 20, "--preset", "genotypes", "--plink-out", folder / "large")
    table = Table("A large cohort", ["samples × variants"], ["file MB", "kept", "time", "peak resident MB", "passes"])
    table.add(
        "50,000 × 100,000",
        f"{Path(bed).stat().st_size / 1e6:,.0f}",
        f"{result['n_features']:,}",
        f"{seconds:.0f} s",
        f"{peak / 1e6:,.0f}",
        result["accuracy"]["n_passes"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pruning", "preset", "scale"], help="pruning, preset, scale")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    require_kernels()
    with tempfile.TemporaryDirectory() as folder:
        for part, run in (("pruning", on_pruning), ("preset", on_preset)):
            if part in arguments.parts:
                run(Path(folder), arguments.repeats)
        if "scale" in arguments.parts:
            on_scale(Path(folder))


if __name__ == "__main__":
    main()
