"""The reference cohort with plink2's answers, and small VCFs."""

import json

from tests.helpers import REFERENCE

COHORT = REFERENCE / "cohort"
BED, ANSWERS = COHORT / "cohort.bed", json.loads((COHORT / "answers.json").read_text())
HEADER = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n"


def calls_of(table):
    return next(table.parts(table.numeric())).to_array()


def vcf(path, *records, header=HEADER):
    lines = (f"1 {at + 1} v{at} A {alt} . . . {rest}\n".replace(" ", "\t") for at, (alt, rest) in enumerate(records))
    path.write_text(header + COLUMNS + "".join(lines))
    return path
