"""The five laws, and what else holds for every stage. A stage is tested by being registered.

The exceptions: `order: learn_first` is not causal; `backward` and `linear` imputation look ahead,
so they are neither causal nor resumable within `limit` records of the end; key eviction ties keys
to one another; a frozen run does not save its recent history; and conversion to another format,
or a later CSV file with its columns reordered, rewrites the record.
"""

import numpy as np
import pytest
from harness import (
    OURS,
    SAMPLES,
    column,
    cut,
    fitted,
    jsonl,
    new_model,
    onad,
    output_of,
    parse_jsonl,
    reloaded,
    scored,
)
from stage_examples import CONFIGS, SHIPPED, mixed_records

from onad_cli.config.load import plain_config
from onad_cli.state import document

HOSTS = ("a", "b", "c")
every_stage = pytest.mark.parametrize("name", CONFIGS)


def ours(records):
    return [[record[name] for name in OURS] for record in records]


def grouped(name):
    return new_model(CONFIGS[name], group_by=["host"])


def ungrouped(name):
    return new_model(CONFIGS[name], ignore=["host"])


@every_stage
def test_causal(name):
    records = mixed_records(300)
    whole = scored(ungrouped(name), records)
    assert np.isfinite(column(whole, "onad_score")[150:]).mean() > 0.7
    assert scored(ungrouped(name), records[:170]) == whole[:170]
    relabelled = [*records[:169], records[169] | {"label": 1 - records[169]["label"]}]
    assert ours(scored(ungrouped(name), relabelled)) == ours(whole[:170])


@every_stage
def test_batch_blind(name):
    data = jsonl(mixed_records(450, hosts=HOSTS))
    models = grouped(name), grouped(name)
    assert output_of(models[0], cut(data, [1, 2, 700, 150, 5000])) == output_of(models[1], data)
    assert document.dumps(models[0]) == document.dumps(models[1])


@every_stage
def test_resumable(name):
    lines = jsonl(mixed_records(450, hosts=HOSTS)).splitlines(keepends=True)
    one_run, model, printed = grouped(name), grouped(name), b""
    for start, end in [(0, 7), (7, 30), (30, 61), (61, 95), (95, 333), (333, 450)]:
        printed += output_of(model, b"".join(lines[start:end]))
        model = reloaded(model)
    assert printed == output_of(one_run, b"".join(lines))
    assert document.dumps(model) == document.dumps(one_run)


@every_stage
def test_keys_are_independent(name):
    records, model = mixed_records(600, hosts=HOSTS), grouped(name)
    together = scored(model, records)
    alone = scored(plain_config(model.config), [r for r in records if r["host"] == "b"])
    assert alone == [record for record in together if record["host"] == "b"]


@every_stage
def test_records_are_untouched(name):
    odd = b' , "id" : 123456789012345678901234,"v_id":1.10 }\r\n'
    lines = [line[:-1] + odd for line in jsonl(mixed_records(80)).splitlines()]
    printed = output_of(ungrouped(name), b"".join(lines)).splitlines(keepends=True)
    for line, out in zip(lines, printed, strict=True):
        assert out.startswith(line[:-3] + b',"onad_score":')
        assert out.endswith(b"}\r\n")


@every_stage
def test_missing_values(name):
    records = mixed_records(300, gaps=0.3)
    out = scored(ungrouped(name), records)
    assert np.isfinite(column(out, "onad_score")[150:]).mean() > 0.3
    for record in out:
        assert record["onad_score"] is not None or not record["onad_anomaly"]
        assert record["onad_p"] is None or 0 < record["onad_p"] <= 1


@every_stage
def test_flat_data(name):
    flat = {"b": 1e9, "c": 0, "kind": "GET", "message": "all is well in 5 ms"}
    records = [
        record
        | flat
        | {"a": 7.000000000000001 if at > 600 and at % 2 else 7, "label": 0, "time": 90_000 * at}
        for at, record in enumerate(mixed_records(700))
    ]
    assert not any(record["onad_anomaly"] for record in scored(ungrouped(name), records))


@every_stage
def test_extreme_values_give_finite_scores(name):
    records = mixed_records(260, gaps=0)
    for at, value in {5: 1e308, 200: -1e308, 201: 1.7e308, 220: 5e-324}.items():
        records[at] |= {"a": value, "b": -value}
    out = scored(ungrouped(name), records)
    assert np.isfinite(column(out, "onad_score")[200:]).mean() > 0.9


@every_stage
def test_state_is_bounded(name):
    def size(model):
        arrays = [a for _, owner in model.pipeline.walk() for a in owner.arrays.values()]
        return sum(a.nbytes for a in arrays) + sum(len(str(a)) for a in arrays if a.dtype == object)

    records = mixed_records(3000)
    for at, record in enumerate(records[40:]):
        record |= {"kind": f"k{at}", "message": f"new word {'x'.join(str(at))}y"}
    model = ungrouped(name)
    output_of(model, jsonl(records[:1000]))
    before = size(model)
    output_of(model, jsonl(records[1000:]))
    assert size(model) == before


@every_stage
def test_fit_frozen_and_export(name):
    records = mixed_records(900, hosts=HOSTS)
    model = fitted(CONFIGS[name], records[:750], group_by=["host"])
    copy = document.load(document.exported(model), "export", allow_export=True)

    def learned():
        owners = [owner for _, owner in model.pipeline.walk()]
        kept = [(o, n) for o in owners for n, spec in o.layout.items() if not spec.history]
        return [repr(owner.arrays[name].tolist()) for owner, name in kept]

    before = learned()
    out = scored(model, records[750:], frozen=True)
    assert learned() == before
    assert np.isfinite(column(out, "onad_p")[-40:]).mean() > 0.6
    assert scored(copy, records[750:], frozen=True) == out


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_config_is_batch_blind_and_resumable(name):
    lines = (SAMPLES / SHIPPED[name]).read_bytes().splitlines(keepends=True)[:400]
    whole = output_of(new_model(name), b"".join(lines))
    assert output_of(new_model(name), cut(b"".join(lines), [1, 900, 77])) == whole
    header = lines[:1] if SHIPPED[name].endswith(".csv") else []
    model = new_model(name)
    first = output_of(model, b"".join(lines[:150]))
    second = output_of(reloaded(model), b"".join(header + lines[150:]))
    assert first + b"".join(second.splitlines(keepends=True)[len(header) :]) == whole


def test_large_batches_on_threads_equal_single_records(tmp_path):
    data = jsonl(mixed_records(12_000, hosts=HOSTS))
    (tmp_path / "in.jsonl").write_bytes(data)
    printed = onad("run", tmp_path / "in.jsonl", "--group-by", "host").stdout
    assert printed == output_of(new_model(group_by=["host"]), cut(data, [3000]))
    assert parse_jsonl(printed)[11_999]["onad_score"] is not None
