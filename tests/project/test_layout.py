"""The tests are laid out as the packages are."""

import re

from tests.helpers import ROOT

MODULES = sorted((ROOT / "tests").rglob("test_*.py"))


def test_each_module_is_in_the_folder_of_a_part_or_of_whole_jobs():
    parts = {path.name.lstrip("_") for path in (ROOT / "src" / "pcakit").iterdir()}
    assert {module.relative_to(ROOT / "tests").parts[0] for module in MODULES} <= parts | {"jobs", "project"}


def test_no_module_imports_another():
    for module in MODULES:
        imported = re.findall(r"(?m)^\s*(?:from|import) tests\b.*\b(test_\w+)", module.read_text())
        assert set(imported) <= {module.stem}, module
