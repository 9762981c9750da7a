"""A column that stops following the others: its error from what they imply for it.

Columns are related by their covariance, once their cycles are taken out. So that time and memory
grow no faster than the columns do, that is within blocks of neighbours by name.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from onad_cli.core.limits import WARM_UP
from onad_cli.forecasting.hold import longest_hold
from onad_cli.forecasting.peaks import count_record, note, peak_fields
from onad_cli.forecasting.series import MARGIN, PEAK_RULE
from onad_cli.numerics.arrays import Array, Floats
from onad_cli.numerics.jit import helper, routine
from onad_cli.numerics.keyed import Keyed, floats, named
from onad_cli.numerics.moments import clipped
from onad_cli.numerics.packed import Packed
from onad_cli.numerics.precision import invert, multiply
from onad_cli.numerics.vectors import fill

LARGEST_BLOCK = 64
_MEMORY = 2000.0
_LONGEST_REBUILD = 256.0
# A column is tied to the others if they explain more than half of its variance.
_LEAST_TIE = 2.0
# Far less is enough for its spike to throw the others off.
_LEAST_INFLUENCE = 1.1
# Columns that only happen to have wandered together have errors that wander too. So the records
# must be worth this many independent ones, far more than such a chance leaves (Sargan and Bhargava
# 1983).
_LEAST_INDEPENDENT = 150.0
# No relation is taken to hold more closely than to a hundredth of the columns' spread.
_LEAST_VARIANCE = 1e-4
# So many records for each column are too few to tell a relation from chance.
_FEWEST_RECORDS, _RECORDS_A_COLUMN = 200.0, 3.0
_MOST_SPREADS = 10.0
_SUDDEN, _LASTING = range(2)
# The mean size of about 20 errors, and the usual peaks of normal noise.
_LASTING_RATE, _MEAN_SIZE = 0.1, 0.8
_LEAST_SUDDEN, _LEAST_LASTING = 3.0, 0.45
_IN_HAND = np.dtype([(name, float) for name in ("value", "cycle", "is_odd")])


class Relations(NamedTuple):
    block: Array
    alarm: Array
    member: Array
    recent: Array
    covariance: Floats
    precision: Floats
    """The inverse of the correlations."""
    peaks: Array
    in_hand: Array
    """For each column of the record: its value less its cycle, or NaN if missing or excused."""
    centred: Floats
    pull: Floats


class Breach(NamedTuple):
    column: int
    oddness: float
    implied: float
    reach: float


def relations(width: int) -> Keyed:
    part, blocks = Keyed(), -(-width // LARGEST_BLOCK) * (width > 1)
    size = -(-width // blocks) if blocks else 0
    part.declare(
        Relations,
        block=named(blocks, fields="records built_at"),
        alarm=named(blocks, fields="records", history=True),
        member=named(blocks, size, fields="records mean spread changes error error_step"),
        recent=named(blocks, size, fields="size error", history=True),
        covariance=floats(blocks, size, size),
        precision=floats(blocks, size, size),
        peaks=part.adopt("peaks", Packed(blocks, peak_fields(2))),
        in_hand=np.full(max(blocks * size, width), np.nan, _IN_HAND),
        centred=np.zeros(size),
        pull=np.zeros(size),
    )
    return part


@routine
def _rebuild(r: Relations, slot: int, block: int) -> None:
    covariance, precision = r.covariance[slot, block], r.precision[slot, block]
    members, size = r.member[slot, block], len(r.centred)
    for at in range(size):
        members[at].spread = math.sqrt(covariance[at, at])
        r.pull[at] = 1 / members[at].spread if members[at].spread > 0 else 0.0
    for at in range(size):
        for other in range(size):
            precision[at, other] = covariance[at, other] * r.pull[at] * r.pull[other]
        # With few records for each column, the correlations are mostly noise.
        precision[at, at] = 1 + _LEAST_VARIANCE + (size / (size + members[at].records)) ** 2
    invert(precision)
    r.block[slot, block].built_at = r.block[slot, block].records


@routine
def untie(r: Relations, slot: int, column: int) -> None:
    """What the column had to do with the others no longer holds."""
    block, at = divmod(column, len(r.centred))
    member: Any = r.member[slot, block, at]
    member.records = member.error = member.error_step = 0.0
    fill(r.covariance[slot, block, at], 0.0)
    for other in range(len(r.centred)):
        r.covariance[slot, block, other, at] = r.recent[slot, block, other].size = 0.0
    _rebuild(r, slot, block)


@helper
def follow_footing(r: Relations, slot: int, column: int, changes: float) -> None:
    block, at = divmod(column, len(r.centred))
    if r.member[slot, block, at].changes != changes:
        r.member[slot, block, at].changes = changes
        untie(r, slot, column)


@routine
def _learn(r: Relations, slot: int, block: int) -> None:
    """Each column has its own age. The root of each one's weight keeps the matrix a covariance."""
    members, values = r.member[slot, block], r.in_hand[block * len(r.centred) :]
    for at in range(len(r.centred)):
        member: Any = members[at]
        r.centred[at], r.pull[at] = 0.0, 1.0
        if not math.isnan(values[at].value):
            member.records += 1
            rate, deviation = 1 / min(member.records, _MEMORY), values[at].value - member.mean
            if member.records > WARM_UP and member.spread:
                deviation = clipped(deviation, _MOST_SPREADS * member.spread)
            member.mean += rate * deviation
            r.centred[at] = deviation * math.sqrt(rate * (1 - rate))
            r.pull[at] = math.sqrt(1 - rate)
    for at in range(len(r.centred)):
        row, own, kept = r.covariance[slot, block, at], r.centred[at], r.pull[at]
        for other in range(len(row)):
            row[other] = row[other] * (kept * r.pull[other]) + own * r.centred[other]
    status: Any = r.block[slot, block]
    status.records += 1
    if status.records - status.built_at > min(status.records / 8, _LONGEST_REBUILD):
        _rebuild(r, slot, block)


