"""What the kit raises. A message gives the value, the cause and the fix.

Errors, warnings and the log all pass through `hide_secrets`, so none shows the login or query of a URL.
"""

import re
import sys
import traceback
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# In a longer text, such as a list's repr, a URL ends with its quoted string. `Path` leaves one slash.
_IN_TEXT = re.compile(r"""((?:(['"])[^'"]*?)?(\w{2,9}):[/\\]+)(.*?)(?=\2(?:[,:\])}]|$)|$)""", re.DOTALL)
# In a sentence it ends at the first space after its login.
_IN_SENTENCE = re.compile(
    r"""\b\w{2,9}:[/\\]+(?:[^\s/:]*:(?!\s|\d+\b)[^@\n]*@)?\S*?(?=[.,:;'")\]}]*(?:\s|$))"""
)
# A password may hold a slash that should have been escaped, or be cut short. A port is no password.
_LOGIN = re.compile(r"^(?!anonymous@)(?:[^/:\[]*:(?!\d+(?:[/?]|$))(?:[^@]*@|.*))?(?:[^/?]*@)?")
_LATER_LOGIN = re.compile(r"(?<=://)[^/?]*@")  # of several URLs that were given as one string
_QUERY = re.compile(r"\w\?[\w.-]+=")
_NOT_THE_CALLER = ("tokenizer_kit", "pydantic", "contextlib", "functools")


class KitError(Exception):
    """A problem that the user can fix. Every error of the kit is one.

    >>> issubclass(tk.InputError, tk.KitError)
    True
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(hide_secrets(each) if isinstance(each, str) else each for each in args))


class InputError(KitError, ValueError):
    """A file, a row or a text cannot be used as it is.

    >>> tk.ingest("absent.jsonl")
    Traceback (most recent call last):
    tokenizer_kit.errors.InputError: Nothing is at ...
    """


class OptionError(KitError, ValueError):
    """An option has an unknown name or a value that cannot work.

    >>> tk.train(index, vocab_sise=400)
    Traceback (most recent call last):
    tokenizer_kit.errors.OptionError: train: there is no option 'vocab_sise'. Did you mean 'vocab_size'?
    """


class NoSuchItem(InputError, OptionError, IndexError):
    """A number is past the end of stored data. As an `IndexError`, it ends a loop over them."""


class StorageError(KitError):
    """A folder cannot be written, or what is stored there is damaged or too new.

    >>> tk.pack(tok, corpus, "data")
    Traceback (most recent call last):
    tokenizer_kit.errors.StorageError: ... holds other files ...
    """


class KitWarning(UserWarning):
    """The result is usable, but differs from what was asked for.

    >>> import warnings
    >>> warnings.simplefilter("error", tk.KitWarning)  # stop at the first one
    """


def warn(message: str) -> None:
    """Give a `KitWarning` that points at the user's own line, however deep in the kit it arose."""
    homes = (
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_stack(sys._getframe())
    )
    level = next((level for level, home in enumerate(homes, 1) if home not in _NOT_THE_CALLER), 1)
    warnings.warn(hide_secrets(message), KitWarning, stacklevel=level)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists them."""
    names = list(known)
    if near := get_close_matches(name, names, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Choose from: {', '.join(names)}."


def is_url(where: object) -> bool:
    return isinstance(where, str) and bool(_URL.match(where))


def without_secrets(value: object) -> str:
    """`value` as text, with no user, password or query in its URLs. The `?` of a store's glob stays."""

    def bare(url: re.Match[str]) -> str:
        query = "[?#]" if "http" in url[3].lower() else r"\?[\w.-]+="
        return url[1] + re.split(query, _LATER_LOGIN.sub("", _LOGIN.sub("", url[4])))[0]

    return _IN_TEXT.sub(bare, str(value))


def hide_secrets(sentences: str) -> str:
    """`sentences` with no user, password or query in the URLs that they name."""
    return _IN_SENTENCE.sub(lambda url: without_secrets(url[0]), sentences)


def tells_secrets(error: BaseException | None) -> bool:
    """Whether `error` or one that led to it quotes a URL's secrets. Libraries also quote a query alone."""
    if error is None:
        return False
    text = "" if isinstance(error, KitError) else str(error)
    quotes = hide_secrets(text) != text or bool(_QUERY.search(text))
    return quotes or tells_secrets(error.__cause__ or error.__context__)
