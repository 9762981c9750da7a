"""Scored records as JSON Lines."""

import orjson

from onad_cli.core.results import Reason, Results
from onad_cli.formats.append import Cuts, Layout
from onad_cli.formats.jsonl.reader import JsonRecords
from onad_cli.formats.line_writer import BOOLEANS, LineWriter
from onad_cli.formats.records import Records
from onad_cli.formats.writer import Chunk, Style
from onad_cli.numerics.arrays import Ints


class JsonWriter(LineWriter):
    def __init__(self, style: Style, first: Records) -> None:
        super().__init__(style, first)
        score, p, *self._keys = (b",%b:" % orjson.dumps(name) for name in style.names)
        self.layout = Layout(score, p, b"null", b"\n", is_json=True)

    def tail(self, anomaly: bool, alert: bool, why: list[Reason] | None, drift: bool) -> bytes:
        values = (BOOLEANS[anomaly], BOOLEANS[alert], orjson.dumps(why), BOOLEANS[drift])
        return b"".join([key + value for key, value in zip(self._keys, values, strict=False)])

    def encode(self, records: Records, results: Results, rows: Ints) -> list[Chunk]:
        if not len(rows):
            return []
        if isinstance(records, JsonRecords) and records.is_plain:
            cuts = Cuts.own(records.spans, rows)
        else:
            cuts = Cuts.of(records.as_json().take(rows), closing=1)
        return [self.appended(cuts, results, rows)]
