"""Reads a chat template, and tries it on sample chats in the surroundings that transformers gives it."""

import json
import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateSyntaxError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..errors import OptionError
from ..tokenizer.base import Tokenizer
from ..tokenizer.settings import Settings
from .markdown import code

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


class _Declined(Exception):
    """The template's own `raise_exception`: it does not take such a chat."""


class _Generation(Extension):
    """The tag that marks what a model is to learn. It prints its body."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def with_template(tok: Tokenizer, given: str | Path | None, lenient: bool) -> tuple[Settings, list[str]]:
    """The settings to export, and notes on the template. The tokenizer's own template is never refused."""
    settings = tok.settings
    source = settings.chat_template if given is None else _source(given)
    if not isinstance(source, str):
        return settings, []
    own = source == settings.chat_template
    if given is not None:
        # A template writes its control tokens as text, which must then be parsed.
        options = {key: value for key, value in settings.options.items() if key != "split_special_tokens"}
        settings = replace(settings, chat_template=source, options=options)
    try:
        texts = _rendered(tok, source)
    except OptionError as error:
        if not own:
            raise
        return settings, [
            f"The tokenizer's own chat template is kept, and failed a trial: {code(str(error))}"
        ]
    text = "\n".join(texts)
    written = [token for token in tok.markers if token in text]
    loose = [one for one in dict.fromkeys(_MARKER.findall(text)) if not any(one in t for t in written)]
    if not (own or lenient) and (meant := [one for one in loose if not _is_prose(one, source)]):
        raise OptionError(
            f"chat_template writes markers that are not one token each: {meant!r:.300}. Give them as "
            "special_tokens to train, or write this tokenizer's own in the template. If the model "
            "is to read them as plain text, pass allow_differences=True."
        )
    notes = [f"The chat template writes as plain text: {', '.join(map(code, loose))}."] * bool(loose)
    ending = next((one.partition(_SAID["assistant"])[2].lstrip() for one in texts), "")
    ends = [token for token in written if ending.startswith(token)]
    if ends and not own and (tok.eos_id is None or tok.pieces[tok.eos_id] not in ends):
        notes.append(
            f"The chat template ends a reply with {code(max(ends, key=len))}, which is not the EOS, so "
            "generation may not stop there. Pass it as eos_token."
        )
    return settings, notes


def _source(given: str | Path) -> str:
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


def _compiled(source: str) -> Template:
    def decline(message: str) -> NoReturn:
        raise _Declined(message)

    def tojson(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, "jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = tojson
    try:
        return sandbox.from_string(
            source, {"raise_exception": decline, "strftime_now": datetime.now().strftime}
        )
    except (TemplateSyntaxError, SyntaxError, RecursionError) as error:
        line = f" at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
        raise OptionError(
            f"chat_template is broken Jinja{line}: {error} Correct it, or give 'chatml'."
        ) from None


def _rendered(tok: Tokenizer, source: str) -> list[str]:
    """The sample chats that the template takes. Some want each content as a list of parts, or want tools."""
    roles = {role: tok.pieces[id] for role, id in tok.role_ids.items()} | tok.settings.roles
    names = {key: value for key, value in tok.settings.options.items() if key.endswith("_token")}
    names |= {f"{role}_token": token for role, token in roles.items()}
    tokens = {name: token for name, token in names.items() if isinstance(token, str)}
    render, problems = partial(_compiled(source).render, documents=None, **tokens), []
    for parts, tools in ((False, None), (True, None), (False, [{"type": "function", "function": _TOOL}])):
        said = {role: [{"type": "text", "text": text}] if parts else text for role, text in _SAID.items()}
        texts, problem = [], "it prints no message"
        try:
            for chat, prompt in product(_CHATS, (False, True)):
                messages = [{"role": role, "content": said[role]} for role in chat]
                try:
                    texts.append(render(messages=messages, tools=tools, add_generation_prompt=prompt))
                except _Declined as error:
                    problem = problem if texts else f"it raises {error}"
        except Exception as error:  # a template's expressions can raise anything
            texts, problem = [], f"{type(error).__name__}: {error}"
        if any(_SAID["user"].lower() in text.lower() for text in texts):
            return texts
        problems.append(problem)
    role = re.search(r"'((?:bos|eos|pad|sep|cls|mask)_token)' is undefined", problems[0])
    raise OptionError(
        f"chat_template fails on a sample chat ({problems[0]:.300}). "
        + (f"Pass {role[1]}." if role else "It must print the 'content' of each of `messages`.")
    )
