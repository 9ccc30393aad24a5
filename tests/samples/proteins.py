"""A table of protein groups, as MaxQuant writes it."""

import numpy as np
import pandas as pd

CONDITIONS = ["ctrl"] * 4 + ["bait"] * 4
RUNS = [f"{condition}_{number % 4 + 1}" for number, condition in enumerate(CONDITIONS)]
GROUPS = [f"P{number};Q{number}" for number in range(80)]


def intensities(seed=0):
    """Runs by proteins, with 0 below detection. Only the bait pulls down the first ten."""
    logs = np.linspace(24, 15, 80) + np.random.default_rng(seed).normal(0, 0.3, (8, 80))
    logs[:4, :10] = 0
    return np.where(logs > 15.6, np.exp(logs).round(), 0)


def maxquant(seed=0, measure="LFQ intensity"):
    """The last four groups are unwanted, and would swamp the others."""
    values = np.c_[intensities(seed), 1e12 * np.eye(8, 4)].T
    ids = [*GROUPS, "REV__P1", "CON__P2", "P98", "P99"]
    table = pd.DataFrame({"Protein IDs": ids, "Majority protein IDs": ids, "Peptide counts (all)": ["2;1", "3"] * 42})
    table["Intensity"] = values.sum(axis=1)
    table[[f"Intensity {run}" for run in RUNS]] = 3 * values
    if measure != "Intensity":
        table[[f"{measure} {run}" for run in RUNS]] = values
    for heading, row in ("Only identified by site", 82), ("Reverse", 80), ("Potential contaminant", 83):
        table[heading] = np.where(np.arange(84) == row, "+", None)
    return table.assign(id=range(84))
