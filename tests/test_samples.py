"""Prometheus text and InfluxDB's line protocol, by their specifications and from real programs."""

import socket
import subprocess
import time
import urllib.request
from contextlib import suppress

import numpy as np
import pytest
from harness import (
    cut,
    jsonl,
    needs,
    new_model,
    onad,
    output_of,
    parse_jsonl,
    reloaded,
    wait_until,
)
from prometheus_client.openmetrics import parser as openmetrics
from prometheus_client.parser import text_string_to_metric_families

from onad_cli import Scorer

START = 1_767_225_600
EXPOSITION = r"""# HELP requests_total Requests, with a \n and a # TYPE in the text.
# TYPE requests_total counter
requests_total{method="post",code="200"} 1027 1395066363000
requests_total{ method="post" , code="400", }    3 1395066363000

# A comment.
file_seconds{path="C:\\DIR\\F.TXT",error="Cannot find:\n\"F, {x} = é\""} 1.458255915e9
no_labels 12.47
weird{problem="division by zero"} +Inf -3982045000000
nothing{a=""} NaN
{"with.dots","label.é"="x"} -1
# TYPE latency histogram
latency_bucket{le="0.5"} 3
latency_bucket{le="+Inf"} 4
latency_sum 5.5
latency_count 4
"""
OPEN_METRICS = """# TYPE jobs counter
jobs_total{a="b"} 17.0 1520879607.789 # {trace_id="x y"} 0.67
jobs_created{a="b"} 1520430000.123 1520879607.789
# TYPE wait summary
wait_count 2
wait_sum 7
# EOF
"""


def read(text, config=None):
    return parse_jsonl(output_of(new_model(config), text.encode()))


@pytest.mark.parametrize(
    ("text", "parse", "types"),
    [
        (EXPOSITION, text_string_to_metric_families, "ccuuuuubbsc"),
        (OPEN_METRICS, openmetrics.text_string_to_metric_families, "cccs"),
    ],
)
def test_samples_are_those_of_the_reference_parser(text, parse, types):
    samples, found = [sample for family in parse(text) for sample in family.samples], read(text)
    assert "".join(record["type"][0] for record in found) == types
    for sample, record in zip(samples, found, strict=True):
        labels = {name: value for name, value in sample.labels.items() if value}
        assert (record["name"], record["labels"]) == (sample.name, labels)
        assert record["value"] == (sample.value if np.isfinite(sample.value) else None)
        assert record["time"] == pytest.approx(float(sample.timestamp or time.time()), abs=60)
        assert record["line"] in text.splitlines()
    assert [record["count"] for record in found if record["type"] == "sum"] in ([4], [2])


@pytest.mark.parametrize(
    "line",
    ['a{b="c} 1', "a{b=c} 1", 'a{b="1",b="2"} 1', "a", "a one", "a 1 2 3", "1a 1", "{} 1", "a 1 x"],
)
def test_a_bad_line_costs_that_line(line):
    done = onad("run", input=f"# TYPE a gauge\na 1\n{line}\na 2\n", status=65)
    assert [record["value"] for record in parse_jsonl(done.stdout)] == [1, 2]
    assert "line 3: not a sample" in done.err


