"""Kill `onad run --new-only -o` again and again while its log grows and rotates.

At the end, the output and the model must equal those of one undisturbed run. It needs
logrotate.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

STYLES = ("create", "copytruncate")


@dataclass
class Outcome:
    kills: int = 0
    kills_after_output: int = 0
    kills_inside_save: int = 0
    kills_before_any_save: int = 0
    overlaps: int = 0
    rotations: int = 0
    records: int = 0
    is_exact: bool = False


class Writer:
    """Appends lines, at times half of one, and has logrotate rotate them."""

    def __init__(self, log, rng):
        self.log, self.rng = log, rng
        self.lines, self.unwritten, self.rotations = [], "", 0
        self.delays = rng.random() < 0.5
        log.touch()

    def append(self, whole=False):
        for _ in range(self.rng.randrange(1, 300)):
            value = self.rng.gauss(0, 1) + 40 * (self.rng.random() < 0.002)
            record = {"id": len(self.lines), "host": self.rng.choice("abc"), "v": round(value, 3)}
            self.lines.append(json.dumps(record) + "\n")
            self.unwritten += self.lines[-1]
        size = len(self.unwritten) - (0 if whole else self.rng.choice([0, 1, 9]))
        with self.log.open("a") as file:
            file.write(self.unwritten[:size])
        self.unwritten = self.unwritten[size:]

    def rotate(self):
        self.append(whole=True)
        self.rotations += 1
        style = self.rng.choice(STYLES) + "\ndelaycompress" * self.delays
        config = self.log.with_name("logrotate.conf")
        config.write_text(f"{self.log} {{\nrotate 9999\ncompress\n{style}\n}}\n")
        config.chmod(0o644)
        status = self.log.with_name("logrotate.status")
        subprocess.run(["logrotate", "-f", "-s", status, config], check=True)


def size_of(path):
    return path.stat().st_size if path.exists() else 0


def model_in(state):
    content = yaml.safe_load(state.read_text())
    return content["arrays"], content["counters"]


def torture(onad, folder, kills, seed):
    rng, outcome = random.Random(seed), Outcome()
    log, state, out = folder / "app.log", folder / "state.yaml", folder / "out.jsonl"
    saving = folder / ".state.yaml.tmp"
    writer, run = Writer(log, rng), [*onad, "run", "--group-by", "host", "--state"]
    command = [*run, state, "--new-only", log, "-o", out, "--checkpoint-every", "150"]
    for _ in range(200):
        writer.append()
    # The first run dies as its output begins, and its log is rotated before the next.
    with subprocess.Popen(command[:-2]) as first:
        while not size_of(out) and first.poll() is None:
            time.sleep(0.001)
        first.kill()
    outcome.kills_before_any_save = int(not state.exists())
    writer.rotate()
    while outcome.kills < kills:
        writer.append()
        before, aim = size_of(out), rng.choice(["any time", "output", "save"])
        deadline = time.monotonic() + (rng.uniform(0, 0.5) if aim == "any time" else 60)
        count = 1 + (rng.random() < 0.2)
        processes = [subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(count)]
        disturb_at, was_clean = time.monotonic() + rng.uniform(0, 0.35), False
        while time.monotonic() < deadline and any(p.poll() is None for p in processes):
            if time.monotonic() > disturb_at:
                disturb_at = deadline
                (writer.rotate if rng.random() < 0.15 else writer.append)()
            was_clean |= not saving.exists()
            if size_of(out) != before if aim == "output" else was_clean and saving.exists():
                break
        for process in processes:
            process.kill()
            errors = process.communicate()[1].decode()
            if process.returncode not in (0, 75, -9) or (errors and "in use" not in errors):
                raise RuntimeError(f"status {process.returncode}: {errors}")
            outcome.overlaps += process.returncode == 75
        if any(process.returncode == -9 for process in processes):
            outcome.kills += 1
            outcome.kills_after_output += size_of(out) != before
            outcome.kills_inside_save += was_clean and saving.exists()
    writer.append(whole=True)
    subprocess.run(command, check=True)
    everything = "".join(writer.lines).encode()
    clean = subprocess.check_output([*run, folder / "clean.yaml"], input=everything)
    outcome.rotations, outcome.records = writer.rotations, len(writer.lines)
    is_same_model = model_in(state) == model_in(folder / "clean.yaml")
    outcome.is_exact = out.read_bytes() == clean and is_same_model
    return outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = torture([sys.executable, "-m", "onad_cli"], Path(scratch), **vars(options))
    print(result)
    sys.exit(not result.is_exact)
