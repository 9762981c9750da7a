"""The result of a threshold search, for people."""

import os
from typing import Any

import numpy as np

from onad_cli.evaluation.metrics import Ranking
from onad_cli.report.plot import Series, line, plot
from onad_cli.report.tables import console, figure, table

_RATES = ("precision", "recall", "f1", "mcc", "false_alarm_rate")
_CURVES = {"precision": "cyan", "recall": "magenta", "F1": "green"}


def show_threshold(result: dict[str, Any], ranking: Ranking | None) -> None:
    screen = console()
    density = f" (density below {result['density']:.6g})" if result.get("density") else ""
    screen.print(f"threshold: score above {result['threshold']!r}{density}", style="bold")
    skipped = (
        f"; {result['skipped']:,} with no score or label left out" if result["skipped"] else ""
    )
    screen.print(f"flags {result['flagged']:,} of {result['records']:,} records{skipped}")
    if ranking is None:
        return
    confusion = [
        ("anomalies", result["true_positives"], result["false_negatives"]),
        ("normal", result["false_positives"], result["true_negatives"]),
    ]
    screen.print("", table(("", "flagged", "not flagged"), confusion), "", sep="\n")
    names = [*_RATES, *["value"] * (result["objective"] in ("cost", "fbeta"))]
    cases = {
        f"best {result['objective']}, on these records": result,
        "cross-validated, on contiguous blocks": result["cross_validated"],
        "flagging everything": result["flag_everything"],
    }
    header = ["", *(result["objective"] if n == "value" else n.replace("_", " ") for n in names)]
    screen.print(table(header, [(case, *(row[n] for n in names)) for case, row in cases.items()]))
    if os.isatty(1):
        _draw_curves(screen, ranking, result["threshold"])
    if result["warning"]:
        screen.print(f"\n{result['warning']}", style="bold red")


def _draw_curves(screen: Any, ranking: Ranking, cut: float) -> None:
    """The axis is spaced by rank, since scores span many orders of magnitude."""
    dots = 2 * max(min(screen.width - 12, 90), 10)
    quantiles = np.linspace(0, 1, dots // 2)
    samples = [np.quantile(ranking.anomalies, quantiles, method="lower")]
    normals = np.sort(np.concatenate([*ranking.normals]))
    from_top = np.geomspace(len(normals), 1, dots // 2).astype(int)
    cuts = np.sort(np.concatenate([*samples, normals[-from_top]]))
    counts = ranking.above(np.nextafter(cuts, -np.inf))
    marker = np.where(np.arange(dots) == min(np.searchsorted(cuts, cut), dots - 1), 1.0, np.nan)
    curves = map(line, (counts.precision, counts.recall, counts.f_beta()), _CURVES.values())
    screen.print("", plot([Series(marker - 1, marker, "yellow"), *curves], 10, 0, 1), sep="\n")
    left, right = figure(float(cuts[0])), figure(float(cuts[-1]))
    screen.print(" " * 11 + left + "threshold".center(dots // 2 - len(left) - len(right)) + right)
    screen.print(" " * 10, end="")
    for name, style in (_CURVES | {"chosen": "yellow"}).items():
        screen.print(f" \u2501 {name} ", style=style, end="")
    screen.print()
