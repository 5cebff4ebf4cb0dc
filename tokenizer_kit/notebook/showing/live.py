"""The playground: text cut by several tokenizers as it is typed, and the merges that build a word."""

import heapq
import html
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

from ...adapting.replay import Replay
from ...errors import OptionError
from ...markup import counted, paragraph, visible, without_math
from ...tokenizer.base import Tokenizer
from ...tokenizer.formats.lists import CharacterTokenizer
from ...tokenizer.loading.load import TokenizerLike, load
from ..session import attended
from .views import show_output, token_boxes, token_label, token_view

_MAX_WORD = 100
_replay = lru_cache(8)(lambda tokenizer: Replay(tokenizer.definition))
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
        known = {*b"\xff".join(next(iter(loaded.values())).all_piece_bytes).decode(errors="ignore")}
        baseline = CharacterTokenizer(CharacterTokenizer.file_of(sorted(known)))
        loaded.setdefault("baseline, one token a character", baseline)
    first = next((name for name in loaded if loaded[name].model_type == "bpe"), next(iter(loaded)))
    plain = "\n".join(token_view(tokenizer, text, name)[1] for name, tokenizer in loaded.items())
    still = without_math(_cuts(loaded, text) + _every_step(loaded[first], first, word))
    if not attended():
        return show_output(plain, {"text/html": still})
    show_output(plain, {"text/html": f'{_ONE_VIEW}<div class="tk-still">{still}</div>'})
    widget = _widget(loaded, text, first, word).add_class("tk-live")
    show_output("Run this cell to type your own text.", widget._repr_mimebundle_())


def _cuts(tokenizers: dict[str, Tokenizer], text: str) -> str:
    sizes = f"{counted(len(text), 'character')}, {counted(len(text.encode()), 'byte')}"
    return paragraph(sizes) + "".join(token_view(each, text, name)[0] for name, each in tokenizers.items())


def _steps(tokenizer: Tokenizer, word: str) -> Iterator[tuple[str, str]]:
    """The HTML of each merge and of the tokens after it, from characters to `encode(word)`, or of why not.

    No merge crossed the edge of a finished token, so each token is taken apart and built again. That leaves
    normalization, splitting and byte fallback to the model itself.
    """
    if tokenizer.model_type != "bpe" or len(word) > _MAX_WORD:
        yield f"Only BPE builds tokens by merges, which are shown for up to {_MAX_WORD} characters.", ""
        return
    ids, known = tokenizer.encode(word), tokenizer.piece_ids
    groups = [_characters(tokenizer, id) for id in ids]

    def boxes(marked: int | None = None) -> str:
        return token_boxes(tokenizer, [known.get(piece, piece) for piece in chain(*groups)], marked)

    def join(group: int, start: int, stop: int, piece: str) -> tuple[str, str]:
        labels = [token_label(tokenizer, known.get(part, part)) for part in groups[group][start:stop]]
        groups[group][start:stop] = [piece]
        # The marks keep the parts in their order when they are written from right to left.
        action = "\u200e + ".join(labels) + f"\u200e → id {known.get(piece, piece)}"
        return html.escape(action), boxes(sum(map(len, groups[:group])) + start)

    yield "none yet", boxes()
    merges = [
        [(rank, group, at, left[at]) for rank, at, left in _replay(tokenizer).merges(parts)]
        for group, parts in enumerate(groups)
    ]
    for _, group, start, piece in heapq.merge(*merges):
        yield join(group, start, start + 2, piece)
    for group, id in enumerate(ids):
        if len(groups[group]) > 1:  # With `ignore_merges`, a word that is in the vocabulary is taken whole.
            yield join(group, 0, len(groups[group]), tokenizer.pieces[id])


def _characters(tokenizer: Tokenizer, id: int) -> list[str]:
    piece, prefix, suffix = tokenizer.pieces[id], tokenizer.spelling.inside, tokenizer.spelling.end
    bare = piece.removeprefix(prefix).removesuffix(suffix)
    if tokenizer.piece_kinds[id] != "normal" or not bare:
        return [piece]
    characters = [prefix * piece.startswith(prefix) + bare[0], *(prefix + each for each in bare[1:])]
    characters[-1] += suffix * piece.endswith(suffix)
    return characters


def _every_step(tokenizer: Tokenizer, name: str, word: str) -> str:
    cell = '<td style="text-align:left;font-family:monospace">'
    rows = "".join(
        f"<tr><td>{number}</td>{cell}{action}</td>{cell}{boxes}</td></tr>\n"
        for number, (action, boxes) in enumerate(_steps(tokenizer, word))
    )
    head = "".join(f'<th style="text-align:left">{each}</th>' for each in ("step", "merge", "tokens"))
    caption = html.escape(visible(f"{name}: the merges that build {word!r}"))
    return f"<div><b>{caption}</b></div><table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"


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

    def turn(change: Any = None) -> None:
        steps = list(_steps(tokenizers[chooser.value], word_box.value))
        if change and change.owner is not slider:
            slider.value = 0
        slider.max = len(steps) - 1
        page = '<div>Merge {} of {}: {}</div><div dir="auto" style="font-family:monospace">{}</div>'
        merge.value = without_math(page.format(slider.value, slider.max, *steps[slider.value]))

    widgets.dlink((text_box, "value"), (cuts, "value"), lambda text: without_math(_cuts(tokenizers, text)))
    for each in word_box, chooser, slider:
        each.observe(turn, "value")
    back.on_click(lambda _: slider.set_trait("value", slider.value - 1))
    forward.on_click(lambda _: slider.set_trait("value", slider.value + 1))
    turn()
    controls = [widgets.HBox([chooser, word_box]), widgets.HBox([slider, back, forward])]
    return widgets.VBox([text_box, cuts, *controls, merge])
