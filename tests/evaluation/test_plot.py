import io
import warnings
from collections import Counter

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import tokenizer_kit as tk
from tests.evaluation.test_evaluate import TOK, WORDS
from tests.texts import prose
from tokenizer_kit import notebook as nb
from tokenizer_kit.plot import labels

NAMES = ["中文", "ひらがな", "한국어", r"_$\nonsense$"]


@pytest.fixture
def ax():
    return Figure().subplots()


def drawn(ax):
    """The texts of the saved figure. A missing glyph would be a warning."""
    with warnings.catch_warnings(action="error"):
        ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return [text.get_text() for text in ax.findobj(Text)]


@pytest.mark.parametrize("name", ["compression", "coverage", "cost", "premium", "scripts"])
def test_names_are_drawn_as_they_are_spelled(ax, name):
    result = tk.evaluate(dict.fromkeys(NAMES, TOK), parallel={"$a$": ["ab"], "ไทย": ["b"]}, resamples=5)
    settings = mpl.rcParams.copy()
    assert getattr(tk.plot, name)(result, ax=ax) is ax
    assert set(NAMES) <= set(drawn(ax))
    assert dict.__eq__(settings, mpl.rcParams)


THAI = {"ภาษาไทยก และภาษาไทย": ["ab"], "ภาษาไทยข และภาษาไทย": ["b"]}


def row_labels(ax):
    drawn(tk.plot.compression(tk.evaluate(TOK, THAI), ax))
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_users_font_and_the_systems_are_used(ax):
    fonts = [font.name for font in font_manager.fontManager.ttflist if font.name in ("Waree", "Tahoma")]
    if not fonts:
        pytest.skip("there is no Thai font here")
    assert row_labels(ax) == list(THAI)
    with mpl.rc_context({"font.family": fonts[0]}):
        assert labels.font_families("ก") == [fonts[0], "DejaVu Sans", "Noto Sans CJK JP"]


def test_names_are_told_apart_without_a_font(ax, monkeypatch):
    monkeypatch.setattr(labels, "_system_families", list)
    assert len(set(row_labels(ax))) == 2


@pytest.mark.parametrize("name", ["compression", "sizes", "coverage", "cost", "premium", "scripts"])
def test_a_plot_can_be_read_in_a_column_and_keeps_its_labels_in_its_frame(name):
    tokenizers = {f"some-organization/a-model-with-a-long-name-{size}-instruct": TOK for size in range(5)}
    result = tk.evaluate(tokenizers, parallel={"a long name of a language": ["abab"], "eng": ["ab"]})
    figure = getattr(tk.plot, name)(result).figure
    pyplot.close(figure)
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert all(figure.bbox_inches.contains(*corner) for corner in box.corners())
    points = min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text())
    assert points * 3.3 / figure.get_figwidth() >= 6.5


@pytest.mark.parametrize("name", ["compression", "sizes", "coverage", "cost", "premium", "scripts"])
def test_a_plot_fits_the_users_axes_of_a_columns_width(name):
    tokenizers = {"some-organization/a-model": TOK, "ours": TOK, "words": WORDS}
    result = tk.evaluate(tokenizers, parallel={"a long name of a language": ["abab a!"], "eng": ["ab"]})
    figure = Figure(figsize=(3.3, 3))
    ax = getattr(tk.plot, name)(result, figure.subplots())
    drawn(ax)
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.contains(*corner) for corner in figure.get_tightbbox().corners())
    assert all(text.get_window_extent().x1 <= ax.bbox.x1 + 1 for text in ax.texts)
    assert min(ax.bbox.size) > figure.dpi
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7


def test_dollar_signs_in_a_title_are_no_math(ax):
    assert "from $a^$" in " ".join(drawn(tk.plot.coverage(tk.evaluate(TOK, {"$a^$": ["ab"]}), ax))).replace(
        "\n", " "
    )


def test_only_plots_are_offered_for_completion():
    assert all(callable(getattr(tk.plot, name)) for name in dir(tk.plot))


