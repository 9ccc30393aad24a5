"""HTML pages that stand alone: one file, with no network behind it."""

from typing import Any

import jinja2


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
