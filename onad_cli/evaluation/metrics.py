"""Quality figures of scores and decisions against labels."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Array, Flags, Floats, Ints


def ratio(top: Any, bottom: Any) -> Any:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom == 0, 1, bottom)


class Confusion(NamedTuple):
    """Counts for one threshold, or arrays of them for many."""

    caught: Any
    false_alarms: Any
    missed: Any
    quiet: Any

    @classmethod
    def of(cls, truth: Flags, flagged: Flags) -> "Confusion":
        caught, positives, flags = (
            int(np.count_nonzero(a)) for a in (truth & flagged, truth, flagged)
        )
        return cls(
            caught, flags - caught, positives - caught, len(truth) - flags - positives + caught
        )

    @property
    def precision(self) -> Any:
        return ratio(self.caught, self.caught + self.false_alarms)

    @property
    def recall(self) -> Any:
        return ratio(self.caught, self.caught + self.missed)

    @property
    def false_alarm_rate(self) -> Any:
        return ratio(self.false_alarms, self.false_alarms + self.quiet)

    def f_beta(self, beta: float = 1.0) -> Any:
        weighted = (1 + beta**2) * self.caught
        return ratio(weighted, weighted + beta**2 * self.missed + self.false_alarms)

    @property
    def mcc(self) -> Any:
        tp, fp, fn, tn = (np.asarray(count, float) for count in self)
        return ratio(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))

    def figures(self) -> dict[str, Any]:
        names = ("true_positives", "false_positives", "false_negatives", "true_negatives")
        rates = {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f_beta(),
            "mcc": self.mcc,
            "false_alarm_rate": self.false_alarm_rate,
        }
        counts = dict(zip(names, map(int, self), strict=True))
        return {name: float(value) for name, value in rates.items()} | counts


class Ranking(NamedTuple):
    """The scores of anomalies in rising order, and those of normal records in rising runs."""

    anomalies: Floats
    normals: Iterable[Floats]
    """It is read again and again."""

    @classmethod
    def of(cls, scores: Floats, truth: Flags) -> "Ranking":
        return cls(np.sort(scores[truth]), [np.sort(scores[~truth])])

    @classmethod
    def joined(cls, parts: Sequence["Ranking"]) -> "Ranking":
        anomalies = np.sort(np.concatenate([part.anomalies for part in parts]))
        return cls(anomalies, [run for part in parts for run in part.normals])

    def _counts(self, missed: Any, quiet: Any) -> Confusion:
        normals = sum(map(len, self.normals))
        return Confusion(len(self.anomalies) - missed, normals - quiet, missed, quiet)

    def _normals_under(self, scores: Any, side: Literal["left", "right"]) -> Any:
        return sum(np.searchsorted(run, scores, side) for run in self.normals)

    def above(self, cuts: Any) -> Confusion:
        """The result of flagging the scores above each cut."""
        missed = np.searchsorted(self.anomalies, cuts, "right")
        return self._counts(missed, self._normals_under(cuts, "right"))

    def steps(self) -> tuple[Floats, Confusion]:
        """Each distinct score of an anomaly, and the result of flagging from it upwards."""
        is_new = np.ones(len(self.anomalies), np.bool_)
        is_new[1:] = self.anomalies[1:] != self.anomalies[:-1]
        missed = np.flatnonzero(is_new)
        scores = self.anomalies[missed]
        return scores, self._counts(missed, self._normals_under(scores, "left"))

    def highest_under(self, score: float) -> float:
        runs = (run[: np.searchsorted(run, score)] for run in (self.anomalies, *self.normals))
        return max((float(run[-1]) for run in runs if len(run)), default=-math.inf)

    @property
    def roc_auc(self) -> float:
        twice = self._normals_under(self.anomalies, "left") + self._normals_under(
            self.anomalies, "right"
        )
        return float(twice.mean() / 2 / sum(map(len, self.normals)))

    @property
    def average_precision(self) -> float:
        counts = self.steps()[1]
        gained = -np.diff(counts.caught, append=0)
        return float((gained * counts.precision).sum() / len(self.anomalies))


def incident_figures(
    truth: Flags, anomaly: Flags, alert: Flags, keys: Ints, times: Floats
) -> dict[str, Any]:
    """An incident is a key's unbroken run of labelled records. One flag inside it catches it."""
    order = np.argsort(keys, kind="stable")
    truth, anomaly, alert = truth[order], anomaly[order], alert[order]
    keys, times = keys[order], times[order]
    continues = np.append(False, truth[:-1] & (keys[1:] == keys[:-1]))
    starts = np.flatnonzero(truth & ~continues)
    hits = np.flatnonzero(truth & anomaly)
    caught, first = np.unique(np.searchsorted(starts, hits, "right") - 1, return_index=True)
    known = times[~np.isnan(times)]
    days = float(np.ptp(known)) / 86400 if len(known) else 0.0
    false_alerts = int((alert & ~truth).sum())
    return {
        "incidents": len(starts),
        "incidents_caught": len(caught),
        "delay_records": _median(hits[first] - starts[caught]),
        "delay_seconds": _median(times[hits[first]] - times[starts[caught]]),
        "false_alerts": false_alerts,
        "false_alerts_per_day": false_alerts / days if days else None,
    }


def _median(values: Array) -> float | None:
    known = [value for value in values.tolist() if not math.isnan(value)]
    return float(np.median(known)) if known else None
