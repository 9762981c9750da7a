"""Times and durations as text."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = (("days", 86_400), ("h", 3600), ("min", 60))


def iso_time(seconds: float) -> str | None:
    """In UTC. None for NaN, or beyond the calendar."""
    try:
        return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")
    except (OverflowError, ValueError):
        return None


def duration(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if abs(seconds) >= 2 * each[1]), ("s", 1))
    return f"{round(seconds / size, 1):,g} {unit}"


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):f}".rstrip("0").rstrip(".") + "%"
