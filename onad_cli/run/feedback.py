"""From alerts, events or plain records that a person calls normal, to a model's acceptances."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np

from onad_cli.alerting.relevance import Acceptance, major_reasons
from onad_cli.alerting.severity import UNLIKELY, deviation_of
from onad_cli.core.errors import UsageError, printable, suggest
from onad_cli.core.incident import SEVERITIES, Reason
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.roles import key_parts
from onad_cli.formats.records import Records
from onad_cli.formats.writer import reasons_in
from onad_cli.run.events import Block, Collector, End
from onad_cli.run.loop import Loop
from onad_cli.state.counters import Counters
from onad_cli.state.model import Model

_EVENT_FIELDS = {"event", "incident", "severity"}
Found = tuple[int, list[Reason], bool]
"""A row, its reasons, and whether it was more than minor."""


def accept(model: Model, blocks: Iterable[Records], prefix: str, undo: bool) -> list[Acceptance]:
    """Returns those that were added, or with `undo` removed. An error changes nothing."""
    if not model.pipeline:
        raise UsageError("the model is still in its warm-up, so it has raised no alert")
    given = dict.fromkeys(
        each for records in blocks for each in _read(model, model.pipeline, records, prefix)
    )
    if not given:
        raise UsageError("there is no anomaly among these records, so nothing has changed")
    known = dict.fromkeys(model.accepted)
    changed = [each for each in given if (each in known) == undo]
    if undo and not changed:
        raise UsageError("none of these had been accepted: `onad state show` lists what has")
    model.accepted = [each for each in known if each not in given] if undo else [*known, *changed]
    model.configure()
    return changed


def _read(model: Model, pipeline: Pipeline, records: Records, prefix: str) -> Iterator[Acceptance]:
    for reject in records.rejects:
        raise UsageError(f"{records.source}, line {reject.line}: {reject.cause}")
    group_by, every = model.config.input.group_by, np.arange(len(records))
    found: Iterable[Found]
    if _EVENT_FIELDS.issubset(records.fields):
        group_by = type(group_by)(f"key.{name}" for name in group_by)
        kinds, severities = (records.text(name).strings() for name in ("event", "severity"))
        rows = zip(
            every.tolist(), reasons_in(records, every, "why"), kinds, severities, strict=True
        )
        found = [(at, why, s != SEVERITIES[0]) for at, why, kind, s in rows if kind != "end"]
    elif f"{prefix}anomaly" in records.fields:
        is_unlikely = records.numbers([f"{prefix}p"])[0][:, 0] < math.exp(-UNLIKELY)
        reasons = reasons_in(records, every, f"{prefix}why")
        found = zip(every, reasons, is_unlikely.tolist(), strict=True)
    else:
        found = _scored_afresh(model, pipeline, records) if len(records) else ()
    keys, parts = set(map(tuple, pipeline.keys.names.tolist())), key_parts(records, group_by)
    for row, why, is_grave in found:
        if why and (key := tuple(part[row] for part in parts)) not in keys:
            hint = suggest(",".join(key), map(",".join, sorted(keys)), "keys")
            raise UsageError(f"{records.where(row)}: the state has no key '{','.join(key)}' {hint}")
        try:
            for reason in major_reasons([_typed(each, pipeline) for each in why]):
                deviation = deviation_of(reason)
                yield Acceptance(
                    key=key,
                    field=reason["field"],
                    value="" if reason["value"] is None else _text(reason["value"]),
                    deviation=deviation and float(f"{deviation:.6g}"),
                    is_unlikely=is_grave and deviation is None,
                )
        except ValueError as error:
            raise UsageError(f"{records.where(row)}: {error}") from None


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _typed(reason: Reason, pipeline: Pipeline) -> Reason:
    """Its text as numbers, if the field holds those. CSV gives no shares."""
    columns = {name: c for c in pipeline.columns for name in (c.name, printable(c.name))}
    if not (column := columns.get(reason["field"])):
        hint = suggest(reason["field"], columns, "features")
        raise ValueError(f"the model has no feature '{reason['field']}' {hint}")
    typed = reason | {"field": column.name, "share": float(reason["share"] or 1)}
    for part in ("value", "expected") * (column.kind == "number"):
        typed[part] = number = None if reason[part] in (None, "missing") else float(reason[part])
        if not abs(number or 0.0) < 1e307:
            raise ValueError(f"'{reason[part]}' is too large to accept")
    return typed


def _scored_afresh(model: Model, pipeline: Pipeline, records: Records) -> list[Found]:
    """As a frozen run would, with nothing accepted yet."""
    view = dataclasses.replace(
        model, counters=Counters(), other_fields=list(model.other_fields), accepted=[]
    )
    history, scored, found, first = pipeline.copy_history(), Collector(), list[Found](), 0
    try:
        view.configure()
        Loop(view, lambda notice: None, [scored], frozen=True).run([Block(records), End()])
    finally:
        pipeline.restore_history(history)
        model.configure()
    for _, results in scored.drain():
        grave = results.p < math.exp(-UNLIKELY)
        found += ((first + row, why, bool(grave[row])) for row, why in sorted(results.why.items()))
        first += len(grave)
    return found
