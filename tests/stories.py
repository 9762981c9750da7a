"""Generated series, each with what a person on call would expect the default to say of it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
STORIES = {}


@dataclass
class Story:
    values: np.ndarray
    time: np.ndarray | bool
    settled: int
    """From this row on, an alert outside the faults is a false one."""
    faults: list[tuple[int, int]] = field(default_factory=list)
    within: int = 2
    """Each fault must alert in its first so many rows."""
    is_plain: bool = False
    """Whether nearly all of a fault's rows must be flagged, and none of those after it alert."""
    culprit: int | None = None

    def complaint(self, results):
        false = results.alert.copy()
        false[: self.settled] = False
        for start, end in self.faults:
            found = np.flatnonzero(results.alert[start : start + self.within])
            if not len(found):
                return "missed"
            if results.alert[start:end].sum() > 3:
                return "alerted again and again"
            blamed = results.why[start + found[0]][0]["field"]
            if self.culprit is not None and blamed != f"x{self.culprit}":
                return "blamed another"
            if self.is_plain and results.anomaly[start : min(end, start + 400)].mean() < 0.9:
                return "lost sight of it"
            if self.is_plain and results.alert[end : end + 50].any():
                return "alerted at its end"
            false[start : end + 30] = False
        return "false alerts" if false.sum() > 2 + len(false) // 5000 else None


def story(tell):
    STORIES[tell.__name__] = tell
    return tell


def ticks(rng, count, step):
    return 1_790_000_000 // step * step + step * (rng.integers(10_000) + np.arange(count))


def daylight(time, period=DAY):
    return (1 - np.cos(2 * np.pi * (time % period) / period)) / 2


def drifting(rng, count, persistence):
    """Of unit spread."""
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=count))


def quietest(shape, start, length):
    return start + int(np.argmin(shape[start : start + length]))


def steady(rng, count=3400):
    return 50 + rng.normal(size=count), ticks(rng, count, MINUTE)


@story
def lower_for_an_hour(rng):
    time = ticks(rng, 3400, 300)
    values = 60 + 80 * daylight(time) + rng.normal(size=3400)
    values[3000:3012] -= 12
    return Story(values, time, 1200, [(3000, 3012)], is_plain=True)


@story
def slightly_higher_for_good(rng):
    values, time = steady(rng, 4000)
    values[3000:] += 2
    return Story(values, time, 500, [(3000, 3550)], 40)


@story
def noisier(rng):
    values, time = steady(rng)
    values[3000:3100] += 3 * rng.normal(size=100)
    return Story(values, time, 500, [(3000, 3100)], 40)


@story
def a_sensor_goes_numb(rng):
    values, time = steady(rng)
    values[3000:3200] = 50 + 0.1 * rng.normal(size=200)
    return Story(values, time, 500, [(3000, 3200)], 60)


@story
def whole_degrees_stick(rng):
    values, time = steady(rng)
    values = np.round(values * 2)
    values[3000:3100] = values[3000]
    return Story(values, time, 500, [(3000, 3100)], 40)


@story
def a_heartbeat_is_missed(rng):
    values, time = steady(rng)
    values[::20] += 20
    values[3000] -= 20
    return Story(values, time, 1000, [(3000, 3001)], 1)


@story
def a_job_every_five_minutes_among_seconds_is_missed(rng):
    time = ticks(rng, 7200, 1)
    is_running = time % 300 < 20
    start = 6000 + int(-time[6000] % 300)
    is_running[start : start + 20] = False
    return Story(
        10 + 30 * is_running + rng.normal(size=7200), time, 2500, [(start, start + 20)], 20
    )


@story
def a_long_cycle_with_no_time_field(rng):
    period = int(rng.integers(200, 400))
    shape = daylight(np.arange(4500), period)
    values, at = 20 + 60 * shape + rng.normal(size=4500), quietest(shape, 3800, period)
    values[at : at + 60] += 0.25 * np.arange(60)
    return Story(values, False, 2500, [(at, at + 60)], 60)