def test_coverage_is_exact_for_all_rows_some_and_joined_ones(ax):
    texts = {"a": ["aa!"], "b": ["яж", "a"], "c": ["bbbb"]}
    result = tk.evaluate({"ours": TOK}, texts)
    tk.plot.coverage(result, ax)
    tk.plot.coverage(result[result["source"] != "a"], ax)
    tk.plot.coverage(pd.concat([result, tk.evaluate({"ours": TOK}, {"a": texts["a"]})]), ax)
    for line, sources in zip(ax.lines, ["abc", "b", "c", "abc", "a"], strict=True):
        uses = Counter(id for source in sources for text in texts[source] for id in TOK.encode(text))
        shares = np.cumsum(sorted(uses.values(), reverse=True)) / uses.total()
        assert line.get_ydata() == pytest.approx(100 * shares)
    assert "12 bytes of given text, from 3 sources" in ax.get_title()


def test_compression_has_a_bar_for_each_row(ax):
    result = tk.evaluate({"ours": TOK, "words": WORDS}, {"a": ["ab ab!"], "none": []})
    tk.plot.compression(pd.concat([result, result[:1]]), ax)
    assert [bar.get_width() for bar in ax.patches] == [2, 0, 2.6, 0, 2]
    assert " → 3.0, loses 50%" in drawn(ax)  # what loses text does not set the scale
    assert [bool(bar.get_hatch()) for bar in ax.patches] == [False, False, True, False, False]


def test_one_row_is_drawn_as_the_lengths_of_its_tokens(ax):
    tk.plot.compression(tk.evaluate({"ours": TOK}, {"a": ["ab ab ab!"]}), ax)
    assert [(round(bar.get_center()[0]), bar.get_height()) for bar in ax.patches] == [
        (1, 25),
        (2, 25),
        (3, 50),
    ]
    assert ax.get_title().startswith("ours: 2.25 bytes per token\n")


def test_sizes_leaves_out_what_loses_text(ax):
    tk.plot.sizes(tk.evaluate({"ours": TOK, "words": WORDS}, {"a": ["ab ab!"], "b": ["abab"]}), ax)
    point, even = ax.lines
    assert point.get_xydata().tolist() == [[268, 10 / 4]]
    assert np.interp(268, *even.get_data()) == pytest.approx(10 / 4)


def test_coverage_by_script(ax):
    tk.plot.scripts(tk.evaluate(TOK, {"a": ["aa!" * 100], "b": ["яжжж" * 100], "none": []}), ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["Cyrillic", "Latin", "Common"]
    assert [text.get_text() for text in ax.texts] == ["25.0%", "100.0%", "100.0%"]


def test_plots_of_a_vocabulary(ax):
    assert tk.plot.piece_lengths(TOK, ax).lines[0].get_ydata()[:3].tolist() == [4, 3, 1]
    assert [bar.get_width() for bar in tk.plot.composition(TOK, ax).patches] == [260, 7, 1]


def test_a_sweep_says_its_own_settings_on_plain_axes(ax):
    index = tk.build_index(tk.ingest(prose(1)))
    wide, narrow = (tk.sweep(index, vocab_sizes=[300, 400], width=width) for width in (2048, 64))
    tk.plot.sweep(pd.concat([wide, narrow]).assign(pieces=[100, 10_000] * 2), ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [
        list(table["corpus_flops_per_byte"]) for table in (wide, narrow)
    ]
    assert "width 2,048 or 64" in ax.get_title()
    assert ax.get_xscale() == "log"
    assert {"100", "1k", "10k"} <= set(drawn(ax))
    with pytest.raises(tk.OptionError, match="another index"):
        nb.save_sweep(wide, tk.build_index(tk.ingest(prose(2))), index.corpus.workdir / "sweep")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: TOK, "takes the DataFrame"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: rows[["source"]], "no column"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(tk.OptionError, match=message):
        tk.plot.coverage(change(tk.evaluate(TOK, {"a": ["ab"]})))
