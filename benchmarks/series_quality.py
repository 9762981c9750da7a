"""The default beside a z-score, on series whose single records are labelled."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from timing import heading, row

SUITES = ("cloud", "aiops", "smd", "asd")
# Labelled rows this close are one incident, and an alert may come a little after it.
LONGEST_GAP, GRACE = 25, 3
STRETCH, MARGIN = 50, 1.5


def z_score(frame):
    """Against all of the past. It alerts well above the peaks that earlier stretches often had."""
    values = frame.iloc[:, 1:]
    past = values.shift().expanding(30)
    spread = past.std()
    score = np.sqrt((((values - past.mean()) / spread.where(spread > 0)) ** 2).sum(axis=1))
    peaks = score.groupby(score.index // STRETCH).max().to_numpy()
    ranks = (4 + end * STRETCH // 1000 for end in range(len(peaks)))
    bars = [np.sort(peaks[:end])[-r] if end >= r else np.inf for end, r in enumerate(ranks)]
    is_over = score > MARGIN * np.repeat(bars, STRETCH)[: len(score)]
    is_first = is_over.rolling(LONGEST_GAP, min_periods=1).sum() == 1
    return pd.DataFrame({"onad_score": score, "onad_alert": is_over & is_first})


def judge(frame, results):
    is_judged = frame.iloc[:, -1].notna()
    truth, results = (frame[is_judged].iloc[:, -1] == 1).to_numpy(), results[is_judged]
    alert, rows = results.onad_alert.to_numpy(), np.flatnonzero(truth)
    runs = np.split(rows, 1 + np.flatnonzero(np.diff(rows) > LONGEST_GAP)) if len(rows) else []
    incidents = [np.arange(run[0], min(run[-1] + 1 + GRACE, len(alert))) for run in runs]
    found = [alert[incident].sum() for incident in incidents]
    scores = results.onad_score.fillna(-1e300)
    return {
        "precision": average_precision_score(truth, scores) if runs else np.nan,
        "incidents": len(incidents),
        "caught": np.count_nonzero(found),
        "false": alert.sum() - sum(found),
        "days": np.ptp(pd.to_datetime(frame[is_judged].iloc[:, 0])) / pd.Timedelta("1D"),
    }


def figures(frames, score):
    each = pd.DataFrame(judge(frame, score(frame.iloc[:, :-1])) for frame in frames)
    total = each.sum()
    f1 = 2 * total.caught / (total.incidents + total.caught + total.false)
    return f"{each.precision.mean():.3f}", f"{f1:.2f}", f"{total.false / total.days:.2f}"


def compare_series(folders, wanted, scored):
    measures = ("average precision", "F1", "false alerts a day")
    heading("suite", "series", *measures, *(f"z-score: {measure}" for measure in measures))
    for suite, folder in folders.items():
        paths = sorted(folder.glob("*.csv*"))
        frames = [pd.read_csv(p) for p in paths if wanted(f"{suite}/{p.name.partition('.')[0]}")]
        row(suite, len(frames), *figures(frames, scored), *figures(frames, z_score))
