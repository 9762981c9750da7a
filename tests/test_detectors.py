"""What every detector on numbers must do, and each against a reference."""

import numpy as np
import pandas as pd
import pytest
from harness import NOISES, flagged, new_model, noise, run_array, scored, table, timed
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn import ensemble, neighbors, svm
from sklearn.metrics import roc_auc_score

from onad_cli.config.load import parse_config
from onad_cli.config.registry import DETECTORS
from onad_cli.core.errors import UsageError

ON_NUMBERS = {name: name for name in DETECTORS if name not in ("rarity", "ensemble")}
ON_NUMBERS["linear svm"] = {"one_class_svm": {"kernel": "linear"}}
ON_NUMBERS["ensemble"] = {"ensemble": {"members": ["loda", "gaussian"], "combine": "mean"}}
every_detector = pytest.mark.parametrize("detector", ON_NUMBERS.values(), ids=ON_NUMBERS)


def run(detector, values, **more):
    return run_array({"detector": detector}, values, **more)


def flags(detector, values):
    return np.flatnonzero(run(detector, values).anomaly).tolist()


@every_detector
def test_a_flat_column_is_quiet_until_it_jumps(detector):
    results = run(detector, [7] * 600 + [7, 7.000000000000001] * 200)
    assert np.isfinite(results.score[30:]).all()
    assert not results.anomaly.any()
    assert flags(detector, [5] * 500 + [500]) == [500]


@every_detector
@pytest.mark.parametrize(("at", "size"), [(4, 1e12), (4, 1e308), (499, 1e12), (499, -1e308)])
def test_one_absurd_value_leaves_no_trace(detector, at, size):
    values = noise(3000)
    values[[1600, 2200, 2800]] = 25
    values[at] = size
    assert {1600, 2200, 2800} <= set(found := flags(detector, values))
    assert len(found) <= 8


@every_detector
def test_spikes_near_a_billion_rank_first_and_name_their_field(detector):
    values, rows = noise(3000, 3) + 1e9, [1500, 2000, 2500]
    values[rows, [0, 1, 2]] += 20
    score = run(detector, values).score
    cut = float(np.nanquantile(score, 0.99))
    assert (score[rows] > cut).all()
    results = run_array({"detector": detector, "threshold": {"score": cut}}, values)
    for column, row in enumerate(rows):
        first = results.why[row][0]
        assert (first["field"], first["value"]) == (f"x{column}", values[row, column])
        assert abs(first["expected"] - 1e9) < 4


@every_detector
def test_a_lasting_shift_alerts_and_then_goes_quiet(detector):
    values = noise(5000) + 20
    values[500:] += 40
    results = run(detector, values)
    assert results.alert[500]
    assert results.anomaly[1100:].sum() <= 4


@every_detector
def test_two_spikes_are_two_anomalies_and_one_alert(detector):
    results = run(detector, [*noise(1000)[:, 0], 30, 0.4, 30])
    assert results.anomaly[1000:].tolist() == [True, False, True]
    assert results.alert[1000:].tolist() == [True, False, False]


@every_detector
def test_scores_never_saturate(detector):
    scores = [run(detector, [*noise(300)[:, 0], size]).score[-1] for size in (1e2, 1e4, 1e9, 1e200)]
    assert np.isfinite(scores).all()
    assert (np.diff(scores) > 0).all()


@every_detector
@pytest.mark.parametrize("kind", NOISES)
def test_the_false_alarm_rate_holds(detector, kind):
    """A heavy tail is known from its few highest scores, which leaves the rate less sure."""
    results = run(detector, NOISES[kind](np.random.default_rng(5), (200_000, 2)))
    least = 0.5 if kind == "gaussian" and detector not in ("auto", "forecast") else 0
    most = 4 if kind in ("lognormal", "student") and detector not in ("auto", "forecast") else 2
    assert least <= (results.p < 1e-4).mean() / 1e-4 <= most
    assert least <= (results.p < 1e-3).mean() / 1e-3 <= 2


