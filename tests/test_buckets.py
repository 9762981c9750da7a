"""`--every`: measures against plain Python, time and lateness, silence, and the laws."""

import json
import math
import os
import time
from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from harness import (
    KILLED,
    SAMPLES,
    cut,
    forked,
    jsonl,
    new_model,
    onad,
    output_of,
    parse_csv,
    parse_jsonl,
    read_line,
    reloaded,
    scored,
    start,
)

from onad_cli import Scorer
from onad_cli.state import document

START = 1_767_225_600
MEASURES = "sum:v,mean:v,min:v,max:v,p50:v,p99.9:v,distinct:u,count:s=5*,share:s=5*"


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def traffic(minutes, rate=10, hosts="ab", seed=0, skip=()):
    rng, records = np.random.default_rng(seed), []
    for minute in range(minutes):
        own = [h for h in hosts for _ in range(rng.poisson(rate)) if (h, minute) not in skip]
        times = np.sort(rng.uniform(0, 60, len(own))).round(2).tolist()
        for host, second in zip(rng.permutation(own).tolist(), times, strict=True):
            status = int(rng.choice([200, 404, 503], p=[0.9, 0.05, 0.05]))
            more = {"v": round(rng.normal(100, 10), 2), "u": f"u{rng.integers(9)}", "s": status}
            records.append({"ts": START + 60 * minute + min(second, 59.9), "h": host} | more)
    return records


def buckets(records, notices=None, **flags):
    flags = {"every": "1m"} | flags
    flags |= {"measure": flags["measure"].split(",")} if "measure" in flags else {}
    return scored(new_model(**flags), records, notices=notices)


def alerts(out):
    return [
        (r["time"][11:16], r.get("h"), r["onad_why"][0]["field"]) for r in out if r["onad_alert"]
    ]


