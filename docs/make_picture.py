"""Draw docs/forecast.svg, from a generated series: python docs/make_picture.py."""

from pathlib import Path

import numpy as np

from onad_cli import Scorer

DAY, WIDTH, HEIGHT = 144, 900, 280


def series():
    rng, rows = np.random.default_rng(1), np.arange(14 * DAY)
    values = 70 - 35 * np.cos(2 * np.pi * rows / DAY) + 45 * (abs(rows % DAY - 18) < 3)
    values[11 * DAY + 66 : 11 * DAY + 90] -= 45
    values[13 * DAY + 16 : 13 * DAY + 21] -= 45
    return 1_767_571_200 + 600 * rows, values + rng.normal(0, 2, len(rows))


def points(rows, values):
    across, down = (rows / DAY - 10) * WIDTH / 4, HEIGHT - 2 * values
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True))


def picture():
    times, values = series()
    records = [{"time": int(t), "load": v} for t, v in zip(times, values.tolist(), strict=True)]
    scores, rows = Scorer(band=True).process(records), np.arange(10 * DAY, 14 * DAY)
    low, high = (scores.band["load"][part][rows] for part in ("low", "high"))
    flagged = rows[scores.anomaly[rows]]
    notes = {(4, 56): "a nightly job", (314, 196): "an outage", (672, 234): "no job tonight"}
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
            'font-family="sans-serif" font-size="14"><path d="M0 0H900V280H0" fill="#fff"/>',
            f'<polygon points="{points(rows, low)} {points(rows[::-1], high[::-1])}" fill="#cde"/>',
            f'<polyline points="{points(rows, values[rows])}" fill="none" stroke="#246"/>',
            *(
                '<circle cx="{}" cy="{}" r="2.5" fill="#c22"/>'.format(*point.split(","))
                for point in points(flagged, values[flagged]).split()
            ),
            *(f'<text x="{x}" y="{y}">{note}</text>' for (x, y), note in notes.items()),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("forecast.svg").write_text(picture())
