"""Prints each dependency pinned to the lowest release that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [own for name in ("bio", "dask", "formats", "geo") for own in project["optional-dependencies"][name]]
print(*sorted({re.sub(r">=([\d.]+).*", r"==\1", own) for own in project["dependencies"] + extras}))
