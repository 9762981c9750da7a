"""Fit, choose a threshold, evaluate, export and import."""

import json
import math

import numpy as np
import pytest
import yaml
from harness import (
    GAUSSIAN,
    SAMPLES,
    column,
    fitted,
    jsonl,
    noise,
    on_terminal,
    onad,
    parse_csv,
    parse_jsonl,
    save_config,
    scored,
    table,
)
from scipy.stats import norm

TRAIN, VALIDATION = SAMPLES / "engines_train.csv", SAMPLES / "engines_validation.csv"
MAGNIFIER = """---
:mu_vector: [10.0, 20.0]
:sigma_squared_vector: [1.0, 4.0]
:threshold: 1.0e-03
:f1_score: 0.8
:features_count: 2
:training_set_size: 3
:training_set: [[9, 18], [10, 20], [11, 22]]
"""


@pytest.fixture
def state(tmp_path):
    done = onad("fit", TRAIN, "-c", "magnifier", "--state", tmp_path / "model.yaml")
    assert (done.out, done.err) == ("", "")
    return tmp_path / "model.yaml"


def figures(*words, **more):
    return json.loads(onad(*words, "--json", **more).out)


def test_magnifier_decides_by_the_product_of_densities(tmp_path):
    train, test = noise(200, 3) * [1, 0.5, 2], noise(500, 3, seed=1) * [1, 0.5, 2]
    onad("fit", "-c", "magnifier", "--state", tmp_path / "s", input=jsonl(train.tolist()))
    before = (tmp_path / "s").read_bytes()
    done = onad("run", "--frozen", "--state", tmp_path / "s", input=jsonl(test.tolist()))
    out, density = parse_jsonl(done.out), norm.pdf(test, train.mean(0), train.std(0)).prod(1)
    assert [record["onad_anomaly"] for record in out] == (density < 0.01).tolist()
    np.testing.assert_allclose(column(out, "onad_score"), -np.log(density), rtol=1e-10)
    assert out[0]["values"] == test[0].tolist()
    assert (tmp_path / "s").read_bytes() == before


def test_fit_is_textbook_and_leaves_labelled_anomalies_out_of_the_detector():
    values = np.append(np.random.default_rng(0).lognormal(0, 2, 25_000), 1e9)
    labels = [0] * 25_000 + [1]
    normals = fitted(GAUSSIAN, table(values, y=labels), label="y").pipeline.chain.detector.model
    assert normals.mean[0, 0] == pytest.approx(values[:-1].mean())
    assert normals.variance[0, 0] == pytest.approx(values[:-1].var())


def test_each_stage_is_fitted_on_the_final_output_of_the_one_before():
    model = fitted(GAUSSIAN | {"transformers": ["standard_scaler"]}, table([1, 3]))
    normals = model.pipeline.chain.detector.model
    assert (normals.mean[0, 0], normals.variance[0, 0]) == pytest.approx((0, 0.5))


def test_a_frozen_run_does_not_score_an_unknown_key():
    model, notices = fitted(GAUSSIAN, table(noise(50), k=["a"] * 50), group_by=["k"]), []
    out = scored(model, table([0, 0, 0], k=["a", "b", "c"]), frozen=True, notices=notices)
    assert [record["onad_score"] is None for record in out] == [False, True, True]
    assert len(notices) == 1


def test_threshold_is_written_and_survives_an_unedited_config(state, tmp_path):
    result = figures("threshold", VALIDATION, "--state", state, "--label", "label", "--write")
    assert figures("state", "show", state)["counters"]["records"] == 500
    assert result["f1"] >= result["cross_validated"]["f1"] > 0.8
    assert result["flag_everything"]["f1"] == pytest.approx(2 * 20 / 420)
    assert result["density"] == pytest.approx(math.exp(-result["threshold"]))
    run = onad("run", VALIDATION, "--frozen", "--state", state, "-c", "magnifier").out
    assert sum(row["onad_anomaly"] == "true" for row in parse_csv(run)) == result["flagged"]
    assert figures("threshold", "--label", "label", input=run)["threshold"] == result["threshold"]
    edited = {"detector": {"gaussian": {"memory": 10**15}}, "threshold": {"density": 1e-300}}
    assert (
        "true"
        not in onad("run", VALIDATION, "--state", state, "-c", save_config(tmp_path, edited)).out
    )
    assert figures("state", "show", state)["threshold"] == {"density": 1e-300}


def labelled(labels):
    return jsonl({"t": 100 + n, "onad_score": n, "y": label} for n, label in enumerate(labels))


