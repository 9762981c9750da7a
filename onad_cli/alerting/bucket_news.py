"""Whatever the model says, silence, a rising share and a new kind are news; one record is not."""

import math

import numpy as np

from onad_cli.alerting.relevance import major_reasons
from onad_cli.alerting.rising_shares import Rise
from onad_cli.alerting.severity import UNLIKELY, deviation_of
from onad_cli.config.measures import COUNT, NEW_TEMPLATES
from onad_cli.config.settings import Config
from onad_cli.core.batch import Batch
from onad_cli.core.incident import Reason
from onad_cli.core.results import MOST_REASONS
from onad_cli.core.templates import GRAVE, KIND
from onad_cli.numerics.arrays import Flags, Floats
from onad_cli.stages.bars import AT_THE_BAR
from onad_cli.stages.calibration import SMALLEST_P

_MINOR, _CRITICAL = math.exp(-AT_THE_BAR - 1), math.exp(-UNLIKELY - 1)
# With fewer, each record is a report of its own, and a share is a state.
_MANY_RECORDS = 3


def with_news(
    batch: Batch,
    config: Config,
    rises: list[Rise],
    p: Floats,
    anomaly: Flags,
    reasons: list[list[Reason]],
) -> list[list[Reason]]:
    """Flag such buckets, and return the reasons for all anomalies."""
    by_row = dict(zip(np.flatnonzero(anomaly).tolist(), reasons, strict=True))
    facts, templates, features = batch.buckets, config.buckets.templates, config.input.features
    assert facts is not None
    is_silent = (facts["surprise"] > -math.log(config.threshold.rate)) | (
        anomaly & (facts["surprise"] > 0)
    )
    anomaly[:] = False
    by_row = {
        row: why
        for row, why in by_row.items()
        if facts["silent"][row] > 1
        or not all(_is_one_record(each, facts["count"][row]) for each in major_reasons(why))
    }
    for row, name, share, usual, surprise in rises:
        detail = f"{round(share * facts['count'][row]):,} of {facts['count'][row]:,} records"
        by_row.setdefault(row, [_reason(name, share, float(f"{usual:.3g}"), detail)])
        p[row] = np.fmin(p[row], max(math.exp(-surprise), SMALLEST_P))
    for row in np.flatnonzero(is_silent).tolist() if COUNT in features else ():
        usual, count = float(f"{facts['usual'][row]:.3g}"), int(facts["silent"][row])
        by_row[row] = [
            _reason(COUNT, 0, usual, f"no records for {count:,} interval{'s' * (count > 1)}")
        ]
        # More of the same silence brings no other alert, so this one must be heard.
        p[row] = np.fmin(p[row], _CRITICAL)
    if templates and templates.column in features:
        kinds = batch.texts[KIND]
        for row in np.flatnonzero(kinds.end > kinds.start).tolist():
            own = _reason(templates.column, kinds[row], None, "a new kind of message")
            others = [each for each in by_row.get(row, ()) if each["field"] != templates.column]
            shared = [each | {"share": round(each["share"] / 2, 3)} for each in (own, *others)]
            by_row[row] = shared[:MOST_REASONS] if others else [own]
            p[row] = np.fmin(p[row], _CRITICAL if kinds[row].startswith(GRAVE) else _MINOR)
    anomaly[list(by_row)] = True
    return [by_row[row] for row in sorted(by_row)]


def _is_one_record(reason: Reason, count: int) -> bool:
    """Whether a record more or less would have given what was expected."""
    function, deviation = reason["field"].partition(":")[0], abs(deviation_of(reason) or 0.0)
    if function == "share":
        return count >= _MANY_RECORDS and deviation * count <= 1.001
    return (reason["field"] == COUNT or function == NEW_TEMPLATES) and deviation <= 1


def _reason(field: str, value: object, expected: float | None, detail: str) -> Reason:
    return {"field": field, "value": value, "expected": expected, "share": 1, "detail": detail}
