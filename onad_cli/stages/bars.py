"""For detectors that judge by bars of their own: from evidence, in bars, to -log p."""

import math

import numpy as np

from onad_cli.config.settings import DEFAULT_FALSE_ALARM_RATE
from onad_cli.numerics.arrays import Floats

AT_THE_BAR = -math.log(DEFAULT_FALSE_ALARM_RATE)
BELOW_THE_BAR = AT_THE_BAR - 1e-6
# As a normal tail falls at that point.
STEEPNESS = 16.0


def surprise_of(evidence: Floats) -> Floats:
    return AT_THE_BAR + STEEPNESS * np.log(evidence + 1e-9)
