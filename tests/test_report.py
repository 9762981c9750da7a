import base64
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import SAMPLES, jsonl, needs, noise, on_terminal, onad, table

CHROMIUM = shutil.which("chromium")
needs_browser = needs("chromium")
PROBE = """<script>
document.querySelector("#incidents tr[data-key]").click();
document.body.dataset.probe = JSON.stringify({
  title: document.getElementById("shown").textContent,
  range: chart.layout.xaxis.range,
  lines: document.querySelectorAll("#chart .js-line").length,
  labels: [...document.querySelectorAll("#chart .annotation-text")].map((e) => e.textContent),
  curves: document.querySelectorAll("#curve .js-line").length,
  images: document.querySelectorAll("img, #chart a").length,
  fetched: performance.getEntriesByType("resource").length,
  ran: window.ran ?? false,
});
</script></body>"""


def in_browser(page):
    """Click the first incident, and report what the page then shows."""
    before, _, after = page.read_text().rpartition("</body>")
    page.write_text(before + PROBE + after)
    quiet = ["disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    quiet += ["disable-component-update", "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]
    flags = [
        f"--{flag}"
        for flag in ("headless", "dump-dom", f"user-data-dir={page.parent}/profile", *quiet)
    ]
    dom = subprocess.run(
        [CHROMIUM, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    return json.loads(html.unescape(re.search(r'data-probe="([^"]*)"', dom)[1]))


@needs_browser
@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_an_incident_jumps_to_its_key_and_time(tmp_path, kind):
    scored = onad("run", SAMPLES / "servers.jsonl", "-c", "servers", "--output-format", kind).stdout
    onad("report", "-o", tmp_path / "page.html", input=scored)
    assert "disk.write=140.1 (expected " in (tmp_path / "page.html").read_text()
    shown = in_browser(tmp_path / "page.html")
    assert shown["title"] == "db-1"
    assert (
        "2026-03-03T10" < shown["range"][0] < "2026-03-03T13" < shown["range"][1] < "2026-03-03T18"
    )
    assert shown["labels"] == ["score", "cpu", "mem", "latency_ms", "disk.read", "disk.write"]
    assert (shown["lines"], shown["curves"], shown["fetched"]) == (6, 1, 0)


@needs_browser
def test_names_and_values_stay_text(tmp_path):
    odd = "</script><img src=x onerror='window.ran=true'><a href=\"x\">[red]{{7*7}}"
    records = [{odd: value, "host": odd} for value in [*noise(99)[:, 0].tolist(), 99]]
    scored = onad("run", "--group-by", "host", input=jsonl(records)).stdout
    onad("report", "-o", tmp_path / "page.html", input=scored)
    shown = in_browser(tmp_path / "page.html")
    assert (shown["title"], shown["labels"][1], shown["images"], shown["ran"]) == (
        odd,
        odd,
        0,
        False,
    )
    assert odd in onad("report", input=scored).out


def test_a_long_stream_keeps_its_spikes_in_a_small_page(tmp_path):
    values = noise(200_000, 12).round(2)
    values[123_457, 3] = -77
    ours = {"onad_score": [1.0] * len(values), "host": [f"h{n % 30}" for n in range(len(values))]}
    ours["host"][123_457] = "h0"
    onad("report", "-o", tmp_path / "page.html", input=jsonl(table(values, **ours)))
    text = (tmp_path / "page.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    assert np.frombuffer(base64.b64decode(data["traces"][0]["low"])).min() == -77
    assert (tmp_path / "page.html").stat().st_size < 8_000_000


def test_in_the_terminal(tmp_path):
    (tmp_path / "scored").write_bytes(onad("run", SAMPLES / "sensors.csv", "-c", "sensors").stdout)
    shown = on_terminal("report", tmp_path / "scored", stdout=True)
    assert "2,400 records" in shown
    assert "\x1b[31m" in shown
    assert "\x1b[31m" not in on_terminal(
        "report", tmp_path / "scored", stdout=True, env={"NO_COLOR": "1"}
    )
    assert "onad run" in onad("report", SAMPLES / "sensors.csv", status=2).err
