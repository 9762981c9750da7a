"""A pipeline's arrays as they stand in a state, and back. No stored array is trusted."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import orjson
import zstandard

from onad_cli.config.yaml_text import dump_yaml
from onad_cli.engine.pipeline import Pipeline
from onad_cli.numerics import lanes
from onad_cli.numerics.arrays import Array
from onad_cli.numerics.keyed import Keyed, PerKey
from onad_cli.state.pieces import Block, Row, block_line, row_lines

_FRESH = "fresh"
_LONGEST_LIST = 64
_BLOCK_BYTES = 1 << 20
# Threads pay only for a model of some megabytes.
_FEW_KEYS, _JOBS_AT_ONCE = 100, 32
Job = TypeVar("Job")
ByPath = dict[str, dict[str, Any]]


def _owners(pipeline: Pipeline, lead: str = "") -> dict[str, Keyed]:
    return {lead + path: owner for path, owner in pipeline.walk() if owner.layout}


def _described(spec: PerKey) -> str:
    """The type, then the shape for one key, as in `float64 3x2`."""
    kind = "text" if spec.dtype is object else np.dtype(spec.dtype).name
    return f"{kind} {'x'.join(map(str, spec.shape))}".strip()


def layout_of(pipeline: Pipeline, lead: str) -> ByPath:
    return {
        path: {name: _described(spec) for name, spec in owner.layout.items()}
        for path, owner in _owners(pipeline, lead).items()
    }


def array_lines(pipeline: Pipeline, lead: str, readable: bool) -> Iterator[bytes]:
    """Its part of the section `arrays`, a little at a time. `lead` starts each path."""
    keys, entries, jobs = len(pipeline.keys), list[bytes | None](), list[Callable[[], bytes]]()
    for path, owner in _owners(pipeline, lead).items():
        entries.append(b"  %b:\n" % path.encode())
        for name, spec in owner.layout.items():
            array, label = owner.arrays[name][:keys], b"    %b:" % name.encode()
            if _is_fresh(array[:1], spec) and all(_is_fresh(b, spec) for b in _blocks(array)):
                entries.append(b"%b %b\n" % (label, _FRESH.encode()))
            elif array.size <= _LONGEST_LIST or (readable and spec.dtype is object):
                entries.append(_indented(dump_yaml({name: array.tolist()})))
            else:
                own = [partial(_written, b, readable) for b in _blocks(array)]
                entries += [label + b"\n", *[None] * len(own)]
                jobs += own
    done = (
        line
        for part in _batched(jobs, _JOBS_AT_ONCE if keys > _FEW_KEYS and not readable else 1)
        for line in lanes.run(part)
    )
    yield from (entry or next(done) for entry in entries)


def _batched(jobs: list[Job], size: int) -> Iterator[list[Job]]:
    return (jobs[at : at + size] for at in range(0, len(jobs), size))


def _indented(text: str) -> bytes:
    return b"".join(b"    " + line for line in text.encode().splitlines(keepends=True))


def _blocks(array: Array) -> list[Array]:
    step = max(_BLOCK_BYTES // max(array[:1].nbytes, 1), 1)
    return [array[first : first + step] for first in range(0, len(array), step)]


def _is_fresh(array: Array, spec: PerKey) -> bool:
    return bool((np.isnan(array) if spec.fill != spec.fill else array == spec.fill).all())


def _written(block: Array, readable: bool) -> bytes:
    block = np.ascontiguousarray(block)
    if readable:
        return row_lines(block)
    if block.dtype.hasobject:
        return block_line(orjson.dumps(block.reshape(-1).tolist()))
    return block_line(block.astype(block.dtype.newbyteorder("<"), copy=False).data.cast("B"))


def restore(pipeline: Pipeline, keys: int, layout: ByPath, arrays: ByPath, is_edited: bool) -> None:
    """Raises ValueError. An array that `layout` leaves out is taken as its stage declares."""
    if not pipeline.keys.grouped and keys != 1:
        raise ValueError("a model without group_by has one key")
    owners = _owners(pipeline)
    if keys > pipeline.keys.most:
        # Lowered limits keep the keys there are, so the count must be backed by stored data.
        last_seen = arrays.get("keys", {}).get("last_seen")
        if _count_rows(last_seen) != keys:
            raise ValueError(f"it does not hold the {keys:,} keys that it claims")
    if stray := owners.keys() ^ arrays.keys():
        raise ValueError(f"its arrays do not match its config at {min(stray)}")
    pipeline.keys.open(keys, may_grow=True)
    jobs = []
    for path, owner in owners.items():
        if stray := owner.layout.keys() ^ arrays[path].keys():
            raise ValueError(f"its arrays do not match its config at {path}/{min(stray)}")
        for name, spec in owner.layout.items():
            wanted = _described(spec)
            if (found := layout.get(path, {}).get(name, wanted)) != wanted:
                raise ValueError(f"{path}/{name}: expected {wanted}, found {found}")
            if (stored := arrays[path].pop(name)) != _FRESH:
                target, no_nan = owner.arrays[name][:keys], not _may_hold_nan(owner, spec)
                jobs.append(
                    partial(_fill, f"{path}/{name}", target, stored, spec, is_edited and no_nan)
                )
    for part in _batched(jobs, _JOBS_AT_ONCE if keys > _FEW_KEYS and not is_edited else 1):
        lanes.run(part)
    pipeline.keys.index()


def _may_hold_nan(owner: Keyed, spec: PerKey) -> bool:
    """A stage from another package need not say where it keeps missing values."""
    is_ours = type(owner).__module__.startswith("onad_cli.")
    return spec.dtype is object or spec.fill != spec.fill or spec.has_gaps or not is_ours


def _count_rows(stored: Any) -> int:
    """Of an array with one whole number for each key."""
    items = stored if isinstance(stored, list) else [stored]
    packed = [
        e.packed if isinstance(e, Block) else e for e in items if isinstance(e, Block | bytes)
    ]
    try:
        return sum(len(_unpacked(each, 1 << 30)) // 8 for each in packed) or len(items)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None


def _fill(name: str, target: Array, stored: Any, spec: PerKey, refuses_nan: bool) -> None:
    try:
        done = 0
        for part in _parts(stored, target):
            if part.shape[1:] != spec.shape or not part.ndim or done + len(part) > len(target):
                raise ValueError(
                    f"expected the shape {list(target.shape)}, found {list(part.shape)}"
                )
            if spec.dtype is object and not all(isinstance(item, str) for item in part.flat):
                raise ValueError("expected text")
            low, high = spec.bounds or (0, 0)
            if spec.bounds and part.size and not (low <= part.min() and part.max() <= high):
                raise ValueError(f"a value lies outside {low:g} to {high:g}")
            if refuses_nan and np.isnan(part).any():
                raise ValueError("a value is not a number")
            target[done : done + len(part)], done = part, done + len(part)
        if done != len(target):
            raise ValueError(f"expected the shape {list(target.shape)}, found {done} keys")
    except (ValueError, TypeError, OverflowError, zstandard.ZstdError) as error:
        raise ValueError(f"{name}: {error}") from None


def _parts(stored: Any, target: Array) -> Iterator[Array]:
    """Runs of keys. Format 1 had one block for a whole array."""
    items = [Block(stored)] if isinstance(stored, bytes) else stored
    if not (isinstance(items, list) and any(isinstance(each, Block | Row) for each in items)):
        yield np.asarray(stored, target.dtype)
        return
    shape = (-1, *target.shape[1:])
    for item in items:
        if not isinstance(item, Block):
            yield np.asarray([item.values() if isinstance(item, Row) else item], target.dtype)
        elif target.dtype.hasobject:
            most = 1000 * len(item.packed) + 64 * target.size + (1 << 26)
            yield np.array(orjson.loads(_unpacked(item.packed, most)), object).reshape(shape)
        else:
            data = _unpacked(item.packed, target.nbytes)
            yield np.frombuffer(data, target.dtype.newbyteorder("<")).reshape(shape)


def _unpacked(packed: bytes, most: int) -> bytes:
    if not 0 <= zstandard.frame_content_size(packed) <= most:
        raise ValueError("its size does not fit its shape")
    return zstandard.decompress(packed)
