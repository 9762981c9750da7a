"""Reading logs and aligned tables: by their specifications, and from real programs."""

import os
import socket
import subprocess
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from harness import (
    OURS,
    SAMPLES,
    cut,
    needs,
    new_model,
    onad,
    output_of,
    parse_csv,
    parse_jsonl,
    read_line,
    start,
    wait_until,
)

ACCESS = r"""127.0.0.1 - frank [10/Oct/2000:13:55:36 -0700] "GET /a.gif HTTP/1.0" 200 2326
::1 - - [01/Jan/2026:00:00:01 +0530] "POST /a b HTTP/2.0" 304 - "http://x/" "Bot \"1\"" 0.25
a.example:80 10.0.0.1 - - [01/Jan/2026:00:00:02 +0000] "-" 400 0 "-" "-" "1.1.1.1" rt=1.5 u="a b"
10.0.0.2, 10.0.0.3 - - [01/Jan/2026:00:00:03 +0000] "\x16\x03" 400 157
nginx: restarting
"""
SYSLOG = """<34>Oct 11 22:14:15 mymachine su: 'su root' failed for lonvick on /dev/pts/8
<165>1 2003-10-11T22:14:15.003Z host evntslog - ID47 [a@1 b="x\\] y"][c@1] \ufeffAn event
<13>1 - - - 12 - -
2026-01-01T10:00:00.123456+01:00 web-1 systemd[1]: Started 42.
Oct  1 09:00:55 mac Microsoft Word[7]: 404
Oct  1 09:00:56 mac --- last message repeated 2 times ---
-- Boot 5f --
"""
LOGFMT = r"""ts=2026-01-01T00:00:00Z level=info msg="a \"b\"\nc" took=247.8ms n=5 cached empty=
took=1m35s wait=-1.5µs id=007 line=3 size=5MB
a sentence with one=pair
"""
TRACES = """2026-01-01 10:00:00,123 ERROR failed
java.lang.IllegalStateException: closed
\tat a.B.c(B.java:1)
Caused by: java.io.IOException
\t... 3 more
2026-01-01 10:00:01,123 ERROR failed again
Traceback (most recent call last):
  File "a.py", line 1, in <module>
db.NotFound: 5

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "a.py", line 3, in <module>
KeyError: 'a'
not part of any trace

panic: index out of range

goroutine 1 [running]:
main.main()
\t/a.go:8 +0x1d
2026-01-01 10:00:02,123 INFO fine
"""
VMSTAT = """procs ---memory--- ---cpu---
 r  b   free  cache us id
 1  0 812345 220000  3 97
procs ---memory--- ---cpu---
 r  b   free  cache us id
 2  0 812000 220100  5 95
vmstat: something went wrong
 0  0 812001 220101  4 96
"""
SAR = """Linux 6.1.0 (db-1) \t01/04/27 \t_x86_64_\t(2 CPU)

12:00:01 AM     CPU     %user     %idle
12:10:01 AM     all      0,25     99,75
Average:        all      0,25     99,75
"""
TEXTS = {"apache": ACCESS, "syslog": SYSLOG, "logfmt": LOGFMT, "text": TRACES, "columns": VMSTAT}


def read(text, **flags):
    """Each record's own fields, but for its line."""
    records = parse_jsonl(output_of(new_model(**flags), text.encode()))
    assert all(record["line"] in text for record in records)
    return [{n: v for n, v in r.items() if n not in (*OURS, "line")} for r in records]


def test_access_logs():
    request = {"method": "GET", "path": "/a.gif", "protocol": "HTTP/1.0", "status": 200}
    first, second, third, fourth, misfit = read(ACCESS)
    assert first == {
        "client": "127.0.0.1",
        "user": "frank",
        "time": "2000-10-10T13:55:36-07:00",
        **request,
        "bytes": 2326,
    }
    assert [second[n] for n in ("path", "bytes", "referer", "agent", "request_time")] == [
        "/a b",
        0,
        "http://x/",
        'Bot "1"',
        0.25,
    ]
    assert [third[n] for n in ("vhost", "client", "extra1", "rt", "u")] == [
        "a.example:80",
        "10.0.0.1",
        "1.1.1.1",
        1.5,
        "a b",
    ]
    assert (fourth["client"], fourth["path"]) == ("10.0.0.2", r"\x16\x03")
    assert misfit == {"message": "nginx: restarting"}
    assert "does not fit the format apache" in onad("run", input=ACCESS * 8).err


