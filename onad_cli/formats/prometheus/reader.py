"""Each sample as a record of `time`, `name`, `labels`, `value`, `type` and `line`."""

import functools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from onad_cli.core.position import Position
from onad_cli.core.text import Text, as_bytes, number_text
from onad_cli.formats.dialect import Dialect, Parser, ReadingOptions, Unparsed
from onad_cli.formats.json_text import Pairs, escaped, members
from onad_cli.formats.numbers import MISSING, NUMBER, parse_numbers
from onad_cli.formats.prometheus.scan import BAD, COMMENT, SAMPLE, TYPES, Found, scan
from onad_cli.formats.records import NOT_UTF8, Cells, Flat, Records, is_utf8, line_records
from onad_cli.formats.registry import PROMETHEUS
from onad_cli.formats.rows import join_cells, nulled
from onad_cli.formats.sniffing import Line, Sniffer
from onad_cli.formats.spans import Spans, count_lines, line_spans
from onad_cli.formats.times import from_epoch
from onad_cli.numerics.arrays import Floats

_LABELS = "labels."
_NOT_A_SAMPLE = 'not a sample of the form name{label="text"} value [time]'
_LONGEST_CONTEXT = 4096
_EARLY_LABELS = 100
_DESCRIPTION = re.compile(rb"# (HELP [\"\w:]|TYPE \S+ [a-z]+\s*$|EOF\s*$)")
_NUMBER = rb"([-+]?[\d.]+(e[-+]?\d+)?|NaN|[-+]?Inf)"
# With no labels, only a name of several words tells it from the title of a column.
_SERIES = rb'([\w:]+ ?\{(\w+=".*",?)?\}|\{"[^"]*"(,.*")?\}|[a-z]\w*[_:][\w:]+|up)'
_SAMPLE = re.compile(rb"%b +%b( +[-\d.]+)?( # .*)?\s*$" % (_SERIES, _NUMBER))
_SUM = re.compile(rb'\s*(\{")?[^\s{]*_sum"?[\s{,}]')


@dataclass(kw_only=True)
class SampleRecords(Records):
    format = PROMETHEUS
    has_fixed_fields = False

    spans: Spans
    texts: dict[str, Text]
    floats: dict[str, Floats]
    labels: Pairs

    @functools.cached_property
    def fields(self) -> tuple[str, ...]:
        hashes = self.labels.names.hashes()
        # Most names come among the first few labels, and sorting all of them is slow.
        early, first = np.unique(hashes[:_EARLY_LABELS], return_index=True)
        places = np.append(first, np.flatnonzero(~np.isin(hashes, early)))
        names = (_LABELS + name for name in sorted(self.labels.names.take(places).distinct()[0]))
        return ("time", "name", *names, "value", "type", "count", "line")

    def cells(self, name: str) -> Cells:
        return Cells(self.floats[name]) if name in self.floats else Cells(text=self.text(name))

    def text(self, name: str) -> Text:
        if name in self.floats:
            return number_text(self.floats[name])
        if name in self.texts or not name.startswith(_LABELS):
            return self.texts.get(name) or Text.empty(len(self))
        first, stop, names, values = self.labels
        places = np.flatnonzero(names.hashes() == Text.of([name.removeprefix(_LABELS)]).hashes())
        if not len(places):
            return Text.empty(len(self))
        own = places[np.minimum(np.searchsorted(places, first), len(places) - 1)]
        found = values.take(own)
        return replace(found, end=np.where((first <= own) & (own < stop), found.end, found.start))

    def key_part(self, entry: str, below: str = "") -> Text:
        is_all = entry == f"{_LABELS}*" and not below
        return members(self.labels, _LABELS) if is_all else super().key_part(entry, below)

    def flat(self) -> list[Flat]:
        return [{n: cell for n, cell in row.items() if cell != ""} for row in super().flat()]

    def as_json(self) -> Text:
        bare, labels = np.zeros(len(self), np.bool_), members(self.labels)
        time, value, count = (
            nulled(number_text(each), ~np.isfinite(each)) for each in self.floats.values()
        )
        cells = [
            (b'{"time":', time),
            (b',"name":"', escaped(self.texts["name"])),
            (b'","labels":{', replace(labels, start=np.minimum(labels.start + 1, labels.end))),
            (b'},"value":', value),
            (b',"type":"', self.texts["type"]),
            (b'","count":', count),
            (b',"line":"', escaped(self.texts["line"])),
            (b'"}', Text.empty(len(self))),
        ]
        return join_cells([(lead, text, bare) for lead, text in cells], len(self))

    def _slice(self, rows: slice) -> Self:
        part = super()._slice(rows)
        part.texts = {name: text.take(rows) for name, text in self.texts.items()}
        part.floats = {name: values[rows] for name, values in self.floats.items()}
        first, stop = (np.ascontiguousarray(each[rows]) for each in self.labels[:2])
        part.labels = self.labels._replace(first=first, stop=stop)
        return part


