"""Reads a chat template, and has transformers try it on sample chats."""

import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from ..errors import OptionError
from ..tokenizer.base import Tokenizer
from ..tokenizer.loading.auto import import_transformers
from ..tokenizer.settings import Settings

CHATML = r"""{% for turn in messages %}
{{ '<|im_start|>' + turn['role'] + '\n' -}}
{% if turn['role'] == 'assistant' %}
{% generation %}{{ turn['content'] + '<|im_end|>' }}{% endgeneration %}
{% else %}
{{ turn['content'] + '<|im_end|>' -}}
{% endif %}
{{ '\n' -}}
{% endfor %}
{% if add_generation_prompt %}
{{ '<|im_start|>assistant\n' -}}
{% endif %}"""

_MOST_BYTES = 10_000_000
_SAID = {"system": "Answer briefly", "user": "When does the ferry leave", "assistant": "At noon"}
_CHATS = (("system", "user", "assistant", "user"), ("user", "assistant"), ("user",))
_TOOL = {"name": "clock", "description": "The time", "parameters": {"type": "object", "properties": {}}}
_MARKER = re.compile(r"<[|\uff5c][^<>\n]+>|</?[^\W\d][^\s<>]*>|\[/?[A-Z][A-Z_]+\]")


def with_template(tok: Tokenizer, given: str | Path | None, lenient: bool) -> tuple[Settings, list[str]]:
    """The settings to export, and notes on the template. The tokenizer's own template is never refused."""
    settings = tok.settings
    source = settings.chat_template if given is None else _read_source(given)
    if not isinstance(source, str):
        return settings, []
    own = source == settings.chat_template
    if given is not None:
        # A template writes its control tokens as text, which must then be parsed.
        options = {key: value for key, value in settings.options.items() if key != "split_special_tokens"}
        settings = replace(settings, chat_template=source, options=options)
    try:
        texts = _render_samples(tok, source)
    except OptionError as error:
        if not own:
            raise
        return settings, [f"The tokenizer's own chat template is kept, and failed a trial: {error}"]
    text = "\n".join(texts)
    written = [token for token in tok.markers if token in text]
    loose = [one for one in dict.fromkeys(_MARKER.findall(text)) if not any(one in t for t in written)]
    if not (own or lenient) and (meant := [one for one in loose if not _is_prose(one, source)]):
        raise OptionError(
            f"chat_template writes markers that are not one token each: {meant!r:.300}. Give them as "
            "special_tokens to train, or write this tokenizer's own in the template. If the model "
            "is to read them as plain text, pass allow_differences=True."
        )
    notes = [f"The chat template writes as plain text: {', '.join(loose)}."] * bool(loose)
    ending = next((one.partition(_SAID["assistant"])[2].lstrip() for one in texts), "")
    ends = [token for token in written if ending.startswith(token)]
    if ends and not own and (tok.eos_id is None or tok.pieces[tok.eos_id] not in ends):
        notes.append(
            f"The chat template ends a reply with {max(ends, key=len)}, which is not the EOS, so "
            "generation may not stop there. Pass it as eos_token."
        )
    return settings, notes


def _read_source(given: str | Path) -> str:
    if given == "chatml":
        return CHATML
    if isinstance(given, str) and ("{{" in given or "{%" in given):
        return given
    path = Path(given).expanduser()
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


def _is_prose(marker: str, source: str) -> bool:
    """Models are taught `[INST]`, and tags that close, such as `<think>` or `<<SYS>>`, as plain text too."""
    name = marker.strip("</>")
    closes = name == "think" or (f"<{name}>" in source and f"</{name}>" in source)  # a model may close it
    return marker[0] == "[" or (closes and name != "s")


def _render_samples(tok: Tokenizer, source: str) -> list[str]:
    """The sample chats that the template takes. Some want each content as a list of parts, or want tools."""
    import_transformers()
    from jinja2 import TemplateError, TemplateSyntaxError
    from transformers.utils.chat_template_utils import render_jinja_template

    names = {key: value for key, value in tok.settings.options.items() if key.endswith("_token")}
    names |= {f"{role}_token": token for role, token in tok.role_tokens.items()}
    tokens: dict[str, Any] = {name: token for name, token in names.items() if isinstance(token, str)}
    problems = []
    for parts, tools in ((False, None), (True, None), (False, [{"type": "function", "function": _TOOL}])):
        said = {role: [{"type": "text", "text": text}] if parts else text for role, text in _SAID.items()}
        texts, problem = list[str](), "it prints no message"
        for chat, prompt in product(_CHATS, (False, True)):
            messages = [{"role": role, "content": said[role]} for role in chat]
            try:
                texts += render_jinja_template(
                    [messages], tools, chat_template=source, add_generation_prompt=prompt, **tokens
                )[0]
            except (TemplateSyntaxError, SyntaxError) as error:
                line = f" at line {error.lineno}" * isinstance(error, TemplateSyntaxError)
                raise OptionError(
                    f"chat_template is broken Jinja{line}: {error} Correct it, or give 'chatml'."
                ) from None
            except Exception as error:  # a template's expressions can raise anything
                if type(error) is not TemplateError:
                    texts, problem = [], f"{type(error).__name__}: {error}"
                    break
                problem = problem if texts else f"it raises {error}"  # its own raise_exception
        if any(_SAID["user"].lower() in text.lower() for text in texts):
            return texts
        problems.append(problem)
    role = re.search(r"'((?:bos|eos|pad|sep|cls|mask)_token)' is undefined", problems[0])
    raise OptionError(
        f"chat_template fails on a sample chat ({problems[0]:.300}). "
        + (f"Pass {role[1]}." if role else "It must print the 'content' of each of `messages`.")
    )
