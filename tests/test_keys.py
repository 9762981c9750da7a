import numpy as np
from harness import (
    GAUSSIAN,
    cut,
    jsonl,
    new_model,
    noise,
    output_of,
    reloaded,
    scored,
    table,
)


def names(model):
    return sorted(map(tuple, model.pipeline.keys.names.tolist()))


def test_keys_that_look_alike_stay_apart():
    model = new_model(group_by=["a", "b"])
    scored(model, table(noise(40), a=["x_y", "x"] * 20, b=["z", "y_z"] * 20))
    assert names(model) == [("x", "y_z"), ("x_y", "z")]
    model = new_model(group_by=["k"])
    scored(model, table(noise(20_000), k=[10**23 + 1, 10**23 + 2, 2**60, 2**60 + 1] * 5000))
    assert len(names(model)) == 4


def test_any_key_name_survives_the_state_file():
    keys = [
        "-.5",
        ".5e3",
        ".nan",
        "null",
        "~",
        "",
        "no",
        "1e3",
        "a: b",
        "\x85\x00\n",
        "\ud800",
        "<<",
    ]
    for count in (12, 48):
        records = table(noise(count), k=keys * (count // 12), **{"\udc00": [1] * count})
        scored(model := new_model(GAUSSIAN, group_by=["k"]), records)
        assert scored(reloaded(model), records * 40) == scored(model, records * 40)


def test_the_key_longest_unseen_is_dropped_record_by_record():
    keys = np.random.default_rng(1).zipf(1.5, 5000).tolist()
    recent, dropped = {}, 0
    for key in keys:
        recent[key] = recent.pop(key, None)
        if len(recent) > 20:
            del recent[next(iter(recent))]
            dropped += 1
    config, data = GAUSSIAN | {"limits": {"keys": 20}}, jsonl(table(noise(5000), k=keys))
    model, notices = new_model(config, group_by=["k"]), []
    whole = output_of(model, data, notices=notices)
    assert names(model) == sorted((str(key),) for key in recent)
    assert model.counters.dropped_keys == dropped
    assert len(notices) == 1
    model, lines = new_model(config, group_by=["k"]), data.splitlines(keepends=True)
    first = output_of(model, cut(b"".join(lines[:2000]), [50, 999]))
    assert first + output_of(reloaded(model), b"".join(lines[2000:])) == whole


def test_the_memory_budget_caps_the_keys():
    model = new_model(GAUSSIAN | {"limits": {"memory": "1MB"}}, group_by=["k"])
    scored(model, table(noise(3000), k=[f"k{n}" for n in range(3000)]))
    arrays = [array for _, owner in model.pipeline.walk() for array in owner.arrays.values()]
    assert 0.5 < sum(array.nbytes for array in arrays) / 2**20 <= 1