def test_measures_are_those_of_plain_python_though_records_are_out_of_order():
    records, groups, rng = traffic(40, rate=3), defaultdict(list), np.random.default_rng(1)
    records.sort(key=lambda record: record["ts"] + rng.uniform(0, 55))
    for record in records[::7]:
        del record["v"]
    for record in records:
        groups[iso(record["ts"] // 60 * 60), record["h"]].append(record)
    out = buckets(records, group_by=["h"], measure=MEASURES)
    assert [(r["time"], r["h"]) for r in out if r["count"]] == sorted(groups)
    assert any(not r["count"] for r in out)
    for found in out:
        own = groups[found["time"], found["h"]]
        values, errors = sorted(r["v"] for r in own if "v" in r), sum(r["s"] == 503 for r in own)
        middle = (
            [values[0], values[-1], values[(len(values) - 1) // 2], values[-1]]
            if values
            else [None] * 4
        )
        mean = math.fsum(values) / len(values) if values else None
        expected = [math.fsum(values), mean, *middle, len({r["u"] for r in own}), errors]
        assert [found[name] for name in MEASURES.split(",")] == [
            *expected,
            errors / len(own) if own else None,
        ]


@pytest.mark.parametrize("order", ["random", "rising"])
def test_large_buckets_are_close_and_small(order):
    import pandas as pd

    rng, count = np.random.default_rng(0), 400_000
    values = rng.lognormal(size=count) if order == "random" else np.arange(count) * 1.0
    frame = pd.DataFrame({"ts": START, "v": values, "u": rng.integers(300_000, size=count)})
    scorer = Scorer(every="1h", measure="p1:v,p50:v,p95:v,distinct:u")
    assert not len(scorer.process(frame))
    assert len(document.dumps(scorer._model)) < 1_200_000
    scorer._use(reloaded(scorer._model))
    (found,) = scorer.flush().buckets
    assert [(values <= found[f"p{p}:v"]).mean() for p in (1, 50, 95)] == pytest.approx(
        [0.01, 0.5, 0.95], abs=0.003
    )
    assert found["distinct:u"] == pytest.approx(frame["u"].nunique(), rel=0.02)


def test_days_follow_the_time_zone_and_weeks_start_on_monday():
    hours = [{"ts": 1_774_652_400 + 3600 * at} for at in range(24 * 3 - 1)]
    days = buckets(hours, every="1d", timezone="Europe/Berlin")
    assert [(r["time"][8:13], r["count"]) for r in days] == [
        ("27T23", 24),
        ("28T23", 23),
        ("29T22", 24),
    ]
    assert buckets(hours, every="1w")[0]["time"] == "2026-03-23T00:00:00Z"


def test_it_chooses_measures_and_init_shows_them(tmp_path):
    records = [
        r | {"level": "info", "status": r.pop("s"), "msg": "all is well"} for r in traffic(50)
    ]
    text = onad("init", "--every", "1m", input=(data := jsonl(records))).out
    assert all(
        name in text
        for name in ("mean:v", "p95:v", "share:status=5*", "share:level=error+", "templates:msg")
    )
    (tmp_path / "c.yaml").write_text(text)
    assert (
        onad("run", "-c", tmp_path / "c.yaml", input=data).out
        == onad("run", "--every", "1m", input=data).out
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--every 5", "from 1s to 1w"),
        ("--peers", "need an interval"),
        ("--every 1m --peers", "--group-by"),
        ("--every 1m --measure avg:v", "unknown measure"),
        ("--every 1m --measure mean:u", "needs numbers"),
        ("--every 1m --measure mean:vv", "did you mean 'v'"),
    ],
)
def test_wrong_settings_are_named(words, said):
    assert said in onad("run", *words.split(), input=jsonl(traffic(3)), status=2).err


@pytest.mark.parametrize("rate", [2, 30])
@pytest.mark.parametrize("since", [45, 200])
def test_a_dead_host_alerts_once_and_is_retired(rate, since):
    records = traffic(500, rate, skip={("b", at) for at in range(since, 500)})
    words = ("run", "--every", "1m", "--group-by", "h", "--measure", "count")
    events = parse_jsonl(onad(*words, "--only", "incidents", input=jsonl(records)).stdout)
    own = [e for e in events if e["key"] == {"h": "b"} and e["time"] >= iso(START + 60 * since)]
    assert [(e["event"], e["severity"]) for e in own] == [("open", "critical"), ("end", "critical")]
    assert own[0]["time"] <= iso(START + 60 * (since + 7)) and own[1]["time"] <= iso(
        START + 60 * (2 * since + 15)
    )


def openings(minutes):
    """The minutes at which incidents open, for a record in each of these."""
    records = [{"ts": START + 60 * at} for at in minutes]
    words = ("run", "--every", "1m", "--measure", "count", "--only", "incidents")
    events = parse_jsonl(onad(*words, input=jsonl(records)).stdout)
    opened = (datetime.fromisoformat(e["time"]) for e in events if e["event"] == "open")
    return [int(each.timestamp() - START) // 60 for each in opened]


def test_an_office_s_nights_become_usual_and_a_morning_that_does_not_come_alerts():
    found = openings(at for at in range(12 * 1440) if 540 <= at % 1440 < 1080 and at // 1440 != 9)
    (later,) = (at for at in found if at > 5 * 1440)
    assert 540 <= later - 9 * 1440 < 570


def test_outages_do_not_become_usual_pauses():
    starts = (3000, 5100, 6900, 9100, 12_400)
    found = openings(at for at in range(14_000) if not any(0 <= at - s < 90 for s in starts))
    np.testing.assert_allclose(found, starts, atol=3, rtol=0)


@pytest.mark.parametrize("at", [0, 1, 900, -1])
@pytest.mark.parametrize("shift", [-4e7, 4e7])
def test_one_wrong_time_costs_only_its_record(at, shift):
    records = traffic(90)
    right = buckets([r for r in records if r is not records[at]], measure="count")
    records[at]["ts"] += shift
    out = buckets(records, measure="count")
    assert [(r["time"], r["count"]) for r in out if r["time"].startswith("2026-01-01")] == [
        (r["time"], r["count"]) for r in right
    ]
    assert len(out) <= len(right) + 61 and not alerts(out)


def test_a_gap_of_years_is_short_and_a_clock_that_was_wrong_for_a_while_comes_back():
    records = traffic(120)
    later = [record | {"ts": record["ts"] + 1e8} for record in records]
    assert len(buckets(records + later, every="1s", measure="count")) < 2 * 7200 + 1500
    out = buckets(records[:1000] + later[:50] + records[1000:], measure="count")
    assert sum(r["count"] for r in out) >= len(records) + 50 - 10


@pytest.mark.parametrize(
    ("order", "cause"), [(lambda r: -r["ts"], "newest first"), (lambda r: r["h"], "sorted by key")]
)
def test_late_records_are_counted_and_their_cause_named(order, cause, tmp_path):
    records, words = sorted(traffic(60), key=order), ("run", "--every", "1m", "--group-by", "h")
    done = onad(*words, input=jsonl(records), status=65)
    late = len(records) - sum(r["count"] for r in parse_jsonl(done.stdout))
    assert cause in done.err and f"{late:,} late records" in done.err
    onad(*words, "--rejects", tmp_path / "late", input=jsonl(records))
    assert len(parse_jsonl((tmp_path / "late").read_bytes())) == late
    assert (
        onad(*words, "--lateness", "2h", input=jsonl(records)).out
        == onad(*words, input=jsonl(traffic(60))).out
    )


@pytest.mark.parametrize("seconds", [1, 20, 58])
def test_a_last_bucket_that_is_part_full_raises_no_alert_unless_it_is_too_full(seconds):
    records = [{"ts": START + at, "v": at % 11 * 7 % 10} for at in range(60 * 200 + seconds)]
    assert not any(r["onad_anomaly"] for r in buckets(records, measure="sum:v,mean:v,min:v")[-1:])
    assert alerts(buckets(records + records[-1:] * 200))[-1] == ("03:20", None, "count")


def test_a_burst_of_one_known_message_is_named():
    out = parse_jsonl(onad("run", SAMPLES / "auth.log", "--every", "1m", "--only", "alerts").stdout)
    found = {r["time"][11:16]: [reason["field"] for reason in r["onad_why"]] for r in out}
    assert "count:message=Failed password for <*> from <*> port <*>" in found["03:00"]
    assert found["04:10"] == ["new_templates:message"] and len(found) <= 3


@pytest.mark.parametrize("flags", [{"measure": MEASURES.split(",")}, {}, {"peers": True}])
def test_any_cut_gives_the_same_buckets_and_the_same_state(flags):
    def model():
        return new_model(every="1m", group_by=["h"], **flags)

    def run(own, pieces):
        return output_of(own, pieces, goes_on=True)

    records = traffic(70, 3, "abcde", skip={("b", at) for at in range(50, 60)})
    records = [
        r | {"msg": f"user {r['u']} got {'an answer' if r['s'] == 200 else 'nothing'}"}
        for r in records
    ]
    lines = jsonl(records).splitlines(keepends=True)
    whole, resumed, printed = run(one_run := model(), b"".join(lines)), model(), b""
    for first, last in pairwise([0, 1, 17, 30, 31, 400, 401, 800, len(lines)]):
        printed += run(resumed, cut(b"".join(lines[first:last]), [1, 90, 3000]))
        resumed = reloaded(resumed)
    assert printed == whole and len(whole.splitlines()) > 300
    assert document.dumps(resumed) == document.dumps(one_run)


def ticking(scorer, start, seconds):
    return [
        bucket["count"] for now in range(seconds) for bucket in scorer.tick(start + now).buckets
    ]


def test_the_wall_clock_moves_only_a_stream_that_kept_up_with_it():
    records = [{"ts": START + at} for at in range(100)]
    for now, counts in ((START + 101, [10, 10, 0, 0]), (START + 4e7, [])):
        scorer = Scorer(every="10s", lateness="10s")
        assert [bucket["count"] for bucket in scorer.process(records).buckets] == [10] * 8
        assert ticking(scorer, now, 35) == counts


def test_a_live_pipe_that_falls_silent_gets_empty_buckets():
    with start("run", "--every", "1s", "--lateness", "0", "--measure", "count") as process:
        process.stdin.write(jsonl([{"ts": time.time()}]))
        assert [json.loads(read_line(process))["count"] for _ in range(3)] == [1, 0, 0]
        process.kill()


def test_new_only_is_exact_under_kills_and_hears_silence(tmp_path):
    log, out, now = tmp_path / "log", tmp_path / "out", time.time() // 60 * 60
    records = [r | {"ts": r["ts"] - START + now - 6000} for r in traffic(90)]
    words = ("run", "--new-only", log, "--every", "1m", "--state", tmp_path / "s", "-o", out)
    onad(*words[:1], *words[3:5], input=jsonl(records))
    for number, (first, last) in enumerate(pairwise([0, 10, 500, 501, 1200, len(records)])):
        with log.open("ab") as file:
            file.write(jsonl(records[first:last]))
        if last == len(records):
            os.utime(log, (records[-1]["ts"] + 1,) * 2)
        for dies_at in range(number % 2, 99, 2):
            status, _, said = forked(*words, dies_at=dies_at)
            assert "twice" not in said and "late" not in said
            if status != KILLED:
                break
    found = parse_jsonl(out.read_bytes())
    assert [r["time"] for r in found] == [iso(now - 6000 + 60 * at) for at in range(len(found))]
    assert sum(r["count"] for r in found) == len(records)
    assert [r["count"] for r in found[90:97]] == [0] * 7


def test_the_other_commands(tmp_path):
    records, state = traffic(300), tmp_path / "s"
    for record in records:
        record["label"] = int(250 <= (record["ts"] - START) / 60 < 253)
        record["v"] += 40 * record["label"]
    (log := tmp_path / "log").write_bytes(jsonl(records))
    words = (log, "--every", "1m", "--group-by", "h", "--label", "label")
    whole = onad("run", *words).stdout
    (figures,) = json.loads(onad("evaluate", *words, "--json").out)
    assert (figures["records"], figures["incidents_caught"]) == (600, 2)
    onad("fit", *words, "--state", state)
    assert json.loads(onad("threshold", log, "--state", state, "--json").out)["f1"] > 0.8
    assert (
        parse_jsonl(onad("transform", *words).stdout)[-9]["mean:v"]
        == parse_jsonl(whole)[-9]["mean:v"]
    )
    assert "mean:v" in onad("report", *words[1:], input=whole).out
    onad("backfill", *words, "-o", tmp_path / "parts")
    assert (tmp_path / "parts/part-00000.jsonl").read_bytes() == whole
    assert parse_csv(onad("run", *words, "--output-format", "csv").out)[5]["count"] == str(
        parse_jsonl(whole)[5]["count"]
    )
    (mute := tmp_path / "mute").write_text(
        f"start,end\n{START + 250 * 60 + 30},{START + 253 * 60}\n"
    )
    assert b"T04:1" not in onad("run", *words, "--mute", mute, "--only", "alerts").stdout


def test_a_state_remembers_its_buckets_and_can_be_edited(tmp_path):
    records, words = traffic(90), ("run", "--state", tmp_path / "s")
    onad(*words, "--every", "1m", "--group-by", "h", input=jsonl(records[:1000]))
    assert "buckets.every is 1m in the state" in onad(*words, "--every", "5m", status=2).err
    assert "open buckets" in onad("state", "show", tmp_path / "s").out
    onad("state", "forget", tmp_path / "s", "--key", "h=a")
    own = jsonl(r for r in records[1000:1400] if r["h"] == "b")
    assert {r["h"] for r in parse_jsonl(onad(*words, "--lateness", "30s", input=own).stdout)} == {
        "b"
    }
    done = onad(*words, "--adapt", "--measure", "mean:v,max:v", input=jsonl(records[1400:]))
    assert "forecast for count, mean:v" in done.err and "max:v" in parse_jsonl(done.stdout)[0]


def test_a_future_time_on_a_live_stream_hurries_no_bucket():
    scorer, counts = Scorer(every="1s", measure=["count"]), []
    for at in range(60):
        closed = scorer.process({"ts": START + at + 120 * (at == 12)}).buckets
        counts += [bucket["count"] for bucket in closed]
        counts += ticking(scorer, START + at + 0.1, 1) + ticking(scorer, START + at + 0.6, 1)
    assert counts and set(counts) <= {0, 1} and counts.count(0) == 1


@pytest.mark.parametrize("hosts", ["a", "abcdefgh"])
def test_a_few_records_from_a_wrong_clock_cost_no_others(hosts):
    records = traffic(90, 30, hosts)
    for record in records[700:708]:
        record |= {"ts": record["ts"] + 7200, "h": "a"}
    out = buckets(records, measure="count", group_by=["h"])
    assert sum(r["count"] for r in out) == len(records) and all(r["count"] for r in out)


@pytest.mark.parametrize(("at", "shift"), [(0, -18_000), (-1, 3000)])
def test_a_stray_time_at_either_end_makes_no_silence(at, shift):
    records = traffic(90)
    records[at]["ts"] += shift
    assert all(r["count"] for r in buckets(records, measure="count"))


@pytest.mark.parametrize("frozen", [(), ("--frozen",)])
def test_a_fitted_model_knows_its_keys_and_its_templates(frozen, tmp_path):
    def log(records, shift):
        more = {"msg": "ERROR could not reach the printer"}
        return jsonl([{"ts": r["ts"] + shift, "h": r["h"]} | more for r in records])

    state = ("--state", tmp_path / "s")
    onad("fit", "--every", "1m", "--group-by", "h", *state, input=log(traffic(200), 0))
    later = log(traffic(20, hosts="a", seed=1), 1e6)
    out = parse_jsonl(onad("run", *state, *frozen, input=later).stdout)
    assert [alert[1:] for alert in alerts(out)] == [("b", "count")]
    assert onad("transform", *state, input=later).err == ""


def test_a_host_that_dies_during_an_incident_alerts_again():
    records = [
        {"ts": START + 60 * at, "h": h, "v": at * 7 % 10 + 500 * (h == "b" and at > 96)}
        for at in range(130)
        for h in "ab"
        if h == "a" or at < 100
    ]
    out = buckets(records, measure="mean:v", group_by=["h"])
    assert [alert[1:] for alert in alerts(out)] == [("b", "mean:v"), ("b", "count")]


def test_one_record_is_no_news():
    records = [{"ts": START + 2 * at, "s": 500 if at == 5000 else 200} for at in range(6000)]
    assert not alerts(buckets([*records[:4000], *records[3999:]], measure="share:s=5*"))


def test_the_hour_that_the_clocks_repeat_has_its_own_buckets():
    zone, first = ZoneInfo("Europe/Berlin"), datetime(2026, 10, 24, 23, tzinfo=UTC).timestamp()
    times = (datetime.fromtimestamp(first + 10 * at, zone) for at in range(6 * 240))
    out = buckets([{"ts": f"{each:%F %T}"} for each in times], timezone="Europe/Berlin")
    assert [r["count"] for r in out] == [6] * 240


@pytest.mark.parametrize("seed", range(3))
def test_a_share_of_errors_that_rises_is_found_soon_though_nights_are_noisy(seed):
    rng, records = np.random.default_rng(seed), []
    for minute in range(700):
        count = rng.poisson(70 if minute // 200 % 2 else 8)
        errors = rng.random(count) < (0.12 if minute >= 680 else 0.005)
        records += [{"ts": START + 60 * minute + 1, "s": 200 + 300 * e} for e in errors.tolist()]
    out = buckets(records, measure="share:s=5*", ignore=["count"])
    assert sum(r["onad_anomaly"] for r in out[680:]) >= 12
    assert sum(r["onad_alert"] for r in out[:680]) <= 1


def test_a_signal_closes_the_buckets_that_no_state_keeps():
    with start("run", "--every", "1h", "--measure", "count") as process:
        process.stdin.write(
            jsonl({"time": 3600 * hour, "v": 1} for hour in [500_000] * 9 + [500_002] * 9)
        )
        first = read_line(process)
        process.terminate()
        rest = process.stdout.read()
    assert [bucket["count"] for bucket in parse_jsonl(first + rest)] == [9, 0, 9]
