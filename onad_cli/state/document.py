"""A model as one YAML document, and back. Loading runs no code and trusts no array."""

import hashlib
import json
import math
from typing import Annotated, Any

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
from onad_cli.core.limits import WARM_UP
from onad_cli.engine.pipeline import Pipeline
from onad_cli.files.cursor import Cursor
from onad_cli.formats.records import Flat
from onad_cli.state.arrays import layout_of, restore, stored
from onad_cli.state.counters import Counters
from onad_cli.state.migrations import FORMAT, migrated
from onad_cli.state.model import Model

_CHECKSUM = b"checksum: sha256-"
_EXPORT_NOTE = "# An onad model. Edit it if you like; `onad state import` makes a state of it.\n"
Count = Annotated[int, doc("", ge=0)]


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
    keys: Count | None = None
    layout: dict[str, dict[str, str]] = field(default_factory=dict)
    arrays: dict[str, dict[str, Any]] = field(default_factory=dict)
    end: bool = False


def _content(model: Model, readable: bool) -> dict[str, Any]:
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
        "last_time": None if math.isnan(model.last_time) else model.last_time,
        "accepted": plain(model.accepted),
        "unsent": [msgspec.json.encode(event).decode() for event in model.unsent],
    }
    content = {name: value for name, value in content.items() if value}
    if pipeline := model.pipeline:
        content["keys"] = len(pipeline.keys)
        content["layout"], content["arrays"] = layout_of(pipeline), stored(pipeline, readable)
    return content


def dumps(model: Model) -> bytes:
    """The state file: large arrays compressed, and a checksum as the last line."""
    body = dump_yaml(_content(model, readable=False)).encode()
    return body + _CHECKSUM + hashlib.sha256(body).hexdigest().encode() + b"\n"


def exported(model: Model) -> bytes:
    """For people: all arrays as lists, no checksum, and a last line that shows it is whole."""
    return (_EXPORT_NOTE + dump_yaml(_content(model, readable=True)) + "end: true\n").encode()


def checksum_of(text: bytes) -> str:
    return text[text.rfind(_CHECKSUM) + len(_CHECKSUM) :].strip().decode(errors="replace")


def is_ours(text: bytes) -> bool:
    return text.startswith(b"onad_state:") or b"\nonad_state:" in text


def load(text: bytes, source: str, allow_export: bool = False) -> Model:
    if not is_ours(text):
        hint = "; for a Magnifier model use `onad state import`" if b"mu_vector" in text else ""
        raise OnadError(f"{source} is not an onad state file{hint}")
    version = text[text.index(b"onad_state:") :].split(b"\n", 1)[0].split(b":")[1].strip()
    if version.isdigit() and len(version) < 9 and int(version) > FORMAT:
        problem = f"has state format {int(version)}, and this onad reads up to {FORMAT}"
        raise OnadError(f"{source} {problem}: upgrade onad")
    body, has_checksum, checksum = text.rpartition(b"\n" + _CHECKSUM)
    try:
        if has_checksum:
            # A checkout or a copy on Windows may have changed the line ends.
            text = (body + b"\n").replace(b"\r\n", b"\n") if b"\r" in checksum else body + b"\n"
            if hashlib.sha256(text).hexdigest().encode() != checksum.strip():
                raise ValueError("its checksum is wrong")
        raw = load_yaml(text)
        if not has_checksum and not (isinstance(raw, dict) and raw.get("end") == "true"):
            raise ValueError("it is cut off")
        if not (has_checksum or allow_export):
            raise OnadError(f"{source} is an export: make a state of it with `onad state import`")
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
        last_time=document.last_time,
    )
    if document.keys is not None:
        model.pipeline = Pipeline(model.config)
        restore(model.pipeline, document.keys, document.layout, document.arrays, is_export)
        model.configure()
    return model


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
