"""Sources on real S3 and web servers on loopback. The judge is the same folder, read from disk."""

import base64
import gzip
import io
import os
import pickle
import socket
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenizer_kit as tk
from tests.corpus.servers import hub_server, running, web_server
from tokenizer_kit.errors import without_secrets
from tokenizer_kit.read.discovery import Inputs

SECRET = "s3cr3t"
LONG = "".join(f"line {n}\n" for n in range(1000))


@pytest.fixture(scope="module", autouse=True)
def _loopback_only():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", f"id-{SECRET}")
        patch.setenv("AWS_SECRET_ACCESS_KEY", f"key-{SECRET}")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "NETRC"):
            patch.setenv(name, os.devnull)
        patch.setattr("tokenizer_kit.read.remote_http.RETRY.backoff_factor", 0)
        yield


@pytest.fixture
def data(tmp_path):
    root = tmp_path / "site" / "data"
    files = {
        "README.md": b"about",
        "top.txt": b"top",
        "en/a b é.txt": b"first",
        "en/b.txt": LONG.encode(),
        "en/c.jsonl.gz": gzip.compress(b'{"text": "zipped"}\n'),
        "en/deep/d.tsv": b"id\ttext\n1\ttabbed\n",
        "en/.cache/e.txt": b"hidden",
        "fr/f.log": b"logged",
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    pq.write_table(pa.table({"text": ["un", "deux"]}), root / "fr" / "g.parquet")
    return root


@pytest.fixture
def web(data):
    server = web_server(data.parent)
    with running(server) as server.host:
        server.url = f"http://{server.host}/data"
        server.put = lambda name, content: (data / name).write_bytes(content)
        yield server


@pytest.fixture(scope="module")
def moto(_loopback_only):
    import boto3
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    app, state = create_backend_app("s3"), SimpleNamespace()

    def watched(request, respond):
        path = request["PATH_INFO"]
        request["QUERY_STRING"] = request["QUERY_STRING"].replace("max-keys=1000", "max-keys=2")
        state.queries.append(request["QUERY_STRING"])
        if "signed" in state.faults and "HTTP_AUTHORIZATION" in request:
            respond("403 Forbidden", [("Content-Length", "0")])
            return []
        body = b"".join(app(request, respond))
        if request["REQUEST_METHOD"] == "GET":
            state.fetched.append(path)
            if state.faults.get(path) in ("drop", "drop once"):
                if state.faults[path] == "drop once":
                    del state.faults[path]
                return [body[: len(body) // 2]]
        return [body]

    with running(make_server("127.0.0.1", 0, watched, threaded=True)) as host:
        state.endpoint = f"http://{host}"
        state.client = boto3.client("s3", endpoint_url=state.endpoint, region_name="us-east-1")
        yield state


@pytest.fixture
def s3(moto, data, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.endpoint)
    moto.url, moto.faults, moto.fetched, moto.queries = "s3://data", {}, [], []
    moto.put = lambda name, content: moto.client.put_object(Bucket="data", Key=name, Body=content)
    moto.client.create_bucket(Bucket="data")
    moto.put("en/", b"")  # as consoles mark a folder
    for path in filter(Path.is_file, data.rglob("*")):
        moto.put(path.relative_to(data).as_posix(), path.read_bytes())
    return moto


@pytest.fixture
def hub(data, monkeypatch):
    from huggingface_hub import constants

    server = hub_server(data)
    with running(server) as host:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://{host}")
        template = f"http://{host}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", os.devnull)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        server.url = "hf://datasets/me/data"
        yield server


@pytest.fixture(params=["web", "s3"])
def server(request):
    return request.getfixturevalue(request.param)


def content(corpus):
    return {name: list(corpus.texts(source=name)) for name in corpus.sources}


def downloads(server):
    found = sorted(path for path in set(server.fetched) if "." in path.rpartition("/")[2])
    server.fetched.clear()
    return found


def failure(*args, **options):
    """All that a user sees of the error."""
    with pytest.raises(tk.InputError) as caught:
        tk.ingest(*args, **options)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "tail", ["", "/en/", "/fr/g.parquet", "/fr/f.log", "/*/*.txt", "/**/*.tsv", "/fr/*.log", "/[ef]*"]
)
def test_a_url_gives_what_the_path_gives(server, data, tmp_path, tail):
    local, remote = tk.ingest(f"{data}{tail}"), tk.ingest(server.url + tail, workdir=tmp_path / "other")
    assert content(remote) == content(local)
    assert remote.skipped().equals(local.skipped())
    assert remote.fingerprint == local.fingerprint
    assert not list((remote.workdir / "downloads").iterdir())


def test_a_listing_of_several_pages_is_read_to_its_end(s3):
    assert content(tk.ingest({"en": "s3://data/en"})) == {"en": ["first", LONG, "zipped", "tabbed"]}
    assert any("continuation-token" in query for query in s3.queries)


def test_only_a_changed_object_is_read_again(server):
    tk.ingest(server.url)
    downloads(server)
    tk.ingest(server.url)
    assert downloads(server) == []
    server.put("top.txt", b"TOP")
    assert content(tk.ingest(server.url))["data"] == ["TOP"]
    assert downloads(server) == ["/data/top.txt"]
    assert len(content(tk.ingest(server.url, text_unit="line"))["en"]) == 1003


def test_a_time_stands_for_the_content_only_once_it_is_past(web, data):
    web.etags, url = False, f"{web.url}/top.txt"
    tk.ingest(url)
    web.put("top.txt", b"TOP")
    assert list(tk.ingest(url).texts()) == ["TOP"]
    os.utime(data / "top.txt", (1e9, 1e9))
    tk.ingest(url)
    downloads(web)
    tk.ingest(url)
    assert downloads(web) == []


def test_a_dropped_connection_is_an_error_and_the_rerun_resumes(server):
    server.faults["/data/en/b.txt"] = "drop"
    options = {"include": "*.txt", "on_error": "skip", "threads": 1}
    assert f"Cannot read {server.url}/en/b.txt" in failure(f"{server.url}/en", **options)
    server.faults.clear()
    downloads(server)
    assert list(tk.ingest(f"{server.url}/en", **options).texts()) == ["first", LONG]
    assert downloads(server) == ["/data/en/b.txt"]


@pytest.mark.parametrize("tail", ["/absent.txt", "/absent/*.txt", "/en/*.csv", "-absent/a.txt"])
def test_a_missing_object_is_named(server, tail):
    assert f"Nothing is at {server.url}{tail.split('/*')[0]}" in failure(server.url + tail)


@pytest.mark.parametrize(
    ("path", "fault", "told"),
    [
        ("/data/fr/", 503, "HTTP 503"),
        ("/data/fr/", "drop", "Cannot read"),
        ("/data/top.txt", 404, "Nothing is at"),
        ("/data/top.txt", "unmeasured", "does not say where"),
    ],
)
def test_no_part_of_a_folder_is_lost_silently(web, path, fault, told):
    web.faults[path] = fault
    assert told in failure(web.url, on_error="skip")


def test_a_url_that_is_signed_anew_is_the_same_object(web):
    web.faults["/data/top.txt"] = "no HEAD"
    for signature in "ab":
        corpus = tk.ingest(f"{web.url}/top.txt?Signature={signature}")
        assert content(corpus) == {"top": ["top"]}
    assert (corpus.workdir / "log.txt").read_text().count("Downloading") == 1


def test_a_signed_query_may_still_choose_the_object(web, monkeypatch):
    monkeypatch.setattr("tests.corpus.servers.crc32", len)  # as a tag made of size and time does
    for name in ("one", "two"):
        web.put("top.txt", name.encode())
        assert content(tk.ingest(f"{web.url}/top.txt?file={name}&sig=a")) == {"top": [name]}


def test_input_files_pickle(server, tmp_path):
    inputs = Inputs(tmp_path)
    inputs.add(f"{server.url}/top.txt", "a")
    packed, copy = pickle.dumps(inputs.files["a"][0]), io.BytesIO()
    pickle.loads(packed).remote.fetch(copy)
    assert copy.getvalue() == b"top"
    assert SECRET.encode() not in packed


def test_no_secret_is_stored_or_shown(web, s3, capfd):
    web.login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
    url, query = f"http://me:{SECRET}@{web.host}/data", f"?sig={SECRET}"
    web.put("bad.jsonl", b"{")
    corpus = tk.ingest([url, f"{url}/fr/f.log{query}", s3.url], on_error="skip")
    assert "logged" in list(corpus.texts())
    web.faults["/data/top.txt"] = "drop"
    s3.faults["/data/fr/f.log"] = "drop"
    bad = [f"{url}/{name}{query}" for name in ("bad.jsonl", "absent.txt", "top.txt", "*.txt", "en/*")]
    bad += [f"http://me:{SECRET}x@{web.host}/data", f"s3://id:{SECRET}/x@data", f"ftp://me:{SECRET}@a/b"]
    bad += [Path(url), {"": url}, "s3://data/fr/f.log"]
    shown = [failure(source, text_unit="line") for source in bad]
    shown += [failure(repository=url), failure(url, include="*.none"), *capfd.readouterr()]
    shown += [corpus._repr_html_(), corpus.skipped().to_csv(), *map(str, corpus.workdir.rglob("*"))]
    shown += [path.read_bytes().decode("latin-1") for path in corpus.workdir.rglob("*") if path.is_file()]
    assert [text for text in shown if SECRET in text] == []


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:p@ss@host:8/a.txt?token#x", "https://host:8/a.txt"),
        ("https://token@host/a@1.0/b.txt", "https://host/a@1.0/b.txt"),
        ("https://host:8/a@1.0/b.txt", "https://host:8/a@1.0/b.txt"),
        ("s3://id:a/b+c@bucket/lang=??/part-?.pq", "s3://bucket/lang=??/part-?.pq"),
        ("s3://bucket/a.txt?X-Amz-Signature=1", "s3://bucket/a.txt"),
        ("hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"),
        ({"a": ["http://u:p@h/a?k=v", "http://h/b?k=v"]}, "{'a': ['http://h/a', 'http://h/b']}"),
        ("https://h/a?q='x','y'&key=k", "https://h/a"),
        (["https://h/a?q='x','y'&key=k", " git+ssh://u:p@h/b"], """["https://h/a", ' git+ssh://h/b']"""),
        ("https://u:p@h/a,https://u:p@h/b", "https://h/a,https://h/b"),
        ("C:/data/a?.txt", "C:/data/a?.txt"),
    ],
)
def test_urls_are_shown_without_secrets(given, shown):
    assert without_secrets(given) == shown


