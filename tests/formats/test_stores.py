"""Stores and web servers as they really behave: with markers, signatures, encodings and failures."""

import gzip
import io
import shutil
import time
import zipfile

import fsspec
import pandas as pd
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.url import Url
from pcakit._formats.stores import reaching
from pcakit._formats.writers.output import Outputs
from tests.helpers import REFERENCE, WINE, command

WINES, COHORT = pd.read_csv(WINE), REFERENCE / "cohort"


class Bucket(MemoryFileSystem):
    """Flat keys, as an object store has them. The listing of any folder named in `failing` fails."""

    protocol, cachable, failing = "bucket", False, ()

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("bucket://").strip("/")

    def _open(self, path, mode="rb", **options):
        if mode == "rb":  # whatever keys its own begins with
            return io.BytesIO(self.store[self._strip_protocol(path)].getvalue())
        return super()._open(path, mode, **options)

    def ls(self, path, detail=True, **_):
        if (path := self._strip_protocol(path)).endswith(self.failing):
            raise PermissionError("Access Denied")
        found = {}
        for key in (key for key in self.store if key.startswith(f"{path}/")):
            name, slash, _ = key[len(path) + 1 :].partition("/")
            found[name, slash] = {"name": f"{path}/{name}", "type": "directory" if slash else "file", "size": 0}
        if not found and path not in self.store:
            raise FileNotFoundError(path)
        return list(found.values()) or [self.info(path)]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    monkeypatch.setattr(Bucket, "store", {})
    WINES.to_parquet(tmp_path / "t", partition_cols=["cultivar"])
    zarr.array(WINES.select_dtypes("number").to_numpy(), chunks=(60, 13), store=str(tmp_path / "x.zarr"))
    for file in filter(lambda file: file.is_file(), tmp_path.rglob("*")):
        Bucket().pipe_file(f"b/{file.relative_to(tmp_path).as_posix()}", file.read_bytes())
    return Bucket()


LAST = f"cultivar={WINES.cultivar.iloc[-1]}"


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet", "t/**/*.parquet", "t/**", "x.zarr"])
def test_a_listing_that_fails_in_one_folder_is_an_error(bucket, monkeypatch, path):
    assert pcakit.fit(f"bucket://b/{path}", 2).n_samples == 178
    monkeypatch.setattr(Bucket, "failing", (LAST, "c/1", "x.zarr") if int(zarr.__version__[0]) < 3 else (LAST, "c/1"))
    with pytest.raises(pcakit.InputError, match="Access Denied"):
        pcakit.fit(f"bucket://b/{path}", 2)


def test_a_folder_that_the_pattern_does_not_reach_is_not_listed(bucket, monkeypatch):
    monkeypatch.setattr(Bucket, "failing", ("x.zarr",))
    assert pcakit.fit("bucket://b/[t]/*/*.parquet", 2).n_samples == 178


@pytest.mark.parametrize("marker", ["t", "t/", f"t/{LAST}", f"t/{LAST}/", f"t/{LAST}_$folder$"])
@pytest.mark.parametrize("path", ["t", "t/*/*"])
def test_a_folders_marker_is_no_file(bucket, marker, path):
    bucket.pipe_file("b/empty", b"")
    bucket.store[f"/b/{marker}"] = bucket.store.pop("/b/empty")
    assert pcakit.fit(f"bucket://b/{path}", 2).n_samples == 178


@pytest.mark.parametrize("path", ["t", f"t/{LAST}", "t/*/*.parquet"])
def test_no_part_of_a_delta_table_is_read(bucket, path):
    bucket.pipe_file(f"b/t/_delta_log/{0:020}.json", b"{}")
    with pytest.raises(pcakit.InputError, match="'bucket://b/t' is a Delta"):
        pcakit.fit(f"bucket://b/{path}", 2)


def answer(request, *pieces, status=200, pause=0, **headers):
    """In place of the server's own answer."""
    request.send_response(status)
    for name, value in headers.items():
        request.send_header(name.replace("_", "-"), str(value))
    request.end_headers()
    for piece in pieces:
        request.wfile.write(piece)
        time.sleep(pause)
    raise ConnectionAbortedError


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet"])
@pytest.mark.parametrize("status", [404, 500])
def test_a_web_page_that_fails_in_one_folder_is_an_error(bucket, server, store, path, status):
    server.before = lambda request: request.path.rstrip("/").endswith(LAST[9:]) and answer(request, status=status)
    with pytest.raises(pcakit.InputError, match="Cannot read"):
        pcakit.fit(f"{store}/{path}", 2)


def test_every_kind_of_link_to_a_file_counts(tmp_path, server, store):
    links = ["./a.parquet", "/t/b.parquet", f"{store}/t/c.parquet", "./T10:00.parquet", "d%20e.parquet"]
    page = "".join(f'<a href="{link}">x</a>' for link in [*links, "../", "?C=N;O=D", "mailto:me@example.org"]).encode()

    def serve(request):
        is_page = request.path.rstrip("/") == "/t"
        if not (is_page or request.path.endswith(".parquet")):
            answer(request, status=404)
        answer(request, page if is_page else WINES.to_parquet(), Content_Type="text/html" if is_page else "data")

    server.before = serve
    assert pcakit.fit(f"{store}/t", 2).n_samples == 178 * len(links)


def test_nothing_is_looked_for_beneath_a_file(server, store):
    asked = []

    def serve(request):
        asked.append(request.path)
        if not request.path.startswith("/api/7"):
            answer(request, status=404)
        answer(request, WINES.to_parquet())

    server.before = serve
    assert pcakit.fit(f"{store}/api/7", 2).n_samples == 178
    assert {path for path in asked if path.startswith("/api/7")} == {"/api/7"}


