"""What is found of one value, and the way from its forecast back to the input's units."""

import math
from typing import Any

import numpy as np

from onad_cli.numerics.jit import helper

_MEASURES = (
    "score",
    "oddness",
    "sudden",
    "lasting",
    "beyond",
    "caution",
    "has_moved",
    "is_settled",
)
_BAND = ("expected", "low", "high")
_FOR_RELATIONS = ("level", "cycle", "changes")
_UNITS = ("start", "steps", "least", "is_whole")
FINDING = np.dtype([(name, float) for name in (*_MEASURES, *_BAND, *_FOR_RELATIONS, *_UNITS)])
"""The score is NaN if there is none. With an excuse, the next four are 0, and the `level`, which
is the value less its cycle, is NaN. A counter's forecast is of its gain in each of some `steps`.
A column `is_settled` unless it has just taken up another forecast."""


@helper
def clear(found: Any) -> None:
    found.oddness = found.sudden = found.lasting = found.beyond = found.has_moved = 0.0
    found.is_settled = 1.0
    found.score = found.expected = found.low = found.high = found.level = found.changes = math.nan
    found.caution = 1.0


@helper
def _possible(found: Any, signal: float) -> float:
    """The nearest value of the kind that the column has always had."""
    value = max(found.start + signal * found.steps, found.least)
    return float(np.floor(value + 0.5) if found.is_whole else value)


@helper
def expect(found: Any, signal: float, reach: float) -> None:
    found.expected = _possible(found, signal)
    found.low, found.high = _possible(found, signal - reach), _possible(found, signal + reach)
