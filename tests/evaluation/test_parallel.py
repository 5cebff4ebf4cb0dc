import pytest
import tokenizers

import tokenizer_kit as tk
from tokenizer_kit.corpus.measuring.parallel import read_parallel
from tokenizer_kit.tokenizer.formats.lists import CharacterTokenizer

TOK = CharacterTokenizer(CharacterTokenizer.file_of(["a"]))
ROWS = {"de": ["aa", "aaaa"], "en": ["a", "aa"], "fi": ["aaa", "aaaaaa"]}


def test_premium_and_gini_of_a_worked_example():
    table = tk.evaluate(TOK, parallel=ROWS)
    # Each row has the same proportions, so intervals that keep rows together have no width.
    for end in ("", "_low", "_high"):
        assert table[f"premium{end}"].tolist() == [2, 1, 3]
        assert table[f"gini{end}"].tolist() == pytest.approx([2 * (1 + 1 + 2) / (2 * 9 * 2)] * 3)
    both = tk.evaluate(TOK, {"de": ["a"]}, parallel=ROWS, reference="de", max_bytes=1)
    assert both["premium"].fillna(0).tolist() == [0, 1, 0.5, 1.5]


@pytest.mark.parametrize("name", ["news.{}.txt", "train.{}", "{}.devtest", "{}.TXT"])
def test_a_folder_keeps_every_row(tmp_path, name):
    rows = ["a\u2028b\x85c\x0cd\re ", "", "same", "same"]
    (tmp_path / name.format("de")).write_bytes(("\ufeff" + "\r\n".join(rows) + "\r\n").encode())
    (tmp_path / name.format("en")).write_bytes("\n".join(rows).encode())
    for other in ("README.txt", "LANGUAGES.tsv", ".DS_Store"):
        (tmp_path / other).write_text("other")
    assert {key: texts.to_pylist() for key, texts in read_parallel(tmp_path).items()} == {
        "de": rows,
        "en": rows,
    }


def test_mistakes(tmp_path):
    for name, content in {"de": b"a\nb\n", "en": b"a\nb\n\n", "fr": b"a\ncaf\xe9\n"}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "mac").mkdir()
    (tmp_path / "mac" / "de").write_bytes(b"a\rb\r")
    mistakes = {
        "en has 3 and .*de has 2": [tmp_path / "de", tmp_path / "en"],
        "fr, line 2: not UTF-8": tmp_path,
        "is one file": tmp_path / "de",
        "does not exist": tmp_path / "gone",
        "Cannot read": {"de": tmp_path / "gone", "en": ["a"]},
        "two languages": {"de": ["a"]},
        "CR alone": {"de": tmp_path / "mac" / "de", "en": ["a"]},
        "de is empty": {"de": [], "en": []},
    }
    for message, parallel in mistakes.items():
        with pytest.raises(tk.InputError, match=message):
            tk.evaluate(TOK, parallel=parallel)
    with pytest.raises(tk.OptionError, match="Did you mean 'en'"):
        tk.evaluate(TOK, parallel=ROWS, reference="eng")


@pytest.mark.parametrize(
    "wrap", [str, lambda url: [url, url], lambda url: {"a": url, "b": ["a"]}, lambda url: {url}]
)
def test_the_secret_of_a_url_is_in_no_message(wrap):
    for argument in ("parallel", "texts"):
        with pytest.raises(tk.KitError) as caught:
            tk.evaluate(TOK, **{argument: wrap(f"http://u:{'SECRET' * 12}@127.0.0.1:9/x?sig=SECRET")})
        assert "SECRET" not in str(caught.value)


@pytest.mark.hub
@pytest.mark.shared
@pytest.mark.parametrize(
    "name",
    ["openai-community/gpt2", "FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased"],
)
def test_token_counts_on_ntrex_equal_those_of_tokenizers(shared, name):
    table = tk.evaluate(name, parallel=shared / "ntrex", resamples=0).set_index("source")
    assert table["documents"].tolist() == [1997] * 16
    assert table["premium"]["eng"] == 1
    peer = tokenizers.Tokenizer.from_pretrained(name)
    for path in (shared / "ntrex").glob("*.txt"):
        rows = path.read_bytes().decode().split("\r\n")[:-1]
        tokens = sum(map(len, peer.encode_batch_fast(rows, add_special_tokens=False)))
        assert table["tokens"][path.name.split(".")[1]] == tokens
