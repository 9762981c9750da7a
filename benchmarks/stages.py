"""Rows a CPU second of each stage, in process and on one thread, beside its peers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import peers

from onad_cli.config.registry import DETECTORS, TRANSFORMERS, DetectorChoice, TransformerChoice
from onad_cli.core.batch import Batch, Column
from onad_cli.core.text import Text
from onad_cli.stages.stage import LIVE, Context

ROWS, BLOCK, WIDTH = 120_000, 4000, 8
SETTINGS = {
    "incremental_pca": {"n_components": 3},
    "isolation_forest": {"n_trees": 32},
    "one_class_svm": {"kernel": "linear"},
    "select": {"columns": "m1"},
    "joint_power": {"torque": "m[0-3]*", "velocity": "m[4-7]*"},
    "extract": {"pattern": r"w(?P<first>\d+) (?P<second>\w+)"},
    "ensemble": {"members": ["gaussian", "loda"]},
}
# The peers of each stage, and how many rows each is timed on.
PEERS = {
    **{name: {"river": 30_000} for name in ("standard_scaler", "minmax_scaler", "robust_scaler")},
    **{name: {"river": 30_000} for name in ("one_hot", "tfidf", "feature_hasher")},
    **{name: {"river": 30_000} for name in ("gaussian", "one_class_svm")},
    "incremental_pca": {"aberrant": 5000},
    "half_space_trees": {"dsalmon": ROWS, "river": 5000},
    "random_cut_forest": {"rcf3": 20_000},
    "isolation_forest": {"rcf3": 50_000},
    "knn": {"dsalmon": 20_000},
    "lof": {"dsalmon": 3000, "river": 1100},
    "loda": {"dsalmon": 20_000, "river": 2000},
}


def run_peer(name, rows, folder, scores=None):
    """Its CPU seconds, or None if it is not installed or fails."""
    np.save(folder / "rows.npy", rows)
    python = os.environ.get("DSALMON_PYTHON") if name.startswith("dsalmon") else None
    command = [
        python or sys.executable,
        peers.__file__,
        name,
        folder / "rows.npy",
        *filter(None, [scores]),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else float(done.stdout)


def batches_for(kind, rows):
    for first in range(0, len(rows), BLOCK):
        block = rows[first : first + BLOCK]
        batch = Batch.of(block if kind == "number" else np.empty((len(block), 0)))
        batch.time, batch.label = 60.0 * (first + np.arange(len(block))), (block[:, 0] > 2) * 1.0
        if kind == "category":
            records = peers.as_categories(block)
            batch.texts = {name: Text.of(r[name] for r in records) for name in records[0]}
        elif kind != "number":
            batch.texts = {"m0": Text.of(peers.as_sentences(block))}
        yield batch


def our_rate(name, rows):
    family = DetectorChoice if name in DETECTORS else TransformerChoice
    choice = family.parse({name: SETTINGS.get(name, {})})
    kind = {"tokens": "text"}.get(choice.stage.takes[0], choice.stage.takes[0])
    names = tuple(f"m{at}" for at in range(1 if kind == "text" else WIDTH))
    columns, context = [Column(n, kind, (n,)) for n in names], Context(names, "time", True)
    choice = choice.stage.resolve(choice, columns, context)
    stage, batches = choice.stage(choice.options, columns, context), list(batches_for(kind, rows))
    step = stage.detect if name in DETECTORS else stage.transform
    stage.grow(1)
    stage.reset(slice(0, 1))
    step(batches[0], LIVE)
    stage.reset(slice(0, 1))
    started = time.process_time()
    for batch in batches:
        step(batch, LIVE)
    return len(rows) / (time.process_time() - started)


def main(folder, only=()):
    rows = np.random.default_rng(0).normal(size=(ROWS, WIDTH))
    print("| stage | rows/s | times each peer |\n|---|--:|---|")
    for name in only or (*TRANSFORMERS, *DETECTORS):
        rate, ratios = our_rate(name, rows), []
        for library, count in PEERS.get(name, {}).items():
            # Half-space trees expect the unit cube.
            theirs = (rows / 8 + 0.5 if name == "half_space_trees" else rows)[:count]
            seconds = run_peer(f"{library}:{name}", theirs, Path(folder))
            ratios.append(
                f"{library} {rate * seconds / count:,.1f}" if seconds else f"{library}: did not run"
            )
        print(f"| `{name}` | {float(f'{rate:.2g}'):,.0f} | {', '.join(ratios)} |", flush=True)
