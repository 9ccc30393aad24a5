"""Data that rounding suits, and data that it suits least."""

import numpy as np

from tests.helpers import with_spectrum

N, D = 9000, 64
RNG = np.random.default_rng(0)
PLAIN = with_spectrum(N, D, 1 / np.arange(1, D + 1))
HARD = {
    "plain": PLAIN,
    "heavy rows": PLAIN * RNG.standard_t(3, (N, 1)),
    "heavy cells": PLAIN + 0.1 * RNG.standard_t(2, (N, D)),
    "huge columns": PLAIN * np.r_[30, 20, np.ones(D - 2)],
    "two levels": 0.37 * np.sign(PLAIN) + 0.1,
    "sorted": PLAIN[PLAIN[:, 0].argsort()] * np.linspace(0.2, 3, N)[:, None],
    "repeated": np.repeat(PLAIN[:90], N // 90, axis=0),
    "far from 0": PLAIN + 1000,
    "steep": with_spectrum(N, D, 0.5 ** np.arange(D)),
    "tiny": PLAIN * 1e-32,
}
