"""A config for every registered stage, and data that each can run on."""

import numpy as np

from onad_cli.config.load import shipped_configs
from onad_cli.stages.registry import DETECTORS, TRANSFORMERS

INPUT = {"time": "time", "label": "label"}
# Only stages with required options, or that need another stage around them, are listed.
OPTIONS = {}
BEFORE = {}
DETECTOR_AFTER = {}
EXTRA = {}
SAMPLE_FILES = {"magnifier": "engines_validation.csv"}


def config_for(name):
    stage = {name: OPTIONS.get(name, {})}
    before = BEFORE.get(name, [])
    if name in DETECTORS:
        return {"input": INPUT, "transformers": before, "detector": stage}
    detector = DETECTOR_AFTER.get(name, "gaussian")
    return {"input": INPUT, "transformers": [*before, stage], "detector": detector}


CONFIGS = {name: config_for(name) for name in (*TRANSFORMERS, *DETECTORS)}
CONFIGS |= {name: {"input": INPUT} | config for name, config in EXTRA.items()}
SHIPPED = {name: SAMPLE_FILES[name] for name in shipped_configs()}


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
