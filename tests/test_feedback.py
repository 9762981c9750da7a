"""Muting, accepting, forgetting, and a key in words."""

import json

import numpy as np
import pytest
from harness import (
    GAUSSIAN,
    SAMPLES,
    cut,
    fleet,
    jsonl,
    new_model,
    onad,
    output_of,
    parse_jsonl,
    read_line,
    reloaded,
    start,
    table,
)
from stories import daylight

from onad_cli import OnadError, Scorer
from onad_cli.config.load import Request
from onad_cli.state.store import Store

WINDOW = "2026-01-01T10:00:00Z,2026-01-01T20:00:00Z"
MAINTENANCE = {(host, at): 60 + at % 50 for host in "ab" for at in range(600, 1201)}


def alerts_of(scorer, records):
    return [
        (records[at]["host"], records[at]["time"][11:16])
        for at in np.flatnonzero(scorer.process(records).alert)
    ]


@pytest.mark.parametrize(
    "config", [{}, GAUSSIAN | {"transformers": ["ewma", "diff"]}, {"detector": "control_chart"}]
)
def test_maintenance_is_scored_but_neither_alerts_nor_teaches(config, tmp_path):
    (mute := tmp_path / "mute.csv").write_text(f"start,end,host,reason\n{WINDOW},a*,new disks\n")
    records = fleet(1400, MAINTENANCE | {("a", 1260): 15})
    model = new_model(config, group_by=["host"], mute=str(mute))
    whole = output_of(model, jsonl(records))
    own, other = (parse_jsonl(whole)[at::2] for at in range(2))
    assert all(record["onad_score"] is not None for record in own[600:1201])
    assert [at for at, record in enumerate(own) if record["onad_alert"] and at > 99] == [1260]
    assert own[1260]["onad_why"][0]["expected"] == pytest.approx(50, abs=2)
    assert other[600]["onad_alert"]
    assert model.counters.muted_records == 601
    model, parts = new_model(config, group_by=["host"], mute=str(mute)), b""
    for part in np.split(np.array(records), [1300, 2402, 2403]):
        parts += output_of(model, cut(jsonl(part), [3000, 100]))
        model = reloaded(model)
        model.agree(Request(flags={"mute": str(mute)}))
    assert parts == whole


def test_a_walk_carries_on_quietly_after_its_window(tmp_path):
    (mute := tmp_path / "mute.csv").write_text("2026-01-02T00:00:00Z,2026-01-02T00:09:00Z\n")
    alerts = 0
    for seed in range(10):
        values = np.random.default_rng(seed).normal(size=1500).cumsum()
        values[1440:1450] = 999
        records = table(values, time=(1_767_225_600 + 60 * np.arange(1500)).tolist())
        alerts += Scorer(mute=mute).process(records).alert[1440:].sum()
    assert alerts <= 1


def test_a_holiday_is_the_whole_local_day_for_all_keys_and_fit_leaves_it_out(tmp_path):
    (mute := tmp_path / "mute.json").write_text('[{"start": "2026-01-01", "end": "2026-01-01"}]')
    records = fleet(1500, {("b", 1379): 99, ("a", 1380): 99})
    scorer = Scorer(GAUSSIAN, group_by="host", timezone="Europe/Berlin", mute=mute).fit(records)
    scorer.save(tmp_path / "s")
    content = json.loads(onad("state", "show", tmp_path / "s", "--json").out)
    assert [each["stages"]["gaussian"]["cpu"]["count"] for each in content["models"]] == [120, 120]


