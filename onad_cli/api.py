"""The Python interface: the command's pipeline, on data in memory."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np

from onad_cli.config.load import Request, parse_config, plain_config
from onad_cli.core.errors import UsageError
from onad_cli.core.results import BAND_PARTS, Reason, Results
from onad_cli.core.wanted import Wanted
from onad_cli.formats.columnar import matrix_records, object_records
from onad_cli.formats.object_columns import OversizedError
from onad_cli.formats.records import Records
from onad_cli.numerics.arrays import Array, Flags, Floats
from onad_cli.run.events import Block, Collector, End
from onad_cli.run.loop import Loop
from onad_cli.run.training import fit_model
from onad_cli.state.counters import Counters
from onad_cli.state.model import Model
from onad_cli.state.store import Store, read_model

_SOURCE = "data"
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Scores:
    """An entry for each record. `score` and `p` are NaN where the command prints null."""

    score: Floats
    p: Floats
    anomaly: Flags
    alert: Flags
    drift: Flags
    why: list[list[Reason] | None]
    band: dict[str, dict[str, Floats]]
    """With `band=True`: for each numeric feature, its `expected`, `low` and `high`."""

    def __len__(self) -> int:
        return len(self.score)

    def columns(self, prefix: str = "onad_") -> dict[str, Any]:
        """The command's five fields, as for `frame.assign(**scores.columns())`."""
        return {prefix + n: getattr(self, n) for n in ("score", "p", "anomaly", "alert", "why")}


