"""The parts of the `forecast` detector, against slow references."""

import functools

import numba
import numpy as np
import pandas as pd
import pytest
from harness import new_model, run_array
from numba.core import codegen, compiler
from scipy import stats

from onad_cli.forecasting import (
    clock,
    clock_change,
    counter,
    cycles,
    evidence,
    finding,
    hold,
    level,
    noise,
    peaks,
    relations,
    repertoire,
    schedule,
    search,
    size,
    verdict,
)
from onad_cli.numerics import shares
from onad_cli.numerics.native.linking import Unassembled
from onad_cli.numerics.packed import Packed

FORECAST = {"detector": "forecast"}
HOUR, DAY, WEEK = 3600, 86_400, 604_800


class WithAllCallees(codegen.JITCodeLibrary):
    """A helper's own code has none of theirs."""

    def add_linking_library(self, library):
        super().add_linking_library(library)
        for callee in library._linking_libraries if isinstance(library, Unassembled) else ():
            self.add_linking_library(callee)


class Linking(compiler.Compiler):
    def compile_extra(self, function):
        self.state.library = WithAllCallees(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


@functools.cache
def callable_from_python(helper):
    return numba.njit(helper.function, error_model="numpy", pipeline_class=Linking)


def call(helper, *arguments):
    return callable_from_python(helper)(*arguments)


def one_key(part):
    part.grow(1)
    part.reset(slice(0, 1))
    return part.model


def one_record(fields):
    if not isinstance(fields, dict):
        return np.zeros((), fields.record)[()]
    return one_key(Packed(1, fields)).view(np.recarray)[0, 0]


def smoothed(values, rate):
    """From zero."""
    return pd.Series([0, *values]).ewm(alpha=rate, adjust=False).mean().to_numpy()[1:]


def test_the_usual_peak_is_a_rank_among_recent_stretches():
    values = np.random.default_rng(0).exponential(size=(900, 10)).astype(np.float32)
    p, rule = one_record(peaks.peak_fields(1)), peaks.Rule(10.0, 3.0, 0.02, 0.0)
    for ended, stretch in enumerate(values, 1):
        for value in stretch:
            call(peaks.note, p, 0, float(value))
            call(peaks.count_record, p, rule, False)
        rank = int(min(3 + 0.02 * min(ended, 300), ended / 3 + 1))
        assert p.usual[0] == np.sort(values[:ended].max(axis=1)[-300:])[-rank]


def test_a_long_incident_is_one_peak():
    p, rule = one_record(peaks.peak_fields(1)), peaks.Rule(10.0, 3.0, 0.0, 1.0)
    for value in [1.0] * 200 + [50.0] * 200 + [1.0] * 20:
        call(peaks.note, p, 0, value)
        call(peaks.count_record, p, rule, value > 1)
    assert (p.highest[0] > 1).sum() == 1
    assert p.usual[0] == pytest.approx(1)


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
    c, signals = one_record(counter.COUNTER), []
    for total, time in zip(totals, 60.0 * steps.cumsum(), strict=True):
        call(counter.changes_kind, c.moves, c.last, total)
        signals.append(call(counter.signal_of, c.moves, c.last, total, time, 60.0))
    expected = gains / steps
    expected[250] = np.nan
    np.testing.assert_allclose(signals[10:], expected[10:])


def test_a_shape_is_the_median_of_the_last_five_visits():
    visits = np.random.default_rng(0).normal(size=(9, 24))
    c = one_record(cycles.CYCLE_FIELDS)
    call(cycles.begin_cycle, c, cycles.DAILY, float(DAY), float(HOUR))
    cycle = c.cycle[cycles.DAILY]
    for hour, value in enumerate([*visits.ravel(), 0.0]):
        call(cycles.enter_bin, c, cycles.DAILY, float(hour), 0.0, 1.0)
        cycle["total"], cycle["count"] = value, 1
    shape = [call(cycles.shape_at, c, cycles.DAILY, h + 0.5, float(HOUR)) for h in range(24)]
    np.testing.assert_allclose(shape, np.median(visits[-5:], axis=0), rtol=1e-6)


@pytest.mark.parametrize("period", [0, 7, 31, 150])
def test_the_strongest_lag_is_that_of_the_autocorrelation(period):
    rng = np.random.default_rng(period)
    past = rng.normal(size=512) + (5 * np.resize(rng.normal(size=period), 512) if period else 0)
    centred = past - past.mean()
    correlation = np.correlate(centred, centred, "full")[512 : 512 + 229]
    lag = call(search.strongest_lag, past.astype(np.float32), np.zeros(512))
    assert round(lag) == (1 + correlation.argmax() if period else 0) == period


@pytest.mark.parametrize("period", [301, 1440])
def test_a_long_cycle_is_found_to_the_step_though_records_are_missing(period):
    rng, p = np.random.default_rng(period), one_record(search.PAST)
    steps = np.flatnonzero(rng.random(3 * period) > 0.1)
    values = 20 * (steps % period < 40) + rng.normal(size=len(steps))
    lags = [
        call(search.remember, p, float(s), v, np.zeros(512))
        for s, v in zip(steps, values, strict=True)
    ]
    assert list(filter(None, lags))[-1] == pytest.approx(period, abs=1)


def test_a_cycle_that_is_stretched_stays_where_it_is():
    c = one_record(cycles.CYCLE_FIELDS)
    call(cycles.begin_cycle, c, cycles.FOUND, 300.0, 1.0)
    cycle = c.cycle[cycles.FOUND]
    call(cycles.stretch, cycle, 310.0, 1000.0, 1.0)
    found = [call(cycles.position_of, cycle, time, 1.0) for time in (1000.0, 1310.0)]
    assert found == pytest.approx([1000.5, 1300.5])


def test_the_quick_levels_are_exponential_means():
    values = np.random.default_rng(0).normal(size=300).cumsum()
    v, none = one_record(level.LEVELS), level.NO_CYCLE
    call(level.begin_baseline, v, none, 0.0, none)
    means = np.zeros(len(level.RATES) - 1)
    for age, value in enumerate(values, 2):
        means += v.baseline[none]["trend"]
        call(level.compare, v, none, value, 1.0, True)
        np.testing.assert_allclose(v.errors[none, 1:], value - means, atol=1e-9)
        call(level.smooth, v, none, np.inf, True)
        means += np.maximum(level.RATES[1:], 2 / age) * (value - means)


def test_a_size_is_a_mean_of_distances_in_root_mean_squares():
    values, from_shape, errors = np.random.default_rng(0).uniform(1, 3, (3, 2000))
    usual = one_record(size.SIZE)
    call(size.begin_size, usual, values[0])
    for age, each in enumerate(zip(values, from_shape, errors, strict=True), 1):
        deviations = size.Deviations(*each[:2], False, each[2], 1e-9)
        call(size.learn_size, usual, deviations, float(age), True)
    assert 2.9 < usual["high"] < 3
    spreads = values.std(), *np.sqrt(np.mean([from_shape**2, errors**2, errors**2], axis=1))
    distances = np.array([9 - values.mean(), 5, 4, 9 - usual["high"]]) / spreads
    found = call(size.size_of, usual, size.Deviations(9.0, 5.0, False, 4.0, 1e-9), 100.0)
    weights = ([1, 1, 1, 2], [0, 2, 2, 1], [5, 5, 1, 1])
    np.testing.assert_allclose(found, [np.average(distances, weights=w) for w in weights], 0.01)


def test_the_noise_factors_are_mean_ratios_by_level_and_then_by_hour():
    rng, n = np.random.default_rng(0), one_record(noise.NOISE_FIELDS)
    truth = {(3, 30): 0.25, (3, 40): 1.0, (15, 30): 0.75, (15, 40): 3.0}
    for _ in range(3000):
        for cells, factor in truth.items():
            ratio = factor * rng.uniform(0.5, 1.5)
            call(noise.learn_factors, n, noise.Setting(*cells), ratio, 60.0)
    found = [call(noise.factor_of, n, noise.Setting(*cells)) for cells in truth]
    np.testing.assert_allclose(found, list(truth.values()), rtol=0.1)


def test_the_views_are_exponential_means_of_the_errors():
    errors, v = np.random.default_rng(0).uniform(-2, 2, 200), one_record(evidence.EVIDENCE)
    v.peaks[:], usual, views = evidence.LEAST_PEAKS, v.usual, []
    usual["short"], usual["long"], usual["noise"], usual["error"] = 0.8, 0.4, 0.2, 0.5
    for error in errors:
        e = evidence.Errors(error, error, error, 2.0, 4.0, 0.0, 1.0, 1.0)
        call(evidence.weigh, v, v.sums, usual, e, False, 100.0)
        views.append(v.views[: evidence.STUCK].copy())
    expected = [
        errors / 2,
        errors / 4,
        smoothed(errors, 0.3),
        smoothed(errors, 0.08) / 0.5,
        smoothed(abs(errors / 2) - 0.5, 0.08).clip(0) / 0.25,
        smoothed(abs(errors / 2) < 0.25, 0.08) / (0.4 * np.sqrt(0.08 / 1.92)),
    ]
    np.testing.assert_allclose(np.transpose(views), expected, atol=1e-9)


def test_a_hold_counts_odd_records_until_three_are_calm():
    h, count, calm = one_record(hold.HOLD), 0, 0
    e = evidence.Errors(9.0, 9.0, 9.0, 1.0, 1.0, 0.0, 1.0, 1.0)
    for time, is_odd in enumerate((np.random.default_rng(0).random(500) < 0.5).tolist()):
        call(hold.follow, h, is_odd, True, False, e, float(time))
        calm = 0 if is_odd else calm + 1
        count = 0 if calm >= 3 else count + is_odd
        assert h["records"] == count


def test_a_surge_is_the_root_of_the_binomial_deviance():
    recent, arrivals = one_record(shares.recent_counts()), np.arange(4000, 4100, 4.0)
    found = [call(shares.arrive, recent, now, 20.0, 4000.0) for now in arrivals][-1]
    share, usual = np.exp((arrivals[:-1] - arrivals[-1]) / 50).sum() / 50, 21 / 4002
    divergence = stats.entropy([share, 1 - share], [usual, 1 - usual])
    assert found == pytest.approx(np.sqrt(2 * 75 * divergence))


def test_a_value_is_familiar_from_its_third_run():
    r, seen = one_record(repertoire.REPERTOIRE), []
    for now, (value, is_run) in enumerate([(5, 0), (5, 1), (7, 0), (5, 0), (7, 0), (5, 0)], 100):
        how = (float(now), float(now), bool(is_run), True)
        seen.append(call(repertoire.meet, r.odd, r.recent, float(value), *how)[0])
    assert seen == [False] * 5 + [True]


@pytest.mark.parametrize(("shift", "lag"), [(0, HOUR), (4, 0)])
def test_a_clock_change_is_told_from_a_shift_of_the_level(shift, lag):
    sums, times = one_record(clock_change.CLOCK_CHANGE), np.arange(WEEK, WEEK + DAY, 600.0)
    here, ahead, behind = (20 * np.sin(2 * np.pi * (times + by) / DAY) for by in (0, HOUR, -HOUR))
    rows = zip(times, behind - here + shift, ahead - here, behind - here, strict=True)
    lags = {call(clock_change.weigh_clock_change, sums, row[0], 600.0, *row[1:]) for row in rows}
    assert lags == {0, lag}


def test_a_breach_is_the_error_of_a_regression_on_the_other_columns():
    rng, r = np.random.default_rng(0), one_key(relations.relations(4))
    rows = rng.normal(size=(1500, 1)) * [1, 20, -3, 0] + rng.normal(size=(1500, 4)) * [
        0.1,
        2,
        0.3,
        1,
    ]
    r.in_hand["cycle"] = r.in_hand["is_odd"] = 0
    for row in [*rows, [1, -20, -3, 0]]:
        r.in_hand["value"] = row
        breach = call(relations.relate, r, 0, 0, True)
    slopes = np.linalg.lstsq(np.c_[rows[:, [0, 2, 3]], np.ones(1500)], rows[:, 1])[0]
    assert breach.column == 1
    assert breach.implied == pytest.approx(slopes @ [1, -3, 0, 1], rel=0.01)


def test_the_verdict_joins_columns_and_carries_the_score():
    findings, count = np.zeros((24, 3), finding.FINDING), 24
    for name in ("score", "oddness", "sudden", "lasting"):
        findings[name] = np.random.default_rng(len(name)).uniform(0, 2, findings.shape)
    findings["caution"] = 1
    out = verdict.Verdict(*np.empty((3, count)), np.empty(findings.shape))
    nothing = np.zeros(count, np.int64)
    verdict.decide(
        one_key(Packed(1, verdict.VERDICTS)), nothing, nothing > 0, findings.T.copy(), out
    )
    score, sudden = (np.linalg.norm(findings[name], axis=1) for name in ("score", "sudden"))
    carried = np.maximum(score, 2 * smoothed(score, 0.25)) + smoothed(score, 0.05) / 2
    np.testing.assert_allclose(out.score, carried)
    oddness = np.linalg.norm(findings["oddness"], 8, axis=1) / (1.4 * 1.3)
    np.testing.assert_allclose(out.at_once, np.maximum(oddness, (sudden / (6.3 * 3**0.4)) ** 1.3))


def test_a_surprise_is_scheduled_from_its_fifth_day():
    s, excused = one_record(schedule.SCHEDULE), []
    for time in range(20 * WEEK, 20 * WEEK + 6 * DAY, 600):
        is_job = time % DAY == 3 * HOUR
        if is_job:
            excused.append(
                [call(schedule.is_scheduled, s, float(time), e) for e in (9.0, -9.0, 30.0)]
            )
        call(schedule.learn_surprise, s, float(time), 9.0 * is_job)
    assert excused == [[False] * 3] * 4 + [[True, False, False]] * 2


@pytest.mark.parametrize(("late", "is_excused"), [(0, True), (900, True), (HOUR, False)])
def test_a_weekly_surprise_excuses_only_its_own_time(late, is_excused):
    s = one_record(schedule.SCHEDULE)
    for time in range(20 * WEEK, 22 * WEEK + 3 * HOUR, 600):
        call(schedule.learn_surprise, s, float(time), 9.0 * (time % WEEK == 3 * HOUR))
    assert call(schedule.is_scheduled, s, 22.0 * WEEK + 3 * HOUR + late, 9.0) == is_excused


def test_a_gap_leaves_no_old_surprise_in_the_schedule():
    s = one_record(schedule.SCHEDULE)
    for day in (*range(100, 107), 129):
        call(schedule.learn_surprise, s, float(day * DAY), 9.0 * (day < 107))
    assert not call(schedule.is_scheduled, s, 129.0 * DAY, 9.0)


def test_the_spread_of_a_column_that_seldom_moves_is_its_true_one():
    rng = np.random.default_rng(0)
    values = (rng.random(90_000) < 0.002) * rng.uniform(1, 2, 90_000)
    values[0] = 0.001
    usual, has_moved = one_record(size.SIZE), np.diff(values, prepend=0) != 0
    for age, value in enumerate(values, 1):
        deviations = size.Deviations(value, value, False, value, 1e-9)
        call(size.learn_size, usual, deviations, float(age), bool(has_moved[age - 1]))
    assert usual["error"] == pytest.approx(np.mean(values**2), rel=0.3)


def test_a_series_takes_at_most_32_kb():
    model = new_model(FORECAST)
    run_array(model, np.zeros((40, 1)))
    assert model.pipeline.bytes_per_key() <= 32 << 10


def test_a_new_extreme_is_measured_in_a_margin_that_narrows_with_age():
    usual, values = one_record(size.SIZE), np.random.default_rng(0).uniform(10, 30, 1000)
    call(size.begin_size, usual, values[0])
    for age, value in enumerate(values, 1):
        call(
            size.learn_size, usual, size.Deviations(value, 0.0, False, 0.0, 0.01), float(age), True
        )
    for value, outside in ((20.0, 0), (40.0, 40 - values.max()), (5.0, values.min() - 5)):
        found = call(
            size.beyond_extremes, usual, size.Deviations(value, 0.0, False, 0.0, 0.01), 1e3
        )
        assert found == pytest.approx(outside / (np.ptp(values) * 0.25), rel=0.01)
