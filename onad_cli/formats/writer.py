"""What all writers of scored records share."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from onad_cli.core.errors import printable
from onad_cli.core.incident import Mark
from onad_cli.core.results import BAND_PARTS, MOST_REASONS, Reason, Results
from onad_cli.core.templates import TEMPLATE, TEMPLATE_ID
from onad_cli.core.text import Text
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Floats, Ints

FIELDS = ("score", "p", "anomaly", "alert", "why")
Chunk = bytes | memoryview
_PARTS = ("field", "value", "expected", "detail", "share")
_REASON = re.compile(
    r"([^=]{1,999})=(.{0,999}?)(?: \(expected (.{0,99}?)\))?"
    r"(?: -- ((?:\d|a new|not seen|no records|as its)[^;=]{0,99}))?(?:; (?=[^=;]+=)|$)"
)


@dataclass(frozen=True)
class Style:
    prefix: str = "onad_"
    has_drift: bool = False
    earlier: bytes = b""
    """The start of the file that is being appended to."""
    notify: Callable[[str], None] = lambda message: None
    is_terminal: bool = False
    has_incident: bool = False
    has_template: bool = False
    all_fields: Callable[[], tuple[str, ...]] | None = None
    """Those of the whole input, if it can be read twice."""
    band_fields: tuple[str, ...] | None = None
    """Those that get a band, where a header must name them; None if no band is asked for."""

    @property
    def names(self) -> list[str]:
        extra = ("drift",) * self.has_drift + Mark._fields * self.has_incident
        return [self.prefix + name for name in (*FIELDS, *extra)]

    @property
    def band_names(self) -> list[str]:
        """Of flat formats."""
        fields = self.band_fields or ()
        return [f"{self.prefix}{part}.{name}" for name in fields for part in BAND_PARTS]

    @property
    def template_names(self) -> list[str]:
        """They come last."""
        return [self.prefix + name for name in ("template_id", "template") * self.has_template]

    def template_columns(self, records: Records, rows: Ints) -> list[Text]:
        names = (TEMPLATE_ID, TEMPLATE) * self.has_template
        return [records.derived.get(name, Text.empty(len(records))).take(rows) for name in names]

    def band_columns(self, results: Results, rows: Ints) -> Floats:
        """A row for each of the `band_names`."""
        return results.band_of(self.band_fields or (), rows).reshape(len(rows), -1).T


def why_words(reasons: list[Reason]) -> str:
    def one(reason: Reason) -> str:
        value = "missing" if reason["value"] is None else reason["value"]
        expected = "" if reason["expected"] is None else f" (expected {reason['expected']})"
        detail = f" -- {reason['detail']}" if reason.get("detail") else ""
        return f"{reason['field']}={value}{expected}{detail}"

    return "; ".join(map(one, reasons))


def why_text(reasons: list[Reason]) -> str:
    """Safe on a terminal."""
    return printable(why_words(reasons))


def why_shown(reasons: list[Reason]) -> str:
    """For people alone, so a computed value such as 4/7 is rounded."""
    return why_text([each | {"value": _rounded(each["value"])} for each in reasons])


def _rounded(value: object) -> object:
    is_computed = isinstance(value, float) and value != float(f"{value:.15g}")
    return float(f"{value:.6g}") if is_computed else value


def coloured(line: str, colour: str | None, is_terminal: bool) -> str:
    has_colour = colour and is_terminal and not os.environ.get("NO_COLOR")
    return f"\x1b[{colour}m{line}\x1b[0m\n" if has_colour else f"{line}\n"


def reasons_in(records: Records, rows: Ints, name: str) -> list[list[Reason]]:
    """Read back from a field of scored records or events, with each value as text, or None."""
    if f"{name}.0.field" not in records.fields:
        texts = records.text(name).take(rows).strings()
        found = ([each.groups() for each in _REASON.finditer(text.lstrip("'"))] for text in texts)
        return [[dict(zip(_PARTS, (*own, None), strict=True)) for own in row] for row in found]
    columns = [
        zip(*(records.text(f"{name}.{at}.{p}").take(rows).strings() for p in _PARTS), strict=True)
        for at in range(MOST_REASONS)
    ]
    return [
        [{p: cell or None for p, cell in zip(_PARTS, own, strict=True)} for own in row if own[0]]
        for row in zip(*columns, strict=True)
    ]


class Writer:
    """It is made when the first block comes, which may fix a header or a schema."""

    def __init__(self, style: Style, first: Records) -> None:
        self.style = style
        self.header = b""
        """What each file of this output starts with."""
        self._checked: Sequence[str] = ()

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        """The output for some rows of a block."""
        raise NotImplementedError

    def close(self) -> Iterable[Chunk]:
        return []

    def clash(self, fields: Sequence[str]) -> str | None:
        """The first of these that has the name of one of ours."""
        if fields == self._checked:
            return None
        self._checked, ours = fields, {*self.style.names, *self.style.template_names}
        if self.style.band_fields is not None:
            ours |= {self.style.prefix + name for name in ("band", *BAND_PARTS)}
        return next((n for n in fields if n in ours or n.partition(".")[0] in ours), None)
