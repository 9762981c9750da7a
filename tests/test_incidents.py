"""Incidents: their events, ids and severity, wrong times, and the recipes that page."""

import io
import json
import re
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from harness import (
    GAUSSIAN,
    KILLED,
    ROOT,
    environment,
    flagged,
    fleet,
    forked,
    jsonl,
    needs,
    on_terminal,
    onad,
    parse_csv,
    parse_jsonl,
    run_array,
    save_config,
    wait_until,
)
from pyarrow import parquet
from stage_examples import CONFIGS, mixed_records
from stories import daylight

from onad_cli import Scorer

BY_HOST = ("--group-by", "host")
FIELDS = ["event", "incident", "key", "start", "time", "severity", "anomalies", "why", "record"]


def events_of(records, config=None):
    return Scorer(config, group_by="host").process(records).events


def test_an_incident_opens_gets_worse_and_ends():
    records = fleet(1200, {("a", 1000): 7, ("a", 1003): 80, ("b", 1001): 7})
    events = parse_jsonl(onad("run", *BY_HOST, "--only", "incidents", input=jsonl(records)).stdout)
    assert events == events_of(records)
    assert all(list(event) == FIELDS for event in events)
    ours = [event for event in events if event["key"] == {"host": "a"}]
    assert [(e["event"], e["severity"], e["anomalies"], e["record"]) for e in ours] == [
        ("open", "minor", 1, records[2000]),
        ("worse", "critical", 2, records[2006]),
        ("end", "critical", 2, records[2056]),
    ]
    assert {(e["incident"], e["start"]) for e in ours} == {(ours[0]["incident"], ours[0]["time"])}
    assert [event["time"] for event in events] == [event["record"]["time"] for event in events]
    assert ours[2]["why"] == ours[1]["why"]
    assert len({event["incident"] for event in events}) == 2
    alerts = parse_jsonl(onad("run", *BY_HOST, "--only", "alerts", input=jsonl(records)).stdout)
    assert [a["onad_why"] for a in alerts] == [e["why"] for e in events if e["event"] != "end"]


@pytest.mark.parametrize(
    ("size", "length", "severity"),
    [(7, 1, "minor"), (20, 1, "major"), (30, 1, "critical"), (2.5, 200, "major")],
)
def test_severity_is_by_how_unlikely_how_large_and_how_long(size, length, severity):
    events = events_of(fleet(1400, {("a", 1000 + at): size for at in range(length)}, hosts="a"))
    assert (events[-1]["event"], events[-1]["severity"]) == ("end", severity)
    assert len(events) <= 4


@pytest.mark.parametrize(("at", "first", "second"), [(600, 7, 27), (200, 40, 850)])
def test_turning_critical_is_worse_and_so_is_a_far_larger_anomaly(at, first, second):
    events = events_of(fleet(700, {("a", at): first, ("a", at + 3): second}, hosts="a"))
    assert [event["event"] for event in events] == ["open", "worse", "end"]


def test_each_format_marks_the_same_records():
    records = fleet(700, {("a", 600): 30, ("a", 602): 30})
    words = ("run", *BY_HOST, "--with", "incident,band", "--output-format")
    scores = Scorer(group_by="host").process(records)
    expected = list(zip(scores.incident, scores.severity, strict=True))
    assert [at for at, mark in enumerate(expected) if any(mark)] == [1200, 1204]
    assert expected[1200] == expected[1204] == (scores.events[0]["incident"], "critical")
    done = {f: onad(*words, f, input=jsonl(records)) for f in ("jsonl", "csv", "parquet", "table")}
    for rows in (
        parse_jsonl(done["jsonl"].stdout),
        parse_csv(done["csv"].out),
        parquet.read_table(io.BytesIO(done["parquet"].stdout)).to_pylist(),
    ):
        assert [(r["onad_incident"] or None, r["onad_severity"] or None) for r in rows] == expected
    assert done["table"].out.count(f"[critical incident {expected[1200][0]}]") == 2