@pytest.mark.parametrize(
    ("format", "text"),
    [("prometheus", EXPOSITION), ("influx", 'm,a=b\\ c x=1i,y="q \\" r",z=t 12\n' * 9)],
)
def test_no_damage_makes_a_parser_crash(format, text):
    rng, data = np.random.default_rng(0), np.frombuffer(text.encode() * 60, np.uint8).copy()
    places = rng.integers(len(text), len(data), len(data) // 25)
    data[places] = rng.choice(list(b'"\\{},= #\n\t\xff0e'), len(places))
    found = parse_jsonl(output_of(new_model(format=format), data.tobytes()))
    assert len(found) > 50


def scrapes(count, faults=(), step=60):
    """A gauge, a counter that seldom moves, and a histogram, for two jobs."""
    rng, lines = np.random.default_rng(0), []
    totals = dict.fromkeys([(job, name) for job in "ab" for name in ("errors", "n", "sum")], 0.0)
    for at in range(count):
        end = f" {(START + step * at) * 1000}\n"
        lines.append("# TYPE queue gauge\n")
        for job in "ab":
            labels = f'job="{job}",zone="z"' if at % 2 else f'zone="z",job="{job}"'
            size = 50 + rng.uniform(-2, 2) + 40 * ((at, job, "queue") in faults)
            lines.append(f"queue{{{labels}}} {size:.2f}{end}")
        lines.append("# TYPE errors_total counter\n")
        for job in "ab":
            totals[job, "errors"] += (at in (5, 90, 150)) + 30 * ((at, job, "errors") in faults)
            totals[job, "errors"] -= 1.0 * (at == 300)
            lines.append(f'errors_total{{job="{job}"}} {totals[job, "errors"]}{end}')
        lines.append("# TYPE wait histogram\n")
        for job in "ab":
            totals[job, "n"] += (new := rng.poisson(100))
            totals[job, "sum"] += new * (rng.uniform(0.19, 0.21) + ((at, job, "wait") in faults))
            for bound in ("0.1", "1", "+Inf"):
                lines.append(f'wait_bucket{{job="{job}",le="{bound}"}} {totals[job, "n"]}{end}')
            for name, total in (("sum", "sum"), ("count", "n"))[:: 1 if job == "a" else -1]:
                lines.append(f'wait_{name}{{job="{job}"}} {totals[job, total]}{end}')
    return "".join(lines).encode()


def test_each_series_is_a_key_counters_are_believed_and_a_histogram_gives_its_mean():
    data = scrapes(600, {(400, "a", "queue"), (450, "b", "errors"), (500, "b", "wait")})
    whole = output_of(model := new_model(), data)
    alerts = [r for r in parse_jsonl(whole) if r["onad_alert"] and r["time"] > START + 60 * 200]
    assert [(r["name"], r["labels"]["job"], r["onad_why"][0]["field"]) for r in alerts] == [
        ("queue", "a", "value"),
        ("errors_total", "b", "value"),
        ("wait_sum", "b", "mean"),
    ]
    assert alerts[2]["onad_why"][0]["expected"] == pytest.approx(0.2, abs=0.01)
    assert len(model.keys()) == 8
    assert output_of(new_model(), cut(data, [1, 50, 333, 5000])) == whole


def test_a_log_of_scrapes_may_be_cut_anywhere(tmp_path):
    data, log = scrapes(40), tmp_path / "log"
    sums = [data.index(b"\n", data.index(b"wait_sum", at)) + 1 for at in (0, 9000, 9300)]
    for size in (*sums, data.rindex(b"\nwait_sum") + 1, len(data)):
        log.write_bytes(data[:size])
        onad("run", "--new-only", log, "--state", tmp_path / "s", "-o", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == onad("run", log).stdout


def test_one_cause_gives_a_few_alerts_and_another_still_gives_one():
    rng, names = np.random.default_rng(0), [f'node_cpu_x{{cpu="{at}"}}' for at in range(100)]
    lines = [
        f"{name} {rng.uniform(48, 52) + 40 * (at >= since)} {START + 15 * at}\n"
        for at in range(440)
        for name, since in (dict.fromkeys(names, 400) | {"node_disk_x": 410}).items()
    ]
    found = [r["name"] for r in read("".join(lines))[390 * 101 :] if r["onad_alert"]]
    assert found == ["node_cpu_x"] * 5 + ["node_disk_x"]


@needs("prometheus-node-exporter")
def test_scrapes_of_a_real_node_exporter(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = ["prometheus-node-exporter", f"--web.listen-address={address}"]

    def scrape():
        with suppress(OSError), opener.open(f"http://{address}/metrics") as answer:
            return answer.read()

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(scrape)
            *warm_up, last = (scrape() for _ in range(35))
        finally:
            server.kill()
    words = ("run", "--state", tmp_path / "s")
    assert onad(*words, "--only", "alerts", input=warm_up[0]).err == ""
    onad(*words, input=b"".join(warm_up[1:]))
    done = onad(*words, input=last)
    found = parse_jsonl(done.stdout)
    families = text_string_to_metric_families(last.decode())
    assert [r["value"] for r in found] == pytest.approx(
        [s.value if np.isfinite(s.value) else None for f in families for s in f.samples]
    )
    assert np.mean([record["onad_score"] is not None for record in found]) > 0.95
    assert done.err == ""


def test_points_with_escapes_types_and_times():
    text = r"""# A comment.
my\ table\,x,t\=1=a\ b,z=é f\ 1=1.5,i=-3i,u=4u,s="a \"b\", c=d\\",b=T,e=1e3 1556813561098000000
m v=.5 1556813561
m v=f
"""
    first, second, third = read(text)
    assert (first["name"], first["tags"]) == ("my table,x", {"t=1": "a b", "z": "é"})
    fields = {"f 1": 1.5, "i": -3, "u": 4, "s": 'a "b", c=d\\', "b": True, "e": 1000}
    assert (first["fields"], first["time"]) == (fields, 1556813561098000000)
    assert (second["fields"], third["fields"]) == ({"v": 0.5}, {"v": False})
    assert third["time"] == pytest.approx(time.time(), abs=60)
    assert "line 2: not a point" in onad("run", input="m v=1\nm v=1x\n", status=65).err


def test_a_measurement_that_comes_late_is_scored():
    rng, lines = np.random.default_rng(0), []
    for at in range(700):
        end, (a, b, c, d) = f" {(START + 10 * at) * 10**9}\n", rng.uniform(48, 52, 4)
        lines.append(f"cpu,host=h user={a},system={b}{end}")
        spike = 40 * (at == 600)
        lines += [f"disk,host=h,path=/ used={c + spike},free={d - spike}{end}"] * (at > 99)
    data = "".join(lines).encode()
    whole = output_of(model := new_model(), data)
    (alert,) = (record for record in parse_jsonl(whole) if record["onad_alert"])
    assert {reason["field"] for reason in alert["onad_why"]} == {"fields.used", "fields.free"}
    assert [len(each.keys) for each in model.pipelines] == [1, 2]
    first = output_of(model := new_model(), "".join(lines[:777]).encode())
    assert first + output_of(reloaded(model), "".join(lines[777:]).encode()) == whole


def long_records(count):
    values = np.random.default_rng(0).uniform(-2, 2, (count, 3))
    labels = [{"host": "a"}, {"host": "b"}, {"host": "a", "disk": "x"}]
    return [
        {"time": START + 60 * at, "name": "load", "labels": own, "value": 50 * place + row[place]}
        for at, row in enumerate(values.tolist())
        for place, own in enumerate(labels[: 2 + (at > 50)], 0)
    ]


@pytest.mark.parametrize("labels", ["labels", "labels.*"])
def test_a_subtree_is_a_key_even_in_fields_that_come_later(labels, tmp_path):
    records, scorer = long_records(600), Scorer(group_by=["name", labels])
    records[-1]["value"] += 40
    (event,) = scorer.process(records).events
    assert event["key"] == {"name": "load", "labels.disk": "x", "labels.host": "a"}
    assert scorer.accept([event])
    scorer.save(tmp_path / "s")
    assert onad("state", "forget", tmp_path / "s", "--key", "labels.host=a").out.startswith(
        "forgot 2"
    )


def test_long_format_with_no_key_gets_a_hint():
    said = onad("run", input=jsonl(long_records(40))).err
    assert said.endswith("add --group-by name,labels\n")
    assert onad("run", "--group-by", "name,labels", input=jsonl(long_records(40))).err == ""


def test_one_cause_in_telegraf_gives_a_few_alerts():
    rng = np.random.default_rng(0)
    lines = (
        f"cpu,cpu={core} usage={rng.uniform(48, 52) + 40 * (at >= 400)} {START + 15 * at}\n"
        for at in range(410)
        for core in range(50)
    )
    assert sum(record["onad_alert"] for record in read("".join(lines))[390 * 50 :]) == 5


@pytest.mark.parametrize("text", [EXPOSITION, "m,a=b v=1 1767225600000000000\n" * 40])
def test_a_bad_first_line_or_reply_costs_only_itself(text, tmp_path):
    words = ("run", "--state", tmp_path / "s")
    assert "is a web page" in onad(*words, input="<html>\n<h1>502</h1>\n", status=1).err
    done = onad(*words, input="garbage here\n" + text * 4, status=65)
    assert len(parse_jsonl(done.stdout)) == len(read(text * 4))
    assert "line 1: not a" in onad(*words, input="the target is down\n", status=65).err


def test_the_other_commands_know_the_key_of_samples(tmp_path):
    (log := tmp_path / "log").write_bytes(scrapes(300, {(250, "a", "queue")}))
    (mute := tmp_path / "mute.csv").write_text(f"start,end,labels.job\n{START},{START + 99999},a\n")
    whole = onad("run", log).stdout
    assert (
        b'"onad_alert":true' in whole
        and not onad("run", log, "--mute", mute, "--only", "alerts").out
    )
    onad("backfill", log, "--workers", 1, "-o", tmp_path / "parts")
    parts = b"".join(path.read_bytes() for path in (tmp_path / "parts").glob("*.jsonl"))
    assert sorted(parts.splitlines()) == sorted(whole.splitlines())
    assert "queue, a, z" in onad("report", input=whole).out
