"""Drift tests and the metrics file."""

import re
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from harness import (
    GAUSSIAN,
    ROOT,
    cut,
    flagged,
    jsonl,
    needs,
    new_model,
    noise,
    onad,
    output_of,
    parse_jsonl,
    read_line,
    save_config,
    table,
    wait_until,
)

METHODS = ["adwin", "page_hinkley"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("on", "shift"), [("features", 1), ("features", 1000), ("score", 3)])
def test_a_shift_is_reported_soon_and_a_spike_is_not(method, on, shift):
    values, notices = noise(10_400, 2), []
    values[4000] = 1e9
    values[10_000:, 1] += shift
    config = GAUSSIAN | {"drift": {"method": method, "on": on}}
    changes = flagged(config, table(values), "onad_drift", notices=notices)
    assert 10_000 <= changes[0] < 10_150
    assert len(changes) == len(notices) == 1


@pytest.mark.parametrize("method", METHODS)
def test_reset_restarts_that_key_alone(method):
    values = noise(2400)[:, 0]
    values[1200::2] += 40
    records = table(values, k=["a", "b"] * 1200)
    config = GAUSSIAN | {"transformers": ["standard_scaler"]}
    config["drift"] = {"method": method, "action": "reset"}
    model = new_model(config, group_by=["k"])
    whole = output_of(model, jsonl(records))
    out = parse_jsonl(whole)
    (change,) = (at for at, record in enumerate(out) if record["onad_drift"])
    unscored = [at for at, record in enumerate(out) if at > 60 and record["onad_score"] is None]
    assert unscored == list(range(change + 2, change + 62, 2))
    np.testing.assert_allclose(
        model.pipeline.chain.transformers[0].model.mean[:2, 0], [40, 0], atol=0.2
    )
    assert output_of(new_model(config, group_by=["k"]), cut(jsonl(records), [100])) == whole


def test_metrics_are_escaped_and_bounded(tmp_path):
    values = noise(4000)[:, 0]
    values[3000] = 1e9
    records = [{'a"\\\n': v, "k": f"k{at % 40}"} for at, v in enumerate(values.tolist())]
    config = save_config(tmp_path, GAUSSIAN | {"transformers": ["standard_scaler"]})
    words = ("run", "-c", config, "--group-by", "k", "--metrics", tmp_path / "m.prom")
    onad(*words, input=jsonl(records) + b'{"k":"k1"}\nbad\n', status=65)
    lines = (tmp_path / "m.prom").read_text().splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    names = ("records_total", "bad_records_total", "missing_values_total", "keys")
    assert [samples[f'onad_{name}{{monitor="m"}}'] for name in names] == ["4001", "1", "1", "40"]
    labels = r'{monitor="m",stage="1.standard_scaler",feature="a\"\\\n",key="k0"}'
    assert float(samples["onad_scaler_clipped_ratio" + labels]) == 0.01
    assert float(samples["onad_scaler_spread" + labels]) == pytest.approx(1, abs=0.3)
    assert sum(name.startswith("onad_scaler_centre") for name in samples) == 10


def test_two_jobs_in_one_folder_have_no_series_in_common(tmp_path):
    series = []
    for name in ("web", "db"):
        words = ("--state", tmp_path / name, "--metrics", tmp_path / f"{name}.prom")
        onad("run", *words, input=jsonl(table(noise(40))))
        lines = (tmp_path / f"{name}.prom").read_text().splitlines()
        series += [line.rsplit(" ", 1)[0] for line in lines if not line.startswith("#")]
    assert len(set(series)) == len(series) > 10


@needs("kcat")
def test_the_kafka_recipe_sends_an_alert_at_once(tmp_path):
    """Against librdkafka's own mock broker, which this test starts on loopback."""
    recipe = (ROOT / "docs/state-and-cron.md").read_text().partition("**Kafka.**")[2]
    producer = re.search(r"\| (while .*done)", recipe)[1]
    mock = ["kcat", "-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=1", "-d", "mock"]
    with ExitStack() as stack, (tmp_path / "log").open("wb") as log:

        def launch(command, **pipes):
            process = stack.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
            stack.callback(process.kill)
            return process

        consume = ["-C", "-t", "alerts", "-u", "-o", "beginning"]
        consumer = launch([*mock, *consume], stdout=subprocess.PIPE, stderr=log)
        wait_until(lambda: b"bootstrap.servers=" in (tmp_path / "log").read_bytes())
        broker = re.search(r"servers=(127\.0\.0\.1:\d+)", (tmp_path / "log").read_text())[1]
        sender = launch(
            ["sh", "-c", producer.replace("broker:9092", broker)], stdin=subprocess.PIPE
        )
        sender.stdin.write(alert := b'{"a":"x\\n \\"y"}\n')
        assert read_line(consumer) == alert
