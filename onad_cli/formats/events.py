"""The events of incidents, as JSON Lines or as a table."""

from datetime import datetime

import numpy as np
import orjson
from msgspec.structs import asdict

from onad_cli.core.errors import printable
from onad_cli.core.incident import Event, RowEvent
from onad_cli.core.wording import duration
from onad_cli.formats.records import Records
from onad_cli.formats.writer import Chunk, coloured, why_shown

# With fewer, it is quicker to write the whole block as JSON than its rows one by one.
_ROWS_AN_EVENT = 200
_HEADER = ("time", "event", "severity", "incident", "key", "what")
_COLOURS = {"minor": "33", "major": "31", "critical": "1;31", "end": "32"}


def event_lines(records: Records, events: list[RowEvent]) -> list[Chunk]:
    """A record goes in as a fragment of JSON, which keeps the input's own digits."""
    rows = [each.row for each in events if each.is_own]
    texts = (records.row(row).as_json()[0] for row in rows)
    if len(rows) * _ROWS_AN_EVENT > len(records):
        texts = (text for text in records.as_json().take(np.array(rows)).strings())
    own = (orjson.Fragment(next(texts)) if each.is_own else None for each in events)
    return [
        orjson.dumps(asdict(each.event) | {"record": record}, option=orjson.OPT_APPEND_NEWLINE)
        for each, record in zip(events, own, strict=True)
    ]


def key_text(key: dict[str, str]) -> str:
    return printable(" ".join(f"{field}={value}" for field, value in key.items()))


def tally_text(anomalies: int) -> str:
    return f"{anomalies:,} {'anomaly' if anomalies == 1 else 'anomalies'}"


def _what(event: Event) -> str:
    if event.event != "end":
        return why_shown(event.why)
    try:
        span = datetime.fromisoformat(event.time or "") - datetime.fromisoformat(event.start or "")
    except (TypeError, ValueError):
        return f"over, with {tally_text(event.anomalies)}"
    if span.total_seconds() < 0:
        return f"over, with {tally_text(event.anomalies)}"
    return f"over after {duration(span.total_seconds())}, with {tally_text(event.anomalies)}"


class EventTable:
    """Columns only ever grow wider."""

    def __init__(self, is_terminal: bool) -> None:
        self._is_terminal = is_terminal
        self._widths: list[int] = []

    def __call__(self, records: Records, events: list[RowEvent]) -> list[Chunk]:
        rows = [] if self._widths else [(_HEADER, "1")]
        self._widths = self._widths or [0, 0, len("critical"), 0, 0, 0]
        for each in events:
            event = each.event
            time = event.time or (f"line {records.lines[each.row]}" if each.is_own else "-")
            names = (time, event.event, event.severity, event.incident, key_text(event.key) or "-")
            colour = _COLOURS.get(event.event) or _COLOURS.get(event.severity, "")
            rows.append(((*map(printable, names), _what(event)), colour))  # type: ignore[arg-type]
        for cells, _ in rows:
            self._widths = list(map(max, self._widths, map(len, cells)))
        lines = (
            coloured("  ".join(map(str.ljust, cells, self._widths)).rstrip(), c, self._is_terminal)
            for cells, c in rows
        )
        return ["".join(lines).encode()]
