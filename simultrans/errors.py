"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy; the CLI shows it with no traceback."""


def choices(given: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    names = list(known)
    close = get_close_matches(given, names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."


def require_extra(extra: str, what: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UserError(
            f"{what} needs packages that are not installed. In the project's folder, run: "
            f"pip install '.[{extra}]'"
        )
