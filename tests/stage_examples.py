"""A config for every registered stage, and data that each can run on."""

import json

import numpy as np
from harness import SAMPLES

from onad_cli.config.load import shipped_configs
from onad_cli.config.registry import DETECTORS, TRANSFORMERS

INPUT = {"time": "time", "label": "label"}
# Required options, and those without which the short data would not exercise a stage.
OPTIONS = {
    "select": {"drop": ["c"]},
    "select_k_best": {"k": 2, "every": 40},
    "joint_power": {"torque": "a", "velocity": "b"},
    "extract": {"pattern": r"(?P<verb>\w+) (\w+) in (?P<ms>\d+)"},
    "rolling": {"stats": ["mean", "std", "min", "max", "median"]},
    "derivatives": {"order": 3},
    "lag": {"lags": [1, 3]},
    "random_cut_forest": {"n_trees": 10, "shingle": 2, "window": 100},
    "knn": {"window": 64},
    "lof": {"window": 64},
    "half_space_trees": {"window": 50},
    "isolation_forest": {"n_trees": 20, "window": 64, "memory": 100},
    "ensemble": {
        "members": [
            "loda",
            {"detector": "gaussian", "columns": ["a", "kind"], "transformers": ["one_hot"]},
            {"detector": "rarity", "weight": 0.5},
        ]
    },
}


def chain(*transformers, **sections):
    return {"transformers": list(transformers), "detector": "gaussian"} | sections


EXTRA = {
    "impute learned": chain({"impute": {"strategy": ["median", "mean"], "indicator": True}}),
    "robust window": chain({"robust_scaler": {"window": 50, "spread": "iqr"}}),
    "balanced": chain({"target_encoder": {"balance": 9}}, {"select_k_best": {"balance": 9}}),
    "schedules": chain(
        {"standard_scaler": {"freeze_after": 60, "columns": ["a"]}},
        {"minmax_scaler": {"reset_every": 90, "columns": ["b"]}},
    ),
    "long chain": chain("impute", "diff", "one_hot", "standard_scaler", "incremental_pca"),
    "linear svm": {"detector": {"one_class_svm": {"kernel": "linear"}}},
    "moving median": {"detector": {"moving": {"statistic": "median"}}},
    "moving correlation": {"detector": {"moving": {"statistic": "correlation"}}},
    "adwin": chain(drift={"action": "reset"}),
    "page_hinkley": chain(drift={"method": "page_hinkley", "on": "score", "threshold": 20}),
}


def config_for(name):
    stage = {name: OPTIONS.get(name, {})}
    if name in DETECTORS:
        return {"input": INPUT, "detector": stage}
    return {"input": INPUT, "transformers": [stage], "detector": "gaussian"}


CONFIGS = {name: config_for(name) for name in (*TRANSFORMERS, *DETECTORS)}
CONFIGS |= {name: {"input": INPUT} | config for name, config in EXTRA.items()}
SHIPPED = {
    name: next(SAMPLES.glob("engines_val*" if name == "magnifier" else f"{name}.*")).name
    for name in shipped_configs()
}


def untidy_lines(count, seed=0, hosts=("a",)):
    """The same as JSON Lines, with other letter case, odd cells, stray fields and stray lines."""
    rng, lines = np.random.default_rng(seed), []
    strays = ['{"msg":"restart"}', "{}", "[1,2,3]", "", "not json", '{"a":{"x":1}}']
    for at, record in enumerate(mixed_records(count, seed, hosts)):
        for name in list(record):
            if rng.random() < 0.04:
                record[name.upper() if at % 2 else name.title()] = record.pop(name)
        odd = ["oops", "", None, " 1.5 ", "12%", True, [7], *["1,234"] * (at > 30)]
        if at > 3 and rng.random() < 0.1:
            record[str(rng.choice(["a", "b", "c"]))] = odd[rng.integers(len(odd))]
        if at // 50 % 3 == 1:
            record[f"late{at // 200}"] = at if at % 50 > 9 else "soon"
        lines.append(json.dumps(record))
        if at > 8 and rng.random() < 0.04:
            lines.append(str(rng.choice(strays)))
    return [f"{line}\n".encode() for line in lines]


def mixed_records(count, seed=0, hosts=("a",), gaps=0.03):
    """Numbers, a category, text, a time and a label, with some gaps and some spikes."""
    rng = np.random.default_rng(seed)
    records = []
    for at in range(count):
        is_spike = at > 70 and rng.random() < 0.02
        a, b, c = rng.normal(size=3).round(4).tolist()
        verb, noun = rng.choice(["read", "wrote", "lost"]), rng.choice(["file", "row", "clé"])
        record = {
            "a": a + 40 * is_spike,
            "b": round(100 + 5 * b + 3 * a, 3),
            "c": round(float(np.exp(c / 2)), 4),
            "kind": str(rng.choice(["GET", "PUT", "POST"])) if not is_spike else f"odd{at}",
            "message": f"Worker {verb} {noun} in {rng.integers(99)} ms",
        }
        record = {name: value for name, value in record.items() if at < 3 or rng.random() >= gaps}
        host = str(rng.choice(hosts))
        label = int(is_spike or rng.random() < 0.05)
        records.append({"time": 1_700_000_000 + 1800 * at, "host": host, **record, "label": label})
    return records
