"""Knowing each kind of log by its first lines. Its parser is imported only when it is needed."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from onad_cli.formats import prose
from onad_cli.formats.dialect import Dialect, Parser, ReadingOptions
from onad_cli.formats.registry import APACHE, COLUMNS, LOGFMT, PATTERN, SYSLOG, TEXT, Format
from onad_cli.formats.sniffing import Line, Sniffer

_LONGEST_SAMPLE = 2000
# More than a table has titles, and fewer than a warm-up, so that no alert waits for it.
_MOST_PROSE_LINES = 25
_NOT_A_HOST = rb"(?!\[?(?i:%b))" % prose.LEVEL
_ISO = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:?\d\d)"
_YEARLESS = rb"[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d(\.\d+)?"
_PAIR = rb'[^\s=",;]++=("(\\.|[^"\\])*+("|$)|[^\s",;]\S*+|)'
_NUMBER = re.compile(rb"-?\d[\d.,]*([KMGT]i|[A-Za-z%])?")
_LAST_OF_TWO_WORDS = re.compile(rb" [A-Z][a-z]+ [a-z]+\s*$")
_RATIO = re.compile(rb"\d+/\d+")
_TIME_WORD = re.compile(rb"(\d{1,4}[-/]\d\d[-/]\d{1,4}[ T])?\d\d:\d\d:\d\d\S*( [AP]M)?")


@dataclass(frozen=True)
class _LogDialect(Dialect):
    kind: Format = TEXT

    @property
    def format(self) -> Format:  # type: ignore[override]
        return self.kind

    def parser(self, options: ReadingOptions, source: str) -> Parser:
        parser: Parser = self.kind.load(self.kind.parser)(self.newline, options)
        return parser

    def continued(self, in_force: tuple[str, ...], earlier: tuple[str, ...]) -> Self:
        return replace(self, names=(in_force or earlier) if self.kind is COLUMNS else ())


class _LogSniffer(Sniffer):
    format: ClassVar[Format]
    proof: ClassVar[re.Pattern[bytes]]

    def assume(self) -> Dialect:
        return _LogDialect(self.start, self.newline, kind=self.format)

    def offer(self, line: Line) -> Dialect | None:
        if self.is_named or (
            not self.expects_table and self.is_proved(line.text[:_LONGEST_SAMPLE])
        ):
            return self.assume()
        return None

    def is_proved(self, line: bytes) -> bool:
        return bool(self.proof.match(line))


class PatternSniffer(_LogSniffer):
    format = PATTERN


class ApacheSniffer(_LogSniffer):
    format = APACHE
    proof = re.compile(rb'(\S++ ){3,9}\[\d\d/\w{3}/\d{4}(:\d\d){3} [-+]\d{4}\] "')


class SyslogSniffer(_LogSniffer):
    format = SYSLOG
    proof = re.compile(
        rb"<\d{1,3}>(1 \S+ \S+ |%b |%b )|(%b|%b) %b[\w.-]+ [^\s:\[]+(\[\d+\])?: "
        % (_ISO, _YEARLESS, _ISO, _YEARLESS, _NOT_A_HOST)
    )


class LogfmtSniffer(_LogSniffer):
    format = LOGFMT
    proof = re.compile(
        rb"(?!sep=)(?!\S*[,;]\S*$)%b( ++%b( ++[\w.-]++(?!=))?)*+ *$" % (_PAIR, _PAIR)
    )

    _needed, _has_waited = 1, False

    def is_proved(self, line: bytes) -> bool:
        """By a first line of several pairs, or else by two in a row. One pair may be a title."""
        if line[:1].strip(b" \t#"):
            self._needed = self._needed - 1 if self.proof.match(line) else 2
        if not self._needed and line.count(b"=") == 1 and not self._has_waited:
            self._needed, self._has_waited = 1, True
        return not self._needed

    def guess(self) -> Dialect | None:
        return self.assume() if self._has_waited and self._needed == 1 else None


class ColumnsSniffer(_LogSniffer):
    format = COLUMNS
    _names: int | None = None
    """How many the line above has, if it may be a header. None at the start."""

    def is_proved(self, line: bytes) -> bool:
        words = _TIME_WORD.sub(b"time", line.lstrip(b"#")).split()
        if not words or re.match(rb"Linux \d\S* \(\S+\)\s", line):
            return bool(words)
        numbers, above = sum(bool(_NUMBER.fullmatch(word)) for word in words), self._names
        is_plain = not re.search(rb'[\t;|"]|\D,|,\D|,\S*,', line)
        names = len(words) - words[0].endswith(b":") - bool(_LAST_OF_TWO_WORDS.search(line))
        self._names = names * (is_plain and not numbers)
        # `1 234` may be one number.
        is_row = is_plain and (len(words) > 2 or b"  " in line.strip() or b"." in line)
        if above is None:
            is_date = re.fullmatch(rb"\d{4} \d\d \d\d", line.strip())
            others = words.count(b"time") + sum(bool(_RATIO.fullmatch(word)) for word in words)
            return is_row and not is_date and 1 < numbers >= len(words) - others
        if is_row and 1 < numbers == len(words) < above and b"  " in line.strip():
            # Its names do not match its cells, which the parser will say.
            return True
        return is_row and 2 * numbers > len(words) > 1 and above in (len(words), len(words) - 1)


class TextSniffer(_LogSniffer):
    """It is asked after CSV, and takes the first line that starts with a time and has words."""

    format = TEXT
    proof = re.compile(rb"(\[?%b\]?:? +)?%b.*[A-Za-z]{3}" % (prose.LEVEL.upper()[:-2], prose.TIME))
    _prose_lines = _most_words = 0
    _is_table = _is_named_column = False
    _is_first = True

    def is_proved(self, line: bytes) -> bool:
        if not line.strip():
            return False
        self._is_named_column |= self._is_first and bool(re.fullmatch(rb"[a-z_\d]+", line))
        self._is_first, self._is_table = False, prose.is_tabular(line)
        if not prose.is_prose(line) or re.search(rb"  %[a-z]|  \w+/s ", line):
            return False
        self._prose_lines += 1
        self._most_words = max(self._most_words, len(line.split()))
        is_long = self._prose_lines >= _MOST_PROSE_LINES and self._is_text
        return is_long or bool(self.proof.match(line))

    @property
    def _is_text(self) -> bool:
        """A name over short cells is a table of one column."""
        return not self._is_named_column or self._most_words > 3

    def guess(self) -> Dialect | None:
        is_titled_header = self._is_table and self._prose_lines < 3
        return (
            self.assume() if self._prose_lines and self._is_text and not is_titled_header else None
        )
