"""`--new-only` and `-o`: every record once, whatever happens to the files."""

import gzip
import shutil

import pytest
from harness import COMMAND, onad, parse_csv, parse_jsonl, start
from torture import torture


class Log:
    def __init__(self, folder, name="app.log"):
        self.path, self.state, self.written = folder / name, folder / "state.yaml", 0
        self.path.touch()

    def add(self, count, path=None):
        with (path or self.path).open("a") as file:
            for n in range(self.written, self.written + count):
                is_csv = self.path.suffix == ".csv"
                file.write(f"{n},{n * 7 % 11}\n" if is_csv else f'{{"id":{n},"v":{n * 7 % 11}}}\n')
        self.written += count

    def rotate(self, suffix):
        target = self.path.with_name(self.path.name + suffix)
        if suffix.endswith(".gz"):
            target.write_bytes(gzip.compress(self.path.read_bytes()))
            self.path.unlink()
        else:
            self.path.rename(target)
        self.path.touch()
        return target

    def run(self, *more, notice=""):
        done = onad("run", "--state", self.state, "--new-only", *(more or [self.path]))
        assert notice in done.err if notice else done.err == ""
        parse = parse_csv if self.path.suffix == ".csv" else parse_jsonl
        return [int(record["id"]) for record in parse(done.out)]


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path)
    log.add(40)
    assert log.run() == list(range(40))
    return log


def test_only_whole_new_lines_are_read(log):
    assert log.run() == []
    log.add(2)
    with log.path.open("a") as file:
        file.write('{"id":42,')
        file.flush()
        assert log.run() == [40, 41]
        file.write('"v":1}\n')
    assert log.run() == [42]


@pytest.mark.parametrize("suffix", [".1", ".1.gz", "-20270102", ".2027-01-02.gz", ".bak"])
def test_a_rotated_file_is_finished_first(log, suffix):
    log.add(5)
    log.rotate(suffix)
    log.add(100)
    assert log.run() == list(range(40, 145))
    assert log.run() == []


def test_several_rotations_and_a_late_writer(log):
    log.add(5)
    log.rotate(".2.gz")
    log.add(5)
    old = log.rotate(".1")
    log.add(5)
    assert log.run() == list(range(40, 55))
    log.add(2, old)
    assert log.run() == [55, 56]


def test_copytruncate_also_when_caught_halfway(log):
    log.add(5)
    shutil.copy(log.path, f"{log.path}.1")
    assert log.run() == list(range(40, 45))
    log.path.write_text("")
    log.add(60)
    assert log.run() == list(range(45, 105))


def test_lost_lines_are_reported(log):
    log.path.write_text("")
    log.add(3)
    assert log.run(notice="lost") == [40, 41, 42]


def test_old_rotations_are_left_alone_but_an_empty_log_loses_nothing(tmp_path):
    log = Log(tmp_path)
    log.add(5)
    old = log.rotate(".1")
    assert log.run() == []
    log.add(5)
    old.rename(tmp_path / "app.log.2")
    log.rotate(".1")
    assert log.run() == list(range(5, 10))


def test_a_glob_that_gains_and_renames_files(log):
    other = log.path.with_name("other.log")
    log.add(3, other)
    assert log.run(log.path, other) == [40, 41, 42]
    log.add(1)
    rotated = log.rotate(".1")
    log.add(1)
    assert log.run(log.path, rotated, other) == [43, 44]


def test_csv_headers(tmp_path):
    log, out = Log(tmp_path, "app.csv"), tmp_path / "out.csv"
    log.path.write_text("id,v\n")
    for change in (lambda: None, lambda: None, lambda: log.rotate(".1")):
        change()
        log.add(20)
        log.run(log.path, "-o", out)
    log.rotate(".0")
    log.path.write_text("v,id\n3,60\n")
    log.run(log.path, "-o", out)
    assert [int(row["id"]) for row in parse_csv(out.read_text())] == list(range(61))


def test_records_from_a_pipe_are_never_taken_back(tmp_path):
    words = ("run", "--state", tmp_path / "s", "-o", tmp_path / "out")
    with start(*words) as process:
        process.stdin.write(b'{"id":1,"v":1}\n')
        while not ((tmp_path / "out").exists() and (tmp_path / "out").stat().st_size):
            assert process.poll() is None
        process.kill()
    onad(*words, input='{"id":2,"v":1}\n')
    assert [record["id"] for record in parse_jsonl((tmp_path / "out").read_text())] == [1, 2]


def test_kills_at_random_moments_lose_nothing(tmp_path):
    outcome = torture(COMMAND, tmp_path, kills=15, seed=1)
    assert outcome.is_exact
    assert outcome.kills_after_output
