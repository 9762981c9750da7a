"""Line plots in braille characters, for a terminal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from onad_cli.numerics.arrays import Floats

_BRAILLE = 0x2800
_DOTS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])


class Series(NamedTuple):
    """For each column of dots, the lowest and the highest value in it; NaN for none."""

    low: Floats
    high: Floats
    style: str


def plot(series: Sequence[Series], rows: int, bottom: float, top: float, margin: int = 9) -> Any:
    """Later series are drawn over earlier ones. Each character is two columns of dots wide."""
    from rich.text import Text

    from onad_cli.report.tables import figure

    width, height = len(series[0].low) // 2, 4 * rows
    codes, styles = np.zeros((rows, width), int), np.full((rows, width), "", object)
    levels = np.arange(height)[::-1, None]
    for low, high, style in series:
        with np.errstate(all="ignore"):
            span = [
                np.round((v / 2 - bottom / 2) / ((top / 2 - bottom / 2) or 1) * (height - 1))
                for v in (low, high)
            ]
        dots = ((levels >= span[0]) & (levels <= span[1]))[:, : 2 * width]
        own = (dots.reshape(rows, 4, width, 2) * _DOTS[None, :, None, :]).sum(axis=(1, 3))
        codes, styles = np.where(own > 0, own, codes), np.where(own > 0, style, styles)
    text = Text(no_wrap=True)
    for row in range(rows):
        label = figure(top) if row == 0 else figure(bottom) if row == rows - 1 else ""
        text.append(f"{label[:margin]:>{margin}} \u2502", "dim")
        for code, style in zip(codes[row].tolist(), styles[row], strict=True):
            text.append(chr(_BRAILLE + code) if code else " ", style)
        text.append("\n" * (row < rows - 1))
    return text


def line(values: Floats, style: str) -> Series:
    """Each value joined to the one before."""
    before = np.append(values[:1], values[:-1])
    return Series(np.minimum(before, values), np.maximum(before, values), style)
