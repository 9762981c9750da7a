"""Everything that a state file holds: settings, what was learned, and how far input was read."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from onad_cli.alerting.relevance import Acceptance
from onad_cli.config.agreement import (
    as_now_asked,
    reconcile,
    require_agreement,
    require_free_label,
    shaping_keys,
    to_remember,
)
from onad_cli.config.load import Request
from onad_cli.config.settings import Config, Threshold
from onad_cli.core.batch import Kind
from onad_cli.core.errors import UsageError
from onad_cli.core.incident import Event
from onad_cli.core.keys import Key
from onad_cli.core.templates import TEMPLATE_ID
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.engine.late import KINDS, as_series, for_its_key, in_force
from onad_cli.engine.pipeline import Pipeline
from onad_cli.fields.measures import require_interval
from onad_cli.files.cursor import Cursor
from onad_cli.formats.records import Flat
from onad_cli.numerics.arrays import Array, Flags, Ints
from onad_cli.state.counters import Counters
from onad_cli.state.last_time import LastTime
from onad_cli.steps.buckets.open import OpenBuckets
from onad_cli.steps.templates.known import KnownTemplates


@dataclass
class Model:
    config: Config
    """As asked for, until the first records resolve it. Its threshold is the one in force."""
    request: Request
    """What the model was made with."""
    pipeline: Pipeline | None = None
    first_records: list[Flat] = field(default_factory=list)
    """Those that have come so far, while there are too few to resolve the config."""
    other_fields: list[str] = field(default_factory=list)
    """Fields that are known and not used, so that a new one can be told from them."""
    featureless: int = 0
    """How many records in a row, up to the last, have had none of the features."""
    counters: Counters = field(default_factory=Counters)
    cursors: list[Cursor] = field(default_factory=list)
    tuning: dict[str, Any] = field(default_factory=dict)
    """How the threshold was chosen, if from data."""
    accepted: list[Acceptance] = field(default_factory=list)
    unsent: list[Event] = field(default_factory=list)
    """The ends of incidents that a command has caused, for the next run to print."""
    last_time: LastTime = field(default_factory=LastTime)
    late: dict[Kind, Pipeline] = field(default_factory=dict)
    """For the fields that a key has no column for."""
    late_fields: dict[str, None] = field(default_factory=dict)
    templates: KnownTemplates | None = None
    buckets: OpenBuckets | None = None
    target: Request | None = None
    """What it is to be adapted to, once this run's first records have come. It is not saved."""

    @classmethod
    def new(cls, request: Request) -> "Model":
        require_interval(request.merged().buckets)
        return cls(request.merged(), to_remember(request))

    def trial(self) -> "Model":
        """One to try the config on."""
        return Model(self.config, self.request, templates=self.templates)

    def uses_templates(self, wanted: Wanted = SCORES) -> bool:
        """Until the config is resolved, it may turn out to."""
        is_used = self.config.input.message or TEMPLATE_ID in self.config.input.group_by
        return bool(is_used or wanted.template or not self.pipeline)

    def view(self) -> "Model":
        """For frozen calls. It shares what was learned, and keeps counts of its own."""
        return dataclasses.replace(
            self, counters=Counters(), other_fields=list(self.other_fields), last_time=LastTime()
        )

    @property
    def pipelines(self) -> list[Pipeline]:
        late = [self.late[kind] for kind in KINDS if kind in self.late]
        return [self.pipeline, *late] if self.pipeline else []

    @property
    def size(self) -> int:
        """In bytes of memory."""
        return sum(len(each.keys) * each.key_bytes for each in self.pipelines)

    def share_budget(self) -> None:
        """Let each pipeline have the room that the others have left."""
        limits = self.config.limits
        room = max(limits.budget - self.size, 0)
        for each in self.pipelines:
            each.keys.most = max(min(limits.keys, len(each.keys) + room // each.key_bytes), 1)

    def keys(self) -> list[Key]:
        """First those of the main pipeline's slots, then those that have only late fields."""
        late = (key[:-1] for each in self.pipelines[1:] for key in each.keys.all())
        return list(dict.fromkeys([*(self.pipeline.keys.all() if self.pipeline else ()), *late]))

    def end_incidents(self, pipeline: Pipeline, slots: Ints) -> None:
        slots = slots[pipeline.incidents.which_open(slots)]
        ends = pipeline.incidents.end(slots, np.full(len(slots), self.last_time.read()))
        self.unsent += map(for_its_key, ends)

    def keep_keys(self, stays: Callable[[Pipeline], Flags]) -> None:
        """Drop the other slots of each pipeline."""
        assert self.pipeline
        kept = [Pipeline.joined(p.config, [(p, np.flatnonzero(stays(p)))]) for p in self.pipelines]
        kinds = [kind for kind in KINDS if kind in self.late]
        self.pipeline, self.late = kept[0], dict(zip(kinds, kept[1:], strict=True))
        self.configure()

    def copy_history(self) -> list[list[Array]]:
        """All that a frozen run moves."""
        return [each.copy_history(len(each.keys)) for each in self.pipelines]

    def restore_history(self, copies: list[list[Array]]) -> None:
        for each, own in zip(self.pipelines, copies, strict=True):
            each.restore_history(own)

    def require_trained(self) -> None:
        if not self.pipeline:
            way = "make one with `onad fit --state FILE`"
            raise UsageError(f"--frozen needs a trained model: {way}")

    def agree(self, request: Request, adapt: bool = False) -> None:
        """Take over what may change between runs. Raises UsageError if the rest disagrees."""
        pipeline = self.pipeline
        has_buckets = bool(self.config.buckets.every)
        uses_time = has_buckets or not pipeline or any(stage.uses_time for stage in pipeline.stages)
        fixed = shaping_keys(uses_time, bool(pipeline and pipeline.uses_label))
        if adapt:
            self.target = as_now_asked(self.request, request)
        else:
            require_agreement(self.config, self.request, request, fixed)
        before = self.config.threshold
        self.config, self.request = reconcile(self.config, self.request, request, fixed)
        if self.config.threshold is not before:
            self.tuning = {}
        if self.buckets and self.config.input.label != self.buckets.config.input.label:
            self.buckets.relabel(self.config)
        if not adapt:
            require_free_label(self.config.input)
            self.configure()

    def configure(self) -> None:
        """Tell the pipeline of a new threshold, new limits or new acceptances."""
        if self.pipeline:
            self.pipeline.reconfigure(self.config, self.accepted)
        for each in self.late.values():
            each.reconfigure(in_force(each.config, self.config), as_series(self.accepted))

    def set_threshold(self, threshold: Threshold, tuning: dict[str, Any]) -> None:
        self.config, self.tuning = replace(self.config, threshold=threshold), tuning
        self.configure()
