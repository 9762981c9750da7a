"""A model as one YAML document, and back. Loading runs no code and trusts no array."""

import hashlib
import math
from typing import Annotated, Any

import numpy as np
import orjson
from msgspec import field

from onad_cli.config.agreement import Given
from onad_cli.config.load import parse_config, plain_config
from onad_cli.config.values import InvalidError, Options, doc, plain, validate
from onad_cli.config.yaml_text import YamlError, dump_yaml, load_yaml
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.limits import WARM_UP
from onad_cli.engine.pipeline import Pipeline
from onad_cli.files.cursor import Cursor
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.keyed import PerKey
from onad_cli.state.counters import Counters
from onad_cli.state.model import Model

FORMAT = 1
_FRESH = "fresh"
_LONGEST_LIST = 64
_CHECKSUM = b"checksum: sha256-"
_EXPORT_NOTE = "# An onad model. Edit it if you like; `onad state import` makes a state of it.\n"
Count = Annotated[int, doc("", ge=0)]


class _Document(Options, frozen=True, kw_only=True):
    onad_state: int
    config: dict[str, Any]
    given: Given
    tuning: dict[str, Any] = {}  # noqa: RUF012
    counters: Counters = field(default_factory=Counters)
    cursors: tuple[Cursor, ...] = ()
    other_fields: tuple[str, ...] = ()
    first_records: Annotated[tuple[dict[str, str], ...], doc("", max_length=WARM_UP - 1)] = ()
    keys: Count | None = None
    arrays: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    end: bool = False


def _content(model: Model, readable: bool) -> dict[str, Any]:
    content = {
        "onad_state": FORMAT,
        "config": plain_config(model.given.lasting(model.config)),
        "given": plain(model.given),
        "tuning": model.tuning,
        "counters": dict(sorted(plain(model.counters).items())),
        "cursors": plain(model.cursors),
        "other_fields": model.other_fields,
        "first_records": model.first_records,
    }
    content = {name: value for name, value in content.items() if value}
    if pipeline := model.pipeline:
        keys = content["keys"] = len(pipeline.keys)
        content["arrays"] = {
            path: {
                name: _encode(owner.arrays[name][:keys], spec, readable)
                for name, spec in owner.layout.items()
            }
            for path, owner in pipeline.walk()
            if owner.layout
        }
    return content


def _encode(array: Array, spec: PerKey, readable: bool) -> Any:
    if (np.isnan(array) if spec.fill != spec.fill else array == spec.fill).all():
        return _FRESH
    if readable or array.size <= _LONGEST_LIST:
        return array.tolist()
    import zstandard

    if spec.dtype is object:
        return zstandard.compress(orjson.dumps(array.reshape(-1).tolist()), 1)
    return zstandard.compress(array.astype(array.dtype.newbyteorder("<"), copy=False).data, 1)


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
        return _restore(validate(raw, _Document))
    except InvalidError as error:
        raise OnadError(f"{source} is damaged: {'.'.join(error.path)}: {error.problem}") from None
    except (ValueError, YamlError, UsageError) as error:
        raise OnadError(f"{source} is damaged: {error}") from None


def _restore(document: _Document) -> Model:
    if not all(isinstance(orjson.loads(part), dict) for part in plain(document.given).values()):
        raise ValueError("`given` is not as it was written")
    model = Model(
        parse_config(document.config),
        document.given,
        first_records=list(document.first_records),
        other_fields=list(document.other_fields),
        counters=document.counters,
        cursors=list(document.cursors),
        tuning={name: _typed(value) for name, value in document.tuning.items()},
    )
    if document.keys is None:
        return model
    pipeline = model.pipeline = Pipeline(model.config)
    if not pipeline.keys.grouped and document.keys != 1:
        raise ValueError("a model without group_by has one key")
    owners = {path: owner for path, owner in pipeline.walk() if owner.layout}
    names = document.arrays.get("keys", {}).get("last_seen")
    if document.keys > pipeline.keys.most:
        # Lowered limits keep the keys there are, so the count must be backed by stored data.
        _decode(names if names != _FRESH else [], owners["keys"].layout["last_seen"], document.keys)
    if stray := owners.keys() ^ document.arrays.keys():
        raise ValueError(f"its arrays do not match its config at {min(stray)}")
    pipeline.keys.open(document.keys)
    for path, owner in owners.items():
        if stray := owner.layout.keys() ^ document.arrays[path].keys():
            raise ValueError(f"its arrays do not match its config at {path}/{min(stray)}")
        for name, spec in owner.layout.items():
            if (stored := document.arrays[path][name]) != _FRESH:
                try:
                    owner.arrays[name][: document.keys] = _decode(stored, spec, document.keys)
                except (ValueError, TypeError, OverflowError) as error:
                    raise ValueError(f"{path}/{name}: {error}") from None
    pipeline.keys.index()
    return model


def _typed(text: Any) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return text


def _decode(stored: Any, spec: PerKey, keys: int) -> Array:
    shape = (keys, *spec.shape)
    if isinstance(stored, bytes):
        stored = _unpack(stored, spec, shape)
    array: Array = np.asarray(stored, spec.dtype)
    if array.shape != shape:
        raise ValueError(f"expected the shape {list(shape)}, found {list(array.shape)}")
    if spec.dtype is object and not all(isinstance(item, str) for item in array.flat):
        raise ValueError("expected text")
    if spec.bounds and not (spec.bounds[0] <= array.min() and array.max() <= spec.bounds[1]):
        raise ValueError(f"a value lies outside {spec.bounds[0]:g} to {spec.bounds[1]:g}")
    return array


def _unpack(packed: bytes, spec: PerKey, shape: tuple[int, ...]) -> Array:
    import zstandard

    dtype = np.dtype(spec.dtype)
    try:
        size = zstandard.frame_content_size(packed)
        if dtype.hasobject and 0 <= size <= 1000 * len(packed) + 64 * math.prod(shape) + (1 << 26):
            return np.array(orjson.loads(zstandard.decompress(packed)), object).reshape(shape)
        if size != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"its size does not fit the shape {list(shape)}")
        return np.frombuffer(zstandard.decompress(packed), dtype.newbyteorder("<")).reshape(shape)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None
