"""Fields that come late, and keys that differ in their fields."""

import json

import numpy as np
import pytest
from harness import GAUSSIAN, cut, fleet, jsonl, new_model, onad, output_of, reloaded, scored

from onad_cli import Scorer
from onad_cli.core.limits import LATE_FIELDS
from onad_cli.state import document


def with_disk(minutes=900):
    records, rng = fleet(minutes, {}), np.random.default_rng(2)
    for at, record in enumerate(records[200::2], 100):
        record |= {"disk": round(rng.uniform(9, 11) + 30 * (at == 700), 2), "mode": "rw"}
    records[1600]["mode"] = "ro"
    return records


def alerts(out):
    return [(at, r["onad_why"][0]["field"]) for at, r in enumerate(out) if r["onad_alert"]]


@pytest.mark.parametrize("keys", [[], ["host"]])
@pytest.mark.parametrize(("config", "more"), [({}, [(1600, "mode")]), (GAUSSIAN, [])])
def test_a_late_field_is_scored_unless_the_features_are_named(keys, config, more):
    notices = []
    out = scored(new_model(config, group_by=keys), with_disk(), notices=notices)
    assert (alerts(out), notices) == ([(1400, "disk"), *more], [])
    assert not alerts(scored(new_model(config, group_by=keys, features=["cpu"]), with_disk()))


def entities(first):
    rng, records = np.random.default_rng(0), []
    for at in range(400):
        door = {"entity": "door", "state": "on" if at % 2 else "off"}
        freezer = {"entity": "freezer", "state": round(rng.uniform(-19, -17) + 22 * (at == 350), 1)}
        freezer["state"] = "unavailable" if at in (40, 200) else freezer["state"]
        records += [r for r in (door, freezer) if at >= 40 or r["entity"] == first]
    return records


@pytest.mark.parametrize("first", ["door", "freezer"])
def test_what_a_field_is_depends_on_the_key(first):
    records, notices = sorted(entities(first), key=lambda r: r["entity"] != first), []
    out = scored(new_model(group_by=["entity"]), records, notices=notices)
    assert all("'unavailable'" in notice for notice in notices)
    (alert,) = (record for record in out if record["onad_alert"])
    assert alert["onad_why"][0]["expected"] == pytest.approx(-18, abs=0.5)
    assert all(record["onad_score"] is not None for record in out[-2:])


def test_the_laws_hold():
    lines = jsonl(with_disk() + entities("door")).replace(b'"entity"', b'"host"').splitlines(True)
    whole = output_of(one_run := new_model(group_by=["host"]), b"".join(lines))
    model, printed = new_model(group_by=["host"]), b""
    for start, end in ((0, 20), (20, 210), (210, 1401), (1401, 1900), (1900, None)):
        printed += output_of(model, cut(b"".join(lines[start:end]), [90, 2000]))
        model = reloaded(model)
    assert printed == whole
    assert document.dumps(model) == document.dumps(one_run)
    copy = document.load(b"".join(document.exported(model)), "export", allow_export=True)
    assert document.dumps(copy) == document.dumps(one_run)


def test_a_key_pays_only_for_its_own_fields_and_their_number_is_bounded():
    records = [{"k": "wide"} | {f"w{at}": row % 7 for at in range(50)} for row in range(30)]
    records += [{"k": f"k{at}", f"own{at}": at} for at in range(LATE_FIELDS + 50)]
    notices = []
    scored(model := new_model(group_by=["k"]), records, notices=notices)
    assert model.size < (LATE_FIELDS + 50) * 33_000
    assert len(model.late_fields) == LATE_FIELDS
    assert [f"'own{LATE_FIELDS}'" in notice for notice in notices][:1] == [True]


def test_the_commands_know_of_them(tmp_path):
    records, state = with_disk(), tmp_path / "s"
    words = ("run", "--group-by", "host", "--state", state, "--only", "incidents")
    opened = onad(*words, "--metrics", tmp_path / "m.prom", input=jsonl(records[:1402])).stdout
    assert json.loads(opened)["key"] == {"host": "a"}
    assert 'severity="critical"} 1' in (tmp_path / "m.prom").read_text()
    shown = onad("state", "show", state, "--key", "host=a").out
    assert "disk: no cycle, level 10" in shown
    assert "1 anomaly: disk=" in shown
    assert "disk up to" in onad("accept", "--state", state, input=opened).out
    assert not Scorer.load(state).process(records[1400], frozen=True).anomaly[0]
    assert (
        "late"
        not in onad(*words, "--adapt", "--ignore", "mem", input=jsonl(records[1402:1404])).err
    )
    onad("state", "forget", state, "--key", "host=a")
    assert json.loads(onad(*words).stdout)["why"] == json.loads(opened)["why"]


def test_fit_and_backfill_learn_them(tmp_path):
    records = with_disk()
    scorer = Scorer(group_by="host").fit(records[:1300])
    assert scorer.process(records[1300:], frozen=True).why[100][0]["field"] == "disk"
    (tmp_path / "in").write_bytes(jsonl(records[:1300]))
    words = ("--group-by", "host", "--state", tmp_path / "s")
    onad("backfill", tmp_path / "in", *words, "--workers", 1, "-o", tmp_path / "parts")
    whole = onad("run", *words[:2], input=jsonl(records)).stdout
    assert whole.endswith(onad("run", *words, input=jsonl(records[1300:])).stdout)


def test_the_first_measurement_gets_the_columns_and_the_others_have_bands_too():
    rng = np.random.default_rng(0)
    lines = (
        f"cpu a={a},b={b} {at}\nmem c={c},d={d} {at}\n"
        for at, (a, b, c, d) in enumerate(rng.normal([1, 20, 300, 4000], 0.1, (99, 4)))
    )
    *_, cpu, mem = map(
        json.loads, onad("run", "--with", "band", input="".join(lines)).out.splitlines()
    )
    expected = [
        {n: round(band["expected"]) for n, band in r["onad_band"].items()} for r in (cpu, mem)
    ]
    assert expected == [{"fields.a": 1, "fields.b": 20}, {"fields.c": 300, "fields.d": 4000}]


def test_init_leaves_the_fields_open_where_keys_differ(tmp_path):
    data, words = jsonl(entities("door")), ("--group-by", "entity")
    (config := tmp_path / "c.yaml").write_text(onad("init", *words, input=data).out)
    assert onad("run", "-c", config, input=data).stdout == onad("run", *words, input=data).stdout
