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


def is_web(store: Any) -> bool:
    return "http" in store.protocol


def options(protocol: str, url: Url) -> dict[str, Any]:
    """A transfer may take any time, as long as it does not stall. A signature holds only for its own spelling."""
    import fsspec

    fsspec.get_filesystem_class(protocol)  # which says what to install
    from aiohttp import ClientTimeout

    timeout = ClientTimeout(total=None, sock_connect=tuning.STALLED_SECONDS, sock_read=tuning.STALLED_SECONDS)
    configured = fsspec.config.conf.get(protocol, {}).get("client_kwargs", {})
    return {"client_kwargs": {"timeout": timeout} | configured, "encoded": is_signed(url)}


def is_signed(url: Url) -> bool:
    return url.path_and_query[1].startswith("?")


def escaped(address: str) -> str:
    """Only what cannot stand in a request, such as a space."""
    parts, safe = urlsplit(address), "%/:?@!$&'()*+,;=[]"
    return urlunsplit(parts._replace(path=quote(parts.path, safe), query=quote(parts.query, safe), fragment=""))


def _headers(store: Any, **more: str) -> dict[str, str]:
    return {name.replace("_", "-"): value for name, value in more.items()} | dict(store.kwargs.get("headers", {}))


def download(store: Any, address: str, copy: Path) -> None:
    """A .gz that is served as gzip's Content-Encoding stays as it is. Any other is unpacked, which checks its end."""
    encodings = []

    async def note_encoding(response: Any) -> None:
        encodings.append(response.headers.get("Content-Encoding", "").lower())

    headers = _headers(store, Accept_Encoding="identity")
    store.get_file(address, str(copy), headers=headers, auto_decompress=False, raise_for_status=note_encoding)
    if encodings[-1] in ("br", "deflate", "zstd"):
        store.get_file(address, str(copy))
    elif encodings[-1] in ("gzip", "x-gzip") and not copy.name.lower().endswith(_GZIP_ENDINGS):
        packed = copy.replace(copy.with_name(".packed"))
        with gzip.open(packed) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target, 1 << 22)
        packed.unlink()


def upload(store: Any, file: str, address: str) -> None:
    """Object stores take a signed PUT only with its length and no type that was not signed; Azure's, with its kind."""

    async def check_stored(response: Any) -> None:
        if 300 <= response.status < 400:
            raise OSError(f"the server redirects it, with status {response.status}")

    headers = _headers(store, Content_Length=str(os.path.getsize(file)), x_ms_blob_type="BlockBlob")
    store.put_file(
        file,
        address,
        method="put",
        headers=headers,
        skip_auto_headers=["Content-Type"],
        allow_redirects=False,
        raise_for_status=check_stored,
    )
