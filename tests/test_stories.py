"""The default, on generated series and categories that a person on call would have a view on."""

import numpy as np
import pytest
from harness import NOISES, column, flagged, noise, run_array, scored, table, timed
from stories import STORIES, drifting, steady


@pytest.mark.parametrize("name", STORIES)
def test_story(name):
    """Each is a draw, so a few may fail."""
    draws = 3 if "hundred_stops" in name else 10
    stories = (STORIES[name](np.random.default_rng([9, seed])) for seed in range(draws))
    complaints = [each.complaint(run_array({}, each.values, each.time)) for each in stories]
    assert complaints.count(None) >= 0.6 * draws, complaints


def test_a_disaster_inside_a_blip_s_incident_alerts_again():
    values, time = steady(np.random.default_rng(0))
    values[[3000, 3005, 3010, 3015]] += [9, 9, 70, 70]
    results = run_array({}, values, time)
    assert results.anomaly[[3000, 3005, 3010, 3015]].all()
    assert np.flatnonzero(results.alert[3000:3030]).tolist() == [0, 10]


def test_a_change_that_stays_is_normal_after_500_records_however_old_the_key():
    values = noise(41_000)
    values[40_000:] += 15
    anomalies = np.flatnonzero(run_array({}, values).anomaly[40_000:])
    assert anomalies.tolist() == list(range(500))


STEADY = NOISES | {
    "slow": lambda rng, shape: drifting(rng, shape[0], 0.99),
    "walk": lambda rng, shape: rng.normal(size=shape).cumsum(axis=0),
    "sparse": lambda rng, shape: rng.poisson(0.02, shape),
    "rare": lambda rng, shape: rng.random(shape) < 0.001,
    "blips": lambda rng, shape: (rng.random(shape) < 0.003) * rng.lognormal(size=shape),
}


@pytest.mark.parametrize("kind", STEADY)
@pytest.mark.parametrize("detector", ["auto", "gaussian"])
def test_steady_data_of_any_kind_keeps_to_twice_the_rate(detector, kind):
    p = run_array({"detector": detector}, STEADY[kind](np.random.default_rng(1), (400_000, 1))).p
    assert (p < 1e-4).mean() <= 2e-4
    assert (p < 1e-3).mean() <= 2e-3


@pytest.mark.parametrize("kind", ["gaussian", "poisson", "autocorrelated"])
@pytest.mark.parametrize("detector", ["auto", "gaussian"])
def test_so_do_keys_a_hundred_records_old(detector, kind):
    values = NOISES[kind](np.random.default_rng(2), (130, 600)).ravel()
    config = {"detector": detector, "input": {"group_by": ["key"]}}
    out = scored(config, timed(table(values, key=[f"k{at}" for at in range(600)] * 130)))
    field = "onad_alert" if kind == "autocorrelated" else "onad_anomaly"  # an excursion lasts
    assert column(out, field)[600 * 80 :].mean() <= 2e-4


def test_the_zeros_of_young_sparse_counts_keep_to_the_rate():
    values = np.random.default_rng(3).poisson(0.02, 100 * 600)
    out = scored(
        {"input": {"group_by": ["key"]}},
        timed(table(values, key=[f"k{at}" for at in range(100)] * 600)),
    )
    # A young key may take a coincidence for a cycle, and then miss its event.
    assert column(out, "onad_anomaly")[values == 0].mean() <= 1e-4


def test_one_that_seldom_moves_alerts_for_a_move_beyond_its_others_and_for_one_that_lasts():
    values = STEADY["blips"](np.random.default_rng(4), 40_000)
    values[30_000], values[35_000:35_020] = 300, 5
    results = run_array({}, values)
    assert results.alert[30_000]
    assert results.alert[35_000:35_020].any()
    assert results.alert[10_000:].sum() < np.count_nonzero(values[10_000:]) / 6


@pytest.mark.parametrize("detector", ["auto", "gaussian", "mahalanobis"])
def test_frequent_incidents_do_not_raise_the_threshold(detector):
    values, starts = noise(30_000), 700 + np.random.default_rng(0).integers(300, 900, 40).cumsum()
    for start in starts:
        values[start : start + 8] += 9
    alert = run_array({"detector": detector}, values).alert
    assert np.mean([alert[start : start + 8].any() for start in starts]) >= 0.95


