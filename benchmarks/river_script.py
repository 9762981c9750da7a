"""The usual script: orjson, and River's min-max scaler and half-space trees."""

import sys
from pathlib import Path

import orjson
from river import anomaly, preprocessing

scaler = preprocessing.MinMaxScaler()
trees = anomaly.HalfSpaceTrees(n_trees=25, height=8, window_size=250, seed=0)
with Path(sys.argv[1]).open("rb") as file:
    for line in file:
        record = orjson.loads(line)
        features = {name: value for name, value in record.items() if isinstance(value, float)}
        scaler.learn_one(features)
        features = scaler.transform_one(features)
        record["score"] = trees.score_one(features)
        trees.learn_one(features)
        sys.stdout.buffer.write(orjson.dumps(record) + b"\n")