def test_a_pyarrow_without_s3_says_what_to_install(s3, monkeypatch):
    import pyarrow.fs

    monkeypatch.delattr(pyarrow.fs, "S3FileSystem")
    monkeypatch.setattr(pyarrow.fs, "_not_imported", ["S3FileSystem"])
    assert "pip install" in failure("s3://data")


@pytest.mark.parametrize("tail", ["", "/en", "/en/", "/e*", "/en/*.txt"])
def test_an_empty_key_named_like_a_folder_does_not_hide_it(s3, data, tail):
    for name in ("en", "en/deep"):
        s3.put(name, b"")
    try:
        assert content(tk.ingest(s3.url + tail)) == content(tk.ingest(f"{data}{tail}"))
    finally:
        for name in ("en", "en/deep"):
            s3.client.delete_object(Bucket="data", Key=name)


def test_an_empty_key_alone_is_an_empty_file(s3):
    s3.client.create_bucket(Bucket="bare")
    s3.client.put_object(Bucket="bare", Key="a.parquet", Body=b"")
    corpus = tk.ingest(["s3://bare/a.parquet", "s3://data/top.txt"], on_error="skip")
    assert list(corpus.skipped()["file"]) == ["a.parquet"]


def test_a_public_bucket_is_read_without_keys(s3, monkeypatch):
    s3.client.create_bucket(Bucket="open", ACL="public-read")
    s3.client.put_object(Bucket="open", Key="a.txt", Body=b"free", ACL="public-read")
    s3.faults["signed"] = "refuse"
    assert "s3://anonymous@bucket" in failure("s3://open")
    assert content(tk.ingest("s3://anonymous@open")) == {"open": ["free"]}
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert content(tk.ingest("s3://open")) == {"open": ["free"]}


