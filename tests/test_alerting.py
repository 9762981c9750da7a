import numpy as np
import pytest
from harness import GAUSSIAN, flagged, noise, scored, table

from onad_cli.stages.calibration import PATIENCE, Calibration, Scores

SCALED = GAUSSIAN | {"transformers": ["standard_scaler"]}


def probabilities(scores):
    calibration = Calibration()
    calibration.grow(1)
    calibration.reset(slice(0, 1))
    slot = np.zeros(len(scores), np.int64)
    nothing = np.empty(0)
    rows = Scores(slot, np.asarray(scores, float), slot == 0, slot != 0, nothing, nothing)
    return calibration.probabilities(rows)


def test_p_agrees_with_the_rank_among_earlier_scores():
    scores = np.random.default_rng(0).gamma(3, size=30_000)
    p = probabilities(scores)
    for at in range(25_000, 30_000, 7):
        exact = (scores[:at] >= scores[at]).mean()
        assert p[at] == pytest.approx(exact, rel=0.15, abs=2e-4)


def test_a_lasting_rise_of_the_scores_is_accepted():
    scores = noise(6000)[:, 0]
    scores[3000:] += 100
    alarms = np.flatnonzero(probabilities(scores) < 1e-4)
    assert alarms[alarms >= 3000][0] == 3000
    assert (alarms > 3000 + PATIENCE + 30).sum() <= 2


def test_recurring_anomalies_do_not_teach_the_threshold():
    values = noise(20_000)
    values[99::100] = 12
    assert set(range(99, 20_000, 100)) <= set(flagged(GAUSSIAN, table(values)))


def test_a_gross_outlier_is_flagged_by_record_50():
    for seed in range(10):
        values = noise(50, 3, seed)
        values[49, 1] = 20
        assert flagged(SCALED, table(values)) == [49]


def test_expected_values_are_in_the_users_units():
    values = noise(500, 3) * [1, 50, 1e-3] + [0, 1000, 1e9]
    values[400, 1], values[450, 2] = 3000, 1e9 + 1
    out = scored(SCALED, table(values))
    (reason,) = out[400]["onad_why"]
    assert (reason["field"], reason["value"]) == ("x1", 3000)
    assert reason["expected"] == pytest.approx(1000, abs=10)
    assert out[450]["onad_why"][0]["expected"] == pytest.approx(1e9, abs=0.01)


def spiky(spikes, count=1000):
    values = noise(count)[:, 0] + 100
    values[list(spikes)] += list(spikes.values())
    return table(values, time=[1_700_000_000 + 60 * n for n in range(count)])


@pytest.mark.parametrize(
    ("rule", "alerts"),
    [
        ({}, [500, 700]),
        ({"cooldown": 0}, [500, 502, 520, 521, 522, 700]),
        ({"cooldown": 10}, [500, 520, 700]),
        ({"cooldown": "15m"}, [500, 520, 700]),
        ({"cooldown": "4h"}, [500]),
        ({"min_consecutive": 3}, [522]),
        ({"direction": "down"}, [700]),
        ({"fields": {"x*": {"direction": "up"}}}, [500]),
        ({"min_deviation": 40}, [700]),
        ({"fields": {"x0": {"min_deviation": "40%"}}}, [700]),
    ],
)
def test_rules_for_alerts(rule, alerts):
    records = spiky(dict.fromkeys((500, 502, 520, 521, 522), 30) | {700: -60})
    assert flagged(GAUSSIAN | {"threshold": rule}, records, "onad_alert") == alerts


def test_tied_and_late_times_do_not_reopen_an_incident():
    records = spiky(dict.fromkeys(range(500, 505), 30))
    for record, minute in zip(records[500:], (10, 11, 11, 9, 12), strict=False):
        record["time"] = 1_700_030_000 + 60 * minute
    assert flagged(GAUSSIAN | {"threshold": {"cooldown": "2m"}}, records, "onad_alert") == [500]
