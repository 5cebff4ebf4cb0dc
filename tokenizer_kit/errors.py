"""What the kit raises. A message gives the value, the cause and the fix, and no secret of a URL."""

import re
import sys
import traceback
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# In a longer text, such as a list's repr, a URL ends with its quoted string. `Path` leaves one slash.
_IN_TEXT = re.compile(r"""((?:(['"])[^'"]*?)?(\w{2,9}):/+)(.*?)(?=\2(?:[,:\])}]|$)|$)""", re.DOTALL)
# A password may hold a slash that should have been escaped. A port is no password.
_LOGIN = re.compile(r"^(?:[^/:\[]*:(?!\d+(?:[/?]|$))[^@]*@)?(?:[^/?]*@)?")
_LATER_LOGIN = re.compile(r"(?<=://)[^/?]*@")  # of several URLs that were given as one string
_NOT_THE_CALLER = ("tokenizer_kit", "pydantic", "contextlib", "functools")


class KitError(Exception):
    """A problem that the user can fix."""


class InputError(KitError, ValueError):
    """A file, a row or a text cannot be used as it is."""


class OptionError(KitError, ValueError):
    """An option has an unknown name or a value that cannot work."""


class NoSuchItem(InputError, OptionError, IndexError):
    """A number is past the end of stored data. As an `IndexError`, it ends a loop over them."""


class StorageError(KitError):
    """A folder cannot be written, or what is stored there is damaged or too new."""


class KitWarning(UserWarning):
    """The result is usable, but differs from what was asked for."""


def warn(message: str) -> None:
    """Give a `KitWarning` that points at the user's own line, however deep in the kit it arose."""
    homes = (
        str(frame.f_globals.get("__name__")).partition(".")[0]
        for frame, _ in traceback.walk_stack(sys._getframe())
    )
    level = next((level for level, home in enumerate(homes, 1) if home not in _NOT_THE_CALLER), 1)
    warnings.warn(message, KitWarning, stacklevel=level)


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
