"""The default detector behaves as a person expects, and each shipped config does its job."""

import numpy as np
import pytest
import yaml
from harness import (
    SAMPLES,
    new_model,
    noise,
    onad,
    parse_csv,
    parse_jsonl,
    run_array,
    save_config,
)
from stage_examples import SHIPPED

from onad_cli.state import document


@pytest.mark.parametrize("has_time", [False, True])
@pytest.mark.parametrize("width", [1, 6])
@pytest.mark.parametrize("seed", range(3))
def test_spikes_in_noise(width, seed, has_time):
    values, rows = noise(20_000, width, seed), np.arange(1999, 20_000, 2000)
    values[rows, rows // 2000 % width] = 12
    results = run_array({}, values, times=None if has_time else False)
    firsts = [results.why[row][0]["field"] if row in results.why else None for row in rows]
    assert sum(field == f"x{at % width}" for at, field in enumerate(firsts)) >= 9
    assert results.alert.sum() <= 20
    values[59, 0] = 50
    assert run_array({}, values[:60], times=None if has_time else False).anomaly[59]


def test_a_single_metric_model_is_small():
    model = new_model()
    run_array(model, np.random.default_rng(0).lognormal(size=60_000))
    assert len(document.dumps(model)) < 44_000  # 32 KB, as base64


@pytest.mark.parametrize("name", ["servers.jsonl", "transactions.csv", "wide.csv"])
def test_init_prints_a_config_that_gives_the_same_output(tmp_path, name):
    text = onad("init", SAMPLES / name).out
    assert "auto" not in str(yaml.safe_load(text)["detector"])
    with_config = onad("run", SAMPLES / name, "-c", save_config(tmp_path, text))
    assert with_config.stdout == onad("run", SAMPLES / name).stdout


def test_init_suggests_a_key_and_the_suggestion_works(tmp_path):
    text = onad("init", SAMPLES / "servers.jsonl").out
    assert "# group_by: [host]" in text
    onad(
        "run",
        SAMPLES / "servers.jsonl",
        "-c",
        save_config(tmp_path, text.replace("# group_by", "group_by")),
    )


@pytest.mark.parametrize("name", [name for name in SHIPPED if name != "magnifier"])
def test_each_shipped_config_finds_its_planted_anomalies(name):
    done = onad("run", "-c", name, SAMPLES / SHIPPED[name])
    records = (parse_csv if SHIPPED[name].endswith(".csv") else parse_jsonl)(done.out)
    labels = [
        r.get("label", r.get("is_fraud")) in (True, "1") or "FATAL" in r.get("line", "")
        for r in records
    ]
    truth, alert = np.array(labels), np.array([r["onad_alert"] in (True, "true") for r in records])
    order = np.argsort([record.get("host", "") for record in records], kind="stable")
    truth, alert = truth[order], alert[order]
    incident = np.cumsum(np.diff(truth, prepend=False) & truth)
    assert set(incident[truth & alert]) == set(incident[truth])
    assert (alert & ~truth).sum() <= 4
    assert done.err == "" or "by their names: transaction_id;" in done.err


def test_a_table_of_few_values_raises_no_alert():
    values = np.c_[np.random.default_rng(0).integers(15, 26, 6000), np.ones((6000, 2))]
    assert run_array({}, values, times=False).alert.sum() <= 2
