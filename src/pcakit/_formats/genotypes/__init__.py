"""Genotypes, as PLINK stores them."""
