"""`onad backfill` gives the records and the model of one `onad run`."""

import gzip
import subprocess
import sys
import time

import pandas as pd
import pytest
from harness import SAMPLES, environment, jsonl, noise, onad, start, table
from stage_examples import mixed_records

KEYED = ("--group-by", "host")


def lines_in(folder, pattern="part-*", read=lambda data: data):
    return sorted(
        line for part in folder.glob(pattern) for line in read(part.read_bytes()).splitlines()
    )


def test_parts_and_state_equal_those_of_one_run(tmp_path):
    records = mixed_records(3000, hosts=list("abcdefg"))
    files = [tmp_path / f"{n}.jsonl" for n in range(3)]
    for file, (first, last) in zip(files, [(10, 20), (20, 900), (900, 2500)], strict=True):
        file.write_bytes(jsonl(records[first:last]) + b"junk\n" * (first == 20))
    one, many = ("--state", tmp_path / "one"), ("--state", tmp_path / "many")
    for state in (one, many):
        onad("run", *KEYED, *state, input=jsonl(records[:10]))
    expected = onad("run", *files, *one, status=65)
    done = onad("backfill", *files, *many, "-o", tmp_path / "out", status=65)
    assert lines_in(tmp_path / "out", "part-*.jsonl") == sorted(expected.stdout.splitlines())
    assert done.err == expected.err
    assert all(part.name.startswith("part-") for part in (tmp_path / "out").iterdir())
    with files[2].open("ab") as file:
        file.write(jsonl(records[2500:]))
    later = onad("run", "--new-only", files[2], *many).stdout
    assert later == onad("run", *one, input=jsonl(records[2500:])).stdout
    assert "new folder" in onad("backfill", *files, *many, "-o", tmp_path / "out", status=2).err


def test_csv_and_parquet_keep_their_format(tmp_path):
    frame = pd.DataFrame(mixed_records(900, hosts=list("abc")))
    text = "Title\r\n" + frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(text.encode()))
    onad("backfill", tmp_path / "in.csv.gz", *KEYED, "-o", tmp_path / "csv", "--workers", 1)
    expected = onad("run", tmp_path / "in.csv.gz", *KEYED).stdout.splitlines()
    assert set(lines_in(tmp_path / "csv", "part-*.csv.gz", gzip.decompress)) == set(expected)
    frame.to_parquet(tmp_path / "in.parquet")
    onad("backfill", tmp_path / "in.parquet", *KEYED, "-o", tmp_path / "parquet", "--workers", 1)
    onad("run", tmp_path / "in.parquet", *KEYED, "-o", tmp_path / "one.parquet")
    parts = pd.read_parquet(tmp_path / "parquet").sort_values("time", ignore_index=True)
    pd.testing.assert_frame_equal(parts, pd.read_parquet(tmp_path / "one.parquet"))


def test_a_frozen_model_needs_no_keys(tmp_path):
    values = noise(400)
    values[[198, 201]] = 50
    files = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for file, part in zip(files, (values[:200], values[200:]), strict=True):
        file.write_bytes(jsonl(table(part)))
    state = ("--state", tmp_path / "s")
    onad("fit", *state, input=jsonl(table(noise(2000, seed=1))))
    assert "--group-by" in onad("backfill", *files, *state, "-o", tmp_path / "out", status=2).err
    onad("backfill", *files, *state, "--frozen", "-o", tmp_path / "out", "--workers", 1)
    parts = [part.read_bytes() for part in sorted((tmp_path / "out").iterdir())]
    assert (len(parts), b"".join(parts)) == (2, onad("run", *files, *state, "--frozen").stdout)


def test_a_missing_extra_is_named(tmp_path):
    (tmp_path / "distributed.py").write_text("raise ImportError")
    words = ("backfill", SAMPLES / "servers.jsonl", *KEYED, "-o", tmp_path / "out")
    assert "cluster" in onad(*words, env={"PYTHONPATH": str(tmp_path)}, status=2).err


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two worker processes, on loopback."""

    def launch(role, *words):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *shared, *words]
        command += ["--scheduler-file", tmp_path / "scheduler.json"]
        return subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL, cwd=tmp_path)

    from distributed import Client

    processes = [launch("scheduler", "--port", "0")]
    processes += [launch("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            yield client.scheduler.address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_worker_killed_in_mid_job_changes_nothing(tmp_path, cluster):
    address, workers = cluster
    hosts = [f"h{n % 40}" for n in range(120_000)]
    (tmp_path / "in.jsonl").write_bytes(jsonl(table(noise(120_000, 4).round(3), host=hosts)))
    words = (tmp_path / "in.jsonl", *KEYED)
    expected = onad("run", *words).stdout
    with start(
        "backfill", *words, "-o", tmp_path / "out", "--scheduler", address, "--parts", 12
    ) as job:
        while not any((tmp_path / "out").glob("part-*")):
            assert job.poll() is None
            time.sleep(0.002)
        workers[0].kill()
        written = len(list((tmp_path / "out").glob("part-*")))
        assert (job.wait(200), job.stderr.read()) == (0, b"")
    assert written < len(list((tmp_path / "out").glob("part-*")))
    assert lines_in(tmp_path / "out") == sorted(expected.splitlines())


def test_parts_keep_the_inputs_encoding(tmp_path):
    text = pd.DataFrame(mixed_records(300, hosts=["é"])).to_csv(index=False)
    (tmp_path / "in.csv").write_bytes(text.encode("utf-16"))
    words = (tmp_path / "in.csv", *KEYED, "--encoding", "utf-16")
    onad("backfill", *words, "-o", tmp_path / "out", "--workers", 1)
    (part,) = (tmp_path / "out").iterdir()
    assert part.read_bytes() == onad("run", *words).stdout