@pytest.mark.parametrize("url", ["zip://202?/*.csv::a.zip", "zip://2021/a.csv::a.zip", "zip://**/a.csv::a.zip"])
def test_a_chain_may_end_in_a_path(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(WINE, "2021/a.csv")
    assert pcakit.fit(url, 2).n_samples == 178


@pytest.mark.parametrize("is_encoded", [False, True])
def test_a_download_that_ends_early_is_refused(tmp_path, server, store, is_encoded):
    whole = shutil.copy(WINE, tmp_path / "w.csv").read_bytes()
    if is_encoded:
        server.before = lambda request: answer(request, gzip.compress(whole)[:-8], Content_Encoding="gzip")
    else:
        server.before = lambda request: answer(request, *whole.splitlines(keepends=True)[:100])
    with pytest.raises(pcakit.InputError, match="ended"):
        pcakit.fit(f"{store}/w.csv", 2)


@pytest.mark.parametrize(("name", "is_packed"), [("w.csv.gz", True), ("w.csv.gz", False), ("w.parquet", True)])
def test_content_encoding(tmp_path, server, store, name, is_packed):
    plain = WINES.to_parquet() if "parquet" in name else WINE.read_bytes()
    body, headers = (gzip.compress(plain), {"Content_Encoding": "gzip"}) if is_packed else (plain, {})
    server.before = lambda request: answer(request, body, Content_Length=len(body), **headers)
    assert_allclose(pcakit.fit(f"{store}/{name}", 2).components, pcakit.fit(WINE, 2).components)


def test_only_a_stall_ends_a_download(tmp_path, server, store, tune):
    shutil.copy(WINE, tmp_path)
    with reaching(Url(store)) as (web, _):
        assert web.client_kwargs["timeout"].total is None
    tune(stalled_seconds=0.05)
    server.before = lambda request: answer(request, b"a,b\n", pause=1)
    with pytest.raises(pcakit.InputError, match="Timeout"):
        pcakit.fit(f"{store}/wine.csv", 2)


SIGNATURE = "?X-Credential=a%2Fb&X-Signature=c%3D%7E.d"


def only_signed(signature_of):
    return lambda request: request.path.endswith(signature_of(request.path)) or answer(request, status=403)


@pytest.mark.parametrize("ending", ["bed", "pgen"])
def test_a_signature_goes_with_the_companions(tmp_path, server, store, ending):
    for file in COHORT.glob("cohort.*"):
        shutil.copy(file, tmp_path)
    server.before = only_signed(lambda path: SIGNATURE)
    local = pcakit.fit(COHORT / f"cohort.{ending}", 2)
    assert_allclose(pcakit.fit(f"{store}/cohort.{ending}{SIGNATURE}", 2).components, local.components)


def test_companions_with_signatures_of_their_own(tmp_path, server, store):
    for file in COHORT.glob("cohort.*"):
        shutil.copy(file, tmp_path)
    server.before = only_signed(lambda path: "?for=" + path.partition("?")[0][-3:])
    urls = [f"{store}/cohort.{ending}?for={ending}" for ending in ("bed", "bim", "fam")]
    with pytest.raises(pcakit.InputError, match=r"cohort.bim': 403.* give the URLs of all three"):
        pcakit.fit(urls[0], 2)
    assert pcakit.fit(urls, 2).n_samples == 120


@pytest.fixture
def uploads(server, monkeypatch):
    found = {}

    def put(request):
        if "Content-Type" in request.headers:  # which S3's older signatures cover
            answer(request, status=403)
        found[request.path] = request.rfile.read(int(request.headers["Content-Length"]))
        answer(request, status=303 if "moved" in request.path else 201, Content_Length=0, Location="/")

    monkeypatch.setattr(server.RequestHandlerClass.func, "do_PUT", put, raising=False)
    return found


def test_outputs_are_put_at_signed_urls(store, uploads):
    names = {"scores": "s.parquet", "model": "m.pca", "plot": "p.png", "plink-out": "p"}
    flags = [f"--{flag}={store}/{name}{SIGNATURE}" for flag, name in names.items()]
    done = command("fit", COHORT / "cohort.bed", "-k", 2, *flags)
    assert done.exit_code == 0, done.stderr
    assert set(uploads) == {
        f"/{name}{SIGNATURE}" for name in ("s.parquet", "m.pca", "p.png", "p.eigenvec", "p.eigenval")
    }
    assert len(pd.read_parquet(io.BytesIO(uploads[f"/s.parquet{SIGNATURE}"]))) == 120


def test_a_redirected_upload_is_an_error_and_the_local_outputs_stay(tmp_path, store, uploads):
    done = command("fit", WINE, "--scores", f"{store}/moved.csv", "--model", tmp_path / "m.pca")
    assert (done.exit_code, "redirects" in done.stderr) == (1, True)
    assert pcakit.load(tmp_path / "m.pca").n_samples == 178


def test_two_azure_containers_are_two_places():
    raw, clean = (f"abfs://{container}@firm.dfs.core.windows.net/t.csv" for container in ("raw", "clean"))
    with pytest.raises(pcakit.InputError, match="also an input"):
        Outputs([raw]).claim(raw)
    with pytest.raises(pcakit.InputError, match=r"Cannot write 'abfs://clean@.*Install"):
        Outputs([raw]).claim(clean)
