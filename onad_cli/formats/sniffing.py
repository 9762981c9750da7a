"""The format of a text input, settled from its lines up to the first record.

Lines are judged one at a time, so the answer never depends on how much more has arrived.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from onad_cli.core.errors import OnadError
from onad_cli.formats.dialect import Dialect, ReadingOptions
from onad_cli.formats.registry import INPUT_FORMATS, JSONL, PATTERN, Format

BOM = b"\xef\xbb\xbf"
_NOT_TEXT = {
    b"PK\x03\x04": "is a workbook or a zip file: save it as CSV",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook: save it as CSV",
    b"\x1f\x8b": "is compressed: give it as a file, or pipe it through zcat",
    b"\x28\xb5\x2f\xfd": "is compressed: give it as a file, or pipe it through zstdcat",
    b"\xfd7zXZ": "is compressed: give it as a file, or pipe it through xzcat",
    b"PAR1\x15": "is Parquet: give it as a file, or use --format parquet",
    **dict.fromkeys((b"<html", b"<!DOCTYPE html", b"<!doctype html"), "is a web page, not records"),
    b"\xff\xfe": "is UTF-16, not UTF-8: use --encoding utf-16",
    b"\xfe\xff": "is UTF-16, not UTF-8: use --encoding utf-16",
}


class Line(NamedTuple):
    raw: bytes
    """With its line end."""
    start: int

    @property
    def text(self) -> bytes:
        return self.raw.rstrip(b"\r\n")


class Sniffer:
    is_named = False
    """Whether the user asked for this format."""

    def __init__(self, source: str, options: ReadingOptions, start: int, newline: bytes) -> None:
        self.source, self.options, self.start, self.newline = source, options, start, newline

    @property
    def expects_table(self) -> bool:
        """Whether the options, or the file's name, say that it is no log."""
        is_named = re.search(r"\.[ct]sv(\.\w+)?$", self.source, re.IGNORECASE)
        return bool(is_named or self.options.separator or self.options.header is not None)

    def offer(self, line: Line) -> Dialect | None:
        """The dialect, if this line proves the format."""
        raise NotImplementedError

    def guess(self) -> Dialect | None:
        """The dialect, if the lines so far make it likely, when no more have come for a while."""
        return None

    def settle(self) -> Dialect | None:
        """The best guess, when the input has ended with nothing proved."""
        return None

    def assume(self) -> Dialect | None:
        """The dialect of an input that is known to have this format, if no line need be seen."""
        return None

    def refuse_wide_encoding(self, first_line: bytes) -> None:
        if first_line.count(0) * 3 > len(first_line.strip(b"\0")) > 0:
            raise OnadError(f"{self.source} is not UTF-8 text: name its encoding with --encoding")


def newline_of(data: bytes, final: bool) -> bytes | None:
    """LF, or a bare CR if the first line ends in one; None while it is too early to say."""
    found = re.match(rb'(?:[^"\r\n]++|"[^"\n]*+"|")*+(\n|\r+\n|\r+[^\r\n])', data)
    if found:
        return b"\n" if found[1].endswith(b"\n") else b"\r"
    return b"\n" if final or b"\n" in data else None


def detect(
    data: bytes,
    final: bool,
    options: ReadingOptions,
    source: str,
    known: str | None = None,
    is_idle: bool = False,
) -> Dialect | None:
    """None until enough has arrived. `known` is the format of the log that it carries on."""
    for magic, problem in _NOT_TEXT.items():
        if data.startswith(magic):
            raise OnadError(f"{source} {problem}")
    newline = newline_of(data, final)
    if newline is None:
        return None
    start = len(BOM) if data.startswith(BOM) else 0

    @functools.cache
    def sniffer_of(format: Format) -> Sniffer:
        sniffer: Sniffer = format.load(format.sniffer)(source, options, start, newline)
        sniffer.is_named = format.name == named
        return sniffer

    named = options.format or (PATTERN.name if options.pattern else None)
    detected = [each for each in INPUT_FORMATS.values() if each.is_detected]
    formats = [INPUT_FORMATS[named]] if named else detected
    before = INPUT_FORMATS.get(known or "") if named in (None, known) else None
    if before and (dialect := sniffer_of(before).assume()):
        return dialect
    for line in _lines(data, start, newline, final):
        for sniffer in map(sniffer_of, formats):
            if dialect := sniffer.offer(line):
                return dialect
    sniffers = list(map(sniffer_of, formats))
    likely = next(filter(None, (each.guess() for each in sniffers if final or is_idle)), None)
    if likely or not final:
        return likely
    guesses = filter(None, (sniffer.settle() for sniffer in sniffers))
    return next(guesses, None) or sniffer_of(JSONL).assume()


def _lines(data: bytes, start: int, newline: bytes, final: bool) -> Iterator[Line]:
    while start < len(data):
        stop = data.find(newline, start) + 1 or (len(data) if final else 0)
        if not stop:
            return
        yield Line(data[start:stop], start)
        start = stop