@pytest.mark.parametrize(
    ("no", "yes", "more"),
    [
        (False, True, []),
        ("0.0", "1.0", []),
        ("No", "YES", []),
        ("ok", "attack", ["--positive", "attack"]),
        (1, -1, ["--positive", "-1"]),
    ],
)
def test_label_forms(no, yes, more):
    result = figures("threshold", "--label", "y", *more, input=labelled([no, None, no, yes, yes]))
    assert (result["threshold"], result["f1"], result["skipped"]) == (2.5, 1, 1)


@pytest.mark.parametrize(
    "text", ["start,end\n103,104\n", "[[103, 104]]", '{"end":104,"start":103}']
)
def test_labels_from_time_windows(tmp_path, text):
    (tmp_path / "w").write_text(text)
    result = figures("threshold", "--windows", tmp_path / "w", input=labelled([None] * 5))
    assert (result["threshold"], result["true_positives"]) == (2.5, 2)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 0], "one class"), (["a", "b"], "--positive"), ([1, 2], "--positive")],
)
def test_unusable_labels_are_named(labels, message):
    assert message in onad("threshold", "--label", "y", input=labelled(labels), status=2).err


def test_rate_and_honesty():
    assert figures("threshold", "--rate", "0.1", input=labelled([None] * 100))["threshold"] == 89.5
    out = onad("threshold", "--label", "y", input=labelled([1] * 10 + [0] * 10)).out
    assert "no better than flagging everything" in out


def test_the_curves_are_drawn_on_a_terminal(state):
    shown = on_terminal("threshold", VALIDATION, "--state", state, "--label", "label", stdout=True)
    assert sum("\u2800" < character <= "\u28ff" for character in shown) > 100


def test_evaluate_ranks_configs(tmp_path):
    good = save_config(tmp_path, GAUSSIAN, "good.yaml")
    poor = save_config(tmp_path, GAUSSIAN | {"input": {"features": ["disk.read"]}}, "poor.yaml")
    words = ("evaluate", "-c", poor, "-c", good, "--label", "label", "--group-by", "host")
    data = (SAMPLES / "servers.jsonl").read_bytes()
    best, worst = figures(*words, input=data)
    assert (best["config"], worst["config"]) == (str(good), str(poor))
    assert (best["incidents"], best["incidents_caught"], best["delay_seconds"]) == (4, 4, 0)
    assert best["roc_auc"] > 0.99 > worst["roc_auc"]
    assert "average precision" in onad(*words, input=data).out


def test_export_can_be_edited_and_imported_but_not_cut(state, tmp_path):
    text, copy = onad("state", "export", state).out, tmp_path / "copy.yaml"
    assert "!!binary" not in text
    assert "checksum" not in text
    onad("state", "import", "-", "--state", copy, input=text)
    assert copy.read_bytes() == state.read_bytes()
    assert "--force" in onad("state", "import", "-", "--state", copy, input=text, status=2).err
    assert "--force" in onad("fit", TRAIN, "--state", copy, status=2).err
    content = yaml.safe_load(text)
    content["arrays"]["gaussian"]["mean"][0][0] = 50
    onad("state", "import", "-", "--state", copy, "--force", input=yaml.safe_dump(content))
    assert figures("state", "show", copy)["models"][0]["stages"]["gaussian"]["heat"]["mean"] == 50
    change = figures("state", "diff", state, copy)["changes"][0]
    assert (change["feature"], change["moved"]) == ("heat", pytest.approx(-32 / 1.2, rel=0.1))
    words = ("state", "import", "-", "--state", tmp_path / "other")
    assert "cut off" in onad(*words, input=text[: text.index("end: true")], status=1).err


def test_magnifier_files_in_and_out(tmp_path):
    positional, named = tmp_path / "positional", tmp_path / "named"
    onad("state", "import", "-", "--state", positional, input=MAGNIFIER)
    onad("state", "import", "-", "--state", named, "--features", "a,b", input=MAGNIFIER)
    for path in (positional, named):
        for rows in ([[10, 20], [10, 27]], [{"a": 10, "b": 20}, {"a": 10, "b": 27}]):
            out = parse_jsonl(onad("run", "--frozen", "--state", path, input=jsonl(rows)).out)
            assert out[0]["onad_score"] == pytest.approx(math.log(4 * math.pi))
            assert [record["onad_anomaly"] for record in out] == [False, True]
            assert out[1]["onad_p"] == pytest.approx(math.exp(-(3.5**2) / 2), rel=0.3)
    written = yaml.safe_load(onad("state", "export", named, "--format", "magnifier").out)
    original = {key[1:]: value for key, value in yaml.safe_load(MAGNIFIER).items()}
    assert written == original | {"training_set": []}


def test_state_show_names_the_features(state):
    out = onad("state", "show", state).out
    assert "vibration" in out
    assert "density: 0.01" in out
