"""The five laws, and what else holds for every stage. A stage is tested by being registered.

The exceptions: `order: learn_first` is not causal; `backward` and `linear` imputation look ahead,
so they are neither causal nor resumable within `limit` records of the end; key eviction ties keys
to one another; a frozen run does not save its recent history; and conversion to another format,
or a later CSV file with its columns reordered, rewrites the record.
"""

import gc
import sys
from dataclasses import replace
from itertools import pairwise
from types import ModuleType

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
from stage_examples import CONFIGS, SHIPPED, mixed_records, untidy_lines

from onad_cli.config.load import plain_config
from onad_cli.core.wanted import SCORES
from onad_cli.detectors import ensemble, forecast
from onad_cli.engine import threads
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.census import Census
from onad_cli.formats.columnar import object_records
from onad_cli.numerics import lanes
from onad_cli.run import late_fields
from onad_cli.run.events import Block
from onad_cli.run.first_records import build_pipeline
from onad_cli.run.loop import Loop
from onad_cli.run.scorer import BlockScorer
from onad_cli.state import document

HOSTS = ("a", "b", "c")
every_stage = pytest.mark.parametrize("name", CONFIGS)


def ours(records):
    return [[record[name] for name in OURS] for record in records]


def grouped(name):
    return new_model(CONFIGS[name], group_by=["host"])


def ungrouped(name):
    return new_model(CONFIGS[name], ignore=["host"])


def lines_of(kind, count, hosts=("a",)):
    if kind == "untidy":
        return untidy_lines(count, hosts=hosts)
    return jsonl(mixed_records(count, hosts=hosts)).splitlines(keepends=True)


def on(*kinds):
    """Each law gets the kinds of data that are likeliest to break it."""
    return pytest.mark.parametrize("kind", kinds, indirect=True)


@pytest.fixture
def kind(request, monkeypatch):
    """With threads, every batch is dealt out, however small."""
    monkeypatch.setattr(lanes, "COUNT", 3 if "threads" in request.param else 1)
    monkeypatch.setattr(threads, "WORTHWHILE_SECONDS", 0.0)
    monkeypatch.setattr(ensemble, "_THREADED_ROWS", 1)
    for name in ("_CELLS_A_JOB", "_CELLS_A_STRETCH"):
        monkeypatch.setattr(forecast, name, 1)
    monkeypatch.setattr(forecast, "_FEWEST_ROWS", 50)
    return request.param.split(",")[0]


@every_stage
@on("untidy")
def test_causal(name, kind):
    lines = lines_of(kind, 300)
    whole = parse_jsonl(output_of(ungrouped(name), b"".join(lines)))
    assert np.isfinite(column(whole, "onad_score")[150:]).mean() > 0.6
    at = next(at for at in range(170, 300) if b'"label": 0' in lines[at])
    first = parse_jsonl(output_of(ungrouped(name), b"".join(lines[: at + 1])))
    assert first == whole[: len(first)]
    relabelled = b"".join([*lines[:at], lines[at].replace(b'"label": 0', b'"label": 1')])
    assert ours(parse_jsonl(output_of(ungrouped(name), relabelled))) == ours(first)


@every_stage
@on("tidy", "untidy, threads")
def test_batch_blind(name, kind, monkeypatch):
    data = b"".join(lines_of(kind, 450, HOSTS))
    models = grouped(name), grouped(name)
    in_pieces = output_of(models[0], cut(data, [1, 2, 700, 150, 150, 5000]))
    monkeypatch.setattr(lanes, "COUNT", 1)
    assert in_pieces == output_of(models[1], data)
    assert document.dumps(models[0]) == document.dumps(models[1])


@every_stage
@on("untidy")
def test_resumable(name, kind):
    lines = lines_of(kind, 450, HOSTS)
    odd = [at for at, line in enumerate(lines) if b"restart" in line or b"1,234" in line][:3]
    cuts = sorted({0, 7, 30, 61, 95, 333, len(lines), *odd, *(at + 1 for at in odd)})
    one_run, model, printed = grouped(name), grouped(name), b""
    for start, end in pairwise(cuts):
        printed += output_of(model, b"".join(lines[start:end]))
        model = reloaded(model)
    assert printed == output_of(one_run, b"".join(lines))
    assert document.dumps(model) == document.dumps(one_run)


@every_stage
@on("tidy", "untidy, threads")
def test_keys_are_independent(name, kind):
    def of_b(lines):
        return [line for line in lines if b'"host": "b"' in line.lower()]

    lines, model = lines_of(kind, 600, HOSTS), grouped(name)
    together = output_of(model, b"".join(lines)).splitlines()
    resolved = replace(model, pipeline=Pipeline(model.config), late={}, late_fields={})
    output_of(resolved, b"".join(line for line in lines if line not in of_b(lines)))
    assert output_of(resolved, b"".join(of_b(lines))).splitlines() == of_b(together)
    if kind == "tidy":
        alone = output_of(new_model(plain_config(model.config)), b"".join(of_b(lines)))
        assert alone.splitlines() == of_b(together)