class Scorer:
    """A model that scores records and learns from them. Use one from one thread at a time.

    `config` is a mapping, a file, or the name of a shipped config. Keywords override its `input`
    section, as the command's flags do: `Scorer(group_by="host")`.
    """

    def __init__(
        self,
        config: Mapping[str, Any] | str | os.PathLike[str] | None = None,
        *,
        band: bool = False,
        **inputs: Any,
    ) -> None:
        self._wanted = Wanted(band=band)
        if isinstance(config, str | os.PathLike):
            self._request = Request.named(os.fspath(config), inputs)
        else:
            self._request = Request(parse_config(dict(config or {})), inputs)
        self._use(Model.new(self._request))

    def _use(self, model: Model) -> None:
        self._model = model
        self._scored = Collector()
        self._live = Loop(model, _warn, [self._scored], wanted=self._wanted)
        self._frozen: Loop | None = None
        self._live_history: list[Array] | None = None
        """Lags and open incidents as live calls left them, while frozen ones move the model's."""

    def _loop(self, frozen: bool) -> Loop:
        model = self._model
        if frozen and not self._frozen:
            # It shares what was learned, and keeps counts of its own.
            view = replace(model, counters=Counters(), other_fields=list(model.other_fields))
            self._frozen = Loop(view, _warn, [self._scored], frozen=True, wanted=self._wanted)
        if model.pipeline and frozen and self._live_history is None:
            self._live_history = model.pipeline.copy_history()
        elif model.pipeline and not frozen and self._live_history is not None:
            model.pipeline.restore_history(self._live_history)
            self._live_history = None
        return self._frozen if frozen and self._frozen else self._live

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, band: bool = False) -> Self:
        """From a state file, whether the command or `save` wrote it."""
        model = read_model(os.fspath(path))
        scorer = cls(plain_config(model.config), band=band)
        scorer._use(model)
        return scorer

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a state file, under the same lock as the command."""
        with Store(os.fspath(path)) as store, self._as_live_calls_left_it():
            store.save(self._model)

    @contextmanager
    def _as_live_calls_left_it(self) -> Iterator[None]:
        pipeline = self._model.pipeline
        if not pipeline or self._live_history is None:
            yield
            return
        moved = pipeline.copy_history()
        pipeline.restore_history(self._live_history)
        try:
            yield
        finally:
            pipeline.restore_history(moved)

    @property
    def config(self) -> dict[str, Any]:
        """With every field named, once 30 records or `fit` have resolved it."""
        return plain_config(self._model.config)

    def fit(self, data: Any) -> Self:
        """Forget all, and train on a whole data set, as `onad fit` does."""
        model = Model.new(self._request)
        fit_model(model, _blocks(data, 1), _warn)
        if not model.pipeline:
            raise UsageError("there are no records to fit on")
        self._use(model)
        return self

    def process(self, data: Any, *, frozen: bool = False) -> Scores:
        """Score each record, then learn it. A `frozen` call changes nothing that is saved.

        `data` is a dict or an iterable of them, a numpy array with a row for each record (its
        fields are 1, 2, 3...), or a pandas or Arrow table.
        """
        loop = self._loop(frozen)
        try:
            loop.run(map(Block, _blocks(data, self._model.counters.records + 1)))
            loop.feed(End(is_whole=False))
        finally:
            parts = [each.results for each in self._scored.drain()] or [Results.unscored(0)]
        why: list[list[Reason] | None] = []
        for part in parts:
            first = len(why)
            why += [None] * len(part.score)
            for row, reasons in part.why.items():
                why[first + row] = reasons
        names = ("score", "p", "anomaly", "alert", "drift")
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Scores(**arrays, why=why, band=_bands(parts))


def _bands(parts: list[Results]) -> dict[str, dict[str, Floats]]:
    fields = parts[-1].band_fields
    if not fields:
        return {}
    bands = np.concatenate([part.band_of(fields, part.rows(None)) for part in parts])
    return {
        name: dict(zip(BAND_PARTS, bands[:, at].T, strict=True)) for at, name in enumerate(fields)
    }


def _warn(message: str) -> None:
    warnings.warn(f"onad: {message}", stacklevel=2)


def _blocks(data: Any, line: int) -> Iterator[Records]:
    if isinstance(data, np.ndarray):
        if data.ndim not in (1, 2) or data.dtype.kind not in "biuf":
            raise UsageError("an array must hold numbers, with a row for each record")
        matrix = data[:, None] if data.ndim == 1 else data
        if len(matrix) and not matrix.shape[1]:
            raise UsageError("the array has no columns")
        if type(matrix) is not np.ndarray:
            matrix = np.asarray(np.ma.filled(matrix.astype(float), np.nan))
        for first in range(0, len(matrix), 4 * _BLOCK_ROWS):
            yield matrix_records(matrix[first : first + 4 * _BLOCK_ROWS], _SOURCE, line + first)
    elif hasattr(data, "__arrow_c_stream__"):
        from onad_cli.formats.parquet.reader import table_records

        table = _arrow_table(data)
        for first in range(0, table.num_rows, 4 * _BLOCK_ROWS):
            yield table_records(table.slice(first, 4 * _BLOCK_ROWS), _SOURCE, line + first)
    else:
        rows = iter([data] if isinstance(data, Mapping) else data)
        while block := list(islice(rows, _BLOCK_ROWS)):
            try:
                yield object_records(_plain_rows(block), _SOURCE, line)
            except OversizedError as error:
                row, cause = min(error.causes.items())
                raise UsageError(f"record {line + row}: {cause}") from None
            line += len(block)


def _plain_rows(rows: list[Any]) -> list[Any]:
    if set(map(type, rows)) <= {dict, list}:
        return rows
    if any(isinstance(row, str | bytes) for row in rows):
        raise UsageError("a record must be a dict, a list or a number, not text")
    return [
        dict(row)
        if isinstance(row, Mapping)
        else list(row)
        if isinstance(row, Sequence | np.ndarray)
        else [row]
        for row in rows
    ]


def _arrow_table(data: Any) -> Any:
    import pyarrow as pa

    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
            # An index of times is the time field; any other is not a field.
            frame = pandas.DataFrame(data)
            return pa.Table.from_pandas(frame, preserve_index=frame.index.dtype.kind == "M")
        return pa.table(data)
    except (pa.ArrowException, ValueError) as error:
        raise UsageError(f"cannot read the table: {error}") from None
