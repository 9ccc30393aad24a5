"""HTML pages that stand alone: one file, with no network behind it."""

import base64
import gzip
from importlib.resources import files
from typing import Any

import jinja2


def packed(text: str) -> str:
    """The text gzipped and in base64, so that no name in it can end the element that holds it."""
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def import_map(package: str) -> dict[str, Any]:
    """An import map of the package's `scripts`, by which they can import one another inside one file."""
    imports = {}
    for script in sorted((files(package) / "scripts").iterdir(), key=str):
        if script.name.endswith(".js"):
            imports[script.name] = f"data:text/javascript;base64,{base64.b64encode(script.read_bytes()).decode()}"
    return {"imports": imports}


def render(package: str, template: str, **context: Any) -> bytes:
    """Fills a template from the folder of `package`, which may extend `page.html`. Every value is escaped."""
    folders = [jinja2.PackageLoader(name, "") for name in (package, __name__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(folders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A file's name may hold bytes that are not text.
    return environment.get_template(template).render(context).encode(errors="backslashreplace")
