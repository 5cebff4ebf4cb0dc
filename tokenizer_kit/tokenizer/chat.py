"""Reads a chat template, and has transformers render it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import OptionError
from .base import Tokenizer
from .settings import Json

_MOST_BYTES = 10_000_000


def read_template(given: str | Path) -> str:
    """The Jinja source that `given` is or names: "chatml", a file of it, or a JSON file with the key."""
    if isinstance(given, str) and ("{{" in given or "{%" in given):
        return given
    path = Path(__file__).with_name("chatml.jinja") if given == "chatml" else Path(given).expanduser()
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError("it is too large for a template")
        source = path.read_text(encoding="utf-8-sig")
        if path.suffix.lower() == ".json":
            config = json.loads(source)
            if not isinstance(config, dict) or not isinstance(config.get("chat_template"), str):
                raise ValueError("it has no single chat_template")
            source = config["chat_template"]
    except (OSError, ValueError) as error:
        raise OptionError(
            f"chat_template={str(given)!r:.200} has no {{{{ ... }}}}, and cannot be read as a file "
            f"({getattr(error, 'strerror', error)}). Give the Jinja source, a UTF-8 file of it, or 'chatml'."
        ) from None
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
        raise OptionError(
            f"chat_template is broken Jinja{line}: {error} Correct it, or give 'chatml'."
        ) from None
