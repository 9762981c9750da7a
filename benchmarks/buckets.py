"""Buckets beside Polars and DuckDB: the count, mean and p95 by minute of generated records."""

import sys

import numpy as np
from timing import ONAD, best, heading, row

KEYS, SECONDS = 100, 100_000
POLARS = """import sys, polars as pl
ms, records = pl.col("ms"), pl.scan_csv(sys.argv[1], try_parse_dates=True)
minutes = records.group_by_dynamic("time", every="1m", group_by="host")
minutes.agg(pl.len(), ms.mean().alias("mean"), ms.quantile(0.95)).sink_csv(sys.stdout.buffer)"""
DUCKDB = """import sys, duckdb
measures = "time_bucket(INTERVAL 1 MINUTE, time), host, count(*), avg(ms), quantile_disc(ms, 0.95)"
query = f"SELECT {measures} FROM '{sys.argv[1]}' GROUP BY ALL"
duckdb.sql(f"COPY ({query}) TO '/dev/stdout' (USE_TMP_FILE false)")"""


def requests(folder):
    """Each key has a record a second."""
    if not (path := folder / "requests.csv").exists():
        rng = np.random.default_rng(0)
        times = np.datetime64("2026-01-01T00:00:00") + np.arange(SECONDS)
        with path.open("w") as file:
            file.write("time,host,ms\n")
            for time in times.astype(str).tolist():
                values = enumerate(rng.lognormal(4, 0.5, KEYS).round(2).tolist())
                file.write("".join([f"{time}Z,web-{host},{ms}\n" for host, ms in values]))
    return path


def buckets(folder):
    path, words = requests(folder), ["--every", "1m", "--group-by", "host"]
    heading("job", "s", "MB")
    jobs = {
        "onad, with scoring": [*ONAD, "run", path, *words, "--measure", "count,mean:ms,p95:ms"],
        "the same with `--peers`": [*ONAD, "run", path, *words, "--peers"],
        "Polars": [sys.executable, "-c", POLARS, path],
        "DuckDB": [sys.executable, "-c", DUCKDB, path],
    }
    for name, command in jobs.items():
        cost = best(command, 3)
        row(name, cost)
