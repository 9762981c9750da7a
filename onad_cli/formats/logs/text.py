"""Any other log: a leading time and level are fields, and the rest is the message."""

from typing import ClassVar

from onad_cli.formats.dialect import ReadingOptions
from onad_cli.formats.log_words import head_of
from onad_cli.formats.logs.cells import MESSAGE, Cells, line_kernel, put, written
from onad_cli.formats.logs.parser import LogParser
from onad_cli.formats.logs.records import LogRecords
from onad_cli.formats.logs.request import find_request
from onad_cli.formats.logs.years import Years, write_yearless
from onad_cli.formats.registry import TEXT
from onad_cli.numerics.jit import helper

NAMES = "message time level host program facility msgid data method path status pid"
"""With those of syslog, which reads as text what it cannot read otherwise."""
TIME, LEVEL, HOST, PROGRAM, FACILITY, MESSAGE_ID, DATA, _METHOD, _PATH, _STATUS, PID = range(1, 12)


@helper
def put_message(out: Cells, start: int, end: int) -> None:
    find_request(out, start, end, _METHOD, _STATUS)
    put(out, MESSAGE, start, end)


@helper
def read_text(out: Cells, start: int, end: int) -> bool:
    time, time_end, level, level_end, _, rest = head_of(out.text, start, end)
    own, after = write_yearless(out, time, time_end)
    if after > time:
        time, time_end = own, written(out)
    put(out, TIME, time, time_end)
    put(out, LEVEL, level, level_end)
    put_message(out, rest, end)
    return True


class _TextRecords(LogRecords):
    format = TEXT


class TextParser(LogParser):
    records: ClassVar[type[LogRecords]] = _TextRecords
    kernel = line_kernel(read_text)
    names = tuple(NAMES.split())
    worded, always = _STATUS, range(HOST)

    def __init__(self, newline: bytes, options: ReadingOptions) -> None:
        super().__init__(newline, options)
        self._years = Years()

    def complete(self, out: Cells) -> None:
        count = out.used["cells"][0]
        self._years.fill(out.text, out.start[:count][out.code[:count] == TIME], self.written_at)
