"""A column that only rises is a running total: what it gains in a step is what is forecast."""

import math
from typing import Any

import numpy as np

from onad_cli.numerics.jit import helper
from onad_cli.numerics.keyed import named
from onad_cli.numerics.packed import Fields

# Noise rises this often in a row once in 360,000 tries.
_FEWEST_RISES = 8
# A gauge that has only ever stepped up a few times is no counter.
_LEAST_SHARE_RISING = 0.05
# Falls for each rise: a counter has next to none, and it takes more to stop being one.
_FALLS_TO_BECOME, _FALLS_TO_REMAIN = 0.001, 0.003
_WEIGHT_OF_A_RESTART = 0.1


COUNTER: Fields = {
    "moves": named(fields="records rises falls is_counter is_declared"),
    "last": named(fields="value time is_known start steps", history=True),
}


@helper
def _is_restart(last: Any, value: float) -> bool:
    return bool(0 <= value < 0.5 * last.value)


@helper
def changes_kind(moves: Any, last: Any, value: float) -> bool:
    """Learn how the column moved, and say whether it has now become a counter, or ceased to be."""
    moves.records += 1
    if last.is_known:
        moves.rises += value > last.value
        moves.falls += (value < last.value) * (
            _WEIGHT_OF_A_RESTART if _is_restart(last, value) else 1
        )
    allowed = _FALLS_TO_BECOME * moves.rises
    if moves.is_counter:
        allowed = 1.5 + _FALLS_TO_REMAIN * moves.rises
    is_rising = moves.rises >= max(_FEWEST_RISES, _LEAST_SHARE_RISING * moves.records)
    was = moves.is_counter
    moves.is_counter = moves.is_declared > 0 or (is_rising and moves.falls <= allowed)
    return bool(moves.is_counter != was)


@helper
def signal_of(moves: Any, last: Any, value: float, time: float, step: float) -> float:
    """The value, or a counter's gain in a step; NaN at a restart."""
    signal, last.start, last.steps = value, 0.0, 1.0
    if moves.is_counter:
        last.start = last.value
        last.steps = max(np.floor((time - last.time) / step + 0.5), 1.0) if step else 1.0
        has_restarted = value < last.value if moves.is_declared else _is_restart(last, value)
        is_usable = last.is_known and not has_restarted
        signal = (value - last.value) / last.steps if is_usable else math.nan
    last.value, last.time, last.is_known = value, time, 1.0
    return signal
