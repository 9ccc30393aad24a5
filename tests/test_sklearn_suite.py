"""scikit-learn's installed tests of its PCA, run on ours."""

import re
import subprocess
import sys
from pathlib import Path

import sklearn.decomposition

EXCUSED = {
    "test_pca_svd_solver_auto": "reads the private _fit_svd_solver",
    "test_sparse_pca_solver_error": "expects two solvers to refuse sparse input",
    "test_n_components_mle_error": "expects two solvers to refuse 'mle'",
    "test_pca_validation": "expects ARPACK's limits, and exact wording",
}


def test_only_the_excused_tests_fail(tmp_path):
    suite = Path(sklearn.decomposition.__file__).parent / "tests" / "test_pca.py"
    (tmp_path / "pytest.ini").touch()
    (tmp_path / "swap.py").write_text("import pcakit, sklearn.decomposition as home; home.PCA = pcakit.PCA")
    command = [sys.executable, "-m", "pytest", str(suite), "-p", "swap", "-p", "no:cacheprovider"]
    command += ["-c", "pytest.ini", "-q", "-rfE", "--tb=line"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    # The excused tests must fail too, which shows that the swap took effect.
    assert set(re.findall(r"^(?:FAILED|ERROR) \S*?::(\w+)", output, re.MULTILINE)) == set(EXCUSED), output[-6000:]
    assert int(re.search(r"(\d+) passed", output)[1]) > 200
