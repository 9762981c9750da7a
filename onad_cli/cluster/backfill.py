"""The client's side of a backfill. It holds the models, and none of the records."""

import contextlib
import dataclasses
import logging
import os
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onad_cli.cluster.one_part import mark_as_read
from onad_cli.cluster.score import Done, Job, Part, score_part
from onad_cli.cluster.split import Piece, Split, part_of, split_file
from onad_cli.core.errors import OnadError, UsageError
from onad_cli.core.limits import LATE_FIELDS
from onad_cli.core.memory import keep_freed_memory
from onad_cli.core.text import Text, key_hashes
from onad_cli.engine.late import KINDS
from onad_cli.engine.pipeline import Pipeline
from onad_cli.formats.records import Reject
from onad_cli.numerics import lanes
from onad_cli.numerics.arrays import Ints
from onad_cli.state import document
from onad_cli.state.last_time import LastTime
from onad_cli.state.model import Model
from onad_cli.state.store import read_model
from onad_cli.steps.templates.known import KnownTemplates

_PARTS_PER_THREAD = 2
_CONNECT_SECONDS = 15


@contextlib.contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    try:
        import dask
        import distributed
    except ImportError:
        way = "install onad with its extra `cluster`, as in: pip install '.[cluster]'"
        raise UsageError(f"backfill needs dask.distributed: {way}") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with contextlib.ExitStack() as stack:
        # The profiler interrupts each task a hundred times a second, for a dashboard that is off.
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
        cluster = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers or lanes.COUNT,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
                env={"ONAD_THREADS": "1"},
            )
        )
        try:
            client = stack.enter_context(distributed.Client(cluster, timeout=_CONNECT_SECONDS))
            client.wait_for_workers(1, timeout=4 * _CONNECT_SECONDS)
            if not scheduler:
                client.run(keep_freed_memory)
        except (OSError, ValueError) as error:
            raise OnadError(f"cannot use the scheduler {scheduler}: {error}") from None
        try:
            yield client
        except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
            raise OnadError(f"the cluster gave up: {str(error).splitlines()[0]}") from None


class Backfill:
    def __init__(self, client: Any, model: Model, job: Job) -> None:
        assert model.pipeline
        self._client, self._model, self._pipeline, self._job = client, model, model.pipeline, job

    def _map(self, task: Callable[..., Any], arguments: list[tuple[Any, ...]]) -> list[Any]:
        # Bound beforehand, since dask would look for task keys inside plain arguments.
        futures = [self._client.submit(partial(task, *each), pure=False) for each in arguments]
        return list(self._client.gather(futures))

    def split(self, files: list[str], parts: int | None) -> None:
        self._count = parts or _PARTS_PER_THREAD * sum(self._client.nthreads().values())
        self._files, shared = files, (self._job.settings, self._count, self._job.work)
        self._splits: list[Split] = self._map(
            split_file, [(os.path.abspath(n), n, *shared) for n in files]
        )

    @property
    def is_converted(self) -> bool:
        return any(split.is_converted for split in self._splits)

    def rejects(self) -> Iterator[tuple[str, list[Reject]]]:
        for name, split in zip(self._files, self._splits, strict=True):
            with split.bad.open("rb") if split.bad else contextlib.nullcontext() as file:
                while file and file.peek(1):
                    yield name, pickle.load(file)

    def _parts(self) -> Iterator[tuple[list[Piece], Piece | None, Path]]:
        """Each part's pieces in the order of the files, its lead-in, and its model."""
        if not self._pipeline.keys.grouped:
            path, before = self._write_model(0, self._model), None
            for pieces in (each for split in self._splits for each in split.pieces.values()):
                yield pieces, before, path
                before = pieces[-1]
            return
        owners = {id(each): self._owners(each) for each in self._model.pipelines}
        self._touched = []
        for number in range(self._count):
            if pieces := [p for split in self._splits for p in split.pieces.get(number, [])]:
                self._touched.append(number)
                part = dataclasses.replace(self._model)
                part.keep_keys(lambda each, number=number: owners[id(each)] == number)  # type: ignore[misc]
                yield pieces, None, self._write_model(number, part)

    def _owners(self, pipeline: Pipeline) -> Ints:
        """The part of each slot. A late field goes with its key."""
        columns = pipeline.keys.names.T[: len(self._model.config.input.group_by)]
        return part_of(key_hashes(tuple(map(Text.of, columns))), self._count)

    def _write_model(self, number: int, model: Model) -> Path:
        path = self._job.work / f"model-{number}"
        path.write_bytes(document.dumps(dataclasses.replace(model, cursors=[], unsent=[])))
        return path

    def score(self, name_of: Callable[[int], Path]) -> list[str]:
        """Write the parts, bring the model up to date, and return what the workers had to say."""
        parts = [Part(*each, name_of(number)) for number, each in enumerate(self._parts())]
        done: list[Done] = self._map(score_part, [(part, self._job) for part in parts])
        for each in done:
            self._model.counters += each.counters
        if not self._job.frozen:
            self._gather(done)
        return list(dict.fromkeys(notice for each in done for notice in each.notices))

    def _gather(self, done: list[Done]) -> None:
        model, parts = self._model, [read_model(each.model) for each in done]
        model.keep_keys(lambda each: ~np.isin(self._owners(each), self._touched))
        for theirs in parts:
            model.last_time = LastTime(
                float(np.fmax(model.last_time.read(), theirs.last_time.read()))
            )
            model.other_fields = list(dict.fromkeys(model.other_fields + theirs.other_fields))
            model.late_fields |= theirs.late_fields
        if learned := [each.templates for each in parts if each.templates]:
            before = (
                KnownTemplates(learned[0].field) if model.templates is None else model.templates
            )
            model.templates = before.joined(learned)
        model.late_fields = dict.fromkeys(list(model.late_fields)[:LATE_FIELDS])
        model.pipeline = _joined([each.pipeline for each in (model, *parts) if each.pipeline])
        for kind in KINDS:
            if own := [each.late[kind] for each in (model, *parts) if kind in each.late]:
                model.late[kind] = _joined(own)
        ends = zip(map(os.path.abspath, self._files), self._splits, strict=True)
        mark_as_read(model, {path: split.end for path, split in ends if split.end})


def _joined(pipelines: list[Pipeline]) -> Pipeline:
    return Pipeline.joined(pipelines[0].config, [(p, np.arange(len(p.keys))) for p in pipelines])
