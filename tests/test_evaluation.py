import numpy as np
import pytest
from sklearn import metrics

from onad_cli.evaluation.metrics import Confusion, Ranking, incident_figures
from onad_cli.evaluation.search import (
    Objective,
    best_cut,
    between,
    contiguous_blocks,
    cross_validated,
)


def sample(seed):
    rng = np.random.default_rng(seed)
    truth = np.append(rng.random(80) < rng.uniform(0.05, 0.6), [True, False])
    return (rng.normal(size=82) + truth * rng.uniform(-0.5, 2)).round(1), truth


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_scikit_learn(seed):
    scores, truth = sample(seed)
    ranking, flags = Ranking.of(scores, truth), scores > 0.5
    assert ranking.roc_auc == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert ranking.average_precision == pytest.approx(
        metrics.average_precision_score(truth, scores)
    )
    counts = Confusion.of(truth, flags)
    assert counts == ranking.above(0.5)
    assert counts.precision == pytest.approx(metrics.precision_score(truth, flags))
    assert counts.recall == pytest.approx(metrics.recall_score(truth, flags))
    assert counts.f_beta(2) == pytest.approx(metrics.fbeta_score(truth, flags, beta=2))
    assert counts.mcc == pytest.approx(metrics.matthews_corrcoef(truth, flags))


@pytest.mark.parametrize(
    "objective",
    [
        Objective(),
        Objective("fbeta", beta=0.5),
        Objective("mcc"),
        Objective("cost", miss_cost=7),
        Objective("recall", max_false_alarm_rate=0.1),
        Objective("recall", min_precision=0.8),
    ],
)
def test_the_cut_is_the_best_of_all(objective):
    for seed in range(30):
        scores, truth = sample(seed)
        every = [objective.merit(Confusion.of(truth, scores > cut)) for cut in [-99, *scores]]
        cut = best_cut(Ranking.of(scores, truth), objective)
        assert objective.merit(Confusion.of(truth, scores > cut)) == max(every)
        assert cut not in scores or cut == scores.max()


def test_a_cut_separates_neighbouring_floats():
    assert between(1.0, np.nextafter(1.0, 2)) == 1.0
    assert between(-1e308, 1e308) == 0


def test_cross_validation_exposes_a_cut_that_fits_one_block():
    scores, truth = np.zeros(100), np.zeros(100, bool)
    scores[:10], truth[:10] = 1, True
    assert cross_validated(contiguous_blocks(scores, truth), Objective()).caught == 10
    scores[20:] = 2
    assert cross_validated(contiguous_blocks(scores, truth), Objective()).caught == 0


def test_incidents_are_counted_by_key():
    truth, anomaly, alert, keys = np.array(
        [[1, 1, 1, 1, 0, 0, 1], [0, 0, 1, 0, 1, 0, 0], [0, 0, 1, 0, 1, 0, 0], [0, 1, 0, 1, 0, 1, 0]]
    )
    times = np.arange(7) * 86400 / 3
    assert incident_figures(truth > 0, anomaly > 0, alert > 0, keys, times) == {
        "incidents": 3,
        "incidents_caught": 1,
        "delay_records": 1,
        "delay_seconds": times[2],
        "false_alerts": 1,
        "false_alerts_per_day": 0.5,
    }