def requests(rng, count, **shares):
    return [
        {"method": method, "status": status, "ok": status < 500, "elapsed": round(elapsed, 1)}
        for method, status, elapsed in zip(
            rng.choice(["GET", "POST", "PUT"], count, p=[0.979, 0.02, 0.001]).tolist(),
            rng.choice([200, 404, 500], count, p=shares.get("p", [0.945, 0.05, 0.005])).tolist(),
            rng.normal(20, 2, count).tolist(),
            strict=True,
        )
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("features", [["method"], ["status"], ["ok"], []])
def test_a_rare_value_that_keeps_coming_is_normal_and_a_new_mix_alerts(features, seed):
    rng = np.random.default_rng(seed)
    before, after = requests(rng, 8000), requests(rng, 2000, p=[0.7, 0.05, 0.25])
    for record in after:
        record["method"] = "POST" if record["status"] == 500 and features else record["method"]
    out = scored({"input": {"features": features}}, timed(before + after))
    anomaly, alert = (column(out, name) > 0 for name in ("onad_anomaly", "onad_alert"))
    assert anomaly[3000:8000].sum() <= 2
    first = out[8000 + np.flatnonzero(alert[8000:8150])[0]]["onad_why"][0]
    assert (first["field"], first["expected"]) in [
        ("method", "GET"),
        ("status", "200"),
        ("ok", "true"),
    ]
    assert anomaly[9000:].sum() <= 2


def test_values_that_come_in_bursts_anyway_become_normal():
    rng = np.random.default_rng(0)
    clients = rng.integers(40, size=1500).repeat(rng.integers(1, 40, 1500))
    out = scored(
        {}, [{"client": f"client {'xy'[at % 2]}{'z' * (at // 2)}"} for at in clients[::-1]]
    )
    assert column(out, "onad_alert")[5000:].sum() <= 5


def test_only_the_field_that_moved_is_blamed_and_its_expectation_is_believable():
    records = timed(requests(np.random.default_rng(0), 2000))
    for at, record in enumerate(records):
        record |= {
            "bytes": round(50 * record["elapsed"]) + at % 7,
            "served": 10**6 + 3 * at + at % 2,
        }
    records[1500]["elapsed"] = 832
    records[1800]["served"] += 500
    for config, rows in (({}, records), ({"input": {"ignore": ["time"]}}, records)):
        out = scored(config, rows)
        (reason,) = out[1500]["onad_why"]
        assert (reason["field"], reason["expected"]) == ("elapsed", pytest.approx(20, abs=3))
        (reason,) = out[1800]["onad_why"]
        assert reason["expected"] == pytest.approx(records[1799]["served"] + 3, abs=1)


def test_a_table_is_ranked_by_crowd_and_a_series_with_no_time_field_is_not():
    values = noise(600, 3)
    ranked = run_array({"detector": "crowd"}, values, False).score
    np.testing.assert_array_equal(run_array({}, values, False).score, ranked)
    values[:, 0] += np.arange(600)
    found, forecast = (scored({"detector": name}, table(values)) for name in ("auto", "forecast"))
    assert found == forecast


def test_a_nightly_flood_becomes_normal_but_not_another_or_one_at_another_time():
    rng, minutes = np.random.default_rng(0), np.arange(12 * 1440)
    kinds = rng.choice(["read", "write", "error"], len(minutes), p=[0.79, 0.2, 0.01]).astype(object)
    for night, late in enumerate(rng.integers(15, size=12)):
        kinds[night * 1440 + 120 + late :][:45] = "error" if night == 7 else "backup"
    kinds[9 * 1440 + 800 :][:45] = "backup"
    kinds[10 * 1440 + 120 :][:200] = "backup"
    alerts = np.array(flagged({}, timed([{"op": kind} for kind in kinds]), "onad_alert"))
    hours = {(at // 1440, at % 1440 // 60) for at in alerts[alerts > 4 * 1440].tolist()}
    assert {day for day, _ in hours} == {7, 9, 10}
    assert {(7, 2), (9, 13), (10, 3)} <= hours
