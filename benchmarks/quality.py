"""Detection quality on public labelled data, through the `onad` command.

    --nab      github.com/numenta/NAB
    --skab     github.com/waico/SKAB
    --adbench  github.com/Minqi824/ADBench
    --loghub   github.com/logpai/loghub
    --cloud    github.com/microsoft/cloud-monitoring-dataset
    --aiops    github.com/NetManAIOps/KPI-Anomaly-Detection
    --smd      github.com/NetManAIOps/OmniAnomaly
    --asd      github.com/zhhlee/InterFusion

The first four take a clone. The others take a folder with one CSV file, perhaps gzipped, for each
series: a time, its metrics, and last a label that is 1, 0, or empty where nobody judged.

Files that are listed in tuned_on.txt are left out, unless --tuned asks for just those.
"""

import argparse
import io
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from log_quality import loghub
from series_quality import SUITES, compare_series
from sklearn.metrics import average_precision_score, roc_auc_score
from stages import run_peer
from timing import ONAD, config_file, heading, row

TUNED_ON = Path(__file__).with_name("tuned_on.txt").read_text().split()
TABLE_ROWS, TABLE_WARM_UP, SKAB_TRAINING_ROWS = 20_000, 256, 400
FALSE_ALARM_COST = 0.11
PEERS = {
    "auto": "dsalmon:sdostream",
    "crowd": None,
    "gaussian": "batch:gaussian",
    "mahalanobis": "batch:mahalanobis",
    "pca_residual": "batch:pca_residual",
    "knn": "dsalmon:knn",
    "lof": "dsalmon:lof",
    "inne": "batch:inne",
    "isolation_forest": "batch:isolation_forest",
    "half_space_trees": "river:half_space_trees",
    "random_cut_forest": "rcf3:random_cut_forest",
    "loda": "river:loda",
    "one_class_svm": "batch:one_class_svm",
}