@pytest.mark.parametrize("name", ["auto", "gaussian", "adwin"])
@pytest.mark.parametrize("cooldown", [0, 5, "3h"])
def test_events_are_the_same_wherever_the_input_is_cut(name, cooldown, tmp_path):
    records = mixed_records(900, hosts=("a", "b", "c"))
    for at, record in enumerate(records):
        record["b"] = 100 * (at > 600) + record.get("b", 100)
    config = CONFIGS[name] | {"threshold": {"cooldown": cooldown}}
    whole, scorer, found = events_of(records, config), Scorer(config, group_by="host"), []
    for part in np.split(np.array(records), [7, 31, 200, 201, 202, 450, 610, 640]):
        found += scorer.process(part.tolist()).events
        scorer.save(tmp_path / "s")
        scorer = Scorer.load(tmp_path / "s")
    assert found == whole
    opened = [event["incident"] for event in whole if event["event"] == "open"]
    assert len(set(opened)) == len(opened) > 3
    alone = Scorer(scorer.config).process([r for r in records if r["host"] == "b"]).events
    assert alone == [event for event in whole if event["key"] == {"host": "b"}]
    for key in "abc":
        story = "".join(event["event"][0] for event in whole if event["key"]["host"] == key)
        assert re.fullmatch("(ow*e)*(ow*)?", story)


def test_each_event_reaches_the_file_once_wherever_a_run_is_killed(tmp_path, kernels):
    records = fleet(400, {("a", at): 40 for at in (100, 195, 300)})
    config = save_config(tmp_path, GAUSSIAN)
    common = ("run", *BY_HOST, "-c", config, "--only", "incidents")
    (log := tmp_path / "log").write_bytes(jsonl(records))
    whole = forked(*common, log)[1]
    assert whole.count("\n") == 6
    for step in range(99):
        (folder := tmp_path / str(step)).mkdir()
        words = (*common, "--new-only", log, "--state", folder / "s", "-o", folder / "out")
        log.write_bytes(jsonl(records[:400]))
        forked(*words)
        log.write_bytes(jsonl(records))
        status = forked(*words, dies_at=step)[0]
        assert forked(*words) == (0, "", "")
        assert (folder / "out").read_text() == whole
        if status != KILLED:
            break
    assert step > 3


def test_the_incident_of_a_key_that_gives_way_ends():
    records = fleet(600, {("a", 599): 40}, hosts="a") + fleet(9, {}, hosts="bc")
    with pytest.warns(UserWarning, match="idle"):
        opened, ended = events_of(records, {"limits": {"keys": 2}})
    assert (ended["event"], ended["incident"], ended["record"]) == ("end", opened["incident"], None)


def test_events_from_csv_with_no_time_and_in_a_terminal(tmp_path):
    values = [at % 7 for at in range(400)]
    values[300] = 500
    (path := tmp_path / "a.csv").write_text("k,v\n" + "".join(f"\x1b[2J,{v}\n" for v in values))
    words = ("run", path, "--group-by", "k", "--only", "incidents")
    opened = parse_jsonl(onad(*words).stdout)[0]
    assert (opened["time"], opened["record"]) == (None, {"k": "\x1b[2J", "v": 500})
    shown = on_terminal(*words, "--output-format", "table", stdout=True)
    assert "line 302" in shown
    assert "\x1b[2J" not in shown
    assert "prints jsonl" in onad(*words, "--output-format", "csv", status=2).err


@pytest.mark.parametrize("error", [365 * 86_400, 5 * 3600, -56 * 365 * 86_400])
@pytest.mark.parametrize("at", [3, 20, 598, 599, 600, 601, 605])
def test_one_wrong_time_mutes_nothing(error, at):
    spikes = [600, 700, 1500, 2400]
    records = fleet(2500, {("a", row): 30 for row in spikes}, hosts="a")
    records[at]["time"] = 1_767_225_600 + 60 * at + error
    assert flagged({"threshold": {"cooldown": "30m"}}, records, "onad_alert") == spikes


