"""`-o` with a state: what a kill, or a rotation of the output, leaves behind."""

import gzip
import os

import pandas as pd
import pytest
from harness import (
    COMMAND,
    KILLED,
    forked,
    jsonl,
    needs,
    noise,
    onad,
    parse_jsonl,
    start,
    table,
    wait_until,
)
from torture import torture

pytestmark = pytest.mark.usefixtures("kernels")


def records(first, last):
    return jsonl(table(noise(last - first, seed=first), id=list(range(first, last))))


def ids_in(*paths):
    texts = (
        gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths
    )
    return [r["id"] for text in texts for r in parse_jsonl(text[: text.rfind(b"\n") + 1])]


class Job:
    def __init__(self, folder):
        self.log, self.out = folder / "app.log", folder / "out.jsonl"
        self.words = ("run", "--state", folder / "state", "-o", self.out, "--new-only")

    def add(self, first, last, path=None):
        with (path or self.log).open("ab") as file:
            file.write(records(first, last))

    def run(self, *more):
        status, _, said = forked(*self.words, self.log, *more)
        assert status == 0, said
        return said

    def kill_in_output(self, *more, records=1):
        """At the first step that leaves so many more records in the output."""
        before = len(ids_in(self.out)) if self.out.exists() else 0
        for step in range(99):
            assert forked(*self.words, self.log, *more, dies_at=step)[0] == KILLED
            if self.out.exists() and len(ids_in(self.out)) >= before + records:
                break
        return ids_in(self.out)


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    job.add(0, 100)
    assert job.run() == ""
    return job


def test_a_first_run_is_killed_and_its_log_rotated(tmp_path):
    job = Job(tmp_path)
    job.add(0, 20_000)
    assert 0 < len(job.kill_in_output()) < 20_000
    job.log.rename(f"{job.log}.1")
    job.add(20_000, 20_100)
    assert job.run() == ""
    assert ids_in(job.out) == list(range(20_100))


def test_output_whose_input_is_gone_stays(job):
    job.add(100, 5000)
    written = job.kill_in_output()
    job.log.unlink()
    job.add(5000, 5010)
    assert "are lost" in job.run()
    assert ids_in(job.out) == [*written, *range(5000, 5010)]
    assert job.run() == ""


def test_logs_that_grew_since_the_kill_are_read_again_in_the_same_order(job):
    other = job.log.with_name("other.log")
    job.add(100, 110)
    job.add(110, 200, other)
    job.kill_in_output(other, records=20)
    job.add(200, 210)
    assert job.run(other) == ""
    assert ids_in(job.out) == list(range(210))


@pytest.mark.parametrize("style", ["rename", "gzip", "copytruncate"])
def test_output_that_was_rotated_after_a_kill_is_found(job, style):
    job.add(100, 5000)
    job.kill_in_output()
    old = job.out.with_name("out.jsonl.1" + ".gz" * (style == "gzip"))
    if style == "rename":
        job.out.rename(old)
    else:
        old.write_bytes((gzip.compress if style == "gzip" else bytes)(job.out.read_bytes()))
        job.out.unlink() if style == "gzip" else job.out.write_bytes(b"")
    assert job.run() == ""
    assert ids_in(old, job.out) == list(range(5000))


def test_output_that_is_out_of_sight_is_named_with_the_records_that_may_repeat(job):
    job.add(100, 5000)
    job.kill_in_output()
    job.out.unlink()
    assert f"records of {job.log} from line 101 may now be in both" in job.run()
    assert ids_in(job.out) == list(range(100, 5000))


def test_an_edit_of_the_state_after_a_kill_repeats_nothing(job):
    job.add(100, 5000)
    job.kill_in_output()
    scored = jsonl([{"onad_score": 1e9}])
    onad("threshold", "--state", job.words[2], "--rate", "0", "--write", input=scored)
    said = job.run()
    assert ids_in(job.out) == list(range(5000)) or "from line 101 may now be there twice" in said


@pytest.mark.parametrize("style", ["rename", "truncate"])
def test_a_live_run_follows_the_rotation_of_its_output(tmp_path, style):
    out, old = tmp_path / "out.csv", tmp_path / "out.csv.1"
    with start("run", "-o", out) as process:
        process.stdin.write(b"id,v\n1,1\n2,2\n")
        wait_until(lambda: out.exists() and out.read_text().count("\n") == 3)
        out.rename(old) if style == "rename" else os.truncate(out, 0)
        process.stdin.write(b"3,3\n")
        process.stdin.close()
        assert process.wait() == 0
    assert pd.read_csv(out).id.tolist() == [3]


def test_parquet_is_whole_before_the_state_is_saved(tmp_path):
    out, state = tmp_path / "x.parquet", tmp_path / "state"
    words = ("run", "--state", state, "-o", out)
    with start(*words, "--checkpoint-every", "10", "--metrics", tmp_path / "m.prom") as process:
        process.stdin.write(records(0, 100))
        wait_until((tmp_path / "m.prom").exists)
        process.kill()
    assert not state.exists()
    onad(*words, input=records(0, 100))
    assert len(pd.read_parquet(out)) == 100


def test_parquet_that_a_kill_left_unreadable_is_begun_again(tmp_path):
    (tmp_path / "in").write_bytes(records(0, 100))
    words = ("run", tmp_path / "in", "--state", tmp_path / "state", "-o", tmp_path / "x.parquet")
    assert forked(*words, dies_at=6)[0] == KILLED
    assert (tmp_path / "x.parquet").stat().st_size
    onad(*words)
    assert len(pd.read_parquet(tmp_path / "x.parquet")) == 100


def test_records_from_a_pipe_are_never_taken_back(tmp_path):
    words = ("run", "--state", tmp_path / "s", "-o", tmp_path / "out")
    with start(*words) as process:
        process.stdin.write(b'{"id":1,"v":1}\n')
        while not ((tmp_path / "out").exists() and (tmp_path / "out").stat().st_size):
            assert process.poll() is None
        process.kill()
    onad(*words, input='{"id":2,"v":1}\n')
    assert [record["id"] for record in parse_jsonl((tmp_path / "out").read_text())] == [1, 2]


@needs("logrotate")
def test_kills_at_random_moments_lose_nothing(tmp_path):
    outcome = torture(COMMAND, tmp_path, kills=15, seed=1)
    assert outcome.is_exact
    assert outcome.kills_after_output and outcome.kills_before_any_save


def test_another_output_after_a_kill_is_told_what_may_repeat(job):
    job.add(100, 5000)
    job.kill_in_output()
    assert "from line 101 may now be in both" in job.run("-o", job.out.with_name("today"))
