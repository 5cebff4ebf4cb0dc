"""The playground: text cut by several tokenizers as it is typed, and the merges that build a word."""

import html
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..errors import OptionError
from ..markup import counted, paragraph, visible, without_math
from ..tokenizer.base import Tokenizer
from ..tokenizer.formats.character import CharacterTokenizer
from ..tokenizer.loading.load import TokenizerLike, load
from .merges import Merges, Step
from .session import attended
from .views import show_output, token_boxes, token_label, token_view

_MAX_WORD = 100
_merges = lru_cache(8)(Merges)
# A widget dies with its kernel, and a reopened notebook has only an error in its place. So the still view is
# an output of its own, and these rules show the widget while it lives and the still view otherwise.
_ONE_VIEW = """<style>
.jp-OutputArea-child:has(.tk-still):has(+ * .tk-live),
.jp-OutputArea-child:has(.tk-still) + .jp-OutputArea-child:not(:has(.tk-live)) {display: none}
</style>"""


def playground(
    tokenizers: Mapping[str, TokenizerLike], *, text: str = "Hello, world!", word: str = " tokenizer"
) -> None:
    """Show `text` cut by each of the named `tokenizers`, and the merges that build `word`.

    In JupyterLab both can be typed over. A lone tokenizer stands beside a baseline of its own characters.

    >>> nb.playground({"ours": tok}, text="Hello")
    ours: ... tokens...
    """
    if not isinstance(tokenizers, Mapping) or not tokenizers:
        raise OptionError(f'tokenizers={tokenizers!r:.80}: name one or more, such as {{"ours": tok}}.')
    loaded = {str(name): load(where) for name, where in tokenizers.items()}
    if len(loaded) == 1:
        loaded.setdefault("baseline, one token a character", _baseline(*loaded.values()))
    first = next((name for name in loaded if loaded[name].model_type == "bpe"), next(iter(loaded)))
    plain = "\n".join(token_view(tokenizer, text, name)[1] for name, tokenizer in loaded.items())
    still = without_math(_cuts(loaded, text) + _every_step(loaded[first], first, word))
    if not attended():
        return show_output(plain, {"text/html": still})
    show_output(plain, {"text/html": f'{_ONE_VIEW}<div class="tk-still">{still}</div>'})
    widget = _widget(loaded, text, first, word).add_class("tk-live")
    show_output("Run this cell to type your own text.", widget._repr_mimebundle_())


def _baseline(tokenizer: Tokenizer) -> Tokenizer:
    texts = (tokenizer.piece_bytes(id).decode(errors="ignore") for id in range(tokenizer.vocab_size))
    return CharacterTokenizer(CharacterTokenizer.file_of(sorted(set("".join(texts)))))


def _cuts(tokenizers: dict[str, Tokenizer], text: str) -> str:
    sizes = f"{counted(len(text), 'character')}, {counted(len(text.encode()), 'byte')}"
    return paragraph(sizes) + "".join(token_view(each, text, name)[0] for name, each in tokenizers.items())


def _steps(tokenizer: Tokenizer, word: str) -> list[tuple[str, str]]:
    """The HTML of what each step does, and of the tokens after it. If there are no steps, it says why."""
    if tokenizer.model_type != "bpe":
        return [(f"This is a {tokenizer.model_type} model. Only BPE builds tokens by merges.", "")]
    if len(word) > _MAX_WORD:
        return [(f"Merges are shown for up to {_MAX_WORD} characters, not {len(word):,}.", "")]
    return [
        (html.escape(_action(tokenizer, step)), token_boxes(tokenizer, step.symbols, step.position))
        for step in _merges(tokenizer).steps(word)
    ]


def _every_step(tokenizer: Tokenizer, name: str, word: str) -> str:
    cell = '<td style="text-align:left;font-family:monospace">'
    rows = "".join(
        f"<tr><td>{number}</td>{cell}{action}</td>{cell}{boxes}</td></tr>\n"
        for number, (action, boxes) in enumerate(_steps(tokenizer, word))
    )
    head = "".join(f'<th style="text-align:left">{each}</th>' for each in ("step", "merge", "tokens"))
    caption = html.escape(visible(f"{name}: the merges that build {word!r}"))
    return f"<div><b>{caption}</b></div><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"


def _action(tokenizer: Tokenizer, step: Step) -> str:
    if step.position is None:
        return "none yet"
    # The marks keep the parts in their order when they are written from right to left.
    parts = " + ".join(token_label(tokenizer, part) + "\u200e" for part in step.parts)
    return f"{parts} → id {step.symbols[step.position]}"


def _widget(tokenizers: dict[str, Tokenizer], text: str, name: str, word: str) -> Any:
    import ipywidgets as widgets

    wide = {"width": "auto", "max_width": "60em"}
    text_box = widgets.Textarea(text, description="Text", rows=3, layout=wide)
    word_box = widgets.Text(word, description="Word")
    names = [(visible(each), each) for each in tokenizers]
    chooser = widgets.Dropdown(options=names, value=name, description="Merges of")
    slider = widgets.IntSlider(description="Step")
    back, forward = (widgets.Button(description=each, layout={"width": "6em"}) for each in ("Back", "Next"))
    cuts, merge = widgets.HTML(), widgets.HTML()
    pages: list[str] = []

    def cut(_: Any = None) -> None:
        cuts.value = without_math(_cuts(tokenizers, text_box.value))

    def replay(_: Any = None) -> None:
        steps = _steps(tokenizers[chooser.value], word_box.value)
        pages[:] = (
            f"<div>Merge {number} of {len(steps) - 1}: {action}</div>"
            f'<div dir="auto" style="font-family:monospace">{boxes}</div>'
            for number, (action, boxes) in enumerate(steps)
        )
        slider.value, slider.max, slider.disabled = 0, len(pages) - 1, len(pages) == 1
        turn()

    def turn(_: Any = None) -> None:
        merge.value = without_math(pages[min(slider.value, len(pages) - 1)])
        back.disabled, forward.disabled = slider.value == 0, slider.value == slider.max

    text_box.observe(cut, "value")
    word_box.observe(replay, "value")
    chooser.observe(replay, "value")
    slider.observe(turn, "value")
    back.on_click(lambda _: slider.set_trait("value", slider.value - 1))
    forward.on_click(lambda _: slider.set_trait("value", slider.value + 1))
    cut()
    replay()
    controls = [widgets.HBox([chooser, word_box]), widgets.HBox([slider, back, forward])]
    return widgets.VBox([text_box, cuts, *controls, merge])
