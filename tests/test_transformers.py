"""Published values, and independent references."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from harness import (
    GAUSSIAN,
    SAMPLES,
    column,
    cut,
    fitted,
    flagged,
    jsonl,
    new_model,
    noise,
    onad,
    output_of,
    parse_csv,
    parse_jsonl,
    save_config,
    scored,
    scores,
    table,
)
from river import preprocessing as river
from scipy import stats
from sklearn import decomposition, feature_extraction, feature_selection

from onad_cli.core.errors import UsageError
from onad_cli.formats.columnar import object_records
from onad_cli.run.events import Block, Collector
from onad_cli.run.loop import Loop
from onad_cli.state.overview import summaries

NAN = math.nan


def features(model, records, frozen=False):
    return parse_jsonl(output_of(model, jsonl(records), frozen, features=True))


def streamed(stage, records, **flags):
    return features(new_model({"transformers": [stage]}, **flags), records)


def fit(stage, records, detector="gaussian", **flags):
    return fitted({"transformers": [stage], "detector": detector}, records, **flags)


def frozen(stage, records, then=None, **flags):
    return features(fit(stage, records, **flags), then or records, frozen=True)


def learned(model):
    return next(iter(summaries(model.pipeline, 0).values()))


def matrix(rows):
    return np.array([column(rows, name) for name in rows[-1]]).T


def texts(*lines):
    return [{"t": line} for line in lines]


@pytest.mark.parametrize(
    ("stage", "values", "expected"),
    [
        ("standard_scaler", [1, 3], [-0.7071, 0.7071]),
        ({"standard_scaler": {"with_mean": False}}, [0, 2], [0, 1.4142]),
        ({"standard_scaler": {"with_std": False}}, [1, 3], [-1, 1]),
        ("minmax_scaler", [1, 3, 2], [0, 1, 0.5]),
        ({"minmax_scaler": {"feature_range": [-1, 1]}}, [1, 3, 2], [-1, 1, 0]),
        ({"robust_scaler": {"window": 3, "scale": 1}}, [1, 2, 9], [-1, 0, 7]),
        ({"robust_scaler": {"spread": "iqr"}}, [1, 2, 3, 4, 5], [-1, -0.5, 0, 0.5, 1]),
        ({"clip": {"max": 2}}, [1, 3], [1, 2]),
        ({"clip": {"quantiles": [0.25, 0.75]}}, [1, 2, 3, 4, 5], [2, 2, 3, 4, 4]),
        ("log", [1 - math.e, 0, 99], [-1, 0, math.log(100)]),
        ({"impute": {"strategy": ["forward", "backward"]}}, [NAN, 1, NAN, 3], [1, 1, 1, 3]),
        ({"impute": {"strategy": "linear"}}, [0, NAN, NAN, 3, NAN], [0, 1, 2, 3, NAN]),
        ({"impute": {"strategy": "backward", "limit": 1}}, [NAN, NAN, 3], [NAN, 3, 3]),
        ({"impute": {"strategy": "mean"}}, [1, NAN, 2, 9], [1, 4, 2, 9]),
        ({"impute": {"strategy": "median"}}, [1, NAN, 2, 9], [1, 2, 2, 9]),
        ({"impute": {"strategy": "constant", "value": 7}}, [1, NAN], [1, 7]),
    ],
)
def test_values_in_place(stage, values, expected):
    np.testing.assert_allclose(column(frozen(stage, table(values)), "x0"), expected, atol=1e-4)


def test_learned_values_by_name():
    assert learned(fit({"ew_scaler": {"alpha": 0.5}}, table([1, 3])))["x0"]["mean"] == 2
    robust = learned(fit({"robust_scaler": {"window": 3, "scale": 1}}, table([50, 1, 2, 9])))
    assert (robust["x0"]["centre"], robust["x0"]["spread"]) == (2, 1)
    values = noise(500) + 1e9
    variance = learned(fit("standard_scaler", table(values)))["x0"]["variance"]
    assert variance == pytest.approx((values - 1e9).var(ddof=1), rel=1e-6)


def before(series, statistic, window=None):
    """A statistic of the values before each one."""
    view = series.rolling(window, 1) if window else series.expanding()
    return (
        view.apply(statistic, raw=True).shift()
        if callable(statistic)
        else view.agg(statistic).shift()
    )


@pytest.mark.parametrize(
    ("stage", "reference"),
    [
        ("standard_scaler", lambda x: (x - before(x, "mean")) / before(x, "std")),
        (
            {"standard_scaler": {"order": "learn_first"}},
            lambda x: (x - x.expanding().mean()) / x.expanding().std(),
        ),
        ({"standard_scaler": {"freeze_after": 50}}, lambda x: (x - x[:50].mean()) / x[:50].std()),
        ("minmax_scaler", lambda x: (x - before(x, "min")) / before(x, np.ptp)),
        (
            {"robust_scaler": {"window": 24, "scale": 1}},
            lambda x: (x - before(x, "median", 24)) / before(x, stats.median_abs_deviation, 24),
        ),
        (
            {"ew_scaler": {"alpha": 0.2}},
            lambda x: (
                (x - x.ewm(alpha=0.2).mean().shift()) / x.ewm(alpha=0.2).std(bias=True).shift()
            ),
        ),
        ({"lag": {"lags": 3, "keep": False}}, lambda x: x.shift(3)),
        ({"diff": {"lag": 2, "keep": False}}, lambda x: x.diff(2)),
        (
            {"ewma": {"half_life": 5, "keep": False}},
            lambda x: x.ewm(halflife=5, adjust=False).mean(),
        ),
        *(
            ({"rolling": {"stats": [name], "keep": False}}, lambda x, n=name: x.rolling(10).agg(n))
            for name in ("mean", "std", "min", "max", "median")
        ),
    ],
)
def test_streams_agree_with_pandas(stage, reference):
    values = pd.Series(noise(400)[:, 0].round(2) * 3 + 10)
    ours = matrix(streamed(stage, table(values)))[:, 0]
    np.testing.assert_allclose(ours[100:], reference(values)[100:], rtol=1e-6, atol=1e-7)


def test_minmax_agrees_with_river():
    records, scaler, theirs = table(noise(200)), river.MinMaxScaler(), []
    for record in records:
        scaler.learn_one(record)
        theirs.append(scaler.transform_one(record)["x0"])
    ours = column(streamed({"minmax_scaler": {"order": "learn_first"}}, records), "x0")
    np.testing.assert_allclose(ours[30:], theirs[30:])


def test_reset_every_forgets():
    values = noise(400)[:, 0]
    ours = column(streamed({"standard_scaler": {"reset_every": 200}}, table(values)), "x0")
    assert np.isnan(ours[200:230]).all()
    assert ours[399] == pytest.approx(
        (values[399] - values[200:399].mean()) / values[200:399].std(ddof=1)
    )


SCALERS = ["standard_scaler", "ew_scaler", "robust_scaler", "minmax_scaler"]


@pytest.mark.parametrize("stage", SCALERS)
@pytest.mark.parametrize("at", [0, 5, 29, 30, 500])
def test_one_absurd_value_captures_no_scaler(stage, at):
    values = noise(1000)
    clean = column(streamed(stage, table(values)), "x0")
    values[at] = 1e12
    out = column(streamed(stage, table(values)), "x0")
    np.testing.assert_allclose(out[900:], clean[900:], atol=0.05)
    assert at < 30 or out[at] > 1e10


@pytest.mark.parametrize("stage", SCALERS)
def test_shifts_are_followed_and_flat_columns_are_safe(stage):
    shifted = column(streamed(stage, table(np.append(noise(100), 1000 + noise(3000)))), "x0")
    assert shifted[100] > 100 > 5 > abs(shifted[-1])
    jump, step = matrix(streamed(stage, table([[5, 1e9]] * 100 + [[500, 1e9 + 2e-7]])))[-1]
    assert (jump > 1e6, step) == (True, 0)


def test_rolling_variance_recovers_from_a_huge_value():
    values = noise(100)[:, 0]
    values[43] = 1e9
    ours = column(streamed({"rolling": {"window": 20}}, table(values)), "x0.std")
    np.testing.assert_allclose(
        ours[63:], [values[n - 19 : n + 1].std(ddof=1) for n in range(63, 100)]
    )


def test_selection():
    assert list(frozen("variance_threshold", table([[1, 5], [2, 5]]))[0]) == ["x0"]
    records = table([[1, 3], [2, 1], [3, 2]], y=[1, 2, 3])
    assert list(frozen({"select_k_best": {"k": 1}}, records, label="y")[0]) == ["x0"]
    assert list(streamed({"select": {"columns": ["x*"], "drop": "x0"}}, records)[0]) == ["x1"]
    stage = {"log": {"columns": "x1", "remainder": "drop"}}
    assert list(streamed(stage, records)[0]) == ["x1"]


def test_correlations_agree_with_scikit_learn():
    values = noise(300, 5)
    labels = (values[:, 3] + noise(300, seed=1)[:, 0] > 1.5).astype(int)
    for balance, weights in ((None, None), (300, 1 / np.bincount(labels)[labels])):
        stage = {"select_k_best": {"k": 1, "balance": balance}}
        found = learned(fit(stage, table(values, y=labels.tolist()), label="y"))
        covariance = np.cov(values.T, labels, aweights=weights)
        expected = (covariance[-1] / np.sqrt(np.diag(covariance) * covariance[-1, -1]))[:-1]
        expected = expected if balance else feature_selection.r_regression(values, labels)
        np.testing.assert_allclose([row["correlation"] for row in found.values()], expected)
        assert [row["kept"] for row in found.values()] == [False, False, False, True, False]


def test_a_dropped_column_has_no_effect_on_the_score():
    config = GAUSSIAN | {"transformers": [{"variance_threshold": {"threshold": 0.1}}]}
    values = noise(200, 2) * [1, 1e-3]
    np.testing.assert_array_equal(
        scores(config, table(values)), scores(GAUSSIAN, table(values[:, 0]))
    )


def components(model):
    return model.pipeline.chain.transformers[0].model.components[0].copy()


def spread_out(rows, seed=0):
    basis = np.linalg.qr(noise(12, 12, seed + 10))[0]
    return noise(rows, 12, seed) * [6, 4, 2.5, *[1] * 9] @ basis + 7, basis


def test_pca_under_fit_is_that_of_scikit_learn():
    values = spread_out(500)[0]
    stage, reference = {"n_components": 3, "whiten": True}, decomposition.PCA(3, whiten=True)
    model = fit({"incremental_pca": stage}, table(values))
    ours = matrix(features(model, table(values), frozen=True))
    np.testing.assert_allclose(ours, reference.fit_transform(values), atol=1e-6)
    ratios = [learned(model)[f"pc{n}"]["explained_variance_ratio"] for n in (1, 2, 3)]
    np.testing.assert_allclose(ratios, reference.explained_variance_ratio_)


def test_pca_converges_with_steady_signs_and_follows_a_rotation():
    values, basis = spread_out(6000)
    model = new_model({"transformers": [{"incremental_pca": {"n_components": 3}}]})
    features(model, table(values[:500]))
    early = components(model)
    features(model, table(values[500:]))
    assert np.abs(np.diag(components(model) @ basis.T)).min() > 0.99
    assert np.diag(components(model) @ early.T).min() > 0.9
    model = new_model({"transformers": [{"incremental_pca": {"forgetting_factor": 0.995}}]})
    rotated, new_basis = spread_out(2500, seed=1)
    features(model, table(np.vstack([values, rotated])))
    assert np.linalg.svd(components(model) @ new_basis[:2].T)[1].min() > 0.95


def test_random_projection_keeps_distances():
    values = noise(20, 400)
    ours = matrix(streamed({"random_projection": {"n_components": 200}}, table(values)))
    np.testing.assert_allclose(
        np.linalg.norm(ours, axis=1), np.linalg.norm(values, axis=1), rtol=0.2
    )


def test_one_hot_keeps_the_commonest_and_has_an_other_column():
    records = [{"m": method} for method in ["PUT", "GET", "GET", "POST", "POST"]]
    rows = frozen({"one_hot": {"max_categories": 2}}, records, [{"m": "GET"}, {"m": "PUT"}, {}])
    assert list(rows[0]) == ["m=GET", "m=POST", "m=(other)"]
    assert [list(row.values()) for row in rows] == [[1, 0, 0], [0, 0, 1], [None] * 3]


def test_one_hot_on_a_stream_names_a_column_once_it_is_learned():
    records = [{"s": 200}] * 40 + [{"s": 500}] * 2
    rows = streamed({"one_hot": {"columns": "s"}}, records)
    assert rows[40:] == [{"s=200": 0, "s=(other)": 1}, {"s=200": 0, "s=500": 1, "s=(other)": 0}]
    assert flagged(GAUSSIAN | {"transformers": [{"one_hot": {"columns": "s"}}]}, records)[0] == 40


def test_encoders_use_earlier_records_only():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"c": rng.choice(list("abc"), 200), "y": rng.integers(0, 2, 200)})
    records, groups = data.to_dict("records"), data.groupby("c")["y"]
    count, total = groups.cumcount(), groups.cumsum() - data.y
    expected = (total + 10 * before(data.y, "mean")) / (count + 10)
    np.testing.assert_allclose(
        column(streamed("target_encoder", records, label="y"), "c")[30:], expected[30:]
    )
    trained = fit("target_encoder", records, label="y").pipeline.chain.detector.model
    assert trained.mean[0, 0] == pytest.approx(expected[data.y == 0].mean())
    rarity = column(streamed("frequency_encoder", records, label="y"), "c")
    np.testing.assert_allclose(rarity[30:], -np.log((count + 1) / (data.index + 1))[30:])


def test_balanced_target_encoding_weighs_both_labels_evenly():
    records = [{"c": "rare", "y": 1}] * 2 + [{"c": "rare", "y": 0}] * 10 + [{"c": "x", "y": 0}] * 30
    stage = {"target_encoder": {"balance": 40, "smoothing": 0}}
    assert frozen(stage, records, label="y")[0]["c"] == pytest.approx(1 / (1 + 0.25))


def test_motion():
    cubic = table([0, 1, 8, 27], time=[0, 1, 2, 3])
    assert list(frozen({"derivatives": {"order": 3}}, cubic)[-1].values()) == [27, 27, 18, 6]
    times = np.random.default_rng(0).uniform(0.1, 1, 20).cumsum()
    ours = matrix(streamed({"derivatives": {"order": 3}}, table(times**3, time=times.tolist())))
    np.testing.assert_allclose(ours[3:, 1:], np.c_[3 * times**2, 6 * times, [6] * 20][3:])
    late = table([1, 2, 3, 4, 10], time=[10, 11, 11, 9, 12])
    for stage, name in (({"derivatives": {"order": 1}}, "x0.velocity"), ("rate", "x0.rate")):
        np.testing.assert_array_equal(
            column(streamed(stage, late, time="time"), name), [NAN, 1, NAN, NAN, 2]
        )
    assert streamed("rate", table([100, 10], time=[0, 5]))[1] == {"x0.rate": 2}
    power = streamed("joint_power", [{"torque": [2, 3], "velocity": [1, 4]}])[0]
    assert (power["torque.1.power"], power["total_power"]) == (12, 10 + 4)


def test_calendar_follows_the_clock_change():
    records = table([0, 0], time=["2026-03-28T05:00Z", "2026-03-30T04:00Z"])
    saturday, monday = matrix(streamed({"calendar": {"timezone": "Europe/Berlin"}}, records))
    np.testing.assert_allclose(monday[1:], [1, 0, 0, 1], atol=1e-12)
    np.testing.assert_allclose(saturday[1:4], [1, 0, math.sin(2 * math.pi * 5 / 7)], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "text", "tokens"),
    [
        ({"ngrams": 2}, "The cat sat", ["the", "cat", "sat", "the cat", "cat sat"]),
        ({}, "Größe\u2014ÜBER 東京, हिन्दी!", ["größe", "über", "東京", "हिन्दी"]),
        ({"mask_digits": True}, "sda12 at 10.0.3", ["sda#", "at", "#", "#", "#"]),
        ({"mask_ids": True}, "job 9f8e7d in utf8 decade", ["job", "#", "in", "utf8", "decade"]),
    ],
)
def test_tokenize(options, text, tokens):
    assert streamed({"tokenize": options}, texts(text, "?"))[:2] == [{"t": tokens}, {"t": []}]


def test_terms():
    assert frozen("bag_of_words", texts("a b a"))[0] == {"t=a": 2, "t=b": 1, "t=(other)": 0}
    corpus = texts("a b", "a c")
    assert learned(fit("tfidf", corpus))["t"]["records_with"] == {"a": 2, "b": 1, "c": 1}
    known, unseen = frozen("tfidf", corpus, texts("b b", "z"))
    assert known["t=b"] == pytest.approx(0.6931, abs=1e-4)
    assert math.inf > unseen["t=(other)"] > known["t=b"]
    assert frozen({"tfidf": {"smooth": True}}, corpus, texts("b"))[0]["t=b"] == pytest.approx(
        math.log(3)
    )
    assert list(frozen("text_vectorizer", corpus)[0]) == ["t=a", "t=b", "t=c"]
    assert list(frozen({"text_vectorizer": {"vocabulary": ["C", "z"]}}, corpus)[0]) == [
        "t=c",
        "t=z",
    ]


def test_text_vectorizer_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    lines = [" ".join(rng.choice(["red", "green", "blue", "Sky"], 5)) for _ in range(40)]
    vectorizer = feature_extraction.text.CountVectorizer(ngram_range=(1, 2))
    counts = vectorizer.fit_transform(lines).toarray()
    rows = frozen({"text_vectorizer": {"ngram_range": [1, 2]}}, texts(*lines))
    assert list(rows[0]) == [f"t={term}" for term in vectorizer.get_feature_names_out()]
    np.testing.assert_allclose(matrix(rows), counts / 9 * np.log(40 / (counts > 0).sum(axis=0)))


def reference_hash(data, seed=0):
    bits = 0xCBF29CE484222325 ^ seed
    for byte in data:
        bits = (bits ^ byte) * 0x100000001B3 % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return (bits >> 2) + 1


def test_feature_hasher_is_the_same_everywhere():
    words, expected = [f"w{n}" for n in range(50)], np.zeros(8)
    for word in words:
        bits = reference_hash(word.encode(), reference_hash(b"t"))
        expected[bits % 2**32 * 8 >> 32] += -1 if bits >> 32 & 1 else 1
    rows = streamed({"feature_hasher": {"n_features": 8}}, texts(" ".join(words)))
    assert list(rows[0].values()) == expected.tolist()


def test_extract():
    stage = {"extract": {"pattern": r"(?P<level>[A-Z]+) (took|in) (?P<ms>[\d.]+)(?P<rest>.*)"}}
    rows = streamed(stage, texts("x WARN took 1.5 ms", "nothing to see"))
    assert rows == [{"ms": 1.5, "level": "WARN", "rest": " ms"}, dict.fromkeys(rows[0])]
    with pytest.raises(UsageError, match="extract: pattern"):
        streamed({"extract": {"pattern": "(?P<a>"}}, texts("a b c"))


def test_lookahead_is_by_key_bounded_and_batch_blind():
    values = noise(600)[:, 0]
    values[np.random.default_rng(1).random(600) < 0.3] = NAN
    records = table(values, k=np.random.default_rng(2).choice(["a", "b"], 600).tolist())
    config = GAUSSIAN | {"transformers": [{"impute": {"strategy": "linear", "limit": 60}}]}
    ours = column(features(new_model(config, group_by=["k"]), records), "x0")
    expected = (
        pd.DataFrame(records)
        .groupby("k")
        .x0.transform(lambda x: x.interpolate(limit_area="inside"))
    )
    np.testing.assert_allclose(ours, expected)
    outputs = [
        output_of(new_model(config, group_by=["k"]), cut(jsonl(records), [n])) for n in (9, 10**6)
    ]
    assert outputs[0] == outputs[1]
    loop = Loop(new_model(config), print, [taken := Collector()])
    loop.feed(Block(object_records(table([*noise(50)[:, 0], *[NAN] * 100]), "input")))
    fed = taken.drain()
    assert sum(len(each.records) for each in fed) == 150 - 60
    with pytest.raises(UsageError, match="must come first"):
        scored({"transformers": ["log", *config["transformers"]]}, records)


def test_skip_passes_a_record_on_unscored():
    values = noise(100, 2)
    values[70] = [NAN, 50]
    out = scored(GAUSSIAN | {"transformers": [{"impute": {"strategy": "skip"}}]}, table(values))
    assert (out[70]["onad_score"], out[70]["onad_anomaly"]) == (None, False)


def test_a_transformer_that_forgets_too_fast_is_named():
    notices = []
    scored(
        GAUSSIAN | {"transformers": [{"ew_scaler": {"alpha": 0.1}}]},
        table(noise(40)),
        notices=notices,
    )
    scored(GAUSSIAN | {"transformers": SCALERS}, table(noise(40)), notices=notices)
    assert len(notices) == 1
    assert notices[0].startswith("ew_scaler forgets")


def test_the_transform_command(tmp_path):
    config = save_config(tmp_path, GAUSSIAN | {"transformers": ["minmax_scaler", "one_hot"]})
    data, state = "v;m\n1;=a\n3;b\n", ("--state", tmp_path / "s")
    assert "--frozen" in onad("transform", "-c", config, input=data, status=2).err
    onad("fit", "-c", config, *state, input=data)
    done = onad("transform", "--frozen", *state, input=data)
    assert done.out == "v;m==a;m=b;m=(other)\n0.0;1.0;0.0;0.0\n1.0;0.0;1.0;0.0\n"
    rows = parse_jsonl(
        onad("transform", "--frozen", *state, "--sparse-threshold", 0.4, input=data).out
    )
    assert [len(row) for row in rows] == [1, 4]
    rows = parse_csv(onad("transform", "-c", "magnifier", SAMPLES / "engines_train.csv").out)
    assert (len(rows), list(rows[0])) == (500, ["heat", "vibration"])
    shown = json.loads(onad("state", "show", tmp_path / "s", "--json").out)["models"][0]["stages"]
    assert (shown["1.minmax_scaler"]["v"]["max"], shown["2.one_hot"]["m"]["vocabulary_size"]) == (
        3,
        2,
    )
