"""Numbers with a unit, such as `120 ms`, `4.2 s` or `21 °C`, on the scale of one of them."""

import math

import numpy as np

from onad_cli.core.text import Text
from onad_cli.formats.durations import SECOND, TIME_UNITS, nanoseconds
from onad_cli.formats.numbers import NUMBER, UNREADABLE, parse_numbers
from onad_cli.numerics.arrays import Bytes, Floats, Ints
from onad_cli.numerics.jit import kernel

_TIMES = {name: size / SECOND for name, size in TIME_UNITS.items()}
_TIMES |= dict.fromkeys(["sec", "secs", "second", "seconds"], 1.0) | {"msec": 1e-3}
_TIMES |= dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0)
_TIMES |= dict.fromkeys(["hr", "hour", "hours"], 3600.0)
_TIMES |= dict.fromkeys(["d", "day", "days"], 86400.0)
_PREFIXES = {"n": 1e-9, **dict.fromkeys("u\u00b5\u03bc", 1e-6), "m": 1e-3, "c": 1e-2, "h": 1e2}
_PREFIXES |= {"": 1.0, "k": 1e3} | {name: 1000.0**power for power, name in enumerate("KMGTP", 1)}
_PREFIXES |= {f"{name}i": 1024.0**power for power, name in enumerate("KMGTP", 1)}
_BASES = set(
    "B B/s Bps b b/s bit bit/s bps W Wh V A Hz Pa g m".split()  # noqa: SIM905
)
_ALIASES = {"bytes": "B", "Bytes": "B", "Mil": "M", "Bil": "G"}
_ZERO, _NINE, _SPACE = b"09 "


def meanings(unit: str) -> dict[str, float]:
    """By quantity, its size. `m` is minutes or metres; an unknown unit is a quantity itself."""
    found = {"time": _TIMES[unit]} if unit in _TIMES else {}
    name = _ALIASES.get(unit, unit)
    for prefix, size in _PREFIXES.items():
        base = name[len(prefix) :]
        # A prefix alone, as in `1.2 K`, multiplies a plain number.
        if name.startswith(prefix) and (base in _BASES or not (base or (size < 1000 and prefix))):
            found[f"of {base}"] = size
    return found or {unit: 1.0}


def is_known(unit: str) -> bool:
    return unit not in meanings(unit)


def is_multiple(unit: str) -> bool:
    """Of a plain number, as `K` is."""
    return bool(unit) and "of " in meanings(unit)


def factor(unit: str, to: str) -> float:
    """NaN if they measure different things."""
    own, other = meanings(unit), meanings(to)
    return next(
        (own[quantity] / other[quantity] for quantity in own if quantity in other), math.nan
    )


@kernel
def _split(data: Bytes, start: Ints, end: Ints, unit_start: Ints, unit_end: Ints) -> None:
    """A unit follows the last digit, or comes before the first, as a currency does."""
    for row in range(len(start)):
        first, last = start[row], end[row]
        while last > first and not _ZERO <= data[last - 1] <= _NINE:
            last -= 1
        while last == end[row] and first < last and (data[first] > _NINE or data[first] == _SPACE):
            first += 1
        own, own_end = (last, end[row]) if last < end[row] else (start[row], first)
        while own < own_end and data[own] == _SPACE:
            own += 1
        while own < own_end and data[own_end - 1] == _SPACE:
            own_end -= 1
        start[row], end[row], unit_start[row], unit_end[row] = first, last, own, own_end


@kernel
def _durations(data: Bytes, start: Ints, end: Ints, out: Ints) -> None:
    for row in range(len(start)):
        out[row] = nanoseconds(data[start[row] : end[row]])


def split_units(text: Text) -> tuple[Text, list[str], Ints]:
    """The numbers, the different units, and which of those each cell has."""
    start, end, unit_start, unit_end = (each.copy() for each in (text.start, text.end) * 2)
    _split(text.data, start, end, unit_start, unit_end)
    units, codes = Text(text.data, unit_start, unit_end).distinct()
    return Text(text.data, start, end), [unit.strip() for unit in units], codes


def parse_in_unit(text: Text, unit: str, decimal: int) -> tuple[Floats, Bytes]:
    numbers, units, codes = split_units(text)
    values, status = parse_numbers(numbers, decimal)
    factors = np.array([factor(each, unit) for each in units], float)[codes]
    # A division gives 120 ms as 0.12 s, where a product would be off in its last digit.
    with np.errstate(over="ignore"):
        values = (
            values * np.round(np.maximum(factors, 1), 9) / np.round(np.maximum(1 / factors, 1), 9)
        )
    values[np.isinf(values)] = np.nan
    status[np.isnan(factors) | (numbers.start == numbers.end)] = UNREADABLE
    if "time" in meanings(unit) and len(rows := np.flatnonzero(status == UNREADABLE)):
        _durations(*text.take(rows).spans, found := np.empty(len(rows), np.int64))
        rows, found = rows[found >= 0], found[found >= 0]
        values[rows], status[rows] = found / (meanings(unit)["time"] * SECOND), NUMBER
    return values, status
