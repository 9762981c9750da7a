"""The Python interface: the command's pipeline, on data in memory."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, Self

import numpy as np

from onad_cli.config.load import Request, parse_config, plain_config
from onad_cli.core.errors import UsageError
from onad_cli.core.results import BAND_PARTS, Reason, Results
from onad_cli.core.templates import TEMPLATE, TEMPLATE_ID
from onad_cli.core.text import Text
from onad_cli.core.wanted import Wanted
from onad_cli.formats.events import event_lines
from onad_cli.numerics.arrays import Array, Flags, Floats
from onad_cli.run import feedback
from onad_cli.run.events import Block, Collector, End, Event, Scored, Tick
from onad_cli.run.in_memory import blocks_of
from onad_cli.run.loop import Loop
from onad_cli.run.training import fit_model
from onad_cli.state import key_choice
from onad_cli.state.model import Model
from onad_cli.state.store import Store, edited_model, read_model

_ARRAYS = attrgetter("score", "p", "anomaly", "alert", "drift")
ConfigSource = Mapping[str, Any] | str | os.PathLike[str] | None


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
    incident: list[str | None]
    severity: list[str | None]
    template_id: list[str | None]
    template: list[str | None]
    """With `template=True`; else empty."""
    buckets: list[dict[str, Any]]
    """With `every`: the buckets that have closed, which the other entries then stand for."""
    events: list[dict[str, Any]]
    """Those of `--only incidents`."""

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
        config: ConfigSource = None,
        *,
        band: bool = False,
        template: bool = False,
        **inputs: Any,
    ) -> None:
        self._wanted = Wanted(band=band, template=template, events=True)
        self._request = _request(config, inputs)
        self._use(Model.new(self._request))

    def _use(self, model: Model) -> None:
        self._model = model
        self._scored = Collector()
        self._live = Loop(model, _warn, [self._scored], wanted=self._wanted)
        self._frozen: Loop | None = None
        self._live_history: list[list[Array]] | None = None
        """Lags and open incidents as live calls left them, while frozen ones move the model's."""

    def _loop(self, frozen: bool) -> Loop:
        model = self._model
        if frozen and model.target:
            raise UsageError("the model adapts in its first call, which cannot be frozen")
        if frozen and not self._frozen:
            self._frozen = Loop(
                model.view(), _warn, [self._scored], frozen=True, wanted=self._wanted
            )
        if model.pipeline and frozen and self._live_history is None:
            self._live_history = model.copy_history()
        elif model.pipeline and not frozen and self._live_history is not None:
            model.restore_history(self._live_history)
            self._live_history = None
        return self._frozen if frozen and self._frozen else self._live

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        config: ConfigSource = None,
        *,
        band: bool = False,
        template: bool = False,
        adapt: bool = False,
        **inputs: Any,
    ) -> Self:
        """From a state file. `config` and keywords must agree with it, unless it is to `adapt`."""
        model = read_model(os.fspath(path))
        model.agree(_request(config, inputs), adapt)
        return cls._of(model, band=band, template=template)

    @classmethod
    def _of(cls, model: Model, **extras: bool) -> Self:
        scorer = cls(
            plain_config(model.target.merged() if model.target else model.config), **extras
        )
        scorer._use(model)
        return scorer

    @classmethod
    @contextmanager
    def editing(cls, path: str | os.PathLike[str], wait: float = 0.0) -> Iterator[Self]:
        """Load a state, and save it at the end of the block. It is locked all the while."""
        with edited_model(os.fspath(path), wait) as model:
            scorer = cls._of(model)
            yield scorer
            scorer._loop(frozen=False)

    def accept(self, data: Any, *, undo: bool = False) -> list[str]:
        """As `onad accept`, for events or records. Returns what has changed, in words."""
        self._loop(frozen=False)
        changed = feedback.accept(self._model, blocks_of(data, 1), "onad_", undo)
        return [each.in_words() for each in changed]

    def forget(self, **patterns: str) -> list[tuple[str, ...]]:
        """As `onad state forget`: `forget(host="web-*")`. Returns the keys that are gone."""
        if not patterns:
            raise UsageError("name the keys to forget, as in forget(host='web-1')")
        self._loop(frozen=False)
        values = {name: [str(value)] for name, value in patterns.items()}
        choice = key_choice.KeyChoice(values, self._model.config.input.group_by)
        gone = key_choice.forget(self._model, choice)
        self._use(self._model)
        return gone

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a state file, under the same lock as the command."""
        with Store(os.fspath(path)) as store, self._as_live_calls_left_it():
            store.save(self._model)

    @contextmanager
    def _as_live_calls_left_it(self) -> Iterator[None]:
        if self._live_history is None:
            yield
            return
        moved = self._model.copy_history()
        self._model.restore_history(self._live_history)
        try:
            yield
        finally:
            self._model.restore_history(moved)

    @property
    def config(self) -> dict[str, Any]:
        """With every field named, once 30 records or `fit` have resolved it."""
        return plain_config(self._model.config)

    def fit(self, data: Any) -> Self:
        """Forget all, and train on a whole data set, as `onad fit` does."""
        model = Model.new(self._request)
        fit_model(model, blocks_of(data, 1), _warn)
        if not model.pipeline:
            raise UsageError("there are no records to fit on")
        self._use(model)
        return self

    def process(self, data: Any, *, frozen: bool = False) -> Scores:
        """Score each record, then learn it. A `frozen` call changes nothing that is saved.

        `data` is a dict or an iterable of them, a numpy array with a row for each record (its
        fields are 1, 2, 3...), or a pandas or Arrow table.
        """
        counters = self._model.counters
        blocks = blocks_of(data, (counters.bucketed_records or counters.records) + 1)
        return self._scores(chain(map(Block, blocks), [End(is_whole=False)]), frozen)

    def flush(self, *, frozen: bool = False) -> Scores:
        """With `every`: close the open buckets, as the end of the command's input does."""
        return self._scores([End(is_whole=bool(self._model.config.buckets.every))], frozen)

    def tick(self, now: float) -> Scores:
        """With `every`: nothing more has come by this time, so close what is due."""
        return self._scores([Tick(now)], frozen=False)

    def _scores(self, events: Iterable[Event], frozen: bool) -> Scores:
        loop = self._loop(frozen)
        try:
            loop.run(events)
        finally:
            blocks = self._scored.drain()
        return _joined(blocks, self._wanted, bool(self._model.config.buckets.every))


