"""URLs, whose login and query may be secrets."""

import os
import re
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import quote, unquote

_START = re.compile(r"(?i)([a-z\d]+::)*[a-z][a-z\d+]+://")
#: Between the links of a chain, as in zip://a.csv::s3://bucket/b.zip.
_LINK = re.compile(r"(?i)(::(?=[a-z\d+]+(?:://|::)))")
#: Azure's stores name the container where others have the login.
_CONTAINER = re.compile(r"(?i)\b(abfss?|wasbs?|az|adl)://[\w$-]+@[^@/]*(/|$)")
_HOST = re.compile(r"(?i)(localhost|[\w-]+(\.[\w-]+)+|\[[\da-f:]+\])(:\d+)?")
#: Outside the web, a ? may be part of a name or of a pattern, as in part-?.csv. Not so before a word.
_QUERY = re.compile(r"\?(?=[^/=]*=|[^./*?]+$)|(?<=[a-z])\?(?=[^./*?]{2})")
_WEB_QUERY = re.compile(r"[?#]")
#: In text a URL ends at a blank, unless it is in quotes.
_SCHEME = r"\b[a-z][a-z\d+]{1,30}://"
_IN_TEXT = re.compile(rf"""(?i)(?<='){_SCHEME}.*?(?='(?!\w))|(?<="){_SCHEME}.*?(?="(?!\w))|{_SCHEME}\S+""")


def _login_of(link: str) -> str:
    """With its @. A password may hold any character, so after a colon the login runs to the last @ of all."""
    rest = link.partition("://")[2]
    authority = re.split("[/?#]", rest)[0]
    if _CONTAINER.search(link.partition("?")[0]) or _HOST.fullmatch(authority):
        return ""
    login, _, host = authority.rpartition("@")
    if ":" in authority and not _HOST.fullmatch(host):
        return rest[: rest.rfind("@") + 1]
    return login + "@" if login else ""


def _parted(link: str) -> tuple[str, str]:
    """What may be shown of one link of a chain, and the rest."""
    scheme, mark, rest = link.partition("://")
    login = _login_of(link)
    if "?" in login and "/" in login:  # the @ may lie in a query, which then goes on after it
        return scheme + mark + "…", rest
    place, *hidden = (_WEB_QUERY if "http" in scheme.lower() else _QUERY).split(rest[len(login) :], maxsplit=1)
    return scheme + mark + place, " ".join([login, *hidden])


class Url(str):
    """As text it has no login and no query, so no message, file or page can repeat them. Only `whole` has them."""

    whole: str

    def __new__(cls, whole: str) -> Self:
        url = super().__new__(cls, "".join(_parted(link)[0] for link in _LINK.split(whole)))
        url.whole = whole
        return url

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    @property
    def protocols(self) -> list[str]:
        return [link.partition("://")[0].lower() for link in _LINK.split(self.whole)[::2]]

    @property
    def path_and_query(self) -> tuple[str, str]:
        """Of the first link that has a path: all up to the path's end, and all after it. Both are secret."""
        start, _, rest = self.whole.partition("://")
        is_web = "http" in start.lower()
        path = _WEB_QUERY.split(rest)[0] if is_web else _QUERY.split(rest.partition("::")[0])[0]
        return f"{start}://{path}", rest[len(path) :]

    @property
    def is_chained(self) -> bool:
        return len(self.protocols) > 1 or self.path_and_query[1].startswith("::")

    def with_path(self, change: Callable[[str], str]) -> "Url":
        """With the same login and query, such as a token that holds for a whole folder."""
        path, query = self.path_and_query
        return Url(change(path) + query)

    def hidden_in(self, text: str) -> str:
        """A library's message, which may quote any piece of the URL, without its secrets."""
        hidden = " ".join(_parted(link)[1] for link in _LINK.split(self.whole))
        pieces = {spelt(piece) for piece in re.split(r"[\s:/?#@&=]+", hidden) for spelt in (str, quote, unquote)}
        text = without_secrets(text)
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            if piece not in self:
                text = re.sub(rf"(?i)(?<![a-z\d]){re.escape(piece)}(?![a-z\d])", "***", text)
        return text


class SentUrl(Url):
    """One that keeps its secrets in a pickle, on its way to a cluster's workers."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SentUrl, (self.whole,)


def located(path: str | os.PathLike[str]) -> str:
    """What a user gave as a place: a `Url`, or else a path. The URL of a file on this machine is its path."""
    text = os.fspath(path)
    if isinstance(text, Url) or not _START.match(text):
        return text
    if not (local := re.match(r"(?i)(file|local)://(localhost(?=/))?", text)):
        return Url(text)
    from urllib.request import url2pathname

    rest = text[local.end() :]
    return rest if os.path.exists(rest) else url2pathname(rest)


def concealed(text: str) -> str:
    """For what may be a name or a place."""
    return Url(text) if not isinstance(text, Url) and _START.match(text) else text


def revealed(text: str) -> str:
    return text.whole if isinstance(text, Url) else text


def without_secrets(text: str) -> str:
    """With each URL in it as a `Url` shows it."""

    def shown(found: re.Match[str]) -> str:
        url = found[0].rstrip("'\").,:;")
        return str(Url(url)) + found[0][len(url) :]

    # `pathlib` turns http:// into http:/.
    return _IN_TEXT.sub(shown, re.sub(r"\b(https?|s?ftp):/(?!/)", r"\1://", text)) if ":/" in text else text