def test_a_store_that_cuts_one_transfer_is_asked_again(s3):
    s3.faults["/data/en/b.txt"] = "drop once"
    assert list(tk.ingest("s3://data/en/b.txt").texts()) == [LONG]
    assert not s3.faults


@pytest.mark.parametrize(("status", "headers"), [(503, {}), (502, {}), (429, {"Retry-After": 1})])
def test_a_busy_server_is_asked_again(web, status, headers):
    times = []

    def busy(request):
        times.append(time.monotonic())
        del web.pages[request.path]
        return status, headers

    web.pages["/data/en/b.txt"] = busy
    assert LONG in list(tk.ingest(f"{web.url}/en/").texts())
    assert time.monotonic() - times[0] >= headers.get("Retry-After", 0)


def test_a_long_wait_is_left_to_the_user(web):
    web.pages["/data/top.txt"] = 429, {"Retry-After": 3600}
    assert "asks for a wait of over 300 seconds" in failure(f"{web.url}/top.txt")


def cutting(bodies, *, ranges, tag=True, heeds_if_range=True):
    """Sends each of `bodies` in turn, all but the last cut after 1,000 bytes. Notes where each began."""

    def reply(request):
        body = bodies[len(reply.starts)]
        status, start, headers = 200, 0, {"ETag": f'"{crc32(body)}"'} if tag else {}
        if request.command == "HEAD":
            return status, headers, body
        fits = request.headers["If-Range"] == headers.get("ETag") or not heeds_if_range
        if ranges and request.headers["Range"] and fits:
            status, start = 206, int(request.headers["Range"][6:-1])
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        reply.starts.append(start)
        end = start + 1000 if len(reply.starts) < len(bodies) else None
        return status, headers | {"Content-Length": len(body) - start}, body[start:end]

    reply.starts = []
    return reply