def test_a_live_run_reads_the_file_again_and_bears_a_bad_edit(tmp_path):
    (mute := tmp_path / "mute.csv").write_text("")
    records = fleet(900, {("a", at): 40 for at in (500, 610, 700, 800)}, hosts="a")
    with start("run", "--mute", mute) as process:
        found = []
        for text, part in zip(
            ["start,end\n", f"{WINDOW}\n", "start,end\nsoon,later\n", ""],
            np.split(np.array(records), [550, 650, 750]),
            strict=True,
        ):
            mute.write_text(text)
            for record in part:
                process.stdin.write(jsonl([record]))
                found.append(json.loads(read_line(process))["onad_alert"])
        said = process.communicate()[1].decode()
    assert np.flatnonzero(found).tolist() == [500, 800]
    assert said.count("\n") == said.count("still hold") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("start,end\n2026-01-02,2026-01-01\n", "line 2: expected a start, and an end after it"),
        ("start,end\n2026-01-02,soon\n", "'soon'"),
        ("junk", "line 1: each row must have a start and an end"),
        (f"{WINDOW},a\n", "no field of the key"),
        (f"start,end,server\n{WINDOW},a\n", "no field of the key"),
        (f"start,end,hosts\n{WINDOW},a\n", "did you mean 'host'"),
    ],
)
def test_a_bad_window_gets_one_line_and_changes_nothing(tmp_path, text, message):
    (log := tmp_path / "log").write_bytes(jsonl(fleet(40, {})))
    words = ("run", "--new-only", log, "--group-by", "host", "--state", tmp_path / "s")
    onad(*words)
    before = (tmp_path / "s").read_bytes()
    log.write_bytes(jsonl(fleet(50, {})))
    if text:
        (tmp_path / "mute").write_text(text)
    done = onad(*words, "--mute", tmp_path / "mute", status=2)
    assert message in done.err
    assert (done.err.count("\n"), done.out, (tmp_path / "s").read_bytes()) == (1, "", before)


LATER = {("a", 800): 33, ("b", 800): 30, ("a", 900): -30, ("a", 1000): 90}
ALL_LATER = [("a", "13:20"), ("b", "13:20"), ("a", "15:00"), ("a", "16:40")]


@pytest.fixture
def alerted(tmp_path):
    """A state that has seen one spike; the records so far, and those to come."""
    records = fleet(1100, {("a", 600): 30} | LATER)
    scorer = Scorer(group_by="host")
    scorer.process(records[:1400])
    scorer.save(tmp_path / "s")
    return tmp_path / "s", records[:1400], records[1400:]


@pytest.mark.parametrize("form", ["incidents", "alerts", "csv", "plain"])
def test_the_like_no_longer_alerts_and_it_can_be_undone(alerted, form):
    state, past, later = alerted
    only = ("--only", "alerts", "--output-format", "csv") if form == "csv" else ("--only", form)
    given = jsonl([past[1200]])
    if form != "plain":
        given = onad("run", "--group-by", "host", *only, input=jsonl(past)).stdout
    before = state.read_bytes()
    assert onad("accept", "--state", state, input=given).out.startswith(
        "accepted for host=a: cpu up to 4"
    )
    assert "already" in onad("accept", "--state", state, input=given).out
    assert "cpu up to" in onad("state", "show", state).out
    assert alerts_of(Scorer.load(state), later) == ALL_LATER[1:]
    onad("accept", "--undo", "--state", state, input=given)
    assert state.read_bytes() == before
    assert alerts_of(Scorer.load(state), later) == ALL_LATER


def test_another_field_still_alerts_and_so_does_a_flood_of_an_accepted_word():
    records = [r | {"status": "ok"} for r in fleet(1500, {("a", 600): 30}, hosts="a")]
    records[700]["status"], records[900]["mem"] = "slow", 100
    for record in records[1200::3]:
        record["status"] = "slow"
    scorer = Scorer()
    assert len(scorer.accept(scorer.process(records[:800]).events)) == 2
    events = scorer.process(records[800:]).events
    assert [e["why"][0]["field"] for e in events if e["event"] == "open"][:2] == ["mem", "status"]


@pytest.mark.parametrize(
    ("words", "edit", "message"),
    [
        (["accept"], lambda line: line + "oops\n", "line 2"),
        (["accept"], lambda line: line + line.replace('"a"', '"z"'), "no key 'z'"),
        (["accept"], lambda line: line.replace("cpu", "cpus"), "did you mean 'cpu'"),
        (["accept"], lambda line: line.replace('"value":', '"value":"x","_":'), "'x'"),
        (["accept"], lambda line: "", "no anomaly"),
        (["accept"], lambda line: '{"host":"a","cpu":50}\n', "no anomaly"),
        (["accept", "--undo"], lambda line: line, "none of these"),
        (["state", "forget", "--key", "host=z*"], str, "no key 'z*'"),
        (["state", "forget", "--key", "hots=a"], str, "did you mean 'host'"),
        (["state", "forget", "--key", "a"], str, "FIELD=VALUE"),
    ],
)
def test_a_bad_record_or_key_gets_one_line_and_changes_nothing(alerted, words, edit, message):
    state, past, _ = alerted
    line = json.dumps(Scorer(group_by="host").process(past).events[0]).replace(": ", ":") + "\n"
    before, place = state.read_bytes(), ["--state"] * (words[0] == "accept")
    done = onad(*words, *place, state, input=edit(line), status=2)
    assert message in done.err
    assert (done.err.count("\n"), state.read_bytes()) == (1, before)


