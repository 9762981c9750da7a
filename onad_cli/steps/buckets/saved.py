"""Open buckets as they stand in a state, and back. No stored array is trusted."""

import base64
from typing import Any, Literal

import msgspec
import numpy as np
import zstandard

from onad_cli.config.settings import Config
from onad_cli.config.values import Options
from onad_cli.core.memory import usable_memory
from onad_cli.formats.registry import CSV, JSONL
from onad_cli.numerics.arrays import Array
from onad_cli.steps.buckets.clock import CELL, CLOCK
from onad_cli.steps.buckets.kinds import Counts
from onad_cli.steps.buckets.open import OpenBuckets
from onad_cli.steps.buckets.roll import KNOWN
from onad_cli.steps.buckets.summaries import RUN_VALUES, Pool


class SavedBuckets(Options, frozen=True, kw_only=True):
    format: Literal["csv", "jsonl"]
    first_interval: int
    next_interval: int
    keys: str
    """A `_Keys`, as JSON."""
    arrays: dict[str, str]
    """Little-endian, in zstd and base64."""


class _Keys(msgspec.Struct):
    names: dict[int, tuple[str, ...]]
    open_kinds: dict[int, Counts]
    known_kinds: dict[int, Counts]
    last_new: dict[int, int]


def _pools(buckets: OpenBuckets) -> dict[str, Pool]:
    pools: dict[str, Pool] = {f"percentiles {n}": pool for n, pool in buckets.percentiles.items()}
    return pools | {f"distinct {name}": pool for name, pool in buckets.distinct.items()}


def _pack(array: Array) -> str:
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return base64.b64encode(zstandard.compress(data)).decode()


def _in_order(value: Any) -> Any:
    """So that a state does not depend on how its input was cut."""
    return {n: _in_order(value[n]) for n in sorted(value)} if isinstance(value, dict) else value


def saved_buckets(buckets: OpenBuckets) -> SavedBuckets:
    arrays = {"clock": buckets.clock, "cells": buckets.cells, "known": buckets.known}
    arrays["totals"] = buckets.totals.array[: len(buckets.cells)]
    for name, pool in _pools(buckets).items():
        arrays[f"{name} cells"], arrays[f"{name} values"] = pool.settled()
    for name, own in buckets.percentiles.items():
        arrays[f"runs {name} places"] = np.array(places := sorted(own.runs), np.int64)
        arrays[f"runs {name} values"] = np.array([own.runs[place] for place in places], float)
    kinds = buckets.kinds
    keys = _Keys(buckets.needed_names(), *map(_in_order, (kinds.open, kinds.known, kinds.last_new)))
    return SavedBuckets(
        format="csv" if buckets.origin is CSV else "jsonl",
        first_interval=buckets.first_interval,
        next_interval=buckets.next_interval,
        keys=msgspec.json.encode(keys).decode(),
        arrays={name: _pack(array) for name, array in arrays.items()},
    )


def restored_buckets(stored: SavedBuckets, config: Config) -> OpenBuckets:
    """Raises ValueError."""

    def array(name: str, dtype: Any, *shape: int) -> Array:
        try:
            packed = base64.b64decode(stored.arrays[name])
            _require(0 <= zstandard.frame_content_size(packed) <= usable_memory())
            data = zstandard.decompress(packed)
        except (KeyError, zstandard.ZstdError):
            raise ValueError(f"its open buckets lack '{name}'") from None
        return (
            np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))
            .astype(dtype)
            .reshape(shape or -1)
        )

    buckets = OpenBuckets(config, CSV if stored.format == "csv" else JSONL)
    keys = msgspec.json.decode(stored.keys, type=_Keys)
    buckets.first_interval, buckets.next_interval = stored.first_interval, stored.next_interval
    buckets.clock = array("clock", CLOCK, 1)
    buckets.known = array("known", KNOWN)
    cells = array("cells", CELL)
    buckets.totals.array = array("totals", float, len(cells), *buckets.totals.array.shape[1:])
    buckets.names = keys.names
    buckets.kinds.open = keys.open_kinds
    buckets.kinds.known = keys.known_kinds
    buckets.kinds.last_new = keys.last_new
    buckets.hold(cells)
    used = [np.array(list(keys.open_kinds), np.int64)]
    for name, pool in _pools(buckets).items():
        used.append(array(f"{name} cells", np.int64))
        pool.add(used[-1], array(f"{name} values", pool.dtype, len(used[-1])))
    for name, own in buckets.percentiles.items():
        places = array(f"runs {name} places", np.int64, -1, 2)
        runs = array(f"runs {name} values", float, len(places), RUN_VALUES)
        _require(((places[:, 1] > 0) & (places[:, 1] < 50)).all())
        own.runs = dict(zip(map(tuple, places.tolist()), runs, strict=True))
        used = [*used, places[:, 0]]
    _require(all(((each >= 0) & (each < len(cells))).all() for each in used))
    _require({*cells["key"].tolist(), *buckets.known["key"].tolist()} <= keys.names.keys())
    _require(all(len(key) == len(config.input.group_by) for key in keys.names.values()))
    _require(
        abs(stored.next_interval) <= 1 << 62 and (cells["interval"] >= stored.next_interval).all()
    )
    _require(
        len(np.unique(cells[["interval", "key"]])) == len(cells) and (cells["count"] > 0).all()
    )
    _require((np.diff(buckets.known["key"]) > 0).all())
    return buckets


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError("its open buckets do not fit together")
