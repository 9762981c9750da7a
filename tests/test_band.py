"""`--with band`, in each format and for each kind of detector."""

import io

import numpy as np
import pytest
from harness import OURS, jsonl, noise, onad, parse_csv, parse_jsonl, table, timed
from pyarrow import parquet

from onad_cli import Scorer

PARTS = ("expected", "low", "high")


def day_records():
    shape = 100 + 40 * np.sin(2 * np.pi * np.arange(2000) / 288)
    gains = np.random.default_rng(0).poisson(30, 2000)
    values = np.c_[shape + noise(2000)[:, 0], gains.cumsum(), gains // 35].round(3)
    values[1900, 0] += 15
    return shape, table(values, time=(1_700_000_000 + 300 * np.arange(2000)).tolist())


def test_the_band_follows_the_day_stays_by_a_counter_and_is_possible():
    shape, records = day_records()
    out = parse_jsonl(onad("run", "--with", "band", input=jsonl(records)).stdout)
    assert [record["onad_band"] for record in out[:30]] == [None] * 30
    plain = parse_jsonl(onad("run", input=jsonl(records)).stdout)
    assert [{n: v for n, v in record.items() if n != "onad_band"} for record in out] == plain
    bands = {
        name: np.array(
            [[record["onad_band"][name][part] for record in out[1000:]] for part in PARTS]
        )
        for name in ("x0", "x1", "x2")
    }
    for name, (expected, low, high) in bands.items():
        values = np.array([record[name] for record in records[1000:]])
        assert ((low <= expected) & (expected <= high)).all()
        assert ((low <= values) & (values <= high)).mean() > 0.995
    expected, low, high = bands["x0"]
    assert abs(expected - shape[1000:]).mean() < 1
    assert np.median(high - low) < 14
    assert records[1900]["x0"] > high[900]
    assert out[1900]["onad_why"][0]["expected"] == pytest.approx(expected[900], abs=0.01)
    assert (bands["x1"][1] >= [record["x1"] for record in records[999:-1]]).all()
    assert set(bands["x2"][0]) == set(bands["x2"][1]) == {0}


def test_every_format_and_the_api_give_the_same_band(tmp_path):
    records, words = day_records()[1][:200], ("run", "--with", "band", "--output-format")
    bands = [
        r["onad_band"] for r in parse_jsonl(onad(*words, "jsonl", input=jsonl(records)).stdout)
    ]
    flat = parse_csv(onad(*words, "csv", input=jsonl(records)).out)
    names = [f"onad_{part}.x{at}" for at in range(3) for part in PARTS]
    assert list(flat[0])[4:] == [*OURS, *names, "onad_extra"]
    packed = parquet.read_table(io.BytesIO(onad(*words, "parquet", input=jsonl(records)).stdout))
    from_api = Scorer(band=True).process(records).band
    for name in names:
        part, field = name.removeprefix("onad_").split(".")
        expected = [band and band[field][part] for band in bands]
        assert [float(row[name]) if row[name] else None for row in flat] == expected
        assert packed[name].to_pylist() == expected
        assert from_api[field][part][30:].tolist() == expected[30:]
    assert "[normal: x0 " in onad(*words, "table", input=jsonl(records)).out


@pytest.mark.parametrize("config", ["detector: auto", "detector: knn"])
def test_short_runs_into_one_csv_file_give_what_one_run_does(tmp_path, config):
    (tmp_path / "c.yaml").write_text(config)
    lines = [
        "time,host,a,b\n",
        *(f"{1_700_000_000 + at},h,{at % 7},{at % 5 or ''}\n" for at in range(90)),
    ]
    words = ("run", "-c", tmp_path / "c.yaml", "--with", "band", "--group-by", "host")
    for part in (lines[1:2], lines[2:50], lines[50:]):
        onad(
            *words, "--state", tmp_path / "s", "-o", tmp_path / "o", input="".join(lines[:1] + part)
        )
    assert (tmp_path / "o").read_text() == onad(*words, input="".join(lines)).out
    assert parse_csv((tmp_path / "o").read_text())[-1]["onad_high.b"]


@pytest.mark.parametrize(
    "config",
    [
        {"detector": "gaussian"},
        {"detector": "isolation_forest", "transformers": ["standard_scaler"]},
        {"detector": "knn", "transformers": ["random_projection"]},
        {"detector": {"ensemble": {"members": ["loda", "forecast"]}}, "transformers": ["log"]},
    ],
)
def test_any_detector_has_a_band_in_the_inputs_units(config):
    values = noise(3000, 2) * [2, 50] + [100, 5000]
    band = Scorer(config, band=True).process(timed(table(values))).band
    for name, level, spread in (("x0", 100, 2), ("x1", 5000, 50)):
        expected, low, high = (np.median(band[name][part][1000:]) for part in PARTS)
        assert expected == pytest.approx(level, abs=spread / 2)
        assert 3 * spread < expected - low < 6 * spread
        assert 3 * spread < high - expected < 6 * spread


def test_odd_field_names_stay_text_and_mistakes_are_named():
    records = [{'=a,"b"': at % 7} for at in range(40)]
    flat = parse_csv(
        onad("run", "--with", "band", "--output-format", "csv", input=jsonl(records)).out
    )
    assert flat[-1]['onad_low.=a,"b"'] == "0"
    assert "did you mean 'band'" in onad("run", "--with", "bnad", status=2).err
    taken = jsonl([{"a": 1, "onad_band": 2}])
    assert "--prefix" in onad("run", "--with", "band", input=taken, status=2).err
    words = jsonl([{"kind": "abc"[at % 3]} for at in range(40)])
    assert parse_jsonl(onad("run", "--with", "band", input=words).stdout)[-1]["onad_band"] == {}