@pytest.mark.parametrize(
    ("ranges", "tag", "starts"),
    [(True, True, [0, 1000, 2000, 3000, 4000, 5000]), (False, True, [0, 0, 0]), (True, False, [0, 0])],
)
def test_a_cut_download_goes_on_where_the_server_allows(web, ranges, tag, starts):
    web.pages["/a.txt"] = reply = cutting([LONG.encode()] * len(starts), ranges=ranges, tag=tag)
    assert list(tk.ingest(f"http://{web.host}/a.txt").texts()) == [LONG]
    assert reply.starts == starts


@pytest.mark.parametrize("heeds", [True, False])
def test_two_versions_are_never_spliced(web, heeds):
    bodies = [LONG.encode(), *[LONG.upper().encode()] * 2]
    web.pages["/a.txt"] = cutting(bodies, ranges=True, heeds_if_range=heeds)
    assert list(tk.ingest(f"http://{web.host}/a.txt").texts()) == [LONG.upper()]


def test_a_cut_body_that_is_chunked_and_zipped_is_read_whole(web):
    zipped = gzip.compress(LONG.encode())
    whole = b"%x\r\n%b\r\n0\r\n\r\n" % (len(zipped), zipped)
    headers = {"Transfer-Encoding": "chunked", "Content-Encoding": "gzip", "ETag": '"a"'}
    bodies = [b"", whole[:900], whole[:-5], whole]  # the first is for HEAD
    web.pages["/a.txt"] = lambda request: (200, headers, bodies.pop(0))
    assert list(tk.ingest(f"http://{web.host}/a.txt").texts()) == [LONG]
    assert not bodies


