"""Tries a chat template on sample chats before it is exported."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path

from ..errors import OptionError
from ..tokenizer.base import Tokenizer
from ..tokenizer.chat import read_template, render_chats, template_tokens
from ..tokenizer.settings import Settings

_SAID = {"system": "Answer briefly", "user": "When does the ferry leave", "assistant": "At noon"}
_CHATS = (("system", "user", "assistant", "user"), ("user", "assistant"), ("user",))
_TOOL = {"name": "clock", "description": "The time", "parameters": {"type": "object", "properties": {}}}
_MARKER = re.compile(r"<[|\uff5c][^<>\n]+>|</?[^\W\d][^\s<>]*>|\[/?[A-Z][A-Z_]+\]")


def with_template(tok: Tokenizer, given: str | Path | None, lenient: bool) -> tuple[Settings, list[str]]:
    """The settings to export, and notes on the template. The tokenizer's own template is never refused."""
    settings = tok.settings
    source = settings.chat_template if given is None else read_template(given)
    if not isinstance(source, str):
        return settings, []
    own = source == settings.chat_template
    settings = replace(settings, chat_template=source)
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
        end = max(ends, key=len)
        notes.append(f"Replies end with {end}, so generation may not stop there. Pass it as eos_token.")
    return settings, notes


def _is_prose(marker: str, source: str) -> bool:
    """Models are taught `[INST]`, and tags that close, such as `<think>` or `<<SYS>>`, as plain text too."""
    name = marker.strip("</>")
    closes = name == "think" or (f"<{name}>" in source and f"</{name}>" in source)  # a model may close it
    return marker[0] == "[" or (closes and name != "s")


def _render_samples(tok: Tokenizer, source: str) -> list[str]:
    """The sample chats that the template takes. Some want each content as a list of parts, or want tools."""
    from jinja2 import TemplateError

    tokens, problems = template_tokens(tok), []
    for parts, tools in ((False, None), (True, None), (False, [{"type": "function", "function": _TOOL}])):
        said = {role: [{"type": "text", "text": text}] if parts else text for role, text in _SAID.items()}
        texts, problem = list[str](), "it prints no message"
        for chat, prompt in product(_CHATS, (False, True)):
            messages = [{"role": role, "content": said[role]} for role in chat]
            try:
                texts += render_chats(source, [messages], tools, add_generation_prompt=prompt, **tokens)[0]
            except OptionError:
                raise
            except Exception as error:  # a template's expressions can raise anything
                if type(error) is not TemplateError:
                    texts, problem = [], f"{type(error).__name__}: {error}"
                    break
                problem = problem if texts else f"it raises {error}"  # its own raise_exception
        if any(_SAID["user"].lower() in text.lower() for text in texts):
            return texts
        problems.append(problem)
    role = re.search(r"'((?:bos|eos|pad|sep|cls|mask)_token)' is undefined", problems[0])
    fix = f"Pass {role[1]}." if role else "It must print the 'content' of each of `messages`."
    raise OptionError(f"chat_template fails on a sample chat ({problems[0]:.300}). {fix}")
