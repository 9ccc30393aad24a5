"""Nothing that pcakit writes or raises holds a URL's login or query."""

import pickle
import shutil
import traceback
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcakit
from pcakit._base.url import Url
from tests.helpers import MODELS, REFERENCE, WINE, command
from tests.samples.model_files import altered

SECRETS = "hunter2", "sesame"
COHORT = REFERENCE / "cohort"


def assert_discreet(*outputs):
    for output in outputs:
        text = output.decode("latin-1") if isinstance(output, bytes) else output
        assert not any(secret in text for secret in SECRETS), text[:2000]


@pytest.mark.parametrize(
    ("whole", "shown"),
    [
        ("https://me:hunter2@example.org/a.csv?sig=sesame", "https://example.org/a.csv"),
        ("https://hunter2@example.org/a.csv?sesame", "https://example.org/a.csv"),
        ("https://example.org/a.csv#sesame", "https://example.org/a.csv"),
        ("ftp://me:hunter2/sesame@host/a.csv", "ftp://host/a.csv"),
        ("ftp://me:12/sesame@host/a.csv", "ftp://host/a.csv"),
        ("ftp://me:hunter2@a/sesame@host/a.csv", "ftp://host/a.csv"),
        ("http://me:hunter2?sesame@host/a.csv", "http://host/a.csv"),
        ("http://host:80/a.csv?hunter2@sesame", "http://…"),
        ("zip://a.csv::https://me:hunter2@example.org/b.zip?sesame", "zip://a.csv::https://example.org/b.zip"),
        ("simplecache::s3://hunter2:sesame/x@bucket/a.csv", "simplecache::s3://bucket/a.csv"),
        *((url, url) for url in ("abfs://raw@firm.dfs.core.windows.net/a.csv", "hf://datasets/a/b@main/c.csv")),
        *((url, url) for url in ("http://[::1]:8000/a@2x.png", "s3://bucket/a#1.csv", "s3://b/202?/part-?.csv")),
        ("https://example.org:8443/@team/a.csv", "https://example.org:8443/@team/a.csv"),
        ("s3://bucket/a.csv?hunter2/sesame.x", "s3://bucket/a.csv"),
        ("s3://bucket/2024?hunter2", "s3://bucket/2024"),
    ],
)
def test_how_a_url_is_shown(whole, shown):
    url = Url(whole)
    assert (url, f"{url}", repr(url), url + "", url.whole) == (shown, shown, repr(shown), shown, whole)


@given(
    st.text("ab1.:/?#@&=%[] '\"", max_size=6), st.text("ab1.:/?#@&=% '", max_size=4), st.sampled_from(["http", "s3"])
)
def test_no_password_or_query_is_shown(inside, in_query, scheme):
    assert_discreet(Url(f"{scheme}://me:hunter2{inside}sesame@host/a.csv?hunter2{in_query}sesame"))
    assert_discreet(Url(f"{scheme}://example.org:8080/a.csv?hunter2{in_query}sesame"))


@pytest.fixture
def signed(store):
    return lambda name: f"{store}/{name}?sig=sesame".replace("://", "://me:hunter2@")


def test_lists_by_url_leave_no_secret_in_any_output(tmp_path, signed, store):
    for name in ("cohort.bed", "cohort.bim", "cohort.fam", "keep.txt", "remove.txt", "regions.txt"):
        shutil.copy(COHORT / name, tmp_path)
    (tmp_path / "ids.txt").write_text("\n".join((COHORT / "cohort.bim").read_text().split()[1::12]))
    (tmp_path / "sheet.csv").write_text(f"id,site\n{(COHORT / 'cohort.fam').read_text().split()[6 * 10 + 1]},north\n")
    lists = {"extract": "ids.txt", "keep": "keep.txt", "exclude-regions": "regions.txt", "labels": "sheet.csv"}
    flags = [f"--{flag}={signed(name)}" for flag, name in lists.items()]
    outputs = "--model", tmp_path / "m", "--report", tmp_path / "r.html", "--json"
    done = command("fit", signed("cohort.bed"), "-k", 2, *flags, "--hold-out", signed("remove.txt"), *outputs)
    assert done.exit_code == 0, done.stderr
    model = pcakit.load(signed("m"))
    assert f"'{store}/ids.txt' names" in repr(model)
    assert_discreet(done.output, (tmp_path / "m").read_bytes(), (tmp_path / "r.html").read_bytes(), pickle.dumps(model))