@pytest.mark.parametrize(
    "config",
    [
        {"detector": "isolation_forest"},
        {"transformers": ["standard_scaler", {"incremental_pca": {"n_components": 6}}]},
        {"transformers": ["log", "minmax_scaler"], "detector": "half_space_trees"},
        {"transformers": [{"derivatives": {"keep": False}}], "detector": "mahalanobis"},
        {"transformers": ["random_projection"], "detector": "knn"},
    ],
)
def test_why_is_traced_back_to_the_input(config):
    rng = np.random.default_rng(0)
    values = (noise(9000, 6) + noise(9000, 1, 1)) * [1, 2, 3, 4, 5, 6] + 100
    rows, columns = np.arange(1000, 9000, 400), rng.integers(6, size=20)
    values[rows, columns] += 1000 * (columns + 1)
    why = run_array(config, values).why
    firsts = [why[row][0] if row in why else {} for row in rows]
    right = [f for f, column in zip(firsts, columns, strict=True) if f.get("field") == f"x{column}"]
    assert len(right) >= 18
    assert all(abs(first["expected"] - 100) < 40 for first in right)


def frozen_scores(detector, train, test):
    """The scores of a model that has been fitted on `train`, and both sets in its frame."""
    model = new_model({"detector": detector})
    results = run_array(model, test, fit_on=train)
    pool = getattr(model.pipeline.chain.detector, "pool", None)
    centre, scale = pool.model.frame[0, :2] if pool else (train.mean(0), train.std(0))
    return results.score, (train - centre) / scale, (test - centre) / scale


def clusters(rows, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 4)) @ noise(4, 4, 9) + 5 * rng.integers(2, size=(rows, 1))


TRAIN, TEST = clusters(800, 0), clusters(300, 1) * 1.15


def test_gaussian_is_the_negative_log_density_also_with_500_columns():
    values = noise(100, 500) * 1e-3
    expected = -stats.norm.logpdf(values[99], values[:99].mean(0), values[:99].std(0)).sum()
    assert run("gaussian", values).score[99] == pytest.approx(expected, rel=1e-4)


def test_knn_and_lof_agree_with_scikit_learn():
    ours, train, test = frozen_scores({"knn": {"window": 800}}, TRAIN, TEST)
    np.testing.assert_allclose(ours, np.sort(cdist(test, train))[:, :10].mean(1), rtol=1e-4)
    ours, train, test = frozen_scores("lof", TRAIN, TEST)
    theirs = -neighbors.LocalOutlierFactor(10, novelty=True).fit(train).score_samples(test)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


def test_mahalanobis_and_pca_residual_agree_with_linear_algebra():
    options = {"support": 1, "regularization": 1e-6}
    ours, train, test = frozen_scores({"mahalanobis": options}, TRAIN, TEST)
    precision = np.linalg.inv(np.cov(train.T, bias=True))
    squares = cdist(test, train.mean(0)[None], "mahalanobis", VI=precision)[:, 0] ** 2
    np.testing.assert_allclose(ours, squares / 2, rtol=0.1)
    ours, train, test = frozen_scores({"pca_residual": {"n_components": 2}}, TRAIN, TEST)
    strengths, vectors = (part[..., -2:] for part in np.linalg.eigh(train.T @ train / 800))
    residual, residuals = (rows - rows @ vectors @ vectors.T for rows in (test, train))
    squares = ((test @ vectors) ** 2 / strengths).sum(1) + (
        residual**2 / (residuals**2).mean(0)
    ).sum(1)
    np.testing.assert_allclose(ours, squares / 2, rtol=0.15)


def test_mahalanobis_bears_contamination_collinear_columns_and_gaps():
    base = noise(3000)[:, 0]
    values = np.c_[base, 2 * base, base + 0.1 * noise(3000, seed=1)[:, 0]]
    values[::25, 2] *= -1
    values[2990], values[2991] = [1.5, 3, -1.5], [2, 4, np.nan]
    score = run("mahalanobis", values).score
    assert score[2990] > 100 > 5 > score[2991]


def histogram_surprise(train, test):
    rng, total = np.random.default_rng(0), 0
    for _ in range(200):
        direction = rng.normal(size=4) * rng.permutation([1, 1, 0, 0])
        counts, edges = np.histogram(train @ direction, 10)
        total -= np.log(np.r_[0, counts, 0] + 0.5)[np.searchsorted(edges, test @ direction)]
    return total


