"""Kernels that no library has a twin of, against slow and obvious versions of themselves."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from harness import GAUSSIAN, new_model, noise, run_array, scores
from river.drift import ADWIN
from scipy.spatial.distance import cdist

from onad_cli.stages.fence import Fence


def plain_fence(values):
    """For a column that is not flat."""
    low, high, strikes, learned = -3.0, 3.0, 0.0, []
    for value in values:
        width, strikes = high - low, strikes * 0.99
        if not low - width <= value <= high + width:
            strikes += 1
            reach = width if strikes >= 2.5 else 0
            value = np.clip(value, low - reach, high + reach)
        low, high = min(value, low + 1e-4 * (value - low)), max(value, high + 1e-4 * (value - high))
        learned.append(value)
    return learned


def test_the_fence():
    values = noise(3000)[:, 0]
    values[[100, 900, 905, 1500]] = 1e12, -50, 8, -1e5
    values[2000:] += 1000
    fence = Fence(1)
    fence.grow(1)
    fence.reset(slice(0, 1))
    fence.model.low[0], fence.model.high[0] = -3, 3
    slot = np.zeros(3000, np.int64)
    found = fence.bound(slot, values[:, None].copy(), slot == 0, fitting=False)[:, 0]
    np.testing.assert_allclose(found, plain_fence(values), rtol=1e-12)
    assert found[100] < 4 and (found[2020:] == values[2020:]).all()


def drifts(values, **options):
    """In the rows after the warm-up, which are the ones that it watches."""
    return np.flatnonzero(run_array(GAUSSIAN | {"drift": options}, values).drift[30:])


def first_page_hinkley(values, threshold=50.0, slack=0.25):
    up = down = 0.0
    for at in range(30, len(values)):
        step = np.clip((values[at] - values[:at].mean()) / values[:at].std(), -5, 5)
        up, down = max(up + step - slack, 0), max(down - step - slack, 0)
        if max(up, down) > threshold:
            return at
    return None


@pytest.mark.parametrize("shift", [0.6, -1.5])
def test_page_hinkley(shift):
    values = np.random.default_rng(0).uniform(-1.7, 1.7, 3000)
    values[30:34] = 0, 0, 0, 0
    values[2000:] += shift
    expected = first_page_hinkley(values[30:])
    assert abs(drifts(values, method="page_hinkley")[0] - expected) <= 1


def first_adwin(values, delta=1e-5):
    """Every cut between two blocks of 16 is tried, with nothing merged."""
    for size in range(32, len(values), 16):
        window = values[:size]
        before = np.arange(16, size, 16)
        sums = window.cumsum()[before - 1]
        gap = np.abs(sums / before - (window.sum() - sums) / (size - before))
        share = math.log(2 * math.log(size) / delta) * (1 / before + 1 / (size - before))
        reach = np.abs(window - window.mean()).max()
        if (gap > np.sqrt(2 * share * window.var()) + 2 / 3 * reach * share).any():
            return size - 1
    return None


@pytest.mark.parametrize("seed", range(3))
def test_adwin(seed):
    chance = np.where(np.arange(4000) < 3000, 0.2, 0.6)
    values = (np.random.default_rng(seed).random(4000) < chance).astype(float)
    (found,) = drifts(values)
    assert 0 <= found - first_adwin(values[30:]) <= 32
    river = ADWIN(delta=1e-5, clock=16)
    theirs = next(
        at for at, value in enumerate(values[30:]) if river.update(value) or river.drift_detected
    )
    assert abs(found - theirs) <= 64


def test_adwin_finds_no_drift_in_rare_events():
    assert not len(drifts((np.random.default_rng(0).random(100_000) < 0.001).astype(float)))


def plain_rarity(words):
    """Minus the log of the recent share of words that were at least as rare when they came."""
    counts, grades, weights, found = Counter(), [], np.zeros(0), []
    for at, word in enumerate(words):
        grade = int(2 * math.log2(at / counts[word])) if counts[word] else 31
        as_rare = weights[np.array(grades) >= grade].sum() if at else 0
        found.append(math.log((weights.sum() + 0.5) / (as_rare + 0.5)))
        weights = np.append(weights * (1 - 2 / (at + 20)), 1)
        counts[word] += 1
        grades.append(grade)
    return found


def test_rarity():
    words = ["w" + "abcdefghij"[min(n, 9)] for n in np.random.default_rng(0).zipf(2, 1500)]
    words[1000] = "new"
    found = scores({"detector": "rarity"}, [{"word": word} for word in words])
    np.testing.assert_allclose(found[30:], plain_rarity(words)[30:], atol=1e-9)


def test_seasonal_expects_the_median_of_the_last_seven_days():
    days, rng = 21, np.random.default_rng(0)
    values = (rng.uniform(0, 100, 24) + rng.normal(size=(days, 24))).reshape(-1)
    config = {
        "detector": {"seasonal": {"resolution": "1h", "weekly": False}},
        "threshold": {"score": -1},
    }
    why = run_array(config, values, times=3600.0 * np.arange(days * 24)).why
    found = [why[row][0]["expected"] for row in range(14 * 24, days * 24)]
    medians = pd.DataFrame(values.reshape(days, 24)).rolling(7).median().shift().to_numpy().ravel()
    shifts = (pd.Series(values) - medians).ewm(alpha=0.02, adjust=False).mean().shift()
    # It takes the pattern alone, or with the recent shift from it, whichever is closer.
    choices = np.c_[medians, medians + shifts]
    expected = choices[np.arange(len(values)), np.abs(choices - values[:, None]).argmin(axis=1)]
    np.testing.assert_allclose(found, expected[14 * 24 :], atol=0.02)


def test_crowd():
    train = noise(800, 4) @ noise(4, 4, 9)
    test = noise(300, 4, 1) @ noise(4, 4, 9) * np.linspace(0.5, 3, 300)[:, None]
    model = new_model({"detector": "crowd"})
    found = run_array(model, test, fit_on=train).score
    m = model.pipeline.chain.detector.model

    def measures(rows):
        z = (rows - m.pool.frame[0, 0]) / m.pool.frame[0, 1]
        point = z * m.units[0]
        point = np.where(abs(point) > 1, np.sign(point) * (1 + np.log(abs(point))), point)
        near = cdist(point, m.members[0].T, "cityblock").reshape(len(rows), 16, 64).min(1).mean(1)
        return np.log(np.c_[near, (abs(z) ** 1.5).sum(1)] + 0.01), abs(z).max(1), point

    usual, peaks, points = measures(train)
    assert cdist(m.members[0].T, points).min(1).max() < 1e-5
    median, high = np.quantile(usual, [0.5, 0.9], axis=0)
    own, peak, point = measures(test)
    expected = ((own - median) / (high - median)).max(1)
    expected += 0.75 * np.clip(point @ m.lean[0], 0, 3) * np.clip(expected - 0.5, 0, 1)
    peak /= np.quantile(peaks, 0.99)
    expected = np.fmax(expected, np.where(peak > 1.5, 3.5 * np.sqrt(abs(peak**2 - 2.25)), -np.inf))
    np.testing.assert_allclose(found, expected, rtol=0.03, atol=0.03)
