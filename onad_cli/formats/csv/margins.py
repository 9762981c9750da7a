"""The rows around a table that are no records: comments, units, types and totals."""

import re

from onad_cli.formats.units import is_known

TOTALS = ("total", "totals", "grand total", "sum", "summary", "average", "mean", "summe", "gesamt")
_TYPES = re.compile(
    r"str(ing)?|text|varchar|int(eger)?|long|float|double|number|real|enum|bool(ean)?|object"
    r"|date(time)?|time(stamp)?|category|count|addr|port|interval|utc|iso|ts|rn|units?"
    r"|avg|smp|min|max|percent|celsius|rpm|ppm|bar|volts|degc?"
)
_SIGNS = re.compile(r"[\[(].*[\])]|.{0,8}[%\u00b0\u00b5/].{0,8}|-*|[yYmMdDhHsS:/. -]{6,}")
_MARKER = re.compile(rb"#+ *([A-Za-z_]+:[ \t]*|(?<=#)[A-Za-z_]+[\t,;|])?")


def describes_columns(cells: list[str]) -> bool:
    """Whether most are units or types, such as `ms`, `[°C]` or `float64`."""

    def is_one(cell: str) -> bool:
        word = re.split(r"[\d:(\[ ]", cell.lower())[0]
        is_word = bool(_TYPES.fullmatch(word) or _SIGNS.fullmatch(cell))
        return is_word or (len(cell) > 1 and is_known(cell))

    own = [cell for cell in cells if cell] or [""]
    is_doubtful = [len(cell) == 1 and cell.isalpha() for cell in own]
    found = sum(map(is_one, own))
    return (
        found > 0
        and 3 * (found + sum(is_doubtful)) >= 2 * len(own)
        and not any(c.startswith("/") for c in own)
    )


def uncommented(line: bytes) -> list[bytes]:
    """What may be a header in it: all, what follows the sign, or what follows a marker word."""
    found = _MARKER.match(line)
    whole = [line] if re.match(rb"#\w|#[\t,;|]", line) else []
    return [*whole, line.lstrip(b"# "), line[found.end() :]] if found else []


def marker_of(line: bytes) -> bytes:
    return re.split(rb"[\t,;| :]", line, maxsplit=1)[0]


def is_total(cells: list[str]) -> bool:
    return next(filter(None, cells), "").lower().rstrip(":") in TOTALS
