"""`--adapt` keeps all that is still valid, and says what it kept."""

import warnings

import numpy as np
import pytest
from harness import GAUSSIAN, fleet, forked, jsonl, onad, parse_jsonl, save_config
from stage_examples import CONFIGS, OPTIONS, mixed_records
from test_released_states import COMMAND_LINES, cron_job

from onad_cli import Scorer
from onad_cli.config.registry import DETECTORS, TRANSFORMERS, DetectorChoice, TransformerChoice
from onad_cli.state.store import read_model

SEPARABLE = [
    name
    for choice, names in ((DetectorChoice, DETECTORS), (TransformerChoice, TRANSFORMERS))
    for name in names
    if choice.parse({name: OPTIONS.get(name, {})}).stage.separable
]

CARRYING = ("forecast", "control_chart", "seasonal")


def adapted(scorer, folder, records, config=None, **inputs):
    """The scorer, its scores, and what it said."""
    scorer.save(folder / "s")
    scorer = Scorer.load(folder / "s", config, adapt=True, **inputs)
    with warnings.catch_warnings(record=True, action="always") as said:
        scores = scorer.process(records)
    return scorer, scores, " ".join(str(each.message) for each in said)


@pytest.mark.parametrize("name", SEPARABLE)
@pytest.mark.parametrize("swaps", [False, True])
def test_a_kept_column_goes_on_as_if_the_new_one_had_been_missing(name, swaps, tmp_path):
    records = mixed_records(400, hosts=("a", "b"))
    old, new, gone = ["c"], ["a", "c"], ["b"]
    if name in ("rarity", "frequency_encoder"):
        old, new, gone = ["kind"], ["echo", "kind"], ["other"]
        records = [r | dict.fromkeys(["echo", "other"], r.get("kind", "")[:1]) for r in records]
    scorer = Scorer(CONFIGS[name], group_by="host", features=old + gone * swaps)
    scorer.process(records[:250])
    if name in CARRYING:
        records[251:] = [record | {new[0]: None} for record in records[251:]]
    scorer, scores, said = adapted(scorer, tmp_path, records[250:], features=new)
    assert f"{name} for {old[0]}" in said
    reference = Scorer(scorer.config)
    reference.process([record | {new[0]: None} for record in records[:250]])
    # The new column has a warm-up, and a score may carry some of the records before.
    expected = reference.process(records[250:]).score
    np.testing.assert_allclose(
        scores.score[90:], expected[90:], 0.1 if name in CARRYING and swaps else 1e-2
    )
    assert np.isfinite(scores.score).mean() > 0.8


@pytest.mark.parametrize("name", CONFIGS)
def test_any_model_can_take_another_feature_or_detector(name, tmp_path):
    records = mixed_records(400, hosts=("a", "b"))
    scorer = Scorer(CONFIGS[name], group_by="host")
    scorer.process(records[:150])
    assert adapted(scorer, tmp_path, records[150:160])[2] == ""
    more = [record | {"d": at % 5} for at, record in enumerate(records)]
    scorer, scores, said = adapted(scorer, tmp_path, more[150:270], ignore=["nothing"])
    assert "2 keys" in said
    assert np.isfinite(scores.score[-30:]).mean() > 0.5
    scores = adapted(scorer, tmp_path, more[270:], CONFIGS[name] | {"detector": "moving"})[1]
    assert np.isfinite(scores.score[-30:]).mean() > 0.5


@pytest.mark.parametrize("config", [{}, GAUSSIAN])
def test_a_new_feature_is_soon_watched_and_the_old_one_all_along(config, tmp_path):
    hosts = [f"h{at}" for at in range(40)]
    records = fleet(900, {("h0", 602): 15}, hosts)
    records[40 * 800]["mem"] += 15
    scorer = Scorer(config, group_by="host", features=["cpu"])
    scorer.process(records[: 40 * 600])
    later = records[40 * 600 :]
    scores = adapted(scorer, tmp_path, later, features=["cpu", "mem"])[1]
    assert np.isfinite(scores.score).all()
    assert [scores.why[row][0]["field"] for row in (80, 8000)] == ["cpu", "mem"]
    assert scores.alert.sum() <= 2 + 4


def test_the_command_names_the_flag_and_then_says_what_it_kept(tmp_path):
    records, log = fleet(700, {("a", 599): 40}), tmp_path / "log"
    config = {"transformers": ["standard_scaler"], "detector": "gaussian"}
    words = ("run", "--new-only", log, "--state", tmp_path / "s", "--with", "incident")
    log.write_bytes(jsonl(records[:1200]))
    first = parse_jsonl(
        onad(*words, "--group-by", "host", "-c", save_config(tmp_path, config)).stdout
    )
    onad("threshold", log, "--state", tmp_path / "s", "--rate", 0.001, "--write")
    log.write_bytes(jsonl(records))
    words += ("-c", save_config(tmp_path, config | {"detector": "knn"}))
    assert "--adapt" in onad(*words, status=2).err
    before = (tmp_path / "s").read_bytes()
    assert "did you mean 'cpu'" in onad(*words, "--adapt", "--features", "cpus", status=2).err
    assert (tmp_path / "s").read_bytes() == before
    done = onad(*words, "--adapt")
    assert done.err == (
        "onad: adapted the model. Kept: the cursors; 2 keys; standard_scaler. Starting again: knn; "
        "the threshold, which was tuned to the old scores; the warm-up of 30 records.\n"
    )
    assert [r["onad_score"] is None for r in parse_jsonl(done.stdout)] == [True] * 60 + [
        False
    ] * 140
    assert first[1198]["onad_incident"]
    assert onad(*words).err == onad(*words, "--adapt").err == ""


def test_a_category_joins_the_default_and_other_keys_end_the_incidents(tmp_path):
    records = [record | {"kind": "x"} for record in fleet(700, {("a", 601): 40})]
    scorer = Scorer(group_by="host", ignore=["kind"])
    scorer.process(records[:1200])
    scorer, scores, said = adapted(scorer, tmp_path, records[1200:1210], ignore=[])
    assert "Kept: 2 keys; forecast. Starting again: rarity." in said
    assert [event["event"] for event in scores.events] == ["open"]
    scores, said = adapted(scorer, tmp_path, records[1210:], group_by=["kind"])[1:]
    assert "all keys" in said
    assert (scores.events[0]["event"], scores.events[0]["key"]) == ("end", {"host": "a"})


@pytest.mark.parametrize("name", COMMAND_LINES)
def test_a_format_1_model_moves_to_the_new_default(name, tmp_path):
    words = cron_job(name, tmp_path)
    status, out, said = forked(*words, "--adapt")
    assert (status, out.count("\n")) == (0, 80)
    has_auto = name in ("default", "servers", "nested_auto")
    assert ("Starting again: forecast" in said) == has_auto
    assert bool(said) == (has_auto or name == "text_logs")
    stages = read_model(tmp_path / "state").pipeline.stages
    assert any(stage.name == "forecast" for stage in stages) == has_auto
    assert forked(*words) == forked(*words, "--adapt") == (0, "", "")


def test_with_no_records_it_goes_by_the_fields_that_it_has_met(tmp_path):
    words = ("run", "--state", tmp_path / "s", "--adapt")
    onad(*words, "--group-by", "host", "--ignore", "mem", input=jsonl(fleet(50, {})))
    assert "did you mean 'host'" in onad(*words, "--group-by", "hots", status=2).err
    assert "is not in the input" in onad(*words, "--features", "cpu,disk", status=2).err
    assert "Starting again: forecast for mem." in onad(*words, "--ignore", "other").err
