"""The one loop: `run`, `transform`, `evaluate`, `threshold`, `backfill` and the API all use it."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from onad_cli.config.values import Names
from onad_cli.core.errors import Notify
from onad_cli.core.incident import RowEvent
from onad_cli.core.results import Results
from onad_cli.core.templates import TEMPLATE_ID
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.fields.decoder import Decoded
from onad_cli.formats.columnar import object_records
from onad_cli.formats.records import Records
from onad_cli.run.events import Block, Consumer, End, Event, Scored, Tick
from onad_cli.run.mute import read_mute
from onad_cli.run.resolver import Resolver
from onad_cli.run.scorer import BlockScorer
from onad_cli.run.stepping import bucketing_of, steps_of
from onad_cli.state.model import Model
from onad_cli.steps.buckets.samples import Samples


class Loop:
    """Events in; scored records out to each consumer in turn.

    If features are `wanted`, the transformed columns take the place of scores. If it `goes_on` in a
    later run, the end of the input closes no bucket.
    """

    def __init__(
        self,
        model: Model,
        notify: Notify,
        consumers: Sequence[Consumer],
        *,
        frozen: bool = False,
        wanted: Wanted = SCORES,
        goes_on: bool = False,
    ) -> None:
        if frozen:
            model.require_trained()
        if model.config.input.mute and not model.pipeline:
            # So that a bad file stops the run at once, though the key's fields are yet to be known.
            read_mute(replace(model.config.input, group_by=Names(["*"])))
        self._model, self._notify, self._consumers = model, notify, consumers
        self._frozen, self._wanted = frozen, wanted
        self._features = wanted.features
        self._goes_on = goes_on
        self._begin()
        self._waiting: list[Records] = []
        """First records that cannot go out until the config is resolved: features have names."""
        self._passed_on = 0

    def _begin(self) -> None:
        model = self._model
        self._resolver = Resolver(model, self._notify, self._wanted)
        is_ready = model.pipeline and not model.target
        how = (self._notify, self._frozen, self._wanted)
        self._scorer = BlockScorer(model, *how) if is_ready else None
        self._bucketing = bucketing_of(model, *how) if not model.target else None
        self._choose_steps()

    def _choose_steps(self) -> None:
        how = (self._notify, self._frozen, self._wanted)
        self._steps = steps_of(self._model, *how, self._bucketing)

    def _adapt(self, first: Records | None) -> None:
        from onad_cli.run.adaptation import adapt

        adapt(self._model, first, self._notify)
        self._begin()

    def prepare(self, records: Records) -> Decoded | Samples | None:
        """Do ahead of `feed`, on any thread, what does not depend on earlier records."""
        if not len(records) or TEMPLATE_ID in self._model.config.input.group_by:
            return None
        if self._bucketing:
            return self._bucketing.prepare(records)
        return self._scorer.decode(records) if self._scorer else None

    def run(self, events: Iterable[Event]) -> None:
        for event in events:
            self.feed(event)

    def feed(self, event: Event) -> None:
        if self._model.target and isinstance(event, Block) and len(event.records):
            self._adapt(event.records)
        elif self._model.target and isinstance(event, End):
            self._adapt(None)
        if self._model.unsent and self._wanted.events and not self._frozen:
            self._send_unsent()
        if isinstance(event, End):
            self._finish(*event)
            return
        if isinstance(event, Block):
            for records in (
                self._steps.feed(event.records, event.decoded) if self._steps else [event.records]
            ):
                self._score(event if records is event.records else Block(records))
        elif self._steps:
            for records in self._steps.tick(event):
                self._score(Block(records))
        for consumer in self._consumers:
            consumer.pause(is_idle=isinstance(event, Tick))

    def _send_unsent(self) -> None:
        results = Results.unscored(0)
        results.events = [RowEvent(-1, event, is_own=False) for event in self._model.unsent]
        self._model.unsent = []
        self._emit([Scored(object_records([], "state"), results)])

    def _score(self, block: Block) -> None:
        if self._bucketing and not self._scorer and self._model.pipeline:
            self._scorer = BlockScorer(self._model, self._notify, self._frozen, self._wanted)
            self._settle_steps()
        if self._bucketing and not len(block.records):
            self._emit([Scored(block.records, Results.unscored(0))])
            return
        if self._scorer:
            assert not isinstance(block.decoded, Samples)
            self._emit(self._scorer.score(block.records, block.decoded))
            return
        self._resolver.keep(block.records)
        self._waiting.append(block.records)
        if self._resolver.has_enough:
            self._resolve()
        elif not self._features:
            if block.is_last:
                self._resolver.check()
            self._pass_on_unscored()

    def _resolve(self) -> None:
        waiting, self._waiting = self._waiting, []
        self._scorer = self._resolver.resolve(self._passed_on)
        self._settle_steps()
        for records in waiting:
            self._emit(self._scorer.score(records))

    def _settle_steps(self) -> None:
        if not self._model.uses_templates(self._wanted):
            self._model.templates = None
            self._choose_steps()

    def _pass_on_unscored(self) -> None:
        """They are all in their keys' warm-up, whatever the config turns out to be."""
        waiting, self._waiting = self._waiting, []
        count = sum(map(len, waiting))
        self._model.counters.records += count
        self._passed_on += count
        self._emit(Scored(records, Results.unscored(len(records))) for records in waiting)

    def _finish(self, is_whole: bool, is_stop: bool) -> None:
        is_last = (is_whole or is_stop) and not self._goes_on
        for records in self._steps.flush(is_last) if self._steps else ():
            self._score(Block(records))
        if any(map(len, self._waiting)):
            self._resolve()
        if self._scorer:
            self._emit(self._scorer.finish(is_whole))
        elif is_whole:
            self._resolver.check()
        self._pass_on_unscored()
        for consumer in self._consumers:
            consumer.close(is_whole)

    def _emit(self, blocks: Iterable[Scored]) -> None:
        for scored in blocks:
            for consumer in self._consumers:
                consumer.take(scored)