def test_a_retry_logs_no_secret(web, caplog):
    def hang_up(request):
        del web.pages[request.path]
        request.connection.shutdown(socket.SHUT_RDWR)
        return 200, {}

    web.pages[f"/data/top.txt?sig={SECRET}"] = hang_up
    assert list(tk.ingest(f"{web.url}/top.txt?sig={SECRET}").texts()) == ["top"]
    assert "Retrying" in caplog.text
    assert SECRET not in caplog.text


@pytest.fixture
def listed(web, data):
    """Gives the texts that a listing leads to. Each file holds its name."""
    for name in ("a", "b", "c d", "next", "sub/e"):
        (data / name).parent.mkdir(exist_ok=True)
        web.put(f"{name}.txt", Path(name).name.encode())

    def texts(page, **later):
        web.pages |= {"/data/": page, **later}
        return sorted(tk.ingest(f"{web.url}/").texts())

    return texts


@pytest.mark.parametrize(
    ("page", "texts"),
    [
        ("<A class=x HREF=a.txt>a</A><a href = 'b.txt'><a\nhref=/data/c%20d.txt>", ["a", "b", "c d"]),
        ('<a href="a.txt?raw=1&amp;v=2"><a href="./b.txt#top"><a href="?C=N;O=D">', ["a", "b"]),
        ('<a href="a.txt?view=1"><a href="a.txt"><a href="c d.txt"><a href="c%20d.txt">', ["a", "c d"]),
        ('<a href="sub/e.txt"><a href="next.txt">next</a><a href="../">', ["e", "next"]),
        ('<a href="sub/e.txt"><a href="sub/?C=N"><a href="sub/?C=M">', ["e"]),
        ('<base href="/data/sub/"><a href="e.txt"><!-- <a href="../a.txt"> -->', ["e"]),
        ('<form><input type=password></form><a href="a.txt"><a href="http://[host]/">', ["a"]),
    ],
)
def test_links_are_read_as_a_browser_reads_them(listed, page, texts):
    assert listed(page) == texts


def test_a_link_keeps_its_query_and_rival_queries_are_refused(web, listed):
    assert listed("<a href=a.txt?raw=1>", **{"/data/a.txt?raw=1": (200, {}, b"raw")}) == ["raw"]
    web.pages["/data/"] = "<a href=a.txt?id=1><a href=a.txt?id=2>"
    assert "2 different queries" in failure(web.url)


@pytest.mark.parametrize(
    ("link", "path"),
    [
        ('<a rel="next" href="?x=2">', "?x=2"),
        ('<link rel="next" href="?x=2">', "?x=2"),
        ('<a href="?page=2">2</a>', "?page=2"),
        ('<a href="index2.html"><b>Next</b> page &raquo;</a>', "index2.html"),
        ("", "?x=2"),
    ],
)
def test_a_listing_is_followed_to_its_last_page(listed, link, path):
    header = {} if link else {"Link": f'<{path}>; rel="next"'}
    first = 200, {"Content-Type": "text/html", **header}, f"<a href=a.txt>a</a>{link}".encode()
    later = {f"/data/{path}": "<a href=b.txt>b</a><a href=./?page=3>3</a>"}
    later["/data/?page=3"] = "<a href=next.txt>next.txt</a><a href=?page=3>3</a>"
    assert listed(first, **later) == ["a", "b", "next"]


@pytest.mark.parametrize("redirect", [True, False])
@pytest.mark.parametrize(
    ("path", "tail"), [("/top.txt", "/"), ("/top.txt", "/top.txt"), ("/en/", "/"), ("/", "/")]
)
def test_a_sign_in_page_is_not_the_data(web, path, tail, redirect):
    web.pages["/login/"] = page = "<html><input type=password><a href=/help>Forgot it?</a>"
    web.pages[f"/data{path}"] = (302, {"Location": "/login/"}) if redirect else page
    assert "sign-in page" in failure(web.url + tail, on_error="skip")