def test_syslog():
    old, new, empty, iso, spaced, untagged, misfit = read(SYSLOG)
    assert [old[n] for n in ("facility", "level", "host", "program")] == [
        "auth",
        "crit",
        "mymachine",
        "su",
    ]
    assert old["time"].endswith("-10-11T22:14:15")
    assert new == {
        "facility": "local4",
        "level": "notice",
        "time": "2003-10-11T22:14:15.003Z",
        "host": "host",
        "program": "evntslog",
        "msgid": "ID47",
        "data": '[a@1 b="x\\] y"][c@1]',
        "message": "An event",
    }
    assert empty == {"facility": "user", "level": "notice", "pid": 12}
    assert list(iso.values()) == [
        "2026-01-01T10:00:00.123456+01:00",
        "web-1",
        "systemd",
        1,
        "Started 42.",
    ]
    assert (spaced["program"], spaced["message"]) == ("Microsoft Word", "404")
    assert (untagged["message"][:3], misfit) == ("---", {"message": "-- Boot 5f --"})


@pytest.mark.parametrize(
    ("days", "saved", "expected"),
    [
        (["Dec 31", "Jan  1", "Dec 31", "Jan  2"], "2021-01-02", [2020, 2021, 2020, 2021]),
        (["Feb 28", "Feb 29", "Mar  1"], "2023-06-01", [2020] * 3),
        (["Jun  1", "Jun  9"], "2023-06-01", [2022] * 2),
        (["Mar  1", "Nov  1", "Feb  1"], "2023-06-01", [2022, 2022, 2023]),
    ],
)
def test_a_time_with_no_year_gets_the_latest_that_fits(tmp_path, days, saved, expected):
    (log := tmp_path / "log").write_text("".join(f"{day} 10:00:00 h p: up\n" for day in days))
    os.utime(log, (datetime.fromisoformat(saved).timestamp(),) * 2)
    assert [int(r["time"][:4]) for r in parse_jsonl(onad("run", log).stdout)] == expected


def test_the_year_turns_on_a_pipe():
    first = datetime.now(UTC).replace(tzinfo=None, microsecond=0) - timedelta(300)
    moments = [first + timedelta(day) for day in range(0, 500, 7)]
    lines = [f"{each:%b %e %T} h p: up\n".encode() for each in moments]
    found = parse_jsonl(output_of(new_model(), lines))
    assert [r["time"] for r in found] == [each.isoformat() for each in moments]


def test_logfmt():
    first, second, misfit = read(LOGFMT)
    assert list(first.values()) == ["2026-01-01T00:00:00Z", "info", 'a "b"\nc', 0.2478, 5, True]
    assert second == {"took": 95, "wait": -1.5e-6, "id": "007", "_line": 3, "size": "5MB"}
    assert misfit == {"msg": "a sentence with one=pair"}


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (
            "2026-01-01 10:00:00,123 - app - INFO - a, 5",
            ["2026-01-01 10:00:00,123", "INFO", "app - INFO - a, 5"],
        ),
        ("[2026-01-01T10:00:00Z] [warn] low, 5", ["2026-01-01T10:00:00Z", "warn", "low, 5"]),
        (
            "2026/01/01 10:00:00 +0100 Listening; port 80",
            ["2026/01/01 10:00:00 +0100", "Listening; port 80"],
        ),
        ("2026-01-01 10:00:00 | ERROR | it broke", ["2026-01-01 10:00:00", "ERROR", "it broke"]),
        ("2026-01-01T10:00:00Z\tINFO\tit runs", ["2026-01-01T10:00:00Z", "INFO", "it runs"]),
        (
            "[Sun Dec 04 04:47:44 2005] [error] no child",
            ["Sun Dec 04 04:47:44 2005", "error", "no child"],
        ),
        ("ERROR:root:it broke", ["ERROR", "root:it broke"]),
        ("Error rates are low, we hear", ["Error rates are low, we hear"]),
        ("1767225600.5 a request", ["1767225600.5", "a request"]),
        ("It rained; we left; nobody minded", ["It rained; we left; nobody minded"]),
    ],
)
def test_other_text_is_never_taken_for_csv(line, fields):
    for count in (1, 40):
        assert [list(record.values()) for record in read(f"{line}\n" * count)] == [fields] * count


@pytest.mark.parametrize(
    "text",
    [
        "time,message\n2026-01-01 10:00:00,the disk is full\n",
        "time, message\n2026-01-01 10:00:00, the disk is full\n",
        "2026-01-01 10:00:00,web 1,5\n2026-01-01 10:00:01,web 2,6\n",
        "Report for March\nMade by the night shift\nname,v\nweb 1,5\n",
        "How long did you have to wait for it?,v\n5,6\n",
        "Time, Room name, Temp\n2026-03-02 00:00:00, Boiler room, 20.1\n",
        "Time | Room | Temp\n2026-03-02 00:00:00 | Boiler room | 20.1\n",
        "2026-03-02 00:00:00,INFO,the boiler room,20.1\n2026-03-02 00:01:00,INFO,the attic,9\n",
        "Station=Oslo\n2026 03 02\nname,v\nweb 1,5\n",
        "Total bytes\n1 234\n",
    ],
)
def test_tables_are_still_csv(text):
    assert not output_of(new_model(), text.encode()).startswith(b"{")


