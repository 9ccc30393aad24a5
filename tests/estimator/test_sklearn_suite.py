"""scikit-learn's installed tests of its PCA and IncrementalPCA, run on ours."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn.decomposition

EXCUSED = {
    "test_pca_svd_solver_auto": "reads the private _fit_svd_solver",
    "test_sparse_pca_solver_error": "expects two solvers to refuse sparse input",
    "test_n_components_mle_error": "expects two solvers to refuse 'mle'",
    "test_pca_validation": "expects ARPACK's limits, and exact wording",
    "test_pca_score": "expects whiten=True to lower the likelihood, which scikit-learn does by a wrong covariance",
}
INCREMENTAL = {
    "test_incremental_pca_sparse": "expects partial_fit to refuse sparse input",
    "test_incremental_pca_validation": "expects exact wording",
    "test_incremental_pca_set_params": "expects a change of n_components between batches to be refused",
    "test_incremental_pca_partial_fit_float_division": "sets n_samples_seen_",
    "test_incremental_pca_feature_names_out": "expects the class's name in those of the columns",
}


@pytest.mark.parametrize(
    ("name", "file", "excused", "least"),
    [("PCA", "test_pca.py", EXCUSED, 200), ("IncrementalPCA", "test_incremental_pca.py", INCREMENTAL, 15)],
)
@pytest.mark.slow
def test_only_the_excused_tests_fail(tmp_path, name, file, excused, least):
    suite = Path(sklearn.decomposition.__file__).parent / "tests" / file
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "swap.py").write_text(f"import pcakit, sklearn.decomposition as home; home.{name} = pcakit.PCA")
    command = [sys.executable, "-m", "pytest", str(suite), "-p", "swap", "-p", "no:cacheprovider"]
    command += ["-c", "pytest.ini", "-q", "-rfE", "--tb=line"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    # The excused tests must fail too, which shows that the swap took effect.
    assert set(re.findall(r"^(?:FAILED|ERROR) \S*?::(\w+)", output, re.MULTILINE)) == set(excused), output[-6000:]
    assert int(re.search(r"(\d+) passed", output)[1]) > least
