"""State as named arrays whose first axis is a key's slot.

Growth, reset, saving and checking are written here once, for everything that remembers anything.
"""

import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from onad_cli.numerics import lanes
from onad_cli.numerics.arrays import Array, Selection

_LARGEST_COUNT = 1 << 62
_TEXT_BYTES = 64
Part = TypeVar("Part", bound="Keyed")


@functools.cache
def _record_dtype(fields: tuple[str, ...], kind: Any) -> np.dtype[Any]:
    """One object for all, which a kernel's entry knows at a glance."""
    return np.dtype([(name, kind) for name in fields], align=True)


@dataclass(frozen=True)
class PerKey:
    """The declaration of one array."""

    shape: tuple[int, ...]
    dtype: Any
    fill: Any
    history: bool = False
    """Recent records rather than something learned: it keeps moving in a frozen run."""
    bounds: tuple[float, float] | None = None
    """Kernels check no index, so a loaded array must lie within these, both included."""
    has_gaps: bool = False
    """Whether it may hold NaN, though it does not start so."""
    fields: tuple[str, ...] = ()
    """Names for its last axis, by which a kernel reads it: `state[slot].level`."""

    def for_kernel(self, array: Array) -> Array:
        return array.view(self.record)[..., 0] if self.fields else array

    @property
    def record(self) -> np.dtype[Any]:
        return _record_dtype(self.fields, self.dtype)

    def for_columns(self, width: int) -> "PerKey":
        return replace(self, shape=(width, *self.shape))

    @property
    def size(self) -> int:
        item = _TEXT_BYTES if self.dtype is object else np.dtype(self.dtype).itemsize
        return math.prod(self.shape) * item


def floats(*shape: int, fill: float = 0.0, history: bool = False, gaps: bool = False) -> PerKey:
    return PerKey(shape, np.float64, fill, history, has_gaps=gaps or history)


def named(*shape: int, fields: str, history: bool = False) -> PerKey:
    """Floats that start at 0, and go by the names in `fields`."""
    names = tuple(fields.split())
    return PerKey((*shape, len(names)), np.float64, 0.0, history, has_gaps=history, fields=names)


def reals(*shape: int) -> PerKey:
    """Floats that are never missing or infinite."""
    return PerKey(shape, np.float64, 0.0, False, (-sys.float_info.max, sys.float_info.max))


def amounts(*shape: int, fill: float = 0.0, history: bool = False) -> PerKey:
    """Floats that are never negative or missing, such as variances and weights."""
    return PerKey(shape, np.float64, fill, history, (0, math.inf))


def counts(*shape: int, most: int = _LARGEST_COUNT, fill: int = 0, history: bool = False) -> PerKey:
    return PerKey(shape, np.int64, fill, history, (0, most))


def singles(*shape: int, fill: float = 0.0) -> PerKey:
    """Half the memory and twice the vector speed, for values near a scale of one."""
    return PerKey(shape, np.float32, fill)


def indexes(*shape: int, below: int) -> PerKey:
    return PerKey(shape, np.uint16 if below <= 1 << 16 else np.uint32, 0, False, (0, below - 1))


def strings(*shape: int, history: bool = False) -> PerKey:
    return PerKey(shape, object, "", history)


