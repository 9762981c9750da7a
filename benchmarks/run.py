"""Generate inputs, and print onad's speed and memory beside its peers' as Markdown tables.

Needs GNU time and the `dev` extra; docs/benchmarks.md names the other peers.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import orjson
import stages
from buckets import buckets
from fleets import fleets
from inputs import Data
from logs import logs
from timing import ONAD, SIMPLE, best, config_file, heading, once, pipe_latency, row, side_by_side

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
    json_lines, csv, simple = (
        Data().path(folder),
        Data("csv").path(folder),
        run_with(folder, SIMPLE),
    )
    polars, river = ([sys.executable, HERE / f"{name}_script.py"] for name in ("polars", "river"))
    odd = {
        "nested": Data(nested=True),
        "keys in two orders": Data(dirt="orders"),
        "1% quoted numbers": Data(dirt="quoted"),
        "escapes in text": Data(dirt="escapes"),
    }
    jobs = {
        "JSON": [*simple, json_lines],
        "Polars on JSON": [*polars, json_lines],
        "CSV": [*simple, csv],
        "Polars on CSV": [*polars, csv],
    }
    costs = side_by_side(
        jobs | {name: [*simple, data.path(folder)] for name, data in odd.items()}, 7
    )
    trees = [*ONAD, "run", "-c", config_file(folder, "trees", TREES), json_lines]
    jobs = {"start-up": [*river, Data(rows=10).path(folder)], "trees": trees}
    jobs |= {"tenth": [*river, Data(rows=RIVER_ROWS).path(folder)]}
    costs |= side_by_side(jobs | {"default": [*run_with(folder), json_lines]}, 3)
    start_up, tenth = costs["start-up"].seconds, costs["tenth"]
    seconds = start_up + (tenth.seconds - start_up) * Data.rows / RIVER_ROWS
    costs["River's trees"] = tenth._replace(seconds=seconds)
    heading("job", "s", "MB", "beside", "s", "MB", "times as fast")
    for job, ours, theirs in [
        ("scaler + gaussian, JSON", "JSON", "Polars on JSON"),
        ("the same, CSV", "CSV", "Polars on CSV"),
        *((f"the same, {name}", name, "JSON") for name in odd),
        ("min-max + half-space trees", "trees", "River's trees"),
        ("no config", "default", "River's trees"),
    ]:
        beside = "the first row" if theirs == "JSON" else theirs.removesuffix(f" on {ours}")
        ratio = costs[theirs].seconds / costs[ours].seconds
        row(job, costs[ours], beside, costs[theirs], f"{ratio:.{3 if ratio > 10 else 2}g}")


def features(folder):
    """No config, on 500,000 records of 5 numbers and 20 hosts, through each interface."""
    data = {kind: Data(kind, 500_000, 5, 20, digits=2) for kind in ("jsonl", "csv", "parquet")}
    mute, state = folder / "mute.csv", folder / "features.yaml"
    mute.write_text("start,end,host\n2026-01-02,2026-01-03,host-1*\n")
    run = [*ONAD, "run", "--group-by", "host"]
    heading("with `--group-by host`, s", *data, "a pipe")
    for name, words in {
        "nothing more": [],
        "`--with band`": ["--with", "band"],
        "`--with incident`": ["--with", "incident"],
        "`--only incidents`": ["--only", "incidents"],
        "`--mute`": ["--mute", mute],
        "`--state`": ["--state", state],
        "`--report`": ["--report", folder / "page.html"],
        "`--every 5m`": ["--every", "5m"],
        "`--every 5m --peers`": ["--every", "5m", "--peers"],
        "`--output-format csv`": ["--output-format", "csv"],
        "`--output-format parquet`": ["--output-format", "parquet"],
    }.items():
        commands = [[*run, *words, each.path(folder)] for each in data.values()]
        commands.append(["sh", "-c", 'cat "$0" | "$@"', data["jsonl"].path(folder), *run, *words])
        state.unlink(missing_ok=True)
        row(name, *(f"{best(command).seconds:.1f}" for command in commands))
    for name, kind, dirt in (("a late field", "jsonl", "late"), ("units", "csv", "units")):
        cost = best([*run, replace(data[kind], dirt=dirt).path(folder)])
        row(name, *(f"{cost.seconds:.1f}" * (each == kind) for each in [*data, "pipe"]))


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
        "csv, 17 digits": (Data("csv", million, digits=16), []),
        "jsonl, 1% bad lines": (Data(rows=million, dirt="bad"), []),
        "csv, 1% bad lines": (Data("csv", million, dirt="bad"), []),
        "csv, decimal commas": (Data("csv", million, dirt="comma"), []),
        "jsonl, 50 keys": (Data(rows=million), ["--group-by", "host"]),
    }
    heading("input", "records", "scaler + gaussian, s", "MB", "no config, s", "MB")
    for name, (data, more) in cases.items():
        costs = [best([*run_with(folder, c), data.path(folder), *more]) for c in (SIMPLE, None)]
        row(name, f"{data.rows:,}", *costs)


def scale(folder):
    """Many keys, and long streams; scaler + gaussian unless it says otherwise."""
    heading("job", "s", "MB", "times the first")
    run = run_with(folder, SIMPLE)
    many = Data(keys=10_000).path(folder)
    keyed = ["--group-by", "host"]
    base = None
    for name, words in {
        "2 million records, no keys": [many],
        "the same with 10,000 keys": [many, *keyed],
        "20 million records, no keys": [many] * 10,
        "a million short-lived keys": [Data(keys=1_200_000).path(folder), *keyed],
    }.items():
        cost = best([*run, *words], 1 if len(words) > 3 else 3)
        base = base or cost.seconds
        row(name, cost, f"{cost.seconds / base:.2f}")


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
    data = Data(rows=1_000_000).path(folder)
    state = folder / "fit.yaml"
    scored = folder / "scored.jsonl"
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
        row(f"`{name}`", cost)
    rows = folder / "labelled.csv"
    if not rows.exists():
        loop = 'for(;n++<1e7;){y=rand()<.05; print rand()+y*rand() "," y}'
        script = 'BEGIN{print "onad_score,label"; ' + loop + "}"
        rows.write_bytes(subprocess.check_output(["awk", script]))
    for name, words in {"--label": ["--label", "label"], "--rate": ["--rate", "0.01"]}.items():
        cost = best([*ONAD, "threshold", rows, *words])
        row(
            f"`threshold {name}`, 10 million scores in CSV",
            cost,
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
    import river_script

    from onad_cli import Scorer

    records = list(map(orjson.loads, first_lines(Data().path(folder), 300_000)))
    frame = pd.DataFrame(records)
    heading("Python API, records a second", "scaler + gaussian", "min-max + trees", "no config")
    for name, data, is_split in [
        ("numpy array", frame.iloc[:, 2:].to_numpy(), False),
        ("pandas table", frame, False),
        ("list of dicts", records, False),
        ("one dict a call", records[:10_000], True),
    ]:
        rates = []
        for config in (SIMPLE, TREES, None):
            scorer = Scorer(config)
            scorer.process(data[:1000])
            rates.append(rate(scorer.process, data if is_split else [data], len(data)))
        row(name, *rates)
    row("River, one dict a call", "", rate(river_script.scorer(), records[:10_000], 10_000), "")


def rate(call, parts, records):
    started = time.perf_counter()
    for part in parts:
        call(part)
    return f"{round(records / (time.perf_counter() - started), -2):,.0f}"


def cluster(folder):
    """No config, four files of 500,000 records, 50 keys; local workers of one thread each."""
    words = [*[Data(rows=500_000).path(folder)] * 4, "--group-by", "host"]
    fresh = ["sh", "-c", 'rm -rf "$0"; "$@" -o "$0"', folder / "parts", *ONAD, "backfill", *words]
    jobs = {f"`backfill --workers {count}`": [*fresh, "--workers", count] for count in (1, 2)}
    heading("job", "s")
    for name, cost in side_by_side({"`run`": [*ONAD, "run", *words]} | jobs, 3).items():
        row(name, f"{cost.seconds:.1f}")


SECTIONS = {
    each.__name__: each
    for each in (
        peers,
        features,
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
    if options.folder:
        options.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for section in options.sections or SECTIONS:
            SECTIONS[section](options.folder or Path(scratch))