def onad(frame, *words):
    done = subprocess.run(
        [*ONAD, *map(str, words)],
        input=frame.to_csv(index=False),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return done.stdout


def scored(frame, *words):
    return pd.read_csv(io.StringIO(onad(frame, "run", *words)), dtype={"onad_why": str})


def nab_gain(alerts, windows):
    """The standard profile's gain over never alerting, and the windows that count (Lavin 2015)."""

    def sigmoid(position):
        return -1.0 if position > 3 else 2 / (1 + np.exp(5 * position)) - 1

    probation, gain, found = min(int(0.15 * len(alerts)), 750), 0.0, set()
    for at in (at for at in np.flatnonzero(alerts) if at >= probation):
        start, end = ([None, None], *(window for window in windows if window[0] <= at))[-1]
        if start is None or at > end:
            gain += FALSE_ALARM_COST * (
                -1 if start is None else sigmoid((at - end) / (end - start))
            )
        elif start not in found:
            found.add(start)
            gain += 1 + sigmoid((at - end - 1) / (end - start + 1)) / sigmoid(-1)
    return gain, sum(end >= probation for _, end in windows)


def nab(folder, wanted):
    gains, fleet = [], []
    for name, spans in json.loads((folder / "labels/combined_windows.json").read_text()).items():
        if not wanted(Path(name).stem):
            continue
        frame = pd.read_csv(folder / "data" / name)
        times = pd.to_datetime(frame.timestamp)
        windows = [tuple(int(np.argmax(times == pd.Timestamp(t))) for t in span) for span in spans]
        gains.append(nab_gain(scored(frame).onad_alert.to_numpy(), windows))
        if name.startswith("realAWS"):
            label = [any(a <= at <= b for a, b in windows) for at in range(len(frame))]
            fleet.append(
                frame.assign(
                    host=Path(name).stem, label=label, days=np.ptp(times) / pd.Timedelta("1D")
                )
            )
    gain, windows = np.sum(gains, axis=0)
    print(f"\nNAB, {len(gains)} series, standard profile: {50 * gain / windows:.1f}")
    merged = pd.concat(fleet).sort_values("timestamp", kind="stable").drop(columns="days")
    (result,) = json.loads(
        onad(merged, "evaluate", "--group-by", "host", "--label", "label", "--json")
    )
    per_day = result["false_alerts"] / sum(frame.days[0] for frame in fleet)
    caught = f"{result['incidents_caught']} of {result['incidents']} incidents"
    print(f"{len(fleet)} AWS series as one stream: {caught}, {per_day:.2f} false alerts a host-day")


def skab(folder, wanted):
    truth, flagged = [], []
    for path in sorted(folder.glob("data/*/[0-9]*.csv")):
        if wanted(f"{path.parent.name}/{path.stem}"):
            frame = pd.read_csv(path, sep=";")
            sensors = frame.drop(columns=["anomaly", "changepoint"])
            with tempfile.TemporaryDirectory() as scratch:
                state = ("-c", "sensors", "--state", Path(scratch, "state.yaml"))
                onad(sensors[:SKAB_TRAINING_ROWS], "fit", *state)
                flagged += list(
                    scored(sensors[SKAB_TRAINING_ROWS:], "--frozen", *state).onad_anomaly
                )
            truth += list(frame.anomaly[SKAB_TRAINING_ROWS:] > 0)
    truth, flagged = np.array(truth), np.array(flagged)
    f1 = 2 * (truth & flagged).sum() / (truth.sum() + flagged.sum())
    print(f"\nSKAB, -c sensors: F1 {f1:.3f} at {flagged[~truth].mean():.1%} false alarms")


def tables_in(folder, wanted):
    for path in sorted(folder.glob("**/Classical/*.npz")):
        if wanted(re.sub(r"^\d+_", "", path.stem).lower()):
            data = np.load(path)
            order = np.random.RandomState(0).permutation(len(data["y"]))[:TABLE_ROWS]
            yield data["X"][order].astype(float), data["y"][order]


def peer_scores(peer, values, scratch):
    """Peers get columns scaled on the whole table, which onad has to do as it goes."""
    low, spread = (
        (values.min(0), np.ptp(values, 0)) if "half" in peer else (values.mean(0), values.std(0))
    )
    rows = ((values - low) / np.where(spread > 0, spread, 1))[:, spread > 0]
    has_run = run_peer(peer, rows, scratch, scratch / "scores.npy")
    return np.load(scratch / "scores.npy") if has_run else None


def figures(tables, score):
    results = []
    for values, labels in tables:
        if (scores := score(values)) is None:
            return "did not run", ""
        pair = (
            labels[TABLE_WARM_UP:],
            np.nan_to_num(scores[TABLE_WARM_UP:], nan=-1e300, posinf=1e300),
        )
        results.append((roc_auc_score(*pair), average_precision_score(*pair)))
    return tuple(f"{mean:.3f}" for mean in np.mean(results, axis=0))


def adbench(folder, wanted, with_peers):
    tables = list(tables_in(folder, wanted))
    heading("detector", "ROC-AUC", "average precision", "peer", "ROC-AUC", "average precision")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for detector, peer in PEERS.items() if with_peers else [("auto", None)]:
            config = config_file(scratch, "config", {"detector": detector})

            def ours(values, config=config):
                return scored(
                    pd.DataFrame(values).add_prefix("x"), "-c", config
                ).onad_score.to_numpy()

            theirs = (
                figures(tables, lambda values, peer=peer: peer_scores(peer, values, scratch))
                if peer
                else ("", "")
            )
            row(f"`{detector}`", *figures(tables, ours), peer or "", *theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for suite in ("nab", "skab", "adbench", "loghub", *SUITES):
        parser.add_argument(f"--{suite}", type=Path, metavar="FOLDER")
    parser.add_argument("--tuned", action="store_true")
    parser.add_argument(
        "--peers", action="store_true", help="every detector on ADBench, beside a peer"
    )
    options = parser.parse_args()

    def is_wanted(name):
        return options.tuned == (name in TUNED_ON)

    if options.nab:
        nab(options.nab, is_wanted)
    if options.skab:
        skab(options.skab, is_wanted)
    if options.adbench:
        adbench(options.adbench, is_wanted, options.peers)
    if options.loghub:
        loghub(options.loghub, is_wanted)
    if folders := {suite: vars(options)[suite] for suite in SUITES if vars(options)[suite]}:
        compare_series(folders, is_wanted, scored)
