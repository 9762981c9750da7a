"""What transformers and detectors have in common."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np

from onad_cli.config.values import Names, Options, doc
from onad_cli.core.batch import Batch, Column, Kind, numeric
from onad_cli.core.errors import UsageError, listing, suggest
from onad_cli.core.limits import SCRATCH_VALUES
from onad_cli.core.names import matching
from onad_cli.core.text import Words
from onad_cli.core.tokens import Tokenizing, tokenize
from onad_cli.numerics.arrays import Bytes, Flags, Floats, Ints, any_of
from onad_cli.numerics.jit import named_kernel
from onad_cli.numerics.keyed import Keyed, Places
from onad_cli.numerics.zones import to_local
from onad_cli.stages.fence import Fence

NUMBERS: tuple[Kind, ...] = ("number",)
_KIND_WORDS = {"number": "numbers", "category": "categories", "text": "text", "tokens": "tokens"}


@dataclass(frozen=True)
class Mode:
    """What one pass over a batch is for."""

    transformers_learn: bool = True
    detectors_learn: bool = True
    warming: bool = False
    """The batch is the held warm-up rows of some keys, key after key."""
    fitting: bool = False
    """The batch is part of a whole data set: nothing is clipped or forgotten."""
    settled: Flags | None = None
    """In training, the rows that come late enough for their scores to be typical."""
    naming: bool = False
    """The columns are to be printed, so those whose names vary must say what they are."""

    @property
    def training(self) -> bool:
        return self.warming or self.fitting


LIVE = Mode()
FROZEN = Mode(transformers_learn=False, detectors_learn=False)


@dataclass(frozen=True)
class TrainingSet:
    """Rows that can be read any number of times: held warm-up rows, or the input of `fit`."""

    batches: Callable[[], Iterator[Batch]]
    slots: Ints
    mode: Mode


@dataclass(frozen=True)
class Context:
    """What a stage may know of the stream, besides its own columns."""

    fields: tuple[str, ...]
    time: str | None = None
    has_label: bool = False
    timezone: str = "UTC"
    message: str | None = None
    """The field whose values, as a category, are templates."""
    has_keys: bool = False
    is_ordered: bool = False
    """Whether the first records follow on from one another. Known only to `resolve`."""


class Rows(NamedTuple):
    """A batch as the kernel of a stage on numbers sees it."""

    slot: Ints
    time: Floats
    label: Floats
    values: Floats
    """The true values: transform and score these."""
    bounded: Floats
    """The values within the stage's fence: learn these."""
    learn: Flags
    learn_first: bool
    fitting: bool


class WordRows(NamedTuple):
    """One category or token column, as a kernel sees it."""

    slot: Ints
    label: Floats
    learn: Flags
    learn_first: bool
    fitting: bool
    column: int
    first: Ints
    stop: Ints
    hashes: Ints
    data: Bytes
    start: Ints
    end: Ints


def word_rows(rows: Rows, column: int, words: Words) -> WordRows:
    text, shared = words.text, (rows.slot, rows.label, rows.learn, rows.learn_first, rows.fitting)
    spans = (text.hashes(), text.data, text.start, text.end)
    return WordRows(*shared, column, words.first, words.stop, *spans)


def row_kernel(apply: Callable[..., None], learn: Callable[..., None]) -> Callable[..., None]:
    """The loop of a stage that learns: apply the model to a row, then learn the row."""

    def run(m: Any, rows: Rows, out: Any) -> None:
        for row in range(len(rows.slot)):
            slot = rows.slot[row]
            for phase in range(2):
                if (phase == 0) != rows.learn_first:
                    apply(m, slot, rows, row, out)
                elif rows.learn[row]:
                    learn(m, slot, rows, row)

    return named_kernel(run, apply)


class StageOptions(Options, frozen=True, kw_only=True):
    columns: Annotated[Names, doc("Names or globs. Default: all that it can take.")] = Names()


