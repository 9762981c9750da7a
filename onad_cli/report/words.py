"""What both views of a report say, in words."""

import math
from datetime import datetime
from zoneinfo import ZoneInfo

from onad_cli.core.incident import SEVERITIES
from onad_cli.core.wording import duration
from onad_cli.formats.writer import why_words
from onad_cli.numerics.arrays import Array
from onad_cli.report.data import ReportData
from onad_cli.report.findings import Finding

FIRST_DATE, LAST_DATE = 1e8, 2e11
"""Other times are taken for plain numbers."""


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def zone_of(data: ReportData) -> str:
    return data.settings.timezone or "UTC"


def place_text(data: ReportData, fact: Array) -> str:
    if math.isnan(time := float(fact["time"])):
        return f"record {fact['number']:,}"
    if not FIRST_DATE < time < LAST_DATE:
        return f"{data.settings.time} {time:.15g}"
    moment = datetime.fromtimestamp(round(time, 3), ZoneInfo(zone_of(data)))
    text = moment.replace(tzinfo=None).isoformat(" ", "milliseconds").removesuffix(".000")
    return f"{text} {moment:%Z}" if moment.fold else text


def described(data: ReportData, finding: Finding) -> dict[str, str]:
    """An incident, or a miss."""
    seconds = float(finding.last["time"] - finding.first["time"])
    length = counted(finding.anomalies, "anomaly", "anomalies")
    if not finding.anomalies:
        length = counted(int(finding.last["age"] - finding.first["age"]) + 1, "record")
    if seconds > 0 and FIRST_DATE < finding.first["time"] < LAST_DATE:
        length += f" in {duration(seconds)}"
    return {
        "severity": SEVERITIES[finding.severity] if finding.anomalies else "missed",
        "when": place_text(data, finding.first),
        "key": data.keys[finding.worst["key"]].name,
        "length": length,
        "p": f"{finding.p:.1e}" if 0 < finding.p <= 1 else "-",
        "why": why_words(finding.why),
    }


def remarks(data: ReportData) -> list[str]:
    """What a reader must know so as not to be misled."""
    found = list(data.notes)
    if not data.records:
        found.append("There were no records.")
    elif not data.scored:
        found.append("Nothing has been scored yet: a key's first records are its warm-up.")
    if data.settings.time and data.timeless:
        way = "drawn at the time before" if data.has_times else "see --time-format"
        found.append(f"{counted(data.timeless, 'record')} had no readable time: {way}.")
    if data.muted:
        found.append(f"Muted, and so no anomalies: {counted(data.muted, 'record')}.")
    return found
