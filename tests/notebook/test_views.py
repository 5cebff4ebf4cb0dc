import io
import warnings
from html.parser import HTMLParser

import pandas as pd
import pytest
import tokenizers
from PIL import Image

import tokenizer_kit as tk
from tokenizer_kit import notebook as nb

LABELS = ["$$", "$x^$", "\n", "東京", "שלום", "a\u202eb", "<img onerror=x>", "_hidden"]


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_html(shown, small_source):
    text = "".join(LABELS)
    tok = tk.train(tk.build_index(tk.ingest(small_source)), vocab_size=320)
    nb.say(text)
    nb.table(pd.DataFrame({text: LABELS}), note="<img>")
    nb.tokens(tok, text, title=text)
    assert len(shown) == 3
    for output in shown:
        page = Page(output["text/html"])
        assert "img" not in page.tags
        assert "$$$x^$\\n東京שלוםa\\u202eb<img onerror=x>" in page.text
        assert "mathjax_ignore" in output["text/html"]
    assert "<0xE6>|<0x9D>|<0xB1>" in shown[2]["text/plain"]


def test_a_table_formats_numbers_and_says_what_it_left_out(shown):
    frame = pd.DataFrame({"id": [1234, 2], "bytes": [1234, 2], "share": [0.5, 0.1], "row": [None, 1]})
    nb.table(frame, rows=1)
    assert shown[0]["text/plain"] == "id\tbytes\tshare\trow\n1234\t1,234\t50.00%\t\nThe first 1 of 2 rows."


def test_any_label_is_drawn_as_text_and_saved(shown, tmp_path, variables):
    exec(f"plot_dir: str = {str(tmp_path)!r}", variables)
    frame = pd.DataFrame({"source": LABELS, "n": range(len(LABELS))})
    with warnings.catch_warnings(action="error"):
        nb.bar_plot("bars", frame.set_index("source")["n"], title="$$ 東京", xlabel="n", log=True)
        nb.line_plot("lines", frame, x=("n", "n"), y=("n", "n"), by="source", title="$$", log="xy")
    for name, output in zip(("bars", "lines"), shown, strict=True):
        # matplotlib writes each text that it draws as a comment.
        svg = (tmp_path / f"{name}.svg").read_text(encoding="utf-8")
        for label in ("$x^$", "\\n", "東京", "שלום", "_hidden"):
            assert f"<!-- {label} -->" in svg
        assert "mathdefault" not in svg
        assert (tmp_path / f"{name}.png").read_bytes() == output["image/png"]
        assert Image.open(io.BytesIO(output["image/png"])).convert("RGBA").getpixel((0, 0))[3] == 255


@pytest.mark.parametrize("values", [[], [0], [float("nan")]])
def test_plots_with_nothing_to_draw(shown, values):
    frame = pd.DataFrame({"n": values}, dtype=float)
    nb.bar_plot("bars", frame["n"], title="Bars", xlabel="n", log=True)
    nb.line_plot("lines", frame, x=("n", "n"), y=("n", "n"), title="Lines", log="xy")
    assert [output["text/plain"] for output in shown] == ["Plot: Bars", "Plot: Lines"]


def test_unread_files_and_a_lack_of_held_out_text_are_told(shown, tmp_path):
    (source := tmp_path / "source").mkdir()
    for name in ["a.txt", "b.py", "c.py"]:
        (source / name).write_text("".join(f"line {number}\n" for number in range(50)))
    nb.caveats(tk.ingest(source / "*.py", text_unit="line", held_out=0.5))
    assert not shown
    nb.caveats(tk.ingest(source, held_out=0))
    assert "unknown extension: 2 files" in shown[0]["text/plain"]
    assert shown[1]["text/plain"].startswith("No document is held out")


def test_a_search_goes_by_the_text_of_a_piece(tmp_path):
    pieces = ["Ġtoken", "token", "ĠToken", "Ã©", "é"]
    made = tokenizers.Tokenizer(tokenizers.models.BPE({piece: id for id, piece in enumerate(pieces)}, []))
    made.pre_tokenizer, made.decoder = tokenizers.pre_tokenizers.ByteLevel(), tokenizers.decoders.ByteLevel()
    made.save(str(tmp_path / "tokenizer.json"))
    tok = tk.load(tmp_path / "tokenizer.json")
    found = {" token": [0, 2], "▁token": [0, 2], "token": [0, 1, 2], "É": [3], "Ġtoken": [0], "x": []}
    assert {search: nb.pieces_holding(tok, search)["id"].tolist() for search in found} == found


def test_the_column_that_was_read_is_told(shown, tmp_path):
    (tmp_path / "reviews.csv").write_text("id,review_text\n1,A fine ferry.\n")
    nb.caveats(tk.ingest(tmp_path / "reviews.csv"))
    assert shown[0]["text/plain"] == "The text of reviews was read from the column 'review_text'."


def test_a_table_keeps_an_index_that_says_something(shown):
    frame = pd.DataFrame({"source": ["a", "a", "b"], "n": [1, 2, 4]})
    groups = frame.groupby("source")
    for each in (
        groups.sum(),
        groups["n"].sum(),
        groups.agg(["min", "max"]),
        frame.sum(numeric_only=True),
        frame[2:],
    ):
        nb.table(each)
    assert [output["text/plain"].replace("\t", "|").splitlines() for output in shown] == [
        ["source|n", "a|3", "b|4"],
        ["source|n", "a|3", "b|4"],
        ["source|n min|n max", "a|1|2", "b|4|4"],
        ["index|value", "n|7"],
        ["source|n", "b|4"],
    ]
