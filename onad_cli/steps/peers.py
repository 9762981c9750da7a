"""`--peers`: each key's measures against those of the other keys in its interval."""

from collections.abc import Sequence

import numpy as np

from onad_cli.config.measures import Measure
from onad_cli.core.batch import Comparison
from onad_cli.numerics.arrays import Floats
from onad_cli.numerics.groups import padded
from onad_cli.stages.detector import row_sums

FEWEST_KEYS = 4
# Keys that agree more closely than this share of their value are not held to it.
_LEAST_SPREAD = 0.05
# Such a spread is then less in doubt, unless it is 0 because the values are small whole numbers.
_FREEDOM_OF_CLOSE_KEYS, _FEW_STEPS = 4.0, 10
# Positive values whose spread is this share of their middle can hardly be symmetric.
_SKEWED = 0.35
# Four in five normal values lie within so many standard deviations.
_MOST, _SIGMAS_OF_MOST, _FAR = 0.8, 1.28, 4.0
# With so many keys the highest tenth show how heavy the tail is.
_MANY_KEYS, _TAIL_SHARE = 50, 0.1


def compare(
    values: Floats, counts: Floats, starts: Floats, measures: Sequence[Measure]
) -> Comparison:
    """A key with no records is no peer."""
    found = np.full((len(Comparison._fields), *values.shape), np.nan)
    rows = np.flatnonzero(counts > 0)
    intervals, group = np.unique(starts[rows], return_inverse=True)
    for _, places in padded(group, len(intervals)):
        own, is_key = rows[places], places >= 0
        for column, measure in enumerate(measures):
            matrix = np.where(is_key, values[own, column], np.nan)
            with np.errstate(all="ignore"):
                parts = _compare(matrix, np.where(np.isnan(matrix), np.nan, counts[own]), measure)
            found[:, own[is_key], column] = np.array(parts)[:, is_key]
    return Comparison(*found)


def _compare(values: Floats, counts: Floats, measure: Measure) -> tuple[Floats, Floats, Floats]:
    """A row for each interval, with NaN where there is no key."""
    keys, expected = _count(values), np.broadcast_to(_quantile(values, 0.5), values.shape)
    if measure.function == "share":
        hits = values * counts
        expected = (_sum(hits) - hits + 0.5) / (_sum(counts) - counts + 1)
        distance = _standardised(_binomial_deviation(values, counts, expected), 1.0)
        expected = (_sum(hits) - hits) / (_sum(counts) - counts)
    else:
        distance = _distance(values, counts, expected, measure)
    middle = _quantile(values, 0.5)
    spread = _rough_spread(values - middle)
    agree = (spread < _LEAST_SPREAD * middle) & ((spread > 0) | (middle >= _FEW_STEPS))
    freedom = np.maximum(0.8 * keys - 2, np.where(agree, _FREEDOM_OF_CLOSE_KEYS, 1.0))
    # Student's tail, since the spread comes from few keys.
    surprise = freedom / 2 * np.log1p(distance**2 / freedom)
    surprise += np.maximum(-0.5 * np.log(2 / np.pi * (1 / distance**2 + 1 / freedom)), 0.0)
    surprise = np.where(
        keys >= _MANY_KEYS, np.minimum(surprise, _tail_surprise(np.abs(distance))), surprise
    )
    is_judged = (keys >= FEWEST_KEYS) & ~np.isnan(values)
    return tuple(
        np.where(is_judged, each, np.nan) for each in (expected, np.abs(distance), surprise)
    )  # type: ignore[return-value]


def _distance(values: Floats, counts: Floats, middle: Floats, measure: Measure) -> Floats:
    """Amounts are often skewed, so a positive one must stand out as a ratio too."""
    least = np.maximum(
        _LEAST_SPREAD * np.abs(middle), np.sqrt(middle + 1) if measure.counts else 0.0
    )
    # A mean of few records is a noisy one.
    doubt = (
        1.0
        if measure.grows_with_count
        else np.sqrt(np.maximum(_quantile(counts, 0.5) / counts, 1.0))
    )
    # Where most keys have 0, the others show what a usual amount is.
    least = np.where(least > 0, least, (_sum(np.abs(values)) - np.abs(values)) / _count(values))
    plain = _standardised(values, np.maximum(least, 1e-9 * np.abs(values) + 1e-300))
    lowest = np.fmin.reduce(values, axis=1, keepdims=True)
    shift = 1.0 if measure.counts else np.where(lowest > 0, 0.0, middle / 4)
    as_ratio = _standardised(np.log(values + shift), least / (middle + shift))
    # The more they vary, or the more there are, the more it is the ratio that counts.
    variation = _rough_spread(values - middle) / middle
    weight = np.where(_count(values) >= _MANY_KEYS, 1.0, np.minimum(variation / _SKEWED, 1.0))
    both = np.minimum(plain, plain ** (1 - weight) * as_ratio**weight)
    return np.where((lowest >= 0) & (plain > 0) & (as_ratio > 0), both, plain) / doubt


def _binomial_deviation(share: Floats, counts: Floats, usual: Floats) -> Floats:
    pairs = ((share, usual), (1 - share, 1 - usual))
    deviance = sum(np.where(own > 0, own * np.log(own / other), 0.0) for own, other in pairs)
    return np.sign(share - usual) * np.sqrt(2 * counts * np.maximum(deviance, 0.0))


def _rough_spread(errors: Floats) -> Floats:
    """Not the median error, which is 0 where values take few steps."""
    place = (_MOST * np.maximum(_count(errors) - 1, 0)).astype(int)
    most: Floats = np.take_along_axis(np.sort(np.abs(errors)), place, axis=1)
    return most / _SIGMAS_OF_MOST


def _standardised(values: Floats, least: Floats | float) -> Floats:
    """From the median, in the spread of those that are not far from it."""
    errors = values - _quantile(values, 0.5)
    rough = np.maximum(_rough_spread(errors), least)
    near = np.where(np.abs(errors) <= _FAR * rough, errors / rough, np.nan)
    spread = rough * np.sqrt(_sum(near**2) / np.maximum(_count(near) - 1, 1))
    return errors / np.maximum(spread, least)  # type: ignore[no-any-return]


def _tail_surprise(distance: Floats) -> Floats:
    """Against an exponential tail that is fitted to the other keys' highest distances."""
    excess = distance - _quantile(distance, 1 - _TAIL_SHARE)
    excess = np.where(excess > 0, excess, np.nan)
    others = _count(excess)
    surprise = -np.log(_TAIL_SHARE) + others * np.log1p(excess / (_sum(excess) - excess + 0.5))
    return np.where(np.isnan(surprise), np.inf, surprise)


def _count(values: Floats) -> Floats:
    counts: Floats = (~np.isnan(values)).sum(axis=1, keepdims=True, dtype=float)
    return counts


def _sum(values: Floats) -> Floats:
    return row_sums(np.where(np.isnan(values), 0.0, values))[:, None]


def _quantile(values: Floats, share: float) -> Floats:
    ordered, place = np.sort(values), share * np.maximum(_count(values) - 1, 0)
    low, high = (
        np.take_along_axis(ordered, at(place).astype(int), axis=1) for at in (np.floor, np.ceil)
    )
    return low / 2 + high / 2