def test_html_that_is_the_data_is_read(web, listed):
    web.put("a.txt", b"<html>as text")
    web.put("b.html", b"<html>a page")
    assert listed("<a href=a.txt><a href=b.txt>", **{"/data/b.txt": "mislabelled"}) == [
        "<html>as text",
        "mislabelled",
    ]
    web.pages.clear()
    assert list(tk.ingest(web.url, include="*.html").texts()) == ["<html>a page"]


def test_a_folder_whose_page_lists_nothing_is_noted(web):
    web.pages["/data/en/"] = "<script src=/list.js></script>"
    assert tk.ingest(web.url).skipped().set_index("file")["reason"]["en"] == "a web page that lists no file"


@pytest.mark.parametrize("tail", ["", "/en/", "/fr/g.parquet", "/*/*.txt", "/*.txt", "/e*"])
def test_the_hub_gives_what_the_path_gives(hub, data, tail):
    assert content(tk.ingest(hub.url + tail)) == content(tk.ingest(f"{data}{tail}"))


def test_a_folder_on_the_hub_is_listed_once(hub, data):
    for n in range(24):
        (data / "many" / str(n % 12)).mkdir(parents=True, exist_ok=True)
        (data / "many" / str(n % 12) / f"{n}.txt").write_text(f"text {n}")
    hub.commit()
    assert len(list(tk.ingest(hub.url, threads=8).texts())) == 24 + 7
    assert len(hub.calls) == 4  # the repository, its commit twice, and one page
    (data / "top.txt").write_text("TOP")
    hub.commit()
    hub.fetched.clear()
    assert content(tk.ingest(hub.url))["data"] == ["TOP"]
    assert [path.rpartition("/")[2] for path in hub.fetched] == ["top.txt"]


def test_a_run_reads_one_commit(hub, data, tmp_path):
    inputs, copy = Inputs(tmp_path), io.BytesIO()
    inputs.add(f"{hub.url}/top.txt", "a")
    (data / "top.txt").write_text("TOP")
    hub.commit()
    hub.calls.clear()
    pickle.loads(pickle.dumps(inputs.files["a"][0])).remote.fetch(copy)
    assert (copy.getvalue(), hub.calls) == (b"top", [])


@pytest.mark.parametrize("word", ["/api/", "/tree/", "/resolve/"])
def test_a_busy_hub_is_asked_again(hub, word):
    hub.refusals[word] = 429, {"Retry-After": 0}
    assert list(tk.ingest(f"{hub.url}/top.txt").texts()) == ["top"]


def test_the_hubs_refusals_have_their_true_causes(hub, monkeypatch):
    assert "no such branch" in failure(f"{hub.url}@other")
    assert "Nothing is at" in failure(f"{hub.url}/absent/a.txt")
    assert "names no repository" in failure("hf://datasets/me")
    hub.refusals["/resolve/"] = 403, {"X-Error-Code": "GatedRepo"}
    assert "Accept its terms" in failure(f"{hub.url}/top.txt")
    hub.token = SECRET
    assert "private or does not exist" in failure(hub.url)
    monkeypatch.setenv("HF_TOKEN", SECRET)
    assert list(tk.ingest(f"{hub.url}/top.txt").texts()) == ["top"]


@pytest.mark.parametrize("url", ["s3://dbl/dbl", "s3://dbl/**/*.txt"])
def test_a_key_with_two_slashes_is_not_dropped_unsaid(s3, url):
    s3.client.create_bucket(Bucket="dbl")
    for key in ("dbl/a.txt", "dbl//b.txt", "dbl/sub//c.txt", "dbl/sub/d.txt"):
        s3.client.put_object(Bucket="dbl", Key=key, Body=key.encode())
    corpus = tk.ingest(url)
    assert list(corpus.texts()) == ["dbl/a.txt", "dbl/sub/d.txt"]
    assert corpus.skipped()["file"].str.removeprefix("dbl/").tolist() == ["/b.txt", "sub//c.txt"]
