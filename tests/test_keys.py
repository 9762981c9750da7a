import numpy as np
import pytest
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

from onad_cli.core.memory import usable_memory
from onad_cli.state import document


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


def limited(keys):
    return new_model(GAUSSIAN | {"limits": {"keys": keys}}, group_by=["k"])


def test_keys_come_and_go_alike_however_the_input_is_cut():
    data = jsonl(table(noise(5000), k=np.random.default_rng(1).zipf(1.5, 5000).tolist()))
    whole = output_of(one_run := limited(20), data)
    assert min(one_run.counters.dropped_keys, one_run.counters.unscored_records) > 20
    assert {("1",), ("2",), ("3",)} <= set(names(one_run))
    model, lines = limited(20), data.splitlines(keepends=True)
    first = output_of(model, cut(b"".join(lines[:2000]), [50, 999]))
    model = reloaded(model)
    assert first + output_of(model, b"".join(lines[2000:])) == whole
    assert document.dumps(model) == document.dumps(one_run)


@pytest.mark.parametrize(("keys", "burst"), [(21, 1), (200, 1), (60, 8)])
def test_past_the_limit_keys_that_report_keep_their_models(keys, burst):
    model, notices = limited(20), []
    turn = [f"k{at}" for at in range(keys) for _ in range(burst)]
    scored(model, table(noise(40 * len(turn)), k=turn * 40))
    before = model.counters.unscored_records
    out = scored(model, table(noise(len(turn)), k=turn), notices=notices)
    assert sum(record["onad_score"] is not None for record in out) == 20 * burst
    assert model.counters.unscored_records - before == (keys - 20) * burst
    assert notices[-1].startswith(f"{(keys - 20) * burst} records went unscored")


def test_idle_keys_give_way():
    model = limited(20)
    for fleet in "ab":
        turn = [f"{fleet}{at}" for at in range(20)]
        out = scored(model, table(noise(800), k=turn * 40))
        assert all(record["onad_score"] is not None for record in out[-20:])


@pytest.mark.parametrize(
    ("line", "path"),
    [("0::/a/b", "a/memory.max"), ("4:memory:/docker/x", "memory/memory.limit_in_bytes")],
)
def test_the_default_budget_follows_a_control_group(tmp_path, line, path):
    files = {"proc/self/cgroup": f"1:cpu:/\n{line}\n", "sys/fs/cgroup/a/b/memory.max": "max\n"}
    for name, text in (files | {f"sys/fs/cgroup/{path}": "123456789\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_memory(tmp_path) == 123456789
    assert new_model().config.limits.budget == usable_memory() // 3


def test_the_memory_budget_caps_the_keys():
    model = new_model(GAUSSIAN | {"limits": {"memory": "1MB"}}, group_by=["k"])
    scored(model, table(noise(3000), k=[f"k{n}" for n in range(3000)]))
    arrays = [array for _, owner in model.pipeline.walk() for array in owner.arrays.values()]
    assert 0.5 < sum(array.nbytes for array in arrays) / 2**20 <= 1


def test_keys_that_report_keep_their_models_when_the_fleet_grows():
    records = [
        {"time": 1_700_000_000 + 60 * at, "k": key, "v": at % 7}
        for at in range(60)
        for key in range(20 if at < 40 else 300)
    ]
    out = scored(new_model({"limits": {"keys": 25}}, group_by=["k"]), records)
    assert all(record["onad_score"] is not None for record in out[700:] if record["k"] < 20)