def _parse(data: bytes, origin: Position, context: bytes, newline: int, now: float) -> Records:
    """`context` has lines from before, which are read only for what they say of these."""
    text = np.frombuffer(bytearray(whole := context + data), np.uint8)
    start, end, stop = line_spans(whole, newline)
    found = Found(np.zeros(len(start), SAMPLE), np.empty((4, 1 + len(whole) // len('a=""')), int))
    scan(text, start, end, found)
    samples, unescaped = found.samples, as_bytes(text)

    def part(name: str) -> Text:
        return Text(unescaped, samples[name].copy(), samples[f"{name}_end"].copy())

    (values, status), (times, time_status) = (parse_numbers(part(n)) for n in ("value", "time"))
    has_time = samples["time"] < samples["time_end"]
    is_read = ((status == NUMBER) | (status == MISSING)) & ((time_status == NUMBER) | ~has_time)
    is_sample, skipped = samples["kind"] != COMMENT, context.count(newline)
    is_bad = is_sample & ((samples["kind"] == BAD) | ~is_read)
    bounds = start, end, stop = tuple(each[skipped:] - len(context) for each in (start, end, stop))
    causes = dict.fromkeys(np.flatnonzero(is_bad[skipped:]).tolist(), _NOT_A_SAMPLE)
    doubtful = () if is_utf8(data) else np.flatnonzero(is_sample[skipped:]).tolist()
    causes |= {row: NOT_UTF8 for row in doubtful if not is_utf8(data[start[row] : stop[row]])}
    keep = is_sample[skipped:]
    keep[list(causes)] = False
    rows, own = skipped + np.flatnonzero(keep), line_records(data, origin, bounds, keep, causes)  # type: ignore[arg-type]
    counted, edges = samples["count_line"][rows], found.labels[:, : samples["stop"][-1]].copy()
    labels = Text(unescaped, edges[0], edges[1]), Text(unescaped, edges[2], edges[3])
    return SampleRecords(
        **own,
        texts={
            "name": part("name").take(rows),
            "type": Text.of(TYPES).take(samples["kind"][rows]),
            "line": own["spans"].content(),
        },
        floats={
            "time": np.where(has_time, from_epoch(times), now)[rows],
            "value": values[rows],
            "count": np.where(counted == rows, np.nan, values[counted]),
        },
        labels=Pairs(samples["first"][rows], samples["stop"][rows], *labels),
    )


class _PrometheusParser(Parser):
    """A position's `columns` hold the `# TYPE` line in force, and the last line if a count."""

    def frame(
        self, data: bytes, origin: Position, final: bool
    ) -> Iterator[tuple[Unparsed, Position]]:
        newline = self.newline
        context = b"".join(line.encode() + newline for line in origin.columns)
        *_, before, last = (b"", b"", *(context + data[-_LONGEST_CONTEXT:]).split(newline)[:-1])
        if not final and _SUM.match(last) and not _are_pair(before, last):
            # Its count comes next.
            data, last = data[: max(len(data) - len(last) - 1, 0)], before
        if not data:
            return
        at = data.rfind(newline + b"# TYPE") + 1
        declared = (data[at:] if at or data.startswith(b"# TYPE") else context)[:_LONGEST_CONTEXT]
        lines = declared.partition(newline)[0], last * (b"_count" in last and b"#" not in last[:1])
        origin = replace(origin, columns=tuple(line.decode(errors="replace") for line in lines))
        end = origin.after(data, len(data), origin.line + count_lines(data, newline[0]))
        # In whole seconds, so that the samples of one scrape have one time.
        yield functools.partial(_parse, data, origin, context, newline[0], time.time() // 1), end


def _are_pair(count: bytes, total: bytes) -> bool:
    series = total.rpartition(b"}")[0] or total.split()[0]
    return count.startswith(series.replace(b"_sum", b"_count", 1))


@dataclass(frozen=True)
class _PrometheusDialect(Dialect):
    format = PROMETHEUS

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        return _PrometheusParser(self.newline)

    def continued(self, in_force: tuple[str, ...], earlier: tuple[str, ...]) -> Self:
        return replace(self, names=in_force)


class PrometheusSniffer(Sniffer):
    _is_possible = True

    def offer(self, line: Line) -> Dialect | None:
        text, is_named = line.text[:_LONGEST_CONTEXT], self.is_named
        # After a line that is none of ours, it takes more than a name and a number.
        is_sample = (self._is_possible or b'"}' in text) and _SAMPLE.match(text)
        if is_named or is_sample or _DESCRIPTION.match(text):
            return self.assume() if is_named or not self.options.separator else None
        self._is_possible &= not text.strip() or text.startswith(b"#")
        return None

    def assume(self) -> Dialect:
        return _PrometheusDialect(self.start, self.newline)
