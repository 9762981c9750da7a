"""A pipeline's arrays as they stand in a state, and back. No stored array is trusted."""

import math
from typing import Any

import numpy as np
import orjson

from onad_cli.engine.pipeline import Pipeline
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.keyed import Keyed, PerKey

_FRESH = "fresh"
_LONGEST_LIST = 64
ByPath = dict[str, dict[str, Any]]


def _owners(pipeline: Pipeline) -> dict[str, Keyed]:
    return {path: owner for path, owner in pipeline.walk() if owner.layout}


def _described(spec: PerKey) -> str:
    """The type, then the shape for one key, as in `float64 3x2`."""
    kind = "text" if spec.dtype is object else np.dtype(spec.dtype).name
    return f"{kind} {'x'.join(map(str, spec.shape))}".strip()


def layout_of(pipeline: Pipeline) -> ByPath:
    return {
        path: {name: _described(spec) for name, spec in owner.layout.items()}
        for path, owner in _owners(pipeline).items()
    }


def stored(pipeline: Pipeline, readable: bool) -> ByPath:
    return {
        path: {
            name: _encode(owner.arrays[name][: len(pipeline.keys)], spec, readable)
            for name, spec in owner.layout.items()
        }
        for path, owner in _owners(pipeline).items()
    }


def _encode(array: Array, spec: PerKey, readable: bool) -> Any:
    if (np.isnan(array) if spec.fill != spec.fill else array == spec.fill).all():
        return _FRESH
    if readable or array.size <= _LONGEST_LIST:
        return array.tolist()
    import zstandard

    if spec.dtype is object:
        return zstandard.compress(orjson.dumps(array.reshape(-1).tolist()), 1)
    return zstandard.compress(array.astype(array.dtype.newbyteorder("<"), copy=False).data, 1)


def restore(pipeline: Pipeline, keys: int, layout: ByPath, arrays: ByPath, is_edited: bool) -> None:
    """Raises ValueError. An array that `layout` leaves out is taken as its stage declares."""
    if not pipeline.keys.grouped and keys != 1:
        raise ValueError("a model without group_by has one key")
    owners = _owners(pipeline)
    if keys > pipeline.keys.most:
        # Lowered limits keep the keys there are, so the count must be backed by stored data.
        last_seen = arrays.get("keys", {}).get("last_seen")
        _decode(last_seen if last_seen != _FRESH else [], owners["keys"].layout["last_seen"], keys)
    if stray := owners.keys() ^ arrays.keys():
        raise ValueError(f"its arrays do not match its config at {min(stray)}")
    pipeline.keys.open(keys)
    for path, owner in owners.items():
        if stray := owner.layout.keys() ^ arrays[path].keys():
            raise ValueError(f"its arrays do not match its config at {path}/{min(stray)}")
        for name, spec in owner.layout.items():
            try:
                wanted = _described(spec)
                if (found := layout.get(path, {}).get(name, wanted)) != wanted:
                    raise ValueError(f"expected {wanted}, found {found}")
                if arrays[path][name] != _FRESH:
                    array = owner.arrays[name][:keys] = _decode(arrays[path][name], spec, keys)
                    if is_edited and not _may_hold_nan(owner, spec) and np.isnan(array).any():
                        raise ValueError("a value is not a number")
            except (ValueError, TypeError, OverflowError) as error:
                raise ValueError(f"{path}/{name}: {error}") from None
    pipeline.keys.index()


def _may_hold_nan(owner: Keyed, spec: PerKey) -> bool:
    """A stage from another package need not say where it keeps missing values."""
    is_ours = type(owner).__module__.startswith("onad_cli.")
    return spec.dtype is object or spec.fill != spec.fill or spec.has_gaps or not is_ours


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
