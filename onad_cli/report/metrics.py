"""The model's counters and scalers in Prometheus' text format."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from onad_cli.core.incident import SEVERITIES
from onad_cli.core.keys import key_name
from onad_cli.files.atomic import replace_file
from onad_cli.stages.catalogue import describe_options
from onad_cli.stages.stage import Stage
from onad_cli.state.counters import Counters
from onad_cli.state.model import Model

MOST_KEYS = 10
MOST_FEATURES = 50
_LONGEST_LABEL = 200
_CLOCK_SKEW_SECONDS = 300
_GAUGES = {
    "centre": "The scaler's centre.",
    "spread": "The scaler's spread.",
    "clipped_ratio": "The share of values that the scaler learned only in part.",
}


def _label(text: str) -> str:
    if len(text) > _LONGEST_LABEL:
        from zlib import crc32

        text = f"{text[:_LONGEST_LABEL]}...{crc32(text.encode()):08x}"
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _scalers(model: Model) -> Iterator[tuple[str, dict[str, float]]]:
    """Labels and figures, for the first few keys and features only."""
    if not (pipeline := model.pipeline):
        return
    first = enumerate(pipeline.keys.names[:MOST_KEYS].tolist())
    keys = {key_name(model.config.input.group_by, key): slot for slot, key in first}
    for path, stage in pipeline.walk():
        if not (isinstance(stage, Stage) and stage.name.endswith("_scaler")):
            continue
        for key, slot in keys.items():
            records = max(int(pipeline.warm_up.records[slot]), 1)
            for at, (feature, found) in enumerate(
                islice(stage.summary(slot).items(), MOST_FEATURES)
            ):
                clipped = float(stage.fence.model.clipped[slot, at]) if stage.fence else 0.0
                labels = {"stage": path, "feature": feature} | ({"key": key} if key else {})
                text = ",".join(f'{name}="{_label(value)}"' for name, value in labels.items())
                figures = (
                    found["centre" if "centre" in found else "mean"],
                    found["spread"],
                    clipped / records,
                )
                yield text, dict(zip(_GAUGES, figures, strict=True))


def _last_time(model: Model, state: Path | None) -> float:
    """That of the save, if the last record has none, or one that has not come yet."""
    saved_at = state.stat().st_mtime if state and state.exists() else time.time()
    if not model.counters.records or model.last_time.read() <= time.time() + _CLOCK_SKEW_SECONDS:
        return model.last_time.read()
    return saved_at


def write_metrics(path: str, model: Model, state: Path | None) -> None:
    # The files of one folder are served together, so each file's series must be its own.
    lines, monitor = list[str](), f'monitor="{_label(Path(path).name.removesuffix(".prom"))}"'

    def add(name: str, kind: str, meaning: str, samples: list[tuple[str, float]]) -> None:
        lines.extend((f"# HELP onad_{name} {meaning}", f"# TYPE onad_{name} {kind}"))
        for labels, value in samples:
            number = repr(value).replace("nan", "NaN").replace("inf", "Inf")
            lines.append(f"onad_{name}{{{','.join(filter(None, (monitor, labels)))}}} {number}")

    for counter in describe_options(Counters):
        count = getattr(model.counters, counter["name"])
        add(f"{counter['name']}_total", "counter", counter["description"], [("", count)])
    severities = Counter(dict.fromkeys(SEVERITIES, 0))
    for pipeline in model.pipelines:
        severities.update(pipeline.incidents.count_open(len(pipeline.keys)))
    keys = len(model.keys()) if model.late or not model.pipeline else len(model.pipeline.keys)
    add("keys", "gauge", "Keys with a model.", [("", keys)])
    counts: list[tuple[str, float]] = [(f'severity="{s}"', n) for s, n in severities.items()]
    add("open_incidents", "gauge", "Incidents that have not ended.", counts)
    if math.isfinite(last := _last_time(model, state)):
        add("last_record_timestamp_seconds", "gauge", "The time of the last record.", [("", last)])
    scalers = list(_scalers(model))
    for name, meaning in _GAUGES.items() if scalers else ():
        add(f"scaler_{name}", "gauge", meaning, [(text, of[name]) for text, of in scalers])
    replace_file(Path(path), ["\n".join([*lines, ""]).encode()], new_mode=0o644, durable=False)
