"""Finding fields by name, in any letter case, and by pattern."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def folded(name: str) -> str:
    return name.strip().casefold()


def matching(pattern: str, names: Sequence[str]) -> list[str]:
    """The names that a pattern means: itself, a glob, or a nested object and all below it."""
    if pattern in names:
        return [pattern]
    wanted = folded(pattern)
    if same := [name for name in names if folded(name) == wanted]:
        return same[:1]
    below = re.compile(re.escape(wanted) + "[.=]")
    return [n for n in names if fnmatchcase(folded(n), wanted) or below.match(folded(n))]


def find_field(name: str, fields: Sequence[str]) -> str | None:
    """The field of this name, in whatever letter case."""
    if name in fields:
        return name
    return next((each for each in fields if folded(each) == folded(name)), None)


def fits(pattern: str, value: str) -> bool:
    """Whether a key's value is the one named, or matches a glob."""
    return value == pattern or (is_glob(pattern) and fnmatchcase(value, pattern))