def isolation_by_balls(train, test):
    rng, total = np.random.default_rng(0), 0
    for _ in range(200):
        centres = rng.choice(train, 8, replace=False)
        apart = cdist(centres, centres) + np.diag([np.inf] * 8)
        radii = apart.min(1)
        covering = np.where(cdist(test, centres) <= radii, radii, np.inf)
        isolation = (1 - radii[apart.argmin(1)] / radii)[covering.argmin(1)]
        total += np.where(np.isfinite(covering.min(1)), isolation, 1)
    return total


def random_cut_depths(train, test):
    """Each test row is put into a sample, and cut apart from it, many times over."""
    rng = np.random.default_rng(0)

    def depth(row):
        rows, cuts = np.vstack([row, rng.choice(train, 64)]), 0
        while len(rows) > 1:
            sides = np.ptp(rows, axis=0)
            column = rng.choice(4, p=sides / sides.sum())
            left = rows[:, column] <= rows[:, column].min() + rng.random() * sides[column]
            rows, cuts = rows[left == left[0]], cuts + 1
        return 1 / cuts

    return [np.mean([depth(row) for _ in range(40)]) for row in test]


@pytest.mark.parametrize(
    ("detector", "reference", "least"),
    [
        (
            "isolation_forest",
            lambda a, b: -ensemble.IsolationForest(random_state=0).fit(a).score_samples(b),
            0.93,
        ),
        (
            "one_class_svm",
            lambda a, b: -svm.OneClassSVM(gamma=1 / 16).fit(a).score_samples(b),
            0.93,
        ),
        ("loda", histogram_surprise, 0.95),
        ("inne", isolation_by_balls, 0.93),
        ({"random_cut_forest": {"sample_size": 64}}, random_cut_depths, 0.85),
    ],
)
def test_randomised_detectors_rank_like_their_references(detector, reference, least):
    ours, train, test = frozen_scores(detector, TRAIN, TEST[:120])
    assert stats.spearmanr(ours, reference(train, test))[0] > least


def test_half_space_trees_count_what_a_plain_walk_does():
    model = new_model(
        {"detector": {"half_space_trees": {"n_trees": 3, "height": 4, "window": 800}}}
    )
    ours = run_array(model, TRAIN[:50], fit_on=TRAIN).score
    m = model.pipeline.chain.detector.model
    points, logs = (TRAIN - m.pool.frame[0, 0]) / m.pool.frame[0, 1], 0
    for columns, cuts in zip(m.columns, m.cuts, strict=True):
        nodes = np.ones(800, int)
        for _ in range(4):
            nodes = 2 * nodes + (points[np.arange(800), columns[nodes]] > cuts[nodes])
        mass = np.bincount(nodes, minlength=32)[nodes[:50]]
        logs += np.log((mass + (mass + 0.5)) * 16 / 1600)
    np.testing.assert_allclose(ours, -logs / 3, atol=1e-4)


@pytest.mark.parametrize(
    ("statistic", "reference"),
    [
        ("mean", np.mean),
        ("median", np.median),
        ("variance", lambda x: x.std(ddof=1)),
        ("skewness", stats.skew),
        ("kurtosis", stats.kurtosis),
    ],
)
def test_moving_statistics_agree_with_scipy(statistic, reference):
    values = noise(150)[:, 0]
    series = np.array([reference(values[max(end - 20, 0) : end]) for end in range(4, 151)])
    expected = 0.5 * (series[-1] - series[:-1].mean()) ** 2 / series[:-1].var()
    detector = {"moving": {"statistic": statistic, "window": 20}}
    assert run(detector, values).score[-1] == pytest.approx(expected)


def test_moving_correlation_finds_columns_that_part():
    values = noise(3000, 3) * [0.3, 0.3, 1] + noise(3000, 1, 1) * [1, 1, 0]
    values[2500:2560, 1] *= -1
    results = run({"moving": {"statistic": "correlation", "window": 30}}, values)
    row = 2500 + int(np.argmax(results.alert[2500:]))
    assert 2500 < row < 2530
    assert {reason["field"] for reason in results.why[row][:2]} == {"x0", "x1"}


def test_control_chart_is_the_z_score_of_the_smoothed_value():
    train, test = noise(5000), noise(50, seed=1) + 1
    smoothed = pd.Series([train.mean(), *test[:, 0]]).ewm(alpha=0.15, adjust=False).mean()[1:]
    expected = np.abs(smoothed - train.mean()) / np.sqrt(0.15 / 1.85)
    np.testing.assert_allclose(
        frozen_scores("control_chart", train, test)[0][5:], expected[5:], rtol=0.1
    )


