"""Errors that a user can act on, and the wording that they share."""

from collections.abc import Callable, Iterable

Notify = Callable[[str], None]
"""Takes a notice: something the user should know, which does not end the run."""


class OnadError(Exception):
    """Something could not be read, written or loaded."""

    status = 1


class UsageError(OnadError):
    """The command line or the config is wrong, or does not fit the data."""

    status = 2


class BusyError(OnadError):
    """Another run holds the state."""

    status = 75


def nearest(name: str, choices: Iterable[str]) -> str | None:
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def listing(names: Iterable[str], most: int = 20) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"


def suggest(name: str, choices: Iterable[str], noun: str = "choices") -> str:
    """The end of a message about an unknown name: the nearest valid one, then all of them."""
    choices = list(choices)
    guess = nearest(name, choices)
    return (f"did you mean '{guess}'? " if guess else "") + f"({noun}: {listing(choices)})"


def printable(text: str) -> str:
    """Escape what a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
