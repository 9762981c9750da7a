import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from harness import SAMPLES, column, jsonl, noise, onad, parse_jsonl, save_config, table

from onad_cli import OnadError, Scorer

SERVERS = SAMPLES / "servers.jsonl"
RECORDS = parse_jsonl(SERVERS.read_bytes())
FRAME = pd.json_normalize(RECORDS)
FORMS = {
    "dicts": RECORDS,
    "generator": (record for record in RECORDS),
    "arrow": pa.Table.from_pylist(RECORDS),
    "pandas": FRAME,
    "time index": FRAME.assign(timestamp=pd.to_datetime(FRAME.timestamp)).set_index("timestamp"),
}


@pytest.mark.parametrize("form", FORMS)
def test_scores_equal_the_commands(form):
    expected = parse_jsonl(onad("run", SERVERS, "-c", "servers").out)
    scores = Scorer("servers").process(FORMS[form])
    np.testing.assert_array_equal(scores.score, column(expected, "onad_score"))
    np.testing.assert_array_equal(scores.p, column(expected, "onad_p"))
    assert scores.why == [record["onad_why"] for record in expected]
    assert FRAME.assign(**scores.columns()).onad_alert.sum() == 4


def test_arrays_single_records_and_states_shared_with_the_command(tmp_path):
    values = noise(200, 3)
    expected = column(parse_jsonl(onad("run", input=jsonl(values.tolist())).out), "onad_score")
    scorer = Scorer()
    first = [scorer.process(row[None]).score[0] for row in values[:20]]
    scorer.save(tmp_path / "s")
    middle = parse_jsonl(
        onad("run", "--state", tmp_path / "s", input=jsonl(values[20:99].tolist())).out
    )
    last = Scorer.load(tmp_path / "s").process(values[99:]).score
    np.testing.assert_array_equal([*first, *column(middle, "onad_score"), *last], expected)


def test_fit_frozen_keywords_and_errors():
    scorer = Scorer({"detector": "gaussian"}, features=["x0"]).fit(table(noise(100, 2)))
    assert scorer.config["input"]["features"] == ["x0"]
    assert scorer.process({"x0": 50}, frozen=True).anomaly.tolist() == [True]
    assert len(scorer.process([])) == 0
    with pytest.warns(UserWarning, match="not a number"):
        scorer.process([{"x0": "oops"}])
    with pytest.raises(OnadError, match="did you mean 'group_by'"):
        Scorer(groupby="host")
    with pytest.raises(OnadError, match="not text"):
        scorer.process("a,b")


PLUGIN = '''
from onad_cli.numerics.jit import kernel
from onad_cli.stages.detector import Detector

@kernel
def _first(m, rows, out):
    for row in range(len(rows.slot)):
        out.score[row] = rows.values[row, 0]

class First(Detector):
    """The first column, as it is."""
    kernel = _first
'''


def test_a_stage_from_another_package(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[onad.detectors]\nfirst = mine:First\n")
    env = {"PYTHONPATH": str(tmp_path)}
    assert json.loads(onad("stages", "first", "--json", env=env).out)["kind"] == "detector"
    config, data = save_config(tmp_path, "detector: first"), jsonl(table([*noise(99)[:, 0], 50]))
    last = parse_jsonl(onad("run", "-c", config, input=data, env=env).out)[-1]
    assert (last["onad_score"], last["onad_why"][0]["field"]) == (50, "x0")


def test_a_frozen_call_changes_nothing_that_is_saved(tmp_path):
    config = {"transformers": ["diff"], "detector": "gaussian"}
    plain, disturbed = Scorer(config), Scorer(config)
    for scorer in (plain, disturbed):
        scorer.process(noise(100))
    disturbed.process(np.array([500.0]), frozen=True)
    for name, scorer in (("plain", plain), ("disturbed", disturbed)):
        scorer.save(tmp_path / name)
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "disturbed").read_bytes()
    together = Scorer.load(tmp_path / "plain").process(np.array([500.0, 501]), frozen=True)
    assert disturbed.process(np.array([501.0]), frozen=True).score == together.score[1]
    assert disturbed.process(np.ones(1)).score == plain.process(np.ones(1)).score


def test_odd_arrays_and_numbers():
    values = noise(100, 2)
    masked = np.ma.masked_greater(values, 1.5)
    expected = Scorer().process(np.where(values > 1.5, np.nan, values)).score
    np.testing.assert_array_equal(Scorer().process(masked).score, expected)
    for data in (np.zeros((200, 0)), [{"v": 10**400}], [{"v": list(range(20_000))}]):
        with pytest.raises(OnadError):
            Scorer().process(data)
