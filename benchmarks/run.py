"""Generate inputs, and print onad's speed and memory beside its peers' as Markdown tables.

Needs GNU time, jq, Miller (mlr) and the `dev` extra; docs/benchmarks.md names the other peers.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import orjson
import stages
from buckets import buckets
from fleets import fleets
from inputs import Data
from logs import logs
from timing import ONAD, SIMPLE, best, config_file, heading, once, pipe_latency, row

HERE = Path(__file__).parent
TREES = {"transformers": ["minmax_scaler"], "detector": "half_space_trees"}
RIVER_ROWS = 200_000


def run_with(folder, config=None):
    return [*ONAD, "run", *(["-c", config_file(folder, "config", config)] if config else [])]


def first_lines(path, count):
    with path.open("rb") as file:
        return list(islice(file, count))


def peers(folder):
    """Two million records of a time, a host and 8 numbers. River gets a tenth, and is scaled."""
    json_lines, csv = Data().path(folder), Data("csv").path(folder)
    script = [sys.executable, HERE / "river_script.py"]
    start_up = best([*script, Data(rows=10).path(folder)]).seconds
    river = once([*script, Data(rows=RIVER_ROWS).path(folder)]).seconds - start_up
    river = start_up + river * Data.rows / RIVER_ROWS
    heading("job", "onad, s", "MB", "peer", "peer, s", "ratio")
    for job, config, path, peer, seconds in [
        (
            "scaler + gaussian, JSON",
            SIMPLE,
            json_lines,
            "`jq -c .`",
            once(["jq", "-c", ".", json_lines]).seconds,
        ),
        (
            "scaler + gaussian, CSV",
            SIMPLE,
            csv,
            "`mlr --csv cat`",
            best(["mlr", "--csv", "cat", csv]).seconds,
        ),
        ("min-max + half-space trees, JSON", TREES, json_lines, "River, same job", river),
        ("no config, JSON", None, json_lines, "River, as above", river),
    ]:
        cost = best([*run_with(folder, config), path], 3)
        row(
            job,
            f"{cost.seconds:.2f}",
            f"{cost.megabytes:.0f}",
            peer,
            f"{seconds:.1f}",
            f"{seconds / cost.seconds:.1f}",
        )


def shapes(folder):
    """Scaler + gaussian, and no config, on other inputs."""
    cases = {
        f"{kind}, {columns} columns": (Data(kind, rows, columns), [])
        for kind in ("jsonl", "csv", "parquet")
        for columns, rows in ((1, 2_000_000), (8, 1_000_000), (500, 20_000))
    }
    million = 1_000_000
    cases |= {
        "csv, 1,000 columns": (Data("csv", 10_000, 1000), []),
        "jsonl, nested": (Data(rows=million, nested=True), []),
        "csv, 17 digits": (Data("csv", million, digits=16), []),
        "jsonl, 1% bad lines": (Data(rows=million, dirt="bad"), []),
        "csv, 1% bad lines": (Data("csv", million, dirt="bad"), []),
        "jsonl, 1% quoted numbers": (Data(rows=million, dirt="quoted"), []),
        "csv, decimal commas": (Data("csv", million, dirt="comma"), []),
        "jsonl, 50 keys": (Data(rows=million), ["--group-by", "host"]),
    }
    heading("input", "records", "scaler + gaussian, s", "MB", "no config, s", "MB")
    for name, (data, more) in cases.items():
        costs = [best([*run_with(folder, c), data.path(folder), *more]) for c in (SIMPLE, None)]
        row(name, f"{data.rows:,}", *(f"{c.seconds:.2f} | {c.megabytes:.0f}" for c in costs))


def scale(folder):
    """Many keys, and long streams; scaler + gaussian unless it says otherwise."""
    heading("job", "s", "MB", "times the first")
    run, many, keyed = (
        run_with(folder, SIMPLE),
        Data(keys=10_000).path(folder),
        ["--group-by", "host"],
    )
    base = None
    for name, words in {
        "2 million records, no keys": [many],
        "the same with 10,000 keys": [many, *keyed],
        "20 million records, no keys": [many] * 10,
        "a million short-lived keys": [Data(keys=1_200_000).path(folder), *keyed],
    }.items():
        cost = best([*run, *words], 1 if len(words) > 3 else 3)
        base = base or cost.seconds
        row(name, f"{cost.seconds:.2f}", f"{cost.megabytes:.0f}", f"{cost.seconds / base:.2f}")


def latency(folder):
    """Start-up, state, and a live pipe."""
    ten, state = Data(rows=10).path(folder), folder / "state.yaml"
    hundred, lines = Data(rows=100).path(folder), first_lines(Data().path(folder), 2000)
    heading("job", "scaler + gaussian", "no config")
    columns = []
    for config in (SIMPLE, None):
        run = run_with(folder, config)
        state.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as empty:
            cold = once([*run, hundred], ONAD_CACHE_DIR=empty, TMPDIR=empty).seconds
        once([*run, Data(rows=RIVER_ROWS).path(folder), "--state", state])
        saved = best([*run, ten, "--state", state], 7).seconds
        columns.append(
            {
                "10 records": f"{best([*run, ten], 7).seconds:.2f} s",
                "100 records": f"{best([*run, hundred], 7).seconds:.2f} s",
                "10 records, with a warm model in --state": f"{saved:.2f} s",
                "100 records, first run on a machine": f"{cold:.1f} s",
                "a line through a live pipe": f"{pipe_latency(run, lines) * 1000:.2f} ms",
            }
        )
    for name in columns[0]:
        row(name, *(column[name] for column in columns))
    seconds = best([sys.executable, "-c", "from river import anomaly, preprocessing"], 5).seconds
    row("River's import, for comparison", f"{seconds:.2f} s", "")
    state.unlink()
    run = [*run_with(folder), "--group-by", "host", "--state", state]
    once([*run, Data(columns=1, keys=1000).path(folder)])
    seconds = best([*run, Data(rows=10, columns=1, keys=1000).path(folder)], 5).seconds
    row("10 records, loading and saving 1,000 warm single-metric models", "", f"{seconds:.2f} s")


def commands(folder):
    """A million JSON records; scaler + gaussian."""
    data, state, scored = (
        Data(rows=1_000_000).path(folder),
        folder / "fit.yaml",
        folder / "scored.jsonl",
    )
    config, label = ["-c", config_file(folder, "config", SIMPLE)], folder / "windows.csv"
    label.write_text("start,end\n2026-01-05,2026-01-06\n")
    with scored.open("wb") as file:
        once([*ONAD, "run", *config, data], stdout=file)
    heading("command", "s", "MB")
    for name, words in {
        "fit": ["fit", *config, data, "--state", state, "--force"],
        "run --frozen": ["run", data, "--state", state, "--frozen"],
        **{
            f"run --output-format {kind}": ["run", *config, data, "--output-format", kind]
            for kind in ("csv", "parquet")
        },
        "transform": ["transform", *config, data],
        "threshold": ["threshold", scored, "--windows", label],
        "evaluate": ["evaluate", *config, data, "--windows", label],
        "report": ["report", scored, "-o", folder / "page.html"],
        "init": ["init", data],
    }.items():
        cost = best([*ONAD, *words])
        row(f"`{name}`", f"{cost.seconds:.2f}", f"{cost.megabytes:.0f}")
    rows = folder / "labelled.csv"
    if not rows.exists():
        loop = 'for(;n++<1e7;){y=rand()<.05; print rand()+y*rand() "," y}'
        script = 'BEGIN{print "onad_score,label"; ' + loop + "}"
        rows.write_bytes(subprocess.check_output(["awk", script]))
    for name, words in {"--label": ["--label", "label"], "--rate": ["--rate", "0.01"]}.items():
        cost = best([*ONAD, "threshold", rows, *words])
        row(
            f"`threshold {name}`, 10 million scores in CSV",
            f"{cost.seconds:.2f}",
            f"{cost.megabytes:.0f}",
        )


def configs(folder):
    """Each shipped config, on its sample repeated to about 50 MB."""
    heading("config", "records a second", "MB")
    for config in sorted((HERE.parent / "configs").glob("*.yaml")):
        stem = "engines_train" if config.stem == "magnifier" else config.stem
        sample = next((HERE.parent / "sample_data").glob(f"{stem}.*"))
        lines = sample.read_bytes().splitlines(keepends=True)
        header, copies = lines[: sample.suffix == ".csv"], 50_000_000 // sample.stat().st_size
        (folder / "sample").write_bytes(b"".join(header + lines[len(header) :] * copies))
        cost = best([*ONAD, "run", "-c", config.stem, folder / "sample"])
        row(
            f"`{config.stem}`",
            f"{round(len(lines) * copies / cost.seconds, -3):,.0f}",
            f"{cost.megabytes:.0f}",
        )


def api(folder):
    """In process, with no start-up."""
    import pandas as pd

    from onad_cli import Scorer

    records = list(map(orjson.loads, first_lines(Data().path(folder), 300_000)))
    frame = pd.DataFrame(records)
    heading("Python API, records a second", "scaler + gaussian", "no config")
    for name, data, calls in [
        ("numpy array", frame.iloc[:, 2:].to_numpy(), None),
        ("pandas table", frame, None),
        ("list of dicts", records, None),
        ("one dict a call", records[:3000], 3000),
    ]:
        rates = []
        for config in (SIMPLE, None):
            scorer = Scorer(config)
            scorer.process(data[:1000])
            started = time.perf_counter()
            for part in data if calls else [data]:
                scorer.process(part)
            rates.append(f"{round(len(data) / (time.perf_counter() - started), -2):,.0f}")
        row(name, *rates)


def cluster(folder):
    """No config, four files of 500,000 records, 50 keys; local workers of one thread each."""
    words = [*[Data(rows=500_000).path(folder)] * 4, "--group-by", "host"]
    heading("job", "s")
    row("`run`", f"{best([*ONAD, 'run', *words]).seconds:.1f}")
    for workers in (1, 2):
        cost = once([*ONAD, "backfill", *words, "-o", folder / "parts", "--workers", workers])
        shutil.rmtree(folder / "parts")
        row(f"`backfill --workers {workers}`", f"{cost.seconds:.1f}")


SECTIONS = {
    each.__name__: each
    for each in (
        peers,
        shapes,
        scale,
        fleets,
        logs,
        buckets,
        latency,
        commands,
        configs,
        api,
        cluster,
    )
}
SECTIONS["stages"] = stages.main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--folder", type=Path, help="keep the generated inputs (4 GB) here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for section in options.sections or SECTIONS:
            SECTIONS[section](options.folder or Path(scratch))
