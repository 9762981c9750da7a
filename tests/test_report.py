"""The report: in headless Chromium, and in the terminal."""

import base64
import gzip
import html
import json
import os
import re
import shutil
import subprocess
import time

import numpy as np
import pytest
from harness import SAMPLES, jsonl, needs, noise, on_terminal, onad, read_line, start, table

from onad_cli.config.settings import Input
from onad_cli.core.results import Results
from onad_cli.formats.columnar import object_records
from onad_cli.report.data import ReportData
from onad_cli.report.page import plan
from onad_cli.report.rows import chosen

needs_browser = needs("chromium")
START = 1_767_225_600
# The frame holds back the load event, and so the dump, until the probe has run.
PROBE = """<script>
const frame = document.body.appendChild(document.createElement("iframe"));
frame.contentDocument.open();
const texts = (query) => [...document.querySelectorAll(query)].map((e) => e.textContent);
const lines = () => chart.data.filter((t) => t.name && t.name !== "dots");
ready.then(async () => {%s}).catch((error) => ({ error: error.stack })).then((found) => {
  document.body.dataset.probe = JSON.stringify(found);
  frame.contentDocument.close();
});
</script></body>"""


def in_browser(page, script, size="1366,657", address=""):
    before, _, after = page.read_text().rpartition("</body>")
    (probed := page.with_name("probed.html")).write_text(before + PROBE % script + after)
    quiet = ["disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    quiet += ["disable-component-update", "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]
    own = ["headless", "dump-dom", f"user-data-dir={page.parent}/profile", f"window-size={size}"]
    words = [shutil.which("chromium"), *(f"--{flag}" for flag in own + quiet)]
    done = subprocess.run(
        [*words, probed.as_uri() + address], capture_output=True, text=True, timeout=120
    )
    found = json.loads(html.unescape(re.search(r'data-probe="([^"]*)"', done.stdout)[1]))
    assert "error" not in found, found
    return found