@story
def a_weekend_spike_is_within_the_noise_of_weekdays(rng):
    time = ticks(rng, 84 * 48, 1800)
    is_weekend = (time // DAY + 3) % 7 >= 5
    values = rng.poisson(np.where(is_weekend, 30, 2000)).astype(float)
    at = int(np.flatnonzero(is_weekend[:-48] & is_weekend[48:])[-10])
    values[at] += 100
    return Story(values, time, 21 * 48, [(at, at + 1)], 1)


@story
def a_job_that_is_often_late_fails(rng):
    time = ticks(rng, 18 * 288, 300)
    day = time // DAY - time[0] // DAY
    since = time % DAY - 2 * HOUR - rng.uniform(0, 600, 20)[day]
    start = int(np.flatnonzero((day == 14) & (time % DAY >= 2 * HOUR))[0])
    values = 5 + 50 * ((since >= 0) & (since < 45 * MINUTE) & (day != 14))
    return Story(values + rng.normal(size=len(time)), time, 1500, [(start, start + 11)], 9)


@story
def the_one_backup_of_the_night_is_missing(rng):
    time = ticks(rng, 30 * 24, HOUR)
    values = (time % DAY == 3 * HOUR) * 1.0
    at = int(np.flatnonzero(values)[24])
    values[at] = 0
    return Story(values, time, 5 * 24, [(at, at + 1)], 1)


@story
def an_outage_outlasts_its_hold(rng):
    time = ticks(rng, 13_000, MINUTE)
    values = 60 + 80 * daylight(time) + rng.normal(size=13_000)
    end = 10_000 + int(rng.integers(700, 1500))
    values[10_000:end] = 0
    return Story(values, time, 5000, [(10_000, end)], is_plain=True)


@story
def growth_goes_on_through_a_gap(rng):
    kept = np.r_[:2500, 3000:4500]
    values = 0.1 * np.arange(4500) + drifting(rng, 4500, 0.5)
    values[3300] += 12
    return Story(values[kept], ticks(rng, 4500, MINUTE)[kept], 2400, [(2800, 2801)], 1)


@story
def a_counter_with_a_daily_rate_and_missed_scrapes_slows_down(rng):
    time = ticks(rng, 4000, 300)
    rate = 400 + 1000 * daylight(time)
    rate[3400:3440] /= 2
    totals = np.concatenate([part.cumsum() for part in np.split(rng.poisson(rate), [900, 2100])])
    kept = np.flatnonzero(rng.random(4000) > 0.05)
    return Story(totals[kept], time[kept], 1300, [tuple(np.searchsorted(kept, [3400, 3440]))], 3)


@story
def a_counter_of_rare_errors_takes_off(rng):
    rate = np.full(4000, rng.uniform(0.01, 0.1))
    rate[3500:3530] = 4
    return Story(rng.poisson(rate).cumsum(), ticks(rng, 4000, MINUTE), 1500, [(3500, 3530)], 10)


@story
def a_flag_is_set_far_more_often(rng):
    share = np.where(np.arange(4300) < 4000, 0.005, 0.25)
    return Story(1.0 * (rng.random(4300) < share), False, 1000, [(4000, 4300)], 150)


@story
def weekly_rows_lose_their_summer(rng):
    time = ticks(rng, 420, WEEK) - 10_000 * WEEK // 4
    shape = daylight(time, 365.2425 * DAY)
    values, at = 100 + 60 * shape + 2 * rng.normal(size=420), quietest(-shape, 350, 52)
    values[at : at + 4] -= 25
    return Story(values, time, 200, [(at, at + 4)], 3)


@story
def a_disk_fills_and_is_cleared_each_night(rng):
    time = ticks(rng, 4000, 300)
    values = 900 - 200 * (time % DAY) / DAY + rng.normal(size=4000)
    return Story(values, time, 1500)


@story
def a_walk_jumps(rng):
    steps = rng.normal(size=3400)
    steps[3000] += rng.choice([-12, 12])
    return Story(steps.cumsum(), False, 300, [(3000, 3100)], 1)


@story
def walks_have_nothing_to_do_with_each_other(rng):
    return Story(rng.normal(size=(4000, 5)).cumsum(axis=0), ticks(rng, 4000, MINUTE), 300)


@story
def latencies_with_long_tails_and_busy_hours(rng):
    time = np.sort(rng.uniform(0, 10 * DAY, 6000)) + 1_790_000_000
    values = (20 + 30 * daylight(time)) * rng.lognormal(0, 0.4, 6000)
    values[5000] = 832
    return Story(values, time, 500, [(5000, 5001)], 1)


@story
def the_shop_has_no_orders_one_afternoon(rng):
    time = ticks(rng, 30 * 96, 900)
    rate = 0.2 + 25 * daylight(time) ** 2
    at = quietest(-rate, 2400, 96)
    rate[at : at + 12] = 0
    return Story(rng.poisson(rate), time, 600, [(at, at + 12)], 6)


@story
def incidents_come_every_few_hundred_records(rng):
    values, time = steady(rng, 9000)
    starts = 1000 + rng.integers(350, 650, 14).cumsum()
    starts = starts[starts < 8900]
    for start in starts:
        values[start : start + 5] += rng.uniform(10, 14)
    return Story(values, time, 500, [(start, start + 5) for start in starts], 5)


@story
def outages_come_every_thousand_records(rng):
    values, time = steady(rng, 14_000)
    starts = 500 + rng.integers(800, 1100, 12).cumsum()
    for start in starts:
        values[start : start + 60] -= 8
    return Story(values, time, 500, [(start, start + 60) for start in starts], 5, is_plain=True)


@story
def a_bad_first_day_is_forgotten(rng):
    time = ticks(rng, 2500, 300)
    values = 60 + 40 * daylight(time) + rng.normal(size=2500)
    values[60:130] = rng.uniform(0, 2000, 70)
    values[2200:2203] += 12
    return Story(values, time, 1400, [(2200, 2203)], 3)


@story
def a_ramp_ends_all_at_once(rng):
    values, time = steady(rng)
    values[3000:3200] += 0.1 * np.arange(200)
    return Story(values, time, 500, [(3000, 3170)], 60)


def followers(rng, width, persistence):
    """Columns of one load, of which the last goes its own way within its usual range."""
    load = drifting(rng, 3300, persistence)
    values = load[:, None] + 0.1 * rng.normal(size=(3300, width))
    values[3000:3150, -1] += (drifting(rng, 3300, persistence) - load)[3000:3150] * np.minimum(
        np.arange(150) / 30, 1
    )
    return 100 + values * rng.uniform(1, 10, width)


@story
def one_of_two_stops_following(rng):
    return Story(followers(rng, 2, 0.0), ticks(rng, 3300, MINUTE), 500, [(3000, 3150)], 50)


@story
def one_of_six_stops_following_with_no_time_field(rng):
    return Story(followers(rng, 6, 0.0), False, 500, [(3000, 3150)], 50, culprit=5)


@story
def one_of_a_hundred_stops_following_a_slow_load(rng):
    time = ticks(rng, 3300, MINUTE)
    return Story(followers(rng, 100, 0.98), time, 500, [(3000, 3150)], 80, culprit=99)


@story
def a_nightly_job_breaks_no_relation(rng):
    time = ticks(rng, 5000, 300)
    values = drifting(rng, 5000, 0.9)[:, None] + 0.2 * rng.normal(size=(5000, 3))
    values[:, 0] += 20 * (time % DAY < 1800)
    return Story(values, time, 1500)


@story
def all_columns_rise_a_little(rng):
    values = rng.normal(size=(3300, 12))
    values[3000:3100] += 1
    return Story(values, ticks(rng, 3300, MINUTE), 500, [(3000, 3100)], 40)


@story
def a_column_that_hardly_moves_drowns_no_other(rng):
    values = rng.normal(size=(3400, 4)) + 50
    values[:, 1] = 7 + 0.001 * (rng.random(3400) < 0.003)
    values[:, 2] = 1024
    values[3000, 3] += 10
    return Story(values, ticks(rng, 3400, MINUTE), 1000, [(3000, 3001)], 1, culprit=3)


def shop(rng, days=14):
    """Sales by five minutes, with none at night, and the row of a noon near the end."""
    time = ticks(rng, days * 288, 5 * MINUTE)
    is_open = (time % DAY >= 9 * HOUR) & (time % DAY < 17 * HOUR)
    noon = np.flatnonzero(time % DAY == 12 * HOUR)[-3]
    return rng.poisson(rng.uniform(80, 300) * is_open).astype(float), time, noon


@story
def a_shop_sells_nothing_for_an_hour(rng):
    values, time, noon = shop(rng)
    values[noon : noon + 12] = 0
    return Story(values, time, 6 * 288, [(noon, noon + 12)])


@story
def a_shop_sells_at_midnight(rng):
    values, time, noon = shop(rng)
    values[noon + 144] = 25
    return Story(values, time, 6 * 288, [(noon + 144, noon + 145)])


@story
def an_office_by_the_minute_loses_a_working_day(rng):
    time = ticks(rng, 14 * 1440, MINUTE)
    rate = 5 + 100 * ((time % DAY >= 8 * HOUR) & (time % DAY < 18 * HOUR))
    start = np.flatnonzero(time % DAY == 8 * HOUR)[-4]
    rate[start : start + 600] = 5
    return Story(
        rng.poisson(rate), time, 6 * 1440, [(start, start + 600)], within=30, is_plain=True
    )


@story
def a_machine_that_goes_on_and_off_goes_far_higher(rng):
    values, time = steady(rng)
    is_on = np.repeat(np.arange(400) % 2, rng.integers(20, 120, 400))[: len(values)]
    start = 3000 + np.argmax(is_on[3000:])
    values[start : start + 3] += 60
    return Story(values + 40 * is_on, time, 1000, [(start, start + 3)])


@story
def replicas_are_as_many_at_night_as_by_day(rng):
    time = ticks(rng, 14 * 288, 5 * MINUTE)
    values = np.round(3 + 6 * daylight(time) + rng.normal(0, 0.2, len(time)))
    start = np.flatnonzero(time % DAY == 0)[-3]
    values[start : start + 8] = 9
    return Story(values, time, 5 * 288, [(start, start + 8)])


@story
def a_job_of_another_size_each_night_is_once_three_times_as_large(rng):
    time = ticks(rng, 21 * 288, 5 * MINUTE)
    night, is_running = time // DAY - time[0] // DAY, time % DAY // (30 * MINUTE) == 6
    sizes = rng.uniform(45, 65, 22)
    sizes[18] *= 3
    start = np.flatnonzero(is_running & (night == 18))[0]
    values = 10 + is_running * sizes[night] + rng.normal(size=len(time))
    return Story(values, time, 7 * 288, [(start, start + 6)])