def test_columns():
    first, second, misfit, third = read(VMSTAT)
    assert first == {"r": 1, "b": 0, "free": 812345, "cache": 220000, "us": 3, "id": 97}
    assert (second["us"], third["us"], list(misfit)) == (5, 4, ["message"])
    assert read(SAR) == [{"time": "12:10:01 AM", "CPU": "all", "%user": "0,25", "%idle": "99,75"}]
    assert read("1.5 2 3\n") == [{"1": 1.5, "2": 2, "3": 3}]


def test_columns_of_other_programs():
    disks = "Filesystem  Used Available Use% Mounted on\n/dev/sda1   40 60  40% /\n"
    assert read(disks) == [
        {"Filesystem": "/dev/sda1", "Used": 40, "Available": 60, "Use%": "40%", "Mounted on": "/"}
    ]
    assert read("0.75 1.5 1.25 3/137\n") == [{"1": 0.75, "2": 1.5, "3": 1.25, "4": "3/137"}]
    unmatched = " r  free mem  cache\n" + " 3  4731   5118\n" * 40
    assert "no line fits the format columns" in onad("run", input=unmatched, status=2).err


def test_a_pattern_names_fields_and_cannot_blow_up():
    text, pattern = "a 200 (x)\nb 404 y\nother\n", r"(?<who>\w) (\d)(?P<code>\d+) [(]?"
    assert read(text, pattern=pattern) == [
        {"who": "a", "code": "00"},
        {"who": "b", "code": "04"},
        {"message": "other"},
    ]
    assert len(read("aa\n" + "a" * 100_000 + "!\n", pattern="^(?P<v>(a+)+)$")) == 2
    for wrong, words in {r"(a)\1": "RE2", "(a)": "must name", "(?P<v>z)": "no line fits"}.items():
        assert words in onad("run", "--pattern", wrong, input=text, status=2).err


def test_a_stack_trace_belongs_to_the_record_above():
    records = parse_jsonl(output_of(new_model(), TRACES.encode()))
    assert [record["line"].count("\n") + 1 for record in records] == [5, 10, 1, 5, 1]
    assert records[1]["message"].startswith("failed again\nTraceback")
    assert len(read(TRACES, format="lines")) == len(list(filter(None, TRACES.splitlines())))
    assert len(read("  every line is indented\n" * 3)) == 3


@pytest.mark.parametrize("format", TEXTS)
def test_any_cut_gives_the_same_records(format, tmp_path):
    data, log = TEXTS[format].encode(), tmp_path / "log"
    whole = output_of(new_model(), data * 12)
    assert output_of(new_model(), cut(data * 12, [1, 30, 7])) == whole
    words = ("run", "--new-only", log, "--state", tmp_path / "s", "-o", tmp_path / "out")
    ends = [at + 1 for at, byte in enumerate(data) if byte == ord("\n")][1::3]
    for first, last in pairwise([0, *ends, len(data), len(data)]):
        with log.open("ab") as file:
            file.write(data[first:last])
        if last > first:
            # However slow this machine is, the writer has only just paused.
            os.utime(log, (time.time() + 3600,) * 2)
        onad(*words)
    assert (tmp_path / "out").read_bytes() == output_of(new_model(), data)


def test_a_live_record_waits_for_its_trace_but_not_for_good():
    with start("run") as process:
        process.stdin.write(b"2026-01-01 10:00:00 INFO up\n")
        assert b'"message":"up"' in read_line(process)
        for line in TRACES.encode().splitlines(keepends=True)[:5]:
            process.stdin.write(line)
            time.sleep(0.01)
        assert read_line(process).count(b"3 more") == 2
        process.stdin.write(b"2026-01-01 10:00:00 INFO last\n")
        time.sleep(0.1)
        process.terminate()
        assert b'"message":"last"' in process.stdout.read()


