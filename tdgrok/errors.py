"""The error for mistakes that a user can mend."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in a config, a file or a command: one line that says what, where, and what to do."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Ends an error about an unknown `word` with the nearest known one, or else with all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"


def check_version(path: object, found: object, known: int) -> None:
    """Refuses a stored file whose format this release does not know."""
    if found != known:
        raise UserError(f"{path} has format version {found}, not {known}; upgrade tdgrok")


def first_line(error: BaseException) -> str:
    """A library's error, short enough to stand inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
