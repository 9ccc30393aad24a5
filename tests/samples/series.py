"""Sensors in time, with a fault; and curves."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import pcakit

DAYS = pd.date_range("2023-01-01", periods=400)
MIXING = 2 * np.random.default_rng(0).standard_normal((3, 8))
HOURS = pd.date_range("2024-03-25", periods=400, freq="h")


def plant(n_rows, seed, persistence=0.0):
    """Eight sensors that follow three causes."""
    noise = np.random.default_rng(seed).standard_normal((n_rows + 200, 11))
    swings = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise, axis=0)[200:]
    return pd.DataFrame(swings[:, :3] @ MIXING + swings[:, 3:], columns=[f"sensor_{name}" for name in "abcdefgh"])


MODEL = pcakit.fit(plant(1000, seed=1), 3)
CLEAN = plant(400, seed=2)


def with_fault(start, stop, table=CLEAN):
    """A table whose Q is a little over its limit in these rows and well under it beside them."""
    table = table.copy()
    off = np.linalg.svd(MODEL.components)[2][-1]
    q_limit = pcakit.stats.outliers(MODEL, CLEAN).q_limit.iloc[0]
    table.iloc[start - 1 : stop + 1] = MODEL.mean
    table.iloc[start:stop] += np.sqrt(1.2 * q_limit) * off
    return table


FAULTY = with_fault(160, 190)


TENORS = ["1 Mo", "3 Mo", "6 Mo", "1 Yr", "2 Yr", "3 Yr", "5 Yr", "7 Yr", "10 Yr", "30 Yr"]


def noise(names):
    return pd.DataFrame(np.random.default_rng(0).standard_normal((200, len(names))), columns=names)


def curves(names):
    """Rows that are a level, a slope and a curvature along the variables."""
    x = np.linspace(-1, 1, len(names))
    factors = np.random.default_rng(1).standard_normal((200, 3)) * [3, 1.5, 0.5]
    return 0.05 * noise(names) + factors @ [np.ones(len(x)), x, x**2]
