"""The `forecast` detector: its parts against slow references, and the whole on generated series."""

import functools

import numba
import numpy as np
import pytest
from harness import new_model, run_array

from onad_cli.forecasting import clock, counter, cycles, level, peaks, schedule, size

FORECAST = {"detector": "forecast"}
HOUR, DAY, WEEK = 3600, 86_400, 604_800
SEEDS = range(10)


@functools.cache
def callable_from_python(helper):
    return numba.njit(helper.function, error_model="numpy")


def call(helper, *arguments):
    return callable_from_python(helper)(*arguments)


def one_key(part):
    part.grow(1)
    return part.model


def test_the_usual_peak_is_a_rank_among_recent_stretches():
    values = np.random.default_rng(0).exponential(size=(900, 10)).astype(np.float32)
    p = one_key(peaks.peaks(1, 1, length=10, least_rank=3, rank_share=0.02, follows_tail=False))
    for ended, stretch in enumerate(values, 1):
        for value in stretch:
            call(peaks.note, p, 0, 0, 0, float(value))
            call(peaks.count_record, p, 0, 0, False)
        rank = int(min(3 + 0.02 * min(ended, 400), ended / 3 + 1))
        assert p.usual[0, 0, 0] == np.sort(values[:ended].max(axis=1)[-400:])[-rank]


def test_a_long_incident_is_one_peak():
    p = one_key(peaks.peaks(1, 1, length=10, least_rank=3, rank_share=0.0))
    for value in [1.0] * 200 + [50.0] * 200 + [1.0] * 20:
        call(peaks.note, p, 0, 0, 0, value)
        call(peaks.count_record, p, 0, 0, value > 1)
    assert (p.highest[0, 0, 0] > 1).sum() == 1
    assert p.usual[0, 0, 0] == pytest.approx(1)


def test_the_step_is_the_median_gap():
    gaps = np.random.default_rng(0).choice([59, 60, 61, 180, 600], 9)
    c = one_key(clock.clock())
    for time in np.r_[0, gaps].cumsum():
        call(clock.tick, c, 0, float(time), True)
    assert c.pace[0]["step"] == np.median(gaps)


def test_a_counter_gives_its_gain_in_a_step():
    rng = np.random.default_rng(0)
    steps, gains = rng.choice([1, 1, 1, 3], 400), 1.0 + rng.poisson(20, 400)
    totals = np.concatenate([part.cumsum() for part in np.split(gains, [250])])
    c, signals = one_key(counter.counter(1)), []
    for total, time in zip(totals, 60.0 * steps.cumsum(), strict=True):
        call(counter.changes_kind, c.moves[0, 0], c.last[0, 0], total)
        signals.append(call(counter.signal_of, c.moves[0, 0], c.last[0, 0], total, time, 60.0))
    expected = gains / steps
    expected[250] = np.nan
    np.testing.assert_allclose(signals[10:], expected[10:])


def test_a_shape_is_the_median_of_the_last_five_visits():
    visits = np.random.default_rng(0).normal(size=(9, 24))
    c = one_key(cycles.cycles(1))
    call(cycles.begin_cycle, c, 0, 0, cycles.DAILY, float(DAY), float(HOUR))
    cycle = c.cycle[0, 0, cycles.DAILY]
    for hour, value in enumerate([*visits.ravel(), 0.0]):
        call(cycles.enter_bin, c, 0, 0, cycles.DAILY, float(hour), 0.0, 1.0)
        cycle["total"], cycle["count"] = value, 1
    shape = [call(cycles.shape_at, c, 0, 0, cycles.DAILY, h + 0.5, float(HOUR)) for h in range(24)]
    np.testing.assert_allclose(shape, np.median(visits[-5:], axis=0), rtol=1e-6)


@pytest.mark.parametrize("period", [0, 7, 31, 150])
def test_the_strongest_lag_is_that_of_the_autocorrelation(period):
    rng = np.random.default_rng(period)
    past = rng.normal(size=512) + (5 * np.resize(rng.normal(size=period), 512) if period else 0)
    centred = past - past.mean()
    correlation = np.correlate(centred, centred, "full")[512 : 512 + 169]
    expected = 1 + correlation.argmax() if period else 0
    assert (
        call(cycles.strongest_lag, past.astype(np.float32), 512.0, np.zeros(512))
        == expected
        == period
    )


def test_the_quick_levels_are_exponential_means():
    values = np.random.default_rng(0).normal(size=300).cumsum()
    v, none = one_key(level.levels(1)), level.NO_CYCLE
    call(level.begin_baseline, v, 0, 0, none, 0.0, none)
    means = np.zeros(len(level.RATES) - 1)
    for age, value in enumerate(values, 2):
        means += v.baseline[0, 0, none]["trend"]
        call(level.compare, v, 0, 0, none, value, True)
        np.testing.assert_allclose(v.errors[none, 1:], value - means, atol=1e-9)
        call(level.smooth, v, 0, 0, none, np.inf, 0.0, True)
        means += np.maximum(level.RATES[1:], 2 / age) * (value - means)


