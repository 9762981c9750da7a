"""The usual script: orjson, and River's min-max scaler and half-space trees."""

import sys
from pathlib import Path

import orjson
from river import anomaly, preprocessing


def scorer():
    scaler = preprocessing.MinMaxScaler()
    trees = anomaly.HalfSpaceTrees(n_trees=25, height=8, window_size=250, seed=0)

    def score(record):
        features = {name: value for name, value in record.items() if isinstance(value, float)}
        scaler.learn_one(features)
        features = scaler.transform_one(features)
        found = trees.score_one(features)
        trees.learn_one(features)
        return found

    return score


if __name__ == "__main__":
    score = scorer()
    with Path(sys.argv[1]).open("rb") as file:
        for record in map(orjson.loads, file):
            record["score"] = score(record)
            sys.stdout.buffer.write(orjson.dumps(record) + b"\n")