@pytest.mark.parametrize("detector", ["novelty", {"random_cut_forest": {"shingle": 8}}])
def test_an_odd_shape_within_the_range_is_found(detector):
    values = np.sin(np.arange(6000) * 2 * np.pi / 25) + 0.02 * noise(6000)[:, 0]
    values[5000:5050] = 0.02 * noise(50)[:, 0]
    assert 5000 <= np.nanargmax(run(detector, values).score[2000:]) + 2000 < 5060
    assert any(5000 <= row < 5060 for row in flags(detector, values))


def office_days(days, step):
    """A peak at 08:00 in Berlin, lower at weekends, across the clock change of 29 March."""
    times = pd.date_range("2026-02-23", periods=days * 86400 // step, freq=f"{step}s", tz="UTC")
    local = times.tz_convert("Europe/Berlin")
    peak = (local.hour == 8) * np.where(local.day_of_week < 5, 50, 15)
    return (
        peak + noise(len(times))[:, 0],
        (times - pd.Timestamp(0, tz="UTC")).total_seconds(),
        local,
    )


def test_seasonal_follows_days_weeks_gaps_and_the_clock_change(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    values, times, local = office_days(45, 600)
    keep = ~((local.month == 3) & local.day.isin([24, 25]))
    values, times, local = values[keep], times[keep].to_numpy(), local[keep]
    detector, late = {"seasonal": {"timezone": "Europe/Berlin"}}, local >= "2026-03-16"
    assert not run(detector, values, times=times).alert[late].any()
    assert run("seasonal", values, times=times).alert[late].any()
    missing = np.flatnonzero(local == pd.Timestamp("2026-04-07 08:20", tz="Europe/Berlin"))[0]
    values[missing] = 0
    assert run(detector, values, times=times).why[missing][0]["expected"] == pytest.approx(
        50, abs=3
    )


def test_rarity_knows_which_fields_are_steady():
    rng = np.random.default_rng(0)
    records = [
        {"method": str(rng.choice(["GET", "POST"])), "path": f"/user/{rng.integers(10**6)}"}
        for _ in range(3000)
    ]
    records[2000]["method"], records[2500]["path"] = "TRACE", "/etc/passwd"
    config = {"detector": "rarity", "input": {"features": ["method", "path"]}}
    out = scored(config, records)
    assert [at for at, record in enumerate(out) if record["onad_anomaly"]] == [2000, 2500]
    assert out[2000]["onad_why"][0]["value"] == "TRACE"
    assert out[2000]["onad_why"][0]["expected"] in ("GET", "POST")


def test_an_ensemble_hears_each_member_on_its_own_columns():
    values = noise(2000, 3) * [1, 1e6, 1]
    values[[1000, 1400, 1800], [0, 1, 2]] = [30, 3e7, 30]
    members = [
        {"detector": "knn", "columns": "x0"},
        {"detector": "loda", "columns": "x1", "transformers": ["standard_scaler"]},
    ]
    assert flagged({"detector": {"ensemble": {"members": members}}}, table(values)) == [1000, 1400]
    with pytest.raises(UsageError, match="did you mean 'window'"):
        parse_config({"detector": {"ensemble": {"members": [{"knn": {"windw": 9}}]}}})


@pytest.mark.parametrize(
    "name", ["isolation_forest", "half_space_trees", "loda", "inne", "one_class_svm"]
)
def test_seeds_matter_and_anomalies_rank_high(name):
    values, labels = clusters(2000, 0), np.arange(2000) % 50 == 49
    values[labels] = np.random.default_rng(0).uniform(-8, 13, (40, 4))
    first, second = (run({name: {"seed": seed}}, values).score[300:] for seed in (1, 2))
    assert (first != second).any()
    assert roc_auc_score(labels[300:], first) > 0.95


def test_absurd_sizes_are_refused_with_the_limit():
    with pytest.raises(UsageError, match="<= 10000"):
        parse_config({"detector": {"half_space_trees": {"n_trees": "1e9"}}})
    for detector in (
        {"half_space_trees": {"n_trees": 9999, "height": 20}},
        {"random_cut_forest": {"n_trees": 9999, "sample_size": 9999}},
    ):
        with pytest.raises(UsageError, match="limit"):
            scored({"detector": detector}, timed(table(noise(40, 5))))
