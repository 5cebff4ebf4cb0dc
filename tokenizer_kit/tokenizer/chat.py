"""Reads a chat template, and has transformers render it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import OptionError
from .base import Tokenizer
from .saving import read_json, read_text
from .settings import Json


def read_template(given: str | Path) -> str:
    """The Jinja source that `given` is or names: "chatml", a file of it, or a JSON file with the key."""
    if isinstance(given, str) and ("{{" in given or "{%" in given):
        return given
    path = Path(__file__).with_name("chatml.jinja") if given == "chatml" else Path(given).expanduser()
    try:
        source = read_json(path).get("chat_template") if path.suffix.lower() == ".json" else read_text(path)
        if not isinstance(source, str):
            raise ValueError("it has no single chat_template")
    except (OSError, ValueError) as error:
        cause = f"chat_template={str(given)!r:.200} cannot be read ({getattr(error, 'strerror', error)})"
        raise OptionError(f"{cause}. Give Jinja source, a UTF-8 file of it, or 'chatml'.") from None
    return source


def template_tokens(tok: Tokenizer) -> dict[str, str]:
    """The special tokens that a template can name, such as `eos_token`."""
    names = {key: value for key, value in tok.settings.options.items() if key.endswith("_token")}
    names |= {f"{role}_token": token for role, token in tok.role_tokens.items()}
    return {name: token for name, token in names.items() if isinstance(token, str)}


def render_chats(
    source: str, chats: Sequence[Sequence[Json]], tools: list[Json] | None = None, **variables: Any
) -> tuple[list[str], list[list[tuple[int, int]]]]:
    """The text of each chat, as `apply_chat_template` has it. What the template raises is passed on.

    `variables` are `template_tokens` and options such as `add_generation_prompt`. With
    `return_assistant_tokens_mask=True`, the second list has the ranges of each text's `{% generation %}`.
    """
    from .loading.auto import import_transformers

    import_transformers()
    from jinja2 import TemplateSyntaxError
    from transformers.utils.chat_template_utils import render_jinja_template

    chats = [[{key: one[key] for key in one if one[key] is not None} for one in chat] for chat in chats]
    try:
        return render_jinja_template(chats, tools, chat_template=source, **variables)
    except (TemplateSyntaxError, SyntaxError) as error:
        line = f" at line {error.lineno}" * isinstance(error, TemplateSyntaxError)
        raise OptionError(f"chat_template is broken Jinja{line}: {error} Correct it.") from None