@helper
def relate(r: Relations, slot: int, block: int, learn: bool) -> Breach:
    """The block's worst column. While one that is tied has no value to go by, there is none."""
    size = len(r.centred)
    members, precision = r.member[slot, block], r.precision[slot, block]
    values, alarm, peaks = r.in_hand[block * size :], r.alarm[slot, block], r.peaks[slot, block]
    has_culprit = False
    for at in range(size):
        has_culprit |= values[at].is_odd == 1 and precision[at, at] > _LEAST_INFLUENCE
        z = (values[at].value - members[at].mean) / members[at].spread
        if math.isnan(values[at].value) and precision[at, at] > _LEAST_TIE:
            return Breach(0, 0.0, 0.0, 0.0)
        r.centred[at] = z if abs(z) < 1e100 else 0.0
    multiply(precision, r.centred, r.pull)
    sudden_peak = max(peaks.usual[_SUDDEN], _LEAST_SUDDEN)
    lasting_peak = max(peaks.usual[_LASTING], _LEAST_LASTING)
    worst, is_calm = Breach(0, 0.0, 0.0, 0.0), learn and not alarm.records
    for at in range(size):
        member: Any = members[at]
        recent: Any = r.recent[slot, block, at]
        error = r.pull[at] / math.sqrt(precision[at, at])
        memory = min(member.records, _MEMORY)
        if is_calm and member.records > WARM_UP:
            member.error += (abs(error) - member.error) / memory
            member.error_step += (abs(error - recent.error) - member.error_step) / memory
        recent.error = error
        is_known = member.records > _FEWEST_RECORDS + _RECORDS_A_COLUMN * size
        is_steady = memory * member.error_step**2 > _LEAST_INDEPENDENT * member.error**2
        if not (is_known and is_steady and precision[at, at] > _LEAST_TIE):
            recent.size = 0.0
            continue
        # A fit to few records promises too much, and so does one to records that drift.
        doubt = max(member.error / _MEAN_SIZE, 1.0) * (1 + 2 * size / memory)
        sudden = abs(error) / doubt
        # A column that is odd in itself throws off all those tied to it, which must not linger.
        if not has_culprit:
            recent.size += _LASTING_RATE * (min(sudden, MARGIN * sudden_peak) - recent.size)
        lasting = recent.size - _MEAN_SIZE
        if learn:
            note(peaks, _SUDDEN, sudden)
            note(peaks, _LASTING, lasting)
        oddness = max(sudden / sudden_peak, lasting / lasting_peak)
        # One that is odd in itself takes the blame, which two columns could not otherwise settle.
        if oddness > worst.oddness and (values[at].is_odd or not has_culprit):
            column, unit = block * size + at, member.spread / math.sqrt(precision[at, at])
            implied = values[at].cycle + values[at].value - error * unit
            worst = Breach(column, oddness, implied, MARGIN * sudden_peak * doubt * unit)
    alarm.records = (alarm.records + 1) * (worst.oddness > (1.0 if alarm.records else MARGIN))
    if learn:
        count_record(peaks, PEAK_RULE, alarm.records > 0)
        if not alarm.records:
            _learn(r, slot, block)
        elif alarm.records > longest_hold(members[worst.column % size].records):
            untie(r, slot, worst.column)
    return worst
