"""HTML pages that stand alone: one file, with no network behind it."""

import base64
import gzip
from importlib.resources import files
from typing import Any

import jinja2


def packed(text: str) -> str:
    """Gzipped, in base64. No name in it can then end the element that holds it."""
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def modules(package: str) -> dict[str, Any]:
    """An import map of the package's `scripts`, by which they can import one another inside one file."""
    scripts = sorted((own for own in (files(package) / "scripts").iterdir() if own.name.endswith(".js")), key=str)
    return {
        "imports": {
            own.name: f"data:text/javascript;base64,{base64.b64encode(own.read_bytes()).decode()}" for own in scripts
        }
    }


def render(package: str, template: str, **context: Any) -> bytes:
    """A template from the folder of `package`, which may extend `page.html`. Every value is escaped."""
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
