"""All that docs/platforms.md promises of a light install. It is run where no other library can be imported."""

import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import pcakit

warnings.simplefilter("ignore", pcakit.DataWarning)
rng = np.random.default_rng(0)
x = rng.poisson(rng.uniform(1, 30, 20), (400, 20)).astype(float)
expected = np.linalg.eigvalsh(np.cov(x.T))[::-1][:3]

with tempfile.TemporaryDirectory() as folder:
    np.save(Path(folder, "x.npy"), x)
    for data in x, sp.csr_array(x), Path(folder, "x.npy"):
        model = pcakit.fit(data, 3)
        assert np.allclose(model.explained_variance, expected)
        assert np.allclose(model.transform(data).var(axis=0, ddof=1), expected)
    model.save(Path(folder, "model.pca"))
    for copy in pcakit.load(Path(folder, "model.pca")), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.transform(x), model.transform(x))

assert np.allclose(pcakit.from_covariance(np.cov(x.T), 3).explained_variance, expected)
whole = pcakit.fit(x, 20)
assert np.allclose(whole.inverse_transform(whole.transform(x)), x)
assert "PC1" in repr(whole)

gappy = np.where(rng.random(x.shape) < 0.05, np.nan, x)
for options in {}, {"robust": True}, {"normalize": 100, "log1p": True, "top_variable": 9}, {"regress_out": x[:, 0]}:
    beside = {"covariates": x[:, 0]} if "regress_out" in options else {}
    assert np.isfinite(pcakit.fit(gappy, 2, scale=True, **options).transform(gappy, **beside)).all()

message = "summary() did without pandas"
try:
    model.summary()
except ModuleNotFoundError as error:
    message = str(error)
assert "Run: pip install pandas." in message, message