@every_stage
@on("untidy")
def test_records_are_untouched(name, kind):
    odd = b' , "id" : 123456789012345678901234,"v_id":1.10 }\r\n'
    lines = [line[:-2] + odd for line in lines_of(kind, 80) if line.startswith(b'{"')]
    printed = output_of(ungrouped(name), b"".join(lines)).splitlines(keepends=True)
    for line, out in zip(lines, printed, strict=True):
        assert out.startswith(line[:-3] + b',"onad_score":')
        assert out.endswith(b"}\r\n")


def learned_arrays(model):
    """The drift test's arrays count as history, so that it watches a frozen model too."""
    return {
        f"{path}/{name}": repr(owner.arrays[name].tolist())
        for path, owner in model.pipeline.walk()
        for name, spec in owner.layout.items()
        if not spec.history or path.startswith("drift")
    }


@every_stage
@pytest.mark.parametrize("age", [10, 200])
def test_a_row_that_is_not_to_be_learned_teaches_nothing(name, age):
    model, records = ungrouped(name), mixed_records(400)
    census = Census(model.config.input)
    census.add(object_records(records[:30], "input"))
    pipeline = build_pipeline(model, census)
    batch = BlockScorer(model, print, False, SCORES).decode(object_records(records, "input")).batch
    pipeline.process(batch.take(slice(0, age)))
    before, rest = learned_arrays(model), batch.take(slice(age, None))
    rest.learn = ~rest.learn
    rest.values[100:] += 50
    results = pipeline.process(rest)
    assert learned_arrays(model) == before
    assert np.isfinite(results.score).any() == (age > 30)
    assert not results.drift.any()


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
def test_an_endless_supply_of_new_words_fields_and_keys_stops_adding_to_memory(name, monkeypatch):
    monkeypatch.setattr(late_fields, "LATE_FIELDS", 50)

    def block(number):
        records = mixed_records(400, seed=number, hosts=HOSTS)
        for at, record in enumerate(records[40:], 1000 * number):
            word = "x".join(str(at))
            record |= {"kind": f"k{at}", "message": f"new word {word}y", f"note{word}": "text"}
            record |= {"host": f"h{at}"} if at % 4 == 0 else {}
        return Block(object_records(records, "input"))

    def size():
        """Of all that the loop and the model hold on to."""
        found, todo = {}, [loop]
        while todo:
            each = todo.pop()
            if id(each) not in found and not (callable(each) or isinstance(each, ModuleType)):
                found[id(each)] = sys.getsizeof(each)
                is_texts = isinstance(each, np.ndarray) and each.dtype == object
                todo += each.flat if is_texts else gc.get_referents(each)
        return sum(found.values())

    model = new_model(CONFIGS[name] | {"limits": {"keys": 20}}, group_by=["host"])
    loop = Loop(model, lambda notice: None, [])
    loop.run(map(block, range(3)))
    before = size()
    loop.run(map(block, range(3, 8)))
    assert size() < before + 10_000  # five bytes a record


@every_stage
def test_fit_frozen_and_export(name):
    records = mixed_records(900, hosts=HOSTS)
    model = fitted(CONFIGS[name], records[:750], group_by=["host"])
    copy = document.load(b"".join(document.exported(model)), "export", allow_export=True)

    def learned():
        return {k: v for k, v in learned_arrays(model).items() if not k.startswith("drift")}

    before = learned()
    out = scored(model, records[750:], frozen=True)
    assert learned() == before
    assert np.isfinite(column(out, "onad_p")[-40:]).mean() > 0.6
    assert scored(copy, records[750:], frozen=True) == out


@every_stage
def test_an_export_with_gaps_in_its_arrays_is_imported(name):
    for count in (31, 50, 300):
        output_of(model := grouped(name), jsonl(mixed_records(count, hosts=HOSTS[:2], gaps=0.5)))
        copy = document.load(b"".join(document.exported(model)), "export", allow_export=True)
        assert document.dumps(copy) == document.dumps(model)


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


@pytest.mark.parametrize("count", ["1", "4"])
def test_large_batches_on_threads_equal_small_ones(tmp_path, count):
    data = b"".join(untidy_lines(12_000, hosts=HOSTS))
    (tmp_path / "in.jsonl").write_bytes(data)
    words = ("run", tmp_path / "in.jsonl", "--group-by", "host")
    printed = onad(*words, env={"ONAD_THREADS": count}, status=65).stdout
    assert printed == output_of(new_model(group_by=["host"]), cut(data, [3000]))
    assert np.isfinite(column(parse_jsonl(printed), "onad_score")).mean() > 0.95
