"""Which anomalies matter: not those that the threshold's rules, or a person, have called normal."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from onad_cli.alerting.severity import deviation_of
from onad_cli.config.settings import FieldRule, Threshold
from onad_cli.config.values import Options
from onad_cli.core.incident import Reason
from onad_cli.core.names import matching
from onad_cli.stages.bars import AT_THE_BAR

# The same event seldom comes out twice at the same size.
REACH = 1.5


class Acceptance(Options, frozen=True, kw_only=True, omit_defaults=True):
    """That one field of one record was normal."""

    key: tuple[str, ...] = ()
    field: str
    value: str = ""
    deviation: Annotated[float, Meta(ge=-1e308, le=1e308)] | None = None
    """None for text, or a missing number."""
    is_unlikely: bool = False
    """Whether that text came as an anomaly that is more than minor."""

    def in_words(self) -> str:
        if self.deviation is None:
            limit = "" if self.is_unlikely else ", unless it comes far more often"
            return f"{self.field}={self.value or 'missing'}{limit}"
        side, most = "above" if self.deviation > 0 else "below", REACH * abs(self.deviation)
        return f"{self.field} up to {most:.4g} {side} what is expected, after {self.value}"


def major_reasons(reasons: list[Reason]) -> list[Reason]:
    return [reason for reason in reasons if reason["share"] >= reasons[0]["share"] / 2]


def _like(text: object) -> str:
    """Messages and paths are alike if only their digits differ. Codes are not."""
    text = "" if text is None else str(text)
    return text if text.isdigit() else re.sub(r"\d+", "#", text)


class Relevance:
    def __init__(
        self, threshold: Threshold, fields: Sequence[str], accepted: Iterable[Acceptance]
    ) -> None:
        self._rules: dict[str, FieldRule] = dict.fromkeys(fields, threshold)
        for pattern, rule in threshold.fields.items():
            self._rules |= dict.fromkeys(matching(pattern, fields), rule)
        self._most: dict[tuple[tuple[str, ...], str, bool | str], float] = {}
        """By key, field, and side or text: the largest deviation, or -log p, that is normal."""
        for each in accepted:
            kind: bool | str = _like(each.value) if each.deviation is None else each.deviation > 0
            if each.deviation is None:
                most = float("inf") if each.is_unlikely else REACH * AT_THE_BAR
            else:
                most = REACH * abs(each.deviation)
            place = (each.key, each.field, kind)
            self._most[place] = max(most, self._most.get(place, 0.0))
        self.is_active = bool(self._most) or any(
            rule.direction != "both" or rule.min_deviation.amount for rule in self._rules.values()
        )

    def counts(self, key: tuple[str, ...], surprise: float, reasons: list[Reason]) -> bool:
        """Whether any field with a large part of the blame moved in a way that matters."""
        return any(self._matters(key, surprise, reason) for reason in major_reasons(reasons))

    def _matters(self, key: tuple[str, ...], surprise: float, reason: Reason) -> bool:
        field, deviation = reason["field"], deviation_of(reason)
        if deviation is None:
            return surprise > self._most.get((key, field, _like(reason["value"])), -1.0)
        if abs(deviation) <= self._most.get((key, field, deviation > 0), -1.0):
            return False
        rule = self._rules[field]
        least = rule.min_deviation.scaled
        least *= abs(reason["expected"]) if rule.min_deviation.unit else 1
        change = {"up": deviation, "down": -deviation, "both": abs(deviation)}
        return bool(change[rule.direction] >= least)
