"""Made-up near-infrared spectra."""

import numpy as np
import pandas as pd


def meat(seed=0):
    """Bands of fat, protein and water, under each sample's own offset, slope and gain. The fat is beside them."""
    rng = np.random.default_rng(seed)
    wavelengths = np.arange(850, 1050, 2)
    centres = np.array([[930], [900], [975]])
    widths = np.array([[10], [15], [30]])
    bands = np.exp(-0.5 * ((wavelengths - centres) / widths) ** 2)
    amounts = rng.uniform([0.02, 0.1, 0.9], [0.3, 0.15, 1], (80, 3))
    offset, slope, gain = rng.uniform([2, 0, 0.8], [4, 1e-3, 1.2], (80, 3)).T[:, :, None]
    absorbance = offset + slope * (wavelengths - 850) + gain * (amounts @ bands) + 1e-4 * rng.normal(size=(80, 100))
    return pd.DataFrame(absorbance, columns=wavelengths.astype(str)).assign(fat=100 * amounts[:, 0])
