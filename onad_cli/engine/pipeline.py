"""Stages in a row: a batch in, results out. It knows no file, flag or terminal."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from onad_cli.alerting.explanation import Explainer
from onad_cli.alerting.incidents import Incidents, TimesOf
from onad_cli.alerting.relevance import Acceptance
from onad_cli.alerting.rising_shares import RisingShares
from onad_cli.alerting.storm import BY_KEY, BY_METRIC
from onad_cli.config.settings import Config
from onad_cli.core.batch import UNWATCHED, Batch, numeric
from onad_cli.core.errors import UsageError, suggest
from onad_cli.core.incident import RowEvent
from onad_cli.core.keys import FIELD_PART
from onad_cli.core.limits import WARM_UP
from onad_cli.core.names import matching
from onad_cli.core.results import BAND_PARTS, Results
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.engine.idle import IDLE
from onad_cli.engine.judge import Judge
from onad_cli.engine.key_table import UNKNOWN
from onad_cli.engine.keys import Keys
from onad_cli.engine.meters import Meters
from onad_cli.engine.muting import Muting
from onad_cli.engine.peer_judge import PeerJudge
from onad_cli.engine.threads import KeyThreads
from onad_cli.engine.warm_up import WarmUp
from onad_cli.formats.registry import samples_keyed_by
from onad_cli.numerics import compiling
from onad_cli.numerics.arrays import Flags, Ints, all_of, any_of
from onad_cli.numerics.counting import count_up
from onad_cli.numerics.keyed import Keyed
from onad_cli.stages.chain import Chain
from onad_cli.stages.columns import context_of, input_columns
from onad_cli.stages.stage import FROZEN, LIVE, Mode, Stage, TrainingSet
from onad_cli.stages.transformer import Transformer

_BATCH_CELLS = 400_000
_MOST_UNSETTLED = 256
_TRAINING = Mode(transformers_learn=False)


class Pipeline(Keyed):
    """Built from a resolved config. Without `scores`, it only transforms."""

    def __init__(self, config: Config, scores: bool = True) -> None:
        super().__init__()
        self.columns = input_columns(config.input)
        self.numbers = tuple(column.name for column in numeric(self.columns))
        self._has_peers = scores and config.buckets.peers
        detector = config.detector if scores and not self._has_peers else IDLE
        self.chain = Chain(config.transformers, detector, self.columns, context_of(config.input))
        self.stages = [owner for _, owner in self.chain.walk() if isinstance(owner, Stage)]
        self.lookahead = next((t for t in self.chain.transformers[:1] if t.lookahead), None)
        for stage in self.stages:
            if isinstance(stage, Transformer) and stage.lookahead and stage is not self.lookahead:
                raise stage.error("backward and linear must come first among the transformers")
        self._warms_up = scores or any(stage.learns for stage in self.chain.transformers)
        self.keys = self.adopt("keys", Keys(self, config.input.group_by))
        self.warm_up = self.adopt("warm_up", WarmUp(self.columns, self.lookahead is not None))
        self.parts |= self.chain.parts
        explainer = self.adopt("explanation", Explainer(self.columns, self.chain))
        are_series, group_by = bool(config.input.metric_type), config.input.group_by
        own_key = tuple(name for name in group_by if name != FIELD_PART)
        sharing = [BY_KEY] * (FIELD_PART in group_by)
        sharing += [BY_METRIC] * bool(are_series or samples_keyed_by(own_key))
        self.incidents = self.adopt("incidents", Incidents(self.keys.key_of, sharing))
        self._meters = self.adopt("meters", Meters(self.chain)) if are_series else None
        self._muting = self.adopt("muting", Muting(self.chain))
        self._threads, self._has_ordered = KeyThreads(), False
        self._drift = None
        if config.drift:
            from onad_cli.alerting.drift import DriftWatch

            self._drift = self.adopt("drift", DriftWatch(config.drift, self.columns))
        self.shares = RisingShares.of(config, self.numbers) if scores else None
        if self.shares:
            self.adopt("shares", self.shares)
        self._judge = (PeerJudge if self._has_peers else Judge)(
            self.chain, explainer, self.keys, self._drift, self.shares
        )
        widest = max(len(numeric(stage.inputs)) for stage in self.stages)
        self.batch_rows = max(WARM_UP, _BATCH_CELLS // max(widest, 4))
        self.key_bytes = self.keys.key_bytes = self.bytes_per_key()
        self.reconfigure(config)
        self.keys.open(0 if self.keys.grouped else 1)
        self.keys.index()

    @property
    def uses_time(self) -> bool:
        return bool(self.threshold.cooldown.unit) or any(s.uses_time for s in self.stages)

    @property
    def uses_label(self) -> bool:
        return any(stage.uses_label for stage in self.stages)

    def reconfigure(self, config: Config, accepted: Sequence[Acceptance] = ()) -> None:
        """Take the threshold and the limits of a config whose model settings are the same."""
        settings, threshold, limits = config.input, config.threshold, config.limits
        if threshold.cooldown.unit and not settings.time:
            raise UsageError("a cooldown in time needs a time field: name it with --time")
        if threshold.density and config.detector.name != "gaussian":
            raise UsageError("threshold.density needs the gaussian detector: use threshold.score")
        for pattern in threshold.fields:
            if not matching(pattern, settings.features):
                hint = suggest(pattern, settings.features, "features")
                raise UsageError(f"threshold.fields: no feature matches '{pattern}' {hint}")
        most = min(limits.keys, limits.budget // self.key_bytes)
        if not most:
            needed, limit = (
                f"{round(n / 2**20, 2):,g} MB" for n in (self.key_bytes, limits.budget)
            )
            way = "use smaller stages, or raise limits.memory"
            raise UsageError(f"one model needs {needed}, over the limit of {limit}: {way}")
        self.config, self.threshold, self.keys.most = config, threshold, most
        self._judge.configure(config, accepted)

    def process(
        self,
        batch: Batch,
        frozen: bool = False,
        wanted: Wanted = SCORES,
        times_of: TimesOf | None = None,
    ) -> Results:
        """Score each row, then learn it unless `frozen`."""
        self._order_kernels(batch)
        mode = FROZEN if frozen else LIVE
        mode = replace(mode, naming=True) if wanted.features else mode
        results, times_of = Results.unscored(len(batch)), times_of or batch.time.take
        if wanted.band:
            results.band = np.full((*batch.values.shape, len(BAND_PARTS)), np.nan)
            results.band_fields = self.numbers
        results.unknown_keys = int(_watched(batch).sum()) if frozen else 0
        on_reuse = partial(self._end_incidents, results, times_of, False)
        for segment, rows in self._in_slots(batch, not frozen or self._has_peers, on_reuse):
            results.unknown_keys -= frozen * len(rows)
            for part in self._muting.stretches(segment, rows, results.anomaly):
                self._process(*part, mode, results, times_of)
        results.events.sort(key=lambda each: each.row)
        return results

    def _order_kernels(self, batch: Batch) -> None:
        """With an empty cache, they are then compiled side by side, not as each is reached."""
        if self._has_ordered or not (compiling.may_start_workers and len(batch)):
            return
        self._has_ordered = True
        # A stage from another package may not bear a batch of no rows, and then waits its turn.
        with compiling.ahead(), contextlib.suppress(IndexError, ValueError):
            self.chain.detect(batch.take(slice(0, 0)), LIVE)

    def _in_slots(
        self, batch: Batch, admit: bool, on_reuse: Callable[[Ints, Ints], None] | None = None
    ) -> Iterator[tuple[Batch, Ints]]:
        """Runs of the rows whose keys have a slot, each with its places in the batch."""
        if not self.keys.grouped and batch.meters is None and len(batch):
            yield batch, np.arange(len(batch))
            return
        is_watched = _watched(batch)
        for offset, segment in self.keys.segments(batch, admit, on_reuse, is_watched):
            stays = (segment.slot != UNKNOWN) & is_watched[offset : offset + len(segment)]
            if len(segment := segment.where(stays)):
                segment = self._meters.read(segment, admit) if self._meters else segment
                yield segment, offset + np.flatnonzero(stays)

    def _process(
        self, batch: Batch, rows: Ints, mode: Mode, results: Results, times_of: TimesOf
    ) -> None:
        score = partial(self._judge.score, mode, results)
        keys = 1 if mode.naming else len(self.keys)
        resets = mode.detectors_learn and self._drift and self._drift.resets
        while len(rows):
            if self._has_peers:
                ready = batch.active
            elif mode.detectors_learn:
                ready = self._warm_up(batch)
            else:
                ready = self.warm_up.records[batch.slot] >= WARM_UP
                results.unknown_keys += len(ready) - int(ready.sum())
            if not any_of(ready):
                return
            scored = (batch, rows) if all_of(ready) else (batch.where(ready), rows[ready])
            self._threads.run(score, *scored, keys)
            if resets:
                # The rows after a key's first change are scored again, once it has started over.
                changes = np.zeros_like(self.warm_up.records)
                later = count_up(changes, batch.slot, results.drift[rows]) > 0
                results.withdraw(rows[later])
                scored = batch.where(ready & ~later), rows[ready & ~later]
            self.incidents.follow(*scored, self.threshold, results, times_of)
            if not resets:
                return
            changed = results.drift[rows]
            self._end_incidents(results, times_of, True, batch.slot[changed], rows[changed])
            for part in self.parts.values():
                if part is not self.keys and changed.any():
                    part.reset(batch.slot[changed])
            batch, rows = batch.where(later), rows[later]

    def _end_incidents(
        self, results: Results, times_of: TimesOf, is_own: bool, slots: Ints, rows: Ints
    ) -> None:
        if len(at := self.incidents.which_open(slots)):
            events = self.incidents.end(slots[at], times_of(rows[at]))
            pairs = zip(rows[at].tolist(), events, strict=True)
            results.events += (RowEvent(row, event, is_own) for row, event in pairs)

    @classmethod
    def joined(cls, config: Config, sources: Sequence[tuple["Pipeline", Ints]]) -> "Pipeline":
        """One with the given slots of others."""
        joined, first = cls(config), 0
        joined.keys.open(sum(len(slots) for _, slots in sources))
        joined.keys.resume_turnover([max(each.keys.clock for each, _ in sources)])
        for pipeline, slots in sources:
            joined.copy_slots(slice(first, first + len(slots)), pipeline, slots)
            first += len(slots)
        joined.keys.index()
        return joined

    def _warm_up(self, batch: Batch) -> Flags:
        """Hold early rows, train the keys that now have enough, and say which rows to score."""
        if not self._warms_up:
            return batch.active
        age = self.warm_up.admit(batch)
        if all_of(is_warm := age >= WARM_UP):
            return is_warm
        complete, step = batch.slot[(age == WARM_UP - 1) & batch.learn], self.batch_rows // WARM_UP
        for first in range(0, len(complete), step):
            slots = complete[first : first + step]
            held = [self.warm_up.release(slots)]
            training = TrainingSet(held.__iter__, slots, replace(_TRAINING, warming=True))
            self._judge.train(training, np.full(slots.max() + 1, WARM_UP // 3))
        return is_warm

    def admit(self, batch: Batch) -> None:
        """Give its keys their slots, and count their records, ahead of `fit`."""
        self._order_kernels(batch)
        for segment, _ in self._in_slots(batch, admit=True):
            count_up(self.warm_up.records, segment.slot, segment.learn)
        if any(self.keys.take_losses()):
            way = "raise limits.keys or limits.memory"
            raise UsageError(f"more keys than the limit of {self.keys.most:,}: {way}")

    def fit(self, batches: Callable[[], Iterator[Batch]]) -> None:
        """Train on a whole data set that has been admitted, which `batches` reads each time."""

        def in_slots() -> Iterator[Batch]:
            if self._meters:
                self._meters.rewind(slice(0, len(self.keys)))
            return (part for batch in batches() for part, _ in self._in_slots(batch, False))

        slots, records = np.arange(len(self.keys)), self.warm_up.records
        training = TrainingSet(in_slots, slots, replace(_TRAINING, fitting=True))
        self._judge.train(training, np.minimum(records // 3, _MOST_UNSETTLED))
        # What the model is run on next need not follow on from the training data.
        for _, owner in self.chain.walk():
            owner.clear(slots, only_history=True)
        records[slots] += WARM_UP


def _watched(batch: Batch) -> Flags:
    is_watched = np.ones(len(batch), np.bool_) if batch.late is None else ~batch.late.is_guest
    return is_watched if batch.meters is None else is_watched & (batch.meters["kind"] != UNWATCHED)
