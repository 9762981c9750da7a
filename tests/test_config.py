import pytest
from harness import GAUSSIAN, new_model, noise, save_config, scored, table

from onad_cli.config.load import read_config
from onad_cli.core.errors import UsageError

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def load(folder, text):
    return read_config(str(save_config(folder, text)))


def test_scalars_are_read_by_their_declared_type(tmp_path):
    text = """
input: {features: [no, 010, "12:30", 1e3], group_by: host}
transformers:
  - standard_scaler: {tolerance: 1e-3, with_mean: false}
threshold: {false_alarm_rate: .001, cooldown: 30m}
"""
    config = load(tmp_path, text)
    assert config.input.features == ("no", "010", "12:30", "1e3")
    assert config.input.group_by == ("host",)
    assert config.transformers[0].options.tolerance == 0.001
    assert config.transformers[0].options.with_mean is False
    assert (config.threshold.rate, config.threshold.cooldown.seconds) == (0.001, 1800)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("input: {}\ndetectr: gaussian", ["line 2", "did you mean 'detector'"]),
        ("\n\ndetector: gausian", ["line 3", "did you mean 'gaussian'"]),
        (
            "transformers:\n- log\n- standard_scaler:\n    with_std: true\n    tolerence: 1",
            ["line 5", "did you mean 'tolerance'"],
        ),
        ("transformers:\n- standard_scaler: {order: learn_frist}", ["line 2", "'learn_first'"]),
        ("detector:\n  gaussian:\n    memory: lots", ["line 3", "expected a whole number"]),
        ("threshold:\n  score: 1\n  score: 2", ["line 3", "repeated"]),
        ("threshold:\n  score: 1\n  density: 2", ["line 1", "only one"]),
        ("threshold:\n  false_alarm_rate: 2", ["line 2", "< 1"]),
        ("threshold:\n  score: .nan", ["line 2", "threshold.score"]),
        ("threshold:\n  cooldown: soon", ["line 2", "30m"]),
        ("input:\n  timezone: Mars/Base", ["unknown timezone"]),
        ("input: [a\n", ["line 2", "not valid YAML"]),
        ("detector: !!python/object/apply:os.getcwd []", ["line 1", "not supported"]),
        ("- a", ["expected a mapping"]),
        (LAUGHS, ["limit"]),
        ("[" * 100 + "]" * 100, ["limit of 64"]),
        ("#" * 2_000_000, ["limit of 1 MB"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_give_the_line_and_the_nearest_name(tmp_path, text, parts):
    with pytest.raises(UsageError) as error:
        load(tmp_path, text)
    for part in parts:
        assert part in str(error.value)


def test_fields_are_resolved_from_the_first_records():
    count = 40
    records = table(
        noise(count),
        ts=[1.7e9 + 60 * n for n in range(count)],
        when=[f"2026-01-01 10:{n:02d}" for n in range(count)],
        userId=[n * n for n in range(count)],
        n=list(range(count)),
        is_anomaly=[0] * count,
        response_time=[0.5] * count,
        bytes=[1_700_000_000] * count,
        trace=[f"t{n}" for n in range(count)],
        disk=[{"free": "5.5", "ok": True, "io": [1, 2]}] * count,
    )
    model = new_model()
    scored(model, records)
    numbers = ("x0", "response_time", "bytes", "disk.free", "disk.ok", "disk.io.0", "disk.io.1")
    assert (model.config.input.features, model.config.input.time) == (numbers, "when")
    model = new_model(features=["disk", "X?"], ignore=["*.io.*"])
    scored(model, records)
    assert model.config.input.features == ("disk.free", "disk.ok", "x0")


def test_a_named_field_may_come_late_but_must_come():
    records = table(noise(100))
    with pytest.raises(UsageError, match="'queue' is not in the input"):
        scored(new_model(features=["x0", "queue"]), records)
    for record in records[50:]:
        record["queue"] = 1
    records[-1]["queue"] = 99
    out = scored(new_model(GAUSSIAN, features=["x0", "queue"]), records)
    assert out[-1]["onad_why"][0]["field"] == "queue"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"transformers": [{"standard_scaler": {"columns": ["w"]}}]}, "standard_scaler.*'w' holds"),
        ({"transformers": [{"standard_scaler": {"columns": ["z*"]}}]}, r"standard_scaler.*'z\*'"),
        ({"input": {"features": ["x0", "w"]}} | GAUSSIAN, "'w' holds text"),
        ({"input": {"ignore": ["x0", "w"]}}, r"no usable feature.*x0, w"),
        ({"threshold": {"cooldown": "5m"}}, "needs a time field"),
    ],
)
def test_a_config_that_does_not_fit_the_data_fails_at_the_start(config, message):
    with pytest.raises(UsageError, match=message):
        scored(config, table(noise(5), w=list("ababa")))