@pytest.mark.parametrize("error", [3e7, 4e4, -1.7e9])
@pytest.mark.parametrize("at", [2, 15, 200, 1500, 2900])
def test_nor_does_it_harm_a_cycle_a_trend_or_a_counter(error, at):
    rng, time = np.random.default_rng(0), 1_790_000_000 + 300.0 * np.arange(4000)
    load = 50 + 40 * daylight(time) + 0.02 * np.arange(4000) + rng.normal(size=4000)
    values = np.c_[load, rng.poisson(500 + 300 * daylight(time)).cumsum()]
    values[3100, 0] += 12
    right = run_array({}, values, time)
    time[at] += error
    wrong = run_array({}, values, time)
    assert wrong.alert[at + 1 :].sum() == right.alert[at + 1 :].sum()
    assert wrong.why[3100][0]["expected"] == pytest.approx(right.why[3100][0]["expected"], abs=1)


def recipe(marker, folder):
    """Runs a recipe of the manual on the records that it is given."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/on-call.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if marker in block)
    Scorer(group_by="the host").save(folder / "app.yaml")

    def run(records, url):
        with (folder / "app.log").open("ab") as log:
            log.write(jsonl({"the host": r.pop("host") + " <@all>`"} | r for r in records))
        env = environment(WEBHOOK_URL=url, no_proxy="127.0.0.1")
        env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
        words = ["sh", "-c", script.replace("http://localhost:9093", url)]
        assert subprocess.run(words, cwd=folder, env=env, capture_output=True).stderr == b""

    return run


@needs("prometheus-alertmanager")
def test_the_alertmanager_recipe_fires_keeps_firing_and_resolves(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = "global: {resolve_timeout: 1ms}\nroute: {receiver: none}\nreceivers: [{name: none}]"
    command = ["prometheus-alertmanager", f"--config.file={save_config(tmp_path, settings)}"]
    command += [f"--storage.path={tmp_path}", f"--web.listen-address={address}"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def firing():
        with suppress(OSError), opener.open(f"http://{address}/api/v2/alerts") as answer:
            return [
                (a["labels"]["key_the_host"][0], a["labels"]["severity"]) for a in json.load(answer)
            ]

    records, run = fleet(1100, {("a", 1000): 7, ("a", 1010): 80}), recipe("9093", tmp_path)
    with subprocess.Popen(
        [*command, "--cluster.listen-address="], stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(lambda: firing() == [])
            for start, stop, expected in [
                (0, 2004, [("a", "minor")]),
                (2004, 2010, [("a", "minor")]),
                (2010, 2030, [("a", "critical")]),
                (2030, 2200, []),
            ]:
                run(records[start:stop], f"http://{address}")
                assert firing() == expected
        finally:
            server.kill()


@needs("curl")
def test_the_chat_recipe_posts_each_event_as_text(tmp_path):
    posted = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        recipe("WEBHOOK", tmp_path)(fleet(700, {("a", 600): 40}), url)
        server.shutdown()
    assert [text.split()[:2] for text in posted] == [["open", "critical"], ["end", "critical"]]
    assert re.search(r": `a &lt;@all&gt;  cpu=[^`]*`$", posted[0])


def test_metrics_have_the_open_incidents_and_the_last_time(tmp_path):
    words = ("run", *BY_HOST, "--state", tmp_path / "s", "--metrics", tmp_path / "m.prom")
    onad(*words, input=jsonl(fleet(600, {("a", 598): 40})))
    onad(*words)
    text = (tmp_path / "m.prom").read_text()
    assert re.findall(r'onad_open_incidents{monitor="m",severity="(\w+)"} (\d)', text) == [
        ("minor", "0"),
        ("major", "0"),
        ("critical", "1"),
    ]
    assert f'timestamp_seconds{{monitor="m"}} {1_767_225_600 + 599 * 60}' in text
