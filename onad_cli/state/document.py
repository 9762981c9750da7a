"""A model as one YAML document, and back. Loading runs no code and trusts no array."""

import io
import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import orjson
from msgspec import field

from onad_cli.alerting.relevance import Acceptance
from onad_cli.config.agreement import to_remember, to_store
from onad_cli.config.load import Request, parse_config, plain_config
from onad_cli.config.values import InvalidError, Options, doc, plain, sparse, validate
from onad_cli.config.yaml_text import YamlError, dump_yaml, load_yaml
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.incident import Event
from onad_cli.core.keys import FIELD_PART
from onad_cli.core.limits import LATE_FIELDS, WARM_UP
from onad_cli.engine.late import KINDS, in_force
from onad_cli.engine.pipeline import Pipeline
from onad_cli.files.cursor import Cursor
from onad_cli.formats.records import Flat
from onad_cli.state.arrays import array_lines, layout_of, restore
from onad_cli.state.counters import Counters
from onad_cli.state.last_time import LastTime
from onad_cli.state.migrations import FORMAT, migrated
from onad_cli.state.model import Model
from onad_cli.state.pieces import CHECKSUM, Row, Skeleton, with_checksum
from onad_cli.steps.buckets.saved import SavedBuckets, restored_buckets, saved_buckets
from onad_cli.steps.templates.known import KnownTemplates, SavedTemplates

_EXPORT_NOTE = "# An onad model. Edit it if you like; `onad state import` makes a state of it.\n"
_FEW_NODES = 64
Count = Annotated[int, doc("", ge=0)]
Turnover = tuple[Annotated[int, doc("", ge=0, le=1 << 62)], ...]
_LATE, _OWN = "late/", ("input", "transformers", "detector")


class _Late(Options, frozen=True, kw_only=True):
    config: dict[str, Any]
    keys: Count
    turnover: Turnover


class _Request(Options, frozen=True, kw_only=True, omit_defaults=True):
    """As the user wrote it, without any default."""

    shipped: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    flags: dict[str, Any] = field(default_factory=dict)


class _Document(Options, frozen=True, kw_only=True):
    onad_state: int
    config: dict[str, Any]
    request: _Request = field(default_factory=_Request)
    tuning: dict[str, Any] = field(default_factory=dict)
    counters: Counters = field(default_factory=Counters)
    featureless: Count = 0
    cursors: tuple[Cursor, ...] = ()
    other_fields: tuple[str, ...] = ()
    first_records: Annotated[tuple[str, ...], doc("", max_length=WARM_UP - 1)] = ()
    """As JSON, which tells a number from text."""
    last_time: float = math.nan
    accepted: tuple[Acceptance, ...] = ()
    unsent: tuple[str, ...] = ()
    """Events, as JSON."""
    templates: SavedTemplates | None = None
    buckets: SavedBuckets | None = None
    keys: Count | None = None
    turnover: Turnover = ()
    late_fields: Annotated[tuple[str, ...], doc("", max_length=LATE_FIELDS)] = ()
    late: dict[Literal["number", "category"], _Late] = field(default_factory=dict)
    layout: dict[str, dict[str, str]] = field(default_factory=dict)
    arrays: dict[str, dict[str, Any]] = field(default_factory=dict)
    end: bool = False


def _content(model: Model) -> dict[str, Any]:
    asked = model.request
    written = sparse(asked.config) if asked.config else {}
    content = {
        "onad_state": FORMAT,
        "config": plain_config(to_store(model.config, asked)),
        "request": plain(_Request(shipped=asked.shipped, config=written, flags=asked.flags)),
        "tuning": model.tuning,
        "counters": plain(model.counters),
        "featureless": model.featureless,
        "cursors": plain(model.cursors),
        "other_fields": model.other_fields,
        "first_records": [json.dumps(record) for record in model.first_records],
        "last_time": None if math.isnan(last_time := model.last_time.read()) else last_time,
        "accepted": plain(model.accepted),
        "unsent": [msgspec.json.encode(event).decode() for event in model.unsent],
        "buckets": plain(saved_buckets(model.buckets)) if model.buckets else None,
        "templates": None if model.templates is None else plain(model.templates.saved()),
    }
    content = {name: value for name, value in content.items() if value}
    if pipeline := model.pipeline:
        content["keys"] = len(pipeline.keys)
        content["turnover"] = pipeline.keys.turnover()
        if model.late_fields:
            content["late_fields"] = list(model.late_fields)
            content["late"] = {
                kind: _late(model.late[kind]) for kind in KINDS if kind in model.late
            }
        layouts = (layout_of(each, lead) for lead, each in _by_lead(model).items())
        content["layout"] = {path: own for layout in layouts for path, own in layout.items()}
    return content


def _late(pipeline: Pipeline) -> dict[str, Any]:
    config = {name: part for name, part in plain_config(pipeline.config).items() if name in _OWN}
    return {"config": config, "keys": len(pipeline.keys), "turnover": pipeline.keys.turnover()}


def _by_lead(model: Model) -> dict[str, Pipeline]:
    leads = ["", *(f"{_LATE}{kind}/" for kind in KINDS if kind in model.late)]
    return dict(zip(leads, model.pipelines, strict=False))