@pytest.mark.parametrize("format", TEXTS)
def test_no_damage_makes_a_parser_crash_or_lose_a_line(format):
    rng, text = np.random.default_rng(0), TEXTS[format].encode()
    data = np.frombuffer(text * 400, np.uint8).copy()
    places = rng.integers(len(text) * 30, len(data), len(data) // 15)
    data[places] = rng.choice(list(b'"\\[]<>:=/-.,  \n\n\t\x000123sT'), len(places))
    lines = [line.decode(errors="ignore") for line in data.tobytes().split(b"\n")]
    found = parse_jsonl(output_of(new_model(format=format), "\n".join(lines).encode()))
    kept = [line for record in found for line in record["line"].split("\n") if line.strip("\0 \t")]
    given = [line for line in lines if line.strip("\0 \t")]
    assert kept == given if format != "columns" else len(kept) > len(given) / 3


def test_bytes_that_are_no_text_cost_their_record():
    done = onad("run", input=b"a=1 b=2\na=\xff b=2\na=3 b=4\n", status=65)
    assert ([r["a"] for r in parse_jsonl(done.stdout)], "line 2: not UTF-8" in done.err) == (
        [1, 3],
        True,
    )


def test_parsed_fields_are_ordinary_fields(tmp_path):
    log, state = SAMPLES / "access.log", tmp_path / "s"
    words = ("--group-by", "method", "--features", "bytes,agent", "--output-format", "csv")
    assert parse_csv(onad("run", log, *words).out)[-1]["onad_score"]
    onad("backfill", log, "--group-by", "method", "--workers", 1, "-o", tmp_path / "parts")
    (part,) = (tmp_path / "parts").glob("*.jsonl")
    assert part.read_bytes() == onad("run", log, "--group-by", "method").stdout
    onad("fit", log, "--state", state)
    assert (
        onad("run", log, "--state", state, "--frozen", "--only", "anomalies").out.count("\n") < 60
    )


@needs("iostat")
@needs("vmstat")
@pytest.mark.parametrize(
    ("command", "fields"),
    [
        ("vmstat 1 2", {"free", "us"}),
        ("vmstat -t -w 1 2", {"free", "us"}),
        ("iostat -x 1 2", {"%user", "%idle"}),
        ("free -h -s 0.1 -c 2", {"row_name", "total", "available"}),
        ("sar 1 2", {"time", "CPU", "%idle"}),
        ("sar -n DEV 1 1", {"IFACE", "rxkB/s"}),
    ],
)
def test_real_system_tools(command, fields):
    records = read(subprocess.check_output(command.split(), text=True))
    assert fields <= records[0].keys()
    assert not any("message" in record for record in records)


def test_named_rows_are_keys_and_may_end_early():
    table = (
        "        total   used   free   shared\nMem:   900   {}   400   3\nSwap:   64   0   64\n\n"
    )
    text = "".join(table.format(500 + at % 7 + 300 * (at == 150)) for at in range(200))
    (alert,) = parse_jsonl(onad("run", "--only", "alerts", input=text).stdout)
    assert (alert["row_name"], alert["used"], alert["onad_why"][0]["field"]) == (
        "Mem:",
        803,
        "used",
    )


def test_a_short_first_run_does_not_call_another_key_s_fields_unscored():
    text = "avg-cpu:  %user   %idle\n   1.0   99.0\n\nDevice   r/s   w/s\nvda   1.5   2.5\n\n" * 2
    assert "is not scored" not in onad("run", input=text).err


@needs("nginx")
def test_a_real_nginx(tmp_path):
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log log; "
        f"server {{ listen unix:{tmp_path}/s; return 204; }} }}"
    )
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors"]) as server:
        try:
            wait_until((tmp_path / "s").exists)
            for request in (b'GET /a?b=1 HTTP/1.0\r\nUser-Agent: a "b"\r\n\r\n', b"\x16\x03\r\n"):
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect(str(tmp_path / "s")), client.sendall(request), client.recv(999)
            wait_until(lambda: (tmp_path / "log").read_text().count("\n") == 2)
        finally:
            server.kill()
    good, bad = read((tmp_path / "log").read_text())
    assert (good["path"], good["status"], good["agent"]) == ("/a?b=1", 204, r"a \x22b\x22")
    assert bad["status"] == 400


@needs("rsyslogd")
def test_a_real_rsyslog(tmp_path):
    forms = ["FileFormat", "TraditionalFileFormat", "SyslogProtocol23Format"]
    lines = [
        'module(load="imuxsock" SysSock.Use="off")',
        f'input(type="imuxsock" Socket="{tmp_path}/s")',
    ]
    lines += [f"user.* {tmp_path}/{form};RSYSLOG_{form}" for form in forms]
    (tmp_path / "conf").write_text("\n".join([*lines, ""]))
    with subprocess.Popen(
        ["rsyslogd", "-n", "-f", tmp_path / "conf", "-i", tmp_path / "pid"]
    ) as server:
        try:
            wait_until((tmp_path / "s").exists)
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
                client.sendto(b"<11>app[7]: it broke", str(tmp_path / "s"))
            wait_until(
                lambda: all(
                    (tmp_path / f).exists() and (tmp_path / f).stat().st_size for f in forms
                )
            )
        finally:
            server.kill()
    for form in forms:
        (record,) = read((tmp_path / form).read_text())
        assert (record["program"], record["pid"], record["message"]) == ("app", 7, "it broke")
        assert abs(datetime.fromisoformat(record["time"]).timestamp() - time.time()) < 600