def test_a_size_is_in_root_mean_squares():
    errors = np.random.default_rng(0).uniform(1, 3, 2000)
    usual = one_key(size.size(1)).usual[0, 0]
    for age, error in enumerate(errors, 1):
        call(size.learn_size, usual, 0.0, 0.0, error, 1e-9, float(age), float(age))
    expected = 12 / np.sqrt(np.mean(errors**2)) / 3
    assert call(size.size_of, usual, 0.0, 0.0, 12.0, 1e-9) == pytest.approx(expected)


def test_a_surprise_is_scheduled_from_its_fourth_day():
    s, excused = one_key(schedule.schedule(1)), []
    for time in range(20 * WEEK, 20 * WEEK + 5 * DAY, 600):
        is_job = time % DAY == 3 * HOUR
        if is_job:
            excused.append(
                [call(schedule.is_scheduled, s, 0, 0, float(time), e) for e in (9.0, -9.0, 30.0)]
            )
        call(schedule.learn_surprise, s, 0, 0, float(time), 9.0 * is_job)
    assert excused == [[False] * 3] * 3 + [[True, False, False]] * 2


def test_a_series_takes_at_most_32_kb():
    model = new_model(FORECAST)
    run_array(model, np.zeros((40, 1)))
    assert model.pipeline.bytes_per_key() <= 32 << 10


def traffic(rng, days=12):
    time = 300.0 * np.arange(days * 288) + 2800 * WEEK
    return time, 100 + 40 * np.sin(2 * np.pi * (time / DAY + rng.random())) + rng.normal(
        size=len(time)
    )


def steady(rng):
    return 60.0 * np.arange(3400), 50 + rng.normal(size=3400)


def lower_for_an_hour(rng):
    time, values = traffic(rng)
    values[3000:3012] -= 12
    return time, values, 2


def slightly_higher_for_good(rng):
    time, values = steady(rng)
    values[3000:] += 2
    return time, values, 40


def noisier(rng):
    time, values = steady(rng)
    values[3000:3100] += 3 * rng.normal(size=100)
    return time, values, 40


def stuck(rng):
    time, values = steady(rng)
    values[3000:3100] = values[3000]
    return time, values, 20


def counter_stops(rng):
    time, gains = steady(rng)
    gains[3000:3020] = 0
    return time, np.concatenate([part.cumsum() for part in np.split(gains, [900, 2100])]), 3


def heartbeat_is_missed(rng):
    time, values = steady(rng)
    beats = np.arange(len(time)) % 20 == 0
    beats[3000] = False
    return time, values + 20 * beats, 1


@pytest.mark.parametrize(
    "fault",
    [
        lower_for_an_hour,
        slightly_higher_for_good,
        noisier,
        stuck,
        counter_stops,
        heartbeat_is_missed,
    ],
)
def test_a_fault_alerts_soon_and_little_else_does(fault):
    found = false = 0
    for seed in SEEDS:
        time, values, within = fault(np.random.default_rng(seed))
        alert = run_array(FORECAST, values, time).alert
        found, false = found + alert[3000 : 3000 + within].any(), false + alert[1500:3000].sum()
    assert found >= len(SEEDS) - 1
    assert false <= len(SEEDS) / 2


def test_an_outage_is_flagged_throughout_and_its_end_is_no_alert():
    for seed in SEEDS:
        time, values = traffic(np.random.default_rng(seed))
        values[3000:3100] = 0
        results = run_array(FORECAST, values, time)
        assert results.anomaly[3000:3100].all()
        assert not results.alert[3100:3200].any()


def test_a_nightly_job_becomes_normal():
    alerts = 0
    for seed in SEEDS:
        time, values = traffic(np.random.default_rng(seed), 14)
        values += 60 * (abs(time % DAY - 3 * HOUR) < 900)
        alerts += run_array(FORECAST, values, time).alert[7 * 288 :].sum()
    assert alerts <= len(SEEDS) / 2


def test_a_disaster_inside_a_blip_s_incident_alerts_again():
    time, values = steady(np.random.default_rng(0))
    values[[3000, 3005, 3010, 3015]] += [7, 7, 300, 300]
    results = run_array(FORECAST, values, time)
    assert results.anomaly[[3000, 3005, 3010, 3015]].all()
    assert np.flatnonzero(results.alert[3000:3030]).tolist() == [0, 10]
