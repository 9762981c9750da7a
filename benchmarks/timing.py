"""Timing whole processes."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import yaml

ONAD = [sys.executable, "-m", "onad_cli"]
SIMPLE = {"transformers": ["standard_scaler"], "detector": "gaussian"}
_UNSET = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} | {self.megabytes:.0f}"


def environment(**more):
    return {name: value for name, value in os.environ.items() if name not in _UNSET} | more


def once(command, stdout=subprocess.DEVNULL, **variables):
    # Through GNU time: a child of this process would start with this one's peak memory.
    started, words = time.perf_counter(), ["/usr/bin/time", "-f", "%M", *map(str, command)]
    done = subprocess.run(
        words, stdout=stdout, stderr=subprocess.PIPE, env=environment(**variables)
    )
    if done.returncode not in (0, 65):
        raise RuntimeError(done.stderr.decode())
    return Cost(time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024)


def best(command, repeats=2):
    """The first run also compiles, and fills the page cache."""
    return min(once(command) for _ in range(repeats))


def side_by_side(commands, repeats=5):
    """The best of each. They take turns, so that a slow spell of the machine meets them all."""
    rounds = [[once(command) for command in commands.values()] for _ in range(repeats)]
    return dict(zip(commands, map(min, zip(*rounds, strict=True)), strict=True))


def config_file(folder, name, config):
    path = Path(folder, f"{name}.yaml")
    path.write_text(yaml.safe_dump(config))
    return path


def pipe_latency(command, lines):
    """The median seconds from a line in to its line out, once all is loaded."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    delays = []
    with subprocess.Popen(list(map(str, command)), env=environment(), **pipes) as process:
        for line in lines:
            started = time.perf_counter()
            process.stdin.write(line)
            while not process.stdout.read(1 << 20).endswith(b"\n"):
                pass
            delays.append(time.perf_counter() - started)
    return statistics.median(delays[100:])


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