class Stage(Keyed):
    """Options, per-key arrays and a kernel. The class docstring is the stage's manual."""

    name: ClassVar[str]
    Options: ClassVar[type[StageOptions]] = StageOptions
    takes: ClassVar[tuple[Kind, ...]] = NUMBERS
    """The kinds of column that it picks by default."""
    also_takes: ClassVar[tuple[Kind, ...]] = ()
    """Further kinds that it accepts when a column is named, or when there is no other."""
    fenced: ClassVar[bool] = False
    """Whether it learns from numbers, and so needs `Rows.bounded`."""
    always_fenced: ClassVar[bool] = False
    """Whether it needs them in a frozen run too."""
    separable: ClassVar[bool] = False
    """Whether it learns each column by itself, so that `--adapt` can keep some and add others."""
    kernel: ClassVar[Callable[..., None]]

    def __init__(self, options: Any, columns: Sequence[Column], context: Context) -> None:
        super().__init__()
        self.options = options
        self.context = context
        self.inputs = list(columns)
        self.taken = self.choose()
        self.width = len(numeric(self.taken))
        self.uses_time = self.uses_label = False
        self.tokenizing = Tokenizing()
        self.memory = math.inf
        """Roughly how many records it takes to forget one."""
        position = {column.name: at for at, column in enumerate(numeric(columns))}
        self.taken_at = np.array([position[c.name] for c in numeric(self.taken)], np.int64)
        self._takes_all = self.taken_at.tolist() == list(range(len(position)))
        self.fence = self.adopt("fence", Fence(self.width)) if self.fenced else None
        self.setup()

    @classmethod
    def patterns(cls, options: Any) -> Sequence[str]:
        """The column names in its options. A field that is named is read, whatever it holds."""
        return tuple(options.columns)

    @classmethod
    def resolve(cls, choice: Any, columns: Sequence[Column], context: Context) -> Any:
        """The stage and options to store for these columns; only `auto` changes them."""
        return choice

    def sources(self) -> set[str]:
        """The input fields that it depends on."""
        return {name for column in self.taken for name in column.sources}

    def setup(self) -> None:
        """Declare the arrays, now that options and columns are known."""

    def summary(self, slot: int) -> dict[str, dict[str, Any]]:
        """What it has learned for one key: figures by column name."""
        return {}

    def describe(self, slot: int) -> dict[str, str]:
        """The same in words, where figures alone would say little."""
        return {}

    def inherit(self, old: Self, places: Places) -> None:
        """With `separable`: take over what one of the same options knows of some columns."""
        self.copy_from(old, places)

    def finish(self, training: TrainingSet) -> None:
        """Called when its pass over a training set is over."""

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.name}: {problem}")

    def scratch(self, *shape: int, dtype: Any = np.float64) -> Any:
        """Working space for a kernel, or room for its constants."""
        if math.prod(shape) > SCRATCH_VALUES:
            size = f"{math.prod(shape):,} values of working space"
            raise self.error(f"these options need {size}; the limit is {SCRATCH_VALUES:,}")
        return np.zeros(shape, dtype)

    def require_time(self) -> None:
        if not self.context.time:
            raise self.error("needs each record's time: name the field with --time or input.time")
        self.uses_time = True

    def require_label(self) -> None:
        if not self.context.has_label:
            raise self.error("needs a label: name the field with --label or input.label")
        self.uses_label = True

    def choose(self) -> list[Column]:
        return self.select(self.options.columns)

    def select(self, patterns: Sequence[str]) -> list[Column]:
        wanted = " or ".join(_KIND_WORDS[kind] for kind in self.takes)
        by_name = {column.name: column for column in self.inputs}
        if not patterns:
            for kinds in (self.takes, *((kind,) for kind in self.also_takes)):
                if chosen := [column for column in self.inputs if column.kind in kinds]:
                    return chosen
            found = listing(f"{c.name} ({c.kind})" for c in self.inputs)
            raise self.error(f"takes {wanted}, but its columns are: {found}")
        picked: dict[str, Column] = {}
        names = list(by_name)
        for pattern in patterns:
            matches = [by_name[name] for name in matching(pattern, names)]
            if not matches:
                hint = suggest(pattern, by_name, "columns")
                raise self.error(f"no column matches '{pattern}' {hint}")
            usable = [c for c in matches if c.kind in self.takes + self.also_takes]
            if not usable:
                held = _KIND_WORDS[matches[0].kind]
                raise self.error(f"takes {wanted}, but column '{matches[0].name}' holds {held}")
            picked |= {column.name: column for column in usable}
        return list(picked.values())

    def numbers(self, batch: Batch) -> Floats:
        return batch.values if self._takes_all else batch.values.take(self.taken_at, axis=1)

    def local_times(self, batch: Batch, zone: str | None = None) -> Floats:
        """On the clock of this zone, or else the input's. NaN for a stage that uses no time."""
        if not self.uses_time:
            return np.full(len(batch), np.nan)
        return to_local(batch.time, zone or self.context.timezone)

    def rows(self, batch: Batch, learn: Flags, mode: Mode, learn_first: bool = False) -> Rows:
        values = bounded = self.numbers(batch)
        if self.fence and (self.always_fenced or any_of(learn)):
            if mode.warming and any_of(learn):
                self.fence.start(batch.slot, values)
            bounded = self.fence.bound(batch.slot, values, learn, mode.fitting)
        return Rows(
            batch.slot, batch.time, batch.label, values, bounded, learn, learn_first, mode.fitting
        )

    def words(self, batch: Batch, column: Column) -> Words:
        """A category is one word. A stage that takes tokens gets the words of a text."""
        if column.kind == "tokens":
            return batch.tokens[column.name]
        if "tokens" in self.takes and (column.kind == "text" or "category" not in self.takes):
            return tokenize(batch.texts[column.name], self.tokenizing)
        return Words.whole(batch.texts[column.name])

    def word_rows(self, batch: Batch, rows: Rows) -> Iterator[WordRows]:
        for position, column in enumerate(self.taken):
            yield word_rows(rows, position, self.words(batch, column))

    def by_column(self, **figures: Any) -> dict[str, dict[str, Any]]:
        """Turn arrays with an entry for each column that it takes into a `summary`."""
        lists = {name: np.asarray(values).tolist() for name, values in figures.items()}
        return {
            column.name: {name: values[at] for name, values in lists.items()}
            for at, column in enumerate(self.taken)
        }
