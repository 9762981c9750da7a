"""Durations as Go prints them: `247.8ms`, `1m35s`."""

import numpy as np

from onad_cli.numerics.arrays import Bytes
from onad_cli.numerics.jit import routine

SECOND = 10**9
TIME_UNITS = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": SECOND}
TIME_UNITS |= {"m": 60 * SECOND, "h": 3600 * SECOND}
_NAMES = np.array([int.from_bytes(name.encode()) for name in TIME_UNITS])
_SIZES = np.array(list(TIME_UNITS.values()))
_DOT, _ZERO, _NINE = b".09"


@routine
def nanoseconds(text: Bytes) -> int:
    """-1 if it is no duration, or one of centuries."""
    total, at = 0.0, 0
    while at < len(text):
        start, digits, scale, unit, size = at, 0.0, 0.0, 0, 0
        while at < len(text) and (_ZERO <= text[at] <= _NINE or (text[at] == _DOT and not scale)):
            if text[at] == _DOT:
                scale = 1.0
            else:
                digits, scale = 10 * digits + (int(text[at]) - _ZERO), 10 * scale
            at += 1
        name = at
        while at < len(text) and text[at] > _NINE and at - name < 4:
            unit, at = unit << 8 | int(text[at]), at + 1
        for each in range(len(_NAMES)):
            size = _SIZES[each] if _NAMES[each] == unit else size
        if not size or name - start <= (scale > 0):
            return -1
        total += digits * size / max(scale, 1.0)
    return int(total + 0.5) if len(text) and total < 4e18 else -1
