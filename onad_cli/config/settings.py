"""The sections of a config file."""

import codecs
import math
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import field

from onad_cli.config.measures import Measure
from onad_cli.config.registry import DetectorChoice, TransformerChoice
from onad_cli.config.values import Deviation, Names, Options, Size, Span, Zone, doc
from onad_cli.core.memory import usable_memory
from onad_cli.formats.registry import INPUT_FORMATS, PATTERN
from onad_cli.numerics.zones import WEEK

DEFAULT_FALSE_ALARM_RATE = 1e-4
if TYPE_CHECKING:
    InputFormat = str
else:
    InputFormat = Literal[tuple(INPUT_FORMATS)]
Probability = Annotated[float, doc("", gt=0, lt=1)]
Finite = Annotated[float, doc("", ge=-1e308, le=1e308)]


class Input(Options, frozen=True, kw_only=True):
    time: Annotated[str | None, doc("The field with each record's time.")] = None
    group_by: Annotated[Names, doc("Keep a separate model for each value of these.")] = Names()
    features: Annotated[Names, doc("Names, nested paths or globs of the fields to use.")] = Names()
    ignore: Annotated[Names, doc("Fields never to use.")] = Names()
    categories: Annotated[Names, doc("Fields to read as categories, even if numeric.")] = Names()
    text: Annotated[Names, doc("Fields to read as free text.")] = Names()
    message: Annotated[
        str | None,
        doc("The field whose templates are learned. Among the categories, it stands for them."),
    ] = None
    label: Annotated[str | None, doc("The field that marks anomalies. Never a feature.")] = None
    positive: Annotated[str | None, doc("The label value that means an anomaly.")] = None
    metric_type: Annotated[
        str | None, doc("The field that marks a sample as a `counter`, as Prometheus text has.")
    ] = None
    format: Annotated[InputFormat | None, doc("Default: told from the first lines.")] = None
    pattern: Annotated[
        str | None, doc("A regular expression whose named groups are the fields of each line.")
    ] = None
    delimiter: Annotated[str | None, doc("The CSV separator; `tab` for a tab.")] = None
    header: Annotated[bool | None, doc("Whether CSV starts with column names.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, doc("Settles what 1,234 means.")] = None
    decimal_marks: Annotated[
        dict[str, Literal["point", "comma", "none", "unknown"]],
        doc("The same for single fields, or `*` for the rest. Default: by their first values."),
    ] = field(default_factory=dict)
    units: Annotated[
        dict[str, str],
        doc("For fields such as `120 ms`: the unit to read them in. Default: likewise."),
    ] = field(default_factory=dict)
    scales: Annotated[
        dict[str, Annotated[float, doc("", ge=1e-307, le=1e308)]],
        doc("For fields of extreme size: what stages see them divided by. Default: likewise."),
    ] = field(default_factory=dict)
    encoding: Annotated[str | None, doc("The text encoding, if not UTF-8.")] = None
    time_format: Annotated[str | None, doc("A strptime pattern, such as %d/%m/%Y %H:%M.")] = None
    date_order: Annotated[
        Literal["day", "month"] | None,
        doc("What comes first in 03/04/2026. Default: as in other dates."),
    ] = None
    timezone: Annotated[
        Zone | None, doc("The zone of times with no offset, and of daily patterns. Default: UTC.")
    ] = None
    strict: Annotated[bool, doc("Stop at the first record that cannot be read.")] = False
    rejects: Annotated[str | None, doc("A file that collects such records.")] = None
    mute: Annotated[
        str | None, doc("A file of time windows whose records never alert, and are not learned.")
    ] = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError("delimiter must be one ASCII character, or `tab`")
        if self.pattern and self.format not in (None, PATTERN.name):
            raise ValueError(f"a pattern does not go with the format {self.format}")
        if self.encoding is not None:
            try:
                "x".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise ValueError(f"unknown encoding '{self.encoding}'") from None

    @property
    def separator(self) -> str:
        """The delimiter as one character, or nothing."""
        if self.delimiter in ("tab", "\\t"):
            return "\t"
        return self.delimiter if self.delimiter and self.delimiter.isascii() else ""


class Buckets(Options, frozen=True, kw_only=True):
    every: Annotated[
        Span | None, doc("Score one record for each key and interval of this length: 1s to 1w.")
    ] = None
    measure: Annotated[
        tuple[Measure, ...], doc("Such as count, p95:FIELD or share:FIELD=GLOB. Default: chosen.")
    ] = ()
    lateness: Annotated[
        Span | None,
        doc("How long an interval stays open after its end. Default: 1m, or more if need be."),
    ] = None
    peers: Annotated[bool, doc("Judge each key against the others in its interval.")] = False

    def __post_init__(self) -> None:
        if self.every and not (self.every.unit and 1 <= self.every.scaled <= WEEK):
            raise ValueError("every must be a time from 1s to 1w, such as 5m")
        if self.lateness and self.lateness.amount and not self.lateness.unit:
            raise ValueError("lateness must be a time, such as 90s")

    @property
    def seconds(self) -> float:
        return self.every.scaled if self.every else 0.0

    @property
    def templates(self) -> Measure | None:
        return next((each for each in self.measure if each.function == "templates"), None)


class FieldRule(Options, frozen=True, kw_only=True):
    direction: Annotated[
        Literal["both", "up", "down"], doc("The side of the expected value that counts.")
    ] = "both"
    min_deviation: Annotated[
        Deviation, doc("The smallest distance from it that counts: 5, or 20% of that value.")
    ] = field(default_factory=lambda: Deviation(0.0))


class Threshold(FieldRule, frozen=True, kw_only=True):
    false_alarm_rate: Annotated[
        Probability | None, doc("Flag a record whose onad_p is below this. Default: 1e-4.")
    ] = None
    score: Annotated[Finite | None, doc("Or flag a record whose score is above this.")] = None
    density: Annotated[
        Annotated[float, doc("", gt=0, le=1e308)] | None,
        doc("Or, for gaussian, flag a record whose density is below this."),
    ] = None
    cooldown: Annotated[
        Span, doc("The calm that ends an incident: a number of records, or a time such as 30m.")
    ] = field(default_factory=lambda: Span(25))
    min_consecutive: Annotated[
        int, doc("Anomalies in a row that it takes to open an incident.", ge=1, le=10**9)
    ] = 1
    fields: Annotated[
        dict[str, FieldRule], doc("direction and min_deviation for single fields or globs.")
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if sum(rule is not None for rule in (self.false_alarm_rate, self.score, self.density)) > 1:
            raise ValueError("give only one of false_alarm_rate, score and density")

    @property
    def cut(self) -> float | None:
        """The score to exceed, unless the rule is a false-alarm rate."""
        return self.score if self.density is None else -math.log(self.density)

    @property
    def rate(self) -> float:
        return self.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE


class Drift(Options, frozen=True, kw_only=True):
    method: Annotated[Literal["adwin", "page_hinkley"], doc("The test for a change.")] = "adwin"
    on: Annotated[Literal["features", "score"], doc("What is watched.")] = "features"
    action: Annotated[
        Literal["report", "reset"], doc("With reset, the key starts over, warm-up and all.")
    ] = "report"
    delta: Annotated[Probability, doc("adwin: the chance of a false report at each test.")] = 1e-5
    threshold: Annotated[
        float, doc("page_hinkley: the summed excess to report, in standard deviations.", gt=0)
    ] = 50.0
    slack: Annotated[
        float, doc("page_hinkley: the shift to ignore, in standard deviations.", ge=0)
    ] = 0.25


class Limits(Options, frozen=True, kw_only=True):
    keys: Annotated[
        int, doc("Past this many, a new key must wait for another to fall idle.", ge=1)
    ] = 250_000
    memory: Annotated[
        Size | None,
        doc("The budget for all keys' models. Default: a third of what the process may use."),
    ] = None

    @property
    def budget(self) -> int:
        """In bytes. Saving and loading take up to twice as much again."""
        return usable_memory() // 3 if self.memory is None else int(self.memory.scaled)


class Config(Options, frozen=True, kw_only=True):
    input: Input = Input()
    buckets: Buckets = Buckets()
    transformers: tuple[TransformerChoice, ...] = ()
    detector: DetectorChoice = field(default_factory=lambda: DetectorChoice.parse("auto"))
    threshold: Threshold = field(default_factory=Threshold)
    drift: Drift | None = None
    limits: Limits = field(default_factory=Limits)
