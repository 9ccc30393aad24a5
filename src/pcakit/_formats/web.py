"""HTTP, where fsspec's defaults do not suit large files and signed URLs."""

import gzip
import os
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit, urlunsplit

from pcakit._base import tuning
from pcakit._base.url import Url

PROTOCOLS = "http", "https"
_GZIP_ENDINGS = ".gz", ".bgz", ".tgz"
#: The marks that may stand unescaped in a request's path and query.
_SAFE_MARKS = "%/:?@!$&'()*+,;=[]"


def is_web(store: Any) -> bool:
    return "http" in store.protocol


def options(protocol: str, url: Url) -> dict[str, Any]:
    """fsspec's options for a web address.

    A transfer may take any time, as long as it does not stall. A signed address is sent as it is spelled, since the
    signature holds only for that spelling.
    """
    import fsspec

    fsspec.get_filesystem_class(protocol)  # which says what to install
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(total=None, sock_connect=tuning.STALLED_SECONDS, sock_read=tuning.STALLED_SECONDS)
    configured = fsspec.config.conf.get(protocol, {}).get("client_kwargs", {})
    return {"client_kwargs": {"timeout": timeout} | configured, "encoded": is_signed(url)}


def is_signed(url: Url) -> bool:
    """Whether the URL has a query, which is taken to be a signature."""
    return url.path_and_query[1].startswith("?")


def escaped(address: str) -> str:
    """The address with only what cannot stand in a request escaped, such as a space."""
    parts = urlsplit(address)
    path = quote(parts.path, _SAFE_MARKS)
    query = quote(parts.query, _SAFE_MARKS)
    return urlunsplit(parts._replace(path=path, query=query, fragment=""))


def _headers(store: Any, defaults: dict[str, str]) -> dict[str, str]:
    """These headers, and over them any that the user has configured."""
    return defaults | dict(store.kwargs.get("headers", {}))


def download(store: Any, address: str, copy: Path) -> None:
    """Saves a file from the web as `copy`.

    A .gz that is served with gzip as its Content-Encoding stays packed. Any other is unpacked, which checks its end.
    """
    encodings = []

    async def note_encoding(response: Any) -> None:
        encodings.append(response.headers.get("Content-Encoding", "").lower())

    headers = _headers(store, {"Accept-Encoding": "identity"})
    store.get_file(address, str(copy), headers=headers, auto_decompress=False, raise_for_status=note_encoding)
    if encodings[-1] in ("br", "deflate", "zstd"):
        store.get_file(address, str(copy))
    elif encodings[-1] in ("gzip", "x-gzip") and not copy.name.lower().endswith(_GZIP_ENDINGS):
        packed = copy.replace(copy.with_name(".packed"))
        with gzip.open(packed) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target, 1 << 22)
        packed.unlink()


def upload(store: Any, file: str, address: str) -> None:
    """Sends a file by PUT.

    Object stores take a signed PUT only with its length, and with no content type that was not signed. Azure's also
    needs the kind of blob.
    """

    async def check_stored(response: Any) -> None:
        if 300 <= response.status < 400:
            raise OSError(f"the server redirects it, with status {response.status}")

    headers = _headers(store, {"Content-Length": str(os.path.getsize(file)), "x-ms-blob-type": "BlockBlob"})
    store.put_file(
        file,
        address,
        method="put",
        headers=headers,
        skip_auto_headers=["Content-Type"],
        allow_redirects=False,
        raise_for_status=check_stored,
    )