def test_a_pickled_table_holds_no_secret(tmp_path, signed):
    shutil.copy(WINE, tmp_path)
    assert_discreet(pickle.dumps(pcakit.scan(signed("wine.csv"))))


def test_a_row_may_be_named_by_a_url(tmp_path):
    names = [f"https://example.org/item?id={at}" for at in range(5)]
    (tmp_path / "t.csv").write_text("name,a,b\n" + "".join(f"{name},{at},{at * at}\n" for at, name in enumerate(names)))
    assert pcakit.fit(pcakit.scan(tmp_path / "t.csv", remove=names[:2])).n_samples == 3


CALLS = {
    "data": pcakit.fit,
    "path": lambda url: pcakit.fit(Path(url)),
    "model": pcakit.load,
    "sheet": lambda url: pcakit.scan(WINE, labels=url),
    "rows": lambda url: pcakit.fit(COHORT / "cohort.bed", hold_out=url),
    "variants": lambda url: pcakit.scan(COHORT / "cohort.bed", extract=url),
    "regions": lambda url: pcakit.scan(COHORT / "cohort.bed", exclude_regions=url),
    "scores": lambda url: pcakit.fit(WINE, 2).transform(WINE, out=url),
    "saved": lambda url: pcakit.fit(WINE, 2).save(url),
    "no place": lambda url: pcakit.fit(WINE, columns=url),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("login", ["me:hunter2@", "me:hunter2/sesame@", ""])
@pytest.mark.parametrize("name", ["absent.csv?sesame", "binary.txt?sig=a/sesame&b=hunter2"])
def test_no_error_holds_a_secret(tmp_path, store, call, login, name):
    (tmp_path / "binary.txt").write_bytes(bytes(range(256)))
    with pytest.raises(pcakit.InputError) as caught:
        call(f"{store}/{name}".replace("://", f"://{login}"))
    error = caught.value
    assert_discreet(repr(error), repr(error.__context__), *traceback.format_exception(error), pickle.dumps(error))


@pytest.mark.parametrize(
    "arguments",
    [
        ["{}"],
        ["--data={}"],
        ["fit", "a.csv", "--alpha", "{}"],
        ["fit", "a.csv", "--threads={}"],
        ["fit", "a.csv", "-k{}"],
        ["fit", "a.csv", "--scale={}"],
        ["fit", "a.csv", "--model:{}"],
        ["fit", WINE, "--plot", "{}"],
        ["reconstruct", "m", "s.csv", "{}", "-o", "x.csv"],
        ["plot", "{}", "m", "-o", "x.png"],
    ],
    ids=lambda arguments: " ".join(map(str, arguments[-2:])),
)
@pytest.mark.parametrize("password", ["hunter2", "it's a/hunter2"])
def test_no_usage_error_holds_a_secret(arguments, password):
    done = command(*(str(word).format(f"nowhere://me:{password}@host/a?sesame") for word in arguments))
    assert done.exit_code
    assert_discreet("".join(filter(str.isalnum, done.output)))


def test_an_earlier_files_notes_lose_their_secrets(tmp_path):
    note = "Kept the 5 of 9 variants that 'http://me:hunter2@host/ids.txt?sig=sesame' names."
    model = pcakit.load(altered(MODELS / "format-3.pca", tmp_path / "m.npz", {"notes": lambda _: [note]}))
    assert model.notes == ("Kept the 5 of 9 variants that 'http://host/ids.txt' names.",)
