"""What a field's name says about it."""

import functools
import re

from onad_cli.config.measures import is_measure

_TIMES = {"timestamp", "datetime", "date", "ts", "epoch", "unixtime"}
_TIME_UNITS = {"s", "ms", "us", "ns", "sec", "secs", "seconds", "millis", "nano", "utc", "unix"}
_MOMENTS = {"event", "start", "end", "log", "unix", "epoch", "local", "utc", "created", "date"}
_IDS = {"id", "uid", "uuid", "guid", "pid", "gid", "index", "idx", "seq", "sequence", "rownum"}
_LABELS = {"label", "labels", "anomaly", "outlier", "fraud", "attack", "changepoint", "anomalous"}
_WHOLE_LABELS = {"class", "target", "truth", "ground truth", "y true"}
_CODES = {"status", "code", "statuscode", "errno"}
_SERIES_NAMES = {"name", "metric", "metric name", "measurement", "field", "entity id", "series"}
_SERIES_NAMES |= {"variable", "parameter", "tag", "topic", "key", "sensor", "sensor id"}
_SAMPLES = {"value", "val", "state", "reading", "fields"}
_KEYS = {"host", "hostname", "server", "node", "instance", "device", "sensor", "machine", "pod"}


_MESSAGES = ("message", "msg", "log", "line")
_LEVELS = {"level", "lvl", "levelname", "level name", "loglevel", "log level"}
_LEVELS |= {"severity", "severity text", "priority"}


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> list[str]:
    """The words of the last part of a path: `a.requestId` has `request` and `id`."""
    if is_measure(name):
        return ["measure"]
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name.rsplit(".", 1)[-1])
    return re.findall(r"[^\W_]+", spaced.lower()) or [""]


def is_time(name: str) -> bool:
    """`time` and `created_at` are moments; `response_time` is a measurement."""
    words = list(_words(name))
    while len(words) > 1 and words[-1] in _TIME_UNITS:
        words.pop()
    if words[-1] in ("time", "t", "stamp"):
        return set(words[:-1]) <= _MOMENTS | {"time"} and not ("." in name and len(words) == 1)
    return words[-1] in _TIMES or (len(words) > 1 and words[-1] == "at")


def is_id(name: str) -> bool:
    words = _words(name)
    if words[-1] in ("index", "idx"):
        return words[:-1] in ([], ["row"])
    return words[-1] in _IDS or words in (["unnamed", "0"], ["row"], ["offset"])


def is_label(name: str) -> bool:
    words = _words(name)
    return words[-1] in _LABELS or " ".join(words) in _WHOLE_LABELS


def is_code(name: str) -> bool:
    """Whether whole numbers of this name are kinds, not amounts."""
    return _words(name)[-1] in _CODES


def is_bookkeeping(name: str) -> bool:
    """Whether a number of this name describes the record, rather than what it measures."""
    return is_time(name) or is_id(name) or is_label(name) or name.startswith("onad_")


def is_level(name: str) -> bool:
    return " ".join(_words(name)) in _LEVELS


def message_rank(name: str) -> int | None:
    """The lower, the likelier it is to hold a log's message. None if it does not sound so."""
    words = _words(name)
    return _MESSAGES.index(words[0]) if len(words) == 1 and words[0] in _MESSAGES else None


def is_key(name: str) -> bool:
    """Whether it sounds like the name of a machine that sends records."""
    words = _words(name)
    return words[0] in _KEYS and set(words[1:]) <= {"id", "name"}


def is_series_name(name: str) -> bool:
    return " ".join(_words(name)) in _SERIES_NAMES


def is_sample(name: str) -> bool:
    """Whether it says nothing of what it measures, so that another field must."""
    return " ".join(_words(name)) in _SAMPLES
