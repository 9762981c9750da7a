"""From alerts, events or plain records that a person calls normal, to a model's acceptances."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from onad_cli.alerting.relevance import Acceptance, major_reasons
from onad_cli.alerting.severity import UNLIKELY, deviation_of
from onad_cli.config.measures import NEW_TEMPLATES
from onad_cli.core.batch import Column
from onad_cli.core.errors import UsageError, printable, suggest
from onad_cli.core.incident import SEVERITIES, Reason
from onad_cli.core.keys import no_such_key
from onad_cli.core.text import Text
from onad_cli.engine.meters import MEAN
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.field_names import is_code
from onad_cli.fields.roles import key_parts
from onad_cli.formats.numbers import NUMBER, parse_numbers
from onad_cli.formats.records import Records
from onad_cli.formats.writer import reasons_in
from onad_cli.run.events import Block, Collector, End
from onad_cli.run.loop import Loop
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
    # A plain record that is scored again later has another deviation.
    known, named = ({_identity(each) for each in some} for some in (model.accepted, given))
    changed = [each for each in given if _identity(each) not in known]
    if undo and not (changed := [each for each in model.accepted if _identity(each) in named]):
        raise UsageError("none of these had been accepted: `onad state show` lists what has")
    kept = [each for each in model.accepted if not (undo and _identity(each) in named)]
    model.accepted = kept if undo else kept + changed
    model.configure()
    return changed


def _identity(each: Acceptance) -> tuple[object, ...]:
    return each.key, each.field, each.value, each.is_unlikely


def _read(model: Model, pipeline: Pipeline, records: Records, prefix: str) -> Iterator[Acceptance]:
    for reject in records.rejects:
        raise UsageError(f"{records.source}, line {reject.line}: {reject.cause}")
    group_by, every = model.config.input.group_by, np.arange(len(records))
    found: Iterable[Found]
    below = ""
    if _EVENT_FIELDS.issubset(records.fields):
        below = "key."
        kinds, severities = (records.text(name).strings() for name in ("event", "severity"))
        rows = zip(
            every.tolist(), reasons_in(records, every, "why"), kinds, severities, strict=True
        )
        found = [(at, why, s != SEVERITIES[0]) for at, why, kind, s in rows if kind != "end"]
    elif f"{prefix}anomaly" in records.fields:
        is_unlikely = records.numbers([f"{prefix}p"])[0][:, 0] < math.exp(-UNLIKELY)
        reasons = reasons_in(records, every, f"{prefix}why")
        found = zip(every, reasons, is_unlikely.tolist(), strict=True)
    elif model.config.buckets.every:
        raise UsageError("this model scores buckets: give it their alerts, or their `open` events")
    else:
        found = _scored_afresh(model, records) if len(records) else ()
    keys, parts = set(model.keys()), key_parts(records, group_by, below)
    for row, why, is_grave in found:
        if why and (key := tuple(part[row] for part in parts)) not in keys:
            raise UsageError(f"{records.where(row)}: {no_such_key(group_by, key, sorted(keys))}")
        try:
            for reason in major_reasons(
                [_typed(each, pipeline, model.late_fields) for each in why]
            ):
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


def _typed(reason: Reason, pipeline: Pipeline, late: Collection[str]) -> Reason:
    """Its text as numbers, if the field holds those. CSV gives no shares."""
    columns = {name: c for c in pipeline.columns for name in (c.name, printable(c.name))}
    if (name := reason["field"]) in late and not is_code(name):
        # What such a field is depends on the key.
        cells = Text.of(str(reason[part] or 0) for part in ("value", "expected"))
        is_number = (parse_numbers(cells)[1] == NUMBER).all()
        columns[name] = Column(name, "number" if is_number else "category", ())
    elif name in late:
        columns[name] = Column(name, "category", ())
    if pipeline.config.input.metric_type:
        columns[MEAN] = pipeline.columns[0]
    if not (column := columns.get(reason["field"])):
        hint = suggest(reason["field"], columns, "features")
        raise ValueError(f"the model has no feature '{reason['field']}' {hint}")
    typed = reason | {"field": column.name, "share": float(reason["share"] or 1)}
    is_kind = reason["field"].startswith(NEW_TEMPLATES) and reason["expected"] is None
    for part in ("value", "expected") * (column.kind == "number" and not is_kind):
        typed[part] = number = None if reason[part] in (None, "missing") else float(reason[part])
        if not abs(number or 0.0) < 1e307:
            raise ValueError(f"'{reason[part]}' is too large to accept")
    return typed


def _scored_afresh(model: Model, records: Records) -> list[Found]:
    """As a frozen run would, with nothing accepted yet."""
    view = dataclasses.replace(model.view(), accepted=[])
    history, scored, found, first = model.copy_history(), Collector(), list[Found](), 0
    try:
        view.configure()
        Loop(view, lambda notice: None, [scored], frozen=True).run([Block(records), End()])
    finally:
        model.restore_history(history)
        model.configure()
    for _, results in scored.drain():
        grave = results.p < math.exp(-UNLIKELY)
        found += ((first + row, why, bool(grave[row])) for row, why in sorted(results.why.items()))
        first += len(grave)
    return found