def test_edits_take_the_lock(alerted):
    state, past, _ = alerted
    with Scorer.editing(state) as scorer:
        onad("accept", "--state", state, input=jsonl([past[1200]]), status=75)
        onad("state", "forget", state, "--key", "host=a", status=75)
        assert scorer.forget(host="b") == [("b",)]
    with Store(state), pytest.raises(OnadError, match="in use"), Scorer.editing(state):
        pass
    assert json.loads(onad("state", "show", state, "--json").out)["keys"] == 1


def test_a_forgotten_key_starts_again_and_its_incident_ends_once(tmp_path):
    records = fleet(700, {("a", 599): 40, ("c", 599): 40}, hosts="abc")
    words = ("run", "--group-by", "host", "--state", tmp_path / "s")
    opened = parse_jsonl(onad(*words, "--only", "incidents", input=jsonl(records[:1800])).stdout)
    said = onad("state", "forget", tmp_path / "s", "--key", "host=[x]", "--key", "HOST=a*").out
    assert said == "forgot 1 key: a\n"
    (ended,) = parse_jsonl(onad(*words, "--only", "incidents").stdout)
    assert (ended["event"], ended["incident"]) == ("end", opened[0]["incident"])
    assert onad(*words, "--only", "incidents").out == ""
    out = parse_jsonl(onad(*words, input=jsonl(records[1800:])).stdout)
    assert [record["onad_score"] for record in out[:90:3]] == [None] * 30
    undisturbed = parse_jsonl(onad(*words[:3], input=jsonl(records)).stdout)[1800:]
    assert [r for r in out if r["host"] != "a"] == [r for r in undisturbed if r["host"] != "a"]


def test_a_key_can_be_forgotten_before_the_fields_are_chosen():
    scorer, records = Scorer(group_by="host"), fleet(50, {})
    scorer.process(records[:20])
    assert scorer.forget(host="a") == [("a",)]
    assert np.isnan(scorer.process(records[20:]).score).sum() == 30 + 20


def test_a_key_in_words(tmp_path):
    rng, time = np.random.default_rng(0), 1_767_225_600 + 300 * np.arange(3000)
    values = np.c_[40 * daylight(time), 0.1 * np.arange(3000)] + rng.normal(size=(3000, 2))
    values[-1, 0] += 99
    records = table(np.c_[values, rng.poisson(9, 3000).cumsum()], time=time.tolist(), k="a" * 3000)
    onad("run", "--group-by", "k", "--state", tmp_path / "s", input=jsonl(records))
    shown = onad("state", "show", tmp_path / "s", "--key", "k=a").out
    for words in ("x0: a daily cycle, level 20.", "rising by 28.", "x2: no cycle, a counter that"):
        assert words in shown
    assert "critical since 2026-01-11T09:55:00Z, with 1 anomaly: x0=" in shown


def test_backfill_mutes_and_prints_events(tmp_path):
    (mute := tmp_path / "mute").write_text("2026-03-03T20:30:00Z,2026-03-03T22:00:00Z\n")
    words = (SAMPLES / "servers.jsonl", "-c", "servers", "--only", "incidents", "--mute", mute)
    onad("backfill", *words, "--workers", 1, "-o", tmp_path / "parts")
    parts = b"".join(path.read_bytes() for path in (tmp_path / "parts").glob("part-*.jsonl"))
    assert sorted(parts.splitlines()) == sorted(onad("run", *words).stdout.splitlines())
    assert parts.count(b"\n") == 6
