"""`--peers`: each key against the others in its interval."""

import numpy as np
import pandas as pd
import pytest

from onad_cli import Scorer

START = 1_767_225_600


def judged(frame, **more):
    scorer = Scorer(every="1m", group_by="key", peers=True, **more)
    parts = scorer.process(frame), scorer.flush()
    return [
        bucket | {"why": why, "alert": alert}
        for scores in parts
        for bucket, why, alert in zip(scores.buckets, scores.why, scores.alert, strict=True)
    ]


def hosts(values):
    """By minute, record and host."""
    minute, record, host = np.indices(values.shape).reshape(3, -1)
    return pd.DataFrame({"ts": START + 60 * minute + record, "key": host, "cpu": values.ravel()})


@pytest.mark.parametrize("spread", [0, 1, 6])
def test_one_hot_host_is_found_from_the_start_and_all_rising_together_is_not(spread):
    rng = np.random.default_rng(0)
    values = rng.normal(30, 2, (100, 3, 20)) + rng.uniform(-spread, spread, 20)
    values[:, :, 7] = 90
    values[50:, :, np.arange(20) != 7] += 10
    (alert,) = (bucket for bucket in judged(hosts(values)) if bucket["alert"])
    assert (alert["key"], alert["time"][11:16]) == (7, "00:00")
    assert alert["why"][0]["expected"] == pytest.approx(30, abs=5)
    values[50:, :, :] += 50
    assert not any(bucket["why"] for bucket in judged(hosts(values[:, :, :7])))


@pytest.mark.parametrize("keys", [5, 20, 300])
@pytest.mark.parametrize("noise", ["normal", "lognormal", "poisson"])
def test_keys_that_are_alike_are_seldom_flagged(keys, noise):
    rng, shape = np.random.default_rng(1), (30_000 // keys, 2, keys)
    values = {
        "normal": rng.normal(size=shape),
        "lognormal": rng.lognormal(0, 0.7, shape),
        "poisson": rng.poisson(2, shape),
    }
    assert sum(bool(bucket["why"]) for bucket in judged(hosts(values[noise]))) <= 9


def test_a_new_client_with_nothing_but_errors_is_found_among_thousands():
    rng = np.random.default_rng(0)
    sizes = rng.geometric(0.3, 6000)
    key = np.arange(len(sizes)).repeat(sizes)
    times = rng.uniform(0, 1200, len(sizes)).repeat(sizes) + rng.uniform(0, 20, len(key))
    frame = pd.DataFrame(
        {"ts": START + times, "key": key, "status": np.where(rng.random(len(key)) < 0.02, 500, 200)}
    )
    attack = pd.DataFrame({"ts": START + 600 + np.arange(60.0), "key": -1, "status": 500})
    out = judged(pd.concat([frame, attack]).sort_values("ts"))
    alerts = {bucket["key"]: bucket["why"] for bucket in out if bucket["alert"]}
    assert alerts[-1][0]["field"] == "share:status=5*" and alerts[-1][0]["expected"] < 0.05
    assert len(alerts) <= 3 and len(out) < 3 * len(sizes)


def test_a_host_that_goes_quiet_is_found_too():
    frame = hosts(np.random.default_rng(0).normal(30, 2, (90, 1, 8)))
    out = judged(frame[(frame["key"] != 3) | (frame["ts"] < START + 3600)])
    assert [(b["key"], b["why"][0]["field"]) for b in out if b["alert"]] == [(3, "count")]


@pytest.mark.parametrize("keys", [4, 5, 6])
def test_a_few_hosts_that_agree_are_enough(keys):
    values = np.random.default_rng(0).normal(30, 1, (10, 3, keys))
    values[:, :, 1] = 90
    assert [b["key"] for b in judged(hosts(values)) if b["alert"]] == [1]
