"""Distances from one point to many, and the nearest among them.

Points are stored a row for each dimension, so that the loop over them is vectorised.
"""

import math

import numpy as np

from onad_cli.numerics.arrays import Floats, Ints, Singles
from onad_cli.numerics.jit import helper
from onad_cli.numerics.vectors import fill

_LANES = 32


@helper
def distances(points: Singles, z: Singles, values: Floats, manhattan: bool, out: Singles) -> float:
    """Squared Euclidean or Manhattan, over the dimensions whose `values` are not missing.

    Returns the factor that scales them up to all dimensions.
    """
    fill(out, 0.0)
    present = 0
    for column in range(len(z)):
        if not math.isnan(values[column]):
            present += 1
            own, others = z[column], points[column]
            if manhattan:
                for place in range(len(out)):
                    out[place] += abs(others[place] - own)
            else:
                for place in range(len(out)):
                    out[place] += (others[place] - own) * (others[place] - own)
    return len(z) / max(present, 1)


@helper
def nearest(lengths: Singles, best: Singles, places: Ints) -> None:
    """The smallest lengths in rising order, and their places. There must be enough of them."""
    last = len(best) - 1
    fill(best, np.inf)
    fill(places, 0)
    for first in range(0, len(lengths), _LANES):
        block, limit, closer = lengths[first : first + _LANES], best[last], 0
        for place in range(len(block)):
            closer += block[place] < limit
        for place in range(len(block) if closer else 0):
            length, rank = block[place], last
            if length < best[last]:
                while rank and best[rank - 1] > length:
                    best[rank], places[rank] = best[rank - 1], places[rank - 1]
                    rank -= 1
                best[rank], places[rank] = length, first + place
