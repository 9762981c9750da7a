"""`--new-only`: every line once, whatever happens to the files."""

import gzip
import os
import shutil
import subprocess

import pytest
from harness import forked, needs, parse_csv, parse_jsonl

pytestmark = pytest.mark.usefixtures("kernels")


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

    def run(self, *more, notice="", status=0):
        found, out, said = forked(
            "run", "--state", self.state, "--new-only", *(more or [self.path])
        )
        assert (found, notice in said if notice else not said) == (status, True), said
        parse = parse_csv if self.path.suffix == ".csv" else parse_jsonl
        return [int(record["id"]) for record in parse(out)]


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


def test_an_empty_log_that_is_copied_and_then_renamed_keeps_its_order(tmp_path):
    log = Log(tmp_path)
    assert log.run() == []
    log.add(3)
    shutil.copy(log.path, copy := tmp_path / "app.log.2")
    os.truncate(log.path, 0)
    log.add(3)
    later = copy.stat().st_mtime + 1
    os.utime(log.rotate(".1"), (later, later))
    log.add(3)
    assert log.run() == list(range(9))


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


LOGROTATE = {
    "xz": "compress\ncompresscmd /usr/bin/xz\ncompressext .xz",
    "bzip2": "compress\ncompresscmd /bin/bzip2\ncompressext .bz2",
    "delaycompress": "compress\ndelaycompress",
    "copytruncate": "copytruncate\ncompress",
    "copy": "copy",
    "nocreate": "nocreate",
    "olddir below": "olddir old\ncreateolddir\ncompress",
    "olddir elsewhere": "olddir ../archive\ncompress",
    "extension": "extension .log\ncompress",
    "day first": "extension .log\ndateext\ndateformat -%d-%m-%Y",
    "dots": "dateext\ndateformat -%Y.%m.%d\ncompress",
}


@needs("logrotate")
@pytest.mark.parametrize("style", LOGROTATE)
@pytest.mark.parametrize("starts_empty", [False, True])
def test_logrotate(tmp_path, style, starts_empty):
    for folder in ("logs", "archive"):
        (tmp_path / folder).mkdir(0o755)
    log, config = Log(tmp_path / "logs"), tmp_path / "logrotate.conf"
    config.write_text(f"{log.path} {{\nrotate 9\ncreate\n{LOGROTATE[style]}\n}}\n")
    config.chmod(0o644)
    names = [log.path, *[tmp_path / "archive"] * ("elsewhere" in style)]
    log.add(0 if starts_empty else 40)
    found = log.run(*names)
    # A dated name can be used only once a day.
    for rotations in [1] if "dateext" in LOGROTATE[style] else [1, 3]:
        for _ in range(rotations):
            log.add(5)
            subprocess.run(["logrotate", "-f", "-s", tmp_path / "status", config], check=True)
        log.add(rotations - 1)
        found += log.run(*names) + log.run(*names)
    assert found == list(range(log.written))


@pytest.mark.parametrize(
    "suffixes",
    [
        [".2027-01-02.0.gz", ".2027-01-02.1.gz", ".2027-01-02.10.gz", ".2027-01-03.0.gz"],
        ["-2026.12.30", "-2026.12.31", "-2027.01.01"],
        [".1", ".2", ".3"],
        [".10", ".9", ".8.gz"],
    ],
)
def test_rotated_files_are_read_in_the_order_written(log, suffixes):
    for suffix in suffixes:
        log.add(3)
        os.utime(log.rotate(suffix), (2e9, 2e9))
    assert log.run() == list(range(40, log.written))


def test_an_empty_log_that_gains_lines_and_goes_is_found_or_named(tmp_path):
    (tmp_path / "logs").mkdir()
    log = Log(tmp_path / "logs")
    assert log.run() == []
    log.add(3)
    log.path.rename(log.path.with_name("kept"))
    log.path.touch()
    assert log.run() == [0, 1, 2]
    for remove in (log.path.unlink, lambda: log.path.rename(tmp_path / "away")):
        log.add(3)
        remove()
        log.path.touch()
        assert log.run(notice="lost") == []
        assert log.run() == []


def test_dated_logs_that_are_packed_in_place(tmp_path):
    log, found = Log(tmp_path, "m-2027-01-01.log"), []
    for day in range(2, 7):
        log.add(3)
        found += log.run(*sorted(tmp_path.glob("m-*.log"))) if day != 4 else []
        log.add(3)
        log.rotate(".gz")
        log.path.unlink()
        log.path = tmp_path / f"m-2027-01-{day:02d}.log"
    log.add(1)
    assert found + log.run(log.path) == list(range(log.written))
    for old in tmp_path.glob("*.gz"):
        old.unlink()
    assert log.run(log.path) == []


def test_lines_written_between_the_copy_and_the_truncation(log):
    shutil.copy(log.path, f"{log.path}.1")
    log.add(3)
    assert log.run() == [40, 41, 42]
    log.path.write_text("")
    log.add(1)
    assert log.run() == [43]


