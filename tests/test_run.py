"""`onad run` as a process: pipes, options, statuses and messages."""

import json
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
from harness import (
    GAUSSIAN,
    OURS,
    SAMPLES,
    column,
    jsonl,
    noise,
    on_terminal,
    onad,
    parse_csv,
    parse_jsonl,
    read_line,
    save_config,
    start,
    table,
    wait_until,
)

SERVERS = SAMPLES / "servers.jsonl"


def test_alerts_on_the_sample_name_the_planted_fields():
    done = onad("run", SERVERS, "--group-by", "host", "--only", "alerts")
    alerts = parse_jsonl(done.out)
    assert done.err == ""
    assert [a["onad_why"][0]["field"] for a in alerts] == ["cpu", "latency_ms", "mem", "disk.write"]
    assert all(alert["label"] for alert in alerts)
    assert list(alerts[0])[-5:] == OURS
    assert list(alerts[0]["onad_why"][0]) == ["field", "value", "expected", "share"]


def test_scores_begin_at_record_31():
    out = parse_jsonl(onad("run", input=jsonl(table(noise(40, 2)))).out)
    assert [r["onad_score"] is None for r in out] == [True] * 30 + [False] * 10
    assert [r["onad_p"] is None for r in out] == [True] * 30 + [False] * 10
    assert {(r["onad_anomaly"], r["onad_alert"], r["onad_why"]) for r in out} == {
        (False, False, None)
    }


@pytest.mark.parametrize("header", [b"", b"a,b\n"])
def test_a_live_pipe_answers_each_record_at_once(header):
    with start("run") as process:
        process.stdin.write(header)
        for at, (a, b) in enumerate(noise(40, 2)):
            line = f"{a},{b}" if header else json.dumps({"a": a, "b": b})
            process.stdin.write(line.encode() + b"\n")
            if header and not at:
                assert read_line(process).startswith(b"a,b,onad_score")
            assert read_line(process).startswith(line[:-1].encode())
        process.stdin.close()
        assert process.wait() == 0


def test_a_closed_pipe_ends_quietly(tmp_path):
    (tmp_path / "in").write_bytes(jsonl(table(noise(60_000))))
    with start("run", tmp_path / "in", "--state", tmp_path / "state") as process:
        read_line(process)
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")
    assert os.listdir(tmp_path) == ["in"]


BAD = b'{"v":1}\n{"v":\nrestarting\x1b[2J\n\xff\n\n{"v":2}\n'


def test_a_bad_line_costs_that_line():
    done = onad("run", input=BAD, status=65)
    assert [record["v"] for record in parse_jsonl(done.out)] == [1, 2]
    lines = done.err.splitlines()
    assert "stdin, line 2: not valid JSON" in lines[0]
    assert lines[0].endswith('{"v":')
    assert lines[1].endswith("restarting\\x1b[2J")
    assert "line 4: not UTF-8" in lines[2]


def test_rejects_keeps_bad_lines_and_strict_stops(tmp_path):
    done = onad("run", "--rejects", tmp_path / "bad", "--state", tmp_path / "s", input=BAD)
    assert (tmp_path / "bad").read_bytes() == b'{"v":\nrestarting\x1b[2J\n\xff\n'
    assert done.err == ""
    done = onad("run", "--strict", input=BAD, status=65)
    assert [record["v"] for record in parse_jsonl(done.out)] == [1]
    assert "line 2" in done.err
    assert "line 3" not in done.err


def test_csv_keeps_its_separator_quoting_and_line_ends():
    rows = [f'007;"a;""b""";{v:.2f}'.replace(".", ",") for v in noise(60)[:, 0]] + ["007;x;900"]
    out = onad("run", input="\r\n".join(["id;note;v", *rows])).out.split("\r\n")
    assert out[0] == ";".join(["id;note;v", *OURS])
    assert out[1] == rows[0] + ";;;false;false;"
    assert all(line.startswith(row + ";") for line, row in zip(out[1:-1], rows, strict=True))
    assert ";true;true;" in out[-2]
    assert "v=900 (expected " in out[-2]


def test_prefix_and_name_clashes():
    once = onad("run", input=jsonl(table(noise(50)))).stdout
    assert "--prefix" in onad("run", input=once, status=2).err
    twice = parse_jsonl(onad("run", "--prefix", "b_", input=once).out)
    assert twice[-1]["b_score"] == twice[-1]["onad_score"]


def test_only_anomalies_and_fail_on_anomaly(tmp_path):
    values = noise(300)
    values[[200, 202]] = 30
    config = save_config(tmp_path, GAUSSIAN)
    words = ("run", "-c", config, "--only", "anomalies", "--fail-on-anomaly")
    out = parse_jsonl(onad(*words, input=jsonl(table(values)), status=3).out)
    assert [record["onad_alert"] for record in out] == [True, False]
    assert onad(*words, input=jsonl(table(values[:199]))).out == ""


def test_empty_input_and_a_lone_header(tmp_path):
    done = onad("run", "--state", tmp_path / "s")
    assert (done.out, done.err, os.listdir(tmp_path)) == ("", "", [])
    assert onad("run", input="a,b\n").out == ",".join(["a,b", *OURS]) + "\n"


def test_a_run_too_short_to_score_says_so_unless_it_has_a_state(tmp_path):
    assert "warm-up" in onad("run", input="1\n2\n").err
    assert onad("run", "--state", tmp_path / "s", input="1\n2\n").err == ""


