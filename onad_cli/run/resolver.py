"""From a stream's first records to a scorer that has learned them."""

from collections.abc import Iterable, Iterator
from itertools import chain

from onad_cli.config.load import Request
from onad_cli.config.settings import Config, Input
from onad_cli.core.errors import Notify, listing
from onad_cli.core.wanted import SCORES, Wanted
from onad_cli.fields.census import Census
from onad_cli.fields.resolve import left_out_on_a_guess
from onad_cli.fields.roles import long_format_key, require_label
from onad_cli.formats.records import Records
from onad_cli.run.events import Block, Event
from onad_cli.run.first_records import FirstRecords, build_pipeline
from onad_cli.run.scorer import BlockScorer
from onad_cli.state.model import Model


class Resolver(FirstRecords):
    def __init__(self, model: Model, notify: Notify, wanted: Wanted = SCORES) -> None:
        super().__init__(model)
        self._notify, self._wanted, self._is_checked = notify, wanted, False

    def survey(self, blocks: Iterable[Records]) -> bool:
        """Read no more than it takes. Returns whether there were any records."""
        for records in blocks:
            self.keep(records)
            if self.has_enough:
                break
        return self.has_records

    def resolve(self, passed_on: int = 0) -> BlockScorer:
        """A scorer that has learned the records of earlier runs, and the first so many of this."""
        census, first = self.census()
        pipeline = build_pipeline(self._model, census, not self._wanted.features)
        require_label(pipeline.config.input.label if pipeline.uses_label else None, census)
        for advice in pipeline.chain.advice():
            self._notify(advice)
        if not pipeline.keys.grouped and (key := long_format_key(census)):
            way = f"for a model of each, add --group-by {','.join(key)}"
            self._notify(f"these records look like samples of several series: {way}")
        is_chosen = not self._model.request.merged().input.features
        if is_chosen and (guessed := left_out_on_a_guess(pipeline.config.input, census)):
            way = "to score or to silence them, use --features or --ignore"
            self._notify(
                f"left out as ids or labels, by their names: {listing(guessed, 10)}; {way}"
            )
        scorer = BlockScorer(self._model, self._notify, False, self._wanted, is_new=True)
        scorer.watch.is_first_run = not self.earlier
        scorer.learn(first.split(self.earlier + passed_on)[0])
        return scorer

    def check(self) -> None:
        """The input ends too soon to resolve the config. A first run still says what is wrong."""
        if self.is_first_run and not self._is_checked:
            self._is_checked = True
            census, first = self.census()
            build_pipeline(trial := self._model.trial(), census)
            scorer = BlockScorer(trial, self._notify, False, SCORES, is_new=True)
            scorer.checked(first)
            scorer.watch.finish()


def with_census(events: Iterable[Event], settings: Input) -> tuple[Census | None, Iterator[Event]]:
    """For commands that read fields with no model: what `run` would go by, and the same events."""
    resolver = Resolver(Model.new(Request(Config(input=settings))), lambda notice: None)
    first, rest = list[Event](), iter(events)
    for event in rest:
        first.append(event)
        if isinstance(event, Block) and resolver.survey([event.records]) and resolver.has_enough:
            break
    return resolver.census()[0] if resolver.has_records else None, chain(first, rest)
