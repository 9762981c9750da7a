"""What is known of one column, for a person."""

import math

from onad_cli.core.limits import WARM_UP
from onad_cli.core.wording import duration
from onad_cli.forecasting.cycles import YEAR
from onad_cli.forecasting.level import BASELINES, NO_CYCLE
from onad_cli.forecasting.noise import SIGMA
from onad_cli.numerics.packed import Record
from onad_cli.numerics.zones import DAY, WEEK

_CALENDAR = {DAY: "a daily cycle", WEEK: "a weekly cycle", YEAR: "a yearly cycle"}
# A trend is worth a word if it moves the level by a few noises in this many records.
_TREND_RECORDS, _TREND_NOISES = 1000, 3


def in_words(s: Record, step: float, has_time: bool) -> str:
    moves, scale = s["counter"]["moves"], s["noise"]["scale"]
    if moves["records"] < WARM_UP:
        return f"in warm-up, with {moves['records']:.0f} of {WARM_UP} values"
    in_use = int(s["status"]["baseline"]) % BASELINES
    baseline, level = s["levels"]["baseline"][in_use], 0.0
    parts = ["no cycle"]
    if in_use != NO_CYCLE:
        cycle = s["cycles"]["cycle"][in_use]
        period, level = float(cycle["period"]), cycle["centre"]
        length = duration(period) if has_time else f"{period:,.0f} records"
        parts = [_CALENDAR.get(period, f"a cycle of {length}")]
    level, trend = level + baseline["level"], float(baseline["trend"])
    is_counter = moves["is_counter"]
    parts.append(f"a counter that gains {level:.4g} a step" if is_counter else f"level {level:.4g}")
    if abs(trend) * _TREND_RECORDS > _TREND_NOISES * scale["slow_error"] and step:
        size, unit = (trend * DAY / step, "day") if has_time else (trend, "record")
        parts.append(f"{'rising' if trend > 0 else 'falling'} by {math.fabs(size):.3g} a {unit}")
    return ", ".join([*parts, f"noise {SIGMA * scale['error']:.3g}"])
