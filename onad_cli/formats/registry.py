"""Every format by name. Its code is imported only when used, since Arrow and rich are slow."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Format:
    """The parts are named as `module:name`, within this package."""

    name: str
    sniffer: str = ""
    """The `Sniffer` of a format that is read as text."""
    is_detected: bool = False
    """Whether it is found without being named. Each line is offered to such formats in turn."""
    file_reader: str = ""
    """For a format that is read as a whole file, which starts with `magic`."""
    magic: bytes = b""
    writer: str = ""
    keeps_format: bool = False
    """Whether scored records come out in this format by default. If not, as JSON Lines."""
    shapes_fields: bool = False
    """Whether naming it makes other fields of the same bytes, so that a model must remember it."""
    key: tuple[str, ...] = ()
    """For samples of series: what tells the series apart. These three are defaults of `input`."""
    features: tuple[str, ...] = ()
    metric_type: str | None = None
    likely_keys: tuple[str, ...] = ()
    """Those of these that the input has are the key, unless another is asked for."""
    unwatched: tuple[str, ...] = ()
    """Fields that are features only if they are named."""
    parser: str = ""
    """For a log: its `LogParser`."""

    def load(self, part: str) -> Any:
        module, name = part.split(":")
        return getattr(import_module(f"{__package__}.{module}"), name)

    @property
    def default_output(self) -> "Format":
        return self if self.keeps_format else JSONL


JSONL = Format("jsonl", "jsonl.reader:JsonSniffer", True, writer="jsonl.writer:JsonWriter")
CSV = Format(
    "csv", "csv.sniffer:CsvSniffer", True, writer="csv.writer:CsvWriter", keeps_format=True
)
TSV = Format("tsv", "csv.sniffer:TsvSniffer", writer="csv.writer:TsvWriter")
LINES = Format("lines", "lines:LineSniffer", shapes_fields=True)
PARQUET = Format(
    "parquet",
    file_reader="parquet.reader:read_parquet",
    magic=b"PAR1",
    writer="parquet.writer:ParquetWriter",
)
PROMETHEUS = Format(
    "prometheus",
    "prometheus.reader:PrometheusSniffer",
    True,
    key=("name", "labels.*"),
    features=("value",),
    metric_type="type",
    unwatched=("line",),
)
INFLUX = Format(
    "influx", "influx.reader:InfluxSniffer", True, key=("name", "tags.*"), unwatched=("line",)
)
TABLE = Format("table", writer="table:TableWriter")


def _log(name: str, unwatched: str = "", likely_keys: str = "", is_detected: bool = True) -> Format:
    return Format(
        name,
        f"logs.sniffing:{name.title()}Sniffer",
        is_detected,
        parser=f"logs.{name}:{name.title()}Parser",
        shapes_fields=True,
        unwatched=(*unwatched.split(), "line"),
        likely_keys=tuple(likely_keys.split()),
    )


# Who asked, and with what, is new all the time.
APACHE = _log("apache", "message vhost client user protocol referer agent")
SYSLOG = _log("syslog", "time host program facility pid msgid data")
LOGFMT, TEXT = _log("logfmt"), _log("text", "time")
COLUMNS = _log("columns", "message", "Device CPU IFACE DEV FILESYSTEM row_name")
PATTERN = _log("pattern", is_detected=False)

_FORMATS = (
    PROMETHEUS,
    JSONL,
    INFLUX,
    APACHE,
    SYSLOG,
    LOGFMT,
    COLUMNS,
    CSV,
    TEXT,
    TSV,
    LINES,
    PATTERN,
    PARQUET,
    TABLE,
)
INPUT_FORMATS = {each.name: each for each in _FORMATS if each.sniffer or each.file_reader}
OUTPUT_FORMATS = {each.name: each for each in _FORMATS if each.writer}


def samples_keyed_by(group_by: tuple[str, ...]) -> Format | None:
    return next((each for each in _FORMATS if each.key and each.key == group_by), None)