def content(page):
    packed = re.search(r'type="application/gzip">(.*?)</script>', page.read_text())[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def reported(page, records, *words):
    onad("run", "--report", page, "--only", "alerts", *words, input=jsonl(records))
    return content(page)


def series(values, step=60, **more):
    return [{"ts": START + step * at, "v": value} | more for at, value in enumerate(values)]


@needs_browser
def test_every_point_is_a_record_and_every_incident_opens(page):
    hosts, values = 50, noise(50_000, 14)
    faults = {30_000 + 1013 * at: 13 - at % 3 for at in range(12)}
    values[list(faults), list(faults.values())] = 60
    at = np.arange(len(values))
    more = {"ts": (START + 60 * (at // hosts)).tolist(), "host": [f"h{n % hosts}" for n in at]}
    keys = reported(page, records := table(values, **more), "--group-by", "host")["keys"]
    by_place = {(record["host"], 1000 * record["ts"]): record for record in records}
    for key in keys:
        for own in key["series"]:
            assert own["value"] == [by_place[key["name"], x][own["name"]] for x in key["x"]]
    assert all(len(key["x"]) < 1000 for key in keys) and page.stat().st_size < 8_000_000
    script = """const opened = [];
      for (const button of document.querySelectorAll(".finding")) {
        await button.onclick();
        const label = document.querySelector(".annotation-text");
        opened.push({key: data.keys[byId("key").value].name, field: label.textContent,
          isInView: label.getBoundingClientRect().top + 220 < innerHeight,
          record: texts("#record td"),
          range: chart.layout.xaxis.range.map(fromAxis),
          lines: lines().map((t) => [t.name, t.x.map((x) => x && fromAxis(x)), t.y])});
      }
      return opened;"""
    found = set()
    for each in in_browser(page, script):
        for name, times, drawn in (line for line in each["lines"] if line[0] != "score"):
            assert drawn == [x and by_place[each["key"], x][name] for x in times]
        (moment,) = (
            1000 * int(cell) for cell in each["record"] if cell.isdigit() and len(cell) > 9
        )
        near = range(moment - 1_800_000, min(moment + 1_800_001, 1000 * (START + 60_000)), 60_000)
        assert set(near) <= set(each["lines"][0][1]) and each["isInView"]
        assert each["range"][0] < moment < each["range"][1]
        found.add((each["key"], moment, each["field"]))
    wanted = {(more["host"][row], 1000 * more["ts"][row], f"x{c}") for row, c in faults.items()}
    assert wanted <= found


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_scored_records_give_the_page_that_the_run_gives(page, kind):
    words = ("run", SAMPLES / "servers.jsonl", "--group-by", "host", "--output-format", kind)
    plain, scored = onad(*words).stdout, onad(*words, "--with", "band,incident").stdout
    assert onad(*words, "--report", page).stdout == plain
    first = content(page)
    for records, has_band in ((scored, True), (plain, False)):
        onad("report", "-o", page, input=records)
        second = content(page)
        for name in ("key", "when", "length", "verdict", "fields"):
            assert [f[name] for f in second["findings"]] == [f[name] for f in first["findings"]]
        assert ("low" in second["keys"][0]["series"][0]) == has_band
    assert second["curve"] == first["curve"] and len(first["findings"]) == 4


@needs_browser
def test_names_and_values_stay_text(page):
    odd = "</script><img src=x onerror='window.ran=true'><a href=\"x\">[red]{{7*7}}"
    note = "\U0001f469\u200d\U0001f3a8\u3000\t" + "long " * 99 + "end"
    records = [{odd: value, "host": odd, "note": note} for value in [*noise(99)[:, 0].tolist(), 99]]
    scored = onad("run", "--group-by", "host", "--report", page, input=jsonl(records)).stdout
    script = """return {labels: texts(".annotation-text"), record: texts("#record td"),
      images: document.querySelectorAll("img, #chart a").length, ran: window.ran ?? false,
      fetched: performance.getEntriesByType("resource").length};"""
    shown = in_browser(page, script)
    assert (shown["labels"][0], shown["record"]) == (odd, ["99", odd, note])
    assert (shown["images"], shown["ran"], shown["fetched"]) == (0, False, 0)
    assert odd in onad("report", input=scored).out


@needs_browser
def test_gaps_a_stray_time_the_zone_and_the_height_of_the_axis(page):
    records = series((123456000 + 100 * noise(1500)[:, 0]).round().tolist())
    records[100]["ts"], records[1400]["v"] = 60, 5e9
    for record in records[300:500]:
        record["v"] = None
    reported(page, records[:800] + records[1000:], "--timezone", "Europe/Berlin")
    script = """const [line] = lines(), found = {hint: texts("#key-hint")[0], hover: line.text[2],
        runs: line.y.filter((y) => y === null).length, from: chart.layout.xaxis.range[0]};
      await show({range: [whole.range[0], whole.range[0] + 1e7]});
      return {...found, height: chart.layout.yaxis.range, address: location.hash};"""
    shown = in_browser(page, script)
    assert "Europe/Berlin" in shown["hint"] and shown["from"].startswith("2026-01-01T00:5")
    assert f"{records[0]['v']:.0f}" in shown["hover"] and "2026-01-01 01:00:00" in shown["hover"]
    assert shown["runs"] == 4 and np.ptp(shown["height"]) < 5000
    script = """return {height: chart.layout.yaxis.range, drags: chart.layout.dragmode,
      isFirst: byId("findings").offsetTop < chart.offsetTop,
      fits: document.documentElement.scrollWidth <= innerWidth};"""
    again = in_browser(page, script, "390,800", shown["address"])
    assert again == {"height": shown["height"], "drags": False, "isFirst": True, "fits": True}


def test_an_incident_shows_its_worst_record_and_labels_judge_it(page):
    values = noise(900)[:, 0]
    values[[500, 503, 700]] = 9, 900, 50
    records = series(values.tolist(), step=0.25, label=0)
    records[503]["label"] = records[800]["label"] = records[801]["label"] = 1
    worst, other, miss = reported(page, records)["findings"]
    assert worst["why"].startswith("v=900") and worst["when"] == "2026-01-01 00:02:05"
    assert (worst["verdict"], other["verdict"]) == ("right", "false alarm")
    assert (miss["severity"], miss["length"][:9]) == ("missed", "2 records")


def test_templates_are_listed_with_the_new_ones_first(page):
    for words in ((), ("--every", "1m")):
        onad("run", SAMPLES / "auth.log", "--report", page, "--only", "alerts", *words)
        new = [text for text, _, is_new in content(page)["kinds"] if is_new]
        assert any(text.startswith("Out of memory") for text in new) and len(new) <= 2
    assert "count" in [each["name"] for each in content(page)["keys"][0]["series"]]


@needs_browser
def test_a_page_says_that_there_is_nothing_to_show(page):
    assert "Nothing has been scored" in reported(page, series([1, 2, 3]))["remarks"][0]
    assert "no records" in reported(page, [])["remarks"][0]
    page.write_text("old")
    onad("report", "-o", page, input="")
    assert "no records" in in_browser(page, 'return texts("#remarks");')[0]


def test_a_flag_that_only_the_run_had_is_named(page):
    records = [{"ts": f"day {at // 99 + 1}", "pool": f"p{at % 3}", "v": at} for at in range(300)]
    scored = onad("run", "--group-by", "pool", input=jsonl(records)).stdout
    said = onad("report", "-o", page, input=scored).err
    assert "--group-by" in said and "--time-format" in said


def test_a_live_run_rewrites_its_page(page):
    with start("run", "--report", page, "--checkpoint-every", "40") as process:
        for record in series(noise(100)[:, 0].tolist()):
            process.stdin.write(jsonl([record]))
            read_line(process)
        deadline = time.monotonic() + 60
        while not (page.exists() and len(content(page)["keys"][0]["x"]) > 60):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        process.kill()


def test_a_summary_of_older_records_keeps_their_spikes():
    values, data = noise(60_000)[:, 0], ReportData(Input(features=("v",), time="ts"))
    values[12_345] = -77
    for part in np.arange(len(values)).reshape(6, -1):
        records = [{"ts": START + at, "v": values[at].item()} for at in part.tolist()]
        data.add(object_records(records, "test"), Results.unscored(len(part)))
    data.summarise(plan(data, 0.01)[0], 1000)
    rows = chosen(data.blocks(), plan(data)[0])
    assert data.kept == len(rows.facts) < 3000 and rows.cells[:, 0, 0].min() == -77
    assert (rows.cells[:, 0, 0] == values[rows.facts["age"]]).all()


def test_in_the_terminal(tmp_path):
    (tmp_path / "scored").write_bytes(onad("run", SAMPLES / "sensors.csv", "-c", "sensors").stdout)
    shown = on_terminal("report", tmp_path / "scored", stdout=True)
    assert "2,400 records" in shown
    assert "\x1b[31m" in shown
    assert "\x1b[31m" not in on_terminal(
        "report", tmp_path / "scored", stdout=True, env={"NO_COLOR": "1"}
    )
    banded = onad("run", SAMPLES / "servers.jsonl", "--group-by", "host", "--with", "band").stdout
    assert "and its band" in onad("report", input=banded).out
    assert "onad run" in onad("report", SAMPLES / "sensors.csv", status=2).err


def test_muted_records_and_the_hour_that_repeats(page, tmp_path):
    autumn, values = 1_792_890_000 - 60 * 400, noise(600)[:, 0]
    values[[200, 370, 430]] = 50, 60, 500
    records = [{"ts": autumn + 60 * at, "v": v} for at, v in enumerate(values.tolist())]
    (tmp_path / "mute").write_text(f"start,end\n{autumn + 11_900},{autumn + 13_000}\n")
    found = reported(page, records, "--timezone", "Europe/Berlin", "--mute", tmp_path / "mute")
    assert {f["when"][11:] for f in found["findings"]} == {"02:30:00", "02:30:00 CET"}
    assert 200 not in found["keys"][0]["anomalous"] and "Muted" in found["remarks"][0]
    assert onad("run", "--report", tmp_path, input=jsonl(records), status=2).out == ""
