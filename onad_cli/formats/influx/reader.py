"""Each point as a record of `name`, `tags`, `fields`, `time` and `line`."""

import re
import time
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from onad_cli.core.position import Position
from onad_cli.core.text import Text
from onad_cli.formats.columnar import ObjectRecords
from onad_cli.formats.dialect import Dialect, Parser, ReadingOptions
from onad_cli.formats.influx.transcode import as_json_lines
from onad_cli.formats.jsonl.reader import NOT_JSON, JsonParser, JsonRecords
from onad_cli.formats.numbers import POINT
from onad_cli.formats.records import line_records
from onad_cli.formats.registry import INFLUX
from onad_cli.formats.sniffing import Line, Sniffer
from onad_cli.formats.spans import line_spans

_NAME = rb"(?:[^,= \\]++|\\.)++"
_PAIR = rb'%b=(?:[-+.\deE]++[iu]?|"(?:[^"\\]++|\\.)*+"|(?i:true|false|t|f))' % _NAME
_POINT = re.compile(rb"(%b)((?:,%b=%b)*+) %b(?:,%b)*+( -?\d++)?" % (*[_NAME] * 3, _PAIR, _PAIR))
_NOT_A_POINT = "not a point of the form name,tag=text field=value [time]"


@dataclass(kw_only=True)
class PointRecords(ObjectRecords):
    format = INFLUX

    json: JsonRecords

    def objects(self) -> list[Any]:
        return self.json.objects()

    def as_json(self) -> Text:
        return Text(self.json.spans.content().data, self.json.spans.start, self.json.spans.end + 1)

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.json = self.json._slice(rows)
        return part


class _InfluxParser(Parser):
    def __init__(self, newline: bytes) -> None:
        super().__init__(newline)
        self._json = JsonParser(b"\n", POINT)

    def parse(self, data: bytes, origin: Position) -> PointRecords:
        start, end, _ = bounds = line_spans(data, self.newline[0])
        lines = as_json_lines(data, start, end, int(time.time()))
        json, keep = self._json.parse(lines, Position("", line=0)), np.zeros(len(start), np.bool_)
        keep[json.lines] = True
        causes = {n: _NOT_A_POINT if NOT_JSON in cause else cause for n, cause, _ in json.rejects}
        own = line_records(data, origin, bounds, keep, causes)
        return PointRecords(**own, decimal=POINT, columns=json.columns, json=json)


class _InfluxDialect(Dialect):
    format = INFLUX

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        return _InfluxParser(self.newline)


class InfluxSniffer(Sniffer):
    _is_first = True

    def offer(self, line: Line) -> Dialect | None:
        text = line.text.strip()
        if self.is_named:
            return self.assume()
        if self.options.separator or text[:1] in b"#":
            return None
        found, is_first, self._is_first = _POINT.fullmatch(text), self._is_first, False
        # `ERROR code=3` is a log's line. After a bad line, it takes a time.
        is_proved = found and (found[3] or (is_first and (found[2] or found[1].islower())))
        return self.assume() if is_proved else None

    def assume(self) -> Dialect:
        return _InfluxDialect(self.start, self.newline)