def test_a_pattern_takes_no_copy_no_state_and_no_output_for_a_log(tmp_path):
    log, out = Log(tmp_path), tmp_path / "app.log.scored"
    log.state = tmp_path / "app.log.0"
    changes = [
        lambda: None,
        lambda: shutil.copy(log.path, f"{log.path}.old"),
        lambda: shutil.copy(log.state, f"{log.path}.bak"),
        lambda: log.path.rename(f"{log.path}.1"),
        lambda: os.remove(f"{log.path}.1"),  # noqa: PTH107
    ]
    for change in changes:
        log.add(20)
        change()
        log.run(*sorted(tmp_path.glob("app.log*")), "-o", out)
    assert [record["id"] for record in parse_jsonl(out.read_text())] == list(range(100))


def test_a_small_log_may_start_as_the_one_before_did(tmp_path):
    log = Log(tmp_path)
    for suffix in (".2", ".1.gz", ".0"):
        log.written = 0
        log.add(2)
        assert log.run() == [0, 1]
        log.rotate(suffix)


def test_a_hole_is_named_once_and_the_log_goes_on(log):
    with log.path.open("r+b", buffering=0) as writer:
        writer.seek(0, os.SEEK_END)
        for number in (40, 42):
            writer.write(b'{"id":%d,"v":1}\n' % number)
            (log.path.parent / f"app.log.{number}.gz").write_bytes(
                gzip.compress(log.path.read_bytes())
            )
            os.truncate(log.path, 0)
            writer.write(b'{"id":%d,"v":1}\n' % (number + 1))
            assert log.run(notice="NUL") == [number, number + 1]
            assert log.run() == []


@pytest.mark.parametrize("kept", [0.001, 0.5])
def test_a_cut_off_rotated_file_is_named_once_and_the_log_goes_on(log, kept):
    log.add(5000)
    packed = log.rotate(".1.gz")
    os.truncate(packed, int(packed.stat().st_size * kept))
    log.add(1)
    found = log.run(notice="app.log.1.gz is damaged")
    assert found == [*range(40, 39 + len(found)), 5040]
    assert (len(found) > 2000) == (kept == 0.5)
    assert log.run() == []


@pytest.mark.parametrize("first", ["{", "starting, please wait\n1,2"])
def test_a_new_file_of_a_json_log_is_json(log, first):
    log.rotate(".1")
    log.path.write_text(first + "\n")
    log.add(1)
    assert log.run(notice="line 1: not valid JSON", status=65) == [40]
    assert log.run() == []


def test_a_state_follows_its_log_to_another_folder(log, tmp_path):
    (tmp_path / "there").mkdir()
    log.path = log.path.rename(tmp_path / "there" / "other.log")
    log.add(2)
    assert log.run() == [40, 41]


@pytest.mark.parametrize("odd", ['{"id":40,"v":"1,2,3"}', '{"id":40,"msg":"restart"}'])
def test_an_odd_record_stops_no_resumed_run(log, odd):
    with log.path.open("a") as file:
        file.write(odd + "\n")
    assert log.run(notice="not a number" * ("1,2,3" in odd)) == [40]


def test_a_log_that_has_lost_its_features_says_so_however_short_the_runs(log):
    for number in range(4):
        with log.path.open("a") as file:
            file.write('{"id":0,"msg":"restart"}\n' * 9)
        log.run(notice="30 records in a row have none of the model's features (v)" * (number == 3))


def test_inputs_that_are_named_like_a_rotated_output_are_read(tmp_path):
    log, out = Log(tmp_path, "metrics-2027-01-01.jsonl"), tmp_path / "metrics.jsonl"
    for _ in range(2):
        log.add(5)
        log.run(*sorted(tmp_path.glob("metrics*")), "-o", out)
    assert [record["id"] for record in parse_jsonl(out.read_text())] == list(range(10))
    log.run(log.path, "-o", log.path, notice="is an input", status=2)


def test_a_stray_quote_is_one_bad_record_and_a_cell_being_written_waits(tmp_path):
    log = Log(tmp_path, "app.csv")
    log.path.write_text('id,v\n0,1\n1,"2\n\n')
    assert log.run() == [0]
    log.written = 2
    log.add(9)
    assert log.run(notice="line 3: a quote opens", status=65) == list(range(2, 11))


def test_a_record_with_one_of_our_fields_stops_no_run(log):
    with log.path.open("a") as file:
        file.write('{"id":40,"v":1,"onad_score":1}\n')
    assert log.run(notice="--prefix") == [40]
    assert log.run() == []


def test_dates_with_letters(log):
    for suffix in ("-31Dec2026", "-01Jan2027", "-2027-W02"):
        log.add(3)
        os.utime(log.rotate(suffix), (2e9 + log.written,) * 2)
    assert log.run() == list(range(40, 49))


def test_yesterdays_log_is_finished_though_only_todays_is_named(tmp_path):
    log = Log(tmp_path, "m-20270101.log")
    log.add(3)
    assert log.run() == [0, 1, 2]
    log.add(2)
    log.path = tmp_path / "m-20270102.log"
    log.add(1)
    assert log.run() + log.run() == [3, 4, 5]


def test_numbered_logs_that_are_all_live_keep_their_order(tmp_path):
    log, other = Log(tmp_path, "gpu.0"), tmp_path / "gpu.1"
    log.add(2)
    log.add(2, other)
    assert log.run(log.path, other) == [0, 1, 2, 3]
