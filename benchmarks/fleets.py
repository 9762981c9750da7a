"""Many series: Prometheus text, Telegraf's lines, and large states. All inputs are generated."""

import subprocess
import sys
import time

import numpy as np
from timing import ONAD, best, environment, heading, once, row

PEER = """import sys
from prometheus_client.parser import text_fd_to_metric_families
print(sum(len(family.samples) for family in text_fd_to_metric_families(open(sys.argv[1]))))"""
FIELDS = 8


def scrapes(folder, series, count, first=0):
    """Twenty series a family; every other family is a counter."""
    path, rng = folder / f"{series}-{first}-{count}.prom", np.random.default_rng(first)
    if path.exists():
        return path
    names = [f'app_metric{at // 20}{{host="web-{at % 20}",zone="west"}}' for at in range(series)]
    is_counter = np.arange(series) // 20 % 2
    for at in range(0, series, 20):
        kind = "counter" if is_counter[at] else "gauge"
        names[at] = f"# TYPE app_metric{at // 20} {kind}\n{names[at]}"
    with path.open("w") as file:
        for at in range(first, first + count):
            values = (100 + is_counter * 50 * at + rng.normal(size=series)).round(3).tolist()
            end = f" {1_767_225_600_000 + 60_000 * at}\n"
            file.writelines(f"{n} {v}{end}" for n, v in zip(names, values, strict=True))
    return path


def points(folder, hosts, count):
    path, rng = folder / f"{hosts}-{count}.influx", np.random.default_rng(0)
    line = "cpu,host=web-{} " + ",".join(f"m{at}={{}}" for at in range(FIELDS)) + " {}\n"
    with path.open("w") as file:
        for at in range(count):
            rows = enumerate(rng.normal(50, 2, (hosts, FIELDS)).round(3).tolist())
            file.writelines(
                line.format(h, *own, (1_767_225_600 + 60 * at) * 10**9) for h, own in rows
            )
    return path


def longest_wait(command, lines, seconds):
    """For a line through a live pipe."""
    pipes, longest = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}, 0.0
    with subprocess.Popen(list(map(str, command)), env=environment(), **pipes) as process:
        until = None
        for line in lines:
            started = time.perf_counter()
            process.stdin.write(line)
            while not process.stdout.read(1 << 20).endswith(b"\n"):
                pass
            longest = max(longest, time.perf_counter() - started) if until else 0.0
            if started > (until := until or time.perf_counter() + seconds):
                break
        process.kill()
    return longest


def fleets(folder):
    run, state = [*ONAD, "run"], folder / "fleet.yaml"
    heading("job", "s", "MB", "beside")

    def add(job, cost, beside=""):
        row(job, cost, beside)

    text = scrapes(folder, 2000, 1000)
    cost, peer = best([*run, text]), once([sys.executable, "-c", PEER, text]).seconds
    add(
        "2 million samples of 2,000 series",
        cost,
        f"{peer / cost.seconds:.1f} times `prometheus_client`'s parser",
    )
    state.unlink(missing_ok=True)
    once([*run, text, "--state", state, "--only", "alerts"])
    bare = best([*run, scrapes(folder, 20, 1)], 5).seconds
    words = ("--state", state, "--only", "alerts")
    cost = min(once([*run, scrapes(folder, 2000, 1, 1000 + at), *words]) for at in range(5))
    add("one more scrape, with their state", cost, f"{cost.seconds / bare:.1f} times a start-up")
    with (folder / "export.yaml").open("wb") as file:
        add("`state export` of that 65 MB model", once([*ONAD, "state", "export", state], file))
    for name, more in {
        "import": [folder / "export.yaml", "--state", state, "--force"],
        "show": [state],
        "diff": [state, state],
    }.items():
        add(f"`state {name}`", once([*ONAD, "state", name, *more]))
    add("10,000 hosts of 8 metrics, 40 lines each", once([*run, points(folder, 10_000, 40)]))
    state.unlink()
    add("50,000 series, 35 scrapes, and a save", once([*run, scrapes(folder, 50_000, 35), *words]))
    lines = scrapes(folder, 50_000, 1, 35).read_bytes().splitlines(keepends=True)
    samples = (line for line in lines if not line.startswith(b"#"))
    wait = longest_wait([*run, "--state", state, "--checkpoint-every", "1s"], samples, 8)
    row("the longest that their checkpoints hold up a live pipe", f"{wait:.2f}", "", "")
