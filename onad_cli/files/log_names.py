"""What names say about rotated files: where to look for them, and perhaps their order."""

import functools
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Protocol, TypeVar

from onad_cli.files.compression import SUFFIXES
from onad_cli.files.cursor import SECOND

_AFTER = re.compile(r"[-._](\d(?:[-\d._:]|[A-Za-z]{1,3}(?=-?\d))*Z?|old|bak|backup|orig)")
# A plain `app-2.log` is more likely another log than a rotation.
_INSIDE = re.compile(r"\.\d+|[-._](?=(\D?\d){6})\d[-\d._T:]*")
_DATE = re.compile(r"\d{4}[-._]?\d\d[-._]?\d\d[-\d._T:]*")
_GENERATION = re.compile(r"\d{1,4}")


class Dated(Protocol):
    path: str

    @property
    def modified(self) -> int: ...


File = TypeVar("File", bound=Dated)


def unpacked(name: str) -> str:
    return name.rpartition(".")[0] if name.endswith(SUFFIXES) else name


@functools.lru_cache(maxsize=4096)
def origins(name: str) -> tuple[str, ...]:
    """The names of the logs that this one could be rotated from, shortest first.

    `app.log.1`, `app.log.gz`, `app.log-2027.01.02.xz` and `app.1.log` all come from `app.log`.
    """
    plain = unpacked(name)
    stem, dot, extension = plain.rpartition(".")
    cuts = [found.start() for found in re.finditer(r"(?<=.)[-._]", plain)]
    found = [plain[:cut] for cut in cuts if _AFTER.fullmatch(plain, cut)]
    found += [stem[:cut] + dot + extension for cut in cuts if _INSIDE.fullmatch(stem, cut)]
    return tuple(sorted(found + [plain] * (plain != name), key=len))


def evident_origin(name: str) -> str:
    """The log of a file that is surely a rotated one, though no such log is in sight."""
    plain = unpacked(name)
    found = re.fullmatch(rf"(.+\.[A-Za-z]+){_AFTER.pattern}", plain)
    return found[1] if found else plain


def follow_by_date(*names: str) -> bool:
    """Whether the names differ only in their dates, and are in order."""
    plain = list(map(unpacked, names))
    is_alike = len({_DATE.sub("#", name) for name in plain}) == 1
    return is_alike and all(first < second for first, second in pairwise(plain))


def _numbers(file: Dated, log: str) -> list[str]:
    """Those that rotation added to the name."""
    name, whole = unpacked(Path(file.path).name), Path(log)
    if name.startswith(whole.name):
        return re.findall(r"\d+", name.removeprefix(whole.name))
    if whole.name in origins(name):
        name = name.removeprefix(whole.stem).removesuffix(whole.suffix)
    return re.findall(r"\d+", name)


def _generation(file: Dated, log: str) -> int | None:
    numbers = _numbers(file, log)
    return int(numbers[0]) if len(numbers) == 1 and _GENERATION.fullmatch(numbers[0]) else None


def oldest_first(files: Sequence[File], log: str, older: Dated | None) -> list[File]:
    """By their dates or generations, if all have one; else by when they were last written.

    Generations count either way. `older`, a file known to come before all, says which.
    """
    numbers = {file.path: _numbers(file, log) for file in files}
    if all(_DATE.match("-".join(each)) for each in numbers.values()):
        return sorted(files, key=lambda file: list(map(int, numbers[file.path])))
    if any(_generation(file, log) is None for file in files):
        # Dates that end with the year are in the order of their last number, if times tie.
        return sorted(files, key=lambda f: (f.modified, list(map(int, numbers[f.path][::-1]))))
    rising = sorted(files, key=lambda file: _generation(file, log) or 0)
    anchor = None if older is None else _generation(older, log)
    if anchor is None:
        steps = pairwise(rising)
        counts_up = all(later.modified > file.modified + SECOND for file, later in steps)
    else:
        counts_up = anchor < (_generation(rising[0], log) or 0)
    return rising if counts_up else rising[::-1]