class Places(NamedTuple):
    """Where the columns that two owners have in common stand in each, and how many each has."""

    ours: list[int]
    theirs: list[int]
    widths: tuple[int, int]

    @classmethod
    def of(cls, ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> "Places":
        place = {name: at for at, name in enumerate(theirs)}
        common = [at for at, name in enumerate(ours) if name in place]
        return cls(common, [place[ours[at]] for at in common], (len(ours), len(theirs)))


class Keyed:
    """An owner of per-key arrays, and of parts that own more."""

    def __init__(self) -> None:
        self.layout: dict[str, PerKey] = {}
        self.arrays: dict[str, Array] = {}
        self.parts: dict[str, Keyed] = {}
        self._models: dict[int, Any] = {}
        self._pack: Callable[..., Any] | None = None
        self._constants: dict[str, Any] = {}

    def keep(self, **layout: PerKey) -> None:
        self.layout |= layout

    def declare(self, pack: Callable[..., Any], **fields: Any) -> None:
        """Say what the kernel takes as `self.model`: per-key arrays, parts, settings, scratch."""
        self._pack = pack
        self.keep(**{name: f for name, f in fields.items() if isinstance(f, PerKey)})
        self._constants = {name: f for name, f in fields.items() if not isinstance(f, PerKey)}

    def adopt(self, name: str, part: Part) -> Part:
        self.parts[name] = part
        return part

    def walk(self, path: str = "") -> Iterator[tuple[str, "Keyed"]]:
        yield path, self
        for name, part in self.parts.items():
            yield from part.walk(f"{path}/{name}" if path else name)

    def bytes_per_key(self) -> int:
        own = sum(spec.size for spec in self.layout.values())
        return own + sum(part.bytes_per_key() for part in self.parts.values())

    def grow(self, slots: int) -> None:
        """Make room. New slots take no memory until `reset` prepares them."""
        for name, spec in self.layout.items():
            grown = np.zeros((slots, *spec.shape), spec.dtype)
            if name in self.arrays:
                grown[: len(self.arrays[name])] = self.arrays[name]
            self.arrays[name] = grown
        for part in self.parts.values():
            part.grow(slots)
        self._models = {}

    @property
    def model(self) -> Any:
        """What `declare` described. Each lane has the same state, and scratch space of its own."""
        lane = lanes.current()
        if lane not in self._models and self._pack:
            names = getattr(self._pack, "_fields", ())
            fields = {n: self.layout[n].for_kernel(a) for n, a in self.arrays.items() if n in names}
            for name, value in self._constants.items():
                is_scratch = lane and isinstance(value, np.ndarray)
                fields[name] = (
                    value.model
                    if isinstance(value, Keyed)
                    else value.copy()
                    if is_scratch
                    else value
                )
            self._models[lane] = self._pack(**fields)
        return self._models.get(lane)

    def clear(self, slots: Selection, only_history: bool = False) -> None:
        """Put this owner's arrays, but not its parts', back as they started."""
        for name, spec in self.layout.items():
            if spec.history or not only_history:
                self.arrays[name][slots] = spec.fill

    def reset(self, slots: Selection) -> None:
        for _, owner in self.walk():
            owner.clear(slots)

    def copy_slots(self, slots: Selection, other: "Keyed", its_slots: Selection) -> None:
        """Take over state from an owner of the same layout."""
        for (_, ours), (_, theirs) in zip(self.walk(), other.walk(), strict=True):
            for name in ours.layout:
                ours.arrays[name][slots] = theirs.arrays[name][its_slots]

    def copy_from(self, other: "Keyed", places: Places | None = None) -> None:
        """Take over what fits from an owner of the same keys. Its columns may be at other `places`,
        in each array that has one entry for each."""
        theirs = dict(other.walk())
        for path, owner in self.walk():
            for name, source in theirs[path].arrays.items() if path in theirs else ():
                target, source = owner.arrays[name], source[: len(owner.arrays[name])]
                if places and target.shape[1:2] + source.shape[1:2] == places.widths:
                    target[:, places.ours] = source[:, places.theirs]
                elif target.shape == source.shape:
                    target[...] = source

    def _history(self) -> Iterator[Array]:
        for _, owner in self.walk():
            yield from (owner.arrays[name] for name, spec in owner.layout.items() if spec.history)

    def copy_history(self, keys: int) -> list[Array]:
        """All that a frozen run moves."""
        return [array[:keys].copy() for array in self._history()]

    def restore_history(self, copies: list[Array]) -> None:
        for array, copy in zip(self._history(), copies, strict=True):
            array[: len(copy)] = copy

    def rewind(self, slots: Selection) -> None:
        """Forget recent history, to read the same records again from their start."""
        self.clear(slots, only_history=True)
        for part in self.parts.values():
            part.rewind(slots)
