"""No error, warning or log shows the login or the query of a URL."""

import inspect
import traceback
import warnings
from pathlib import Path

import pytest

import tokenizer_kit as tk
from tests.corpus.servers import running, web_server
from tests.texts import corpus_of, prose
from tokenizer_kit.errors import hide_secrets, warn
from tokenizer_kit.options import checked
from tokenizer_kit.storage.progress import log

URL = "http://me:SECRET@localhost/x?sig=SECRET"
PLACES = {"source", "supplemental", "repository", "parallel", "where", "folder", "path", "workdir", "tok"}
PLACES |= {"tokenizers", "passages", "documents", "chat_template", "corpus", "texts", "split", "format"}


def told(error):
    """All that an error holds, also in causes that a traceback would not show."""
    causes = [told(cause) for cause in {error.__cause__, error.__context__} if cause]
    return "".join([repr(error), *traceback.format_exception_only(error), *causes])


@pytest.mark.parametrize(
    ("sentence", "shown"),
    [
        (f"Cannot read {URL}. Is it there?", "Cannot read http://localhost/x. Is it there?"),
        (f"{[URL, URL]}: no", "['http://localhost/x', 'http://localhost/x']: no"),
        (f"/home/{Path(URL)}, line 2: bad", "/home/http:/localhost/x, line 2: bad"),
        (r"C:\a\http:\me:SECRET@host\x is absent", r"C:\a\http:\host\x is absent"),
        ("See s3://me:MY SECRET@bucket/a now", "See s3://bucket/a now"),
        ("Cut short: 'http://me:SEC", "Cut short: 'http://"),
        ("Use s3://anonymous@bucket, tcp://10.0.0.1:8786 or hf://datasets/a/b@main.", None),
    ],
)
def test_a_sentence_keeps_all_but_the_secrets(sentence, shown):
    assert hide_secrets(sentence) == (shown or sentence)


def test_warnings_and_the_log_hide_them(tmp_path):
    with pytest.warns(tk.KitWarning, match="^Skipped http://localhost/x.$"):
        warn(f"Skipped {URL}.")
    log(tmp_path, f"Reading {URL}")
    assert (tmp_path / "log.txt").read_text().endswith(" Reading http://localhost/x\n")


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_librarys_own_error_is_not_passed_on_with_them(wrapped):
    @checked
    def read():
        try:
            raise OSError("Max retries exceeded with url: /x?sig=SECRET")
        except OSError as error:
            raise (tk.InputError("Cannot read it.") if wrapped else error) from None

    with pytest.raises(tk.InputError) as caught:
        read()
    assert "SECRET" not in told(caught.value)


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    """Good values for what the public functions require, and the URL of a server that has no file."""
    root = tmp_path_factory.mktemp("secrets")
    corpus = corpus_of(root, {"prose": prose(1)}, held_out=0.2)
    index = tk.build_index(corpus)
    tok, doc = tk.train(index, vocab_size=400), tk.Document("Ann", layers={"entities": [tk.Span(0, 3, "P")]})
    good = {"corpus": corpus, "index": index, "tok": tok, "tokenizers": [tok], "texts": corpus}
    good |= {"folder": "out", "path": "out.parquet", "documents": [doc], "document": doc}
    (root / "served").mkdir()
    with running(web_server(root / "served")) as host:
        yield good, URL.replace("localhost", host)


NAMES = "ingest open_corpus load open_packed open_records verify export pack pack_retrieval evaluate "
NAMES += "read_annotations pack_annotations list_workdir remove_stale vocabulary_health"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_url_in_any_place_is_not_given_away(name, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (good, url), function = arguments, getattr(tk, name)
    parameters = inspect.signature(function).parameters
    required = {key: good.get(key) for key, each in parameters.items() if each.default is each.empty}
    for place in {next(iter(parameters)), *(parameters.keys() & PLACES)}:
        for value in (url, [url], {"name": url}):
            with warnings.catch_warnings(record=True, action="always") as warned:
                try:
                    function(**required | {place: value})
                except tk.KitError as error:
                    assert "SECRET" not in told(error), place
            assert "SECRET" not in str([each.message for each in warned]), place
    assert "SECRET" not in str(list(tmp_path.rglob("*")))