def test_several_files_give_one_header(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2")
    (tmp_path / "b.csv").write_text("Y,x\n4,3\n")
    out = parse_csv(onad("run", tmp_path / "a.csv", tmp_path / "b.csv").out)
    assert [(row["x"], row["y"]) for row in out] == [("1", "2"), ("3", "4")]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--features", "cpuu"], 2, "did you mean 'cpu'"),
        (["--group-by", "hots"], 2, "did you mean 'host'"),
        (["--only", "alert"], 2, "did you mean 'alerts'"),
        (["--frozen"], 2, "onad fit"),
        (["--bogus"], 2, "--bogus"),
        (["-c", "magnifer"], 2, "did you mean 'magnifier'"),
        (["missing.csv"], 1, "missing.csv: No such file"),
    ],
)
def test_errors_are_short_and_come_before_any_output(words, status, message):
    done = onad("run", SERVERS, *words, status=status)
    assert message in done.err
    assert (done.out, len(done.err.splitlines()) <= 2) == ("", True)


def test_notes_about_fields_are_said_once(tmp_path):
    records = table(noise(100))
    for record in records[50:]:
        record["late"] = 5
    records[60]["x0"] = records[70]["x0"] = "oops"
    # Its stage names a column, so it cannot take the late one.
    config = save_config(tmp_path, {"detector": {"gaussian": {"columns": ["x0"]}}})
    done = onad("run", "-c", config, "--state", tmp_path / "s", input=jsonl(records))
    assert done.err.count("\n") == 2
    assert "line 61: 'oops' in field 'x0'" in done.err
    assert "--features x0,late" in done.err
    assert np.isnan(column(parse_jsonl(done.out), "onad_score")[60])
    assert onad("run", "--state", tmp_path / "s", input=jsonl(records[80:])).err == ""


def test_the_summary_shows_on_a_terminal_only():
    shown = on_terminal("run", SERVERS, "--group-by", "host")
    assert "2,160 records" in shown
    assert "latency_ms=62.5" in shown
    assert on_terminal("run", SERVERS, "--quiet") == ""


@pytest.mark.parametrize("words", [["--help"], ["stages"], ["run", "--help"]])
def test_commands_without_kernels_import_neither_numba_nor_arrow(words):
    command = [sys.executable, "-X", "importtime", "-m", "onad_cli", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " typer" in imports
    assert " numba" not in imports
    assert " pyarrow" not in imports


def test_a_healthy_run_that_only_prints_alerts_prints_no_header():
    rows = "v\n" + "1\n2\n" * 50
    assert onad("run", "--only", "alerts", input=rows).out == ""
    assert onad("run", "--only", "alerts", input=rows + "99\n").out.startswith("v,onad_score")


def test_json_numbers_are_numbers_whatever_the_decimal_mark():
    data = jsonl(table((5 + noise(60)).round(3)))
    assert onad("run", "--decimal", "comma", input=data).out == onad("run", input=data).out


@pytest.mark.parametrize("at", [10, 60])
def test_a_field_in_another_letter_case_is_the_same_field(at):
    records = [{"cpu": value} for value in noise(80)[:, 0].tolist()]
    records[70]["cpu"] = 500
    expected = column(parse_jsonl(onad("run", input=jsonl(records)).out), "onad_score")
    for row in (at, 70):
        records[row] = {"CPU": records[row]["cpu"]}
    out = parse_jsonl(onad("run", input=jsonl(records)).out)
    np.testing.assert_array_equal(column(out, "onad_score"), expected)
    assert out[70]["onad_alert"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (lambda: {"x0": 1, "list": [0] * 3_000_000}, "more fields than"),
        (lambda: {"k" * 10**6: {f"c{n}": 1 for n in range(5000)}}, "path is longer"),
        (lambda: {f"f{n}": 1 for n in range(20_000)}, "more fields than"),
        (lambda: {f"f{n}": list(range(200)) for n in range(200)}, "more fields than"),
    ],
)
def test_a_huge_record_is_one_bad_record(tmp_path, record, cause):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    usual = jsonl(table(noise(50), list=[[1]] * 50))
    (tmp_path / "in").write_bytes(usual + jsonl([record()]) + usual)
    done = onad("run", tmp_path / "in", status=65, preexec_fn=limit)
    assert (done.out.count("\n"), done.err.count("\n")) == (100, 1)
    assert cause in done.err[:200]


def test_mistakes_that_take_one_line(tmp_path):
    scored = b'{"onad_score":1}\njunk\n'
    assert "line 2" in onad("threshold", "--strict", "--rate", "0.1", input=scored, status=65).err
    done = onad("run", "--time-format", "%Y-%d-%d", input="time,v\n2026-01-01,1\n", status=2)
    assert done.err == "onad: the time format '%Y-%d-%d' has the same directive twice\n"


def test_signals_are_caught_before_any_slow_import():
    script = "import sys; known = {*sys.modules}; import onad_cli.commands.main"
    script += "; print(*{*sys.modules} - known)"
    imported = subprocess.check_output(
        [sys.executable, "-c", f"import signal; {script}"], text=True
    )
    assert all(name.startswith("onad_cli") for name in imported.split())


def test_a_signal_does_not_wait_for_the_compiler(tmp_path, monkeypatch):
    for name in ("ONAD_CACHE_DIR", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    with start("run", SERVERS, "--state", tmp_path / "s", stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: any(tmp_path.glob("onad_cli.*")))
        process.terminate()
        assert process.wait() == 143
        assert b"stopped while compiling" in process.stderr.read()
    assert not (tmp_path / "s").exists()


def test_transform_keeps_a_column_whose_name_looks_like_a_vocabularys():
    assert onad("transform", input="a=#b,c\n1,2\n").out == "a=#b,c\n1.0,2.0\n"
