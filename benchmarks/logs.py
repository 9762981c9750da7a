"""Logs, all generated: templates beside drain3, and access logs beside DuckDB and Polars."""

import sys

import numpy as np
from timing import ONAD, best, heading, once, row

LINES, DRAIN_LINES = 2_000_000, 200_000
ACCESS = (
    r'^(\S+) \S+ (\S+) \[([^\]]+)\] "(\S+) (\S+) ([^"]+)" (\d+) (\d+) "([^"]*)" "([^"]*)" (\S+)'
)
FIELDS = "client user time method path protocol status bytes referer agent request_time"
DRAIN = """import sys
from drain3 import TemplateMiner
miner = TemplateMiner()
for line in open(sys.argv[1]):
    miner.add_log_message(line)"""
POLARS = r"""import sys, polars as pl
path, pattern, *names = sys.argv[1:]
fields = pl.col("line").str.extract_groups(pattern).struct.rename_fields(names).struct.unnest()
lines = pl.scan_csv(path, has_header=False, separator="\x01", quote_char=None, new_columns=["line"])
types = {"status": int, "bytes": int, "request_time": float}
lines.select(fields).cast(types).sink_ndjson(sys.stdout.buffer)"""
DUCKDB = r"""import sys, duckdb
path, pattern, *names = sys.argv[1:]
how = "header=false, delim='\x01', quote='', auto_detect=false"
lines = f"read_csv('{path}', columns={{'line': 'VARCHAR'}}, {how})"
fields = f"SELECT unnest(regexp_extract(line, '{pattern}', {names})) FROM {lines}"
duckdb.sql(f"COPY ({fields}) TO '/dev/stdout' (FORMAT json, USE_TMP_FILE false)")"""


def _messages(rng):
    words = ["".join(rng.choice(list("ghiklmnoprstuw"), rng.integers(3, 9))) for _ in range(400)]
    kinds = [
        " ".join(rng.choice([*words, *["{0}", "10.0.{1}.7"] * 50], rng.integers(5, 14)))
        for _ in range(200)
    ]
    chosen = np.minimum(rng.zipf(1.3, LINES), len(kinds)) - 1
    return [
        kinds[kind].format(number, number % 256)
        for kind, number in zip(
            chosen.tolist(), rng.integers(1 << 20, size=LINES).tolist(), strict=True
        )
    ]


def _lines(kind):
    rng = np.random.default_rng(1)
    times = (np.datetime64("2026-01-01T00:00:00") + np.arange(LINES) // 20).astype(str).tolist()
    if kind in ("apache", "columns"):
        numbers = zip(times, rng.integers(1, 9999, (LINES, 2)).tolist(), strict=True)
        if kind == "columns":
            return [
                " r  free  cache  us",
                *(f" {a % 4} {a:5} {b:6} {b % 90:3}" for _, (a, b) in numbers),
            ]
        paths = ["/", "/search?q={}", "/products/{}/reviews", "/static/app.js", "/api/orders/{}"]
        agent = "Mozilla/5.0 (X11; Linux x86_64; rv:148.0) Gecko/20100101 Firefox/148.0"
        return [
            f"10.1.{a % 256}.{b % 256} - - [{t[8:10]}/Jan/2026:{t[11:]} +0000] "
            f'"GET {paths[a % 5].format(b)} HTTP/1.1" '
            f'{404 if b % 30 == 0 else 200} {a} "https://shop.example/" "{agent}" 0.{b:04}'
            for t, (a, b) in numbers
        ]
    form = {
        "text": "{} INFO {}",
        "syslog": "{}+00:00 web-1 app[412]: {}",
        "logfmt": 'time={}Z level=info msg="{}" took=1.{}ms',
    }[kind]
    return list(map(form.format, times, _messages(rng), rng.integers(999, size=LINES).tolist()))


def log_file(folder, kind):
    if not (path := folder / f"{kind}.log").exists():
        path.write_text("\n".join([*_lines(kind), ""]))
    return path


def logs(folder):
    """Two million lines, with no config. drain3 gets a tenth, and its time is scaled."""
    heading("job", "onad, s", "MB", "peer", "peer, s", "ratio")

    def add(job, words, peer="", seconds=0.0):
        cost = best([*ONAD, "run", *words], 3)
        beside = (f"{seconds:.1f}", f"{seconds / cost.seconds:.1f}") if peer else ("", "")
        row(job, cost, peer, *beside)

    text, part = log_file(folder, "text"), folder / "part.log"
    lines = text.read_text().splitlines(keepends=True)[:DRAIN_LINES]
    part.write_text("".join(line.split(" ", 2)[2] for line in lines))
    start_up = best([sys.executable, "-c", DRAIN, "/dev/null"]).seconds
    drain = (
        start_up
        + (once([sys.executable, "-c", DRAIN, part]).seconds - start_up) * LINES / DRAIN_LINES
    )
    add("text, `--with template`", [text, "--with", "template"], "drain3, messages alone", drain)
    access = log_file(folder, "apache")
    peers = {
        name: best([sys.executable, "-c", script, access, ACCESS, *FIELDS.split()]).seconds
        for name, script in (("Polars", POLARS), ("DuckDB", DUCKDB))
    }
    fastest = min(peers, key=peers.get)
    add(
        "access log",
        [access],
        f"{fastest}, the faster of it and {max(peers, key=peers.get)}",
        peers[fastest],
    )
    add("the same, by `--pattern`", [access, "--pattern", r'" (?P<status>\d+) (?P<bytes>\d+) '])
    for kind in ("syslog", "logfmt", "columns"):
        add(kind, [log_file(folder, kind)])