def _lines(model: Model, readable: bool) -> Iterator[bytes]:
    yield dump_yaml(_content(model)).encode()
    yield b"arrays:\n" * bool(model.pipeline)
    for lead, pipeline in _by_lead(model).items():
        yield from array_lines(pipeline, lead, readable)


def saved(model: Model) -> Iterator[bytes]:
    """The state file: large arrays compressed, and a checksum as the last piece."""
    return with_checksum(_lines(model, readable=False))


def dumps(model: Model) -> bytes:
    return b"".join(saved(model))


def exported(model: Model) -> Iterator[bytes]:
    """For people: all arrays as lists, no checksum, and a last line that shows it is whole."""
    return chain([_EXPORT_NOTE.encode()], _lines(model, readable=True), [b"end: true\n"])


def checksum_of(text: bytes) -> str:
    return text[text.rfind(CHECKSUM) + len(CHECKSUM) :].strip().decode(errors="replace")


def is_ours(text: bytes) -> bool:
    return text.startswith(b"onad_state:") or b"\nonad_state:" in text


def _packed_row(path: tuple[str, ...], value: Any, nodes: int) -> Any:
    """For an export that another program has written out again, in its own layout."""
    is_row = len(path) == 4 and path[0] == "arrays" and isinstance(value, list)
    return Row.of(orjson.dumps(value, str)) if is_row and nodes > _FEW_NODES else value


def load(text: bytes | Skeleton, source: str, allow_export: bool = False) -> Model:
    found = Skeleton.read(io.BytesIO(text)) if isinstance(text, bytes) else text
    text, has_checksum = found.text, found.checksum is not None
    if not is_ours(text):
        hint = "; for a Magnifier model use `onad state import`" if b"mu_vector" in text else ""
        raise OnadError(f"{source} is not an onad state file{hint}")
    version = re.search(rb"onad_state: *(\d{1,8})\b", text)
    if version and int(version[1]) > FORMAT:
        problem = f"has state format {int(version[1])}, and this onad reads up to {FORMAT}"
        raise OnadError(f"{source} {problem}: upgrade onad")
    try:
        if has_checksum and found.checksum != found.digest:
            raise ValueError("its checksum is wrong")
        raw = load_yaml(text, pack=_packed_row)
        if not (isinstance(raw, dict) and (has_checksum or raw.get("end") == "true")):
            raise ValueError("it is cut off")
        if not (has_checksum or allow_export):
            raise OnadError(f"{source} is an export: make a state of it with `onad state import`")
        found.fill(raw.get("arrays"))
        return _restore(validate(migrated(raw), _Document), is_export=not has_checksum)
    except InvalidError as error:
        raise OnadError(f"{source} is damaged: {'.'.join(error.path)}: {error.problem}") from None
    except (ValueError, YamlError, UsageError, msgspec.DecodeError) as error:
        raise OnadError(f"{source} is damaged: {error}") from None


def _restore(document: _Document, is_export: bool) -> Model:
    asked = document.request
    model = Model(
        parse_config(document.config),
        to_remember(Request(parse_config(asked.config), asked.flags, asked.shipped)),
        first_records=[_first_record(line) for line in document.first_records],
        other_fields=list(document.other_fields),
        featureless=document.featureless,
        counters=document.counters,
        cursors=list(document.cursors),
        tuning={name: _typed(value) for name, value in document.tuning.items()},
        accepted=list(document.accepted),
        unsent=[msgspec.json.decode(event, type=Event) for event in document.unsent],
        last_time=LastTime(document.last_time),
        templates=KnownTemplates.restored(document.templates) if document.templates else None,
    )
    if document.keys is not None:
        model.pipeline = Pipeline(model.config)
        model.late_fields = dict.fromkeys(document.late_fields)
        sizes: list[_Late | _Document] = [document]
        for kind, late in sorted(document.late.items(), reverse=True):
            model.late[kind] = Pipeline(in_force(parse_config(late.config), model.config))
            if model.late[kind].config.input.group_by != (*model.config.input.group_by, FIELD_PART):
                raise ValueError("its late fields have other keys than the model")
            sizes.append(late)
        for (lead, pipeline), own in zip(_by_lead(model).items(), sizes, strict=True):
            pipeline.keys.resume_turnover(own.turnover)
            layout, arrays = (_below(lead, each) for each in (document.layout, document.arrays))
            restore(pipeline, own.keys or 0, layout, arrays, is_export)
        model.configure()
        if document.buckets and model.config.buckets.every:
            model.buckets = restored_buckets(document.buckets, model.config)
    return model


def _below(lead: str, by_path: dict[str, Any]) -> dict[str, Any]:
    paths = (p for p in by_path if (p.startswith(lead) if lead else not p.startswith(_LATE)))
    return {path.removeprefix(lead): by_path[path] for path in paths}


def _first_record(line: str) -> Flat:
    """The standard library's JSON is the one that keeps a lone surrogate."""
    try:
        return msgspec.convert(json.loads(line), Flat)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"first_records: {error}") from None


def _typed(text: Any) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
