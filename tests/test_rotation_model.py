"""A seeded model of all that happens to a log, against one promise: each line once and in order, or
a notice that names what was lost. For a longer search: ONAD_EXAMPLES=2000 pytest THIS_FILE
"""

import bz2
import gzip
import json
import lzma
import os
import random
import shutil
import time
from datetime import date, timedelta

import pytest
import zstandard
from harness import GAUSSIAN, KILLED, forked, save_config

SEEDS = int(os.environ.get("ONAD_EXAMPLES", "40"))
PACKERS = {
    ".gz": gzip.compress,
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
    ".zst": zstandard.compress,
}
# The name of the file of rotation `n`, which was `age` rotations ago.
NAMINGS = {
    "numbered": lambda n, age, day: f"app.log.{age + 1}",
    "numbered inside": lambda n, age, day: f"app.{age + 1}.log",
    "numbered upwards": lambda n, age, day: f"app.log.2027-01-02.{n}",
    "dated": lambda n, age, day: f"app.log-{day:%Y%m%d}",
    "dated with dots": lambda n, age, day: f"app.log-{day:%Y.%m.%d}",
    "day first": lambda n, age, day: f"app-{day:%d-%m-%Y}.log",
}


class World:
    def __init__(self, folder, seed):
        self.rng = rng = random.Random(seed)
        self.folder, self.log, self.out = folder, folder / "app.log", folder / "out"
        self.naming, self.is_csv = NAMINGS[rng.choice(sorted(NAMINGS))], rng.random() < 0.3
        self.old = folder / "old" if rng.random() < 0.3 else folder
        self.names = rng.choice(["log", "pattern", "folder"])
        self.loses = rng.random() < 0.3
        self.padding = "x" * rng.choice([0, 0, 150])
        self.config = save_config(folder, GAUSSIAN | {"input": {"features": ["v"]}})
        self.rotated, self.outputs, self.history = [], [], []
        self.lines, self.half, self.target, self.clock = 0, b"", self.log, time.time()
        self.in_log, self.destroyed, self.notices = [], set(), ""
        self.old.mkdir(exist_ok=True)
        self.new_log()

    def touch(self, path):
        self.clock += 2
        os.utime(path, (self.clock, self.clock))

    def append(self, data):
        with self.target.open("ab") as file:
            file.write(data)
        self.touch(self.target)

    def new_log(self):
        self.target, self.in_log = self.log, []
        self.log.write_bytes(b"")
        self.append(b"id,v,note\n" * self.is_csv)

    def write(self, leaves_half=False):
        data, self.half = self.half, b""
        for _ in range(self.rng.choice([1, 3, 40])):
            value = round(self.rng.gauss(0, 1), 3)
            record = {"id": self.lines, "v": value, "note": self.padding}
            line = ",".join(map(str, record.values())) if self.is_csv else json.dumps(record)
            data += f"{line}\n".encode()
            self.in_log.append(self.lines)
            self.lines += 1
        cut = len(data) - leaves_half * self.rng.choice([1, 4])
        self.append(data[:cut])
        self.half = data[cut:]

    def half_write(self):
        self.write(leaves_half=True)

    def finish_line(self):
        if self.half:
            self.append(self.half)
        self.half = b""

    def next_name(self):
        """Shift the older files, as their naming asks."""
        count = len(self.rotated)

        def path(n):
            return self.old / self.naming(n, count - n, date(2026, 12, 20) + timedelta(n))

        for n, (old, packing, ids) in enumerate(self.rotated):
            if old:
                self.rotated[n] = old.rename(f"{path(n)}{packing}"), packing, ids
        self.rotated.append((path(count), "", self.in_log))
        return path(count)

    def rename(self):
        """The writer carries on in the old file for a while."""
        self.target = self.log.rename(self.next_name())
        for step in self.rng.sample([self.run, self.kill, self.write], self.rng.randrange(3)):
            step()
        self.finish_line()
        self.new_log()

    def copy_and_truncate(self):
        self.finish_line()
        whole, copy = self.log.read_bytes(), self.next_name()
        for size in (len(whole) // 2, len(whole)):
            copy.write_bytes(whole[:size])
            self.touch(copy)
            self.rng.choice([self.run, self.kill, self.wait, self.wait])()
        self.new_log()

    def compress(self):
        plain = [n for n, (path, packing, _) in enumerate(self.rotated) if path and not packing]
        if plain:
            (path, _, ids), packing = self.rotated[plain[0]], self.rng.choice(sorted(PACKERS))
            data, packed = PACKERS[packing](path.read_bytes()), path.with_name(path.name + packing)
            for size in (len(data) // 2, len(data)):
                packed.write_bytes(data[:size])
                self.rng.choice([self.run, self.wait, self.wait])()
            shutil.copystat(path, packed)
            path.unlink()
            self.rotated[plain[0]] = packed, packing, ids

    def copy(self):
        """Someone keeps a copy. A run comes before its original is gone."""
        self.touch(shutil.copy(self.log, self.folder / "app.log.old"))
        if self.loses:
            self.run()

    def remove_oldest(self):
        left = [n for n, (path, _, _) in enumerate(self.rotated) if path]
        if left:
            if not self.loses:
                self.run()
            path, _, ids = self.rotated[left[0]]
            path.unlink()
            self.rotated[left[0]] = None, "", []
            self.destroyed |= set(ids)

    def rotate_output(self):
        if self.out.exists():
            style = self.rng.choice(["rename", "copy", "gzip"])
            self.outputs.append(self.folder / f"out.{len(self.outputs)}{'.gz' * (style == 'gzip')}")
            if style == "rename":
                self.out.rename(self.outputs[-1])
            else:
                data = self.out.read_bytes()
                self.outputs[-1].write_bytes(gzip.compress(data) if style == "gzip" else data)
                self.out.unlink() if style == "gzip" else self.out.write_bytes(b"")

    def wait(self):
        pass

    def run(self, dies_at=None):
        names = {
            "log": [self.log],
            "pattern": sorted(self.folder.glob("app.log*")) or [self.folder / "app.log*"],
            "folder": [self.log, self.old],
        }[self.names]
        state = self.folder / "app.log.state"
        words = ("-c", self.config, "--state", state, "-o", self.out, "--checkpoint-every", "20")
        status, _, said = forked("run", "--new-only", *names, *words, dies_at=dies_at)
        self.history.append(f"-> {status} {said}")
        assert status in (0, KILLED), self.history
        self.notices += said

    def kill(self):
        self.run(dies_at=self.rng.randrange(4, 18))

    def written(self):
        """A kill may leave half a line at the end of a file that is then rotated."""
        ids = []
        for path in filter(os.path.exists, [*self.outputs, self.out]):
            data = path.read_bytes()
            *lines, torn = (gzip.decompress(data) if path.suffix == ".gz" else data).split(b"\n")
            assert not torn or path != self.out
            if self.is_csv and lines:
                assert lines.pop(0).startswith(b"id,v,note,onad_score")
            ids += [int(x.split(b",")[0]) if self.is_csv else json.loads(x)["id"] for x in lines]
        return ids


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_line_once_and_in_order_or_a_notice(tmp_path, seed, kernels):
    world = World(tmp_path, seed)
    rng, steps = world.rng, {"write": 5, "half_write": 2, "run": 3, "kill": 4, "rename": 3}
    steps |= {
        "copy_and_truncate": 2,
        "compress": 2,
        "copy": 1,
        "remove_oldest": 1,
        "rotate_output": 2,
    }
    world.write()
    world.run(dies_at=rng.choice([None, 5, 6, 7, 8]))
    for step in rng.choices(list(steps), list(steps.values()), k=25):
        world.history.append(step)
        getattr(world, step)()
    world.finish_line()
    world.run()
    ids, story = world.written(), "\n".join(world.history)
    missing = set(range(world.lines)) - set(ids)
    assert missing <= world.destroyed, story
    assert "are lost" in world.notices or not missing, story
    assert ids == sorted(set(ids)) or "twice" in world.notices, story
    assert world.loses or not world.notices, story
