"""URLs, whose login and query may be secrets."""

import os
import re
from collections.abc import Callable
from typing import Any, Self
from urllib.parse import quote, unquote

#: The schemes with which a URL starts, as in s3:// or simplecache::s3://.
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
    """The login in one link of a chain, with its @, or "" if there is none."""
    rest = link.partition("://")[2]
    authority = re.split("[/?#]", rest)[0]
    if _CONTAINER.search(link.partition("?")[0]) or _HOST.fullmatch(authority):
        return ""
    login, _, host = authority.rpartition("@")
    if ":" in authority and not _HOST.fullmatch(host):
        # A password may hold any character, so after a colon the login runs to the last @ of all.
        return rest[: rest.rfind("@") + 1]
    return login + "@" if login else ""


def _shown_and_secret(link: str) -> tuple[str, str]:
    """What may be shown of one link of a chain, and the rest."""
    scheme, mark, rest = link.partition("://")
    login = _login_of(link)
    if "?" in login and "/" in login:  # the @ may lie in a query, which then goes on after it
        return scheme + mark + "…", rest
    query_start = _WEB_QUERY if "http" in scheme.lower() else _QUERY
    host_and_path, *query = query_start.split(rest[len(login) :], maxsplit=1)
    return scheme + mark + host_and_path, " ".join([login, *query])


class Url(str):
    """A URL whose text lacks its login and query, so no message, file or page can repeat them. `whole` has them."""

    whole: str

    def __new__(cls, whole: str) -> Self:
        shown = "".join(_shown_and_secret(link)[0] for link in _LINK.split(whole))
        url = super().__new__(cls, shown)
        url.whole = whole
        return url

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)

    @property
    def protocols(self) -> list[str]:
        """The scheme of each link of the chain, such as zip and s3."""
        links = _LINK.split(self.whole)[::2]  # without the :: between them
        return [link.partition("://")[0].lower() for link in links]

    @property
    def path_and_query(self) -> tuple[str, str]:
        """The whole URL, cut in two where the first path in it ends. Both halves may hold secrets."""
        start, _, rest = self.whole.partition("://")
        if "http" in start.lower():
            path = _WEB_QUERY.split(rest)[0]
        else:
            first_link = rest.partition("::")[0]
            path = _QUERY.split(first_link)[0]
        return f"{start}://{path}", rest[len(path) :]

    @property
    def is_chained(self) -> bool:
        """Whether it reaches one place through another, as zip://a.csv::s3://bucket/b.zip does."""
        return len(self.protocols) > 1 or self.path_and_query[1].startswith("::")

    def with_path(self, change: Callable[[str], str]) -> "Url":
        """A URL with a changed path and the same login and query, such as a token that holds for a whole folder."""
        path, query = self.path_and_query
        return Url(change(path) + query)

    def hidden_in(self, text: str) -> str:
        """A library's message, which may quote any piece of the URL, without its secrets."""
        secrets = " ".join(_shown_and_secret(link)[1] for link in _LINK.split(self.whole))
        pieces: set[str] = set()
        for piece in re.split(r"[\s:/?#@&=]+", secrets):
            pieces.update([piece, quote(piece), unquote(piece)])
        text = without_secrets(text)
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            if piece not in self:
                text = re.sub(rf"(?i)(?<![a-z\d]){re.escape(piece)}(?![a-z\d])", "***", text)
        return text


class SentUrl(Url):
    """A URL that keeps its secrets in a pickle, on its way to a cluster's workers."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SentUrl, (self.whole,)


def located(path: str | os.PathLike[str]) -> str:
    """What a user gave as a place: a `Url`, or else a path. The URL of a file on this machine is its path."""
    text = os.fspath(path)
    if isinstance(text, Url) or not _START.match(text):
        return text
    local_scheme = re.match(r"(?i)(file|local)://(localhost(?=/))?", text)
    if not local_scheme:
        return Url(text)
    from urllib.request import url2pathname

    rest = text[local_scheme.end() :]
    return rest if os.path.exists(rest) else url2pathname(rest)


def concealed(text: str) -> str:
    """A text that may be a name or a place: as a `Url` if it is one, and otherwise unchanged."""
    if isinstance(text, Url) or not _START.match(text):
        return text
    return Url(text)


def revealed(text: str) -> str:
    """A `Url` with its secrets, or any other text unchanged."""
    return text.whole if isinstance(text, Url) else text


def without_secrets(text: str) -> str:
    """The text with the login and the query taken out of each URL in it."""
    if ":/" not in text:
        return text

    def shown(match: re.Match[str]) -> str:
        url = match[0].rstrip("'\").,:;")
        punctuation = match[0][len(url) :]
        return str(Url(url)) + punctuation

    # `pathlib` turns http:// into http:/.
    mended = re.sub(r"\b(https?|s?ftp):/(?!/)", r"\1://", text)
    return _IN_TEXT.sub(shown, mended)