def _joined(blocks: list[Scored], wanted: Wanted, are_buckets: bool) -> Scores:
    parts = [each.results for each in blocks if len(each.records)] or [Results.unscored(0)]
    arrays = _ARRAYS(parts[0])
    if len(parts) > 1:
        arrays = tuple(map(np.concatenate, zip(*map(_ARRAYS, parts), strict=True)))
    nothing: list[Any] = [None] * len(arrays[0])
    scores = Scores(*arrays, nothing, _bands(parts), nothing[:], nothing[:], [], [], [], [])  # type: ignore[call-arg]
    first = 0
    for records, results in blocks:
        for row, reasons in results.why.items():
            scores.why[first + row] = reasons
        for row, mark in results.marks.items():
            scores.incident[first + row], scores.severity[first + row] = mark
        first += len(records)
        if results.events:
            scores.events.extend(json.loads(bytes(e)) for e in event_lines(records, results.events))
        if are_buckets and len(records):
            scores.buckets.extend(map(json.loads, records.as_json().strings()))
        if wanted.template:
            for cells, name in ((scores.template_id, TEMPLATE_ID), (scores.template, TEMPLATE)):
                text = records.derived.get(name, Text.empty(len(records)))
                cells.extend(cell or None for cell in text.strings())
    return scores


def _request(config: ConfigSource, inputs: dict[str, Any]) -> Request:
    inputs = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in inputs.items()}
    if isinstance(inputs.get("measure"), str):
        inputs["measure"] = inputs["measure"].split(",")
    if isinstance(config, str | os.PathLike):
        return Request.named(os.fspath(config), inputs)
    return Request(None if config is None else parse_config(dict(config)), inputs)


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
